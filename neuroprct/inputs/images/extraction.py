"""From an image to its row of features."""

from __future__ import annotations

import numpy as np

from neuroprct.inputs.images.filtering import Filter
from neuroprct.layouts import Layout
from neuroprct.layouts.grid import GridLayout
from neuroprct.layouts.region_means import RegionMeansLayout


def voxels_of_layout(layout: Layout) -> GridLayout:
    """The voxels or pixels that are read for a layout: its features, or those that its regions average."""
    voxels = layout.voxels if isinstance(layout, RegionMeansLayout) else layout
    assert isinstance(voxels, GridLayout)
    return voxels


class Extractor:
    """Turns volumes, on the grid of the training files, into rows of features.

    Parameters
    ----------
    layout : Layout
        Of a volume, a picture, or region means.
    canonical : bool
        Whether to order the voxels by anatomy (as if the axes ran to the right, the front and the top),
        so that results do not depend on how the files are stored. Otherwise they keep the layout's order.

    Attributes
    ----------
    column_order : (p,) int, or None
        The row's column for each feature of the layout. None where the orders agree.
    dtype : type
        The floating-point type that the rows need.
    averages : bool
        Whether features are means of several voxels, and so not binary even if the images are.
    """

    def __init__(self, layout: Layout, canonical: bool) -> None:
        voxels = voxels_of_layout(layout)
        preprocessing = voxels.preprocessing
        self._source = preprocessing.source
        self.dtype = preprocessing.dtype
        self.averages = preprocessing.filters or isinstance(layout, RegionMeansLayout)
        self.column_order = None
        self._region_starts = None

        self._cells = _flat_indices(voxels)
        if isinstance(layout, RegionMeansLayout):
            # With each region's voxels side by side, its sum is that of one stretch of the row.
            order = _canonical_order(voxels)
            order = order[np.argsort(layout.feature_of_voxel[order], kind="stable")]
            self._region_starts = np.unique(layout.feature_of_voxel[order], return_index=True)[1]
            self._cells = self._cells[order]
        elif canonical:
            order = _canonical_order(voxels)
            if (np.diff(order) < 0).any():
                self.column_order = np.empty(len(order), np.intp)
                self.column_order[order] = np.arange(len(order))
                self._cells = self._cells[order]

        self._filter = None
        if preprocessing.filters:
            self._filter = Filter(self._source, voxels.geometry, preprocessing.smooth, self.dtype)
            self._unsmoothed = Filter(self._source, voxels.geometry, None)
            usable = preprocessing.usable
            self._usable = np.ones(self._source.shape, bool) if usable is None else usable
            self._weight = self._filtered(self._usable)

    def __call__(self, volume: np.ndarray) -> np.ndarray:
        """The (p,) row of one volume. Features without finite data come out as NaN."""
        if volume.dtype.kind == "f":
            volume = volume.astype(self.dtype, copy=False)
        if self._filter:
            row = self._average(volume)
        else:
            row = volume.ravel(order="F").take(self._cells)
            if row.dtype.kind == "f":
                row[np.isinf(row)] = np.nan
        if self._region_starts is None:
            return row
        known = ~np.isnan(row)
        sums = np.add.reduceat(np.where(known, row, 0), self._region_starts, dtype=np.float64)
        counts = np.add.reduceat(known, self._region_starts, dtype=np.int64)
        with np.errstate(invalid="ignore"):
            return sums / counts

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


def _flat_indices(voxels: GridLayout) -> np.ndarray:
    """Where each voxel of the mask lies in the flattened array from which rows are taken."""
    geometry = voxels.geometry
    indices = np.arange(geometry.size)
    if voxels.preprocessing.filters:  # a filter's output is canonical, in C order
        return geometry.from_canonical(indices.reshape(geometry.canonical().shape))[voxels.mask]
    return indices.reshape(geometry.shape, order="F")[voxels.mask]  # files are in Fortran order


def _canonical_order(voxels: GridLayout) -> np.ndarray:
    """The numbers of the mask's voxels, in the order in which a canonical array holds them."""
    geometry = voxels.geometry
    numbers = np.zeros(geometry.shape, np.int32)
    numbers[voxels.mask] = np.arange(voxels.n_features)
    return geometry.to_canonical(numbers)[geometry.to_canonical(voxels.mask)]
