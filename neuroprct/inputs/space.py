"""Where the features live, the preprocessing that made them, and the way back to images."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.core.run import single_threaded_blas

if TYPE_CHECKING:
    from neuroprct.inputs.images.geometry import Geometry

_ARRAYS = ("mask", "mean", "atlas", "usable", "never_zero")
_GEOMETRIES = ("geometry", "source")


@dataclass(eq=False, repr=False)
class Space:
    """The features of a cohort: voxels or pixels of `mask` in C order, region means, or table columns."""

    kind: Literal["volume", "picture", "table"]
    n_features: int
    feature_names: list[str] | None = None  # None for voxels, pixels and plain arrays
    description: str = ""
    in_mni: bool = False
    standardized: bool = False

    # The grid of the maps, and arrays of its shape.
    geometry: Geometry | None = None
    mask: np.ndarray | None = None
    mean: np.ndarray | None = None
    atlas: np.ndarray | None = None
    region_names: dict[int, str] = field(default_factory=dict)
    region_means: bool = False

    # The grid of the files, and what was done to them.
    source: Geometry | None = None
    depth: int | None = None  # bits to a pixel
    smooth: float | None = None
    resample: float | None = None
    usable: np.ndarray | None = None  # the source voxels that smoothing and resampling draw on
    never_zero: np.ndarray | None = None  # the source voxels in which a zero means "no data"
    double: bool = False  # the images differ so finely that float32 would blur their rows

    def __repr__(self) -> str:
        return f"Space({self.kind}, {self.n_features:,} features)"

    @cached_property
    def mask_img(self) -> Any:
        """The mask as a NIfTI image; None for pictures and tables."""
        if self.kind != "volume" or self.geometry is None or self.mask is None:
            return None
        return self.geometry.image(self.mask.astype(np.uint8))

    @cached_property
    def mean_image(self) -> Any:
        """The mean over the whole field of view: a NIfTI image, a 2-D array, or None without images."""
        return None if self.geometry is None or self.mean is None else self.geometry.image(self.mean)

    @cached_property
    def grid(self) -> np.ndarray | None:
        """Voxel or pixel indices, features x axes."""
        return None if self.mask is None or self.region_means else np.argwhere(self.mask)

    @cached_property
    def coords(self) -> np.ndarray | None:
        """Places in mm (pixels for pictures), features x axes."""
        if self.geometry is None or self.grid is None:
            return None
        with single_threaded_blas():
            return self.geometry.places(self.grid)

    @property
    def dtype(self) -> type:
        """The floating-point type of rows that are read from images."""
        return np.float64 if self.double else np.float32

    @property
    def voxel_volume(self) -> float | None:
        return self.geometry.voxel_volume if self.geometry and self.kind == "volume" else None

    def region_of_feature(self) -> np.ndarray | None:
        """The atlas name of each feature, '' outside every region; None without an atlas."""
        if self.atlas is None:
            return None
        ids, position = np.unique(self.atlas[self.mask], return_inverse=True)
        names = np.array([self.region_names.get(int(region), "") for region in ids], object)
        return names if self.region_means else names[position]

    def to_image(self, values: Any, dtype: type = np.float32) -> Any:
        """Paint a value per feature as a volume or picture, 0 outside the mask.

        Several rows of values give a 4-D image, or a stack of pictures with the rows first.
        """
        if self.geometry is None or self.mask is None:
            raise InputError("These features are columns of a table, so they cannot be drawn as an image.")
        values = np.asarray(values, dtype)
        if values.ndim not in (1, 2) or values.shape[-1] != self.n_features:
            raise InputError(f"Expected {self.n_features} values to a row; got the shape {values.shape}.")
        if self.region_means and self.atlas is not None:
            values = values[..., np.unique(self.atlas[self.mask], return_inverse=True)[1]]
        painted = np.zeros(values.shape[:-1] + self.mask.shape, values.dtype)
        for layer, row in zip(painted.reshape(-1, *self.mask.shape), np.atleast_2d(values), strict=True):
            layer[self.mask] = row
        stacked_volumes = values.ndim == 2 and self.kind == "volume"
        return self.geometry.image(np.moveaxis(painted, 0, -1) if stacked_volumes else painted)

    def save(self, folder: str | Path) -> None:
        """Write space.json, space.npz for images, and mask.nii.gz for volumes."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        state = {item.name: getattr(self, item.name) for item in fields(self)}
        arrays = {name: array for name in _ARRAYS if (array := state.pop(name)) is not None}
        state |= {name: state[name].to_json() for name in _GEOMETRIES if state[name]}
        (folder / "space.json").write_text(json.dumps(state, indent=1), encoding="utf-8")
        if arrays:
            np.savez_compressed(folder / "space.npz", **arrays)
        if self.mask_img is not None:
            self.mask_img.to_filename(folder / "mask.nii.gz")

    @classmethod
    def load(cls, folder: str | Path) -> Space:
        state = json.loads(Path(folder, "space.json").read_text(encoding="utf-8"))
        state["region_names"] = {int(region): name for region, name in state["region_names"].items()}
        if state["kind"] != "table":
            from neuroprct.inputs.images.geometry import Geometry

            state |= {name: Geometry.from_json(state[name]) for name in _GEOMETRIES if state[name]}
            with np.load(Path(folder, "space.npz")) as arrays:
                state |= dict(arrays)
        return cls(**state)
