"""What was done to the training images, so that new images can be read in the same way."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from neuroprct.layouts.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """The way from a file's voxels to a layout's.

    Attributes
    ----------
    source : Geometry
        The grid of the files. It differs from the layout's only after resampling.
    smooth, resample : float or None
        The Gaussian's full width at half maximum, and the size of the new voxels, in mm or pixels.
    usable : bool array of the source's shape, or None
        The voxels that smoothing and resampling draw on; None for all.
    never_zero : bool array of the source's shape, or None
        The voxels in which a zero means "no data".
    depth : int or None
        The bits to a pixel, for pictures.
    double : bool
        Whether the images differ so finely that float32 would blur their rows.
    """

    source: Geometry
    smooth: float | None = None
    resample: float | None = None
    usable: np.ndarray | None = None
    never_zero: np.ndarray | None = None
    depth: int | None = None
    double: bool = False

    @property
    def dtype(self) -> type:
        """The floating-point type of the rows."""
        return np.float64 if self.double else np.float32

    @property
    def filters(self) -> bool:
        """Whether images are smoothed or resampled."""
        return bool(self.smooth or self.resample)

    def to_saved(self) -> dict[str, Any]:
        """Each field by name, as an array or a JSON value."""
        saved = {field.name: getattr(self, field.name) for field in fields(self)}
        return saved | {"source": self.source.to_json()}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Preprocessing:
        """The reverse of `to_saved`. A field that was not saved takes its default."""
        values = {field.name: saved[field.name] for field in fields(cls) if field.name in saved}
        values["source"] = Geometry.from_json(saved["source"])
        return cls(**values)
