"""An ensemble of greedily built SVMs, one from each inner fold, and what its members agree on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.errors import InputError
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.greedy.search import Searches
from neuroprct.core.run import Run

LARGEST_RATIO = 1000
"""The weight ratio of a feature that has one and the same weight in every model."""


def member_folds(cohort: Cohort, rows: np.ndarray, n_folds: int, n_repeats: int, run: Run) -> list[Fold]:
    """Repeated, stratified folds of whole units: fewer than `n_folds` if a class would miss one."""
    pool = Pool(cohort, rows)
    n_folds = min(n_folds, np.count_nonzero(pool.counts, axis=0).min())
    if n_folds < 2:
        raise InputError("The ensemble's inner folds need at least 2 training units of each class.")
    splits = []
    for repeat in range(n_repeats):
        lots = run.stream("ensemble", repeat).random(len(pool.units))
        part_of = pool.deal(lots[pool.units.argsort().argsort()], n_folds)[rows]
        splits += [Fold(rows[part_of != part], rows[part_of == part]) for part in range(n_folds)]
    return splits


@dataclass(frozen=True)
class Ensemble:
    """The members at the chosen C, as one entry for each weight that is not zero.

    Attributes
    ----------
    n_steps, n_ties : how often the members added a feature, and how often column order decided which.
    columns, scaled, raw : each entry's feature, and its weight on the 0..1 scale and on the feature's own.
    intercept : of the members' mean, on the features' own scale.
    """

    C: float
    n_models: int
    n_steps: int
    n_ties: int
    columns: np.ndarray
    scaled: np.ndarray
    raw: np.ndarray
    intercept: float

    @classmethod
    def best(cls, splits: Sequence[Searches], Cs: np.ndarray) -> Ensemble:
        """At the first of `Cs` with the highest mean score."""
        totals = sum(split.scores for split in splits)
        index = int(np.argmax(totals > np.max(totals) - 1e-9))
        columns = np.concatenate([split.paths[index] for split in splits])
        scaled = np.concatenate([split.models[index][1:] for split in splits])
        raw = scaled / np.concatenate([split.span[split.paths[index]] for split in splits])
        low = np.concatenate([split.low[split.paths[index]] for split in splits])
        intercept = (sum(split.models[index][0] for split in splits) - raw @ low) / len(splits)
        # A later feature can take all the weight from an earlier one.
        kept = scaled != 0
        counts = len(splits), len(columns), int(sum(split.ties[index] for split in splits))
        return cls(float(Cs[index]), *counts, columns[kept], scaled[kept], raw[kept], float(intercept))

    def weights(self, n_features: int) -> np.ndarray:
        """Of the members' mean. A member without features abstains: it adds 0."""
        return np.bincount(self.columns, self.raw, n_features) / self.n_models


def agreement(ensembles: Sequence[Ensemble], n_features: int) -> dict[str, np.ndarray]:
    """By feature, over all the members of some ensembles. Each is 0 for a feature that none uses.

    perc : the share of members that give it a weight.
    weight_ratio : its mean weight over its standard deviation, on the 0..1 scale, zeros included.
    sign_consistency : |positive - negative| / (positive + negative), counting its weights.
    """
    n_models = sum(ensemble.n_models for ensemble in ensembles)
    columns = np.concatenate([ensemble.columns for ensemble in ensembles])
    weights = np.concatenate([ensemble.scaled for ensemble in ensembles])

    counts = np.bincount(columns, minlength=n_features)
    mean = np.bincount(columns, weights, n_features) / n_models
    squares = np.bincount(columns, (weights - mean[columns]) ** 2, n_features) + (n_models - counts) * mean**2
    spread = np.maximum(np.sqrt(squares / (n_models - 1)), np.abs(mean) / LARGEST_RATIO)
    return {
        "perc": counts / n_models,
        "weight_ratio": mean / np.where(counts > 0, spread, 1),
        "sign_consistency": np.abs(np.bincount(columns, np.sign(weights), n_features))
        / np.maximum(counts, 1),
    }
