"""Many folds' SVMs on thousands of features, by iterative refinement, without any fold's own Gram matrix.

For n rows and p features that matrix costs n^2 p operations. Its product with a vector costs 4 n p, and all
folds get theirs from two matrix products. So each fold is solved under an approximate Gram matrix, and is
then refined in rounds: its true outputs show how far it is from the KKT conditions, a BFGS update brings
the approximation closer, and the solver moves on from there. Convergence is judged by the true outputs, so
the approximation, which held-out rows have shaped, can move the solution only within the tolerances below.

The cheapest approximation is the folds' mean Gram matrix. Where a few features decide some rows, as in
lesion maps, that is too far off, and each fold amends a shared matrix by the features in which it is unusual.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from neuroprct.core.adjust.adjustment import Residualiser
from neuroprct.core.run import Run
from neuroprct.core.scaling.batches import in_batches
from neuroprct.core.scaling.scaled_folds import ScaledFolds
from neuroprct.core.svm.fit import ROUGH_TIE, SvmFit, solve_with_warm_starts

VERIFIED_TOLERANCE = 1e-3
"""The largest violation of the KKT conditions that true outputs may show. LIBSVM stops here too."""
REFINED_TOLERANCE = 1e-4
"""What a last step must bring that down to, at the rate of the round before."""
SLOWEST_RATE = 0.7
"""A fold gives up if the violation falls by less than this factor a round, on average."""
START_TOLERANCE = 1e-2
"""A first approximation is no nearer than this to a fold's own matrix, so solving it further is wasted."""
AMENDED_BYTES = 2**28
"""What the amended matrices that exist at one time may take."""


def refining_pays(folds: ScaledFolds) -> bool:
    """Whether these folds can be refined together, and that should be quicker than solving each."""
    n_rows = folds.cohort.n_rows
    n_columns = len(folds.columns)
    total_selected = sum(fit.n_used for fit in folds.fits)
    # Only plain z-scores can share products, and few features need no Gram matrix.
    if folds.fits[0].common_scale or total_selected < n_rows * len(folds):
        return False
    if folds.runs is not None:  # a Gram matrix costs as much as hundreds of products
        return len(folds) > 2
    # Rough operation counts, in units of n_rows, with constants from timings. Reading and scaling a cell
    # costs about as much as 100 operations.
    per_gram_column = n_rows + 100
    n_rounds = 6
    if folds.has_quick_grams:
        # Gram matrices are several times cheaper, so folds can afford to start from amended ones.
        per_gram_column = n_rows // 4
        n_rounds = 2
    own_grams = total_selected * per_gram_column
    shared_gram = n_columns * per_gram_column + (own_grams / 5 if folds.has_quick_grams else 0)
    n_svms = len(folds) * len(folds.cohort.design.target.columns)
    rounds = 2 * n_rounds * max(n_svms, 30) * n_columns
    solving = 100 * n_rounds * (1000 + n_rows) * n_svms
    return shared_gram + rounds + solving < own_grams


