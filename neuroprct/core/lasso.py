"""The lasso of the label on standardised columns, for one set of rows.

Label and columns are centred, freed of the confounds and scaled to length 1 on those rows alone, and
b minimises |label - columns b|^2 / 2 + penalty |b|_1. So the penalty is a correlation.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neuroprct.core import lasso_kernels
from neuroprct.core.cohort import Cohort
from neuroprct.core.confounds import NEGLIGIBLE, Regression
from neuroprct.core.lasso_kernels import Active, Problem
from neuroprct.core.run import Run

SATURATION = 1e-6
"""The penalty that stands for the end of the path, where the fit is perfect."""

TRANSPOSED_BYTES = 2**29


class Sample(NamedTuple):
    """Some rows of a cohort, as the solver takes them.

    Attributes
    ----------
    rows, present : their numbers, and 1 for each. Padding repeats rows, and is 0 in every vector.
    basis : orthonormal vectors that span the centred confounds.
    target : the standardised label.
    rank : the most columns that a lasso can use.
    """

    rows: np.ndarray
    present: np.ndarray
    basis: np.ndarray
    target: np.ndarray
    rank: int

    @classmethod
    def each(cls, cohort: Cohort, inside: np.ndarray) -> list[Sample]:
        """From (sets, rows of the cohort) booleans."""
        regression = None if cohort.confounds is None else Regression(cohort.confounds, inside)
        samples = []
        for index, own in enumerate(inside):
            rows = cohort.row_order[own[cohort.row_order]]
            size, width = len(rows), max(1, -(-len(rows) // 8)) * 8  # whole SIMD registers
            rank = 0 if regression is None else int(regression.rank[index])
            basis, target = np.zeros((rank, width)), np.zeros(width)
            target[:size] = cohort.y[rows] - cohort.y[rows].sum() / max(size, 1)
            if regression is not None and rank:
                design = regression.design[index, rows][:, regression.inverse[index].diagonal() > 0]
                design -= design.mean(axis=0)
                vectors = np.linalg.svd(design / np.linalg.norm(design, axis=0), full_matrices=False)[0]
                basis[:, :size] = vectors.T[:rank]
                target -= (basis @ target) @ basis
            squares = target @ target
            target *= squares**-0.5 if squares > NEGLIGIBLE else 0
            padded, present = np.resize(rows, width).astype(np.uint32), (np.arange(width) < size) * 1.0
            samples.append(cls(padded, present, basis, target, max(size - 1 - rank, 0)))
        return samples


class FeatureReader:
    """Reads scattered columns, from a transposed copy where that fits in memory and need not travel."""

    def __init__(self, cohort: Cohort, run: Run) -> None:
        self.cohort, self._transposed = cohort, None
        dtype = cohort.stored(slice(0, 1)).dtype
        if run.cluster is None and cohort.n_rows * cohort.n_features * dtype.itemsize <= TRANSPOSED_BYTES:
            self._transposed = np.empty((cohort.n_features, cohort.n_rows), dtype)
            for place, columns in cohort.blocks(width=1024):
                self._transposed[place] = cohort.stored(columns).T

    def read(self, columns: np.ndarray) -> np.ndarray:
        """(columns, rows of the cohort) float64."""
        copied = self._transposed
        values = self.cohort.stored(columns).T if copied is None else copied.take(columns, axis=0)
        return np.ascontiguousarray(values, np.float64)


@dataclass(frozen=True)
class Solution:
    """The `columns` with non-zero `coefficients`. With any that are `tied`, other solutions fit as well."""

    penalty: float
    columns: np.ndarray
    coefficients: np.ndarray
    residual: np.ndarray
    tied: np.ndarray

    def support(self, lasso_on: Callable[[np.ndarray], Lasso]) -> np.ndarray:
        """The selected columns, which depend on the sample alone and not on where the solver started.

        The residual is unique even where the solution is not, and so are the columns that reach the
        penalty. The lasso on those alone is solved afresh, with ties going to the lower index.
        """
        if not len(self.tied):
            return self.columns
        rivals = np.union1d(self.columns, self.tied)
        return rivals[lasso_on(rivals).solve(self.penalty, in_order=True).columns]


class Lasso:
    """`values` is (columns, rows of the cohort). `weights`, 0..1, multiply the standardised columns."""

    def __init__(self, values: np.ndarray, sample: Sample, weights: np.ndarray | None = None) -> None:
        count, width, room = len(values), len(sample.rows), sample.rank + 1
        self._problem = Problem(
            values,
            np.ones(count) if weights is None else weights,
            *sample,
            _aligned(count, width, np.float32),
        )
        self._active = Active(
            np.zeros(1, np.int64),
            np.empty(room, np.int64),
            np.empty(room),
            _aligned(room, width, np.float64),
            _aligned(room, width, np.float64),
            sample.target.copy(),
        )
        self.lambda_max: float = lasso_kernels.write_screen(self._problem)
        self._penalty = self.lambda_max

    def solve(self, penalty: float, *, in_order: bool = False) -> Solution:
        """The exact solution, found from the last one."""
        active, penalty = self._active, max(penalty, SATURATION)
        tied = lasso_kernels.descend(self._problem, active, self._penalty, penalty, in_order)
        self._penalty = penalty
        index, sizes = active.numbers[: active.size[0]], active.coefficients[: active.size[0]]
        columns, used = np.abs(index) - 1, sizes > 1e-11
        tied = np.concatenate([tied, columns[~used]])
        return Solution(penalty, columns[used], (sizes * np.sign(index))[used], active.residual.copy(), tied)


def _aligned(height: int, width: int, dtype: type) -> np.ndarray:
    """An empty matrix that starts on a cache line, so that no SIMD load straddles two."""
    spare: np.ndarray = np.empty(height * width + 16, dtype)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + height * width].reshape(height, width)
