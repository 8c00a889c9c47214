"""Unequal classes, confounds, tuning and permutations. `benchmarks/calibration.py` is the full study."""

import numpy as np
import pandas as pd
import pytest

from neuroprct import InputError, evaluate
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.design.balance import balanced_subsets
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.validation.schemes import LeaveOneOut
from neuroprct.validation.tuning import inner_folds
from tests.cohorts import KINDS, age_only, null_cohort, planted

QUICK = {"methods": "ttest", "classifiers": "lda"}


def test_unequal_classes_are_treated_alike():
    sample = planted(20, 60, p=5000, effect=1.0, n_planted=150)
    scores = evaluate(sample.X, sample.y).performance
    assert (scores[["sensitivity", "specificity"]] >= 0.75).all(axis=None)
    uncorrected = evaluate(sample.X, sample.y, methods="none", balance=False).performance
    assert (uncorrected.sensitivity < 0.5).all()


def test_lopsided_sites_are_balanced_though_the_cohort_is_even():
    sample = planted(60, 60, p=5000, effect=0.8, n_planted=100)
    sites = (np.argsort(np.argsort(sample.y, kind="stable")) + 15) // 60 % 2
    assert sample.y[sites == 1].mean() == 0.75
    assert (evaluate(sample.X, sample.y, cv=sites).performance.balanced_accuracy > 0.85).all()


def test_balanced_subsets_keep_units_whole_and_use_every_row():
    groups = np.repeat(np.arange(20), 2)
    cohort = Cohort.of(np.zeros((40, 1)), Design.of(groups < 5, groups))
    subsets = np.array(balanced_subsets(cohort.design, np.arange(40), 3, Run()))
    assert subsets.any(axis=0).all()
    assert (subsets[:, ::2] == subsets[:, 1::2]).all()
    assert (subsets[:, cohort.design.y].sum(axis=1) == 10).all()
    assert (subsets[:, ~cohort.design.y].sum(axis=1) == 10).all()


