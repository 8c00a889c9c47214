"""Each shortcut that makes the code harder to follow, against the same job with it switched off.

`python -m benchmarks.shortcuts [WORD ...]` runs the rows whose names hold any of the words, or all. A
shortcut stays only if it halves the time of some job. These jobs are untested, and a test repeats each a
hundred times.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.biobank import simulate
from benchmarks.main_job import pain
from benchmarks.scale import cohort
from benchmarks.timing import data_folder, seconds, speedup
from neuroprct import VoxelMasker, evaluate

Job = Callable[[], object]


class Shortcut(NamedTuple):
    """Giving the name `switch` of `neuroprct.core` the value `off` takes it away. `job` prepares its job."""

    switch: str
    off: object
    job: Callable[[], Job]


def noise(n: int, p: int, methods: str, classifiers: str, **options: object) -> Job:
    return partial(evaluate, *cohort(n, p), methods=methods, classifiers=classifiers, **options)


def lesions() -> Job:
    """250 people of each of `stroke`'s classes."""
    folder = data_folder() / "stroke"
    people = pd.read_csv(folder / "participants.tsv", sep="\t").groupby("group").head(250)
    X = VoxelMasker(folder / "mask.nii.gz").fit_transform([folder / name for name in people.image])
    return partial(evaluate, X, people.group == "nihss_ge5", methods="plda", classifiers="svm")


def biobank() -> Job:
    """One fold and the final model."""
    with tempfile.TemporaryDirectory() as scratch:
        X, age, options = simulate(Path(scratch) / "matrix.npy", 8000, 10_000)
        split = np.arange(1600, 8000), np.arange(1600)
        return partial(evaluate, np.array(X), age, methods="none", cv=[split], **options)


def pain_with_sites() -> Job:
    """Six sites and three confounds, all made up."""
    X, y, table = pain()
    people = pd.factorize(table.participant_id)[0]
    options = {
        "groups": people,
        "site": people % 6,
        "confounds": np.random.default_rng(0).random((len(y), 3)),
        "mask": data_folder() / "pain" / "mask.nii.gz",
    }
    return partial(evaluate, X, y, methods=["plda", "plr", "spatial"], classifiers="lda", **options)


def never(*_: object) -> bool:
    return False


SHORTCUTS = {
    "refining SVMs together": Shortcut(
        "svm.refinement.refining_pays", never, partial(noise, 300, 30_000, "none", "svm")
    ),
    "amended Gram matrices": Shortcut("svm.refinement.in_batches", lambda *_: [], lesions),
    "runs of lesioned voxels": Shortcut("scaling.binary_runs.CELLS_PER_EDGE", np.inf, lesions),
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
    "conjugate gradients": Shortcut("ridge.folds.ROWS_TO_ITERATE", np.inf, biobank),
    "votes shared between methods": Shortcut("stability.shared_votes.WAITING_BYTES", 0, pain_with_sites),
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
