"""The decisions of a user's own fitted classifier or regressor, and its linear model if it has one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_regressor

from neuroprct.core.design import MANY_CLASSES, NUMBER, TWO_CLASSES
from neuroprct.core.errors import InputError
from neuroprct.core.fold_fit import Decisions, Linear
from neuroprct.core.folds import Fold

LEAST_MARGIN = 1e-12
"""By how much a decision is made to favour the class that `predict` gave, where it did not."""

TOLERANCE = 1e-4
"""A linear model must give the estimator's outputs to within this share of their size."""


def dense(rows: Any) -> np.ndarray:
    """An array, also from a sparse matrix or a DataFrame."""
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)


def _of_two_classes(fitted: Any, rows: np.ndarray, fold: Fold, labels: np.ndarray) -> Decisions:
    """Above 0 exactly where `predict` gives the positive class."""
    scores, positive = _scores(fitted, rows[fold.train], labels)
    threshold = _threshold(scores, positive)
    model = _two_class_model(fitted, rows[fold.train], scores - threshold) if fold.final else None
    if not len(fold.test):
        return Decisions(np.empty(0), model)
    scores, positive = _scores(fitted, rows[fold.test], labels)
    decisions = scores - threshold
    # A test row can fall between the true threshold and ours.
    return Decisions(np.where(positive, np.maximum(decisions, LEAST_MARGIN), np.minimum(decisions, 0)), model)


def _scores(fitted: Any, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores that rise towards the positive class, and the rows that `predict` calls positive."""
    predicted = np.ravel(fitted.predict(rows))
    if is_regressor(fitted):
        scores = predicted.astype(np.float64) - 0.5
        return scores, scores > 0
    positive = predicted == labels[1]
    if hasattr(fitted, "decision_function"):
        scores = np.asarray(fitted.decision_function(rows), np.float64).ravel()
    elif hasattr(fitted, "predict_proba"):
        scores = fitted.predict_proba(rows)[:, 1] - 0.5
    else:
        return positive - 0.5, positive
    # scikit-learn scores the label that sorts last.
    return scores if labels[1] > labels[0] else -scores, positive


def _threshold(scores: np.ndarray, positive: np.ndarray) -> float:
    """The score at which the predictions turn: 0, unless the classifier has moved it."""
    if np.array_equal(scores > 0, positive):
        return 0.0
    edges = [
        extreme(side) for extreme, side in ((max, scores[~positive]), (min, scores[positive])) if len(side)
    ]
    return float(np.mean(edges))


def _two_class_model(fitted: Any, rows: np.ndarray, decisions: np.ndarray) -> Linear | None:
    """The classifier's `coef_` and `intercept_`, if they really reproduce its `decisions` on `rows`."""
    if np.size(getattr(fitted, "coef_", ())) != rows.shape[1] or not hasattr(fitted, "intercept_"):
        return None
    weights = dense(fitted.coef_).ravel().astype(np.float64)
    intercept = float(np.ravel(fitted.intercept_)[0])
    for sign in (1, -1):  # they point away from the positive class if its label sorts first
        if np.allclose(
            sign * (rows @ weights + intercept), decisions, atol=TOLERANCE * np.abs(decisions).max()
        ):
            return sign * weights, sign * intercept
    return None


def _of_many_classes(fitted: Any, rows: np.ndarray, fold: Fold, labels: np.ndarray) -> Decisions:
    """A score for each of the `labels`, which is highest for the class that `predict` gives."""
    models = []
    if fold.final and hasattr(fitted, "coef_") and hasattr(fitted, "classes_"):
        weights = dense(fitted.coef_)
        if len(weights) == len(labels):
            outputs = _class_scores(fitted, rows[fold.train], labels).T
            models = _linear_models(weights[_places(fitted, labels)], rows[fold.train], outputs)
    scores = _class_scores(fitted, rows[fold.test], labels) if len(fold.test) else np.empty((0, len(labels)))
    return Decisions.of_outputs(scores.T, models)


def _class_scores(fitted: Any, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n_rows, n_classes) in the order of `labels`."""
    is_predicted = np.ravel(fitted.predict(rows))[:, None] == labels
    if not is_predicted.any(axis=1).all():
        raise InputError(f"{type(fitted).__name__} predicted values that are not classes. Use a classifier.")
    if hasattr(fitted, "decision_function"):
        scores = fitted.decision_function(rows)
    elif hasattr(fitted, "predict_proba"):
        scores = fitted.predict_proba(rows)
    else:
        return is_predicted.astype(np.float64)
    scores = np.asarray(scores, np.float64)[:, _places(fitted, labels)]

    # `predict` may break ties in its own way, or count votes as SVC does. Its class then gets the top score.
    overruled = scores.argmax(axis=1) != is_predicted.argmax(axis=1)
    highest = scores.max(axis=1, keepdims=True)
    just_higher = highest + LEAST_MARGIN * np.maximum(np.abs(highest), 1)
    return np.where(overruled[:, None] & is_predicted, just_higher, scores)


def _places(fitted: Any, labels: np.ndarray) -> list[int]:
    """Where each label is among the classifier's own classes, which scikit-learn sorts."""
    classes = list(getattr(fitted, "classes_", np.sort(labels)))
    return [classes.index(label) for label in labels]


def _of_a_number(fitted: Any, rows: np.ndarray, fold: Fold, labels: np.ndarray) -> Decisions:
    """The predictions themselves."""

    def predict(some_rows: np.ndarray) -> np.ndarray:
        """(1, n_rows)"""
        predicted = fitted.predict(some_rows) if len(some_rows) else []
        return np.asarray(predicted, np.float64).reshape(1, len(some_rows))

    models = []
    if fold.final and hasattr(fitted, "coef_"):
        weights = dense(fitted.coef_).reshape(1, -1)
        models = _linear_models(weights, rows[fold.train], predict(rows[fold.train]))
    return Decisions.of_outputs(predict(rows[fold.test]), models)


def _linear_models(weights: np.ndarray, rows: np.ndarray, outputs: np.ndarray) -> list[Linear]:
    """A model for each output, if the `weights` really give the (n_outputs, n_rows) `outputs`; else none.

    The intercepts follow from the outputs, since some estimators' own apply to centred rows, as in PLS.
    """
    if weights.shape != (len(outputs), rows.shape[1]):
        return []
    weights = weights.astype(np.float64)
    remainders = outputs - weights @ rows.T
    if not np.ptp(remainders, axis=1).max() <= TOLERANCE * np.ptp(outputs, axis=1).max():
        return []
    return list(zip(weights, remainders.mean(axis=1).tolist(), strict=True))


READERS: dict[str, Callable[[Any, np.ndarray, Fold, np.ndarray], Decisions]] = {
    TWO_CLASSES: _of_two_classes,
    MANY_CLASSES: _of_many_classes,
    NUMBER: _of_a_number,
}
"""By kind of target: from a fitted estimator, all rows, their fold and the labels that it was given."""
