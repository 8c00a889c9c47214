"""The cohort: rows of features with their labels, units, confounds and geometry."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from neuroprct.core.confounds import Confounds

Columns = slice | np.ndarray
"""A run of columns, or their sorted indices."""

BLOCK_CELLS = 2**20
"""Cells in a block of columns where nothing is gained by staying in cache."""


@dataclass(frozen=True, eq=False)
class Cohort:
    """Rows of features. Everything reads them a block of columns at a time, so a memory map serves too.

    Attributes
    ----------
    matrix : (n, p) of any real type; NaN marks a missing cell.
    y : (n,) True for the positive class.
    units : (n,) the unit of each row, numbered in the order of the units' ids.
    row_order : the rows, sorted by unit and then by name. Random draws follow this order, so that
        sorting a table changes nothing.
    grid, coords : (p, axes) voxel indices and positions in mm, where features have a place.
    labels : what users call the (negative, positive) classes.
    cache : results that depend on `matrix` alone; relabelled copies of the cohort share it.
    """

    matrix: Any
    y: np.ndarray
    units: np.ndarray
    row_order: np.ndarray
    has_missing: bool = False
    confounds: Confounds | None = None
    grid: np.ndarray | None = None
    coords: np.ndarray | None = None
    labels: tuple[Any, Any] = (0, 1)
    cache: dict[Any, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, matrix: Any, y: np.ndarray, groups: Any = None, names: Any = None, **parts: Any) -> Cohort:
        """Number the units by `groups`, else by the rows' `names`, else by position."""
        by_name = np.arange(len(y)) if names is None else np.argsort(np.asarray(names), kind="stable")
        rank = np.argsort(by_name)
        units = rank if groups is None else _numbered(np.asarray(groups))
        if "has_missing" not in parts:
            # The minimum of anything with a NaN in it is NaN, and finding it allocates nothing.
            parts["has_missing"] = matrix.dtype.kind == "f" and bool(np.isnan(matrix.min()))
        return cls(matrix, np.asarray(y, bool), units, np.lexsort((rank, units)), **parts)

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_features(self) -> int:
        return int(self.matrix.shape[1])

    @cached_property
    def class_counts(self) -> np.ndarray:
        """(units, 2): each unit's negative and positive rows."""
        return self.count_classes(slice(None))

    def count_classes(self, rows: slice | np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
        """`class_counts` among some of the rows, by the cohort's units or by those given."""
        cells = 2 * (self.units if units is None else units)[rows] + self.y[rows]
        return np.bincount(cells, minlength=2 * (self.units.max() + 1)).reshape(-1, 2)

    def mask(self, rows: np.ndarray) -> np.ndarray:
        """(n,) True at `rows`."""
        inside = np.zeros(self.n_rows, bool)
        inside[rows] = True
        return inside

    def stored(self, columns: Columns) -> np.ndarray:
        """These columns of every row, in their stored type. May be a view: do not write to it."""
        matrix = self.matrix
        if isinstance(columns, np.ndarray) and len(columns) > 1 and (columns[1:] - columns[:-1] == 1).all():
            columns = slice(columns[0], columns[-1] + 1)
        # `take` is the faster gather, but it first copies a matrix that is not in C order.
        if isinstance(columns, np.ndarray) and isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous:
            return np.asarray(matrix).take(columns, axis=1)
        return np.asarray(matrix[:, columns])

    def block(self, columns: Columns) -> np.ndarray:
        """A float64 copy of these columns of every row."""
        return np.array(self.stored(columns), np.float64, order="C")

    def blocks(self, columns: np.ndarray | None = None, width: int = 0) -> list[tuple[slice, Columns]]:
        """Cut `columns` (default: all) into blocks: each one's place among them, and its columns."""
        count = self.n_features if columns is None else len(columns)
        width = width or max(64, BLOCK_CELLS // self.n_rows)
        places = [slice(start, min(start + width, count)) for start in range(0, count, width)]
        if columns is None or count == self.n_features:
            return [(place, place) for place in places]
        return [(place, columns[place]) for place in places]


def _numbered(ids: np.ndarray) -> np.ndarray:
    """Each id's rank. Whole numbers sort alike as numbers and as text, and so get the same random draws."""
    if ids.dtype.kind in "OU" and np.strings.isdecimal(text := ids.astype(str)).all():
        ids = np.strings.rjust(text, np.strings.str_len(text).max())
    return np.unique(ids, return_inverse=True)[1]
