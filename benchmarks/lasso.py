"""The stability lasso against the fastest of four solvers, and SCoRS against lars_path, on `pain`.

Each baseline does part of the same fits on one thread. Its time is scaled to all of them, and divided
by the number of cores, as if it ran on all of them with no loss.
"""

import warnings
from functools import partial

import pandas as pd

from benchmarks import peers_multivariate as peers
from benchmarks.timing import data_folder, overhead, own_peak_memory, seconds, speedup
from neuroprct import SCoRS, StabilityLasso, VoxelMasker, evaluate
from neuroprct.core.run import Run, single_threaded_blas

CORES = Run.start().n_jobs


def stability_lasso(X, y):
    ours = seconds(lambda: StabilityLasso().fit(X, y))
    with single_threaded_blas():
        theirs = {name: peers.stability_lasso(X, y, [name]) / CORES for name in peers.PATHS}
    fastest = min(theirs, key=theirs.get)
    speedup(f"stability lasso, one cohort, against the same fits by {fastest}", ours, theirs[fastest], 10)
    leave_one_out(X, y, "lasso", ours)


def scors(X, y):
    for name, in_halves in ("SCoRS", False), ("B-SCoRS", True):
        ours = seconds(partial(SCoRS(resample_units=in_halves).fit, X, y))
        with single_threaded_blas():
            theirs = peers.scors(X, y, in_halves, timed=40) / CORES
        speedup(f"{name}, one cohort, against a loop over lars_path", ours, theirs, 5)
    leave_one_out(X, y, "b-scors", ours)


def leave_one_out(X, y, name, one_cohort):
    took = seconds(lambda: evaluate(X, y, groups="none", methods=name))
    overhead(f"`{name}`, leave-one-out with both classifiers, against one cohort's fit", took, one_cohort, 3)


def main():
    warnings.simplefilter("ignore")
    folder = data_folder() / "pain"
    table = pd.read_csv(folder / "labels.tsv", sep="\t")
    X = VoxelMasker(folder / "mask.nii.gz").fit_transform([folder / name for name in table["image"]])
    y = (table["condition"] == "heat").to_numpy(int)
    settings = {"lasso.n_pairs": 2, "scors.n_iterations": 1, "b-scors.n_iterations": 1}
    evaluate(
        X[::6, :5000], y[::6], groups="none", methods=["lasso", "scors", "b-scors"], settings=settings
    )  # compiles

    stability_lasso(X, y)
    scors(X, y)
    peak = own_peak_memory()
    print(f"| peak memory of all the above | {peak:.2f} GB | | | under 2 GB{' MISSED' * (peak >= 2)} |")


if __name__ == "__main__":
    main()
