"""Recursive feature elimination with the linear SVM, or with ridge regression for a number.

Either needs only the training rows' Gram matrix, which is a sum of one outer product for each feature.
Each round subtracts the dropped features' terms, and starts from the last round's dual coefficients; so
all rounds together cost about two Gram matrices.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import NUMBER, Target
from neuroprct.core.ranking import highest
from neuroprct.core.ridge.problem import RidgeSolver, centred_target
from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.core.sums.kernels import paired_dots
from neuroprct.core.sums.row_products import AmendedGram, Coordinates, RowProducts
from neuroprct.core.sums.z_scores import write_z_scores
from neuroprct.core.svm.fit import SvmFit
from neuroprct.core.svm.solver import TOLERANCE, balanced_costs, optimise

HELD_BYTES = 2**29
"""Z-scores larger than this are not kept, but worked out again from the cohort in each round."""
BLOCK_CELLS = 2**18
"""Z-scores are worked out and multiplied in blocks of about this many cells."""
REBUILD_SHARE = 1 / 8
"""The Gram matrix starts afresh once this share of its features is left, before rounding error tells."""
SINGLE_PRECISION_FROM = 32
"""Features to a row from which products are float32. They add up in float64, to about seven digits."""


@dataclass(frozen=True)
class Elimination:
    """The outcome of recursive feature elimination.

    Attributes
    ----------
    supports : dict of int to (n_features,) bool
        The features kept, for each count that was asked for.
    ranking : (n_features,) int
        As in scikit-learn, for the least count: 1 if kept, 2 if dropped in the last round, and so on.
    """

    supports: dict[int, np.ndarray]
    ranking: np.ndarray


def eliminate(
    cohort: Cohort, train: np.ndarray, counts: Sequence[int], step: int, C: float, run: Run
) -> Elimination:
    """Fit an SVM to z-scored features, drop those with the smallest absolute weights, and repeat.

    Each of many classes has its own SVM, against the rest, and a feature's squared weights are summed. A
    number has ridge regression instead. Constant features go first, and are in no support.

    Parameters
    ----------
    cohort : Cohort
    train : (n_train,) int
        The training rows.
    counts : sequence of int
        Numbers of features to keep. Each shares all rounds but its last with the smaller ones, so one pass
        serves them all.
    step : int
        Features dropped in a round. A count's last round drops only those above the count.
    C : float
        The mean cost of a margin violation. For a number, ridge's `alpha` is 1 / C.
    run : Run

    Returns
    -------
    Elimination
    """
    n_features = cohort.n_features
    train = cohort.design.in_order(train)
    target = cohort.design.target
    model = _Ridge(target, train, 1 / C) if target.kind == NUMBER else _Svms(target, train, C)
    n_rounds = max(1, math.ceil((n_features - min(counts)) / step))
    pending_counts = sorted(set(counts))
    supports = {}
    last_round = np.zeros(n_features, np.int32)  # the last in which each feature took part

    reading, eliminating = run.split(3, 7)
    with single_threaded_blas():
        features = _Features(cohort, train, np.arange(n_features), reading)
        for number, this_round in eliminating.in_turn(range(n_rounds)):
            weighing, dropping = this_round.split(1, 1)
            importance = features.importance(model.solve(features), weighing)
            columns = features.columns[features.remaining]
            last_round[columns] = number
            n_surviving = len(columns) - step
            while pending_counts and pending_counts[-1] >= n_surviving:
                count = pending_counts.pop()
                kept = highest(importance, count) & (importance >= 0)
                supports[count] = np.zeros(n_features, bool)
                supports[count][columns[kept]] = True
            if pending_counts:
                features = features.keeping(highest(importance, n_surviving), dropping)
    run.report(1)
    ranking = np.where(supports[min(counts)], 1, n_rounds + 1 - last_round)
    return Elimination(supports, ranking)


class _Svms:
    """An SVM for each of the target's columns. Each round starts from the last one's solutions."""

    def __init__(self, target: Target, train: np.ndarray, C: float) -> None:
        self.costs = [balanced_costs(column[train] > 0, C) for column in target.columns]
        self.betas = np.zeros((len(self.costs), len(train)))

    def solve(self, features: _Features) -> np.ndarray:
        """(n_outputs, n_train) the dual coefficients on the remaining features."""
        for costs, beta in zip(self.costs, self.betas, strict=True):  # each beta is moved in place
            if features.gram is not None:
                # The fewer the features, the less is gained by SMO.
                patience = min(3 * len(features.remaining) / len(beta), 16.0)
                optimise(features.gram, costs, beta, features.gram @ beta, TOLERANCE, patience)
            else:
                rows = features.products()
                fit = SvmFit(np.arange(len(beta)), costs, beta, outputs=rows.times(beta))
                fit.improve(rows, TOLERANCE)
        return self.betas


class _Ridge:
    """Ridge regression of a number. Its penalty follows the remaining features' Gram matrix."""

    def __init__(self, target: Target, train: np.ndarray, alpha: float) -> None:
        self.wanted = centred_target(target, train)
        self.alpha = alpha

    def solve(self, features: _Features) -> np.ndarray:
        """(1, n_train) the dual coefficients on the remaining features."""
        n_train = len(features.train)
        solver = RidgeSolver(features.products(), np.arange(n_train), self.alpha)
        return solver.solve(self.wanted, n_train).betas


