"""Rows to predict, with their sites' effects removed as in training."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from neuroprct.core.adjust.combat import CombatModel
from neuroprct.core.linear_model import LinearModel


class RowsToPredict:
    """New rows, ready for the linear models of an analysis.

    Parameters
    ----------
    matrix : array of shape (n_rows, n_features)
    confounds : ndarray of shape (n_rows, n_confounds), or None
    sites : ndarray of shape (n_rows,), or None
    estimated : list of ndarray of int
        The rows of each new site that is to be estimated from them.
    combat : CombatModel or None
        Training's. Without it, the known sites' means are among the confounds.
    allocate : callable
        Makes an empty matrix from a shape and a type.

    Attributes
    ----------
    matrix : array of shape (n_rows, n_features)
        What the models are given.
    """

    def __init__(
        self,
        matrix: Any,
        confounds: np.ndarray | None,
        sites: np.ndarray | None,
        estimated: list[np.ndarray],
        combat: CombatModel | None,
        allocate: Callable[..., np.ndarray],
    ) -> None:
        self.matrix = matrix
        self._confounds = confounds
        self._to_centre = estimated if combat is None else []
        if combat is None and not estimated:
            return
        # Imported here, since other predictions need not load Numba.
        from neuroprct.core.adjust.combat_fitting import with_new_sites
        from neuroprct.core.adjust.harmonised import after_combat, filled_within_sets

        if combat is not None:
            assert sites is not None
            if estimated:
                combat = with_new_sites(combat, matrix, np.concatenate(estimated), sites, confounds)
            self.matrix = after_combat(matrix, combat, sites, confounds).copy(allocate)
        elif np.isnan(matrix.min()):
            # A missing cell then lies at the training mean, once its site is centred.
            self.matrix = filled_within_sets(matrix, estimated).copy(allocate)

    def decide(self, model: LinearModel) -> np.ndarray:
        """(n_rows,) or (n_rows, n_classes) the model's decisions.

        It is linear, so moving a site's features and confounds to the training means moves the site's mean
        decision to the decision there. A row of missing values gets just that decision.
        """
        decisions = model.decide(self.matrix, self._confounds)
        no_features = np.full((1, model.weights.shape[-1]), np.nan)
        no_confounds = np.full((1, model.confound_weights.shape[-1]), np.nan)
        for rows in self._to_centre:
            decisions[rows] += model.decide(no_features, no_confounds) - decisions[rows].mean(axis=0)
        return decisions
