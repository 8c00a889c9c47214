"""The lasso's selections at several penalties, on every half-sample of a pool.

Each half solves the lasso on a small working set of features. One matrix product then checks the
residuals of all halves against all features, and the working sets take in those that come near. A solution
is accepted only when no feature outside could enter, so it is the solution on all features.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.compiled import summing_kernel
from neuroprct.core.lasso.columns import Sample
from neuroprct.core.lasso.kernels import DOUBTFUL
from neuroprct.core.lasso.problem import FeatureReader, Lasso, Solution, samples_of, supports
from neuroprct.core.row_sets import CentredBlock, RowSets
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples

SCREEN_CELLS = 2**25
"""Halves times features in a batch, at 8 bytes each."""

FEW_FEATURES = 4000
"""With no more than these, every feature is in the working set from the start."""

Path = list[np.ndarray]
"""The selected features at each penalty."""


def lasso_paths(halves: HalfSamples, shares: np.ndarray, weakness: float, run: Run) -> list[Path]:
    """Each half's path. `shares` are the penalties over that half's lambda_max, in falling order."""
    pool, cohort = halves.pool, halves.pool.cohort
    reader = FeatureReader(cohort, run)

    def solve(numbers: np.ndarray, step: Run) -> list[Path]:
        members = halves.members[numbers]
        searches = [
            _Search(reader, sample, shares, weakness, weakened(cohort, number, run) if weakness < 1 else None)
            for number, sample in zip(numbers, samples_of(cohort, pool.inside(members)), strict=True)
        ]
        if cohort.n_features <= FEW_FEATURES:
            step.part(0, 0.9).each(lambda search: search.widen(np.arange(cohort.n_features)), searches)
        else:
            _Screen(RowSets(pool, members), searches, step.part(0, 0.15)).settle(step.part(0.15, 0.9))
        return list(step.part(0.9, 1).map(_Search.path, searches))

    count = len(halves.members)
    n_batches = max(-(-count * cohort.n_features // SCREEN_CELLS), run.cluster.size if run.cluster else 1)
    batches = np.array_split(np.arange(count), min(n_batches, count))
    return [path for paths in run.steps(solve, batches, side_by_side=False) for path in paths]


def weakened(cohort: Cohort, half: int, run: Run) -> np.ndarray:
    """The features that the randomised lasso weakens on one half, as packed bits."""
    return run.stream("weakness", int(half)).integers(0, 256, -(-cohort.n_features // 8), np.uint8)


class _Search:
    """One half's working set and its solutions. Those at the penalties in `open` are not yet accepted."""

    def __init__(
        self,
        reader: FeatureReader,
        sample: Sample,
        shares: np.ndarray,
        weakness: float,
        weak: np.ndarray | None,
    ) -> None:
        self.reader, self.cohort, self.sample, self.shares = reader, reader.cohort, sample, shares
        self.weakness, self.weak = weakness, weak
        self.working = np.empty(0, int)
        self.open = list(range(len(shares)))
        self.solutions: dict[int, Solution] = {}

    def weights(self, columns: Columns) -> np.ndarray | None:
        if self.weak is None:
            return None
        return np.where(np.unpackbits(self.weak, count=self.cohort.n_features)[columns], self.weakness, 1.0)

    def lasso_on(self, columns: np.ndarray) -> Lasso:
        return Lasso(self.sample, self.reader.read(columns), self.weights(columns))

    def widen(self, more: np.ndarray) -> None:
        """Add features to the working set, and solve again."""
        self.working = np.sort(np.concatenate([self.working, more]))
        for index, found in zip(
            self.open, self.lasso_on(self.working).path(self.shares[self.open]), strict=True
        ):
            self.solutions[index] = found.among(self.working)

    def by_row(self, vector: np.ndarray) -> np.ndarray:
        return np.bincount(self.sample.rows, vector * self.sample.present, self.cohort.n_rows)

    def path(self) -> Path:
        return supports([self.solutions[index] for index in range(len(self.shares))], self.lasso_on)


