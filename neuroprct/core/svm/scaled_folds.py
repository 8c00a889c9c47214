"""Several folds' z-scores of their selected features, and the inner products of their rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroprct.core.adjust.adjustment import Residualiser
from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.compiled import kernel
from neuroprct.core.fold_fit import Linear, Selection, Supports
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.sums.gram import gram_matrix, scaled_block, without_overflow
from neuroprct.core.sums.row_products import AmendedGram, Coordinates

GATHERED_BYTES = 2**28
"""Selected columns are copied side by side if they take less than this."""
UNUSUAL = 0.05
"""A fold amends a shared Gram matrix by the features whose scale differs by more than this share."""
PRODUCT_WIDTH = 1024
"""Columns in a block of `products`, which should stay in the cache between its two multiplications."""


class ScaledFolds:
    """Folds of one pool. A fold multiplies each of `columns` by `unit` times its row of `scales`.

    That is 1 / SD on its training rows, or 0 for a feature that it does not use. `unit` is the largest
    among the folds, so that `scales` fits float32 whatever the features' magnitude.
    """

    def __init__(self, cohort: Cohort, fits: Sequence[Selection], run: Run) -> None:
        supports = Supports(fits)
        self.features = self.columns = supports.columns
        # The columns are read many times over, and gathering scattered ones is slow: do it once.
        if len(self.columns) < min(cohort.n_features, GATHERED_BYTES / cohort.stored(slice(1)).nbytes):
            cohort = replace(cohort, matrix=cohort.stored(self.columns), cache={})
            self.columns = np.arange(cohort.n_features)
        self.cohort, self.fits = cohort, fits
        self.sets = RowSets.training(cohort, [fit.fold for fit in fits])
        self.unit = np.empty(len(self.columns))
        self.scales = np.empty((len(fits), len(self.columns)), np.float32)
        # Without missing cells any centre will do, and the folds share one. With them it is also the fill.
        self.centres = np.empty((len(fits) if cohort.has_missing else 1, len(self.columns)))

        def measure(block: tuple[slice, Columns]) -> None:
            place, moments = block[0], self.sets.moments(block[1])
            used, degrees = np.ascontiguousarray(supports.at(place)), self.sets.size - 1
            _write_scales(self.sets.total(moments), degrees, used, self.unit[place], self.scales, place.start)
            self.centres[:, place] = moments.block.centre + (moments.mean if cohort.has_missing else 0)

        run.each(measure, self.sets.blocks(self.columns))

    def __len__(self) -> int:
        return len(self.fits)

    def scale(self, index: int) -> np.ndarray:
        """What one fold multiplies `columns` by."""
        scale = self.unit * self.scales[index]
        if self.fits[index].common_scale and (used := scale > 0).any():
            scale[used] = np.mean(scale[used] ** -2) ** -0.5
        return scale

    def mean_scale(self) -> np.ndarray:
        """The scale whose Gram matrix is the mean of the folds'."""
        return self.unit * np.sqrt(np.einsum("sj,sj->j", self.scales, self.scales) / len(self))

    def usual_scale(self) -> np.ndarray:
        """1 / the mean SD for a feature that most folds use; else 0. A wild row hardly moves it."""
        users, deviations = np.zeros((2, len(self.columns)))
        for scale in self.scales:
            users += scale > 0
            deviations += np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
        return self.unit * np.divide(users, deviations, out=np.zeros_like(users), where=2 * users > len(self))

    def gram(self, scale: np.ndarray, precision: type, run: Run, index: int = 0) -> np.ndarray:
        """(n, n) inner products of the rows times `scale`, before centring and confounds."""
        return gram_matrix(self.cohort, *self._used(scale, index), run, precision)

    def amended(self, gram: np.ndarray, scale: np.ndarray, index: int) -> np.ndarray:
        """The `gram` of a `scale`, with one fold's own terms for the features that it scales differently."""
        own = self.scale(index)
        change = np.where(np.abs(own - scale) > UNUSUAL * scale, own**2 - scale**2, 0)
        more, less = (
            self.gram(np.sqrt(np.maximum(side, 0)), np.float64, Run()) for side in (change, -change)
        )
        more -= less
        return np.add(more, gram, out=more)

    def adjusted_gram(self, index: int, precision: type, run: Run) -> AmendedGram:
        """Inner products of every row's z-scores under one fold."""
        return Residualiser.of(self.sets, index).gram(self.gram(self.scale(index), precision, run, index))

    def coordinates(self, index: int) -> Coordinates:
        """Every row's z-scores under one fold."""
        scaled = scaled_block(self.cohort, *self._used(self.scale(index), index))
        return Coordinates(Residualiser.of(self.sets, index).apply(scaled))

    def _used(self, scale: np.ndarray, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns that have a scale, their centres under one fold, and their scales."""
        used = np.flatnonzero(scale > 0)
        return self.columns[used], self.centres[index if self.cohort.has_missing else 0, used], scale[used]

    def products(self, indices: list[int], coefficients: np.ndarray, run: Run) -> np.ndarray:
        """Each of some folds' uncentred Gram matrix times its row of `coefficients`, in their precision."""
        owners = np.array(indices)

        def product(block: tuple[slice, Columns]) -> np.ndarray:
            place, columns = block
            centre, unit = self.centres[0, place], self.unit[place]

            def compute(precision: type) -> np.ndarray:
                values = scaled_block(self.cohort, columns, centre, unit, precision)
                weights = coefficients @ values
                _scale_twice(weights, self.scales, owners, place.start)
                return weights @ values.T

            return without_overflow(compute, coefficients.dtype.type)

        blocks = self.cohort.blocks(self.columns, PRODUCT_WIDTH)
        return sum(run.map(product, blocks), np.zeros(coefficients.shape))

    def model(self, index: int, by_row: np.ndarray, intercept: float, run: Run) -> Linear:
        """A fold's model of its selected features, from the coefficients of the rows' z-scores."""
        fit = self.fits[index]
        sets, used = RowSets.training(self.cohort, [fit.fold]), np.searchsorted(self.features, fit.columns)
        coefficients, scale = Residualiser.of(sets, 0).to_raw(by_row), self.scale(index)[used]
        weights, means = np.empty((2, len(used)))

        def weigh(block: tuple[slice, Columns]) -> None:
            place, moments = block[0], sets.moments(block[1])
            weights[place] = coefficients @ moments.filled(0) * scale[place] * scale[place]
            means[place] = moments.mean[0] + moments.block.centre

        run.each(weigh, sets.blocks(self.columns[used]))
        return weights, float(intercept - weights @ means)


@kernel
def _write_scales(
    squares: np.ndarray,
    degrees: np.ndarray,
    used: np.ndarray,
    unit: np.ndarray,
    scales: np.ndarray,
    start: int,
) -> None:
    """From (folds, columns) sums of squares, which are overwritten, to `unit` and a block of `scales`."""
    for j in range(len(unit)):
        unit[j] = 0.0
    for fold in range(len(squares)):
        own, wanted, dof = squares[fold], used[fold], degrees[fold]
        for j in range(len(unit)):
            own[j] = np.sqrt(dof / own[j]) if wanted[j] & (own[j] > 0) else 0.0
            unit[j] = own[j] if own[j] > unit[j] else unit[j]
    shrink = np.empty(len(unit))
    for j in range(len(unit)):
        shrink[j] = 1 / unit[j] if unit[j] else 0.0
    for fold in range(len(squares)):
        own, out = squares[fold], scales[fold, start:]
        for j in range(len(unit)):
            out[j] = own[j] * shrink[j]


@kernel
def _scale_twice(weights: np.ndarray, scales: np.ndarray, owners: np.ndarray, start: int) -> None:
    for row in range(len(weights)):
        own, scale = weights[row], scales[owners[row], start:]
        for j in range(len(own)):
            own[j] = own[j] * scale[j] * scale[j]
