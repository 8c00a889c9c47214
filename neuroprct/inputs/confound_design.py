"""From the confounds as they were read to the columns of the regression: sites, and splines for numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroprct.core.adjust.confounds import BEND, NUMBER, Confounds
from neuroprct.core.adjust.splines import spline_basis, spline_knots
from neuroprct.inputs.listing import listed
from neuroprct.inputs.study import ConfoundTerm


def columns_by_term(terms: Sequence[ConfoundTerm], values: np.ndarray) -> list[np.ndarray]:
    """Cut (n_rows, n_columns) confounds into the columns of each term."""
    return np.hsplit(values, np.cumsum([term.n_columns for term in terms])[:-1])


def site_of_rows(terms: Sequence[ConfoundTerm], values: np.ndarray) -> np.ndarray:
    """(n_rows,) the name of each row's site, which is the first of the terms."""
    indicators = columns_by_term(terms, values)[0]
    return np.array(terms[0].levels, object)[indicators.argmax(axis=1)]


def with_splines(
    terms: Sequence[ConfoundTerm], values: np.ndarray, smallest_fit: int, notes: list[str]
) -> tuple[list[ConfoundTerm], np.ndarray]:
    """Let each continuous confound act along a curve.

    Parameters
    ----------
    terms : sequence of ConfoundTerm
        None of them has knots yet.
    values : ndarray of shape (n_rows, n_columns)
    smallest_fit : int
        The rows of a half-sample, which limit the degrees of freedom that can be spared.
    notes : list of str
        Gains a sentence if they do.

    Returns
    -------
    terms : list of ConfoundTerm
    values : ndarray of shape (n_rows, n_columns_with_splines)
    """
    columns = columns_by_term(terms, values)
    curved = [
        index
        for index, term in enumerate(terms)
        if term.kind != "category" and not term.straight and spline_knots(columns[index][:, 0], 3)
    ]
    if not curved:
        return list(terms), values
    # The splines may use half of the rows of a half-sample that the other terms leave.
    n_other = sum(max(term.n_columns - 1, 1) for term in terms) - len(curved)
    spare = (smallest_fit - n_other) / 2
    degrees = int(np.clip(spare // len(curved), 1, 3))
    if degrees < 3:
        shape = "straight lines" if degrees == 1 else "splines of 2 degrees of freedom, not 3"
        names = listed(terms[index].name for index in curved)
        notes.append(f"There are too few rows for full splines, so the confounds {names} are {shape}.")

    terms = list(terms)
    for index in curved:
        knots = spline_knots(columns[index][:, 0], degrees)
        terms[index] = replace(terms[index], knots=knots)
        columns[index] = spline_basis(columns[index][:, 0], knots)
    return terms, np.hstack(columns)


def as_confounds(terms: Sequence[ConfoundTerm], values: np.ndarray | None) -> Confounds | None:
    """The confounds as the engine takes them."""
    if values is None:
        return None
    category = []
    for index, term in enumerate(terms):
        is_category = term.kind == "category"
        category += [index] * term.n_columns if is_category else [NUMBER] + [BEND] * (term.n_columns - 1)
    return Confounds(values, np.array(category))
