"""Means and sums of squares of each site's rows. They leave out missing cells."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from neuroprct.core.compiled import kernel
from neuroprct.core.sums.kernels import flattened

BLOCK_CELLS = 2**16
"""Cells that are worked on at a time, so that a block stays in the processor's cache."""


def column_blocks(shape: tuple[int, ...]) -> list[slice]:
    """Cut the columns of a matrix of this shape into runs of about `BLOCK_CELLS` cells."""
    n_rows, n_columns = shape
    width = max(64, BLOCK_CELLS // n_rows)
    return [slice(start, min(start + width, n_columns)) for start in range(0, n_columns, width)]


def column_means(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The means of some rows of `values`. That of a constant column is exact, so it leaves no residual."""
    return _column_means(*flattened(values), values.shape[1], rows)


class SiteMoments(NamedTuple):
    """Arrays of shape (n_sites, n_columns).

    Attributes
    ----------
    counts : ndarray
        Of the cells present.
    means, squares : ndarray
        Their means, and their sums of squares about those.
    """

    counts: np.ndarray
    means: np.ndarray
    squares: np.ndarray


class RowsBySite:
    """Some rows, and the site of each.

    Parameters
    ----------
    sites : ndarray of shape (n_rows,)
    rows : ndarray of int

    Attributes
    ----------
    names : ndarray of str, of shape (n_sites,)
    """

    def __init__(self, sites: np.ndarray, rows: np.ndarray) -> None:
        self.rows = rows
        self.names, self._numbers = np.unique(np.asarray(sites[rows], str), return_inverse=True)

    def read(self, matrix: Any, columns: slice) -> np.ndarray:
        """(len(rows), n_columns) a float64 copy of these rows' columns."""
        return np.asarray(np.asarray(matrix[:, columns])[self.rows], np.float64, order="C")

    def centre(self, values: np.ndarray) -> tuple[SiteMoments, np.ndarray]:
        """The moments of what `read` gave, and each cell's deviation from its site's mean (0 if missing)."""
        values = np.ascontiguousarray(values, np.float64)
        moments = SiteMoments(*np.zeros((3, len(self.names), values.shape[1])))
        deviations = np.empty_like(values)
        _centre(values, self._numbers, moments, deviations)
        return moments, deviations


@kernel
def _column_means(cells: np.ndarray, row_step: int, width: int, rows: np.ndarray) -> np.ndarray:
    first = np.zeros(width)  # the first value present, from which the others are counted
    sums = np.zeros(width)
    counts = np.zeros(width)
    for row in rows:
        values = cells[row * row_step :]
        for j in range(width):
            is_present = not np.isnan(values[j])
            first[j] = values[j] if is_present & (counts[j] == 0) else first[j]
            sums[j] += values[j] - first[j] if is_present else 0.0
            counts[j] += is_present
    for j in range(width):
        first[j] += sums[j] / max(counts[j], 1.0)
    return first


@kernel
def _centre(values: np.ndarray, sites: np.ndarray, moments: SiteMoments, deviations: np.ndarray) -> None:
    """Add to `moments`, which start at 0, and write the `deviations`."""
    counts, means, squares = moments
    width = values.shape[1]
    for row, site in enumerate(sites):
        for j in range(width):
            is_present = not np.isnan(values[row, j])
            counts[site, j] += is_present
            means[site, j] += values[row, j] if is_present else 0.0
    for site in range(len(means)):
        for j in range(width):
            means[site, j] /= max(counts[site, j], 1.0)
    for row, site in enumerate(sites):
        for j in range(width):
            deviation = 0.0 if np.isnan(values[row, j]) else values[row, j] - means[site, j]
            deviations[row, j] = deviation
            squares[site, j] += deviation * deviation
