"""The lasso of the label on standardised columns, for one set of rows.

Label and columns are centred, freed of the confounds and scaled to length 1 on those rows alone, and
b minimises |label - columns b|^2 / 2 + penalty |b|_1. So the penalty is a correlation.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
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
    rows, present : their numbers, and 1 for each. Other places repeat a row, and are 0 in every vector.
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
    def each(cls, cohort: Cohort, inside: np.ndarray, *, aligned: bool = False) -> list[Sample]:
        """From (sets, rows of the cohort) booleans. `aligned` gives a row one place in all of them."""
        regression = None if cohort.confounds is None else Regression(cohort.confounds, inside)
        order, samples = cohort.row_order, []
        for index, own in enumerate(inside):
            laid_out = order[inside[:, order].any(axis=0) if aligned else own[order]]
            rows = np.full(max(1, -(-len(laid_out) // 8)) * 8, -1)  # whole SIMD registers
            rows[: len(laid_out)] = np.where(own[laid_out], laid_out, -1)
            filled = rows >= 0
            target = (cohort.y[rows] - cohort.y[own].sum() / max(own.sum(), 1)) * filled
            basis = np.zeros((0 if regression is None else regression.rank[index], len(rows)))
            if regression is not None and len(basis):
                design = regression.design[index, rows[filled]]
                design = design[:, regression.inverse[index].diagonal() > 0]
                design -= design.mean(axis=0)
                vectors = np.linalg.svd(design / np.linalg.norm(design, axis=0), full_matrices=False)[0]
                basis[:, filled] = vectors.T[: len(basis)]
                target -= (basis @ target) @ basis
            squares = target @ target
            target *= squares**-0.5 if squares > NEGLIGIBLE else 0
            rows = np.where(filled, rows, rows.max(initial=0)).astype(np.uint32)
            samples.append(cls(rows, filled * 1.0, basis, target, max(int(own.sum()) - 1 - len(basis), 0)))
        return samples

    def directions_lost(self, fewer: Sample) -> np.ndarray:
        """Orthonormal vectors that span what these rows can fit and the aligned `fewer` cannot."""
        own = np.eye(len(self.rows))[self.present > fewer.present]
        own -= self.present / self.present.sum() + own @ self.basis.T @ self.basis
        return np.ascontiguousarray(np.linalg.svd(own, full_matrices=False)[2][: self.rank - fewer.rank])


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
            np.empty((count, width), np.float32),
            np.ones(count, np.float32),
        )
        self._active = Active(
            np.zeros(1, np.int64),
            np.empty(room, np.int64),
            np.empty(room),
            np.empty((room, width)),
            np.empty((room, width)),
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

    def without(self, fewer: Sample, directions: np.ndarray) -> Lasso:
        """The lasso on `fewer` rows, starting from this one's solution. For unweighted, complete data.

        `directions` is `Sample.directions_lost`. The rows left out shorten the search and nothing else:
        the solution is checked against columns that are standardised without them.
        """
        problem, other = self._problem, copy(self)
        lost = directions.astype(np.float32) @ problem.screen.T
        left = 1 - np.einsum("dj,dj->j", lost, lost)
        # Where the lost rows held most of a column, the screen says little: a gain of 0 has it checked.
        gain = (left > 0.05) / np.sqrt(np.maximum(left, 0.05))
        other._problem = problem._replace(**fewer._asdict(), gain=gain)
        other._active = Active(*(part.copy() for part in self._active))
        other._penalty = 0.13 / np.sqrt(problem.rank + 1)  # going back a little saves steps
        lasso_kernels.leave_out(other._problem, other._active, directions, problem.rank)
        return other
