"""The hinge-loss SVM on a Gram matrix.

Minimises |w|^2 / 2 + sum of cost_i * max(0, 1 - y_i (w.x_i + b)) through its dual, in the coefficients
beta of w = sum of beta_i x_i. A row's *slack* is its label less w.x; it is *free* while its coefficient
lies strictly between its bounds. At the optimum every free row has the same slack, the intercept.

Two methods take turns. Moving a pair of rows at a time (sequential minimal optimisation) is quick where
features far outnumber rows, and crawls where they are few or alike. Moving all free rows at once (an
active-set method) does not mind that, but has to invert their Gram matrix first.
"""

import numpy as np
from numba.extending import register_jitable

from neuroprct.core.compiled import kernel, summing_kernel

TOLERANCE = 1e-7
MAX_STEPS = 10_000_000
DEPENDENT = 1e-9
"""A row this near the span of others, as a share of its squared length, adds nothing to them."""


def balanced_costs(y: np.ndarray, C: float) -> np.ndarray:
    """C n / (2 n_class) for each row, signed by its class."""
    positives = np.count_nonzero(y)
    return np.where(y, C * len(y) / (2 * positives), -C * len(y) / (2 * (len(y) - positives)))


def violation(costs: np.ndarray, beta: np.ndarray, outputs: np.ndarray) -> float:
    """By how much the worst pair of rows breaks the optimality conditions."""
    slack = np.sign(costs) - outputs
    return float(slack[beta < np.maximum(costs, 0)].max() - slack[beta > np.minimum(costs, 0)].min())


@register_jitable
def optimise(
    gram: np.ndarray,
    costs: np.ndarray,
    beta: np.ndarray,
    outputs: np.ndarray,
    tolerance: float,
    patience: float = 16.0,
) -> int:
    """Improve `beta` in place until no pair of rows breaks the optimality conditions by `tolerance`.

    `costs` are signed by class, `beta` sums to zero, and `outputs` holds gram @ beta and is kept so.
    Pairs get `patience` steps for each row before the active-set method has its first turn, and they
    always have the last word. Returns the number of steps.

    Kernels can call this. From Python it stays Python, so the second method compiles only if needed.
    """
    steps, limit = 0, int(patience * len(beta)) + 4
    while True:
        taken = _move_pairs(gram, costs, beta, outputs, tolerance, limit)
        steps += taken
        if taken < limit or steps >= MAX_STEPS:
            return steps
        steps += _move_free_rows(gram, costs, beta, outputs, tolerance)
        limit *= 2


@kernel
def _move_pairs(
    gram: np.ndarray, costs: np.ndarray, beta: np.ndarray, outputs: np.ndarray, tolerance: float, limit: int
) -> int:
    """Take up to `limit` steps, each on the most promising pair. Fewer means that `beta` is optimal.

    The compiler vectorises a maximum of integers, but not of floats, nor the place of one. So rows are
    compared by the bits of a float32, which sort as it does, with the row's number in the lowest of them.
    """
    n = len(beta)
    rising, falling, diagonal = np.empty(n), np.empty(n), np.empty(n)
    for t in range(n):
        rising[t], falling[t] = _barred_labels(costs[t], beta[t])
        diagonal[t] = gram[t, t]
    low_bits = 1
    while low_bits < n:
        low_bits = 2 * low_bits + 1

    i = j = steps = 0
    step = level = 0.0
    while True:
        best = np.int32(-(2**31))
        for t in range(n):
            output = outputs[t] + step * (gram[i, t] - gram[j, t])
            outputs[t] = output
            bits = np.float32(rising[t] - output - level).view(np.int32)
            best = max(best, np.int32((bits ^ (bits >> 31 & 0x7FFFFFFF)) & ~low_bits | t))
        if steps == limit:
            return steps
        i = int(best & low_bits)
        lead, level = rising[i] - outputs[i] - level, rising[i] - outputs[i]

        own, best, unsettled = diagonal[i], np.int32(0), np.int32(0)
        for t in range(n):
            gap = np.float32(level - falling[t] + outputs[t])
            curvature = np.float32(own + diagonal[t] - 2 * gram[i, t])
            gain = gap * abs(gap) / (curvature if curvature > np.float32(1e-12) else np.float32(1e-12))
            best = max(best, np.int32(np.float32(gain).view(np.int32) & ~low_bits | t))
            unsettled = max(unsettled, np.int32(gap >= np.float32(0.99 * tolerance)))
        j, step = int(best & low_bits), 0.0
        if unsettled:
            upper, lower = max(costs[i], 0.0), min(costs[j], 0.0)
            step = (level - falling[j] + outputs[j]) / max(own + diagonal[j] - 2 * gram[i, j], 1e-12)
            step = min(step, upper - beta[i], beta[j] - lower)
            beta[i] = upper if step == upper - beta[i] else beta[i] + step
            beta[j] = lower if step == beta[j] - lower else beta[j] - step
            for t in (i, j):
                rising[t], falling[t] = _barred_labels(costs[t], beta[t])
        elif not abs(lead) * low_bits > 1e4 * tolerance:
            # Slacks were rounded as distances from the last level, so `i` is surely the highest only now.
            return steps
        steps += 1


