"""A mask or an atlas that the user gives, and its place on the images' grid."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.inputs.images.sources import header_notes, open_source
from neuroprct.layouts.geometry import Geometry

ROUNDING = 1e-3


@dataclass(frozen=True)
class LabelImage:
    """A mask or an atlas, on its own grid."""

    name: str
    values: np.ndarray
    geometry: Geometry
    files: dict[str, str] = field(default_factory=dict)  # path: checksum
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, item: Any, role: str) -> LabelImage:
        """Read one volume or picture; whatever is not finite lies outside."""
        source = open_source(item, f"The {role}")
        name = source.name if source.name == f"The {role}" else f"The {role} {source.name}"
        if source.count > 1:
            raise InputError(f"{name} has {source.count} volumes. Give one 3-D image.")
        values = source.volume()
        if values.dtype.kind == "f":
            values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
        if not values.any():
            raise InputError(f"{name} is empty. Give one that marks some voxels.")
        return cls(name, values, source.geometry, source.checksums, header_notes([source]))

    def onto(self, geometry: Geometry, notes: list[str]) -> np.ndarray:
        """The values on another grid, by nearest neighbour if need be. Adds to `notes`."""
        notes += self.notes
        if self.geometry.matches(geometry):
            return self.geometry.reorder(self.values, geometry)
        grids = f"it has {self.geometry}; the images have {geometry}"
        if not (geometry.is_volume and self.geometry.is_volume):
            raise InputError(f"{self.name} does not fit: {grids}. Give one of the same kind and size.")
        sampled = self.geometry.sample(self.values, geometry)
        if not sampled.any():
            raise InputError(f"{self.name} lies outside the images: {grids}. Give one in the same space.")
        notes.append(f"{self.name} was resampled to the images' grid (nearest neighbour): {grids}.")
        return sampled


def read_mask(item: Any) -> LabelImage:
    """A mask holds zero and one other value, give or take rounding."""
    given = LabelImage.read(item, "mask")
    marked = given.values[given.values != 0].astype(np.float64)
    level = marked[np.abs(marked).argmax()]
    scaled = marked / level
    distance_from_0_or_1 = np.minimum(np.abs(scaled), np.abs(scaled - 1))
    if distance_from_0_or_1.max() > ROUNDING:
        raise InputError(
            f"{given.name} is not binary: its values run from {given.values.min():g} to "
            f"{given.values.max():g}. Threshold it first, as in "
            f"nilearn.image.binarize_img(mask, threshold={level / 2:.2g}); "
            "for labelled regions, use --atlas with --regions."
        )
    return replace(given, values=given.values / level > 0.5)
