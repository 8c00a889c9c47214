"""Every shortcut across the SVM's folds gives what separate fits by LIBSVM give."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from neuroprct import LinearSVM, evaluate
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.fold_fit import Selection
from neuroprct.core.run import Run
from neuroprct.core.scaling.scaled_folds import ScaledFolds
from neuroprct.core.sums.row_products import AmendedGram
from neuroprct.core.svm import linear_svm, refinement
from neuroprct.core.svm.fit import MANY_ROWS
from neuroprct.validation.schemes import LeaveOneOut
from tests import oracle
from tests.cohorts import KINDS, Sample


def assert_as_libsvm(X, y, fits, results, confounds=None, tolerance=3e-4):
    for fit, result in zip(fits, results, strict=True):
        rows = oracle.adjust(X, fit.fold.train, confounds)[:, fit.columns]
        train = fit.fold.train
        expected = oracle.svm_decisions(rows[fit.fold.test], rows[train], y[train])
        np.testing.assert_allclose(result.decisions, expected, atol=tolerance, rtol=tolerance)


def calls_of(monkeypatch, owner, name):
    """What each call of a function returned."""
    results = []
    function = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: results.append(function(*args)) or results[-1].copy())
    return results


@pytest.mark.parametrize("kind", ["continuous", "paired", "confounded", "outlier", "impatient", "missing"])
def test_refined_folds(kind, monkeypatch):
    sample = KINDS.get(kind, KINDS["continuous"])(0)
    random = np.random.default_rng(0)
    sample.X = np.hstack([sample.X, random.normal(size=(len(sample.y), 900))]).astype(np.float32) + 100
    if kind == "outlier":
        sample.X[0] = 1e6 * random.normal(size=960)
    if kind == "missing":
        sample.X[:, 300:][random.random((len(sample.y), 660)) < 0.03] = np.nan
    if kind == "impatient":
        monkeypatch.setattr(refinement._Refinement, "promising", False)
    cohort = sample.cohort
    fits = [
        Selection.of(fold, random.random(960) < 0.8) for fold in LeaveOneOut().folds(cohort.design, Run())
    ]
    monkeypatch.setattr(refinement, "refining_pays", lambda folds: True)
    refined = calls_of(monkeypatch, refinement.Refiner, "solve")

    assert_as_libsvm(
        sample.X, sample.y, fits, linear_svm.svm_folds(cohort, fits, 1.0, Run()), sample.confounds
    )
    assert len(refined[0]) == (0 if kind == "impatient" else len(fits))


def lesions(n, p, random):
    """Runs of ones of very unequal length; some rows are empty, and some alike but for their labels."""
    starts = random.integers(p, size=n)
    lengths = (p / 2 * random.random(n) ** 4).astype(int)
    X = ((np.arange(p) - starts[:, None]) % p < lengths[:, None]).astype(np.uint8)
    X[1] = X[0] = X[lengths.argmax()]
    return X, np.arange(n) % 2 == 1


def test_lesion_maps_are_refined_from_amended_matrices(monkeypatch):
    random = np.random.default_rng(0)
    X, y = lesions(80, 3000, random)
    cohort = Cohort.of(X, Design.of(y))
    folds = LeaveOneOut().folds(cohort.design, Run())[:20]
    fits = [Selection.of(fold, np.repeat(random.random(30) < 0.9, 100)) for fold in folds]
    monkeypatch.setattr(refinement, "refining_pays", lambda folds: False)
    separate = linear_svm.svm_folds(cohort, fits, 1.0, Run())
    monkeypatch.setattr(refinement, "refining_pays", lambda folds: True)
    amended = calls_of(monkeypatch, ScaledFolds, "amended")
    refined = calls_of(monkeypatch, refinement.Refiner, "solve")

    for ours, expected in zip(linear_svm.svm_folds(cohort, fits, 1.0, Run()), separate, strict=True):
        np.testing.assert_allclose(ours.decisions, expected.decisions, atol=1e-3)
    assert len(amended) > 10
    assert len(refined[0]) > 15


def test_rows_alike_but_for_their_labels_get_float64(monkeypatch):
    random = np.random.default_rng(1)
    y = np.arange(20) % 2
    X = random.normal(size=(20, 20_000))
    X[-1] = X[-2] + 0.01 * random.normal(size=20_000)
    ours = LinearSVM().fit(X, y).decision_function(X)
    monkeypatch.setattr(linear_svm, "FLOAT32_FROM", np.inf)
    np.testing.assert_allclose(ours, LinearSVM().fit(X, y).decision_function(X), atol=1e-4)


@pytest.mark.parametrize("p", [1, 8, 70, 400])
@pytest.mark.parametrize("outlying", [False, True])
def test_working_sets_and_warm_starts(p, outlying):
    random = np.random.default_rng(p)
    y = np.arange(220) % 5 < 2
    X = random.normal(size=(220, p)) + 0.3 * y[:, None]
    confounds = random.normal(size=(220, 2))
    X[3] *= 1e6 if outlying else 1
    cohort = Sample(X, y, confounds=confounds).cohort
    folds = LeaveOneOut().folds(cohort.design, Run())[:6]
    fits = [Selection.of(fold, (random.random(p) < 0.9) | (np.arange(p) == 0)) for fold in folds]
    assert len(folds[0].train) >= MANY_ROWS
    results = linear_svm.svm_folds(cohort, fits, 1.0, Run())
    checked = slice(3, 4) if outlying else slice(None)
    assert_as_libsvm(X, y, fits[checked], results[checked], confounds, 1e-3)


@pytest.mark.parametrize("n", [40, 200])
@pytest.mark.parametrize("p", [1, 3])
def test_exact_ties_stay_ties(n, p):
    """Binary features put rows on the margins and the boundary, where rounding error would rank them."""
    y = np.arange(n) % 2
    tied = 0
    for seed in range(6):
        X = (np.random.default_rng(seed).random((n, p)) < 0.5).astype(float)
        results = evaluate(X, y, methods="none", classifiers="svm")
        rounded = results.predictions.decision.round(4).to_numpy()
        tied += np.isin(rounded, [-1, 0, 1]).sum()
        assert results.performance.accuracy[0] == np.mean((rounded > 0) == y)
        assert results.performance.auc[0] == pytest.approx(roc_auc_score(y, rounded), abs=1e-3)
    assert tied > n


def test_a_warm_start_does_not_carry_the_held_out_label():
    for seed in range(4):
        X = np.random.default_rng(seed).integers(3, size=(160, 2))
        y = np.arange(160) % 2
        cohort = Cohort.of(X, Design.of(y))
        fits = [
            Selection.of(fold, np.ones(2, bool)) for fold in LeaveOneOut().folds(cohort.design, Run())[:40]
        ]
        together = [result.decisions for result in linear_svm.svm_folds(cohort, fits, 1.0, Run())]
        alone = [linear_svm.svm_folds(cohort, [fit], 1.0, Run())[0].decisions for fit in fits]
        np.testing.assert_array_equal(np.sign(together), np.sign(alone))
        np.testing.assert_allclose(together, alone, atol=1e-5)


def test_no_useful_direction_gives_no_weights():
    X = np.tile([[0.1, 7], [0.1, 7], [0.3, 2], [0.3, 2], [0.9, 3], [0.9, 3]], (5, 1))
    y = np.arange(30) % 2
    fitted = LinearSVM().fit(X, y)
    assert not fitted.coef_.any()
    assert not fitted.decision_function(X).any()


def test_an_empty_row_that_rounds_below_zero_has_no_error_to_speak_of():
    gram = AmendedGram(np.diag([1e-13, -1e-12, 5.0]), np.empty((0, 3)), np.empty((0, 3)))
    assert gram.float32_error(np.array([1.0, -1, 0])) < 1e-15
