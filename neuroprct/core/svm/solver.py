"""The hinge-loss SVM on a Gram matrix.

For rows x_i with labels y_i = +1 or -1 and costs c_i > 0, the primal problem is

    minimise over w, b:   |w|^2 / 2 + sum_i c_i max(0, 1 - y_i (w.x_i + b)).

It is solved through its dual. With the Gram matrix K_ij = x_i.x_j and w = sum_i beta_i x_i, that is

    minimise over beta:   beta' K beta / 2 - y' beta,   where sum_i beta_i = 0 and 0 <= y_i beta_i <= c_i.

The same words serve throughout this package:

- `beta` holds the dual coefficients, y_i alpha_i in textbooks. Rows with beta_i != 0 are support vectors,
  and those strictly between their bounds are *free*.
- `costs` holds y_i c_i. It gives both the label and the bounds: beta_i lies between 0 and costs_i.
- `outputs` holds K beta, which is w.x_i: the decisions without the intercept.
- A row's *residual* is y_i - w.x_i, the negative gradient of the dual objective.

The Karush-Kuhn-Tucker (KKT) conditions say that `beta` is optimal if no row whose coefficient can rise has
a larger residual than a row whose coefficient can fall. So all free rows share one residual, the intercept.

Two methods take turns. Sequential minimal optimisation (SMO) moves a pair of coefficients at a time. It is
quick where features far outnumber rows, and crawls where they are few or alike. An active-set method moves
all free coefficients at once. It does not mind such features, but has to invert the free rows' Gram matrix.
"""

import numpy as np
from numba.extending import register_jitable

from neuroprct.core.compiled import inlined, kernel, summing_kernel

TOLERANCE = 1e-7
"""The violation of the KKT conditions at which a solution counts as exact."""
MAX_STEPS = 10_000_000
DEPENDENT = 1e-9
"""A row this near the affine hull of others, as a share of its squared length, adds nothing to them."""
LEAST_CURVATURE = 1e-12
"""Replaces the squared distance between equal rows, so that their step runs to a bound."""


def balanced_costs(y: np.ndarray, C: float) -> np.ndarray:
    """Costs under which both classes weigh the same in the loss.

    Parameters
    ----------
    y : (n,) bool
        True for the positive class.
    C : float
        The mean cost.

    Returns
    -------
    (n,) float
        C n / (2 n_class) for each row, signed by its class.
    """
    n = len(y)
    n_positive = np.count_nonzero(y)
    n_negative = n - n_positive
    return np.where(y, C * n / (2 * n_positive), -C * n / (2 * n_negative))


def kkt_violation(costs: np.ndarray, beta: np.ndarray, outputs: np.ndarray) -> float:
    """By how much the worst pair of rows breaks the KKT conditions.

    Parameters
    ----------
    costs, beta, outputs : (n,) float
        Signed costs, dual coefficients, and gram @ beta.

    Returns
    -------
    float
        0 or less at the optimum.
    """
    residuals = np.sign(costs) - outputs
    can_rise = beta < np.maximum(costs, 0)
    can_fall = beta > np.minimum(costs, 0)
    return float(residuals[can_rise].max() - residuals[can_fall].min())


