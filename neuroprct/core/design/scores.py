"""How well decisions match classes. Of two, the truth is True for positive, and so is a decision above 0."""

from itertools import combinations

import numpy as np


def confusion(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Counts and rates by name, from two arrays of booleans. A rate is NaN where it is undefined."""
    tn, fp, fn, tp = np.bincount(2 * truth + predicted, minlength=4).tolist()

    def share(part: int, rest: int) -> float:
        return part / (part + rest) if part + rest else np.nan

    return {
        "tp": tp,
        "fn": fn,
        "tn": tn,
        "fp": fp,
        "accuracy": share(tp + tn, fp + fn),
        "sensitivity": share(tp, fn),
        "specificity": share(tn, fp),
        "precision": share(tp, fp),
        "balanced_accuracy": (share(tp, fn) + share(tn, fp)) / 2,
    }


def auc(truth: np.ndarray, decisions: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one; ties count a half."""
    positive = decisions[truth]
    negative = np.sort(decisions[~truth])
    if not (len(positive) and len(negative)):
        return np.nan
    n_below = np.searchsorted(negative, positive, "left")
    n_below_or_tied = np.searchsorted(negative, positive, "right")
    return float((n_below + n_below_or_tied).sum() / (2 * len(positive) * len(negative)))


def mean_pairwise_auc(classes: np.ndarray, decisions: np.ndarray) -> float:
    """The mean over pairs of classes of the AUC of the difference between their columns of `decisions`."""
    aucs = []
    for first, second in combinations(range(decisions.shape[1]), 2):
        rows = (classes == first) | (classes == second)
        aucs.append(auc(classes[rows] == second, decisions[rows, second] - decisions[rows, first]))
    return float(np.mean(aucs))


def forced_choice(truth: np.ndarray, decisions: np.ndarray, units: np.ndarray) -> float | None:
    """Among units with both labels, the share whose positive rows have the higher mean decision.

    Ties count a half. None if no unit has both labels. `units` are numbered from 0.
    """
    cells = 2 * units + truth
    n_cells = 2 * (units.max() + 1)
    counts = np.bincount(cells, minlength=n_cells).reshape(-1, 2)
    has_both = counts.all(axis=1)
    if not has_both.any():
        return None
    means = np.bincount(cells, decisions, n_cells).reshape(-1, 2)[has_both] / counts[has_both]
    return float((1 + np.sign(means[:, 1] - means[:, 0]).mean()) / 2)