class Refiner:
    """Solves batches of one pool's folds, which share the first batch's mean Gram matrix.

    Parameters
    ----------
    sides : (n_svms, n_rows) bool
        True at the positive rows of each of a fold's SVMs.
    C : float
        The mean cost of a margin violation.
    """

    def __init__(self, sides: np.ndarray, C: float) -> None:
        self.sides = sides
        self.C = C
        self.mean_gram: np.ndarray | None = None
        self.mean_has_failed = False

    def solve(self, folds: ScaledFolds, run: Run) -> dict[int, list[SvmFit]]:
        """Refine from the mean Gram matrix, and then from amended ones where that fails.

        Returns
        -------
        dict of int to list of SvmFit
            The solutions of the folds that converge, by their index in `folds`.
        """
        solved: dict[int, list[SvmFit]] = {}
        # Folds that keep different features need many rounds from their mean, but three once it is amended.
        # A small lesion's products can hang on a few features, so there the folds must keep all but the same.
        overlap = sum(fit.n_used for fit in folds.fits) / (len(folds) * len(folds.columns))
        keep_alike = overlap > (0.75 if folds.runs is None else 0.95)
        amending_is_quick = folds.has_quick_grams or folds.runs is not None
        averaging, from_mean, from_amended = run.split(1, 18, 1) if keep_alike else run.split(1, 11, 8)
        if (keep_alike or not amending_is_quick) and not self.mean_has_failed:
            if self.mean_gram is None:
                self.mean_gram, _ = self._shared_gram(folds, folds.mean_scale(), averaging)
            mean_gram = self.mean_gram
            if not folds.has_outlying_row(mean_gram):
                solved = self._refine(folds, range(len(folds)), lambda index: mean_gram, from_mean)
            self.mean_has_failed = not solved

        unsolved = [index for index in range(len(folds)) if index not in solved]
        if len(unsolved) > 3:  # fewer are quicker solved singly
            folds.expect_grams(len(unsolved))
            usual_scale = folds.usual_scale()
            usual_gram, precision = self._shared_gram(folds, usual_scale, run.silent())
            amended_gram = partial(folds.amended, usual_gram, usual_scale, precision)
            for batch, step in from_amended.in_turn(in_batches(unsolved, usual_gram.nbytes, AMENDED_BYTES)):
                solved |= self._refine(folds, batch, amended_gram, step)
        return solved

    def _shared_gram(self, folds: ScaledFolds, scale: np.ndarray, run: Run) -> tuple[np.ndarray, type]:
        """It and its precision: float32, unless a trial on one fold shows that it needs more digits."""
        gram = folds.gram(scale, np.float32, run)
        if folds.runs is not None:  # which always work in float64
            return gram, np.float64
        if not folds.has_outlying_row(gram):
            trial = _Refinement(folds, self.sides[0], 0, gram)
            trial.start(self.C, None)
            if trial.float32_suffices:
                return gram, np.float32
        return folds.gram(scale, np.float64, run.silent()), np.float64

    def _refine(
        self,
        folds: ScaledFolds,
        indices: Sequence[int],
        gram_of: Callable[[int], np.ndarray],
        run: Run,
    ) -> dict[int, list[SvmFit]]:
        """Refine some folds together. `gram_of` gives a fold's first approximation, before centring."""
        by_fold = run.silent().for_items_of(100 * folds.cohort.n_rows**2)

        def prepare(index: int) -> list[_Refinement]:
            gram = gram_of(index)
            return [_Refinement(folds, y, index, gram) for y in self.sides]

        def start(own: list[_Refinement], warm_starts: Sequence[SvmFit | None]) -> list[SvmFit]:
            return [svm.start(self.C, warm_start) for svm, warm_start in zip(own, warm_starts, strict=True)]

        of_folds = list(by_fold.map(prepare, indices))
        starting, later_rounds = run.split(1, 5)
        solve_with_warm_starts(start, of_folds, len(self.sides), replace(starting, n_jobs=by_fold.n_jobs))

        active = refinements = [svm for own in of_folds for svm in own]
        while active:
            this_round, later_rounds = later_rounds.split(3, 7)  # their number is not known beforehand
            precision = np.float32 if all(svm.float32_suffices for svm in active) else np.float64
            # A fold's Gram matrix is R G R', for its residualiser R. Here is G R' step; `advance` applies R.
            raw_steps = np.array([svm.residualiser.to_raw(svm.step) for svm in active], precision)
            responses = folds.products([svm.index for svm in active], raw_steps, this_round)
            by_fold.each(lambda pair: _Refinement.advance(*pair), zip(active, responses, strict=True))

            active = [svm for svm in active if svm.promising and not svm.converged]
            n_converged = sum(svm.converged for svm in refinements)
            if 2 * (len(active) + n_converged) < len(refinements):
                break  # most have given up, and a round costs little less for a few than for all
        return {
            own[0].index: [svm.fit for svm in own] for own in of_folds if all(svm.converged for svm in own)
        }


