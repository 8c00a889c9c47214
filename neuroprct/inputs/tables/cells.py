"""What the text in a cell means: the same value, a missing value, or a number."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

MISSING = frozenset(["", "n/a", "na", "n.a.", "nan", "-nan", "<na>", "#n/a", "none", "null", ".", "?"]) | {
    "-",
    "--",
    "\u2013",
    "\u2014",
}
_MISSING_AS_NAN = dict.fromkeys([*MISSING, *map(str.upper, MISSING)], "nan")

EITHER_MARK = ".,"
"""In place of a decimal mark: 1.234 and 1,234 are both fractions."""
DISPUTED_MARK = "?"
"""In place of a decimal mark: 1,234 is a fraction, and 1.234 cannot be read."""
_TELLING_VALUES = 8

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([., '\u2019])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")
# A mark can only be a decimal one if it could not be setting thousands apart.
_SURE_MARK = re.compile(
    r"^[-+\u2212]?(?![1-9]\d{0,2}[.,]\d{3}$)(?:\d*|\d{1,3}(?:\.\d{3})+(?=,)|\d{1,3}(?:,\d{3})+(?=\.))"
    r"([.,])\d+(?:[eE][-+]?\d+)?$",
    re.MULTILINE,
)
# A mark that comes twice, as in 1.456.789, can only be setting thousands apart.
_SURE_THOUSANDS = re.compile(r"^[-+\u2212]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})+$", re.MULTILINE)
_GROUPED_FRACTION = re.compile(r"\d(?:\.\d{3},|,\d{3}\.)\d")
_EITHER_WAY_MARK = re.compile(r"^[-+\u2212]?[1-9]\d{0,2}([.,])\d{3}$", re.MULTILINE)
_FORMULA_ERROR = re.compile(r"#[^\s#]+[!?]|Err:5\d\d")
_DECIMAL = re.compile(r"-?\d+(\.\d+|,\d\d?)")


def as_text(value: Any) -> str:
    """A workbook's or Python's value, as it would be typed."""
    if isinstance(value, (float, np.floating)):
        return repr(float(value)).removesuffix(".0") if value == value else ""
    if isinstance(value, (str, int)):
        return str(value).strip()
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return "" if pd.isna(value) is True else str(value)


def fold(text: str) -> str:
    """The form in which names and ids are compared: letter case and stray spaces do not count."""
    if not text.isascii():
        text = re.sub("[\u200b-\u200f\ufeff]", "", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")
    return " ".join(text.casefold().split())


def value_key(text: str) -> str:
    """The form in which labels and categories are compared: 1 is also 1.0 and 1,0, but not 01."""
    text = fold(text)
    if _DECIMAL.fullmatch(text):
        return text.replace(",", ".").rstrip("0").rstrip(".")
    return text


def by_value(function: Callable[[str], Any], cells: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """A function of each cell, worked out once for each distinct text."""
    texts = cells.tolist()
    results = {text: function(text) for text in set(texts)}
    return np.array([results[text] for text in texts], dtype)


def is_missing(cells: np.ndarray, but: Sequence[str] = ()) -> np.ndarray:
    missing = MISSING.difference(but)
    return by_value(lambda cell: fold(cell) in missing, cells, bool)


def is_formula_error(cells: np.ndarray) -> np.ndarray:
    """Cells such as #REF! or #DIV/0!, which a spreadsheet shows in place of a value."""
    return by_value(lambda cell: bool(_FORMULA_ERROR.fullmatch(cell)), cells, bool)


def has_value(cells: np.ndarray, value: str, key: Callable[[str], str] = value_key) -> np.ndarray:
    wanted = key(value)
    return by_value(lambda cell: key(cell) == wanted, cells, bool)


def one_spelling(cells: np.ndarray, key: Callable[[str], str] = fold) -> np.ndarray:
    """Write each value in its commonest spelling, whatever the order of the rows."""
    commonest: dict[str, str] = {}
    counts = Counter(sorted(cells.tolist())).most_common()
    spelling = {cell: commonest.setdefault(key(cell), cell) for cell, _ in counts}
    return np.array([spelling[cell] for cell in cells.tolist()], str)


