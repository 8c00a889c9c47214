"""Permutation tests: the whole analysis again, on labels that cannot carry information."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.run import Run
from neuroprct.core.spatial.clusters import label_clusters
from neuroprct.core.sums.effects import cohens_d


def shuffled_rows(design: Design, sites: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    """For each row, the row whose label and confounds it takes.

    Units with one label trade places whole, within their site. Units with both are shuffled within.
    """
    order, sizes = design.row_order, design.class_counts.sum(axis=1)
    starts, units = np.cumsum(sizes) - sizes, design.units[order]
    mixed = design.class_counts.min(axis=1) > 0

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
    design = cohort.design
    confounds = design.confounds and replace(design.confounds, values=design.confounds.values[source])
    return replace(cohort, design=replace(design, target=design.target.take(source), confounds=confounds))


def largest_finding(cohort: Cohort, stable: np.ndarray | None, run: Run) -> float | None:
    """The size of the largest cluster of `stable`; without neighbours, the largest effect of all."""
    if stable is None:
        return None
    if not cohort.layout.has_neighbours:
        return float(np.abs(cohens_d(cohort, run)).max())
    columns = np.flatnonzero(stable)
    effect = cohens_d(cohort, run, columns)
    labels = label_clusters(columns, effect, cohort.layout)
    return float(np.bincount(labels, minlength=1).max())
