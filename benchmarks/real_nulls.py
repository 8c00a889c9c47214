"""Real images under labels that were drawn without looking at them, for the calibration study.

Each function is called like those of `tests.null_designs`. They read the public cohorts in the folder that
NEUROPRCT_TEST_DATA names.
"""

from functools import cache

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.timing import data_folder
from tests.null_designs import labels
from tests.null_targets import NAMES, classes_from

EVERY_SIXTH = np.s_[::6, ::6, ::6]


def patch(mask, centre, size):
    """1 for the `size` voxels of the mask that lie nearest to its voxel number `centre`."""
    places = np.argwhere(mask.get_fdata())
    distances = np.linalg.norm(places - places[centre], axis=1)
    return (stats.rankdata(distances, "ordinal") <= size).astype(float)


@cache
def haxby_data():
    mask = nib.load(data_folder() / "haxby/mask.nii.gz")
    X = nib.load(data_folder() / "haxby/bold.nii.gz").get_fdata()[mask.get_fdata() > 0].T
    table = pd.read_csv(data_folder() / "haxby/labels.tsv", sep="\t")
    for rows in table.groupby("run").indices.values():
        X[rows] = stats.zscore(X[rows])
    return X, table, mask


def haxby(random, effect):
    """Four of each run's eight blocks, two under each label, whatever the person was shown in them."""
    X, table, mask = haxby_data()
    y = np.full(len(table), -1)
    for _, run in table[table.condition != "rest"].groupby("run"):
        for place, condition in enumerate(random.choice(run.condition.unique(), 4, replace=False)):
            y[run.index[run.condition == condition]] = place % 2
    used = y >= 0
    planted = 0.6 * effect * np.outer(y[used], patch(mask, 250, 27))
    return X[used] + planted, y[used], {"groups": table.run[used].to_numpy(), "mask": mask}


@cache
def abide_data():
    people = pd.read_csv(data_folder() / "abide/labels.tsv", sep="\t", index_col=0)
    features = pd.read_csv(data_folder() / "abide/features.tsv", sep="\t", index_col=0)
    return stats.zscore(features.loc[people.index].to_numpy()), people


def abide(random, effect):
    """300 people, whose odds of the label depend on their site, and on their age along a curve."""
    X, people = abide_data()
    rows = random.choice(len(people), 300, replace=False)
    site, age = people.site.to_numpy()[rows], people.age.to_numpy()[rows]
    site_numbers = np.unique(site, return_inverse=True)[1]
    y = labels(random, random.normal(size=20)[site_numbers] + stats.zscore(np.log(age)))
    planted = 0.6 * effect * np.outer(y, np.arange(X.shape[1]) % 15 == 0)
    options = {"site": site, "confounds": {"age": age}, "cv": 5, "mask": None}
    return X[rows] + planted, y.astype(int), options


@cache
def stroke_data():
    people = pd.read_csv(data_folder() / "stroke/participants.tsv", sep="\t")
    mask = nib.load(data_folder() / "stroke/mask.nii.gz").slicer[EVERY_SIXTH]
    inside = mask.get_fdata() > 0
    lesions = [
        np.asarray(nib.load(data_folder() / "stroke" / name).dataobj)[EVERY_SIXTH] for name in people.image
    ]
    X = np.array([lesion[inside] > 0 for lesion in lesions], np.uint8)
    return X, people.lesion_voxels.to_numpy(), mask


def stroke(random, effect):
    """200 people at 6 mm, whose odds of the label depend on their lesion's volume.

    The effect is that damage to the most often damaged place raises the odds further.
    """
    X, volumes, mask = stroke_data()
    rows = random.choice(len(X), 200, replace=False)
    damage = X[rows] @ patch(mask, X.sum(axis=0).argmax(), 27) / 27
    y = labels(random, 1.5 * stats.zscore(np.log1p(volumes[rows])) + 8 * effect * (damage - damage.mean()))
    return X[rows], y.astype(int), {"confounds": {"volume": volumes[rows]}, "cv": 5, "mask": mask}


def abide_classes(random, effect):
    """200 people in three classes, whose odds depend on their site, and on their age along a curve."""
    X, people = abide_data()
    rows = random.choice(len(people), 200, replace=False)
    site, age = people.site.to_numpy()[rows], people.age.to_numpy()[rows]
    by_site = random.normal(size=(20, 3))[np.unique(site, return_inverse=True)[1]]
    y = classes_from(random, by_site + np.outer(stats.zscore(np.log(age)), [-1, 0, 1]))
    planted = effect * np.outer(y == 1, np.arange(X.shape[1]) % 15 == 0)
    return X[rows] + planted, NAMES[y], {"site": site, "confounds": {"age": age}, "mask": None}


def stroke_score(random, effect):
    """As `stroke`, for 100 people with a skewed score that rises with their lesion's volume."""
    X, volumes, mask = stroke_data()
    rows = random.choice(len(X), 100, replace=False)
    damage = X[rows] @ patch(mask, X.sum(axis=0).argmax(), 27) / 27
    severity = stats.zscore(np.log1p(volumes[rows])) + 6 * effect * damage + random.normal(size=100)
    score = np.maximum(4 * np.exp(stats.zscore(severity) / 1.5) - 2, 0)
    return X[rows], score, {"confounds": {"volume": volumes[rows]}, "mask": mask}


REAL_TARGET_NULLS = {
    "a number: `stroke`, a score from lesion volume": stroke_score,
    "classes: `abide`, 3 from site and age": abide_classes,
}
REAL_NULLS = {
    "`haxby`, random blocks": haxby,
    "`abide`, labels from site and age": abide,
    "`stroke`, labels from lesion volume": stroke,
}
