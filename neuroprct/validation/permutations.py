"""Permutation tests: the whole analysis again, on labels that cannot carry information."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.errors import InputError
from neuroprct.core.run import Run

CHECKPOINT_MARK = "neuroprct permutations"


def shuffled_rows(cohort: Cohort, sites: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    """For each row, the row whose label and confounds it takes.

    Units with one label trade places whole, within their site. Units with both are shuffled within.
    """
    order, sizes = cohort.row_order, cohort.class_counts.sum(axis=1)
    starts, units = np.cumsum(sizes) - sizes, cohort.units[order]
    mixed = cohort.class_counts.min(axis=1) > 0

    site = (
        np.zeros(len(sizes), int)
        if sites is None
        else np.unique(sites[order[starts]], return_inverse=True)[1]
    )
    block = np.where(mixed, -1 - np.arange(len(sizes)), site)
    donors = np.empty(len(sizes), int)
    donors[np.argsort(block, kind="stable")] = np.lexsort((random.random(len(sizes)), block))

    within = np.lexsort((random.random(len(order)) * mixed[units], units)) - starts[units]
    source = np.empty(len(order), int)
    # A donor with fewer rows lends them again.
    source[order] = order[starts[donors[units]] + within % sizes[donors[units]]]
    return source


def relabelled(cohort: Cohort, source: np.ndarray) -> Cohort:
    """Labels and confounds move together against the features."""
    return replace(
        cohort, y=cohort.y[source], confounds=cohort.confounds and cohort.confounds.of_rows(source)
    )


def p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """(1 + null values at least as large) / (1 + N). A tie that rounding has split still counts."""
    smaller = np.searchsorted(np.sort(null), np.nan_to_num(observed) * (1 - 1e-6))
    return (1 + len(null) - smaller) / (1 + len(null))


def repeat(
    measure: Callable[[int, Run], Any],
    count: int,
    run: Run,
    checkpoint: str | PathLike[str] | None,
    identity: str,
) -> list[Any]:
    """`measure` of each permutation's number, as JSON values.

    The checkpoint has a line for each finished permutation, and is resumed if its `identity` is this one.
    """
    if checkpoint is None:
        return list(run.steps(measure, range(count)))
    header = f"{CHECKPOINT_MARK} {identity}\n"
    path = Path(checkpoint)
    lines = check_checkpoint(path)
    # A kill can cut the last line short.
    finished = [line for line in lines[1:] if line.endswith("\n")] if lines[:1] == [header] else []
    results = [json.loads(line) for line in finished[:count]]
    with path.open("a", encoding="ascii", newline="", buffering=1) as file:
        file.truncate(len(header) + sum(map(len, finished)) if finished else 0)
        file.write("" if finished else header)
        for result in run.part(len(results) / count, 1).steps(measure, range(len(results), count)):
            file.write(json.dumps(result) + "\n")
            results.append(result)
    return results


def check_checkpoint(path: Path) -> list[str]:
    """The checkpoint's lines. Refuses a file that is something else, and a place that cannot be written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+", encoding="ascii", errors="replace", newline="") as file:
            file.seek(0)
            lines = file.readlines()
    except OSError as error:
        raise InputError(f"Cannot write the checkpoint {path}: {error.strerror}.") from None
    if lines and not lines[0].startswith(CHECKPOINT_MARK):
        raise InputError(f"{path} exists and is not a checkpoint. Name another file.")
    return lines