class _Screen:
    """Products of residuals with every standardised feature, for many halves at once.

    A residual is zero outside its half, sums to zero and is free of the confounds. So raw columns serve,
    once each product is multiplied by the half's entry of `scales`; that is 0 in its working set.
    """

    def __init__(self, sets: RowSets, searches: Sequence[_Search], run: Run) -> None:
        self.sets, self.searches, n_features = sets, searches, sets.cohort.n_features
        self.outside = sets.pool.place < 0
        self.scales = np.empty((len(sets), n_features), np.float32)
        self.nearness = np.empty_like(self.scales)
        # Columns are divided by their reach, so that float32 holds them whatever their units.
        self.reach = np.empty(n_features)

        def measure(block: tuple[slice, Columns]) -> None:
            moments = sets.moments(block[1])
            reach = np.abs(moments.block.values[sets.pool.rows]).max(axis=0)
            self.reach[block[0]] = reach = np.where(reach > 0, reach, 1)
            squares = sets.total(moments)
            self.scales[:, block[0]] = reach / np.sqrt(np.where(squares > 0, squares, np.inf))

        run.each(measure, sets.blocks())
        self.largest_scale = self.scales.max(axis=0)
        for scales, search in zip(self.scales, searches, strict=True):
            if (weights := search.weights(slice(None))) is not None:
                scales *= weights

    def settle(self, run: Run) -> None:
        """Widen the working sets until every solution is accepted."""
        searches, waiting = self.searches, list(range(len(self.searches)))
        self._check(waiting, [search.by_row(search.sample.target) for search in searches], run.part(0, 0.03))
        run.part(0.03, 0.1).each(lambda half: self._widen(half, 0), waiting)
        number = 0
        while waiting:
            step = run.part(1 - 0.9 * 0.75**number, 1 - 0.9 * 0.75 ** (number + 1))
            # The first working sets are poor, and the weakest penalty alone shows what they lack.
            which = slice(-1, None) if number < 2 else slice(None)
            asked = [(half, index) for half in waiting for index in searches[half].open[which]]
            found = [searches[half].solutions[index] for half, index in asked]
            owners = [half for half, _ in asked]
            vectors = [
                searches[half].by_row(own.residual / own.penalty)
                for half, own in zip(owners, found, strict=True)
            ]
            doubtful = self._check(owners, vectors, step.part(0, 0.6))
            for (half, index), doubt in zip(asked, doubtful, strict=True):
                if not doubt:
                    searches[half].open.remove(index)
            step.part(0.6, 1).each(
                lambda half: self._widen(half, 0.8), np.unique(np.compress(doubtful, owners))
            )
            waiting, number = [half for half in waiting if searches[half].open], number + 1

    def _widen(self, half: int, floor: float) -> None:
        search, nearness = self.searches[half], self.nearness[half]
        most = max(100 + 10 * search.sample.rank, len(search.working) // 2)
        if not floor:  # a guess from every 16th feature saves sorting them all
            floor = np.sort(nearness[::16])[-min(most // 4, len(nearness) // 16)] * 0.999
        near = np.flatnonzero(nearness > floor)
        if len(near) > most:  # copies of a feature come in together, since all must in the end
            near = near[nearness[near] >= 0.9999 * np.partition(nearness[near], -most)[-most]]
        self.scales[half, near] = 0
        search.widen(near)

    def _check(self, owners: list[int], vectors: list[np.ndarray], run: Run) -> np.ndarray:
        """Set the owners' `nearness`. Returns, by vector, whether a feature outside may reach 1."""
        sets, halves, exact = self.sets, np.array(owners), np.array(vectors)
        rounded = exact.astype(np.float32)
        # Float32 loses about 1e-7 of the two lengths' product, and that must stay well inside DOUBTFUL.
        safe_scale = 2e3 / max(np.linalg.norm(exact, axis=1).max() * np.sqrt(sets.size.max()), 1)
        for half in set(owners):
            self.nearness[half] = 0

        def check(block: tuple[slice, Columns]) -> np.ndarray:
            place, columns = block
            moments = sets.moments(columns) if sets.cohort.has_missing else None
            centred = CentredBlock.read(sets.pool, columns) if moments is None else moments.block
            values = centred.values
            values[self.outside] = 0
            values *= 1 / self.reach[place]
            if moments is not None:
                products = exact @ values
                products += (exact @ centred.missing) * (moments.mean / self.reach[place])[halves]
            else:
                products = rounded @ values.astype(np.float32)
                if len(delicate := np.flatnonzero(self.largest_scale[place] > safe_scale)):
                    products[:, delicate] = exact @ values[:, delicate]
            products = products.astype(np.float32, copy=False)
            return _write_nearness(products, halves, self.scales, self.nearness, place.start)

        blocks = sets.cohort.blocks(width=512)
        return sum(run.map(check, blocks), np.zeros(len(owners), int)) > 0


@summing_kernel
def _write_nearness(
    products: np.ndarray, owners: np.ndarray, scales: np.ndarray, nearness: np.ndarray, start: int
) -> np.ndarray:
    """Raise each owner's `nearness` to its scaled |products|. Returns, by row, how many may reach 1."""
    doubtful, width = np.zeros(len(owners), np.int32), products.shape[1]
    for row in range(len(owners)):
        scale, out, count = scales[owners[row], start:], nearness[owners[row], start:], np.int32(0)
        for j in range(width):
            near = abs(products[row, j]) * scale[j]
            out[j] = near if near > out[j] else out[j]
            count = np.int32(count + (near > np.float32(DOUBTFUL)))
        doubtful[row] = count
    return doubtful
