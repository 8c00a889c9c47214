"""The compiled loops under `lasso`: an exact active-set method.

The active columns, each times its sign, have positive coefficients and all meet the residual at exactly
the penalty. A column that meets it at more enters, and pushes out any whose coefficient falls to zero
(Goldfarb and Idnani 1983, applied to the lasso's dual). The active columns' pseudo-inverse is updated at
each step. Float32 only nominates columns; every decision is made in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from neuroprct.core.compiled import inlined, summing_kernel
from neuroprct.core.lasso.columns import Sample, standardise, write_screen
from neuroprct.core.sums.small_products import (
    SLACK,
    add_scaled,
    dot,
    row_dots,
    set_scaled,
    subtract_outer,
    subtract_rows,
)

DOUBTFUL = 0.998
"""A column that float32 puts above this share of the penalty is checked in float64."""

EASE = 0.65
"""The penalty falls by this factor at a time: staying near the lasso's path takes far fewer steps."""

EMPTY: Any = np.int64(0)
"""A size of 0. For a literal 0, Numba would compile the kernels that take it a second time."""


class Active(NamedTuple):
    """The active columns, a row each. `numbers` count them from 1, and carry their signs.

    The last three are working room: `fit` and `spare` by active column, and `rest` by row of the sample.
    """

    columns: np.ndarray
    inverse: np.ndarray
    coefficients: np.ndarray
    numbers: np.ndarray
    residual: np.ndarray
    fit: np.ndarray
    spare: np.ndarray
    rest: np.ndarray


@inlined
def _none_active(room: int, width: int) -> Active:
    columns, inverse, numbers = np.zeros((room, width)), np.zeros((room, width)), np.empty(room, np.int64)
    fit, spare, rest = np.empty(room), np.empty(room), np.empty(width)
    return Active(columns, inverse, np.empty(room), numbers, np.empty(width), fit, spare, rest)


@summing_kernel
def _drop(active: Active, size: int, gone: int, fit: np.ndarray, rest: np.ndarray) -> int:
    """Remove an active column, and return the new size.

    A regression on them all, `fit` with residual `rest`, is brought along.
    """
    columns, inverse, coefficients, numbers, _, _, overlap, _ = active
    own, last = columns[gone], size - 1
    set_scaled(own, 1.0, inverse[gone])
    row_dots(overlap, inverse, size, own)
    set_scaled(own, 1 / overlap[gone], own)
    add_scaled(rest, fit[gone], own)
    add_scaled(fit, -fit[gone] / overlap[gone], overlap[:size])
    subtract_outer(inverse, size, overlap, own)
    set_scaled(inverse[gone], 1.0, inverse[last])
    set_scaled(own, 1.0, columns[last])
    numbers[gone], coefficients[gone], fit[gone] = numbers[last], coefficients[last], fit[last]
    return last


@summing_kernel
def _enter(active: Active, size: int, rank: int, column: np.ndarray, number: int, excess: float) -> int:
    """Raise a new column's coefficient until its product with the residual has fallen by `excess`.

    Returns the new size.
    """
    columns, inverse, coefficients, numbers, residual, fit, more, rest = active
    length = dot(column, column)
    row_dots(fit, inverse, size, column)
    set_scaled(rest, 1.0 if size < rank else 0.0, column)
    if size < rank:
        subtract_rows(rest, columns, size, fit)
        if dot(rest, rest) < 1e-4 * length:  # most digits cancelled, so project once more
            row_dots(more, inverse, size, rest)
            subtract_rows(rest, columns, size, more)
            add_scaled(fit, 1.0, more[:size])
    coefficient = 0.0
    while True:
        novelty = dot(rest, rest)
        step, gone = excess / novelty if novelty > 1e-16 * length else np.inf, -1
        for k in range(size):
            if excess > 0 and fit[k] > 1e-9 and coefficients[k] < step * fit[k]:
                step, gone = max(coefficients[k], 0.0) / fit[k], k
        if step == np.inf:
            return size
        add_scaled(coefficients, -step, fit[:size])
        add_scaled(residual, -step, rest)
        coefficient, excess = coefficient + step, excess - step * novelty
        if gone < 0:
            break
        size = _drop(active, size, int(gone), fit, rest)
    set_scaled(inverse[size], 1 / novelty, rest)
    subtract_outer(inverse, size, fit, inverse[size])
    set_scaled(columns[size], 1.0, column)
    numbers[size], coefficients[size] = number, coefficient
    return size + 1


@inlined
def _refit(active: Active, size: int, target: np.ndarray, penalty: float) -> float:
    """A Newton step to the active columns' own optimum. Returns a measure of how far off that was."""
    columns, inverse, coefficients, _, residual, change, excess, move = active
    for i in range(len(target)):
        residual[i], move[i] = target[i], 0.0
    subtract_rows(residual, columns, size, coefficients)
    row_dots(excess, columns, size, residual)
    distance = 0.0
    for k in range(size):
        excess[k] -= penalty
        distance += excess[k] * excess[k]
    subtract_rows(move, inverse, size, excess)
    row_dots(change, inverse, size, move)
    add_scaled(coefficients, -1.0, change[:size])
    add_scaled(residual, 1.0, move)
    return distance + dot(move, move)


@inlined
def _restore(active: Active, size: int, sample: Sample, penalty: float) -> int:
    """Make the active columns optimal among themselves, dropping those whose sign turns."""
    for attempt in range(4):
        distance = _refit(active, size, sample.target, penalty)
        if attempt == 1:
            if distance < 1e-20:  # one step is enough, unless the inverse is off and must be built again
                break
            count, size, column = size, EMPTY, np.empty(len(sample.rows))
            for k in range(count):
                set_scaled(column, 1.0, active.columns[k])
                size = _enter(active, size, sample.rank, column, active.numbers[k], 0.0)
    while True:
        gone, least = -1, 0.0
        for k in range(size):
            if active.coefficients[k] < least:
                gone, least = k, active.coefficients[k]
        if gone < 0:
            return size
        size = _drop(active, size, int(gone), active.coefficients, active.residual)


