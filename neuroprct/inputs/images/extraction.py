"""From an image to its row of features."""

from __future__ import annotations

import numpy as np

from neuroprct.inputs.images.filtering import Filter
from neuroprct.inputs.space import Space


class Extractor:
    """Turns volumes on a space's source grid into rows, in the space's order or in `canonical` order.

    `column_order` leads from these columns to the space's; it is None where they agree.
    """

    def __init__(self, space: Space, canonical: bool) -> None:
        assert space.source and space.geometry and space.mask is not None
        self._source, geometry = space.source, space.geometry
        self._dtype = space.dtype
        filtered = bool(space.smooth or space.resample)

        # Filters give canonical C-ordered arrays; files are Fortran-ordered.
        if filtered:
            numbers = np.arange(geometry.size).reshape(geometry.canonical().shape)
            numbers = geometry.from_canonical(numbers)
        else:
            numbers = np.arange(geometry.size).reshape(geometry.shape, order="F")
        self._cells = numbers[space.mask]
        self.column_order = self._starts = None
        if canonical or space.region_means:
            features = np.zeros(geometry.shape, np.int32)
            features[space.mask] = np.arange(len(self._cells))
            order = geometry.to_canonical(features)[geometry.to_canonical(space.mask)]
            if space.region_means and space.atlas is not None:
                regions = space.atlas[space.mask][order]
                order = order[np.argsort(regions, kind="stable")]
                self._starts = np.unique(np.sort(regions), return_index=True)[1]
            elif (np.diff(order) < 0).any():
                self.column_order = np.empty(len(order), np.intp)
                self.column_order[order] = np.arange(len(order))
            self._cells = self._cells[order]

        self._filter = Filter(self._source, geometry, space.smooth, space.dtype) if filtered else None
        if self._filter:
            self._usable = np.ones(self._source.shape, bool) if space.usable is None else space.usable
            self._weight = self._filtered(self._usable)
            self._unsmoothed = Filter(self._source, geometry, None)

    def __call__(self, volume: np.ndarray) -> np.ndarray:
        """Features without finite data come out as NaN."""
        if volume.dtype.kind == "f":
            volume = volume.astype(self._dtype, copy=False)
        if self._filter:
            row = self._average(volume)
        else:
            row = volume.ravel(order="F").take(self._cells)
            if row.dtype.kind == "f":
                row[np.isinf(row)] = np.nan
        if self._starts is None:
            return row
        known = ~np.isnan(row)
        sums = np.add.reduceat(np.where(known, row, 0), self._starts, dtype=np.float64)
        with np.errstate(invalid="ignore"):
            return sums / np.add.reduceat(known, self._starts, dtype=np.int64)

    def _filtered(self, array: np.ndarray, through: Filter | None = None) -> np.ndarray:
        through = through or self._filter
        assert through
        return through(self._source.to_canonical(array)).take(self._cells)

    def _average(self, volume: np.ndarray) -> np.ndarray:
        """A weighted mean of usable voxels alone, so that gaps do not darken their neighbours."""
        known = self._usable & np.isfinite(volume)
        sums = self._filtered(np.where(known, volume, 0))
        if np.array_equal(known, self._usable):
            return sums / self._weight
        with np.errstate(invalid="ignore"):
            row = sums / self._filtered(known)
        row[self._filtered(known, self._unsmoothed) == 0] = np.nan
        return row
