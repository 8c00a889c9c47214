"""Who and what was read, as text for a terminal."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from neuroprct.inputs.listing import counted, listed

if TYPE_CHECKING:
    from neuroprct.inputs.study import ConfoundTerm, Study


def describe_study(study: Study, in_full: bool = False) -> str:
    """Describe the classes, units, confounds, rows left out and notes.

    Parameters
    ----------
    study : Study
    in_full : bool
        Whether to add the mask and the memory needed.

    Returns
    -------
    str
    """
    record = study.record
    matrix = study.dataset.matrix
    space = study.dataset.space
    classes = []
    for index, role in ((1, "positive"), (0, "negative")):
        n_rows = record.rows_by_class[index]
        n_units = record.units_by_class[index]
        size = f"{n_rows} rows" if n_units == n_rows else f"{n_rows} rows of {n_units} units"
        classes.append(f"{record.labels[index]} ({role}): {size}")
    grouping = f"by {record.options.get('groups', 'groups')}" if record.group_ids else "one to a row"
    if record.n_paired_units:
        grouping += f"; {record.n_paired_units} have both labels"
    lines = {
        "Rows": f"{record.n_rows}, each with {space.n_features:,} features",
        "Units": f"{record.n_units}, {grouping}",
        "Classes": "; ".join(classes),
        "Confounds": "; ".join(map(_treatment, record.confound_coding)),
    }
    if in_full:
        lines["Mask"] = space.description if space.has_images else "none, as the data are a table"
        lines["Memory"] = (
            f"{max(matrix.nbytes / 1e6, 0.1):,.1f} MB for the matrix of rows x features ({matrix.dtype})"
        )
    told = [f"{name + ':':<11}{text}" for name, text in lines.items() if text]
    notes = [f"Note: {note}" for note in record.notes]
    return "\n".join(filter(None, [*told, describe_left_out(record.left_out), *notes]))


def describe_left_out(left_out: list[dict[str, Any]]) -> str:
    """A line for each reason. Rows of other classes are counted; the rest are named."""
    by_reason = defaultdict(list)
    for entry in left_out:
        by_reason[entry["reason"]].append(entry)
    lines = []
    for reason, entries in by_reason.items():
        if reason.startswith("neither"):
            who = counted(entry["label"] for entry in entries)
        else:
            who = listed(_by_participant(entries), 12)
        lines.append(f"Left out {len(entries)} row{'s' * (len(entries) > 1)} ({reason}): {who}.")
    return "\n".join(lines)


def _by_participant(entries: list[dict[str, Any]]) -> Iterator[str]:
    rows = Counter(entry["id"] for entry in entries)
    for entry in entries:
        if not entry["id"]:
            yield f"row {entry['row']}"
        elif count := rows.pop(entry["id"], 0):
            yield f"{entry['id']} ({count} rows)" if count > 1 else f"{entry['id']} (row {entry['row']})"


def _treatment(term: ConfoundTerm) -> str:
    if term.kind == "category":
        return f"{term.column} as categories ({listed(term.levels, 5)})"
    quantity = f"the logarithm of {term.column}" if term.kind == "log" else term.column
    return f"{quantity} as a {'curve' if term.knots else 'straight line'}"
