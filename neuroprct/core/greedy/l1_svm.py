"""LIBLINEAR's L1-penalised squared-hinge SVM, for every way of adding one feature to a small model.

Minimises |w|_1 + |b| + C * sum of cost_i * max(0, 1 - y_i (w.x_i + b))^2. Over the rows that are inside
the margin this is a lasso of a few unknowns, which is solved exactly; the solution is final once it leaves
the same rows inside. A candidate starts from the model without it, so two or three such steps are usual.

Throughout, `design` is (weights, rows) with each row multiplied by its label, `full` is 2 C cost by row,
and `inside` is `full` within the margin and 0 beyond it. `sums` holds the lower triangle of the lasso's
Hessian, and under it the linear term.
"""

import numpy as np

from neuroprct.core.compiled import summing_kernel

MAX_STEPS = 1000
ROUNDING = 1e-12
"""Weights, and relative changes, below this are rounding error."""
FLAT = 1e-14
"""So is a curvature below this share of the total cost; and a slope below 10,000 times that."""


@summing_kernel
def _objective(design: np.ndarray, full: np.ndarray, weights: np.ndarray, slack: np.ndarray) -> float:
    """Also writes each row's `slack`, 1 less its margin."""
    total = abs(weights[0])
    for i in range(len(slack)):
        slack[i] = 1 - weights[0] * design[0, i]
    for a in range(1, len(weights)):
        weight = weights[a]
        total += abs(weight)
        for i in range(len(slack)):
            slack[i] -= weight * design[a, i]
    loss = 0.0
    for i in range(len(slack)):
        loss += full[i] * slack[i] * (slack[i] if slack[i] > 0 else 0.0)
    return total + loss / 2


@summing_kernel
def _sum_products(design: np.ndarray, inside: np.ndarray, a: int, sums: np.ndarray) -> None:
    """Fill in one weight's part of `sums`."""
    for b in range(a + 1):
        total = 0.0
        for i in range(len(inside)):
            total += inside[i] * design[a, i] * design[b, i]
        sums[a, b] = total
    total = 0.0
    for i in range(len(inside)):
        total += inside[i] * design[a, i]
    sums[len(design), a] = total


@summing_kernel
def _cross_margin(
    design: np.ndarray,
    full: np.ndarray,
    slack: np.ndarray,
    inside: np.ndarray,
    sums: np.ndarray,
    moved: np.ndarray,
) -> int:
    """Bring `inside` and `sums` into line with `slack`, and count the rows that moved."""
    count, size = 0, len(design)
    for i in range(len(slack)):
        moved[count] = i
        count += (slack[i] > -ROUNDING) != (inside[i] > 0)
    for place in range(count):
        row = moved[place]
        change = full[row] - 2 * inside[row]
        inside[row] += change
        for a in range(size):
            term = change * design[a, row]
            sums[size, a] += term
            for b in range(a + 1):
                sums[a, b] += term * design[b, row]
    return count


@summing_kernel
def _pull(sums: np.ndarray, weights: np.ndarray, a: int) -> float:
    """Minus the slope of the loss in one weight."""
    total = sums[len(weights), a]
    for b in range(len(weights)):
        total -= (sums[a, b] if b < a else sums[b, a]) * weights[b]
    return total


@summing_kernel
def _solve_lasso(
    sums: np.ndarray, weights: np.ndarray, signs: np.ndarray, step: np.ndarray, ldl: np.ndarray, tiny: float
) -> None:
    """Move `weights` to the optimum, by Newton steps in those that have a sign.

    A step ends where a weight reaches 0, which is what bounds it along a direction without curvature.
    After a whole step, the zero weight that pulls hardest is given a sign, if it beats the penalty.
    """
    size = len(weights)
    for _ in range(MAX_STEPS):
        for a in range(size):
            pivot, rest = sums[a, a], _pull(sums, weights, a) - signs[a]
            for b in range(a):
                entry = sums[a, b]
                for c in range(b):
                    entry -= ldl[c, a] * ldl[b, c]
                ldl[b, a], ldl[a, b] = entry, entry * ldl[b, b]
                pivot -= entry * ldl[a, b]
                rest -= entry * step[b]
            ldl[a, a] = abs(signs[a]) / max(pivot, tiny)
            step[a] = rest * ldl[a, a]
        for a in range(size - 1, 0, -1):
            for b in range(a):
                step[b] -= ldl[a, b] * step[a]

        reach, blocked = 1.0, -1
        for a in range(size):
            if signs[a] * (weights[a] + reach * step[a]) < 0:
                reach, blocked = -weights[a] / step[a], a
        for a in range(size):
            weight = weights[a] + reach * step[a]
            weights[a] = weight if signs[a] * weight > ROUNDING else 0.0
        if blocked >= 0:
            weights[blocked] = signs[blocked] = 0.0
            continue

        strongest, freed = 1 + 1e4 * tiny, -1
        for a in range(size):
            force = _pull(sums, weights, a) if signs[a] == 0 else 0.0
            if abs(force) > abs(strongest):
                strongest, freed = force, a
        if freed < 0:
            break
        signs[freed] = 1.0 if strongest > 0 else -1.0


