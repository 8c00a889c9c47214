"""A study described by a table: a row for each image, or for each sample with its features."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neuroprct.core.errors import InputError
from neuroprct.core.run import Run
from neuroprct.inputs.assembly import DesignCheck, assemble
from neuroprct.inputs.kinds import count_rows, is_path
from neuroprct.inputs.roster import Roster
from neuroprct.inputs.study import Study
from neuroprct.inputs.tables.cells import as_text
from neuroprct.inputs.tables.confounds import define_terms, encode
from neuroprct.inputs.tables.features import choose_features, read_features
from neuroprct.inputs.tables.ids import groups_column, naming_column
from neuroprct.inputs.tables.image_paths import DEFAULT_IMAGES, locate_images
from neuroprct.inputs.tables.reading import read_table
from neuroprct.inputs.tables.recoding import recode_cells
from neuroprct.inputs.tables.table import Table
from neuroprct.inputs.tables.where import rows_left_out

Several = str | Sequence[str] | None


def read_study(
    table: str | os.PathLike[str],
    *,
    target: str,
    positive: Any = None,
    negative: Any = None,
    images: str | os.PathLike[str] | None = None,
    features: Several = None,
    groups: str | None = None,
    where: Several = None,
    recode: Several = (),
    sheet: str | None = None,
    confounds: Several = (),
    site: str | None = None,
    harmonize: str | None = None,
    sites: str | None = None,
    standardize_within: str | None = None,
    check: DesignCheck | None = None,
    run: Run = Run(),  # noqa: B008  (frozen)
    **loading: Any,
) -> Study:
    """Read a table and the data it points to. The options are the command's; faults come all at once."""
    images = images_option(images)
    cells = read_table(table, sheet)
    roster = open_roster(cells, recode, where)
    with cells.checking():
        labels = (None if label is None else as_text(label) for label in (positive, negative))
        roster.read_labels(cells.find(target, "target"), *labels)
    roster.read_ids("cv", sites)
    roster.read_ids("standardize_within", standardize_within)
    site_term = [] if site is None else [f"C({site})"]
    roster.terms = define_terms(cells, site_term + as_list(confounds), roster.keep, target)
    roster.confounds = encode(cells, roster.terms, roster.keep, training=True)

    roles = [target, groups, sites, standardize_within, *(term.column for term in roster.terms)]
    taken = set(cells.matching(target) + cells.matching(images or DEFAULT_IMAGES))
    with cells.checking():
        if features is None:
            attach_images(roster, images)
        else:
            taken |= set(range(len(cells.names)))  # If the choice fails, no column is known to be an id.
            if images is not None:
                raise InputError("Give --images or --features, not both.")
            reserved = [column for name in roles if name for column in cells.matching(name)]
            columns = choose_features(cells, as_list(features), reserved)
            taken = {*columns, *cells.matching(target)}
            attach_features(roster, columns)
    others = [column for column in range(len(cells.names)) if column not in taken]
    name_rows(roster, others)
    with cells.checking():
        groups = _read_groups(roster, groups, others, sites or site)

    given = {
        "table": table,
        "target": target,
        "images": images,
        "features": as_list(features) or None,
        "groups": groups,
        "where": as_list(where) or None,
        "recode": as_list(recode) or None,
        "sheet": sheet,
        "confounds": as_list(confounds) or None,
        "site": site,
        "harmonize": harmonize,
        "sites": sites,
        "standardize_within": standardize_within,
    }
    return assemble(roster, check, run, given, loading)


def as_list(given: Several) -> list[str]:
    """One option's values, of which Python users may give one without a list."""
    return [given] if isinstance(given, str) else list(() if given is None else given)


def images_option(images: Any) -> str | None:
    if images is None or is_path(images):
        return images and os.fspath(images)
    raise InputError(
        f"With a table, images= is a column's name, a pattern or a 4-D file; got a {type(images).__name__}. "
        "A list of images goes to evaluate or predict."
    )


def open_roster(table: Table, recode: Several, where: Several) -> Roster:
    recode_cells(table, as_list(recode))
    return Roster(table, rows_left_out(table, as_list(where)))


def attach_images(roster: Roster, images: str | None) -> None:
    found = locate_images(roster.table, images, roster.needed)
    if not isinstance(found, Path):
        roster.in_data = roster.needed
        roster.data = [path for path, needed in zip(found, roster.in_data, strict=True) if needed]
    elif (volumes := count_rows(found)) == len(roster.table):
        roster.data = found
    else:
        raise InputError(
            f"{roster.table.path} has {len(roster.table)} rows, and the number of volumes in {found} is "
            f"{volumes}. The table needs a row for every volume, in order; --where then chooses among them."
        )


def attach_features(roster: Roster, columns: Sequence[int]) -> None:
    roster.in_data = roster.needed
    roster.data = read_features(roster.table, columns, roster.in_data)


def name_rows(roster: Roster, candidates: Sequence[int]) -> None:
    column = naming_column(roster.table, roster.keep, candidates)
    if column is not None:
        roster.names = roster.table.cells[:, column]


def _read_groups(roster: Roster, groups: str | None, others: list[int], sites: str | None) -> str | None:
    """Read the ids that keep rows together, and return their column's name."""
    table = roster.table
    column = groups_column(table, groups, roster.keep, others, table.matching(sites) if sites else [])
    if column is not None:
        roster.read_ids("groups", table.names[column])
        return table.names[column]
    if groups is None:
        roster.check_independent()
    return groups
