"""Products of the cohort's rows with each other, a block of columns at a time."""

import numpy as np

from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.run import Run

GRAM_CELLS = 2**17


def gram_matrix(
    cohort: Cohort,
    columns: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray | None,
    run: Run,
    precision: type = np.float64,
) -> np.ndarray:
    """(n, n) inner products of (row[columns] - centre) * scale. A missing cell counts as the centre.

    Each block is centred in float64, multiplied in `precision`, and added up in float64.
    """

    def product(block: tuple[slice, Columns]) -> np.ndarray:
        values = cohort.block(block[1])
        values -= centre[block[0]]
        if scale is not None:
            values *= scale[block[0]].astype(np.float64)
        if cohort.has_missing:
            values[np.isnan(values)] = 0
        values = values.astype(precision, copy=False)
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
