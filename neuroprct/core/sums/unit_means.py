"""A cohort whose rows are the means of each unit's rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from neuroprct.core.adjust.confounds import Confounds
from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.design import Design, TwoClasses
from neuroprct.core.folds import Fold, Pool


@dataclass(frozen=True)
class _Means:
    """Stands in for the matrix of means, and makes columns as they are asked for."""

    cohort: Cohort
    cells: sparse.csr_array

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape[0], self.cohort.n_features

    def __getitem__(self, key: tuple[slice, Columns]) -> np.ndarray:
        values = self.cohort.block(key[1])
        if not self.cohort.has_missing:
            return self.cells @ values / self.cells.sum(axis=1)[:, None]
        with np.errstate(invalid="ignore"):
            return self.cells @ np.nan_to_num(values) / (self.cells @ ~np.isnan(values))


def independent_sets(cohort: Cohort, folds: Sequence[Fold]) -> tuple[Pool, np.ndarray]:
    """The pool and the folds' members for a t-test, which must not count a unit's repeats as evidence.

    Repeats of one label are averaged. Where every unit has both labels, the rows are tested as they are.
    """
    pool = Pool.of(cohort, folds)
    members = pool.members(folds)
    counts = Pool(cohort, pool.rows).counts
    if counts.max() == 1 or counts.all():
        return pool, members

    codes, cell = np.unique(
        2 * cohort.design.units[pool.rows] + cohort.design.y[pool.rows], return_inverse=True
    )
    cells = sparse.csr_array((np.ones(len(cell)), (cell, pool.rows)), shape=(len(codes), cohort.n_rows))
    confounds = cohort.design.confounds
    if confounds is not None:
        confounds = Confounds(cells @ confounds.values / cells.sum(axis=1)[:, None], confounds.category)
    rows = np.arange(len(codes))
    means = Cohort(
        _Means(cohort, cells),
        Design(TwoClasses(codes % 2 == 1), codes // 2, rows, confounds),
        cohort.has_missing,
    )
    unit_of_mean = np.empty(len(codes), int)
    unit_of_mean[cell] = pool.units[pool.place[pool.rows]]
    return Pool(means, rows, unit_of_mean), members
