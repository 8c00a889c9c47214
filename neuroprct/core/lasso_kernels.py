"""The compiled loops under `lasso`: an exact active-set method.

The active columns, each times its sign, have positive coefficients and all meet the residual at exactly
the penalty. A column that meets it at more enters, and pushes out any whose coefficient falls to zero
(Goldfarb and Idnani 1983, applied to the lasso's dual). The active columns' pseudo-inverse is updated at
each step. Float32 only nominates columns; every decision is made in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from neuroprct.core.compiled import inlined, summing_kernel
from neuroprct.core.confounds import NEGLIGIBLE

DOUBTFUL = 0.998
"""A column that float32 puts above this share of the penalty is checked in float64."""

EASE = 0.65
"""The penalty falls by this factor at a time: staying near the lasso's path takes far fewer steps."""

SLACK = 4
"""Rows to spare at the end of a matrix, for loops that take four at a time."""

EMPTY: Any = np.int64(0)
"""A size of 0. For a literal 0, Numba would compile the kernels that take it a second time."""


class Sample(NamedTuple):
    """Some rows of a cohort, as the solver takes them.

    Attributes
    ----------
    rows, present : their numbers, and 1 for each. Padding repeats a row, and is 0 in every vector.
    basis : orthonormal vectors that span the centred confounds.
    target : the standardised label.
    rank : the most columns that a lasso can use.
    """

    rows: np.ndarray
    present: np.ndarray
    basis: np.ndarray
    target: np.ndarray
    rank: int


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
def _products(out: np.ndarray, matrix: np.ndarray, count: int, vector: np.ndarray) -> None:
    """out[:count] = matrix[:count] @ vector. Rows go in fours, so both need `SLACK`."""
    for k in range(0, count, 4):
        a = b = c = d = out.dtype.type(0)
        for i in range(len(vector)):
            a += matrix[k, i] * vector[i]
            b += matrix[k + 1, i] * vector[i]
            c += matrix[k + 2, i] * vector[i]
            d += matrix[k + 3, i] * vector[i]
        out[k], out[k + 1], out[k + 2], out[k + 3] = a, b, c, d


@summing_kernel
def _subtract_rows(to: np.ndarray, matrix: np.ndarray, count: int, weights: np.ndarray) -> None:
    """to -= weights[:count] @ matrix[:count], also in fours. The slack of `matrix` is finite."""
    weights[count] = weights[count + 1] = weights[count + 2] = 0.0
    for k in range(0, count, 4):
        a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(len(to)):
            to[i] -= a * matrix[k, i] + b * matrix[k + 1, i] + c * matrix[k + 2, i] + d * matrix[k + 3, i]


@summing_kernel
def _subtract_outer(matrix: np.ndarray, count: int, left: np.ndarray, right: np.ndarray) -> None:
    for k in range(count):
        factor = left[k]
        for i in range(len(right)):
            matrix[k, i] -= factor * right[i]


@summing_kernel
def _standardise(
    values: np.ndarray, weights: np.ndarray, sample: Sample, chosen: np.ndarray, out: np.ndarray
) -> None:
    """Fill, centre, free of confounds and scale to their weights the `chosen` columns; 0 if constant."""
    rows, present, basis = sample.rows, sample.present, sample.basis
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
            along = squares = 0.0
            for i in range(width):
                along += out[place, i] * basis[direction, i]
            for i in range(width):
                out[place, i] = rest = out[place, i] - along * basis[direction, i]
                squares += rest * rest
        scale = weights[j] / np.sqrt(squares) if squares > NEGLIGIBLE * magnitude else 0.0
        for i in range(width):
            out[place, i] *= scale


@inlined
def _write_screen(
    values: np.ndarray, weights: np.ndarray, sample: Sample, everything: np.ndarray, screen: np.ndarray
) -> float:
    """Standardise every column into `screen`. Returns the least penalty that selects nothing."""
    columns, target, largest = np.empty((16, len(sample.rows))), sample.target, 0.0
    for start in range(0, len(everything), 16):
        chosen = everything[start : start + 16]
        _standardise(values, weights, sample, chosen, columns)
        for place in range(len(chosen)):
            product = 0.0
            for i in range(len(target)):
                screen[start + place, i] = columns[place, i]
                product += columns[place, i] * target[i]
            largest = max(largest, abs(product))
    return largest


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
    _set(own, 1.0, inverse[gone])
    _products(overlap, inverse, size, own)
    _set(own, 1 / overlap[gone], own)
    _add(rest, fit[gone], own)
    _add(fit, -fit[gone] / overlap[gone], overlap[:size])
    _subtract_outer(inverse, size, overlap, own)
    _set(inverse[gone], 1.0, inverse[last])
    _set(own, 1.0, columns[last])
    numbers[gone], coefficients[gone], fit[gone] = numbers[last], coefficients[last], fit[last]
    return last


