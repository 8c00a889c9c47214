"""Who is in a study, settled before any image is read; and the step from there to a Study."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from neuroprct.core.errors import refuse
from neuroprct.core.run import Run
from neuroprct.inputs.dataset import Dataset, check_files, load_dataset
from neuroprct.inputs.images.recipe import Recipe
from neuroprct.inputs.listing import listed
from neuroprct.inputs.study import ConfoundTerm, Study, StudyRecord
from neuroprct.inputs.tables.ids import read_ids
from neuroprct.inputs.tables.labels import choose_labels, has_label, why_unlabelled
from neuroprct.inputs.tables.table import Table

DesignCheck = Callable[[np.ndarray, np.ndarray | None, np.ndarray | None], list[str]]
"""Given y, groups and sites, says what is wrong with the design."""

_TELLING_VALUES = 20
"""Rows with fewer distinct values, such as counts or lesions, can be alike by chance."""


@dataclass
class Roster:
    """Arrays by row of the table, except `confounds`, which has the kept rows only.

    `reasons` says why a row is left out, "" if it is kept. `data` has the rows marked in `in_data`.
    """

    table: Table
    reasons: np.ndarray
    written_labels: np.ndarray | None = None
    labels: tuple[str, str] | None = None
    ids: dict[str, np.ndarray] = field(default_factory=dict)
    names: np.ndarray | None = None
    terms: list[ConfoundTerm] = field(default_factory=list)
    confounds: np.ndarray | None = None
    data: Any = None
    in_data: np.ndarray | slice = field(default_factory=lambda: slice(None))

    @property
    def keep(self) -> np.ndarray:
        return self.reasons == ""

    @property
    def needed(self) -> np.ndarray:
        """The kept rows, and those that they are standardised with."""
        within = self.ids.get("standardize_within")
        return self.keep if within is None else np.isin(within, within[self.keep])

    def read_labels(self, column: int, positive: str | None, negative: str | None) -> None:
        """Settle the two labels, and leave out the rows that have neither."""
        cells = self.written_labels = self.table.cells[:, column]
        with self.table.checking():
            self.labels = choose_labels(self.table, column, self.keep, positive, negative)
        self.reasons = np.where(self.keep, why_unlabelled(cells, self.labels), self.reasons)

    def read_ids(self, role: str, name: str | None) -> None:
        """Read the column of "groups", "cv" or "standardize_within", if one is named."""
        if name is not None:
            with self.table.checking():
                self.ids[role] = read_ids(self.table, self.table.find(name, role), self.keep)

    def of_kept(self, role: str) -> np.ndarray | None:
        return self.ids[role][self.keep] if role in self.ids else None

    def of_data(self, role: str) -> np.ndarray | None:
        return self.ids[role][self.in_data] if role in self.ids else None

    def participants(self) -> list[str] | None:
        """Who each kept row is, as far as is known."""
        names = self.ids.get("groups", self.names)
        return None if names is None else names[self.keep].tolist()

    def left_out(self) -> list[dict[str, Any]]:
        names, labels = self.ids.get("groups", self.names), self.written_labels
        return [
            {
                "row": int(self.table.rows[row]),
                "id": "" if names is None else str(names[row]),
                "label": "" if labels is None else str(labels[row]),
                "reason": str(self.reasons[row]),
            }
            for row in np.flatnonzero(~self.keep)
        ]

    def problems(self) -> list[str]:
        """All that is wrong with the table and with its files' headers."""
        if self.data is not None:
            keep = self.needed[self.in_data]
            if self.table.path and isinstance(self.data, list):
                keep = keep & np.array([bool(path) for path in self.data], dtype=bool)
            if keep.any():
                with self.table.checking():
                    refuse(check_files(self.data, keep, self.of_data("groups")))
        return list(dict.fromkeys(self.table.problems))

    def files(self) -> list[dict[str, str]]:
        table = self.table
        return [{"path": str(table.path), "sha256": table.sha256}] if table.path else []


