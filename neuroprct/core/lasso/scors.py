"""SCoRS: how often each feature survives a saturated lasso, over random subspaces of the features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.lasso.problem import FeatureReader, Lasso, samples_of
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples

TASK_CELLS = 2**22
"""Rows times features in the fits of one task: few, so that progress shows early."""


class Hand(NamedTuple):
    """One subspace: its sorted `columns`, and which of them are `counted`.

    `members`, (fits, units of the pool), says what its lassos are fitted on, and `used`, (folds, fits),
    which of those each fold counts.
    """

    columns: np.ndarray
    counted: np.ndarray
    members: np.ndarray
    used: np.ndarray


def deal(
    pool: Pool, folds: Sequence[Fold], subspace: int, deck: int, in_halves: bool, run: Run
) -> list[Hand]:
    """Shuffle the features into subspaces that count each of them once.

    The last is filled up with features that compete in it but were counted earlier.
    """
    n_features = pool.cohort.n_features
    order = run.stream("subspaces", deck).permutation(n_features)
    places = np.arange(-(-n_features // subspace) * subspace).reshape(-1, subspace)
    marked = np.sort(2 * order[places % n_features] + (places < n_features), axis=1)
    count = len(marked)
    if in_halves:
        halves = HalfSamples.draw(pool, count, run.reseeded(run.stream("deck's halves", deck)))
        members, used = np.split(halves.members, count), np.hsplit(halves.used_by(folds), count)
    else:
        # Starting from the pool's solution saves little: one row less changes a third of its features.
        members, used = [pool.members(folds)] * count, [np.eye(len(folds), dtype=bool)] * count
    return list(map(Hand, marked >> 1, marked & 1 == 1, members, used))


def survival_counts(
    cohort: Cohort, folds: Sequence[Fold], subspace: int, decks: Sequence[int], in_halves: bool, run: Run
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """After each of the rising numbers of `decks`: (folds, features) survivals, and (folds,) draws.

    The survivals are one array, which goes on counting.
    """
    pool = Pool.of(cohort, folds)
    survivors = partial(_survivors, pool, FeatureReader(cohort, run))
    counts = np.zeros((len(folds), cohort.n_features), np.min_scalar_type(2 * decks[-1]))
    size = max(1, TASK_CELLS // (subspace * len(pool.rows) * (1 if in_halves else len(folds))))
    # Enough decks at a time to keep every worker busy, without dealing them all.
    stride = -(-64 * size * (run.cluster.size if run.cluster else run.n_jobs) * subspace // cohort.n_features)
    for done, count in pairwise([0, *decks]):
        for first, last in pairwise([*range(done, count, stride), count]):
            dealt = (deal(pool, folds, subspace, deck, in_halves, run) for deck in range(first, last))
            hands = [hand for deck in dealt for hand in deck]
            tasks = [hands[start : start + size] for start in range(0, len(hands), size)]
            for by_fold in run.part(first / decks[-1], last / decks[-1]).spread(survivors, tasks):
                for own, features in zip(counts, by_fold, strict=True):
                    np.add.at(own, features, own.dtype.type(1))
        yield counts, count * hands[0].used.sum(axis=1)


def _survivors(pool: Pool, reader: FeatureReader, hands: Sequence[Hand]) -> list[np.ndarray]:
    """For each fold, the counted features that its saturated lassos keep."""
    samples = iter(samples_of(pool.cohort, pool.inside(np.vstack([hand.members for hand in hands]))))
    found = []
    for hand in hands:
        values = reader.read(hand.columns)
        for sample in islice(samples, len(hand.members)):
            kept = Lasso(sample, values).saturated()
            found.append(hand.columns[kept[hand.counted[kept]]])
    used = np.hstack([hand.used for hand in hands])
    return [np.concatenate([found[fit] for fit in np.flatnonzero(own)]) for own in used]