@kernel
def _barred_labels(cost: float, coefficient: float) -> tuple[float, float]:
    """A row's label twice: first as -inf if its coefficient cannot rise, then as inf if it cannot fall."""
    label = 1.0 if cost > 0 else -1.0
    return label if coefficient < max(cost, 0.0) else -np.inf, label if coefficient > min(
        cost, 0.0
    ) else np.inf


@summing_kernel
def _move_free_rows(
    gram: np.ndarray, costs: np.ndarray, beta: np.ndarray, outputs: np.ndarray, tolerance: float
) -> int:
    """Move a basis of rows to equal slack, swapping rows in and out until none is left to improve.

    `inverse` is that of the basis's Gram matrix, bordered in place 0 by the ones that keep the sum of
    `beta`. A swap changes it by rank one. Its rounding errors can cost steps but not accuracy, since
    `outputs` follow `beta` through `gram` itself. Returns the number of steps.
    """
    n = len(beta)
    inverse, direction = np.zeros((n + 8, n + 8)), np.zeros(n + 8)
    places, basis, moved = np.empty(n + 2, np.int64), np.empty(n + 2, np.int64), np.empty(n + 2, np.int64)
    given, slack, counted, outside = np.empty(n + 2), np.empty(n + 2), np.empty(n), np.empty(n)
    for t in range(n):
        places[t + 1], counted[t], outside[t] = t + 1, beta[t], 1.0
    places[0] = basis[1] = outside[0] = 0
    inverse[0, 0], inverse[0, 1], inverse[1, 0] = -gram[0, 0], 1.0, 1.0
    slack[1] = (1.0 if costs[0] > 0 else -1.0) - outputs[0]
    size, queue, level, broken, steps = np.int64(2), 1, False, False, 0

    while True:
        steps += 1
        # Rows that were free at the start enter first; then, whenever slacks are level, the worst other.
        entering = -1
        while entering < 0 and queue < n:
            entering = queue if beta[queue] != 0 and beta[queue] != costs[queue] else -1
            queue += 1
        give_up = broken or steps > 20 * n
        if level or give_up:
            count = np.int64(0)
            for t in range(n):
                moved[count], given[count] = t, beta[t] - counted[t]
                count += beta[t] != counted[t]
                counted[t] = beta[t]
            _add_rows(gram, moved, given, count, outputs)
            for k in range(1, size):
                slack[k] = (1.0 if costs[basis[k]] > 0 else -1.0) - outputs[basis[k]]
            worst = tolerance / 4
            for t in range(n):
                rising, falling = _barred_labels(costs[t], beta[t])
                gap = max(rising - outputs[t] - slack[1], slack[1] - falling + outputs[t])
                if gap > worst and outside[t]:
                    entering, worst = t, gap
            if entering < 0 or give_up:
                return steps

        for k in range(1, size):
            given[k] = slack[k] - slack[1] if entering < 0 else -gram[entering, basis[k]]
        given[0] = 0.0 if entering < 0 else -1.0
        column = direction[: (size + 5) // 4 * 4]
        for k in range(len(column)):
            column[k] = 0.0
        _add_rows(inverse, places, given, size, column)

        reach, count = 1.0, size
        if entering >= 0:
            distance = gram[entering, entering]
            for k in range(size):
                distance -= given[k] * column[k]
            column[size], basis[size], count = 1.0, entering, size + 1
            slack[size] = (1.0 if costs[entering] > 0 else -1.0) - outputs[entering]
            if distance > DEPENDENT * (gram[entering, entering] + gram[basis[1], basis[1]]):
                _add_outer(inverse, column, 1 / distance, count)
                size, outside[entering], level = count, 0.0, False
                continue
            if not level:
                continue
            # The basis can stand in for this row, so trading one for the other pays all the way to a bound.
            reach = np.inf if slack[size] > slack[1] else -np.inf

        # Go along `column`, mended to sum to zero, until a coefficient meets its bound.
        blocked, rest, stop, forward = 0, 0.0, 0.0, reach > 0
        for k in range(count - 1, 0, -1):
            column[k] = column[k] if k > 1 else -rest
            rest += column[k]
            cost = costs[basis[k]]
            bound = cost if (cost > 0) == ((column[k] > 0) == forward) else 0.0
            if abs(bound - beta[basis[k]]) < abs(reach * column[k]):
                blocked, reach, stop = k, (bound - beta[basis[k]]) / column[k], bound
        for k in range(1, count):
            t = basis[k]
            beta[t] = min(max(beta[t] + reach * column[k], min(costs[t], 0.0)), max(costs[t], 0.0))
            slack[k] *= 1 - reach
        if blocked:
            beta[basis[blocked]] = stop
        level = entering >= 0 or not blocked

        if blocked == 1 and size == 2:  # the only row gives way to its twin
            outside[basis[1]], outside[entering], basis[1] = 1.0, 0.0, entering
            inverse[0, 0] = -gram[entering, entering]
        elif 0 < blocked < size:
            for k in range(len(column)):
                column[k] = inverse[blocked, k]
            broken = not column[blocked] > 0
            _add_outer(inverse, column, -1 / column[blocked], size)
            size -= 1
            outside[basis[blocked]], basis[blocked], slack[blocked] = 1.0, basis[size], slack[size]
            for k in range(size + 1):
                inverse[blocked, k] = inverse[size, k]
                inverse[size, k] = 0.0
            for k in range(size):
                inverse[k, blocked] = inverse[k, size]
                inverse[k, size] = 0.0


@summing_kernel
def _add_rows(
    matrix: np.ndarray, rows: np.ndarray, weights: np.ndarray, count: int, total: np.ndarray
) -> None:
    """total += weights[k] * matrix[rows[k]] for k < count; four at a time, to spare loads and stores."""
    last = count - 1
    for k in range(0, count, 4):
        a, b, c, d = rows[k], rows[min(k + 1, last)], rows[min(k + 2, last)], rows[min(k + 3, last)]
        wa, wb = weights[k], weights[k + 1] if k + 1 < count else 0.0
        wc, wd = weights[k + 2] if k + 2 < count else 0.0, weights[k + 3] if k + 3 < count else 0.0
        for t in range(len(total)):
            total[t] += wa * matrix[a, t] + wb * matrix[b, t] + wc * matrix[c, t] + wd * matrix[d, t]


@summing_kernel
def _add_outer(matrix: np.ndarray, vector: np.ndarray, factor: float, count: int) -> None:
    """Add factor * vector vector' to the first `count` rows."""
    for k in range(count):
        weight = factor * vector[k]
        for t in range(len(vector)):
            matrix[k, t] += weight * vector[t]


@summing_kernel
def best_intercept(outputs: np.ndarray, costs: np.ndarray) -> float:
    """The middle of the interval of intercepts that minimise the weighted hinge loss.

    LIBSVM picks a point of it that follows the class counts, and under leave-one-out those give the
    held-out label away. The loss falls at the rate of the positive rows' costs, and each row's kink
    adds its cost to that slope; so the answer is a weighted median of the kinks.
    """
    n = len(costs)
    kinks = np.empty(n)
    fall = 0.0
    for t in range(n):
        kinks[t] = (1.0 if costs[t] > 0 else -1.0) - outputs[t]
        fall += max(costs[t], 0.0)
    start = stop = np.inf
    for t in range(n):
        rise = 0.0
        for other in range(n):
            rise += abs(costs[other]) if kinks[other] <= kinks[t] else 0.0
        if rise > fall * (1 - 1e-10):
            start = min(start, kinks[t])
        if rise > fall * (1 + 1e-10):
            stop = min(stop, kinks[t])
    return (start + stop) / 2
