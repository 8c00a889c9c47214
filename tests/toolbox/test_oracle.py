"""Each function gives what the manual's plain loops give on the same half-samples."""

import numpy as np
import pytest

from neuroprct import toolbox
from tests import oracle
from tests.cohorts import KINDS
from tests.toolbox.calls import LOO_CALLS, B, pairs_of_halves

pytestmark = pytest.mark.filterwarnings("ignore:loo=1", "ignore:.*selected no feature")
kinds = pytest.mark.parametrize("kind", ["binary", "tied", "odd", "unequal"])
loos = pytest.mark.parametrize("loo", [0, 1])

RESAMPLED = {
    "pLDA": lambda X, y: oracle.plda_support(X, y, 0.35),
    "pLR": lambda X, y: oracle.plr_support(X, y, 5),
}
TESTED = {
    "Ttest": lambda X, y: oracle.t_test(X, y)[1] < 0.05,
    "nsel": lambda X, y: oracle.top_support(X, y, 7),
    "FDR": lambda X, y: oracle.fdr_support(X, y, 0.3),
}


def data(kind):
    sample = KINDS[kind](4)
    return sample.X, sample.X.astype(float), sample.y


def iterations(X, y, lam):
    m1, m2, within, varies = oracle.class_statistics(X, y)
    return oracle.plda(m1, m2, within * varies, lam)[1]


def assert_votes(result, y, reduced):
    """`reduced[i]` is every row as fold i sees it. A decision within rounding of 0 may fall either way."""
    decisions = np.array(
        [
            [
                decide(rows[[row]], np.delete(rows, row, axis=0), np.delete(y, row))[0]
                for row, rows in enumerate(reduced)
            ]
            for decide in (oracle.lda_decisions, oracle.svm_decisions)
        ]
    )
    clear = np.abs(decisions) > 1e-3
    assert clear.mean() > 0.9
    np.testing.assert_array_equal(result.class_[clear], decisions[clear] > 0)
    np.testing.assert_array_equal(result.gis, y)
    np.testing.assert_allclose(result.effic[:, 4], (result.class_ == y).mean(axis=1))


@kinds
@loos
@pytest.mark.parametrize("name", RESAMPLED)
def test_classification_after_resampling(name, loo, kind):
    stored, X, y = data(kind)
    pairs = pairs_of_halves(X, y)
    halves = [[b if row in a and not loo else a for a, b in pairs] for row in range(len(y))]
    perc = np.array([oracle.selection_counts(X, y, own, RESAMPLED[name]) / B for own in halves])
    kept = perc >= 0.6
    assert 0 < kept.mean() < 1

    result = LOO_CALLS[name](stored, y, True, loo=loo)
    np.testing.assert_array_equal(result.nsel, kept.sum(axis=1))
    np.testing.assert_array_equal(result.fsel, perc[0] if loo else kept.sum(axis=0))
    assert_votes(
        result, y, [X[:, own if own.any() else [p.argmax()]] for own, p in zip(kept, perc, strict=True)]
    )
    if name == "pLDA":
        expected = [[iterations(X[rows], y[rows], 0.35) for rows in own] for own in halves]
        np.testing.assert_array_equal(result.nit, expected)


@kinds
@loos
@pytest.mark.parametrize("name", TESTED)
def test_classification_after_a_t_test(name, loo, kind):
    stored, X, y = data(kind)
    trains = [(np.arange(len(y)) != row) | bool(loo) for row in range(len(y))]
    kept = np.array([TESTED[name](X[train], y[train]) for train in trains])
    assert 0 < kept.mean() < 1

    result = LOO_CALLS[name](stored, y, True, loo=loo)
    np.testing.assert_array_equal(result.fsel, kept[0] if loo else kept.sum(axis=0))
    used = [
        own if own.any() else oracle.top_support(X[t], y[t], 1) for own, t in zip(kept, trains, strict=True)
    ]
    assert_votes(result, y, [X[:, own] for own in used])


@kinds
@pytest.mark.parametrize(("loo", "m"), [(0, 0), (0, 10), (0, -2), (1, 10), (1, -2)])
def test_classification_after_ispca(loo, m, kind):
    stored, X, y = data(kind)
    fits = [oracle.ispca(X if loo else np.delete(X, row, axis=0), m) for row in range(len(y))]
    result = toolbox.classif_isPCA_loo(stored, y, True, [1, 2], loo, m)
    assert_votes(result, y, [(X - mean) @ V for V, _, mean in fits])


@kinds
def test_stability(kind):
    stored, X, y = data(kind)
    halves = [first for first, _ in pairs_of_halves(X, y, seed=7)]
    perc, nit = toolbox.stability_pLDA(stored, y, B, 0.35, 1e-7, random_state=7)
    assert 0 < perc.mean() < 1
    np.testing.assert_array_equal(perc, oracle.selection_counts(X, y, halves, RESAMPLED["pLDA"]) / B)
    np.testing.assert_array_equal(nit, [iterations(X[rows], y[rows], 0.35) for rows in halves])
    np.testing.assert_array_equal(
        toolbox.stability_pLR(stored, y, B, 5, random_state=7),
        oracle.selection_counts(X, y, halves, RESAMPLED["pLR"]) / B,
    )


@kinds
@pytest.mark.parametrize("thresh", [1e-2, 1e-7])
def test_plda(thresh, kind):
    _, X, y = data(kind)
    m1, m2, within, varies = oracle.class_statistics(X, y)
    lams = np.array([0.1, 0.5, 0.9]) * oracle.plda_lambda_max(X, y)
    for lam, v, niters in zip(lams, *toolbox.pLDA(m1, m2, within * varies, lams, thresh), strict=True):
        expected, steps = oracle.plda(m1, m2, within * varies, lam, thresh)
        np.testing.assert_allclose(v, expected, atol=1e-12)
        assert niters == steps
        assert within @ v**2 == pytest.approx(1)


@kinds
def test_plr(kind):
    stored, X, y = data(kind)
    expected = np.array([oracle.plr_support(X, y, lam) for lam in (2, 6, 10)])
    assert expected[-1].any() and not expected[0].all()
    np.testing.assert_array_equal(toolbox.pLR(stored, y, [2, 6, 10]), expected.astype(int), strict=True)


@kinds
@pytest.mark.parametrize("m", [0, 5, -3, 22, -22])
def test_ispca(m, kind):
    stored, X, _ = data(kind)
    V, pvar, mean = oracle.ispca(X, m)
    ours = toolbox.isPCA_reduc(stored, m)
    V *= np.sign(np.sum(V * ours.V, axis=0))
    for found, expected in zip(ours, ((X - mean) @ V, pvar, mean, V), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8)
    for found, expected in zip(toolbox.isPCA_eig(X - mean, m), (V, pvar), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8)


@kinds
def test_classifiers(kind):
    stored, X, y = data(kind)
    expected = [decide(X[16:], X[:16], y[:16]) > 0 for decide in (oracle.lda_decisions, oracle.svm_decisions)]
    np.testing.assert_array_equal(toolbox.classifiers(stored[16:], stored[:16], y[:16], [1, 2]), expected)
