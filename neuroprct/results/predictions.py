"""What saved pipelines say of new rows."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from neuroprct.core.design.main_score import BALANCED_ACCURACY, MainScore
from neuroprct.inputs.listing import listed
from neuroprct.report.input_summary import describe_left_out
from neuroprct.report.score_table import score_table
from neuroprct.report.summary import aligned
from neuroprct.report.terminal import printable
from neuroprct.report.wording import count
from neuroprct.results.archive import write_run
from neuroprct.results.destination import staged
from neuroprct.results.tsv import write_tsv
from neuroprct.results.versions import FORMAT_VERSION, installed_versions

_ADVICE = {"same data": "", "same id": " If these are other people under reused ids, add --new-participants."}
"""By the way in which a row was found to be in the training data."""


@dataclass(repr=False)
class Predictions:
    """What `predict` returns.

    Attributes
    ----------
    predictions : DataFrame
        As predictions.tsv. `truth` is empty for the rows that are not scored.
    performance : DataFrame or None
        A row of scores for each pipeline; None if no row could be scored.
    rows : DataFrame
        For each `row`: its `table_row`, `group` and `image`, and whether it was `in_training` and `scored`.
    record : dict
        The model's folder, the files read, the rows left out, and notes.
    input_paths : list of Path
        The model's folder and the files that were read, which `save` never replaces.
    """

    predictions: pd.DataFrame
    performance: pd.DataFrame | None
    rows: pd.DataFrame
    record: dict[str, Any]

    def __post_init__(self) -> None:
        paths = [self.record["model"], *(file["path"] for file in self.record["files"])]
        self.input_paths = [Path(path).expanduser().absolute() for path in paths if path is not None]

    def __repr__(self) -> str:
        return f"<Predictions for {count(len(self.rows), 'row')}: {self.rows['scored'].sum()} scored>"

    @property
    def main_score(self) -> MainScore:
        """The score that is reported first, with its chance level."""
        return BALANCED_ACCURACY

    @property
    def in_training(self) -> list[Any]:
        """The participants who were in the training data, and so are not scored."""
        return self.rows.loc[self.rows["in_training"] != "", "group"].unique().tolist()

    def exclusions(self) -> str:
        """Who was left out or not scored, and why."""
        lines = [describe_left_out(self.record["left_out"])]
        for how, advice in _ADVICE.items():
            rows = self.rows[self.rows["in_training"] == how]
            if rows.empty:
                continue
            if self.record["has_ids"]:
                names = list(rows["group"].unique())
            else:
                names = [f"row {number}" for number in rows["table_row"]]
            lines.append(
                f"In the training data ({how}), so predicted too favourably and not scored: "
                f"{listed(names, 20)}.{advice}"
            )
        return "\n".join(filter(None, lines))

    def summary(self) -> str:
        """The scores, or else the counts of predicted labels, as text for a terminal."""
        if self.performance is None:
            by_pipeline = self.predictions.groupby(["method", "classifier"], sort=False)["predicted"]
            table = by_pipeline.value_counts().unstack(fill_value=0).reset_index(allow_duplicates=True)
        else:
            table = score_table(self.performance, self.main_score)
        opening = f"Rows predicted: {len(self.rows)}. Scored: {self.rows['scored'].sum()}."
        notes = [f"Note: {note}" for note in self.record["notes"]]
        lines = [opening, self.exclusions(), *notes]
        text = "\n".join(line for line in lines if line)
        return printable(f"{text}\n\n{aligned(table)}")

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write the folder that `neuroprct predict` writes, whole or not at all.

        Parameters
        ----------
        folder : path
        overwrite : bool
            Whether to replace earlier predictions there. Files that were added to them are kept.

        Returns
        -------
        Path
            The folder.
        """
        run = {"format_version": FORMAT_VERSION, "versions": installed_versions(), **self.record}
        run["in_training"] = self.in_training
        with staged(folder, overwrite, kind="predictions", inputs=self.input_paths) as new:
            for name in ("predictions", "performance", "rows"):
                if (table := getattr(self, name)) is not None:
                    write_tsv(table, new / f"{name}.tsv")
            write_run(new, run)
        return Path(folder).expanduser()
