"""SCoRS: how often each feature survives a saturated lasso, over random subspaces of the features.

Subspaces come in partitions. A partition shuffles the features and cuts them into subspaces, so after k
partitions every feature has been drawn exactly k times.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.lasso.left_out import LeftOutLassos
from neuroprct.core.lasso.problem import FeatureReader, Lasso, lasso_rows, selected_by_any
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples

TASK_CELLS = 2**22
"""Rows times features in the fits of one task: few, so that progress shows early."""

TASKS_PER_WORKER = 64
"""Partitions are drawn for about this many tasks at a time, which keeps a worker busy in little memory."""

ALIKE_SHARE = 0.85
"""Folds that train on this share of their pool's units gain by starting from the whole pool's lasso."""


class Subspace(NamedTuple):
    """Some features, and the lassos that are fitted on them.

    Attributes
    ----------
    columns : (size,) the features, sorted.
    counted : (size,) False for a feature that only fills the subspace up.
    members : (fits, units of the pool) the units that each lasso is fitted on.
    used : (folds, fits) the lassos that each fold counts.
    """

    columns: np.ndarray
    counted: np.ndarray
    members: np.ndarray
    used: np.ndarray


def draw_partition(
    pool: Pool, folds: Sequence[Fold], size: int, number: int, in_halves: bool, run: Run
) -> list[Subspace]:
    """Shuffle the features into subspaces that count each of them once.

    Parameters
    ----------
    pool, folds : the folds, and the pool that they share.
    size : features in each subspace.
    number : which partition this is. With the seed of `run`, it decides the shuffle.
    in_halves : fit each subspace on a pair of half-samples, instead of on each fold's training rows.

    Returns
    -------
    subspaces : the last is filled up with features that compete in it but were counted earlier.
    """
    n_features = pool.cohort.n_features
    n_subspaces = math.ceil(n_features / size)
    shuffled = run.stream("subspaces", number).permutation(n_features)
    places = np.arange(n_subspaces * size).reshape(n_subspaces, size)
    columns = np.sort(shuffled[places % n_features], axis=1)
    counted = np.ones(columns.shape, bool)
    fillers = shuffled[: places.size - n_features]
    counted[-1] = ~np.isin(columns[-1], fillers)

    if in_halves:
        halves = HalfSamples.draw(pool, n_subspaces, run.reseeded(run.stream("deck's halves", number)))
        members = np.split(halves.members, n_subspaces)
        used = np.hsplit(halves.used_by(folds), n_subspaces)
    else:
        members = [pool.members(folds)] * n_subspaces
        used = [np.eye(len(folds), dtype=bool)] * n_subspaces
    return list(map(Subspace, columns, counted, members, used))


def survival_counts(
    cohort: Cohort, folds: Sequence[Fold], size: int, stops: Sequence[int], in_halves: bool, run: Run
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Count how often the saturated lasso keeps each feature.

    Parameters
    ----------
    cohort, folds : the data, and folds that share a pool.
    size, in_halves : as for `draw_partition`.
    stops : rising numbers of partitions, after each of which the counts are yielded.

    Yields
    ------
    survivals : (folds, features) the fits that kept each feature. It is one array, which goes on counting.
    draws : (folds,) the fits that each feature was counted in.
    """
    pool = Pool.of(cohort, folds)
    members = pool.members(folds)
    are_alike = not in_halves and len(folds) > 1 and members.mean() >= ALIKE_SHARE
    left_out = LeftOutLassos(pool, members) if are_alike else None
    find_survivors = partial(_survivors, pool, FeatureReader(cohort, run), left_out)
    survivals = np.zeros((len(folds), cohort.n_features), np.min_scalar_type(2 * stops[-1]))
    one = survivals.dtype.type(1)

    # A pair of halves has the pool's rows between them, and a fold has nearly all of them.
    rows_per_subspace = len(pool.rows) * (1 if in_halves else len(folds))
    per_task = max(1, TASK_CELLS // (size * rows_per_subspace))
    n_workers = run.cluster.size if run.cluster else run.n_jobs
    partitions_at_a_time = math.ceil(TASKS_PER_WORKER * n_workers * per_task * size / cohort.n_features)

    remaining = run
    for done, stop in pairwise([0, *stops]):
        for first, last in pairwise([*range(done, stop, partitions_at_a_time), stop]):
            subspaces = []
            for number in range(first, last):
                subspaces += draw_partition(pool, folds, size, number, in_halves, run)
            tasks = [subspaces[start : start + per_task] for start in range(0, len(subspaces), per_task)]
            step, remaining = remaining.split(last - first, stops[-1] - last)
            for by_fold in step.spread(find_survivors, tasks):
                for counts, features in zip(survivals, by_fold, strict=True):
                    np.add.at(counts, features, one)
        yield survivals, stop * subspaces[0].used.sum(axis=1)


def _survivors(
    pool: Pool, reader: FeatureReader, left_out: LeftOutLassos | None, subspaces: Sequence[Subspace]
) -> list[np.ndarray]:
    """For each fold, the counted features that its saturated lassos keep.

    Each of many classes has its own lasso, against the rest, and a feature survives if any of them keeps it.
    """
    if left_out is None:
        kept_by_subspace = _kept_by_each_fit(pool, reader, subspaces)
    else:
        kept_by_subspace = (left_out.saturated(each.columns, reader.read(each.columns)) for each in subspaces)
    survivors_by_fit = []
    for subspace, kept_by_fit in zip(subspaces, kept_by_subspace, strict=True):
        survivors_by_fit += [subspace.columns[kept[subspace.counted[kept]]] for kept in kept_by_fit]
    used = np.hstack([subspace.used for subspace in subspaces])
    return [np.concatenate([survivors_by_fit[fit] for fit in np.flatnonzero(fits)]) for fits in used]


def _kept_by_each_fit(
    pool: Pool, reader: FeatureReader, subspaces: Sequence[Subspace]
) -> Iterator[list[np.ndarray]]:
    """For each subspace, the places in it that each of its fits keeps. Every lasso is solved on its own."""
    members = np.vstack([subspace.members for subspace in subspaces])
    outputs = range(len(pool.cohort.design.target.columns))
    by_output = [lasso_rows(pool.cohort, pool.inside(members), output) for output in outputs]
    rows_by_fit = zip(*by_output, strict=True)
    for subspace in subspaces:
        values = reader.read(subspace.columns)
        fits = islice(rows_by_fit, len(subspace.members))
        yield [selected_by_any([Lasso(rows, values).saturated() for rows in problems]) for problems in fits]
