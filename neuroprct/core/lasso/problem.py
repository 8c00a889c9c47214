"""The lasso of the target on standardised columns, for one set of rows.

The target is the 0/1 label, a number, or the 0/1 indicator of one of many classes.
Target and columns are centred, freed of the confounds and scaled to length 1 on those rows alone, and
b minimises |target - columns b|^2 / 2 + penalty |b|_1. So the penalty is a correlation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from neuroprct.core.adjust.confounds import NEGLIGIBLE, Regression
from neuroprct.core.cohort import Cohort
from neuroprct.core.lasso.columns import LassoRows
from neuroprct.core.lasso.kernels import solve_path
from neuroprct.core.run import Run

SATURATION = 1e-6
"""The penalty that stands for the end of the path, where the fit is perfect."""

TRANSPOSED_BYTES = 2**29
"""The largest matrix of which `FeatureReader` keeps a transposed copy."""

SIMD_WIDTH = 8


def lasso_rows(cohort: Cohort, inside: np.ndarray, output: int = 0) -> list[LassoRows]:
    """Prepare the target and the confounds of several sets of rows, all at once.

    Parameters
    ----------
    cohort : the data.
    inside : (sets, rows of the cohort) True for the rows of each set.
    output : which of the target's `columns` to fit.

    Returns
    -------
    rows : what the solver takes, for each set.
    """
    design = cohort.design
    order = design.row_order
    present = inside[:, order]

    values = design.target.columns[output, order]
    targets = _centred(values[None], present)
    bases = np.empty((len(inside), 0, len(order)))
    ranks = np.zeros(len(inside), int)
    if design.confounds is not None:
        regression = Regression(design.confounds, inside)
        ranks = regression.rank
        bases = _orthonormal(_centred(design.confounds.values.T[:, order], present), regression)
        targets -= targets @ bases.mT @ bases
    squares = np.square(targets).sum(axis=2, keepdims=True)
    # A number has any units, so what is left of it is compared with its range within the set.
    highest = np.where(present, values, -np.inf).max(axis=1)
    lowest = np.where(present, values, np.inf).min(axis=1)
    ranges = (highest - lowest)[:, None, None]
    varies = (ranges > 0) & (squares > NEGLIGIBLE * ranges**2)
    targets /= np.sqrt(np.where(varies, squares, np.inf))
    return _padded(order, present, targets, bases, ranks)


def _centred(vectors: np.ndarray, present: np.ndarray) -> np.ndarray:
    """From (k, rows) to (sets, k, rows): less their mean within each set, and zero outside it."""
    within = np.where(present[:, None], vectors, 0.0)
    sizes = np.maximum(present.sum(axis=1), 1)
    means = within.sum(axis=2, keepdims=True) / sizes[:, None, None]
    return present[:, None] * (within - means)


def _orthonormal(confounds: np.ndarray, regression: Regression) -> np.ndarray:
    """A basis of each set's centred confounds, (sets, k, rows). Vectors beyond the set's rank are zero."""
    # The regression gives a confound that is constant within a set a zero on its inverse's diagonal.
    varies = np.einsum("skk->sk", regression.inverse) > 0
    lengths = np.where(varies, np.linalg.norm(confounds, axis=2), np.inf)
    bases = np.linalg.svd(confounds / lengths[:, :, None], full_matrices=False).Vh
    within_rank = np.arange(bases.shape[1]) < regression.rank[:, None]
    return bases * within_rank[:, :, None]


def _padded(
    order: np.ndarray, present: np.ndarray, targets: np.ndarray, bases: np.ndarray, ranks: np.ndarray
) -> list[LassoRows]:
    """Cut each set's vectors down to its own rows, and pad them with zeros to whole SIMD registers."""
    sizes = present.sum(axis=1)
    widths = np.maximum(sizes + -sizes % SIMD_WIDTH, SIMD_WIDTH)
    positions = np.arange(widths.max())
    is_row = positions < sizes[:, None]

    # A stable sort brings each set's own rows to the front. The padding repeats the first of them.
    own_first = np.argsort(~present, kind="stable")
    places = np.take_along_axis(own_first, np.where(is_row, positions, 0), axis=1)
    numbers = order[places].astype(np.uint32, order="C")
    vectors = np.hstack([present[:, None], targets, bases])
    vectors = np.take_along_axis(vectors, places[:, None], axis=2)
    vectors = np.multiply(vectors, is_row[:, None], order="C")

    sets = []
    for index, (width, size, rank) in enumerate(np.column_stack([widths, sizes, ranks]).tolist()):
        own = np.ascontiguousarray(vectors[index, : 2 + rank, :width])
        freedom = max(size - 1 - rank, 0)
        sets.append(LassoRows(numbers[index, :width], own[0], basis=own[2:], target=own[1], rank=freedom))
    return sets


