"""From the votes of half-samples to the weighted features that each fold's classifiers get.

Features that are often selected lie together and repeat each other. A classifier that sees nothing else
misses weak effects that are spread over the image, and cannot subtract what the whole image shares. So it
also gets a *background*: a thin, even sample of the image, in which each feature stands for its neighbours.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.compiled import kernel
from neuroprct.core.fold_fit import WeightedFeatures
from neuroprct.core.stability.votes import count_votes, votes_needed

BACKGROUND_VARIANCE = 0.5
"""The background's total variance, as a multiple of the selected features'."""

GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def even_sample(n_features: int, share: float) -> np.ndarray:
    """(n_features,) True at about this share of the features, whatever the data are.

    A fixed step could keep time with the rows of an image. Multiples of the golden ratio spread as evenly,
    and never repeat.
    """
    multiples = GOLDEN_RATIO * np.arange(1, n_features + 1)
    return multiples - np.floor(multiples) < share


@dataclass(frozen=True, eq=False)
class Weighting:
    """Which features a fold's classifiers get. The often selected ones are weighted by their `perc`.

    Attributes
    ----------
    prob : float
        Features with this `perc`, the stable set, are always taken.
    min_perc : float
        Features down to this `perc` follow, as far as there is room. Where none has it, the best are taken.
    background : ndarray of bool, of shape (n_features,)
        Those of them that are not taken otherwise share `BACKGROUND_VARIANCE` equally.
    """

    prob: float
    min_perc: float
    background: np.ndarray

    def of_folds(
        self, votes: np.ndarray, used: np.ndarray, rooms: Sequence[int]
    ) -> Iterator[WeightedFeatures | None]:
        """Weigh the features for each fold, by its own halves alone.

        Parameters
        ----------
        votes : ndarray of shape (n_halves, ceil(n_features / 8))
            What each half selected, as packed bits.
        used : ndarray of bool, of shape (n_folds, n_halves)
            The halves that each fold counts.
        rooms : sequence of int
            For each fold, the most features that `min_perc` may bring it up to.

        Yields
        ------
        WeightedFeatures or None
            For each fold. None if none of its halves selected anything.
        """
        n_features = len(self.background)
        n_halves = used.sum(axis=1)
        least = votes_needed(min(self.min_perc, self.prob), n_halves)
        # No fold can count more votes than all halves gave, which leaves few features to count for each.
        candidates = np.flatnonzero((count_votes(votes, n_features) >= least.min()) | self.background)
        # Feature f is in byte f // 8, whose first feature has the highest bit.
        candidate_votes = votes.take(candidates // 8, axis=1) >> (7 - candidates % 8).astype(np.uint8) & 1
        in_background = self.background[candidates]

        for halves, n_own, own_least, room in zip(used, n_halves, least, rooms, strict=True):
            counts = _sum_of_rows(candidate_votes, halves)
            if counts.max(initial=0) >= own_least:
                needed = self._votes_needed(counts, own_least, n_own, room)
                yield _weighted(candidates, counts * (counts >= needed), n_own, in_background, n_features)
                continue
            counts = count_votes(votes[halves], n_features)
            best = (counts * (counts == counts.max())).astype(np.uint16)
            everything = np.arange(n_features)
            yield _weighted(everything, best, n_own, self.background, n_features) if best.any() else None

    def _votes_needed(self, counts: np.ndarray, least: int, n_halves: int, room: int) -> int:
        """The fewest votes, from `least` on, that leave room for all who have them."""
        features_with = np.bincount(counts)
        with_at_least = np.cumsum(features_with[::-1])[::-1]
        fitting = np.count_nonzero(with_at_least > room)
        for_stable = int(votes_needed(self.prob, np.array(n_halves)))
        return min(max(int(least), int(fitting)), for_stable, len(features_with) - 1)


def _weighted(
    features: np.ndarray, counts: np.ndarray, n_halves: int, in_background: np.ndarray, n_features: int
) -> WeightedFeatures:
    """One fold's weights, from the votes of some `features`. `counts` is 0 for those that are not taken."""
    is_background = in_background & (counts == 0)
    # A z-score times a weight has the weight's square as its variance. Whole numbers add up exactly.
    variance = np.sum(np.square(counts, dtype=np.int64)) / n_halves**2
    background_weight = math.sqrt(BACKGROUND_VARIANCE * variance / max(np.count_nonzero(is_background), 1))
    weights = counts / np.float32(n_halves) + is_background * np.float32(background_weight)

    weighted = np.flatnonzero(weights > 0)
    is_used = np.zeros(n_features, bool)
    is_used[features[weighted]] = True
    return WeightedFeatures(np.packbits(is_used), weights[weighted])


@kernel
def _sum_of_rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """matrix[rows].sum(axis=0), for a matrix of 0 and 1 with fewer than 2^16 rows."""
    sums = np.zeros(matrix.shape[1], np.uint16)
    for row in np.flatnonzero(rows):
        for j in range(len(sums)):
            sums[j] += matrix[row, j]
    return sums
