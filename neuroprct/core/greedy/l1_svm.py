"""LIBLINEAR's L1-penalised squared-hinge SVM, for every way of adding one feature to a small model.

Minimises |w|_1 + |b| + C * sum of cost_i * max(0, 1 - y_i (w.x_i + b))^2. Over the rows that are inside
the margin this is a lasso of a few unknowns, which is solved exactly; the solution is final once it leaves
the same rows inside. A candidate starts from the model without it, so two or three such steps are usual.

These names mean the same throughout:

weights : (size,) the intercept b, and then w.
design : (size, rows) a 1 and then the features, times the row's label. So weights @ design is the margin.
slack : (rows,) 1 less the margin. A row is inside the margin where this is positive.
row_costs : (rows,) 2 C cost. So the loss is the sum of row_costs * slack^2 / 2 over the rows inside.
inside_costs : (rows,) `row_costs` inside the margin, and 0 beyond it.
sums : (size + 1, size) the loss as a quadratic, weights' H weights / 2 - g . weights and a constant. It
    holds the lower triangle of H = design diag(inside_costs) design', and under it g = design @ inside_costs.
"""

import numpy as np

from neuroprct.core.compiled import summing_kernel

MAX_STEPS = 1000
ROUNDING = 1e-12
"""Weights, and relative changes, below this are rounding error."""
FLAT = 1e-14
"""So is a curvature below this share of the total cost; and a slope below 10,000 times that."""


@summing_kernel
def _objective(design: np.ndarray, row_costs: np.ndarray, weights: np.ndarray, slack: np.ndarray) -> float:
    """The penalty plus the loss. Also writes each row's `slack`."""
    penalty = abs(weights[0])
    for i in range(len(slack)):
        slack[i] = 1 - weights[0] * design[0, i]
    for a in range(1, len(weights)):
        weight = weights[a]
        penalty += abs(weight)
        for i in range(len(slack)):
            slack[i] -= weight * design[a, i]
    loss = 0.0
    for i in range(len(slack)):
        loss += row_costs[i] * slack[i] * (slack[i] if slack[i] > 0 else 0.0)
    return penalty + loss / 2


@summing_kernel
def _write_sums(design: np.ndarray, inside_costs: np.ndarray, a: int, sums: np.ndarray) -> None:
    """Write weight a's part of `sums`: its row of H, and its entry of g."""
    for b in range(a + 1):
        total = 0.0
        for i in range(len(inside_costs)):
            total += inside_costs[i] * design[a, i] * design[b, i]
        sums[a, b] = total
    total = 0.0
    for i in range(len(inside_costs)):
        total += inside_costs[i] * design[a, i]
    sums[len(design), a] = total


@summing_kernel
def _cross_margin(
    design: np.ndarray,
    row_costs: np.ndarray,
    slack: np.ndarray,
    inside_costs: np.ndarray,
    sums: np.ndarray,
    crossed: np.ndarray,
) -> int:
    """Bring `inside_costs` and `sums` into line with `slack`, and count the rows that crossed the margin."""
    size = len(design)
    # Gather those rows without a branch: each row is written, but only they move the count on.
    n_crossed = 0
    for i in range(len(slack)):
        crossed[n_crossed] = i
        n_crossed += (slack[i] > -ROUNDING) != (inside_costs[i] > 0)
    for place in range(n_crossed):
        row = crossed[place]
        change = row_costs[row] - 2 * inside_costs[row]  # plus its cost if it enters, minus if it leaves
        inside_costs[row] += change
        for a in range(size):
            term = change * design[a, row]
            sums[size, a] += term
            for b in range(a + 1):
                sums[a, b] += term * design[b, row]
    return n_crossed


@summing_kernel
def _descent(sums: np.ndarray, weights: np.ndarray, a: int) -> float:
    """Minus the slope of the loss in weight a: (g - H weights)[a]."""
    total = sums[len(weights), a]
    for b in range(len(weights)):
        total -= (sums[a, b] if b < a else sums[b, a]) * weights[b]
    return total


@summing_kernel
def _solve_lasso(
    sums: np.ndarray, weights: np.ndarray, signs: np.ndarray, step: np.ndarray, ldl: np.ndarray, tiny: float
) -> None:
    """Move `weights` to the minimum of the quadratic in `sums` plus |weights|_1.

    While the signs are fixed the penalty is linear, so a Newton step in the weights that have a sign solves
    the problem. `step` and `ldl` are working room, and a curvature below `tiny` is rounding error.
    """
    size = len(weights)
    for _ in range(MAX_STEPS):
        # Solve H step = descent - signs, by H = L D L', factoring and substituting forward in one pass.
        # `ldl` holds L below its diagonal, 1 / D on it, and D L' above it.
        for a in range(size):
            pivot = sums[a, a]
            right_side = _descent(sums, weights, a) - signs[a]
            for b in range(a):
                entry = sums[a, b]
                for c in range(b):
                    entry -= ldl[c, a] * ldl[b, c]
                ldl[b, a] = entry
                ldl[a, b] = entry * ldl[b, b]
                pivot -= entry * ldl[a, b]
                right_side -= entry * step[b]
            ldl[a, a] = abs(signs[a]) / max(pivot, tiny)  # 0 leaves out a weight that has no sign
            step[a] = right_side * ldl[a, a]
        for a in range(size - 1, 0, -1):
            for b in range(a):
                step[b] -= ldl[a, b] * step[a]

        # The step ends where a weight reaches 0, which is what bounds it along a direction without curvature.
        length = 1.0
        blocking = -1
        for a in range(size):
            if signs[a] * (weights[a] + length * step[a]) < 0:
                length = -weights[a] / step[a]
                blocking = a
        for a in range(size):
            weight = weights[a] + length * step[a]
            weights[a] = weight if signs[a] * weight > ROUNDING else 0.0
        if blocking >= 0:
            weights[blocking] = 0.0
            signs[blocking] = 0.0
            continue

        # After a whole step, the zero weight with the steepest slope gets a sign, if it beats the penalty.
        steepest = 1 + 1e4 * tiny
        entering = -1
        for a in range(size):
            descent = _descent(sums, weights, a) if signs[a] == 0 else 0.0
            if abs(descent) > abs(steepest):
                steepest = descent
                entering = a
        if entering < 0:
            break
        signs[entering] = 1.0 if steepest > 0 else -1.0


