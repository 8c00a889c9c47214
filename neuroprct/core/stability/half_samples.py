"""One pool of complementary half-samples that serves every leave-one-out fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.folds import Fold, Pool
from neuroprct.core.run import Run


@dataclass(frozen=True)
class HalfSamples:
    """`members` is (halves, units of the pool). Halves 2i and 2i + 1 are pair i, and share no unit."""

    pool: Pool
    members: np.ndarray

    @classmethod
    def draw(cls, pool: Pool, n_pairs: int, run: Run) -> HalfSamples:
        """Each pair shuffles each stratum, and deals half of it (rounded down) to either side."""
        # Lots go to units in the order of their ids, so neither row order nor the labels' names matter.
        lots = run.stream("half-samples").random((n_pairs, len(pool.units)))
        lots = lots[:, np.argsort(np.argsort(pool.units))]
        members = np.zeros((n_pairs, 2, len(pool.units)), bool)
        for stratum in range(3):
            units = np.flatnonzero(pool.strata == stratum)
            position = lots[:, units].argsort(axis=1).argsort(axis=1)
            half = len(units) // 2
            members[:, 0, units] = position < half
            members[:, 1, units] = (position >= half) & (position < 2 * half)
        return cls(pool, members.reshape(2 * n_pairs, -1))

    def used_by(self, folds: Sequence[Fold]) -> np.ndarray:
        """(folds, halves): from each pair the half without the fold's held-out unit.

        That is the first where neither has it. A fold that trains on the whole pool uses every half.
        """
        trains = self.pool.members(folds)
        used = np.ones((len(folds), len(self.members)), bool)
        partial = ~trains.all(axis=1)
        in_first = self.members[::2, trains[partial].argmin(axis=1)].T
        used[partial, ::2] = ~in_first
        used[partial, 1::2] = in_first
        return used
