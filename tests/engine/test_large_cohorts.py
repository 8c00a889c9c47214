"""The shortcuts that start at 150 rows or thousands of features change no result, and leak nothing."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

from neuroprct import LinearSVM, evaluate, predict
from neuroprct.core.run import Run
from neuroprct.core.svm import fit, linear_svm, refinement, solver
from neuroprct.validation.cross_validation import CrossValidation
from neuroprct.validation.pipelines import PipelineSet
from neuroprct.validation.schemes import LeaveOneOut
from tests import oracle
from tests.cohorts import Sample, straight

N = 160
Y = np.arange(N) % 2 == 1


def noise(p, seed=0):
    return np.random.default_rng(seed).normal(size=(N, p))


def lesions(p, seed):
    """Runs of ones of very unequal length. Nearly half the rows are empty."""
    random = np.random.default_rng(seed)
    starts = random.integers(p, size=N)
    lengths = (p / 2 * random.random(N) ** 4).astype(int)
    lengths[random.random(N) < 0.4] = 0
    return ((np.arange(p) - starts[:, None]) % p < lengths[:, None]).astype(np.uint8)


def run(X, y=Y, methods="none", classifiers="svm", n_jobs=1, balance=False, **options):
    """Plain leave-one-out, as the references compute it."""
    return evaluate(X, y, methods=methods, classifiers=classifiers, n_jobs=n_jobs, balance=balance, **options)


def decisions(results, method="none"):
    return results.predictions[results.predictions.method == method].decision.to_numpy()


def libsvm(X, y, row, confounds=None):
    train = np.delete(np.arange(len(y)), row)
    rows = oracle.adjust(X, train, confounds)
    return oracle.svm_decisions(rows[[row]], rows[train], y[train])[0]


@pytest.mark.parametrize("seed", [19, 24])
def test_empty_lesion_maps_stay_tied_when_refined(seed, monkeypatch):
    """With these seeds, refinement leaves the empty maps' decisions just off the margin."""
    X = lesions(3000, seed)
    refined = run(X)
    monkeypatch.setattr(refinement, "refining_pays", lambda folds: False)
    monkeypatch.setattr(fit, "MANY_ROWS", np.inf)
    cold = run(X)
    assert np.isin(decisions(cold), [-1, 1]).sum() > N / 4
    np.testing.assert_allclose(decisions(refined), decisions(cold), atol=fit.ROUGH_TIE)
    assert refined.performance.auc[0] == pytest.approx(cold.performance.auc[0], abs=2e-3)


@pytest.mark.parametrize(("distance", "row"), [(1e6, 0), (1e15, 0), (1e30, 9)])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_outlying_row_neither_stalls_nor_overflows(distance, row, monkeypatch):
    def optimise(*arguments):
        assert solver.optimise(*arguments) < solver.MAX_STEPS

    monkeypatch.setattr(solver, "MAX_STEPS", 100_000)
    monkeypatch.setattr(fit, "optimise", optimise)
    X = noise(3000).astype(np.float32)
    X[row] *= distance
    found = decisions(run(X, allow_outliers=True))
    assert found[row] == pytest.approx(libsvm(X, Y, row), rel=1e-4)
    # LIBSVM's float32 kernel loses digits to an outlying training row, so compare with a float64 fit.
    alone = LinearSVM(n_jobs=1).fit(np.delete(X, 4, axis=0), np.delete(Y, 4))
    assert found[4] == pytest.approx(alone.decision_function(X[4:5])[0], abs=1e-4)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_outlying_test_row_does_not_overflow_float32():
    X = noise(linear_svm.FLOAT32_FROM).astype(np.float32)
    X[0] *= 1e30
    train = np.arange(20, N)
    test = np.arange(20)
    expected = oracle.svm_decisions(X[test].astype(float), X[train].astype(float), Y[train])
    found = decisions(run(X, cv=[(train, test)], allow_outliers=True))
    np.testing.assert_allclose(found[:20], expected, rtol=3e-4, atol=3e-4)


def test_missing_cells_take_the_mean_and_not_its_float32():
    X = (noise(linear_svm.FLOAT32_FROM)[:24] + 4e6).astype(np.float32)
    y = Y[:24]
    X[np.random.default_rng(1).random(X.shape) < 0.2] = np.nan
    np.testing.assert_allclose(decisions(run(X, y))[:2], [libsvm(X, y, 0), libsvm(X, y, 1)], atol=1e-5)


