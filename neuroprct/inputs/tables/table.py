"""Text files and workbooks to named columns of text."""

from __future__ import annotations

import csv
import difflib
import hashlib
import io
import os
import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuroprct.core.errors import InputError
from neuroprct.inputs.listing import listed
from neuroprct.inputs.tables.cells import as_text, decimal_mark, fold, sure_point, to_number, to_numbers

WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".xlsb", ".ods")
_ROWS_TO_JUDGE_BY = 60


def read_table(path: str | os.PathLike[str], sheet: str | None = None) -> pd.DataFrame:
    """A table's cells as text, indexed by the row numbers that a spreadsheet would show."""
    table = Table.read(path, sheet)
    return pd.DataFrame(table.cells, index=table.rows, columns=table.names, dtype=object)


@dataclass
class Table:
    """Cells of text, with what is needed to tell users about them, and the problems found so far.

    Values given in Python make a table too, with no `path`, so that one set of rules serves both.
    """

    names: list[str]
    cells: np.ndarray
    rows: np.ndarray
    path: Path | None = None
    sha256: str = ""
    mark: str = "."
    other_sheets: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: str | os.PathLike[str], sheet: str | None = None) -> Table:
        path = Path(path).expanduser()
        try:
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read the table {path}: {error.strerror}.") from None
        if path.suffix.lower() in WORKBOOKS:
            values, sheet, others = _worksheet(path, content, sheet)
            # Only numbers typed as text have a decimal mark to be found.
            mark = decimal_mark(cell.strip() for line in values for cell in line if isinstance(cell, str))
            if others and sum(map(any, values)) < 2:
                raise InputError(
                    f"{path}: the sheet {sheet!r} holds no table. Give --sheet: {listed(others)}."
                )
            table = _under_header(path, [[_cell_text(cell, mark) for cell in line] for line in values])
            table.mark, table.other_sheets = mark, others
            if others:
                table.notes.append(f"Read the sheet {sheet!r} of {path.name}.")
        elif sheet is not None:
            raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}. Leave out --sheet.")
        else:
            lines, delimiter = _delimited(path, content)
            table = _under_header(path, lines)
            table.mark = decimal_mark(table.cells[:, :500].ravel()[:50_000])
            if not table.mark and delimiter == ";" and b"," in content:
                table.mark = ","
        table.sha256 = hashlib.sha256(content).hexdigest()
        return table

    def __len__(self) -> int:
        return len(self.rows)

    def matching(self, name: str) -> list[int]:
        """The columns that go by this name: exactly, else in any letter case, else in any spacing."""
        for form in (str, fold, lambda text: re.sub(r"[ _.-]", "", fold(text))):
            wanted = form(name)
            if found := [column for column, own in enumerate(self.names) if form(own) == wanted]:
                return found
        return []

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


def _worksheet(path: Path, content: bytes, sheet: str | None) -> tuple[list[list[Any]], str, list[str]]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is None:
            names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        else:
            names = [name for name in book.sheet_names if fold(name) == fold(sheet)]
        sheets = ((name, book.get_sheet_by_name(name).to_python(skip_empty_area=False)) for name in names)
        # It warns that it will stop listing merged cells, which are not used here.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            name, lines = next(((name, lines) for name, lines in sheets if lines), ("", []))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in the reader's Rust is not an Exception.
        raise InputError(f"Cannot read the workbook {path}: {error}. Save it again, or as CSV.") from None
    if not names:
        raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are {listed(book.sheet_names, 20)}.")
    others = [other for other in book.sheet_names if other != name]
    return lines, name, others


def _cell_text(cell: Any, mark: str) -> str:
    return sure_point(as_text(cell)) if mark == "," and isinstance(cell, float) else as_text(cell)


