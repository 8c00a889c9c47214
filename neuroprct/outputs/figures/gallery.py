"""Which figures an analysis gets, with their file names and captions."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from neuroprct.outputs import wording as w
from neuroprct.outputs.figures import charts, images
from neuroprct.outputs.figures.layers import main_layer, mask_layer, named_layer
from neuroprct.outputs.figures.scene import Scene
from neuroprct.outputs.figures.style import house_style
from neuroprct.outputs.names import safe_names

if TYPE_CHECKING:
    from neuroprct.outputs.method_result import MethodResult
    from neuroprct.outputs.results import Results

_OWN_MAPS = {
    "accuracy": "From the whole cohort, and untested. The highest of many local scores overstates the truth.",
    "weight_ratio": "The mean weight over its standard deviation, among all the ensembles' models. Untested.",
    "sign_consistency": "1 where all the models that use it agree on its sign, however few they are.",
}


@dataclass(frozen=True)
class Plate:
    """A figure still to be drawn."""

    name: str
    draw: Callable[[Figure], None]
    caption: str


def study_plates(results: Results, scene: Scene | None) -> Iterator[Plate]:
    caption = "The intervals are approximate, as cross-validated predictions are not independent."
    yield Plate("scores", partial(charts.draw_scores, results=results), caption)
    caption = "Decisions are pooled over folds, each with a model of its own. The diagonal is guessing."
    yield Plate("roc", partial(charts.draw_roc, results=results), caption)
    if "p_corrected" in results.performance:
        caption = (
            "Each permutation repeats the whole analysis. The corrected p allows for trying every pipeline."
        )
        yield Plate("permutations", partial(charts.draw_permutations, results=results), caption)
    if scene is None:
        return
    method, noun = next(iter(results.methods.values())), w.feature_noun(results.space)
    volume = results.space.kind == "volume"
    title = f"Analysed: {w.count(results.space.n_features, noun)}"
    draw = partial(images.draw_middle if volume else _overlay, scene=scene, title=title)
    yield Plate("mask", partial(draw, layer=mask_layer(results.space.n_features)), _backdrop(method))
    for name, title in (("effect", "Effect size"), ("paired_effect", "Effect size within units")):
        if name in method.maps:
            draw = partial(images.draw_slices if volume else _overlay, scene=scene, title=title)
            adjusted = ", adjusted for the confounds" * bool(results.record.confound_coding)
            caption = f"Every {noun}{adjusted}, with no threshold and no test."
            yield Plate(name, partial(draw, layer=named_layer(method, name)), caption)


def method_plates(method: MethodResult, scene: Scene | None) -> Iterator[Plate]:
    """The method's chief figure comes first."""
    title, caption, space = _title(method), _what_is_shown(method), method.space
    if scene is not None:
        layer = main_layer(method)
        if space.kind == "picture":
            layers = [
                layer,
                *(named_layer(method, n) for n in ("perc", "fsel") if n in method.maps and method.selects),
            ]
            draw = partial(images.draw_overlays, scene=scene, layers=layers, title=title)
            yield Plate("overlay", draw, f"{caption} {_backdrop(method)}")
        else:
            draw = partial(images.draw_glass_brain, scene=scene, layer=layer, title=title)
            yield Plate("glass_brain", draw, caption if space.in_mni else f"{caption} {_backdrop(method)}")
            if len(scene.view_axes) > 1:
                draw = partial(images.draw_slices, scene=scene, layer=layer, title=title)
                yield Plate("slices", draw, _backdrop(method))
    name = w.shorten(method.name, 40)
    if space.grid is None:
        order = (
            "how reliably they were selected, then by effect size" if method.selects else "effect size alone"
        )
        draw = partial(charts.draw_ranking, method=method, title=f"{name}: leading {w.feature_noun(space)}s")
        yield Plate("ranking", draw, f"Ranked by {order}. A rank is no test.")
    if scene is not None:
        draw = partial(images.draw_slices if space.kind == "volume" else _overlay, scene=scene, title=name)
        for own, stem in safe_names(method.found.maps).items():
            yield Plate(f"map_{stem}", partial(draw, layer=named_layer(method, own)), _OWN_MAPS.get(own, ""))
    if len(method.tables.get("stability_path", ())):
        draw = partial(charts.draw_stability_path, method=method, title=f"{name}: stability paths")
        yield Plate("stability_path", draw, f"A line for each {w.feature_noun(space)}.")


def plot_method(
    method: MethodResult, name: str | None, title: str | None, output_file: str | os.PathLike[str] | None
) -> Figure:
    from matplotlib import pyplot  # saving a folder never needs it

    if title is None:
        title = _title(method) if name is None else w.shorten(method.name, 40)
    with house_style():
        figure = pyplot.figure() if output_file is None else Figure()
        if method.space.kind == "table":
            charts.draw_ranking(figure, method, title, [name] if name else [])
        else:
            draw = images.draw_glass_brain if method.space.kind == "volume" else _overlay
            draw(
                figure,
                Scene.of(method.space),
                named_layer(method, name) if name else main_layer(method),
                title,
            )
        if output_file is not None:
            figure.savefig(output_file)
    return figure


def _overlay(figure: Figure, scene: Scene, layer: images.Layer, title: str) -> None:
    images.draw_overlays(figure, scene, [layer], title)


def _title(method: MethodResult) -> str:
    name = w.shorten(method.name, 40)
    if not method.selects:
        return f"{name}: every {w.feature_noun(method.space)} used"
    return f"{name}: {w.count(int(method.maps['stable'].sum()), w.feature_noun(method.space))} selected"


def _what_is_shown(method: MethodResult) -> str:
    noun, (negative, positive) = w.feature_noun(method.space), method.labels
    if method.selects and not method.maps["stable"].any():
        return "Nothing was selected."
    if method.selects:
        return (
            f"All selected {noun}s, whatever their p-value. Warm colours are higher in {positive}, "
            f"blue in {negative}. "
            "Effects are overstated where they were selected for being large."
        )
    if method.weights:
        return (
            f"Warm colours push the decision towards {positive}, blue towards {negative}. A large weight "
            "may only cancel noise: the saved pattern maps are the ones to interpret."
        )
    return "The model has no linear weights to show, so this is the cohort's effect size."


def _backdrop(method: MethodResult) -> str:
    if method.space.kind == "picture":
        return "Drawn on the mean picture."
    if method.space.in_mni:
        return "Drawn on the MNI152 template; coordinates are in mm."
    backdrop = "the mask" if method.space.mean is None else "the cohort's mean image"
    return (
        f"Drawn on {backdrop}, as the images were not taken to be in MNI space (see --space). "
        "Left, right and mm follow their headers."
    )
