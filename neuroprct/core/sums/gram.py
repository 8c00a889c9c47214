"""Products of the cohort's rows with each other, a block of columns at a time."""

from collections.abc import Callable

import numpy as np

from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.run import Run

GRAM_CELLS = 2**17
"""The fewest cells in a block, so that small cohorts do not spend their time calling BLAS."""


def without_overflow(compute: Callable[[type], np.ndarray], precision: type) -> np.ndarray:
    """`compute(precision)`, or again in float64 if a wild row has overflowed float32."""
    if precision is np.float32:
        with np.errstate(over="ignore", invalid="ignore"):
            result = compute(precision)
        if np.isfinite(result).all():
            return result
    return compute(np.float64)


def scaled_block(
    cohort: Cohort, columns: Columns, centre: np.ndarray, scale: np.ndarray, precision: type = np.float64
) -> np.ndarray:
    """(row[columns] - centre) * scale for every row, up to a shift. A missing cell counts as the centre."""
    stored = cohort.stored(columns)
    exact = np.result_type(stored, precision)
    rounded = centre.astype(exact)
    values = np.subtract(stored, rounded, order="C")
    if cohort.has_missing:  # where the mean dwarfs the SD, its rounding would be a visibly different fill
        np.copyto(values, (centre - rounded).astype(exact), where=np.isnan(values))
    values *= scale.astype(exact)
    return values.astype(precision, copy=False)


def gram_matrix(
    cohort: Cohort,
    columns: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    run: Run,
    precision: type = np.float64,
) -> np.ndarray:
    """(n, n) inner products of `scaled_block`. Blocks are multiplied in `precision`, and added in float64."""

    def product(block: tuple[slice, Columns]) -> np.ndarray:
        place, columns = block

        def compute(precision: type) -> np.ndarray:
            values = scaled_block(cohort, columns, centre[place], scale[place], precision)
            return values @ values.T

        return without_overflow(compute, precision)

    gram = np.zeros((cohort.n_rows, cohort.n_rows))
    for part in run.map(product, cohort.blocks(columns, max(2 * cohort.n_rows, GRAM_CELLS // cohort.n_rows))):
        gram += part
    return gram


def combine_rows(cohort: Cohort, coefficients: np.ndarray, run: Run) -> np.ndarray:
    """coefficients @ matrix. A missing cell counts as its column's mean."""

    def combine(block: tuple[slice, Columns]) -> np.ndarray:
        values = cohort.block(block[1])
        if cohort.has_missing:
            missing = np.isnan(values)
            means = np.nansum(values, axis=0) / np.maximum(len(values) - missing.sum(axis=0), 1)
            values = np.where(missing, means, values)
        return coefficients @ values

    return np.concatenate(list(run.map(combine, cohort.blocks())), axis=-1)
