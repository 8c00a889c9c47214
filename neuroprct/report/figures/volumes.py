"""Which figures brain images get."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from isal import igzip
from matplotlib.figure import Figure

from neuroprct.report.figures import plates
from neuroprct.report.figures.glass_brain import SharedOutline, draw_glass_brain
from neuroprct.report.figures.layers import Layer, main_layer, named_layer
from neuroprct.report.figures.plates import Figures, Plate, layer_plate
from neuroprct.report.figures.scene import Scene
from neuroprct.report.figures.slices import draw_middle, draw_slices
from neuroprct.report.names import safe_names
from neuroprct.report.protocols import ReportedMethod
from neuroprct.report.viewer import viewer_data


class VolumeFigures(Figures):
    """The figures of a cohort of volumes.

    Parameters
    ----------
    to_image : callable
        Paints a value for each feature as a Nifti1Image, with 0 elsewhere.
    n_features : int
    mean : Nifti1Image or None
        The background outside MNI space. Without one, the mask serves.
    in_mni : bool
        Whether to draw on nilearn's glass brain and the MNI152 template.
    """

    def __init__(
        self, to_image: Callable[[np.ndarray], Any], n_features: int, mean: Any, in_mni: bool
    ) -> None:
        self.to_image = to_image
        self.in_mni = in_mni
        background = to_image(np.ones(n_features)) if mean is None else mean
        self.scene = Scene.of_volume(to_image(np.arange(1, n_features + 1)), background, in_mni)
        self.backdrop = "Drawn on the MNI152 template; coordinates are in mm."
        if not in_mni:
            shown = "the mask" if mean is None else "the cohort's mean image"
            self.backdrop = (
                f"Drawn on {shown}, as the images were not taken to be in MNI space (see --space). "
                "Left, right and mm follow their headers."
            )
        self._outline = SharedOutline(self.scene)
        self._effect_files: dict[str, bytes] = {}  # all methods share them, so they are compressed once

    def draw_map(self, figure: Figure, method: ReportedMethod, name: str | None, title: str) -> None:
        self.draw_glass_brain(figure, method, name, title)

    def draw_glass_brain(
        self, figure: Figure, method: ReportedMethod, name: str | None, title: str, **options: Any
    ) -> None:
        draw_glass_brain(figure, self.scene, named_layer(method, name), title, self.in_mni, **options)

    def cohort_plates(self, method: ReportedMethod, adjusted: bool) -> Iterator[Plate]:
        yield plates.mask_plate(partial(draw_middle, scene=self.scene), method, self.backdrop)
        yield from plates.effect_plates(partial(draw_slices, scene=self.scene), method, adjusted)

    def map_plates(self, method: ReportedMethod) -> Iterator[Plate]:
        slices = partial(draw_slices, scene=self.scene)
        layer = main_layer(method)
        title = plates.map_title(method)
        caption = plates.main_caption(method)
        if not self.in_mni:
            caption += f" {self.backdrop}"
        yield self._glass_brain("glass_brain", layer, title, caption)
        if len(self.scene.view_axes) > 1:
            yield layer_plate("slices", slices, layer, title, self.backdrop)
        for name, caption in plates.selection_captions(method).items():
            title = plates.map_title(method, name)
            yield self._glass_brain(f"glass_brain_{name}", named_layer(method, name), title, caption)
        yield from plates.own_map_plates(slices, method)

    def _glass_brain(self, name: str, layer: Layer, title: str, caption: str) -> Plate:
        if self.in_mni:
            draw = partial(self._outline.draw, layer=layer, title=title)
            return Plate(name, draw, caption, self._outline.figure)
        return layer_plate(
            name, partial(draw_glass_brain, scene=self.scene, in_mni=False), layer, title, caption
        )

    def map_files(self, method: ReportedMethod) -> Iterator[tuple[str, bytes]]:
        for name, stem in safe_names(method.maps).items():
            content = self._effect_files.get(name)
            if content is None:
                content = igzip.compress(self.to_image(method.maps[name]).to_bytes(), 1, mtime=0)
            if name in ("effect", "paired_effect"):
                self._effect_files[name] = content
            yield f"{stem}.nii.gz", content

    def viewer_data(self, methods: Sequence[ReportedMethod]) -> dict[str, Any]:
        return viewer_data(methods, self.scene)
