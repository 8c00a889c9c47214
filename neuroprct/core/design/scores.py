"""How well decisions match the truth."""

import numpy as np

CHANCE = 0.5
"""The balanced accuracy of guessing."""
Z_95 = 1.959963984540054


def confusion(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Counts and rates from booleans, True for positive. A rate is NaN where it is undefined."""
    tn, fp, fn, tp = (int(count) for count in np.bincount(2 * truth + predicted, minlength=4))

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


def score_tested(truth: np.ndarray, decisions: np.ndarray) -> dict[str, float]:
    """`confusion`, over the rows that have a decision."""
    tested = ~np.isnan(decisions)
    return confusion(truth[tested], decisions[tested] > 0)


def auc(truth: np.ndarray, decisions: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one; ties count a half."""
    positive, negative = decisions[truth], np.sort(decisions[~truth])
    if not (len(positive) and len(negative)):
        return np.nan
    wins = np.searchsorted(negative, positive, "left") + np.searchsorted(negative, positive, "right")
    return float(wins.sum() / (2 * len(positive) * len(negative)))


def wilson_interval(share: float, n: float) -> tuple[float, float]:
    """The 95% Wilson score interval."""
    if not n > 0:
        return np.nan, np.nan
    centre = share + Z_95**2 / (2 * n)
    reach = Z_95 * np.sqrt(share * (1 - share) / n + Z_95**2 / (4 * n**2))
    low, high = np.clip(np.array([centre - reach, centre + reach]) / (1 + Z_95**2 / n), 0, 1)
    return float(low), float(high)


def performance_row(
    truth: np.ndarray,
    decisions: np.ndarray,
    units: np.ndarray | None = None,
    *,
    cross_validated: bool = False,
) -> dict[str, float]:
    """Every score of one pipeline.

    The interval counts units rather than rows, and unequal classes by their harmonic mean. Predictions
    that are `cross_validated` share their training rows, so they count for a third.
    """
    codes = np.arange(len(truth)) if units is None else np.unique(units, return_inverse=True)[1]
    cells, n_units = 2 * codes + truth, codes.max() + 1
    counts = np.bincount(cells, minlength=2 * n_units).reshape(-1, 2)
    negative, positive = np.count_nonzero(counts, axis=0)
    evidence = min(n_units, 4 * negative * positive / (negative + positive)) / (3 if cross_validated else 1)

    row = confusion(truth, decisions > 0) | {"auc": auc(truth, decisions)}
    row["balanced_accuracy_low"], row["balanced_accuracy_high"] = wilson_interval(
        row["balanced_accuracy"], evidence
    )
    if (paired := counts.all(axis=1)).any():
        means = np.bincount(cells, decisions, 2 * n_units).reshape(-1, 2)[paired] / counts[paired]
        row["forced_choice"] = float((1 + np.sign(means[:, 1] - means[:, 0]).mean()) / 2)
    return row
