"""One pass over the images, gathering all that the mask and the checks need."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from isal import isal_zlib

from neuroprct.core.run import Run
from neuroprct.inputs.digests import digest
from neuroprct.inputs.images.image_set import ImageSet
from neuroprct.inputs.storage import Stash

CLEARLY_NEGATIVE = 0.01
"""Values below minus this share of an image's maximum are more than rounding from interpolation."""


@dataclass(frozen=True)
class Summary:
    """One image in a few kilobytes. Sets of voxels are compressed bits, in the file's (Fortran) order."""

    filled: bytes  # finite and not zero
    missing: bytes | None  # not finite
    n_filled: int
    low: float
    high: float
    uniform: bool
    digest: str


def summarise(volume: np.ndarray) -> tuple[Summary, np.ndarray, np.ndarray, np.ndarray | None]:
    """The summary, and in full: the filled voxels, their values, and the missing voxels if any."""
    flat = volume.ravel(order="F")
    filled, missing = flat != 0, None
    values = flat[filled]
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    if not (np.isfinite(low) and np.isfinite(high)):
        missing = ~np.isfinite(flat)
        filled &= ~missing
        values = flat[filled]
        low, high = (values.min(), values.max()) if values.size else (0, 0)
    bits = np.packbits(filled)
    summary = Summary(
        filled=isal_zlib.compress(bits.data, 1),
        missing=None if missing is None else isal_zlib.compress(np.packbits(missing).data, 1),
        n_filled=values.size,
        low=float(low),
        high=float(high),
        uniform=values.size == 0 or (low == high and values.size == flat.size),
        digest=digest(bits, values.astype(np.float32, copy=False)),
    )
    return summary, filled, values, missing


def _bits(compressed: bytes) -> np.ndarray:
    return np.frombuffer(isal_zlib.decompress(compressed), np.uint8)


class Survey:
    """Counts and sums by voxel, and a summary by image.

    With a `stash`, the non-zero values (only those `within` a small mask) are kept for `volume`.
    """

    def __init__(
        self, images: ImageSet, run: Run, stash: Stash | None = None, within: np.ndarray | None = None
    ) -> None:
        self.images, self.geometry, self._stash = images, images.geometry, stash
        self._within = None
        if within is not None and np.count_nonzero(within) < within.size / 4:
            self._within = within.ravel(order="F")
        self.summaries: dict[int, Summary] = {}
        size = self.geometry.size
        counter = np.min_scalar_type(len(images.rows))
        n_filled, n_missing, total = np.zeros(size, counter), np.zeros(size, counter), np.zeros(size)
        for position, (summary, cells, filled, values, missing) in images.read(self._take, run):
            self.summaries[position] = summary
            n_filled[cells] += filled
            total[cells] += values
            if missing is not None:
                n_missing += missing.view(np.uint8)
        self.n = len(self.summaries)
        total /= np.maximum(1, self.n - n_missing)
        self.n_filled, self.n_missing, self.mean = (
            flat.reshape(self.geometry.shape, order="F")
            for flat in (n_filled, n_missing, total.astype(np.float32))
        )

    def _take(self, position: int, volume: np.ndarray) -> tuple[Summary, Any, Any, np.ndarray, Any]:
        """Stash an image, and say what it adds to the counts and sums, and to which voxels."""
        flat = volume.ravel(order="F")
        summary, filled, values, missing = summarise(flat)
        if self._stash:
            self._stash.put(position, values if self._within is None else values[self._within[filled]])
        if values.size < flat.size / 16:  # a lesion touches few
            return summary, np.flatnonzero(filled), 1, values, missing
        finite = flat if missing is None else np.where(filled, flat, 0)
        return summary, slice(None), filled.view(np.uint8), finite, missing

    def volume(self, position: int) -> np.ndarray:
        """An image again, from the stash, with 0 wherever it was not finite."""
        assert self._stash
        bits = _bits(self.summaries[position].filled)
        filled = np.unpackbits(bits, count=self.geometry.size).view(bool)
        if self._within is not None:
            filled &= self._within
        values = self._stash.get(position)
        flat = np.zeros(filled.size, values.dtype)
        flat[filled] = values
        return flat.reshape(self.geometry.shape, order="F")

    @property
    def binary(self) -> bool:
        return all(image.low == image.high == 1 or not image.n_filled for image in self.summaries.values())

    @property
    def signed(self) -> bool:
        return any(image.low < -CLEARLY_NEGATIVE * abs(image.high) for image in self.summaries.values())

    @property
    def sparse(self) -> bool:
        """Whether these are lesion maps, in which zero is a finding rather than a gap."""
        typical = np.median([image.n_filled for image in self.summaries.values()])
        # A brain that all share is no lesion, even if one unmasked image touches far more.
        shared = np.count_nonzero(self.n_filled == self.n) > 0.75 * typical
        return self.binary or bool(typical < np.count_nonzero(self.n_filled) / 2 and not shared)

    def filled_in(self, region: np.ndarray) -> np.ndarray:
        """For each image, how many voxels of `region` are finite and not zero."""
        return _count_in(region, [image.filled for image in self.summaries.values()])

    def missing_in(self, region: np.ndarray) -> np.ndarray:
        """For each image, how many voxels of `region` are not finite."""
        return _count_in(region, [image.missing for image in self.summaries.values()])


def _count_in(region: np.ndarray, sets: list[bytes | None]) -> np.ndarray:
    packed = np.packbits(region.ravel(order="F"))
    return np.array([np.bitwise_count(_bits(one) & packed).sum() if one else 0 for one in sets], int)
