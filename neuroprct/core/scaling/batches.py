"""A pool's folds, as many at a time as there is memory for."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.expected_times import reading_time, solving_time
from neuroprct.core.fold_fit import Selection, Supports
from neuroprct.core.run import Run
from neuroprct.core.scaling.binary_runs import features_to_multiply
from neuroprct.core.scaling.scaled_folds import ScaledFolds

BATCH_BYTES = 2**28
"""Folds are taken in batches whose scales, fills and solutions need about this much."""


def in_batches(indices: Sequence[int], bytes_per_fold: int, batch_bytes: int) -> list[list[int]]:
    """Split some folds' `indices` evenly into batches of about `batch_bytes` at most, none of them empty."""
    n_batches = min(len(indices), math.ceil(len(indices) * bytes_per_fold / batch_bytes))
    return [batch.tolist() for batch in np.array_split(np.asarray(indices), n_batches)]


def scaled_batches(
    cohort: Cohort, fits: Sequence[Selection], further_bytes: int, run: Run, *, reads_gaps: bool = False
) -> Iterator[tuple[ScaledFolds, Run]]:
    """A pool's folds, as many at a time as fit in `BATCH_BYTES` if solving each takes `further_bytes`."""
    # A float32 scale for each column, and with missing cells a float64 fill too.
    bytes_per_column = 12 if cohort.has_missing else 4
    bytes_per_fold = bytes_per_column * len(Supports(fits, reads_gaps).columns) + further_bytes
    for batch, step in run.in_turn(in_batches(range(len(fits)), bytes_per_fold, BATCH_BYTES)):
        n_used = max(fits[batch[0]].n_used, 1)
        scaling, solving = step.split(
            reading_time(cohort.n_rows, n_used, len(batch)),
            solving_time(cohort.n_rows, features_to_multiply(cohort, n_used), len(batch)),
        )
        yield ScaledFolds(cohort, [fits[index] for index in batch], scaling, reads_gaps), solving
