"""The lasso's active columns, and the exact steps by which one enters or leaves.

The lasso minimises |y - X b|^2 / 2 + penalty |b|_1. With the residual r = y - X b, the optimum has

    x_j . r = penalty * sign(b_j)    where b_j is not 0 (the active columns), and
    |x_j . r| <= penalty             elsewhere.

Each active column is stored times its sign, so its coefficient is positive and x_j . r = penalty. A column
that breaks the second condition enters, and pushes out any whose coefficient falls to zero (Goldfarb and
Idnani 1983, applied to the lasso's dual). The active columns' pseudo-inverse is updated at each step.
"""

from typing import Any, NamedTuple

import numpy as np

from neuroprct.core.compiled import inlined, summing_kernel
from neuroprct.core.lasso.columns import LassoRows
from neuroprct.core.sums.small_products import (
    add_scaled,
    dot,
    row_dots,
    set_scaled,
    subtract_outer,
    subtract_rows,
)

EMPTY: Any = np.int64(0)
"""A size of 0. For a literal 0, Numba would compile the kernels that take it a second time."""


class ActiveSet(NamedTuple):
    """The active columns. They fill the first `size` places, and `size` is passed beside this tuple.

    Attributes
    ----------
    columns : (capacity, width) A, with a row for each active column, times its sign.
    inverse : (capacity, width) the pseudo-inverse (A A')^-1 A. So `inverse @ v` regresses v on the columns.
    coefficients : (capacity,) positive.
    numbers : (capacity,) which columns they are, counted from 1 so that each can carry its sign.
    residual : (width,) the target less the fit.
    slopes, spare : (capacity,) working room.
    remainder : (width,) working room.
    """

    columns: np.ndarray
    inverse: np.ndarray
    coefficients: np.ndarray
    numbers: np.ndarray
    residual: np.ndarray
    slopes: np.ndarray
    spare: np.ndarray
    remainder: np.ndarray


@inlined
def empty_active_set(capacity: int, width: int) -> ActiveSet:
    """Room for `capacity` columns of `width` values."""
    return ActiveSet(
        columns=np.zeros((capacity, width)),
        inverse=np.zeros((capacity, width)),
        coefficients=np.empty(capacity),
        numbers=np.empty(capacity, np.int64),
        residual=np.empty(width),
        slopes=np.empty(capacity),
        spare=np.empty(capacity),
        remainder=np.empty(width),
    )


@summing_kernel
def _drop(active: ActiveSet, size: int, leaving: int, slopes: np.ndarray, remainder: np.ndarray) -> int:
    """Remove the active column at the place `leaving`, and return the new size.

    Some vector's regression on the active columns, with its `slopes` and its residual `remainder`, becomes
    its regression on those that stay.
    """
    columns = active.columns
    inverse = active.inverse
    overlap = active.spare
    last = size - 1

    # A row of the pseudo-inverse, over its squared length, is the part of its column that is orthogonal to
    # the other columns. That direction is what the span loses. It is kept in the leaving column's place.
    lost = columns[leaving]
    set_scaled(lost, 1.0, inverse[leaving])
    row_dots(overlap, inverse, size, lost)
    set_scaled(lost, 1 / overlap[leaving], lost)

    # Of what the column explained, that part returns to the residual, and the others take over the rest.
    add_scaled(remainder, slopes[leaving], lost)
    add_scaled(slopes, -slopes[leaving] / overlap[leaving], overlap[:size])
    subtract_outer(inverse, size, overlap, lost)

    # The last column fills the gap.
    set_scaled(inverse[leaving], 1.0, inverse[last])
    set_scaled(lost, 1.0, columns[last])
    active.numbers[leaving] = active.numbers[last]
    active.coefficients[leaving] = active.coefficients[last]
    slopes[leaving] = slopes[last]
    return last


