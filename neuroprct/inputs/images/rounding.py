"""What storage does to values: zeros that scaled integers miss, and differences that float32 loses."""

from __future__ import annotations

from typing import Any

import numpy as np

_HALF_A_STEP = 1 / 500
"""The furthest that rounding to 8 bits or more moves a zero, as a share of the image's range."""

_BACKGROUND_SHARE = 0.05

_FINE_VARIATION = 1e-3
"""Of a variation below this share of the values, float32 keeps fewer than four digits."""


def restore_zeros(volume: np.ndarray) -> np.ndarray:
    """A copy with a background of exactly 0 if storage had moved it; otherwise the volume itself.

    Integers with a slope and an intercept seldom hit zero, so the background takes the nearest value that
    they can hold. It is recognised by its values, since the header is gone once such a file is converted.
    """
    if volume.ndim != 3 or volume.dtype.kind != "f":
        return volume
    for axis in range(3):
        slices = volume.swapaxes(0, axis)
        levels = slices[:, :1, :1]  # a corner of each slice, since MINC scales each slice on its own
        if levels.any() and np.array_equal(levels, slices[:, -1:, -1:]) and _stand_for_zero(levels, slices):
            # A lone voxel at that level is a small value inside the brain.
            background = _with_a_neighbour(slices == levels)
            return np.where(background.swapaxes(0, axis), 0, volume)
    return volume


def _stand_for_zero(levels: np.ndarray, slices: np.ndarray) -> bool:
    """Whether each slice's level is its nearest value to zero, is within rounding of it, and is common."""
    if (np.abs(slices) < np.abs(levels)).any() or np.mean(slices == levels) < _BACKGROUND_SHARE:
        return False
    finite = np.isfinite(slices)
    span = float(slices.max(where=finite, initial=0)) - float(slices.min(where=finite, initial=0))
    return float(np.abs(levels).max()) <= _HALF_A_STEP * span


def _with_a_neighbour(marked: np.ndarray) -> np.ndarray:
    """The marked voxels that share a face with another."""
    joined = np.zeros_like(marked)
    for axis in range(marked.ndim):
        along = marked.swapaxes(0, axis)
        pairs = along[:-1] & along[1:]
        joined.swapaxes(0, axis)[:-1] |= pairs
        joined.swapaxes(0, axis)[1:] |= pairs
    return joined


def fits_float32(data: Any, stored: np.dtype) -> bool:
    """Whether float32 tells apart all values that an array, or nibabel's proxy for one, can hold."""
    slope = getattr(data, "slope", 1)
    intercept = getattr(data, "inter", 0)
    # Of float32's 24 bits, 16-bit integers leave some to spare for an intercept.
    room = 0 if stored.kind == "f" else 2**17 * abs(slope)
    return bool(np.can_cast(stored, np.float32) and abs(intercept) <= room)


def varies_finely(lowest: np.ndarray, highest: np.ndarray) -> bool:
    """Whether float32 would blur the differences between images, given each voxel's extremes among them."""
    spread = highest - lowest
    return bool(((spread > 0) & (spread < _FINE_VARIATION * np.abs(highest))).any())
