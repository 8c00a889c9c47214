"""Features z-scored on some training rows, laid out a feature to a row."""

import numpy as np

from neuroprct.core.adjust.adjustment import adjusted_rows
from neuroprct.core.cohort import Cohort
from neuroprct.core.compiled import kernel
from neuroprct.core.folds import Fold


def write_z_scores(
    cohort: Cohort, train: np.ndarray, others: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Fill `out`, (columns, rows of `train` and then of `others`). Returns which columns vary; others are 0.

    Missing cells are filled and confounds removed first. No other row touches the training rows' values,
    even in their last bit, so near-ties further on fall alike whatever is held out.
    """
    values = np.array(adjusted_rows(cohort, Fold(np.sort(train)), columns), np.float64, order="C")
    return _transpose_scaled(values, np.concatenate([train, others]), len(train), out) > 0


@kernel
def _transpose_scaled(values: np.ndarray, rows: np.ndarray, n_train: int, out: np.ndarray) -> np.ndarray:
    """Returns 1 / SD. Counting from the first row makes a constant column exactly zero."""
    width, first = values.shape[1], rows[0]
    mean, scale = np.zeros(width), np.zeros(width)
    for k in range(n_train):
        row = rows[k]
        for j in range(width):
            mean[j] += values[row, j] - values[first, j]
    for j in range(width):
        mean[j] = mean[j] / n_train + values[first, j]
    for k in range(n_train):
        row = rows[k]
        for j in range(width):
            scale[j] += (values[row, j] - mean[j]) * (values[row, j] - mean[j])
    for j in range(width):
        scale[j] = np.sqrt((n_train - 1) / scale[j]) if scale[j] > 0 else 0.0
    for j in range(width):
        centre, factor = mean[j], scale[j]
        for k in range(len(rows)):
            out[j, k] = (values[np.uint64(rows[k]), j] - centre) * factor
    return scale
