"""The nested ensemble as plain loops over scikit-learn's SVMs."""

from dataclasses import dataclass

import numpy as np
from sklearn.svm import SVC, LinearSVC

from tests.oracle import middle_intercept


def l1_svm(X, y, C, tol=1e-9, max_iter=100_000):
    svm = LinearSVC(
        penalty="l1", dual=False, C=C, class_weight="balanced", tol=tol, max_iter=max_iter, random_state=0
    ).fit(X, y)
    return svm.coef_[0], svm.intercept_[0]


def hinge_svm(X, y, C):
    weights = SVC(kernel="linear", C=C, class_weight="balanced", tol=1e-6).fit(X, y).coef_[0]
    return weights, middle_intercept(X @ weights, y)


@dataclass
class Model:
    """`weights` are by feature on the 0..1 scale, and `decisions` are of every row."""

    score: float
    weights: np.ndarray
    decisions: np.ndarray


def balanced_accuracy(decisions, y):
    right = np.where(np.abs(decisions) < 1e-7, 0.5, (decisions > 0) == y)
    return (right[y].mean() + right[~y].mean()) / 2


def balanced_loss(decisions, y):
    losses = np.maximum(1 - np.where(y, decisions, -decisions), 0) ** 2
    return (losses[y].mean() + losses[~y].mean()) / 2


def greedy_model(X, y, train, test, C, svm, share=0.5):
    low, span = X[train].min(axis=0), np.ptp(X[train], axis=0)
    varying = list(np.flatnonzero(span > 0))
    scaled = (X - low) / np.where(span > 0, span, 1)

    chosen, best = [], Model(0.5, np.zeros(X.shape[1]), np.zeros(len(X)))
    while len(chosen) < max(1, int(share * len(varying))):
        winner, least = None, -np.inf
        for feature in varying:
            if feature in chosen:
                continue
            columns, weights = [*chosen, feature], np.zeros(X.shape[1])
            weights[columns], intercept = svm(scaled[np.ix_(train, columns)], y[train], C)
            decisions = scaled[:, columns] @ weights[columns] + intercept
            score = balanced_accuracy(decisions[test], y[test])
            loss = balanced_loss(decisions[test], y[test])
            if score > best.score + 1e-12 or (score > best.score - 1e-12 and loss < least - 1e-7):
                winner, best, least = feature, Model(score, weights, decisions), loss
        if winner is None:
            break
        chosen.append(winner)
    return best


def ensemble(X, y, splits, Cs, svm, share=0.5):
    """The chosen C and its models."""
    by_C = {C: [greedy_model(X, y, split.train, split.test, C, svm, share) for split in splits] for C in Cs}
    C = max(sorted(Cs), key=lambda C: round(np.mean([model.score for model in by_C[C]]), 10))
    return C, by_C[C]


def agreement(models):
    weights = np.array([model.weights for model in models])
    with np.errstate(invalid="ignore"):
        return {
            "perc": (weights != 0).mean(axis=0),
            "weight_ratio": np.nan_to_num(weights.mean(axis=0) / weights.std(axis=0, ddof=1)),
            "sign_consistency": np.nan_to_num(abs(np.sign(weights).sum(axis=0)) / (weights != 0).sum(axis=0)),
        }
