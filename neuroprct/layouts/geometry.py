"""The grid of a volume or a picture, and how two grids relate."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation, ornt_transform

SAME_GRID = 0.025
"""Two grids are one if their corners lie within this share of a voxel."""

ALIGNED = 2
"""The NIfTI space code given to formats that have none."""


@dataclass(frozen=True, eq=False)
class Geometry:
    """A grid of voxels or pixels, and where it lies. A pixel counts as 1 mm.

    "Canonical" arrays have axes that run to the right, the front and the top (RAS), however they were stored.

    Attributes
    ----------
    shape : tuple of int
    affine : (4, 4), or (3, 3) for pictures
        From indices to mm.
    sform_code, qform_code, qform
        What a NIfTI header says of the space. Maps inherit it.
    unit_as_stated : bool
        False if the header's unit of length was impossible, so that another was taken.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    sform_code: int = ALIGNED
    qform_code: int = 0
    qform: np.ndarray | None = None
    unit_as_stated: bool = True

    @classmethod
    def of_picture(cls, shape: tuple[int, ...]) -> Geometry:
        return cls(shape, np.eye(3))

    @property
    def is_volume(self) -> bool:
        return len(self.shape) == 3

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def spacing(self) -> np.ndarray:
        """The length of a voxel along each axis, in mm."""
        return voxel_sizes(self.affine)

    @property
    def voxel_volume(self) -> float:
        """In cubic mm."""
        return float(abs(np.linalg.det(self.affine)))

    @cached_property
    def orientation(self) -> np.ndarray:
        """(axes, 2) for each stored axis, the canonical axis nearest to it, and 1 or -1 for its direction."""
        return io_orientation(self.affine)

    def __str__(self) -> str:
        shape = " x ".join(map(str, self.shape))
        if not self.is_volume:
            return f"{self.shape[1]} x {self.shape[0]} pixels"
        spacing = " x ".join(f"{length:.5g}" for length in self.spacing)
        origin = ", ".join(f"{round(place, 2) + 0:g}" for place in self.affine[:3, 3])
        axes = "".join(nib.aff2axcodes(self.affine))
        # The tilt is the largest angle between an axis of the grid and the nearest axis of the world.
        cosine = (np.abs(self.affine[:3, :3]).max(axis=0) / self.spacing).min()
        tilt = math.degrees(math.acos(min(1, cosine)))
        tilted = f", tilted {tilt:.2f} degrees" if tilt >= 0.005 else ""
        return f"{shape} voxels of {spacing} mm ({axes}{tilted}) starting at ({origin}) mm"

    def places(self, indices: np.ndarray) -> np.ndarray:
        """Where voxels lie, in mm."""
        return apply_affine(self.affine, indices)

    def matches(self, other: Geometry) -> bool:
        """Whether both hold the same voxels, in whatever order they are stored."""
        if self._stored_like(other):
            return True
        if self.is_volume != other.is_volume or not self.is_volume:
            return False
        turn = self._turn_to(other)
        if np.isnan(turn).any():
            return False
        turned_shape = tuple(np.array(self.shape)[np.argsort(turn[:, 0])])
        if turned_shape != other.shape:
            return False
        # Two affine maps differ most at a corner, so the corners stand for all voxels.
        corners = list(product(*((-0.5, length - 0.5) for length in other.shape)))
        turned = self.affine @ inv_ornt_aff(turn, self.shape)
        gaps = np.linalg.norm(apply_affine(turned, corners) - apply_affine(other.affine, corners), axis=1)
        return bool(gaps.max() <= SAME_GRID * other.spacing.min())

    def reorder(self, array: np.ndarray, like: Geometry) -> np.ndarray:
        """A view of `array` in the storage order of a matching grid."""
        return array if self._stored_like(like) else apply_orientation(array, self._turn_to(like))

    def to_canonical(self, array: np.ndarray) -> np.ndarray:
        """A view whose axes run to the right, the front and the top."""
        return apply_orientation(array, self.orientation)

    def from_canonical(self, array: np.ndarray) -> np.ndarray:
        """The reverse of `to_canonical`."""
        straight = io_orientation(np.eye(len(self.affine)))
        return apply_orientation(array, ornt_transform(straight, self.orientation))

    def canonical(self) -> Geometry:
        """The same voxels, stored in canonical order."""
        shape = tuple(self.shape[axis] for axis in np.argsort(self.orientation[:, 0]))
        return self.moved(shape, inv_ornt_aff(self.orientation, self.shape))

    def moved(self, shape: tuple[int, ...], new_to_old: np.ndarray) -> Geometry:
        """Another grid in the same space, given the affine from its indices to ours."""
        qform = None if self.qform is None else self.qform @ new_to_old
        return replace(self, shape=shape, affine=self.affine @ new_to_old, qform=qform)

    def sample(self, array: np.ndarray, onto: Geometry) -> np.ndarray:
        """Nearest-neighbour resampling, with 0 beyond the field of view."""
        if self.matches(onto):
            return self.reorder(array, onto)
        from scipy.ndimage import affine_transform

        # Between canonical grids and slightly off centre, so that ties fall alike for any storage order.
        target = onto.canonical()
        mapping = np.linalg.inv(self.canonical().affine) @ target.affine
        mapping[:-1, -1] += 1e-3
        sampled = affine_transform(
            self.to_canonical(array), mapping, output_shape=target.shape, order=0, mode="grid-constant"
        )
        return onto.from_canonical(sampled)

    def image(self, array: np.ndarray) -> Any:
        """A 3-D or 4-D array as a NIfTI image on this grid."""
        # NIfTI-1 stores each length in a signed 16-bit number.
        image_class = nib.Nifti1Image if max(array.shape) < 2**15 else nib.Nifti2Image
        image = image_class(array, self.affine)
        image.header.set_qform(self.affine if self.qform is None else self.qform, self.qform_code)
        image.header.set_sform(self.affine, self.sform_code)
        image.header.set_xyzt_units("mm")
        return image

    def to_json(self) -> dict[str, Any]:
        qform = None if self.qform is None else self.qform.tolist()
        codes = {"sform_code": self.sform_code, "qform_code": self.qform_code}
        return {"shape": self.shape, "affine": self.affine.tolist(), "qform": qform, **codes}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Geometry:
        qform = None if saved["qform"] is None else np.array(saved["qform"])
        affine = np.array(saved["affine"])
        return cls(tuple(saved["shape"]), affine, saved["sform_code"], saved["qform_code"], qform)

    def _stored_like(self, other: Geometry) -> bool:
        return self.shape == other.shape and self.affine.tolist() == other.affine.tolist()

    def _turn_to(self, other: Geometry) -> np.ndarray:
        """The swaps and flips of axes that lead from our storage order to `other`'s."""
        return io_orientation(np.linalg.inv(other.affine) @ self.affine)
