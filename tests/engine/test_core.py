"""The arithmetic, against outside answers and at its numerical edges."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from neuroprct import LinearSVM, StabilityPLDA, StabilityPLR, TTestSelector, evaluate
from neuroprct.core import row_sets
from neuroprct.core.adjust.adjustment import adjusted_rows
from neuroprct.core.adjust.confounds import Confounds
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.design.intervals import wilson_interval
from neuroprct.core.design.scores import auc
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.run import Run
from neuroprct.core.spatial.clusters import label_clusters
from neuroprct.core.stability import penalised_lda, rules
from neuroprct.core.stability.error_bounds import error_bounds
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.core.stability.votes import votes_needed
from neuroprct.inference.comparisons import mcnemar_p, sign_flip_p
from neuroprct.layouts.geometry import Geometry
from neuroprct.layouts.picture import PictureLayout
from neuroprct.validation.schemes import LeaveOneOut
from tests import oracle
from tests.cohorts import KINDS, planted


@pytest.mark.parametrize("selector", [StabilityPLDA(0.7), StabilityPLR(), TTestSelector()], ids=repr)
def test_a_large_offset_in_float32_changes_nothing(selector):
    sample = planted(p=500)
    shifted = (5 * sample.X + 10_000).astype(np.float32)
    support = selector.fit(shifted, sample.y).get_support().copy()
    assert 1 < support.sum() < 400
    np.testing.assert_array_equal(support, selector.fit(shifted - np.float32(10_000), sample.y).get_support())


@pytest.mark.parametrize("scale", [1e-60, 1e35])
def test_the_features_unit_changes_nothing(scale):
    sample = planted()
    plain, scaled = (evaluate(sample.X * factor, sample.y).predictions.decision for factor in (1, scale))
    np.testing.assert_allclose(plain, scaled, atol=1e-4)


def test_a_perfect_feature_ranks_first_and_a_constant_one_never():
    sample = KINDS["tied"](0)
    assert TTestSelector(n_features=1).fit(sample.X, sample.y).get_support(indices=True) == [41]
    assert not TTestSelector(n_features=60).fit(sample.X, sample.y).get_support()[40]
    perc = StabilityPLDA().fit(sample.X, sample.y).perc_
    assert (perc[41], perc[40]) == (1, 0)
    assert np.count_nonzero(perc) > 10


@pytest.mark.parametrize("shape", ["bulk", "dominant", "two near the top", "tied"])
def test_lambda_max_is_where_the_manuals_loop_empties(shape):
    z = np.abs(np.random.default_rng(0).normal(size=3000)).astype(np.float32)
    z[:2] = {"dominant": (30, 1), "two near the top": (25, 24.9)}.get(shape, z[:2])
    z = np.round(z) if shape == "tied" else z
    (limit,) = penalised_lda.lambda_max(z[None])

    def support(lam):
        return oracle.plda(z.astype(float), 0, np.ones(len(z)), lam, thresh=1e-14)[0].any()

    assert support(0.999 * limit)
    assert not support(1.001 * limit)


def test_half_samples_are_stratified_disjoint_and_uniform():
    cohort = planted(9, 14).cohort
    pool = Pool(cohort, np.arange(23))
    halves = HalfSamples.draw(pool, 2000, Run())
    inside = pool.inside(halves.members)
    assert set(inside[:, cohort.design.y].sum(axis=1)) == {4}
    assert set(inside[:, ~cohort.design.y].sum(axis=1)) == {7}
    assert not (inside[::2] & inside[1::2]).any()

    fold = LeaveOneOut().folds(cohort.design, Run())[np.flatnonzero(cohort.design.y)[0]]
    own = inside[halves.used_by([fold])[0]]
    assert len(own) == 2000
    assert not own[:, fold.test].any()
    np.testing.assert_allclose(
        own[:, fold.train].mean(axis=0), np.where(cohort.design.y[fold.train], 4 / 8, 7 / 14), atol=0.04
    )


def test_shares_are_compared_as_counts():
    assert [votes_needed(count / 100, np.array(100)) for count in range(1, 101)] == list(range(1, 101))


def test_block_sizes_change_nothing(monkeypatch):
    sample = planted(p=700)
    usual = evaluate(sample.X, sample.y)
    monkeypatch.setattr(rules, "SCORE_BYTES", 20_000)
    monkeypatch.setattr(row_sets, "CACHED_CELLS", 1)
    monkeypatch.setattr("neuroprct.core.scaling.batches.BATCH_BYTES", 20_000)
    small = evaluate(sample.X, sample.y)
    for name in "plda", "plr", "ttest":
        assert (usual[name].selected != small[name].selected).nnz == 0
    np.testing.assert_allclose(usual.predictions.decision, small.predictions.decision, atol=1e-6)


def test_float32_gram_matrices_lose_nothing_that_matters():
    sample = planted(p=6000)
    rows = sample.X + 30 * np.random.default_rng(1).normal(size=(24, 1))
    ours = LinearSVM().fit(rows[4:], sample.y[4:]).decision_function(rows[:4])
    np.testing.assert_allclose(ours, oracle.svm_decisions(rows[:4], rows[4:], sample.y[4:]), atol=2e-4)


@pytest.mark.parametrize("per_class", [10, 12, 15, 20, 25])
def test_the_svm_intercept_does_not_give_the_label_away(per_class):
    """At small C every row is a support vector, and LIBSVM's intercept then follows the class counts."""
    samples = [planted(per_class, per_class, p=3, effect=0, seed=seed) for seed in range(12)]
    ours = [
        evaluate(s.X, s.y, methods="none", classifiers=LinearSVM(2**-8)).performance.accuracy[0]
        for s in samples
    ]
    assert 0.3 < np.mean(ours) < 0.6


