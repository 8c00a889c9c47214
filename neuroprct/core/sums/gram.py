"""Products of the cohort's rows with each other, a block of columns at a time."""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.compiled import kernel
from neuroprct.core.run import Run
from neuroprct.core.sums.kernels import flattened
from neuroprct.core.sums.lanes import CACHE_LINE, aligned, prefetch
from neuroprct.core.sums.small_products import add_row_products

GRAM_CELLS = 2**19
"""The fewest cells in a block, so that small cohorts do not spend their time in Python."""
RUN_BYTES = 2048
"""So much of each row is scaled at a time, and multiplied while it is still in the processor's cache."""
ROWS_AHEAD = 8
"""Rows are asked for this early. The processor cannot foresee the jump from one row's run to the next."""
TILE = 1000
"""The Gram matrix of over twice as many rows is summed by BLAS, in square tiles of this size."""


def without_overflow(compute: Callable[[type], np.ndarray], precision: type) -> np.ndarray:
    """`compute(precision)`, or `compute(np.float64)` if an outlying row has overflowed float32."""
    if precision is np.float32:
        with np.errstate(over="ignore", invalid="ignore"):
            result = compute(precision)
        if np.isfinite(result).all():
            return result
    return compute(np.float64)


def scaled_block(
    cohort: Cohort, columns: Columns, centre: np.ndarray, scale: np.ndarray, precision: type = np.float64
) -> np.ndarray:
    """(row[columns] - centre) * scale for every row. A missing cell counts as the centre.

    The centre is first rounded to the working precision. That shifts all rows alike, so callers must
    still centre the result, or the Gram matrix made from it.

    Parameters
    ----------
    cohort : Cohort
    columns : slice or (k,) int
    centre, scale : (k,) float
    precision : np.float32 or np.float64

    Returns
    -------
    (n_rows, k) array of `precision`
    """
    cells, row_step = flattened(cohort.stored(columns))
    values: np.ndarray = np.empty((cohort.n_rows, len(scale)), precision)
    _write_scaled(cells, row_step, *_rounded(centre, scale, cells, precision), values)
    return values


