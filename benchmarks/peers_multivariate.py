"""Other libraries doing the fits of the multivariate methods, at those methods' default settings.

Each peer does a few of the fits on one thread, and its time is scaled to all of them.
"""

import warnings
from collections.abc import Callable
from functools import partial

import celer
import nibabel as nib
import numpy as np
import skglm
from nilearn.decoding import SearchLight
from sklearn.feature_selection import RFE
from sklearn.linear_model import lars_path, lasso_path
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC, LinearSVC

from benchmarks.timing import seconds
from neuroprct.core.run import single_threaded_blas
from neuroprct.estimators.ensemble import DEFAULT_CS
from tests.methods.ensemble_oracle import greedy_model, l1_svm

SHARES = 0.1 ** (np.arange(1, 11) / 10)
"""The stability lasso's penalties, over the least that selects nothing."""
VOXEL = 3.0
"""Millimetres between the points of `grid`."""


def one_fit(method_name: str, X, y) -> float:
    """The fastest peer's seconds for one fit of a method. The searchlight's features lie on `grid`."""
    peers = {
        "lasso": stability_lasso,
        "randomized-lasso": stability_lasso,
        "scors": scors,
        "b-scors": partial(scors, in_halves=True),
        "rfe": rfe,
        "searchlight": searchlight,
        "greedy": greedy,
    }
    with single_threaded_blas(), warnings.catch_warnings(action="ignore"):
        return peers[method_name](np.asarray(X), np.asarray(y, int))


def grid(n_features: int) -> np.ndarray:
    """Coordinates in mm for features that have none: the first points of a cube."""
    side = int(np.ceil(n_features ** (1 / 3)))
    return VOXEL * np.argwhere(np.ones((side,) * 3))[:n_features]


def standardised(X, order="F") -> np.ndarray:
    X = np.array(X, np.float64, order=order)
    X -= X.mean(axis=0)
    spread = X.std(axis=0, ddof=1)
    X /= np.where(spread > 0, spread, 1)
    return X


def random_half(y, random) -> np.ndarray:
    sides = [random.permutation(np.flatnonzero(y == side)) for side in (0, 1)]
    return np.concatenate([rows[: len(rows) // 2] for rows in sides])


def svc() -> SVC:
    return SVC(kernel="linear", class_weight="balanced")


def _warm_started(library, X, y, alphas) -> None:
    model = library.Lasso(fit_intercept=False, warm_start=True)
    for alpha in alphas:
        model.set_params(alpha=alpha).fit(X, y)


PATHS: dict[str, Callable] = {
    "lasso_path": lambda X, y, alphas: lasso_path(X, y, alphas=alphas),
    "lars_path": lambda X, y, alphas: lars_path(X, y, method="lasso", alpha_min=alphas[-1]),
    "celer": partial(_warm_started, celer),
    "skglm": partial(_warm_started, skglm),
}


def stability_lasso(X, y, solvers=("lasso_path", "lars_path", "celer")) -> float:
    """The paths of 200 half-samples, by the fastest of some `PATHS`."""
    half = random_half(y, np.random.default_rng(0))

    def fit(path: Callable, width: int) -> None:
        columns, label = standardised(X[half, :width]), y[half] - y[half].mean()
        path(columns, label, SHARES * np.abs(columns.T @ label).max() / len(half))

    for name in solvers:
        fit(PATHS[name], 50)  # imports and compiles
    return 200 * min(seconds(partial(fit, PATHS[name], X.shape[1])) for name in solvers)


def scors(X, y, in_halves=False, timed=3) -> float:
    """A loop over `lars_path` that draws each feature 40 times."""
    (n, p), random = X.shape, np.random.default_rng(0)
    subspace = min(p, max(10 * n, round(p / n)))

    def some_fits() -> None:
        for _ in range(timed):
            rows = random_half(y, random) if in_halves else np.arange(n)
            block = standardised(X[np.ix_(rows, np.sort(random.choice(p, subspace, replace=False)))])
            lars_path(block, y[rows] - y[rows].mean(), method="lasso", return_path=False)

    decks = 80 if in_halves else 40 if subspace < p else 1
    return seconds(some_fits) / timed * decks * -(-p // subspace)


def rfe(X, y, widest=10_000) -> float:
    """scikit-learn's RFE, with the faster of its linear SVMs. Time grows at least in step with the width."""
    some = X[:, :widest]
    z = standardised(some[:, : max(50, some.shape[1] // 4)], "C")
    svm = min(svc(), LinearSVC(class_weight="balanced"), key=lambda svm: seconds(lambda: svm.fit(z, y)))
    peer = RFE(svm, n_features_to_select=0.05, step=0.1)
    return seconds(lambda: peer.fit(standardised(some, "C"), y)) * X.shape[1] / some.shape[1]


def spheres(X, y, mask, centres, estimator, cv, n_jobs=1) -> tuple[float, np.ndarray]:
    """nilearn's seconds for each 6 mm sphere about `centres`, and their scores. `mask` is an image.

    A run on two spheres is subtracted, so that its fixed costs are not scaled up.
    """
    inside = mask.get_fdata() > 0

    def image(values: np.ndarray) -> nib.Nifti1Image:
        volume = np.zeros(inside.shape + values.shape[1:], np.float32)
        volume[inside] = values
        return nib.Nifti1Image(volume, mask.affine)

    images, everywhere = image(X.T), np.arange(X.shape[1])
    few, many = (
        SearchLight(mask, image(np.isin(everywhere, chosen)), 6, estimator, n_jobs, cv=cv)
        for chosen in (centres[:2], centres)
    )
    fixed = seconds(lambda: few.fit(images, y), 2)
    return (seconds(lambda: many.fit(images, y)) - fixed) / (len(centres) - 2), many.masked_scores_


def searchlight(X, y, widest=1000, timed=30) -> float:
    """nilearn's SearchLight with GaussianNB, the quickest relative of diagonal LDA, in five folds."""
    some = X[:, :widest]
    places = (grid(some.shape[1]) / VOXEL).astype(int)
    inside = np.zeros(places.max(axis=0) + 1, np.uint8)
    inside[tuple(places.T)] = 1
    mask = nib.Nifti1Image(inside, np.diag([VOXEL, VOXEL, VOXEL, 1]))
    centres = np.unique(np.linspace(0, len(places) - 1, timed).astype(int))
    return spheres(some, y, mask, centres, GaussianNB(), StratifiedKFold(5))[0] * X.shape[1]


def greedy_split(X, y, train, test, Cs=DEFAULT_CS) -> float:
    """The searches of one inner split, on LinearSVC with its default tolerance and limit."""
    svm = partial(l1_svm, tol=1e-4, max_iter=1000)
    return seconds(lambda: [greedy_model(X, y, train, test, C, svm) for C in Cs])


def greedy(X, y, widest=20) -> float:
    """30 inner splits. Each step tries every feature, and more features make for no fewer steps."""
    some, (train, test) = X[:, :widest].astype(np.float64), next(StratifiedKFold(3).split(X, y))
    return 30 * greedy_split(some, y > 0, train, test) * X.shape[1] / some.shape[1]
