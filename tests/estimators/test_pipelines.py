"""The estimators inside scikit-learn's tools, after our masker or nilearn's."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import sklearn
from nilearn.maskers import NiftiMasker
from scipy import stats
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from neuroprct import (
    DiagonalLDA,
    InputError,
    IsPCA,
    LinearSVM,
    StabilityPLDA,
    StabilityPLR,
    TTestSelector,
    VoxelMasker,
    evaluate,
)
from tests import oracle
from tests.cohorts import KINDS, planted, straight
from tests.estimators.exported import exported

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*points on a line", "ignore:.*selected no feature", "ignore:.*standardize:FutureWarning"
)

ON_MATRICES = [each for each in exported() if get_tags(each).input_tags.two_d_array]
FOR_CLASSES = [each for each in ON_MATRICES if not is_regressor(each)]
SELECTORS = [each for each in ON_MATRICES if hasattr(each, "get_support")]
SHAPE = (3, 4, 5)
SAMPLE = planted(15, 15, effect=2.5)
LABELS = np.where(SAMPLE.y, "patient", "control")
IMAGES = [nib.Nifti1Image((20 + row).reshape(SHAPE).astype(np.float32), np.eye(4)) for row in SAMPLE.X]
MASK = nib.Nifti1Image(np.ones(SHAPE, np.uint8), np.eye(4))
MASKERS = {"ours": VoxelMasker(MASK, n_jobs=1), "nilearn": NiftiMasker(MASK, reports=False)}


def each_of(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda each: type(each).__name__)


def steps_with(estimator):
    return [clone(estimator)] if is_classifier(estimator) else [clone(estimator), DiagonalLDA()]


@each_of(FOR_CLASSES)
def test_cross_val_score_is_the_same_after_either_masker(estimator):
    ours, theirs = (
        cross_val_score(
            make_pipeline(masker, *steps_with(estimator)), IMAGES, LABELS, cv=2, error_score="raise"
        )
        for masker in MASKERS.values()
    )
    np.testing.assert_array_equal(ours, theirs)
    assert ours.mean() > 0.8


@pytest.mark.parametrize("masker", MASKERS)
def test_grid_search_and_the_way_back_to_an_image(masker):
    pipeline = make_pipeline(MASKERS[masker], StabilityPLR(n_pairs=20), LinearSVM())
    grid = {"stabilityplr__penalty": [0.5, 0.7], "linearsvm__C": [1]}
    best = (
        GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc", error_score="raise")
        .fit(IMAGES, LABELS)
        .best_estimator_
    )
    perc = best[0].inverse_transform(best[1].perc_).get_fdata()
    assert perc.shape == SHAPE
    assert set(np.argsort(-perc.ravel())[:8]) == set(range(8))
    np.testing.assert_array_equal(best.predict(IMAGES), LABELS)


def test_grid_search_finds_the_setting_that_keeps_the_signal():
    search = GridSearchCV(make_pipeline(IsPCA(), LinearSVM(scaling="common")), {"ispca__m": [-1, 0]}, cv=3)
    assert search.fit(SAMPLE.X, LABELS).best_params_ == {"ispca__m": 0}


@each_of(SELECTORS)
def test_a_selector_keeps_feature_names(estimator):
    frame = pd.DataFrame(SAMPLE.X, columns=[f"gene{j}" for j in range(60)])
    selector = clone(estimator).set_output(transform="pandas")
    reduced = selector.fit_transform(frame, LABELS)
    assert set(reduced.columns) & {f"gene{j}" for j in range(8)}
    pd.testing.assert_frame_equal(reduced, frame.loc[:, selector.get_support()])
    assert list(selector.get_feature_names_out()) == list(reduced.columns)


@pytest.mark.parametrize(("name", "steps"), [("ttest", [TTestSelector()]), ("ispca", [IsPCA()])])
def test_a_pipeline_decides_as_evaluate_does(name, steps):
    sample = planted(effect=0.8)
    svm = LinearSVM(scaling="common" if name == "ispca" else "each")
    ours = cross_val_predict(
        make_pipeline(*steps, svm), sample.X, sample.y, cv=LeaveOneOut(), method="decision_function"
    )
    expected = evaluate(sample.X, sample.y, methods=name, classifiers="svm", balance=False).predictions[
        "decision"
    ]
    np.testing.assert_allclose(ours, expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["repeated", "paired", "confounded"])
@pytest.mark.parametrize(
    "estimator", [StabilityPLDA(n_pairs=20), StabilityPLR(n_pairs=20)], ids=["plda", "plr"]
)
def test_groups_and_confounds_mean_in_fit_what_they_mean_in_evaluate(estimator, kind):
    sample = KINDS[kind](0)
    given = {"groups": sample.groups, "confounds": sample.confounds}
    perc = clone(estimator).fit(sample.X, sample.y, **given).perc_
    results = evaluate(
        sample.X,
        sample.y,
        methods={"it": estimator},
        classifiers="lda",
        cv=4,
        groups=sample.groups,
        confounds=straight(sample.confounds),
    )
    np.testing.assert_array_equal(perc, results["it"].perc)
    assert (perc != clone(estimator).fit(sample.X, sample.y).perc_).any()


def test_the_t_test_counts_units_and_not_their_repeats():
    sample = planted()
    rows = np.repeat(np.arange(24), 3)
    fitted = TTestSelector().fit(sample.X[rows], sample.y[rows], groups=[f"sub-{row}" for row in rows])
    expected = stats.ttest_ind(sample.X[sample.y], sample.X[~sample.y])
    np.testing.assert_allclose(fitted.scores_, expected.statistic)
    np.testing.assert_allclose(fitted.pvalues_, expected.pvalue)


def test_the_t_test_loses_the_confounds_degrees_of_freedom():
    sample = KINDS["confounded"](0)
    fitted = TTestSelector().fit(sample.X, sample.y, confounds=pd.DataFrame(sample.confounds))
    p = oracle.t_test(oracle.adjust(sample.X, np.arange(26), sample.confounds), sample.y, lost_dof=2)[1]
    np.testing.assert_allclose(fitted.pvalues_, p)
    np.testing.assert_array_equal(fitted.get_support(), p < 0.05)


@pytest.mark.parametrize(
    ("estimator", "decide"), [(DiagonalLDA(), oracle.lda_decisions), (LinearSVM(), oracle.svm_decisions)]
)
def test_a_classifier_removes_confounds_by_its_training_rows(estimator, decide):
    sample = KINDS["confounded"](0)
    X, y, confounds = sample.X, sample.y, sample.confounds
    fitted = clone(estimator).fit(X[:20], y[:20], confounds=confounds[:20])
    rows = oracle.adjust(X, np.arange(20), confounds)
    expected = decide(rows[20:], rows[:20], y[:20])
    np.testing.assert_allclose(fitted.decision_function(X[20:], confounds[20:]), expected, atol=2e-4)
    with pytest.raises(InputError, match="fit had 2 confounds"):
        fitted.predict(X[20:], confounds[20:, :1])


@pytest.mark.parametrize("estimator", [DiagonalLDA(), LinearSVM()])
def test_without_their_confounds_rows_are_judged_blind_to_them(estimator):
    sample, random = planted(30, 30, effect=2), np.random.default_rng(1)
    age, slopes = random.normal(size=(60, 1)), 5 * random.normal(size=(1, 60))
    X = sample.X + age @ slopes
    fitted = clone(estimator).fit(X, sample.y, confounds=age)
    estimated = np.linalg.lstsq(age - age.mean(), X)[0]
    np.testing.assert_allclose(fitted.decision_function(X + 9 * estimated), fitted.decision_function(X))
    assert cross_val_score(estimator, X, sample.y, params={"confounds": age}).mean() > 0.9
    with pytest.raises(InputError, match="fit had 1 confounds"):
        clone(estimator).fit(X[:, :1], sample.y, confounds=age).predict(X[:, :1])


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_confounds_reach_a_step_fold_by_fold(routing):
    sample = KINDS["repeated"](0)
    age = np.random.default_rng(0).normal(size=len(sample.y))
    with sklearn.config_context(enable_metadata_routing=routing):
        selector, classifier = StabilityPLR(n_pairs=10), DiagonalLDA()
        if routing:
            selector.set_fit_request(groups=True, confounds=True)
            classifier.set_fit_request(groups=False, confounds=False)
            given = {"params": {"groups": sample.groups, "confounds": age}}
        else:
            params = {"stabilityplr__groups": sample.groups, "stabilityplr__confounds": age}
            given = {"groups": sample.groups, "params": params}
        pipeline = make_pipeline(selector, classifier)
        folds = cross_validate(
            pipeline,
            sample.X,
            sample.y,
            cv=GroupKFold(3),
            return_estimator=True,
            return_indices=True,
            **given,
        )
    for fitted, train in zip(folds["estimator"], folds["indices"]["train"], strict=True):
        alone = StabilityPLR(n_pairs=10).fit(
            sample.X[train], sample.y[train], sample.groups[train], age[train]
        )
        np.testing.assert_array_equal(fitted[0].perc_, alone.perc_)


@each_of([each for each in ON_MATRICES if get_tags(each).target_tags.required])
@pytest.mark.parametrize(
    ("argument", "value", "message"),
    [
        ("groups", np.arange(29), "groups has shape"),
        ("groups", [np.nan, *range(29)], "groups has no id in row 0"),
        ("groups", ["a"] * 29 + [None], "groups has no id in row 29"),
        ("confounds", np.ones(29), "confounds has shape"),
        ("confounds", ["a"] * 30, "confounds must be numbers"),
        ("confounds", [np.nan] * 30, "confounds has missing"),
        ("confounds", pd.array([*range(29), None], "Int64").astype(object), "confounds must be numbers"),
    ],
)
def test_bad_groups_and_confounds_are_named(estimator, argument, value, message):
    with pytest.raises(InputError, match=message):
        clone(estimator).fit(SAMPLE.X, SAMPLE.y, **{argument: value})


def test_an_empty_selection_warns_and_lets_the_pipeline_go_on():
    with pytest.warns(UserWarning, match="selected no feature"):
        pipeline = make_pipeline(TTestSelector(1e-30), LinearSVM()).fit(SAMPLE.X, LABELS)
    assert pipeline[0].n_selected_ == 0
    np.testing.assert_array_equal(pipeline[0].get_support(), oracle.top_support(SAMPLE.X, SAMPLE.y, 1))


def test_halves_without_variance_are_announced():
    small = planted(3, 3)
    with pytest.warns(UserWarning, match="one row of each class"):
        StabilityPLDA().fit(small.X, small.y)