def _rounded(
    centre: np.ndarray, scale: np.ndarray, cells: np.ndarray, precision: type
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, a missing cell's deviation from it, and the scale, as `_write_scaled` takes them."""
    # Subtract in a type that holds the stored values, so that a large offset costs no digits.
    exact = np.result_type(cells, precision)
    rounded = centre.astype(exact)
    # Where the mean dwarfs the SD, its rounding would be a visibly different fill.
    return rounded, (centre - rounded).astype(exact), scale.astype(exact)


@kernel
def _write_scaled(
    cells: np.ndarray, row_step: int, centre: np.ndarray, fill: np.ndarray, scale: np.ndarray, out: np.ndarray
) -> None:
    """Fill the first len(scale) columns of `out`."""
    for row in range(len(out)):
        stored = cells[row * row_step :]
        scaled = out[row]
        for j in range(0, len(scale), CACHE_LINE // cells.itemsize):
            prefetch(stored, ROWS_AHEAD * row_step + j)
        for j in range(len(scale)):
            deviation = stored[j] - centre[j]
            scaled[j] = (fill[j] if np.isnan(deviation) else deviation) * scale[j]


def gram_matrix(
    cohort: Cohort,
    columns: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    run: Run,
    precision: type = np.float64,
) -> np.ndarray:
    """The inner products of the rows of `scaled_block`, summed over blocks of columns.

    Parameters
    ----------
    cohort : Cohort
    columns : (k,) int
    centre, scale : (k,) float
    run : Run
    precision : np.float32 or np.float64
        Of the multiplications. Sums over more than a few thousand columns are always float64.

    Returns
    -------
    (n_rows, n_rows) float64
    """
    if cohort.n_rows > 2 * TILE:
        return without_overflow(partial(_gram_by_tiles, cohort, columns, centre, scale, run), precision)

    n_rows = cohort.n_rows
    n_padded_rows = n_rows + -n_rows % 4

    def product(block: tuple[slice, Columns]) -> np.ndarray:
        place, columns = block
        cells, row_step = flattened(cohort.stored(columns))

        def compute(precision: type) -> np.ndarray:
            # Rows that are a power of two apart would compete for the same places in the cache.
            width = (RUN_BYTES + CACHE_LINE) // np.dtype(precision).itemsize
            room = aligned(n_padded_rows * width, precision).reshape(n_padded_rows, width)
            terms = _rounded(centre[place], scale[place], cells, precision)
            return _lower_gram(cells, row_step, n_rows, *terms, room)

        return without_overflow(compute, precision)

    lower = np.zeros((n_padded_rows, n_padded_rows))
    for term in run.map(product, cohort.blocks(columns, max(2 * n_rows, GRAM_CELLS // n_rows))):
        lower += term
    lower = lower[:n_rows, :n_rows]
    return np.where(np.tri(n_rows, dtype=bool), lower, lower.T)


@kernel
def _lower_gram(
    cells: np.ndarray,
    row_step: int,
    n_rows: int,
    centre: np.ndarray,
    fill: np.ndarray,
    scale: np.ndarray,
    room: np.ndarray,
) -> np.ndarray:
    """One block's term of `gram_matrix`, on and below the diagonal. `room` holds a run of each row."""
    lower = np.zeros((len(room), len(room)))
    room[n_rows:] = 0
    width = RUN_BYTES // room.itemsize
    for start in range(0, len(scale), width):
        stop = min(start + width, len(scale))
        scaled = room[:n_rows]
        _write_scaled(
            cells[start:], row_step, centre[start:stop], fill[start:stop], scale[start:stop], scaled
        )
        add_row_products(lower, room, stop - start)
    return lower


def _gram_by_tiles(
    cohort: Cohort, columns: np.ndarray, centre: np.ndarray, scale: np.ndarray, run: Run, precision: type
) -> np.ndarray:
    """`gram_matrix` for many rows. The threads share each block, so none needs an n x n term of its own."""
    gram = np.zeros((cohort.n_rows, cohort.n_rows))
    strips = [slice(start, start + TILE) for start in range(0, cohort.n_rows, TILE)]
    upper_tiles = list(combinations_with_replacement(strips, 2))

    def add(values: np.ndarray, tile: tuple[slice, slice]) -> None:
        with np.errstate(over="ignore", invalid="ignore"):  # each thread has its own setting
            gram[tile] += values[tile[0]] @ values[tile[1]].T

    for (place, block), step in run.in_turn(cohort.blocks(columns, 2 * TILE)):
        values = scaled_block(cohort, block, centre[place], scale[place], precision)
        step.each(partial(add, values), upper_tiles)
    for first, second in upper_tiles:
        if first != second:
            gram[second, first] = gram[first, second].T
    return gram


def combine_rows(
    cohort: Cohort, coefficients: np.ndarray, run: Run, train: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Weighted sums of the cohort's rows.

    Parameters
    ----------
    cohort : Cohort
    coefficients : (n_rows,) or (k, n_rows) float
    run : Run
    train : int array, optional
        A missing cell counts as its column's mean over these rows; by default, over all.

    Returns
    -------
    (n_features,) or (k, n_features) float
        coefficients @ matrix.
    """

    def combine(block: tuple[slice, Columns]) -> np.ndarray:
        _, columns = block
        values = cohort.block(columns)
        sums = coefficients @ values
        # A missing cell makes its column's sums NaN, so only those columns are filled and summed again.
        incomplete = np.flatnonzero(np.isnan(np.atleast_2d(sums)).any(axis=0))
        if len(incomplete):
            values = values.take(incomplete, axis=1)
            missing = np.isnan(values)
            np.copyto(values, 0, where=missing)
            n_present = np.count_nonzero(~missing[train], axis=0)
            np.copyto(values, values[train].sum(axis=0) / np.maximum(n_present, 1), where=missing)
            sums[..., incomplete] = coefficients @ values
        return sums

    return np.concatenate(
        list(run.map(combine, cohort.blocks(width=max(64, GRAM_CELLS // cohort.n_rows)))), axis=-1
    )
