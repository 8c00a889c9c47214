"""The sites of rows to predict: which of them training saw, and what is to be done about the others."""

from __future__ import annotations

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
_TELLING_ROWS = 4
"""With this many known labels for each class, a class is unlikely to be absent by chance."""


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
    study_rows: StudyRows, record: StudyRecord, new_site: str | None, truth: np.ndarray
) -> list[np.ndarray]:
    """Settle what happens to the sites that training did not see. Notes and problems go to the table.

    Parameters
    ----------
    study_rows : StudyRows
    record : StudyRecord
        Of the training run.
    new_site : {"estimate", "as-is"} or None
    truth : ndarray of shape (n_kept_rows,)
        As `read_truth` gives it. It serves only to refuse a site that is plainly unlike training.

    Returns
    -------
    list of ndarray of int
        The rows of each site that is to be estimated, numbered among the kept rows.
    """
    table = study_rows.table
    sites = study_rows.sites
    known = record.site_names
    alike = "mix of classes" if record.labels else "mean of the target"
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
            f"{FEWEST_ROWS} or more with a {alike} like training's. Or give {as_is} to leave its "
            "shift in the predictions."
        )
        return []
    if new_site == "as-is":
        table.notes.append(
            f"The new sites {counted(unseen)} were taken as they are, so any shift of theirs moves their "
            f"predictions {'towards one class' if record.labels else 'up or down together'}."
        )
        return []

    rows_by_site = {name: np.flatnonzero(sites == name) for name in sorted(set(unseen))}
    for name, rows in rows_by_site.items():
        if len(rows) < FEWEST_ROWS:
            table.problems.append(
                f"Estimating the new site {name!r} needs {FEWEST_ROWS} rows or more, and it has {len(rows)}. "
                f"Add rows of that site, leave it out, or give {as_is}."
            )
        else:
            why_not = _unlike_classes if record.labels else _unlike_number
            if reason := why_not(name, truth[rows], record):
                table.problems.append(f"{reason}, or give {as_is}.")
    table.notes.append(
        f"The new sites {counted(unseen)} were estimated from their own rows, without the "
        f"{'labels' if record.labels else 'true values'}. So each prediction depends on the other rows of "
        f"its site in this batch, and assumes that their {alike} is like the one that the model was "
        "fitted on."
    )
    return list(rows_by_site.values())


def _unlike_classes(site: str, truth: np.ndarray, record: StudyRecord) -> str | None:
    """Why a site's known labels rule out a mix of classes like training's, if they do."""
    labels = record.labels
    absent = [label for place, label in enumerate(labels) if place not in truth]
    if len(absent) == len(labels) - 1:
        return (
            f"The known labels of the new site {site!r} are all of one class, so estimating the site would "
            f"remove that class's effect too. Add rows of the other class{'es' * (len(absent) > 1)}"
        )
    if absent and np.isfinite(truth).sum() >= _TELLING_ROWS * len(labels):
        return (
            f"The known labels of the new site {site!r} lack {listed(map(repr, absent))}, so estimating the "
            "site would remove some of the other classes' effects too. Add rows of every class"
        )
    return None


def _unlike_number(site: str, truth: np.ndarray, record: StudyRecord) -> str | None:
    """Why a site's known values rule out a mean within one SD of training's, if they do."""
    known = truth[np.isfinite(truth)]
    if not len(known):
        return None
    mean = record.target_summary["mean"]
    sd = record.target_summary["sd"]
    # The error with which the known values tell the mean of all the site's rows. It is 0 if all are known.
    standard_error = sd * np.sqrt(1 / len(known) - 1 / len(truth))
    if abs(known.mean() - mean) <= sd + 2 * standard_error:
        return None
    return (
        f"The known values of the new site {site!r} have a mean of {known.mean():.4g}, and training's had "
        f"{mean:.4g} (SD {sd:.3g}). Estimating the site would remove that difference too, and move its "
        "predictions to training's mean. Add rows that cover training's range"
    )
