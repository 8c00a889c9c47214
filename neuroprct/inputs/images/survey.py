"""One pass over the images, gathering all that the mask and the checks need."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from isal import isal_zlib

from neuroprct.core.run import Run
from neuroprct.inputs.digests import DIGEST_LENGTH
from neuroprct.inputs.images.image_set import ImageSet
from neuroprct.inputs.images.rounding import varies_finely
from neuroprct.inputs.images.summary import Summary, summarise
from neuroprct.inputs.storage import Stash

SIGNED_SHARE = 0.02
"""An image is signed if more than this share of its values that are clear of zero are negative."""


def _bits(compressed: bytes) -> np.ndarray:
    return np.frombuffer(isal_zlib.decompress(compressed), np.uint8)


class Survey:
    """Counts and sums by voxel, and a summary by image, from one reading of each file.

    Parameters
    ----------
    images : ImageSet
    run : Run
    stash : Stash, optional
        Receives each image's non-zero values, so that `volume` can give the image again.
    within : bool array on the grid, optional
        If it is small, only its voxels are stashed.

    Attributes
    ----------
    n : int
        The number of images that could be read.
    summaries : dict of int to Summary
        By position in `images`.
    n_filled, n_missing, n_negative : int arrays on the grid
        In how many images each voxel is finite and not zero; not finite; and negative.
    mean : float array on the grid
        Of the finite values.
    double : bool
        Whether the images differ so finely that their rows must be float64.
    """

    def __init__(
        self, images: ImageSet, run: Run, stash: Stash | None = None, within: np.ndarray | None = None
    ) -> None:
        self.images = images
        self.geometry = images.geometry
        self._stash = stash
        self._within = None
        if within is not None and np.count_nonzero(within) < within.size / 4:
            self._within = within.ravel(order="F")
        summaries: dict[int, Summary] = {}
        size = self.geometry.size
        counter = np.min_scalar_type(len(images.rows))
        n_filled, n_missing, n_negative = np.zeros((3, size), counter)
        total = np.zeros(size)
        precise = not images.fit_float32
        if precise:  # each voxel's range shows whether float32 would do
            lowest = np.full(size, np.inf)
            highest = np.full(size, -np.inf)
        for position, (summary, cells, filled, values, missing) in images.read(self._take, run):
            summaries[position] = summary
            n_filled[cells] += filled
            total[cells] += values
            if summary.low < 0:
                n_negative[cells] += (values < 0).view(np.uint8)
            if missing is not None:
                n_missing += missing.view(np.uint8)
            if precise:
                lowest[cells] = np.minimum(lowest[cells], np.where(filled, values, np.inf))
                highest[cells] = np.maximum(highest[cells], np.where(filled, values, -np.inf))
        more_digits = any(len(summary.digest) > DIGEST_LENGTH for summary in summaries.values())
        self.double = more_digits and varies_finely(lowest, highest)
        self.summaries = dict(sorted(summaries.items()))
        if not self.double:  # then a copy that was saved as float32 is the same image
            for position, summary in self.summaries.items():
                self.summaries[position] = replace(summary, digest=summary.digest[:DIGEST_LENGTH])
        self.n = len(self.summaries)
        total /= np.maximum(1, self.n - n_missing)
        mean = total if self.double else total.astype(np.float32)
        shape = self.geometry.shape
        self.n_filled = n_filled.reshape(shape, order="F")
        self.n_missing = n_missing.reshape(shape, order="F")
        self.n_negative = n_negative.reshape(shape, order="F")
        self.mean = mean.reshape(shape, order="F")

    def _take(self, position: int, volume: np.ndarray) -> tuple[Summary, Any, Any, np.ndarray, Any]:
        """Stash an image, and say what it adds to the counts and sums, and to which voxels."""
        summary, volume, filled, values, missing = summarise(volume)
        flat = volume.ravel(order="F")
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
        """Whether every image holds only 0 and 1."""
        return all(image.low == image.high == 1 or not image.n_filled for image in self.summaries.values())

    @property
    def signed(self) -> bool:
        """Whether a quarter of the images are signed. Stray voxels, or one odd image, do not decide it."""
        shares = [image.negative_share for image in self.summaries.values()]
        return bool(np.quantile(shares, 0.75, method="lower") > SIGNED_SHARE)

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
    """For each compressed set of voxels, how many lie in `region`. Eight voxels are compared at once."""
    packed = np.packbits(region.ravel(order="F"))
    return np.array([np.bitwise_count(_bits(one) & packed).sum() if one else 0 for one in sets], int)