class _Refinement:
    """The state of one SVM of one fold between rounds.

    Attributes
    ----------
    approximation : AmendedGram
        What the solver takes for the fold's Gram matrix.
    step : (n_rows,) float
        The last change of the dual coefficients.
    true_outputs : (n_rows,) float
        The outputs under the fold's own Gram matrix, before `step`.
    violations : list of float
        The violation of the KKT conditions that the true outputs showed in each round.
    """

    def __init__(self, folds: ScaledFolds, y: np.ndarray, index: int, gram: np.ndarray) -> None:
        self.index = index
        self.fold = folds.fits[index].fold
        self.y = y
        self.residualiser = Residualiser.of(folds.sets, index)
        self.approximation = self.residualiser.gram(gram)
        self.true_outputs = np.zeros(len(self.y))
        self.violations: list[float] = []
        self.converged = False

    def start(self, C: float, warm_start: SvmFit | None) -> SvmFit:
        """Solve roughly under the first approximation. That is the first step, from coefficients of 0."""
        self.fit = SvmFit.solved(self.approximation, self.y, self.fold.train, C, warm_start, START_TOLERANCE)
        self.fit.margin_tie = ROUGH_TIE
        self.step = self.fit.beta_by_row
        return self.fit

    @property
    def float32_suffices(self) -> bool:
        """Whether the response to `step` can be computed in float32."""
        return self.approximation.float32_error(self.step) < REFINED_TOLERANCE

    @property
    def promising(self) -> bool:
        """Whether the violation falls fast enough. Every fold gets three rounds to show it."""
        first, *later = self.violations
        return len(later) < 2 or later[-1] < first * SLOWEST_RATE ** len(later)

    def advance(self, raw_response: np.ndarray) -> None:
        """Learn from how the outputs truly followed the last step, and take the next."""
        response = self.residualiser.apply(raw_response)
        self._update_approximation(response)
        self.true_outputs = self.true_outputs + response
        self.fit.outputs = self.true_outputs

        previous_violation = self.violations[-1] if self.violations else 1.0
        violation = self.fit.violation
        self.violations.append(violation)
        self.converged = violation < REFINED_TOLERANCE
        if self.converged:
            return

        previous_beta = self.fit.beta_by_row
        self.fit.improve(self.approximation, max(violation / 100, REFINED_TOLERANCE / 4))
        self.step = self.fit.beta_by_row - previous_beta

        # A small last step needs no round to check it, except where the coefficients themselves are wanted.
        largest_change = np.abs(self.fit.outputs - self.true_outputs).max()
        is_small = max(violation, largest_change / 3) < VERIFIED_TOLERANCE
        next_violation = violation * (violation / previous_violation)  # if it falls at the same rate
        self.converged = is_small and next_violation < REFINED_TOLERANCE and not self.fold.final

    def _update_approximation(self, response: np.ndarray) -> None:
        """The BFGS update, after which the approximation B maps the step s to its true response r.

        B becomes B + r r' / (s' r) - (B s)(B s)' / (s' B s).
        """
        expected = self.fit.outputs - self.true_outputs  # B s
        true_curvature = self.step @ response
        expected_curvature = self.step @ expected
        if not min(true_curvature, expected_curvature) > 0:  # B must stay positive semidefinite
            return
        if not self.true_outputs.any():
            # Folds keep different numbers of features, so the first round matches B's overall size.
            ratio = true_curvature / expected_curvature
            self.approximation = self.approximation.scaled(ratio)
            expected = expected * ratio
            expected_curvature = true_curvature
        vectors = np.array([response, expected])
        divisors = np.array([[true_curvature], [-expected_curvature]])
        self.approximation = self.approximation.plus(vectors, vectors / divisors)
