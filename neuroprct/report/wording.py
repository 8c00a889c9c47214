"""Numbers and names as the terminal, the figures and the report all write them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neuroprct.inputs.study import StudyRecord
    from neuroprct.layouts import Layout

MISSING = "-"


def percent(share: float) -> str:
    return MISSING if math.isnan(share) else f"{share:.1%}"


def decimal(value: float) -> str:
    return MISSING if math.isnan(value) else f"{value:z.2f}"


def number(value: float) -> str:
    return MISSING if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def p_value(p: float) -> str:
    """Three decimals; a fourth figure wherever rounding would hide which side of 0.05 it is on."""
    if math.isnan(p):
        return MISSING
    return f"{p:.2g}" if p < 0.0005 else f"{p:.5f}" if 0.0495 <= p < 0.05 else f"{p:.3f}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listing(items: Iterable[Any]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def shorten(text: Any, width: int) -> str:
    text = " ".join(str(text).split())
    return text if len(text) <= width else text[: width - 1] + "…"


def pipeline(method: str, classifier: str) -> str:
    return method if method == classifier else f"{method} + {classifier}"


def feature_noun(space: Layout) -> str:
    return space.feature_noun


def unit_noun(record: StudyRecord) -> str:
    """What the rows were grouped by, where the column's name tells."""
    column = str(record.options.get("groups")).lower().removesuffix("_id")
    if column in ("participant", "subject", "person"):
        return "participant"
    return column if column in ("run", "session") else "unit"


def cohort(record: StudyRecord, space: Layout) -> str:
    """Such as "118 images (heat: 59; warmth: 59) from 59 participants"."""
    (negative, positive), (n_negative, n_positive) = record.labels, record.rows_by_class
    rows = f"{count(record.n_rows, space.row_noun)} ({positive}: {n_positive:,}; {negative}: {n_negative:,})"
    if record.n_units == record.n_rows:
        return rows
    return f"{rows} from {count(record.n_units, unit_noun(record))}"
