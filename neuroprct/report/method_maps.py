"""What the figures need to know of one method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class MethodMaps:
    """One method's maps, as plain values.

    Attributes
    ----------
    name : str
    maps : dict of ndarray of shape (n_features,)
        Every map, under the name of its saved file.
    own_maps : list of str
        The names of the maps that are peculiar to this method.
    weights : dict of ndarray of shape (n_features,)
        The final model's weights, by classifier.
    labels : tuple
        The negative class, then the positive.
    noun : str
        What a feature is called, such as "voxel".
    n_folds : int
    selects : bool
        Whether the method picks among the features, rather than use them all.
    perc_counts_models : bool
        Whether `perc` is the share of an ensemble's models.
    features : DataFrame or None
        As features.tsv, where features have names: in tables, and for region means.
    stability_path : DataFrame or None
        As stability_path.tsv.
    """

    name: str
    maps: dict[str, np.ndarray]
    own_maps: list[str]
    weights: dict[str, np.ndarray]
    labels: tuple[Any, Any]
    noun: str
    n_folds: int
    selects: bool
    perc_counts_models: bool
    features: pd.DataFrame | None
    stability_path: pd.DataFrame | None
