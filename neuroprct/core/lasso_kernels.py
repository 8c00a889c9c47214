"""The compiled loops under `lasso`: an exact active-set method.

The active columns, each times its sign, have positive coefficients and all meet the residual at exactly
the penalty. A column that meets it at more enters, and pushes out any whose coefficient falls to zero
(Goldfarb and Idnani 1983, applied to the lasso's dual). The active columns' pseudo-inverse is updated at
each step. Float32 only nominates columns; every decision is made in float64.
"""

from typing import NamedTuple

import numpy as np

from neuroprct.core.compiled import summing_kernel
from neuroprct.core.confounds import NEGLIGIBLE

DOUBTFUL = 0.998
"""A column that float32 puts above this share of the penalty is checked in float64."""

EASE = 0.65
"""The penalty falls by this factor at a time: staying near the lasso's path takes far fewer steps."""


class Problem(NamedTuple):
    """`values` is (columns, rows of the cohort), and the parts from `rows` to `rank` are a `lasso.Sample`.

    `screen` holds the standardised columns in float32.
    """

    values: np.ndarray
    weights: np.ndarray
    rows: np.ndarray
    present: np.ndarray
    basis: np.ndarray
    target: np.ndarray
    rank: int
    screen: np.ndarray


class Active(NamedTuple):
    """The first `size[0]` entries count. `numbers` count the columns from 1, and carry their signs."""

    size: np.ndarray
    numbers: np.ndarray
    coefficients: np.ndarray
    columns: np.ndarray
    inverse: np.ndarray
    residual: np.ndarray


