"""report.html: one page that needs nothing else. Jinja escapes all that users wrote."""

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from neuroprct.inference.significance import ALPHA
from neuroprct.report import conclusions, voxelwise_text
from neuroprct.report import wording as w
from neuroprct.report.formatted_table import FormattedTable, as_cell
from neuroprct.report.map_notes import map_notes
from neuroprct.report.methods_text import classifier_text, methods_paragraph, treatment
from neuroprct.report.names import method_folders
from neuroprct.report.outcomes import description_outcome, nothing_passed, selection_outcome
from neuroprct.report.protocols import ReportedMethod, ReportedResults
from neuroprct.report.score_table import N_NAME_COLUMNS, score_table

_TOP_ROWS = 10
_FACTS_IN_WORDS = ("error_bounds", "false_positive_share", "note")
"""`map_notes` tells of these, so the list of a method's facts leaves them out."""


@dataclass(frozen=True)
class SavedFigure:
    """A figure that the page shows.

    Attributes
    ----------
    caption : str
    file : str
        The path of its PNG within the saved folder.
    png : bytes
    """

    caption: str
    file: str
    png: bytes

    @property
    def source(self) -> str:
        """The PNG as a data URL, so that the page holds its own copy."""
        return f"data:image/png;base64,{b64encode(self.png).decode()}"


def render_report(
    results: ReportedResults,
    viewer: dict[str, Any] | None,
    figures: dict[str, SavedFigure],
    by_method: dict[str, list[SavedFigure]],
) -> str:
    """Write the page.

    Parameters
    ----------
    results : Results
    viewer : dict or None
        From `Figures.viewer_data`. None leaves the viewer out.
    figures : dict of SavedFigure
        Those of the whole analysis, by name.
    by_method : dict of list of SavedFigure
        Each method's, in the order in which they are shown.

    Returns
    -------
    str
        HTML.
    """
    record = results.record
    layout = results.space
    folders = method_folders(results.methods)
    tested_pairs = results.comparisons.dropna(subset="p_value")
    return _template().render(
        results=results,
        record=record,
        noun=layout.feature_noun,
        cohort=w.cohort(record, layout),
        size=w.count(layout.n_features, layout.feature_noun),
        headline=conclusions.headline(results),
        answer=conclusions.answer(results),
        found_nothing=conclusions.found_nothing(results),
        scores=_scores(results),
        figures=figures,
        comparisons=FormattedTable.of(_comparisons(tested_pairs)),
        confounds=FormattedTable.of(results.tables.get("confounds", pd.DataFrame())),
        sites=FormattedTable.of(results.tables.get("sites", pd.DataFrame())),
        treatments=[(term, treatment(term)) for term in record.confound_coding],
        methods=[
            _method_section(results, name, folders[name], by_method[name]) for name in _passed_first(results)
        ],
        voxelwise=_voxelwise_section(results),
        viewer=viewer,
        classes=FormattedTable.of(_classes(results)),
        reasons=FormattedTable.of(_reasons(record.left_out)),
        left_out=FormattedTable.of(pd.DataFrame(record.left_out, dtype=object)),
        options={name: as_cell(value) for name, value in record.options.items() if value != []},
        not_tested=conclusions.not_tested(results),
        paragraph=methods_paragraph(results),
    )


