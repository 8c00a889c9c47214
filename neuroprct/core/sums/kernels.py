"""The compiled loops under `row_sets`."""

import numpy as np

from neuroprct.core.adjust.confounds import NEGLIGIBLE
from neuroprct.core.compiled import kernel, summing_kernel

NEGATIVE, POSITIVE, SQUARES, CROSS = range(4)
"""The channels of the sums: negative rows, positive rows, squares, and then one for each confound."""

CONSTANT = -1.0
"""The score of a feature that does not vary, below every threshold."""


@kernel
def add_rows(
    block: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    squared: bool,
    subtotal_of_row: np.ndarray,
    subtotals: np.ndarray,
) -> None:
    """Write the `subtotals` of some weighted `rows` of `block`, or of their squares."""
    for subtotal in subtotals:
        for j in range(len(subtotal)):
            subtotal[j] = 0.0
    for i in range(len(rows)):
        values = block[rows[i]]
        weight = weights[i]
        total = subtotals[subtotal_of_row[i]]
        if squared:
            for j in range(len(values)):
                total[j] += values[j] * values[j]
        else:
            for j in range(len(values)):
                total[j] += weight * values[j]


@kernel
def sum_all_but_one(subtotals: np.ndarray, left_out: np.ndarray, order: np.ndarray, sums: np.ndarray) -> None:
    """Write each set's `sums` as the subtotals before its left-out one, plus those after it.

    `left_out` is -1 for a set that leaves none out, and `order` sorts it.
    """
    n_subtotals, width = subtotals.shape
    before = np.zeros(width)
    position = 0
    for index in order:
        while position < left_out[index]:
            _add(before, subtotals[position])
            position += 1
        out = sums[index]
        for j in range(width):
            out[j] = before[j]
    after = np.zeros(width)
    position = n_subtotals - 1
    for index in order[::-1]:
        while position > left_out[index]:
            _add(after, subtotals[position])
            position -= 1
        _add(sums[index], after)


@kernel
def _add(total: np.ndarray, values: np.ndarray) -> None:
    for j in range(len(total)):
        total[j] += values[j]


@summing_kernel
def remove_confounds(sums: np.ndarray, whitener: np.ndarray, means: np.ndarray, positive: np.ndarray) -> None:
    """Make `sums` those of the residuals from each set's regression on the confounds.

    Let C be the set's centred confounds, and R its upper triangular `whitener`, so that the columns of C R'
    are orthonormal. A feature x has the coordinates u = R C'x in them. Its residual has lost |u|^2 of its sum
    of squares, and u . (R C'1) of its sum over any rows that 1 marks. The confounds' channels end as u.

    Parameters
    ----------
    sums : ndarray of shape (n_channels, n_sets, n_columns)
    whitener : ndarray of shape (n_sets, n_confounds, n_confounds)
    means, positive : ndarray of shape (n_sets, n_confounds)
        R times the confounds' means, and R times the sum of C's positive rows.
    """
    n_confounds = means.shape[1]
    width = sums.shape[2]
    last = CROSS + n_confounds - 1
    total = np.empty(width)
    coordinate = np.empty(width)
    for index in range(sums.shape[1]):
        negative_sum = sums[NEGATIVE, index]
        positive_sum = sums[POSITIVE, index]
        squares = sums[SQUARES, index]
        for j in range(width):
            total[j] = negative_sum[j] + positive_sum[j]
        for a in range(n_confounds):
            # The channels hold products with uncentred confounds, which exceed C'x by mean * total.
            mean = means[index, a]
            for j in range(width):
                coordinate[j] = -mean * total[j]
            factors = whitener[index, a]
            for b in range(a, n_confounds, 3):  # three at a time spares loads and stores
                first = sums[CROSS + b, index]
                second = sums[min(CROSS + b + 1, last), index]
                third = sums[min(CROSS + b + 2, last), index]
                f1 = factors[b]
                f2 = factors[b + 1] if b + 1 < n_confounds else 0.0
                f3 = factors[b + 2] if b + 2 < n_confounds else 0.0
                for j in range(width):
                    coordinate[j] += f1 * first[j] + f2 * second[j] + f3 * third[j]
            # R is triangular, so no later coordinate needs this confound's channel.
            out = sums[CROSS + a, index]
            share = positive[index, a]
            for j in range(width):
                out[j] = coordinate[j]
                squares[j] -= coordinate[j] * coordinate[j]
            for j in range(width):
                positive_sum[j] -= share * coordinate[j]
                negative_sum[j] += share * coordinate[j]  # centred confounds sum to zero over both classes


@kernel
def _separation(
    negative_sum: float,
    positive_sum: float,
    squares: float,
    raw_squares: float,
    per_negative: float,
    per_positive: float,
) -> tuple[float, float]:
    """The difference of class means, d, and the within-class sum of squares, W.

    Rounding error counts as 0.
    """
    negative_mean = negative_sum * per_negative
    positive_mean = positive_sum * per_positive
    difference = positive_mean - negative_mean
    within = squares - negative_sum * negative_mean - positive_sum * positive_mean

    rounding = NEGLIGIBLE * raw_squares
    no_spread = not within > rounding
    # Without spread, any d would separate the classes perfectly, so d must then be clear of rounding too.
    least_squared_difference = rounding * (per_negative + per_positive) * (1.0 if no_spread else NEGLIGIBLE)
    if not difference * difference > least_squared_difference:
        difference = 0.0
    return difference, 0.0 if no_spread else within


@kernel
def write_scores(
    sums: np.ndarray, raw_squares: np.ndarray, counts: np.ndarray, scores: np.ndarray, start: int
) -> None:
    """Write |d| / sqrt(W) into `scores`, from column `start` on. It is infinite for perfect separation."""
    for index in range(sums.shape[1]):
        per_negative = 1 / counts[index, 0]
        per_positive = 1 / counts[index, 1]
        negative = sums[NEGATIVE, index]
        positive = sums[POSITIVE, index]
        squares = sums[SQUARES, index]
        raw = raw_squares[index]
        out = scores[index, start:]
        for j in range(len(raw)):
            difference, within = _separation(
                negative[j], positive[j], squares[j], raw[j], per_negative, per_positive
            )
            score = np.sqrt(np.float32(difference * difference / within))
            out[j] = score if score >= 0 else np.float32(CONSTANT)  # 0 / 0 is NaN


@kernel
def moments_from_sums(sums: np.ndarray, raw_squares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(3, n_sets, n_columns) the mean, d and W."""
    moments = np.empty((3, *raw_squares.shape))
    for index in range(sums.shape[1]):
        per_negative = 1 / counts[index, 0]
        per_positive = 1 / counts[index, 1]
        per_row = 1 / (counts[index, 0] + counts[index, 1])
        negative = sums[NEGATIVE, index]
        positive = sums[POSITIVE, index]
        squares = sums[SQUARES, index]
        raw = raw_squares[index]
        mean = moments[0, index]
        difference = moments[1, index]
        within = moments[2, index]
        for j in range(len(raw)):
            mean[j] = (negative[j] + positive[j]) * per_row
        for j in range(len(raw)):
            difference[j], within[j] = _separation(
                negative[j], positive[j], squares[j], raw[j], per_negative, per_positive
            )
    return moments


@summing_kernel
def paired_dots(weights: np.ndarray, sets: np.ndarray, block: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """weights[sets[i]] . block[rows[i]] for each i."""
    dots = np.empty(len(sets))
    for i in range(len(sets)):
        left = weights[sets[i]]
        right = block[rows[i]]
        total = 0.0
        for j in range(len(left)):
            total += left[j] * right[j]
        dots[i] = total
    return dots
