"""Glass brains, slices and overlays on pictures. The subject's left is on the left throughout."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from neuroprct.outputs.figures.layers import Layer
from neuroprct.outputs.figures.scene import BLANK, Scene, Volume, plane
from neuroprct.outputs.figures.sheet import GREY, WIDTH, Frame, Sheet

_MARGIN, _GAP = 0.1, 0.1  # inches
_HEAD, _FOOT = 0.3, 0.62  # room for the title, and for the captions and the colour key
_GREYS = np.column_stack([*[np.arange(256)] * 3, np.full(256, 255)]).astype(np.uint8)  # `BLANK` is white
_GLASS_EDGES = np.array([[-76, 76], [-112, 80], [-76, 88]])  # mm; holds nilearn's outlines


class _Views:
    """Views side by side on one sheet, at one scale."""

    def __init__(self, boxes: Sequence[np.ndarray], title: str, tallest: float = 2.0) -> None:
        """`boxes` are the views' edges, across and up. Reversed edges mirror a view."""
        sizes = np.abs(np.diff(boxes))[..., 0]
        gaps = _GAP * (len(boxes) - 1)
        scale = min((WIDTH - 2 * _MARGIN - gaps) / sizes[:, 0].sum(), tallest / sizes[:, 1].max())
        self.widths, heights = scale * sizes.T
        self.centres = (
            (WIDTH - self.widths.sum() - gaps) / 2 + np.cumsum(self.widths + _GAP) - _GAP - self.widths / 2
        )
        level, halves = _FOOT + heights.max() / 2, np.array([-0.5, 0.5])
        self.frames = [
            Frame(box, [centre + width * halves, level + height * halves])
            for box, centre, width, height in zip(boxes, self.centres, self.widths, heights, strict=True)
        ]
        self.sheet = Sheet.titled(title, _FOOT + heights.max() + _HEAD)

    def show(self, view: int, rgba: np.ndarray, edges: np.ndarray) -> None:
        self.sheet.show(rgba, self.frames[view](*edges))

    def show_cut(self, view: int, stack: list[tuple[Volume, np.ndarray]], axis: int, position: float) -> None:
        """Volumes of codes, each with its colours, from the lowest."""
        for volume, colours in stack:
            if (codes := volume.cut(axis, position)) is not None:
                rgba = colours.take(codes, axis=0)
                if rgba[..., 3].any():
                    self.show(view, rgba, volume.edges[list(plane(axis))])

    def caption(self, view: int, text: str) -> None:
        self.sheet.write(self.centres[view], _FOOT - 0.08, text, colour=GREY, size=7)

    def mark_sides(self, view: int) -> None:
        for letter, side in (("L", -1), ("R", 1)):
            self.sheet.write(self.centres[view] + side * (self.widths[view] / 2 - 0.06), _FOOT - 0.08, letter)

    def key(self, layer: Layer, x: float = WIDTH / 2, width: float = 1.8) -> None:
        if layer.empty:
            self.sheet.write(x, 0.25, "The map is empty")
        elif layer.label:
            left, right = x - width / 2, x + width / 2
            self.sheet.show(layer.palette[:, None], [(left, 0.27), (right, 0.35)])
            self.sheet.write(left - 0.04, 0.31, layer.ends[0], "right", size=7)
            self.sheet.write(right + 0.04, 0.31, layer.ends[1], "left", size=7)
            self.sheet.write(x, 0.15, layer.label, size=7)


