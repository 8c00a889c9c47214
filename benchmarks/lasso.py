"""The stability lasso against skglm and celer, and SCoRS against a loop over lars_path, on `pain`.

Each baseline does part of the same fits on one thread. Its time is scaled to all of them, and divided
by the number of cores, as if it ran on all of them with no loss.
"""

import warnings
from importlib import import_module

import numpy as np
import pandas as pd
from sklearn.linear_model import lars_path

from benchmarks.timing import data_folder, overhead, own_peak_memory, seconds, speedup
from neuroprct import SCoRS, StabilityLasso, VoxelMasker, evaluate
from neuroprct.core.run import Run, single_threaded_blas

RUN = Run.start()


def standardised(X):
    X = np.array(X, np.float64, order="F")
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    return X


def random_half(y, random):
    return np.concatenate([random.permutation(np.flatnonzero(y == side))[: len(y) // 4] for side in (0, 1)])


def on_every_core(job, count):
    """The time of `count` such jobs, shared perfectly among the cores."""
    with single_threaded_blas():
        return seconds(job) * count / RUN.n_jobs


def descent_path(library, X, y, shares):
    """Each penalty starts from the last one's solution."""
    X, y = standardised(X), y - y.mean()
    model = import_module(library).Lasso(fit_intercept=False, warm_start=True)
    for alpha in shares * np.abs(X.T @ y).max() / len(y):
        model.set_params(alpha=alpha).fit(X, y)
    assert model.coef_.any()


def lars_loop(X, y, subspace, count, in_halves):
    random = np.random.default_rng(0)
    for _ in range(count):
        rows = random_half(y, random) if in_halves else slice(None)
        block = standardised(
            X.take(np.sort(random.choice(X.shape[1], subspace, replace=False)), axis=1)[rows]
        )
        lars_path(block, y[rows] - y[rows].mean(), method="lasso", return_path=False)


def stability_lasso(X, y):
    method = StabilityLasso()
    ours = seconds(lambda: method.fit(X, y))
    half, theirs = random_half(y, np.random.default_rng(0)), {}
    for library in "skglm", "celer":
        descent_path(library, X[half, :500], y[half], method.penalties_)  # compiles
        job = lambda: descent_path(library, X[half], y[half], method.penalties_)  # noqa: B023, E731
        theirs[library] = on_every_core(job, 2 * method.n_pairs)
    fastest = min(theirs, key=theirs.get)
    speedup(f"stability lasso, one cohort, against the same fits by {fastest}", ours, theirs[fastest], 10)
    leave_one_out(X, y, "lasso", ours)


def scors(X, y):
    for name, method in ("SCoRS", SCoRS()), ("B-SCoRS", SCoRS(resample_units=True)):
        ours = seconds(lambda: method.fit(X, y))  # noqa: B023
        in_halves, fits = method.resample_units, method.n_iterations_ * (1 + method.resample_units)
        job = lambda: lars_loop(X, y, method.subspace_, 40, in_halves)  # noqa: B023, E731
        speedup(f"{name}, one cohort, against a loop over lars_path", ours, on_every_core(job, fits / 40), 5)
    leave_one_out(X, y, "b-scors", ours)


def leave_one_out(X, y, name, one_cohort):
    took = seconds(lambda: evaluate(X, y, methods=name))
    overhead(f"`{name}`, leave-one-out with both classifiers, against one cohort's fit", took, one_cohort, 3)


def main():
    warnings.simplefilter("ignore")
    folder = data_folder() / "pain"
    table = pd.read_csv(folder / "labels.tsv", sep="\t")
    X = VoxelMasker(folder / "mask.nii.gz").fit_transform([folder / name for name in table["image"]])
    y = (table["condition"] == "heat").to_numpy(int)
    settings = {"lasso.n_pairs": 2, "scors.n_iterations": 1, "b-scors.n_iterations": 1}
    evaluate(X[::6, :5000], y[::6], methods=["lasso", "scors", "b-scors"], settings=settings)  # compiles

    stability_lasso(X, y)
    scors(X, y)
    peak = own_peak_memory()
    print(f"| peak memory of all the above | {peak:.2f} GB | | | under 2 GB{' MISSED' * (peak >= 2)} |")


if __name__ == "__main__":
    main()
