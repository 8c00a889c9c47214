"""Features z-scored on some training rows, laid out a feature to a row."""

import numpy as np

from neuroprct.core.adjust.adjustment import adjusted_rows
from neuroprct.core.cohort import Cohort
from neuroprct.core.compiled import kernel
from neuroprct.core.folds import Fold


def write_z_scores(
    cohort: Cohort, train: np.ndarray, others: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Z-score some features by the training rows' mean and SD (with n - 1 degrees of freedom).

    Missing cells are filled and confounds removed first. No other row touches the training rows' values,
    even in their last bit, so near-ties further on fall alike whatever is held out.

    Parameters
    ----------
    cohort : Cohort
    train : (n_train,) int
        The training rows. Sums run in this order.
    others : (n_others,) int
        Further rows to transform.
    columns : (k,) int
    out : (k, n_train + n_others) float
        Receives the z-scores of `train`, and then of `others`.

    Returns
    -------
    (k,) bool
        Which columns vary among the training rows. A constant one has z-scores of 0.
    """
    adjusted = adjusted_rows(cohort, Fold(np.sort(train)), columns)
    values = np.array(adjusted, np.float64, order="C")
    scale = _transpose_scaled(values, np.concatenate([train, others]), len(train), out)
    return scale > 0


@kernel
def _transpose_scaled(values: np.ndarray, rows: np.ndarray, n_train: int, out: np.ndarray) -> np.ndarray:
    """Write values[rows].T, z-scored by the first `n_train` rows. Returns 1 / SD, or 0 for a constant."""
    width = values.shape[1]
    # Counting from the first row makes a constant column's mean exact, and so its SD exactly zero.
    first = rows[0]
    mean = np.zeros(width)
    for k in range(n_train):
        row = rows[k]
        for j in range(width):
            mean[j] += values[row, j] - values[first, j]
    for j in range(width):
        mean[j] = mean[j] / n_train + values[first, j]

    squares = np.zeros(width)
    for k in range(n_train):
        row = rows[k]
        for j in range(width):
            deviation = values[row, j] - mean[j]
            squares[j] += deviation * deviation
    scale = np.empty(width)
    for j in range(width):
        scale[j] = np.sqrt((n_train - 1) / squares[j]) if squares[j] > 0 else 0.0

    for j in range(width):
        centre = mean[j]
        factor = scale[j]
        for k in range(len(rows)):
            out[j, k] = (values[np.uint64(rows[k]), j] - centre) * factor
    return scale
