"""The lasso's selections at several penalties, on every half-sample of a pool."""

from __future__ import annotations

import math

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.lasso.problem import FeatureReader, lasso_rows, selected_by_any
from neuroprct.core.lasso.working_set import OptimalityCheck, WorkingSet
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples

SCREEN_CELLS = 2**25
"""Halves times features in a batch, at 8 bytes each."""

FEW_FEATURES = 4000
"""With no more than these, every feature is in the working set from the start."""

SelectionPath = list[np.ndarray]
"""The selected features at each penalty."""


def lasso_paths(halves: HalfSamples, shares: np.ndarray, weakness: float, run: Run) -> list[SelectionPath]:
    """Fit the lasso to each half-sample, at several penalties.

    Each of many classes has its own lasso, against the rest, and the half selects what any of them does.

    Parameters
    ----------
    halves : the half-samples.
    shares : (penalties,) falling, as shares of the least penalty that selects nothing on each half.
    weakness : below 1, each half multiplies each standardised feature by this or by 1, with equal odds.
    run : the seed of those draws, threads and progress.

    Returns
    -------
    paths : for each half and each penalty, the selected features.
    """
    pool = halves.pool
    cohort = pool.cohort
    reader = FeatureReader(cohort, run)

    def solve_batch(batch: np.ndarray, step: Run) -> list[SelectionPath]:
        outputs = range(len(cohort.design.target.columns))
        by_output = [solve_output(batch, output, own) for output, own in step.in_turn(outputs)]
        by_half = zip(*by_output, strict=True)
        return [list(map(selected_by_any, zip(*paths, strict=True))) for paths in by_half]

    def solve_output(batch: np.ndarray, output: int, step: Run) -> list[SelectionPath]:
        members = halves.members[batch]
        working_sets = [
            WorkingSet(reader, rows, shares, weakness, weakened(cohort, half, run) if weakness < 1 else None)
            for half, rows in zip(batch, lasso_rows(cohort, pool.inside(members), output), strict=True)
        ]
        fitting, selecting = step.split(9, 1)
        if cohort.n_features <= FEW_FEATURES:
            fitting.each(lambda working_set: working_set.add(np.arange(cohort.n_features)), working_sets)
        else:
            measuring, solving = fitting.split(1, 5)
            OptimalityCheck(RowSets(pool, members), working_sets, measuring).solve(solving)
        return list(selecting.map(WorkingSet.selections, working_sets))

    n_halves = len(halves.members)
    n_workers = run.cluster.size if run.cluster else 1
    n_batches = max(math.ceil(n_halves * cohort.n_features / SCREEN_CELLS), n_workers)
    batches = np.array_split(np.arange(n_halves), min(n_batches, n_halves))
    return [path for paths in run.steps(solve_batch, batches, side_by_side=False) for path in paths]


def weakened(cohort: Cohort, half: int, run: Run) -> np.ndarray:
    """The features that the randomised lasso weakens on the half numbered `half`, as packed bits."""
    n_bytes = math.ceil(cohort.n_features / 8)
    return run.stream("weakness", int(half)).integers(0, 256, n_bytes, np.uint8)
