"""Text files and workbooks to a Table."""

from __future__ import annotations

import csv
import hashlib
import io
import os
import re
import warnings
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.listing import listed
from neuroprct.inputs.tables.cells import as_text, decimal_mark, fold, sure_point, to_number
from neuroprct.inputs.tables.table import Table

WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".xlsb", ".ods")
_ROWS_TO_JUDGE_BY, _COLUMNS_TO_JUDGE_BY = 60, 500


def read_table(path: str | os.PathLike[str], sheet: str | None = None) -> Table:
    """A file's cells as text, with the row numbers that a spreadsheet would show."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"The table must be a file's path; got a {type(path).__name__}. For data in memory, "
            "use evaluate or predict, which take values in place of column names."
        )
    path = Path(path).expanduser()
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror}.") from None
    if path.suffix.lower() in WORKBOOKS:
        table = _from_workbook(path, content, sheet)
    elif sheet is None:
        table = _from_text(path, content)
    else:
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}. Leave out --sheet.")
    table.sha256 = hashlib.sha256(content).hexdigest()
    return table


def decoded(content: bytes) -> str:
    if content.isascii():  # spares most runs the import
        return content.decode()
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def _from_workbook(path: Path, content: bytes, sheet: str | None) -> Table:
    values, sheet, others = _worksheet(path, content, sheet)
    if others and sum(map(any, values)) < 2:
        raise InputError(f"{path}: the sheet {sheet!r} holds no table. Give --sheet: {listed(others)}.")
    # Only numbers typed as text have a decimal mark to be found.
    mark = decimal_mark(cell.strip() for line in values for cell in line if isinstance(cell, str))
    text_of = _beside_decimal_commas if mark == "," else as_text
    table = _under_header(path, [list(map(text_of, line)) for line in values])
    table.mark, table.other_sheets = mark, others
    if others:
        table.notes.append(f"Read the sheet {sheet!r} of {path.name}.")
    return table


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


def _beside_decimal_commas(cell: Any) -> str:
    return sure_point(as_text(cell)) if isinstance(cell, float) else as_text(cell)


def _from_text(path: Path, content: bytes) -> Table:
    text = decoded(content)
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
            lines.append(list(map(str.strip, line)))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {len(lines) + 1}: a quotation mark is left open or misplaced ({error})."
        ) from None
    table = _under_header(path, lines)
    sample = table.cells[:, :_COLUMNS_TO_JUDGE_BY]
    # A few thousand cells nearly always settle it, but whole numbers say nothing.
    table.mark = decimal_mark(sample.flat[:2000]) or decimal_mark(sample.flat[:50_000])
    if not table.mark and delimiter == ";" and "," in text:
        table.mark = ","
    return table


def _delimiter(lines: list[str]) -> str:
    """The character that splits the longest unbroken stretch of lines; a decimal comma misses the header."""

    def stretch(delimiter: str) -> int:
        split = groupby(delimiter in line for line in bare)
        return max((len(list(run)) for is_split, run in split if is_split), default=0)

    unquoted = re.sub('"[^"]*"', "x", "".join(lines))
    bare = [line.strip(" ") for line in unquoted.split("\n") if line]
    best = max("\t;,|", key=stretch)
    if stretch(best) < min(2, len(bare)):
        return " " if stretch(" ") == len(bare) else "\t"
    return best


def _under_header(path: Path, lines: list[list[str]]) -> Table:
    numbered = [(number, line) for number, line in enumerate(lines, 1) if any(line)]
    if len(numbered) < 2:
        raise InputError(f"{path} needs a header and a row for each image or sample, but has no such rows.")
    start = _header([line[:_COLUMNS_TO_JUDGE_BY] for _, line in numbered[:_ROWS_TO_JUDGE_BY]])
    header = numbered[start][1]
    body = [(number, line) for number, line in numbered[start + 1 :] if line != header]
    if not body:
        raise InputError(f"{path} has no rows under its header, which is row {numbered[start][0]}.")
    if long := [number for number, line in body if any(line[len(header) :])]:
        raise InputError(
            f"{path}: the header (row {numbered[start][0]}) has {len(header)} cells, and these rows have "
            f"more: {listed(long)}. Name every column, and quote cells that hold the separator."
        )
    cells = _rectangle([line for _, line in body], len(header))
    used = [column for column, name in enumerate(header) if name or any(cells[:, column])]
    names = [" ".join(header[column].split()) or f"column {place}" for place, column in enumerate(used, 1)]
    cells = cells if len(used) == len(header) else cells[:, used]
    table = Table(names, cells, np.array([number for number, _ in body]), path)
    short = np.array([1 < len(line) <= used[-1] for _, line in body])
    if short.any():
        table.notes.append(f"Cells are absent from the end of {table.at(short)}, and were taken as blank.")
    return table


def _rectangle(lines: list[list[str]], width: int) -> np.ndarray:
    even = [line if len(line) == width else (line + [""] * width)[:width] for line in lines]
    return np.fromiter(chain.from_iterable(even), object, len(lines) * width).reshape(-1, width)


def _header(lines: list[list[str]]) -> int:
    """The first line that spans the columns in use. Titles do not; the first column may go unnamed."""
    filled = _rectangle(lines, max(map(len, lines))) != ""
    counts = filled.sum(axis=1)
    full = filled[counts > counts.max() / 2]
    spans = filled[:, full.mean(axis=0) > 0.5]
    named = spans[:, 1:] if spans.shape[1] > 1 else spans
    first = int(named.sum(axis=1).argmax())
    # A header with an unnamed column spans less than the data under it.
    while first and spans[first - 1].mean() > 0.5 and _holds_data(lines[first], lines[first + 1 :]):
        first -= 1
    return first


def _holds_data(line: list[str], below: list[list[str]]) -> bool:
    """Whether a line has a number, or a value that comes again in its column."""
    again = {pair for other in below if other != line for pair in enumerate(other[:50])}
    return any(
        cell and ((column, cell) in again or not np.isnan(to_number(cell)))
        for column, cell in enumerate(line[:50])
    )
