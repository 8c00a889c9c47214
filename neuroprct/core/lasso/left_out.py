"""The saturated lassos of folds that each leave a few rows out of one pool.

The lasso is solved once, on the whole pool, and `simplex` guesses each fold's selection from that. A guess
stands only if the fold's own training rows prove it to be their lasso's one solution. Otherwise the fold is
solved afresh. So a withheld row can change how long its fold takes, but not what it selects.
"""

from __future__ import annotations

import numpy as np

from neuroprct.core.compiled import inlined, summing_kernel
from neuroprct.core.folds import Pool
from neuroprct.core.lasso.columns import LassoRows, standardise
from neuroprct.core.lasso.problem import SATURATION, Lasso, lasso_rows, selected_by_any
from neuroprct.core.lasso.simplex import Guess, Simplex
from neuroprct.core.row_sets import RowSets
from neuroprct.core.sums.small_products import SLACK, add_scaled, dot, row_dots, set_scaled, subtract_rows

MARGIN = 1e-6
"""A proof needs its inequalities to hold by this much, so that ties are left to the exact solver."""

TOLERANCE = 1e-11
"""A proof needs its equations to hold this closely."""

MOST_REFINEMENTS = 6
"""Each gains about four digits, unless the features are nearly dependent."""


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
        # For each fold, which of the pool's padded rows it leaves out.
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
        simplex = Simplex(whole, solution)
        for fold, lasso in enumerate(lassos):
            guess = simplex.guess(costs[fold], self._withheld[fold])
            if _keeps_all(lasso.values, lasso.weights, lasso.rows, guess, residuals[fold]):
                guesses[fold] = guess.features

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
    values: np.ndarray, weights: np.ndarray, rows: LassoRows, guess: Guess, out: np.ndarray
) -> bool:
    """Whether the saturated lasso on just the guess's features keeps them all, with its signs.

    Let A hold the standardised features as rows, each times its sign, and let r be the residual over the
    penalty. Then the answer is yes if A r = 1 and A'b = target - penalty r for some positive coefficients b.
    In that case r is added to `out`, which has an entry for each row of the cohort.
    """
    size = len(guess.features)
    width = len(rows.target)
    if size != rows.rank:  # a perfect fit with fewer features is a tie, or nearly so
        return False
    signed = np.zeros((size + SLACK, width))
    standardise(values, weights, rows, guess.features, signed)
    for k in range(size):
        set_scaled(signed[k], guess.signs[k], signed[k])
    if not _inverts(guess.inverse, signed, size):
        return False

    # The rough inverse only corrects r and b. What is left of each equation is measured with A itself.
    residual = np.zeros(width)
    coefficients = np.zeros(size + SLACK)
    excess = np.empty(size + SLACK)
    change = np.empty(size + SLACK)
    misfit = np.empty(width)
    for _ in range(MOST_REFINEMENTS):
        row_dots(excess, signed, size, residual)
        for k in range(size):
            excess[k] -= 1
        set_scaled(misfit, 1.0, rows.target)
        add_scaled(misfit, -SATURATION, residual)
        subtract_rows(misfit, signed, size, coefficients)
        if dot(excess[:size], excess) + dot(misfit, misfit) < TOLERANCE**2:
            break
        subtract_rows(residual, guess.inverse, size, excess)
        _project(residual, rows)
        row_dots(change, guess.inverse, size, misfit)
        add_scaled(coefficients, 1.0, change[:size])
    else:
        return False

    for k in range(size):
        if coefficients[k] < MARGIN:
            return False
    for i in range(width):
        out[rows.numbers[i]] += residual[i]
    return True


@inlined
def _inverts(inverse: np.ndarray, signed: np.ndarray, size: int) -> bool:
    """Whether `inverse` recovers arbitrary weights from a sum of the features, so that none is redundant."""
    arbitrary = np.empty(size + SLACK)
    for k in range(size):
        arbitrary[k] = np.sin(k * k + 1.0)
    negated_sum = np.zeros(signed.shape[1])
    subtract_rows(negated_sum, signed, size, arbitrary)
    errors = np.empty(size + SLACK)
    row_dots(errors, inverse, size, negated_sum)
    add_scaled(errors, 1.0, arbitrary[:size])
    return dot(errors[:size], errors) < 1e-6 * dot(arbitrary[:size], arbitrary)


@inlined
def _project(vector: np.ndarray, rows: LassoRows) -> None:
    """Centre a (width,) vector, and free it of the confounds."""
    add_scaled(vector, -dot(vector, rows.present) / dot(rows.present, rows.present), rows.present)
    for direction in rows.basis:
        add_scaled(vector, -dot(vector, direction), direction)
