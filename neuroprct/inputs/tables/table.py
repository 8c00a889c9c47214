"""Named columns of text, and the problems found in them."""

from __future__ import annotations

import difflib
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.listing import listed
from neuroprct.inputs.tables.cells import decimal_mark, fold, to_numbers

_SPACING = re.compile("[ _.-]")


@dataclass
class Table:
    """Cells of text, with what is needed to tell users about them, and the problems found so far.

    Values given in Python make a table too, with no `path`, so that one set of rules serves both.
    `mark` is the decimal mark for columns that show none. `recoded` has the column and the new text of each
    --recode rule: the user has vouched for those values.
    """

    names: list[str]
    cells: np.ndarray
    rows: np.ndarray
    path: Path | None = None
    sha256: str = ""
    mark: str = "."
    recoded: set[tuple[int, str]] = field(default_factory=set)
    other_sheets: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.rows)

    def matching(self, name: str) -> list[int]:
        """The columns that go by this name: exactly, else in any letter case, else in any spacing."""
        alike = self._by_bare_name.get(_bare(name), [])
        exact = [column for column in alike if self.names[column] == name]
        return exact or [column for column in alike if fold(self.names[column]) == fold(name)] or list(alike)

    @cached_property
    def _by_bare_name(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[_bare(name)].append(column)
        return columns

    def find(self, name: str, option: str) -> int:
        """The one column with this name, which `option` asked for."""
        found = self.matching(name)
        if not found:
            close = difflib.get_close_matches(name, self.names[:1000], n=1)
            raise InputError(
                f"{self.option(option)}: there is no column {name!r}{f' in {self.path}' * bool(self.path)}. "
                + (f"Did you mean {close[0]!r}? " if close else "")
                + self.contents()
            )
        if (self.cells[:, found] != self.cells[:, found[:1]]).any():
            numbers = listed(column + 1 for column in found)
            raise InputError(f"{self.option(option)}: columns {numbers} are all named {name!r}. Rename one.")
        return found[0]

    def contents(self) -> str:
        """What there is to choose from, for a message."""
        sheets = f" --sheet picks another sheet: {listed(self.other_sheets)}." if self.other_sheets else ""
        return f"The columns are {listed(self.names, 15)}.{sheets}"

    def numbers(self, column: int) -> np.ndarray:
        return to_numbers(self.cells[:, column], self.mark)

    def mark_among(self, columns: Sequence[int]) -> str:
        """The decimal mark that columns which are used together show, or else the table's."""
        sample = self.cells[:, columns[:500]]
        # A few thousand cells nearly always settle it, but whole numbers say nothing.
        return decimal_mark(sample.flat[:2000]) or decimal_mark(sample.flat[:50_000]) or self.mark

    def vouched_for(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For each of these cells, whether a --recode rule gave its value."""
        cells = zip(columns.tolist(), self.cells[rows, columns], strict=True)
        return np.array([cell in self.recoded for cell in cells], dtype=bool)

    def option(self, name: str, value: str | None = None) -> str:
        """An option as this table's user would type it."""
        if self.path is None:
            return f"{name}={'' if value is None else repr(str(value))}"
        return f"--{name.replace('_', '-')}" + ("" if value is None else f" {shlex.quote(value)}")

    def at(self, chosen: np.ndarray) -> str:
        """The numbers of some rows, for a message."""
        rows = self.rows[chosen]
        return f"row{'s' * (len(rows) > 1)} {listed(rows, 6)}"

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Note an InputError and go on, so that every problem is reported in one go."""
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))


def match_names(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """For each wanted name, its place among `names`, or -1.

    Another letter case or spacing will do, but no place serves twice: the genes Cat and CAT are two features.
    """
    places = [-1] * len(wanted)
    for form in (str, fold, _bare):
        if -1 not in places:
            break
        taken = set(places)
        spare = defaultdict(list)
        for place, name in enumerate(names):
            if place not in taken:
                spare[form(name)].append(place)
        for index, name in enumerate(wanted):
            if places[index] < 0 and len(spare[form(name)]) == 1:
                places[index] = spare[form(name)].pop()
    return places


def _bare(name: str) -> str:
    return _SPACING.sub("", fold(name))
