"""What one image holds, in brief."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from neuroprct.inputs.digests import digest
from neuroprct.inputs.images.rounding import restore_zeros

_SAMPLE = 2048

CLEAR_OF_ZERO = 0.05
"""Values beyond this share of an image's large values are more than ripples from interpolation."""


@dataclass(frozen=True)
class Summary:
    """One image in a few kilobytes. Sets of voxels are compressed bits, in the file's (Fortran) order."""

    filled: bytes  # finite and not zero
    missing: bytes | None  # not finite
    n_filled: int
    low: float
    high: float
    negative_share: float  # among the values that are clear of zero
    uniform: bool
    digest: str  # of the stored values as float32; then, if they have more digits, of those


class Reading(NamedTuple):
    """An image's summary and, in full, what it was made from. Flat arrays are in Fortran order."""

    summary: Summary
    volume: np.ndarray  # with a background of exactly zero
    filled: np.ndarray  # flat
    values: np.ndarray  # of the filled voxels
    missing: np.ndarray | None  # flat; None if every voxel is finite


def summarise(stored: np.ndarray) -> Reading:
    """Go through a volume or a picture. Values beyond the range of float32 count as not finite."""
    with np.errstate(over="ignore"):
        rounded = stored.astype(np.float32) if stored.dtype == np.float64 else stored
    filled, values, missing = _filled_voxels(rounded.ravel(order="F"))
    bits = np.packbits(filled)
    fingerprint = digest(bits, values.astype(np.float32, copy=False))

    volume = stored
    if rounded is not stored:
        volume = stored if missing is None else np.where(np.isfinite(rounded), stored, np.nan)
        exact = stored.ravel(order="F")[filled]
        fingerprint += "" if np.array_equal(exact, values) else digest(exact)
        values = exact
    restored = restore_zeros(volume)
    if restored is not volume:
        filled, values, _ = _filled_voxels(restored.ravel(order="F"))
        bits = np.packbits(filled)

    low, high = (values.min(), values.max()) if values.size else (0, 0)
    summary = Summary(
        filled=isal_zlib.compress(bits.data, 1),
        missing=None if missing is None else isal_zlib.compress(np.packbits(missing).data, 1),
        n_filled=values.size,
        low=float(low),
        high=float(high),
        negative_share=_negative_share(values) if low < 0 else 0.0,
        uniform=values.size == 0 or (low == high and values.size == stored.size),
        digest=fingerprint,
    )
    return Reading(summary, restored, filled, values, missing)


def _filled_voxels(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The voxels that are finite and not zero, their values, and the voxels that are not finite, if any."""
    filled = flat != 0
    values = flat[filled]
    if np.isfinite(values).all():
        return filled, values, None
    missing = ~np.isfinite(flat)
    filled &= ~missing
    return filled, flat[filled], missing


def _negative_share(values: np.ndarray) -> float:
    """Among the values that are clear of zero, judged by an evenly spaced sample."""
    step = values.size // _SAMPLE
    sample = values[:: step | 1]  # an odd step does not keep to one face of a grid of even sides
    sizes = np.abs(sample)
    large = np.sort(sizes)[int(0.98 * (len(sizes) - 1))]  # the 98th percentile, which no stray voxel sets
    return float(np.mean(sample[sizes >= CLEAR_OF_ZERO * large] < 0))
