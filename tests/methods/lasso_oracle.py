"""The lasso methods written out slowly on scikit-learn's solver, one fit at a time."""

import numpy as np
from sklearn.linear_model import lars_path


def standardised(sample, rows):
    """The rows' columns and label: filled, centred, freed of the confounds and of length 1."""
    X = sample.X[rows].astype(float)
    known = ~np.isnan(X)
    X = np.where(known, X, np.nansum(X, axis=0) / np.maximum(known.sum(axis=0), 1))
    both = np.column_stack([X, sample.y[rows]])
    design = np.ones((len(X), 1))
    if sample.confounds is not None:
        design = np.column_stack([design, sample.confounds[rows]])
    both = both - both[0]
    both -= design @ np.linalg.lstsq(design, both, rcond=None)[0]
    lengths = np.linalg.norm(both, axis=0)
    both /= np.where(lengths > 1e-9, lengths, np.inf)
    return both[:, :-1], both[:, -1]


def lars(X, y, penalty):
    """The coefficients that minimise |y - X b|^2 / 2 + penalty |b|_1."""
    # lars_path's tolerances are absolute, and suit larger numbers than these.
    path = lars_path(X, 1e3 * y, method="lasso", alpha_min=1e3 * penalty / len(y), max_iter=5000)
    coefficients = path[2][:, -1] / 1e3
    return np.where(np.abs(coefficients) > 1e-12, coefficients, 0)


def path(sample, rows, shares, weights=1.0):
    """(penalties, features) booleans."""
    X, y = standardised(sample, rows)
    X = X * weights
    return np.array([lars(X, y, share * np.abs(X.T @ y).max()) != 0 for share in shares])


def survivors(sample, rows, columns):
    X, y = standardised(sample, rows)
    return columns[lars(X[:, columns], y, 1e-6) != 0]
