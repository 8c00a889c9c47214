"""Which figures an analysis gets, with their file names and captions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from neuroprct.outputs import wording as w
from neuroprct.outputs.figures import charts, images
from neuroprct.outputs.figures.layers import Layer, main_layer, mask_layer, named_layer
from neuroprct.outputs.figures.scene import Scene
from neuroprct.outputs.figures.sheet import Sheet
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
    name: str
    sheet: Sheet
    caption: str


def study_plates(results: Results, scene: Scene | None) -> Iterator[Plate]:
    caption = "The intervals are approximate, as cross-validated predictions are not independent."
    yield Plate("scores", charts.draw_scores(results), caption)
    caption = "Decisions are pooled over folds, each with a model of its own. The diagonal is guessing."
    yield Plate("roc", charts.draw_roc(results), caption)
    if "p_corrected" in results.performance:
        caption = (
            "Each permutation repeats the whole analysis. The corrected p allows for trying every pipeline."
        )
        yield Plate("permutations", charts.draw_permutations(results), caption)
    if scene is None:
        return
    method, space = next(iter(results.methods.values())), results.space
    noun, volume = w.feature_noun(space), space.kind == "volume"
    title = f"Analysed: {w.count(space.n_features, noun)}"
    draw = images.draw_middle if volume else _overlay
    yield Plate("mask", draw(scene, mask_layer(space.n_features), title), _backdrop(method))
    adjusted = ", adjusted for the confounds" * bool(results.record.confound_coding)
    draw = images.draw_slices if volume else _overlay
    for name, title in (("effect", "Effect size"), ("paired_effect", "Effect size within units")):
        if name in method.maps:
            caption = f"Every {noun}{adjusted}, with no threshold and no test."
            yield Plate(name, draw(scene, named_layer(method, name), title), caption)


def method_plates(method: MethodResult, scene: Scene | None) -> Iterator[Plate]:
    """The method's chief figure comes first."""
    name, noun = w.shorten(method.name, 40), w.feature_noun(method.space)
    if scene is not None:
        yield from _selection_plates(method, scene)
    if method.space.grid is None:
        order = (
            "how reliably they were selected, then by effect size" if method.selects else "effect size alone"
        )
        sheet = charts.draw_ranking(method, f"{name}: leading {noun}s")
        yield Plate("ranking", sheet, f"Ranked by {order}. A rank is no test.")
    if scene is not None:
        draw = images.draw_slices if method.space.kind == "volume" else _overlay
        for own, stem in safe_names(method.found.maps).items():
            yield Plate(f"map_{stem}", draw(scene, named_layer(method, own), name), _OWN_MAPS.get(own, ""))
    if len(method.tables.get("stability_path", ())):
        sheet = charts.draw_stability_path(method, f"{name}: stability paths")
        yield Plate("stability_path", sheet, f"A line for each {noun}.")


def _selection_plates(method: MethodResult, scene: Scene) -> Iterator[Plate]:
    layer, title = main_layer(method), _title(method)
    shown, backdrop = _what_is_shown(method), _backdrop(method)
    if method.space.kind == "picture":
        more = [named_layer(method, n) for n in ("perc", "fsel") if n in method.maps and method.selects]
        yield Plate("overlay", images.draw_overlays(scene, [layer, *more], title), f"{shown} {backdrop}")
        return
    caption = shown if scene.in_mni else f"{shown} {backdrop}"
    yield Plate("glass_brain", images.draw_glass_brain(scene, layer, title), caption)
    if len(scene.view_axes) > 1:
        yield Plate("slices", images.draw_slices(scene, layer, title), backdrop)


def draw_method(method: MethodResult, name: str | None = None, title: str | None = None) -> Sheet:
    """What `MethodResult.plot` shows."""
    if title is None:
        title = _title(method) if name is None else w.shorten(method.name, 40)
    if method.space.kind == "table":
        return charts.draw_ranking(method, title, [name] if name else [])
    draw = images.draw_glass_brain if method.space.kind == "volume" else _overlay
    return draw(Scene.of(method.space), named_layer(method, name) if name else main_layer(method), title)


def _overlay(scene: Scene, layer: Layer, title: str) -> Sheet:
    return images.draw_overlays(scene, [layer], title)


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
