"""The arguments of an estimator's `fit`, `transform` and `predict`, checked."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from neuroprct.core.adjust.confounds import Confounds
from neuroprct.core.errors import InputError

NO_ID = ["None", "nan", "<NA>"]
"""How Python, NumPy and pandas print a missing value."""


def as_rows(estimator: BaseEstimator, X: Any, *, fitting: bool, y: Any = "no_validation") -> np.ndarray:
    """`validate_data`, without the column-by-column look at a DataFrame, which outlasts the fit itself."""
    least = 2 if fitting else 1
    if not hasattr(X, "iloc"):
        rows = check_array(X, ensure_min_samples=least, estimator=estimator, input_name="X")
        validate_data(estimator, X, y, reset=fitting, skip_check_array=True)
        return rows
    validate_data(estimator, X, y, reset=fitting, skip_check_array=True)
    plain = values if (values := X.to_numpy()).dtype.kind in "fiub" else X
    return check_array(plain, ensure_min_samples=least, estimator=estimator, input_name="X")


def as_classes(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The two labels in order, and True where a row has the second."""
    y = y if isinstance(y, np.ndarray) and y.ndim == 1 else column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise InputError(f"y has {len(y)} labels, but X has {n_rows} rows.")
    if y.dtype.kind not in "iubU":
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
    classes = np.unique(y)
    if len(classes) == 1:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}; two are needed.")
    if len(classes) > 2:
        raise InputError(f"Only binary classification is supported. y has {len(classes)} classes.")
    return classes, y == classes[1]


def as_groups(groups: Any, n_rows: int) -> Any:
    if groups is not None and np.shape(groups) != (n_rows,):
        raise InputError(f"groups has shape {np.shape(groups)}, but X has {n_rows} rows.")
    if groups is not None and (unknown := np.isin(np.asarray(groups, str), NO_ID)).any():
        raise InputError(f"groups has no id in row {unknown.argmax()} (counted from 0).")
    return groups


def as_confounds(confounds: Any, n_rows: int) -> Confounds | None:
    """Numbers, one row for each row of X."""
    if confounds is None:
        return None
    try:
        values = np.asarray(confounds, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"confounds must be numbers; code categories as 0/1 columns ({error}).") from None
    if values.ndim not in (1, 2) or len(values) != n_rows:
        raise InputError(f"confounds has shape {values.shape}, but X has {n_rows} rows.")
    if not np.isfinite(values).all():
        raise InputError("confounds has missing or infinite values.")
    return Confounds.of_numbers(values.reshape(n_rows, -1))
