"""The data of the report's interactive viewer; templates/viewer.js draws them."""

from __future__ import annotations

from base64 import b64encode
from typing import TYPE_CHECKING, Any

import numpy as np
from isal import igzip

from neuroprct.outputs.figures.layers import Layer, main_layer, named_layer
from neuroprct.outputs.figures.scene import Scene, Volume

if TYPE_CHECKING:
    from neuroprct.outputs.results import Results

_MOST_BACKGROUND_CELLS = 1_000_000


def viewer_data(results: Results, scene: Scene) -> dict[str, Any]:
    """Every layer as gzipped colour codes, on one background."""
    layers = []
    for name, method in results.methods.items():
        layers.append(
            _layer(f"{name}: {'selection' if method.selects else 'map'}", main_layer(method), scene, name)
        )
        for own in (*["perc"] * (method.perc is not None), *method.found.maps):
            layers.append(_layer(f"{name}: {own}", named_layer(method, own), scene))
    for name, title in (("effect", "effect size"), ("paired_effect", "effect size within units")):
        if name in method.maps:
            layers.append(_layer(f"{title}, everywhere", named_layer(method, name), scene))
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
        "isPicture": results.space.kind == "picture",
    }


def _layer(title: str, layer: Layer, scene: Scene, method: str | None = None) -> dict[str, Any]:
    volume = scene.paint(layer.codes())
    strongest = -1 if layer.empty else np.nanargmax(np.abs(layer.values))
    cell = np.unravel_index(np.argmax(scene.features.data == strongest), volume.data.shape)
    return {
        "title": title,
        "method": method,
        "label": layer.label,
        "range": [layer.low, layer.high],
        "ends": layer.ends,
        "colours": b64encode(layer.colours().tobytes()).decode(),
        "peak": None if layer.empty else (volume.origin + volume.step * cell).tolist(),
        **_packed(volume),
    }


def _packed(volume: Volume) -> dict[str, Any]:
    return {
        "shape": volume.data.shape,
        "origin": volume.origin.tolist(),
        "step": volume.step.tolist(),
        "gzip": b64encode(igzip.compress(volume.data.tobytes(), 2, mtime=0)).decode(),
    }
