"""Several folds' z-scores of their selected features, without ever writing them out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroprct.core.adjustment import Residualiser
from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.compiled import kernel
from neuroprct.core.fold_fit import Linear, Selection, Supports
from neuroprct.core.gram import gram_matrix
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run

GATHERED_CELLS = 2**25
FLOAT32_FROM = 5000
"""From this many features on, float32's rounding averages out, and products take half the time."""


class ScaledFolds:
    """Folds of one pool. A fold multiplies each of `columns` by `unit` times its row of `scales`.

    That is 1 / SD on its training rows, or 0 for a feature that it does not use. `unit` is the largest
    among the folds, so that `scales` fits float32 whatever the features' magnitude.
    """

    def __init__(self, cohort: Cohort, fits: Sequence[Selection], run: Run) -> None:
        supports = Supports(fits)
        self.features = self.columns = supports.columns
        # The columns are read many times over, and gathering scattered ones is slow: do it once.
        if len(self.columns) < min(cohort.n_features, GATHERED_CELLS / cohort.n_rows):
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

    def gram(self, index: int, run: Run) -> np.ndarray:
        """(n, n) inner products of every row's z-scores under one fold."""
        scale = self.scale(index)
        used = np.flatnonzero(scale > 0)
        centre, precision = self.centres[index % len(self.centres), used], _precision(len(used))
        gram = gram_matrix(self.cohort, self.columns[used], centre, scale[used], run, precision)
        return Residualiser.of(self.sets, index).gram(gram)

    def mean_gram(self, run: Run) -> np.ndarray:
        """The mean of the folds' Gram matrices, before each is centred and freed of confounds."""
        scale = self.unit * np.sqrt(np.einsum("sj,sj->j", self.scales, self.scales) / len(self))
        return gram_matrix(self.cohort, self.columns, self.centres[0], scale, run, np.float32)

    def products(self, indices: list[int], coefficients: np.ndarray, run: Run) -> np.ndarray:
        """Each of some folds' uncentred Gram matrix times its row of `coefficients`, in float32."""
        coefficients, owners = coefficients.astype(np.float32), np.array(indices)

        def product(block: tuple[slice, Columns]) -> np.ndarray:
            place, stored = block[0], self.cohort.stored(block[1])
            exact = np.result_type(stored, np.float32)
            values = stored - self.centres[0, place].astype(exact)
            values *= self.unit[place].astype(exact)
            values = values.astype(np.float32, copy=False)
            weights = coefficients @ values
            _scale_twice(weights, self.scales, owners, place.start)
            return weights @ values.T

        return sum(run.map(product, self.cohort.blocks(self.columns, 1024)), np.zeros(coefficients.shape))

    def model(self, index: int, beta: np.ndarray, intercept: float) -> Linear:
        """A fold's model of its selected features, from the coefficients of its training rows' z-scores."""
        fit = self.fits[index]
        sets, used = RowSets.training(self.cohort, [fit.fold]), np.searchsorted(self.features, fit.columns)
        coefficients, scale = Residualiser.of(sets, 0).to_raw(fit.fold.train, beta), self.scale(index)[used]
        weights = np.empty(len(used))
        for place, block in sets.blocks(self.columns[used]):
            moments = sets.moments(block)
            weights[place] = coefficients @ moments.filled(0) * scale[place] * scale[place]
            intercept -= weights[place] @ (moments.mean[0] + moments.block.centre)
        return weights, float(intercept)


def _precision(n_features: int) -> type:
    return np.float32 if n_features >= FLOAT32_FROM else np.float64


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
            own[j] *= scale[j] * scale[j]
