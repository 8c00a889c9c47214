"""Casting votes, scoring them and comparing them."""

from typing import Any

import numpy as np

from neuroprct.core.design.scores import confusion
from neuroprct.core.errors import InputError
from neuroprct.estimators.diagonal_lda import DiagonalLDA
from neuroprct.estimators.linear import LinearClassifier
from neuroprct.estimators.linear_svm import LinearSVM
from neuroprct.inference.comparisons import compare
from neuroprct.toolbox.arguments import Subjects, as_array, counted, identifiers, matrix, patients, settings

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
    """Train classifiers on some subjects, and classify others.

    Parameters
    ----------
    Xtest : array of shape (test subjects, p), or (p,)
        The subjects to classify.
    Xtrain : array of shape (n, p)
        The subjects to train on.
    ytrain : array of shape (n,)
        Their two group identifiers.
    classif : 1, 2, or a vector of them
        1 is diagonal LDA, and 2 the linear SVM.
    n_jobs : int or None
        Threads; None takes every core.

    Returns
    -------
    class_ : ndarray of shape (classifiers, test subjects)
        The identifier that each classifier gave each test subject.
    """
    subjects = Subjects.of(Xtrain, ytrain, suffix="train")
    models = chosen_classifiers(classif, n_jobs)
    train = subjects.cohort
    # A vector is read as a column: that is one subject, or several if there is only one feature.
    test = matrix("Xtest", np.reshape(Xtest, (-1, 1)) if np.ndim(Xtest) < 2 else Xtest)
    if test.shape == (train.n_features, 1):
        test = test.T
    if test.shape[1] != train.n_features:
        raise InputError(
            f"Xtest has the shape {np.shape(Xtest)}, but needs a column for each of Xtrain's "
            f"{train.n_features} features."
        )
    decisions = [model.fit(train.matrix, train.design.y).decision_function(test) for model in models]
    return subjects.votes(np.array(decisions))


def cperformance(class_: Any, gis: Any, pat: Any) -> np.ndarray:
    """Score each classifier's votes against the truth.

    Parameters
    ----------
    class_ : array of shape (..., classifiers, n)
        The identifier that each classifier gave each subject.
    gis : array of shape (n,)
        The true identifiers.
    pat : identifier
        That of the patients, who count as positive.

    Returns
    -------
    effic : ndarray of shape (..., classifiers, 8)
        TP, FN, TN, FP, accuracy, sensitivity, specificity and precision. Rates lie in 0..1, and are NaN
        where undefined.
    """
    votes, truth, labels = _votes_and_truth("class_", class_, gis)
    positive = patients(pat, labels)
    effic = []
    for row in votes.reshape(-1, len(truth)):
        scores = confusion(truth == positive, row == positive)
        effic.append([scores[column] for column in EFFIC_COLUMNS])
    return np.array(effic).reshape(*votes.shape[:-1], -1)


def mcnemar(class2: Any, gis: Any) -> float:
    """McNemar's test, with continuity correction, of whether two classifiers are equally often right.

    Parameters
    ----------
    class2 : array of shape (2, n)
        The identifier that each classifier gave each subject.
    gis : array of shape (n,)
        The true identifiers.

    Returns
    -------
    p : float
        The two-sided p-value.
    """
    votes, truth, _ = _votes_and_truth("class2", class2, gis)
    right = (votes == truth).reshape(-1, len(truth))
    if len(right) != 2:
        raise InputError(
            f"class2 must hold the votes of exactly two classifiers; it has the shape {votes.shape}."
        )
    return compare(right[0], right[1], np.arange(len(truth)))["p_value"]


def _votes_and_truth(name: str, class_: Any, gis: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """(..., classifiers, n) votes, (n,) truth, and the identifiers that they use."""
    truth = identifiers("gis", gis)
    votes = np.atleast_2d(as_array(name, class_))
    if votes.shape == (len(truth), 1):
        votes = votes.T
    if votes.shape[-1] != len(truth):
        raise InputError(
            f"{name} has the shape {votes.shape}, but needs a row for each classifier and a column for each "
            f"of the {len(truth)} subjects in gis."
        )
    voted = identifiers(name, votes.ravel())
    labels = list(dict.fromkeys([*np.unique(truth).tolist(), *np.unique(voted).tolist()]))
    if len(labels) > 2:
        raise InputError(
            f"{name} and gis must use the same two group identifiers. gis has {counted(truth)}; "
            f"{name} has {counted(voted)}."
        )
    return votes, truth, labels
