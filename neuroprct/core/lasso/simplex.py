"""A quick guess at a fold's saturated lasso, from that of its whole pool, by the simplex method.

At the end of its path, the lasso is the perfect fit whose coefficients have the least sum of sizes. That is
a linear programme: minimise sum(cost_j |b_j|), where X b = y. A fold's programme can be written on the
pool's own standardised X and y, and then differs from the pool's only in its costs:

- A feature costs its length in the fold over its length in the pool, which is as if it were z-scored anew.
- Each row has an indicator column. It is free for a withheld row, whose value it then absorbs, and infinitely
  dear for a training row.

So the pool's solution is a perfect fit for every fold, and a few exchanges of one column for another lead
from it to the fold's. All this is float32 and reads the withheld rows, so `left_out` checks every guess.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from neuroprct.core.compiled import inlined, summing_kernel
from neuroprct.core.lasso.columns import standardise
from neuroprct.core.lasso.problem import Lasso, LassoSolution
from neuroprct.core.sums.lanes import aligned
from neuroprct.core.sums.small_products import SLACK, row_dots, set_scaled

FEATURES_PER_ROW = 2
"""The tableau holds about this many features for each row. The others are looked at between rounds."""

MOST_ROUNDS = 20
"""The tableau takes in further features at most so many times."""

WIDTH_STEP = 64
"""The tableau's width is a multiple of this, so that its rows fill whole SIMD registers."""

NEAR = 0.03
"""A feature whose product with the residual comes this near to its cost is taken into the tableau."""

ROUNDING = 2e-6
"""A product that exceeds its cost by less than this is put down to float32."""


class Tableau(NamedTuple):
    """Some columns, each written as a weighted sum of the `rank` active ones.

    The first places hold the indicators of the pool's padded rows. Their weights are thus the active columns'
    pseudo-inverse, which gives those of any further column. The other places hold features.

    Attributes
    ----------
    slopes : (rank + SLACK, places) float32, the weights. The spare rows are 0.
    features : (places,) which feature each place holds. It is -1 for an indicator, and for an empty place.
    active : (rank,) the places of the active columns.
    coefficients : (rank,) theirs in the fit, of either sign.
    """

    slopes: np.ndarray
    features: np.ndarray
    active: np.ndarray
    coefficients: np.ndarray


class Guess(NamedTuple):
    """What a fold's saturated lasso probably selects.

    Attributes
    ----------
    features : (size,) in no order.
    signs : (size,) those of their coefficients.
    inverse : (size + SLACK, the fold's width or more) to a few digits, the pseudo-inverse of the features as
        the fold standardises them, each times its sign. The spare rows are 0.
    """

    features: np.ndarray
    signs: np.ndarray
    inverse: np.ndarray


class Simplex:
    """Guesses the saturated lassos of folds from that of their pool.

    Parameters
    ----------
    lasso : on all rows of the pool.
    solution : its solution at the end of the path, with as many columns as the rows' `rank`.
    """

    def __init__(self, lasso: Lasso, solution: LassoSolution) -> None:
        rows = lasso.rows
        n_features = len(lasso.values)
        width = len(rows.numbers)
        columns = np.zeros((n_features + SLACK, width))
        standardise(lasso.values, lasso.weights, rows, np.arange(n_features), columns)
        self._screen = columns.astype(np.float32)

        # The tableau starts with the active features, and then those that are nearest to entering.
        n_places = width + min(FEATURES_PER_ROW * rows.rank, n_features)
        n_places += -n_places % WIDTH_STEP
        nearness = np.abs(columns[:n_features] @ solution.residual)
        nearness[solution.columns] = -np.inf
        others = np.argsort(-nearness)[: min(n_places - width, n_features) - rows.rank]
        held = np.concatenate([solution.columns, others])
        features = np.full(n_places, -1)
        features[width : width + len(held)] = held

        # The rows of the pseudo-inverse are (A A')^-1 A, for the active columns A. Near copies among them
        # could make A A' singular in floating point, so its diagonal is raised a little.
        active_columns = columns[solution.columns]
        gram = active_columns @ active_columns.T + 1e-12 * np.eye(rows.rank)
        inverse = np.linalg.solve(gram, active_columns)
        slopes = np.zeros((rows.rank + SLACK, n_places), np.float32)
        slopes[: rows.rank, :width] = inverse
        slopes[: rows.rank, width : width + len(held)] = inverse @ columns[held].T
        self._start = Tableau(slopes, features, width + np.arange(rows.rank), solution.coefficients)

    def guess(self, costs: np.ndarray, withheld: np.ndarray) -> Guess:
        """Guess the saturated lasso of one fold.

        Parameters
        ----------
        costs : (features,) float32, each one's length in the fold over that in the pool.
        withheld : (width,) True for those of the pool's padded rows that the fold does not train on.

        Returns
        -------
        guess : the features that it probably selects.
        """
        return _minimise(self._start, self._screen, costs, withheld)


