"""A sample of a matrix's columns, and the robust summaries that the checks on rows share."""

from __future__ import annotations

import numpy as np

NORMAL_IQR = 1.349
"""The interquartile range of a normal distribution, in SDs."""


def sample_columns(n_features: int, count: int) -> np.ndarray:
    """Choose columns at random, but alike in every run. Even steps could follow one line of an image.

    Parameters
    ----------
    n_features : the number of columns to choose from.
    count : how many are wanted.

    Returns
    -------
    (min(count, n_features),) column numbers, in ascending order.
    """
    random = np.random.default_rng(0)
    return np.sort(random.choice(n_features, min(count, n_features), replace=False))


def quantiles(values: np.ndarray, shares: list[float]) -> np.ndarray:
    """Each column's quantiles, ignoring NaN: `np.nanquantile(method="nearest")` without its slow loop.

    Parameters
    ----------
    values : (n, p), with n of at least 1.
    shares : k numbers between 0 and 1.

    Returns
    -------
    (k, p), which is NaN where a column holds nothing else.
    """
    return quantiles_of_sorted(sorted_columns(values), shares)


def sorted_columns(values: np.ndarray) -> np.ndarray:
    """(n, p) a copy with each column sorted, NaN last. Columns sort faster where each is a run of memory."""
    ordered = values.copy(order="F")
    ordered.sort(axis=0)
    return ordered


def quantiles_of_sorted(ordered: np.ndarray, shares: list[float]) -> np.ndarray:
    """`quantiles`, from the result of `sorted_columns`."""
    n_present = np.full(ordered.shape[1], len(ordered))
    has_missing = np.isnan(ordered[-1])
    n_present[has_missing] -= np.isnan(ordered[:, has_missing]).sum(axis=0)
    places = np.rint(np.outer(shares, np.maximum(n_present - 1, 0))).astype(int)
    return np.take_along_axis(ordered, places, axis=0)


def is_sparse(ordered: np.ndarray) -> bool:
    """Whether most rows sit at or near a floor in most columns, as in lesion maps, smoothed or not.

    A column's quartiles then describe the background, and say nothing of the values that matter.

    Parameters
    ----------
    ordered : (n, p) from `sorted_columns`, with NaN for missing cells.

    Returns
    -------
    True if the median lies in the lowest fifth of the interquartile range in most columns that vary.
    """
    least, lower, median, upper, greatest = quantiles_of_sorted(ordered, [0, 0.25, 0.5, 0.75, 1])
    varies = greatest > least
    at_floor = median - lower <= (upper - lower) / 5
    return bool(np.count_nonzero(at_floor & varies) > np.count_nonzero(varies) / 2)
