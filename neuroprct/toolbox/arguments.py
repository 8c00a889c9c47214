"""The manual's arguments, as Python or `scipy.io.loadmat` gives them, checked under the manual's names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.errors import InputError, refuse
from neuroprct.estimators.parameters import between, one_of, whole
from neuroprct.inputs.arrays import as_matrix

_CHECKS: dict[str, Callable[[str, Any], list[str]]] = {
    "alpha": partial(between, low=0, high=1, closed="high"),
    "B": whole,
    "classif": lambda name, value: [
        f"{problem} 1 is diagonal LDA, and 2 the linear SVM." for problem in one_of(name, value, 1, 2)
    ],
    "lam": partial(between, low=0, closed="low"),
    "loo": lambda name, value: one_of(name, value, 0, 1),
    "m": partial(whole, least=None),
    "nsel": whole,
    "prob": partial(between, low=0, high=1, closed="high"),
    "thresh": partial(between, low=0, high=1),
}


def as_array(name: str, value: Any) -> np.ndarray:
    """Cell arrays are unwrapped, and text loses the padding of a MATLAB character matrix."""
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = np.array([np.asarray(cell).item() for cell in array.flat]).reshape(array.shape)
    except ValueError:
        raise InputError(f"{name} has entries of different lengths, or an empty one.") from None
    return np.strings.rstrip(array) if array.dtype.kind == "U" else array


def vector(name: str, value: Any) -> np.ndarray:
    """From a row, a column or a scalar."""
    array = as_array(name, value)
    if not array.size or array.squeeze().ndim > 1:
        raise InputError(f"{name} must be a row or column vector; it has the shape {array.shape}.")
    return array.ravel()


def settings(name: str, value: Any) -> tuple[list[Any], tuple[int, ...]]:
    """Check a numeric argument that may be a vector.

    Parameters
    ----------
    name : the argument's name in the manual, which says what values it may take.
    value : a number, or a vector of them.

    Returns
    -------
    values : as Python numbers.
    axis : the shape that they add to outputs: () for a scalar or a 1 x 1 matrix, else (len(values),).
    """
    # MATLAB's whole numbers are doubles.
    values = [
        int(each) if isinstance(each, float) and each.is_integer() else each
        for each in vector(name, value).tolist()
    ]
    problems = [problem for each in values for problem in _CHECKS[name](name, each)]
    refuse(problems[:1])
    is_scalar = len(values) == 1 and np.ndim(value) != 1
    return values, () if is_scalar else (len(values),)


def setting(name: str, value: Any) -> Any:
    """Check a numeric argument that must be one number, and return it."""
    size = as_array(name, value).size
    if size != 1:
        raise InputError(f"{name} must be a single number; got {size}.")
    values, _ = settings(name, value)
    return values[0]


def matrix(name: str, value: Any) -> np.ndarray:
    """Finite numbers, by subject and feature. An array is not copied."""
    try:
        values = as_matrix(value)[0]
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    # A finite sum shows that every value is finite, without a second matrix in memory.
    with np.errstate(all="ignore"):
        suspect = values.dtype.kind == "f" and not np.isfinite(values.sum())
    if suspect and (bad := ~np.isfinite(values)).any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        raise InputError(
            f"{name} has NaN or infinite values: {bad.sum():,}, the first in row {row}, column {column} "
            "(counted from 0). Drop those features, or use neuroprct.evaluate, which fills NaN within folds."
        )
    return values


def numbers(name: str, value: Any) -> np.ndarray:
    """A float64 vector by feature."""
    return matrix(name, vector(name, value)[None])[0].astype(np.float64)


def identifiers(name: str, value: Any) -> np.ndarray:
    """A vector of group identifiers, none of them missing."""
    values = vector(name, value)
    # Beside text, a NaN has become the word "nan" by now; so look at what was given, too.
    missing = pd.isna(values) | pd.isna(np.asarray(value, object)).ravel()
    if missing.any():
        raise InputError(
            f"{name} has no identifier at position {missing.argmax()} (counted from 0). "
            "Leave out subjects whose group is unknown."
        )
    return values


def counted(values: np.ndarray) -> str:
    """For messages: how often each identifier occurs, as in "12 of 1, 9 of 2"."""
    labels, counts = np.unique(values, return_counts=True)
    parts = [f"{count} of {label!r}" for label, count in zip(labels.tolist(), counts, strict=True)]
    return ", ".join(parts[:6]) + (", ..." if len(parts) > 6 else "")


def patients(pat: Any, labels: list[Any]) -> Any:
    """Check that `pat` is one of the identifiers in `labels`, and return it."""
    given = as_array("pat", pat).ravel().tolist()
    if len(given) != 1 or given[0] not in labels:
        raise InputError(
            f"pat must be the patients' group identifier, {' or '.join(map(repr, labels))}; got {pat!r}."
        )
    return given[0]


@dataclass(frozen=True)
class Subjects:
    """The manual's `X` and `y`, checked.

    Attributes
    ----------
    cohort : its positive class is the second of `labels`, whatever `pat` is.
    gis : (n,) each subject's group identifier.
    labels : (2,) the identifiers, sorted.
    """

    cohort: Cohort
    gis: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, X: Any, y: Any, least: int = 1, suffix: str = "") -> Subjects:
        """Each group needs `least` subjects. `suffix` completes the two arguments' names."""
        x_name = f"X{suffix}"
        y_name = f"y{suffix}"
        values = matrix(x_name, X)
        gis = identifiers(y_name, y)
        if len(gis) != len(values):
            advice = " Transpose it." if values.shape[1] == len(gis) else ""
            raise InputError(
                f"{x_name} has the shape {values.shape}, but {y_name} has {len(gis)} identifiers: "
                f"{x_name} needs a row for each subject.{advice}"
            )
        labels, counts = np.unique(gis, return_counts=True)
        if len(labels) != 2:
            raise InputError(f"{y_name} must hold two groups, but has {len(labels)}: {counted(gis)}.")
        if counts.min() < least:
            raise InputError(
                f"{y_name} must have at least {least} subjects in each group; it has {counted(gis)}."
            )
        return cls(Cohort(values, Design.of(gis == labels[1])), gis.copy(), labels)

    def votes(self, decisions: np.ndarray) -> np.ndarray:
        """The identifier that each decision stands for, in the same shape."""
        return self.labels[(decisions > 0).astype(int)]