@summing_kernel
def _step_back(
    full: np.ndarray, before: np.ndarray, weights: np.ndarray, slack_before: np.ndarray, slack: np.ndarray
) -> None:
    """Move `weights` back towards `before`, to where the loss plus the penalty's chord is least."""
    chord = 0.0
    for a in range(len(weights)):
        chord += abs(weights[a]) - abs(before[a])
    low, high, share = 0.0, 1.0, 1.0
    for _ in range(MAX_STEPS):
        slope, curvature = chord, 0.0
        for i in range(len(slack)):
            change = slack[i] - slack_before[i]
            here = slack_before[i] + share * change
            rate = full[i] * change if here > 0 else 0.0
            slope += rate * here
            curvature += rate * change
        low, high = (low, share) if slope > 0 else (share, high)
        if abs(slope) <= ROUNDING * curvature or high - low < ROUNDING:
            break
        share -= slope / curvature
        share = share if low < share < high else (low + high) / 2
    for a in range(len(weights)):
        weights[a] = before[a] + share * (weights[a] - before[a])


@summing_kernel
def extend_l1(
    features: np.ndarray, costs: np.ndarray, Cs: np.ndarray, chosen: np.ndarray, parents: np.ndarray
) -> np.ndarray:
    """(searches, p, k + 2) each search's model with each feature added: intercept first, new weight last.

    `features` is (p, n), within 0..1, and `costs` are signed by class. Each search has its C, its k
    `chosen` features and the optimal model of those, in `parents`.
    """
    (p, n), last = features.shape, parents.shape[1]
    size = last + 1
    models, design = np.empty((len(Cs), p, size)), np.zeros((size, n))
    full, inside, slack, moved = np.empty(n), np.empty(n), np.empty(n), np.empty(n, np.uint32)
    parent_inside, parent_slack, parent_sums = np.empty(n), np.empty(n), np.empty((size + 1, size))
    sums, ldl, slack_before = np.empty((size + 1, size)), np.empty((size, size)), np.empty(n)
    weights, before, signs, step = np.empty(size), np.empty(size), np.empty(size), np.empty(size)

    for search in range(len(Cs)):
        tiny = 0.0
        for i in range(n):
            design[0, i], full[i] = np.sign(costs[i]), 2 * Cs[search] * abs(costs[i])
            tiny += FLAT * full[i]
            for a in range(1, last):
                design[a, i] = design[0, i] * features[chosen[search, a - 1], i]
        for a in range(size):
            weights[a] = parents[search, a] if a < last else 0.0
        parent_objective = _objective(design, full, weights, parent_slack)
        for i in range(n):
            parent_inside[i] = full[i] if parent_slack[i] > -ROUNDING else 0.0
        for a in range(last):
            _sum_products(design, parent_inside, a, parent_sums)

        for feature in range(p):
            force = 0.0
            for i in range(n):
                design[last, i] = design[0, i] * features[feature, i]
                force += design[last, i] * parent_inside[i] * parent_slack[i]
            for a in range(size):
                weights[a] = parents[search, a] if a < last else 0.0

            # A feature that pulls less than the penalty gets no weight, and the parent stays optimal.
            if abs(force) > 1 + 1e4 * tiny:
                _sum_products(design, parent_inside, last, parent_sums)
                for a in range(size + 1):
                    for b in range(size):
                        sums[a, b] = parent_sums[a, b]
                for i in range(n):
                    inside[i] = parent_inside[i]
                objective, idle = parent_objective, 0
                for number in range(MAX_STEPS):
                    for a in range(size):
                        before[a], signs[a] = weights[a], np.sign(weights[a])
                    if number == 0:
                        signs[last] = 1.0 if force > 0 else -1.0
                    _solve_lasso(sums, weights, signs, step, ldl, tiny)
                    lower = _objective(design, full, weights, slack)
                    overshot = lower > objective * (1 - ROUNDING)
                    if overshot:
                        _objective(design, full, before, slack_before)
                        _step_back(full, before, weights, slack_before, slack)
                        lower = _objective(design, full, weights, slack)
                    crossed = _cross_margin(design, full, slack, inside, sums, moved)
                    # Rows that lie on the margin can cross it for ever, to no gain.
                    idle = 0 if lower < objective else idle + 1
                    if not (crossed or overshot) or idle > size:
                        break
                    objective = min(lower, objective)
            for a in range(size):
                models[search, feature, a] = weights[a]
    return models
