"""The sites of rows to predict: which of them training saw, and what is to be done about the others."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.confound_design import site_of_rows
from neuroprct.inputs.listing import counted, listed
from neuroprct.inputs.study import ConfoundTerm, StudyRecord
from neuroprct.inputs.study_rows import StudyRows
from neuroprct.inputs.tables.cells import one_spelling
from neuroprct.inputs.tables.confounds import encode
from neuroprct.inputs.tables.labels import label_key
from neuroprct.inputs.tables.table import Table

FEWEST_ROWS = 10
"""A new site is estimated only from this many rows or more."""


def other_terms(record: StudyRecord) -> list[ConfoundTerm]:
    """Training's confounds, without the term that removes the sites' means."""
    return record.confound_coding[1:] if record.harmonization == "means" else record.confound_coding


def read_sites(study_rows: StudyRows, table: Table, record: StudyRecord, column: str | None) -> None:
    """Give `study_rows` its sites and, where their means are removed, their columns among its confounds.

    Parameters
    ----------
    study_rows : StudyRows
        Its confounds are those of `other_terms`.
    table : Table
        It holds the sites, and gains any problems.
    record : StudyRecord
        Of the training run.
    column : str or None
        The column of sites, by default training's.
    """
    with table.checking():
        if record.site_column is None:
            if column is not None:
                raise InputError(f"The model was trained without sites, so leave out {table.option('site')}.")
            return
        if column is None and not table.matching(record.site_column):
            raise InputError(
                f"The model removes the differences between sites ({record.site_column!r}), so it needs each "
                f"new row's site: give {table.option('site')}."
            )
        place = table.find(column or record.site_column, "site")
        # Sites are matched as categories are, and those that training saw keep its spelling.
        written = one_spelling(table.cells[study_rows.keep, place], label_key).tolist()
        spellings = {label_key(name): name for name in [*written, *record.site_names]}
        term = ConfoundTerm(table.names[place], "category", table.names[place], list(spellings.values()))
        indicators = encode(table, [term], study_rows.keep, training=False)
        if indicators is None:  # `encode` has noted why
            return
        study_rows.sites = site_of_rows([term], indicators)
        if record.harmonization == "means":
            known = study_rows.sites[:, None] == np.array(record.site_names, object)
            own = np.where(known.any(axis=1, keepdims=True), known, np.nan)  # NaN is not adjusted for
            others = study_rows.confounds
            study_rows.confounds = own if others is None else np.hstack([own, others])


def sites_to_estimate(
    study_rows: StudyRows, known: Sequence[str], new_site: str | None, truth: np.ndarray, labelled: np.ndarray
) -> list[np.ndarray]:
    """Settle what happens to the sites that training did not see. Notes and problems go to the table.

    Parameters
    ----------
    study_rows : StudyRows
    known : sequence of str
        Training's sites.
    new_site : {"estimate", "as-is"} or None
    truth, labelled : ndarray of shape (n_kept_rows,)
        Each row's class, and whether that is known. They serve only to refuse a site of one class.

    Returns
    -------
    list of ndarray of int
        The rows of each site that is to be estimated, numbered among the kept rows.
    """
    table = study_rows.table
    sites = study_rows.sites
    estimate = table.option("new_site", "estimate")
    as_is = table.option("new_site", "as-is")
    if sites is None:
        if new_site is not None and not known:
            table.problems.append(
                f"The model was trained without sites, so leave out {table.option('new_site')}."
            )
        return []
    unseen = sites[~np.isin(sites, known)]
    if not len(unseen):
        return []
    if new_site is None:
        table.problems.append(
            f"Some rows come from sites that training did not see: {counted(unseen)}. It saw "
            f"{listed(known)}. Give {estimate} to estimate each new site from its own rows, which needs "
            f"{FEWEST_ROWS} or more with a mix of classes like training's. Or give {as_is} to leave its "
            "shift in the predictions."
        )
        return []
    if new_site == "as-is":
        table.notes.append(
            f"The new sites {counted(unseen)} were taken as they are, so any shift of theirs moves their "
            "predictions towards one class."
        )
        return []

    rows_by_site = {name: np.flatnonzero(sites == name) for name in sorted(set(unseen))}
    for name, rows in rows_by_site.items():
        if len(rows) < FEWEST_ROWS:
            table.problems.append(
                f"Estimating the new site {name!r} needs {FEWEST_ROWS} rows or more, and it has {len(rows)}. "
                f"Add rows of that site, leave it out, or give {as_is}."
            )
        elif len(np.unique(truth[rows][labelled[rows]])) == 1:
            table.problems.append(
                f"The known labels of the new site {name!r} are all of one class, so estimating the site "
                f"would remove that class's effect too. Add rows of the other class, or give {as_is}."
            )
    table.notes.append(
        f"The new sites {counted(unseen)} were estimated from their own rows, without the labels. So each "
        "prediction depends on the other rows of its site in this batch, and assumes that their mix of "
        "classes is like the one that the model was fitted on."
    )
    return list(rows_by_site.values())
