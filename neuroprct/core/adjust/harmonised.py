"""A matrix without its sites' effects, whatever its size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neuroprct.core.adjust.combat import CombatModel
from neuroprct.core.adjust.site_moments import column_blocks, column_means
from neuroprct.core.columns import Columns
from neuroprct.core.compiled import kernel
from neuroprct.core.sums.kernels import flattened

LARGEST_COPY = 2**28
"""A mended matrix of more bytes than this is not stored, but worked out again for each block that is read."""


@dataclass(frozen=True)
class MendedMatrix:
    """Stands in for `matrix`. `mend` gets a block's values and its columns, and returns the new values."""

    matrix: Any
    mend: Callable[[np.ndarray, Columns], np.ndarray]

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @cached_property
    def dtype(self) -> np.dtype:
        """float32, unless the matrix holds more digits than that."""
        return np.result_type(self.matrix[:, :1].dtype, np.float32)

    def __getitem__(self, key: tuple[slice, Columns]) -> np.ndarray:
        rows, columns = key
        mended = self.mend(np.asarray(self.matrix[:, columns]), columns)
        return mended[rows].astype(self.dtype, copy=False)

    def copy(self, allocate: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
        """The whole matrix, in an array that `allocate` makes from a shape and a type."""
        whole = allocate(self.shape, self.dtype)
        for columns in column_blocks(self.shape):
            whole[:, columns] = self[:, columns]
        return whole

    def stored_if_small(self) -> Any:
        """An array if there is room for one, since that is quicker to read many times."""
        n_rows, n_columns = self.shape
        return self.copy() if n_rows * n_columns * self.dtype.itemsize <= LARGEST_COPY else self


def after_combat(
    matrix: Any, model: CombatModel, sites: np.ndarray, covariates: np.ndarray | None
) -> MendedMatrix:
    """Apply ComBat to every row. Those of a site that the model does not know stay as they are.

    Parameters
    ----------
    matrix : array of shape (n_rows, n_features)
    model : CombatModel
    sites : ndarray of shape (n_rows,)
    covariates : ndarray of shape (n_rows, n_covariates), or None

    Returns
    -------
    MendedMatrix
        No row of it depends on another, and missing cells stay missing.
    """
    site_numbers = model.numbers_of(sites)
    centred = np.ascontiguousarray(model.centred(covariates, len(sites)))

    def harmonise(values: np.ndarray, columns: Columns) -> np.ndarray:
        by_feature = model.mean, model.slopes, model.shifts, model.gains
        own = (np.ascontiguousarray(part[..., columns]) for part in by_feature)
        return _harmonised(*flattened(values), site_numbers, centred, *own)

    return MendedMatrix(matrix, harmonise)


@kernel
def _harmonised(
    cells: np.ndarray,
    row_step: int,
    sites: np.ndarray,
    covariates: np.ndarray,
    mean: np.ndarray,
    slopes: np.ndarray,
    shifts: np.ndarray,
    gains: np.ndarray,
) -> np.ndarray:
    """The formula of `CombatModel`, for centred `covariates`. Site -1 is one that it does not know."""
    width = len(mean)
    harmonised = np.empty((len(sites), width), cells.dtype)
    expected = np.empty(width)
    for row, site in enumerate(sites):
        values = cells[row * row_step :]
        if site < 0:
            for j in range(width):
                harmonised[row, j] = values[j]
            continue
        for j in range(width):
            expected[j] = mean[j]
        for term, covariate in enumerate(covariates[row]):
            for j in range(width):
                expected[j] += covariate * slopes[term, j]
        for j in range(width):
            harmonised[row, j] = expected[j] + (values[j] - expected[j] - shifts[site, j]) * gains[site, j]
    return harmonised


def filled_within_sets(matrix: Any, row_sets: list[np.ndarray]) -> MendedMatrix:
    """The matrix, with the missing cells of each set of rows at that set's means."""

    def fill(values: np.ndarray, columns: Columns) -> np.ndarray:
        filled = np.array(values, np.float64)
        for rows in row_sets:
            own = filled[rows]
            filled[rows] = np.where(np.isnan(own), column_means(values, rows), own)
        return filled

    return MendedMatrix(matrix, fill)


def centred_on(values: np.ndarray, row_sets: list[np.ndarray], reference: np.ndarray) -> np.ndarray:
    """Shift each set of rows, so that its means are those of the `reference` rows.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        NaN marks a missing cell.
    row_sets : list of ndarray of int
    reference : ndarray of int

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
        A copy, in which all other rows are as they were.
    """
    centred = np.array(values, np.result_type(values, np.float32))
    reference_means = column_means(values, reference)
    for rows in row_sets:
        centred[rows] = values[rows] - column_means(values, rows) + reference_means
    return centred
