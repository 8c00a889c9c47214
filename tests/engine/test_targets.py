"""Numbers and many classes in the engine, against scikit-learn fitted fold by fold."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.svm import SVC

from neuroprct import evaluate
from neuroprct.core.adjust.confounds import Confounds
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.ridge import folds as ridge_folds
from neuroprct.core.ridge.refinement import refine
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.sums.effects import effect_sizes
from neuroprct.validation.cross_validation import CrossValidation
from neuroprct.validation.jobs import Jobs
from neuroprct.validation.pipelines import PipelineSet
from neuroprct.validation.schemes import LeaveOneOut, Stratified

LABELS = {"number": (), "classes": ("a", "b", "c", "d"), "two": (0, 1)}
KINDS = pytest.mark.parametrize("kind", ["number", "classes"])
FAULTS = pytest.mark.parametrize("fault", ["", "confounds", "gaps", "confounds and gaps"])


def cohort_of(kind, fault="", n=40, p=70, effect=1.0, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p))
    if kind == "number":
        y = 1000 + 15 * random.normal(size=n)
        X[:, :10] += effect * stats.zscore(y)[:, None]
    else:
        y = np.arange(n) % len(LABELS[kind])
        X[:, :12] += 2 * effect * (y[:, None] == np.arange(12) % 4)
    confounds = None
    if "confounds" in fault:
        confounds = Confounds.of_numbers(random.normal(size=(n, 2)))
        X += confounds.values @ random.normal(size=(2, p))
    if "gaps" in fault:
        X[random.random(X.shape) < 0.05] = np.nan
    return Cohort.of(X, Design.of(y, labels=LABELS[kind], confounds=confounds))


def prepared(cohort, train):
    X = np.where(np.isnan(cohort.matrix), np.nanmean(cohort.matrix[train], axis=0), cohort.matrix)
    if (confounds := cohort.design.confounds) is not None:
        X = X - LinearRegression().fit(confounds.values[train], X[train]).predict(confounds.values)
    return X - X[train].mean(axis=0)


def validate(cohort, method, classifier, scheme=None, balance=False):
    folds = (scheme or LeaveOneOut()).folds(cohort.design, Run())
    (pipelines,) = PipelineSet.of(method, classifier, None).by_method.values()
    return CrossValidation.run(cohort, pipelines, folds, Run(), balance=balance, models=True)


@KINDS
@FAULTS
def test_the_statistic_is_scikit_learns_f(kind, fault):
    cohort = cohort_of(kind, fault)
    folds = LeaveOneOut().folds(cohort.design, Run())
    sets = RowSets.training(cohort, folds)
    n_confounds = 2 * ("confounds" in fault)
    found = sets.scores(Run()) ** 2 * (sets.balance * (sets.dof + n_confounds) / sets.n_contrasts)[:, None]
    for fold, own in zip(folds, found, strict=True):
        test = f_regression if kind == "number" else f_classif
        expected = test(prepared(cohort, fold.train)[fold.train], cohort.design.y[fold.train])[0]
        np.testing.assert_allclose(own, expected, rtol=1e-5, atol=1e-9)


@KINDS
def test_the_t_test_keeps_what_scikit_learns_p_values_pass(kind):
    cohort = cohort_of(kind, p=400)
    p = (f_regression if kind == "number" else f_classif)(cohort.matrix, cohort.design.y)[1]
    assert validate(cohort, "ttest", "ridge").stable.tolist() == (p < 0.05).tolist()
    passed = stats.false_discovery_control(p) < 0.05
    assert validate(cohort, "ttest-fdr", "ridge").stable.tolist() == passed.tolist()


def test_effect_sizes():
    cohort = cohort_of("number")
    expected = [stats.pearsonr(column, cohort.design.y)[0] for column in cohort.matrix.T]
    np.testing.assert_allclose(effect_sizes(cohort, Run()), expected)
    cohort = cohort_of("classes", n=42)
    f = f_classif(cohort.matrix, cohort.design.y)[0]
    np.testing.assert_allclose(effect_sizes(cohort, Run()), np.sqrt(f * 3 / 38))


def ridge(Z, y, train):
    penalty = np.mean(np.sum(Z[train] ** 2, axis=1))
    if y.dtype.kind == "f":
        return Ridge(penalty).fit(Z[train], y[train]).predict(Z)
    coded = 2.0 * (y[:, None] == np.unique(y)) - 1
    outputs = Ridge(penalty).fit(Z[train], coded[train]).predict(Z)
    outputs -= np.mean([outputs[train][y[train] == label].mean(axis=0) for label in np.unique(y)], axis=0)
    return outputs[:, 1] if y.dtype == bool else outputs


def svm(Z, y, train):
    one = SVC(kernel="linear", class_weight="balanced", tol=1e-9)
    return np.column_stack([one.fit(Z[train], y[train] == k).decision_function(Z) for k in range(4)])


def lda(Z, y, train):
    means = np.array([Z[train][y[train] == k].mean(axis=0) for k in range(4)])
    variance = np.sum((Z[train] - means[y[train]]) ** 2, axis=0) / (len(train) - 4)
    centred = np.vstack([means, means.mean(axis=0)])
    likelihoods = -np.sum((Z[:, None] - centred) ** 2 / variance, axis=2) / 2
    return likelihoods[:, :4] - likelihoods[:, 4:]


@FAULTS
@pytest.mark.parametrize("method", ["none", "ispca"])
@pytest.mark.parametrize("p", [20, 70])
@pytest.mark.parametrize(
    ("kind", "oracle"),
    [("number", ridge), ("two", ridge), ("classes", ridge), ("classes", svm), ("classes", lda)],
)
def test_each_fold_and_the_final_model(kind, oracle, p, method, fault):
    cohort = cohort_of(kind, fault, p=p)

    def expected(train):
        X = prepared(cohort, train)
        if method == "none":
            return oracle(X / X[train].std(axis=0, ddof=1), cohort.design.y, train)
        _, singular, axes = np.linalg.svd(X[train], full_matrices=False)
        scores = X @ axes[singular > 1e-8].T
        return oracle(scores / np.sqrt(scores[train].var(axis=0, ddof=1).mean()), cohort.design.y, train)

    validation = validate(cohort, method, oracle.__name__)
    decisions = validation.decisions[0][:, 0] if kind == "number" else validation.decisions[0]
    for fold in validation.folds[::13]:
        np.testing.assert_allclose(decisions[fold.test], expected(fold.train)[fold.test], atol=1e-4)
    confounds = cohort.design.confounds
    final = validation.final.models[0].decide(cohort.matrix, confounds and confounds.values)
    np.testing.assert_allclose(final, expected(np.arange(40)), atol=1e-4)


def test_scores_are_scikit_learns():
    cohort = cohort_of("classes", n=42, effect=0.4)
    decisions = validate(cohort, "none", "lda", Stratified(3)).decisions[0]
    y, found = cohort.design.y, cohort.design.target.scores(decisions)
    assert found["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(y, decisions.argmax(1))
    )
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y, decisions.argmax(1)))
    assert found["recall_c"] == metrics.recall_score(y, decisions.argmax(1), average=None)[2]
    assert found["balanced_accuracy"] < found["auc"] < 1

    cohort = cohort_of("number")
    decisions = validate(cohort, "none", "ridge").decisions[0]
    y, found = cohort.design.y, cohort.design.target.scores(decisions)
    others = (y.sum() - y) / 39
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(y, decisions[:, 0]))
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, decisions[:, 0]))
    assert found["r2"] == pytest.approx(1 - found["rmse"] ** 2 / metrics.mean_squared_error(y, others))
    assert found["r"] == pytest.approx(stats.pearsonr(decisions[:, 0] - others, y)[0])


@pytest.mark.parametrize(("kind", "name", "chance"), [("number", "r", 0), ("classes", "auc", 0.5)])
def test_leave_one_out_is_at_chance_on_noise(kind, name, chance):
    cohorts = [cohort_of(kind, n=24, p=2000, effect=0, seed=seed) for seed in range(60)]
    scores = [
        cohort.design.target.scores(validate(cohort, "ispca", "ridge", balance=True).decisions[0])[name]
        for cohort in cohorts
    ]
    assert np.mean(scores) == pytest.approx(chance, abs=3 * stats.sem(scores))


def test_every_fit_has_equal_classes():
    design = Design.of(np.repeat([0, 1, 2], [9, 14, 25]), labels="abc")
    jobs = Jobs(design, LeaveOneOut().folds(design, Run()), True, Run())
    sizes = {tuple(np.bincount(design.y[job.train])) for pool in jobs.by_pool for job in pool}
    assert sizes == {(8, 8, 8), (9, 9, 9)}
    assert len(np.unique(np.concatenate([pool[0].pool for pool in jobs.by_pool]))) == 48


@KINDS
@pytest.mark.parametrize("scheme", [LeaveOneOut(), Stratified(4)], ids=["loo", "4"])
def test_stability_selection_finds_the_planted_features(kind, scheme):
    cohort = cohort_of(kind, n=80, p=300)
    validation = validate(cohort, "plr", "ridge", scheme, balance=True)
    assert validation.stable[:10].all()
    assert validation.stable[12:].mean() < 0.01
    assert cohort.design.target.score(validation.decisions[0]) > 0.8


@KINDS
@pytest.mark.parametrize("fault", ["", "confounds", "gaps"])
@pytest.mark.parametrize("wild", [0, 1e3, 1e6])
def test_ridge_on_many_features_is_refined_to_the_same_answer(kind, fault, wild, monkeypatch):
    cohort = cohort_of(kind, fault, n=60, p=6000)
    cohort.matrix[0] += wild
    refined = []
    monkeypatch.setattr(ridge_folds, "refine", lambda *given: refined.append(refine(*given)) or refined[-1])
    validation = validate(cohort, "none", "ridge")
    decisions = validation.decisions[0][:, 0] if kind == "number" else validation.decisions[0]
    assert wild or [len(own) for own in refined] == ([60] if kind == "number" else [])
    for fold in validation.folds[:60:20]:
        X = prepared(cohort, fold.train)
        expected = ridge(X / X[fold.train].std(axis=0, ddof=1), cohort.design.y, fold.train)[fold.test]
        np.testing.assert_allclose(
            decisions[fold.test], expected, atol=1e-4 * cohort.design.y.std(), rtol=1e-7 + 1e-4 * bool(wild)
        )


def test_many_rows_are_refined_with_fewer_features(monkeypatch):
    monkeypatch.setattr(ridge_folds, "CELLS_TO_REFINE", 80 * 1000)
    cohort = cohort_of("number", "confounds", n=80, p=1000)
    refined = []
    monkeypatch.setattr(ridge_folds, "refine", lambda *given: refined.append(refine(*given)) or refined[-1])
    validation = validate(cohort, "none", "ridge")
    assert [len(own) for own in refined] == [80]
    for fold in validation.folds[::20]:
        X = prepared(cohort, fold.train)
        expected = ridge(X / X[fold.train].std(axis=0, ddof=1), cohort.design.y, fold.train)[fold.test]
        np.testing.assert_allclose(
            validation.decisions[0][fold.test, 0], expected, atol=1e-4 * cohort.design.y.std()
        )


@pytest.mark.parametrize(("method", "settings"), [("plr", {}), ("ttest", {"ridge.alpha": [0.3, 1, 3, 10]})])
def test_held_out_numbers_do_not_steer_the_draws_of_their_fold(method, settings):
    random = np.random.default_rng(0)
    y = random.normal(size=48)
    rows = random.normal(size=(48, 300)) + 0.5 * np.outer(y, np.arange(300) < 60)
    test = np.arange(16)
    raised = y.copy()
    raised[test] += 3
    options = {"methods": method, "settings": settings, "cv": [(np.arange(16, 48), test)], "random_state": 0}
    first, second = (evaluate(rows, values, **options).predictions["predicted"] for values in (y, raised))
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_the_t_test_counts_people_and_not_their_repeated_scans():
    random = np.random.default_rng(0)
    people = np.repeat(np.arange(30), np.arange(30) % 3 + 1)
    age = random.uniform(20, 80, 30)[people] + random.random(len(people))
    X = random.normal(size=(30, 400))[people] + 0.3 * random.normal(size=(len(people), 400))
    means = np.array([np.column_stack([age, X])[people == person].mean(axis=0) for person in range(30)])
    p = f_regression(means[:, 1:], means[:, 0])[1]
    stable = validate(Cohort.of(X, Design.of(age, people, labels=())), "ttest", "ridge").stable
    assert stable.tolist() == (p < 0.05).tolist()
