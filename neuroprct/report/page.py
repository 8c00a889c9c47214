"""report.html: one page that needs nothing else. Jinja escapes all that users wrote."""

from __future__ import annotations

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from neuroprct.report import conclusions
from neuroprct.report import wording as w
from neuroprct.report.map_notes import map_notes
from neuroprct.report.methods_text import classifier_text, methods_paragraph, treatment
from neuroprct.report.names import method_folders
from neuroprct.report.report_table import Table, cell
from neuroprct.report.score_table import score_table

if TYPE_CHECKING:
    from neuroprct.report.protocols import ReportedResults

_TOP_ROWS = 10
_FACTS_IN_WORDS = ("error_bounds", "false_positive_share", "note")


@dataclass(frozen=True)
class Picture:
    """A saved figure."""

    caption: str
    file: str
    png: bytes

    @property
    def source(self) -> str:
        return f"data:image/png;base64,{b64encode(self.png).decode()}"


@cache
def report_template() -> Template:
    pages = Environment(
        loader=PackageLoader("neuroprct.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template("report.html")


def render_report(
    results: ReportedResults,
    viewer: dict[str, Any] | None,
    figures: dict[str, Picture],
    by_method: dict[str, list[Picture]],
) -> str:
    record, folders = results.record, method_folders(results.methods)
    scores = Table.of(score_table(results.performance))
    scores.numeric[2:] = [True] * len(scores.numeric[2:])
    return report_template().render(
        results=results,
        record=record,
        noun=w.feature_noun(results.space),
        cohort=w.cohort(record, results.space),
        size=w.count(results.space.n_features, w.feature_noun(results.space)),
        headline=conclusions.headline(results),
        answer=conclusions.answer(results),
        scores=scores,
        figures=figures,
        comparisons=Table.of(_comparisons(results.comparisons.dropna(subset="p_value"))),
        confounds=Table.of(results.tables.get("confounds", pd.DataFrame())),
        treatments=[(term, treatment(term)) for term in record.confound_coding],
        methods=[_method(results, name, folders[name], by_method[name]) for name in results.methods],
        viewer=viewer,
        classes=Table.of(_classes(results)),
        reasons=Table.of(_reasons(record.left_out)),
        left_out=Table.of(pd.DataFrame(record.left_out, dtype=object)),
        options={name: cell("", value) for name, value in record.options.items() if value != []},
        not_tested=conclusions.not_tested(results),
        paragraph=methods_paragraph(results),
    )


def _comparisons(pairs: pd.DataFrame) -> pd.DataFrame:
    """From the smallest p. Ties go last, as McNemar's continuity correction gives them a p under 1."""
    if pairs.empty:
        return pairs
    tied = pairs["only_a_right"] == pairs["only_b_right"]
    pairs = pairs.assign(tied=tied).sort_values(["tied", "p_value"], kind="stable")
    names = {
        side: list(map(w.pipeline, pairs[f"method_{side.lower()}"], pairs[f"classifier_{side.lower()}"]))
        for side in "AB"
    }
    shown = pairs[["only_a_right", "only_b_right", "test", "p_value"]]
    shown = shown.rename(columns={"only_a_right": "only A right", "only_b_right": "only B right"})
    return pd.concat([pd.DataFrame(names, pairs.index), shown], axis=1)


def _classes(results: ReportedResults) -> pd.DataFrame:
    record = results.record
    dropped = Counter(str(row["label"]) for row in record.left_out)
    classes = {
        "class": [
            f"{label} ({role})" for label, role in zip(record.labels, ("negative", "positive"), strict=True)
        ],
        f"{results.space.row_noun}s": record.rows_by_class,
        "units": record.units_by_class,
        "rows left out": [dropped[str(label)] for label in record.labels],
    }
    return pd.DataFrame(classes)[::-1]


def _reasons(left_out: list[dict[str, Any]]) -> pd.DataFrame:
    counts = Counter((row["reason"], "" if row["label"] is None else str(row["label"])) for row in left_out)
    return pd.DataFrame([(*key, n) for key, n in counts.most_common()], columns=["reason", "label", "rows"])


def _method(results: ReportedResults, name: str, folder: str, figures: list[Picture]) -> dict[str, Any]:
    method, places = results.methods[name], []
    description = method.description
    classifiers = results.performance.loc[results.performance["method"] == name, "classifier"].tolist()
    if len(classifiers) == 1:  # a sole classifier may be what selects
        description += f" The classifier was {classifier_text(results, classifiers[0])}."
    if method.clusters is None:
        features = method.features.sort_values("rank").rename(columns={"stable": "selected"})
        models = [name for name in features if name.startswith(("weights_", "pattern_"))]
        file, table = "features.tsv", Table.of(features.drop(columns=[*models, "rank"]), _TOP_ROWS)
    else:
        clusters = method.clusters.head(len(method.clusters) * method.selects)
        places = clusters[list(method.space.axis_names)].head(_TOP_ROWS).to_numpy().tolist()
        clusters = clusters.drop(columns=["sign", "mean_effect", "regions"], errors="ignore")
        titles = {"n_features": f"{w.feature_noun(method.space)}s", "effect": "peak d"}
        file, table = "clusters.tsv", Table.of(clusters.rename(columns=titles), _TOP_ROWS)
    return {
        "name": method.name,
        "description": description,
        "notes": map_notes(method),
        "figures": figures,
        "file": f"{folder}/{file}",
        "table": table,
        "places": places,
        "tables": {
            name: Table.of(own.drop(columns="status") if name == "tuning" else own)
            for name, own in method.tables.items()
            if name != "stability_path"
        },
        "facts": {name: cell("", fact) for name, fact in method.facts.items() if name not in _FACTS_IN_WORDS},
    }
