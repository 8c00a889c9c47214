"""Folds, and the pools of rows whose sums they share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from neuroprct.core.cohort import Cohort


@dataclass(frozen=True, eq=False)
class Fold:
    """Sorted row numbers to train on and to test.

    `pool` is `train`, or `train` and one more unit. Folds with one pool share half-samples and sums,
    each taking only those that its own training rows made. A `final` fold also yields its model.

    A `matching` numbers the matched set of each row of the cohort. The pool then treats each set as one unit.
    """

    train: np.ndarray
    test: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    pool: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    final: bool = False
    matching: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not len(self.pool):
            object.__setattr__(self, "pool", self.train)

    @classmethod
    def whole(cls, cohort: Cohort) -> Fold:
        """The final model's fold: every row trains."""
        return cls(np.arange(cohort.n_rows), final=True)


class Pool:
    """The units that some rows of a cohort make up.

    Attributes
    ----------
    units : those with negative rows only, then those with both labels, then the positive ones.
    strata : 0, 1 or 2 for each of `units`, in that sense.
    counts : (units, 2) negative and positive rows.
    place : for each row of the cohort, its unit's index in `units`; -1 outside the pool.
    references : rows of three different units. Their median is a centre for sums of squares that lies
        among the data however far away any one unit is, which the mean does not.
    """

    def __init__(self, cohort: Cohort, rows: np.ndarray, matching: np.ndarray | None = None) -> None:
        self.cohort, self.rows = cohort, rows
        unit_of_row = cohort.design.units if matching is None else matching
        counts = cohort.design.count_classes(rows, unit_of_row)
        present = np.flatnonzero(counts.any(axis=1))
        strata = cohort.design.strata(counts[present])
        order = np.argsort(strata, kind="stable")
        self.units, self.strata = present[order], strata[order]
        self.counts = counts[self.units]

        places = np.full(len(counts), -1)
        places[self.units] = np.arange(len(self.units))
        self.place = np.where(cohort.design.mask(rows), places[unit_of_row], -1)

        ordered = cohort.design.row_order[self.place[cohort.design.row_order] >= 0]
        firsts = ordered[np.searchsorted(cohort.design.units[ordered], present[:3])]
        self.references = firsts[np.arange(3) % len(firsts)]

    @classmethod
    def of(cls, cohort: Cohort, folds: Sequence[Fold]) -> Pool:
        """The pool that some folds share."""
        return cls(cohort, folds[0].pool, folds[0].matching)

    def members(self, folds: Sequence[Fold]) -> np.ndarray:
        """(folds, units): True where a fold trains on a unit."""
        members = np.zeros((len(folds), len(self.units)), bool)
        for row, fold in zip(members, folds, strict=True):
            row[self.place[fold.train]] = True
        return members

    def deal(self, lots: np.ndarray, n_parts: int) -> np.ndarray:
        """Each cohort row's stratified part, from a lot for each of `units`. Read only the pool's rows."""
        return (np.lexsort((lots, self.strata)).argsort() % n_parts)[self.place]

    def inside(self, members: np.ndarray) -> np.ndarray:
        """From (sets, units) to (sets, rows of the cohort)."""
        return members[:, self.place] & (self.place >= 0)

    def centre(self, block: np.ndarray) -> np.ndarray:
        """A typical value of each column of `block`, which has every row of the cohort."""
        first, second, third = block[self.references]
        centre = np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
        if self.cohort.has_missing and (gaps := np.isnan(centre)).any():
            ordered = np.sort(block[self.rows][:, gaps], axis=0)
            middle = np.count_nonzero(~np.isnan(ordered), axis=0) // 2
            centre[gaps] = np.nan_to_num(ordered[middle, np.arange(len(middle))])
        return centre
