"""Rough times of the usual steps, in nanoseconds on one core.

They weigh the stages of an analysis against each other, so that the share done foretells the time left. Only
their ratios matter, since the pace is measured, and no result depends on them. `benchmarks.forecasts` shows
how well they do.
"""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class Schedule:
    """What lies ahead when an analysis begins.

    Attributes
    ----------
    tasks : dict of float
        The expected time of each task up to the test, by the name under which it reports its progress.
    permutation_time, voxelwise_time : float
        That of one permutation, and that of the whole voxelwise test.
    n_threads : int
        How many will be at work, on this machine or on a cluster.
    """

    tasks: dict[str, float]
    permutation_time: float = 0
    voxelwise_time: float = 0
    n_threads: int = 1

    @property
    def analysis_time(self) -> float:
        return sum(self.tasks.values())


@runtime_checkable
class Forecaster(Protocol):
    """A progress callback that wants to know what lies ahead."""

    def expect(self, schedule: Schedule) -> None:
        """Called once, before the first of the schedule's tasks."""


def reading_time(n_rows: int, n_features: int, n_folds: int) -> float:
    """One pass over some features, which gives the moments of every fold of a pool."""
    return 5e5 + n_features * (1.5 * n_rows + 7 * n_folds) + 20 * n_rows * n_folds


def gram_time(n_rows: int, n_features: int) -> float:
    """The inner products of every pair of rows.

    Thousands of rows go to BLAS, which was timed at half the pace.
    """
    return n_rows * n_features * (1.2 + n_rows / (90 if n_rows <= 2000 else 45))


def overhead_time(n_rows: int) -> float:
    """Python's own part in one fold's fit. It counts double, since more threads do not shorten it."""
    return 2 * (5e4 + 450 * n_rows)


def solving_time(n_rows: int, n_features: int, n_folds: int) -> float:
    """An SVM or a ridge for every fold of a pool, from the features themselves or a shared Gram matrix."""
    n_cells = n_rows * n_features
    if n_features < n_rows:
        return n_folds * (overhead_time(n_rows) + n_cells * (10 + n_features / 30))
    own_solution = overhead_time(n_rows) + n_rows**2 * (8 + n_rows / 100)
    own_products = 0.25 * n_cells
    return gram_time(n_rows, n_features) + n_folds * (own_solution + own_products)


def decomposing_time(n_rows: int, n_features: int) -> float:
    """One fold's principal components, from a Gram matrix that is known or small."""
    rank = min(n_rows, n_features)
    return 1e5 + n_rows * rank * (10 + rank / 8)
