"""Glass brains, slices and overlays on pictures. The subject's left is on the left throughout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder
from importlib.resources import files
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from neuroprct.outputs.figures.layers import Layer
from neuroprct.outputs.figures.scene import BLANK, Scene, Volume, plane
from neuroprct.outputs.figures.style import GREY, WIDTH

_MARGIN, _GAP = 0.1, 0.1  # inches
_HEAD, _FOOT = 0.3, 0.62  # room for the title, and for the captions and the colour key
_GREYS = np.column_stack([*[np.arange(256)] * 3, 255 * (np.arange(256) != BLANK)]).astype(np.uint8)
_GLASS_EDGES = np.array([[-76, 76], [-112, 80], [-76, 88]])  # mm; holds nilearn's outlines


class _Sheet:
    """Views side by side, in one set of axes that measures in inches: far quicker than axes for each."""

    def __init__(self, figure: Figure, boxes: Sequence[np.ndarray], title: str, tallest: float = 2.0) -> None:
        """`boxes` are the views' edges, across and up. Reversed edges mirror a view."""
        sizes = np.abs(np.diff(boxes))[..., 0]
        gaps = _GAP * (len(boxes) - 1)
        scale = min((WIDTH - 2 * _MARGIN - gaps) / sizes[:, 0].sum(), tallest / sizes[:, 1].max())
        self.widths, tall = scale * sizes[:, 0], scale * sizes[:, 1].max()
        self.centres = (
            (WIDTH - self.widths.sum() - gaps) / 2 + np.cumsum(self.widths + _GAP) - _GAP - self.widths / 2
        )
        self.places = [
            Affine2D()
            .translate(*-box.mean(axis=1))
            .scale(*scale * np.sign(np.diff(box)[:, 0]))
            .translate(centre, _FOOT + tall / 2)
            for box, centre in zip(boxes, self.centres, strict=True)
        ]
        self.top = _FOOT + tall
        figure.set_size_inches(WIDTH, self.top + _HEAD)
        self.axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(0, self.top + _HEAD))
        self.axes.set_axis_off()
        self.text(_MARGIN, self.top + _HEAD / 2, title, ha="left", size=8.5)

    def text(self, x: float, y: float, text: str, **style: Any) -> None:
        self.axes.text(x, y, text, **{"ha": "center", "va": "center", **style})

    def show(self, view: int, rgba: np.ndarray, edges: np.ndarray) -> None:
        """`rgba` is indexed across, then up."""
        (left, bottom), (right, top) = self.places[view].transform(edges.T)
        self.axes.imshow(
            rgba.swapaxes(0, 1), extent=(left, right, bottom, top), origin="lower", aspect="auto"
        )

    def caption(self, view: int, text: str) -> None:
        self.text(self.centres[view], _FOOT - 0.08, text, color=GREY, size=7)

    def mark_sides(self, view: int) -> None:
        for letter, side in (("L", -1), ("R", 1)):
            self.text(self.centres[view] + side * (self.widths[view] / 2 - 0.06), _FOOT - 0.08, letter)

    def key(self, layer: Layer, x: float = WIDTH / 2, width: float = 1.8) -> None:
        if layer.empty:
            self.text(x, 0.25, "The map is empty")
        elif layer.label:
            left, right = x - width / 2, x + width / 2
            self.axes.imshow(layer.palette[None], extent=(left, right, 0.27, 0.35), aspect="auto")
            self.text(left - 0.04, 0.31, layer.ends[0], ha="right", size=7)
            self.text(right + 0.04, 0.31, layer.ends[1], ha="left", size=7)
            self.text(x, 0.15, layer.label, size=7)


