"""A number and four classes under leave-one-out at the size of `pain`, each row its own unit.

The targets are made up, from the maps themselves plus noise, so that there is something to select.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.main_job import pain, scaled
from benchmarks.timing import data_folder, overhead, peak_memory, seconds, speedup
from neuroprct import evaluate, evaluate_table


def made_up_targets() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A number, its halves as two classes, and its quarters as four."""
    X, heat, _ = pain()
    signal = stats.zscore(X @ (X[heat].mean(axis=0) - X[~heat].mean(axis=0)))
    number = signal + 2 * np.random.default_rng(0).normal(size=len(X))
    rank = stats.rankdata(number, "ordinal") - 1
    return number, rank >= len(X) // 2, np.array(list("abcd"))[4 * rank // len(X)]


def main() -> None:
    from nilearn.decoding import DecoderRegressor

    X, _, table = pain()
    number, two, four = made_up_targets()

    def timed(y: np.ndarray, rows: slice | np.ndarray = slice(None), **pipelines) -> float:
        return seconds(lambda: evaluate(X[rows], y[rows], groups="none", **pipelines), repeats=2)

    two_classes = timed(two)
    overhead("a number / two classes, each with its defaults", timed(number), two_classes, 1.3)
    alike = {"methods": ["plr", "ttest", "ispca"], "classifiers": "ridge"}
    overhead("the same, with the same pipelines", timed(number, **alike), timed(two, **alike), 1.3)
    overhead("four classes of 29 or 30 / two of 59", timed(four), two_classes, 3)
    # Unequal classes are fitted twice, on two balanced subsets.
    equal = np.sort(np.concatenate([np.flatnonzero(four == label)[:29] for label in "abcd"]))
    overhead("four classes of 29 / two of 58", timed(four, equal), timed(two, equal), 3)

    mask = str(data_folder() / "pain" / "mask.nii.gz")

    def fold(held: int, n_jobs: int) -> None:
        train = np.arange(len(X)) != held
        decoder = DecoderRegressor("ridge", mask=mask, n_jobs=n_jobs)
        decoder.fit(list(table.image[train]), number[train]).predict(list(table.image[~train]))

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "targets.tsv"
        table[["image"]].assign(number=number, four=four).to_csv(path, sep="\t", index=False)
        ours = seconds(lambda: evaluate_table(path, target="number", mask=mask, groups="none"), repeats=2)
        baseline = min(scaled(partial(fold, n_jobs=n_jobs), len(X), 1) for n_jobs in (1, -1))
        speedup("a number, from files to scores / nilearn's DecoderRegressor", ours, baseline, 100)
        for target in "number", "four":
            command = [
                sys.executable,
                "-m",
                "neuroprct",
                "run",
                str(path),
                "--target",
                target,
                "--groups",
                "none",
            ]
            command += ["--permutations", "0", "--out", f"{scratch}/{target}"]
            memory = peak_memory(command, "VmHWM")
            print(f"| the command's peak memory, {target} | {memory:.2f} GB | | | under 1.5 GB |", flush=True)


if __name__ == "__main__":
    main()
