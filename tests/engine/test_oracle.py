"""Given the same half-samples, the engine selects the manual's features and casts its votes."""

import numpy as np
import pytest
from scipy import stats

from neuroprct import DiagonalLDA, IsPCA, LinearSVM, StabilityPLDA, StabilityPLR, TTestSelector
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.pca import components as pca
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.estimators.all_features import AllFeatures
from neuroprct.validation.loop import cross_validate
from neuroprct.validation.schemes import LeaveOneOut, Stratified
from tests import oracle
from tests.cohorts import KINDS

RUN = Run(seed=3)
PAIRS = 10
CLASSIFIERS = [DiagonalLDA(), LinearSVM()]

STABILITY = {
    "plda lam": (StabilityPLDA(lam=0.35, prob=0.6), lambda X, y: oracle.plda_support(X, y, 0.35)),
    "plda penalty": (
        StabilityPLDA(0.7, prob=0.6),
        lambda X, y: oracle.plda_support(X, y, 0.7 * oracle.plda_lambda_max(X, y)),
    ),
    "plr lam": (StabilityPLR(lam=5.0, prob=0.6), lambda X, y: oracle.plr_support(X, y, 5.0)),
    "plr penalty": (
        StabilityPLR(prob=0.6),
        lambda X, y: oracle.plr_support(X, y, 0.5 * oracle.plr_lambda_max(X, y)),
    ),
    "n_features": (StabilityPLR(n_features=9, prob=0.5), lambda X, y: oracle.top_support(X, y, 9)),
}
T_TESTS = {
    "alpha": (TTestSelector(), lambda X, y, lost: oracle.t_test(X, y, lost)[1] < 0.05),
    "top": (TTestSelector(n_features=7), lambda X, y, lost: oracle.top_support(X, y, 7)),
    "fdr": (TTestSelector(0.3, fdr=True), lambda X, y, lost: oracle.fdr_support(X, y, 0.3, lost)),
}


def outcomes_of(method, sample, scheme):
    cohort = sample.cohort
    folds = [*scheme.folds(cohort.design, RUN), Fold.whole(cohort)]
    (outcomes,) = cross_validate(cohort, method, CLASSIFIERS, folds, RUN)
    return list(zip(folds, outcomes, strict=True))


def support_of(outcome, sample):
    return np.unpackbits(outcome.kept, count=sample.X.shape[1]).astype(bool)