@summing_kernel
def _enter(active: Active, size: int, rank: int, column: np.ndarray, number: int, excess: float) -> int:
    """Raise a new column's coefficient until its product with the residual has fallen by `excess`.

    Returns the new size.
    """
    columns, inverse, coefficients, numbers, residual, fit, more, rest = active
    length = _dot(column, column)
    _products(fit, inverse, size, column)
    _set(rest, 1.0 if size < rank else 0.0, column)
    if size < rank:
        _subtract_rows(rest, columns, size, fit)
        if _dot(rest, rest) < 1e-4 * length:  # most digits cancelled, so project once more
            _products(more, inverse, size, rest)
            _subtract_rows(rest, columns, size, more)
            _add(fit, 1.0, more[:size])
    coefficient = 0.0
    while True:
        novelty = _dot(rest, rest)
        step, gone = excess / novelty if novelty > 1e-16 * length else np.inf, -1
        for k in range(size):
            if excess > 0 and fit[k] > 1e-9 and coefficients[k] < step * fit[k]:
                step, gone = max(coefficients[k], 0.0) / fit[k], k
        if step == np.inf:
            return size
        _add(coefficients, -step, fit[:size])
        _add(residual, -step, rest)
        coefficient, excess = coefficient + step, excess - step * novelty
        if gone < 0:
            break
        size = _drop(active, size, int(gone), fit, rest)
    _set(inverse[size], 1 / novelty, rest)
    _subtract_outer(inverse, size, fit, inverse[size])
    _set(columns[size], 1.0, column)
    numbers[size], coefficients[size] = number, coefficient
    return size + 1


@inlined
def _refit(active: Active, size: int, target: np.ndarray, penalty: float) -> float:
    """A Newton step to the active columns' own optimum. Returns a measure of how far off that was."""
    columns, inverse, coefficients, _, residual, change, excess, move = active
    for i in range(len(target)):
        residual[i], move[i] = target[i], 0.0
    _subtract_rows(residual, columns, size, coefficients)
    _products(excess, columns, size, residual)
    distance = 0.0
    for k in range(size):
        excess[k] -= penalty
        distance += excess[k] * excess[k]
    _subtract_rows(move, inverse, size, excess)
    _products(change, inverse, size, move)
    _add(coefficients, -1.0, change[:size])
    _add(residual, 1.0, move)
    return distance + _dot(move, move)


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
                _set(column, 1.0, active.columns[k])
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
    _products(scores, screen, count, residual)
    for k in range(size):
        scores[abs(active.numbers[k]) - 1] = np.nan
    doubtful = np.float32(DOUBTFUL - 1e-5 * np.sqrt(_dot(active.residual, active.residual)) / penalty)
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
        _products(products, columns, count, active.residual)
        best, largest, rounding = -1, penalty, 1e-9 * penalty + (1e-13 if size < rank else 0.0)
        for k in range(count):
            if abs(products[k]) > largest + rounding:
                best, largest = k, abs(products[k])
        if best < 0 or entered > 2 * count:
            break
        sign = 1 if products[best] > 0 else -1
        _set(column, 1.0 * sign, columns[best])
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
    lambda_max = penalty = _write_screen(values, weights, sample, chosen, screen)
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
                _standardise(values, weights, sample, chosen[:some], columns)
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

        _set(residuals[index], 1.0, active.residual)
        for k in range(size):
            j, coefficient = abs(active.numbers[k]) - 1, active.coefficients[k]
            reached[index, j] = 1
            if coefficient > 1e-11:
                coefficients[index, j] = coefficient if active.numbers[k] > 0 else -coefficient
    return penalties, residuals, coefficients, reached