def draw_glass_brain(scene: Scene, layer: Layer, title: str) -> Sheet:
    """The strongest value along each line of sight: in a glass brain, or over the cohort's own mean."""
    painted, x = scene.paint(layer.codes()), scene.features.centres(0)
    everything = np.ones(len(x), bool)
    if scene.in_mni:
        edges = np.sort(np.hstack([scene.features.edges, _GLASS_EDGES]))[:, [0, -1]]
        sights = [
            (0, x <= 0, "left hemisphere"),
            (1, everything, "from behind"),
            (0, x >= 0, "right hemisphere"),
            (2, everything, "from above"),
        ]
    else:
        edges = scene.edges
        captions = ("from the right", "from behind", "from above")
        sights = [(axis, everything, captions[axis]) for axis in scene.view_axes]
    boxes = [edges[list(plane(axis))] for axis, _, _ in sights]
    if scene.in_mni:
        boxes[0][0] = boxes[0][0, ::-1]  # seen from the left, the front is on the left
    views = _Views(boxes, title)
    for view, (axis, included, caption) in enumerate(sights):
        across_up = list(plane(axis))
        if scene.in_mni:
            views.sheet.outlines.append(("xyz"[axis], views.frames[view]))
        else:
            views.show(view, _GREYS[_silhouette(scene.background, axis)], scene.background.edges[across_up])
        codes = _strongest(painted.data * included[:, None, None], axis, signed=layer.low < 0)
        views.show(view, layer.colours()[codes], painted.edges[across_up])
        views.caption(view, caption)
        if axis:
            views.mark_sides(view)
    views.key(layer)
    return views.sheet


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


def draw_slices(scene: Scene, layer: Layer, title: str) -> Sheet:
    """Horizontal slices through the places where the map is strongest."""
    axis = scene.view_axes[-1]
    strength = np.append(np.nan_to_num(np.minimum(np.abs(layer.values), layer.high)), 0).astype(np.float32)
    by_slice = strength[scene.features.data].sum(axis=plane(axis))
    positions = _spread(scene.features.centres(axis), by_slice, 7)
    return _draw_cuts(scene, layer, title, [(axis, position) for position in positions])


def draw_middle(scene: Scene, layer: Layer, title: str) -> Sheet:
    """A slice along each axis, through the median feature."""
    cuts = []
    for axis in scene.view_axes:
        counts = np.cumsum((scene.features.data >= 0).sum(axis=plane(axis)))
        cuts.append((axis, scene.features.centres(axis)[np.searchsorted(counts, counts[-1] / 2)]))
    return _draw_cuts(scene, layer, title, cuts)


def _spread(positions: np.ndarray, strength: np.ndarray, n: int) -> list[float]:
    """The `n` strongest positions that lie apart; where nothing is left to show, the most central."""
    span = np.ptp(positions)
    candidates = positions[np.lexsort((np.abs(positions - positions.mean()), -strength))]
    chosen: list[float] = []
    while len(candidates) and len(chosen) < n:
        chosen.append(candidates[0])
        candidates = candidates[np.abs(candidates - candidates[0]) > span / (2 * n)]
    return sorted(chosen)


def _draw_cuts(scene: Scene, layer: Layer, title: str, cuts: list[tuple[int, float]]) -> Sheet:
    views = _Views([scene.edges[list(plane(axis))] for axis, _ in cuts], title, tallest=1.6)
    painted = scene.paint(layer.codes())
    for view, (axis, position) in enumerate(cuts):
        views.show_cut(view, [(scene.background, _GREYS), (painted, layer.colours())], axis, position)
        centre = np.append(scene.edges.mean(axis=1), 1)
        centre[axis] = position
        tilted = np.abs(scene.to_world[axis, :3] - np.eye(3)[axis]).max() > 1e-3
        views.caption(view, f"{'xyz'[axis]} {'≈' if tilted else '='} {round(scene.to_world[axis] @ centre)}")
        if axis and (view == 0 or cuts[view - 1][0] != axis):
            views.mark_sides(view)
    views.key(layer)
    return views.sheet


def draw_overlays(scene: Scene, layers: Sequence[Layer], title: str) -> Sheet:
    """Each layer over its own copy of the mean picture."""
    views = _Views([scene.edges[:2]] * len(layers), title, tallest=2.6)
    for view, layer in enumerate(layers):
        stack = [(scene.background, _GREYS), (scene.paint(layer.codes()), _see_through(layer))]
        views.show_cut(view, stack, 2, 0)
        # Under its own picture, unless they are too narrow to keep the keys apart.
        spacing = max(views.widths[view] + _GAP, 2.1)
        views.key(layer, WIDTH / 2 + spacing * (view - (len(layers) - 1) / 2), width=1.1)
    return views.sheet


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