@register_jitable
def optimise(
    gram: np.ndarray,
    costs: np.ndarray,
    beta: np.ndarray,
    outputs: np.ndarray,
    tolerance: float,
    patience: float = 16.0,
) -> int:
    """Minimise beta' gram beta / 2 - sign(costs)' beta in place, keeping the bounds and a sum of zero.

    Kernels can call this. From Python it stays Python, so the active-set method compiles only if needed.

    Parameters
    ----------
    gram : (n, n) float
        The training rows' inner products.
    costs : (n,) float
        Each row's cost, signed by its class.
    beta : (n,) float
        Dual coefficients that meet the constraints, such as zeros. Overwritten with the solution.
    outputs : (n,) float
        gram @ beta, which is kept up to date. If it also holds the outputs of further rows' coefficients,
        those count as fixed.
    tolerance : float
        The `kkt_violation` to get below.
    patience : float
        SMO steps for each row before the active-set method has its first turn. Only speed depends on it.

    Returns
    -------
    int
        The number of steps. The solver gives up after `MAX_STEPS`.
    """
    steps = 0
    smo_limit = int(patience * len(beta)) + 4
    # SMO always runs last, so convergence is never judged through an inverse with rounding errors.
    while True:
        smo_steps = _smo(gram, costs, beta, outputs, tolerance, smo_limit)
        steps += smo_steps
        if smo_steps < smo_limit or steps >= MAX_STEPS:
            return steps
        steps += _active_set(gram, costs, beta, outputs, tolerance)
        smo_limit *= 2


@kernel
def _label(cost: float) -> float:
    return 1.0 if cost > 0 else -1.0


@kernel
def _masked_labels(cost: float, coefficient: float) -> tuple[float, float]:
    """A row's label twice: first as -inf if its coefficient cannot rise, then as inf if it cannot fall.

    The infinities keep such rows out of a maximum or a minimum of residuals, with no branch in the loop.
    """
    label = _label(cost)
    if_rising = label if coefficient < max(cost, 0.0) else -np.inf
    if_falling = label if coefficient > min(cost, 0.0) else np.inf
    return if_rising, if_falling


@kernel
def _smo(
    gram: np.ndarray, costs: np.ndarray, beta: np.ndarray, outputs: np.ndarray, tolerance: float, limit: int
) -> int:
    """Take up to `limit` steps, and return their number. Fewer means that `beta` is optimal.

    A step adds some amount to beta[i] and takes it from beta[j], which keeps the sum. With
    gap = residual_i - residual_j and curvature = |x_i - x_j|^2, the objective is least at the amount
    gap / curvature, where it has fallen by gap^2 / (2 curvature). As in LIBSVM, i has the largest residual
    among the rows that can rise, and j is the partner that promises the largest fall.

    The compiler vectorises a maximum of integers, but not of floats, nor an argmax. So rows are compared
    by an integer key: the bits of a float32, with the row's number written over the lowest of them.
    """
    n = len(beta)
    rising_label = np.empty(n)
    falling_label = np.empty(n)
    diagonal = np.empty(n)
    for row in range(n):
        rising_label[row], falling_label[row] = _masked_labels(costs[row], beta[row])
        diagonal[row] = gram[row, row]
    row_bits = 1  # a mask of enough low bits to hold a row's number
    while row_bits < n:
        row_bits = 2 * row_bits + 1

    i = 0
    j = 0
    amount = 0.0
    top_residual = 0.0
    steps = 0
    while True:
        # One pass brings the outputs up to date with the last step, and finds the next i.
        best_key = np.int32(-(2**31))
        for row in range(n):
            output = outputs[row] + amount * (gram[i, row] - gram[j, row])
            outputs[row] = output
            # Counted from the last top residual, the leading rows' residuals are small enough for float32.
            bits = np.float32(rising_label[row] - output - top_residual).view(np.int32)
            # Negative floats sort backwards as integers, unless all their bits but the sign are flipped.
            ordered_bits = bits ^ ((bits >> 31) & 0x7FFFFFFF)
            best_key = max(best_key, np.int32((ordered_bits & ~row_bits) | row))
        if steps == limit:
            return steps
        i = int(best_key & row_bits)
        top_change = rising_label[i] - outputs[i] - top_residual
        top_residual = rising_label[i] - outputs[i]

        # Find j. Only a positive gain can win, so these keys need no flipping.
        diagonal_i = diagonal[i]
        best_key = np.int32(0)
        violated = np.int32(0)
        for row in range(n):
            gap = np.float32(top_residual - falling_label[row] + outputs[row])
            curvature = np.float32(diagonal_i + diagonal[row] - 2 * gram[i, row])
            least = np.float32(LEAST_CURVATURE)
            # Flooring the curvature in a statement of its own compiles to a slower loop, by up to half.
            gain = gap * abs(gap) / (curvature if curvature > least else least)
            best_key = max(best_key, np.int32((np.float32(gain).view(np.int32) & ~row_bits) | row))
            violated = max(violated, np.int32(gap >= np.float32(0.99 * tolerance)))
        j = int(best_key & row_bits)

        amount = 0.0
        if violated:
            pair_gap = top_residual - falling_label[j] + outputs[j]
            pair_curvature = max(diagonal_i + diagonal[j] - 2 * gram[i, j], LEAST_CURVATURE)
            upper = max(costs[i], 0.0)
            lower = min(costs[j], 0.0)
            amount = min(pair_gap / pair_curvature, upper - beta[i], beta[j] - lower)
            # A coefficient that reaches its bound is set to it exactly, or rounding would leave it free.
            beta[i] = upper if amount == upper - beta[i] else beta[i] + amount
            beta[j] = lower if amount == beta[j] - lower else beta[j] - amount
            for row in (i, j):
                rising_label[row], falling_label[row] = _masked_labels(costs[row], beta[row])
        elif not abs(top_change) * row_bits > 1e4 * tolerance:
            # The keys' error is about top_change * row_bits / 2^23. Only when that is far below the
            # tolerance is i surely the top row; otherwise the next pass looks again from the new top.
            return steps
        steps += 1


