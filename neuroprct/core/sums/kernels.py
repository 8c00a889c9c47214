"""The compiled loops under `row_sets`: from the stored values to each set's moments or scores.

They go through the columns in *strips* of `LANES`, and finish one strip before they read the next, so that
its sums never leave the processor's cache. Each statement on lanes stands for that many columns.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from neuroprct.core.adjust.confounds import NEGLIGIBLE
from neuroprct.core.compiled import inlined, kernel, summing_kernel
from neuroprct.core.sums.lanes import (
    LANES,
    aligned_zeros,
    float32_root,
    load,
    multiply_add,
    prefetch,
    store,
    store_in_row,
    where,
    zeros,
)
from neuroprct.core.sums.set_sums import CROSS, NEGATIVE, POSITIVE, SQUARES, SetSums, add_up, table_length

CONSTANT = -1.0
"""The score of a feature that does not vary, below every threshold."""

AHEAD = 2 * LANES
"""Columns are asked for this far ahead. The processor cannot foresee reads from so many rows."""


def flattened(block: np.ndarray) -> tuple[np.ndarray, int]:
    """A matrix in a form that kernels are compiled for once, whatever its layout. Copied only if need be.

    Returns
    -------
    cells : read-only 1-D ndarray of float32 or float64
        The cell of a row and a column is cells[row * row_step + column].
    row_step : int
    """
    if block.dtype != np.float32 and block.dtype != np.float64:
        block = block.astype(np.result_type(block, np.float32), order="C")
    row_bytes, column_bytes = block.strides
    if column_bytes != block.itemsize or row_bytes < 0 or row_bytes % block.itemsize:
        block = block.copy(order="C")
    n_rows, n_columns = block.shape
    if block.flags.c_contiguous:
        cells = block.reshape(-1).view()
        cells.flags.writeable = False
        return cells, n_columns
    row_step = row_bytes // block.itemsize
    n_cells = (n_rows - 1) * row_step + n_columns
    return as_strided(block, (n_cells,), (block.itemsize,), writeable=False), row_step


class StoredBlock(NamedTuple):
    """Some columns of every row, where they lie in memory.

    Attributes
    ----------
    cells, row_step
        See `flattened`.
    centre : ndarray of shape (n_columns,)
        A typical value of each column, which is subtracted first.
    has_missing : bool
    """

    cells: np.ndarray
    row_step: int
    centre: np.ndarray
    has_missing: bool


class SetTerms(NamedTuple):
    """What the kernels need to know of each set.

    Let C be a set's centred confounds, and R its upper triangular `whitener`, so that the columns of C R' are
    orthonormal.

    Attributes
    ----------
    size : ndarray of shape (n_sets,)
        n, the number of rows.
    per_row : ndarray of shape (n_sets, 2)
        1 / the number of negative rows, and of positive rows.
    whitener : ndarray of shape (n_sets, n_confounds, n_confounds)
    confound_means, positive_confounds : ndarray of shape (n_sets, n_confounds)
        R times the confounds' means, and R times the sum of C's positive rows.
    further_confounds : ndarray of shape (n_sets, n_further, n_confounds)
        The same for the rows of each further class. Their channels follow those of the confounds.
    further_counts, standardising : ndarray
        See `Contrasts`.
    """

    size: np.ndarray
    per_row: np.ndarray
    whitener: np.ndarray
    confound_means: np.ndarray
    positive_confounds: np.ndarray
    further_confounds: np.ndarray
    further_counts: np.ndarray
    standardising: np.ndarray


@kernel
def write_statistics(
    block: StoredBlock, plan: SetSums, terms: SetTerms, scores: np.ndarray, start: int, moments: np.ndarray
) -> None:
    """Write each set's scores of a block's columns, or its moments, whichever array is not empty.

    Parameters
    ----------
    block : StoredBlock
    plan : SetSums
    terms : SetTerms
    scores : float32 ndarray of shape (n_sets, n_features)
        Receives |d| / sqrt(W), from column `start` on. That is infinite for perfect separation.
    start : int
    moments : ndarray of shape (n_channels * n_sets, n_columns)
        Receives every set's mean, then d, then W, then each coordinate u of `_remove_confounds`, and then the
        sums of the further classes. This W is that of the two sides alone.
    """
    n_channels, n_rows = plan.weights.shape
    n_sets = len(terms.size)
    values = aligned_zeros(n_rows)
    missing = aligned_zeros(n_rows * block.has_missing)
    table = aligned_zeros(table_length(plan))
    sums = aligned_zeros(n_channels * n_sets).reshape(n_channels, n_sets, LANES)
    gaps = aligned_zeros(n_channels * n_sets).reshape(n_channels, n_sets, LANES) if len(missing) else sums
    has_confounds = terms.whitener.shape[1] > 0
    raw_squares = aligned_zeros(n_sets) if has_confounds else sums[SQUARES]

    for column in range(0, len(block.centre), LANES):
        _read_strip(block, column, values, missing)
        add_up(values, plan, table, sums)
        if block.has_missing:
            add_up(missing, plan, table, gaps)
            _fill_missing(sums, gaps, terms.size)
        if has_confounds:
            _remove_confounds(sums, terms, raw_squares)
        _number_to_sides(sums, terms.standardising)
        if len(scores):
            _write_scores(sums, raw_squares, terms.per_row, terms.further_counts, scores, start + column)
        else:
            _write_moments(sums, raw_squares, terms.per_row, terms.size, moments, column)


@inlined
def _read_strip(block: StoredBlock, column: int, values: np.ndarray, missing: np.ndarray) -> None:
    """Write the centred `values`, with 0 at missing cells, and the 0/1 indicators of those cells."""
    cells, row_step, centre, _ = block
    n_columns = len(centre) - column
    if n_columns >= LANES:
        for row in range(len(values)):
            cell = row * row_step + column
            prefetch(cells, cell + AHEAD)
            store(values, row, load(cells, cell) - load(centre, column))
    else:
        for row in range(len(values)):
            for j in range(n_columns):
                values[row, j] = cells[row * row_step + column + j] - centre[column + j]
    for row in range(len(missing)):
        value = load(values, row)
        is_present = value == value  # only NaN differs from itself
        store(missing, row, where(is_present, 0.0, 1.0))
        store(values, row, where(is_present, value, 0.0))


@kernel
def _fill_missing(sums: np.ndarray, gaps: np.ndarray, size: np.ndarray) -> None:
    """Make `sums` what they would be if each set had filled the missing cells with its mean.

    `gaps` are the same channels of the 0/1 indicators. They say how often a fill counts in each sum.
    """
    for index in range(len(size)):
        n_present = size[index] - load(gaps, (SQUARES, index))
        total = load(sums, (NEGATIVE, index)) + load(sums, (POSITIVE, index))
        fill = total / where(n_present > 1, n_present, 1)
        for channel in range(len(sums)):
            filled = load(gaps, (channel, index)) * fill
            if channel == SQUARES:
                filled *= fill
            store(sums, (channel, index), load(sums, (channel, index)) + filled)


@kernel
def _remove_confounds(sums: np.ndarray, terms: SetTerms, raw_squares: np.ndarray) -> None:
    """Make `sums` those of the residuals from each set's regression on the confounds.

    With C and R as in `SetTerms`, a feature x has the coordinates u = R C'x. Its residual has lost |u|^2 of
    its sum of squares, and u . (R C'1) of its sum over any rows that 1 marks. The confounds' channels end as
    u, and `raw_squares` as the sums of squares before, which set the rounding error.
    """
    _, _, whitener, confound_means, positive_confounds, further_confounds, _, _ = terms
    n_sets, n_confounds = confound_means.shape
    for index in range(n_sets):
        negative = load(sums, (NEGATIVE, index))
        positive = load(sums, (POSITIVE, index))
        squares = load(sums, (SQUARES, index))
        store(raw_squares, index, squares)
        total = negative + positive
        for a in range(n_confounds):
            # The channels hold products with uncentred confounds, which exceed C'x by mean * total.
            coordinate = total * -confound_means[index, a]
            for b in range(a, n_confounds):
                factor = whitener[index, a, np.uint64(b)]
                coordinate = multiply_add(factor, load(sums, (CROSS + b, index)), coordinate)
            # R is triangular, so no later coordinate needs this confound's channel.
            store(sums, (CROSS + a, index), coordinate)
            squares -= coordinate * coordinate
            explained = coordinate * positive_confounds[index, a]
            positive -= explained
            negative += explained  # centred confounds sum to zero over both classes
        store(sums, (NEGATIVE, index), negative)
        store(sums, (POSITIVE, index), positive)
        store(sums, (SQUARES, index), squares)
        for further in range(further_confounds.shape[1]):
            channel = CROSS + n_confounds + further
            own = load(sums, (channel, index))
            for a in range(n_confounds):
                own -= load(sums, (CROSS + a, index)) * further_confounds[index, further, a]
            store(sums, (channel, index), own)


@inlined
def _number_to_sides(sums: np.ndarray, standardising: np.ndarray) -> None:
    """Turn the sum of x y into the sums of two equal classes, one SD below and above the mean of y."""
    for index in range(len(standardising)):
        products = load(sums, (POSITIVE, index))
        total = load(sums, (NEGATIVE, index)) + products
        half_gap = (products - total * standardising[index, 0]) * standardising[index, 1]
        store(sums, (NEGATIVE, index), total * 0.5 - half_gap)
        store(sums, (POSITIVE, index), total * 0.5 + half_gap)


@inlined
def separation(
    negative_sum: Any,
    positive_sum: Any,
    squares: Any,
    raw_squares: Any,
    per_negative: float,
    per_positive: float,
) -> tuple[Any, Any]:
    """The difference of class means, d, and the within-class sum of squares, W. Rounding error counts as 0.

    The sums are lanes or plain numbers. `per_negative` and `per_positive` are 1 / the classes' sizes.
    """
    negative_mean = negative_sum * per_negative
    positive_mean = positive_sum * per_positive
    difference = positive_mean - negative_mean
    within = squares - negative_sum * negative_mean - positive_sum * positive_mean

    rounding = NEGLIGIBLE * raw_squares
    has_spread = within > rounding
    # Without spread, any d would separate the classes perfectly, so d must then be clear of rounding too.
    least_squared_difference = rounding * (per_negative + per_positive) * where(has_spread, NEGLIGIBLE, 1.0)
    differs = difference * difference > least_squared_difference
    return where(differs, difference, 0.0), where(has_spread, within, 0.0)


@inlined
def _separation_of_set(
    sums: np.ndarray, raw_squares: np.ndarray, per_row: np.ndarray, index: int
) -> tuple[Any, Any]:
    negative = load(sums, (NEGATIVE, index))
    positive = load(sums, (POSITIVE, index))
    squares = load(sums, (SQUARES, index))
    raw = load(raw_squares, index)
    return separation(negative, positive, squares, raw, per_row[index, 0], per_row[index, 1])


@inlined
def _between_further_classes(sums: np.ndarray, index: int, n_rest: float, further_counts: np.ndarray) -> Any:
    """The sum of squares between the classes of the negative side, each against those that are left."""
    n_further = further_counts.shape[1]
    rest = load(sums, (NEGATIVE, index))
    between = zeros()
    for further in range(n_further):
        own = load(sums, (len(sums) - n_further + further, index))
        n_own = further_counts[index, further]
        rest -= own
        n_rest -= n_own
        difference = own * (1 / n_own) - rest * (1 / n_rest)
        between += difference * difference * (n_own * n_rest / (n_own + n_rest))
    return between


@kernel
def _write_scores(
    sums: np.ndarray,
    raw_squares: np.ndarray,
    per_row: np.ndarray,
    further_counts: np.ndarray,
    scores: np.ndarray,
    column: int,
) -> None:
    for index in range(len(per_row)):
        difference, within = _separation_of_set(sums, raw_squares, per_row, index)
        explained = difference * difference  # the sum of squares between the sides, over h
        if further_counts.shape[1]:
            between = _between_further_classes(sums, index, 1 / per_row[index, 0], further_counts)
            rounding = NEGLIGIBLE * load(raw_squares, index)
            within = where(within - between > rounding, within - between, 0.0)
            explained += where(between > rounding, between, 0.0) * (per_row[index, 0] + per_row[index, 1])
        squared_score = explained / within
        score = where(squared_score >= 0, float32_root(squared_score), CONSTANT)  # 0 / 0 is NaN
        prefetch(scores, (index, column + AHEAD))
        store_in_row(scores, index, column, score)


@kernel
def _write_moments(
    sums: np.ndarray,
    raw_squares: np.ndarray,
    per_row: np.ndarray,
    size: np.ndarray,
    moments: np.ndarray,
    column: int,
) -> None:
    n_sets = len(size)
    for index in range(n_sets):
        total = load(sums, (NEGATIVE, index)) + load(sums, (POSITIVE, index))
        difference, within = _separation_of_set(sums, raw_squares, per_row, index)
        store_in_row(moments, index, column, total * (1 / size[index]))
        store_in_row(moments, n_sets + index, column, difference)
        store_in_row(moments, 2 * n_sets + index, column, within)
        for channel in range(CROSS, len(sums)):
            store_in_row(moments, channel * n_sets + index, column, load(sums, (channel, index)))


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
