"""Inputs of many kinds through each interface, beside scikit-learn doing the t-test and SVM on them.

The peer is SelectKBest, StandardScaler and SVC (PCA and SVC for isPCA), timed on a few folds and scaled.
pLDA and pLR have no peer of their own, so they stand beside that t-test, although they make 200 fits.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.timing import data_folder, seconds
from neuroprct import IsPCA, LinearSVM, TTestSelector, VoxelMasker, evaluate, toolbox


def cases():
    random = np.random.default_rng(0)

    def noise(n, p):
        y = np.arange(n) % 2
        return (random.normal(size=(n, p)) + np.outer(y, np.arange(p) < p // 20) / 2).astype(np.float32), y

    yield "20 x 50", *noise(20, 50), {}
    yield "400 x 30", *noise(400, 30), {}
    X, y = noise(60, 50_000)
    yield "60 x 50,000", X, y, {}
    yield "float64", X.astype(np.float64), y, {}
    yield "Fortran order", np.asfortranarray(X), y, {}
    yield "DataFrame", pd.DataFrame(X).add_prefix("v"), y, {}
    yield "binary lesions", (X > 1.3).astype(np.uint8), y, {}
    yield "unequal, 45 v 15", X, y * (np.arange(60) < 30), {}
    yield "repeated units", X, y, {"groups": np.arange(60) % 20}
    yield "5-fold", X, y, {"cv": 5}
    yield "confounds", X, y, {"confounds": random.normal(size=(60, 3))}
    table = pd.read_csv(data_folder() / "faces" / "labels.tsv", sep="\t")
    faces = VoxelMasker().fit_transform([data_folder() / "faces" / name for name in table.image])
    yield "faces", faces, (table.group == "glasses").to_numpy(int), {"groups": table.person.to_numpy()}


def peer(steps, X, y, options) -> tuple[float, float]:
    """Seconds for the cross-validation, and for one fit."""
    splitter = GroupKFold(options["cv"]) if "cv" in options else LeaveOneGroupOut()
    folds = list(splitter.split(X, y, options.get("groups", np.arange(len(y)))))
    pipeline, rows = (
        make_pipeline(*steps, SVC(kernel="linear", class_weight="balanced")),
        getattr(X, "iloc", X),
    )

    def some_folds():
        for train, test in folds[:3]:
            pipeline.fit(rows[train], y[train]).predict(rows[test])

    return seconds(some_folds, 2) * len(folds) / 3, seconds(lambda: pipeline.fit(X, y), 2)


def cell(job, baseline: float) -> str:
    time = seconds(job, 2)
    return f"{1000 * time:,.0f} ms, {baseline / time:.1f}x"


def row(name, X, y, options) -> list[str]:
    count = X.shape[1] // 10
    tested, tested_once = peer([SelectKBest(k=count), StandardScaler()], X, y, options)
    pca, pca_once = peer([PCA()], X, y, options)

    def through_evaluate(method):
        return lambda: evaluate(X, y, methods=[method], classifiers="svm", **options)

    def in_a_pipeline(*steps):
        return lambda: make_pipeline(*steps).fit(X, y)

    return [
        name,
        cell(through_evaluate(TTestSelector(n_features=count)), tested),
        cell(through_evaluate("plda"), tested),
        cell(through_evaluate("plr"), tested),
        cell(through_evaluate("ispca"), pca),
        cell(in_a_pipeline(TTestSelector(n_features=count), LinearSVM()), tested_once),
        cell(in_a_pipeline(IsPCA(), LinearSVM(scaling="common")), pca_once),
        "" if options else cell(lambda: toolbox.classif_Ttest_nsel_loo(X, y, 1, [2], count, 0), tested),
    ]


def main() -> None:
    warnings.simplefilter("ignore")
    print("| input | t-test | pLDA | pLR | isPCA | t-test, Pipeline | isPCA, Pipeline | t-test, toolbox |")
    for case in cases():
        print("|", " | ".join(row(*case)), "|", flush=True)


if __name__ == "__main__":
    main()