def selected_by_any(by_output: Sequence[np.ndarray]) -> np.ndarray:
    """The columns that any lasso selects, where each of many classes has its own. Each is listed once."""
    return reduce(np.union1d, by_output)


class FeatureReader:
    """Reads scattered columns, from a transposed copy where that fits in memory and need not travel."""

    def __init__(self, cohort: Cohort, run: Run) -> None:
        self.cohort = cohort
        self._transposed = None
        dtype = cohort.stored(slice(0, 1)).dtype
        if run.cluster is None and cohort.n_rows * cohort.n_features * dtype.itemsize <= TRANSPOSED_BYTES:
            self._transposed = np.empty((cohort.n_features, cohort.n_rows), dtype)
            for place, columns in cohort.blocks(width=1024):
                self._transposed[place] = cohort.stored(columns).T

    def read(self, columns: np.ndarray) -> np.ndarray:
        """The (columns, rows of the cohort) float64 values of the features numbered `columns`."""
        if self._transposed is None:
            values = self.cohort.stored(columns).T
        else:
            values = self._transposed.take(columns, axis=0)
        return np.ascontiguousarray(values, np.float64)


class LassoSolution(NamedTuple):
    """The lasso's optimum at one penalty.

    Attributes
    ----------
    penalty : a correlation, 0..1.
    columns, coefficients : (selected,) the columns whose coefficient is not zero, and those coefficients.
    residual : (width,) on the padded rows.
    reached : the columns whose product with the residual reaches the penalty. They include `columns`.
    """

    penalty: float
    columns: np.ndarray
    coefficients: np.ndarray
    residual: np.ndarray
    reached: np.ndarray

    def renumbered(self, numbers: np.ndarray) -> LassoSolution:
        """The same solution, with column j called `numbers[j]`."""
        return LassoSolution(
            self.penalty, numbers[self.columns], self.coefficients, self.residual, numbers[self.reached]
        )


class Lasso:
    """Minimises |target - X b|^2 / 2 + penalty |b|_1 exactly, with X standardised on the given rows.

    Parameters
    ----------
    rows : the rows to fit on, with their target.
    values : (columns, rows of the cohort) X as it is stored.
    weights : (columns,) in 0..1, optional. They multiply the standardised columns.
    """

    def __init__(self, rows: LassoRows, values: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.rows = rows
        self.values = values
        self.weights = np.ones(len(values)) if weights is None else weights

    def path(self, shares: np.ndarray) -> list[LassoSolution]:
        """The solutions at `shares` of the least penalty that selects nothing. 0 is the end of the path."""
        return self._solve(shares, np.full(len(shares), SATURATION), in_order=False)

    def path_in_order(self, penalties: np.ndarray) -> list[LassoSolution]:
        """The solutions at these very penalties. It is slower, but ties go to the lower index."""
        return self._solve(np.zeros(len(penalties)), penalties, in_order=True)

    def saturated(self) -> np.ndarray:
        """The columns selected at the end of the path."""
        return supports(self.path(np.zeros(1)), self._on_columns)[0]

    def _on_columns(self, columns: np.ndarray) -> Lasso:
        return Lasso(self.rows, self.values[columns], self.weights[columns])

    def _solve(self, shares: np.ndarray, least_penalties: np.ndarray, in_order: bool) -> list[LassoSolution]:
        path = solve_path(self.values, self.weights, self.rows, shares, least_penalties, in_order)
        solutions = []
        for penalty, residual, coefficients, has_reached in zip(*path, strict=True):
            reached = (has_reached > 0).nonzero()[0]
            columns = reached[coefficients[reached] != 0]
            solutions.append(LassoSolution(penalty, columns, coefficients[columns], residual, reached))
        return solutions


def supports(path: Sequence[LassoSolution], lasso_on: Callable[[np.ndarray], Lasso]) -> list[np.ndarray]:
    """The selected columns, which depend on the data alone and not on where the solver started.

    Where more columns reach the penalty than have a coefficient, other solutions fit as well, but all have
    the same residual. So the path is solved afresh, in order, on the columns that reach any of its penalties.

    Parameters
    ----------
    path : solutions at some penalties.
    lasso_on : makes the same lasso on the given columns alone.

    Returns
    -------
    columns : for each penalty, those selected.
    """
    if all(len(solution.reached) == len(solution.columns) for solution in path):
        return [solution.columns for solution in path]
    candidates = np.unique(np.concatenate([solution.reached for solution in path]))
    penalties = np.array([solution.penalty for solution in path])
    afresh = lasso_on(candidates).path_in_order(penalties)
    return [candidates[solution.columns] for solution in afresh]
