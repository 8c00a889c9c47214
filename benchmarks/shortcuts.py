"""Each shortcut that makes the code harder to follow, against the same job with it switched off.

`python -m benchmarks.shortcuts [WORD ...]` runs the rows whose names hold any of the words, or all. A shortcut
stays only if it halves the time of some job. These jobs are untested, and a test repeats each a hundred times.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.main_job import pain
from benchmarks.planted_cohorts import stroke_lesions
from benchmarks.scale import cohort
from benchmarks.timing import data_folder, seconds, speedup
from neuroprct import evaluate

Job = Callable[[], object]


class Shortcut(NamedTuple):
    """Giving the name `switch` of `neuroprct.core` the value `off` takes it away. `job` prepares its job."""

    switch: str
    off: object
    job: Callable[[], Job]


def noise(n: int, p: int, methods: str, classifiers: str, **options: object) -> Job:
    return partial(evaluate, *cohort(n, p), methods=methods, classifiers=classifiers, **options)


def lesions() -> Job:
    X, _ = stroke_lesions()
    group = pd.read_csv(data_folder() / "stroke" / "participants.tsv", sep="\t").group
    return partial(evaluate, X[::2], group[::2] == "nihss_ge5", methods="ttest", classifiers="svm")


def tested_pain(methods: list[str], classifiers: str, **options: object) -> Job:
    X, y, table = pain()
    options |= {"groups": table.participant_id, "permutations": 10}
    return partial(evaluate, X, y, methods=methods, classifiers=classifiers, **options)


def never(*_: object) -> bool:
    return False


SHORTCUTS = {
    "refining SVMs together": Shortcut(
        "svm.refinement.refining_pays", never, partial(noise, 300, 30_000, "none", "svm")
    ),
    "amended Gram matrices": Shortcut("svm.refinement.in_batches", lambda *_: [], lesions),
    "runs of lesioned voxels": Shortcut("scaling.binary_runs.CELLS_PER_EDGE", np.inf, lesions),
    "a transposed copy": Shortcut("scaling.many_grams.MOST_ROWS", 0, partial(tested_pain, ["plr"], "svm")),
    "working sets and warm starts": Shortcut(
        "svm.fit.MANY_ROWS", np.inf, partial(noise, 600, 50, "none", "svm")
    ),
    "an interior-point start": Shortcut(
        "svm.fit.LONG_TABLE", np.inf, partial(noise, 10_000, 20, "none", "svm", cv=5)
    ),
    "refining ridges together": Shortcut(
        "ridge.folds._refining_pays", never, partial(noise, 300, 30_000, "none", "ridge")
    ),
    "updated eigenvectors": Shortcut(
        "pca.components.ROWS_TO_UPDATE", np.inf, partial(noise, 500, 2000, "ispca", "lda")
    ),
    "votes shared between methods": Shortcut(
        "stability.shared_votes.WAITING_BYTES", 0, partial(tested_pain, ["plda", "plr"], "lda")
    ),
    "scratch": Shortcut("scratch._spare", type("L", (list,), {"append": lambda *_: None})(), partial(tested_pain, ["plda", "plr"], "lda")),
}


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    for name, shortcut in SHORTCUTS.items():
        if words and not any(word in name for word in words):
            continue
        job = shortcut.job()
        ours = seconds(job, 2)  # the first may compile
        with patch(f"neuroprct.core.{shortcut.switch}", shortcut.off):
            speedup(name, ours, seconds(job), 2)


if __name__ == "__main__":
    main(sys.argv[1:])
