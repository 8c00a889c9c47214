"""Each site's own scores, and what must be said of sites that cannot have any."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neuroprct.analysis.tables import ScoredPipeline
from neuroprct.core.design import NUMBER, Classes, Design
from neuroprct.inputs.listing import listed
from neuroprct.validation.baseline import BASELINE


def site_scores(pipelines: Sequence[ScoredPipeline], design: Design) -> pd.DataFrame:
    """The table of sites.tsv: a row for each site and pipeline.

    A site that cannot be scored has NaN for every score, and one that lacks some of many classes for the
    scores that are means over the classes. Its `note` says why.
    """
    assert design.sites is not None
    table = []
    for site in np.unique(design.sites):
        fault = _fault(design, design.sites == site)
        absent = _absent_classes(design, design.sites == site)
        note = fault or (f"no rows of {listed(absent)}" if absent else "")
        for pipeline in pipelines:
            own = design.sites[pipeline.rows] == site
            scores = pipeline.target.take(own).summary(pipeline.decisions[own])
            if fault:
                scores = dict.fromkeys(scores, np.nan)
            if "r" in scores and pipeline.names["method"] == BASELINE:
                # It predicts the mean of the site's other rows, so leave-one-out would give it an r of -1.
                scores["r"] = np.nan
            table.append({"site": site, **pipeline.names, "n": int(own.sum()), **scores, "note": note})
    return pd.DataFrame(table)


def site_cautions(design: Design) -> list[str]:
    """What must be said of any sites with one unit, with one class or value, or with only some classes."""
    if design.sites is None:
        return []
    sites_by_fault: dict[str, list[str]] = {}
    incomplete = []
    for site in np.unique(design.sites):
        if fault := _fault(design, design.sites == site):
            sites_by_fault.setdefault(fault, []).append(site)
        elif _absent_classes(design, design.sites == site):
            incomplete.append(site)
    cautions = [
        f"These sites have {fault}: {listed(sites)}. Nothing can be compared within them, so they have "
        "no scores of their own and add no evidence to a test, though their rows count in the pooled scores."
        for fault, sites in sites_by_fault.items()
    ]
    if incomplete:
        cautions.append(
            f"These sites lack some of the classes: {listed(incomplete)}. They have no balanced accuracy or "
            "AUC of their own and are left out of the scores within sites, though their rows count in the "
            "pooled scores."
        )
    return cautions


def _absent_classes(design: Design, in_site: np.ndarray) -> list[str]:
    target = design.target
    if not isinstance(target, Classes):
        return []
    sizes = np.bincount(target.classes[in_site], minlength=target.n_classes)
    return [str(label) for label, size in zip(target.labels, sizes, strict=True) if not size]


def _fault(design: Design, in_site: np.ndarray) -> str:
    if len(np.unique(design.units[in_site])) == 1:
        return "only one unit"
    if len(np.unique(design.y[in_site])) > 1:
        return ""
    return "only one value" if design.target.kind == NUMBER else "only one class"
