"""The compiled loops under `row_sets`. Sums come in channels: see NEGATIVE and its neighbours."""

import numpy as np

from neuroprct.core.adjust.confounds import NEGLIGIBLE
from neuroprct.core.compiled import kernel, summing_kernel

NEGATIVE, POSITIVE, SQUARES, CROSS = range(4)
"""Sums of the negative rows, of the positive rows, of all squares, and of products with each confound."""

CONSTANT = -1.0
"""The score of a feature that does not vary, below every threshold."""


@kernel
def sum_by_unit(
    block: np.ndarray, place: np.ndarray, y: np.ndarray, confounds: np.ndarray, sums: np.ndarray
) -> None:
    """Add each row of the pool to its unit in `sums`, (channels, units, columns)."""
    for row in range(block.shape[0]):
        unit = place[row]
        if unit < 0:
            continue
        values, total, squares = block[row], sums[POSITIVE if y[row] else NEGATIVE, unit], sums[SQUARES, unit]
        for j in range(len(values)):
            total[j] += values[j]
            squares[j] += values[j] * values[j]
        for k in range(confounds.shape[1]):
            cross, confound = sums[CROSS + k, unit], confounds[row, k]
            for j in range(len(values)):
                cross[j] += confound * values[j]


@kernel
def sum_all_but_one(by_unit: np.ndarray, left_out: np.ndarray, order: np.ndarray, sums: np.ndarray) -> None:
    """Sum the units before and after each left-out one; -1 leaves none out. `order` sorts `left_out`.

    Subtracting a unit from the total instead would leave its rounding error behind: a leak.
    """
    n_units, width = by_unit.shape[1:]
    for channel in range(by_unit.shape[0]):
        running, unit = np.zeros(width), 0
        for index in order:
            while unit < left_out[index]:
                _add(running, by_unit[channel, unit])
                unit += 1
            out = sums[channel, index]
            for j in range(width):
                out[j] = running[j]
        running, unit = np.zeros(width), n_units - 1
        for index in order[::-1]:
            while unit > left_out[index]:
                _add(running, by_unit[channel, unit])
                unit -= 1
            _add(sums[channel, index], running)


@kernel
def _add(total: np.ndarray, values: np.ndarray) -> None:
    for j in range(len(total)):
        total[j] += values[j]


@kernel
def remove_confounds(
    sums: np.ndarray, means: np.ndarray, positive_sums: np.ndarray, inverse: np.ndarray, slopes: np.ndarray
) -> None:
    """Make `sums` those of the residuals, and add each set's regression to the zeroed `slopes`.

    `means` and `positive_sums`, (sets, k), are the confounds' means and their centred positive rows' sums.
    """
    k, width = means.shape[1], sums.shape[2]
    for index in range(sums.shape[1]):
        negative, positive, squares = sums[NEGATIVE, index], sums[POSITIVE, index], sums[SQUARES, index]
        for a in range(k):
            cross, mean = sums[CROSS + a, index], means[index, a]
            for j in range(width):
                cross[j] -= mean * (negative[j] + positive[j])
        for a in range(k):
            slope, own, share = slopes[index, a], sums[CROSS + a, index], positive_sums[index, a]
            for b in range(k):
                cross, factor = sums[CROSS + b, index], inverse[index, a, b]
                for j in range(width):
                    slope[j] += factor * cross[j]
            for j in range(width):
                squares[j] -= slope[j] * own[j]
                positive[j] -= share * slope[j]
                negative[j] += share * slope[j]


@kernel
def _separation(
    negative: float,
    positive: float,
    squares: float,
    magnitude: float,
    per_negative: float,
    per_positive: float,
) -> tuple[float, float]:
    """The difference of class means and the within-class sum of squares, with rounding error as zero."""
    negative_mean, positive_mean = negative * per_negative, positive * per_positive
    difference = positive_mean - negative_mean
    within = squares - negative * negative_mean - positive * positive_mean
    noise = NEGLIGIBLE * magnitude
    flat = not within > noise
    least = noise * (per_negative + per_positive) * (1.0 if flat else NEGLIGIBLE)
    return (difference if difference * difference > least else 0.0), (0.0 if flat else within)


@kernel
def write_scores(
    sums: np.ndarray, magnitude: np.ndarray, counts: np.ndarray, scores: np.ndarray, start: int
) -> None:
    """|d| / sqrt(W) for each set and column: infinite where the classes separate perfectly."""
    for index in range(sums.shape[1]):
        per_negative, per_positive = 1 / counts[index, 0], 1 / counts[index, 1]
        negative, positive, squares = sums[NEGATIVE, index], sums[POSITIVE, index], sums[SQUARES, index]
        size, out = magnitude[index], scores[index, start:]
        for j in range(len(size)):
            difference, within = _separation(
                negative[j], positive[j], squares[j], size[j], per_negative, per_positive
            )
            score = np.sqrt(np.float32(difference * difference / within))
            out[j] = score if score >= 0 else np.float32(CONSTANT)


@kernel
def moments_from_sums(sums: np.ndarray, magnitude: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(3, sets, columns): the mean, d and W."""
    moments = np.empty((3, *magnitude.shape))
    for index in range(sums.shape[1]):
        per_negative, per_positive = 1 / counts[index, 0], 1 / counts[index, 1]
        per_row = 1 / (counts[index, 0] + counts[index, 1])
        negative, positive, squares = sums[NEGATIVE, index], sums[POSITIVE, index], sums[SQUARES, index]
        size, mean, difference, within = (
            magnitude[index],
            moments[0, index],
            moments[1, index],
            moments[2, index],
        )
        for j in range(len(size)):
            mean[j] = (negative[j] + positive[j]) * per_row
        for j in range(len(size)):
            difference[j], within[j] = _separation(
                negative[j], positive[j], squares[j], size[j], per_negative, per_positive
            )
    return moments


@summing_kernel
def paired_dots(weights: np.ndarray, sets: np.ndarray, block: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """weights[sets[i]] . block[rows[i]] for each i."""
    dots = np.empty(len(sets))
    for i in range(len(sets)):
        left, right = weights[sets[i]], block[rows[i]]
        total = 0.0
        for j in range(len(left)):
            total += left[j] * right[j]
        dots[i] = total
    return dots
