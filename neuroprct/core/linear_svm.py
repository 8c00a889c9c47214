"""The linear SVM on z-scored features, for all the folds of a pool.

Each fold has its own features and standard deviations, and so its own Gram matrix: n^2 p operations.
Where folds keep thousands of features it is cheaper never to form those. The folds then start from
one shared Gram matrix, and are refined until they are optimal for their own, which needs only that
matrix times a vector: 4 n p operations a round, for all folds in two matrix products.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroprct.core.adjustment import Residualiser
from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.fold_fit import Selection, Supports, Verdict
from neuroprct.core.gram import gram_matrix
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.svm_solver import balanced_costs, best_intercept, optimise, solve_svm, violation

BATCH_BYTES = 2**27
REFINED_TOLERANCE = 1e-4
"""Refinement stops at this violation of the optimality conditions; LIBSVM stops at 1e-3."""
MAX_ROUNDS = 15

Solution = tuple[np.ndarray, np.ndarray, float]
"""The training rows' coefficients, w.x for every row, and the intercept."""


def svm_folds(cohort: Cohort, fits: Sequence[Selection], C: float, run: Run) -> list[Verdict]:
    """Hinge loss, with each class weighted n / (2 n_class)."""
    per_fold = 4 * len(Supports(fits).columns) * (1 + 2 * cohort.has_missing) + 8 * cohort.n_rows**2
    n_batches = min(len(fits), -(-len(fits) * per_fold // BATCH_BYTES))
    verdicts = []
    for number, indices in enumerate(np.array_split(np.arange(len(fits)), n_batches)):
        step = run.share(number, n_batches)
        batch = _Batch(cohort, [fits[index] for index in indices], C, step.part(0, 0.2))
        solutions = batch.refine(step.part(0.2, 0.9)) if batch.refining_pays() else {}
        rest = [index for index in range(len(indices)) if index not in solutions]
        solutions |= batch.solve_each(rest, step.part(0.9 if solutions else 0.2, 1))
        verdicts += [batch.verdict(index, solutions[index]) for index in range(len(indices))]
    return verdicts


class _Batch:
    """Folds with their scales: (folds, union of their features) 1 / SD, or 0 where a feature is unused."""

    def __init__(self, cohort: Cohort, fits: Sequence[Selection], C: float, run: Run) -> None:
        supports = Supports(fits)
        self.features = self.columns = supports.columns
        # The columns are read many times over, and gathering scattered ones is slow: do it once.
        if len(self.columns) < min(cohort.n_features, BATCH_BYTES / (4 * cohort.n_rows)):
            cohort = replace(cohort, matrix=cohort.stored(self.columns), cache={})
            self.columns = np.arange(cohort.n_features)
        self.cohort, self.fits, self.C = cohort, fits, C
        self.sets = RowSets.training(cohort, [fit.fold for fit in fits])
        self.scales = np.empty((len(fits), len(self.columns)), np.float32)
        # Without missing cells any centre will do, and the folds share one. With them it is also the fill.
        self.centres = np.empty((len(fits) if cohort.has_missing else 1, len(self.columns)))

        def measure(block: tuple[slice, Columns]) -> None:
            moments = self.sets.moments(block[1])
            variance = self.sets.total(moments)
            variance[(variance == 0) | ~supports.at(block[0])] = np.inf
            self.scales[:, block[0]] = np.sqrt((self.sets.size[:, None] - 1) / variance)
            self.centres[:, block[0]] = moments.block.centre + (moments.mean if cohort.has_missing else 0)

        run.each(measure, self.sets.blocks(self.columns))
        for scale, fit in zip(self.scales, fits, strict=True):
            if fit.common_scale and (used := scale > 0).any():
                scale[used] = np.mean(scale[used].astype(np.float64) ** -2) ** -0.5

    def solve_each(self, indices: Sequence[int], run: Run) -> dict[int, Solution]:
        """Form each fold's own Gram matrix."""
        inner = run if len(indices) == 1 else run.alone()

        def solve(index: int) -> Solution:
            used, train = np.flatnonzero(self.scales[index] > 0), self.fits[index].fold.train
            centre = self.centres[index % len(self.centres), used]
            gram = gram_matrix(self.cohort, self.columns[used], centre, self.scales[index, used], inner)
            gram = Residualiser.of(self.sets, index).gram(gram)[:, train]
            beta, intercept = solve_svm(gram[train], self.cohort.y[train], self.C)
            return beta, gram @ beta, intercept

        operations = self.cohort.n_rows**2 * (self.fits[0].nsel + 200)
        return dict(zip(indices, run.for_items_of(operations).map(solve, indices), strict=True))

    def refining_pays(self) -> bool:
        """Compare rough operation counts, in units of n."""
        n, n_folds = self.cohort.n_rows, len(self.fits)
        one_by_one = sum(fit.nsel for fit in self.fits) * (n + 100)
        together = len(self.columns) * (n + 100 + 12 * max(n_folds, 30)) + 5000 * n * n_folds
        return together < one_by_one and not self.cohort.has_missing

    def refine(self, run: Run) -> dict[int, Solution]:
        """The solutions of the folds that converge."""
        cohort, centre = self.cohort, self.centres[0]
        shared = np.sqrt(np.einsum("sj,sj->j", self.scales, self.scales, dtype=np.float64) / len(self.fits))
        gram = gram_matrix(cohort, self.columns, centre, shared, run.part(0, 0.1))
        blocks = cohort.blocks(self.columns, 1024)

        def products(coefficients: np.ndarray, active: list[int], step: Run) -> np.ndarray:
            # Float32 is enough: the block is centred first, and the tolerance is 1e-4.
            def product(block: tuple[slice, Columns]) -> np.ndarray:
                stored = cohort.stored(block[1])
                exact = np.result_type(stored, np.float32)
                values = np.subtract(stored, centre[block[0]].astype(exact), dtype=exact).astype(
                    np.float32, copy=False
                )
                scales = self.scales[active, block[0]]
                weights = coefficients @ values
                weights *= scales
                weights *= scales
                return weights @ values.T

            return sum(step.map(product, blocks), np.zeros(coefficients.shape))

        start = lambda index: _Refinement(self, index, gram)  # noqa: E731
        waiting = dict(enumerate(run.part(0.1, 0.2).map(start, range(len(self.fits)))))
        solutions = {}
        for round_number in range(MAX_ROUNDS):
            step = run.part(1 - 0.8 * 0.7**round_number, 1 - 0.8 * 0.7 ** (round_number + 1))
            active = list(waiting)
            raw = products(np.array([waiting[index].raw() for index in active], np.float32), active, step)
            advanced = step.part(1, 1).map(
                lambda pair: waiting[pair[0]].advance(pair[1]), zip(active, raw, strict=True)
            )
            for index, solution in zip(active, list(advanced), strict=True):
                if solution is not None:
                    solutions[index] = solution
                    del waiting[index]
            if not waiting:
                break
        return solutions

    def verdict(self, index: int, solution: Solution) -> Verdict:
        beta, outputs, intercept = solution
        fit = self.fits[index]
        decisions = outputs[fit.fold.test] + intercept
        if not fit.fold.final:
            return Verdict(decisions)

        sets, used = RowSets.training(self.cohort, [fit.fold]), np.searchsorted(self.features, fit.columns)
        coefficients = _raw_coefficients(Residualiser.of(sets, 0), fit.fold.train, beta)
        weights = self.scales[index, used].astype(np.float64) ** 2
        for place, block in sets.blocks(self.columns[used]):
            moments = sets.moments(block)
            weights[place] *= coefficients @ moments.filled(0)
            intercept -= weights[place] @ (moments.mean[0] + moments.block.centre)
        return Verdict(decisions, (weights, float(intercept)))


def _raw_coefficients(residualiser: Residualiser, train: np.ndarray, beta: np.ndarray) -> np.ndarray:
    by_row = np.zeros(len(residualiser.design))
    by_row[train] = beta
    return residualiser.apply_transposed(by_row)


class _Refinement:
    """One fold's solution under a stand-in for its Gram matrix, which BFGS updates bring ever closer."""

    def __init__(self, batch: _Batch, index: int, shared_gram: np.ndarray) -> None:
        self.train = batch.fits[index].fold.train
        self.residualiser = Residualiser.of(batch.sets, index)
        self.gram = self.residualiser.gram(shared_gram)[self.train].take(self.train, axis=1)
        self.costs = balanced_costs(batch.cohort.y[self.train], batch.C)
        self.beta, self.outputs = np.zeros(len(self.train)), np.zeros(len(self.train))
        self._step(1e-2)

    def raw(self) -> np.ndarray:
        return _raw_coefficients(self.residualiser, self.train, self.beta)

    def advance(self, raw_outputs: np.ndarray) -> Solution | None:
        """Take the true outputs of the present coefficients: accept them, or improve on them."""
        outputs = self.residualiser.apply(raw_outputs)
        true = outputs[self.train]
        if violation(self.costs, self.beta, true) < REFINED_TOLERANCE:
            return self.beta, outputs, best_intercept(true, self.costs)
        move, response = self.beta - self.last_beta, true - self.outputs
        expected = self.gram @ move
        if min(move @ response, move @ expected) > 0:
            pair = np.array([response, expected])
            self.gram += pair.T @ (pair / np.array([[move @ response], [-move @ expected]]))
        self.outputs = true
        self._step(max(violation(self.costs, self.beta, true) / 100, REFINED_TOLERANCE / 4))
        return None

    def _step(self, tolerance: float) -> None:
        self.last_beta = self.beta.copy()
        optimise(self.gram, self.costs, self.beta, self.outputs.copy(), tolerance)
