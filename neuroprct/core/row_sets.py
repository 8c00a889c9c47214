"""Class means and sums of squares of every feature, for many sets of rows in one pass.

A set is a half-sample, or a fold's training rows. Each fills missing cells with its own means and removes
the confounds by its own regression. Both are done on the sums, so the data are never rewritten.

The sums come in *channels*: the sum of the negative rows, of the positive rows, of all rows' squares, and of
all rows times each confound.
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
from neuroprct.core.sums import kernels
from neuroprct.core.sums.kernels import CROSS, NEGATIVE, POSITIVE, SQUARES
from neuroprct.core.sums.set_sums import SetSums
from neuroprct.core.sums.subset_sums import LANES

CACHED_CELLS = 2**19
"""Sums held at a time, so that a block stays in the processor's cache between its steps."""


@dataclass(frozen=True)
class CentredBlock:
    """Some columns of every row, less a typical value of each.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
        0 at missing cells.
    centre : ndarray of shape (n_columns,)
    missing : ndarray of shape (n_rows, n_columns), or None
        1 at missing cells, and 0 elsewhere.
    """

    values: np.ndarray
    centre: np.ndarray
    missing: np.ndarray | None

    @classmethod
    def read(cls, pool: Pool, columns: Columns) -> CentredBlock:
        """Read columns of the pool's cohort."""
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
    """Each set's moments of each feature, as arrays of shape (n_sets, n_columns).

    Attributes
    ----------
    mean : ndarray
    difference : ndarray
        d, the positive class mean less the negative.
    within : ndarray
        W, the sum of squares about the class means. Like d, it is exactly zero for a constant feature.
    """

    mean: np.ndarray
    difference: np.ndarray
    within: np.ndarray


@dataclass(frozen=True)
class Moments(ClassMoments):
    """`ClassMoments` after the confounds are removed, with the block that they were taken from.

    Attributes
    ----------
    block : CentredBlock
        `mean` counts from its centre.
    slopes : ndarray of shape (n_sets, n_confounds, n_columns), or None
    """

    block: CentredBlock
    slopes: np.ndarray | None

    def filled(self, index: int) -> np.ndarray:
        """The block's values, with missing cells at the means of set `index`."""
        if self.block.missing is None:
            return self.block.values
        return self.block.values + self.block.missing * self.mean[index]


