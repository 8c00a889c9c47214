import numpy as np
import pytest

from neuroprct import InputError, SCoRS, evaluate
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.lasso import scors
from neuroprct.core.run import Run
from neuroprct.validation.schemes import LeaveOneOut
from tests.cohorts import KINDS, planted
from tests.methods import lasso_oracle

RUN = Run(seed=2)
pytestmark = pytest.mark.filterwarnings("ignore:.*(Scores average|was drawn in only)")


def folds_of(cohort, count=None):
    return [*LeaveOneOut().folds(cohort.design, RUN)[:count], Fold.whole(cohort)]


def partition_of(cohort, subspace, number, in_halves=False):
    return scors.draw_partition(
        Pool(cohort, np.arange(cohort.n_rows)), folds_of(cohort), subspace, number, in_halves, RUN
    )


def counts_of(cohort, folds, subspace, n_partitions, in_halves, run=RUN):
    return next(scors.survival_counts(cohort, folds, subspace, [n_partitions], in_halves, run))


@pytest.mark.parametrize(("p", "subspace"), [(60, 20), (61, 20), (50, 49), (7, 7)])
def test_a_partition_counts_every_feature_once(p, subspace):
    subspaces = partition_of(planted(p=p, n_planted=2).cohort, subspace, 0)
    assert all(len(set(drawn.columns)) == subspace for drawn in subspaces)
    assert sorted(np.concatenate([drawn.columns[drawn.counted] for drawn in subspaces])) == list(range(p))


@pytest.mark.parametrize("kind", ["continuous", "paired", "repeated", "confounded", "missing and confounded"])
def test_every_fold_counts_as_a_lars_path_loop_would(kind):
    sample = KINDS[kind](0)
    folds = folds_of(sample.cohort, 4)
    counts, draws = counts_of(sample.cohort, folds, 50, 2, False)
    for fold, own in zip(folds, counts, strict=True):
        expected = np.zeros(60)
        for drawn in [*partition_of(sample.cohort, 50, 0), *partition_of(sample.cohort, 50, 1)]:
            survivors = lasso_oracle.survivors(sample, fold.train, drawn.columns)
            expected[np.intersect1d(survivors, drawn.columns[drawn.counted])] += 1
        assert expected.any()
        np.testing.assert_array_equal(own, expected)
    assert set(draws) == {2}


@pytest.mark.parametrize("kind", ["continuous", "tied", "repeated", "confounded"])
def test_folds_of_one_pool_solve_few_lassos_and_count_as_each_does_alone(kind, monkeypatch):
    cohort = KINDS[kind](0).cohort
    folds = folds_of(cohort)
    alone = [counts_of(cohort, [Fold(fold.train)], 55, 3, False)[0][0] for fold in folds]
    solved, solve = [], scors.Lasso.path
    monkeypatch.setattr(scors.Lasso, "path", lambda *given: solved.append(1) or solve(*given))
    np.testing.assert_array_equal(counts_of(cohort, folds, 55, 3, False)[0], alone)
    assert kind == "tied" or len(solved) < 10


@pytest.mark.parametrize("kind", ["odd", "paired", "missing and confounded"])
def test_with_half_samples_a_fold_counts_only_halves_of_its_own_rows(kind):
    sample = KINDS[kind](0)
    cohort, folds = sample.cohort, folds_of(sample.cohort)
    pool, expected = Pool(cohort, folds[0].pool), np.zeros((len(folds), 60))
    for number in range(3):
        for drawn in partition_of(cohort, 30, number, in_halves=True):
            first, second = pool.inside(drawn.members)
            assert not (first & second).any()
            found = [lasso_oracle.survivors(sample, rows, drawn.columns) for rows in (first, second)]
            for own, fold in zip(expected, folds, strict=True):
                for half in [0, 1] if fold.final else [int(first[fold.test].any())]:
                    own[found[half]] += 1
    counts, draws = counts_of(cohort, folds, 30, 3, True)
    assert expected.any(axis=1).all()
    np.testing.assert_array_equal(counts, expected)
    assert draws.tolist() == [3] * (len(folds) - 1) + [6]


@pytest.mark.parametrize("kind", ["continuous", "binary", "tied", "paired", "confounded"])
@pytest.mark.parametrize(("distance", "in_halves"), [(1, False), (1e6, False), (1e6, True)])
def test_a_held_out_unit_changes_none_of_its_folds_counts(kind, distance, in_halves):
    sample, random = KINDS[kind](0), np.random.default_rng(0)
    sample.X = sample.X.astype(float)
    folds = folds_of(sample.cohort, 5)
    before, _ = counts_of(sample.cohort, folds, 40, 6, in_halves)
    held = folds[0].test
    sample.X[held] = distance * random.normal(size=(len(held), 60))
    if sample.confounds is not None:
        sample.confounds[held] = distance * random.normal(size=(len(held), 2))
    after, _ = counts_of(sample.cohort, folds, 40, 6, in_halves)
    np.testing.assert_array_equal(before[0], after[0])
    assert (before[1] != after[1]).any()