def test_units_with_both_labels_are_thinned_evenly():
    cohort = Cohort.of(np.zeros((48, 1)), Design.of(np.arange(48) % 8 < 2, np.arange(48) // 8))
    for subset in balanced_subsets(cohort.design, np.arange(48), 3, Run()):
        assert (cohort.design.count_classes(np.flatnonzero(subset)) == 2).all()


def test_the_balanced_model_is_the_mean_of_its_subsets_models():
    sample = planted(8, 24)
    model = evaluate(sample.X, sample.y, **QUICK)["ttest"].models["lda"]
    parts = [
        evaluate(sample.X[rows], sample.y[rows], **QUICK)["ttest"].models["lda"].decide(sample.X)
        for rows in balanced_subsets(sample.cohort.design, np.arange(32), 3, Run())
    ]
    np.testing.assert_allclose(model.decide(sample.X), np.mean(parts, axis=0))


def test_groups_that_differ_only_by_age_are_at_chance_once_it_is_removed():
    raw, adjusted = [], []
    for sample in map(age_only, range(12)):
        raw.append(evaluate(sample.X, sample.y, cv=5).performance.balanced_accuracy)
        results = evaluate(sample.X, sample.y, confounds={"age": sample.confounds[:, 0]}, cv=5)
        adjusted.append(results.performance.balanced_accuracy)
    assert results.performance.method.iloc[-1] == "confounds"
    assert (np.mean(raw, axis=0) > 0.72).all()
    assert (np.abs(np.mean(adjusted, axis=0)[:8] - 0.5) < 0.08).all()
    assert (np.mean(adjusted, axis=0)[8:] > 0.72).all()


def test_how_decisions_follow_each_confound():
    sample = KINDS["confounded"](0)
    confounds = pd.DataFrame({"age": sample.confounds[:, 0], "site": np.arange(26) % 3}).astype({"site": str})
    results = evaluate(sample.X, sample.y, confounds=confounds, **QUICK)
    decisions = results.predictions.query("method == 'ttest'").decision
    table = results.tables["confounds"].set_index("confound")
    assert table.r["age"] == pytest.approx(np.corrcoef(decisions, confounds.age)[0, 1])
    assert table.r["site"] == pytest.approx(
        decisions.groupby(confounds.site).transform("mean").std() / decisions.std()
    )


def test_inner_folds_partition_the_training_rows():
    cohort = KINDS["repeated"](0).cohort
    folds = [*LeaveOneOut().folds(cohort.design, Run()), Fold.whole(cohort)]
    for fold, *inner in zip(folds, *inner_folds(cohort, folds, Run()), strict=True):
        assert sorted(np.concatenate([part.test for part in inner])) == fold.train.tolist()
        for part in inner:
            assert sorted([*part.train, *part.test]) == fold.train.tolist()
            assert not set(cohort.design.units[part.pool]) & set(cohort.design.units[part.test])


def test_tuning_finds_the_right_size_and_lists_each_settings_own_score():
    sample = planted(20, 20, p=2000, effect=2, n_planted=4)
    options = {"methods": "ttest-top", "classifiers": "lda"}
    results = evaluate(sample.X, sample.y, settings={"ttest-top.n_features": [2000, 4]}, **options)
    assert (results["ttest-top"].nsel == 4).all()
    table = results.methods["ttest-top"].tables["tuning"]
    single = evaluate(sample.X, sample.y, settings={"ttest-top.n_features": 2000}, **options)
    assert table.balanced_accuracy[0] == single.performance.balanced_accuracy[0]
    assert table.times_chosen.tolist() == [0, 40]


def test_ties_go_to_the_sparser_setting():
    sample = planted(effect=9)
    results = evaluate(sample.X, sample.y, methods="ttest-top", settings={"ttest-top.n_features": [8, 3, 5]})
    assert (results["ttest-top"].nsel == 3).all()


def test_a_classifiers_parameter_is_tuned():
    sample = planted()
    results = evaluate(sample.X, sample.y, methods="none", settings={"svm.C": [1e-3, 1]})
    table = results.methods["none"].tables["tuning"]
    assert table.groupby("classifier").times_chosen.sum().tolist() == [24, 24]


def test_tuning_stays_at_chance_on_noise():
    settings = {"ttest-top.n_features": [1, 2, 4, 8, 16, 32, 64, 128]}
    tuned, best = [], []
    for sample in (planted(12, 12, p=200, effect=0, seed=seed) for seed in range(150)):
        results = evaluate(sample.X, sample.y, methods="ttest-top", classifiers="lda", settings=settings)
        tuned.append(results.performance.accuracy[0])
        best.append(results.methods["ttest-top"].tables["tuning"].accuracy.max())
    assert np.mean(tuned) < 0.55 < np.mean(best)


def test_a_real_effect_gets_the_smallest_p():
    sample = planted(effect=2)
    results = evaluate(sample.X, sample.y, permutations=19)
    assert (results.performance.p_value == 1 / 20).all()
    assert results.voxelwise.null_max_t.max() < results.voxelwise.t.max()


@pytest.mark.parametrize("design", ["independent", "repeated", "paired"])
def test_p_values_are_not_too_small_on_noise(design):
    samples = [null_cohort(design, seed, n_units=12, shape=(6, 5)) for seed in range(20)]
    p = [
        evaluate(s.X, s.y, groups=s.groups, permutations=19, n_jobs=1, **QUICK).performance.p_value[0]
        for s in samples
    ]
    assert np.mean(p) > 0.38
    assert np.count_nonzero(np.less_equal(p, 0.05)) <= 3


class Killed(Exception):
    pass


def test_a_killed_run_resumes_to_the_unbroken_result(tmp_path):
    sample, checkpoint = planted(effect=0.5), tmp_path / "checkpoint"
    options = {"permutations": 12, "n_jobs": 1, **QUICK}

    def kill(task, done):
        if task == "Permutations" and done > 0.5:
            raise Killed

    with pytest.raises(Killed):
        evaluate(sample.X, sample.y, checkpoint=checkpoint, progress=kill, **options)
    lines = checkpoint.read_text().splitlines(keepends=True)
    assert 3 < len(lines) < 10
    checkpoint.write_text("".join(lines)[:-9])

    def nulls(X=sample.X, **more):
        return evaluate(X, sample.y, **options, **more).tables["permutations"].balanced_accuracy.tolist()

    assert nulls(checkpoint=checkpoint) == nulls()

    # Finished permutations are read back, and only for the same analysis.
    for more, resumed in ({}, True), ({"random_state": 1}, False), ({"X": sample.X + np.eye(24, 60)}, False):
        checkpoint.write_text("".join(lines))
        nulls(checkpoint=checkpoint, **more)
        added = checkpoint.read_text().count("permutation ") - len(lines[1:])
        assert added == 12 - resumed * len(lines[1:])


def test_a_checkpoint_never_replaces_another_file(tmp_path):
    sample, notes = planted(), tmp_path / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(InputError, match="not a checkpoint"):
        evaluate(sample.X, sample.y, permutations=2, checkpoint=notes)
    assert notes.read_text() == "mine"