def marks_shown(text: str) -> Counter[str]:
    """How many lines show each mark to be the decimal one, as 0,5 and 1.456.789 do for the comma."""
    if "." not in text and "," not in text:
        return Counter()
    marks = Counter(_SURE_MARK.findall(text))
    marks.update("," if mark == "." else "." for mark in _SURE_THOUSANDS.findall(text))
    return marks


def decimal_mark(cells: Iterable[str]) -> str:
    """The decimal mark that most of these cells show, or "" if they do not tell."""
    text = "\n".join(cells)
    marks = marks_shown(text)
    if not marks:
        return ""
    mark = max(".,", key=lambda mark: marks[mark])
    # A stray 2,5 must not turn many cells like 2.513 into thousands, unless a cell shows grouping for sure.
    as_thousands = sum(other != mark for other in _EITHER_WAY_MARK.findall(text))
    if as_thousands > 3 * marks[mark] and not (
        _SURE_THOUSANDS.search(text) or _GROUPED_FRACTION.search(text)
    ):
        return ""
    return mark


def table_mark(cells: np.ndarray, semicolons: bool) -> str:
    """The decimal mark for columns that show none themselves.

    Any column may hold notes such as "1,2" or "7.1", so only columns of measurements count: those that hold
    nothing but numbers, of which many different ones show the mark.
    """
    possible = marks_shown("\n".join(cells.flat)).keys()
    shown: set[str] = set()
    for column in cells.T:
        if shown == possible:
            break
        values = np.array(list(set(column.tolist())), dtype=object)
        marks = marks_shown("\n".join(values))
        telling = {mark for mark, count in marks.items() if count >= _TELLING_VALUES}
        if telling - shown and is_missing(values[np.isnan(to_numbers(values))]).all():
            shown |= telling
    if shown == {"."}:
        return "."
    if shown == {","}:
        return decimal_mark(cells.flat) or DISPUTED_MARK
    return EITHER_MARK if semicolons else ""


def reads_either_way(cell: str) -> bool:
    """Whether a cell's one mark could be a decimal mark or a thousands separator, as in 1,234."""
    return bool(_EITHER_WAY.fullmatch(fold(cell)))


def sure_point(text: str) -> str:
    """Text whose point is known to be decimal, in a form that no column can take for thousands."""
    return f"{text}0" if "." in text and _EITHER_WAY.fullmatch(text) else text


def to_number(cell: str, mark: str = ".") -> float:
    """The cell's value, or NaN. `mark` settles 1,234 and 1.234; without one, 1,234 is not read."""
    if cell[:1].isalpha():
        return np.nan
    text = fold(cell)
    if _EITHER_WAY.fullmatch(text):
        if (not mark and "," in text) or (mark == DISPUTED_MARK and "." in text):
            return np.nan
        if mark in (".", ","):
            text = text.replace("." if mark == "," else ",", "")
    elif grouped := _GROUPED.fullmatch(text):
        text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    text = text.replace(",", ".")
    number = float(text) if _PLAIN.fullmatch(text) else np.nan
    return number if math.isfinite(number) else np.nan


def to_numbers(cells: np.ndarray, mark: str = ".") -> np.ndarray:
    """The values of one column or several, NaN where there is none. A column's own mark outranks `mark`."""
    if (values := _plain_numbers(cells.ravel().tolist(), mark)) is not None:
        return values.reshape(cells.shape)
    if cells.ndim == 2:
        return np.column_stack([to_numbers(column, mark) for column in cells.T])
    mark = decimal_mark(cells) or mark
    return by_value(lambda cell: to_number(cell, mark), cells, float)


def _plain_numbers(cells: list[str], mark: str) -> np.ndarray | None:
    """The values of cells that `float` reads as `to_number` would, many times faster; else None."""
    text = "".join(cells)
    if "_" in text or (mark in (",", DISPUTED_MARK) and "." in text):
        return None
    if mark == ",":
        cells = [cell.replace(",", ".") for cell in cells]
    for texts in (cells, map(_MISSING_AS_NAN.get, cells, cells)):
        with suppress(ValueError):
            values = np.fromiter(map(float, texts), float, len(cells))
            return None if np.isinf(values).any() else values
    return None