def assert_same_votes(fold, outcome, sample, rows, common_scale=False):
    """The final fold has no test rows, so its saved model decides every raw row."""
    test, train, y = rows if fold.final else rows[fold.test], rows[fold.train], sample.y[fold.train]
    ours = outcome.decisions
    if fold.final:
        ours = [model.decide(sample.X, sample.confounds) for model in outcome.models]
    np.testing.assert_allclose(ours[0], oracle.lda_decisions(test, train, y), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(
        ours[1], oracle.svm_decisions(test, train, y, common_scale=common_scale), atol=2e-4
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", STABILITY)
def test_stability_selection(name, kind):
    sample, (method, support) = KINDS[kind](0), STABILITY[name]
    pool = Pool(sample.cohort, np.arange(len(sample.y)))
    halves = [np.flatnonzero(rows) for rows in pool.inside(HalfSamples.draw(pool, PAIRS, RUN).members)]
    votes = np.array(
        [oracle.selection_counts(sample.X, sample.y, [h], support, sample.confounds) for h in halves]
    )
    assert 0 < votes.mean() < 1

    for fold, outcome in outcomes_of(method.with_setting({"n_pairs": PAIRS}), sample, LeaveOneOut()):
        own = [2 * pair + np.isin(fold.test, halves[2 * pair]).any() for pair in range(PAIRS)]
        share = (votes if fold.final else votes[own]).mean(axis=0)
        assert not any(np.isin(fold.test, halves[half]).any() for half in own)
        expected = share >= method.prob - 1e-12
        np.testing.assert_array_equal(support_of(outcome, sample), expected)
        columns = expected if expected.any() else [share.argmax()]
        assert_same_votes(
            fold, outcome, sample, oracle.adjust(sample.X, fold.train, sample.confounds)[:, columns]
        )
    np.testing.assert_array_equal(outcome.perc, share)


@pytest.mark.parametrize("scheme", [LeaveOneOut(), Stratified(3)], ids=["loo", "3-fold"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", T_TESTS)
def test_t_tests(name, kind, scheme):
    sample, (method, support) = KINDS[kind](1), T_TESTS[name]
    lost = 0 if sample.confounds is None else sample.confounds.shape[1]
    outcomes = outcomes_of(method, sample, scheme)
    assert any(outcome.nsel for _, outcome in outcomes)

    for fold, outcome in outcomes:
        rows = oracle.adjust(sample.X, fold.train, sample.confounds)
        tested, y = rows[fold.train], sample.y[fold.train]
        if kind == "repeated":
            people = [sample.groups[fold.train] == person for person in np.unique(sample.groups[fold.train])]
            tested, y = (
                np.array([tested[own].mean(axis=0) for own in people]),
                np.array([y[own][0] for own in people]),
            )
        if kind == "paired":
            # The paired t is the pooled t of plus and minus the differences, with a degree of freedom a pair.
            differences = tested[y] - tested[~y]
            tested, y = np.vstack([differences, -differences]), np.arange(len(y)) < len(differences)
            lost = len(differences) - 1
            paired = stats.ttest_1samp(differences, 0).pvalue
            np.testing.assert_allclose(oracle.t_test(tested, y, lost)[1], paired)
        expected = support(tested, y, lost)
        np.testing.assert_array_equal(support_of(outcome, sample), expected)
        assert_same_votes(
            fold, outcome, sample, rows[:, expected if expected.any() else oracle.top_support(tested, y, 1)]
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("m", "n_features"), [(0, 60), (4, 60), (-2, 60), (1, 10)])
def test_ispca(m, n_features, kind):
    sample = KINDS[kind](2)
    sample.X = sample.X[:, :n_features]
    for fold, outcome in outcomes_of(IsPCA(m), sample, LeaveOneOut()):
        rows = oracle.adjust(sample.X, fold.train, sample.confounds)
        V, _, mean = oracle.ispca(rows[fold.train], m)
        assert outcome.nsel == V.shape[1]
        assert_same_votes(fold, outcome, sample, (rows - mean) @ V, common_scale=True)


@pytest.mark.parametrize("kind", ["continuous", "binary", "paired", "confounded"])
@pytest.mark.parametrize("m", [0, 2])
def test_ispca_by_updates(m, kind, monkeypatch):
    updates, update = [], pca.Eigenpairs.without_rows
    monkeypatch.setattr(pca, "ROWS_TO_UPDATE", 0)
    monkeypatch.setattr(
        pca.Eigenpairs, "without_rows", lambda *args: updates.append(update(*args)) or updates[-1]
    )
    test_ispca(m, 60, kind)
    assert len(updates) > 10
    assert all(updates)


@pytest.mark.parametrize("flaw", ["wild row", "twin rows", "lone category"])
def test_ispca_does_not_update_where_that_would_be_wrong(flaw, monkeypatch):
    monkeypatch.setattr(pca, "ROWS_TO_UPDATE", 0)
    sample = KINDS["continuous"](2)
    sample.X[5] = {"wild row": 1e6 * sample.X[5], "twin rows": sample.X[6]}.get(flaw, sample.X[5])
    sample.confounds = np.eye(24)[:, [5]] if flaw == "lone category" else None
    cohort = sample.cohort
    folds = LeaveOneOut().folds(cohort.design, RUN)
    ours, train = list(IsPCA().fit_folds(cohort, folds, RUN))[5].rows(cohort), folds[5].train
    V, _, mean = oracle.ispca(sample.X[train])
    np.testing.assert_allclose(np.abs(ours), np.abs((sample.X - mean) @ V), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_all_features(kind):
    sample = KINDS[kind](3)
    for fold, outcome in outcomes_of(AllFeatures(), sample, LeaveOneOut()):
        assert_same_votes(fold, outcome, sample, oracle.adjust(sample.X, fold.train, sample.confounds))
