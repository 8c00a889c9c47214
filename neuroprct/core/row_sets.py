"""Class means and sums of squares of every feature, for many sets of rows in one pass.

A set is a half-sample, or a fold's training rows. Each fills missing cells with its own means and removes
the confounds by its own regression. Both are done on the sums, so the data are never rewritten.

The sums come in *channels*: the sum of the negative rows, of the positive rows, of all rows' squares, and of
all rows times each confound. `sums.contrasts` says how a number, or more classes, fit into these.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.adjust.confounds import Regression
from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.lazy import cached_property
from neuroprct.core.run import Run
from neuroprct.core.sums import kernels
from neuroprct.core.sums.contrasts import Contrasts
from neuroprct.core.sums.lanes import LANES
from neuroprct.core.sums.set_sums import CROSS, NEGATIVE, POSITIVE, SetSums

CACHED_CELLS = 2**18
"""Moments held at a time, so that a block stays in the processor's cache between its steps."""

_NO_SCORES = np.empty((0, 0), np.float32)
_NO_MOMENTS = np.empty((0, 0))


@dataclass(frozen=True)
class CentredBlock:
    """Some columns of every row, less a typical value of each.

    Attributes
    ----------
    stored : ndarray of shape (n_rows, n_columns)
        The columns as they are. May be a view of the cohort's matrix.
    centre : ndarray of shape (n_columns,)
    has_missing : bool
    """

    stored: np.ndarray
    centre: np.ndarray
    has_missing: bool

    @classmethod
    def read(cls, pool: Pool, columns: Columns) -> CentredBlock:
        """Read columns of the pool's cohort."""
        stored = pool.cohort.stored(columns)
        return cls(stored, pool.centre(stored).astype(np.float64), pool.cohort.has_missing)

    @cached_property
    def values(self) -> np.ndarray:
        """(n_rows, n_columns) the centred values, with 0 at missing cells."""
        values = self.stored.astype(np.float64, order="C")
        values -= self.centre
        if self.has_missing:
            values[np.isnan(values)] = 0
        return values

    @cached_property
    def missing(self) -> np.ndarray | None:
        """(n_rows, n_columns) 1 at missing cells, and 0 elsewhere. None if the cohort has none."""
        return np.isnan(self.stored).astype(np.float64, order="C") if self.has_missing else None

    def for_kernels(self) -> kernels.StoredBlock:
        """The block as `kernels.write_statistics` reads it."""
        return kernels.StoredBlock(*kernels.flattened(self.stored), self.centre, self.has_missing)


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
    coordinates : ndarray of shape (n_sets, n_confounds, n_columns)
        u = R C'x, for each set's centred confounds C and its `whitener` R.
    further_sums : ndarray of shape (n_contrasts - 1, n_sets, n_columns)
        See `Contrasts`.
    regression : Regression or None
    """

    block: CentredBlock
    coordinates: np.ndarray
    further_sums: np.ndarray
    regression: Regression | None

    @cached_property
    def slopes(self) -> np.ndarray | None:
        """(n_sets, n_confounds, n_columns) (C'C)^-1 C'x, which is R'u. None without confounds."""
        return None if self.regression is None else self.regression.whitener.mT @ self.coordinates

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
    contrasts : Contrasts
    n_contrasts : int
        The degrees of freedom of the target: 1, or K - 1 for K classes.
    counts : ndarray of shape (n_sets, 2)
        Negative and positive rows.
    size : ndarray of shape (n_sets,)
        n, the number of rows.
    balance : ndarray of shape (n_sets,)
        h = n1 n2 / n. The class means explain h d^2 of a feature's sum of squares.
    dof : ndarray of shape (n_sets,)
        The residual degrees of freedom: n - 1 - n_contrasts (within units, n - n_units - 1), less the
        confounds' rank.
    regression : Regression or None
    """

    def __init__(self, pool: Pool, members: np.ndarray) -> None:
        self.pool = pool
        self.cohort = pool.cohort
        self.members = members
        self.contrasts = Contrasts.of(pool, members)
        self.n_contrasts = len(self.contrasts.weights)
        self.counts = self.contrasts.counts
        self.size = self.counts.sum(axis=1)
        self.balance = self.counts.prod(axis=1) / np.maximum(self.size, 1)
        freedom = self.cohort.design.row_freedom
        n_observations = self.size - 1 if freedom is None else np.rint(pool.inside(members) @ freedom)
        self.dof = n_observations - self.n_contrasts

        confounds = self.cohort.design.confounds
        self._first_further = CROSS if confounds is None else CROSS + confounds.values.shape[1]
        self._n_channels = self._first_further + self.n_contrasts - 1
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

    def blocks(
        self, columns: np.ndarray | None = None, copies_rows: bool = True
    ) -> list[tuple[slice, Columns]]:
        """`Cohort.blocks`, at a width that suits these sets. It is less for a caller that `copies_rows`."""
        for_rows = 2 * self.cohort.n_rows if copies_rows else self.cohort.n_rows // 4
        cells_per_column = self._n_channels * len(self) + for_rows
        width = CACHED_CELLS // cells_per_column // LANES * LANES
        return self.cohort.blocks(columns, max(17 * LANES, width))

    def scores(self, run: Run) -> np.ndarray:
        """Score every feature on every set.

        Parameters
        ----------
        run : Run

        Returns
        -------
        ndarray of shape (n_sets, n_features)
            |z| = |d| / sqrt(W), and -1 for a constant feature. In general h z^2 is the sum of squares that
            the target explains, over W. Sums are float64. Rounding the result to
            float32 halves the memory, and makes features that tie in exact arithmetic tie here too.
        """
        scores = np.empty((len(self), self.cohort.n_features), np.float32)

        def score(block: tuple[slice, Columns]) -> None:
            place, columns = block
            stored = CentredBlock.read(self.pool, columns).for_kernels()
            kernels.write_statistics(stored, self._set_sums, self._terms, scores, place.start, _NO_MOMENTS)

        # Rows that are read in place need no room in the cache, so their blocks can be wide.
        matrix = self.cohort.matrix
        in_place = isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous and matrix.dtype.kind == "f"
        n_cells = 4 * CACHED_CELLS if in_place else CACHED_CELLS // 2
        n_strips = max(n_cells // self.cohort.n_rows // LANES, 4)
        run.each(score, self.cohort.blocks(width=n_strips * LANES))
        return scores

    def moments(self, columns: Columns) -> Moments:
        """Every set's moments of some columns, which should be one of `blocks`."""
        block = CentredBlock.read(self.pool, columns)
        width = len(block.centre)
        moments = np.empty((self._n_channels * len(self), width))
        kernels.write_statistics(block.for_kernels(), self._set_sums, self._terms, _NO_SCORES, 0, moments)
        by_channel = moments.reshape(self._n_channels, len(self), width)
        mean, difference, within = by_channel[:CROSS]
        coordinates = by_channel[CROSS : self._first_further].transpose(1, 0, 2)
        further_sums = by_channel[self._first_further :]
        return Moments(mean, difference, within, block, coordinates, further_sums, self.regression)

    def total(self, moments: Moments) -> np.ndarray:
        """(n_sets, n_columns) the sum of squares about the mean: h d^2 + W."""
        total = np.square(moments.difference)
        total *= self.balance[:, None]
        total += moments.within
        return total

    def class_offsets(self, moments: Moments) -> np.ndarray:
        """(n_classes, n_sets, n_columns) each class's mean, less the mean of all rows."""
        last = moments.difference * (self.counts[:, :1] / self.size[:, None])
        further = moments.further_sums / self.contrasts.further_counts.T[:, :, None] - moments.mean
        others = np.concatenate([further, last[None]])
        # Weighted by the classes' sizes, the offsets sum to zero.
        sizes = self.class_sizes.T[:, :, None]
        first = -np.sum(sizes[1:] * others, axis=0) / sizes[0]
        return np.concatenate([first[None], others])

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """(n_sets, n_classes) the rows of each class."""
        return self.members.astype(np.float64) @ self.pool.counts

    @cached_property
    def _confound_centre(self) -> np.ndarray:
        """A typical value of each confound. A category's 0/1 columns stay as they are: mostly zero."""
        confounds = self.cohort.design.confounds
        assert confounds is not None
        return np.where(confounds.category < 0, self.pool.centre(confounds.values), 0)

    @cached_property
    def _set_sums(self) -> SetSums:
        design = self.cohort.design
        weights = np.ones((self._n_channels, design.n_rows))
        weights[POSITIVE] = self.contrasts.weights[0]
        weights[NEGATIVE] = 1 - weights[POSITIVE]
        weights[self._first_further :] = self.contrasts.weights[1:]
        if design.confounds is not None:
            weights[CROSS : self._first_further] = (design.confounds.values - self._confound_centre).T
        return SetSums.of(self.pool, self.members, weights)

    @cached_property
    def _terms(self) -> kernels.SetTerms:
        with np.errstate(divide="ignore"):
            per_row = 1 / self.counts
        regression = self.regression
        whitener = np.empty((len(self), 0, 0))
        whitened_means = np.empty((len(self), 0))
        whitened_sums = np.empty((len(self), self.n_contrasts, 0))
        if regression is not None:
            whitener = regression.whitener
            means = regression.mean - self._confound_centre
            whitened_means = np.einsum("sab,sb->sa", whitener, means, order="C")
            whitened_sums = regression.sums(self.contrasts.weights) @ whitener.mT
        return kernels.SetTerms(
            size=self.size,
            per_row=per_row,
            whitener=whitener,
            confound_means=whitened_means,
            positive_confounds=whitened_sums[:, 0].copy(),
            further_confounds=whitened_sums[:, 1:].copy(),
            further_counts=self.contrasts.further_counts,
            standardising=self.contrasts.standardising,
        )