@inlined
def _copied(tableau: Tableau) -> Tableau:
    """A copy whose slopes are `aligned`."""
    size = tableau.slopes.size
    slopes = aligned(size, np.float32)
    set_scaled(slopes, np.float32(1), tableau.slopes.reshape(size))
    return Tableau(
        slopes.reshape(tableau.slopes.shape),
        tableau.features.copy(),
        tableau.active.copy(),
        tableau.coefficients.copy(),
    )


@inlined
def _argmax(sizes: np.ndarray) -> int:
    """sizes.argmax(), for float32 of at least 0. Their bits rank alike, and Numba is far quicker on those."""
    bits = sizes.view(np.int32)
    largest = bits[0]
    for j in range(len(bits)):
        largest = max(largest, bits[j])
    place = 0
    while bits[place] != largest:
        place += 1
    return place


@inlined
def _pivot(slopes: np.ndarray, leaving: int, entering: int, squares: np.ndarray) -> None:
    """Rewrite the slopes for the column at the place `entering` as the active one numbered `leaving`.

    This is a step of Gauss-Jordan elimination. It also sets `squares` to 1 + each place's squared slopes.
    """
    n_places = slopes.shape[1]
    pivot = slopes[leaving, entering]
    pivot_row = np.empty(n_places, np.float32)
    for j in range(n_places):
        pivot_row[j] = slopes[leaving, j] / pivot
        squares[j] = 1
    set_scaled(slopes[leaving], np.float32(1), pivot_row)
    slopes[leaving, entering] = 0  # so that the loop leaves this row as it is

    # Four rows share each load of `pivot_row` and each store of `squares`.
    for k in range(0, len(slopes) - SLACK, 4):
        a = slopes[k, entering]
        b = slopes[k + 1, entering]
        c = slopes[k + 2, entering]
        d = slopes[k + 3, entering]
        for j in range(n_places):
            first = slopes[k, j] - a * pivot_row[j]
            second = slopes[k + 1, j] - b * pivot_row[j]
            third = slopes[k + 2, j] - c * pivot_row[j]
            fourth = slopes[k + 3, j] - d * pivot_row[j]
            slopes[k, j] = first
            slopes[k + 1, j] = second
            slopes[k + 2, j] = third
            slopes[k + 3, j] = fourth
            squares[j] += first * first + second * second + third * third + fourth * fourth
    slopes[leaving, entering] = 1


@inlined
def _exchange(tableau: Tableau, costs: np.ndarray, products: np.ndarray) -> bool:
    """Exchange active columns for others of the tableau, while that lowers the cost of the fit.

    `costs` are those of its places. Writes each place's `products`, and returns whether it found the least.
    """
    slopes, _, active, coefficients = tableau
    n_places = len(costs)

    # A column's product with the residual, over the penalty, is also what the active columns would save if
    # it had a coefficient of 1. So it should enter if that exceeds its own cost.
    squares = np.ones(n_places, np.float32)
    for j in range(n_places):
        products[j] = 0
    for k in range(len(active)):
        signed_cost = costs[active[k]] if coefficients[k] > 0 else -costs[active[k]]
        for j in range(n_places):
            products[j] += signed_cost * slopes[k, j]
            squares[j] += slopes[k, j] * slopes[k, j]

    steepness = np.empty(n_places, np.float32)
    for _ in range(3 * len(active)):
        # The steepest edge: the most saved for the distance that the coefficients move, sqrt(squares).
        for j in range(n_places):
            excess = max(abs(products[j]) - costs[j] - np.float32(ROUNDING), np.float32(0))
            steepness[j] = excess * excess / squares[j]
        entering = _argmax(steepness)
        if steepness[entering] == 0:
            return True
        sign = np.float32(1 if products[entering] > 0 else -1)

        # As its coefficient grows, the first to reach 0 leaves. A free column may change its sign instead.
        leaving = -1
        fastest = 0.0
        for k in range(len(active)):
            shrinking = sign * slopes[k, entering] / coefficients[k]
            if shrinking > fastest and costs[active[k]] > 0:
                leaving = k
                fastest = shrinking
        if leaving < 0:  # only rounding error allows this
            break
        step = sign / fastest
        for k in range(len(active)):
            coefficients[k] -= step * slopes[k, entering]
        coefficients[leaving] = step
        active[leaving] = entering

        _pivot(slopes, leaving, entering, squares)
        signed_excess = products[entering] - sign * costs[entering]
        for j in range(n_places):
            products[j] -= signed_excess * slopes[leaving, j]
    return False


