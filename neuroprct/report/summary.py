"""The results as text for a terminal."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

from neuroprct.report import conclusions
from neuroprct.report import wording as w
from neuroprct.report.score_table import score_table
from neuroprct.report.terminal import printable

if TYPE_CHECKING:
    import pandas as pd

    from neuroprct.report.protocols import ReportedResults

_WIDTH = 100


def summarise(results: ReportedResults) -> str:
    record, space = results.record, results.space
    features = w.count(space.n_features, w.feature_noun(space))
    opening = f"{w.cohort(record, space)}, {features}, {w.count(results.settings['n_folds'], 'fold')}."
    notes = [f"{name}: {m.facts['note']}" for name, m in results.methods.items() if m.facts.get("note")]
    points = [_wrap(point) for point in (*conclusions.answer(results), *notes)]
    return printable("\n\n".join([_wrap(opening), aligned(score_table(results.performance)), *points]))


def _wrap(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False)


def aligned(table: pd.DataFrame) -> str:
    """A table of pipelines as text. Titles take two lines, so that the usual one fits the terminal."""
    columns = []
    for position, (title, cells) in enumerate(table.items()):
        lines = [*str(title).rpartition(" ")[::2], *(w.shorten(cell, 30) for cell in cells)]
        align = str.ljust if position < 2 else str.rjust
        columns.append([align(line, max(map(len, lines))) for line in lines])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)).lstrip("\n")
