"""Class means and sums of squares of every feature, for many sets of rows in one pass.

Each set (a half-sample or a fold's training rows) fills missing cells with its own means and removes
the confounds by its own regression. Both are done on the sums, so the data are never rewritten.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuroprct.core.adjust.confounds import Regression
from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.run import Run
from neuroprct.core.sums import kernels as sum_kernels
from neuroprct.core.sums.kernels import CROSS, NEGATIVE, POSITIVE, SQUARES
from neuroprct.core.sums.subset_sums import LANES, subset_sums, table_entries

CACHED_CELLS = 2**19
"""Sums held at a time, so that a block stays in the processor's cache between its steps."""


@dataclass(frozen=True)
class CentredBlock:
    """Columns of every row, less `centre`. Missing cells are 0 in `values` and 1 in `missing`."""

    values: np.ndarray
    centre: np.ndarray
    missing: np.ndarray | None

    @classmethod
    def read(cls, pool: Pool, columns: Columns) -> CentredBlock:
        values = pool.cohort.block(columns)
        centre = pool.centre(values)
        values -= centre
        if not pool.cohort.has_missing:
            return cls(values, centre, None)
        missing = np.isnan(values)
        values[missing] = 0
        return cls(values, centre, missing.astype(np.float64))


@dataclass(frozen=True)
class ClassMoments:
    """(sets, columns) the mean, the positive class mean less the negative, and the within-class squares.

    The last two are exactly zero for a constant feature.
    """

    mean: np.ndarray
    difference: np.ndarray
    within: np.ndarray


@dataclass(frozen=True)
class Moments(ClassMoments):
    """After the confounds are removed, by (sets, k, columns) `slopes`. `mean` counts from `block.centre`."""

    block: CentredBlock
    slopes: np.ndarray | None

    def filled(self, index: int) -> np.ndarray:
        """The block's values, with missing cells at one set's means."""
        values, missing = self.block.values, self.block.missing
        return values if missing is None else values + missing * self.mean[index]


