"""What confounds, tuning and permutations cost on `pain`: default pLDA with diagonal LDA, by person."""

import sys

import numpy as np

from benchmarks.main_job import manual_loops, pain
from benchmarks.timing import overhead, peak_memory, seconds
from neuroprct import StabilityPLDA, evaluate


def plda(**options: object) -> None:
    X, y, table = pain()
    evaluate(X, y, groups=table.participant_id, methods="plda", classifiers="lda", **options)


def main(permutations: int = 1000) -> None:
    plain = seconds(plda, repeats=4)
    confounds = np.random.default_rng(0).normal(size=(118, 3))
    overhead("three confounds / none", seconds(lambda: plda(confounds=confounds), repeats=3), plain, 3)
    grid = {"plda.penalty": [0.7, 0.8, 0.9], "plda.prob": [0.7, 0.8, 0.9]}
    overhead("tuning over nine settings / one", seconds(lambda: plda(settings=grid)), plain, 20)

    ours = seconds(lambda: plda(permutations=permutations)) * 1000 / permutations
    overhead(
        "1,000 permutations / half a run of the manual's loops", ours, manual_loops(StabilityPLDA()) / 2, 1
    )
    code = "from benchmarks.inference import plda; plda(permutations={})"
    few, many = (peak_memory([sys.executable, "-c", code.format(count)]) for count in (10, 100))
    print(f"| memory, 100 permutations / 10 | {many:.2f} GB | {few:.2f} GB | {many / few:.2f} times | flat |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
