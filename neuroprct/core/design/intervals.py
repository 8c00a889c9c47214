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
    class_counts : ndarray of shape (n_units, n_classes)
        Each scored unit's rows of each class. A unit counts once in each class that it has rows of.
    training_share : float or None
        The share of the rows that a fold trained on. None for new rows, which share no training set.
    least_inflation : float
        How many cross-validated units are worth one independent unit, at a score of 100%.

    Returns
    -------
    low, high : float
    """
    units_by_class = np.count_nonzero(class_counts, axis=0)
    # The mean of the classes' rates is as precise as one rate over this many units.
    n_units = len(units_by_class) ** 2 / np.sum(1 / units_by_class) if units_by_class.all() else 0
    if training_share is None:
        return wilson_interval(score, n_units)

    # Folds share their training rows, so their errors go together, and most of all near chance.
    inflation = least_inflation + 8 * score * (1 - score)
    low, high = wilson_interval(score, n_units / inflation)
    # The final model trains on more rows than any fold, so it may well do better than they did.
    stretched = float(special.ndtr(special.ndtri(high) / training_share))
    return low, max(high, stretched)


def r_squared_interval(
    squared_errors: np.ndarray, of_the_mean: np.ndarray, training_share: float | None
) -> tuple[float, float]:
    """The interval of R², from that of the logarithm of 1 - R².

    Parameters
    ----------
    squared_errors, of_the_mean : ndarray of shape (n_units,)
        Each unit's sum of squared errors: those of the predictions, and those of the training means.
    training_share : float or None
        As for `score_interval`.

    Returns
    -------
    low, high : float
    """
    n_units = len(squared_errors)
    if n_units < 3 or not (squared_errors.any() and of_the_mean.any()):
        return np.nan, np.nan
    log_ratio = np.log(squared_errors.mean() / of_the_mean.mean())
    # By the delta method, each unit moves the logarithm by its share of one mean less its share of the other.
    influences = squared_errors / squared_errors.mean() - of_the_mean / of_the_mean.mean()
    standard_error = influences.std(ddof=1) / np.sqrt(n_units)
    if training_share is not None:
        standard_error *= np.sqrt(3)  # folds share their training rows, so their errors go together
    low = 1 - np.exp(log_ratio + Z_95 * standard_error)
    high = 1 - np.exp(log_ratio - Z_95 * standard_error)
    stretched = 1 - (1 - high) ** (1 / (training_share or 1))
    return float(low), float(max(high, stretched))
