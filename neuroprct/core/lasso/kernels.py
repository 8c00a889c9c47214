"""The compiled lasso: exact solutions along a path of penalties, by the steps of `active_set`.

At each penalty, a float32 copy of the columns nominates those whose product with the residual is largest,
and the nominees enter in turn. Float32 only nominates; every decision is made in float64.
"""

import numpy as np

from neuroprct.core.compiled import inlined, summing_kernel
from neuroprct.core.lasso.active_set import EMPTY, ActiveSet, empty_active_set, enter, refit
from neuroprct.core.lasso.columns import LassoRows, standardise, write_screen
from neuroprct.core.sums.small_products import SLACK, dot, row_dots, set_scaled

DOUBTFUL = 0.998
"""A column that float32 puts above this share of the penalty is checked in float64."""

PENALTY_RATIO = 0.65
"""The penalty falls by this factor at a time: staying near the lasso's path takes far fewer steps."""


@inlined
def _nominate(
    screen: np.ndarray, active: ActiveSet, size: int, penalty: float, n_wanted: int, nominees: np.ndarray
) -> tuple[int, bool]:
    """Begin `nominees` with about `n_wanted` inactive columns: those that meet the residual most strongly.

    Returns how many, and whether all that may reach the penalty are among them.
    """
    # A column's score is its product with the residual, over the penalty. Beyond 1 in size, it must enter.
    n_columns = len(nominees)
    residual = np.empty(len(active.residual), np.float32)
    for i in range(len(residual)):
        residual[i] = active.residual[i] / penalty
    scores = np.empty(len(screen), np.float32)
    row_dots(scores, screen, n_columns, residual)
    for k in range(size):
        scores[abs(active.numbers[k]) - 1] = np.nan  # it fails every comparison

    # Float32's error in a score grows with the length of the scaled residual.
    doubtful = np.float32(DOUBTFUL - 1e-5 * np.sqrt(dot(active.residual, active.residual)) / penalty)
    floor = min(np.float32(0.85 if n_wanted < n_columns else 1.0), doubtful)

    # Gather the columns above the floor without a branch: each is written, but only those move the count on.
    n_near = 0
    for j in range(n_columns):
        score = abs(scores[j])
        nominees[n_near] = j
        scores[n_near] = score
        n_near += score > floor

    # Bisect for a floor that leaves between `n_wanted` and half as many again.
    ceiling = np.float32(np.inf)
    for _ in range(12 if n_near > n_wanted else 0):
        middle = np.float32(min(1.5 * abs(floor), (floor + ceiling) / 2))
        n_above = 0
        for k in range(n_near):
            n_above += scores[k] > middle
        if n_above >= n_wanted:
            floor = middle
        else:
            ceiling = middle
        if n_wanted <= n_above <= 1.5 * n_wanted:
            break

    n_kept = 0
    n_missed = 0
    for k in range(n_near):
        nominees[n_kept] = nominees[k]
        n_kept += scores[k] > floor
        n_missed += doubtful < scores[k] <= floor
    return n_kept, not n_missed


@inlined
def _enter_nominees(
    active: ActiveSet,
    size: int,
    rank: int,
    penalty: float,
    nominees: np.ndarray,
    columns: np.ndarray,
    reached: np.ndarray,
) -> tuple[int, int, float]:
    """Let the `nominees`, whose standardised values are `columns`, enter while any exceeds the penalty.

    Marks those that have then `reached` the penalty. Returns the new size, how many entered, and the
    largest product with the residual that any had.
    """
    n_nominees = len(nominees)
    n_entered = 0
    largest_seen = penalty
    products = np.empty(len(columns))
    signed_column = np.empty(len(active.residual))
    while True:
        row_dots(products, columns, n_nominees, active.residual)

        # A later column must win by more than rounding error, so a tie goes to the earlier one.
        rounding = 1e-9 * penalty + (1e-13 if size < rank else 0.0)
        best = -1
        largest = penalty
        for k in range(n_nominees):
            if abs(products[k]) > largest + rounding:
                best = k
                largest = abs(products[k])
        if best < 0 or n_entered > 2 * n_nominees:
            break

        sign = 1 if products[best] > 0 else -1
        set_scaled(signed_column, 1.0 * sign, columns[best])
        size = enter(active, size, rank, signed_column, sign * (nominees[best] + 1), largest - penalty)
        n_entered += 1
        largest_seen = max(largest_seen, largest)

    for k in range(n_nominees):
        reached[nominees[k]] = abs(products[k]) > penalty - 100 * rounding
    return size, n_entered, largest_seen


