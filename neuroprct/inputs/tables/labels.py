"""Which rows are positive, which negative, and which are left out for their label."""

from __future__ import annotations

import numpy as np

from neuroprct.core.errors import InputError, refuse
from neuroprct.inputs.listing import counted
from neuroprct.inputs.tables.cells import (
    MISSING,
    by_value,
    fold,
    has_value,
    is_missing,
    one_spelling,
    value_key,
)
from neuroprct.inputs.tables.table import Table

_TRUTH = {"true": "1", "false": "0"}


def label_key(label: str) -> str:
    key = value_key(label)
    return _TRUTH.get(key, key)


def has_label(cells: np.ndarray, label: str) -> np.ndarray:
    return has_value(cells, label, label_key)


def choose_labels(
    table: Table, column: int, in_play: np.ndarray, positive: str | None, negative: str | None
) -> tuple[str, str]:
    """The negative and the positive label, as the table spells them."""
    cells = one_spelling(table.cells[in_play, column], label_key)
    named = [label_key(label) for label in (positive, negative) if label]
    missing = is_missing(cells, but=named)
    spelling = {label_key(cell): str(cell) for cell in np.unique(cells[~missing])}
    holds = f"{table.names[column]!r} holds {counted(cells.tolist())}"
    refuse(
        [
            f"{table.option(option, label)} is not among the labels: {holds}."
            for option, label in (("positive", positive), ("negative", negative))
            if label is not None and label_key(label) not in spelling
        ]
    )
    if len(set(named)) < len(named):
        raise InputError(f"The positive and the negative label are both {positive!r}: {holds}.")
    if len(spelling) < 2:
        words = [cell for cell in cells[missing] if cell.isalpha() or cell == "-"]
        advice = (
            f" If {str(words[0])!r} is a label, give {table.option('negative', words[0])}." if words else ""
        )
        raise InputError(f"Two classes are needed, but {holds}.{advice}")
    if len(spelling) > 2 and len(named) < 2:
        raise InputError(
            f"Two classes are needed, but {holds}. "
            f"Pick a pair with {table.option('positive')} and {table.option('negative')}."
        )
    if positive is None and set(spelling) != {"0", "1"}:
        raise InputError(f"Say with {table.option('positive')} which label is the positive one: {holds}.")
    positive_key = label_key(positive) if positive else "0" if named == ["1"] else "1"
    negative_key = label_key(negative) if negative else next(key for key in spelling if key != positive_key)
    return spelling[negative_key], spelling[positive_key]


def why_unlabelled(cells: np.ndarray, labels: tuple[str, str] | None) -> np.ndarray:
    """By row, why its label keeps it out; "" for rows of the two classes, or of any if none are known."""
    keys = [label_key(label) for label in labels or ()]

    def reason(cell: str) -> str:
        if label_key(cell) in keys:
            return ""
        return "no label" if fold(cell) in MISSING else "neither of the two labels" if keys else ""

    return by_value(reason, cells, object)
