"""The data of the report's interactive viewer; templates/viewer.js draws them."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
from isal import igzip

from neuroprct.report.figures.layers import (
    Layer,
    class_patterns,
    main_layer,
    named_layer,
    passed_layers,
    voxelwise_layer,
)
from neuroprct.report.figures.scene import Scene, Volume
from neuroprct.report.protocols import ReportedMethod, ReportedVoxelwise
from neuroprct.report.targets import MOST_LISTED_CLASSES

_MOST_BACKGROUND_CELLS = 1_000_000


def viewer_data(
    methods: Sequence[ReportedMethod], scene: Scene, test: ReportedVoxelwise | None
) -> dict[str, Any]:
    """Every layer as gzipped colour codes, on one background."""
    layers = []
    for method in methods:
        if method.passed is not None:
            layers.append(_layer(f"{method.name}: what passed", main_layer(method), scene))
        whole = named_layer(method, "stable") if method.selects else main_layer(method)
        title = f"{method.name}: {'selection' if method.selects else 'map'}"
        if not whole.empty:
            title += ", untested" if method.passed is None else ", passed or not"
        layers.append(_layer(title, whole, scene, method.name))
        for name in ("perc", "fsel", *method.own_maps):
            if name in method.maps:
                layers.append(_layer(f"{method.name}: {name}, untested", named_layer(method, name), scene))
        if len(method.labels) <= MOST_LISTED_CLASSES:  # each dense map adds to the page's size
            for label, layer in class_patterns(method).items():
                layers.append(_layer(f"{method.name}: pattern of {label}, untested", layer, scene))
    if test is not None:
        for correction, layer in passed_layers(test).items():
            layers.append(_layer(f"voxelwise: passed {correction}", layer, scene))
        statistic = next(iter(test.maps))  # "t" or "f"
        layers.append(_layer(f"voxelwise: {statistic}, everywhere", voxelwise_layer(test, statistic), scene))
    for name, title in (("effect", "effect size"), ("paired_effect", "effect size within units")):
        if name in methods[0].maps:
            layers.append(_layer(f"{title}, everywhere, untested", named_layer(methods[0], name), scene))
    background = scene.background
    stride = int(np.ceil((background.data.size / _MOST_BACKGROUND_CELLS) ** (1 / 3)))
    coarse = Volume(
        background.data[::stride, ::stride, ::stride], background.origin, background.step * stride
    )
    return {
        "layers": layers,
        "background": _packed(coarse),
        "edges": scene.edges.tolist(),
        "axes": scene.view_axes,
        "toWorld": scene.to_world.tolist(),
        "isPicture": scene.is_picture,
    }


def _layer(title: str, layer: Layer, scene: Scene, method: str | None = None) -> dict[str, Any]:
    volume = scene.paint(_codes(layer), blank=0)
    under, over = layer.beyond
    strongest = -1 if layer.empty else np.nanargmax(np.abs(layer.values))
    cell = np.unravel_index(np.argmax(scene.features.data == strongest), volume.data.shape)
    return {
        "title": title,
        "method": method,
        "label": layer.label,
        "range": [layer.low, layer.high],
        "ends": [f"{'≤ ' if under else ''}{layer.low:.3g}", f"{'≥ ' if over else ''}{layer.high:.3g}"],
        "colours": b64encode(_colours(layer).tobytes()).decode(),
        "peak": None if layer.empty else (volume.origin + volume.step * cell).tolist(),
        **_packed(volume),
    }


def _codes(layer: Layer) -> np.ndarray:
    """Each value as a level from 1 to 255, or 0 where nothing is drawn."""
    share = np.clip((layer.values - layer.low) / (layer.high - layer.low), 0, 1)
    codes = np.nan_to_num(1 + np.round(254 * share)).astype(np.uint8)
    if layer.low == -layer.high:
        codes[(codes == 128) & (layer.values < 0)] = 127  # rounding must not change a sign's colour
    return codes


def _colours(layer: Layer) -> np.ndarray:
    """RGBA bytes by code. Code 0 is clear."""
    colours = layer.cmap(np.linspace(0, 1, 256), bytes=True)
    colours[0] = 0
    return colours


def _packed(volume: Volume) -> dict[str, Any]:
    return {
        "shape": volume.data.shape,
        "origin": volume.origin.tolist(),
        "step": volume.step.tolist(),
        "gzip": b64encode(igzip.compress(volume.data.tobytes(), 2, mtime=0)).decode(),
    }
