"""Text files and workbooks to a Table."""

from __future__ import annotations

import csv
import hashlib
import io
import os
import re
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.listing import listed
from neuroprct.inputs.tables.cells import as_text, marks_shown, sure_point, table_mark, to_number
from neuroprct.inputs.tables.ids import is_id_name
from neuroprct.inputs.tables.table import Table
from neuroprct.inputs.tables.workbooks import WORKBOOKS, read_sheet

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


def _from_workbook(path: Path, content: bytes, sheet_name: str | None) -> Table:
    sheet = read_sheet(path, content, sheet_name)
    if sheet.others and len(sheet.rows) < 2:
        raise InputError(
            f"{path}: the sheet {sheet.name!r} holds no table. Give --sheet: {listed(sheet.others)}."
        )
    # Only numbers typed as text have a decimal mark to be found.
    typed = (cell.strip() for row in sheet.rows.values() for cell in row if isinstance(cell, str))
    text_of = _beside_decimal_commas if marks_shown("\n".join(typed))[","] else as_text
    table = _under_header(path, [(number, list(map(text_of, row))) for number, row in sheet.rows.items()])
    table.other_sheets = sheet.others
    if sheet.others:
        table.notes.append(f"Read the sheet {sheet.name!r} of {path.name}.")
    return table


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
    return _under_header(path, list(enumerate(lines, 1)), semicolons=delimiter == ";")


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
    # Commas in some cells of a table that spaces divide evenly are decimal marks or lists.
    widths = {len(line.split()) for line in bare[1:]}
    if best == "," and stretch(best) < stretch(" ") == len(bare) and len(widths) == 1 and "," not in bare[0]:
        return " " if min(widths) - len(bare[0].split()) in (0, 1) and ", " not in unquoted else best
    return best


def _under_header(path: Path, lines: list[tuple[int, list[str]]], semicolons: bool = False) -> Table:
    numbered = [(number, line) for number, line in lines if any(line)]
    if len(numbered) < 2:
        raise InputError(f"{path} needs a header and a row for each image or sample, but has no such rows.")
    start = _header([line[:_COLUMNS_TO_JUDGE_BY] for _, line in numbered[:_ROWS_TO_JUDGE_BY]])
    header = numbered[start][1]
    body = [(number, line) for number, line in numbered[start + 1 :] if line != header]
    if not body:
        raise InputError(f"{path} has no rows under its header, which is row {numbered[start][0]}.")
    if _lacks_row_names(header, [line for _, line in body]):
        header = ["", *header]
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
    table.mark = table_mark(cells[:_ROWS_TO_JUDGE_BY, :_COLUMNS_TO_JUDGE_BY], semicolons)
    short = np.array([1 < len(line) <= used[-1] for _, line in body])
    if short.any():
        table.notes.append(f"Cells are absent from the end of {table.at(short)}, and were taken as blank.")
    return table


def _lacks_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """Whether each row starts with a name of its own that has no header, as R's write.table saves it."""
    rows = [row for row in rows if len(row) > 1]  # not the footnotes
    if len(header) < 2 or not header[0] or any(len(row) != len(header) + 1 for row in rows):
        return False
    row_names = {row[0] for row in rows}
    if "" in row_names or len(row_names) < len(rows):
        return False
    # Rows that merely end in a separator are one cell longer too.
    if sum(bool(row[-1]) for row in rows) <= len(rows) / 2:
        return False
    if not is_id_name(header[0]):
        return True
    # The first cells may be the ids that the header starts with, and then it is another name that is absent.
    numbered = all(name.isdecimal() for name in row_names)
    ids = [row[1] for row in rows]
    could_be_ids = len(set(ids)) > 2 and not any(to_number(cell) % 1 > 0 for cell in ids)
    return (numbered and could_be_ids) or all(row[1] in row[0] for row in rows)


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