def assemble(
    roster: Roster, check: DesignCheck | None, run: Run, given: dict[str, Any], loading: dict[str, Any]
) -> Study:
    """Check everything, then read the data. `given` and `loading` are the options, for the record."""
    groups, sites = roster.of_kept("groups"), roster.of_kept("cv")
    if roster.labels and roster.written_labels is not None:
        y = has_label(roster.written_labels[roster.keep], roster.labels[1])
        roster.table.problems += _standardised_apart(roster, y) + (check(y, groups, sites) if check else [])
    if problems := roster.problems():
        refuse(problems + Recipe.read(**loading).problems)
    assert roster.labels is not None
    dataset = load_dataset(
        roster.data,
        keep=roster.keep[roster.in_data],
        units=roster.of_data("groups"),
        standardize_within=roster.of_data("standardize_within"),
        run=run,
        **loading,
    )
    if dataset.space.source is None:  # images were compared as they were read
        refuse(_copied_rows(roster, dataset))
        dataset.notes += _labels_in_disguise(dataset, y)
    if dataset.row_names is None and roster.names is not None:
        dataset = replace(dataset, row_names=roster.names[roster.keep].tolist())
    units = np.arange(len(y)) if groups is None else groups
    negatives, positives = set(units[~y]), set(units[y])
    record = StudyRecord(
        labels=roster.labels,
        n_rows=len(y),
        n_units=len(negatives | positives),
        rows_by_class=(int((~y).sum()), int(y.sum())),
        units_by_class=(len(negatives), len(positives)),
        n_paired_units=len(negatives & positives),
        group_ids=None if groups is None else groups.tolist(),
        participant_ids=roster.participants(),
        row_names=dataset.row_names,
        row_digests=dataset.row_digests,
        confound_coding=roster.terms,
        left_out=roster.left_out(),
        files=roster.files() + dataset.files,
        notes=roster.table.notes + dataset.notes,
        facts=dataset.facts,
        options={name: _for_json(value) for name, value in (given | loading).items() if value is not None},
    )
    return Study(dataset, y, groups, sites, roster.confounds, record)


def _standardised_apart(roster: Roster, y: np.ndarray) -> list[str]:
    """Z-scoring each class by itself uses the labels, and gives both a mean of zero."""
    keys = roster.of_kept("standardize_within")
    if keys is None or set(keys[y]) & set(keys[~y]):
        return []
    if len(set(keys)) > 2 and (roster.needed != roster.keep).any():
        return []  # rows that are left out, such as rest, give each set a baseline
    return [
        f"{roster.table.option('standardize_within')} would z-score the two classes apart, which "
        "erases their difference. Choose a column whose values each hold both classes, or leave it out."
    ]


def _copied_rows(roster: Roster, dataset: Dataset) -> list[str]:
    """Rows of features that several units share."""
    copies, groups = defaultdict(list), roster.of_kept("groups")
    for row, digest in enumerate(dataset.row_digests):
        copies[digest].append(row)
    shared = [
        roster.table.at(np.flatnonzero(roster.keep)[rows])
        for rows in copies.values()
        if len(set(rows if groups is None else groups[rows])) > 1
        and len(np.unique(dataset.matrix[rows[0]])) >= _TELLING_VALUES
    ]
    if not shared:
        return []
    return [
        f"The features are identical in {'; in '.join(shared[:5])}{' and more' * (len(shared) > 5)}, so one "
        "sample would be in training and test at once. Leave out the copies, or give them one id in "
        f"{roster.table.option('groups')}."
    ]


def _labels_in_disguise(dataset: Dataset, y: np.ndarray) -> list[str]:
    """Named features that take one value in each class. A true marker can, so this is only a note."""
    names, matrix = dataset.space.feature_names, dataset.matrix
    if names is None:
        return []
    first = matrix[[y.argmin(), y.argmax()]]
    columns = np.flatnonzero(first[0] != first[1])
    for row, label in enumerate(y.astype(int)):
        columns = columns[matrix[row, columns] == first[label, columns]]
    return [
        f"These features take one value in each class: {listed(names[column] for column in columns)}. "
        "If they are the labels under another name, every score is void: leave them out of the features."
    ] * bool(columns.size)


def _for_json(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Sequence):
        return [_for_json(item) for item in value]
    return f"({type(value).__name__} in memory)"
