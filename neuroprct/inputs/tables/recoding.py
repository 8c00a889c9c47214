"""Mending cells with --recode."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.listing import counted, listed
from neuroprct.inputs.tables.cells import has_value, sure_point
from neuroprct.inputs.tables.table import Table
from neuroprct.inputs.tables.where import quoted

ANY_COLUMN = "*"


def recode_cells(table: Table, rules: Sequence[str]) -> None:
    """Apply each COLUMN:OLD=NEW to the cells as they were read, so that two rules can swap values."""
    mended = table.cells.copy() if rules else table.cells
    for rule in rules:
        with table.checking():
            name, old, new = _read_rule(table, rule)
            chosen = _cells_to_recode(table, name, old)
            for column, rows in chosen.items():
                text = sure_point(new) if table.mark_among([column]) == "," else new
                mended[rows, column] = text
                table.recoded.add((column, text))
            names = listed(dict.fromkeys(repr(table.names[column]) for column in chosen), 4)
            rows = np.any(list(chosen.values()), axis=0)
            table.notes.append(f"Recoded {old!r} to {new!r} in {names}, {table.at(rows)}.")
    table.cells = mended


def check_recoded_alike(table: Table, rules: Sequence[str], in_training: Sequence[str]) -> None:
    """Ask about cells that training's rules would have changed; only the user knows if they mean the same."""

    def reach(rule: str) -> set[tuple[int, int]]:
        """Each column that the rule changes, with the first row that it changes there."""
        with suppress(InputError):
            name, old, _ = _read_rule(table, rule)
            chosen = _cells_to_recode(table, name, old)
            return {(column, int(rows.argmax())) for column, rows in chosen.items()}
        return set()

    settled = set().union(*map(reach, rules))
    for rule in in_training:
        if reach(rule) - settled:
            name, old, _ = _read_rule(table, rule)
            table.problems.append(
                f"Training used {table.option('recode', rule)}, and this table has such cells too. Repeat "
                f"it, or keep them as they are with {table.option('recode', f'{name}:{old}={old}')}."
            )


def _read_rule(table: Table, rule: str) -> tuple[str, str, str]:
    """The column's name, the old text and the new. A name may hold colons itself."""
    target, _, new = rule.rpartition("=")
    splits = [(target[:at], target[at + 1 :]) for at, char in enumerate(target) if char == ":"]
    if not splits:
        raise InputError(f"--recode {rule!r} should read COLUMN:OLD=NEW, as in 'age:89+=90'.")
    name, old = next((split for split in splits if table.matching(split[0])), splits[0])
    return name, old, new.strip()


def _cells_to_recode(table: Table, name: str, old: str) -> dict[int, np.ndarray]:
    """For each column that the name stands for and that holds `old`, which rows hold it."""
    if name == ANY_COLUMN:
        holds = has_value(table.cells.ravel(), old).reshape(table.cells.shape)
        if not holds.any():
            raise InputError(f"--recode: no cell of the table is {old!r}.")
        return {column: holds[:, column] for column in np.flatnonzero(holds.any(axis=0)).tolist()}
    cells = table.cells[:, table.find(name, "recode")]
    rows = has_value(cells, old)
    if not rows.any():
        raise InputError(f"--recode: no cell of {name!r} is {old!r}. It holds {counted(cells)}.")
    return dict.fromkeys(table.matching(name), rows)


def ways_to_mend(table: Table, column: int, cell: str, new: str) -> str:
    """Advice on a cell that cannot be used, ready to paste."""
    if table.path is None:
        return "Mend those values, or leave their rows out."
    name = table.names[column]
    condition = f"{quoted(name)} != {quoted(cell)}"
    return (
        f"Mend with {table.option('recode', f'{name}:{cell}={new}')}, "
        f"or leave out with {table.option('where', condition)}."
    )