def test_the_svm_is_scikit_learns_where_the_intercept_is_unique():
    sample = planted(17, 26, p=12)
    scaled = stats.zscore(sample.X, ddof=1)
    theirs = SVC(kernel="linear", class_weight="balanced", tol=1e-6).fit(scaled, sample.y)
    ours = LinearSVM().fit(sample.X, sample.y)
    np.testing.assert_allclose(ours.decision_function(sample.X), theirs.decision_function(scaled), atol=1e-4)


def test_an_unseen_category_gets_no_adjustment():
    random, site = np.random.default_rng(0), np.repeat([0, 1, 2], [10, 4, 6])
    X = random.normal(size=(20, 5)) + 3 * site[:, None]
    cohort = Cohort.of(
        X, Design.of(np.arange(20) % 2 == 0, confounds=Confounds(np.eye(3)[site], np.zeros(3, int)))
    )
    rows = adjusted_rows(cohort, Fold(np.arange(14), np.arange(14, 20)))
    np.testing.assert_allclose(rows[14:], X[14:])
    np.testing.assert_allclose([rows[:10].mean(axis=0), rows[10:14].mean(axis=0)], [X[:14].mean(axis=0)] * 2)


def test_a_feature_that_is_the_confound_is_constant():
    sample = KINDS["confounded"](0)
    sample.X[:, 3] = (2 * sample.confounds[:, 0] + 1).astype(np.float32)
    twice = replace(sample, confounds=sample.confounds[:, [0, 1, 0]])
    selector = TTestSelector(n_features=60).fit(twice.X, twice.y, confounds=twice.confounds)
    assert np.flatnonzero(~selector.get_support()) == [3]
    once = TTestSelector().fit(sample.X, sample.y, confounds=sample.confounds)
    np.testing.assert_allclose(selector.pvalues_, once.pvalues_)


@pytest.mark.parametrize(
    ("p", "q", "prob", "plain", "unimodal", "r_concave"),
    [
        (100, 5, 0.6, 1.25, 0.6578947, 0.2605329),
        (100, 10, 0.9, 1.25, 0.4313725, 0.07524856),
        (1000, 50, 0.9, 3.125, 1.078431, 0.1688116),
    ],
)
def test_error_bounds_match_the_r_package_stabs(p, q, prob, plain, unimodal, r_concave):
    bounds = error_bounds(p, q, prob, 50)
    assert (bounds["plain"], bounds["unimodal"]) == pytest.approx((plain, unimodal), rel=1e-6)
    # The maximum lies at the end of an interval, and R's `optimize` stops 1e-4 short of it: up to 1% lower.
    assert r_concave <= bounds["r_concave"] <= 1.01 * r_concave


def test_scores_match_scipy_and_scikit_learn():
    random = np.random.default_rng(0)
    truth, decisions = random.random(50) < 0.4, random.integers(-3, 4, 50)
    assert auc(truth, decisions) == pytest.approx(roc_auc_score(truth, decisions))
    assert wilson_interval(0.8, 30) == pytest.approx(stats.binomtest(24, 30).proportion_ci(method="wilson"))
    assert (mcnemar_p(2, 10), mcnemar_p(0, 0)) == pytest.approx((0.04330814, 1))
    leads = np.array([3, -1, 0, 2, 2, 1, -2, 4])
    exact = stats.permutation_test([leads], np.sum, permutation_type="samples")
    assert sign_flip_p(leads) == pytest.approx(exact.pvalue)


def test_clusters_join_by_faces_and_sign():
    mask = np.zeros((6, 6), bool)
    mask[[0, 0, 0, 1, 5], [0, 1, 2, 3, 5]] = True
    layout = PictureLayout(Geometry.of_picture(mask.shape), mask)
    labels = label_clusters(np.arange(4), np.array([1, 1, -1, -1]), layout)
    assert labels.tolist() == [0, 0, 1, 2]
