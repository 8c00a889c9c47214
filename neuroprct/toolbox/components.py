"""Intersubject principal component analysis."""

from typing import Any, NamedTuple

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.estimators.ispca import IsPCA
from neuroprct.toolbox.arguments import matrix, setting

OFF_CENTRE = 1e-2
"""Column means beyond this share of the spread are no rounding error, even of float32."""


class Eigenvectors(NamedTuple):
    """The outputs of `isPCA_eig`."""

    V: np.ndarray
    pvar: float


class Reduction(NamedTuple):
    """The outputs of `isPCA_reduc`."""

    Xred: np.ndarray
    pvar: float
    Xmean: np.ndarray
    V: np.ndarray


def isPCA_eig(Xc: Any, m: Any) -> Eigenvectors:
    """The principal axes of centred data.

    Parameters
    ----------
    Xc : array of shape (n, p)
        A row for each subject. Each column has a mean of 0.
    m : int
        Discard the `m` smallest components or, if `m` is negative, the -`m` largest.

    Returns
    -------
    V : ndarray of shape (p, components)
        Unit eigenvectors of the covariance matrix.
    pvar : float
        Their share of the variance, 0..1.
    """
    _, fitted = _fit("Xc", Xc, m)
    total_variance = fitted.explained_variance_.sum() / fitted.pvar_
    if np.linalg.norm(fitted.mean_) > OFF_CENTRE * np.sqrt(total_variance):
        raise InputError("Xc is not centred. Pass X - X.mean(axis=0), or call isPCA_reduc, which centres X.")
    return Eigenvectors(fitted.components_.T, fitted.pvar_)


def isPCA_reduc(X: Any, m: Any) -> Reduction:
    """Centre the data, and project them on their principal axes.

    Parameters
    ----------
    X : array of shape (n, p)
        A row for each subject.
    m : int
        Discard the `m` smallest components or, if `m` is negative, the -`m` largest.

    Returns
    -------
    Xred : ndarray of shape (n, components)
        `(X - Xmean) @ V`. Reduce new subjects in the same way.
    pvar : float
        The components' share of the variance, 0..1.
    Xmean : ndarray of shape (p,)
        The mean of each feature.
    V : ndarray of shape (p, components)
        Unit eigenvectors of the covariance matrix.
    """
    values, fitted = _fit("X", X, m)
    return Reduction(fitted.transform(values), fitted.pvar_, fitted.mean_, fitted.components_.T)


def _fit(name: str, X: Any, m: Any) -> tuple[np.ndarray, IsPCA]:
    values = matrix(name, X)
    if len(values) < 2:
        raise InputError(
            f"{name} needs a row for each of two or more subjects; it has the shape {values.shape}."
        )
    return values, IsPCA(setting("m", m)).fit(values)
