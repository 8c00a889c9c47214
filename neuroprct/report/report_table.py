"""Tables and values as the report writes them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from neuroprct.report import wording as w

_MOST_ROWS = 200
_FORMATS: dict[str, Callable[[float], str]] = {
    "p_value": w.p_value,
    **dict.fromkeys(("weight_ratio", "sign_consistency"), w.decimal),
    **dict.fromkeys(("volume_mm3", "n_features"), w.number),
    **dict.fromkeys("xyz", lambda place: f"{round(place, 1) + 0:g}"),
    **dict.fromkeys(("accuracy", "balanced_accuracy", "sensitivity", "specificity"), w.percent),
    **dict.fromkeys(("effect", "paired_effect", "peak d", "perc", "r", "r_within_class"), w.decimal),
}
_TITLES = {"p_value": "p", "volume_mm3": "volume (mm³)", "sub_peaks": "sub-peaks", "n_features": "features"}


@dataclass(frozen=True)
class Table:
    """Cells as text, with how many rows the whole table has."""

    titles: list[str]
    rows: list[tuple[str, ...]]
    numeric: list[bool]
    total: int

    @classmethod
    def of(cls, frame: pd.DataFrame, limit: int = _MOST_ROWS) -> Table:
        columns = [[cell(str(name), value) for value in values] for name, values in frame.head(limit).items()]
        titles = [_TITLES.get(str(name), str(name).replace("_", " ")) for name in frame]
        numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]
        return cls(titles, list(zip(*columns, strict=True)), numeric, len(frame))


def cell(column: str, value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name} {cell('', item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(cell(column, item) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        exact = float(f"{value:g}") == value and not value.is_integer()  # such as a setting
        return _FORMATS.get(column, str if exact else w.number)(value)
    if isinstance(value, int) and column not in ("row", "id", "label", "feature"):
        return f"{value:,}"
    return "" if value is None else str(value)
