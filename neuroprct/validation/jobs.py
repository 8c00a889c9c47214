"""From the folds that users asked for to the distinct fits that they need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from neuroprct.core.design import Design
from neuroprct.core.design.balance import (
    balanced_subsets,
    match_units,
    subsets_like_the_true_ones,
    subsets_needed,
)
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run


class Jobs:
    """The distinct fits, or *jobs*, that some folds need.

    A fold of unequal classes needs one for each balanced subset. Folds that train on the same rows, as two
    matched units' folds do, share one, which tests the rows of both.

    Parameters
    ----------
    design : Design
    folds : sequence of Fold
    balance : bool
        Whether every job must train on equal classes.
    run : Run

    Attributes
    ----------
    by_pool : list of list of Fold
        The jobs, grouped by their pool.
    of_fold : list of list of Fold
        Each fold's jobs.
    """

    def __init__(self, design: Design, folds: Sequence[Fold], balance: bool, run: Run) -> None:
        self.by_pool: list[list[Fold]] = []
        self._pool_numbers: dict[bytes, int] = {}
        self._job_numbers: dict[tuple[int, bytes], int] = {}

        leaves_one_out = any(len(fold.withheld) for fold in folds)
        subsets_of_pool: dict[tuple[bytes, bool], list[_BalancedPool]] = {}
        places = []
        for fold in folds:
            tested = len(fold.test) > 0
            key = fold.pool.tobytes(), tested
            if balance and key not in subsets_of_pool:
                subsets_of_pool[key] = _BalancedPool.draw(design, fold.pool, tested, leaves_one_out, run)
            jobs = [subset.restrict(fold) for subset in subsets_of_pool[key]] if balance else [fold]
            places.append([self._add(job) for job in jobs])
        # A job is complete only once every fold that shares it has added its test rows.
        self.of_fold = [[self.by_pool[pool][job] for pool, job in own] for own in places]

    @property
    def fewest_rows(self) -> int:
        """The size of the smallest training set."""
        return min(len(job.pool) - len(job.withheld) for jobs in self.by_pool for job in jobs)

    @property
    def matched(self) -> bool:
        """Whether held-out units take their matches with them."""
        return any(jobs[0].matching is not None for jobs in self.by_pool)

    def _add(self, job: Fold) -> tuple[int, int]:
        pool_number = self._pool_numbers.setdefault(job.pool.tobytes(), len(self.by_pool))
        if pool_number == len(self.by_pool):
            self.by_pool.append([])
        jobs = self.by_pool[pool_number]
        job_number = self._job_numbers.setdefault((pool_number, job.withheld.tobytes()), len(jobs))
        if job_number == len(jobs):
            jobs.append(job)
        else:
            twin = jobs[job_number]
            jobs[job_number] = replace(
                job, test=np.union1d(job.test, twin.test), final=job.final or twin.final
            )
        return pool_number, job_number


@dataclass(frozen=True)
class _BalancedPool:
    """Rows of equal classes, as numbers and as a mask, and their matched sets."""

    rows: np.ndarray
    inside: np.ndarray
    matching: np.ndarray | None
    n_subsets: int

    @classmethod
    def draw(
        cls, design: Design, pool: np.ndarray, tested: bool, matched: bool, run: Run
    ) -> list[_BalancedPool]:
        masks = None if tested else subsets_like_the_true_ones(design, run)
        if masks is None:
            count = subsets_needed(design, pool, tested=tested)
            masks = balanced_subsets(design, pool, count, run) if count else [design.mask(pool)]
        pools = []
        for inside in masks:
            rows = np.flatnonzero(inside)
            pools.append(cls(rows, inside, match_units(design, rows, run) if matched else None, len(masks)))
        return pools

    def restrict(self, fold: Fold) -> Fold:
        """The fold, training only on these rows, and without the matched set of its held-out unit."""
        withheld = fold.withheld[self.inside[fold.withheld]]
        if self.matching is not None and len(withheld):
            withheld = self.rows[self.matching[self.rows] == self.matching[withheld[0]]]
        return Fold(self.rows, fold.test, withheld, fold.final, self.matching, self.n_subsets)
