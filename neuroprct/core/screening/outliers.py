"""Find rows that lie far from a cohort, or are in other units. No label is used.

Both measures are quantiles over a row's features, so a few extreme cells do not make an outlier.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from neuroprct.core.screening.column_sample import NORMAL_IQR, is_sparse, quantiles, sorted_columns

_FAR, _ALWAYS_FAR = 6.0, 25.0
"""The limit on distance, in robust SDs, rises from the first to the second as a cohort's rows vary more."""

_OTHER_UNITS = 30.0
"""A row is in other units if it is this many times larger or smaller than the typical row."""

_FEW = 0.2
"""More than this share of a cohort, at one distance, is a class or a site."""

FEWEST_IN_SET = 5
"""Fewer rows do not show what their site or run is like."""

_ROW_SDS, _NEAR_ZERO_SDS = 6, 14
"""A limit lies this many robust SDs beyond the typical row, on a log scale."""


@dataclass(frozen=True)
class Outliers:
    """How rows compare with a `Reference`. All attributes have the shape (n,).

    Attributes
    ----------
    distance : the number of robust SDs from the median that 30% of the row's features exceed.
    size : the row's values as a multiple of the typical row's. Both are NaN where they cannot be measured.
    far, rescaled : whether the distance, and the size, is beyond its limit.
    """

    distance: np.ndarray
    size: np.ndarray
    far: np.ndarray
    rescaled: np.ndarray


@dataclass(frozen=True)
class Reference:
    """What a cohort's rows are like, in plain numbers that JSON can hold.

    Attributes
    ----------
    columns : the features that are described.
    medians, spreads, magnitudes : by column, the median, the robust SD and the typical absolute value.
        A spread or a magnitude of 0 leaves the column out of that measure.
    peak : for sparse data, such as lesions, the typical row's largest absolute value; otherwise 0.
    distance_limit, least_size, greatest_size : the limits on a row's distance and size.
    sites : by name, the "medians" and the relative "spread" of each site that lies far from the rest.
    """

    columns: list[int]
    medians: list[float]
    spreads: list[float]
    magnitudes: list[float]
    peak: float = 0.0
    distance_limit: float = _FAR
    least_size: float = 1 / _OTHER_UNITS
    greatest_size: float = _OTHER_UNITS
    sites: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, values: np.ndarray, columns: np.ndarray) -> Reference:
        """Describe a cohort, in a way that a few outliers among its rows do not disturb.

        Parameters
        ----------
        values : (n, p) float64, with NaN for missing cells.
        columns : (p,) the numbers by which these features are known.

        Returns
        -------
        The cohort's reference.
        """
        lower, medians, upper = np.nan_to_num(quantiles(values, [0.25, 0.5, 0.75]))
        spreads = (upper - lower) / NORMAL_IQR
        magnitudes = np.nan_to_num(quantiles(np.abs(values), [0.5])[0])
        peak = 0.0
        if is_sparse(sorted_columns(values)):
            spreads = magnitudes = np.zeros(len(columns))
            peak = _typical(_peaks(values), 0.5)

        distance_limit = _distance_limit(_distances(values, medians, spreads), spreads)
        sizes = _sizes(values, magnitudes, peak)
        # A small lesion's peak is as low as smoothing makes it, so a sparse row cannot be too small.
        least_size = 0.0 if peak else _least_size(sizes, magnitudes, signed=bool((lower < 0).any()))
        greatest_size = max(_OTHER_UNITS, _factor(_ROW_SDS * _log_sd(sizes)))
        return cls(
            columns.tolist(),
            medians.tolist(),
            spreads.tolist(),
            magnitudes.tolist(),
            peak,
            distance_limit,
            least_size,
            greatest_size,
        )

    @classmethod
    def of_means(cls, means: np.ndarray, columns: np.ndarray) -> Reference | None:
        """A reference that measures size alone, for a cohort of which only the means are known.

        Parameters
        ----------
        means, columns : (p,) the means of some features, and those features' numbers.

        Returns
        -------
        None unless there are ten means, all positive. Those of signed values say nothing of their size.
        """
        if len(means) < 10 or (means <= 0).any():
            return None
        # The limits are wide, since nothing is known of how much the rows varied.
        no_spreads = [0.0] * len(means)
        return cls(
            columns.tolist(), means.tolist(), no_spreads, means.tolist(), least_size=0.01, greatest_size=100
        )

    def with_sites(self, values: np.ndarray, sites: np.ndarray, rescale: bool) -> Reference:
        """Allow for sites whose shift the analysis will remove, where it would make their rows outliers.

        A site in other units is not allowed for, since moving it would hide that, and not mend it.

        Parameters
        ----------
        values : (n, p) float64, the rows' values in `columns`.
        sites : (n,) the name of each row's site, or None.
        rescale : whether the sites' spreads will be removed too.

        Returns
        -------
        A reference that has those sites among its `sites`.
        """
        outliers = self.compare(values, sites)
        spreads = np.array(self.spreads)
        found = dict(self.sites)
        for site in sorted(set(sites[outliers.far | outliers.rescaled]) - {None}):
            own = values[sites == site]
            lower, medians, upper = np.nan_to_num(quantiles(own, [0.25, 0.5, 0.75]))
            ratios = (upper - lower) / NORMAL_IQR / np.where(spreads > 0, spreads, np.nan)
            ratio = _typical(
                ratios, 0.5
            )  # one for all features, as a few rows say little of each one's spread
            if len(own) >= FEWEST_IN_SET and 1 / _OTHER_UNITS < ratio < _OTHER_UNITS:
                found[site] = {"medians": medians.tolist(), "spread": ratio if rescale else 1.0}
        return replace(self, sites=found)

    def compare(self, values: np.ndarray, sites: np.ndarray | None = None) -> Outliers:
        """Measure each row against the cohort, independently of the other rows.

        Parameters
        ----------
        values : (n, p) float64, the rows' values in `columns`.
        sites : (n,) the name of each row's site, where sites are removed.

        Returns
        -------
        The rows' distances and sizes, and which are beyond the limits.
        """
        for name, site in self.sites.items():
            moved = (values - site["medians"]) / site["spread"] + self.medians
            values = np.where(np.reshape(sites == name, (-1, 1)), moved, values)
        distance = _distances(values, np.array(self.medians), np.array(self.spreads))
        size = _sizes(values, np.array(self.magnitudes), self.peak)
        rescaled = (size < self.least_size) | (size > self.greatest_size)
        return Outliers(distance, size, distance > self.distance_limit, rescaled)


