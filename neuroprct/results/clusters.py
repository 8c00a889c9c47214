"""The table of clusters: their size, peaks, regions and p-values."""

from __future__ import annotations

from collections import Counter
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from neuroprct.inference.significance import cluster_p_values
from neuroprct.inputs.space import Space
from neuroprct.report.wording import axis_names

SUB_PEAKS = 5
PEAK_DISTANCE = 8.0  # mm, or pixels


def cluster_table(
    space: Space,
    stable: np.ndarray | None,
    effect: np.ndarray,
    perc: np.ndarray | None,
    null_maxima: np.ndarray | None,
) -> pd.DataFrame:
    """A row for each cluster of the features that the method selects on the whole cohort, largest first."""
    from neuroprct.core.spatial.clusters import (
        label_clusters,  # SciPy's ndimage would slow predicting by a third
    )

    assert space.grid is not None and space.coords is not None
    chosen = np.zeros(0, int) if stable is None else np.flatnonzero(stable)
    coords, effect = space.coords[chosen], np.nan_to_num(effect[chosen], posinf=np.inf, neginf=-np.inf)
    labels = label_clusters(np.ones(len(chosen), bool), effect, space.grid[chosen]) - 1
    sizes = np.bincount(labels)

    def means(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, values) / sizes

    # Among equal effects the most central feature is the peak, however the files were stored.
    off_centre = sum((axis - means(axis)[labels]) ** 2 for axis in coords.T)
    order = np.lexsort((*coords.T, np.round(off_centre, 3), -np.abs(effect), labels))
    ends = np.cumsum(sizes)
    members = [order[end - size : end] for size, end in zip(sizes, ends, strict=True)]
    peaks = order[ends - sizes]
    summits = _local_maxima(np.abs(effect), labels, space.grid[chosen])

    columns: dict[str, Any] = {"sign": np.where(effect[peaks] < 0, -1, 1), "n_features": sizes}
    if space.voxel_volume is not None:
        columns["volume_mm3"] = np.round(sizes * space.voxel_volume, 3)
    columns |= dict(zip(axis_names(space), coords[peaks].round(2).T, strict=True))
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


def _local_maxima(height: np.ndarray, labels: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Where no neighbour in the same cluster, diagonals included, is higher."""
    highest = np.ones(len(height), bool)
    if len(height):
        cells = grid - grid.min(axis=0) + 1
        feature_at = np.full(cells.max(axis=0) + 2, -1, np.int32)
        feature_at[tuple(cells.T)] = np.arange(len(cells))
        for step in product((-1, 0, 1), repeat=grid.shape[1]):
            left = np.flatnonzero(highest)
            other = feature_at[tuple((cells[left] + step).T)]
            highest[left] = (other < 0) | (labels[other] != labels[left]) | (height[other] <= height[left])
    return highest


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
