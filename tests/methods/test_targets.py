"""The lassos, RFE and the searchlight on a number and on three classes, against plain loops."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.feature_selection import RFE
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from neuroprct import SVMRFE, DiagonalLDA, InputError, LinearSVM, Searchlight, StabilityLasso, evaluate
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.lasso import paths, scors
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples
from tests import oracle
from tests.cohorts import NEW_TARGETS, planted_target
from tests.methods import lasso_oracle

RUN = Run(seed=3)
TARGETS = pytest.mark.parametrize("target", NEW_TARGETS)
COORDS = 3.0 * np.argwhere(np.ones((3, 4, 5)))


def single_targets(sample):
    """The number itself, or each class against the rest."""
    return [replace(sample, y=sample.y == label) for label in sample.labels] or [sample]


def z_scores(X, train):
    return (X - X[train].mean(axis=0)) / X[train].std(axis=0, ddof=1)


@TARGETS
@pytest.mark.parametrize(("p", "flawed"), [(60, False), (60, True), (4100, True)])
def test_a_half_sample_selects_what_any_of_its_lassos_does(target, p, flawed):
    sample, shares = planted_target(target, p=p, flawed=flawed), np.array([0.7, 0.3])
    halves = HalfSamples.draw(Pool(sample.cohort, np.arange(36)), 2, RUN)
    found = paths.lasso_paths(halves, shares, 1.0, RUN)
    for path, rows in zip(found, halves.pool.inside(halves.members), strict=True):
        expected = np.any([lasso_oracle.path(one, rows, shares) for one in single_targets(sample)], axis=0)
        assert [sorted(own) for own in path] == [list(np.flatnonzero(own)) for own in expected]


def test_the_lasso_does_not_depend_on_the_units_of_a_number():
    sample = planted_target("number")
    percs = [
        StabilityLasso(n_pairs=5).fit(sample.X, y).perc_ for y in (sample.y, 1e-12 * sample.y, 1e6 - sample.y)
    ]
    assert percs[0][:9].mean() > 3 * percs[0][9:].mean()
    np.testing.assert_array_equal(percs[1:], [percs[0]] * 2)


@pytest.mark.parametrize("p", [60, 4100])
def test_a_half_sample_with_a_constant_number_selects_nothing(p):
    sample = planted_target("number", p=p)
    sample.y = np.where(np.arange(36) == 0, 0.7, 0.1)
    halves = HalfSamples.draw(Pool(sample.cohort, np.arange(36)), 2, RUN)
    found = paths.lasso_paths(halves, np.array([0.5]), 1.0, RUN)
    assert [bool(len(path[0])) for path in found] == list(halves.pool.inside(halves.members)[:, 0])


@TARGETS
def test_a_feature_survives_if_any_saturated_lasso_keeps_it(target):
    sample = planted_target(target, p=240, flawed=True)
    cohort, everyone = sample.cohort, np.arange(36)
    folds = [Fold.whole(cohort)]
    counts, _ = next(scors.survival_counts(cohort, folds, 120, [1], False, RUN))
    expected = np.zeros(240)
    for drawn in scors.draw_partition(Pool(cohort, everyone), folds, 120, 0, False, RUN):
        for one in single_targets(sample):
            expected[lasso_oracle.survivors(one, everyone, drawn.columns)] = 1
    np.testing.assert_array_equal(counts[0], expected)


class ScaledPenalty(Ridge):
    def fit(self, X, y):
        self.coef_ = Ridge(self.alpha * np.sum(X**2) / len(X)).fit(X, y).coef_
        return self


@TARGETS
@pytest.mark.parametrize("p", [12, 200])
def test_rfe_ranks_as_scikit_learns(target, p):
    sample = planted_target(target, p=p)
    options = {"n_features_to_select": 3, "step": 0.1}
    if target == "number":
        theirs = RFE(ScaledPenalty(1 / 4), **options)
    else:
        svms = OneVsRestClassifier(SVC(kernel="linear", C=4, class_weight="balanced", tol=1e-9))
        theirs = RFE(
            svms, importance_getter=lambda fit: np.vstack([one.coef_ for one in fit.estimators_]), **options
        )
    theirs.fit(z_scores(sample.X, np.arange(36)), sample.y)
    np.testing.assert_array_equal(SVMRFE(3, C=4).fit(sample.X, sample.y).ranking_, theirs.ranking_)


@pytest.mark.parametrize("radius", [3, 9], ids=["fewer features than rows", "more"])
def test_the_searchlights_r_squared_is_that_of_ridge_in_each_sphere(radius):
    sample = planted_target("number")
    confounds, y = np.random.default_rng(1).normal(size=(36, 1)), sample.y
    errors, errors_of_means = np.zeros(60), 0
    for train, test in KFold(3).split(y):
        Z = z_scores(oracle.adjust(sample.X, train, confounds), train)
        errors_of_means += np.sum((y[test] - y[train].mean()) ** 2)
        for centre, sphere in enumerate(cdist(COORDS, COORDS) <= radius):
            own = Z[:, sphere]
            ridge = Ridge(np.sum(own[train] ** 2) / len(train)).fit(own[train], y[train])
            errors[centre] += np.sum((y[test] - ridge.predict(own[test])) ** 2)
    fitted = Searchlight(COORDS, radius=radius, cv=KFold(3)).fit(sample.X, y, confounds=confounds)
    np.testing.assert_allclose(fitted.scores_, 1 - errors / errors_of_means, atol=1e-6)


def test_constant_spheres_score_nothing_and_are_not_kept():
    sample = planted_target("number")
    sample.X[:, 20:] = 3.0
    fitted = Searchlight(COORDS, radius=3, n_features=30).fit(sample.X, sample.y)
    np.testing.assert_array_equal(fitted.scores_[40:], 0)
    np.testing.assert_array_equal(fitted.get_support(), np.arange(60) < 20)


@pytest.mark.parametrize("classifier", [DiagonalLDA(n_jobs=1), LinearSVM(0.5, n_jobs=1)])
def test_the_searchlight_scores_three_classes_as_its_classifier_does(classifier):
    sample = planted_target("classes")
    X, y, splits = sample.X, sample.y, list(KFold(2).split(sample.X))
    options = {"radius": 3, "classifier": classifier, "cv": splits, "scoring": "balanced_accuracy"}
    found = Searchlight(COORDS, **options).fit(X, y).scores_
    for centre in range(0, 60, 5):
        own = X[:, cdist(COORDS, COORDS)[centre] <= 3]
        scores = [
            balanced_accuracy_score(y[test], classifier.fit(own[train], y[train]).predict(own[test]))
            for train, test in splits
        ]
        assert found[centre] == pytest.approx(np.mean(scores))


@pytest.mark.parametrize(("target", "classifier"), [("number", "svm"), ("classes", "ridge")])
def test_the_searchlight_refuses_a_model_for_another_target(target, classifier):
    sample = planted_target(target)
    with pytest.raises(InputError, match="Searchlight takes"):
        Searchlight(COORDS, classifier=classifier).fit(sample.X, sample.y)


def test_nor_is_such_a_model_tuned_among():
    sample = planted_target("number")
    with pytest.raises(InputError, match="but the target is a number"):
        evaluate(
            sample.X,
            sample.y,
            methods=Searchlight(COORDS),
            settings={"searchlight.classifier": ["ridge", "lda"]},
        )


@TARGETS
@pytest.mark.parametrize(
    ("method", "tuned"),
    [
        ("plr", {"penalty": [0.4, 0.6]}),
        (StabilityLasso(n_pairs=10), {"prob": [0.3, 0.5]}),
        ("b-scors", {"prob": [0.4, 0.6]}),
        ("rfe", {"n_features": [6, 9]}),
        (Searchlight(COORDS, radius=3), {"n_features": [6, 9]}),
    ],
    ids=["plr", "lasso", "b-scors", "rfe", "searchlight"],
)
def test_tuning_the_leak_and_false_positives(target, method, tuned):
    sample = planted_target(target, p=400 if method == "b-scors" else 60)
    results = evaluate(
        sample.X,
        sample.y,
        task="regress" if target == "number" else "classify",
        methods={"m": method},
        classifiers="ridge",
        settings={f"m.{name}": values for name, values in tuned.items()},
        cv=3,
        show_leak=True,
        false_positives=True,
    )
    score = "r2" if target == "number" else "balanced_accuracy"
    assert results.performance[score][0] > 0.6
    assert results.performance[f"biased_{score}"][0] > 0.6
    assert results["m"].tables["tuning"].times_chosen.sum() == 3
    assert results["m"].facts["features_shuffled"] > 0
    # A searchlight's centre is kept for its neighbours, whatever it holds itself.
    assert isinstance(method, Searchlight) or results["m"].facts["false_positive_share"] <= 0.5
