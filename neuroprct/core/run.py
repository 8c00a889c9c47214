"""What a computation needs besides data: the seed, the threads and the progress callback."""

from __future__ import annotations

import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from neuroprct.core.dask_cluster import Cluster
from neuroprct.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[str, float], None]
"""Called with the name of a task and the share of it that is done, 0..1."""


def no_progress(task: str, done: float) -> None:
    """Show nothing."""


@dataclass(frozen=True)
class Run:
    """The seed, the number of threads and the progress callback of one computation.

    `span` is the part of `task` that this run stands for, so nested steps feed one progress bar.
    """

    seed: int = 0
    n_jobs: int = 1
    progress: Progress = no_progress
    task: str = ""
    span: tuple[float, float] = (0.0, 1.0)
    cluster: Cluster | None = None

    @classmethod
    def start(cls, random_state: Any = 0, n_jobs: int | None = None, progress: Progress = no_progress) -> Run:
        """Make a run from scikit-learn style arguments. `n_jobs=None` takes every core allowed."""
        if isinstance(random_state, np.random.RandomState):
            random_state = random_state.randint(2**31)
        elif random_state is None or isinstance(random_state, np.random.Generator):
            random_state = np.random.default_rng(random_state).integers(2**31)
        if not isinstance(random_state, int | np.integer) or random_state < 0:
            raise InputError(f"The seed must be a whole number, 0 or more; got {random_state!r}.")
        n_jobs = -1 if n_jobs is None else n_jobs
        if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
            raise InputError(f"The number of jobs must be 1 or more, or -1 for all cores; got {n_jobs!r}.")
        threads = n_jobs if n_jobs > 0 else max(1, _cores(int(time.monotonic())) + 1 + n_jobs)
        return cls(int(random_state), int(threads), progress)

    def stream(self, purpose: str, *keys: int) -> np.random.Generator:
        """Random numbers that belong to a purpose and its keys, never to a worker."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *keys])

    def named(self, task: str) -> Run:
        """The same run, reporting on a new task. If that is its task already, it keeps its part of it."""
        return self if task == self.task else replace(self, task=task, span=(0.0, 1.0))

    def _part(self, start: float, stop: float) -> Run:
        """The same run, standing for a share of this one's progress."""
        if self.progress is no_progress:
            return self
        low, high = self.span
        span = (low + start * (high - low), low + stop * (high - low))
        return Run(self.seed, self.n_jobs, self.progress, self.task, span, self.cluster)

    def _share(self, index: int, count: int) -> Run:
        """`_part`, for one of `count` equal steps."""
        return self._part(index / count, (index + 1) / count)

    def split(self, *weights: float) -> list[Run]:
        """One run for each stage of the work, with a share of the progress in proportion to its weight."""
        marks = [mark / (sum(weights) or 1) for mark in accumulate(weights, initial=0.0)]
        return [self._part(start, stop) for start, stop in pairwise(marks)]

    def pipeline(self, *weights: float) -> list[Run]:
        """`split`, for stages that may take turns, as when each hands its results on a batch at a time."""
        if self.progress is no_progress:
            return [self] * len(weights)
        shares = np.zeros(len(weights))

        def advance(stage: int, task: str, done: float) -> None:
            # The earlier stages have come at least as far, even if they have not said so.
            shares[: stage + 1] = np.maximum(shares[: stage + 1], done)
            self.report(float((shares * weights).sum() / sum(weights)))

        stages = range(len(weights))
        return [replace(self, progress=partial(advance, stage), span=(0.0, 1.0)) for stage in stages]

    def in_turn(self, items: Sequence[Item]) -> Iterator[tuple[Item, Run]]:
        """Each item, with a run that stands for an equal share of the progress."""
        return ((item, self._share(index, len(items))) for index, item in enumerate(items))

    def reseeded(self, random_state: Any) -> Run:
        """The same run, with the seed of a scikit-learn style `random_state`."""
        return replace(self, seed=Run.start(random_state, 1).seed)

    def silent(self) -> Run:
        """The same run, reporting nothing."""
        return self if self.progress is no_progress else replace(self, progress=no_progress)

    def alone(self) -> Run:
        """A silent run on one thread, for work that is itself one item of a parallel map."""
        return Run(self.seed)

    def for_items_of(self, operations: float) -> Run:
        """One thread where each item is so little arithmetic that threads would only queue for the GIL."""
        return self if operations > 2e6 or self.n_jobs == 1 else replace(self, n_jobs=1)

    def report(self, done: float) -> None:
        """Say what share of this run's own work is done."""
        low, high = self.span
        self.progress(self.task, low + done * (high - low))

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Apply `function` on this machine's threads. Results come in order, and few wait at a time."""
        queue = list(items)
        with single_threaded_blas():
            threaded = self.n_jobs > 1 and len(queue) > 1
            results = _on_threads(function, queue, self.n_jobs) if threaded else map(function, queue)
            yield from self._reporting(results, len(queue))

    def spread(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`map`, on the cluster if there is one. `function` must return its results, not write them."""
        if self.cluster is None:
            return self.map(function, items)
        queue = list(items)
        task = partial(_with_one_blas_thread, function)
        return self._reporting(self.cluster.map(task, queue), len(queue))

    def steps(
        self,
        function: Callable[[Item, Run], Result],
        items: Sequence[Item],
        *,
        side_by_side: bool = True,
        weights: Sequence[float] = (),
    ) -> Iterator[Result]:
        """Run large steps that can each use a whole run.

        They go side by side, a thread each, if there are enough to fill the cores; else one after another.
        Their shares of the progress are equal, unless `weights` are given.
        """
        weights = weights or [1] * len(items)
        if len(items) > 1 and self.cluster:
            alone = self.alone()
            return self.spread(lambda item: function(item, alone), items)
        if side_by_side and len(items) >= 2 * self.n_jobs > 2:
            return self._side_by_side(function, items, weights)
        return (function(item, step) for item, step in zip(items, self.split(*weights), strict=True))

    def _side_by_side(
        self, function: Callable[[Item, Run], Result], items: Sequence[Item], weights: Sequence[float]
    ) -> Iterator[Result]:
        """Steps can take minutes, so they report while at work, and stop there if the run is abandoned."""
        shares = np.zeros(len(items))
        parts = np.asarray(weights, float)
        lock = threading.Lock()
        abandoned = threading.Event()

        def advance(index: int, task: str, done: float) -> None:
            if abandoned.is_set():
                raise CancelledError
            with lock:
                if done > shares[index]:
                    shares[index] = done
                    self.report(float((shares * parts).sum() / parts.sum()))

        def step(index: int) -> Result:
            result = function(items[index], Run(self.seed, progress=partial(advance, index)))
            advance(index, self.task, 1)
            return result

        with single_threaded_blas():
            yield from _on_threads(step, list(range(len(items))), self.n_jobs, abandoned.set)

    def _reporting(self, results: Iterable[Result], count: int) -> Iterator[Result]:
        for done, result in enumerate(results, 1):
            self.report(done / count)
            yield result

    def __reduce__(self) -> tuple[type[Run], tuple[int]]:
        """A run reaches another process as `alone`: threads and progress bars do not travel."""
        return Run, (self.seed,)

    def each(self, function: Callable[[Item], object], items: Iterable[Item]) -> None:
        """`map`, for functions that write their results in place."""
        deque(self.map(function, items), maxlen=0)


@lru_cache(1)
def _cores(second: int) -> int:
    """Asked once a second at most, since reading a container's limits takes as long as a small fit."""
    return joblib.cpu_count()


def _with_one_blas_thread(function: Callable[[Item], Result], item: Item) -> Result:
    with single_threaded_blas():
        return function(item)


def _on_threads(
    function: Callable[[Item], Result],
    items: list[Item],
    n_jobs: int,
    at_end: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    pool = ThreadPoolExecutor(n_jobs)
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 3 * n_jobs:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        at_end()
        pool.shutdown(cancel_futures=True)


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@cache
def _blas_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy loads a BLAS of its own, which must be found too)

    return ThreadpoolController()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS on one thread: ours fill the cores, and sums then round alike for any `n_jobs`.

    The limit is process-wide, so the first to enter sets it and the last to leave lifts it.
    """
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _blas_controller().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()
