"""The results of the voxelwise test, with the places of their features."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from neuroprct.inference.voxelwise_statistics import VoxelwiseStatistics
from neuroprct.layouts import Layout

_BY_FEATURE = ("t", "degrees_of_freedom", "p_max_t", "tfce", "p_max_tfce")


@dataclass(eq=False, repr=False, kw_only=True)
class VoxelwiseResult(VoxelwiseStatistics):
    """What `voxelwise_test` returns, and `Results.voxelwise` holds.

    It has the attributes of `VoxelwiseStatistics`, such as `t`, `p_max_t`, `tfce` and `p_max_tfce`.

    Attributes
    ----------
    space : Layout
        Where the features lie.
    labels : tuple
        The negative class, then the positive.
    """

    space: Layout
    labels: tuple[Any, Any]

    @classmethod
    def of(cls, statistics: VoxelwiseStatistics, space: Layout, labels: tuple[Any, Any]) -> VoxelwiseResult:
        """Add the layout and the labels to what `inference.voxelwise.voxelwise` returned."""
        found = {part.name: getattr(statistics, part.name) for part in fields(VoxelwiseStatistics)}
        return cls(**found, space=space, labels=labels)

    def reordered(self, order: np.ndarray) -> VoxelwiseResult:
        """The same results, in which what was feature `order[i]` is feature i."""
        arrays = {name: getattr(self, name) for name in _BY_FEATURE}
        return replace(self, **{name: values[order] for name, values in arrays.items() if values is not None})
