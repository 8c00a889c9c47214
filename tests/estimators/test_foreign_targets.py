"""Users' own scikit-learn estimators in `evaluate`, on a number and on three classes."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, f_regression
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from neuroprct import InputError, StabilityPLDA, TTestSelector, evaluate
from tests.cohorts import planted_target

AGES = planted_target("number", p=12)
X = np.random.default_rng(0).normal(size=(60, 5))
CODES = np.arange(60) % 3
X[:, :3] += 0.8 * (CODES[:, None] == np.arange(3))
NEW = np.random.default_rng(1).normal(size=(50, 12))


def run(X, y, method, model, **options):
    splits = list(KFold(4).split(X))
    results = evaluate(X, y, methods={"m": method}, classifiers={"c": model}, cv=splits, **options)
    pipeline = make_pipeline("passthrough" if method == "none" else clone(method), clone(model))
    return results, cross_val_predict(pipeline, X, y, cv=splits), pipeline.fit(X, y)


@pytest.mark.parametrize(
    ("method", "regressor", "is_linear"),
    [
        ("none", Ridge(), True),
        ("none", PLSRegression(2), True),
        (SelectKBest(f_regression, k=4), SVR(kernel="linear", tol=1e-9), True),
        (SelectFromModel(Lasso(0.5)), KNeighborsRegressor(), False),
        (PCA(3), Ridge(), False),
    ],
)
def test_regressors_predict_as_in_scikit_learn(method, regressor, is_linear):
    results, expected, whole = run(AGES.X, AGES.y, method, regressor)
    np.testing.assert_allclose(results.predictions.predicted, expected, atol=1e-4)
    assert ("c" in results["m"].models) == is_linear
    if is_linear:
        np.testing.assert_allclose(results["m"].models["c"].decide(NEW), whole.predict(NEW), atol=1e-4)


@pytest.mark.parametrize("labels", [("mci", "control", "ad"), (3, 1, 2), (10, 9, 8)])
def test_classifiers_predict_as_in_scikit_learn(labels):
    y = np.array(labels)[CODES]
    for classifier, is_linear in [
        (LogisticRegression(class_weight={labels[0]: 6}), True),
        (LinearDiscriminantAnalysis(priors=[0.7, 0.2, 0.1]), True),
        (RidgeClassifier(), True),
        (SVC(kernel="linear", decision_function_shape="ovo", class_weight={labels[1]: 2}), False),
        (KNeighborsClassifier(3), False),
        (OutputCodeClassifier(LogisticRegression(class_weight=None), random_state=0), False),
    ]:
        results, expected, whole = run(X, y, SelectKBest(k=4), classifier, task="classify")
        assert list(map(str, results.predictions.predicted)) == list(map(str, expected))
        assert ("c" in results["m"].models) == is_linear
        if is_linear:
            chosen = results["m"].models["c"].decide(NEW[:, :5]).argmax(axis=1)
            assert [str(results["m"].labels[k]) for k in chosen] == list(map(str, whole.predict(NEW[:, :5])))


def test_our_selector_in_a_pipeline_is_told_the_task():
    pipeline = make_pipeline(TTestSelector(n_features=1), Ridge())
    options = {"methods": "none", "cv": 3, "task": "regress"}
    found = evaluate(X, CODES, classifiers=[pipeline], **options)
    told = evaluate(
        X, CODES, classifiers=[clone(pipeline).set_params(ttestselector__task="regress")], **options
    )
    np.testing.assert_array_equal(found.predictions.predicted, told.predictions.predicted)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("a number", {"classifiers": [LogisticRegression()]}),
        ("a number", {"classifiers": [GridSearchCV(make_pipeline(StandardScaler(), SVC()), {})]}),
        ("a number", {"classifiers": [GridSearchCV(make_pipeline(SelectKBest(), Ridge()), {})]}),
        ("a number", {"classifiers": [make_pipeline(StabilityPLDA(), Ridge())]}),
        ("a number", {"methods": [SelectKBest()]}),
        ("a number", {"methods": [make_union(PCA(2), LinearDiscriminantAnalysis())]}),
        ("a number", {"methods": [RFE(SVC(kernel="linear"))]}),
        ("three or more classes", {"classifiers": [Ridge()]}),
        ("three or more classes", {"methods": [SelectKBest(f_regression)]}),
        ("three or more classes", {"methods": [SelectFromModel(Lasso())]}),
    ],
)
def test_an_estimator_for_another_kind_of_target_is_refused(target, options):
    y = X[:, 0] if target == "a number" else np.array(list("abc"))[CODES]
    with pytest.raises(InputError, match=f"but the target is {target}.* Or build it on a"):
        evaluate(X[:, 1:], y, **options)