@summing_kernel
def _active_set(
    gram: np.ndarray, costs: np.ndarray, beta: np.ndarray, outputs: np.ndarray, tolerance: float
) -> int:
    """Give a basis of rows equal residuals, swapping rows in and out, and return the number of steps.

    The basis B holds affinely independent rows. With the other coefficients fixed, the best change d of
    theirs is the Newton step, which leaves them all with one residual b:

        [ 0   1'   ] [ b ]   [ 0           ]
        [ 1   K_BB ] [ d ] = [ residuals_B ]

    `inverse` is the inverse of this bordered matrix. Place 0 is the border's, and places 1 to `size` - 1
    belong to the rows basis[1:size]. A row that enters or leaves changes the inverse by rank one. Its
    rounding errors can cost steps but not accuracy, since `outputs` follow `beta` through `gram` itself.
    """
    n = len(beta)
    # By place. The spare entries let loops run to a multiple of four.
    inverse = np.zeros((n + 8, n + 8))
    padded_direction = np.zeros(n + 8)
    places = np.empty(n + 2, np.int64)
    basis = np.empty(n + 2, np.int64)
    residuals = np.empty(n + 2)
    right_side = np.empty(n + 2)
    # By row.
    changed_rows = np.empty(n + 2, np.int64)
    changes = np.empty(n + 2)
    beta_in_outputs = np.empty(n)  # `outputs` lag behind `beta` until they are needed
    outside_basis = np.empty(n)
    places[0] = 0
    for row in range(n):
        places[row + 1] = row + 1
        beta_in_outputs[row] = beta[row]
        outside_basis[row] = 1.0

    # The basis starts as row 0 alone: the inverse of [[0, 1], [1, k]] is [[-k, 1], [1, 0]].
    size = np.int64(2)
    basis[1] = 0
    outside_basis[0] = 0.0
    residuals[1] = _label(costs[0]) - outputs[0]
    inverse[0, 0] = -gram[0, 0]
    inverse[0, 1] = 1.0
    inverse[1, 0] = 1.0

    next_row = 1
    residuals_equal = False
    inverse_failed = False
    steps = 0
    while True:
        steps += 1

        # 1. Choose a row to enter, or -1 for none. The rows that were free at the start come first.
        entering = -1
        while entering < 0 and next_row < n:
            is_free = beta[next_row] != 0 and beta[next_row] != costs[next_row]
            entering = next_row if is_free else -1
            next_row += 1
        give_up = inverse_failed or steps > 20 * n
        if residuals_equal or give_up:
            n_changed = np.int64(0)
            for row in range(n):
                # An entry that has not changed is overwritten by the next, which spares a branch.
                changed_rows[n_changed] = row
                changes[n_changed] = beta[row] - beta_in_outputs[row]
                n_changed += beta[row] != beta_in_outputs[row]
                beta_in_outputs[row] = beta[row]
            _add_rows(gram, changed_rows, changes, n_changed, outputs)
            for k in range(1, size):
                residuals[k] = _label(costs[basis[k]]) - outputs[basis[k]]
            # The basis is at its optimum, so take the row that most violates the KKT conditions.
            intercept = residuals[1]
            worst_gap = tolerance / 4
            for row in range(n):
                if_rising, if_falling = _masked_labels(costs[row], beta[row])
                gap = max(if_rising - outputs[row] - intercept, intercept - if_falling + outputs[row])
                if gap > worst_gap and outside_basis[row]:
                    entering = row
                    worst_gap = gap
            if entering < 0 or give_up:
                return steps

        # 2. Solve the bordered system. With no row entering, that gives the Newton step. For an entering
        # row, it gives minus the affine combination of the basis that comes nearest to that row.
        for k in range(1, size):
            right_side[k] = residuals[k] - residuals[1] if entering < 0 else -gram[entering, basis[k]]
        right_side[0] = 0.0 if entering < 0 else -1.0
        direction = padded_direction[: (size + 5) // 4 * 4]
        for k in range(len(direction)):
            direction[k] = 0.0
        _add_rows(inverse, places, right_side, size, direction)

        # 3. Let the entering row in, unless it depends on the basis.
        length = 1.0
        n_places = size
        if entering >= 0:
            # The Schur complement is the row's squared distance from the affine hull of the basis.
            schur = gram[entering, entering]
            for k in range(size):
                schur -= right_side[k] * direction[k]
            direction[size] = 1.0
            basis[size] = entering
            residuals[size] = _label(costs[entering]) - outputs[entering]
            n_places = size + 1
            if schur > DEPENDENT * (gram[entering, entering] + gram[basis[1], basis[1]]):
                # Block inversion: the larger inverse is the padded one plus direction direction' / schur.
                _add_outer(inverse, direction, 1 / schur, n_places)
                size = n_places
                outside_basis[entering] = 0.0
                residuals_equal = False
                continue
            if not residuals_equal:
                continue
            # Trading a dependent row for its combination leaves w as it is. So the objective is linear
            # along `direction`, and the trade pays all the way to a bound.
            length = np.inf if residuals[size] > residuals[1] else -np.inf

        # 4. Move the coefficients, and drop from the basis a row that meets its bound.
        blocked = _move_within_bounds(costs, beta, basis, residuals, direction, length, n_places)
        residuals_equal = entering >= 0 or not blocked
        if blocked == 1 and size == 2:  # the only row gives way to an equal one
            outside_basis[basis[1]] = 1.0
            outside_basis[entering] = 0.0
            basis[1] = entering
            inverse[0, 0] = -gram[entering, entering]
        elif 0 < blocked < size:
            inverse_failed = not inverse[blocked, blocked] > 0  # it is 1 / a squared distance
            _remove_place(inverse, blocked, size, direction)
            size -= 1
            outside_basis[basis[blocked]] = 1.0
            basis[blocked] = basis[size]
            residuals[blocked] = residuals[size]


@inlined
def _move_within_bounds(
    costs: np.ndarray,
    beta: np.ndarray,
    basis: np.ndarray,
    residuals: np.ndarray,
    direction: np.ndarray,
    full_length: float,
    n_places: int,
) -> int:
    """Add up to `full_length` times `direction` to beta[basis], stopping at the first bound (a ratio test).

    Returns the place of the row that met its bound, or 0 if none did.
    """
    forward = full_length > 0
    length = full_length
    blocked = 0
    blocking_bound = 0.0
    total = 0.0
    for k in range(n_places - 1, 0, -1):
        # Place 1 takes up any rounding error, so that the coefficients still sum to zero.
        direction[k] = direction[k] if k > 1 else -total
        total += direction[k]
        cost = costs[basis[k]]
        rises = (direction[k] > 0) == forward
        bound = cost if (cost > 0) == rises else 0.0
        room = bound - beta[basis[k]]
        if abs(room) < abs(length * direction[k]):
            blocked = k
            blocking_bound = bound
            length = room / direction[k]
    for k in range(1, n_places):
        row = basis[k]
        moved = beta[row] + length * direction[k]
        beta[row] = min(max(moved, min(costs[row], 0.0)), max(costs[row], 0.0))
        # A share of the Newton step removes that share of the residuals' differences, and only those are
        # used. After any other step the caller computes the residuals afresh.
        residuals[k] *= 1 - length
    if blocked:
        beta[basis[blocked]] = blocking_bound
    return blocked


@inlined
def _remove_place(inverse: np.ndarray, place: int, size: int, column: np.ndarray) -> None:
    """Make `inverse` that of its matrix without one row and column. `column` is working space."""
    # Block inversion in reverse: subtract c c' / c[place], where c is the inverse's column at `place`.
    for k in range(len(column)):
        column[k] = inverse[place, k]
    _add_outer(inverse, column, -1 / column[place], size)
    # The last place fills the gap.
    last = size - 1
    for k in range(size):
        inverse[place, k] = inverse[last, k]
        inverse[last, k] = 0.0
    for k in range(last):
        inverse[k, place] = inverse[k, last]
        inverse[k, last] = 0.0


@summing_kernel
def _add_rows(
    matrix: np.ndarray, rows: np.ndarray, weights: np.ndarray, count: int, total: np.ndarray
) -> None:
    """total += weights[:count] @ matrix[rows[:count]]; four rows at a time, to spare loads and stores."""
    last = count - 1
    for k in range(0, count, 4):
        # Past the end, the last row is repeated with a weight of 0.
        a = rows[k]
        b = rows[min(k + 1, last)]
        c = rows[min(k + 2, last)]
        d = rows[min(k + 3, last)]
        wa = weights[k]
        wb = weights[k + 1] if k + 1 < count else 0.0
        wc = weights[k + 2] if k + 2 < count else 0.0
        wd = weights[k + 3] if k + 3 < count else 0.0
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

    LIBSVM picks a point of that interval that follows the class counts, and under leave-one-out those give
    the held-out label away.

    Parameters
    ----------
    outputs : (n,) float
        w.x for the training rows.
    costs : (n,) float
        Their costs, signed by class.

    Returns
    -------
    float
    """
    # The loss is piecewise linear in the intercept, with a kink at each row's residual. Below all kinks it
    # falls at the rate of the positive rows' total cost, and each kink adds its row's cost to the slope.
    # The slope therefore reaches zero at a weighted median of the residuals.
    n = len(costs)
    residuals = np.empty(n)
    positive_cost = 0.0
    for row in range(n):
        residuals[row] = _label(costs[row]) - outputs[row]
        positive_cost += max(costs[row], 0.0)
    lowest = np.inf  # the first kink after which the loss no longer falls
    highest = np.inf  # the first after which it rises
    for row in range(n):
        cost_passed = 0.0
        for other in range(n):
            cost_passed += abs(costs[other]) if residuals[other] <= residuals[row] else 0.0
        if cost_passed > positive_cost * (1 - 1e-10):
            lowest = min(lowest, residuals[row])
        if cost_passed > positive_cost * (1 + 1e-10):
            highest = min(highest, residuals[row])
    return (lowest + highest) / 2
