"""Every fold trains on equal classes, and the maps show what the final model uses."""

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.svm import SVC

from neuroprct import Searchlight, evaluate
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.folds import Pool
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.validation.jobs import Jobs
from neuroprct.validation.schemes import LeaveOneOut, Stratified
from tests.cohorts import KINDS, planted


def cohort_of(negative_sizes, positive_sizes):
    sizes = [*negative_sizes, *positive_sizes]
    units = np.repeat(np.arange(len(sizes)), sizes)
    return Cohort.of(np.zeros((len(units), 1)), Design.of(units >= len(negative_sizes), units))


DESIGNS = {
    "equal": ([1] * 12, [1] * 12),
    "one more": ([1] * 13, [1] * 12),
    "three to one": ([1] * 27, [1] * 9),
    "repeats": ([2, 3] * 5, [3, 2] * 5),
    "only patients rescanned": ([1] * 20, [2] * 10),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_leave_one_out_trains_on_equal_classes_and_on_halves_of_its_own_rows(design):
    cohort = cohort_of(*DESIGNS[design])
    folds = LeaveOneOut().folds(cohort.design, Run())
    jobs = Jobs(cohort.design, folds, True, Run())
    for fold, parts in zip(folds, jobs.of_fold, strict=True):
        assert all(np.isin(job.train, fold.train).all() for job in parts)
    for shared in jobs.by_pool:
        halves = HalfSamples.draw(Pool.of(cohort, shared), 10, Run())
        inside = halves.pool.inside(halves.members)
        for job, used in zip(shared, halves.used_by(shared), strict=True):
            assert cohort.design.y[job.train].mean() == 0.5
            assert not inside[used][:, ~cohort.design.mask(job.train)].any()


@pytest.mark.parametrize("sizes", [(13, 12), (24, 20), (20, 20)])
def test_k_folds_train_on_equal_classes(sizes):
    cohort = cohort_of([1] * sizes[0], [1] * sizes[1])
    jobs = Jobs(cohort.design, Stratified(3).folds(cohort.design, Run()), True, Run())
    assert all(cohort.design.y[job.train].mean() == 0.5 for shared in jobs.by_pool for job in shared)


@pytest.mark.parametrize("kind", ["continuous", "repeated"])
def test_a_matched_fold_selects_as_scipy_does_on_its_rows(kind):
    sample = KINDS[kind](0)
    cohort = sample.cohort
    selected = evaluate(sample.X, sample.y, groups=sample.groups, methods="ttest")["ttest"].selected.toarray()
    jobs = Jobs(cohort.design, LeaveOneOut().folds(cohort.design, Run()), True, Run())
    for kept, (job,) in zip(selected, jobs.of_fold, strict=True):
        units = [cohort.design.units == unit for unit in np.unique(cohort.design.units[job.train])]
        means = np.array([sample.X[rows].mean(axis=0) for rows in units])
        y = np.array([sample.y[rows][0] for rows in units])
        np.testing.assert_array_equal(kept, stats.ttest_ind(means[y], means[~y]).pvalue < 0.05)


@pytest.mark.parametrize("sizes", [(15, 15), (16, 15)])
def test_class_counts_do_not_tell_the_held_out_label(sizes):
    classifiers = {
        "balanced": SVC(kernel="linear", class_weight="balanced", C=1e-3),
        "plain": SVC(kernel="linear", C=1e-3),
        "majority": DummyClassifier(),
    }
    samples = [planted(*sizes, effect=0, seed=seed) for seed in range(6)]
    scores = [
        evaluate(sample.X, sample.y, methods="none", classifiers=classifiers).performance.balanced_accuracy
        for sample in samples
    ]
    np.testing.assert_allclose(np.mean(scores, axis=0), 0.5, atol=0.12)


def test_many_features_do_not_bias_the_auc():
    samples = [planted(12, 12, p=4000, effect=0, seed=seed) for seed in range(25)]
    options = {"methods": ["ttest", "ispca"], "classifiers": "lda"}
    aucs = [evaluate(sample.X, sample.y, **options).performance.auc for sample in samples]
    np.testing.assert_allclose(np.mean(aucs, axis=0), 0.5, atol=0.07)


@pytest.mark.parametrize("method", ["plda", "plr", "ttest", "rfe", "lasso", "searchlight"])
def test_the_stable_set_is_what_the_final_model_uses(method):
    sample = planted(9, 30, effect=2.5)
    step = Searchlight(np.arange(60), radius=1) if method == "searchlight" else method
    found = evaluate(sample.X, sample.y, methods={method: step}, classifiers="lda", cv=3)[method]
    np.testing.assert_array_equal(found.weights["lda"] != 0, found.stable)
    if method in ("plda", "plr"):
        np.testing.assert_array_equal(found.perc >= found.settings["prob"], found.stable)
