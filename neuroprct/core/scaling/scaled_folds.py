"""Several folds' z-scores of their selected features, and the inner products of their rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroprct.core.adjust.adjustment import Residualiser
from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.fold_fit import Linear, Selection, Supports
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.scaling import many_grams
from neuroprct.core.scaling.binary_runs import CELLS_PER_EDGE, BinaryRuns
from neuroprct.core.scaling.scale_kernels import multiply_by_squared_scales, sum_reciprocals, write_scales
from neuroprct.core.sums.gram import GRAM_CELLS, gram_matrix, scaled_block, without_overflow
from neuroprct.core.sums.row_products import AmendedGram, Coordinates

FLOAT32_FROM = 5000
"""From this many features on, a Gram matrix is first tried in float32, which takes half the time."""
LONGEST_ROW = 1e8
"""An approximation is useless if a training row's mean squared z-score is above this."""
GATHERED_BYTES = 2**28
"""Selected columns are copied side by side if they take less than this."""
UNUSUAL = 0.05
"""A fold amends a shared Gram matrix by the features whose scale differs by more than this share."""
PRODUCT_WIDTH = 1024
PRODUCT_CELLS = 2**20
"""The most columns and cells in a block of `products`, which is multiplied twice while in the cache."""


class ScaledFolds:
    """How some folds of one pool scale their features. No fold's z-scores are stored.

    A fold's *scale* of a feature is its weight over its SD on the training rows, or 0 if it is not used.
    With the scales on the diagonal of S, its z-scores are R X S, where the residualiser R centres the rows
    and removes confounds. So its Gram matrix is R (X S^2 X') R', and R can wait until the features have
    been summed over. Methods name a fold by its `index` in `fits`.

    Parameters
    ----------
    cohort : Cohort
    fits : sequence of Selection
        One for each fold.
    run : Run
    reads_gaps : bool
        As for `Supports`.

    Attributes
    ----------
    features : (n_columns,) int
        Features of the given cohort, among them all that any fold uses.
    columns : (n_columns,) int
        Where those lie in `self.cohort`, which may be a copy that holds no others.
    largest_scale : (n_columns,) float
        The largest among the folds.
    relative_scales : (n_folds, n_columns) float32
        Each fold's scale as a share of that, which fits float32 whatever the features' magnitude.
    centre : (n_columns,) float
        What is subtracted before scaling. R removes any centre, so the folds share one.
    means : (n_folds, n_columns) float
        Each fold's, which fill its missing cells. It has no rows unless cells are missing.
    runs : BinaryRuns or None
        Where the matrix is like lesion maps, its products come from these, in float64 and with a centre of 0.
    """

    def __init__(self, cohort: Cohort, fits: Sequence[Selection], run: Run, reads_gaps: bool = False) -> None:
        self._supports = supports = Supports(fits, reads_gaps)
        self.features = supports.columns
        self.columns = supports.columns
        n_columns = len(self.columns)
        runs = BinaryRuns.of(cohort)
        runs_pay = runs is not None and CELLS_PER_EDGE * len(runs.rows) < cohort.n_rows * n_columns
        self.runs = runs if runs_pay else None
        # The columns are read many times over, and gathering scattered ones is slow: do it once.
        bytes_per_column = cohort.stored(slice(1)).nbytes
        is_small = n_columns < cohort.n_features and n_columns * bytes_per_column < GATHERED_BYTES
        if is_small and self.runs is None:
            cohort = replace(cohort, matrix=cohort.stored(self.columns), cache={})
            self.columns = np.arange(n_columns)
        self.cohort = cohort
        self.fits = fits
        self._transposed: many_grams.Transposed | None = None
        self.sets = RowSets.training(cohort, [fit.fold for fit in fits])
        self.largest_scale = np.empty(n_columns)
        self.relative_scales = np.empty((len(fits), n_columns), np.float32)
        self.centre = np.zeros(n_columns)
        self.means = np.empty((len(fits) if cohort.has_missing else 0, n_columns))

        def measure(block: tuple[slice, Columns]) -> None:
            place, columns = block
            moments = self.sets.moments(columns)
            squares = self.sets.total(moments)
            weights = np.ascontiguousarray(supports.at(place), np.float32)
            dof = self.sets.size - 1
            largest = self.largest_scale[place]
            write_scales(squares, dof, weights, largest, self.relative_scales, place.start)
            if self.runs is None:
                self.centre[place] = moments.block.centre
            if cohort.has_missing:
                self.means[:, place] = moments.block.centre + moments.mean

        run.each(measure, self.sets.blocks(self.columns, copies_rows=False))

    def __len__(self) -> int:
        return len(self.fits)

    def scale(self, index: int) -> np.ndarray:
        """(n_columns,) one fold's scale. A common scale is 1 / the root of the features' mean variance."""
        scale = self.largest_scale * self.relative_scales[index]
        if self.fits[index].common_scale and scale.any():
            used = scale > 0
            weights = self._weights(index)[used]
            mean_variance = np.mean(np.square(weights / scale[used]))
            scale[used] = weights * mean_variance**-0.5
        return scale

    def total_variance(self, index: int) -> float:
        """The sum of the variances of one fold's weighted z-scores."""
        varies = self.relative_scales[index] > 0
        return float(np.sum(np.square(self._weights(index)) * varies, dtype=np.float64))

    def _weights(self, index: int) -> np.ndarray:
        """(n_columns,) one fold's weights. Those of the features that it does not use mean nothing."""
        if self.fits[index].weighted is None:
            return np.ones(len(self.columns), np.float32)
        return self._supports.at(slice(None))[index]

    def mean_scale(self) -> np.ndarray:
        """(n_columns,) the root mean square of the folds' scales, whose X S^2 X' is the mean of theirs."""
        squares = np.einsum("fj,fj->j", self.relative_scales, self.relative_scales)
        return self.largest_scale * np.sqrt(squares / len(self))

    def usual_scale(self) -> np.ndarray:
        """(n_columns,) 1 / the mean SD for a feature that most folds use; else 0.

        Unlike `mean_scale`, it is hardly moved by the one fold that holds an outlying row out.
        """
        n_users, sum_of_sds = sum_reciprocals(self.relative_scales)
        used_by_most = 2 * n_users > len(self)
        relative_scale = np.divide(n_users, sum_of_sds, out=np.zeros_like(n_users), where=used_by_most)
        return self.largest_scale * relative_scale

    def gram(self, scale: np.ndarray, precision: type, run: Run, index: int = 0) -> np.ndarray:
        """X S^2 X': the inner products of the scaled rows, before centring and confounds.

        Parameters
        ----------
        scale : (n_columns,) float
        precision : np.float32 or np.float64
            Of the multiplications.
        run : Run
        index : int
            The fold whose means fill missing cells.

        Returns
        -------
        (n_rows, n_rows) float64
        """
        places = np.flatnonzero(scale > 0)
        return self._gram_at(places, scale[places], precision, run, index)

    def has_outlying_row(self, gram: np.ndarray) -> bool:
        """The fold that holds an outlier out scales it up, until a shared `gram` is rounding error."""
        squared_lengths = gram.diagonal()[self.sets.pool.rows]
        return bool(squared_lengths.max() > LONGEST_ROW * len(self.columns))

    def _gram_at(
        self, places: np.ndarray, scale: np.ndarray, precision: type, run: Run, index: int = 0
    ) -> np.ndarray:
        """`gram` of the columns at some places, given only their scales."""
        if self.runs is not None:
            nothing = np.zeros((self.cohort.n_rows,) * 2)
            return self.runs.plus_gram(nothing, self.features[places], np.square(scale))
        centre = self._centre(index)[places]
        if self._transposed is not None:
            return self._transposed.gram(places, centre, scale, precision)
        return gram_matrix(self.cohort, self.columns[places], centre, scale, run, precision)

    def amended(self, gram: np.ndarray, scale: np.ndarray, precision: type, index: int) -> np.ndarray:
        """A shared Gram matrix, with one fold's own terms for the features that it scales differently.

        Parameters
        ----------
        gram : (n_rows, n_rows) float
            What the method `gram` gives for `scale` and `precision`.
        scale : (n_columns,) float
        precision : np.float32 or np.float64
        index : int

        Returns
        -------
        (n_rows, n_rows) float
        """
        own_scale = self.scale(index)
        unusual = np.flatnonzero(np.abs(own_scale - scale) > UNUSUAL * scale)
        change = own_scale[unusual] ** 2 - scale[unusual] ** 2  # X S^2 X' is linear in S^2
        if self.runs is not None:
            return self.runs.plus_gram(gram, self.features[unusual], change)
        # Gains and losses are summed apart, so that each has a square root.
        gains = change > 0
        amended = self._gram_at(unusual[gains], np.sqrt(change[gains]), precision, Run())
        amended -= self._gram_at(unusual[~gains], np.sqrt(-change[~gains]), precision, Run())
        amended += gram
        return amended

    def adjusted_gram(self, index: int, precision: type, run: Run) -> AmendedGram:
        """R X S^2 X' R': the inner products of every row's z-scores under one fold."""
        gram = self.gram(self.scale(index), precision, run, index)
        return Residualiser.of(self.sets, index).gram(gram)

    @property
    def has_quick_grams(self) -> bool:
        """Whether the rows are few enough, and the folds many enough, for a transposed copy to pay."""
        n_rows = self.cohort.n_rows
        fits_in_memory = 8 * n_rows * len(self.columns) < GATHERED_BYTES
        return n_rows <= many_grams.MOST_ROWS and len(self) > 2 and fits_in_memory

    def expect_grams(self, count: int) -> None:
        """Make the transposed copy, if so many Gram matrices are to come that it pays."""
        if count > 2 and self.has_quick_grams and self._transposed is None and self.runs is None:
            self._transposed = many_grams.Transposed(self.cohort.stored(self.columns))

    def coordinates(self, index: int) -> Coordinates:
        """R X S: every row's z-scores under one fold, for the features that it uses."""
        columns, centre, scale = self._used(self.scale(index), index)
        scaled = scaled_block(self.cohort, columns, centre, scale)
        return Coordinates(Residualiser.of(self.sets, index).apply(scaled))

    def products(self, indices: list[int], coefficients: np.ndarray, run: Run) -> np.ndarray:
        """X S^2 X' c for each of some folds, without forming X S^2 X'.

        Parameters
        ----------
        indices : list of int
            The folds.
        coefficients : (len(indices), n_rows) float32 or float64
            Each fold's vector c. The multiplications have its precision.
        run : Run

        Returns
        -------
        (len(indices), n_rows) float64
        """
        folds = np.array(indices)
        if self.runs is not None:
            scales = self.largest_scale, self.relative_scales
            return self.runs.products(coefficients, self.features, *scales, folds, run)

        def product(block: tuple[slice, Columns]) -> np.ndarray:
            place, columns = block
            scale = self.largest_scale[place]
            incomplete, gaps, fills = self._gaps(place, columns, folds)

            def compute(precision: type) -> np.ndarray:
                values = scaled_block(self.cohort, columns, self.centre[place], scale, precision)
                # Folds differ only in the middle step, so they share both matrix products.
                weights = coefficients @ values
                if len(incomplete):  # a fold's own values are these, plus its fills in the gaps
                    weights[:, incomplete] += (coefficients @ gaps) * fills
                multiply_by_squared_scales(weights, self.relative_scales, folds, place.start)
                outputs = weights @ values.T
                if len(incomplete):
                    outputs += (weights[:, incomplete] * fills).astype(precision) @ gaps.T
                return outputs

            return without_overflow(compute, coefficients.dtype.type)

        width = min(PRODUCT_WIDTH, max(PRODUCT_CELLS // self.cohort.n_rows, 64))
        blocks = self.cohort.blocks(self.columns, width)
        return sum(run.map(product, blocks), np.zeros(coefficients.shape))

    def _gaps(self, place: slice, columns: Columns, folds: np.ndarray) -> tuple[np.ndarray, ...]:
        """Where a block has missing cells, and what some folds fill them with.

        Returns
        -------
        incomplete : (k,) int
            The block's columns that have any.
        gaps : (n_rows, k) float32
            1 at those cells, and 0 elsewhere.
        fills : (len(folds), k) float
            Less `centre`, and times `largest_scale`.
        """
        if not self.cohort.has_missing:
            return (np.empty(0),) * 3
        is_missing = np.isnan(self.cohort.stored(columns))
        incomplete = np.flatnonzero(is_missing.any(axis=0))
        places = place.start + incomplete
        fills = (self.means[np.ix_(folds, places)] - self.centre[places]) * self.largest_scale[places]
        return incomplete, is_missing[:, incomplete].astype(np.float32), fills

    def products_by_output(self, indices: list[int], coefficients: np.ndarray, run: Run) -> np.ndarray:
        """`products` in float32, for `coefficients` of shape (len(indices), n_outputs, n_rows)."""
        of_fold = np.repeat(indices, coefficients.shape[1]).tolist()
        # Scaled to about 1, the coefficients fit float32 whatever the target's units are.
        sizes = np.abs(coefficients).max(axis=2, keepdims=True) + np.finfo(float).tiny
        scaled = (coefficients / sizes).reshape(len(of_fold), -1).astype(np.float32)
        return self.products(of_fold, scaled, run).reshape(coefficients.shape) * sizes

    def models(self, index: int, betas: np.ndarray, intercepts: np.ndarray, run: Run) -> list[Linear]:
        """From a fold's dual solutions to models of its selected features, on their own scale.

        Parameters
        ----------
        index : int
        betas : (n_outputs, n_rows) float
            Dual coefficients, with 0 for the rows that do not train.
        intercepts : (n_outputs,) float
            For the z-scores.
        run : Run

        Returns
        -------
        list of tuple
            For each output, (n_selected,) weights and an intercept.
        """
        selected = np.searchsorted(self.features, self.fits[index].columns)
        scale = self.scale(index)[selected]
        centre = self._centre(index)[selected]
        residualiser = Residualiser.of(self.sets, index)
        # The z-scores' weights are beta' R X S. The first row of the solver takes the training rows' mean.
        coefficients = np.vstack([residualiser.to_raw(betas), residualiser.solver[0]])

        def combine(block: tuple[slice, Columns]) -> np.ndarray:
            place, columns = block
            return coefficients @ scaled_block(self.cohort, columns, centre[place], scale[place])

        blocks = self.cohort.blocks(self.columns[selected], max(64, GRAM_CELLS // self.cohort.n_rows))
        *z_weights, scaled_means = np.hstack(list(run.map(combine, blocks)))
        # A feature's z-score is its value times its scale, less this.
        offsets = scaled_means + centre * scale
        return [
            (weights * scale, float(intercept - weights @ offsets))
            for weights, intercept in zip(z_weights, intercepts, strict=True)
        ]

    def _used(self, scale: np.ndarray, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns that have a scale, their centres under one fold, and their scales."""
        used = np.flatnonzero(scale > 0)
        return self.columns[used], self._centre(index)[used], scale[used]

    def _centre(self, index: int) -> np.ndarray:
        """For a fold's own matrix. A missing cell counts as the centre there, so that must be its fill."""
        return self.means[index] if self.cohort.has_missing else self.centre