@pytest.mark.parametrize("in_halves", [False, True])
def test_threads_and_task_sizes_change_nothing(in_halves, monkeypatch):
    cohort = KINDS["binary"](0).cohort
    folds = folds_of(cohort, 4)
    expected, _ = counts_of(cohort, folds, 35, 50, in_halves)
    monkeypatch.setattr(scors, "TASK_CELLS", 1)
    np.testing.assert_array_equal(counts_of(cohort, folds, 35, 50, in_halves, Run(RUN.seed, 3))[0], expected)


def test_counts_pass_255():
    sample = planted(5, 5, 20)
    sample.X[:, 0] = sample.y
    assert SCoRS(20, n_iterations=150, resample_units=True).fit(sample.X, sample.y).perc_[0] == 1


@pytest.mark.parametrize(("resample_units", "rows"), [(False, 30), (True, 14)])
@pytest.mark.parametrize("effect", [0, 2])
def test_the_chance_level_does_not_depend_on_the_labels(resample_units, rows, effect):
    sample = planted(15, 15, 900, effect)
    fitted = SCoRS(resample_units=resample_units).fit(sample.X, sample.y)
    assert (fitted.subspace_, fitted.n_iterations_) == (300, 120)
    assert fitted.chance_level_ == pytest.approx(fitted.perc_.mean())
    assert fitted.chance_level_ == pytest.approx((rows - 1) / 300, rel=0.002)


def test_the_grid_shares_fits_and_gives_what_its_settings_give_alone(monkeypatch):
    cohort, method = planted(p=120).cohort, SCoRS(resample_units=True)
    grid = [
        {"n_iterations": count, "subspace": size, "prob": prob}
        for count in (24, 12)
        for size in (40, 60)
        for prob in (0.3, 0.6)
    ]
    folds = folds_of(cohort, 2)
    alone = [
        [fit.kept.tolist() for fit in method.with_setting(own).fit_folds(cohort, folds, RUN)] for own in grid
    ]
    solved, solve = [], scors.Lasso.path
    monkeypatch.setattr(scors.Lasso, "path", lambda *given: solved.append(1) or solve(*given))
    together = [[fit.kept.tolist() for fit in fits] for fits in method.fit_grid(grid, cohort, folds, RUN)]
    assert together == alone and len(set(map(str, alone))) == 8
    assert len(solved) == 2 * 2 * 24


def test_the_table_of_thresholds_comes_without_tuning():
    sample = planted(p=480)
    options = {"methods": "b-scors", "classifiers": "lda", "cv": "loo"}
    found = evaluate(sample.X, sample.y, **options)
    table = found["b-scors"].tables["tuning"].set_index("prob")
    assert table.index.tolist() == [tenths / 10 for tenths in range(10)]
    assert set(table["status"]) == {"exploratory"} and "times_chosen" not in table
    assert table["n_features"].is_monotonic_decreasing and table["n_features"].nunique() > 5
    fixed = evaluate(sample.X, sample.y, settings={"b-scors.prob": 0.2}, **options)
    for prob, results in (0.5, found), (0.2, fixed):
        for column in "n_features", "sensitivity", "specificity", "accuracy":
            assert table.loc[prob, column] == results.performance[column].item()
    assert found["b-scors"].facts["chance_level"] == pytest.approx(11 / 240)

    tuned = evaluate(sample.X, sample.y, settings={"b-scors.prob": [0.2, 0.5]}, **options)
    chosen = tuned["b-scors"].tables["tuning"]
    assert chosen["times_chosen"].sum() == 24
    assert chosen["accuracy"].tolist() == table.loc[[0.2, 0.5], "accuracy"].tolist()


def test_progress_shows_early_and_evenly_enough_to_foretell_the_end():
    sample, shares = planted(20, 20, 4000), []

    def watch(task, done):
        if task == "scors" and done > 0:
            shares.append(done)
        if len(shares) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate(sample.X, sample.y, methods="scors", balance=False, progress=watch)
    assert shares[0] < 0.02 and shares[1] == pytest.approx(2 * shares[0])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"subspace": 24}, "no larger than the 24 rows"),
        ({"subspace": 12, "resample_units": True}, "no larger than the 12 rows"),
        ({"subspace": 0.5}, "subspace must be a whole number"),
        ({"n_iterations": 0}, "n_iterations must be"),
        ({"prob": 1.5}, "prob must be"),
        ({"resample_units": "yes"}, "resample_units must be"),
    ],
)
def test_settings_that_cannot_work_are_refused(setting, message):
    with pytest.raises(InputError, match=message):
        SCoRS(**setting).fit(planted().X, planted().y)


def test_few_features_get_a_clear_answer():
    few, some = planted(p=10), planted(p=60)
    with pytest.raises(InputError, match="scors: SCoRS needs more features than rows"):
        evaluate(few.X, few.y, methods="scors")
    with pytest.warns(UserWarning, match="keeps them all"):
        assert SCoRS().fit(few.X, few.y).get_support().all()
    with pytest.warns(UserWarning, match="single saturated lasso"):
        assert SCoRS().fit(some.X, some.y).n_selected_ == 23
    with pytest.warns(UserWarning, match=r"Scores average 0\.77"):
        SCoRS(30).fit(some.X, some.y)
    with pytest.warns(UserWarning, match="drawn in only 2 "):
        SCoRS(240, n_iterations=3).fit(planted(p=480).X, few.y)
