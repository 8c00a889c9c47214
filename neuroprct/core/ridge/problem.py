"""One fold's ridge regression.

With the training rows Z and their Gram matrix G = Z Z', the outputs of rows x are x Z' beta, where
(G + penalty I) beta is the centred target. So the features enter only through the rows' inner products.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from neuroprct.core.design import Number, Target
from neuroprct.core.sums.row_products import Coordinates, RowProducts


@dataclass(frozen=True)
class RidgeFit:
    """A solution for each of the target's columns.

    Attributes
    ----------
    betas : ndarray of shape (n_outputs, n_rows)
        The dual coefficients; 0 for the rows that do not train.
    outputs : ndarray of shape (n_outputs, n_rows)
        G beta at every row, without the intercepts.
    """

    betas: np.ndarray
    outputs: np.ndarray

    def intercepts(self, target: Target, train: np.ndarray) -> np.ndarray:
        """(n_outputs,) a number's training mean. Classes have equal priors, whatever their sizes are."""
        if isinstance(target, Number):
            return target.columns[:, train].mean(axis=1)
        classes = target.classes[train]
        # This makes the mean of the classes' mean outputs 0.
        shares = 1 / (target.n_classes * np.bincount(classes)[classes])
        return -self.outputs[:, train] @ shares


def centred_target(target: Target, train: np.ndarray) -> np.ndarray:
    """(n_outputs, n_train) what ridge fits: the number, or classes coded -1 and 1, less its mean."""
    columns = target.columns[:, train]
    return (columns - columns.mean(axis=1, keepdims=True)) * (1 if isinstance(target, Number) else 2)


class RidgeSolver:
    """The factorised G + penalty I of some training rows.

    Parameters
    ----------
    products : RowProducts
        Of every row, centred on the training rows.
    train : ndarray of int
    alpha : float
        The penalty, as a multiple of the mean diagonal of G.
    trace : float, optional
        The trace to set the penalty by, where `products` only approximate G.

    Attributes
    ----------
    penalty : float
        0 if no feature varies.
    """

    def __init__(
        self, products: RowProducts, train: np.ndarray, alpha: float, trace: float | None = None
    ) -> None:
        self.products = products
        self.train = train
        self._rows = products.values[train] if isinstance(products, Coordinates) else None
        # Z'Z has the same trace as G, and is the smaller where features are few.
        square = products.among(train) if self._rows is None else self._rows.T @ self._rows
        self.penalty = alpha * (np.trace(square) if trace is None else trace) / len(train)
        if self.penalty > 0:
            square.flat[:: len(square) + 1] += self.penalty
            self._factor = linalg.cho_factor(square.T, overwrite_a=True, check_finite=False)

    def solve(self, wanted: np.ndarray, n_rows: int) -> RidgeFit:
        """Fit `wanted`, of shape (n_outputs, n_train), in a cohort of `n_rows`."""
        betas = np.zeros((len(wanted), n_rows))
        if self.penalty > 0 and self._rows is None:
            betas[:, self.train] = linalg.cho_solve(self._factor, wanted.T, check_finite=False).T
        elif self.penalty > 0 and self._rows is not None:
            weights = linalg.cho_solve(self._factor, (wanted @ self._rows).T, check_finite=False)
            # The residuals are the penalty times the dual coefficients.
            betas[:, self.train] = (wanted - (self._rows @ weights).T) / self.penalty
        return RidgeFit(betas, np.array([self.products.times(beta) for beta in betas]))