def _distances(values: np.ndarray, medians: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """(n,) the absolute robust z-score that 30% of each row's features exceed."""
    scores = np.abs(values - medians) / np.where(spreads > 0, spreads, np.nan)
    much, few = _row_quantiles(scores, [0.7, 0.95])
    if np.count_nonzero(spreads) < 40:
        return much
    # A twentieth of the features, such as one block of measures, count if they are 20 times as far out.
    return np.maximum(much, few / 20)


def _sizes(values: np.ndarray, magnitudes: np.ndarray, peak: float) -> np.ndarray:
    """(n,) the median ratio of each row's cells to the typical ones. Zero is the same in any units."""
    if peak:
        return _peaks(values) / peak
    ratios = np.abs(values) / np.where(magnitudes > 0, magnitudes, np.nan)
    return _row_quantiles(np.where(ratios > 0, ratios, np.nan), [0.5])[0]


def _row_quantiles(cells: np.ndarray, shares: list[float]) -> np.ndarray:
    """(len(shares), n) quantiles, which are NaN for a row that has lost too many cells to be judged."""
    known = ~np.isnan(cells)
    enough = known.sum(axis=1) >= min(8, np.count_nonzero(known.any(axis=0)))
    return np.where(enough, quantiles(cells.T, shares), np.nan)


def _distance_limit(distances: np.ndarray, spreads: np.ndarray) -> float:
    """The greatest distance that the cohort's own variety explains."""
    n_features = int(np.count_nonzero(spreads))
    # With few features, rows differ by chance, however alike a small cohort's happen to be.
    sd = max(_log_sd(distances), 1 / np.sqrt(max(1, n_features)))
    by_chance = _typical(distances, 0.5) * _factor(_ROW_SDS * sd)
    if n_features >= 3:
        by_chance = min(by_chance, _ALWAYS_FAR)
    limit = max(_FAR, by_chance, 2 * _typical(distances, 1 - _FEW))
    # The long tail of skewed data thins out by degrees, whereas an outlier lies beyond a gap.
    for distance in np.sort(distances[distances > limit / 2]):
        if distance <= limit:
            limit = max(limit, 2 * distance)
    return float(limit)


def _least_size(sizes: np.ndarray, magnitudes: np.ndarray, signed: bool) -> float:
    """A row of few features, or of signed ones, can lie near zero by chance, which is far on a log scale."""
    n_features = int(np.count_nonzero(magnitudes))
    sd = _log_sd(sizes)
    if signed:
        sd = max(sd, 1 / np.sqrt(max(1, n_features)))
    sds = _NEAR_ZERO_SDS if signed or n_features < 10 else _ROW_SDS
    return 1 / max(_OTHER_UNITS, _factor(sds * sd))


def _peaks(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(np.abs(values), axis=1)


def _typical(measures: np.ndarray, share: float) -> float:
    """A quantile of the rows' measures that are above zero, or 0 if none is."""
    positive = measures[measures > 0]
    return float(np.quantile(positive, share, method="lower")) if positive.size else 0.0


def _log_sd(measures: np.ndarray) -> float:
    """The robust SD of the rows' measures on a log scale, from their median absolute deviation."""
    logs = np.log(measures[measures > 0])
    if not logs.size:
        return 0.0
    deviations = np.abs(logs - np.quantile(logs, 0.5, method="lower"))
    return float(np.quantile(deviations, 0.5, method="lower") * 2 / NORMAL_IQR)


def _factor(logarithm: float) -> float:
    """The exponential, kept finite so that JSON can hold it."""
    return float(np.exp(min(logarithm, 100)))
