"""The filled cells of a workbook's sheet."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neuroprct.core.errors import InputError
from neuroprct.inputs.listing import listed
from neuroprct.inputs.tables.cells import fold

WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".xlsb", ".ods")

_SHEET_PART = re.compile(r"xl/worksheets/[^/]+\.xml")
_LAST_CELL = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_ANY_CELL = re.compile(rb' r="([A-Z]+)(\d+)"')
_SMALL_SHEET = 2_000_000
"""So many cells, filled or not, take calamine 64 MB."""


@dataclass
class Sheet:
    """A sheet without its empty rows and columns.

    Attributes
    ----------
    name : the sheet's name.
    rows : the values of each row, under its number counted from 1. An error is its text, such as "#DIV/0!".
    others : the names of the workbook's other sheets.
    """

    name: str
    rows: dict[int, list[Any]]
    others: list[str]


def read_sheet(path: Path, content: bytes, sheet: str | None) -> Sheet:
    """The sheet with this name or, without a name, the first visible one that has any cells."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is None:
            names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        else:
            names = [name for name in book.sheet_names if fold(name) == fold(sheet)]
        # Calamine is several times faster, but it sets memory aside for every cell up to the farthest one.
        stream = _is_mostly_empty(content)
        sheets = (
            (name, _filled(_streamed_rows(content, name) if stream else _loaded_rows(book, name)))
            for name in names
        )
        name, rows = next(((name, rows) for name, rows in sheets if rows), ("", {}))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in the reader's Rust is not an Exception.
        raise InputError(f"Cannot read the workbook {path}: {error}. Save it again, or as CSV.") from None
    if not names:
        raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are {listed(book.sheet_names, 20)}.")
    return Sheet(name, rows, [other for other in book.sheet_names if other != name])


def _is_mostly_empty(content: bytes) -> bool:
    """Whether a sheet of an .xlsx file spans far more cells than it holds, as it does with a stray cell."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return False
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # A filled cell takes some tens of bytes, so a sheet with more cells than bytes is mostly empty.
        return any(
            _cells_spanned(archive, part) > max(_SMALL_SHEET, part.file_size)
            for part in archive.infolist()
            if _SHEET_PART.fullmatch(part.filename)
        )


def _cells_spanned(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> int:
    """Rows times columns, up to a sheet's last cell. Most programs state that cell at the start."""
    with archive.open(part) as markup:
        cells = _LAST_CELL.findall(markup.read(4096)) or _ANY_CELL.findall(archive.read(part))
    height = max((int(row) for _, row in cells), default=0)
    width = max(map(_column_number, {column for column, _ in cells}), default=0)
    return height * width


def _column_number(letters: bytes) -> int:
    """A is 1, Z is 26 and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _loaded_rows(book: Any, name: str) -> Iterator[list[Any]]:
    from python_calamine import CellError

    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    for row in sheet.iter_rows(preserve_errors=True) if sheet.start else ():
        yield [cell.value if isinstance(cell, CellError) else cell for cell in row]


def _streamed_rows(content: bytes, name: str) -> Iterator[tuple[Any, ...]]:
    from openpyxl import load_workbook

    # It warns about styles and extensions, which are not used here.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sheet = load_workbook(io.BytesIO(content), read_only=True, data_only=True)[name]
        sheet.reset_dimensions()  # Each row then ends at its own last cell.
        yield from sheet.values


def _filled(rows: Iterable[Iterable[Any]]) -> dict[int, list[Any]]:
    """The rows that hold anything, by number, in the columns that hold anything."""
    by_number = {}
    for number, row in enumerate(rows, 1):
        cells = {
            column: cell
            for column, cell in enumerate(row)
            if cell is not None and (not isinstance(cell, str) or cell.strip())
        }
        if cells:
            by_number[number] = cells
    columns = sorted(set().union(*by_number.values()))
    return {number: [cells.get(column, "") for column in columns] for number, cells in by_number.items()}