def draw_glass_brain(figure: Figure, scene: Scene, layer: Layer, title: str) -> None:
    """The strongest value along each line of sight: in a glass brain, or over the cohort's own mean."""
    painted, x = scene.paint(layer.codes()), scene.features.centres(0)
    everything = np.ones(len(x), bool)
    if scene.in_mni:
        edges = np.sort(np.hstack([scene.features.edges, _GLASS_EDGES]))[:, [0, -1]]
        views = [
            (0, x <= 0, "left hemisphere"),
            (1, everything, "from behind"),
            (0, x >= 0, "right hemisphere"),
        ]
        views.append((2, everything, "from above"))
    else:
        edges = scene.edges
        captions = ("from the right", "from behind", "from above")
        views = [(axis, everything, captions[axis]) for axis in scene.view_axes]
    boxes = [edges[list(plane(axis))] for axis, _, _ in views]
    if scene.in_mni:
        boxes[0][0] = boxes[0][0, ::-1]  # seen from the left, the front is on the left
    sheet = _Sheet(figure, boxes, title)
    for view, (axis, included, caption) in enumerate(views):
        across_up = list(plane(axis))
        if not scene.in_mni:
            sheet.show(view, _GREYS[_silhouette(scene.background, axis)], scene.background.edges[across_up])
        codes = _strongest(painted.data * included[:, None, None], axis, signed=layer.low < 0)
        sheet.show(view, layer.colours()[codes], painted.edges[across_up])
        if scene.in_mni:
            paths, colours, widths = _outline("xyz"[axis])
            place = sheet.places[view] + sheet.axes.transData
            lines = PathCollection(paths, facecolors="none", edgecolors=colours, linewidths=widths, alpha=0.6)
            lines.set(transform=place, capstyle="round", zorder=2)
            sheet.axes.add_collection(lines, autolim=False)
        sheet.caption(view, caption)
        if axis:
            sheet.mark_sides(view)
    sheet.key(layer)


def _strongest(codes: np.ndarray, axis: int, signed: bool) -> np.ndarray:
    highest = codes.max(axis=axis)
    if not signed:
        return highest
    lowest = (codes - np.uint8(1)).min(axis=axis) + np.uint8(1)  # wraps, so that 0 counts as the largest
    return np.where(highest.astype(int) - 128 >= 128 - lowest.astype(int), highest, lowest)


def _silhouette(background: Volume, axis: int) -> np.ndarray:
    head = background.data != BLANK
    depth = head.sum(axis=axis)
    mean = background.data.sum(axis=axis, where=head) / np.maximum(depth, 1)
    return np.where(depth, mean, BLANK).astype(np.uint8)


@cache
def _nilearn_glass_brain() -> ModuleType:
    """The one module that we need. Importing it by name would load all of nilearn's plotting, and pyplot."""
    spec = PathFinder.find_spec("nilearn.plotting.glass_brain", [str(files("nilearn") / "plotting")])
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def _outline(direction: str) -> tuple[list[Path], list[Any], list[float]]:
    """nilearn's drawing of the brain, in mm, with its hundreds of strokes joined into a few paths."""
    strokes = defaultdict(list)

    class Tracing(Axes):
        def add_patch(self, patch: Any) -> Any:
            in_mm = patch.get_path().transformed(patch.get_transform() - self.transData)
            strokes[patch.get_edgecolor(), patch.get_linewidth()].append(in_mm)

    _nilearn_glass_brain().plot_brain_schematics(Tracing(Figure(), (0, 0, 1, 1)), direction)
    paths = [Path.make_compound_path(*alike) for alike in strokes.values()]
    return paths, [colour for colour, _ in strokes], [0.4 * width for _, width in strokes]


def draw_slices(figure: Figure, scene: Scene, layer: Layer, title: str) -> None:
    """Horizontal slices through the places where the map is strongest."""
    axis = scene.view_axes[-1]
    strength = np.append(np.nan_to_num(np.minimum(np.abs(layer.values), layer.high)), 0).astype(np.float32)
    by_slice = strength[scene.features.data].sum(axis=plane(axis))
    positions = _spread(scene.features.centres(axis), by_slice, 7)
    _draw_cuts(figure, scene, layer, title, [(axis, position) for position in positions])


