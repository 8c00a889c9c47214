"""The columns of some rows of a cohort, standardised as the lasso's kernels take them."""

from typing import NamedTuple

import numpy as np

from neuroprct.core.adjust.confounds import NEGLIGIBLE
from neuroprct.core.compiled import inlined, summing_kernel
from neuroprct.core.sums.small_products import dot

COLUMNS_AT_A_TIME = 16


class LassoRows(NamedTuple):
    """The rows that one lasso is fitted on, padded to a `width` that fills whole SIMD registers.

    Attributes
    ----------
    numbers : (width,) their row numbers in the cohort. The padding repeats one of them.
    present : (width,) 1 for a row and 0 for the padding, which is 0 in `basis` and `target` too.
    basis : (confounds, width) orthonormal vectors that span the centred confounds.
    target : (width,) the label, centred, freed of the confounds and scaled to length 1.
    rank : the most columns that a lasso can use: the rows, less one for the mean and each of `basis`.
    """

    numbers: np.ndarray
    present: np.ndarray
    basis: np.ndarray
    target: np.ndarray
    rank: int


@summing_kernel
def standardise(
    values: np.ndarray, weights: np.ndarray, rows: LassoRows, chosen: np.ndarray, out: np.ndarray
) -> None:
    """Centre some columns, free them of the confounds, and scale each to the length of its weight.

    A missing value counts as its column's mean. A column that is constant, or that the confounds explain
    wholly, becomes 0.

    Parameters
    ----------
    values : (columns, rows of the cohort)
    weights : (columns,)
    rows : the rows to standardise on.
    chosen : (k,) the columns to standardise.
    out : (k or more, width) receives them.
    """
    numbers = rows.numbers
    present = rows.present
    basis = rows.basis
    width = len(numbers)
    n_rows = dot(present, present)
    for place in range(len(chosen)):
        j = chosen[place]

        # Subtracting one of its own values first makes a constant column exactly zero.
        origin = np.nan
        for i in range(width):
            origin = values[j, numbers[i]]
            if not np.isnan(origin):
                break
        for i in range(width):
            out[place, i] = values[j, numbers[i]] - origin

        total = 0.0
        count = n_rows
        for i in range(width):
            total += out[place, i] * present[i]
        if np.isnan(total):  # some values are missing, so add up again without them
            total = 0.0
            count = 1e-300  # not 0, so that a column without any value has a mean of 0
            for i in range(width):
                if not np.isnan(out[place, i]):
                    total += out[place, i] * present[i]
                    count += present[i]
        mean = total / count

        centred_squares = 0.0
        for i in range(width):
            centred = (out[place, i] - mean) * present[i]
            centred = 0.0 if np.isnan(centred) else centred
            out[place, i] = centred
            centred_squares += centred * centred

        # The basis is orthonormal, so removing one direction after another is the regression on them all.
        squares = centred_squares
        for direction in range(len(basis)):
            slope = 0.0
            for i in range(width):
                slope += out[place, i] * basis[direction, i]
            squares = 0.0
            for i in range(width):
                residual = out[place, i] - slope * basis[direction, i]
                out[place, i] = residual
                squares += residual * residual

        scale = weights[j] / np.sqrt(squares) if squares > NEGLIGIBLE * centred_squares else 0.0
        for i in range(width):
            out[place, i] *= scale


@inlined
def write_screen(
    values: np.ndarray, weights: np.ndarray, rows: LassoRows, every_column: np.ndarray, screen: np.ndarray
) -> float:
    """Standardise every column into the float32 copy that screens them.

    Parameters
    ----------
    values, weights, rows : as for `standardise`.
    every_column : (columns,) the numbers 0, 1, 2 and so on.
    screen : (columns or more, width) float32, receives the columns.

    Returns
    -------
    lambda_max : the least penalty that selects nothing, which is the largest |column . target|.
    """
    target = rows.target
    columns = np.empty((COLUMNS_AT_A_TIME, len(target)))
    lambda_max = 0.0
    for start in range(0, len(every_column), COLUMNS_AT_A_TIME):
        chosen = every_column[start : start + COLUMNS_AT_A_TIME]
        standardise(values, weights, rows, chosen, columns)
        for place in range(len(chosen)):
            product = 0.0
            for i in range(len(target)):
                screen[start + place, i] = columns[place, i]
                product += columns[place, i] * target[i]
            lambda_max = max(lambda_max, abs(product))
    return lambda_max
