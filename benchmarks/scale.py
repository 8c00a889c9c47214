"""Ten times the usual size in each direction, and a cohort that does not fit the memory it is given."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import overhead, peak_memory, seconds
from neuroprct import evaluate

USUAL, LARGE = (100, 200_000), [(1000, 200_000), (100, 2_000_000)]
MAPPED = (500, 2_000_000)


def cohort(n: int, p: int, path: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Noise, with a hundredth of the features raised by half an SD in one class."""
    X = (
        np.empty((n, p), np.float32)
        if path is None
        else np.lib.format.open_memmap(path, "w+", np.float32, (n, p))
    )
    y, random = np.arange(n) % 2, np.random.default_rng(0)
    for row, label in zip(X, y, strict=True):
        random.standard_normal(dtype=np.float32, out=row)
        row[: p // 100] += 0.5 * label
    return X, y


def in_a_process(code: str) -> tuple[float, float]:
    """Seconds and allocated GB."""
    peaks = []
    command = [sys.executable, "-c", f"from benchmarks.scale import *\n{code}"]
    return seconds(lambda: peaks.append(peak_memory(command))), peaks[0]


def selector_times(n: int, p: int) -> dict[str, float]:
    X, y = cohort(n, p)
    return {
        name: seconds(lambda name=name: evaluate(X, y, methods=name, classifiers="lda"), repeats=2)
        for name in ("plda", "plr", "ttest")
    }


def main() -> None:
    usual = selector_times(*USUAL)
    for n, p in LARGE:
        for name, time in selector_times(n, p).items():
            overhead(f"{name}, {n:,} x {p:,} / {USUAL[0]} x {USUAL[1]:,}", time, usual[name], 15)
        time, peak = in_a_process(f"evaluate(*cohort({n}, {p}), classifiers='lda')")
        limit = 12e-9 * n * p + 1
        print(f"| four methods, {n:,} x {p:,} | {time:.0f} s | {peak:.2f} GB | | under {limit:.1f} GB |")

    with tempfile.TemporaryDirectory() as scratch:
        path = str(Path(scratch) / "matrix.npy")
        cohort(*MAPPED, path)[0].flush()
        code = f"evaluate(np.load({path!r}, mmap_mode='r'), np.arange({MAPPED[0]}) % 2, classifiers='lda')"
        time, peak = in_a_process(code)
        print(f"| four methods, a 4 GB memory map | {time:.0f} s | {peak:.2f} GB | | under 1.5 GB |")


if __name__ == "__main__":
    main()
