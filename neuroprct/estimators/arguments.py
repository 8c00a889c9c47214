"""The arguments of an estimator's `fit`, `transform` and `predict`, checked."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from neuroprct.core.adjust.confounds import Confounds
from neuroprct.core.design.targets import MOST_AMBIGUOUS
from neuroprct.core.errors import InputError, refuse
from neuroprct.estimators.parameters import one_of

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


def as_target(y: Any, n_rows: int, task: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Read `y` as classes or as a number.

    Parameters
    ----------
    y : (n_rows,) array-like
    n_rows : int
    task : "classify", "regress" or None
        With None, `y` is a number if it has fractions or many values, and more than two.

    Returns
    -------
    classes : (n_classes,) the labels in order. A number has none.
    values : (n_rows,) each row's place in `classes`, or its number.
    """
    refuse(one_of("task", task, None, "classify", "regress"))
    y = y if isinstance(y, np.ndarray) and y.ndim == 1 else column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise InputError(f"y has {len(y)} labels, but X has {n_rows} rows.")
    if task == "regress" or (task is None and _is_number(y)):
        values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if not np.ptp(values):
            raise InputError(f"y is {values[0]:g} in every row, so there is nothing to predict.")
        return np.empty(0), values

    if y.dtype.kind not in "iubU":
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        if task == "classify" or y.dtype.kind != "f":
            check_classification_targets(y)
    classes, places = np.unique(y, return_inverse=True)
    if len(classes) == 1:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}; two are needed.")
    return classes, places


def _is_number(y: np.ndarray) -> bool:
    if y.dtype.kind not in "iuf":
        return False
    distinct = np.unique(y)
    has_fractions = (distinct != np.round(distinct)).any()
    return len(distinct) > MOST_AMBIGUOUS or (len(distinct) > 2 and bool(has_fractions))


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
