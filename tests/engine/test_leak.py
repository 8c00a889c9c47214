"""A held-out unit's data reach nothing that is fitted for its fold."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest

from neuroprct.core.adjust.confounds import Confounds
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.estimators.names import METHODS
from neuroprct.layouts.geometry import Geometry
from neuroprct.layouts.volume import VolumeLayout
from neuroprct.validation.cross_validation import CrossValidation
from neuroprct.validation.leak import Leaky
from neuroprct.validation.pipelines import PipelineSet
from neuroprct.validation.schemes import LeaveOneOut, Stratified
from tests.cohorts import KINDS, several_sites

RUN = Run(seed=1)
SMALL = {
    "lasso": {"prob": 0.3, "n_pairs": 20},
    "randomized-lasso": {"prob": 0.3, "n_pairs": 20},
    "scors": {"subspace": 45, "n_iterations": 12},
    "b-scors": {"subspace": 30, "n_iterations": 20},
    "plda": {"penalty": 0.7, "prob": 0.6},
    "ttest-top": {"n_features": 10},
    "ttest-fdr": {"alpha": 0.3},
}
"""Settings under which a method selects some, but not all, of 60 features."""


def cohort_of(sample):
    geometry = Geometry((5, 4, 3), np.diag([4.0, 4, 4, 1]))
    return replace(sample.cohort, layout=VolumeLayout(geometry, np.ones(geometry.shape, bool)))


def assert_sealed(pipelines, kind, scheme, distance):
    """Overwrite a fold's test rows. Its selection, its tuning and its final model must not change."""
    sample = KINDS[kind](0)
    cohort = cohort_of(sample)
    folds = scheme.folds(cohort.design, RUN)
    # The first unit is one of the rows that sums are centred on, so it is the hardest case.
    index = next(index for index, fold in enumerate(folds) if cohort.design.row_order[0] in fold.test)
    folds = [replace(folds[index], final=True), folds[index - 1]]
    before = CrossValidation.run(cohort, pipelines, folds, RUN, balance=True, models=False)

    random, held = np.random.default_rng(5), folds[0].test
    sample.X = sample.X.astype(np.result_type(sample.X, np.float32))
    sample.X[held] = distance * random.normal(size=sample.X[held].shape)
    if sample.confounds is not None:
        sample.confounds[held] = 10 * distance * random.normal(size=sample.confounds[held].shape)
    after = CrossValidation.run(cohort_of(sample), pipelines, folds, RUN, balance=True, models=False)

    first, second = before.outcomes[0], after.outcomes[0]
    assert first.nsel > 0
    assert not np.allclose(first.decisions, second.decisions)
    assert (first.nsel, before.method_settings[0]) == (second.nsel, after.method_settings[0])
    np.testing.assert_array_equal(first.kept, second.kept)
    for one, other in zip(first.models, second.models, strict=True):
        scale = np.abs(one.weights).max()
        np.testing.assert_allclose(one.weights, other.weights, atol=1e-5 * scale)
        np.testing.assert_allclose(one.confound_weights, other.confound_weights, atol=1e-5 * scale)


def pipelines_of(method, classifiers=("lda", "svm"), **settings):
    own = {f"m.{key}": value for key, value in settings.items()}
    return PipelineSet.of({"m": method}, classifiers, own).by_method["m"]


@pytest.mark.parametrize(
    "kind", ["continuous", "binary", "unequal", "paired", "repeated", "missing and confounded"]
)
@pytest.mark.parametrize("name", METHODS)
def test_every_method(name, kind):
    assert_sealed(pipelines_of(name, **SMALL.get(name, {})), kind, LeaveOneOut(), 1e6)


@pytest.mark.parametrize("distance", [1, 1e3])
@pytest.mark.parametrize("name", ["plda", "plr", "ttest", "ispca"])
def test_nearer_values(name, distance):
    assert_sealed(pipelines_of(name), "tied", LeaveOneOut(), distance)


