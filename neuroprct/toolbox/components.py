"""Intersubject principal component analysis."""

from typing import Any, NamedTuple

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.estimators.ispca import IsPCA
from neuroprct.toolbox.arguments import matrix, setting

OFF_CENTRE = 1e-2
"""Column means beyond this share of the spread are no rounding error, even of float32."""


class Eigenvectors(NamedTuple):
    V: np.ndarray
    pvar: float


class Reduction(NamedTuple):
    Xred: np.ndarray
    pvar: float
    Xmean: np.ndarray
    V: np.ndarray


def isPCA_eig(Xc: Any, m: Any) -> Eigenvectors:
    """The (p, components) unit eigenvectors of centred data, and their share of the variance, 0..1."""
    _, fitted = _fit("Xc", Xc, m)
    if np.linalg.norm(fitted.mean_) > OFF_CENTRE * np.sqrt(fitted.explained_variance_.sum() / fitted.pvar_):
        raise InputError("Xc is not centred. Pass X - X.mean(axis=0), or call isPCA_reduc, which centres X.")
    return Eigenvectors(fitted.components_.T, fitted.pvar_)


def isPCA_reduc(X: Any, m: Any) -> Reduction:
    """`Xred` is `(X - Xmean) @ V`; reduce new subjects in the same way."""
    values, fitted = _fit("X", X, m)
    return Reduction(fitted.transform(values), fitted.pvar_, fitted.mean_, fitted.components_.T)


def _fit(name: str, X: Any, m: Any) -> tuple[np.ndarray, IsPCA]:
    values = matrix(name, X)
    if len(values) < 2:
        raise InputError(
            f"{name} needs a row for each of two or more subjects; it has the shape {values.shape}."
        )
    return values, IsPCA(setting("m", m)).fit(values)
