"""The linear SVM on z-scored features, for all the folds of a pool.

Each fold has its own features and standard deviations, and so its own Gram matrix: n^2 p operations.
Where folds keep thousands of features it is cheaper never to form those. The folds then start from
one shared Gram matrix, and are refined until they are optimal for their own, which needs only that
matrix times a vector: 4 n p operations a round, for all folds in two matrix products.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from neuroprct.core.adjustment import Residualiser
from neuroprct.core.cohort import Cohort
from neuroprct.core.fold_fit import Selection, Supports, Verdict
from neuroprct.core.run import Run
from neuroprct.core.scaled_folds import ScaledFolds
from neuroprct.core.svm_solver import balanced_costs, best_intercept, optimise, solve_svm, violation

BATCH_BYTES = 2**28
REFINED_TOLERANCE = 1e-4
"""Refinement stops at this violation of the optimality conditions; LIBSVM stops at 1e-3."""
MAX_ROUNDS = 15

Solution = tuple[np.ndarray, np.ndarray, float]
"""The training rows' coefficients, w.x for every row, and the intercept."""


def svm_folds(cohort: Cohort, fits: Sequence[Selection], C: float, run: Run) -> list[Verdict]:
    """Hinge loss, with each class weighted n / (2 n_class)."""
    per_fold = 4 * len(Supports(fits).columns) * (1 + 2 * cohort.has_missing) + 8 * cohort.n_rows**2
    n_batches = min(len(fits), -(-len(fits) * per_fold // BATCH_BYTES))
    verdicts, shared_gram = [], None
    for number, indices in enumerate(np.array_split(np.arange(len(fits)), n_batches)):
        step, solutions = run.share(number, n_batches), {}
        folds = ScaledFolds(cohort, [fits[index] for index in indices], step.part(0, 0.2))
        if _refining_pays(folds):
            shared_gram = folds.mean_gram(step.part(0.2, 0.25)) if shared_gram is None else shared_gram
            solutions = _refine(folds, shared_gram, C, step.part(0.25, 0.9))
        rest = [index for index in range(len(folds)) if index not in solutions]
        solutions |= _solve_each(folds, rest, C, step.part(0.9 if solutions else 0.2, 1))
        for index, fit in enumerate(folds.fits):
            beta, outputs, intercept = solutions[index]
            model = folds.model(index, beta, intercept) if fit.fold.final else None
            verdicts.append(Verdict(outputs[fit.fold.test] + intercept, model))
    return verdicts


def _solve_each(folds: ScaledFolds, indices: list[int], C: float, run: Run) -> dict[int, Solution]:
    inner = run if len(indices) == 1 else run.alone()

    def solve(index: int) -> Solution:
        train = folds.fits[index].fold.train
        gram = folds.gram(index, inner).take(train, axis=1)
        beta, intercept = solve_svm(gram[train], folds.cohort.y[train], C)
        return beta, gram @ beta, intercept

    operations = folds.cohort.n_rows**2 * (folds.fits[0].nsel + 200)
    return dict(zip(indices, run.for_items_of(operations).map(solve, indices), strict=True))


def _refining_pays(folds: ScaledFolds) -> bool:
    """Compare rough operation counts, in units of n. Only plain z-scores of complete rows can share."""
    n = folds.cohort.n_rows
    one_by_one = sum(fit.nsel for fit in folds.fits) * (n + 100)
    together = len(folds.columns) * (n + 100 + 12 * max(len(folds), 30)) + 3000 * n * len(folds)
    return together < one_by_one and not (folds.cohort.has_missing or folds.fits[0].common_scale)


def _refine(folds: ScaledFolds, shared_gram: np.ndarray, C: float, run: Run) -> dict[int, Solution]:
    """The solutions of the folds that converge."""
    quiet = run.silent().for_items_of(100 * folds.cohort.n_rows**2)
    waiting = list(quiet.map(lambda index: _Refinement(folds, index, shared_gram, C), range(len(folds))))
    solutions: dict[int, Solution] = {}
    for number in range(MAX_ROUNDS):
        coefficients = np.array([fold.residualiser.to_raw(fold.train, fold.beta) for fold in waiting])
        step = run.part(1 - 0.7**number, 1 - 0.7 ** (number + 1))
        outputs = folds.products([fold.index for fold in waiting], coefficients, step)
        found = list(quiet.map(lambda pair: pair[0].advance(pair[1]), zip(waiting, outputs, strict=True)))
        solutions |= {fold.index: solution for fold, solution in zip(waiting, found, strict=True) if solution}
        if not (waiting := [fold for fold in waiting if fold.index not in solutions]):
            break
    return solutions


class _Refinement:
    """One fold's solution under a stand-in for its Gram matrix, which BFGS updates bring ever closer."""

    def __init__(self, folds: ScaledFolds, index: int, shared_gram: np.ndarray, C: float) -> None:
        self.index, self.train = index, folds.fits[index].fold.train
        self.residualiser = Residualiser.of(folds.sets, index)
        self.gram = self.residualiser.gram(shared_gram)[self.train].take(self.train, axis=1)
        self.costs = balanced_costs(folds.cohort.y[self.train], C)
        self.beta, self.outputs = np.zeros(len(self.train)), np.zeros(len(self.train))
        self._step(1e-2)

    def advance(self, raw_outputs: np.ndarray) -> Solution | None:
        """Take the true outputs of the present coefficients: accept them, or improve on them."""
        outputs = self.residualiser.apply(raw_outputs)
        true = outputs[self.train]
        if (worst := violation(self.costs, self.beta, true)) < REFINED_TOLERANCE:
            return self.beta, outputs, best_intercept(true, self.costs)
        move, response = self.beta - self.last_beta, true - self.outputs
        expected = self.gram @ move
        if min(move @ response, move @ expected) > 0:
            if not self.last_beta.any():  # folds keep different numbers of features: match the scale first
                ratio = (move @ response) / (move @ expected)
                self.gram *= ratio
                expected *= ratio
            pair = np.array([response, expected])
            self.gram += pair.T @ (pair / np.array([[move @ response], [-move @ expected]]))
        self.outputs = true
        self._step(max(worst / 100, REFINED_TOLERANCE / 4))
        return None

    def _step(self, tolerance: float) -> None:
        self.last_beta = self.beta.copy()
        optimise(self.gram, self.costs, self.beta, self.outputs.copy(), tolerance)
