"""From a roster to a Study: the checks that need labels and data together, and the record."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from neuroprct.core.errors import refuse
from neuroprct.core.json_values import json_value
from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.inputs.confound_design import site_of_rows
from neuroprct.inputs.dataset import Dataset
from neuroprct.inputs.listing import listed
from neuroprct.inputs.loading import load_dataset
from neuroprct.inputs.roster import Roster
from neuroprct.inputs.screening import check_near_copies, check_outliers, describe_rows
from neuroprct.inputs.study import Study, StudyRecord
from neuroprct.inputs.tables.cells import fold
from neuroprct.inputs.tables.labels import has_label

DesignCheck = Callable[[np.ndarray, np.ndarray | None, np.ndarray | None], list[str]]
"""Given y, groups and sites, says what is wrong with the design."""

_TELLING_VALUES = 20
"""Rows with fewer distinct values, such as counts or lesions, can be alike by chance."""

_ALLOWANCES = ("allow_outliers", "allow_near_copies")


def assemble(
    roster: Roster, check: DesignCheck | None, run: Run, given: dict[str, Any], loading: dict[str, Any]
) -> Study:
    """Check everything, then read the data. `given` and `loading` are the options, for the record."""
    given = given | {name: True for name in _ALLOWANCES if loading.get(name)}
    loading = {name: value for name, value in loading.items() if name not in _ALLOWANCES}
    groups = roster.of_kept("groups")
    cv_keys = roster.of_kept("cv")
    if given["harmonize"] and given["site"] is None:
        roster.table.problems.append(f"ComBat needs each row's site: give {roster.table.option('site')}.")
    if roster.labels and roster.written_labels is not None:
        y = has_label(roster.written_labels[roster.keep], roster.labels[1])
        roster.table.problems += _standardised_apart(roster, y) + (check(y, groups, cv_keys) if check else [])
    if problems := roster.problems():
        from neuroprct.inputs.images.image_options import ImageOptions

        refuse(problems + ImageOptions.read(**loading).problems)
    assert roster.labels is not None
    dataset = load_dataset(
        roster.data,
        keep=roster.keep[roster.in_data],
        units=roster.of_data("groups"),
        standardize_within=roster.of_data("standardize_within"),
        run=run,
        **loading,
    )
    if dataset.space.preprocessing is None:  # images were compared as they were read
        refuse(_copied_rows(roster, dataset))
        dataset.notes += _labels_in_disguise(dataset, y)
    if dataset.row_names is None and roster.names is not None:
        dataset.row_names = roster.names[roster.keep].tolist()
    declared_different = "allow_near_copies" in given or fold(given.get("groups") or "") == "none"
    with single_threaded_blas():
        reference = describe_rows(dataset)
        outliers = check_outliers(roster, dataset, reference, allowed="allow_outliers" in given)
        refuse(outliers + check_near_copies(roster, dataset, reference, allowed=declared_different))
    units = np.arange(len(y)) if groups is None else groups
    negatives, positives = set(units[~y]), set(units[y])
    terms, confounds = roster.terms, roster.confounds
    sites = site_column = harmonization = None
    if given["site"] is not None and confounds is not None:
        sites = site_of_rows(terms, confounds)
        site_column = terms[0].column
        harmonization = given["harmonize"] or "means"
        terms = [replace(terms[0], name=site_column), *terms[1:]]
        if harmonization == "combat":  # it removes the sites' means itself
            confounds = confounds[:, terms[0].n_columns :] if terms[1:] else None
            terms = terms[1:]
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
        confound_coding=terms,
        left_out=roster.left_out(),
        files=roster.files() + dataset.files,
        notes=roster.table.notes + dataset.notes,
        facts=dataset.facts,
        options={name: json_value(value) for name, value in (given | loading).items() if value is not None},
        reference=reference,
        site_column=site_column,
        harmonization=harmonization,
    )
    return Study(dataset, y, groups, sites, confounds, record, cv_keys)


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
        if len(rows) > 1
        and len(set(rows if groups is None else groups[rows])) > 1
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
        if not columns.size:
            return []
    return [
        f"These features take one value in each class: {listed(names[column] for column in columns)}. "
        "If they are the labels under another name, every score is void: leave them out of the features."
    ]
