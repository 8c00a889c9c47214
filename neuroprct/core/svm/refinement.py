"""Many folds' SVMs on thousands of features, without any fold's own Gram matrix.

That matrix costs n^2 p operations; its product with a vector costs 4 n p, and all folds get theirs from two
matrix products. So each fold is solved under a stand-in, and is then refined in rounds: its true outputs
show how far from optimal it is, and a BFGS update brings the stand-in closer.

The cheapest stand-in is the folds' mean Gram matrix. Where a few features decide some rows, as in lesion
maps, that is too far off, and each fold amends a shared matrix by the features in which it is unusual.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from neuroprct.core.adjust.adjustment import Residualiser
from neuroprct.core.run import Run
from neuroprct.core.svm.fit import ROUGH_TIE, SvmFit, solve_in_turn
from neuroprct.core.svm.scaled_folds import ScaledFolds

VERIFIED_TOLERANCE = 1e-3
"""The largest violation of the optimality conditions that true outputs may show. LIBSVM stops here too."""
TOLERANCE = 1e-4
"""What a last step must bring that down to, at the rate of the round before."""
SLOWEST_RATE = 0.7
"""A fold gives up on its stand-in if the violation falls by less than this factor a round, on average."""
START_TOLERANCE = 1e-2
"""A first stand-in is no nearer than this to a fold's own matrix, so solving it further is wasted."""
LONGEST_ROW = 1e8
"""A stand-in is useless if a training row's mean squared z-score is above this."""
AMENDED_BYTES = 2**28
"""What the amended matrices that exist at one time may take."""


def refining_pays(folds: ScaledFolds) -> bool:
    """Compare rough operation counts, in units of n. Only plain z-scores of complete rows can share."""
    n, kept = folds.cohort.n_rows, sum(fit.nsel for fit in folds.fits)
    if folds.cohort.has_missing or folds.fits[0].common_scale or kept < n * len(folds):
        return False
    # The constants come from timings. Reading and scaling a cell costs about as much as 100 operations.
    per_gram_column = n + 100
    rounds = 12 * max(len(folds), 30) * len(folds.columns)
    solving = (600_000 + 600 * n) * len(folds)
    return len(folds.columns) * per_gram_column + rounds + solving < kept * per_gram_column


def _has_wild_row(folds: ScaledFolds, gram: np.ndarray) -> bool:
    """The fold that holds a wild row out scales it up for all, until the solver drowns in rounding error."""
    return bool(gram.diagonal()[folds.sets.pool.rows].max() > LONGEST_ROW * len(folds.columns))