@summing_kernel
def enter(active: ActiveSet, size: int, rank: int, column: np.ndarray, number: int, excess: float) -> int:
    """Raise a new column's coefficient until its product with the residual has fallen to the penalty.

    Write the column as slopes @ A + remainder, with the remainder orthogonal to the active columns A.
    Raising its coefficient by t, and lowering theirs by t * slopes, moves the residual by -t * remainder.
    So their products with the residual stay at the penalty, while its own falls by t |remainder|^2.

    Parameters
    ----------
    active, size : the active set, which is changed in place.
    rank : the most columns that can be active.
    column : (width,) the new column, times its sign.
    number : its entry for `active.numbers`.
    excess : by how much its product with the residual exceeds the penalty.

    Returns
    -------
    size : the new number of active columns.
    """
    columns = active.columns
    inverse = active.inverse
    coefficients = active.coefficients
    slopes = active.slopes
    remainder = active.remainder

    column_squares = dot(column, column)
    row_dots(slopes, inverse, size, column)
    set_scaled(remainder, 1.0 if size < rank else 0.0, column)  # at full rank, nothing remains
    if size < rank:
        subtract_rows(remainder, columns, size, slopes)
        if dot(remainder, remainder) < 1e-4 * column_squares:  # most digits cancelled, so project once more
            correction = active.spare
            row_dots(correction, inverse, size, remainder)
            subtract_rows(remainder, columns, size, correction)
            add_scaled(slopes, 1.0, correction[:size])

    coefficient = 0.0
    while True:
        # The step removes all the excess, unless an active coefficient reaches 0 first.
        remainder_squares = dot(remainder, remainder)
        step = excess / remainder_squares if remainder_squares > 1e-16 * column_squares else np.inf
        leaving = -1
        for k in range(size):
            if excess > 0 and slopes[k] > 1e-9 and coefficients[k] < step * slopes[k]:
                step = max(coefficients[k], 0.0) / slopes[k]
                leaving = k
        if step == np.inf:  # the column lies in the active columns' span, and can replace none of them
            return size
        add_scaled(coefficients, -step, slopes[:size])
        add_scaled(active.residual, -step, remainder)
        coefficient += step
        excess -= step * remainder_squares
        if leaving < 0:
            break
        size = _drop(active, size, int(leaving), slopes, remainder)

    # Greville's update of a pseudo-inverse for one more column.
    set_scaled(inverse[size], 1 / remainder_squares, remainder)
    subtract_outer(inverse, size, slopes, inverse[size])
    set_scaled(columns[size], 1.0, column)
    active.numbers[size] = number
    coefficients[size] = coefficient
    return size + 1


@inlined
def _newton_step(active: ActiveSet, size: int, target: np.ndarray, penalty: float) -> float:
    """Make each active column's product with the residual the penalty. Returns the squared error before."""
    residual = active.residual
    excess = active.spare
    residual_change = active.remainder
    decrease = active.slopes

    # The residual is computed afresh, so that rounding errors do not pile up along the path.
    for i in range(len(target)):
        residual[i] = target[i]
        residual_change[i] = 0.0
    subtract_rows(residual, active.columns, size, active.coefficients)
    row_dots(excess, active.columns, size, residual)
    error = 0.0
    for k in range(size):
        excess[k] -= penalty
        error += excess[k] * excess[k]

    # The coefficients must rise by (A A')^-1 excess, and (A A')^-1 is inverse @ inverse.T.
    subtract_rows(residual_change, active.inverse, size, excess)
    row_dots(decrease, active.inverse, size, residual_change)
    add_scaled(active.coefficients, -1.0, decrease[:size])
    add_scaled(residual, 1.0, residual_change)
    return error + dot(residual_change, residual_change)


@inlined
def refit(active: ActiveSet, size: int, rows: LassoRows, penalty: float) -> int:
    """Make the active columns optimal among themselves at a penalty, dropping those whose sign turns.

    Parameters
    ----------
    active, size : the active set, which is changed in place.
    rows : what the lasso is fitted on.
    penalty : the new penalty.

    Returns
    -------
    size : the new number of active columns.
    """
    # The problem is quadratic, so one step solves it and a second finds no error. If it does find one, the
    # pseudo-inverse has drifted: it is built again from nothing, and two more steps follow.
    for attempt in range(4):
        error = _newton_step(active, size, rows.target, penalty)
        if attempt == 1:
            if error < 1e-20:
                break
            n_active = size
            size = EMPTY
            column = np.empty(len(rows.target))
            for k in range(n_active):
                set_scaled(column, 1.0, active.columns[k])
                size = enter(active, size, rows.rank, column, active.numbers[k], 0.0)

    while True:
        leaving = -1
        most_negative = 0.0
        for k in range(size):
            if active.coefficients[k] < most_negative:
                leaving = k
                most_negative = active.coefficients[k]
        if leaving < 0:
            return size
        size = _drop(active, size, int(leaving), active.coefficients, active.residual)
