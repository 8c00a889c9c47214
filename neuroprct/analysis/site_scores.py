"""Each site's own scores, and what must be said of sites that cannot have any."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neuroprct.analysis.tables import ScoredPipeline
from neuroprct.core.design import NUMBER, Design
from neuroprct.inputs.listing import listed


def site_scores(pipelines: Sequence[ScoredPipeline], design: Design) -> pd.DataFrame:
    """The table of sites.tsv: a row for each site and pipeline.

    A site that cannot be scored has NaN for every score, and its `note` says why.
    """
    assert design.sites is not None
    table = []
    for site in np.unique(design.sites):
        fault = _fault(design, design.sites == site)
        for pipeline in pipelines:
            own = design.sites[pipeline.rows] == site
            scores = pipeline.target.take(own).summary(pipeline.decisions[own])
            if fault:
                scores = dict.fromkeys(scores, np.nan)
            table.append({"site": site, **pipeline.names, "n": int(own.sum()), **scores, "note": fault})
    return pd.DataFrame(table)


def site_cautions(design: Design) -> list[str]:
    """A sentence on the sites with one unit, and one on those with one class, where there are any."""
    if design.sites is None:
        return []
    sites_by_fault: dict[str, list[str]] = {}
    for site in np.unique(design.sites):
        if fault := _fault(design, design.sites == site):
            sites_by_fault.setdefault(fault, []).append(site)
    return [
        f"These sites have {fault}: {listed(sites)}. Nothing can be compared within them, so they have "
        "no scores of their own and add no evidence to a test, though their rows count in the pooled scores."
        for fault, sites in sites_by_fault.items()
    ]


def _fault(design: Design, in_site: np.ndarray) -> str:
    if len(np.unique(design.units[in_site])) == 1:
        return "only one unit"
    if len(np.unique(design.y[in_site])) > 1:
        return ""
    return "only one value" if design.target.kind == NUMBER else "only one class"
