"""The saturated lassos of folds that each leave a few rows out of one pool.

The lasso is solved once, on the whole pool, and `simplex` guesses each fold's selection from that. A guess
stands only if the fold's own training rows prove it to be their lasso's one solution. Otherwise the fold is
solved afresh. So a withheld row can change how long its fold takes, but not what it selects.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from neuroprct.core.compiled import summing_kernel
from neuroprct.core.folds import Pool
from neuroprct.core.lasso.columns import LassoRows, standardise
from neuroprct.core.lasso.problem import SATURATION, Lasso, lasso_rows, selected_by_any
from neuroprct.core.lasso.simplex import Simplex
from neuroprct.core.row_sets import RowSets
from neuroprct.core.sums.small_products import add_scaled, dot, set_scaled

MARGIN = 1e-6
"""A proof needs its inequalities to hold by this much, so that ties are left to the exact solver."""

TOLERANCE = 1e-9
"""A proof needs its equations to hold this closely."""


class LeftOutLassos:
    """Saturated lassos on the training rows of several folds, for one subspace after another.

    Parameters
    ----------
    pool : the pool of the folds.
    members : (folds, units of the pool) True where a fold trains on a unit.
    """

    def __init__(self, pool: Pool, members: np.ndarray) -> None:
        whole_pool = np.ones(members.shape[1], bool)
        self._sets = RowSets(pool, np.vstack([members, whole_pool]))
        inside = pool.inside(self._sets.members)
        outputs = range(len(pool.cohort.design.target.columns))
        self._rows_by_output = [lasso_rows(pool.cohort, inside, output) for output in outputs]
        pool_rows = self._rows_by_output[0][-1]
        self._withheld = np.ascontiguousarray(~inside[:-1, pool_rows.numbers] & (pool_rows.present > 0))

    def saturated(self, columns: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        """What each fold's lassos select at the end of their paths, exactly as `Lasso.saturated` would.

        Parameters
        ----------
        columns : (size,) some features.
        values : (size, rows of the cohort) their stored values.

        Returns
        -------
        selected : for each fold, the places in `columns` that the lasso of any class selects.
        """
        moments = self._sets.moments(columns)
        lengths = np.sqrt(self._sets.total(moments))
        weights = np.ones(len(columns))
        # Each fold fills missing cells with its own means, so that its columns are no longer the pool's.
        pool = self._sets.pool
        has_missing = pool.cohort.has_missing and np.isnan(values[:, pool.rows]).any()

        by_output = []
        for rows in self._rows_by_output:
            *lassos, whole = (Lasso(own, values, weights) for own in rows)
            proven = {} if has_missing else self._proven(lassos, whole, moments.block.values, lengths)
            by_output.append(
                [proven[fold] if fold in proven else lasso.saturated() for fold, lasso in enumerate(lassos)]
            )
        return [selected_by_any(selections) for selections in zip(*by_output, strict=True)]

    def _proven(
        self, lassos: list[Lasso], whole: Lasso, centred: np.ndarray, lengths: np.ndarray
    ) -> dict[int, np.ndarray]:
        """The selections that can be guessed and proved, by the number of their fold.

        `centred` is (rows of the cohort, features), the values less a typical one. `lengths` is (folds + 1,
        features), the root sums of squares that standardise them in each fold, and last in the whole pool.
        """
        (solution,) = whole.path(np.zeros(1))
        if not 0 < len(solution.columns) == len(solution.reached) == whole.rows.rank:
            return {}  # it has ties, or needs too few features, and so would most folds
        fold_lengths = lengths[:-1]
        costs = np.ones(fold_lengths.shape, np.float32)
        np.divide(fold_lengths, lengths[-1], out=costs, where=lengths[-1] > 0)

        guesses = {}
        residuals = np.zeros((len(lassos), len(centred)))
        with suppress(np.linalg.LinAlgError):  # a guess's features depend on each other, so give up
            simplex = Simplex(whole, solution)
            for fold, lasso in enumerate(lassos):
                features, signs = simplex.guess(costs[fold], self._withheld[fold])
                if _keeps_all(lasso.values, lasso.weights, lasso.rows, features, signs, residuals[fold]):
                    guesses[fold] = features

        # No other feature's product with the residual may reach the penalty. A residual is exactly 0 in the
        # withheld rows, sums to 0 and is orthogonal to the confounds, so only a feature's length matters.
        is_settled = np.abs(residuals @ centred) < (1 - MARGIN) * fold_lengths
        is_settled |= fold_lengths == 0
        for fold, features in guesses.items():
            is_settled[fold, features] = True
        is_proven = is_settled.all(axis=1)
        return {fold: np.sort(features) for fold, features in guesses.items() if is_proven[fold]}


@summing_kernel
def _keeps_all(
    values: np.ndarray,
    weights: np.ndarray,
    rows: LassoRows,
    features: np.ndarray,
    signs: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Whether the saturated lasso on just these features keeps them all, with these signs.

    Let A hold the standardised features as rows, each times its sign. At the optimum, each one's product with
    the residual is the penalty: A (target - A'b) = penalty. So b = (A A')^-1 (A target - penalty), which must
    be positive. With as many features as the rank, A' (A A')^-1 A target is the target itself, and so the
    residual over the penalty is A' (A A')^-1 1. If the answer is yes, that is added to `out`, which has an
    entry for each row of the cohort.
    """
    size = len(features)
    width = len(rows.target)
    if size == 0 or size != rows.rank:
        return False
    signed = np.empty((size, width))
    standardise(values, weights, rows, features, signed)
    coefficients = np.empty(size)
    multiples = np.empty(size)
    for k in range(size):
        set_scaled(signed[k], signs[k], signed[k])
        coefficients[k] = dot(signed[k], rows.target) - SATURATION
        multiples[k] = 1.0

    upper = np.linalg.cholesky(signed @ signed.T).T
    _solve(upper, coefficients)
    _solve(upper, multiples)
    residual = np.zeros(width)
    for k in range(size):
        add_scaled(residual, multiples[k], signed[k])

    for k in range(size):
        is_independent = upper[k, k] ** 2 > MARGIN  # of the features before it
        is_accurate = abs(dot(signed[k], residual) - 1) < TOLERANCE
        if not (is_independent and is_accurate and coefficients[k] > MARGIN):
            return False
    for i in range(width):
        out[rows.numbers[i]] += residual[i]
    return True


@summing_kernel
def _solve(upper: np.ndarray, vector: np.ndarray) -> None:
    """vector = (upper.T @ upper)^-1 vector, for an upper triangular matrix."""
    for k in range(len(vector)):
        vector[k] /= upper[k, k]
        add_scaled(vector[k + 1 :], -vector[k], upper[k, k + 1 :])
    for k in range(len(vector) - 1, -1, -1):
        vector[k] = (vector[k] - dot(upper[k, k + 1 :], vector[k + 1 :])) / upper[k, k]
