"""An ensemble of greedily built SVMs, one from each inner fold, and what its members agree on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.errors import InputError
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.greedy.search import ForwardSelection
from neuroprct.core.run import Run

LARGEST_RATIO = 1000
"""The weight ratio of a feature that has one and the same weight in every model."""


def member_folds(cohort: Cohort, rows: np.ndarray, n_folds: int, n_repeats: int, run: Run) -> list[Fold]:
    """The inner folds, each of which builds one member of the ensemble.

    Parameters
    ----------
    cohort, rows : the data, and the rows of it to split.
    n_folds : stratified folds of whole units; fewer, if a class would otherwise miss one.
    n_repeats : how often the units are shuffled, with the seed of `run`.

    Returns
    -------
    folds : those of the first shuffle, then of the second, and so on.
    """
    pool = Pool(cohort, rows)
    units_by_class = np.count_nonzero(pool.counts, axis=0)
    n_folds = min(n_folds, units_by_class.min())
    if n_folds < 2:
        raise InputError("The ensemble's inner folds need at least 2 training units of each class.")
    # Random numbers go to units in the order of their ids, so neither row order nor the labels' names matter.
    rank_by_id = pool.units.argsort().argsort()
    folds = []
    for repeat in range(n_repeats):
        keys = run.stream("ensemble", repeat).random(len(pool.units))
        part_of_row = pool.deal(keys[rank_by_id], n_folds)[rows]
        folds += [Fold(rows[part_of_row != part], rows[part_of_row == part]) for part in range(n_folds)]
    return folds


@dataclass(frozen=True)
class Ensemble:
    """The members at the chosen C, as one entry for each weight that is not zero.

    Attributes
    ----------
    C, n_models : the chosen C, and the number of members.
    n_steps, n_ties : how often the members added a feature, and how often column order decided which.
    columns : (entries,) each entry's feature.
    scaled, raw : (entries,) its weight on the 0..1 scale, and on the feature's own.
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
    def best(cls, members: Sequence[ForwardSelection], Cs: np.ndarray) -> Ensemble:
        """The ensemble of each inner fold's model at the first of `Cs` with the highest mean score."""
        totals = sum(member.scores for member in members)
        index = int(np.argmax(totals > np.max(totals) - 1e-9))
        columns = np.concatenate([member.paths[index] for member in members])
        scaled = np.concatenate([member.models[index][1:] for member in members])
        low = np.concatenate([member.low[member.paths[index]] for member in members])
        span = np.concatenate([member.span[member.paths[index]] for member in members])

        # w (x - low) / span + b = (w / span) x + b - (w / span) low.
        raw = scaled / span
        intercept_sum = sum(member.models[index][0] for member in members) - raw @ low

        # A later feature can take all the weight from an earlier one.
        kept = scaled != 0
        return cls(
            C=float(Cs[index]),
            n_models=len(members),
            n_steps=len(columns),
            n_ties=int(sum(member.ties[index] for member in members)),
            columns=columns[kept],
            scaled=scaled[kept],
            raw=raw[kept],
            intercept=float(intercept_sum / len(members)),
        )

    def weights(self, n_features: int) -> np.ndarray:
        """(n_features,) those of the members' mean. A member without features abstains: it adds 0."""
        return np.bincount(self.columns, self.raw, n_features) / self.n_models


def agreement(ensembles: Sequence[Ensemble], n_features: int) -> dict[str, np.ndarray]:
    """How far all the members of some ensembles agree on each feature.

    Returns
    -------
    maps : three of shape (n_features,), each 0 for a feature that no member uses.
        "perc" is the share of members that give it a weight.
        "weight_ratio" is its mean weight over its standard deviation, on the 0..1 scale, zeros included.
        "sign_consistency" is |positive - negative| / (positive + negative), counting its weights.
    """
    n_models = sum(ensemble.n_models for ensemble in ensembles)
    columns = np.concatenate([ensemble.columns for ensemble in ensembles])
    weights = np.concatenate([ensemble.scaled for ensemble in ensembles])

    counts = np.bincount(columns, minlength=n_features)
    mean = np.bincount(columns, weights, n_features) / n_models
    squares_of_entries = np.bincount(columns, (weights - mean[columns]) ** 2, n_features)
    squares_of_zeros = (n_models - counts) * mean**2  # a member whose weight is 0 has no entry
    deviation = np.sqrt((squares_of_entries + squares_of_zeros) / (n_models - 1))
    deviation = np.maximum(deviation, np.abs(mean) / LARGEST_RATIO)
    net_signs = np.bincount(columns, np.sign(weights), n_features)
    return {
        "perc": counts / n_models,
        "weight_ratio": mean / np.where(counts > 0, deviation, 1),
        "sign_consistency": np.abs(net_signs) / np.maximum(counts, 1),
    }
