"""Every method at its defaults, and nilearn's FREM, on simulated cohorts whose informative voxels are known.

Each is fitted on 40 v 40 rows and scored on 1,000 new ones. Times are CPU seconds on one thread.
"""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.decoding import FREMClassifier
from scipy import ndimage
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from neuroprct import DiagonalLDA, LinearSVM, NestedEnsemble, TTestSelector
from neuroprct.estimators.names import METHODS
from neuroprct.validation.pipelines import PipelineSet

SHAPE, VOXEL = (20, 20, 16), 3.0
GRID = np.argwhere(np.ones(SHAPE))
N_TRAIN, N_TEST, SEEDS = 80, 1000, 5
PLANTED = "blobs", "scattered", "joint", "pair"


@dataclass
class Cohort:
    X: np.ndarray
    y: np.ndarray
    X_new: np.ndarray
    y_new: np.ndarray
    planted: np.ndarray


def ball(centre: tuple[int, int, int], radius: float) -> np.ndarray:
    return ((GRID - centre) ** 2).sum(axis=1) <= radius**2


def simulate(kind: str, seed: int) -> Cohort:
    """Noise has SD 1 in every voxel, and a smoothness of 6 mm FWHM, except in the "scattered" cohorts."""
    random, y = np.random.default_rng(seed), np.arange(N_TRAIN + N_TEST) % 2 == 0
    X = random.standard_normal((len(y), *SHAPE), np.float32)
    if kind != "scattered":
        X = ndimage.gaussian_filter(X, 6 / 2.355 / VOXEL, mode="wrap", axes=(1, 2, 3))
    X = X.reshape(len(y), -1) / X.std()
    planted = np.zeros(len(GRID), bool)
    if kind == "blobs":
        raised, lowered = ball((5, 6, 8), 3), ball((14, 13, 7), 3)
        X[y] += 0.6 * raised - 0.6 * lowered
        planted = raised | lowered
    elif kind == "scattered":
        planted[random.choice(len(GRID), 20, replace=False)] = True
        X[y] += 0.9 * planted
    elif kind == "joint":
        # Half of the ball has the effect. The rest has none, but tells how much shared noise to subtract.
        planted = ball((10, 10, 8), 3)
        X += 2 * random.standard_normal((len(y), 1)) * planted
        X[y] += 2.0 * (planted & (GRID[:, 0] > 10))
    elif kind == "pair":
        # The same idea in two distant voxels.
        first, second = pair = [1000, 5000]
        X[:, second] = 0.95 * X[:, first] + 0.31 * X[:, second]
        X[y, first] += 1.5
        planted[pair] = True
    return Cohort(X[:N_TRAIN], y[:N_TRAIN], X[N_TRAIN:], y[N_TRAIN:], planted)


Outcome = tuple[np.ndarray | None, dict[str, float], float]
"""The voxels selected, accuracy by classifier, and the seconds that fitting took."""


def cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def by_name(name: str, **setting: object) -> Callable[[Cohort], Outcome]:
    def run(cohort: Cohort) -> Outcome:
        step = PipelineSet.of([name], ["lda"], None).by_method[name].method.variants[0]
        given = {"n_jobs": 1, "coords": VOXEL * GRID, **setting}
        step.set_params(**{key: value for key, value in given.items() if key in step.get_params()})
        X, X_new, selected, seconds = cohort.X, cohort.X_new, None, 0.0
        if step.reduces:
            seconds = cpu_seconds(lambda: step.fit(cohort.X, cohort.y))
            X, X_new = step.transform(X), step.transform(X_new)
        if selects := hasattr(step, "get_support"):
            selected = step.get_support() & (step.n_selected_ > 0)
        svm = LinearSVM(scaling="common" if step.reduces and not selects else "each", n_jobs=1)
        classifiers = {"lda": DiagonalLDA(n_jobs=1), "svm": svm}
        scores = {
            key: model.fit(X, cohort.y).score(X_new, cohort.y_new) for key, model in classifiers.items()
        }
        return selected, scores, seconds

    return run


