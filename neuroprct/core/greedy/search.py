"""Greedy forward selection for a linear SVM on one split of the rows, at every C at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neuroprct.core.adjust.confounds import NEGLIGIBLE
from neuroprct.core.compiled import summing_kernel
from neuroprct.core.svm.solver import balanced_costs

Extend = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Fits every model that has one more feature, as `l1_svm.extend_l1` does."""

UNDECIDED = 1e-9
"""A decision this near 0 abstains, and counts as half right. So a model of nothing scores 0.5."""
SAME_LOSS = 1e-6


@dataclass(frozen=True)
class Searches:
    """What each C led to on one split.

    Attributes
    ----------
    scores : (Cs,) balanced accuracy on the test rows. They steered the search, so it is far too high.
    ties : (Cs,) the steps at which a later feature did just as well as the one that was added.
    paths : by C, the features in the order that they were added.
    models : by C, the intercept and then the weights of the path's features, on the 0..1 scale.
    low, span : by feature, what maps the training rows to 0..1.
    """

    scores: np.ndarray
    ties: np.ndarray
    paths: list[np.ndarray]
    models: list[np.ndarray]
    low: np.ndarray
    span: np.ndarray


def search(
    by_feature: np.ndarray,
    y: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    Cs: np.ndarray,
    share: float,
    extend: Extend,
) -> Searches:
    """Add features while one strictly raises the test score, up to `share` of those that vary.

    `by_feature` is (features, rows) float64.
    """
    training = by_feature.take(train, axis=1)
    low, high = training.min(axis=1), training.max(axis=1)
    span = high - low
    varying = np.flatnonzero(span > NEGLIGIBLE * np.maximum(high, -low))
    training, held = (
        (values[varying] - low[varying, None]) / span[varying, None]
        for values in (training, by_feature.take(test, axis=1))
    )
    costs, truth = balanced_costs(y[train], 1.0), y[test]
    # A row is worth the other class's size, so that scores are whole numbers and ties are exact.
    positives = np.count_nonzero(truth)
    worth = np.where(truth, float(len(test) - positives), float(-positives))

    leads, paths, models = np.zeros(len(Cs)), [varying[:0]] * len(Cs), [np.zeros(1)] * len(Cs)
    live, chosen, parents = np.arange(len(Cs)), np.empty((len(Cs), 0), np.int64), np.zeros((len(Cs), 1))
    ties, perfect = np.zeros(len(Cs), int), np.abs(worth).sum()
    for _ in range(max(1, int(share * len(varying) + 1e-9))):
        candidates = extend(training, costs, Cs[live], chosen, parents)
        best, reached, tied = _best_candidates(held, worth, chosen, candidates, leads[live])
        better = np.flatnonzero(best >= 0)
        live, parents = live[better], candidates[better, best[better]]
        chosen = np.concatenate([chosen[better], best[better, None]], axis=1)
        leads[live] = reached[better]
        ties[live] += tied[better]
        for index, path, model in zip(live, varying[chosen], parents, strict=True):
            paths[index], models[index] = path, model
        going = leads[live] < perfect
        live, chosen, parents = live[going], chosen[going], parents[going]
        if not len(live):
            break
    return Searches((1 + leads / perfect) / 2, ties, paths, models, low, span)


@summing_kernel
def _best_candidates(
    held: np.ndarray, worth: np.ndarray, chosen: np.ndarray, candidates: np.ndarray, to_beat: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By search: the best feature, or -1; its lead of right rows over wrong; and whether it tied.

    A few test rows allow few leads. So the squared hinge loss decides among equals, and only then the order.
    """
    (p, n), k = held.shape, chosen.shape[1]
    best, tied = np.empty(len(to_beat), np.int64), np.empty(len(to_beat), np.int64)
    leads, decisions = np.empty(len(to_beat)), np.empty(n)
    for index in range(len(to_beat)):
        best[index], leads[index], tied[index] = -1, to_beat[index], 0
        least = -np.inf
        for feature in range(p):
            intercept, newest = candidates[index, feature, 0], candidates[index, feature, k + 1]
            # Without a weight of its own, a feature leaves the model as it was.
            fresh = newest != 0
            for a in range(k):
                fresh &= chosen[index, a] != feature
            if not fresh:
                continue
            for i in range(n):
                decisions[i] = intercept + newest * held[feature, i]
            for a in range(k):
                weight, earlier = candidates[index, feature, a + 1], chosen[index, a]
                for i in range(n):
                    decisions[i] += weight * held[earlier, i]
            lead = 0.0
            for i in range(n):
                lead += worth[i] if decisions[i] > UNDECIDED else 0.0
                lead -= worth[i] if decisions[i] < -UNDECIDED else 0.0
            if lead < leads[index]:
                continue
            loss = 0.0
            for i in range(n):
                slack = 1 - (decisions[i] if worth[i] > 0 else -decisions[i])
                loss += abs(worth[i]) * slack * slack if slack > 0 else 0.0
            if lead > leads[index] or loss < least - SAME_LOSS:
                best[index], leads[index], tied[index], least = feature, lead, 0, loss
            elif loss <= least + SAME_LOSS:
                tied[index] = 1
    return best, leads, tied
