"""Timing and printing, shared by the benchmarks."""

import math
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def data_folder() -> Path:
    """The folder of public cohorts."""
    if "NEUROPRCT_TEST_DATA" not in os.environ:
        raise SystemExit("Set NEUROPRCT_TEST_DATA to the folder of public cohorts.")
    return Path(os.environ["NEUROPRCT_TEST_DATA"])


def seconds(
    job: Callable[[], object], repeats: int = 1, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The best time of `repeats` calls, by the wall clock unless another is given."""
    times = []
    for _ in range(repeats):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def best_time(job: Callable[[], object]) -> float:
    """Quick jobs are repeated; a slow one hardly notices a warm-up."""
    first = seconds(job)
    return first if first > 3 else min(first, seconds(job, 5 if first < 0.2 else 1))


def figure(value: float) -> str:
    """A cell of a table, to two digits or in whole numbers."""
    return "" if math.isnan(value) else f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}"


def speedup(job: str, ours: float, baseline: float, at_least: float) -> None:
    """Print a row of a Markdown table: job, our time, the baseline's, their ratio and its floor."""
    ratio = baseline / ours
    verdict = "" if ratio >= at_least else " MISSED"
    print(
        f"| {job} | {ours:.3g} s | {baseline:.4g} s | {ratio:,.1f}x | at least {at_least:g}x{verdict} |",
        flush=True,
    )


def overhead(job: str, ours: float, baseline: float, at_most: float) -> None:
    """The same row, for a job that may take `at_most` times its baseline."""
    ratio = ours / baseline
    verdict = "" if ratio <= at_most else " MISSED"
    print(
        f"| {job} | {ours:.3g} s | {baseline:.4g} s | {ratio:.2f} times | at most {at_most:g}{verdict} |",
        flush=True,
    )


def peak_memory(command: list[str], field: str = "RssAnon") -> float:
    """The most memory, in GB, that a command and its children held, sampled from Linux's /proc.

    `RssAnon` is what it allocated; `VmHWM` also counts libraries and memory-mapped files.
    """
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError):  # a process has just ended
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in [process.pid, *children])
                peak = max(peak, sum(map(int, re.findall(rf"{field}:\s+(\d+)", status))))
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak * 1024 / 1e9


def own_peak_memory() -> float:
    """The most memory, in GB, that this process has held."""
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )
