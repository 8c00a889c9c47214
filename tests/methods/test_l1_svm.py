"""The small SVMs of the greedy search, against LIBLINEAR, LIBSVM and the optimality conditions."""

import numpy as np
import pytest

from neuroprct.core.greedy.l1_svm import extend_l1
from neuroprct.core.greedy.l2_svm import extend_hinge
from neuroprct.core.svm.solver import balanced_costs
from tests.cohorts import planted
from tests.methods.ensemble_oracle import hinge_svm, l1_svm


def unit_scaled(X):
    return (X - X.min(axis=0)) / np.maximum(np.ptp(X, axis=0), 1e-300)


def grow(extend, X, y, C):
    """Add the columns in turn, as a search would: the last model's weights and intercept."""
    features, model = np.ascontiguousarray(X.T), np.zeros((1, 1))
    for k in range(len(features)):
        model = extend(features, balanced_costs(y, 1.0), np.array([C]), np.arange(k)[None], model)[
            :, k
        ].copy()
    return model[0, 1:], model[0, 0]


def objective(X, y, C, weights, intercept):
    slack = np.maximum(0, 1 - np.where(y, 1, -1) * (X @ weights + intercept))
    return np.abs(weights).sum() + abs(intercept) + np.abs(balanced_costs(y, C)) @ slack**2


@pytest.mark.parametrize("C", [0.5, 4.0, 256.0])
@pytest.mark.parametrize("shape", [(20, 20, 1), (20, 20, 8), (9, 25, 5), (60, 50, 20)], ids=str)
def test_l1_agrees_with_liblinear(shape, C):
    sample = planted(*shape, effect=1.3, n_planted=2)
    X, y = unit_scaled(sample.X), sample.y
    ours, theirs = grow(extend_l1, X, y, C), l1_svm(X, y, C)
    assert theirs[0].any()
    assert objective(X, y, C, *ours) == pytest.approx(objective(X, y, C, *theirs), rel=1e-9)
    np.testing.assert_array_equal(ours[0] != 0, theirs[0] != 0)
    np.testing.assert_allclose(np.r_[ours], np.r_[theirs], atol=1e-4 * np.abs(theirs[0]).max())


@pytest.mark.parametrize("kind", ["normal", "separable", "binary", "copies", "skewed"])
def test_l1_is_optimal_on_awkward_data(kind):
    """Few rows, so that weights outnumber the rows inside the margin and the optimum is not unique."""
    random, with_weights = np.random.default_rng(0), 0
    for _ in range(300):
        n, p, C = random.integers(4, 30), random.integers(1, 9), 2.0 ** random.integers(-2, 21)
        y = np.arange(n) < random.integers(2, n - 1)
        X = random.normal(size=(n, p)) + (5 if kind == "separable" else 0.5) * y[:, None]
        X = {
            "binary": 1.0 * (X > 0.5),
            "copies": X[:, random.integers(0, min(p, 2), p)] * random.choice([-1, 1], p),
            "skewed": np.exp(3 * X),
        }.get(kind, X)
        design = np.column_stack([unit_scaled(X), np.ones(n)])
        model = np.r_[grow(extend_l1, design[:, :-1], y, C)]
        slack = np.maximum(0, 1 - np.where(y, 1, -1) * (design @ model))
        pull = 2 * (balanced_costs(y, C) * slack) @ design
        excess = np.where(model != 0, np.abs(pull - np.sign(model)), np.abs(pull) - 1)
        assert excess.max() < 1e-6 + 1e-9 * C * n
        with_weights += model.any()
    assert with_weights > 200


def test_two_weights_may_reach_zero_together():
    rows = ["111101", "010001", "101101", "001001", "100000", "001011"]
    X, y = np.array([list(row) for row in rows], float), np.arange(6) < 4
    ours = grow(extend_l1, X, y, 0.5)
    assert ours[0].any()
    assert objective(X, y, 0.5, *ours) == pytest.approx(objective(X, y, 0.5, *l1_svm(X, y, 0.5)))


def test_a_small_C_gives_no_weights_and_no_intercept():
    sample = planted(9, 25, 4)
    assert not np.r_[grow(extend_l1, unit_scaled(sample.X), sample.y, 2.0**-8)].any()


@pytest.mark.parametrize("C", [2.0**-8, 1.0, 64.0])
@pytest.mark.parametrize("shape", [(15, 15, 1), (9, 25, 4)], ids=str)
def test_hinge_agrees_with_libsvm(shape, C):
    sample = planted(*shape, n_planted=2)
    X, y = unit_scaled(sample.X), sample.y
    theirs = np.r_[hinge_svm(X, y, C)]
    assert theirs.all()
    np.testing.assert_allclose(np.r_[grow(extend_hinge, X, y, C)], theirs, atol=1e-3 * np.abs(theirs).max())
