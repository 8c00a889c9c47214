"""Cells that cannot serve in a column of quantities, such as a confound or a target."""

from __future__ import annotations

import numpy as np

from neuroprct.inputs.listing import counted
from neuroprct.inputs.tables.missing_codes import coded_confound
from neuroprct.inputs.tables.recoding import ways_to_mend
from neuroprct.inputs.tables.table import Table


def number_problems(
    table: Table, column: int, values: np.ndarray, used: np.ndarray, role: str, log: bool = False
) -> list[str]:
    """Find stray words, and codes for a missing value.

    Parameters
    ----------
    table : Table
    column : int
    values : ndarray of shape (n_table_rows,)
        The column as numbers, NaN where a cell is none.
    used : ndarray of bool, of shape (n_table_rows,)
    role : {"confound", "target"}
    log : bool
        Whether the values need a logarithm.

    Returns
    -------
    list of str
        A message for each faulty value, with the ways to mend it.
    """
    coded = coded_confound(np.where(used, values, np.nan))
    rows = np.flatnonzero(coded)
    coded[rows] = ~table.vouched_for(rows, np.full(len(rows), column))
    if_real = "recode it to itself" if table.path else "add 0.01 to it"
    problems = []
    for chosen, fault in [
        (used & np.isnan(values), "is not a number"),
        (coded, f"looks like a code for a missing value (if it is real, {if_real})"),
        (used & ~coded & (values <= 0) & log, "has no logarithm"),
    ]:
        problems += cell_problems(table, column, chosen, fault, "NUMBER", role)
    return problems


def cell_problems(
    table: Table, column: int, chosen: np.ndarray, fault: str, new: str, role: str = "confound"
) -> list[str]:
    """A message for each distinct text among the `chosen` rows, which advises recoding it to `new`."""
    cells = table.cells[:, column]
    values = list(dict.fromkeys(cells[chosen]))
    problems = [
        f"The {role} {table.names[column]!r}, {table.at(chosen & (cells == cell))}: "
        f"{repr(cell) if cell else 'a blank'} {fault}. {ways_to_mend(table, column, cell, new)}"
        for cell in values[:6]
    ]
    if values[6:]:
        problems.append(f"So too for {counted(cells[chosen & np.isin(cells, values[6:])])}.")
    return problems
