"""The jobs whose forecasts `benchmarks.forecasts` checks. Each takes the progress callback."""

from collections.abc import Callable
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.timing import data_folder
from neuroprct import evaluate, evaluate_table

Job = Callable[..., Any]


def public(table: str, target: str, **options: Any) -> Job:
    """An analysis of a public cohort, from its files."""
    return lambda **more: evaluate_table(data_folder() / table, target=target, **options, **more)


def abide(target: str, site: bool = False, confounds: tuple[str, ...] = (), **options: Any) -> Job:
    """An analysis of 154 measures of 1,035 people."""

    def job(**more: Any) -> Any:
        features = pd.read_csv(data_folder() / "abide/features.tsv", sep="\t", index_col=0)
        labels = pd.read_csv(data_folder() / "abide/labels.tsv", sep="\t", index_col=0).loc[features.index]
        more |= {"site": labels["site"]} if site else {}
        more |= {"confounds": labels[list(confounds)]} if confounds else {}
        more |= {"positive": "autism"} if target == "group" else {}
        return evaluate(
            features, labels[target], allow_outliers=True, allow_near_copies=True, **options, **more
        )

    return job


def simulated(
    n_rows: int,
    shape: int | tuple[int, int, int],
    class_sizes: tuple[int, ...] = (1, 1),
    *,
    affected: float = 0.02,
    missing: float = 0,
    n_sites: int = 0,
    n_confounds: int = 0,
    **options: Any,
) -> Job:
    """An analysis of noise with an effect in the share `affected` of its features.

    `shape` is a table's number of columns, or a volume's. Without `class_sizes` the target is a number.
    """

    def job(**more: Any) -> Any:
        random = np.random.default_rng(0)
        n_features = int(np.prod(shape))
        X = random.standard_normal((n_rows, n_features), np.float32)
        y = random.normal(size=n_rows)
        if class_sizes:
            y = np.resize(np.repeat(list("abcdef")[: len(class_sizes)], class_sizes), n_rows)
            more |= {"positive": "b"} if len(class_sizes) == 2 else {}
        signal = (y == "b") if class_sizes else y / 2
        X[:, : int(affected * n_features)] += (8 / np.sqrt(n_rows) * signal[:, None]).astype(np.float32)
        if missing:
            X[random.random(X.shape) < missing] = np.nan
        if n_sites:
            more["site"] = random.integers(n_sites, size=n_rows).astype(str)
        if n_confounds:
            more["confounds"] = random.normal(size=(n_rows, n_confounds))
        if isinstance(shape, tuple):
            more["mask"] = nib.Nifti1Image(np.ones(shape, np.uint8), np.diag([3.0, 3, 3, 1]))
        return evaluate(X, y, **options, **more)

    return job


def pain(folder: str = "pain_4mm", **options: Any) -> Job:
    return public(f"{folder}/labels.tsv", "condition", positive="heat", **options)


def stroke(**options: Any) -> Job:
    return public("stroke/participants.tsv", "group", positive="nihss_ge5", **options)


NUMBER = ()
PLDA_GRID = {"plda.penalty": [0.3, 0.5, 0.7], "svm.C": [0.1, 1]}

WARM_UP = [
    pain(methods=["plda", "ttest", "ispca", "spatial", "rfe", "lasso", "searchlight"], cv=2, permutations=1),
    pain(),
    simulated(60, (9, 9, 9), NUMBER, n_sites=2, n_confounds=1, harmonize="combat", cv=2),
    simulated(60, 500, (1, 1, 1), missing=0.01),
    stroke(where="bmi >= 45", methods=["ttest"]),
]
"""These load the compiled kernels, which takes long enough to distort a short job."""

TUNED_TO = {
    "pain": pain("pain"),
    "pain, tested": pain("pain", methods=["plda", "ttest"], permutations=19),
    "lesions, 322 people": stroke(where="bmi >= 30", methods=["ttest", "plda"]),
    "stroke, in full": stroke(methods=["ttest", "plda"]),
    "400 x 64,000": simulated(400, (40, 40, 40)),
    "unequal classes, a wide effect": simulated(300, (40, 40, 40), (2, 1), affected=0.6),
    "1,500 x 27,000, five folds": simulated(1500, (30, 30, 30), cv=5),
    "a number, confounds": simulated(300, (40, 40, 40), NUMBER, n_confounds=3),
    "a number, sites, five folds": simulated(2000, (30, 30, 24), NUMBER, n_sites=6, n_confounds=2, cv=5),
    "four classes": simulated(320, (50, 50, 40), (1, 1, 1, 1)),
    "ComBat": simulated(80, (25, 25, 25), n_sites=3, harmonize="combat"),
    "missing cells": simulated(300, 30_000, missing=0.02),
    "abide, sites": abide("group", site=True, methods=["ttest", "ispca"]),
    "2,000 x 30": simulated(2000, 30, affected=0.1, methods=["none", "ttest", "ispca"]),
    "tuning": pain(methods=["ttest", "plda"], settings=PLDA_GRID),
    "rfe": simulated(200, (40, 40, 30), methods=["plda", "ttest", "rfe"]),
    "scors": pain(methods=["plda", "scors"], cv=3),
    "lasso": simulated(200, (40, 40, 30), methods=["plda", "ttest", "lasso"]),
    "searchlight": pain("pain", methods=["plda", "ttest", "searchlight"]),
    "reading and smoothing": pain("pain", smooth=6, dry_run=True),
    "voxelwise test": simulated(
        600, (30, 30, 30), methods=["ttest"], classifiers=["lda"], cv=5, permutations=19
    ),
}
"""The jobs by which the expected times were set."""

FURTHER = {
    "reading stroke": stroke(dry_run=True),
    "reading two sources": pain("pain", images={"a": "image", "b": "image"}, dry_run=True),
    "pain, smoothed, five folds, tested": pain("pain", smooth=8, cv=5, permutations=8),
    "pain_surface, with both checks": pain(
        "pain_surface", images={"left": "left", "right": "right"}, show_leak=True, false_positives=True
    ),
    "ixi_gm, age": public("ixi_gm/participants.tsv", "age", confounds=["sex"]),
    "ixi_gm, sex, tuned ridge": public(
        "ixi_gm/participants.tsv",
        "sex",
        positive="F",
        classifiers=["ridge"],
        settings={"ridge.alpha": [0.1, 1]},
    ),
    "faces, tested": public(
        "faces/labels.tsv", "group", positive="glasses", groups="person", permutations=10
    ),
    "a number, tested": simulated(800, (30, 30, 30), NUMBER, affected=0.3, cv=5, permutations=6),
    "abide, age, ComBat": abide("age", site=True, harmonize="combat", confounds=("sex",), cv="10x5"),
    "600 x 125,000": simulated(600, (50, 50, 50), affected=0.2),
    "three unequal classes, ten folds": simulated(500, (36, 36, 36), (3, 2, 2), n_confounds=2, cv=10),
    "3,000 x 40,000, a number": simulated(3000, (40, 40, 25), NUMBER, affected=0.3, cv=5),
    "5,000 x 60, five folds": simulated(5000, 60, (3, 2), affected=0.1, cv=5),
    "a few missing cells, sites": simulated(250, 50_000, missing=0.001, n_sites=4),
    "slow methods together": simulated(70, (24, 24, 24), methods=["rfe", "b-scors", "searchlight", "lasso"]),
    "scors and rfe, one left out": simulated(50, (20, 20, 15), methods=["rfe", "ttest", "scors"]),
}
"""Jobs that had no part in setting them."""
