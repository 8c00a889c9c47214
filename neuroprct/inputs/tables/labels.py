"""The classes of a target, the class of each row, and the rows that are left out for their label."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from neuroprct.core.errors import InputError, refuse
from neuroprct.inputs.listing import counted
from neuroprct.inputs.tables.cells import (
    MISSING,
    as_text,
    by_value,
    fold,
    is_missing,
    one_spelling,
    to_number,
    value_key,
)
from neuroprct.inputs.tables.table import Table

MOST_CLASSES = 50
"""Each class has a model and a map of its own, and each pair of classes a score."""

_TRUTH = {"true": "1", "false": "0"}
_SCIENTIFIC = re.compile(r"-?\d\.\d+e[-+]\d\d")  # as numpy.savetxt writes every number


def label_key(label: str) -> str:
    """The form in which labels are compared: 1, 1.0 and true are one label."""
    key = value_key(label)
    return as_text(float(key)) if _SCIENTIFIC.fullmatch(key) else _TRUTH.get(key, key)


def places_in(labels: Sequence[str], cells: np.ndarray) -> np.ndarray:
    """Each cell's place among the labels, or -1."""
    places = {label_key(label): place for place, label in enumerate(labels)}
    return by_value(lambda cell: places.get(label_key(cell), -1), cells, int)


def choose_pair(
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
        raise InputError(f"The target must vary, with two classes or more, but {holds}.{advice}")
    if len(spelling) > 2 and len(named) < 2:
        given = table.option("negative" if positive is None else "positive")
        raise InputError(
            f"{given} is for two classes, but {holds}. Pick a pair with {table.option('positive')} and "
            f"{table.option('negative')}, or leave out {given} to predict all of these values."
        )
    if positive is None and set(spelling) != {"0", "1"}:
        raise InputError(f"Say with {table.option('positive')} which label is the positive one: {holds}.")
    positive_key = label_key(positive) if positive else "0" if named == ["1"] else "1"
    negative_key = label_key(negative) if negative else next(key for key in spelling if key != positive_key)
    return spelling[negative_key], spelling[positive_key]


def choose_classes(table: Table, column: int, present: np.ndarray) -> tuple[str, ...]:
    """Every label of the `present` rows, in one order and spelling however the file was saved."""
    cells = one_spelling(table.cells[present, column], label_key)
    found = np.unique(cells).tolist()
    holds = f"The target {table.names[column]!r} has {len(found):,} different values in {len(cells):,} rows"
    shown = counted(cells.tolist())
    if len(found) > max(len(cells) / 2, 3):
        raise InputError(
            f"{holds}, so they cannot be classes: {shown}. If they are ids, choose another column. "
            "If they are quantities, write them as plain numbers, without units."
        )
    if len(found) > MOST_CLASSES:
        raise InputError(
            f"{holds}, and the limit is {MOST_CLASSES} classes: {shown}. Merge some, or leave some out."
        )
    labels = [label if np.isnan(to_number(label)) else label_key(label) for label in found]
    return tuple(sorted(labels, key=_natural_order))


def _natural_order(label: str) -> tuple[float, list[str], str]:
    """Numbers come first, by value. Words follow alphabetically, with "stage 2" before "stage 10"."""
    key = label_key(label)
    number = to_number(key)
    parts = [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", key)]
    return np.inf if np.isnan(number) else number, parts, key


def why_unlabelled(cells: np.ndarray, labels: Sequence[str] | None) -> np.ndarray:
    """By row, why its label keeps it out; "" for rows of these classes, or of any if none are known."""
    keys = [label_key(label) for label in labels or ()]

    def reason(cell: str) -> str:
        if label_key(cell) in keys:
            return ""
        return "no label" if fold(cell) in MISSING else "neither of the two labels" if keys else ""

    return by_value(reason, cells, object)
