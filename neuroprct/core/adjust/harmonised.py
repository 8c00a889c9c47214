"""A matrix without its sites' effects, whatever its size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neuroprct.core.adjust.combat import CombatModel, column_blocks, column_means
from neuroprct.core.columns import Columns

FEWEST_UNITS_TO_CENTRE = 5
"""A left-out site of fewer units is not centred: its mean would hold too much of each one's signal."""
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
    """
    site_numbers = model.numbers_of(sites)
    return MendedMatrix(
        matrix, lambda values, columns: model.harmonise(values, site_numbers, covariates, columns)
    )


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
        A float64 copy, in which all other rows are as they were.
    """
    centred = np.array(values, np.float64)
    reference_means = column_means(centred[reference])
    for rows in row_sets:
        own = centred[rows]
        centred[rows] = own - column_means(own) + reference_means
    return centred
