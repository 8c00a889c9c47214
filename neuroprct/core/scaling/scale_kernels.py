"""The compiled loops under `ScaledFolds`, which says what a fold's scales are."""

import numpy as np

from neuroprct.core.compiled import kernel


@kernel
def write_scales(
    squares: np.ndarray,
    dof: np.ndarray,
    weights: np.ndarray,
    largest_scale: np.ndarray,
    relative_scales: np.ndarray,
    start: int,
) -> None:
    """Fill one block's `largest_scale`, and `relative_scales` from column `start` on.

    `squares`, the (folds, block) sums of squares about the mean, is overwritten with the scales.
    """
    width = len(largest_scale)
    for j in range(width):
        largest_scale[j] = 0.0
    for fold in range(len(squares)):
        own = squares[fold]
        own_weights = weights[fold]
        own_dof = dof[fold]
        for j in range(width):
            counts = (own_weights[j] > 0) & (own[j] > 0)
            own[j] = own_weights[j] * np.sqrt(own_dof / own[j]) if counts else 0.0
            largest_scale[j] = own[j] if own[j] > largest_scale[j] else largest_scale[j]
    reciprocal = np.empty(width)
    for j in range(width):
        reciprocal[j] = 1 / largest_scale[j] if largest_scale[j] else 0.0
    for fold in range(len(squares)):
        own = squares[fold]
        out = relative_scales[fold, start:]
        for j in range(width):
            out[j] = own[j] * reciprocal[j]


@kernel
def sum_reciprocals(scales: np.ndarray) -> np.ndarray:
    """(2, n_columns) the number of each column's scales that are not 0, and the sum of their reciprocals."""
    sums = np.zeros((2, scales.shape[1]))
    for own in scales:
        for j in range(len(own)):
            sums[0, j] += own[j] > 0
            sums[1, j] += np.float32(1) / own[j] if own[j] > 0 else 0
    return sums


@kernel
def multiply_by_squared_scales(
    weights: np.ndarray, scales: np.ndarray, folds: np.ndarray, start: int
) -> None:
    """weights *= scales[folds, start : start + width] ** 2, with no temporary arrays."""
    for row in range(len(weights)):
        own = weights[row]
        scale = scales[folds[row], start:]
        for j in range(len(own)):
            own[j] = own[j] * scale[j] * scale[j]
