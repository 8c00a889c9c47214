"""Parametric ComBat (Johnson, Li and Rabinovic 2007), which gives every site the same mean and spread.

A feature is modelled as what the covariates predict, plus a site's shift, plus noise of the site's own
scale. `combat_fitting` estimates the model, and `harmonised` applies it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np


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

    def numbers_of(self, sites: np.ndarray) -> np.ndarray:
        """(n_rows,) each row's place in `sites`, or -1 if its site is not among them."""
        places = {name: place for place, name in enumerate(self.sites.tolist())}
        return np.array([places.get(str(name), -1) for name in sites], int)

    def centred(self, covariates: np.ndarray | None, n_rows: int) -> np.ndarray:
        """(n_rows, n_covariates) less the training means. NaN, as for an unseen category, becomes 0."""
        if covariates is None:
            return np.zeros((n_rows, len(self.covariate_mean)))
        return np.nan_to_num(covariates - self.covariate_mean)

    def of_features(self, order: np.ndarray) -> CombatModel:
        """The model whose feature i is this one's feature `order[i]`."""
        by_feature = ("mean", "slopes", "spread", "shifts", "gains")
        return replace(self, **{name: getattr(self, name)[..., order] for name in by_feature})

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in vars(self).values())
