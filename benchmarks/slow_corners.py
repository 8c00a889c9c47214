"""Jobs that are far from the usual one, each against the job that it should cost about as much as.

`python -m benchmarks.slow_corners [WORD ...]` runs the rows whose names hold any of the words, or all.
To add a row, write a function and put `@row` above it.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import joblib
import numpy as np

from benchmarks import peers
from benchmarks.scale import MAPPED, cohort
from benchmarks.timing import data_folder, overhead, peak_memory, seconds, speedup
from neuroprct import SVMRFE, SCoRS, evaluate, evaluate_table

ROWS: dict[str, Callable[[], None]] = {}


def row(function: Callable[[], None]) -> Callable[[], None]:
    """List a function among the rows, under its name."""
    ROWS[function.__name__] = function
    return function


cpu_seconds = partial(seconds, clock=time.process_time)
"""Processor time, which other work on the machine changes little."""


def size(job: str, megabytes: float, at_most: float) -> None:
    """Print a row for a job whose measure is room, and not time."""
    verdict = "" if megabytes <= at_most else " MISSED"
    print(f"| {job} | {megabytes:,.1f} MB | | | at most {at_most:,.0f} MB{verdict} |", flush=True)


@row
def lesions() -> None:
    """From the files, against noise that is already in memory."""
    stroke = data_folder() / "stroke"
    options = {"methods": ["ttest", "plda"]}
    evaluate(*cohort(200, 6000), **options)  # compiles
    job = partial(
        evaluate_table, stroke / "participants.tsv", target="group", positive="nihss_ge5", **options
    )
    runs = []
    ours = seconds(lambda: runs.append(job()))
    noise = cohort(944, runs[0].space.n_features)
    overhead(
        "`stroke`, ttest and plda / balanced noise", ours, seconds(partial(evaluate, *noise, **options)), 6
    )


@row
def five_folds() -> None:
    """The peer is scikit-learn's pipeline, with its six fits shared perfectly among the cores."""
    X, y = cohort(60, 50_000)
    train = np.arange(60) // 2 % 5 > 0
    for method, at_least in ("ttest", 4), ("none", 1.5):
        ours = seconds(partial(evaluate, X, y, methods=method, classifiers="svm", cv=5), 9)
        peer = 6 * peers.one_fit(method, X[train], y[train], halves=0) / joblib.cpu_count()
        speedup(f"5-fold `{method}` with the SVM, 60 x 50,000", ours, peer, at_least)


@row
def long_tables() -> None:
    job = partial(evaluate, methods="none", classifiers="svm", cv=5)
    short, long = (seconds(partial(job, *cohort(n, 20)), 3) for n in (1000, 10_000))
    overhead("5-fold SVM, 10,000 x 20 / 1,000 x 20", long, short, 20)

    X, y = cohort(2000, 100)
    ours = seconds(partial(evaluate, X, y, methods="none"))
    peer = len(y) * peers.one_fit("none", X[1:], y[1:], halves=0, repeats=1) / joblib.cpu_count()
    speedup("leave-one-out `none`, 2,000 x 100, against scikit-learn", ours, peer, 10)

    code = "from benchmarks.scale import cohort; from neuroprct import evaluate; "
    code += "evaluate(*cohort(10_000, 20), methods='ttest', classifiers='lda')"
    size("leave-one-out memory, 10,000 x 20", 1000 * peak_memory([sys.executable, "-c", code], "VmHWM"), 500)


@row
def ispca_missing_cells() -> None:
    X, y = cohort(120, 100_000)
    job = partial(evaluate, X, y, methods="ispca", n_jobs=1)
    complete = cpu_seconds(job, 3)
    X[7, 5000] = np.nan
    overhead("isPCA, 120 x 100,000, one missing cell / none", cpu_seconds(job, 3), complete, 2)

    is_missing = np.random.default_rng(1).random(X.shape) < 0.03
    for n_columns, at_most in (5000, 3), (100_000, 10):
        X[:, :n_columns][is_missing[:, :n_columns]] = np.nan
        overhead(f"the same, with 3% missing in {n_columns:,} columns", cpu_seconds(job), complete, at_most)


def leave_one_out(name: str, selector: SVMRFE | SCoRS, n: int, p: int) -> None:
    """Against a fit for each of the n folds. Two matched units share a fold's fit, which alone gives 2x."""
    X, y = cohort(n, p)
    job = partial(evaluate, y=y, methods={name: selector}, classifiers="lda", n_jobs=1)
    job(X[:, : 20 * n])  # compiles, also the kernels that only leave-one-out uses
    one_fit = cpu_seconds(lambda: selector.fit(X, y), 3)
    title = f"`{name}`, leave-one-out, {n} x {p:,}, against a fit for each fold"
    speedup(title, cpu_seconds(lambda: job(X)), n * one_fit, 3)


@row
def rfe_leave_one_out() -> None:
    leave_one_out("rfe", SVMRFE(n_jobs=1), 120, 100_000)


@row
def scors_leave_one_out() -> None:
    leave_one_out("scors", SCoRS(n_jobs=1), 60, 3000)


@row
def memory_map() -> None:
    """On every core, since threads give an array more working memory than a memory map."""
    with tempfile.TemporaryDirectory() as scratch:
        path = str(Path(scratch) / "matrix.npy")
        y = cohort(*MAPPED, path)[1]
        job = partial(evaluate, y=y, classifiers="lda")
        small = cohort(len(y), 20_000)[0]
        for writeable in True, False:  # Numba compiles for each
            small.flags.writeable = writeable
            job(small)
        mapped = cpu_seconds(lambda: job(np.load(path, mmap_mode="r")))
        in_memory = cpu_seconds(partial(job, np.load(path)))
    overhead("four methods, a 4 GB memory map / the same in memory", mapped, in_memory, 1.5)


@row
def pain_folder() -> None:
    pain = data_folder() / "pain"
    command = [sys.executable, "-m", "neuroprct", "run", pain / "labels.tsv", "--mask", pain / "mask.nii.gz"]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "results"
        options = ["--target", "condition", "--positive", "heat", "--out", out]
        subprocess.run([*command, *options], check=True, capture_output=True)
        n_bytes = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    size("the results folder for `pain`", n_bytes / 1e6, 25)


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    chosen = [name for name in ROWS if not words or any(word in name for word in words)]
    if not chosen:
        raise SystemExit(f"No row has such a name. The rows are: {', '.join(ROWS)}.")
    for name in chosen:
        ROWS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