class RowSets:
    """Sets of whole units of one pool.

    Parameters
    ----------
    pool : Pool
    members : ndarray of bool, of shape (n_sets, n_pool_units)

    Attributes
    ----------
    counts : ndarray of shape (n_sets, 2)
        Negative and positive rows.
    size : ndarray of shape (n_sets,)
        n, the number of rows.
    balance : ndarray of shape (n_sets,)
        h = n1 n2 / n. The class means explain h d^2 of a feature's sum of squares.
    dof : ndarray of shape (n_sets,)
        The residual degrees of freedom: n - 2 (for pairs, their number less 1), less the confounds' rank.
    regression : Regression or None
    """

    def __init__(self, pool: Pool, members: np.ndarray) -> None:
        self.pool = pool
        self.cohort = pool.cohort
        self.members = members
        self.counts = members.astype(np.float64) @ pool.counts
        self.size = self.counts.sum(axis=1)
        self.balance = self.counts.prod(axis=1) / np.maximum(self.size, 1)
        self.dof = self.size / 2 - 1 if self.cohort.design.holds_differences else self.size - 2

        confounds = self.cohort.design.confounds
        self.regression = None if confounds is None else Regression(confounds, pool.inside(members))
        if self.regression is not None:
            self.dof = self.dof - self.regression.rank

    @classmethod
    def training(cls, cohort: Cohort, folds: Sequence[Fold]) -> RowSets:
        """The training rows of folds that share a pool."""
        pool = Pool.of(cohort, folds)
        return cls(pool, pool.members(folds))

    def __len__(self) -> int:
        return len(self.members)

    def blocks(self, columns: np.ndarray | None = None) -> list[tuple[slice, Columns]]:
        """`Cohort.blocks`, at a width that suits these sets."""
        n_channels = CROSS + self._centred_confounds.shape[1]
        cells_per_column = n_channels * len(self) + 4 * self.cohort.n_rows
        width = CACHED_CELLS // cells_per_column // LANES * LANES
        return self.cohort.blocks(columns, max(17 * LANES, width))

    def scores(self, run: Run) -> np.ndarray:
        """Score every feature on every set.

        Returns
        -------
        ndarray of shape (n_sets, n_features)
            |z| = |d| / sqrt(W), and -1 for a constant feature. Sums are float64. Rounding the result to
            float32 halves the memory, and makes features that tie in exact arithmetic tie here too.
        """
        scores = np.empty((len(self), self.cohort.n_features), np.float32)

        def score(block: tuple[slice, Columns]) -> None:
            place, columns = block
            sums = self._filled_sums(CentredBlock.read(self.pool, columns))
            raw_squares = self._remove_confounds(sums)
            kernels.write_scores(sums, raw_squares, self.counts, scores, place.start)

        run.each(score, self.blocks())
        return scores

    def moments(self, columns: Columns) -> Moments:
        """Every set's moments of some columns, which should be one of `blocks`."""
        block = CentredBlock.read(self.pool, columns)
        sums = self._filled_sums(block)
        raw_squares = self._remove_confounds(sums)
        mean, difference, within = kernels.moments_from_sums(sums, raw_squares, self.counts)
        slopes = None
        if self.regression is not None:
            # The slopes are (C'C)^-1 C'x = R'(R C'x), and the channels now hold R C'x.
            slopes = self.regression.whitener.mT @ sums[CROSS:].transpose(1, 0, 2)
        return Moments(mean, difference, within, block, slopes)

    def total(self, moments: Moments) -> np.ndarray:
        """(n_sets, n_columns) the sum of squares about the mean: h d^2 + W."""
        total = np.square(moments.difference)
        total *= self.balance[:, None]
        total += moments.within
        return total

    @cached_property
    def _confound_centre(self) -> np.ndarray:
        """A typical value of each confound. A category's 0/1 columns stay as they are: mostly zero."""
        confounds = self.cohort.design.confounds
        assert confounds is not None
        return np.where(confounds.category < 0, self.pool.centre(confounds.values), 0)

    @cached_property
    def _centred_confounds(self) -> np.ndarray:
        confounds = self.cohort.design.confounds
        if confounds is None:
            return np.empty((self.cohort.n_rows, 0))
        return confounds.values - self._confound_centre

    @cached_property
    def _set_sums(self) -> SetSums:
        positive = self.cohort.design.y
        weights = np.vstack([~positive, positive, np.ones(len(positive)), self._centred_confounds.T])
        return SetSums(self.pool, self.members, weights, squared=SQUARES)

    def _filled_sums(self, block: CentredBlock) -> np.ndarray:
        """(n_channels, n_sets, n_columns) the sums, as if each set had filled the missing cells."""
        sums = self._set_sums(block.values)
        if block.missing is not None:
            # The same channels of the 0/1 indicators say how often a fill counts in each sum.
            gaps = self._set_sums(block.missing)
            n_present = np.maximum(self.size[:, None] - gaps[SQUARES], 1)
            fill = (sums[NEGATIVE] + sums[POSITIVE]) / n_present
            gaps[SQUARES] *= fill  # a fill is squared in this channel
            sums += gaps * fill
        return sums

    def _remove_confounds(self, sums: np.ndarray) -> np.ndarray:
        """Make `sums` those of the residuals.

        Returns the sums of squares before, which set the rounding error.
        """
        if self.regression is None:
            return sums[SQUARES]
        raw_squares = sums[SQUARES].copy()
        kernels.remove_confounds(sums, *self._regression_terms)
        return raw_squares

    @cached_property
    def _regression_terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `kernels.remove_confounds` needs to know of each set."""
        regression = self.regression
        assert regression is not None
        positive_rows = regression.inside & self.cohort.design.y
        positive_sums = np.einsum("sn,snk->sk", positive_rows, regression.design)
        means = regression.mean - self._confound_centre
        whitened_means, whitened_positive = (
            np.einsum("sab,sb->sa", regression.whitener, vectors, order="C")
            for vectors in (means, positive_sums)
        )
        return regression.whitener, whitened_means, whitened_positive