def _delimited(path: Path, content: bytes) -> tuple[list[list[str]], str]:
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text or path.name.lower().endswith((".gz", ".zip")):
        raise InputError(
            f"{path} is not a table. Give a TSV or CSV file, or a workbook ({listed(WORKBOOKS)}), "
            "with a row for each image or sample."
        )
    raw = io.StringIO(text, newline=None).readlines()
    delimiter = _delimiter([line for line in raw if line.strip()][:_ROWS_TO_JUDGE_BY])
    if delimiter == " ":
        raw = [line.strip() for line in raw]
    lines: list[list[str]] = []
    try:
        for line in csv.reader(raw, delimiter=delimiter, skipinitialspace=True, strict=True):
            lines.append([cell.strip() for cell in line])
    except csv.Error as error:
        raise InputError(
            f"{path}, row {len(lines) + 1}: a quotation mark is left open or misplaced ({error})."
        ) from None
    return lines, delimiter


def _delimiter(lines: list[str]) -> str:
    """The character that splits the longest unbroken stretch of lines; a decimal comma misses the header."""

    def widths(delimiter: str) -> list[int]:
        return [line.count(delimiter) + 1 for line in bare]

    def stretch(delimiter: str) -> int:
        split = groupby(width > 1 for width in widths(delimiter))
        return max((len(list(run)) for is_split, run in split if is_split), default=0)

    bare = [
        " ".join(filter(None, line.split(" "))) for line in re.sub('"[^"]*"', "x", "".join(lines)).split("\n")
    ]
    bare = [line for line in bare if line]
    best = max("\t;,|", key=stretch)
    if stretch(best) < min(2, len(bare)):
        return " " if stretch(" ") == len(bare) else "\t"
    return best


def _under_header(path: Path, lines: list[list[str]]) -> Table:
    numbered = [(number, line) for number, line in enumerate(lines, 1) if any(line)]
    if len(numbered) < 2:
        raise InputError(f"{path} needs a header and a row for each image or sample, but has no such rows.")
    start = _header([line for _, line in islice(numbered, _ROWS_TO_JUDGE_BY)])
    header = numbered[start][1]
    body = [(number, line) for number, line in numbered[start + 1 :] if line != header]
    if not body:
        raise InputError(f"{path} has no rows under its header, which is row {numbered[start][0]}.")
    if long := [number for number, line in body if any(line[len(header) :])]:
        raise InputError(
            f"{path}: the header (row {numbered[start][0]}) has {len(header)} cells, and these rows have "
            f"more: {listed(long)}. Name every column, and quote cells that hold the separator."
        )
    cells = np.full((len(body), len(header)), "", dtype=object)
    for row, (_, line) in zip(cells, body, strict=True):
        row[: len(line)] = line[: len(header)]
    used = [column for column, name in enumerate(header) if name or any(cells[:, column])]
    names = [" ".join(header[column].split()) or f"column {place}" for place, column in enumerate(used, 1)]
    table = Table(names, cells[:, used], np.array([number for number, _ in body]), path)
    short = np.array([1 < len(line) <= used[-1] for _, line in body])
    if short.any():
        table.notes.append(f"Cells are absent from the end of {table.at(short)}, and were taken as blank.")
    return table


def _header(lines: list[list[str]]) -> int:
    """The first line that spans the columns in use. Titles do not; the first column may go unnamed."""
    filled = np.zeros((len(lines), max(map(len, lines))), dtype=bool)
    for row, line in zip(filled, lines, strict=True):
        row[: len(line)] = [bool(cell) for cell in line]
    counts = filled.sum(axis=1)
    full = filled[counts > counts.max() / 2]
    spans = filled[:, full.mean(axis=0) > 0.5]
    named = spans[:, 1:] if spans.shape[1] > 1 else spans
    first = int(named.sum(axis=1).argmax())
    below = {pair for line in lines[first + 1 :] if line != lines[first] for pair in enumerate(line[:50])}
    holds_data = any(
        cell and ((column, cell) in below or not np.isnan(to_number(cell)))
        for column, cell in enumerate(lines[first][:50])
    )
    # A header with an unnamed column spans less than the data under it.
    return first - 1 if first and holds_data and spans[first - 1].mean() > 0.5 else first
