"""The t of many features under many labellings, as matrix products.

The target and each feature are residualised on the nuisance regressors and scaled to length 1. Call them x
and E. The slope of the full model is then b = x.E, and its residuals are e = E - x b.
"""

from __future__ import annotations

import numpy as np

from neuroprct.core.adjust.confounds import NEGLIGIBLE
from neuroprct.core.compiled import kernel

PERFECT = 1e6
"""The t of a feature that the target explains entirely. It is finite so that TFCE can integrate up to it."""


class OrdinaryT:
    """The t of least squares, which assumes one variance for all observations.

    Another statistic needs only its own `compute`.

    Parameters
    ----------
    targets : ndarray of shape (n_labellings, n_observations)
    nuisance : ndarray of shape (n_observations, n_regressors)

    Attributes
    ----------
    basis : ndarray of shape (n_observations, rank)
        Orthonormal columns that span the nuisance regressors.
    x : ndarray of shape (n_labellings, n_observations)
        Zero under a labelling that cannot be tested, which makes its t zero.
    degrees_of_freedom : int
    """

    def __init__(self, targets: np.ndarray, nuisance: np.ndarray) -> None:
        self.basis = _orthonormal_basis(nuisance)
        self.degrees_of_freedom = len(nuisance) - self.basis.shape[1] - 1
        self.x = np.ascontiguousarray(self.residuals(targets.T.copy()).T)
        if self.degrees_of_freedom < 1:
            self.x[:] = 0

    def residuals(self, columns: np.ndarray) -> np.ndarray:
        """Residualise the columns of an (n_observations, n_columns) array in place, and scale them to 1."""
        squares_before = np.einsum("ij,ij->j", columns, columns)
        squares = squares_before
        if self.basis.size:
            columns -= self.basis @ (self.basis.T @ columns)
            squares = np.einsum("ij,ij->j", columns, columns)
        # What is left of a column that the nuisance explains is rounding error, which scaling would inflate.
        varies = squares > NEGLIGIBLE * squares_before
        columns *= 1 / np.sqrt(np.where(varies, squares, np.inf))
        return columns

    def compute(self, residuals: np.ndarray, labellings: slice, t: np.ndarray) -> np.ndarray | float:
        """Work out t.

        Parameters
        ----------
        residuals : ndarray of shape (n_observations, n_features)
            From `residuals`.
        labellings : slice
        t : ndarray of shape (n_labellings, n_features)
            It is filled in.

        Returns
        -------
        float, or ndarray of the shape of `t`
            The degrees of freedom.
        """
        degrees_of_freedom = float(max(self.degrees_of_freedom, 1))
        _ordinary_t(self.x[labellings] @ residuals, degrees_of_freedom, t)
        return degrees_of_freedom


class WelchT(OrdinaryT):
    """Welch's t, which lets each of two classes have its own variance.

    With h the full model's leverage, an observation has the weight w = x² / (1 - h). Each class adds
    v = sum(w e²) to the variance of b, on k = sum(w)² / sum(w²) - 1 degrees of freedom. Without confounds,
    these are the textbook's s² / n, up to the scale of b, and n - 1.
    """

    def __init__(self, targets: np.ndarray, nuisance: np.ndarray) -> None:
        super().__init__(targets, nuisance)
        in_class = np.stack([targets == 0, targets == 1], axis=1)
        self.x[(in_class.sum(axis=2) < 2).any(axis=1)] = 0  # a class of one has no variance
        leverage = np.sum(self.basis**2, axis=1) + self.x**2
        weights = self.x**2 / np.where(leverage < 1 - 1e-9, 1 - leverage, np.inf)

        # The axes are labelling, class and observation.
        x = self.x[:, None, :]
        self._w = weights[:, None, :] * in_class
        self._x_and_wx = np.concatenate([x, self._w * x], axis=1)
        self._wxx = np.sum(self._w * x**2, axis=2)
        effective_size = self._w.sum(axis=2) ** 2 / np.maximum(np.sum(self._w**2, axis=2), 1e-300)
        self._k = np.maximum(effective_size - 1, 1)

    def compute(self, residuals: np.ndarray, labellings: slice, t: np.ndarray) -> np.ndarray | float:
        """As `OrdinaryT.compute`."""

        def products(by_observation: np.ndarray, columns: np.ndarray) -> np.ndarray:
            stacked = by_observation[labellings].reshape(-1, len(columns))
            return (stacked @ columns).reshape(len(t), -1, columns.shape[1])

        linear = products(self._x_and_wx, residuals)
        quadratic = products(self._w, residuals**2)
        degrees_of_freedom = np.empty_like(t)
        _welch_t(linear, quadratic, self._wxx[labellings], self._k[labellings], t, degrees_of_freedom)
        return degrees_of_freedom


def t_to_z(t: np.ndarray, degrees_of_freedom: np.ndarray | float) -> None:
    """Turn t, in place, into the normal deviate with about the same tail, by Wallace's approximation.

    Features whose degrees of freedom differ can then share one threshold.
    """
    z_squared = (degrees_of_freedom - 0.5) * np.log1p(t * t / degrees_of_freedom)
    np.copysign(np.sqrt(z_squared), t, out=t)


def _orthonormal_basis(columns: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(columns, axis=0)
    # At length 1, the singular values tell dependent columns whatever their units.
    scaled = columns[:, lengths > 0] / lengths[lengths > 0]
    vectors, singular_values, _ = np.linalg.svd(scaled, full_matrices=False)
    return vectors[:, singular_values > 1e-6]


@kernel
def _ordinary_t(slopes: np.ndarray, degrees_of_freedom: float, t: np.ndarray) -> None:
    for labelling in range(len(t)):
        for feature in range(t.shape[1]):
            b = slopes[labelling, feature]
            unexplained = max(1 - b * b, 1e-20)  # sum(e²), as E has length 1
            value = b * np.sqrt(degrees_of_freedom / unexplained)
            t[labelling, feature] = min(max(value, -PERFECT), PERFECT)


@kernel
def _welch_t(
    linear: np.ndarray,
    quadratic: np.ndarray,
    wxx: np.ndarray,
    k: np.ndarray,
    t: np.ndarray,
    degrees_of_freedom: np.ndarray,
) -> None:
    """Expanding e² gives each class's v = sum(w E²) - 2 b sum(w x E) + b² sum(w x²)."""
    for i in range(len(t)):
        wxx0, wxx1 = wxx[i]
        k0, k1 = k[i]
        for feature in range(t.shape[1]):
            b = linear[i, 0, feature]
            v0 = max(quadratic[i, 0, feature] - 2 * b * linear[i, 1, feature] + b * b * wxx0, 1e-20)
            v1 = max(quadratic[i, 1, feature] - 2 * b * linear[i, 2, feature] + b * b * wxx1, 1e-20)
            value = b / np.sqrt(v0 + v1)
            satterthwaite = (v0 + v1) ** 2 * (k0 * k1) / (v0 * v0 * k1 + v1 * v1 * k0)
            t[i, feature] = min(max(value, -PERFECT), PERFECT)
            # A perfect feature's two variances are rounding error, so their ratio means nothing.
            degrees_of_freedom[i, feature] = satterthwaite if abs(value) < PERFECT else k0 + k1