@inlined
def _take_in(
    tableau: Tableau, costs: np.ndarray, products: np.ndarray, screen: np.ndarray, feature_costs: np.ndarray
) -> bool:
    """If any feature outside the tableau should enter, let the near ones replace far ones, and say so."""
    slopes, features, active, _ = tableau
    n_features = len(feature_costs)
    width = screen.shape[1]

    # The indicators' products with the residual are the residual itself.
    scores = np.empty(len(screen), np.float32)
    row_dots(scores, screen, n_features, products[:width])
    for j in features:
        if j >= 0:
            scores[j] = 0
    n_exceeding = 0
    for j in range(n_features):
        n_exceeding += abs(scores[j]) > feature_costs[j] + np.float32(ROUNDING)
    if not n_exceeding:
        return False

    place = len(features) - 1
    own_slopes = np.empty(len(slopes), np.float32)
    for j in range(n_features):
        if abs(scores[j]) <= (1 - NEAR) * feature_costs[j]:
            continue
        while place >= width and costs[place] - abs(products[place]) <= NEAR:
            place -= 1
        if place < width:
            break
        row_dots(own_slopes, slopes, len(active), screen[j])
        for k in range(len(active)):
            slopes[k, place] = own_slopes[k]
        features[place] = j
        costs[place] = feature_costs[j]
        products[place] = scores[j]
    return True


@inlined
def _read_off(tableau: Tableau, costs: np.ndarray, withheld: np.ndarray) -> Guess:
    """The active columns that cost something. The rest are indicators, or vary only in the withheld rows."""
    slopes, features, active, coefficients = tableau
    own_rows = np.empty(len(withheld), np.uint32)
    n_rows = 0
    for i in range(len(withheld)):
        own_rows[n_rows] = i
        n_rows += not withheld[i]

    selected = np.empty(len(active), np.int64)
    signs = np.empty(len(active))
    inverse = np.zeros((len(slopes), len(withheld)))
    size = 0
    for k, place in enumerate(active):
        if costs[place] > 0:
            selected[size] = features[place]
            signs[size] = 1.0 if coefficients[k] > 0 else -1.0
            factor = signs[size] * costs[place]  # from the pool's scale to the fold's
            for i in range(n_rows):
                inverse[size, i] = factor * slopes[k, own_rows[i]]
            size += 1
    return Guess(selected[:size], signs[:size], inverse)


@summing_kernel
def _minimise(start: Tableau, screen: np.ndarray, feature_costs: np.ndarray, withheld: np.ndarray) -> Guess:
    """`Simplex.guess`. `screen` is (features + SLACK, width), the pool's standardised features."""
    tableau = _copied(start)
    features = tableau.features
    costs = np.full(len(features), np.inf, np.float32)
    for place in range(len(features)):
        if features[place] >= 0:
            costs[place] = feature_costs[features[place]]
        elif place < len(withheld) and withheld[place]:
            costs[place] = 0

    products = np.empty(len(features), np.float32)
    for _ in range(MOST_ROUNDS):
        if not _exchange(tableau, costs, products):
            break
        if not _take_in(tableau, costs, products, screen, feature_costs):
            break
    return _read_off(tableau, costs, withheld)