class Refiner:
    """Solves batches of one pool's folds, which share the first batch's mean Gram matrix."""

    def __init__(self, C: float) -> None:
        self.C = C
        self.mean_gram: np.ndarray | None = None

    def solve(self, folds: ScaledFolds, run: Run) -> dict[int, SvmFit]:
        """The solutions of the folds that converge, by their index."""
        n = folds.cohort.n_rows
        if self.mean_gram is None:
            self.mean_gram = self._gram(folds, folds.mean_scale(), run.part(0, 0.05))
        mean, solved = self.mean_gram, {}
        if not _has_wild_row(folds, mean):
            solved = self._refine(folds, range(len(folds)), lambda index: mean, run.part(0.05, 0.6))
        rest = [index for index in range(len(folds)) if index not in solved]
        if len(rest) > 3:  # fewer are quicker solved singly
            usual = folds.usual_scale()
            shared = self._gram(folds, usual, run.part(0.6, 0.6))
            batches = np.array_split(rest, min(len(rest), -(-8 * n * n * len(rest) // AMENDED_BYTES)))
            for number, batch in enumerate(batches):
                step = run.part(0.6, 1).share(number, len(batches))
                solved |= self._refine(
                    folds, batch.tolist(), lambda index: folds.amended(shared, usual, index), step
                )
        return solved

    def _gram(self, folds: ScaledFolds, scale: np.ndarray, run: Run) -> np.ndarray:
        """In float32, unless a trial shows that nearly equal rows need more digits."""
        gram = folds.gram(scale, np.float32, run)
        if _has_wild_row(folds, gram):
            return folds.gram(scale, np.float64, run)
        trial = _Refinement(folds, 0, gram)
        trial.start(self.C, None)
        return gram if trial.rounding < TOLERANCE else folds.gram(scale, np.float64, run)

    def _refine(
        self, folds: ScaledFolds, indices: Sequence[int], stand_in: Callable[[int], np.ndarray], run: Run
    ) -> dict[int, SvmFit]:
        each = run.silent().for_items_of(100 * folds.cohort.n_rows**2)
        refinements = waiting = list(
            each.map(lambda index: _Refinement(folds, index, stand_in(index)), indices)
        )
        solve_in_turn(lambda fold, near: fold.start(self.C, near), refinements, each)
        done = 0.0
        while waiting:
            precision = np.float32 if max(fold.rounding for fold in waiting) < TOLERANCE else np.float64
            moves = np.array([fold.residualiser.to_raw(fold.move) for fold in waiting], precision)
            step = run.part(done, done := 0.3 + 0.7 * done)
            responses = folds.products([fold.index for fold in waiting], moves, step)
            each.each(lambda pair: pair[0].advance(pair[1]), zip(waiting, responses, strict=True))
            waiting = [fold for fold in waiting if fold.promising and not fold.converged]
            if 2 * (len(waiting) + sum(fold.converged for fold in refinements)) < len(refinements):
                break  # most have given up, and a round costs little less for a few than for all
        return {fold.index: fold.fit for fold in refinements if fold.converged}


class _Refinement:
    """One fold. `true` holds its true outputs before `move`, the last change of its coefficients.

    `violations` has a nominal 1 for the start, and then what the true outputs showed in each round.
    """

    def __init__(self, folds: ScaledFolds, index: int, gram: np.ndarray) -> None:
        fold = folds.fits[index].fold
        self.index, self.y, self.train, self.final = index, folds.cohort.design.y, fold.train, fold.final
        self.residualiser = Residualiser.of(folds.sets, index)
        self.stand_in = self.residualiser.gram(gram)
        self.true, self.violations, self.converged = np.zeros(len(self.y)), [1.0], False

    def start(self, C: float, near: SvmFit | None) -> SvmFit:
        self.fit = SvmFit.solved(self.stand_in, self.y, self.train, C, near, START_TOLERANCE)
        self.fit.margin_tie = ROUGH_TIE
        self.move = self.fit.by_row
        return self.fit

    @property
    def rounding(self) -> float:
        """The error that float32 would add to the response to `move`."""
        return self.stand_in.float32_error(self.move)

    @property
    def promising(self) -> bool:
        first, *later = self.violations[1:]
        return len(later) < 2 or later[-1] < first * SLOWEST_RATE ** len(later)

    def advance(self, raw_response: np.ndarray) -> None:
        """Learn from how the outputs truly followed the last move, and make the next."""
        response, expected = self.residualiser.apply(raw_response), self.fit.outputs - self.true
        found, foreseen = self.move @ response, self.move @ expected
        if min(found, foreseen) > 0:
            if not self.true.any():  # folds keep different numbers of features: match the scale first
                ratio = found / foreseen
                self.stand_in, expected, foreseen = self.stand_in.scaled(ratio), expected * ratio, found
            pair = np.array([response, expected])
            self.stand_in = self.stand_in.plus(pair, pair / np.array([[found], [-foreseen]]))
        self.fit.outputs = self.true = self.true + response
        before, worst = self.violations[-1], self.fit.violation
        self.violations.append(worst)
        self.converged = worst < TOLERANCE
        if self.converged:
            return
        start = self.fit.by_row
        self.fit.improve(self.stand_in, max(worst / 100, TOLERANCE / 4))
        self.move = self.fit.by_row - start
        # A small last move needs no round of its own, except where the coefficients themselves are wanted.
        small = max(worst, np.abs(self.fit.outputs - self.true).max() / 3) < VERIFIED_TOLERANCE
        foretold = worst * (worst / before)
        self.converged = small and foretold < TOLERANCE and not self.final
