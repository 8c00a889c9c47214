"""What the text in a cell means: the same value, a missing value, or a number."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

MISSING = frozenset(
    ["", "n/a", "na", "n.a.", "nan", "<na>", "#n/a", "none", "null", ".", "?", "-", "--", "\u2013", "\u2014"]
)

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([., '\u2019])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?")
# A mark can only be a decimal one if it could not be setting thousands apart.
_SURE_MARK = re.compile(
    r"^[-+\u2212]?(?![1-9]\d{0,2}[.,]\d{3}$)(?:\d*|\d{1,3}(?:\.\d{3})+(?=,)|\d{1,3}(?:,\d{3})+(?=\.))"
    r"([.,])\d+(?:[eE][-+]?\d+)?$",
    re.MULTILINE,
)


def as_text(value: Any) -> str:
    """A workbook's or Python's value, as it would be typed."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return str(value).strip()
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating):
        return repr(float(value)).removesuffix(".0")
    return str(value)


def fold(text: str) -> str:
    """The form in which names and ids are compared: letter case and stray spaces do not count."""
    if not text.isascii():
        text = re.sub("[\u200b-\u200f\ufeff]", "", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")
    return " ".join(text.casefold().split())


def value_key(text: str) -> str:
    """The form in which labels and categories are compared: 1 is also 1.0 and 1,0, but not 01."""
    text = fold(text)
    if re.fullmatch(r"-?\d+(\.\d+|,\d\d?)", text):
        return text.replace(",", ".").rstrip("0").rstrip(".")
    return text


def is_missing(cells: Iterable[str], but: Sequence[str] = ()) -> np.ndarray:
    missing = MISSING.difference(but)
    return np.array([fold(cell) in missing for cell in cells], dtype=bool)


def one_spelling(cells: Iterable[str], key: Callable[[str], str] = fold) -> np.ndarray:
    """Write each value in its commonest spelling, whatever the order of the rows."""
    cells = list(cells)
    counts = Counter(cells)
    spelling: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        spelling.setdefault(key(cell), cell)
    return np.array([spelling[key(cell)] for cell in cells], dtype=str)


def decimal_mark(cells: Iterable[str]) -> str:
    """The decimal mark that most of these cells show, or "" if none of them tells."""
    marks = Counter(_SURE_MARK.findall("\n".join(cells)))
    return max(".,", key=lambda mark: marks[mark]) if marks else ""


def sure_point(text: str) -> str:
    """Text whose point is known to be decimal, in a form that no column can take for thousands."""
    return f"{text}0" if "." in text and _EITHER_WAY.fullmatch(text) else text


def to_number(cell: str, mark: str = ".") -> float:
    """The cell's value, or NaN. `mark` settles 1,234 and 1.234; without one, 1,234 is not read."""
    text = fold(cell)
    if _EITHER_WAY.fullmatch(text):
        if not mark and "," in text:
            return np.nan
        text = text.replace("." if mark == "," else ",", "")
    elif grouped := _GROUPED.fullmatch(text):
        text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    text = text.replace(",", ".")
    number = float(text) if _PLAIN.fullmatch(text) else np.nan
    return number if np.isfinite(number) else np.nan


def to_numbers(column: np.ndarray, mark: str = ".") -> np.ndarray:
    """A column's values, NaN where there is none. Its own decimal mark outranks the table's."""
    mark = decimal_mark(column) or mark
    return np.array([to_number(cell, mark) for cell in column], dtype=np.float64)
