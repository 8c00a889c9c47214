"""Parametric ComBat (Johnson, Li and Rabinovic 2007), which gives every site the same mean and spread.

A feature is modelled as what the covariates predict, plus a site's shift, plus noise of the site's own
scale. Each site's shifts and scales are shrunk towards their means over the features (empirical Bayes).
The target plays no part.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuroprct.core.adjust.confounds import NEGLIGIBLE
from neuroprct.core.columns import Columns

BLOCK_CELLS = 2**17
"""Cells that are worked on at a time, so that a block stays in the processor's cache."""
TOLERANCE = 1e-6
"""The shrinkage is iterated until no variance changes by more than this share."""
MOST_ITERATIONS = 200


@dataclass(frozen=True)
class CombatModel:
    """What ComBat learnt. A row `x` of site `s` with covariates `c` becomes

        expected + (x - expected - shifts[s]) * gains[s]

    where expected = mean + (c - covariate_mean) @ slopes.

    Attributes
    ----------
    sites : ndarray of str, of shape (n_sites,)
    mean : ndarray of shape (n_features,)
    covariate_mean : ndarray of shape (n_covariates,)
    slopes : ndarray of shape (n_covariates, n_features)
    spread : ndarray of shape (n_features,)
        The residual SD, pooled over the sites. It is 0 for a feature that does not vary within them.
    shifts : ndarray of shape (n_sites, n_features)
        In the papers' terms, gamma* times `spread`.
    gains : ndarray of shape (n_sites, n_features)
        One over the square root of the variance ratio delta*.
    """

    sites: np.ndarray
    mean: np.ndarray
    covariate_mean: np.ndarray
    slopes: np.ndarray
    spread: np.ndarray
    shifts: np.ndarray
    gains: np.ndarray

    @classmethod
    def fit(
        cls, matrix: Any, rows: np.ndarray, sites: np.ndarray, covariates: np.ndarray | None
    ) -> CombatModel:
        """Estimate everything from some rows. The others leave no trace.

        Parameters
        ----------
        matrix : array of shape (n_rows, n_features)
            NaN marks a missing cell. It is read as `matrix[:, columns]`, a block at a time.
        rows : ndarray of int
            The training rows.
        sites : ndarray of shape (n_rows,)
        covariates : ndarray of shape (n_rows, n_covariates), or None
            What is to be kept. They need not be independent of each other, or of the sites.

        Returns
        -------
        CombatModel
        """
        by_site = _RowsBySite(sites, rows)
        given = np.empty((len(rows), 0)) if covariates is None else covariates[by_site.rows]
        covariate_mean = given.mean(axis=0)
        solver = _within_site_solver(given, by_site)
        centred = given - covariate_mean

        n_features = matrix.shape[1]
        mean = np.empty(n_features)
        slopes = np.empty((len(covariate_mean), n_features))
        moments = np.empty((3, len(by_site.names), n_features))
        total_squares = np.empty(n_features)
        for columns in column_blocks(matrix.shape):
            values = by_site.read(matrix, columns)
            mean[columns] = column_means(values)
            values -= mean[columns]
            # A missing cell deviates by 0, so it counts as its site's mean in the slopes.
            counts, site_means, deviations = by_site.centre(values)
            within_squares = _squares(deviations)
            total_squares[columns] = within_squares + (counts * site_means**2).sum(axis=0)
            varies_within = within_squares > NEGLIGIBLE**2 * total_squares[columns]
            slopes[:, columns] = solver @ deviations * varies_within
            if len(covariate_mean):
                counts, site_means, deviations = by_site.centre(values - centred @ slopes[:, columns])
            moments[:, :, columns] = counts, site_means, by_site.sums(deviations**2)

        counts, site_means, squares = moments
        residual_squares = squares.sum(axis=0)
        residual_squares[residual_squares <= NEGLIGIBLE**2 * total_squares] = 0
        spread = np.sqrt(residual_squares / np.maximum(counts.sum(axis=0), 1))
        shifts, gains = _site_effects(counts, site_means, squares, spread)
        return cls(by_site.names, mean, covariate_mean, slopes, spread, shifts, gains)

    def with_new_sites(
        self, matrix: Any, rows: np.ndarray, sites: np.ndarray, covariates: np.ndarray | None
    ) -> CombatModel:
        """Add the sites of `rows`, each located and scaled on those rows. The arguments are as for `fit`."""
        by_site = _RowsBySite(sites, rows)
        given = None if covariates is None else covariates[by_site.rows]
        moments = np.empty((3, len(by_site.names), len(self.mean)))
        for columns in column_blocks(matrix.shape):
            residuals = by_site.read(matrix, columns) - self._expected(given, columns)
            counts, site_means, deviations = by_site.centre(residuals)
            moments[:, :, columns] = counts, site_means, by_site.sums(deviations**2)
        counts, site_means, squares = moments
        shifts, gains = _site_effects(counts, site_means, squares, self.spread)
        return replace(
            self,
            sites=np.concatenate([self.sites, by_site.names]),
            shifts=np.vstack([self.shifts, shifts]),
            gains=np.vstack([self.gains, gains]),
        )

    def numbers_of(self, sites: np.ndarray) -> np.ndarray:
        """(n_rows,) each row's place in `sites`, or -1 if its site is not among them."""
        places = {name: place for place, name in enumerate(self.sites.tolist())}
        return np.array([places.get(str(name), -1) for name in sites], int)

    def harmonise(
        self, values: np.ndarray, site_numbers: np.ndarray, covariates: np.ndarray | None, columns: Columns
    ) -> np.ndarray:
        """Remove the sites' effects from some columns. No row depends on another.

        Parameters
        ----------
        values : ndarray of shape (n_rows, n_columns)
        site_numbers : ndarray of shape (n_rows,)
            From `numbers_of`. A row of an unknown site stays as it is.
        covariates : ndarray of shape (n_rows, n_covariates), or None
            NaN, as for a category that training had not seen, counts as the training mean.
        columns : slice or ndarray
            The features that `values` holds.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)
            float64. Missing cells stay missing.
        """
        expected = self._expected(covariates, columns)
        harmonised = values - expected
        harmonised -= self.shifts[:, columns][site_numbers]
        harmonised *= self.gains[:, columns][site_numbers]
        harmonised += expected
        unknown = site_numbers < 0
        harmonised[unknown] = values[unknown]
        return harmonised

    def of_features(self, order: np.ndarray) -> CombatModel:
        """The model whose feature i is this one's feature `order[i]`."""
        by_feature = ("mean", "slopes", "spread", "shifts", "gains")
        return replace(self, **{name: getattr(self, name)[..., order] for name in by_feature})

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in vars(self).values())

    def _expected(self, covariates: np.ndarray | None, columns: Columns) -> np.ndarray:
        if covariates is None:
            return self.mean[columns]
        return self.mean[columns] + np.nan_to_num(covariates - self.covariate_mean) @ self.slopes[:, columns]


