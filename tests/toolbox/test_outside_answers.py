"""Answers from R, SciPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from neuroprct import toolbox
from tests.cohorts import planted

# The discriminant vectors of R's penalizedLDA 1.1, by its lambda.
PENALIZED_LDA = {
    0.1: [
        -0.399311,
        0,
        -0.103690,
        -0.338595,
        0,
        0.071446,
        0,
        0.087698,
        0.251617,
        0.515267,
        0.193335,
        0.579800,
    ],
    0.3: [-0.388233, 0, 0, -0.303092, 0, 0, 0, 0, 0.181123, 0.550836, 0.099394, 0.641331],
    0.5: [-0.305081, 0, 0, -0.159971, 0, 0, 0, 0, 0, 0.582216, 0, 0.736451],
    0.7: [0] * 12,
}


def svc(n_train):
    """`StandardScaler` divides by n where `svmtrain` divides by n - 1, which C makes up for."""
    C = (n_train - 1) / n_train
    return make_pipeline(StandardScaler(), SVC(kernel="linear", C=C, class_weight="balanced", tol=1e-6))


@pytest.mark.filterwarnings("ignore:.*selects nothing")
@pytest.mark.parametrize("lambda_r", PENALIZED_LDA)
def test_plda_agrees_with_r(lambda_r):
    i, j = np.ogrid[1:25, 1:13]
    X = (1 + j / 4) * (np.sin(i * j + i**2 / 7 + j) + (i > 10) * (j - 5) / 6)
    m1, m2, s = X[10:].mean(axis=0), X[:10].mean(axis=0), 14 * X[10:].var(axis=0) + 10 * X[:10].var(axis=0)
    v, _ = toolbox.pLDA(m1, m2, s, lambda_r * np.sum((m1 - m2) ** 2 / s) / 2, 1e-7)
    np.testing.assert_allclose(v * np.sqrt(s), PENALIZED_LDA[lambda_r], atol=1e-4)
    np.testing.assert_array_equal(v != 0, np.array(PENALIZED_LDA[lambda_r]) != 0)


def mcnemar(only_first, only_second):
    first = [1] * only_first + [0] * only_second + [1, 1, 0]
    second = [0] * only_first + [1] * only_second + [1, 1, 0]
    return toolbox.mcnemar([first, second], np.ones(len(first)))


def test_mcnemar_agrees_with_r():
    assert mcnemar(2, 10) == mcnemar(10, 2) == pytest.approx(0.04330814, abs=1e-8)
    assert mcnemar(0, 0) == 1


@pytest.mark.parametrize(("a", "b"), [(0, 1), (3, 3), (0, 9), (40, 7)])
def test_mcnemar_is_a_chi_squared_tail(a, b):
    assert mcnemar(a, b) == pytest.approx(stats.chi2.sf((abs(a - b) - 1) ** 2 / (a + b), 1))


def test_t_tests_agree_with_scipy():
    sample = planted(14, 11, p=300, effect=1.6, n_planted=30)
    X, y = sample.X, sample.y
    p = np.array([stats.ttest_ind(X[t][y[t]], X[t][~y[t]]).pvalue for t, _ in LeaveOneOut().split(X)])
    for function, value, kept in [
        (toolbox.classif_Ttest_loo, 0.01, p < 0.01),
        (toolbox.classif_TtestFDR_loo, 0.05, stats.false_discovery_control(p, axis=1) <= 0.05),
        (toolbox.classif_Ttest_nsel_loo, 20, stats.rankdata(p, axis=1) <= 20),
    ]:
        assert kept.any(axis=1).all()
        np.testing.assert_array_equal(function(X, y, True, 1, value, 0).fsel, kept.sum(axis=0))


def test_plr_thresholds_pearsons_r():
    sample = planted(10, 15)
    r = stats.pearsonr(sample.X, sample.y[:, None].astype(float), axis=0).statistic
    expected = np.abs(r) * np.sqrt(24 * 10 * 15 / 25) > 8 / 2
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(toolbox.pLR(sample.X, sample.y, 8), expected)


@pytest.mark.parametrize("p", [10, 60])
@pytest.mark.parametrize("m", [0, 3, -3])
def test_ispca_agrees_with_scikit_learn(m, p):
    X = planted(p=p).X
    pca = PCA(min(p, len(X) - 1), svd_solver="full").fit(X)
    kept = slice(-m, None) if m <= 0 else slice(-m)
    Xred, pvar, Xmean, V = toolbox.isPCA_reduc(X, m)
    np.testing.assert_allclose(V.T, pca.components_[kept], atol=1e-8)
    np.testing.assert_allclose(Xred, pca.transform(X)[:, kept], atol=1e-8)
    np.testing.assert_allclose(Xmean, pca.mean_)
    assert pvar == pytest.approx(pca.explained_variance_ratio_[kept].sum())


def test_svm_agrees_with_scikit_learn():
    sample = planted(60, 90, p=12, effect=0.6)
    train, test, y = sample.X[:50], sample.X[50:], sample.y[:50]
    expected = svc(50).fit(train, y).predict(test)
    assert 0.6 < (expected == sample.y[50:]).mean() < 1
    np.testing.assert_array_equal(toolbox.classifiers(test, train, y, 2), [expected])


def test_pca_and_svm_agree_with_a_pipeline():
    sample = planted(effect=0.8)
    expected = cross_val_predict(make_pipeline(PCA(12), svc(23)), sample.X, sample.y, cv=LeaveOneOut())
    np.testing.assert_array_equal(
        toolbox.classif_isPCA_loo(sample.X, sample.y, True, 2, 0, 10).class_, [expected]
    )


def test_leukemia_agrees_with_a_pipeline(real_data):
    table = pd.read_csv(real_data / "tables/leukemia.csv")
    X, y = table.iloc[:, 2:], table["group"]
    pipeline = make_pipeline(SelectKBest(k=50), svc(len(y) - 1))
    expected = cross_val_predict(pipeline, X.to_numpy(float), y, cv=LeaveOneOut())
    effic, class_, _, _ = toolbox.classif_Ttest_nsel_loo(X, y, "AML", [2], 50, 0)
    np.testing.assert_array_equal(class_, [expected])
    assert effic[0, 4] > 0.9


def test_cperformance_agrees_with_scikit_learn():
    gis, *votes = np.random.default_rng(0).choice([3, 7], (3, 40))
    for row, own in zip(toolbox.cperformance(votes, gis, 3), votes, strict=True):
        tn, fp, fn, tp = metrics.confusion_matrix(gis, own, labels=[7, 3]).ravel()
        recalls = [metrics.recall_score(gis, own, pos_label=label) for label in (3, 7)]
        precision = metrics.precision_score(gis, own, pos_label=3)
        np.testing.assert_allclose(
            row, [tp, fn, tn, fp, metrics.accuracy_score(gis, own), *recalls, precision]
        )


def test_undefined_rates_are_nan():
    np.testing.assert_array_equal(toolbox.cperformance([0, 0], [0, 1], 1), [[0, 1, 1, 0, 0.5, 0, 1, np.nan]])
