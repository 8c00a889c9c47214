"""Who is in a study, settled before any image is read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuroprct.inputs.kinds import file_names
from neuroprct.inputs.loading import check_files
from neuroprct.inputs.study import ConfoundTerm
from neuroprct.inputs.tables.ids import ask_for_groups, read_ids, subject_in_several
from neuroprct.inputs.tables.labels import choose_labels, why_unlabelled
from neuroprct.inputs.tables.table import Table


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

    def check_independent(self) -> None:
        """For rows without groups: ask if their names, or their files', show a participant twice."""
        files = file_names(self.data, self.keep[self.in_data])
        names = [] if self.names is None else self.names[self.keep]
        if subject := subject_in_several(files) or subject_in_several(names):
            self.table.problems.append(ask_for_groups(self.table, f"Several rows are named {subject}."))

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
        """All that is wrong with the table and, if anything is, with its files too, which go unread then."""
        if self.table.problems and self.data is not None:
            keep = self.needed[self.in_data]
            if self.table.path and isinstance(self.data, list):
                keep = keep & np.array([bool(path) for path in self.data], dtype=bool)
            if keep.any():
                self.table.problems += check_files(self.data, keep, self.of_data("groups"))
        return list(dict.fromkeys(self.table.problems))

    def files(self) -> list[dict[str, str]]:
        table = self.table
        return [{"path": str(table.path), "sha256": table.sha256}] if table.path else []
