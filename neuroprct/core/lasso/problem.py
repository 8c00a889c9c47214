"""The lasso of the label on standardised columns, for one set of rows.

Label and columns are centred, freed of the confounds and scaled to length 1 on those rows alone, and
b minimises |label - columns b|^2 / 2 + penalty |b|_1. So the penalty is a correlation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from neuroprct.core.adjust.confounds import NEGLIGIBLE, Regression
from neuroprct.core.cohort import Cohort
from neuroprct.core.lasso.columns import Sample
from neuroprct.core.lasso.kernels import solve_path
from neuroprct.core.run import Run

SATURATION = 1e-6
"""The penalty that stands for the end of the path, where the fit is perfect."""

TRANSPOSED_BYTES = 2**29


def samples_of(cohort: Cohort, inside: np.ndarray) -> list[Sample]:
    """From (sets, rows of the cohort) booleans."""
    order = cohort.design.row_order
    present, ranks = inside[:, order], np.zeros(len(inside), int)
    sizes = present.sum(axis=1)

    def centred(vectors: np.ndarray) -> np.ndarray:
        """From (k, rows) to (sets, k, rows), zero outside each set."""
        own = np.where(present[:, None], vectors[:, order], 0.0)
        return present[:, None] * (own - own.sum(axis=2, keepdims=True) / np.maximum(sizes, 1)[:, None, None])

    targets, bases = centred(cohort.design.y[None]), np.empty((len(inside), 0, len(order)))
    if cohort.design.confounds is not None:
        regression, design = (
            Regression(cohort.design.confounds, inside),
            centred(cohort.design.confounds.values.T),
        )
        varies, ranks = np.einsum("skk->sk", regression.inverse) > 0, regression.rank
        design /= np.where(varies, np.linalg.norm(design, axis=2), np.inf)[:, :, None]
        bases = np.linalg.svd(design, full_matrices=False)[2]
        bases *= (np.arange(bases.shape[1]) < ranks[:, None])[:, :, None]
        targets -= targets @ bases.mT @ bases
    squares = np.square(targets).sum(axis=2, keepdims=True)
    targets /= np.sqrt(np.where(squares > NEGLIGIBLE, squares, np.inf))

    # Each set keeps its own rows, padded to whole SIMD registers.
    widths = np.maximum(sizes + -sizes % 8, 8)
    real = np.arange(widths.max()) < sizes[:, None]
    places = np.take_along_axis(np.argsort(~present, kind="stable"), real * np.arange(widths.max()), axis=1)
    vectors = np.take_along_axis(np.hstack([present[:, None], targets, bases]), places[:, None], axis=2)
    vectors, rows = np.multiply(vectors, real[:, None], order="C"), order[places].astype(np.uint32, order="C")
    samples = []
    for index, (width, size, rank) in enumerate(np.column_stack([widths, sizes, ranks]).tolist()):
        own = np.ascontiguousarray(vectors[index, : 2 + rank, :width])
        samples.append(Sample(rows[index, :width], own[0], own[2:], own[1], max(size - 1 - rank, 0)))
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


class Solution(NamedTuple):
    """The `columns` with non-zero `coefficients`, and all that have `reached` the penalty."""

    penalty: float
    columns: np.ndarray
    coefficients: np.ndarray
    residual: np.ndarray
    reached: np.ndarray

    def among(self, names: np.ndarray) -> Solution:
        """With the columns renumbered as `names`."""
        return Solution(
            self.penalty, names[self.columns], self.coefficients, self.residual, names[self.reached]
        )


class Lasso:
    """`values` is (columns, rows of the cohort). `weights`, 0..1, multiply the standardised columns."""

    def __init__(self, sample: Sample, values: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.sample, self.values = sample, values
        self.weights = np.ones(len(values)) if weights is None else weights

    def path(self, shares: np.ndarray) -> list[Solution]:
        """The exact solutions at `shares` of the penalty that selects nothing. 0 is the end of the path."""
        return self._solve(shares, np.full(len(shares), SATURATION), False)

    def path_in_order(self, penalties: np.ndarray) -> list[Solution]:
        """The solutions at these very penalties. It is slower, but ties go to the lower index."""
        return self._solve(np.zeros(len(penalties)), penalties, True)

    def _solve(self, shares: np.ndarray, least: np.ndarray, in_order: bool) -> list[Solution]:
        path = solve_path(self.values, self.weights, self.sample, shares, least, in_order)
        solutions = []
        for penalty, residual, coefficients, marks in zip(*path, strict=True):
            (reached,) = (marks > 0).nonzero()
            columns = reached[coefficients[reached] != 0]
            solutions.append(Solution(penalty, columns, coefficients[columns], residual, reached))
        return solutions

    def saturated(self) -> np.ndarray:
        """The columns selected at the end of the path."""
        path = self.path(np.zeros(1))
        return supports(path, lambda some: Lasso(self.sample, self.values[some], self.weights[some]))[0]


def supports(path: Sequence[Solution], lasso_on: Callable[[np.ndarray], Lasso]) -> list[np.ndarray]:
    """The selected columns, which depend on the sample alone and not on where the solver started.

    Where more columns reach the penalty than have a coefficient, other solutions fit as well, but all have
    the same residual. So the path is solved afresh on the columns that reach any of its penalties.
    """
    if all(len(solution.reached) == len(solution.columns) for solution in path):
        return [solution.columns for solution in path]
    rivals = np.unique(np.concatenate([solution.reached for solution in path]))
    afresh = lasso_on(rivals).path_in_order(np.array([solution.penalty for solution in path]))
    return [rivals[solution.columns] for solution in afresh]
