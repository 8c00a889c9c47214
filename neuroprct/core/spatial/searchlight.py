"""Cross-validated accuracy in a sphere about every feature."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from neuroprct.core.diagonal_lda import class_midpoints, lda_weights
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.spatial.inner_splits import InnerSplits
from neuroprct.core.spatial.sphere_svm import decide_spheres
from neuroprct.core.spatial.spheres import Spheres, Tile, tiles
from neuroprct.core.stability.votes import count_votes
from neuroprct.core.sums.z_scores import write_z_scores
from neuroprct.core.svm.solver import balanced_costs

UNDECIDED = 1e-6
"""A decision this near zero is a tie, as is common on lesion maps. Ties are negative, however they round."""

Decide = Callable[[Spheres], np.ndarray]
"""Gives (spheres, predictions) decisions."""


class SphereLDA:
    """Diagonal LDA. Its decision is a sum of one term for each feature, which all spheres share."""

    follows_neighbours = False

    def __init__(self, splits: InnerSplits) -> None:
        pool = splits.pool
        members = np.zeros((len(splits.trains), len(pool.units)), bool)
        for row, train in zip(members, splits.trains, strict=True):
            row[pool.place[train]] = True
        self.sets, self.tests = RowSets(pool, members), splits.tests
        self.stops = np.cumsum([len(test) for test in splits.tests])
        self.tile_size = int(np.clip(2**22 // self.stops[-1], 512, 2**14))

    def on(self, columns: np.ndarray) -> Decide:
        sets, terms = self.sets, np.empty((len(columns), self.stops[-1]))
        for place, block in sets.blocks(columns):
            moments = sets.moments(block)
            weights, midpoints = lda_weights(sets.counts, moments), class_midpoints(sets.counts, moments)
            for model, (test, stop) in enumerate(zip(self.tests, self.stops, strict=True)):
                values = moments.filled(model)[test]
                if sets.regression is not None and moments.slopes is not None:
                    values -= sets.regression.design[model, test] @ moments.slopes[model]
                values -= midpoints[model]
                values *= weights[model]
                terms[place, stop - len(test) : stop] = values.T
        return lambda spheres: spheres.sums(terms)


class SphereSVM:
    """The linear SVM on z-scores. Each sphere starts from where its neighbour ended."""

    follows_neighbours = True

    def __init__(self, splits: InnerSplits, C: float) -> None:
        self.splits, self.C = splits, C
        # A tile takes a second or less, so that progress shows early.
        self.tile_size = int(np.clip(2**26 // sum(len(train) ** 2 for train in splits.trains), 16, 1024))

    def on(self, columns: np.ndarray) -> Decide:
        cohort, models = self.splits.pool.cohort, []
        for train, test in zip(self.splits.trains, self.splits.tests, strict=True):
            z = np.empty((len(columns), len(train) + len(test)))
            write_z_scores(cohort, train, test, columns, z)
            models.append((z, balanced_costs(cohort.design.y[train], self.C), len(test)))

        def decide(spheres: Spheres) -> np.ndarray:
            decisions = [np.empty((len(spheres.starts) - 1, n_tested)) for _, _, n_tested in models]
            for (z, costs, _), out in zip(models, decisions, strict=True):
                decide_spheres(z, costs, spheres.starts, spheres.members, out)
            return np.hstack(decisions)

        return decide


class Hits:
    """Which predictions each sphere got right, as bits. `sizes` counts the features of each sphere."""

    def __init__(
        self,
        splits: InnerSplits,
        coords: np.ndarray,
        radius: float,
        classifier: SphereLDA | SphereSVM,
        run: Run,
    ) -> None:
        axes, truth = np.ascontiguousarray(coords.T, np.float64), splits.truth

        def judge(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            tile = Tile(axes, centres, radius)
            decide = classifier.on(tile.columns)
            right, sizes = np.empty((len(centres), len(truth)), bool), np.empty(len(centres), int)
            for batch in tile.batches():
                batch = tile.tour(batch) if classifier.follows_neighbours else batch
                spheres = tile.spheres(batch)
                right[batch], sizes[batch] = (decide(spheres) > UNDECIDED) == truth, np.diff(spheres.starts)
            return np.packbits(np.ascontiguousarray(right.T), axis=1), sizes

        parts = tiles(coords, classifier.tile_size)
        self.sizes, self._places, bits, start = np.empty(len(coords), int), np.empty(len(coords), int), [], 0
        for centres, (right, sizes) in zip(parts, run.spread(judge, parts), strict=True):
            self.sizes[centres], self._places[centres] = sizes, start + np.arange(len(centres))
            bits.append(right)
            start += 8 * right.shape[1]
        packed, self._truth = np.hstack(bits), truth
        # Folds have most of their splits in common.
        self._count = lru_cache(64)(lambda numbers: count_votes(packed[list(numbers)], start))

    def accuracy(self, counted: list[np.ndarray], balanced: bool) -> np.ndarray:
        """By feature, the mean accuracy of one fold's splits; if `balanced`, class by class."""
        classes = [[own[self._truth[own] == label] for own in counted] for label in (False, True)]
        groups = [[own for own in group if len(own)] for group in (classes if balanced else [counted])]
        groups = [group for group in groups if group]
        total = sum(
            self._count(tuple(own)) * (1 / (len(groups) * len(group) * len(own)))
            for group in groups
            for own in group
        )
        # Rounding lets equal accuracies tie, whichever splits they were earned in.
        return np.round(total, 12)[self._places]
