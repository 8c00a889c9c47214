"""Small seeded cohorts of every kind that the engine must get right."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neuroprct import SCoRS, Searchlight, StabilityLasso
from neuroprct.core.adjust.confounds import Confounds
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design


@dataclass
class Sample:
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None = None
    confounds: np.ndarray | None = None
    sites: np.ndarray | None = None
    labels: tuple = (0, 1)

    @property
    def cohort(self):
        confounds = self.confounds
        if confounds is not None:
            confounds = Confounds(confounds, np.full(confounds.shape[1], -1))
        return Cohort.of(self.X, Design.of(self.y, self.groups, labels=self.labels, confounds=confounds))


def straight(confounds):
    """Columns of confounds, as `evaluate` takes those that are to act along a straight line."""
    return None if confounds is None else {f"linear({n})": column for n, column in enumerate(confounds.T)}


def planted(n_positive=12, n_negative=12, p=60, effect=1.2, n_planted=8, seed=0):
    """Gaussian noise, with the first `n_planted` features raised in the positive class."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(n_positive + n_negative) < n_positive)
    X = random.normal(size=(len(y), p))
    X[:, :n_planted] += effect * y[:, None]
    return Sample(X, y)


def smooth_noise(random, n, shape):
    """Rows of unit variance that are smooth on a grid of this shape."""
    fields = ndimage.gaussian_filter(random.normal(size=(n, *shape)), (0, *[1] * len(shape)), mode="wrap")
    return fields.reshape(n, -1) / fields.std()


def null_cohort(design, seed, n_units=24, shape=(10, 10, 8)):
    """No effect. "repeated" units have three rows of one label, and "paired" ones a row of each."""
    random = np.random.default_rng(seed)
    groups = np.tile(np.arange(n_units), {"independent": 1, "repeated": 3, "paired": 2}[design])
    y = np.arange(len(groups)) < n_units if design == "paired" else groups % 2 == 0
    X = smooth_noise(random, n_units, shape)[groups] + 0.7 * smooth_noise(random, len(groups), shape)
    return Sample(X, y, groups)


def age_only(seed, n=40, shape=(10, 10, 8)):
    """Patients are 2.2 SDs older, and a tenth of the features change with age. Nothing else differs."""
    random = np.random.default_rng(seed)
    y = np.arange(n) % 2 == 0
    age = random.normal(size=n) + 2.2 * y
    X = smooth_noise(random, n, shape)
    X[:, : X.shape[1] // 10] += age[:, None]
    return Sample(X, y, None, 55 + 8 * age[:, None])


def several_sites(n=48, shift=1.0, effect=1.6, seed=0):
    """Four sites, each with equal classes and its own means and spread. Age is the confound."""
    random = np.random.default_rng(seed)
    y, number = np.arange(n) % 2 == 0, np.arange(n) // (n // 4)
    age = random.uniform(20, 70, (n, 1))
    X = random.normal(size=(n, 60)) * np.array([0.8, 1, 1.1, 1.3])[number, None] + age / 50
    X[:, :8] += effect * y[:, None]
    X += shift * (random.normal(size=(4, 60)) + np.array([-1, 1, -0.5, 0.5])[:, None])[number]
    return Sample(X, y, None, age, np.array(list("abcd"), object)[number])


def _binary(seed):
    sample = planted(seed=seed)
    X = (sample.X > 0.9).astype(np.uint8)
    X[:, 20], X[:, 21], X[:, 22], X[:, 23] = 0, 1, X[:, 0], 1 - X[:, 1]
    return Sample(X, sample.y)


def _tied(seed):
    sample = planted(seed=seed)
    X = np.round(sample.X) * 0.1 + 7
    X[:, 30:36] = X[:, :6]
    X[:, 40], X[:, 41] = 0.3, 0.1 + 0.2 * sample.y
    return Sample(X, sample.y)


def _paired(seed):
    random = np.random.default_rng(seed)
    groups, y = np.tile(np.arange(11), 2), np.arange(22) < 11
    X = random.normal(size=(22, 60)) + random.normal(size=(11, 60))[groups]
    X[:, :8] += 1.6 * y[:, None]
    return Sample(X, y, groups)


def _repeated(seed):
    random, people = np.random.default_rng(seed), planted(8, 8, effect=1.6, seed=seed)
    groups = random.permutation(
        np.repeat(np.arange(16), np.where(np.argsort(np.argsort(people.y)) % 2, 2, 3))
    )
    return Sample(people.X[groups] + 0.5 * random.normal(size=(len(groups), 60)), people.y[groups], groups)


def _confounded(seed):
    sample, random = planted(13, 13, effect=1.6, seed=seed), np.random.default_rng([seed, 1])
    confounds = np.column_stack([60 + 10 * random.normal(size=26) + 3 * sample.y, random.normal(size=26)])
    return Sample(sample.X + confounds @ random.normal(size=(2, 60)) / 10, sample.y, None, confounds)


def _with_gaps(sample, seed):
    sample.X[np.random.default_rng([seed, 2]).random(sample.X.shape) < 0.08] = np.nan
    sample.X[:, 50] = np.nan
    return sample


KINDS = {
    "continuous": lambda seed: planted(seed=seed),
    "binary": _binary,
    "tied": _tied,
    "odd": lambda seed: planted(11, 13, seed=seed),
    "unequal": lambda seed: planted(9, 17, seed=seed),
    "paired": _paired,
    "repeated": _repeated,
    "confounded": _confounded,
    "missing": lambda seed: _with_gaps(planted(seed=seed), seed),
    "missing and confounded": lambda seed: _with_gaps(_confounded(seed), seed),
}


NEW_TARGETS = {"number": (), "classes": (0, 1, 2)}
"""The labels of the targets that are not two classes."""


def planted_target(target, n=36, p=60, flawed=False, seed=0):
    """A number, or three unequal classes, told by the first 9 features. `flawed` adds confounds and gaps."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p))
    if target == "number":
        y = 60 + 10 * random.normal(size=n)
        X[:, :9] += (y[:, None] - 60) / 10
    else:
        y = random.permutation(np.arange(n) % 7 % 3)
        X[:, :9] += 2.5 * (y[:, None] == np.arange(9) % 3)
    sample = Sample(X, y, labels=NEW_TARGETS[target])
    if flawed:
        sample.confounds = random.normal(size=(n, 2))
        sample.X += sample.confounds @ random.normal(size=(2, p))
        return _with_gaps(sample, seed)
    return sample


def every_method_on(target):
    """Arguments of `evaluate` that run each family of methods, quickly, on a number or on three classes."""
    sample = planted_target(target, p=600)
    methods = {
        "plr": "plr",
        "ttest": "ttest",
        "ispca": "ispca",
        "lasso": StabilityLasso(n_pairs=5, prob=0.3),
        "b-scors": SCoRS(n_iterations=6, resample_units=True),
        "rfe": "rfe",
        "searchlight": Searchlight(np.arange(600), radius=2),
    }
    options = {"task": "regress", "classifiers": "ridge", "methods": methods}
    if target == "classes":
        options = {
            "task": "classify",
            "classifiers": ["lda", "svm", "ridge"],
            "methods": methods | {"plda": "plda"},
        }
    return {"data": sample.X, "y": sample.y, "balance": False, **options}
