"""Recursive feature elimination with the linear SVM.

The SVM needs only the training rows' Gram matrix. Each round takes the dropped features out of that
matrix, and starts from the last round's solution; so all rounds together cost about two Gram matrices.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.ranking import highest
from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.core.sums.kernels import paired_dots
from neuroprct.core.sums.row_products import Coordinates
from neuroprct.core.sums.z_scores import write_z_scores
from neuroprct.core.svm.fit import SvmFit
from neuroprct.core.svm.solver import TOLERANCE, balanced_costs, optimise

HELD_BYTES = 2**29
"""Z-scores larger than this are not kept, but worked out again from the cohort in each round."""
BLOCK_CELLS = 2**18
REBUILD_SHARE = 1 / 8
"""The Gram matrix starts afresh once this share of its features is left, before rounding error tells."""
SINGLE_PRECISION_FROM = 32
"""Features to a row from which products are float32. They add up in float64, to about seven digits."""


@dataclass(frozen=True)
class Elimination:
    """`supports` has booleans by feature for each count. `ranking` is scikit-learn's, for the least count."""

    supports: dict[int, np.ndarray]
    ranking: np.ndarray


def eliminate(
    cohort: Cohort, train: np.ndarray, counts: Sequence[int], step: int, C: float, run: Run
) -> Elimination:
    """Drop the `step` features of least weight in each round, and in a last round those above a count.

    Every count shares the rounds before its last, so one pass serves them all. Constant features go
    first, and are in no support.
    """
    p, train = cohort.n_features, cohort.design.row_order[cohort.design.mask(train)[cohort.design.row_order]]
    costs, beta = balanced_costs(cohort.design.y[train], C), np.zeros(len(train))
    n_rounds = max(1, -(-(p - min(counts)) // step))
    supports, waiting, last_round = {}, sorted(set(counts)), np.zeros(p, np.int32)

    with single_threaded_blas():
        features = _Features(cohort, train, np.arange(p), run.part(0, 0.3))
        for number in range(n_rounds):
            part = run.part(0.3, 1).share(number, n_rounds)
            features.solve(costs, beta)
            columns, sizes = features.columns[features.left], features.weight_sizes(beta, part.part(0, 0.5))
            last_round[columns] = number
            while waiting and waiting[-1] >= len(columns) - step:
                count = waiting.pop()
                supports[count] = np.zeros(p, bool)
                supports[count][columns[highest(sizes, count) & (sizes >= 0)]] = True
            if waiting:
                features = features.keeping(highest(sizes, len(columns) - step), part.part(0.5, 1))
    run.report(1)
    return Elimination(supports, np.where(supports[min(counts)], 1, n_rounds + 1 - last_round))


class _Features:
    """The z-scores of some `columns` on the training rows, and the Gram matrix of those that are `left`.

    Columns far fewer than the rows do without that matrix.
    """

    def __init__(self, cohort: Cohort, train: np.ndarray, columns: np.ndarray, run: Run) -> None:
        self.cohort, self.train, self.columns = cohort, train, columns
        self.left, self.varies = np.arange(len(columns)), np.empty(len(columns), bool)
        self.dtype = np.dtype(np.float32 if len(columns) > SINGLE_PRECISION_FROM * len(train) else np.float64)
        held = len(columns) * len(train) * self.dtype.itemsize <= HELD_BYTES
        self.z = np.empty((len(columns), len(train)), self.dtype) if held else None
        self.block = max(1000, BLOCK_CELLS // len(train))

        self.gram: np.ndarray | None = None
        if held and 2 * len(columns) < len(train):
            self._read(self.left, self.z)
            return

        def first_product(places: np.ndarray) -> np.ndarray:
            z = self._read(places, None if self.z is None else self.z[places[0] : places[-1] + 1])
            return z.T @ z

        self.gram = np.zeros((len(train), len(train)))
        for product in run.map(first_product, _cut(self.left, self.block)):
            self.gram += product

    def solve(self, costs: np.ndarray, beta: np.ndarray) -> None:
        """Move `beta` to the SVM's solution on the features that are left."""
        if self.gram is not None:
            # The fewer the features, the less is gained by moving pairs of rows.
            patience = min(3 * len(self.left) / len(beta), 16.0)
            optimise(self.gram, costs, beta, self.gram @ beta, TOLERANCE, patience)
        elif self.z is not None:
            rows = Coordinates(np.ascontiguousarray(self.z[self.left].T))
            SvmFit(np.arange(len(beta)), costs, beta, rows.times(beta)).improve(rows, TOLERANCE)

    def weight_sizes(self, beta: np.ndarray, run: Run) -> np.ndarray:
        """|w| for the features that are left; -1 for a constant one."""

        def weigh(places: np.ndarray) -> np.ndarray:
            z, rows = (self._read(places), np.arange(len(places))) if self.z is None else (self.z, places)
            # Unlike BLAS, this gives equal features equal weights, so that they tie.
            return paired_dots(beta[None], np.zeros_like(rows), z, rows)

        blocks = _cut(self.left, self.block * (1 if self.z is None else 16))
        return np.where(self.varies[self.left], np.abs(np.concatenate(list(run.map(weigh, blocks)))), -1)

    def keeping(self, kept: np.ndarray, run: Run) -> _Features:
        """These features less those of `left` where `kept` is False. Uses up this object."""
        dropped, self.left = self.left[~kept], self.left[kept]
        if len(self.left) <= max(REBUILD_SHARE * len(self.columns), len(dropped) / 2):
            self.z = None
            return _Features(self.cohort, self.train, self.columns[self.left], run)

        def product(places: np.ndarray) -> np.ndarray:
            z = self._read(places) if self.z is None else self.z.take(places, axis=0)
            return z.T @ z

        if self.gram is not None:
            for lost in run.map(product, _cut(dropped, self.block)):
                self.gram -= lost
        return self

    def _read(self, places: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((len(places), len(self.train)), self.dtype) if out is None else out
        self.varies[places] = write_z_scores(
            self.cohort, self.train, self.train[:0], self.columns[places], out
        )
        return out


def _cut(places: np.ndarray, size: int) -> list[np.ndarray]:
    return [places[start : start + size] for start in range(0, len(places), size)]
