"""The linear SVM on scaled features, for all the folds of a pool: hinge loss, classes weighted equally."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import Components, Decisions, Selection, Supports
from neuroprct.core.run import Run
from neuroprct.core.svm import refinement as svm_refinement
from neuroprct.core.svm.fit import ROUGH_TIE, SvmFit, solve_in_turn
from neuroprct.core.svm.scaled_folds import ScaledFolds

BATCH_BYTES = 2**28
"""Folds are taken in batches whose scales, fills and refinements need about this much."""
FLOAT32_FROM = 5000
"""From this many features on, a Gram matrix is first tried in float32, which takes half the time."""


def svm_folds(cohort: Cohort, fits: Sequence[Selection], C: float, run: Run) -> list[Decisions]:
    """Folds are refined together where that pays. The others, and any that give up, are solved singly."""
    per_fold = 4 * len(Supports(fits).columns) * (1 + 2 * cohort.has_missing) + 400 * cohort.n_rows
    n_batches = min(len(fits), -(-len(fits) * per_fold // BATCH_BYTES))
    verdicts, refiner, quiet = [], svm_refinement.Refiner(C), run.silent()
    for number, indices in enumerate(np.array_split(np.arange(len(fits)), n_batches)):
        step, solved = run.share(number, n_batches), {}
        folds = ScaledFolds(cohort, [fits[index] for index in indices], step.part(0, 0.2))
        if svm_refinement.refining_pays(folds):
            solved = refiner.solve(folds, step.part(0.2, 0.9))
        if rest := [index for index in range(len(folds)) if index not in solved]:
            solved |= _solve_each(folds, rest, C, step.part(0.9 if solved else 0.2, 1))
        verdicts += [_verdict(folds, index, solved[index], quiet) for index in range(len(folds))]
    return verdicts


def _solve_each(folds: ScaledFolds, indices: list[int], C: float, run: Run) -> dict[int, SvmFit]:
    def solve(index: int, near: SvmFit | None) -> SvmFit:
        selection, threads = folds.fits[index], run.silent() if index == indices[0] else run.alone()
        y, train = folds.cohort.design.y, selection.fold.train
        if selection.nsel >= max(FLOAT32_FROM, len(y)):
            quick = folds.adjusted_gram(index, np.float32, threads)
            near = SvmFit.solved(quick, y, train, C, near)
            if quick.float32_error(near.by_row) < svm_refinement.TOLERANCE:
                return replace(near, margin_tie=ROUGH_TIE)
        few = selection.nsel < len(y)
        exact = folds.coordinates(index) if few else folds.adjusted_gram(index, np.float64, threads)
        return SvmFit.solved(exact, y, train, C, near)

    operations = folds.cohort.n_rows**2 * (folds.fits[0].nsel + 200)
    return dict(zip(indices, solve_in_turn(solve, indices, run.for_items_of(operations)), strict=True))


def _verdict(folds: ScaledFolds, index: int, solved: SvmFit, run: Run) -> Decisions:
    fold = folds.fits[index].fold
    decisions, intercept = solved.decide(fold.test)
    if not fold.final:
        return Decisions(decisions)
    return Decisions(
        decisions, folds.model(index, solved.by_row * (intercept is not None), intercept or 0.0, run)
    )


def svm_components(cohort: Cohort, fits: Sequence[Components], C: float, run: Run) -> list[Decisions]:
    """With every component on one scale, the SVM needs only the rows' inner products."""

    def solve(fit: Components, near: SvmFit | None) -> SvmFit:
        products = fit.products.scaled((len(fit.fold.train) - 1) / fit.squares.mean())
        return SvmFit.solved(products, cohort.design.y, fit.fold.train, C, near)

    solved = solve_in_turn(solve, fits, run.for_items_of(100 * cohort.n_rows**2))
    return [Decisions(svm.decide(fit.fold.test)[0]) for fit, svm in zip(fits, solved, strict=True)]
