"""Which features lie within a radius of each feature, a compact tile of centres at a time.

The coordinates need not form a grid. Nothing is held for the whole brain, so memory does not grow with it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neuroprct.core.compiled import kernel

INCLUSIVE = 1 + 1e-6
"""Widens a radius, so that a voxel exactly that far away is inside despite a float32 affine."""
BATCH = 128


def tiles(coords: np.ndarray, size: int, indices: np.ndarray | None = None) -> list[np.ndarray]:
    """Halve the features (or those in `indices`) across their widest axis, until no part exceeds `size`."""
    indices = np.arange(len(coords)) if indices is None else indices
    if len(indices) <= size:
        return [np.sort(indices)]
    axes = np.ascontiguousarray(coords.take(indices, axis=0).T)
    indices = indices[np.argsort(axes[np.ptp(axes, axis=1).argmax()], kind="stable")]
    half = len(indices) // 2
    return tiles(coords, size, indices[:half]) + tiles(coords, size, indices[half:])


@dataclass(frozen=True)
class Spheres:
    """Sphere s has the features members[starts[s] : starts[s + 1]], as places in its tile's `columns`."""

    starts: np.ndarray
    members: np.ndarray

    def sums(self, terms: np.ndarray) -> np.ndarray:
        """From (tile's columns, k) to (spheres, k): the sum over each sphere."""
        return _sum_members(terms, self.starts, self.members)


class Tile:
    """Some `centres`, and the `columns` that their spheres can reach. `axes` is (axes, all features)."""

    def __init__(self, axes: np.ndarray, centres: np.ndarray, radius: float) -> None:
        self.centres, self._radius = centres, radius * INCLUSIVE
        self._points = np.ascontiguousarray(axes[:, centres])
        self.columns = _near_box(axes, self._points, self._radius)
        self._axes = np.ascontiguousarray(axes[:, self.columns])

    def batches(self) -> list[np.ndarray]:
        """Places in `centres`, in compact groups."""
        return tiles(np.ascontiguousarray(self._points.T), BATCH)

    def tour(self, batch: np.ndarray) -> np.ndarray:
        """`batch` reordered so that each centre is the nearest one left, and spheres in a row overlap."""
        points = self._points[:, batch]
        distances = ((points[:, :, None] - points[:, None, :]) ** 2).sum(axis=0)
        order = [0]
        while len(order) < len(batch):
            distances[:, order[-1]] = np.inf
            order.append(int(distances[order[-1]].argmin()))
        return batch[order]

    def spheres(self, batch: np.ndarray) -> Spheres:
        points = self._points.take(batch, axis=1)
        near = _near_box(self._axes, points, self._radius)
        return Spheres(*_within(self._axes.take(near, axis=1), near, points, self._radius))


@kernel
def _near_box(axes: np.ndarray, points: np.ndarray, radius: float) -> np.ndarray:
    """The columns of `axes` within `radius` of the box around `points`."""
    squares = np.zeros(axes.shape[1])
    for axis in range(len(axes)):
        low, high = np.inf, -np.inf
        for value in points[axis]:
            low, high = min(low, value), max(high, value)
        for j in range(len(squares)):
            gap = max(low - axes[axis, j], axes[axis, j] - high, 0.0)
            squares[j] += gap * gap
    near, count = np.empty(len(squares), np.int64), 0
    for j in range(len(squares)):
        if squares[j] <= radius * radius:
            near[count] = j
            count += 1
    return near[:count]


@kernel
def _within(
    axes: np.ndarray, names: np.ndarray, points: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """`Spheres` about `points`, whose members are the `names` of columns of `axes`."""
    n_points, squares = points.shape[1], np.empty(len(names))
    starts, members = np.zeros(n_points + 1, np.int64), np.empty(n_points * len(names) + 1, np.uint32)
    count = np.uint64(0)
    for point in range(n_points):
        for j in range(len(squares)):
            squares[j] = 0.0
        for axis in range(len(axes)):
            centre = points[axis, point]
            for j in range(len(squares)):
                squares[j] += (axes[axis, j] - centre) * (axes[axis, j] - centre)
        for j in range(len(squares)):
            members[count] = names[j]
            count += np.uint64(squares[j] <= radius * radius)
        starts[point + 1] = count
    return starts, members[:count]


@kernel
def _sum_members(terms: np.ndarray, starts: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Every sphere is added up afresh: in running sums, one huge term would spoil spheres that lack it."""
    sums = np.zeros((len(starts) - 1, terms.shape[1]))
    for sphere in range(len(sums)):
        start, stop = starts[sphere], starts[sphere + 1]
        rest = stop - (stop - start) % 4
        for k in range(start, rest, 4):
            a, b, c, d = members[k], members[k + 1], members[k + 2], members[k + 3]
            for t in range(terms.shape[1]):
                sums[sphere, t] += (terms[a, t] + terms[b, t]) + (terms[c, t] + terms[d, t])
        for k in range(rest, stop):
            a = members[k]
            for t in range(terms.shape[1]):
                sums[sphere, t] += terms[a, t]
    return sums
