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
    shape = []
    mapping = np.eye(len(source.affine))  # from new indices to old
    for axis, (length, spacing) in enumerate(zip(source.shape, source.spacing, strict=True)):
        step = mm / spacing  # a new voxel, in old ones
        count = max(1, math.ceil(length / step - 0.501))  # the last must be over half in view
        # Voxels are counted off from the right, the back and the bottom, as in MNI templates,
        # so the new grid does not depend on how the files are stored.
        direction, sign = source.orientation[axis]
        from_start = (sign < 0) == (direction == 0 and source.is_volume)
        edge = -0.5 if from_start else length - 0.5 - count * step
        mapping[axis, axis] = step
        mapping[axis, -1] = edge + step / 2
        shape.append(count)
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"--resample {mm:g} would make images of {' x '.join(map(str, shape))}, above the limit of "
            f"{MAX_VOXELS:,} voxels. Choose a larger size."
        )
    return source.moved(tuple(shape), mapping)


class Filter:
    """Gaussian smoothing, then averaging into new voxels. Arrays go in and come out in canonical order.

    Both steps are linear, and act on each axis apart, so together they are one matrix of (new, old) an axis.

    Parameters
    ----------
    source, target : Geometry
        Grids with parallel axes.
    smooth : float or None
        The full width at half maximum, in mm.
    dtype : the floating-point type of the result
    """

    def __init__(
        self, source: Geometry, target: Geometry, smooth: float | None, dtype: DTypeLike = np.float32
    ) -> None:
        old = source.canonical()
        new = target.canonical()
        mapping = np.linalg.inv(old.affine) @ new.affine
        self.weights = []
        for axis, length in enumerate(old.shape):
            # In old indices, old voxels span centres +- 1/2 and new ones middles +- step/2.
            # Each new voxel weighs the old ones by the length that they share.
            step = mapping[axis, axis]
            centres = np.arange(length)
            middles = (mapping[axis, -1] + step * np.arange(new.shape[axis]))[:, None]
            overlap = np.minimum(middles + step / 2, centres + 0.5)
            overlap -= np.maximum(middles - step / 2, centres - 0.5)
            overlap[overlap < 1e-4 * min(1, step)] = 0
            weights = overlap / overlap.sum(axis=1, keepdims=True)
            if smooth:
                from scipy.ndimage import gaussian_filter1d

                sigma = smooth / FWHM_IN_SIGMAS / old.spacing[axis]
                # The kernel is symmetric, so smoothing the weights is the same as smoothing the image.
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
