"""One method's share of the results."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neuroprct.core.errors import InputError
from neuroprct.inference.permutations import p_values
from neuroprct.report.method_maps import MethodMaps
from neuroprct.report.wording import feature_noun
from neuroprct.results.clusters import axis_names, cluster_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from scipy import sparse

    from neuroprct.inputs.space import Space
    from neuroprct.validation.findings import Findings


class MethodResult:
    """What `results[name]` gives. Arrays have an entry for each feature; what a method lacks is None.

    Attributes
    ----------
    perc : selection probability, 0..1, for stability methods; or the share of an ensemble's models.
    nsel : features (or components) kept by each fold.
    stable : what the method selects on the whole cohort.
    effect, paired_effect : Cohen's d and dz, positive minus negative class. All methods share them.
    models, weights, patterns : by classifier, the final linear model, its weights and their Haufe pattern.
    tables, facts, settings, description : what else the method recorded of itself.
    """

    def __init__(self, name: str, findings: Findings, space: Space, labels: tuple[Any, Any]) -> None:
        self.name, self.space, self.labels = name, space, labels
        self.found = found = findings.methods[name]
        self.effect, self.paired_effect = findings.effect, findings.paired_effect
        self.perc, self.nsel, self.stable = found.perc, found.nsel, found.stable
        self.models, self.patterns = found.models, found.patterns
        self.weights = {classifier: model.weights for classifier, model in found.models.items()}
        self.facts, self.settings, self.description = found.facts, found.settings, found.description

    def __repr__(self) -> str:
        return f"<MethodResult {self.name!r}: {len(self.nsel)} folds, {self.space.n_features:,} features>"

    @property
    def selects(self) -> bool:
        """Whether the method picks among the features, rather than use them all."""
        if self.stable is None:
            return False
        return self.perc is not None or not (self.stable.all() and (self.nsel == len(self.stable)).all())

    @property
    def perc_counts_models(self) -> bool:
        """Whether `perc` is the share of an ensemble's models, the method having none of its own."""
        return "n_models" in self.facts and not any(name.endswith("_perc") for name in self.found.maps)

    @cached_property
    def selected(self) -> sparse.csr_array | None:
        """Folds x features: which fold kept which feature."""
        from scipy import sparse

        if self.found.kept is None:
            return None
        folds = [np.flatnonzero(self._unpack(bits)).astype(np.int32) for bits in self.found.kept]
        starts = np.cumsum([0, *map(len, folds)])
        shape = (len(folds), self.space.n_features)
        return sparse.csr_array((np.ones(starts[-1], bool), np.concatenate(folds), starts), shape=shape)

    @cached_property
    def fsel(self) -> np.ndarray | None:
        """The number of folds that kept each feature."""
        if self.found.kept is None:
            return None
        counts = np.zeros(self.space.n_features, np.int32)
        for bits in self.found.kept:
            counts += self._unpack(bits)
        return counts

    def _unpack(self, bits: np.ndarray) -> np.ndarray:
        return np.unpackbits(bits, count=self.space.n_features).view(bool)

    @cached_property
    def maps(self) -> dict[str, np.ndarray]:
        """Every array by feature, under the name of its saved file or its column in `features`."""
        maps = {
            "perc": self.perc,
            "fsel": self.fsel,
            "stable": self.stable,
            **self.found.maps,
            "effect": self.effect,
            "paired_effect": self.paired_effect,
            **{f"weights_{classifier}": values for classifier, values in self.weights.items()},
            **{f"pattern_{classifier}": values for classifier, values in self.patterns.items()},
        }
        return {name: values for name, values in maps.items() if values is not None}

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The method's own tables. Scores of single settings carry their warning with them."""
        return {
            name: table.assign(status="exploratory") if name == "tuning" else table
            for name, table in self.found.tables.items()
        }

    def image(self, name: str) -> Any:
        """One of `maps` as a Nifti1Image; for pictures, as a 2-D array."""
        return self._to_image(self._map(name))

    def _map(self, name: str) -> np.ndarray:
        if name not in self.maps:
            raise InputError(f"{self.name} has no map {name!r}. It has: {', '.join(self.maps)}.")
        return self.maps[name]

    def _to_image(self, values: np.ndarray | None) -> Any:
        if self.space.kind == "table":
            raise InputError(f"A table of features has no images. See results[{self.name!r}].features.")
        return None if values is None else self.space.to_image(values)

    @property
    def perc_img(self) -> Any:
        return self._to_image(self.perc)

    @property
    def fsel_img(self) -> Any:
        return self._to_image(self.fsel)

    @property
    def stable_img(self) -> Any:
        return self._to_image(self.stable)

    @property
    def effect_img(self) -> Any:
        return self._to_image(self.effect)

    @property
    def paired_effect_img(self) -> Any:
        return self._to_image(self.paired_effect)

    def weights_img(self, classifier: str | None = None) -> Any:
        """The final model's weights; by default, the first classifier's."""
        return self.image(f"weights_{classifier or next(iter(self.weights), '')}")

    def pattern_img(self, classifier: str | None = None) -> Any:
        """The final model's Haufe pattern; by default, the first classifier's."""
        return self.image(f"pattern_{classifier or next(iter(self.patterns), '')}")

    @cached_property
    def clusters(self) -> pd.DataFrame | None:
        """As clusters.tsv. None where features have no grid: tables and region means."""
        return None if self.space.grid is None else cluster_table(self.found, self.effect, self.space)

    @cached_property
    def features(self) -> pd.DataFrame:
        """As features.tsv: a row for each feature, in their own order. `rank` 1 is the most reliable."""
        columns: dict[str, Any]
        if self.space.coords is None:
            columns = {"feature": self.space.feature_names or np.arange(self.space.n_features)}
        else:
            columns = dict(zip(axis_names(self.space), self.space.coords.T, strict=True))
        columns |= self.maps
        if self.space.grid is None and self.found.null_maxima is not None:
            columns["p_value"] = p_values(np.abs(self.effect), self.found.null_maxima)
        keys = [key for key in (np.abs(self.effect), self.fsel, self.perc) if key is not None]
        columns["rank"] = np.argsort(np.lexsort([-key for key in keys])) + 1
        return pd.DataFrame(columns)

    @property
    def for_figures(self) -> MethodMaps:
        """The plain values from which this method's figures are drawn."""
        return MethodMaps(
            name=self.name,
            maps=self.maps,
            own_maps=list(self.found.maps),
            weights=self.weights,
            labels=self.labels,
            noun=feature_noun(self.space),
            n_folds=len(self.nsel),
            selects=self.selects,
            perc_counts_models=self.perc_counts_models,
            features=self.features if self.space.grid is None else None,
            stability_path=self.tables.get("stability_path"),
        )

    def plot(
        self,
        name: str | None = None,
        *,
        title: str | None = None,
        output_file: str | os.PathLike[str] | None = None,
    ) -> Figure:
        """Draw a glass brain, an overlay on the mean picture, or a table's ranked features.

        Parameters
        ----------
        name : str, optional
            One of `maps`. By default, colour is the signed effect of what the method selects.
        title : str, optional
        output_file : path, optional
            Where to save the figure, in the format that the name ends with.

        Returns
        -------
        matplotlib.figure.Figure
            It is pyplot's, ready for `plt.show()`, unless it went to `output_file`.
        """
        from neuroprct.report.figures.gallery import figures_for, plot_map

        if name is not None:
            self._map(name)
        return plot_map(figures_for(self.space).draw_map, self.for_figures, name, title, output_file)

    def plot_glass_brain(
        self,
        name: str | None = None,
        *,
        title: str | None = None,
        output_file: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Figure:
        """`plot` for brain images, with the options of `nilearn.plotting.plot_glass_brain`.

        Parameters
        ----------
        name, title, output_file
            As for `plot`.
        **options
            Such as `threshold`, `cmap`, `display_mode`, `axes` and `vmax`. Unlike nilearn, the default
            is to hide no value, to keep the signs, and to show the views "lyrz".

        Returns
        -------
        matplotlib.figure.Figure
            With `axes` or `figure`, the figure that was drawn on.
        """
        from neuroprct.report.figures.gallery import figures_for, plot_map

        if name is not None:
            self._map(name)
        draw = figures_for(self.space).draw_glass_brain
        return plot_map(draw, self.for_figures, name, title, output_file, **options)