@cache
def _template() -> Template:
    pages = Environment(
        loader=PackageLoader("neuroprct.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template("report.html")


def _passed_first(results: ReportedResults) -> list[str]:
    return sorted(results.methods, key=lambda name: nothing_passed(results.methods[name]))


def _scores(results: ReportedResults) -> FormattedTable:
    table = FormattedTable.of(score_table(results.performance, results.main_score))
    # The scores are text by now, and are still aligned as numbers.
    numeric = [position >= N_NAME_COLUMNS for position in range(len(table.titles))]
    return replace(table, numeric=numeric, failed=_failed(results.performance, "p_corrected"))


def _failed(table: pd.DataFrame, p_column: str) -> list[bool]:
    """For each row, whether it was tested and did not pass."""
    return (table[p_column] > ALPHA).tolist() if p_column in table else []


def _comparisons(pairs: pd.DataFrame) -> pd.DataFrame:
    """From the smallest p. Ties go last, as McNemar's continuity correction gives them a p under 1."""
    tied = pairs["only_a_right"] == pairs["only_b_right"]
    pairs = pairs.assign(tied=tied).sort_values(["tied", "p_value"], kind="stable")
    columns = {
        "A": list(map(w.pipeline, pairs["method_a"], pairs["classifier_a"])),
        "B": list(map(w.pipeline, pairs["method_b"], pairs["classifier_b"])),
        "only A right": pairs["only_a_right"],
        "only B right": pairs["only_b_right"],
        "test": pairs["test"],
        "p_value": pairs["p_value"],
    }
    return pd.DataFrame(columns)


def _classes(results: ReportedResults) -> pd.DataFrame:
    """The size of each class, with the positive one first."""
    record = results.record
    negative, positive = record.labels
    n_left_out = Counter(str(row["label"]) for row in record.left_out)
    columns = {
        "class": [f"{negative} (negative)", f"{positive} (positive)"],
        f"{results.space.row_noun}s": record.rows_by_class,
        "units": record.units_by_class,
        "rows left out": [n_left_out[str(label)] for label in record.labels],
    }
    return pd.DataFrame(columns)[::-1]


def _reasons(left_out: list[dict[str, Any]]) -> pd.DataFrame:
    """How many rows of each label were left out for each reason."""
    counts = Counter((row["reason"], "" if row["label"] is None else str(row["label"])) for row in left_out)
    rows = [(reason, label, n) for (reason, label), n in counts.most_common()]
    return pd.DataFrame(rows, columns=["reason", "label", "rows"])


def _voxelwise_section(results: ReportedResults) -> dict[str, Any] | None:
    """What the template shows of the voxelwise test."""
    test = results.voxelwise
    if test is None:
        return None
    agreement = FormattedTable.of(voxelwise_text.agreement(test, results.methods.values()))
    passed = pd.DataFrame()
    if not test.space.has_neighbours:
        passed = test.features[test.passed["max-t"]].sort_values("t", key=abs, ascending=False, kind="stable")
    return {
        "findings": voxelwise_text.findings(test),
        "passed": FormattedTable.of(passed, _TOP_ROWS),
        # The shares are text by now, and are still aligned as numbers.
        "agreement": replace(agreement, numeric=[title != "method" for title in agreement.titles]),
    }


def _method_section(
    results: ReportedResults, name: str, folder: str, figures: list[SavedFigure]
) -> dict[str, Any]:
    """What the template shows of one method."""
    method = results.methods[name]
    description = method.description
    classifiers = results.performance.loc[results.performance["method"] == name, "classifier"].tolist()
    if len(classifiers) == 1:  # a sole classifier may be what selects
        description += f" The classifier was {classifier_text(results, classifiers[0])}."

    if method.clusters is None:
        file = "features.tsv"
        table = _ranked_features(method)
        peaks = []
    else:
        file = "clusters.tsv"
        table = _clusters(method, method.clusters)
        peaks = table[list(method.space.axis_names)].head(_TOP_ROWS).to_numpy().tolist()

    # The stability paths are drawn instead, and the tuning table's status is in its heading.
    own_tables = {title: own for title, own in method.tables.items() if title != "stability_path"}
    if "tuning" in own_tables:
        own_tables["tuning"] = own_tables["tuning"].drop(columns="status")
    return {
        "name": name,
        "description": description,
        "outcome": selection_outcome(method) if method.selects else description_outcome(method),
        "nothing_passed": nothing_passed(method),
        "notes": map_notes(method),
        "figures": figures,
        "file": f"{folder}/{file}",
        "table": replace(FormattedTable.of(table, _TOP_ROWS), failed=_failed(table, "p_value")),
        "places": peaks,
        "tables": {title: FormattedTable.of(own) for title, own in own_tables.items()},
        "facts": {key: as_cell(fact) for key, fact in method.facts.items() if key not in _FACTS_IN_WORDS},
    }


def _ranked_features(method: ReportedMethod) -> pd.DataFrame:
    features = method.features.sort_values("rank")
    of_models = [column for column in features if column.startswith(("weights_", "pattern_"))]
    return features.drop(columns=[*of_models, "rank"]).rename(columns={"stable": "selected"})


def _clusters(method: ReportedMethod, clusters: pd.DataFrame) -> pd.DataFrame:
    if not method.selects:  # its clusters would only divide the whole mask by sign
        clusters = clusters.head(0)
    shown = clusters.drop(columns=["sign", "mean_effect", "regions"], errors="ignore")
    return shown.rename(columns={"n_features": f"{method.space.feature_noun}s", "effect": "peak d"})