@summing_kernel
def _line_search(
    row_costs: np.ndarray,
    before: np.ndarray,
    weights: np.ndarray,
    slack_before: np.ndarray,
    slack: np.ndarray,
) -> None:
    """Move `weights` back towards `before`, to where the loss plus the penalty's chord is least.

    The penalty is convex, so its chord between the two points lies above it and the objective falls too.
    """
    chord_slope = 0.0
    for a in range(len(weights)):
        chord_slope += abs(weights[a]) - abs(before[a])

    # Newton's method in the share of the way from `before`. It bisects where it would leave low..high.
    low = 0.0
    high = 1.0
    share = 1.0
    for _ in range(MAX_STEPS):
        slope = chord_slope
        curvature = 0.0
        for i in range(len(slack)):
            change = slack[i] - slack_before[i]
            slack_here = slack_before[i] + share * change
            rate = row_costs[i] * change if slack_here > 0 else 0.0
            slope += rate * slack_here
            curvature += rate * change
        if slope > 0:
            high = share
        else:
            low = share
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
    """Minimise |w|_1 + |b| + C * sum of cost_i * max(0, 1 - y_i (w.x_i + b))^2, with each feature added.

    Parameters
    ----------
    features : (features, rows) within 0..1.
    costs : (rows,) signed by class.
    Cs : (searches,) each search's C.
    chosen : (searches, k) the features that each search has so far.
    parents : (searches, k + 1) the optimal intercept and weights with those.

    Returns
    -------
    models : (searches, features, k + 2) the intercept, the chosen features' weights, and the new one's.
    """
    n_features, n_rows = features.shape
    new = parents.shape[1]  # the new weight's place
    size = new + 1
    models = np.empty((len(Cs), n_features, size))

    # Everything is allocated once, since a candidate takes only microseconds.
    design = np.zeros((size, n_rows))
    row_costs = np.empty(n_rows)
    parent_slack = np.empty(n_rows)
    parent_inside_costs = np.empty(n_rows)
    parent_sums = np.empty((size + 1, size))
    weights = np.empty(size)
    slack = np.empty(n_rows)
    inside_costs = np.empty(n_rows)
    sums = np.empty((size + 1, size))
    before = np.empty(size)
    slack_before = np.empty(n_rows)
    signs = np.empty(size)
    step = np.empty(size)
    ldl = np.empty((size, size))
    crossed = np.empty(n_rows, np.uint32)

    for search in range(len(Cs)):
        # What all candidates share: the parent's part of the design, its rows inside, and their sums.
        tiny = 0.0
        for i in range(n_rows):
            design[0, i] = np.sign(costs[i])
            row_costs[i] = 2 * Cs[search] * abs(costs[i])
            tiny += FLAT * row_costs[i]
            for a in range(1, new):
                design[a, i] = design[0, i] * features[chosen[search, a - 1], i]
        for a in range(size):
            weights[a] = parents[search, a] if a < new else 0.0
        parent_objective = _objective(design, row_costs, weights, parent_slack)
        for i in range(n_rows):
            parent_inside_costs[i] = row_costs[i] if parent_slack[i] > -ROUNDING else 0.0
        for a in range(new):
            _write_sums(design, parent_inside_costs, a, parent_sums)

        for feature in range(n_features):
            descent = 0.0
            for i in range(n_rows):
                design[new, i] = design[0, i] * features[feature, i]
                descent += design[new, i] * parent_inside_costs[i] * parent_slack[i]
            for a in range(size):
                weights[a] = parents[search, a] if a < new else 0.0

            # Where the loss is less steep than the penalty, the new weight is 0 and the parent stays optimal.
            if abs(descent) > 1 + 1e4 * tiny:
                _write_sums(design, parent_inside_costs, new, parent_sums)
                for a in range(size + 1):
                    for b in range(size):
                        sums[a, b] = parent_sums[a, b]
                for i in range(n_rows):
                    inside_costs[i] = parent_inside_costs[i]
                lowest = parent_objective
                n_idle = 0
                for iteration in range(MAX_STEPS):
                    for a in range(size):
                        before[a] = weights[a]
                        signs[a] = np.sign(weights[a])
                    if iteration == 0:
                        signs[new] = 1.0 if descent > 0 else -1.0
                    _solve_lasso(sums, weights, signs, step, ldl, tiny)
                    objective = _objective(design, row_costs, weights, slack)

                    # The lasso knew nothing of rows that enter the margin on the way, so it can go too far.
                    overshot = objective > lowest * (1 - ROUNDING)
                    if overshot:
                        _objective(design, row_costs, before, slack_before)
                        _line_search(row_costs, before, weights, slack_before, slack)
                        objective = _objective(design, row_costs, weights, slack)
                    n_crossed = _cross_margin(design, row_costs, slack, inside_costs, sums, crossed)

                    # Rows that lie on the margin can cross it for ever, to no gain.
                    n_idle = 0 if objective < lowest else n_idle + 1
                    if not (n_crossed or overshot) or n_idle > size:
                        break
                    lowest = min(objective, lowest)
            for a in range(size):
                models[search, feature, a] = weights[a]
    return models
