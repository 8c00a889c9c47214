"""The results of an analysis, in memory."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from neuroprct.report.summary import summarise
from neuroprct.results.archive import installed_versions, read_archive
from neuroprct.results.method_result import MethodResult
from neuroprct.results.significance import with_corrected_p

if TYPE_CHECKING:
    from neuroprct.inputs.space import Space
    from neuroprct.inputs.study import StudyRecord
    from neuroprct.validation.findings import Findings


class Results:
    """Scores, predictions and maps. `results[name]` is one method's part; iterating gives the names.

    Attributes
    ----------
    predictions, comparisons : DataFrames, as predictions.tsv and comparisons.tsv.
    tables : "confounds" and "permutations", where the analysis had them.
    settings : the seed, the folds and the classifiers.
    space, record : where the features live, and who was analysed.
    input_paths : the files that were read, which `save` never replaces.
    """

    def __init__(self, findings: Findings, space: Space, record: StudyRecord) -> None:
        self.findings, self.space, self.record = findings, space, record
        self.input_paths = [Path(file["path"]).absolute() for file in record.files]
        self.predictions, self.comparisons = findings.predictions, findings.comparisons
        self.tables, self.settings = findings.tables, findings.settings
        self.methods = {name: MethodResult(name, findings, space, record.labels) for name in findings.methods}

    @cached_property
    def performance(self) -> pd.DataFrame:
        """As performance.tsv: a row for each pipeline."""
        return with_corrected_p(self.findings)

    @cached_property
    def versions(self) -> dict[str, str]:
        """Of the software that ran the analysis."""
        return installed_versions()

    def __getitem__(self, name: str) -> MethodResult:
        if name not in self.methods:
            raise KeyError(f"These results hold no method {name!r}. They hold: {', '.join(self.methods)}.")
        return self.methods[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.methods)

    def __len__(self) -> int:
        return len(self.methods)

    def __repr__(self) -> str:
        return (
            f"<Results of {', '.join(self.methods)}: {self.record.n_rows} rows x {self.space.n_features:,}>"
        )

    def summary(self) -> str:
        """The scores and what they mean, as text for a terminal."""
        return summarise(self)

    def save(
        self, folder: str | os.PathLike[str], overwrite: bool = False, *, n_jobs: int | None = None
    ) -> Path:
        """Write the folder that the command writes, whole or not at all, and return its path.

        `overwrite` replaces earlier results there, and keeps any files that were added to them.
        """
        from neuroprct.results.saving import save_results

        return save_results(self, folder, overwrite, n_jobs)


def load_results(folder: str | os.PathLike[str]) -> Results:
    """Read a folder that `Results.save` or the command wrote. Nothing in it is run as code."""
    findings, space, record, versions = read_archive(Path(folder).expanduser())
    results = Results(findings, space, record)
    results.versions = versions
    return results
