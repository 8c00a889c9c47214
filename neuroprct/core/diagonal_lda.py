"""Diagonal LDA with equal priors, for all the folds of a pool in one pass over their features."""

from collections.abc import Sequence

import numpy as np

from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.compiled import kernel
from neuroprct.core.fold_fit import Components, Decisions, Selection, Supports
from neuroprct.core.row_sets import ClassMoments, RowSets
from neuroprct.core.run import Run
from neuroprct.core.sums.kernels import moments_from_sums, paired_dots

VARIANCE_FLOOR = 1e-9
"""A feature that separates the classes perfectly gets this share of its total variance as its own."""


def lda_weights(counts: np.ndarray, moments: ClassMoments) -> np.ndarray:
    """(sets, columns) d over the pooled variance; 0 for a constant feature. `counts` is `RowSets.counts`."""
    weights = np.empty_like(moments.within)
    _write_weights(moments.difference, moments.within, counts, weights)
    return weights


@kernel
def _write_weights(
    difference: np.ndarray, within: np.ndarray, counts: np.ndarray, weights: np.ndarray
) -> None:
    for index in range(len(weights)):
        d, squares, out = difference[index], within[index], weights[index]
        size = counts[index, 0] + counts[index, 1]
        floor, dof = VARIANCE_FLOOR * counts[index, 0] * counts[index, 1] / size, max(size - 2, 1.0)
        for j in range(len(out)):
            least = floor * d[j] * d[j]
            out[j] = d[j] * dof / (squares[j] if squares[j] > least else least) if d[j] else 0.0


def class_midpoints(counts: np.ndarray, moments: ClassMoments) -> np.ndarray:
    """(sets, columns) half way between the class means, counted from the block's centre."""
    midpoints = moments.difference * ((counts[:, 0] - counts[:, 1]) / (2 * counts.sum(axis=1)))[:, None]
    return np.add(midpoints, moments.mean, out=midpoints)


def lda_folds(cohort: Cohort, fits: Sequence[Selection], run: Run) -> list[Decisions]:
    """Decisions are log-likelihood ratios: sum of d / variance * (x - midpoint)."""
    folds = [fit.fold for fit in fits]
    sets, supports = RowSets.training(cohort, folds), Supports(fits)
    sizes = [len(fold.test) for fold in folds]
    owners, tested = np.repeat(np.arange(len(folds)), sizes), np.concatenate([fold.test for fold in folds])
    finals = [index for index, fold in enumerate(folds) if fold.final]

    def decide(block: tuple[slice, Columns]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        moments = sets.moments(block[1])
        weights = lda_weights(sets.counts, moments)
        weights *= supports.at(block[0])
        offsets = np.einsum("sj,sj->s", weights, class_midpoints(sets.counts, moments))
        terms = paired_dots(weights, owners, moments.block.values, tested) - offsets[owners]
        if moments.block.missing is not None:
            terms += paired_dots(weights * moments.mean, owners, moments.block.missing, tested)
        if sets.regression is not None and moments.slopes is not None:
            slopes = np.einsum("skj,sj->sk", moments.slopes, weights)
            terms -= np.einsum("ik,ik->i", sets.regression.design[owners, tested], slopes[owners])
        return terms, weights[finals], -offsets[finals] - weights[finals] @ moments.block.centre

    decisions, intercepts, weights = np.zeros(len(tested)), np.zeros(len(finals)), []
    for terms, block_weights, block_intercepts in run.map(decide, sets.blocks(supports.columns)):
        decisions += terms
        intercepts += block_intercepts
        weights.append(block_weights)

    models = {
        index: (row[np.searchsorted(supports.columns, fits[index].columns)], float(intercept))
        for index, row, intercept in zip(finals, np.hstack(weights), intercepts, strict=True)
    }
    by_fold = np.split(decisions, np.cumsum(sizes)[:-1])
    return [Decisions(values, models.get(index)) for index, values in enumerate(by_fold)]


def lda_components(cohort: Cohort, fit: Components) -> Decisions:
    """Scores sum to zero over the training rows, so the negative rows' sums mirror the positive rows'."""
    counts = np.bincount(cohort.design.y[fit.fold.train], minlength=2)[None].astype(np.float64)
    sums = np.array([[-fit.positive_sums], [fit.positive_sums], [fit.squares]])
    moments = ClassMoments(*moments_from_sums(sums, sums[2], counts))
    return Decisions(
        ((fit.tested - class_midpoints(counts, moments)) * lda_weights(counts, moments)).sum(axis=1)
    )
