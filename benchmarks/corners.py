"""Every method through every interface on inputs of many kinds, beside its peer and its arithmetic.

`python -m benchmarks.corners [METHOD ...]` prints a table for each interface: the peer's time over ours.
A peer's cross-validation is a fit for each fold and a final one, shared perfectly among the cores; it ignores
confounds and unequal classes. Pipelines are fitted once, on one thread on both sides.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from benchmarks import peers
from benchmarks.corner_inputs import Corner, corners
from benchmarks.peers_multivariate import grid
from benchmarks.timing import best_time, figure, seconds
from neuroprct import LinearSVM, evaluate, toolbox
from neuroprct.core.run import single_threaded_blas
from neuroprct.estimators.names import METHODS
from neuroprct.validation.pipelines import PipelineSet

CORES = joblib.cpu_count()
WIDEST = {
    **dict.fromkeys(["lasso", "randomized-lasso", "rfe", "searchlight"], 10_000),
    **dict.fromkeys(["scors", "b-scors"], 2000),
    "greedy": 50,
}
"""So that the slowest methods take seconds. With fewer features than rows, SCoRS is refused."""
TOOLBOX = {
    "plda": lambda X, y: toolbox.classif_pLDA_loo(X, y, 1, 2, 0, 1e-7, 0.3, 0.9, 100),
    "plr": lambda X, y: toolbox.classif_pLR_loo(X, y, 1, 2, 0, 3.0, 0.8, 100),
    "ttest": lambda X, y: toolbox.classif_Ttest_loo(X, y, 1, 2, 0.05, 0),
    "ttest-top": lambda X, y: toolbox.classif_Ttest_nsel_loo(X, y, 1, 2, min(400, X.shape[1]), 0),
    "ttest-fdr": lambda X, y: toolbox.classif_TtestFDR_loo(X, y, 1, 2, 0.05, 0),
    "ispca": lambda X, y: toolbox.classif_isPCA_loo(X, y, 1, 2, 0, 0),
}
SCRIPT = """
import sys, pandas, sklearn.svm, sklearn.feature_selection, sklearn.model_selection
from matplotlib.figure import Figure
table = pandas.read_csv(sys.argv[1])
if "--images" in sys.argv:
    import nibabel
    nibabel.load(sys.argv[sys.argv.index("--images") + 1]).get_fdata()
figure = Figure()
figure.subplots().plot(table.label)
figure.savefig(sys.argv[1] + ".png")
"""
"""What a user's own script does besides its fits: import, read the data and save one figure."""


def in_a_pipeline(method: str, corner: Corner) -> float:
    pipelines = PipelineSet.of(method, "svm", None).by_method[method]
    (classifier,) = (part.step for part in pipelines.classifiers.values())
    steps = [pipelines.method.step, LinearSVM(scaling="common") if method == "ispca" else classifier]
    steps = [step for step in steps if hasattr(step, "fit")]
    for step in steps:
        wanted = {"n_jobs": 1, "coords": grid(corner.X.shape[1])}
        step.set_params(**{name: value for name, value in wanted.items() if name in step.get_params()})
    pipeline = make_pipeline(*steps)
    given = {
        f"{pipeline.steps[0][0]}__{name}": corner.options[name]
        for name in corner.options.keys() & {"groups", "confounds"}
    }
    with single_threaded_blas():
        return best_time(lambda: pipeline.fit(corner.X, corner.y, **given))


def by_command(method: str, corner: Corner, cv: dict) -> tuple[float, float]:
    """Seconds for the command, and for `SCRIPT` on the same files."""
    as_images = method == "searchlight" or (corner.X.shape[1] > 1000 and not hasattr(corner.X, "iloc"))
    with tempfile.TemporaryDirectory() as scratch:
        arguments = corner.write(Path(scratch), as_images) + [f"--{key}={value}" for key, value in cv.items()]
        command = ["-m", "neuroprct", "run", *arguments, "--method", method, "--classifier", "svm"]
        command += ["--permutations", "0"]
        ours, script = (
            seconds(lambda job=job: subprocess.run([sys.executable, *job], check=True, capture_output=True))
            for job in ([*command, "--out", f"{scratch}/out"], ["-c", SCRIPT, *arguments])
        )
    return ours, script


def measure(method: str, corner: Corner) -> dict[str, float]:
    X, y, (n, p) = corner.X, corner.y, corner.X.shape
    cv = {"cv": 3} if method == "greedy" and "cv" not in corner.options else {}
    settings = {"searchlight.coords": [grid(p)]} if method == "searchlight" else None
    runs = []
    ours = best_time(
        lambda: runs.append(
            evaluate(X, y, methods=method, classifiers="svm", settings=settings, **corner.options | cv)
        )
    )
    n_folds, kept = len(runs[0][method].nsel), runs[0][method].nsel.mean()
    k_fold = (corner.options | cv).get("cv")
    train = np.arange(n) // 2 % (k_fold or n) > 0
    fold = peers.one_fit(method, X[train], y[train], halves=100)
    peer = fold * (n_folds + 1) / CORES
    subsets = 3 if abs(y.mean() - 0.5) > 0.1 else 1
    least = peers.arithmetic(
        method, n, p, subsets * (n_folds + 1), subsets * (1 + (k_fold or 0)), kept, CORES
    )
    row = {"evaluate, seconds": ours, "evaluate": peer / ours, "evaluate, over its arithmetic": ours / least}
    if not k_fold or cv:
        row["Pipeline"] = peers.one_fit(method, X, y, halves=200) / in_a_pipeline(method, corner)
    if method in TOOLBOX and not corner.options:
        row["toolbox"] = peer / best_time(lambda: TOOLBOX[method](X, y))
    if corner.name != "Fortran order":
        whole, script = by_command(method, corner, cv)
        row["command"] = (script + peer) / whole
    return row


def main(methods: list[str]) -> None:
    warnings.simplefilter("ignore")
    cells = {}
    for corner in corners():
        for method in methods:
            narrow = corner.narrowed(WIDEST[method]) if method in WIDEST else corner
            if "scors" not in method or narrow.X.shape[1] > len(narrow.y):
                cells[corner.name, method] = measure(method, narrow)
                print(corner.name, method, *map(figure, cells[corner.name, method].values()), file=sys.stderr)
    measured = pd.DataFrame(cells).T
    for title, column in measured.items():
        table = column.dropna().unstack(sort=False)
        print(f"\n| {title} | {' | '.join(table)} |\n|---|{'--:|' * table.shape[1]}")
        for name, row in table.iterrows():
            print("|", " | ".join([name, *map(figure, row)]), "|")


if __name__ == "__main__":
    # The corners are tables, for which `spatial` has no peer. `real_cohorts` times it on images.
    main(sys.argv[1:] or [name for name in METHODS if name != "spatial"])
