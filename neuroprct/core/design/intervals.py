"""Approximate 95% intervals of the scores.

The truth that they aim at is the final model's score on new rows. Their effective sample sizes were chosen by
simulation, and `benchmarks.calibration` measures their coverage.
"""

import numpy as np
from scipy import special

Z_95 = float(special.ndtri(0.975))


def wilson_interval(share: float, n: float) -> tuple[float, float]:
    """The 95% Wilson score interval of a share of `n` independent trials. NaN if there are none."""
    if not n > 0:
        return np.nan, np.nan
    centre = share + Z_95**2 / (2 * n)
    reach = Z_95 * np.sqrt(share * (1 - share) / n + Z_95**2 / (4 * n**2))
    low, high = np.clip(np.array([centre - reach, centre + reach]) / (1 + Z_95**2 / n), 0, 1)
    return float(low), float(high)


def score_interval(
    score: float, class_counts: np.ndarray, training_share: float | None, least_inflation: float = 1
) -> tuple[float, float]:
    """The interval of a balanced accuracy or an AUC.

    Parameters
    ----------
    score : float
    class_counts : ndarray of shape (n_units, 2)
        Each scored unit's rows of either class. A unit counts once in each class that it has rows of.
    training_share : float or None
        The share of the rows that a fold trained on. None for new rows, which share no training set.
    least_inflation : float
        How many cross-validated units are worth one independent unit, at a score of 100%.

    Returns
    -------
    low, high : float
    """
    n_negative, n_positive = np.count_nonzero(class_counts, axis=0)
    # The mean of two classes' rates is as precise as one rate over this many units.
    n_units = 4 * n_negative * n_positive / (n_negative + n_positive)
    if training_share is None:
        return wilson_interval(score, n_units)

    # Folds share their training rows, so their errors go together, and most of all near chance.
    inflation = least_inflation + 8 * score * (1 - score)
    low, high = wilson_interval(score, n_units / inflation)
    # The final model trains on more rows than any fold, so it may well do better than they did.
    stretched = float(special.ndtr(special.ndtri(high) / training_share))
    return low, max(high, stretched)