@summing_kernel
def solve_path(
    values: np.ndarray,
    weights: np.ndarray,
    rows: LassoRows,
    shares: np.ndarray,
    least_penalties: np.ndarray,
    in_order: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Minimise |target - X b|^2 / 2 + penalty |b|_1 at several penalties, each from the solution before.

    Parameters
    ----------
    values : (columns, rows of the cohort) X, before it is standardised.
    weights : (columns,) the lengths of the standardised columns.
    rows : the rows to fit on, with their target.
    shares : (k,) the penalties, as shares of the least one that selects nothing.
    least_penalties : (k,) a penalty is raised to this, where that is more.
    in_order : weigh every column at every step, so that ties go to the lower index. It is slower.

    Returns
    -------
    penalties : (k,)
    residuals : (k, width)
    coefficients : (k, columns) of the standardised columns.
    reached : (k, columns) 1 where a column's product with the residual reaches the penalty, else 0.
    """
    n_columns = len(values)
    width = len(rows.target)
    rank = rows.rank
    penalties = np.empty(len(shares))
    residuals = np.empty((len(shares), width))
    coefficients = np.zeros((len(shares), n_columns))
    reached = np.empty((len(shares), n_columns))

    # At first every column is a nominee, and with `in_order` that never changes.
    nominees = np.empty(n_columns, np.int64)
    for j in range(n_columns):
        nominees[j] = j
    n_nominees = n_columns
    none_missed = True
    columns = np.empty((0, width))

    screen = np.empty((n_columns + SLACK, width), np.float32)
    lambda_max = write_screen(values, weights, rows, nominees, screen)
    penalty = lambda_max
    active = empty_active_set(rank + SLACK, width)
    size = EMPTY

    for index in range(len(shares)):
        goal = max(shares[index] * lambda_max, least_penalties[index])
        n_wanted = 32 + rank // 4
        ratio = PENALTY_RATIO
        for _ in range(1000 + 20 * rank):
            penalty = max(goal, penalty * ratio)
            size = refit(active, size, rows, penalty)
            if not in_order:
                n_nominees, none_missed = _nominate(screen, active, size, penalty, n_wanted, nominees)
            if not (in_order and len(columns)):
                columns = np.empty((n_nominees + SLACK, width))
                standardise(values, weights, rows, nominees[:n_nominees], columns)
            for j in range(n_columns):
                reached[index, j] = 0
            size, n_entered, largest = _enter_nominees(
                active, size, rank, penalty, nominees[:n_nominees], columns, reached[index]
            )

            if penalty == goal and not n_entered:
                if none_missed:  # both conditions of the optimum hold for every column
                    break
                n_wanted = n_columns
            elif n_entered > n_wanted // 2 or largest > 1.2 * penalty / PENALTY_RATIO:
                ratio = 1.0  # the solution lags behind the path, so let it catch up
            elif n_entered < 2 and penalty < 0.01:
                ratio = 0.1  # little changes near the end of the path
            else:
                ratio = PENALTY_RATIO
        else:
            raise ArithmeticError("The lasso did not converge.")

        penalties[index] = goal
        set_scaled(residuals[index], 1.0, active.residual)
        for k in range(size):
            j = abs(active.numbers[k]) - 1
            coefficient = active.coefficients[k]
            reached[index, j] = 1
            if coefficient > 1e-11:
                coefficients[index, j] = coefficient if active.numbers[k] > 0 else -coefficient
    return penalties, residuals, coefficients, reached
