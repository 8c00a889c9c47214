"""The solver reaches the optimum on Gram matrices of every kind, by either of its methods."""

import numpy as np
import pytest
from sklearn.svm import SVC

from neuroprct.core.svm.solver import TOLERANCE, balanced_costs, kkt_violation, optimise


def _smooth(random, n):
    return random.normal(size=(n, 120)) * 0.8 ** np.arange(120) * 7


FEATURES = {
    "wide": lambda random, n: random.normal(size=(n, 500)),
    "narrow": lambda random, n: random.normal(size=(n, 3)),
    "one": lambda random, n: random.normal(size=(n, 1)),
    "smooth": _smooth,
    "binary": lambda random, n: (random.random((n, 4)) < 0.2).astype(float),
    "twin rows": lambda random, n: random.normal(size=(n // 3, 30))[random.integers(n // 3, size=n)],
    "constant": lambda random, n: np.zeros((n, 2)),
}


def solve_svm(gram, y, C):
    beta, outputs = np.zeros((2, len(y)))
    optimise(gram, balanced_costs(y, C), beta, outputs, TOLERANCE)
    return beta, outputs


def problem(kind, seed, n=60):
    random = np.random.default_rng(seed)
    X = FEATURES[kind](random, n)
    y = X[:, 0] + 2 * random.normal(size=n) > 0.3
    y[:2] = True, False
    return X - X.mean(axis=0), y


@pytest.mark.parametrize("patience", [0, 16])
@pytest.mark.parametrize("C", [2**-8, 1, 2**8])
@pytest.mark.parametrize("kind", FEATURES)
def test_optimality_conditions_hold_after_few_steps(kind, C, patience):
    for seed in range(12):
        X, y = problem(kind, seed, n=6 + 9 * seed)
        gram = X @ X.T
        costs = balanced_costs(y, C)
        beta, outputs = np.zeros((2, len(y)))
        steps = optimise(gram, costs, beta, outputs, TOLERANCE, patience)

        np.testing.assert_allclose(outputs, gram @ beta, atol=1e-8)
        assert kkt_violation(costs, beta, outputs) < TOLERANCE
        assert abs(beta.sum()) < 1e-9 and np.all((beta / costs >= 0) & (beta / costs <= 1))
        assert steps < 60 * len(y)


@pytest.mark.parametrize("kind", ["wide", "narrow", "smooth", "twin rows"])
def test_weights_are_libsvms(kind):
    X, y = problem(kind, 0)
    expected = SVC(kernel="linear", class_weight="balanced", tol=1e-6).fit(X, y).coef_[0]
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(solve_svm(X @ X.T, y, 1.0)[0] @ X, expected, atol=2e-4)


def test_rounding_that_leaves_the_gram_matrix_indefinite_does_no_harm():
    for seed in range(10):
        X, y = problem("narrow", seed)
        gram = (X @ X.T).astype(np.float32).astype(np.float64)
        assert np.linalg.eigvalsh(gram)[0] < -1e-8
        exact = solve_svm(X @ X.T, y, 1.0)[0]
        rounded = solve_svm(gram, y, 1.0)[0]
        np.testing.assert_allclose(rounded @ X, exact @ X, atol=1e-4)


def test_an_optimal_start_takes_no_step():
    X, y = problem("smooth", 1)
    beta, _ = solve_svm(X @ X.T, y, 1.0)
    start = beta.copy()
    optimise(X @ X.T, balanced_costs(y, 1.0), beta, X @ X.T @ beta, 2 * TOLERANCE)
    np.testing.assert_array_equal(beta, start)
