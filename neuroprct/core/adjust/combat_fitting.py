"""Estimating a `CombatModel`. The target plays no part.

Each site's shifts and scales are shrunk towards their means over the features (empirical Bayes).
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from neuroprct.core.adjust.combat import CombatModel
from neuroprct.core.adjust.confounds import NEGLIGIBLE
from neuroprct.core.adjust.site_moments import RowsBySite, SiteMoments, column_blocks, column_means
from neuroprct.core.compiled import kernel

TOLERANCE = 1e-6
"""The shrinkage is iterated until no variance changes by more than this share."""
MOST_ITERATIONS = 200


def fit_combat(
    matrix: Any, rows: np.ndarray, sites: np.ndarray, covariates: np.ndarray | None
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
    by_site = RowsBySite(sites, rows)
    given = np.empty((len(rows), 0)) if covariates is None else covariates[rows]
    covariate_mean = given.mean(axis=0)
    solver = _within_site_solver(given, by_site)
    centred = given - covariate_mean

    n_features = matrix.shape[1]
    mean = np.empty(n_features)
    slopes = np.empty((len(covariate_mean), n_features))
    residual_moments = np.empty((3, len(by_site.names), n_features))
    total_squares = np.empty(n_features)
    for columns in column_blocks(matrix.shape):
        values = by_site.read(matrix, columns)
        mean[columns] = column_means(values, np.arange(len(rows)))
        values -= mean[columns]
        # A missing cell deviates by 0, so it counts as its site's mean in the slopes.
        moments, deviations = by_site.centre(values)
        within_squares = moments.squares.sum(axis=0)
        total_squares[columns] = within_squares + (moments.counts * moments.means**2).sum(axis=0)
        if len(covariate_mean):
            varies_within = within_squares > NEGLIGIBLE**2 * total_squares[columns]
            slopes[:, columns] = solver @ deviations * varies_within
            values -= np.dot(centred, slopes[:, columns])
            moments, _ = by_site.centre(values)
        residual_moments[:, :, columns] = moments

    moments = SiteMoments(*residual_moments)
    residual_squares = moments.squares.sum(axis=0)
    residual_squares[residual_squares <= NEGLIGIBLE**2 * total_squares] = 0
    spread = np.sqrt(residual_squares / np.maximum(moments.counts.sum(axis=0), 1))
    shifts, gains = _site_effects(moments, spread)
    return CombatModel(by_site.names, mean, covariate_mean, slopes, spread, shifts, gains)


def with_new_sites(
    model: CombatModel, matrix: Any, rows: np.ndarray, sites: np.ndarray, covariates: np.ndarray | None
) -> CombatModel:
    """Add the sites of `rows` to a model, each located and scaled on those rows; see `fit_combat`."""
    by_site = RowsBySite(sites, rows)
    given = model.centred(covariates, len(sites))[rows]
    residual_moments = np.empty((3, len(by_site.names), len(model.mean)))
    for columns in column_blocks(matrix.shape):
        expected = model.mean[columns] + given @ model.slopes[:, columns]
        residual_moments[:, :, columns], _ = by_site.centre(by_site.read(matrix, columns) - expected)
    shifts, gains = _site_effects(SiteMoments(*residual_moments), model.spread)
    return replace(
        model,
        sites=np.concatenate([model.sites, by_site.names]),
        shifts=np.vstack([model.shifts, shifts]),
        gains=np.vstack([model.gains, gains]),
    )


def _within_site_solver(covariates: np.ndarray, by_site: RowsBySite) -> np.ndarray:
    """(n_covariates, n_rows) times a feature, it gives the slopes of a regression on covariates and sites.

    Those are the slopes on the covariates' deviations from their site's means (Frisch, Waugh and Lovell).
    """
    moments, deviations = by_site.centre(covariates)
    squares = moments.squares.sum(axis=0)
    varies = squares > NEGLIGIBLE**2 * np.square(covariates).sum(axis=0)
    # With columns of equal length, dependent ones are recognised whatever their units.
    scale = np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=varies)
    return np.linalg.pinv(deviations * scale, rtol=1e-7) * scale[:, None]


def _site_effects(moments: SiteMoments, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `shifts` and `gains`, from the moments of the residuals."""
    # A feature without spread is constant, and left alone; or it only tells the site, and is made constant.
    shifts = moments.means.copy()
    gains = np.where(shifts == 0, 1.0, 0.0)
    varies = spread > 0
    sd = spread[varies]
    for site, (counts, means, squares) in enumerate(zip(*moments, strict=True)):
        location, variance = _shrunk(counts[varies], means[varies] / sd, squares[varies] / sd**2)
        shifts[site][varies] = location * sd
        gains[site][varies] = 1 / np.sqrt(variance)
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
    location_prior = means[observed].mean(), means[observed].var(ddof=1)
    variance_prior = variances[observed].mean(), variances[observed].var(ddof=1)
    locations = np.empty(len(means))
    for _ in range(MOST_ITERATIONS):
        if not _update_posteriors(
            counts, means, squares, location_prior, variance_prior, locations, variances
        ):
            break
    return locations, variances


@kernel
def _update_posteriors(
    counts: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    location_prior: tuple[float, float],
    variance_prior: tuple[float, float],
    locations: np.ndarray,
    variances: np.ndarray,
) -> int:
    """Write the `locations` given the `variances`, and then those given the locations.

    Each prior is a mean and a variance. Returns how many variances have changed by more than `TOLERANCE`.
    """
    location_mean, location_variance = location_prior
    variance_mean, variance_variance = variance_prior
    # The inverse gamma is worth 2 (1 + mean^2 / variance) rows, and its mean gets their share of the weight.
    # Both terms are multiplied by the variance here, since that can be 0.
    prior_weight = 2 * (variance_variance + variance_mean**2)
    n_changed = 0
    for j in range(len(counts)):
        previous = variances[j]
        location_weight = location_variance * counts[j]
        locations[j] = (location_weight * means[j] + previous * location_mean) / (location_weight + previous)
        about_location = squares[j] + counts[j] * (means[j] - locations[j]) ** 2
        total_weight = prior_weight + variance_variance * counts[j]
        variances[j] = (variance_variance * about_location + prior_weight * variance_mean) / total_weight
        n_changed += abs(variances[j] - previous) > TOLERANCE * previous
    return n_changed