@inlined
def _nominate(
    screen: np.ndarray, active: Active, size: int, penalty: float, most: int, chosen: np.ndarray
) -> tuple[int, bool]:
    """Put about `most` inactive columns that look best in `chosen`.

    Returns how many, and whether all that may reach the penalty are among them.
    """
    count, residual = len(chosen), np.empty(len(active.residual), np.float32)
    scores = np.empty(len(screen), np.float32)
    for i in range(len(residual)):
        residual[i] = active.residual[i] / penalty
    row_dots(scores, screen, count, residual)
    for k in range(size):
        scores[abs(active.numbers[k]) - 1] = np.nan
    doubtful = np.float32(DOUBTFUL - 1e-5 * np.sqrt(dot(active.residual, active.residual)) / penalty)
    low, high, near = min(np.float32(0.85 if most < count else 1.0), doubtful), np.float32(np.inf), 0
    for j in range(count):
        score = abs(scores[j])
        chosen[near], scores[near] = j, score
        near += score > low
    # Bisect for a floor that leaves between `most` and half as many again.
    for _ in range(12 if near > most else 0):
        middle, above = np.float32(min(1.5 * abs(low), (low + high) / 2)), 0
        for k in range(near):
            above += scores[k] > middle
        low, high = (middle, high) if above >= most else (low, middle)
        if most <= above <= 1.5 * most:
            break
    kept = missed = 0
    for k in range(near):
        chosen[kept] = chosen[k]
        kept += scores[k] > low
        missed += doubtful < scores[k] <= low
    return kept, not missed


@inlined
def _improve(
    active: Active,
    size: int,
    rank: int,
    penalty: float,
    chosen: np.ndarray,
    columns: np.ndarray,
    reached: np.ndarray,
) -> tuple[int, int, float]:
    """Let the `chosen` enter, best first, and mark those that have then `reached` the penalty.

    Returns the new size, how many entered, and the largest product with the residual that any had.
    """
    count, entered, worst = len(chosen), 0, penalty
    products, column = np.empty(len(columns)), np.empty(len(active.residual))
    while True:
        row_dots(products, columns, count, active.residual)
        best, largest, rounding = -1, penalty, 1e-9 * penalty + (1e-13 if size < rank else 0.0)
        for k in range(count):
            if abs(products[k]) > largest + rounding:
                best, largest = k, abs(products[k])
        if best < 0 or entered > 2 * count:
            break
        sign = 1 if products[best] > 0 else -1
        set_scaled(column, 1.0 * sign, columns[best])
        size = _enter(active, size, rank, column, sign * (chosen[best] + 1), largest - penalty)
        entered, worst = entered + 1, max(worst, largest)
    for k in range(count):
        reached[chosen[k]] = abs(products[k]) > penalty - 100 * rounding
    return size, entered, worst


@summing_kernel
def solve_path(
    values: np.ndarray,
    weights: np.ndarray,
    sample: Sample,
    shares: np.ndarray,
    least: np.ndarray,
    in_order: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The solutions at `shares` of the penalty that selects nothing, or at `least` where that is more.

    Returns, for each: its penalty, its residual, and by column the coefficients and 1 for any that reaches
    the penalty. `in_order` weighs every column at every step, so that ties go to the lower index.
    """
    count, width, rank, size = len(values), len(sample.rows), sample.rank, EMPTY
    penalties, residuals = np.empty(len(shares)), np.empty((len(shares), width))
    coefficients, reached = np.zeros((len(shares), count)), np.empty((len(shares), count))
    active = _none_active(rank + SLACK, width)
    screen, chosen = np.empty((count + SLACK, width), np.float32), np.empty(count, np.int64)
    for j in range(count):
        chosen[j] = j
    lambda_max = penalty = write_screen(values, weights, sample, chosen, screen)
    some, complete, columns = count, True, np.empty((0, width))

    for index in range(len(shares)):
        goal = penalties[index] = max(shares[index] * lambda_max, least[index])
        most, ease = 32 + rank // 4, EASE
        for _ in range(1000 + 20 * rank):
            penalty = max(goal, penalty * ease)
            size = _restore(active, size, sample, penalty)
            if not in_order:
                some, complete = _nominate(screen, active, size, penalty, most, chosen)
            if not (in_order and len(columns)):
                columns = np.empty((some + SLACK, width))
                standardise(values, weights, sample, chosen[:some], columns)
            for j in range(count):
                reached[index, j] = 0
            size, entered, worst = _improve(
                active, size, rank, penalty, chosen[:some], columns, reached[index]
            )
            if penalty == goal and not entered:
                if complete:
                    break
                most = count
            elif entered > most // 2 or worst > 1.2 * penalty / EASE:
                ease = 1.0  # catch up with the path
            else:
                ease = 0.1 if entered < 2 and penalty < 0.01 else EASE
        else:
            raise ArithmeticError("The lasso did not converge.")

        set_scaled(residuals[index], 1.0, active.residual)
        for k in range(size):
            j, coefficient = abs(active.numbers[k]) - 1, active.coefficients[k]
            reached[index, j] = 1
            if coefficient > 1e-11:
                coefficients[index, j] = coefficient if active.numbers[k] > 0 else -coefficient
    return penalties, residuals, coefficients, reached