@summing_kernel
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@summing_kernel
def _add(to: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for i in range(len(vector)):
        to[i] += factor * vector[i]


@summing_kernel
def _set(to: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for i in range(len(vector)):
        to[i] = factor * vector[i]


@summing_kernel
def _subtract_outer(matrix: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for row in range(len(left)):
        factor = left[row]
        for i in range(len(right)):
            matrix[row, i] -= factor * right[i]


@summing_kernel
def _standardise(problem: Problem, chosen: np.ndarray, out: np.ndarray) -> None:
    """Fill, centre, free of confounds and scale to their weights the `chosen` columns; 0 if constant."""
    values, rows, present, basis = problem.values, problem.rows, problem.present, problem.basis
    width, size = len(rows), _dot(present, present)
    for place in range(len(chosen)):
        j = chosen[place]
        # Counting from a value of its own makes a constant column exactly zero.
        origin, total, count = np.nan, 0.0, size
        for i in range(width):
            origin = values[j, rows[i]]
            if not np.isnan(origin):
                break
        for i in range(width):
            out[place, i] = values[j, rows[i]] - origin
        for i in range(width):
            total += out[place, i] * present[i]
        if np.isnan(total):
            total, count = 0.0, 1e-300
            for i in range(width):
                if not np.isnan(out[place, i]):
                    total, count = total + out[place, i] * present[i], count + present[i]
        mean, magnitude = total / count, 0.0
        for i in range(width):
            centred = (out[place, i] - mean) * present[i]
            out[place, i] = centred = 0.0 if np.isnan(centred) else centred
            magnitude += centred * centred
        squares = magnitude
        for direction in range(len(basis)):
            _add(out[place], -_dot(out[place], basis[direction]), basis[direction])
            squares = _dot(out[place], out[place])
        scale = problem.weights[j] / np.sqrt(squares) if squares > NEGLIGIBLE * magnitude else 0.0
        for i in range(width):
            out[place, i] *= scale


@summing_kernel
def write_screen(problem: Problem) -> float:
    """Standardise every column into `screen`. Returns the least penalty that selects nothing."""
    n_columns, width = problem.screen.shape
    columns, screen, largest = np.empty((16, width)), problem.screen, 0.0
    for start in range(0, n_columns, 16):
        chosen = np.arange(start, min(start + 16, n_columns))
        _standardise(problem, chosen, columns)
        for place in range(len(chosen)):
            product = 0.0
            for i in range(width):
                screen[start + place, i] = columns[place, i]
                product += columns[place, i] * problem.target[i]
            largest = max(largest, abs(product))
    return largest


@summing_kernel
def _drop(active: Active, gone: int, fit: np.ndarray, rest: np.ndarray) -> None:
    """Remove an active column. A regression on them all, `fit` with residual `rest`, is brought along."""
    size, inverse = active.size[0], active.inverse
    own = inverse[gone].copy()
    overlap = np.dot(inverse[:size], own)
    _set(own, 1 / overlap[gone], own)
    _add(rest, fit[gone], own)
    _add(fit, -fit[gone] / overlap[gone], overlap)
    _subtract_outer(inverse, overlap, own)
    last = active.size[0] = size - 1
    _set(inverse[gone], 1.0, inverse[last])
    _set(active.columns[gone], 1.0, active.columns[last])
    active.numbers[gone], active.coefficients[gone] = active.numbers[last], active.coefficients[last]
    fit[gone] = fit[last]


@summing_kernel
def _enter(active: Active, column: np.ndarray, index: int, excess: float, rank: int) -> None:
    """Raise a new column's coefficient until its product with the residual has fallen by `excess`."""
    size, coefficients = active.size[0], active.coefficients
    fit, rest, length = np.dot(active.inverse[:size], column), np.zeros(len(column)), _dot(column, column)
    if size < rank:
        _set(rest, 1.0, column)
        _add(rest, -1.0, np.dot(fit, active.columns[:size]))
        if _dot(rest, rest) < 1e-4 * length:  # most digits cancelled, so project once more
            more = np.dot(active.inverse[:size], rest)
            _add(rest, -1.0, np.dot(more, active.columns[:size]))
            _add(fit, 1.0, more)
    coefficient = 0.0
    while True:
        size, novelty = active.size[0], _dot(rest, rest)
        step, gone = excess / novelty if novelty > 1e-16 * length else np.inf, -1
        for i in range(size):
            if excess > 0 and fit[i] > 1e-9 and coefficients[i] < step * fit[i]:
                step, gone = max(coefficients[i], 0.0) / fit[i], i
        if step == np.inf:
            return
        _add(coefficients, -step, fit[:size])
        _add(active.residual, -step, rest)
        coefficient, excess = coefficient + step, excess - step * novelty
        if gone < 0:
            break
        _drop(active, int(gone), fit, rest)
    _set(active.inverse[size], 1 / novelty, rest)
    _subtract_outer(active.inverse, fit[:size], active.inverse[size])
    _set(active.columns[size], 1.0, column)
    active.numbers[size], coefficients[size], active.size[0] = index, coefficient, size + 1


@summing_kernel
def _refit(problem: Problem, active: Active, penalty: float) -> float:
    """A Newton step to the active columns' own optimum. Returns a measure of how far off that was."""
    size, residual = active.size[0], active.residual
    columns, inverse = active.columns[:size], active.inverse[:size]
    _set(residual, 1.0, problem.target)
    _add(residual, -1.0, np.dot(active.coefficients[:size], columns))
    excess = np.dot(columns, residual)
    for i in range(size):
        excess[i] -= penalty
    move = np.dot(excess, inverse)
    _add(active.coefficients, 1.0, np.dot(inverse, move))
    _add(residual, -1.0, move)
    return _dot(move, move) + _dot(excess, excess)


@summing_kernel
def _restore(problem: Problem, active: Active, penalty: float) -> None:
    """Make the active columns optimal among themselves, dropping those whose sign turns."""
    _refit(problem, active, penalty)
    if not _refit(problem, active, penalty) < 1e-20:  # one step is enough, unless the inverse is off
        size, active.size[0] = active.size[0], 0
        active.coefficients[:] = 0
        for i in range(size):
            _enter(active, active.columns[i].copy(), active.numbers[i], 0.0, problem.rank)
        _refit(problem, active, penalty)
        _refit(problem, active, penalty)
    while True:
        gone, least = -1, 0.0
        for i in range(active.size[0]):
            if active.coefficients[i] < least:
                gone, least = i, active.coefficients[i]
        if gone < 0:
            return
        _drop(active, int(gone), active.coefficients, active.residual)


@summing_kernel
def _nominate(problem: Problem, active: Active, penalty: float, most: int) -> tuple[np.ndarray, bool]:
    """Up to `most` inactive columns that look best, and whether all that may reach the penalty are there."""
    residual = np.empty(len(active.residual), np.float32)
    for i in range(len(residual)):
        residual[i] = active.residual[i] / penalty
    scores = np.dot(problem.screen, residual)
    for j in range(len(scores)):
        scores[j] = abs(scores[j])
    for i in range(active.size[0]):
        scores[abs(active.numbers[i]) - 1] = -np.inf
    doubtful = np.float32(DOUBTFUL - 1e-5 * np.sqrt(_dot(active.residual, active.residual)) / penalty)
    low, high = min(np.float32(0.85), doubtful), np.float32(np.inf)
    chosen, count = np.empty(len(scores), np.int64), 0
    for j in range(len(scores)):
        chosen[count] = j
        count += scores[j] > low
    best = np.empty(count, np.float32)
    for i in range(count):
        best[i] = scores[chosen[i]]
    # Bisect for a floor that leaves between `most` and half as many again.
    for _ in range(12 if count > most else 0):
        middle, above = np.float32(min(1.5 * abs(low), (low + high) / 2)), 0
        for i in range(count):
            above += best[i] > middle
        low, high = (middle, high) if above >= most else (low, middle)
        if most <= above <= 1.5 * most:
            break
    kept = 0
    for i in range(count):
        chosen[kept] = chosen[i]
        kept += best[i] > low
    return chosen[:kept], bool(low <= doubtful)


@summing_kernel
def _tolerance(problem: Problem, active: Active, penalty: float) -> float:
    """Rounding error in a column's product with the residual."""
    return 1e-9 * penalty + (1e-13 if active.size[0] < problem.rank else 0.0)


@summing_kernel
def _improve(
    problem: Problem, active: Active, penalty: float, chosen: np.ndarray
) -> tuple[int, float, np.ndarray]:
    """Let the `chosen` columns enter, best first.

    Returns how many did, the largest product with the residual that any had, and those that now tie.
    """
    columns, column = np.empty((len(chosen), len(active.residual))), np.empty(len(active.residual))
    _standardise(problem, chosen, columns)
    entered, worst = 0, penalty
    while True:
        products, tolerance = np.dot(columns, active.residual), _tolerance(problem, active, penalty)
        best, largest = -1, penalty
        for place in range(len(chosen)):
            if abs(products[place]) > largest + tolerance:
                best, largest = place, abs(products[place])
        if best < 0 or entered > 2 * len(chosen):
            break
        sign = 1 if products[best] > 0 else -1
        _set(column, float(sign), columns[best])
        _enter(active, column, sign * (chosen[best] + 1), largest - penalty, problem.rank)
        entered, worst = entered + 1, max(worst, largest)
    tied, count = np.empty(len(chosen), np.int64), 0
    for place in range(len(chosen)):
        tied[count] = chosen[place]
        count += abs(products[place]) > penalty - 100 * tolerance
    return entered, worst, tied[:count]


@summing_kernel
def descend(problem: Problem, active: Active, start: float, penalty: float, in_order: bool) -> np.ndarray:
    """Move from the solution at penalty `start` to that at `penalty`.

    Returns the columns that tie with the active ones. `in_order` weighs every column at every step, so
    that ties go to the lower index.
    """
    everything, most, ease = np.arange(len(problem.values)), 32 + problem.rank // 4, EASE
    for _ in range(1000 + 20 * problem.rank):
        start = max(penalty, start * ease)
        _restore(problem, active, start)
        chosen, complete = (everything, True) if in_order else _nominate(problem, active, start, most)
        entered, worst, tied = _improve(problem, active, start, chosen)
        if start == penalty and not entered:
            if complete:
                return tied
            most = len(everything)
        elif entered > most // 2 or worst > 1.2 * start / EASE:
            ease = 1.0  # catch up with the path
        else:
            ease = 0.1 if entered < 2 and start < 0.01 else EASE
    raise ArithmeticError("The lasso did not converge.")
