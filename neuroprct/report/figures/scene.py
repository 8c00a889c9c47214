"""Features and their background as upright arrays, ready to slice and project.

Axis 0 runs to the right, axis 1 forwards and axis 2 up. A picture is one horizontal slice.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import nibabel as nib
import numpy as np

from neuroprct.inputs.images.mni import mni_template

BLANK = 255
"""The grey level of a background where there is no head."""


@dataclass(frozen=True)
class Volume:
    """An array whose first cell is centred on `origin`, with cells of size `step`."""

    data: np.ndarray
    origin: np.ndarray
    step: np.ndarray

    @property
    def edges(self) -> np.ndarray:
        """Low and high edge, by axis."""
        return np.column_stack(
            [self.origin - self.step / 2, self.origin + (np.array(self.data.shape) - 0.5) * self.step]
        )

    def centres(self, axis: int) -> np.ndarray:
        return self.origin[axis] + self.step[axis] * np.arange(self.data.shape[axis])

    def cut(self, axis: int, position: float) -> np.ndarray | None:
        index = round((position - self.origin[axis]) / self.step[axis])
        return self.data[(slice(None),) * axis + (index,)] if 0 <= index < self.data.shape[axis] else None

    def without_margin(self, blank: int) -> Volume:
        filled = self.data != blank
        if not filled.any():
            return self
        spans = [np.flatnonzero(filled.any(axis=plane(axis)))[[0, -1]] for axis in range(3)]
        box = tuple(slice(first, last + 1) for first, last in spans)
        return Volume(self.data[box], self.origin + self.step * np.array(spans)[:, 0], self.step)


def plane(axis: int) -> tuple[int, int]:
    """The axes that run across and up in a view along `axis`."""
    return ((1, 2), (0, 2), (0, 1))[axis]


@dataclass(frozen=True)
class Scene:
    """`features` holds each cell's feature index, or -1; `background` holds grey levels.

    `to_world` turns positions here into the image's own coordinates. They differ for tilted grids,
    which are drawn along their own axes, and for pictures, whose rows count downwards.
    """

    features: Volume
    background: Volume
    to_world: np.ndarray
    is_picture: bool = False

    @classmethod
    def of_picture(cls, numbered: np.ndarray, mean: np.ndarray) -> Scene:
        """From two arrays of shape (height, width): the features counted from 1, and the mean picture."""
        numbers = numbered[::-1].T[..., None]
        greys = _greys(mean[::-1].T[..., None])
        to_world = np.array([[0, -1, 0, len(numbered) - 1], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
        features = Volume(numbers.astype(np.int32) - 1, np.zeros(3), np.ones(3))
        return cls(features, Volume(greys, np.zeros(3), np.ones(3)), to_world, is_picture=True)

    @classmethod
    def of_volume(cls, numbered: nib.Nifti1Image, mean: nib.Nifti1Image, in_mni: bool) -> Scene:
        """From the features counted from 1, and the mean image, for which MNI space has the template."""
        if in_mni and np.abs(nib.affines.obliquity(numbered.affine)).max() > 1e-3:
            from nilearn.image import resample_img

            fine = np.eye(3) * nib.affines.voxel_sizes(numbered.affine).min() / 2  # so that no voxel is lost
            numbered = resample_img(numbered, fine, interpolation="nearest")
        numbers, to_world = _upright(numbered)
        features = Volume(numbers.data.astype(np.int32) - 1, numbers.origin, numbers.step).without_margin(-1)
        return cls(features, _template() if in_mni else _backdrop(mean), to_world)

    @property
    def edges(self) -> np.ndarray:
        """Low and high edge, by axis, of all that there is to draw."""
        both = np.hstack([self.features.edges, self.background.edges])
        return np.column_stack([both.min(axis=1), both.max(axis=1)])

    @property
    def view_axes(self) -> list[int]:
        """The axes worth looking along: all three, unless the images are a single slice."""
        return [axis for axis in range(3) if self.background.data.shape[axis] == 1][-1:] or [0, 1, 2]

    def paint(self, values: np.ndarray, blank: float = np.nan) -> Volume:
        """Put each feature's value in its cells, and `blank` in the rest."""
        padded = np.append(values, np.array(blank, values.dtype))  # the index -1 finds the blank
        return Volume(padded.take(self.features.data), self.features.origin, self.features.step)


def _upright(image: nib.Nifti1Image) -> tuple[Volume, np.ndarray]:
    image = nib.as_closest_canonical(image)
    origin, step = image.affine[:3, 3], nib.affines.voxel_sizes(image.affine)
    to_world = image.affine @ np.linalg.inv(nib.affines.from_matvec(np.diag(step), origin))
    return Volume(np.asarray(image.dataobj), origin, step), to_world


def _greys(values: np.ndarray, darkest: int = 0, lightest: int = 250) -> np.ndarray:
    known = values[np.isfinite(values)]
    low, high = np.percentile(known[:: len(known) // 100_000 + 1], [0.5, 99.5]) if known.size else (0, 1)
    if low == high:
        low, high = low - 3 * (abs(low) or 1), high + (abs(low) or 1)  # a flat image is a light grey
    scaled = np.clip((values - np.float32(low)) / np.float32(high - low), 0, 1)
    return np.nan_to_num(darkest + (lightest - darkest) * scaled, nan=BLANK).astype(np.uint8)


def _backdrop(image: nib.Nifti1Image) -> Volume:
    volume = _upright(image)[0].without_margin(0)
    values = np.ascontiguousarray(volume.data)
    greys, head = np.full(values.shape, BLANK, np.uint8), values != 0
    greys[head] = _greys(values[head], 95, 240)
    return Volume(greys, volume.origin, volume.step).without_margin(BLANK)


@cache
def _template() -> Volume:
    template, geometry = mni_template()
    return _backdrop(geometry.image(template))