def draw_middle(figure: Figure, scene: Scene, layer: Layer, title: str) -> None:
    """A slice along each axis, through the median feature."""
    cuts = []
    for axis in scene.view_axes:
        counts = np.cumsum((scene.features.data >= 0).sum(axis=plane(axis)))
        cuts.append((axis, scene.features.centres(axis)[np.searchsorted(counts, counts[-1] / 2)]))
    _draw_cuts(figure, scene, layer, title, cuts)


def _spread(positions: np.ndarray, strength: np.ndarray, n: int) -> list[float]:
    """The `n` strongest positions that lie apart; where nothing is left to show, the most central."""
    span = np.ptp(positions)
    candidates = positions[np.lexsort((np.abs(positions - positions.mean()), -strength))]
    chosen: list[float] = []
    while len(candidates) and len(chosen) < n:
        chosen.append(candidates[0])
        candidates = candidates[np.abs(candidates - candidates[0]) > span / (2 * n)]
    return sorted(chosen)


def _draw_cuts(figure: Figure, scene: Scene, layer: Layer, title: str, cuts: list[tuple[int, float]]) -> None:
    sheet = _Sheet(figure, [scene.edges[list(plane(axis))] for axis, _ in cuts], title, tallest=1.6)
    painted = scene.paint(layer.codes())
    for view, (axis, position) in enumerate(cuts):
        _show_cut(sheet, view, [(scene.background, _GREYS), (painted, layer.colours())], axis, position)
        centre = np.append(scene.edges.mean(axis=1), 1)
        centre[axis] = position
        tilted = np.abs(scene.to_world[axis, :3] - np.eye(3)[axis]).max() > 1e-3
        sheet.caption(view, f"{'xyz'[axis]} {'≈' if tilted else '='} {round(scene.to_world[axis] @ centre)}")
        if axis and (view == 0 or cuts[view - 1][0] != axis):
            sheet.mark_sides(view)
    sheet.key(layer)


def _show_cut(
    sheet: _Sheet, view: int, stack: list[tuple[Volume, np.ndarray]], axis: int, position: float
) -> None:
    for volume, colours in stack:
        if (codes := volume.cut(axis, position)) is not None and colours[codes, 3].any():
            sheet.show(view, colours[codes], volume.edges[list(plane(axis))])


def draw_overlays(figure: Figure, scene: Scene, layers: Sequence[Layer], title: str) -> None:
    """Each layer over its own copy of the mean picture."""
    sheet = _Sheet(figure, [scene.edges[:2]] * len(layers), title, tallest=2.6)
    for view, layer in enumerate(layers):
        stack = [(scene.background, _GREYS), (scene.paint(layer.codes()), _see_through(layer))]
        _show_cut(sheet, view, stack, 2, 0)
        # Under its own picture, unless they are too narrow to keep the keys apart.
        spacing = max(sheet.widths[view] + _GAP, 2.1)
        sheet.key(layer, WIDTH / 2 + spacing * (view - (len(layers) - 1) / 2), width=1.1)


def overlay_pixels(scene: Scene, layer: Layer) -> np.ndarray:
    """The layer over the mean picture as RGB, pixel for pixel, with nothing around it."""
    over = _see_through(layer)[scene.paint(layer.codes()).data[..., 0]]
    opacity = over[..., 3:] / 255
    blend = opacity * over[..., :3] + (1 - opacity) * scene.background.data
    return blend.round().astype(np.uint8).swapaxes(0, 1)[::-1]


def _see_through(layer: Layer) -> np.ndarray:
    """Colours that fade with the value, so that a dense map does not hide the face."""
    colours = layer.colours()
    strength = np.abs(np.linspace(-1 if layer.low < 0 else 0, 1, 256))
    colours[:, 3] = colours[:, 3] * np.clip(0.3 + 1.4 * strength, 0, 0.9)
    return colours
