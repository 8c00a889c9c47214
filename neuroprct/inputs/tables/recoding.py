"""Mending cells with --recode."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.listing import counted
from neuroprct.inputs.tables.cells import has_value, sure_point
from neuroprct.inputs.tables.table import Table
from neuroprct.inputs.tables.where import quoted


def recode_cells(table: Table, rules: Sequence[str]) -> None:
    """Apply each COLUMN:OLD=NEW to the cells as they were read, so that two rules can swap values."""
    mended = table.cells.copy() if rules else table.cells
    for rule in rules:
        with table.checking():
            column, chosen, new = _read_rule(table, rule)
            name, old = table.names[column], table.cells[chosen, column][0]
            for same in table.matching(name):
                mended[chosen, same] = new
            table.notes.append(f"Recoded {old!r} to {new!r} in {name!r}, {table.at(chosen)}.")
    table.cells = mended


def check_recoded_alike(table: Table, rules: Sequence[str], in_training: Sequence[str]) -> None:
    """Ask about cells that training's rules would have changed; only the user knows if they mean the same."""

    def reach(rule: str) -> tuple[int, int] | None:
        with suppress(InputError):
            column, chosen, _ = _read_rule(table, rule)
            return column, int(chosen.argmax())
        return None

    settled = {None, *map(reach, rules)}
    for rule in in_training:
        if reach(rule) not in settled:
            column, chosen, _ = _read_rule(table, rule)
            name, old = table.names[column], table.cells[chosen, column][0]
            table.problems.append(
                f"Training used {table.option('recode', rule)}, and this table has such cells too. Repeat "
                f"it, or keep them as they are with {table.option('recode', f'{name}:{old}={old}')}."
            )


def _read_rule(table: Table, rule: str) -> tuple[int, np.ndarray, str]:
    """The column, the rows and the new text that a rule stands for."""
    target, _, new = rule.rpartition("=")
    splits = [(target[:at], target[at + 1 :]) for at, char in enumerate(target) if char == ":"]
    if not splits:
        raise InputError(f"--recode {rule!r} should read COLUMN:OLD=NEW, as in 'age:89+=90'.")
    name, old = next((split for split in splits if table.matching(split[0])), splits[0])
    column = table.find(name, "recode")
    cells = table.cells[:, column]
    chosen = has_value(cells, old)
    if not chosen.any():
        raise InputError(f"--recode: no cell of {name!r} is {old!r}. It holds {counted(cells)}.")
    return column, chosen, sure_point(new.strip()) if table.mark == "," else new.strip()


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
