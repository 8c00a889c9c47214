"""Checks that the target is not given away, or erased, by another input."""

from __future__ import annotations

import numpy as np

from neuroprct.inputs.confound_design import columns_by_term
from neuroprct.inputs.dataset import Dataset
from neuroprct.inputs.listing import listed
from neuroprct.inputs.study_rows import StudyRows

_TOLERANCE = 1e-4
"""A copy may differ from the target by this share of its range, as after rounding."""
_FEWEST_VALUES = 3
"""A straight line passes through any two points."""


def standardised_apart(study_rows: StudyRows, y: np.ndarray, labels: tuple[str, ...]) -> list[str]:
    """Z-scoring sets of rows that each have one value of the target gives every value a mean of zero."""
    keys = study_rows.kept_ids("standardize_within")
    if keys is None:
        return []
    n_sets = len(set(keys))
    if len(set(zip(keys, y, strict=True))) > n_sets:
        return []
    if n_sets > max(len(labels), 2) and (study_rows.needed != study_rows.scans).any():
        return []  # rows that are left out, such as rest, give each set a baseline
    apart, held = {
        0: ("each value of the target apart, which erases their differences", "several values of the target"),
        2: ("the two classes apart, which erases their difference", "both classes"),
    }.get(len(labels), ("the classes apart, which erases their differences", "several classes"))
    return [
        f"{study_rows.table.option('standardize_within')} would z-score {apart}. Choose a column whose "
        f"values each hold {held}, or leave it out."
    ]


def confounds_that_equal_the_target(
    study_rows: StudyRows, y: np.ndarray, labels: tuple[str, ...]
) -> list[str]:
    """Confounds that are the target under another name. Removing one would remove all there is to find."""
    terms = study_rows.terms
    confounds = study_rows.confounds
    n_values = len(np.unique(y))
    if confounds is None or confounds.shape[1] != sum(term.n_columns for term in terms):
        return []  # a confound could not be read, which has its own message
    copies = []
    for term, columns in zip(terms, columns_by_term(terms, confounds), strict=True):
        values = columns.argmax(axis=1) if term.kind == "category" else columns[:, 0]
        if labels:
            is_copy = len(set(zip(values, y, strict=True))) == len(set(values)) == n_values
        else:
            is_copy = bool(_on_a_line((np.exp(values) if term.kind == "log" else values)[:, None], y).size)
        if is_copy and n_values >= _FEWEST_VALUES:
            copies.append(f"{term.column!r} repeats the target, so it cannot be a confound or the site too.")
    return copies


def check_features(dataset: Dataset, y: np.ndarray, labels: tuple[str, ...]) -> list[str]:
    """Look for named features that are the target under another name.

    Parameters
    ----------
    dataset : Dataset
        It gains a note of features that take one value in each class, as a true marker can.
    y : ndarray of shape (n_rows,)
    labels : tuple of str

    Returns
    -------
    list of str
        The problem, if features repeat a number. No measurement does that by itself.
    """
    names = dataset.space.feature_names
    if names is None:
        return []
    columns = _one_value_in_each_class(dataset.matrix, y) if labels else _on_a_line(dataset.matrix, y)
    if not columns.size:
        return []
    found = listed(names[column] for column in columns)
    if not labels:
        return [f"These features repeat the target, perhaps in other units: {found}. Leave them out."]
    dataset.notes.append(
        f"These features take one value in each class: {found}. "
        "If they are the labels under another name, every score is void: leave them out of the features."
    )
    return []


def _one_value_in_each_class(matrix: np.ndarray, y: np.ndarray) -> np.ndarray:
    # Start from the features in which the classes' first rows differ, and strike out those that vary.
    _, first_rows, classes = np.unique(y, return_index=True, return_inverse=True)
    first = matrix[first_rows]
    columns = np.flatnonzero((first != first[0]).any(axis=0))
    for row, label in enumerate(classes):
        columns = columns[matrix[row, columns] == first[label, columns]]
        if not columns.size:
            break
    return columns


def _on_a_line(matrix: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The columns that equal a + b y, for some b other than 0, wherever they are not missing."""
    if len(np.unique(y)) < _FEWEST_VALUES:
        return np.empty(0, int)
    # The rows with the lowest and the highest target fix each column's line. Other rows strike columns out.
    start = matrix[y.argmin()].astype(float)
    rise = matrix[y.argmax()] - start
    columns = np.flatnonzero(np.abs(rise) > 0)
    n_seen = np.zeros(matrix.shape[1], int)
    for row, share in enumerate((y - y.min()) / np.ptp(y)):
        distance = np.abs((matrix[row, columns] - start[columns]) / rise[columns] - share)
        n_seen[columns] += ~np.isnan(distance)
        columns = columns[~(distance > _TOLERANCE)]
        if not columns.size:
            break
    return columns[n_seen[columns] > len(y) / 2]
