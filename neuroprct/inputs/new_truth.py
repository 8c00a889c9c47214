"""What is known of the target in rows to predict."""

from __future__ import annotations

from typing import Any

import numpy as np

from neuroprct.inputs.change import share_target
from neuroprct.inputs.listing import counted, listed
from neuroprct.inputs.study import StudyRecord
from neuroprct.inputs.study_rows import StudyRows
from neuroprct.inputs.tables.cells import as_text, is_missing
from neuroprct.inputs.tables.labels import places_in
from neuroprct.inputs.tables.quantities import number_problems
from neuroprct.inputs.tables.table import Table


def read_truth(study_rows: StudyRows, column: int | None, record: StudyRecord) -> np.ndarray:
    """Read the new rows' target as the kind that training had. Notes and problems go to the table.

    Parameters
    ----------
    study_rows : StudyRows
    column : int or None
        The target's column, if there is one.
    record : StudyRecord
        Of the training run.

    Returns
    -------
    ndarray of float, of shape (n_kept_rows,)
        Each row's place among training's labels, or its number. NaN where that is unknown.
    """
    table = study_rows.table
    keep = study_rows.keep
    if column is None:
        return np.full(keep.sum(), np.nan)
    study_rows.written_labels = table.cells[:, column]
    share_target(study_rows, study_rows.written_labels)
    if record.labels:
        return _read_classes(table, column, keep, record.labels)
    return _read_numbers(table, column, keep, record.target_summary)


def _read_classes(table: Table, column: int, keep: np.ndarray, labels: tuple[Any, ...]) -> np.ndarray:
    cells = table.cells[keep, column]
    places = places_in([as_text(label) for label in labels], cells)
    unknown = places < 0
    is_pair = len(labels) == 2
    if unknown.all():
        told = f"{labels[1]!r} from {labels[0]!r}" if is_pair else f"apart {listed(map(repr, labels))}"
        table.problems.append(
            f"The model tells {told}, but the labels here are {counted(cells)}. "
            + ("Translate them with --recode COLUMN:OLD=NEW." if table.path else "Give y in those terms.")
        )
    elif unknown.any():
        table.notes.append(
            f"Predicted but not scored, having {'neither' if is_pair else 'none'} of training's labels: "
            f"{counted(cells[unknown])}, in {table.at(np.flatnonzero(keep)[unknown])}."
        )
    return np.where(unknown, np.nan, places)


def _read_numbers(table: Table, column: int, keep: np.ndarray, trained: dict[str, float]) -> np.ndarray:
    cells = table.cells[:, column]
    values = table.numbers(column)
    missing = keep & is_missing(cells)
    if np.isnan(values[keep]).all():
        table.problems.append(
            f"The model predicts a number, but {table.names[column]!r} holds {counted(cells[keep])}. "
            f"Give the true numbers, or leave out {'--target' if table.path else 'y'}."
        )
        return values[keep]
    table.problems += number_problems(table, column, values, keep & ~missing, "target")
    if missing.any():
        table.notes.append(f"Predicted but not scored, having no true value: {table.at(missing)}.")

    # A new sample often passes the ends of training's range by a little.
    low = trained["lowest"]
    high = trained["highest"]
    beyond = keep & ((values < low - trained["sd"]) | (values > high + trained["sd"]))
    if beyond.any():
        table.notes.append(
            f"The true values lie far outside training's range, {low:g} to {high:g}, in {table.at(beyond)}. "
            "Check their units. The model and the gap's correction may not hold so far out."
        )
    return values[keep]