class _Features:
    """Some features of the training rows, as the elimination thins them out.

    Attributes
    ----------
    columns : (n_columns,) int
        The features at the start. A *place* is an index into these.
    remaining : int array
        The places of those not yet dropped.
    varies : (n_columns,) bool
    z : (n_columns, n_train) float, or None
        The z-scores, unless they take more than `HELD_BYTES`.
    gram : (n_train, n_train) float, or None
        The Gram matrix over the remaining features, unless `columns` are far fewer than the rows.
    """

    def __init__(self, cohort: Cohort, train: np.ndarray, columns: np.ndarray, run: Run) -> None:
        n_columns = len(columns)
        n_train = len(train)
        self.cohort = cohort
        self.train = train
        self.columns = columns
        self.remaining = np.arange(n_columns)
        self.varies = np.empty(n_columns, bool)
        self.block_size = max(1000, BLOCK_CELLS // n_train)
        self.dtype = np.dtype(np.float32 if n_columns > SINGLE_PRECISION_FROM * n_train else np.float64)
        held = n_columns * n_train * self.dtype.itemsize <= HELD_BYTES
        self.z = np.empty((n_columns, n_train), self.dtype) if held else None

        self.gram: np.ndarray | None = None
        if held and 2 * n_columns < n_train:
            self._compute_z_scores(self.remaining, self.z)
            return

        def read_and_multiply(places: np.ndarray) -> np.ndarray:
            # Nothing has been dropped yet, so the places are consecutive.
            out = None if self.z is None else self.z[places[0] : places[-1] + 1]
            z = self._compute_z_scores(places, out)
            return z.T @ z

        self.gram = np.zeros((n_train, n_train))
        for term in run.map(read_and_multiply, _in_blocks(self.remaining, self.block_size)):
            self.gram += term

    def products(self) -> RowProducts:
        """The training rows' inner products over the remaining features."""
        if self.gram is not None:
            no_correction = np.empty((0, len(self.train)))
            return AmendedGram(self.gram, no_correction, no_correction)
        assert self.z is not None
        return Coordinates(np.ascontiguousarray(self.z[self.remaining].T))

    def importance(self, betas: np.ndarray, run: Run) -> np.ndarray:
        """Each remaining feature's root sum of squared weights, where w = z @ beta; -1 for a constant one."""

        def weigh(places: np.ndarray) -> np.ndarray:
            if self.z is None:
                z = self._compute_z_scores(places)
                rows = np.arange(len(places))
            else:
                z = self.z
                rows = places
            # z[rows] @ beta. Unlike BLAS, this gives equal features equal weights, so that they tie.
            weights = [paired_dots(beta[None], np.zeros_like(rows), z, rows) for beta in betas]
            return np.linalg.norm(weights, axis=0)

        block_size = self.block_size if self.z is None else 16 * self.block_size
        sizes = np.concatenate(list(run.map(weigh, _in_blocks(self.remaining, block_size))))
        return np.where(self.varies[self.remaining], sizes, -1)

    def keeping(self, kept: np.ndarray, run: Run) -> _Features:
        """The remaining features where `kept` is True. This object must not be used afterwards."""
        dropped = self.remaining[~kept]
        self.remaining = self.remaining[kept]
        # Start afresh before the subtractions' rounding errors tell, or where that is less work.
        if len(self.remaining) <= max(REBUILD_SHARE * len(self.columns), len(dropped) / 2):
            self.z = None  # frees the memory first
            return _Features(self.cohort, self.train, self.columns[self.remaining], run)

        def multiply(places: np.ndarray) -> np.ndarray:
            z = self._compute_z_scores(places) if self.z is None else self.z.take(places, axis=0)
            return z.T @ z

        if self.gram is not None:
            for term in run.map(multiply, _in_blocks(dropped, self.block_size)):
                self.gram -= term
        return self

    def _compute_z_scores(self, places: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """(places, n_train) z-scores from the cohort. Also fills in `varies`."""
        if out is None:
            out = np.empty((len(places), len(self.train)), self.dtype)
        no_rows = self.train[:0]
        self.varies[places] = write_z_scores(self.cohort, self.train, no_rows, self.columns[places], out)
        return out


def _in_blocks(places: np.ndarray, size: int) -> list[np.ndarray]:
    return [places[start : start + size] for start in range(0, len(places), size)]