def column_blocks(shape: tuple[int, ...]) -> list[slice]:
    """Cut the columns of a matrix of this shape into runs of about `BLOCK_CELLS` cells."""
    n_rows, n_columns = shape
    width = max(64, BLOCK_CELLS // n_rows)
    return [slice(start, min(start + width, n_columns)) for start in range(0, n_columns, width)]


class _RowsBySite:
    """Some rows, sorted by site, and sums over each site's."""

    def __init__(self, sites: np.ndarray, rows: np.ndarray) -> None:
        self.names, numbers, self.sizes = np.unique(
            np.asarray(sites[rows], str), return_inverse=True, return_counts=True
        )
        self.rows = rows[np.argsort(numbers, kind="stable")]

    def read(self, matrix: Any, columns: slice) -> np.ndarray:
        """A float64 copy of these rows' columns."""
        return np.asarray(np.asarray(matrix[:, columns])[self.rows], np.float64)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(n_sites, n_columns)"""
        return np.array([own.sum(axis=0) for own in np.split(values, np.cumsum(self.sizes)[:-1])])

    def centre(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By site, the count and the mean of the cells present; by row, the deviations (0 if missing)."""
        missing = np.isnan(values)
        if missing.any():
            counts = self.sums(~missing)
            means = self.sums(np.where(missing, 0, values)) / np.maximum(counts, 1)
        else:
            counts = np.tile(self.sizes[:, None], values.shape[1])
            means = self.sums(values) / counts
        deviations = values - np.repeat(means, self.sizes, axis=0)
        deviations[missing] = 0
        return counts, means, deviations


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", values, values)


def column_means(values: np.ndarray) -> np.ndarray:
    """The means of the cells present. That of a constant column is exact, so that it leaves no residual."""
    highest = np.nan_to_num(np.fmax.reduce(values, axis=0))
    present = ~np.isnan(values)
    return highest + np.sum(values - highest, axis=0, where=present) / np.maximum(present.sum(axis=0), 1)


def _within_site_solver(covariates: np.ndarray, by_site: _RowsBySite) -> np.ndarray:
    """(n_covariates, n_rows) times a feature, it gives the slopes of a regression on covariates and sites.

    Those are the slopes on the covariates' deviations from their site's means (Frisch, Waugh and Lovell).
    """
    _, _, deviations = by_site.centre(covariates)
    squares = _squares(deviations)
    varies = squares > NEGLIGIBLE**2 * _squares(covariates)
    # With columns of equal length, dependent ones are recognised whatever their units.
    scale = np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=varies)
    return np.linalg.pinv(deviations * scale, rtol=1e-7) * scale[:, None]


