"""The hinge-loss SVM on a Gram matrix.

Minimises |w|^2 / 2 + sum of cost_i * max(0, 1 - y_i (w.x_i + b)) through its dual, in the coefficients
beta of w = sum of beta_i x_i, by sequential minimal optimisation with second-order choice of the pair.
"""

import numpy as np

from neuroprct.core.compiled import kernel

TOLERANCE = 1e-7
MAX_STEPS = 10_000_000


def balanced_costs(y: np.ndarray, C: float) -> np.ndarray:
    """C n / (2 n_class) for each row, signed by its class."""
    positives = np.count_nonzero(y)
    return np.where(y, C * len(y) / (2 * positives), -C * len(y) / (2 * (len(y) - positives)))


def violation(costs: np.ndarray, beta: np.ndarray, outputs: np.ndarray) -> float:
    """By how much the worst pair of rows breaks the optimality conditions."""
    slack = np.sign(costs) - outputs
    return float(slack[beta < np.maximum(costs, 0)].max() - slack[beta > np.minimum(costs, 0)].min())


@kernel
def optimise(
    gram: np.ndarray, costs: np.ndarray, beta: np.ndarray, outputs: np.ndarray, tolerance: float
) -> int:
    """Improve `beta` in place until no pair of rows breaks the optimality conditions by `tolerance`.

    `costs` are signed by class, `beta` sums to zero, and `outputs` holds gram @ beta and is kept so.
    Returns the number of steps.
    """
    n = len(beta)
    upper, lower, diagonal, slack = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for t in range(n):
        upper[t], lower[t], diagonal[t] = max(costs[t], 0.0), min(costs[t], 0.0), gram[t, t]
        slack[t] = (1.0 if costs[t] > 0 else -1.0) - outputs[t]
    gains = np.empty(n)

    steps = 0
    while steps < MAX_STEPS:
        i, highest, lowest = 0, -np.inf, np.inf
        for t in range(n):
            rising = slack[t] if beta[t] < upper[t] else -np.inf
            falling = slack[t] if beta[t] > lower[t] else np.inf
            lowest = falling if falling < lowest else lowest
            if rising > highest:
                i, highest = t, rising
        if not highest - lowest >= tolerance:
            break

        row, own = gram[i], diagonal[i]
        for t in range(n):
            gap = highest - slack[t]
            curvature = own + diagonal[t] - 2 * row[t]
            gain = gap * gap / (curvature if curvature > 1e-12 else 1e-12)
            gains[t] = gain if (gap > 0) & (beta[t] > lower[t]) else 0.0
        j, best = 0, 0.0
        for t in range(n):
            if gains[t] > best:
                j, best = t, gains[t]

        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        step = min((highest - slack[j]) / max(own + diagonal[j] - 2 * row[j], 1e-12), room_i, room_j)
        beta[i] = upper[i] if step == room_i else beta[i] + step
        beta[j] = lower[j] if step == room_j else beta[j] - step
        other = gram[j]
        for t in range(n):
            slack[t] -= step * (row[t] - other[t])
        steps += 1

    for t in range(n):
        outputs[t] = (1.0 if costs[t] > 0 else -1.0) - slack[t]
    return steps


@kernel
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


def solve_svm(gram: np.ndarray, y: np.ndarray, C: float) -> tuple[np.ndarray, float]:
    """The coefficients of the rows, and the intercept, with classes weighted equally."""
    costs, beta, outputs = balanced_costs(y, C), np.zeros(len(y)), np.zeros(len(y))
    optimise(np.ascontiguousarray(gram), costs, beta, outputs, TOLERANCE)
    return beta, best_intercept(outputs, costs)
