"""A study described by a table: a row for each image, or for each sample with its features."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neuroprct.core.errors import InputError
from neuroprct.core.run import Run
from neuroprct.inputs.assembly import DesignCheck, assemble
from neuroprct.inputs.change import compare_visits, pair_visits, share_target, visits_of_table
from neuroprct.inputs.kinds import is_path
from neuroprct.inputs.row_count import count_rows
from neuroprct.inputs.study import Study
from neuroprct.inputs.study_rows import StudyRows
from neuroprct.inputs.tables.cells import fold
from neuroprct.inputs.tables.confounds import define_terms, encode
from neuroprct.inputs.tables.features import choose_features, read_features
from neuroprct.inputs.tables.ids import DEFAULT_GROUPS, groups_column, naming_column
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
    task: str | None = None,
    positive: Any = None,
    negative: Any = None,
    images: str | os.PathLike[str] | None = None,
    features: Several = None,
    groups: str | None = None,
    change: Any = None,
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
    **options: Any,
) -> Study:
    """Read a table, and the data that it holds or points to.

    Parameters
    ----------
    table, target, task, positive, negative, images, features, groups
        As for `neuroprct.evaluate_table`.
    change, where, recode, sheet, confounds, site, harmonize, standardize_within
        Likewise.
    sites : str, optional
        The column whose values cross-validation leaves out in turn.
    check : callable, optional
        Says what is wrong with the design. It is asked before any image is read.
    run : Run
    **options
        Those of `assemble`: the checks' and the images'.

    Returns
    -------
    Study

    Raises
    ------
    InputError
        With every problem that was found, so that users can mend them in one go.
    """
    images = images_option(images)
    cells = read_table(table, sheet)
    study_rows = rows_of_table(cells, recode, where)
    visits = visits_of_table(change)
    if visits is not None:  # the pairs decide which rows are kept, so their ids come first
        ids = groups or (DEFAULT_GROUPS if cells.matching(DEFAULT_GROUPS) else "none")
        study_rows.read_ids("groups", None if fold(ids) == "none" else ids)
        pair_visits(study_rows, visits)
    with cells.checking():
        target_column = cells.find(target, "target")
        share_target(study_rows, cells.cells[:, target_column])
        study_rows.read_target(target_column, task, positive, negative)
    study_rows.read_ids("cv", sites)
    study_rows.read_ids("standardize_within", standardize_within)
    site_term = [] if site is None else [f"C({site})"]
    study_rows.terms = define_terms(cells, site_term + as_list(confounds), study_rows.keep, target)
    study_rows.confounds = encode(cells, study_rows.terms, study_rows.keep, training=True)
    compare_visits(study_rows, cells, [site, sites], [term.column for term in study_rows.terms])

    # `taken` holds the columns of labels and data. Any other may name or group the rows.
    roles = [target, groups, sites, standardize_within, *(term.column for term in study_rows.terms)]
    roles += [] if visits is None else [visits.column]
    taken = set(cells.matching(target) + cells.matching(images or DEFAULT_IMAGES))
    with cells.checking():
        if features is None:
            attach_images(study_rows, images)
        else:
            taken |= set(range(len(cells.names)))  # If the choice fails, no column is known to be an id.
            if images is not None:
                raise InputError("Give --images or --features, not both.")
            reserved = [column for name in roles if name for column in cells.matching(name)]
            columns = choose_features(cells, as_list(features), reserved)
            taken = {*columns, *cells.matching(target)}
            attach_features(study_rows, columns)
    others = [column for column in range(len(cells.names)) if column not in taken]
    name_rows(study_rows, others)
    with cells.checking():
        groups = _read_groups(study_rows, groups, others, sites or site)

    given = {
        "table": table,
        "target": target,
        "task": task,
        "images": images,
        "features": as_list(features) or None,
        "groups": groups,
        "change": visits,
        "where": as_list(where) or None,
        "recode": as_list(recode) or None,
        "sheet": sheet,
        "confounds": as_list(confounds) or None,
        "site": site,
        "harmonize": harmonize,
        "sites": sites,
        "standardize_within": standardize_within,
    }
    return assemble(study_rows, check, run, given, **options)


def as_list(given: Several) -> list[str]:
    """One option's values, of which Python users may give one without a list."""
    return [given] if isinstance(given, str) else list(() if given is None else given)


def images_option(images: Any) -> str | None:
    """The option `images` as text. A list of images is refused, since the table must say whose each is."""
    if images is None or is_path(images):
        return images and os.fspath(images)
    raise InputError(
        f"With a table, images= is a column's name, a pattern or a 4-D file; got a {type(images).__name__}. "
        "A list of images goes to evaluate or predict."
    )


def rows_of_table(table: Table, recode: Several, where: Several) -> StudyRows:
    """Recode the cells, and then mark the rows that `where` leaves out."""
    recode_cells(table, as_list(recode))
    return StudyRows(table, rows_left_out(table, as_list(where)))


def attach_images(study_rows: StudyRows, images: str | None) -> None:
    """Set `study_rows.data` to each needed row's path, or to the one 4-D file of them all."""
    found = locate_images(study_rows.table, images, study_rows.needed)
    if not isinstance(found, Path):
        study_rows.in_data = study_rows.needed
        study_rows.data = [path for path, needed in zip(found, study_rows.in_data, strict=True) if needed]
        return
    n_volumes = count_rows(found)
    table = study_rows.table
    if n_volumes != len(table):
        raise InputError(
            f"{table.path} has {len(table)} rows, and the number of volumes in {found} is {n_volumes}. "
            "The table needs a row for every volume, in order; --where then chooses among them."
        )
    study_rows.data = found


def attach_features(study_rows: StudyRows, columns: Sequence[int]) -> None:
    """Set `study_rows.data` to the needed rows' numbers in these columns."""
    study_rows.in_data = study_rows.needed
    study_rows.data = read_features(study_rows.table, columns, study_rows.in_data)


def name_rows(study_rows: StudyRows, candidates: Sequence[int]) -> None:
    """Set `study_rows.names`, if one of the `candidates` is a column that names the rows."""
    column = naming_column(study_rows.table, study_rows.keep, candidates)
    if column is not None:
        study_rows.names = study_rows.table.cells[:, column]


def _read_groups(
    study_rows: StudyRows, groups: str | None, others: list[int], sites: str | None
) -> str | None:
    """Read the ids that keep rows together, and return their column's name."""
    table = study_rows.table
    column = groups_column(table, groups, study_rows.keep, others, table.matching(sites) if sites else [])
    if column is not None:
        study_rows.read_ids("groups", table.names[column])
        return table.names[column]
    if groups is None:
        study_rows.check_independent()
    return groups
