"""The rows of a t-test, which must not count a unit's repeats as evidence, and must respect pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from neuroprct.core.adjust.confounds import Confounds
from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.compiled import kernel
from neuroprct.core.design import TWO_CLASSES, Design, Number
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.sums.kernels import flattened


@dataclass(frozen=True)
class _Means:
    """Stands in for a matrix of means, and makes its columns as they are asked for.

    `cells` is (n_means, n_rows), with 1 at the rows of each mean. If the means are `paired`, the first half
    are negative and the second half positive, unit for unit, and each is counted from its unit's midpoint.
    """

    cohort: Cohort
    cells: sparse.csr_array
    paired: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape[0], self.cohort.n_features

    def __getitem__(self, key: tuple[slice, Columns]) -> np.ndarray:
        block = self.cohort.stored(key[1])
        values, row_step = flattened(block)
        means = _cell_means(values, row_step, block.shape[1], self.cells.indices, self.cells.indptr)
        if self.paired:
            _count_from_midpoints(means)
        return means


@kernel
def _cell_means(
    values: np.ndarray, row_step: int, width: int, rows: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """For each k, the mean of the rows[starts[k] : starts[k + 1]] of `values`, without missing values.

    `values` and `row_step` come from `flattened`.
    """
    means = np.empty((len(starts) - 1, width))
    n_present = np.empty(width)
    for cell in range(len(means)):
        mean = means[cell]
        own_rows = rows[starts[cell] : starts[cell + 1]]
        if len(own_rows) == 1:
            own_values = values[own_rows[0] * row_step :]
            for j in range(width):
                mean[j] = own_values[j]
            continue
        for j in range(width):
            mean[j] = n_present[j] = 0.0
        for row in own_rows:
            own_values = values[row * row_step :]
            for j in range(width):
                is_present = not np.isnan(own_values[j])
                mean[j] += own_values[j] if is_present else 0.0
                n_present[j] += is_present
        for j in range(width):
            mean[j] /= n_present[j]
    return means


@kernel
def _count_from_midpoints(means: np.ndarray) -> None:
    """Replace each unit's negative and positive mean by -d / 2 and d / 2, where d is their difference."""
    n_units = len(means) // 2
    for unit in range(n_units):
        negative = means[unit]
        positive = means[n_units + unit]
        for j in range(len(negative)):
            difference = positive[j] - negative[j]
            # Means of equal values can differ in their last digit, which a t-test would take for an effect.
            half = 0.0 if abs(difference) <= 1e-14 * abs(negative[j]) else difference / 2
            positive[j] = half
            negative[j] = -half


def t_test_sets(cohort: Cohort, folds: Sequence[Fold]) -> tuple[Pool, np.ndarray]:
    """The sets of rows on which `RowSets` gives each fold's t-test.

    A unit's repeats of one label or value are averaged. In a paired design of two classes, each unit with
    both labels becomes the two rows -d / 2 and d / 2, where d is its difference. Their two-sample statistic
    is that of the paired test, with the degrees of freedom of the units rather than the rows.

    Parameters
    ----------
    cohort : Cohort
    folds : sequence of Fold
        They share a pool.

    Returns
    -------
    pool : Pool
    members : ndarray of bool, of shape (n_folds, n_pool_units)
    """
    design = cohort.design
    pool = Pool.of(cohort, folds)
    counts = design.count_classes(pool.rows)
    paired = design.target.kind == TWO_CLASSES and design.is_paired(counts)
    if counts.max() == 1 and not paired:
        return pool, pool.members(folds)

    has_both = counts.min(axis=1) > 0
    rows = pool.rows[has_both[design.units[pool.rows]]] if paired else pool.rows
    # A cell is one unit's rows of one label. Negative cells come first, and both halves follow the units.
    label_numbers = np.unique(design.y[rows], return_inverse=True)[1]
    # A number that hardly varies within units, such as the age at repeated scans, is averaged with the rows.
    averages_target = isinstance(design.target, Number) and not design.compares_within_units
    if averages_target:
        label_numbers[:] = 0
    _, first_rows, cell_of_row = np.unique(
        design.units[rows] + design.n_units * label_numbers, return_index=True, return_inverse=True
    )
    first_rows = rows[first_rows]
    n_cells = len(first_rows)
    cells = sparse.csr_array((np.ones(len(rows)), (cell_of_row, rows)), shape=(n_cells, design.n_rows))

    confounds = design.confounds
    if confounds is not None:
        rows_of_cells = np.split(cells.indices, cells.indptr[1:-1])
        if paired:
            halves = confounds.differences(rows_of_cells[n_cells // 2 :], rows_of_cells[: n_cells // 2]) / 2
            # A difference of two levels is a number, and no longer a level.
            confounds = Confounds.of_numbers(np.vstack([-halves, halves]))
        else:
            confounds = confounds.means(rows_of_cells)

    # The means' units are the pool's, which may be matched sets.
    units = pool.units[pool.place[first_rows]]
    target = design.target.take(first_rows)
    if averages_target:
        target = Number(cells @ design.y / np.diff(cells.indptr), target.classes)
    means_design = Design(
        target,
        units,
        np.argsort(units, kind="stable"),
        confounds,
        holds_differences=paired,
        evidence_factor=design.evidence_factor,
    )
    means = Cohort(_Means(cohort, cells, paired), means_design, cohort.has_missing)
    means_pool = Pool(means, np.arange(n_cells))
    place_in_pool = np.empty(len(means_pool.units), int)
    place_in_pool[means_pool.place] = pool.place[first_rows]
    return means_pool, pool.members(folds)[:, place_in_pool]