@pytest.mark.parametrize(
    "stored",
    [
        lambda X: X > 1,
        lambda X: X.astype(np.float16),
        lambda X: (30 * X).astype(np.int32) + 2**26,
        lambda X: (X + 1e6).astype(np.float32),
        lambda X: (X * np.logspace(-30, 30, X.shape[1])).astype(np.float32),
    ],
    ids=["bool", "float16", "large integers", "offset", "any magnitude"],
)
def test_any_storage(stored):
    X = stored(noise(3000))
    results = run(X)
    np.testing.assert_allclose(decisions(results)[[0, 77]], [libsvm(X, Y, 0), libsvm(X, Y, 77)], atol=3e-4)
    rows = X.astype(float)
    fresh = stored(noise(3000, 1))
    expected = oracle.svm_decisions(fresh.astype(float), rows, Y)
    np.testing.assert_allclose(predict(results, fresh).predictions.decision, expected, atol=3e-4)


@pytest.mark.parametrize(("m", "unit_rows"), [(0, 2), (3, 4), (-2, 4)])
def test_updated_components_before_any_classifier(m, unit_rows):
    confounds = noise(2, 1)
    groups = np.arange(N) // unit_rows
    X = noise(200) + confounds @ noise(200, 2)[:2]
    classifiers = {"lda": "lda", "svm": "svm", "each": LinearSVM(scaling="each"), "ridge": RidgeClassifier()}
    results = run(
        X, Y, "ispca", classifiers, groups=groups, confounds=straight(confounds), settings={"ispca.m": m}
    )
    found = decisions(results, "ispca").reshape(4, N)
    for unit in 0, 31:
        train = groups != unit
        rows = oracle.adjust(X, np.flatnonzero(train), confounds)
        axes, _, mean = oracle.ispca(rows[train], m)
        tested = (rows[~train] - mean) @ axes
        trained = (rows[train] - mean) @ axes
        y = Y[train]
        expected = [
            oracle.lda_decisions(tested, trained, y),
            oracle.svm_decisions(tested, trained, y, common_scale=True),
            oracle.svm_decisions(tested, trained, y),
            RidgeClassifier().fit(trained, y).decision_function(tested),
        ]
        np.testing.assert_allclose(found[:, ~train], expected, atol=1e-4)


def tune_folds(sample, method):
    """Leave-one-out, where the first two folds also yield their models."""
    cohort = sample.cohort
    pipelines = PipelineSet.of(method, ("lda", "svm"), {}).by_method[method]
    folds = [
        replace(fold, final=index < 2) for index, fold in enumerate(LeaveOneOut().folds(cohort.design, Run()))
    ]
    return CrossValidation.run(cohort, pipelines, folds, Run(), balance=True, models=False)


@pytest.mark.parametrize(("method", "p"), [("none", 3000), ("ttest", 400), ("ispca", 200)])
def test_a_held_out_row_leaves_its_model_alone(method, p):
    """The first fold is the one that the others start from, and the second is one of those."""
    X = noise(p) + 0.1 * Y[:, None]
    before = tune_folds(Sample(X, Y), method)
    for row, distance in (0, 1e6), (1, 1):
        changed = X.copy()
        changed[row] = distance * noise(p, 1)[row]
        one = before.outcomes[row]
        other = tune_folds(Sample(changed, Y), method).outcomes[row]
        assert not np.allclose(one.decisions, other.decisions)
        np.testing.assert_array_equal(one.kept, other.kept)
        for first, second in zip(one.models, other.models, strict=True):
            fresh = noise(p, 2)
            np.testing.assert_allclose(first.decide(fresh), second.decide(fresh), atol=3e-4)


@pytest.mark.parametrize("p", [20, 3000])
def test_noise_scores_at_chance(p):
    scores = [
        run(noise(p, seed), balance=True).performance[["accuracy", "auc"]].to_numpy()[0] for seed in range(6)
    ]
    np.testing.assert_allclose(np.mean(scores, axis=0), 0.5, atol=0.06)


def test_threads_change_nothing():
    one, two = (run(noise(3000), Y, ["none", "ispca"], ["lda", "svm"], n_jobs) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.predictions.decision, two.predictions.decision)
