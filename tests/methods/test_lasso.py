"""The solver against scikit-learn's two, and against the optimality conditions where they have no answer."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from sklearn import linear_model

from neuroprct.core.lasso.problem import Lasso, lasso_rows, supports
from tests import cohorts
from tests.cohorts import KINDS, planted
from tests.methods.lasso_oracle import lars, standardised


def lasso_of(sample, rows=slice(None), columns=slice(None), weights=None):
    cohort = sample.cohort
    (own,) = lasso_rows(cohort, cohort.design.mask(rows)[None])
    return Lasso(own, np.ascontiguousarray(sample.X[:, columns].T, float), weights)


def dense(solution, n_features):
    return np.bincount(solution.columns, solution.coefficients, n_features)


@pytest.mark.parametrize("weakened", [False, True])
@pytest.mark.parametrize(("n", "p"), [(12, 400), (30, 10), (25, 300)])
def test_coefficients_are_scikit_learns(n, p, weakened):
    sample = planted(n, n + 1, p)
    weights = np.random.default_rng(0).choice([0.5, 1.0], p) if weakened else np.ones(p)
    X, y = standardised(sample, slice(None))
    X, lasso = X * weights, lasso_of(sample, weights=weights)
    top, *path = lasso.path(np.array([1, 0.99, 0.5, 0.1, 0.6]))
    assert top.penalty == pytest.approx(np.abs(X.T @ y).max()) and not len(top.columns)
    for solution, penalty in zip(path, np.array([0.99, 0.5, 0.1, 0.6]) * top.penalty, strict=True):
        ours = dense(solution, p)
        descent = linear_model.Lasso(penalty / len(y), fit_intercept=False, tol=1e-13, max_iter=10**5)
        for theirs in descent.fit(X, y).coef_, lars(X, y, penalty):
            assert theirs.any()
            np.testing.assert_array_equal(ours != 0, theirs != 0)
            np.testing.assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("kind", ["continuous", "unequal", "confounded", "missing", "missing and confounded"])
def test_saturation_is_the_end_of_the_lars_path(kind):
    sample, rows = KINDS[kind](0), np.arange(3, 22)
    X, y = standardised(sample, rows)
    theirs = linear_model.lars_path(X, 1e3 * y, method="lasso")[2][:, -1] / 1e3
    ours = dense(lasso_of(sample, rows).path(np.zeros(1))[0], 60)
    assert np.count_nonzero(ours) == len(rows) - 1 - 2 * (sample.confounds is not None)
    np.testing.assert_array_equal(ours != 0, np.abs(theirs) > 1e-12)
    np.testing.assert_allclose(ours, theirs, atol=2e-4)


AWKWARD = {
    "binary": lambda X, y: X > 0,
    "rare": lambda X, y: X > 1.6,
    "genotypes": lambda X, y: 7 + 0.1 * np.clip(X.round(), -1, 1),
    "lesions": lambda X, y: gaussian_filter1d(X, 10) > 0.1,
    "smooth": lambda X, y: gaussian_filter1d(X, 20).astype(np.float32),
    "low rank": lambda X, y: X[:, :3] @ X[:3],
    "near copies": lambda X, y: X[:, np.arange(X.shape[1]) // 4] + 1e-8 * X,
    "one row under both labels": lambda X, y: np.vstack([X[:-1], X[np.argmax(y != y[-1])]]),
    "heavy tails": lambda X, y: np.exp(4 * X),
    "perfect": lambda X, y: np.column_stack([X > 0, y, ~y]),
    "constant": lambda X, y: np.full_like(X, 0.1),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_columns_are_solved_and_the_route_leaves_no_trace(kind):
    """Where many solutions fit as well, the one that is reported must not depend on the search."""
    for seed in range(24):
        sample = planted(*[(3, 4), (6, 6), (14, 17)][seed % 3], p=120, seed=seed)
        sample = cohorts.Sample(AWKWARD[kind](sample.X, sample.y).astype(float), sample.y)
        random, n = np.random.default_rng(seed), len(sample.y)
        if seed % 4 == 1:
            sample.confounds = random.normal(size=(n, 1))
        rows = np.arange(1 + seed % 2, n)
        if seed % 5 == 0:
            sample.X[0] = 1e6 * random.normal(size=sample.X.shape[1])

        X, y = standardised(sample, rows)
        for found in lasso_of(sample, rows).path(np.array([0.5, 0.05, 0])):
            pull = X.T @ (y - X[:, found.columns] @ found.coefficients) / found.penalty
            assert np.abs(pull).max() < 1 + 1e-4
            np.testing.assert_allclose(pull[found.columns], np.sign(found.coefficients), atol=1e-4)

        order = random.permutation(sample.X.shape[1])
        other = lasso_of(sample, rows, order).path(np.zeros(1))[0].renumbered(order)
        on = lambda columns: lasso_of(sample, rows, columns)  # noqa: B023, E731
        assert set(*supports([other], on)) == set(*supports([found], on))


@pytest.mark.parametrize("shares", [[0.5], [0.1], [0.0], [0.9, 0.5, 0.1, 0.01, 0.0]], ids=str)
def test_of_identical_columns_the_first_is_selected(shares):
    sample = planted(p=40)
    expected = [solution.columns.tolist() for solution in lasso_of(sample).path(np.array(shares))]
    sample.X = np.column_stack([sample.X, 3 - 0.7 * sample.X[:, ::-1], np.full((24, 5), 0.1), sample.X])
    found = supports(lasso_of(sample).path(np.array(shares)), lambda some: lasso_of(sample, columns=some))
    assert len(expected[-1]) > 1
    assert [columns.tolist() for columns in found] == expected
