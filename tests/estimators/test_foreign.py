"""Users' own scikit-learn estimators and splitters mean in `evaluate` what they mean in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from neuroprct import DiagonalLDA, TTestSelector, evaluate, predict
from tests.cohorts import planted

SAMPLE = planted(40, 40, p=5, effect=0.4)
SPLITS = list(StratifiedKFold(4).split(SAMPLE.X, SAMPLE.y))
LABELS = [(0, 1), (1, 0), (2, 1), ("case", "control"), ("patient", "control")]


def assert_predicts_as_scikit_learn(classifier, positive, negative):
    y = np.where(SAMPLE.y, positive, negative)
    results = evaluate(SAMPLE.X, y, positive=positive, methods="none", classifiers=[classifier], cv=SPLITS)
    assert list(results.predictions.predicted) == list(cross_val_predict(classifier, SAMPLE.X, y, cv=SPLITS))
    assert results.performance.auc[0] > 0.6
    return results, y


@pytest.mark.parametrize(("positive", "negative"), LABELS)
def test_class_weights_follow_the_labels_into_the_saved_model(positive, negative):
    classifier = LogisticRegression(class_weight={positive: 5, negative: 1})
    results, y = assert_predicts_as_scikit_learn(classifier, positive, negative)
    new = SAMPLE.X + 0.1
    assert list(predict(results, new).predictions.predicted) == list(classifier.fit(SAMPLE.X, y).predict(new))


@pytest.mark.parametrize(("positive", "negative"), LABELS)
def test_priors_grids_and_thresholds(positive, negative):
    moved = FixedThresholdClassifier(LogisticRegression(), threshold=0.75, pos_label=negative)
    for classifier in (
        LinearDiscriminantAnalysis(priors=[0.8, 0.2]),
        GridSearchCV(LogisticRegression(), {"class_weight": [{positive: 5}]}, cv=2),
        make_pipeline(StandardScaler(), moved),
    ):
        assert_predicts_as_scikit_learn(classifier, positive, negative)


def test_a_regressor_can_select_for_text_labels():
    sample = planted(effect=3)
    y = np.where(sample.y, "case", "control")
    found = evaluate(sample.X, y, positive="case", methods={"m": SelectFromModel(Lasso(0.2))}, cv=3)["m"]
    assert found.stable[:8].any() and not found.stable[8:].any()


class Spy(GroupKFold):
    def split(self, X, y=None, groups=None):
        for train, test in super().split(X, y, groups):
            assert not set(X[train, 0].round(3)) & set(X[test, 0].round(3)), "a unit was split"
            yield train, test


SEARCH = GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=Spy(3))


@pytest.mark.parametrize(
    "options",
    [
        {"classifiers": [SEARCH]},
        {"classifiers": [make_pipeline(StandardScaler(), SEARCH)]},
        {"methods": [RFECV(LogisticRegression(), step=2, cv=Spy(3))]},
    ],
)
def test_groups_reach_inner_splitters(options):
    sample, rows = planted(p=5, effect=2), np.repeat(np.arange(24), 3)
    results = evaluate(sample.X[rows], sample.y[rows], groups=rows, cv=3, **{"methods": "none"} | options)
    assert results.performance.balanced_accuracy.min() > 0.8


def test_groups_reach_our_own_selector_in_a_pipeline():
    sample, rows = planted(effect=0.7), np.repeat(np.arange(24), 3)
    options = {"groups": rows, "cv": 3}
    nested = make_pipeline(TTestSelector(), DiagonalLDA())
    inside = evaluate(sample.X[rows], sample.y[rows], methods="none", classifiers=[nested], **options)
    plain = evaluate(sample.X[rows], sample.y[rows], methods="ttest", classifiers="lda", **options)
    np.testing.assert_allclose(inside.predictions.decision, plain.predictions.decision)


@pytest.mark.parametrize(
    "options",
    [
        {"cv": KFold(4, shuffle=True)},
        {"cv": KFold(4, shuffle=True, random_state=np.random.RandomState(0))},
        {"classifiers": [GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, cv=ShuffleSplit(1))]},
        {
            "classifiers": [
                GridSearchCV(Pipeline([("m", DiagonalLDA())]), {"m": [RandomForestClassifier(2)]}, cv=2)
            ]
        },
    ],
)
def test_the_seed_reaches_whatever_shuffles(options):
    first, second = (evaluate(SAMPLE.X, SAMPLE.y, **{"methods": "none", "cv": 3} | options) for _ in range(2))
    pd.testing.assert_frame_equal(first.predictions, second.predictions)


@pytest.mark.parametrize("listed", [True, False])
def test_a_shuffle_that_leaves_a_fold_one_class_is_drawn_again(listed):
    y = np.arange(40) % 5 == 0
    X = np.random.default_rng(0).normal(size=(40, 10)) + 3 * y[:, None]
    cv = list(KFold(2).split(X)) if listed else KFold(2)
    results = evaluate(X, y, methods="ttest", classifiers="lda", cv=cv, permutations=299)
    assert results.performance.p_value[0] == 1 / 300