@pytest.mark.parametrize("name", METHODS)
def test_folds_of_several_units(name):
    assert_sealed(pipelines_of(name, **SMALL.get(name, {})), "confounded", Stratified(4), 1e6)


@pytest.mark.parametrize("scheme", [LeaveOneOut(), Stratified(5)], ids=["loo", "5-fold"])
@pytest.mark.parametrize("kind", ["unequal", "missing and confounded"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("plda", {"penalty": [0.3, 0.6], "prob": [0.5, 0.7]}),
        ("ttest-top", {"n_features": [2, 5, 20]}),
        ("ispca", {"m": [0, 3]}),
    ],
)
def test_with_tuning(name, settings, kind, scheme):
    assert_sealed(pipelines_of(name, **settings), kind, scheme, 1e6)


def with_sites(sample, harmonization):
    cohort = cohort_of(sample)
    confounds = cohort.design.confounds
    if harmonization == "means":
        indicators = sample.sites[:, None] == np.unique(sample.sites)
        confounds = Confounds(np.hstack([indicators, confounds.values]), np.array([0, 0, 0, 0, -1]))
    design = replace(cohort.design, confounds=confounds, sites=sample.sites, harmonization=harmonization)
    return replace(cohort, design=design)


@pytest.mark.parametrize("harmonization", ["means", "combat"])
@pytest.mark.parametrize("held_out", ["a unit", "several units", "a site"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [("plda", SMALL["plda"]), ("ispca", {}), ("ttest-top", {"n_features": [2, 5, 20]})],
)
def test_with_sites(name, settings, held_out, harmonization):
    """One held-out row changes. Of its fold's other rows, only those of a left-out site may notice."""
    sample = several_sites()
    everyone = np.arange(48)
    test = {"a unit": everyone[:1], "several units": everyone[::5], "a site": everyone[:12]}[held_out]
    train = np.setdiff1d(everyone, test)
    fold = Fold(train, test, everyone if held_out == "a unit" else train, final=True)
    pipelines = pipelines_of(name, **settings)

    def outcome():
        cohort = with_sites(sample, harmonization)
        return CrossValidation.run(cohort, pipelines, [fold], RUN, balance=True, models=False).outcomes[0]

    before = outcome()
    sample.X[0] = 1e4 * np.random.default_rng(5).normal(size=60)
    sample.confounds[0] = 1e4
    after = outcome()

    assert not np.allclose(before.decisions[:, 0], after.decisions[:, 0])
    np.testing.assert_array_equal(before.kept, after.kept)
    for one, other in zip(before.models, after.models, strict=True):
        np.testing.assert_allclose(one.weights, other.weights, atol=1e-5 * np.abs(one.weights).max())
    if held_out != "a site":
        np.testing.assert_allclose(before.decisions[:, 1:], after.decisions[:, 1:], atol=1e-4)


@pytest.mark.parametrize("harmonization", ["means", "combat"])
def test_a_left_out_site_is_centred_without_its_labels(harmonization):
    sample = several_sites()
    folds = [Fold(np.arange(12, 48), np.arange(12))]

    def decisions():
        cohort = with_sites(sample, harmonization)
        return CrossValidation.run(
            cohort, pipelines_of("ttest"), folds, RUN, balance=True, models=False
        ).decisions

    before = decisions()
    sample.y[:9] = True
    np.testing.assert_array_equal(decisions(), before)


def test_a_scikit_learn_selector():
    assert_sealed(pipelines_of(SelectKBest(k=5)), "paired", LeaveOneOut(), 1e6)


def test_the_test_can_fail():
    class Peeking(Leaky):
        def fit_grid(self, grid, cohort, folds, run):
            (fit,) = pipelines_of("ttest-top", n_features=10).method.step.fit_folds(
                cohort, [Fold.whole(cohort)], run
            )
            return Leaky([fit]).fit_grid(grid, cohort, folds, run)

    with pytest.raises(AssertionError, match="not equal"):
        assert_sealed(pipelines_of(Peeking([])), "continuous", LeaveOneOut(), 1e6)
