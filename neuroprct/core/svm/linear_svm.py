"""The linear SVM on scaled features, for all the folds of a pool: hinge loss, classes weighted equally."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import Components, Decisions, Selection
from neuroprct.core.run import Run
from neuroprct.core.scaling.batches import scaled_batches
from neuroprct.core.scaling.scaled_folds import FLOAT32_FROM, ScaledFolds
from neuroprct.core.sums.row_products import RowProducts
from neuroprct.core.svm import refinement
from neuroprct.core.svm.fit import ROUGH_TIE, SvmFit, solve_with_warm_starts


def svm_folds(cohort: Cohort, fits: Sequence[Selection], C: float, run: Run) -> list[Decisions]:
    """Fit an SVM to each fold's selected features, scaled on its training rows, and decide its test rows.

    Folds are refined together where that pays. The others, and any that fail to converge, are solved singly.

    Parameters
    ----------
    cohort : Cohort
    fits : sequence of Selection
        One for each fold. The folds share their pool.
    C : float
        The mean cost of a margin violation.
    run : Run

    Returns
    -------
    list of Decisions
        In the order of `fits`. A final fold's holds its model.
    """
    sides = _positive_sides(cohort)
    refiner = refinement.Refiner(sides, C)
    decisions = []
    for folds, step in scaled_batches(cohort, fits, 400 * cohort.n_rows * len(sides), run):  # 50 vectors each
        solved: dict[int, list[SvmFit]] = {}
        if refinement.refining_pays(folds):
            refining, step = step.split(7, 1)
            solved = refiner.solve(folds, refining)
        if unsolved := [index for index in range(len(folds)) if index not in solved]:
            solved |= _solve_singly(folds, sides, unsolved, C, step)
        decisions += [_decide(folds, index, solved[index], run.silent()) for index in range(len(folds))]
    return decisions


def _positive_sides(cohort: Cohort) -> np.ndarray:
    """(n_svms, n_rows) True at positive rows.

    Each of many classes has its own SVM, against all the others.
    """
    return cohort.design.target.columns > 0


def _solve_singly(
    folds: ScaledFolds, sides: np.ndarray, indices: list[int], C: float, run: Run
) -> dict[int, list[SvmFit]]:
    """Solve some folds, each from its own Gram matrix."""
    n_rows = folds.cohort.n_rows
    folds.expect_grams(sum(folds.fits[index].n_used >= n_rows for index in indices))

    def solve(index: int, warm_starts: Sequence[SvmFit | None]) -> list[SvmFit]:
        selection = folds.fits[index]
        train = selection.fold.train
        # The first fold is solved before the others start, so it can use every thread.
        threads = run.silent() if index == indices[0] else run.alone()
        if selection.n_used >= max(FLOAT32_FROM, n_rows) and folds.runs is None:
            rounded = folds.adjusted_gram(index, np.float32, threads)
            rough = _solve_sides(rounded, sides, train, C, warm_starts)
            if all(rounded.float32_error(svm.beta_by_row) < refinement.REFINED_TOLERANCE for svm in rough):
                return [replace(svm, margin_tie=ROUGH_TIE) for svm in rough]
            warm_starts = rough
        exact: RowProducts
        if selection.n_used < n_rows:
            exact = folds.coordinates(index)
        else:
            exact = folds.adjusted_gram(index, np.float64, threads)
        return _solve_sides(exact, sides, train, C, warm_starts)

    operations = n_rows**2 * (folds.fits[0].n_used + 200)
    solutions = solve_with_warm_starts(solve, indices, len(sides), run.for_items_of(operations))
    return dict(zip(indices, solutions, strict=True))


def _solve_sides(
    products: RowProducts,
    sides: np.ndarray,
    train: np.ndarray,
    C: float,
    warm_starts: Sequence[SvmFit | None],
) -> list[SvmFit]:
    return [SvmFit.solved(products, y, train, C, start) for y, start in zip(sides, warm_starts, strict=True)]


def _decide(folds: ScaledFolds, index: int, svms: list[SvmFit], run: Run) -> Decisions:
    """One fold's decisions. Only a final fold needs the weights, which cost a pass over the features."""
    fold = folds.fits[index].fold
    outputs, intercepts = zip(*(svm.decide(fold.test) for svm in svms), strict=True)
    if not fold.final:
        return Decisions.of_outputs(np.array(outputs), [])
    models = folds.models(index, *_dual_models(svms, intercepts), run)
    return Decisions.of_outputs(np.array(outputs), models)


def _dual_models(svms: list[SvmFit], intercepts: Sequence[float | None]) -> tuple[np.ndarray, np.ndarray]:
    """(n_svms, n_rows) coefficients and (n_svms,) intercepts. Both are 0 for an SVM without a direction."""
    has_direction = np.array([intercept is not None for intercept in intercepts])
    betas = np.array([svm.beta_by_row for svm in svms]) * has_direction[:, None]
    return betas, np.array([intercept or 0.0 for intercept in intercepts])


def svm_components(cohort: Cohort, fits: Sequence[Components], C: float, run: Run) -> list[Decisions]:
    """Fit an SVM to each fold's principal components, and decide its test rows.

    All components are divided by one number, so the SVM needs only the rows' inner products, not the scores.

    Parameters
    ----------
    cohort : Cohort
    fits : sequence of Components
        One for each fold. The folds share their pool.
    C : float
        The mean cost of a margin violation.
    run : Run

    Returns
    -------
    list of Decisions
        In the order of `fits`.
    """
    sides = _positive_sides(cohort)

    def factor(fit: Components) -> float:
        """Giving the components a mean variance of 1 divides their inner products by that mean variance."""
        return (len(fit.fold.train) - 1) * fit.nsel / fit.total_squares

    def solve(fit: Components, warm_starts: Sequence[SvmFit | None]) -> list[SvmFit]:
        return _solve_sides(fit.products.scaled(factor(fit)), sides, fit.fold.train, C, warm_starts)

    def decide(fit: Components, svms: list[SvmFit]) -> Decisions:
        outputs, intercepts = zip(*(svm.decide(fit.fold.test) for svm in svms), strict=True)
        if not fit.fold.final:
            return Decisions.of_outputs(np.array(outputs), [])
        betas, known_intercepts = _dual_models(svms, intercepts)
        models = list(zip(betas * factor(fit), known_intercepts, strict=True))
        return Decisions.of_outputs(np.array(outputs), models, is_dual=True)

    solutions = solve_with_warm_starts(solve, fits, len(sides), run.for_items_of(100 * cohort.n_rows**2))
    return [decide(fit, svms) for fit, svms in zip(fits, solutions, strict=True)]
