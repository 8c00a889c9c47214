"""Slices through a volume, with the subject's left on the left."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from neuroprct.report.figures.layers import Layer
from neuroprct.report.figures.panels import (
    add_colour_bar,
    image_area,
    named_views,
    new_page,
    row_height,
    side_by_side,
)
from neuroprct.report.figures.scene import BLANK, Scene, Volume, plane
from neuroprct.report.figures.style import GREY

N_SLICES = 7
N_CLASS_SLICES = 4


def draw_slices(figure: Figure, scene: Scene, layer: Layer, title: str) -> None:
    """Draw horizontal slices through the places where the layer is strongest."""
    axis = scene.view_axes[-1]
    positions = _strongest_apart(scene.features.centres(axis), _strength_by_slice(scene, layer), N_SLICES)
    _draw_cuts(figure, scene, layer, title, [(axis, position) for position in positions])


def draw_class_slices(figure: Figure, scene: Scene, layers: dict[Any, Layer], title: str) -> None:
    """Draw the same horizontal slices for each class, given their layers on one scale by label."""
    axis = scene.view_axes[-1]
    strength = np.sum([_strength_by_slice(scene, layer) for layer in layers.values()], axis=0)
    positions = _strongest_apart(scene.features.centres(axis), strength, N_CLASS_SLICES)
    box = scene.edges[list(plane(axis))]
    page, views = named_views(figure, title, list(map(str, layers)), box, len(positions))
    for own_views, layer in zip(views, layers.values(), strict=True):
        painted = scene.paint(layer.finite_values)
        for view, position in zip(own_views, positions, strict=True):
            _show_cut(view, scene, painted, layer, axis, position)
    for view, position in zip(views[-1], positions, strict=True):
        write_under(page, view, _coordinate(scene, axis, position))
    if axis:  # a view from the side has no left and right
        mark_sides(page, views[-1][0])
    add_colour_bar(page, layer)


def _strength_by_slice(scene: Scene, layer: Layer) -> np.ndarray:
    strength = np.nan_to_num(np.minimum(np.abs(layer.finite_values), layer.high))
    return scene.paint(strength, blank=0).data.sum(axis=plane(scene.view_axes[-1]))


def draw_middle(figure: Figure, scene: Scene, layer: Layer, title: str) -> None:
    """Draw a slice along each axis, through the median feature."""
    cuts = []
    for axis in scene.view_axes:
        counts = np.cumsum((scene.features.data >= 0).sum(axis=plane(axis)))
        cuts.append((axis, scene.features.centres(axis)[np.searchsorted(counts, counts[-1] / 2)]))
    _draw_cuts(figure, scene, layer, title, cuts)


def _strongest_apart(positions: np.ndarray, strength: np.ndarray, n_slices: int) -> list[float]:
    """The strongest positions that lie apart; where nothing is left to show, the most central."""
    least_distance = np.ptp(positions) / (2 * n_slices)
    candidates = positions[np.lexsort((np.abs(positions - positions.mean()), -strength))]
    chosen: list[float] = []
    while len(candidates) and len(chosen) < n_slices:
        chosen.append(candidates[0])
        candidates = candidates[np.abs(candidates - candidates[0]) > least_distance]
    return sorted(chosen)


def _draw_cuts(figure: Figure, scene: Scene, layer: Layer, title: str, cuts: list[tuple[int, float]]) -> None:
    boxes = [scene.edges[list(plane(axis))] for axis, _ in cuts]
    page = new_page(figure, title, row_height(boxes, tallest=1.6))
    painted = scene.paint(layer.finite_values)
    marked = {0}  # a view from the side has no left and right
    for view, (axis, position) in zip(side_by_side(page, boxes), cuts, strict=True):
        _show_cut(view, scene, painted, layer, axis, position)
        write_under(page, view, _coordinate(scene, axis, position))
        if axis not in marked:
            mark_sides(page, view)
            marked.add(axis)
    if layer.label:
        add_colour_bar(page, layer)


def _show_cut(view: Axes, scene: Scene, painted: Volume, layer: Layer, axis: int, position: float) -> None:
    if (greys := scene.background.cut(axis, position)) is not None:
        show_background(view, greys, scene.background, axis)
    if (values := painted.cut(axis, position)) is not None:
        show_values(view, values, painted, axis, layer)
    across, up = scene.edges[list(plane(axis))]
    view.set(xlim=across, ylim=up)


def _coordinate(scene: Scene, axis: int, position: float) -> str:
    """Such as "z = 12". On a tilted grid it holds only at the slice's centre."""
    centre = np.append(scene.edges.mean(axis=1), 1)
    centre[axis] = position
    tilted = np.abs(scene.to_world[axis, :3] - np.eye(3)[axis]).max() > 1e-3
    return f"{'xyz'[axis]} {'≈' if tilted else '='} {round(scene.to_world[axis] @ centre)}"


def show_background(view: Axes, greys: np.ndarray, volume: Volume, axis: int) -> None:
    """Show grey levels, indexed across and then up, that were taken from `volume` along `axis`."""
    extent = tuple(volume.edges[list(plane(axis))].ravel())
    head = np.ma.masked_equal(greys.T, BLANK)
    view.imshow(head, cmap="gray", vmin=0, vmax=255, origin="lower", extent=extent)


def show_values(view: Axes, values: np.ndarray, volume: Volume, axis: int, layer: Layer) -> None:
    """As `show_background`, in the colours of the `layer`."""
    extent = tuple(volume.edges[list(plane(axis))].ravel())
    view.imshow(values.T, cmap=layer.cmap, norm=layer.norm, origin="lower", extent=extent)


def write_under(page: Axes, view: Axes, text: str, across: float = 0.5, colour: str | None = GREY) -> None:
    """Write a caption under a view, `across` of the way from its left edge to its right."""
    place = blended_transform_factory(view.transAxes, page.transData)
    level = image_area(page).y0 - 0.03
    page.text(across, level, text, transform=place, ha="center", va="top", size=7, color=colour)


def mark_sides(page: Axes, view: Axes) -> None:
    """Write L and R under a view whose x axis runs to the subject's right, even if it is mirrored."""
    letters = "RL" if view.xaxis_inverted() else "LR"
    for letter, across in zip(letters, (0.05, 0.95), strict=True):
        write_under(page, view, letter, across, colour=None)
