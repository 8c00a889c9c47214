"""What the methods and tests need to know of where features lie. `neuroprct.layouts` supplies it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Places(Protocol):
    """Where p features lie. `neuroprct.layouts.Layout` describes each member in full."""

    @property
    def coords(self) -> np.ndarray | None:
        """(p, axes) positions in mm or pixels; None where features have no position."""

    @property
    def has_neighbours(self) -> bool:
        """Whether there is an `adjacency`. Asking does not build it."""

    @property
    def adjacency(self) -> csr_array | None:
        """(p, p) bool, symmetric: which features are neighbours."""

    def components(self, features: np.ndarray) -> np.ndarray:
        """For each of these features, the number (from 0) of its connected component among them."""

    def smooth(self, values: np.ndarray, fwhm: float) -> np.ndarray:
        """One map (p,) or several (n_maps, p), smoothed with a Gaussian of this full width."""


@dataclass(frozen=True, eq=False)
class NoNeighbours:
    """The `Places` of a bare array's columns: none is next to another, though they may have `coords`."""

    coords: np.ndarray | None = None
    has_neighbours = False
    adjacency = None

    def components(self, features: np.ndarray) -> np.ndarray:
        return np.arange(len(features))

    def smooth(self, values: np.ndarray, fwhm: float) -> np.ndarray:
        return values
