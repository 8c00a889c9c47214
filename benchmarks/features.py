"""Numbers, classes, sites, surfaces, `spatial` and the voxelwise test, through each interface and beside a "
"peer.

`python -m benchmarks.features [WORD ...]` runs the rows whose names hold any of the words, or all. Each cell
gives our seconds, and how many times faster than the peer that is. A peer's cross-validation is a fit for
each fold and a final one, shared perfectly among the cores. Pipelines are fitted once, on one thread on both
sides. The command runs five folds, and its peer is a script that also imports, reads the files and saves one
figure.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import joblib
from nilearn.mass_univariate import permuted_ols

from benchmarks.feature_cases import CASES, Case, People
from benchmarks.timing import best_time, figure, seconds
from neuroprct import evaluate, voxelwise_test
from neuroprct.core.run import single_threaded_blas

CORES = joblib.cpu_count()
SIZES = People(44, 23_000, 0), People(304, 130_000, 1)
FLAGS = {"methods": "--method", "classifiers": "--classifier"}
SCRIPT = """
import glob, sys, nibabel, pandas, sklearn.svm, sklearn.feature_selection, sklearn.model_selection
from matplotlib.figure import Figure
table = pandas.read_csv("table.csv")
images = [nibabel.load(path).get_fdata(dtype="float32") for path in glob.glob(sys.argv[1])]
figure = Figure()
figure.subplots().plot(table.number)
figure.savefig("figure.png")
"""


def cell(ours: float, peer: float) -> str:
    return f"{figure(ours)} s, {figure(peer / ours)}x"


def process_seconds(folder: Path, *arguments: str) -> float:
    command = [sys.executable, *arguments]
    return seconds(partial(subprocess.run, command, cwd=folder, check=True, capture_output=True))


def command_seconds(folder: Path, case: Case, options: dict[str, str]) -> tuple[float, float]:
    """For the command, and for `SCRIPT` on the same files."""
    images = ["{participant_id}.nii", "--mask", "mask.nii", "--space", "native"]
    if case.on_surface:
        images = ["lh.{participant_id}.mgh", "rh.{participant_id}.mgh", "--mesh", "lh.white", "rh.white"]
    flags = [f"{FLAGS.get(name, f'--{name}')}={value}" for name, value in options.items()]
    run = ["-m", "neuroprct", "run", "table.csv", "--target", case.target, "--out", "out", "--overwrite"]
    ours = process_seconds(folder, *run, *flags, "--images", *images)
    return ours, process_seconds(folder, "-c", SCRIPT, "*.mgh" if case.on_surface else "[0-9]*.nii")


def analysis_row(case: Case, people: People, folder: Path) -> list[str]:
    table = people.table
    y = table[case.target].to_numpy()
    with single_threaded_blas():
        one_fit = case.peer_repeats * best_time(partial(case.peer, people, y))
        pipeline = best_time(partial(case.ours, people, y))

    options = {"methods": "ttest", "classifiers": "svm"} | case.options
    given = {name: table[options[name]] for name in options.keys() & {"site", "confounds"}}
    if not case.on_surface:
        given |= {"mask": people.mask, "space": "native"}
    job = partial(evaluate, people.surface if case.on_surface else people.X, y, **options | given)
    five_fits = 6 * one_fit / CORES
    five_folds = cell(best_time(partial(job, cv=5)), five_fits)
    leave_one_out = cell(best_time(job), (len(y) + 1) * one_fit / CORES)
    command, script = command_seconds(folder, case, options | {"cv": "5", "permutations": "0"})
    return [leave_one_out, five_folds, cell(pipeline, one_fit), cell(command, script + five_fits)]


def voxelwise_row(people: People, folder: Path) -> list[str]:
    """1,000 permutations of max-t.

    The command also has TFCE, and the least analysis that comes with a test.
    """
    y = people.table.two.to_numpy()
    peer = best_time(partial(permuted_ols, y[:, None], people.X, n_perm=1000, n_jobs=CORES))
    ours = best_time(partial(voxelwise_test, people.X, y, tfce=False))
    options = {"methods": "ttest", "classifiers": "lda", "cv": "2", "permutations": "1"}
    command, script = command_seconds(folder, CASES["two classes"], options)
    return [cell(ours, peer), "", "", cell(command, script + peer)]


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    rows = {name: partial(analysis_row, case) for name, case in CASES.items()}
    rows["voxelwise_test"] = voxelwise_row
    for people in SIZES:
        size = f"{people.n_rows} x {people.n_voxels:,}"
        print(f"\n| {size} | leave-one-out | five folds | `Pipeline` | command |\n|---|--:|--:|--:|--:|")
        with tempfile.TemporaryDirectory() as scratch:
            people.write(Path(scratch))
            for name, row in rows.items():
                if not words or any(word in name for word in words):
                    print("|", " | ".join([name, *row(people, Path(scratch))]), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
