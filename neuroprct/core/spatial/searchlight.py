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
"""Gives the (spheres, predictions) decisions of some spheres, in the order that `InnerSplits` numbers."""


class SphereLDA:
    """Diagonal LDA in every sphere.

    Its decision is the sum over features of weight * (x - the midpoint of the class means), and neither
    factor depends on the other features. So each feature's term is computed once, and spheres add them up.
    """

    starts_from_neighbour = False

    def __init__(self, splits: InnerSplits) -> None:
        pool = splits.pool
        members = np.zeros((len(splits.trains), len(pool.units)), bool)
        for model, train in enumerate(splits.trains):
            members[model, pool.place[train]] = True
        self.sets = RowSets(pool, members)
        self.tests = splits.tests
        self.n_predictions = sum(len(test) for test in splits.tests)
        # A tile's terms take about 32 MB at most.
        self.tile_size = int(np.clip(2**22 // self.n_predictions, 512, 2**14))

    def prepare(self, columns: np.ndarray) -> Decide:
        """Do the work that all spheres among these features share, and return what decides each."""
        sets = self.sets
        terms = np.empty((len(columns), self.n_predictions))
        for place, block in sets.blocks(columns):
            moments = sets.moments(block)
            weights = lda_weights(sets.counts, moments)
            midpoints = class_midpoints(sets.counts, moments)
            start = 0
            for model, test in enumerate(self.tests):
                values = moments.filled(model)[test]
                if sets.regression is not None and moments.slopes is not None:
                    values -= sets.regression.design[model, test] @ moments.slopes[model]
                values -= midpoints[model]
                values *= weights[model]
                terms[place, start : start + len(test)] = values.T
                start += len(test)
        return lambda spheres: spheres.sums(terms)


class SphereSVM:
    """The linear SVM on z-scores in every sphere. Each sphere starts from where its neighbour ended."""

    starts_from_neighbour = True

    def __init__(self, splits: InnerSplits, C: float) -> None:
        self.splits = splits
        self.C = C
        # A tile takes a second or less, so that progress shows early.
        gram_cells = sum(len(train) ** 2 for train in splits.trains)
        self.tile_size = int(np.clip(2**26 // gram_cells, 16, 1024))

    def prepare(self, columns: np.ndarray) -> Decide:
        """Do the work that all spheres among these features share, and return what decides each."""
        cohort = self.splits.pool.cohort
        models = []
        for train, test in zip(self.splits.trains, self.splits.tests, strict=True):
            z = np.empty((len(columns), len(train) + len(test)))
            write_z_scores(cohort, train, test, columns, z)
            costs = balanced_costs(cohort.design.y[train], self.C)
            models.append((z, costs, len(test)))

        def decide(spheres: Spheres) -> np.ndarray:
            by_model = []
            for z, costs, n_test in models:
                decisions = np.empty((len(spheres.sizes), n_test))
                decide_spheres(z, costs, spheres.starts, spheres.members, decisions)
                by_model.append(decisions)
            return np.hstack(by_model)

        return decide


class SphereScores:
    """Which predictions each sphere got right. Every fold's map of accuracy is counted from that.

    Parameters
    ----------
    splits : the models to fit, and the rows that each predicts.
    coords : (features, axes) where the features lie.
    radius : of the spheres, in the units of `coords`.
    classifier : what is fitted in each sphere.
    run : threads or a cluster, and progress.

    Attributes
    ----------
    sizes : (features,) how many features the sphere about each one holds.
    """

    def __init__(
        self,
        splits: InnerSplits,
        coords: np.ndarray,
        radius: float,
        classifier: SphereLDA | SphereSVM,
        run: Run,
    ) -> None:
        axes = np.ascontiguousarray(coords.T, np.float64)
        truth = splits.truth
        all_centres = tiles(coords, classifier.tile_size)
        scored = run.spread(
            lambda centres: _score_tile(Tile(axes, centres, radius), classifier, truth), all_centres
        )

        # The tiles' bits lie side by side, each tile padded to whole bytes.
        self.sizes = np.empty(len(coords), int)
        self._bit_of_feature = np.empty(len(coords), int)
        bits_by_tile = []
        n_bits = 0
        for centres, (bits, sizes) in zip(all_centres, scored, strict=True):
            self.sizes[centres] = sizes
            self._bit_of_feature[centres] = n_bits + np.arange(len(centres))
            bits_by_tile.append(bits)
            n_bits += 8 * bits.shape[1]
        correct = np.hstack(bits_by_tile)

        self._truth = truth
        self._n_bits = n_bits
        # Folds have most of their splits in common, so the counts are remembered.
        self._n_correct = lru_cache(64)(lambda predictions: count_votes(correct[list(predictions)], n_bits))

    def accuracy(self, by_split: list[np.ndarray], balanced: bool) -> np.ndarray:
        """Each sphere's mean accuracy over one fold's splits.

        Parameters
        ----------
        by_split : for each split, the numbers of the predictions that the fold counts.
        balanced : take that mean within each class, and then the mean of the classes.

        Returns
        -------
        accuracy : (features,) by the sphere's centre.
        """
        groups = [by_split]
        if balanced:
            groups = [[split[self._truth[split] == label] for split in by_split] for label in (False, True)]
        # A split counts only for the classes that it tests, and a class only if some split tests it.
        groups = [[split for split in group if len(split)] for group in groups]
        groups = [group for group in groups if group]

        accuracy = np.zeros(self._n_bits)
        for group in groups:
            for split in group:
                weight = 1 / (len(groups) * len(group) * len(split))
                accuracy += weight * self._n_correct(tuple(split))
        # Rounding lets equal accuracies tie, whichever splits they were earned in.
        return np.round(accuracy, 12)[self._bit_of_feature]


def _score_tile(
    tile: Tile, classifier: SphereLDA | SphereSVM, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(predictions, centres) packed bits that are set where a sphere was right, and (centres,) its size."""
    decide = classifier.prepare(tile.columns)
    correct = np.empty((len(tile.centres), len(truth)), bool)
    sizes = np.empty(len(tile.centres), int)
    for batch in tile.batches():
        if classifier.starts_from_neighbour:
            batch = tile.by_nearest_neighbour(batch)
        spheres = tile.spheres(batch)
        predicted = decide(spheres) > UNDECIDED
        correct[batch] = predicted == truth
        sizes[batch] = spheres.sizes
    return np.packbits(np.ascontiguousarray(correct.T), axis=1), sizes
