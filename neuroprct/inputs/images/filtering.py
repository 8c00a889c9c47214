"""Smoothing and resampling, which are both one small matrix for each axis."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from neuroprct.core.errors import InputError
from neuroprct.inputs.images.sources import MAX_VOXELS
from neuroprct.layouts.geometry import Geometry
from neuroprct.layouts.grid import FWHM_IN_SIGMAS


def resampled_geometry(source: Geometry, mm: float | None) -> Geometry:
    """Cubes of `mm` over the same field of view, stored in the same order."""
    if not mm:
        return source
    shape, mapping = [], np.eye(len(source.affine))
    for axis, (length, spacing) in enumerate(zip(source.shape, source.spacing, strict=True)):
        step = mm / spacing
        count = max(1, math.ceil(length / step - 0.501))
        # Voxels are counted off from the right, the back and the bottom, as in MNI templates,
        # so the new grid does not depend on how the files are stored.
        direction, sign = source.orientation[axis]
        from_start = (sign < 0) == (direction == 0 and source.is_volume)
        edge = -0.5 if from_start else length - 0.5 - count * step
        mapping[axis, [axis, -1]] = step, edge + step / 2
        shape.append(count)
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"--resample {mm:g} would make images of {' x '.join(map(str, shape))}, above the limit of "
            f"{MAX_VOXELS:,} voxels. Choose a larger size."
        )
    return source.moved(tuple(shape), mapping)


class Filter:
    """Gaussian smoothing, then averaging into new voxels. Arrays go in and come out in canonical order."""

    def __init__(
        self, source: Geometry, target: Geometry, smooth: float | None, dtype: DTypeLike = np.float32
    ) -> None:
        old, new = source.canonical(), target.canonical()
        mapping = np.linalg.inv(old.affine) @ new.affine
        self.weights = []
        for axis, length in enumerate(old.shape):
            step, centres = mapping[axis, axis], np.arange(length)
            middles = (mapping[axis, -1] + step * np.arange(new.shape[axis]))[:, None]
            overlap = np.minimum(middles + step / 2, centres + 0.5)
            overlap -= np.maximum(middles - step / 2, centres - 0.5)
            overlap[overlap < 1e-4 * min(1, step)] = 0
            weights = overlap / overlap.sum(axis=1, keepdims=True)
            if smooth:
                from scipy.ndimage import gaussian_filter1d

                sigma = smooth / FWHM_IN_SIGMAS / old.spacing[axis]
                weights = gaussian_filter1d(weights, sigma, axis=1)
            self.weights.append(weights.astype(dtype))

    def __call__(self, array: np.ndarray) -> np.ndarray:
        array = np.ascontiguousarray(array, self.weights[0].dtype)
        for weights in self.weights:  # each product moves the first axis to the end
            array = np.tensordot(array, weights, axes=(0, 1))
        return array


def resample_mask(mask: np.ndarray, source: Geometry, target: Geometry) -> np.ndarray:
    """The new voxels that lie at least half in the mask."""
    if target is source:
        return mask
    return target.from_canonical(Filter(source, target, None)(source.to_canonical(mask)) > 0.4999)
