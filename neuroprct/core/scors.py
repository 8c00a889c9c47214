"""SCoRS: how often each feature survives a saturated lasso, over random subspaces of the features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.half_samples import HalfSamples
from neuroprct.core.lasso import SATURATION, FeatureReader, Lasso, Sample
from neuroprct.core.run import Run

TASK_CELLS = 2**22
"""Rows times features in the fits of one task: few, so that progress shows early."""


@dataclass(frozen=True)
class Hand:
    """One subspace: its sorted `columns`, and which of them are `counted`.

    With half-samples, `halves` is its pair, (2, units), and `used`, (folds, 2), says who counts each.
    """

    columns: np.ndarray
    counted: np.ndarray
    halves: np.ndarray | None = None
    used: np.ndarray | None = None

    def survivors(self, reader: FeatureReader, samples: Sequence[Sample]) -> list[np.ndarray]:
        """For each sample, the counted features that its saturated lasso keeps."""
        values = reader.read(self.columns)

        def survive(sample: Sample) -> np.ndarray:
            chosen = Lasso(values, sample).solve(SATURATION).support(lambda some: Lasso(values[some], sample))
            return self.columns[chosen[self.counted[chosen]]]

        return [survive(sample) for sample in samples]


def deal(n_features: int, subspace: int, deck: int, run: Run) -> list[Hand]:
    """Shuffle the features into subspaces that count each of them once.

    The last is filled up with features that compete in it but were counted earlier.
    """
    order = run.stream("subspaces", deck).permutation(n_features)
    places = np.arange(-(-n_features // subspace) * subspace).reshape(-1, subspace)
    marked = np.sort(2 * order[places % n_features] + (places < n_features), axis=1)
    return [Hand(own >> 1, own & 1 == 1) for own in marked]


def survival_counts(
    cohort: Cohort, folds: Sequence[Fold], subspace: int, decks: Sequence[int], in_halves: bool, run: Run
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """After each of the rising numbers of `decks`: (folds, features) survivals, and (folds,) draws.

    The survivals are one array, which goes on counting.
    """
    pool = Pool(cohort, folds[0].pool)
    fits = (InHalves if in_halves else OnAllRows)(pool, folds, FeatureReader(cohort, run))
    counts = np.zeros((len(folds), cohort.n_features), np.min_scalar_type(2 * decks[-1]))
    size = max(1, TASK_CELLS // (subspace * len(pool.rows) * (1 if in_halves else len(folds))))
    # Enough decks at a time to keep every worker busy, without dealing them all.
    stride = -(-64 * size * (run.cluster.size if run.cluster else run.n_jobs) * subspace // cohort.n_features)
    for done, count in zip([0, *decks], decks, strict=False):
        for first in range(done, count, stride):
            last = min(first + stride, count)
            hands = [hand for deck in range(first, last) for hand in fits.deal(subspace, deck, run)]
            tasks = [hands[start : start + size] for start in range(0, len(hands), size)]
            for by_fold in run.part(first / decks[-1], last / decks[-1]).spread(fits.survivors, tasks):
                for own, survivors in zip(counts, by_fold, strict=True):
                    np.add.at(own, survivors, own.dtype.type(1))
        yield counts, np.where(pool.members(folds).all(axis=1) & in_halves, 2 * count, count)


class OnAllRows:
    """The folds share each subspace and the reading of it, but every one needs its own lasso.

    Starting those from the pool's solution saves little: one row less changes a third of its features.
    """

    def __init__(self, pool: Pool, folds: Sequence[Fold], reader: FeatureReader) -> None:
        self.samples, self.reader = Sample.each(pool.cohort, pool.inside(pool.members(folds))), reader

    def deal(self, subspace: int, deck: int, run: Run) -> list[Hand]:
        return deal(self.reader.cohort.n_features, subspace, deck, run)

    def survivors(self, hands: list[Hand]) -> list[np.ndarray]:
        by_hand = [hand.survivors(self.reader, self.samples) for hand in hands]
        return [np.concatenate(by_fold) for by_fold in zip(*by_hand, strict=True)]


class InHalves:
    """Each subspace is fitted on a pair of half-samples. A fold counts the one without its held-out unit."""

    def __init__(self, pool: Pool, folds: Sequence[Fold], reader: FeatureReader) -> None:
        self.pool, self.folds, self.reader = pool, folds, reader

    def deal(self, subspace: int, deck: int, run: Run) -> list[Hand]:
        hands = deal(self.pool.cohort.n_features, subspace, deck, run)
        halves = HalfSamples.draw(self.pool, len(hands), run.reseeded(run.stream("deck's halves", deck)))
        pairs, used = np.split(halves.members, len(hands)), np.hsplit(halves.used_by(self.folds), len(hands))
        return [Hand(hand.columns, hand.counted, *own) for hand, *own in zip(hands, pairs, used, strict=True)]

    def survivors(self, hands: list[Hand]) -> list[np.ndarray]:
        found = []
        for hand in hands:
            assert hand.halves is not None
            found += hand.survivors(self.reader, Sample.each(self.pool.cohort, self.pool.inside(hand.halves)))
        used = np.hstack([hand.used for hand in hands if hand.used is not None])
        everything, sizes = np.concatenate(found), [len(own) for own in found]
        return [everything[own] for own in np.repeat(used, sizes, axis=1)]