class RowSets:
    """Sets of whole units of one pool; `members` is (sets, units).

    Attributes
    ----------
    counts : (sets, 2) negative and positive rows.
    size, balance, dof : (sets,) n; n1 n2 / n; and n - 2 less the confounds' rank.
    """

    def __init__(self, pool: Pool, members: np.ndarray) -> None:
        self.pool, self.cohort, self.members = pool, pool.cohort, members
        self.counts = members.astype(np.float64) @ pool.counts
        self.size = self.counts.sum(axis=1)
        self.balance = self.counts.prod(axis=1) / np.maximum(self.size, 1)
        self.dof = self.size - 2

        # Rows are first summed into atoms, which no set divides: as few as can be had cheaply.
        atom_of_unit: np.ndarray = np.arange(len(pool.units))
        self._left_out: np.ndarray | None = None
        if len(members) == 1:
            atom_of_unit = members[0].astype(int) - 1
        elif members.sum(axis=1).min() >= len(pool.units) - 1:
            sometimes_out = members.sum(axis=0) < len(members)
            atom_of_unit = np.cumsum(sometimes_out) * sometimes_out
            self._left_out = np.where(members.all(axis=1), -1, atom_of_unit[members.argmin(axis=1)])
        self._atoms = np.where(pool.place >= 0, atom_of_unit[pool.place], -1)
        self._n_atoms = max(atom_of_unit.max(), 0) + 1

        self.regression: Regression | None = None
        self._confounds = np.empty((self.cohort.n_rows, 0))
        if (confounds := self.cohort.design.confounds) is not None:
            inside = pool.inside(members)
            self.regression = Regression(confounds, inside)
            self.dof = self.dof - self.regression.rank
            centre = pool.centre(confounds.values)
            self._confounds = np.ascontiguousarray(confounds.values - centre)
            self._confound_means = self.regression.mean - centre
            self._positive_confounds = np.einsum(
                "sn,snk->sk", inside & self.cohort.design.y, self.regression.design, order="C"
            )

    @classmethod
    def training(cls, cohort: Cohort, folds: Sequence[Fold]) -> RowSets:
        """The training rows of folds that share a pool."""
        pool = Pool.of(cohort, folds)
        return cls(pool, pool.members(folds))

    def __len__(self) -> int:
        return len(self.members)

    def blocks(self, columns: np.ndarray | None = None) -> list[tuple[slice, Columns]]:
        """`Cohort.blocks`, at a width that suits these sets."""
        cells = (CROSS + self._confounds.shape[1]) * (len(self) + self._n_atoms) + self.cohort.n_rows
        return self.cohort.blocks(columns, max(272, CACHED_CELLS // cells // LANES * LANES))

    def scores(self, run: Run) -> np.ndarray:
        """(sets, features) |z| = |d| / sqrt(W); -1 for a constant feature.

        Sums are float64. Rounding the result to float32 halves the memory, and makes features that tie
        in exact arithmetic tie here too.
        """
        scores = np.empty((len(self), self.cohort.n_features), np.float32)

        def score(block: tuple[slice, Columns]) -> None:
            sums, magnitude, _ = self._adjusted_sums(CentredBlock.read(self.pool, block[1]))
            sum_kernels.write_scores(sums, magnitude, self.counts, scores, block[0].start)

        run.each(score, self.blocks())
        return scores

    def moments(self, columns: Columns) -> Moments:
        block = CentredBlock.read(self.pool, columns)
        sums, magnitude, slopes = self._adjusted_sums(block)
        mean, difference, within = sum_kernels.moments_from_sums(sums, magnitude, self.counts)
        return Moments(mean, difference, within, block, slopes)

    def total(self, moments: Moments) -> np.ndarray:
        """(sets, columns) the sum of squares about the mean."""
        total = np.square(moments.difference)
        total *= self.balance[:, None]
        return np.add(total, moments.within, out=total)

    @cached_property
    def _channel_units(self) -> list[tuple[slice, np.ndarray]]:
        """For each channel the units that count, with their table entries. A class sum skips the other's."""
        first_positive, after_negatives = np.searchsorted(self.pool.strata, [1, 2])
        spans = slice(after_negatives), slice(first_positive, None), slice(None)
        plans = [(units, table_entries(self.members[:, units])) for units in spans]
        return plans + plans[SQUARES:] * self._confounds.shape[1]

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """(channels, sets, columns)."""
        channels, width = CROSS + self._confounds.shape[1], values.shape[1]
        by_atom = np.zeros((channels, self._n_atoms, width + -width % LANES))
        sum_kernels.sum_by_unit(values, self._atoms, self.cohort.design.y, self._confounds, by_atom)
        sums = by_atom if len(self) == 1 else np.empty((channels, len(self), by_atom.shape[2]))
        if self._left_out is not None:
            sum_kernels.sum_all_but_one(by_atom, self._left_out, self._left_out.argsort(), sums)
        elif len(self) > 1:
            for channel, (units, entries) in enumerate(self._channel_units):
                subset_sums(by_atom[channel, units], entries, sums[channel])
        return np.ascontiguousarray(sums[:, :, :width])

    def _adjusted_sums(self, block: CentredBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The sums of filled, confound-free data; the sums of squares before that; and the slopes."""
        sums = self._sums(block.values)
        if block.missing is not None:
            gaps = self._sums(block.missing)
            fill = (sums[NEGATIVE] + sums[POSITIVE]) / np.maximum(self.size[:, None] - gaps[SQUARES], 1)
            gaps[SQUARES] *= fill
            sums += gaps * fill
        if self.regression is None:
            return sums, sums[SQUARES], None

        magnitude, slopes = sums[SQUARES].copy(), np.zeros((len(self), *sums[CROSS:, 0].shape))
        sum_kernels.remove_confounds(
            sums, self._confound_means, self._positive_confounds, self.regression.inverse, slopes
        )
        return sums, magnitude, slopes
