"""What the lasso methods are for."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import ttest_ind

from neuroprct import SCoRS, StabilityLasso, evaluate
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.validation.pipelines import PipelineSet

NAMES = ["lasso", "randomized-lasso", "scors", "b-scors"]


def fit_of(name, X, y, **settings):
    own = {f"{name}.{key}": value for key, value in settings.items()}
    method, cohort = PipelineSet.of(name, "lda", own).by_method[name].method.step, Cohort.of(X, Design.of(y))
    (fit,) = method.fit_folds(cohort, [Fold.whole(cohort)], Run())
    return fit


@pytest.mark.parametrize("name", NAMES)
def test_a_planted_region_comes_back(name):
    random, y = np.random.default_rng(0), np.arange(50) % 2 == 0
    images = gaussian_filter(random.normal(size=(50, 12, 12, 12)), (0, 0.6, 0.6, 0.6), mode="wrap")
    region = np.zeros((12, 12, 12), bool)
    region[4:7, 4:7, 5:7] = True
    X, region = (images / images.std() + 1.5 * np.multiply.outer(y, region)).reshape(50, -1), region.ravel()
    fit = fit_of(name, X, y)
    assert region[fit.columns].sum() >= 4
    assert fit.perc[region].mean() > 5 * fit.perc[~region].mean()
    # On all rows, the noise that completes a perfect fit survives too.
    assert region[fit.columns].mean() >= (0.2 if name == "scors" else 0.8)


@pytest.mark.parametrize("name", NAMES[:2])
def test_a_pair_that_discriminates_only_jointly_is_found(name):
    random, y = np.random.default_rng(0), np.arange(160) % 2 == 0
    X, shared = random.normal(size=(160, 50)), random.normal(size=160)
    shared -= np.where(y, shared[y].mean(), shared[~y].mean())
    X[:, :2] = 0.2 * X[:, :2] + 2 * shared[:, None] + np.outer(y, [0.5, -0.5])
    assert ttest_ind(X[y, :2], X[~y, :2]).pvalue.min() > 0.05
    fit = fit_of(name, X, y)
    assert {0, 1} <= set(fit.columns)
    assert (fit.perc >= fit.perc[:2].min()).sum() <= 5


@pytest.mark.parametrize("name", NAMES[2:])
def test_scors_finds_a_feature_that_only_cancels_anothers_noise(name):
    """It can do so only in the subspaces that hold both."""
    random, y = np.random.default_rng(0), np.arange(100) % 2 == 0
    X, shared = random.normal(size=(100, 600)), random.normal(size=100)
    X[:, :2] = 0.1 * X[:, :2] + 0.5 * shared[:, None] + np.outer(y, [1, 0])
    assert ttest_ind(X[y, 1], X[~y, 1]).pvalue > 0.05
    fit = fit_of(name, X, y, subspace=500)
    assert {0, 1} <= set(fit.columns)
    assert np.mean(fit.perc > fit.perc[1]) < 0.1


@pytest.mark.filterwarnings("ignore:.*under the threshold")
@pytest.mark.parametrize("name", ["lasso", "b-scors"])
def test_noise_scores_no_better_than_chance(name):
    settings = {"lasso.n_pairs": 10, "lasso.prob": 0.3} if name == "lasso" else {}
    y, scores = np.arange(20) % 2, []
    for seed in range(10):
        X = np.random.default_rng(seed).normal(size=(20, 400))
        scores.append(
            evaluate(X, y, methods=name, classifiers="lda", settings=settings).performance["accuracy"]
        )
    assert np.mean(scores) < 0.6


@pytest.mark.parametrize("estimator", [StabilityLasso(), SCoRS(resample_units=True)], ids=repr)
@pytest.mark.parametrize("per_class", [1, 3])
def test_half_samples_too_small_to_mean_anything_are_pointed_out(estimator, per_class):
    X = np.random.default_rng(0).normal(size=(2 * per_class, 4500))
    with pytest.warns(UserWarning, match="at least 4 units"):
        estimator.set_params(**{"n_pairs" if hasattr(estimator, "n_pairs") else "n_iterations": 2}).fit(
            X, [0, 1] * per_class
        )
