"""Ridge regression on scaled features, for all the folds of a pool."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import Components, Decisions, Selection
from neuroprct.core.ridge.conjugate_gradients import conjugate_gradients
from neuroprct.core.ridge.problem import RidgeFit, RidgeSolver, centred_target
from neuroprct.core.ridge.refinement import refine
from neuroprct.core.run import Run
from neuroprct.core.scaling.batches import scaled_batches
from neuroprct.core.scaling.scaled_folds import FLOAT32_FROM, ScaledFolds
from neuroprct.core.sums.row_products import RowProducts

LEAST_ALPHA_FOR_FLOAT32 = 0.1
"""The penalty bounds the condition number by n / alpha, so float32 products then give about five digits."""
CELLS_TO_REFINE = 10**6
"""With fewer than `FLOAT32_FROM` features, folds are refined only if each has this many selected cells."""
ROWS_TO_ITERATE = 5000
"""A few dozen passes over all the features take as long as their Gram matrix does for so many rows."""


def ridge_folds(cohort: Cohort, fits: Sequence[Selection], alpha: float, run: Run) -> list[Decisions]:
    """Fit ridge to each fold's selected features, z-scored on its training rows, and decide its test rows.

    Parameters
    ----------
    cohort : Cohort
    fits : sequence of Selection
        One for each fold. The folds share their pool.
    alpha : float
        The penalty, as a multiple of the mean diagonal of the training rows' Gram matrix.
    run : Run

    Returns
    -------
    list of Decisions
        In the order of `fits`. A final fold's holds its model.
    """
    iterates = _iterating_pays(cohort, fits[0], alpha)
    if iterates:
        further_bytes = 800 * cohort.n_rows  # a hundred vectors, most of them for the confounds
    elif _may_refine(cohort, fits[0], alpha):
        further_bytes = 8 * cohort.n_rows**2  # a Cholesky factor
    else:
        further_bytes = 0
    mean_gram = None
    decisions: list[Decisions] = []
    for folds, solving in scaled_batches(cohort, fits, further_bytes, run, reads_gaps=iterates):
        refined: dict[int, RidgeFit] = {}
        if iterates:
            iterating, solving = solving.split(20, 1)
            refined = conjugate_gradients(folds, alpha, iterating)
        elif _refining_pays(folds, alpha):
            refining, solving = solving.split(4, 1)
            if mean_gram is None:
                mean_gram = folds.gram(folds.mean_scale(), np.float32, run.silent())
            if not folds.has_outlying_row(mean_gram):
                refined = refine(folds, mean_gram, alpha, refining)
        decisions += _decide_batch(folds, refined, alpha, solving)
    return decisions


def _may_round(fit: Selection, alpha: float) -> bool:
    """Whether the features are so many, and the penalty so large, that their products are made in float32."""
    return fit.n_used >= FLOAT32_FROM and alpha >= LEAST_ALPHA_FOR_FLOAT32


def _may_refine(cohort: Cohort, fit: Selection, alpha: float) -> bool:
    """Whether Gram matrices are dear, and `ScaledFolds.products` can stand in for them in float32."""
    has_many_cells = fit.n_used >= max(cohort.n_rows, CELLS_TO_REFINE / cohort.n_rows)
    is_dear = fit.n_used >= FLOAT32_FROM or has_many_cells
    return is_dear and alpha >= LEAST_ALPHA_FOR_FLOAT32 and not fit.common_scale


def _iterating_pays(cohort: Cohort, fit: Selection, alpha: float) -> bool:
    """A Gram matrix needs only the features in use, but a pass is quickest if it reads them all."""
    is_stored = isinstance(cohort.matrix, np.ndarray)  # ComBat would have to be applied anew in each pass
    is_large = cohort.n_rows * fit.n_used >= ROWS_TO_ITERATE * cohort.n_features
    return is_stored and is_large and _may_refine(cohort, fit, alpha)


def _refining_pays(folds: ScaledFolds, alpha: float) -> bool:
    if not _may_refine(folds.cohort, folds.fits[0], alpha):
        return False
    # Rough operation counts, in units of n_rows: a Gram matrix for each fold, or one and three rounds.
    own_grams = sum(fit.n_used for fit in folds.fits) * folds.cohort.n_rows / 2
    n_vectors = max(len(folds) * len(folds.cohort.design.target.columns), 30)
    return (folds.cohort.n_rows + 8 * n_vectors) * len(folds.columns) < own_grams


def _decide_batch(
    folds: ScaledFolds, refined: dict[int, RidgeFit], alpha: float, run: Run
) -> list[Decisions]:
    """Decide every fold, solving those that are not `refined` from their own Gram matrices."""
    cohort = folds.cohort
    folds.expect_grams(len(folds) - len(refined))
    # A single Gram matrix is worth every thread, and several are worth one each.
    is_single = len(folds) - len(refined) == 1
    threads = run if is_single else run.alone()

    def products(index: int) -> RowProducts:
        fit = folds.fits[index]
        may_round = _may_round(fit, alpha)
        # Nearly as many features as rows are cheaper as a float32 Gram matrix than as copies of z-scores.
        if fit.n_used < (cohort.n_rows / 2 if may_round else cohort.n_rows):
            return folds.coordinates(index)
        return folds.adjusted_gram(index, np.float32 if may_round else np.float64, threads)

    def decide(index: int) -> Decisions:
        fold = folds.fits[index].fold
        ridge = refined.get(index) or _solved(cohort, products(index), fold.train, alpha)
        intercepts = ridge.intercepts(cohort.design.target, fold.train)
        models = folds.models(index, ridge.betas, intercepts, threads.silent()) if fold.final else []
        return Decisions.of_outputs(ridge.outputs[:, fold.test] + intercepts[:, None], models)

    operations = 0 if is_single else cohort.n_rows**2 * (folds.fits[0].n_used + cohort.n_rows)
    by_fold = run.silent() if is_single else run
    decisions = list(by_fold.for_items_of(operations).map(decide, range(len(folds))))
    run.report(1)
    return decisions


def ridge_components(cohort: Cohort, fits: Sequence[Components], alpha: float, run: Run) -> list[Decisions]:
    """`ridge_folds` for principal components, which keep their relative sizes."""

    def decide(fit: Components) -> Decisions:
        ridge = _solved(cohort, fit.products, fit.fold.train, alpha)
        intercepts = ridge.intercepts(cohort.design.target, fit.fold.train)
        outputs = ridge.outputs[:, fit.fold.test] + intercepts[:, None]
        models = list(zip(ridge.betas, intercepts, strict=True)) if fit.fold.final else []
        return Decisions.of_outputs(outputs, models, is_dual=True)

    return list(run.for_items_of(cohort.n_rows**3).map(decide, fits))


def _solved(cohort: Cohort, products: RowProducts, train: np.ndarray, alpha: float) -> RidgeFit:
    return RidgeSolver(products, train, alpha).solve(
        centred_target(cohort.design.target, train), cohort.n_rows
    )
