"""Confound terms to columns of numbers, in the same way for training rows and new ones."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroprct.core.adjust.splines import spline_basis
from neuroprct.core.errors import InputError, refuse
from neuroprct.inputs.listing import counted
from neuroprct.inputs.study import ConfoundTerm
from neuroprct.inputs.tables.cells import by_value, is_formula_error, is_missing, one_spelling
from neuroprct.inputs.tables.ids import is_category_name
from neuroprct.inputs.tables.labels import label_key
from neuroprct.inputs.tables.quantities import cell_problems, number_problems
from neuroprct.inputs.tables.table import Table

_CALL = re.compile(r"\s*(log|C|linear)\s*\((.+)\)\s*", re.IGNORECASE)
_STARTS_AS_NUMBER = re.compile(r"[<>=~\u2264\u2265($\u00a3\u20ac' ]*[-+\u2212]?[.,]?\d")


def define_terms(
    table: Table, written: Sequence[str], keep: np.ndarray, target: str = ""
) -> list[ConfoundTerm]:
    """What each term means for the kept rows. Faults are noted in the table."""
    terms: dict[str, ConfoundTerm] = {}
    for text in written:
        with table.checking():
            term = _define_term(table, text, keep)
            if target and table.matching(term.column) == table.matching(target):
                raise InputError(f"{term.column!r} is the target, so it cannot be a confound too.")
            # A column that is a category twice, as a site that is also listed as a confound, counts once.
            terms.setdefault(term.column if term.kind == "category" else term.name, term)
    return list(terms.values())


def _define_term(table: Table, written: str, keep: np.ndarray) -> ConfoundTerm:
    """Read COLUMN, log(COLUMN), C(COLUMN) or linear(TERM). A bare column of words is a category."""
    call = None if table.matching(written) else _CALL.fullmatch(written)
    function = call[1].lower() if call else ""
    if call and function == "linear":
        inner = _define_term(table, call[2].strip(), keep)
        if inner.kind == "category":
            raise InputError(f"{written} needs numbers, but {inner.column!r} holds categories.")
        return replace(inner, name=f"linear({inner.name})", straight=True)
    column = table.find(call[2].strip() if call else written, "confounds")
    name = table.names[column]
    cells = table.cells[keep, column]
    cells = one_spelling(cells[~is_missing(cells, but=["none"])], label_key)
    levels = sorted(set(cells.tolist()), key=label_key)
    if function == "log":
        return ConfoundTerm(f"log({name})", "log", name)
    if not function and (not levels or any(_STARTS_AS_NUMBER.match(level) for level in levels)):
        if is_category_name(name) and 2 < len(levels) <= len(cells) / 4:
            table.notes.append(
                f"{name!r} was taken as a quantity. For categories, {_as_category(table, name)}."
            )
        return ConfoundTerm(name, "number", name)
    if len(levels) > max(2, len(cells) / 2):
        raise InputError(
            f"The confound {name!r} has {len(levels)} categories in {len(cells)} rows, "
            "too many to adjust for. Merge them, or leave this confound out."
        )
    return ConfoundTerm(f"C({name})" if function else name, "category", name, levels)


def encode(
    table: Table, terms: Sequence[ConfoundTerm], keep: np.ndarray, training: bool
) -> np.ndarray | None:
    """The kept rows' confounds. A category unseen in training is NaN in all the columns of its term."""
    blocks = []
    for term in terms:
        with table.checking():
            if not (training or table.matching(term.column)):
                raise InputError(
                    f"The model was adjusted for {term.column!r}, so the new rows need that column too. "
                    + table.contents()
                )
            column = table.find(term.column, "confounds")
            if term.kind == "category":
                blocks.append(_indicators(table, column, term.levels, keep))
            else:
                quantities = _quantities(table, column, term.kind == "log", keep, training)
                blocks.append(spline_basis(quantities, term.knots))
    return np.hstack(blocks) if blocks else None


def _as_category(table: Table, name: str) -> str:
    return f"write 'C({name})'" if table.path else "give it as a pandas Categorical"


def _indicators(table: Table, column: int, levels: list[str], keep: np.ndarray) -> np.ndarray:
    cells = table.cells[:, column]
    missing = cell_problems(table, column, keep & is_missing(cells, but=["none"]), "is missing", "unknown")
    failed = cell_problems(table, column, keep & is_formula_error(cells), "is a formula's error", "unknown")
    refuse(missing + failed)
    keys = by_value(label_key, cells[keep], str)
    indicators = (keys[:, None] == np.array([label_key(level) for level in levels])).astype(np.float64)
    unseen = ~indicators.any(axis=1)
    if unseen.any():
        indicators[unseen] = np.nan
        table.notes.append(
            f"{table.names[column]!r} holds {counted(cells[keep][unseen])}, not seen in training, "
            "so those rows were not adjusted for it."
        )
    return indicators


def _quantities(table: Table, column: int, log: bool, keep: np.ndarray, training: bool) -> np.ndarray:
    name, values = table.names[column], table.numbers(column)
    stray = keep & np.isnan(values)
    words = stray & ~is_missing(table.cells[:, column])
    if training and words.sum() > keep.sum() / 2:
        raise InputError(
            f"The confound {name!r} is neither plain numbers nor plain words: it holds "
            f"{counted(table.cells[keep, column])}. Write numbers without units or thousands separators; "
            f"for categories, {_as_category(table, name)}."
        )
    refuse(number_problems(table, column, values, keep, "confound", log))
    return np.log(values[keep]) if log else values[keep]
