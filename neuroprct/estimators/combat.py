"""ComBat, as a scikit-learn transformer."""

from __future__ import annotations

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from neuroprct.core.adjust.combat_fitting import fit_combat
from neuroprct.core.adjust.harmonised import after_combat
from neuroprct.core.errors import InputError
from neuroprct.estimators.arguments import NO_ID


class ComBat(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Give every site the same mean and spread of each feature, by parametric ComBat.

    It is fitted on training rows, and then transforms any row of the same sites, each for itself. It never
    looks at the target, which must not be among the covariates either. Missing cells stay missing.

    A constant feature is left alone, and one that varies only between sites becomes constant. A site with one
    training row is shifted but not scaled, and a single feature is harmonised without shrinkage.

    Attributes
    ----------
    sites_ : ndarray of str, of shape (n_sites,)
    shifts_ : ndarray of shape (n_sites, n_features)
        What is subtracted from each site, in the features' units.
    gains_ : ndarray of shape (n_sites, n_features)
        What each site's residuals are then multiplied by.

    Examples
    --------
    >>> combat = ComBat().fit(X, site=site, covariates=table[["age", "sex"]])  # doctest: +SKIP
    >>> combat.transform(X_new, site=new_site, covariates=new_table[["age", "sex"]])  # doctest: +SKIP
    """

    # With scikit-learn's metadata routing on, these reach us without being asked for.
    __metadata_request__fit: ClassVar = {"site": True, "covariates": True}
    __metadata_request__transform: ClassVar = {"site": True, "covariates": True}

    def fit(self, X: Any, y: Any = None, site: Any = None, covariates: Any = None) -> Self:
        """Estimate each site's effects.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        site : array-like of shape (n_samples,)
            The scanner or centre of each row. It must be given.
        covariates : array-like or DataFrame of shape (n_samples, n_covariates), optional
            What is to be kept, such as age. Numbers act linearly. Text and pandas categoricals are
            categories.

        Returns
        -------
        self
        """
        X = self._rows(X, fitting=True)
        sites = _as_sites(site, len(X))
        given = _as_covariates(covariates, len(X))
        self._levels = {name: _levels_of(name, column) for name, column in given.items()}
        self._model = fit_combat(X, np.arange(len(X)), sites, self._encoded(given))
        self.sites_ = self._model.sites
        self.shifts_ = self._model.shifts
        self.gains_ = self._model.gains
        return self

    def transform(self, X: Any, site: Any = None, covariates: Any = None) -> np.ndarray:
        """Remove the sites' effects.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        site : array-like of shape (n_samples,)
            Each must have been seen by `fit`.
        covariates : array-like or DataFrame of shape (n_samples, n_covariates), optional
            Those that `fit` had. A DataFrame's columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self, "sites_")
        X = self._rows(X, fitting=False)
        sites = _as_sites(site, len(X))
        if unseen := np.setdiff1d(sites, self.sites_).tolist():
            raise InputError(
                f"ComBat was not fitted on the sites {unseen}; it knows {self.sites_.tolist()}. Fit it on "
                "rows of every site, or use neuroprct.evaluate and neuroprct.predict, which can estimate a "
                "new site."
            )
        return after_combat(X, self._model, sites, self._encoded(_as_covariates(covariates, len(X)))).copy()

    def fit_transform(self, X: Any, y: Any = None, site: Any = None, covariates: Any = None) -> np.ndarray:
        """`fit`, and then `transform` the same rows."""
        return self.fit(X, y, site, covariates).transform(X, site, covariates)

    def _rows(self, X: Any, fitting: bool) -> np.ndarray:
        return validate_data(
            self,
            X,
            reset=fitting,
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if fitting else 1,
        )

    def _encoded(self, given: dict[Any, np.ndarray]) -> np.ndarray | None:
        """The covariates as numbers, with a 0/1 column for each level of a category."""
        names = list(self._levels)
        if set(given) != set(names):
            both_named = all(isinstance(name, str) for name in (*names, *given))
            if both_named or len(given) != len(names):
                raise InputError(f"fit had the covariates {names}, but {list(given)} are given now.")
            given = dict(zip(names, given.values(), strict=True))
        columns = [_encode(name, given[name], levels) for name, levels in self._levels.items()]
        return np.column_stack(columns) if columns else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _as_sites(site: Any, n_rows: int) -> np.ndarray:
    if site is None:
        raise InputError(
            "ComBat needs each row's site: give site=. In a Pipeline, first call "
            "sklearn.set_config(enable_metadata_routing=True), and give site= to fit and to predict."
        )
    return _as_names(_as_column("site", site, n_rows))


def _as_column(title: str, values: Any, n_rows: int) -> np.ndarray:
    """(n_rows,) objects, none of them missing."""
    column = np.asarray(values, object)
    if column.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"{title} has shape {column.shape}, but X has {n_rows} rows.")
    column = column.ravel()
    if (unknown := np.isin(_as_names(column), NO_ID)).any():
        raise InputError(f"{title} is missing in row {unknown.argmax()} (counted from 0).")
    return column


def _as_names(column: np.ndarray) -> np.ndarray:
    """As text, in which 2 and 2.0 are the same name."""
    return np.array(
        [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in column]
    )


def _as_covariates(covariates: Any, n_rows: int) -> dict[Any, np.ndarray]:
    """Each covariate by name or, in a plain array, by position. A category's values are text."""
    if covariates is None:
        return {}
    if hasattr(covariates, "columns") or isinstance(covariates, dict):
        given = {name: covariates[name] for name in covariates.keys()}  # noqa: SIM118 (it may be a DataFrame)
    elif np.ndim(covariates) == 2:
        given = dict(enumerate(np.asarray(covariates, object).T))
    else:
        given = {0: covariates}
    columns = {}
    for name, values in given.items():
        column = _as_column(f"The covariate {name!r}", values, n_rows)
        is_categorical = str(getattr(values, "dtype", "")) == "category"
        is_number = not is_categorical and all(isinstance(cell, Real | np.bool_) for cell in column)
        columns[name] = column.astype(np.float64) if is_number else _as_names(column)
    return columns


def _levels_of(name: Any, column: np.ndarray) -> np.ndarray | None:
    """None for a column of numbers."""
    if column.dtype.kind == "f":
        return None
    levels = np.unique(column)
    if len(levels) > max(2, len(column) / 2):
        raise InputError(
            f"The covariate {name!r} has {len(levels)} categories in {len(column)} rows, which is too many. "
            "If it holds numbers, give them as numbers and not as text."
        )
    return levels


def _encode(name: Any, column: np.ndarray, levels: np.ndarray | None) -> np.ndarray:
    if levels is None:
        if column.dtype.kind != "f" or not np.isfinite(column).all():
            raise InputError(f"The covariate {name!r} must hold finite numbers.")
        return column
    names = _as_names(column)
    if unseen := np.setdiff1d(names, levels).tolist():
        raise InputError(f"The covariate {name!r} holds {unseen}, but fit saw only {levels.tolist()}.")
    return (names[:, None] == levels).astype(np.float64)
