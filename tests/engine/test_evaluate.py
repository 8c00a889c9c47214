"""`evaluate`, as users call it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectFpr, SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    LeaveOneGroupOut,
    ShuffleSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline

from neuroprct import DiagonalLDA, InputError, StabilityPLDA, TTestSelector, evaluate, evaluate_table
from neuroprct.core.run import Run
from neuroprct.validation.schemes import Stratified
from tests.cohorts import KINDS, NEW_TARGETS, every_method_on, planted


def decisions(results):
    return results.predictions.decision.to_numpy()


@pytest.mark.parametrize("cv", ["loo", "4x2"])
def test_one_seed_gives_one_result_for_any_number_of_jobs(cv):
    sample = planted(12, 20, p=3000)
    one, three, other = (
        evaluate(sample.X, sample.y, cv=cv, n_jobs=jobs, random_state=seed)
        for jobs, seed in ((1, 7), (3, 7), (3, 8))
    )
    np.testing.assert_array_equal(decisions(one), decisions(three))
    np.testing.assert_array_equal(one["plda"].perc, three["plda"].perc)
    assert not np.array_equal(one["plda"].perc, other["plda"].perc)


@pytest.mark.parametrize("cv", ["loo", "3"])
@pytest.mark.parametrize("target", NEW_TARGETS)
def test_so_it_does_for_a_number_and_for_three_classes(target, cv):
    one, three = (evaluate(**every_method_on(target), cv=cv, n_jobs=jobs) for jobs in (1, 3))
    assert one.predictions.equals(three.predictions)
    assert one.performance.equals(three.performance)


@pytest.mark.parametrize("cv", ["loo", "4"])
@pytest.mark.parametrize("kind", ["unequal", "paired", "repeated"])
def test_sorting_the_rows_changes_nothing(kind, cv):
    sample = KINDS[kind](0)
    ids = np.array(
        [f"s{unit}" for unit in (range(len(sample.y)) if sample.groups is None else sample.groups)]
    )
    order = np.random.default_rng(0).permutation(len(ids))
    plain, mixed = (
        evaluate(sample.X[rows], sample.y[rows], groups=ids[rows], cv=cv) for rows in (slice(None), order)
    )
    np.testing.assert_array_equal(plain["plr"].perc, mixed["plr"].perc)
    np.testing.assert_array_equal(plain["plr"].fsel, mixed["plr"].fsel)
    np.testing.assert_allclose(
        decisions(plain).reshape(8, -1)[:, order], decisions(mixed).reshape(8, -1), atol=1e-5
    )


def test_a_random_state_object_gives_one_result_too():
    sample = planted(18, 18)
    one, two = (
        evaluate(
            sample.X,
            sample.y,
            methods=StabilityPLDA(random_state=np.random.RandomState(0)),
            cv=6,
            n_jobs=jobs,
        )
        for jobs in (1, 2)
    )
    np.testing.assert_array_equal(decisions(one), decisions(two))


def test_no_default_pipeline_beats_chance_on_noise():
    samples = [planted(12, 12, p=400, effect=0, seed=seed) for seed in range(30)]
    accuracy = np.array([evaluate(sample.X, sample.y).performance.accuracy for sample in samples])
    assert (accuracy.mean(axis=0) < 0.5 + 2 * stats.sem(accuracy)).all()


def test_the_leak_is_shown_beside_the_honest_figure():
    sample = planted(15, 15, p=2000, effect=0)
    row = evaluate(sample.X, sample.y, methods="ttest", show_leak=True).performance.iloc[0]
    assert row.accuracy < 0.7 < 0.95 < row.biased_accuracy


def test_the_maps_and_models_are_the_estimators():
    sample = planted(20, 20, p=600, n_planted=40)
    results = evaluate(sample.X, sample.y, methods="plda", classifiers="lda", cv=5)
    pipeline = make_pipeline(StabilityPLDA(), DiagonalLDA()).fit(sample.X, sample.y)
    np.testing.assert_allclose(results["plda"].perc, pipeline[0].perc_, rtol=1e-6)
    final = pipeline.decision_function(sample.X)
    np.testing.assert_allclose(results["plda"].models["lda"].decide(sample.X), final)
    pattern = np.cov(sample.X.T, final)[-1]
    np.testing.assert_allclose(results.methods["plda"].patterns["lda"], pattern[:-1] / pattern[-1])


def test_effects_are_scipys():
    sample = KINDS["paired"](0)
    found = evaluate(sample.X, sample.y, groups=sample.groups, methods="none")
    positive, negative = sample.X[sample.y], sample.X[~sample.y]
    np.testing.assert_allclose(found.effect, stats.ttest_ind(positive, negative).statistic * np.sqrt(2 / 11))
    np.testing.assert_allclose(
        found.paired_effect, stats.ttest_rel(positive, negative).statistic / np.sqrt(11)
    )


@pytest.mark.parametrize(
    "method", [SelectKBest(k=6), PCA(4, svd_solver="full"), StabilityPLDA(0.6)], ids=repr
)
@pytest.mark.parametrize("cv", [GroupKFold(3), KFold(11)], ids=["GroupKFold", "KFold"])
def test_scikit_learn_parts_give_scikit_learns_answer(method, cv):
    sample = planted(22, 22)
    groups = np.arange(44) // 2 if isinstance(cv, GroupKFold) else None
    if groups is not None and isinstance(method, StabilityPLDA):
        groups = np.array([f"{row:02}" for row in range(44)])
    classifier = LogisticRegression(tol=1e-10)
    ours = evaluate(
        sample.X, sample.y, groups=groups, methods=[method], classifiers=[classifier], cv=cv, balance=False
    )
    theirs = cross_val_predict(
        make_pipeline(method, classifier),
        sample.X,
        sample.y,
        groups=groups,
        cv=cv,
        method="decision_function",
    )
    np.testing.assert_allclose(decisions(ours), theirs, atol=1e-5)


def test_an_unseeded_forest_is_seeded_and_not_saved_as_linear():
    sample, forest = planted(), {"forest": RandomForestClassifier(5)}
    first, second = (
        evaluate(sample.X, sample.y, methods="ttest", classifiers=forest, cv=3) for _ in range(2)
    )
    np.testing.assert_array_equal(decisions(first), decisions(second))
    assert first["ttest"].models == {}


@pytest.mark.parametrize(
    "method",
    [TTestSelector(1e-12), SelectFpr(alpha=1e-12), StabilityPLDA(lam=1e3)],
    ids=["t", "sklearn", "plda"],
)
@pytest.mark.filterwarnings("ignore:.*selects nothing")
def test_an_empty_fold_classifies_with_its_best_feature(method):
    sample = planted()
    X = sample.X[:, ::-1]
    empty = evaluate(X, sample.y, methods={"m": method})
    best = evaluate(X, sample.y, methods=[TTestSelector(n_features=1)])
    assert (empty.performance.empty_folds == 24).all()
    assert not empty["m"].fsel.any()
    np.testing.assert_allclose(decisions(empty), decisions(best), atol=1e-9)


def test_folds_follow_the_order_in_which_units_appear():
    sample = planted(6, 6, p=30)
    ids = np.array(list("zyxwvutsrqpo"))
    selected = evaluate(sample.X, sample.y, groups=ids, methods="ttest", balance=False)[
        "ttest"
    ].selected.toarray()
    for row, kept in enumerate(selected):
        X, y = np.delete(sample.X, row, axis=0), np.delete(sample.y, row)
        np.testing.assert_array_equal(kept, stats.ttest_ind(X[y], X[~y]).pvalue < 0.05)


def test_repeated_folds_are_stratified_and_keep_units_whole():
    cohort = KINDS["repeated"](0).cohort
    folds = Stratified(4, 3).folds(cohort.design, Run())
    assert len({fold.test.tobytes() for fold in folds}) > 8
    assert (np.bincount(np.concatenate([fold.test for fold in folds])) == 3).all()
    for fold in folds:
        assert not set(cohort.design.units[fold.test]) & set(cohort.design.units[fold.train])
        assert cohort.design.y[fold.test].mean() == 0.5


def test_sites_are_left_out_in_turn():
    sample, sites = planted(18, 18), np.arange(36) % 3
    by_sites = evaluate(sample.X, sample.y, cv=pd.Series(sites, name="scanner"))
    by_splits = evaluate(sample.X, sample.y, cv=LeaveOneGroupOut().split(sample.X, groups=sites))
    np.testing.assert_array_equal(decisions(by_sites), decisions(by_splits))


def test_rows_that_a_splitter_never_tests_are_not_scored():
    sample = planted()
    results = evaluate(sample.X, sample.y, methods="ttest", cv=ShuffleSplit(1, test_size=8, random_state=0))
    assert (results.performance[["tp", "fn", "tn", "fp"]].sum(axis=1) == 8).all()


@pytest.mark.parametrize(
    "layout", [np.asfortranarray, pd.DataFrame, lambda X: np.repeat(X, 2, axis=1)[:, ::2]]
)
def test_the_matrix_layout_changes_nothing(layout):
    sample = planted()
    np.testing.assert_allclose(
        decisions(evaluate(layout(sample.X), sample.y)), decisions(evaluate(sample.X, sample.y))
    )


def test_a_memory_map_gives_the_same_result(tmp_path):
    sample = planted(p=2000)
    np.save(tmp_path / "X.npy", sample.X)
    mapped = evaluate(np.load(tmp_path / "X.npy", mmap_mode="r"), sample.y)
    np.testing.assert_array_equal(decisions(mapped), decisions(evaluate(sample.X, sample.y)))


def test_progress_reaches_the_end_of_every_task():
    sample, seen = planted(), {}
    evaluate(
        sample.X, sample.y, permutations=2, progress=lambda task, done: seen.setdefault(task, []).append(done)
    )
    assert {"plda", "ispca", "Permutations"} <= seen.keys()
    assert all(shares[-1] == pytest.approx(1) and min(shares) >= 0 for shares in seen.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["pdla"]}, "Unknown method 'pdla'"),
        ({"methods": "pdla", "classifiers": "knn"}, "Unknown method 'pdla'.*\nUnknown classifier 'knn'"),
        ({"settings": {"plda.random_state": "x"}}, "seed"),
        ({"methods": []}, "at least one method"),
        ({"methods": [LogisticRegression()]}, "cannot serve as a method"),
        ({"classifiers": [LogisticRegression]}, "cannot serve as a classifier"),
        ({"settings": {"plda.penality": 0.5}}, "no parameter 'penality'"),
        ({"settings": {"lasso.prob": 0.5}}, "NAME.PARAMETER"),
        ({"settings": {"plda.penalty": [0.5, 1.5]}}, "plda: penalty must be a number above 0 and below 1"),
        ({"settings": {"plr.penalty": 0.5, "plr.lam": 1}}, "only one of"),
        ({"settings": {"svm.C": 0}}, "C must be"),
        ({"settings": {"ispca.m": 30}}, "m = 30"),
        ({"settings": {"ispca.m": 19}}, "fold with 20 rows; the limit is 18"),
        ({"cv": "five"}, "cv must be"),
        ({"cv": "5x100000000"}, "over 10,000 folds"),
        ({"cv": GroupShuffleSplit(10**9)}, "over 10,000 folds"),
        ({"settings": {"plda.n_pairs": 10**9}}, "at most 10,000"),
        ({"permutations": 10**12}, "at most 1,000,000"),
        ({"cv": 1}, "2 to 11 folds"),
        ({"cv": KFold(4)}, "splits a unit"),
        ({"cv": np.arange(22) // 8}, "unit|together"),
        ({"permutations": -1}, "permutations must be"),
        ({"n_jobs": 0}, "number of jobs"),
        ({"random_state": -1}, "seed"),
        ({"confounds": np.random.default_rng(0).normal(size=(22, 9))}, "degrees of freedom"),
    ],
)
def test_bad_options_are_named(options, message):
    sample = KINDS["paired"](0)
    with pytest.raises(InputError, match=message):
        evaluate(sample.X, sample.y, groups=sample.groups, **options)


def test_only_methods_that_fit_halves_are_refused_for_them():
    sample, motion = planted(15, 15, effect=4), np.random.default_rng(1).normal(size=(30, 13))
    assert evaluate(sample.X, sample.y, confounds=motion, methods="ttest")["ttest"].stable[:8].all()
    with pytest.raises(InputError, match="plr: The confounds use 13 degrees"):
        evaluate(sample.X, sample.y, confounds=motion, methods="plr")


@pytest.mark.parametrize(("n", "p", "n_planted"), [(10, 100, 27), (10, 512, 27), (20, 200, 10)])
def test_default_plda_keeps_up_with_plr_on_small_cohorts(n, p, n_planted):
    scores = []
    for seed in range(6):
        sample = planted(n, n, p=p, effect=1.5, n_planted=n_planted, seed=seed)
        results = evaluate(sample.X, sample.y, methods=["plda", "plr"], classifiers="lda")
        stable = results["plda"].stable
        assert stable[:n_planted].sum() > stable[n_planted:].sum()
        scores.append(results.performance.balanced_accuracy)
    plda, plr = np.mean(scores, axis=0)
    assert plda > plr - 0.05 > 0.8


def test_too_few_units_are_refused_with_the_counts():
    sample = planted(3, 12)
    with pytest.raises(InputError, match=r"3\b.*\b12|12\b.*\b3"):
        evaluate(sample.X, sample.y)


def test_pain_is_classified_and_mapped_on_the_right_sides(real_data):
    results = evaluate_table(real_data / "pain_4mm" / "labels.tsv", target="condition", positive="heat")
    assert results.performance.accuracy.between(0.72, 0.88).all()
    image = results["plr"].perc_img

    def perc_at(*position):
        return image.get_fdata()[tuple(np.linalg.solve(image.affine, [*position, 1])[:3].round().astype(int))]

    assert min(perc_at(13, 9, 39), perc_at(-39, 13, -1), perc_at(45, 5, 3)) > 0.95
    effect, coords = results.effect, results.space.coords
    assert np.abs(coords[effect.argmax()] - [13, 9, 39]).max() < 3