def _site_effects(
    counts: np.ndarray, means: np.ndarray, squares: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `shifts` and `gains`, from the (n_sites, n_features) moments of the residuals."""
    # A feature without spread is constant, and left alone; or it only tells the site, and is made constant.
    shifts = means.copy()
    gains = np.where(means == 0, 1.0, 0.0)
    varies = spread > 0
    sd = spread[varies]
    for site in range(len(counts)):
        location, variance = _shrunk(
            counts[site, varies], means[site, varies] / sd, squares[site, varies] / sd**2
        )
        shifts[site, varies] = location * sd
        gains[site, varies] = 1 / np.sqrt(variance)
    return shifts, gains


def _shrunk(counts: np.ndarray, means: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One site's posterior location (gamma*) and variance (delta*) of each standardised feature.

    `squares` are the sums of squares about the site's `means`, over `counts` cells. Where the site shows no
    variance, as with a single row, it is taken to have the pooled one, which is 1.
    """
    has_variance = squares > NEGLIGIBLE * counts
    variances = np.where(has_variance, squares / np.maximum(counts - 1, 1), 1)
    observed = counts > 0
    if observed.sum() < 2:  # a single feature has no others to borrow from
        return means, variances

    # The priors match the moments over the features: normal for locations, inverse gamma for variances.
    location_mean = means[observed].mean()
    location_variance = means[observed].var(ddof=1)
    variance_mean = variances[observed].mean()
    variance_variance = variances[observed].var(ddof=1)

    # The inverse gamma is worth 2 (1 + mean^2 / variance) rows, and its mean gets their share of the weight.
    # Both terms are multiplied by the variance here, since that can be 0.
    prior_weight = 2 * (variance_variance + variance_mean**2)
    total_weight = prior_weight + variance_variance * counts
    location_weight = location_variance * counts
    locations = means
    for _ in range(MOST_ITERATIONS):
        locations = (location_weight * means + variances * location_mean) / (location_weight + variances)
        about_locations = squares + counts * (means - locations) ** 2
        previous = variances
        variances = (variance_variance * about_locations + prior_weight * variance_mean) / total_weight
        if np.max(np.abs(variances / previous - 1)) < TOLERANCE:
            break
    return locations, variances
