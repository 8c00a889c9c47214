"""Casting votes, scoring them and comparing them."""

from typing import Any

import numpy as np

from neuroprct.core.design.scores import confusion
from neuroprct.core.errors import InputError
from neuroprct.estimators.base import LinearClassifier
from neuroprct.estimators.diagonal_lda import DiagonalLDA
from neuroprct.estimators.linear_svm import LinearSVM
from neuroprct.inference.comparisons import compare
from neuroprct.toolbox.arguments import Sample, as_array, counted, identifiers, matrix, patients, settings

EFFIC_COLUMNS = ("tp", "fn", "tn", "fp", "accuracy", "sensitivity", "specificity", "precision")


def chosen_classifiers(classif: Any, n_jobs: int | None = None) -> list[LinearClassifier]:
    """The SVM z-scores whatever it is given, as `svmtrain` does: isPCA's components too."""
    return [
        DiagonalLDA(n_jobs=n_jobs) if number == 1 else LinearSVM(scaling="each", n_jobs=n_jobs)
        for number in settings("classif", classif)[0]
    ]


def classifiers(
    Xtest: Any, Xtrain: Any, ytrain: Any, classif: Any, *, n_jobs: int | None = None
) -> np.ndarray:
    """(classifiers, test subjects) votes. `Xtest` has a row for each, or is one subject's vector."""
    sample, chosen = Sample.of(Xtrain, ytrain, suffix="train"), chosen_classifiers(classif, n_jobs)
    train, flat = sample.cohort, np.ndim(Xtest) < 2
    test = matrix("Xtest", np.reshape(Xtest, (-1, 1)) if flat else Xtest)
    if test.shape == (train.n_features, 1):
        test = test.T
    if test.shape[1] != train.n_features:
        raise InputError(
            f"Xtest has the shape {np.shape(Xtest)}, but needs a column for each of Xtrain's "
            f"{train.n_features} features."
        )
    return sample.votes(
        np.array([each.fit(train.matrix, train.design.y).decision_function(test) for each in chosen])
    )


def cperformance(class_: Any, gis: Any, pat: Any) -> np.ndarray:
    """(classifiers, 8) TP, FN, TN, FP, accuracy, sensitivity, specificity and precision.

    Rates lie in 0..1, and are NaN where undefined. Leading axes of `class_` are kept.
    """
    votes, truth, labels = _votes_and_truth("class_", class_, gis)
    positive = patients(pat, labels)
    rows = [confusion(truth == positive, row == positive) for row in votes.reshape(-1, len(truth))]
    return np.array([[row[column] for column in EFFIC_COLUMNS] for row in rows]).reshape(
        *votes.shape[:-1], -1
    )


def mcnemar(class2: Any, gis: Any) -> float:
    """The p-value of McNemar's test, with continuity correction, between two rows of votes."""
    votes, truth, _ = _votes_and_truth("class2", class2, gis)
    right = (votes == truth).reshape(-1, len(truth))
    if len(right) != 2:
        raise InputError(
            f"class2 must hold the votes of exactly two classifiers; it has the shape {votes.shape}."
        )
    return compare(right[0], right[1], np.arange(len(truth)))["p_value"]


def _votes_and_truth(name: str, class_: Any, gis: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """(..., classifiers, n) votes, (n,) truth, and the identifiers that they use."""
    truth, votes = identifiers("gis", gis), np.atleast_2d(as_array(name, class_))
    if votes.shape == (len(truth), 1):
        votes = votes.T
    if votes.shape[-1] != len(truth):
        raise InputError(
            f"{name} has the shape {votes.shape}, but needs a row for each classifier and a column for each "
            f"of the {len(truth)} subjects in gis."
        )
    cast = identifiers(name, votes.ravel())
    labels = list(dict.fromkeys([*np.unique(truth).tolist(), *np.unique(cast).tolist()]))
    if len(labels) > 2:
        raise InputError(
            f"{name} and gis must use the same two group identifiers. gis has {counted(truth)}; "
            f"{name} has {counted(cast)}."
        )
    return votes, truth, labels