def greedy(cohort: Cohort) -> Outcome:
    """It takes no raw voxels, so a t-test goes first. Selected are those in a tenth of its models."""
    model = make_pipeline(TTestSelector(n_features=100, n_jobs=1), NestedEnsemble(n_jobs=1))
    seconds = cpu_seconds(lambda: model.fit(cohort.X, cohort.y))
    selected = np.zeros(len(GRID), bool)
    selected[model[0].get_support()] = model[1].perc_ >= 0.1
    return selected, {"svm": model.score(cohort.X_new, cohort.y_new)}, seconds


def frem(cohort: Cohort) -> Outcome:
    """Its map has no threshold, so it is granted the true number of voxels: an advantage no other has."""
    affine = np.diag([VOXEL, VOXEL, VOXEL, 1])
    train, new = (nib.Nifti1Image(X.T.reshape(*SHAPE, -1), affine) for X in (cohort.X, cohort.X_new))
    model = FREMClassifier(mask=nib.Nifti1Image(np.ones(SHAPE, np.uint8), affine), n_jobs=1)
    np.random.seed(0)  # noqa: NPY002  (its splits take no seed)
    seconds = cpu_seconds(lambda: model.fit(train, cohort.y.astype(int)))
    selected = np.zeros(len(GRID), bool)
    selected[np.argsort(-np.abs(model.coef_[0]))[: cohort.planted.sum()]] = True
    accuracy = float(np.mean(model.predict(new) == cohort.y_new))
    return selected if cohort.planted.any() else None, {"svm": accuracy}, seconds


def measure(method: Callable[[Cohort], Outcome], cohort: Cohort) -> dict[str, float]:
    selected, scores, seconds = method(cohort)
    row = {**scores, "seconds": seconds}
    if selected is not None:
        found = np.count_nonzero(selected & cohort.planted)
        row |= {"kept": selected.sum(), "recall": found / max(cohort.planted.sum(), 1)}
        row |= {"precision": found / selected.sum()} if selected.any() else {}
    return row


def print_table(columns: dict[str, pd.Series]) -> None:
    print(f"\n| method | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, row in pd.DataFrame(columns).iterrows():
        print(f"| {name} | {' | '.join(row)} |")


def cells(table: pd.DataFrame, digits: int = 2) -> pd.Series:
    """Each row's numbers, joined by slashes."""
    texts = table.map(lambda value: "-" if np.isnan(value) else f"{value:.{digits}f}")
    return texts.agg(" / ".join, axis=1).replace("- / -", "")


def main() -> None:
    warnings.simplefilter("ignore")
    methods = {f"`{name}`": by_name(name) for name, recipe in METHODS.items() if not recipe.classifier}
    methods["`searchlight`, SVM spheres"] = by_name("searchlight", classifier="svm")
    methods |= {"`greedy` after a t-test": greedy, "nilearn's FREM": frem}
    runs = []
    with threadpool_limits(1):
        for kind, seed in product((*PLANTED, "noise"), range(SEEDS)):
            cohort = simulate(kind, seed)
            runs += [{"kind": kind, "name": name, **measure(fit, cohort)} for name, fit in methods.items()]
    table = pd.DataFrame(runs)
    means = table.groupby(["kind", "name"], sort=False).mean()
    # The median leaves out compiling.
    seconds = table.groupby("name", sort=False)[["seconds"]].median()

    print("Precision / recall of the selected voxels:")
    maps = {kind: cells(means.loc[kind][["precision", "recall"]]) for kind in PLANTED}
    print_table(maps | {"kept in noise": cells(means.loc["noise"][["kept"]], 0)})
    print("\nAccuracy on new rows, with diagonal LDA / the SVM:")
    scores = {kind: cells(means.loc[kind][["lda", "svm"]]) for kind in (*PLANTED, "noise")}
    print_table(scores | {"CPU seconds": cells(seconds, 3)})


if __name__ == "__main__":
    main()
