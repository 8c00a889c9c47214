"""Products of the cohort's rows with each other, a block of columns at a time."""

import numpy as np

from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.run import Run

GRAM_CELLS = 2**17


def scaled_block(
    cohort: Cohort, columns: Columns, centre: np.ndarray, scale: np.ndarray, precision: type = np.float64
) -> np.ndarray:
    """(row[columns] - centre) * scale for every row. A missing cell counts as the centre."""
    stored = cohort.stored(columns)
    exact = np.result_type(stored, precision)
    values = np.subtract(stored, centre.astype(exact), order="C")
    values *= scale.astype(exact)
    if cohort.has_missing:
        values[np.isnan(values)] = 0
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
        values = scaled_block(cohort, columns, centre[place], scale[place], precision)
        return values @ values.T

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
