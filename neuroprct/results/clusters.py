"""The table of clusters: their size, peaks, regions and p-values."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from neuroprct.core.spatial.clusters import label_clusters
from neuroprct.inference.significance import cluster_p_values
from neuroprct.layouts import Layout

SUB_PEAKS = 5
PEAK_DISTANCE = 8.0  # mm, or pixels


def cluster_table(
    space: Layout,
    stable: np.ndarray | None,
    effect: np.ndarray,
    perc: np.ndarray | None,
    null_maxima: np.ndarray | None,
) -> pd.DataFrame:
    """A row for each cluster of the features that the method selects on the whole cohort, largest first."""
    assert space.coords is not None
    chosen = np.zeros(0, int) if stable is None else np.flatnonzero(stable)
    coords, effect = space.coords[chosen], np.nan_to_num(effect[chosen], posinf=np.inf, neginf=-np.inf)
    labels = label_clusters(chosen, effect, space)
    sizes = np.bincount(labels)

    def means(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, values) / sizes

    # Among equal effects the most central feature is the peak, however the files were stored.
    off_centre = sum((axis - means(axis)[labels]) ** 2 for axis in coords.T)
    order = np.lexsort((*coords.T, np.round(off_centre, 3), -np.abs(effect), labels))
    ends = np.cumsum(sizes)
    members = [order[end - size : end] for size, end in zip(sizes, ends, strict=True)]
    peaks = order[ends - sizes]
    summits = space.local_maxima(chosen, np.abs(effect), labels)

    columns: dict[str, Any] = {"sign": np.where(effect[peaks] < 0, -1, 1), "n_features": sizes}
    columns |= space.extents(chosen, labels)
    columns |= dict(zip(space.axis_names, coords[peaks].round(2).T, strict=True))
    columns |= {"effect": effect[peaks], "mean_effect": means(effect).astype(effect.dtype)}
    if perc is not None:
        columns["perc"] = perc[chosen[peaks]]
    if null_maxima is not None:
        columns["p_value"] = cluster_p_values(sizes, null_maxima)
    columns["sub_peaks"] = [_sub_peaks(coords[cluster[summits[cluster]]]) for cluster in members]
    if (regions := space.region_of_feature()) is not None:
        regions = regions[chosen]
        columns["region"] = regions[peaks]
        columns["regions"] = [_shares(regions[cluster]) for cluster in members]

    table = pd.DataFrame(columns).iloc[np.lexsort((*coords[peaks].T, -np.abs(effect[peaks]), -sizes))]
    table.insert(0, "cluster", np.arange(1, len(table) + 1))
    return table.reset_index(drop=True)


def _sub_peaks(summits: np.ndarray) -> str:
    """The next highest summits that lie apart from each other and from the peak, which comes first."""
    found: list[str] = []
    while len(summits) > 1 and len(found) < SUB_PEAKS:
        summits = summits[np.linalg.norm(summits - summits[0], axis=1) >= PEAK_DISTANCE]
        found += ["({})".format(", ".join(f"{round(c, 2) + 0:g}" for c in point)) for point in summits[:1]]
    return "; ".join(found)


def _shares(regions: np.ndarray) -> str:
    counts = Counter(regions.tolist()).most_common(3)
    return "; ".join(f"{name or 'unlabelled'} ({count / len(regions):.0%})" for name, count in counts)
