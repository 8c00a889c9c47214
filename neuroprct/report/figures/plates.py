"""A figure to be saved, the words that go with it, and what each kind of data must be able to draw."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from neuroprct.core.errors import InputError
from neuroprct.report import wording as w
from neuroprct.report.figures.layers import Layer, mask_layer, named_layer
from neuroprct.report.names import safe_names
from neuroprct.report.protocols import ReportedMethod

_OWN_MAPS = {
    "accuracy": "From the whole cohort, and untested. The highest of many local scores overstates the truth.",
    "weight_ratio": "The mean weight over its standard deviation, among all the ensembles' models. Untested.",
    "sign_consistency": "1 where all the models that use it agree on its sign, however few they are.",
}


@dataclass(frozen=True)
class Plate:
    """A figure to be saved.

    Attributes
    ----------
    name : str
        Of its files, without their endings.
    draw : callable
        Fills the figure that it is given.
    caption : str
    get_figure : callable
        Gives the figure to draw on: by default, a new one.
    """

    name: str
    draw: Callable[[Figure], None]
    caption: str
    get_figure: Callable[[], Figure] = Figure


class Figures(ABC):
    """The figures of one kind of data. What a kind does not define, it does not have."""

    @abstractmethod
    def draw_map(self, figure: Figure, method: ReportedMethod, name: str | None, title: str) -> None:
        """Draw the map called `name`, or else the method's main one, as suits the data."""

    def draw_glass_brain(
        self, figure: Figure, method: ReportedMethod, name: str | None, title: str, **options: Any
    ) -> None:
        """`draw_map`, with nilearn's options."""
        raise InputError(f"Only brain images have a glass brain. Use results[{method.name!r}].plot().")

    def cohort_plates(self, method: ReportedMethod, adjusted: bool) -> Iterable[Plate]:
        """The mask, and the effect sizes that all methods share, `adjusted` for confounds or not."""
        return ()

    def map_plates(self, method: ReportedMethod) -> Iterable[Plate]:
        """The figures of one method's maps, with the chief one first."""
        return ()

    def map_files(self, method: ReportedMethod) -> Iterable[tuple[str, bytes]]:
        """The name and content of a file for each map."""
        return ()

    def viewer_data(self, methods: Sequence[ReportedMethod]) -> dict[str, Any] | None:
        """What the report's viewer shows."""
        return None


DrawLayer = Callable[..., None]
"""Takes a figure, and the keywords `layer` and `title`."""


def layer_plate(name: str, draw: DrawLayer, layer: Layer, title: str, caption: str) -> Plate:
    """The plate on which `draw` shows one layer."""
    return Plate(name, partial(draw, layer=layer, title=title), caption)


def mask_plate(draw: DrawLayer, method: ReportedMethod, caption: str) -> Plate:
    """The features that were analysed."""
    n_features = len(method.maps["effect"])
    title = f"Analysed: {w.count(n_features, w.feature_noun(method.space))}"
    return layer_plate("mask", draw, mask_layer(n_features), title, caption)


def effect_plates(draw: DrawLayer, method: ReportedMethod, adjusted: bool) -> Iterator[Plate]:
    """The effect sizes, before any selection."""
    adjustment = ", adjusted for the confounds" if adjusted else ""
    caption = f"Every {w.feature_noun(method.space)}{adjustment}, with no threshold and no test."
    for name, title in (("effect", "Effect size"), ("paired_effect", "Effect size within units")):
        if name in method.maps:
            yield layer_plate(name, draw, named_layer(method, name), title, caption)


def own_map_plates(draw: DrawLayer, method: ReportedMethod) -> Iterator[Plate]:
    """The maps that are peculiar to the method."""
    for name, stem in safe_names(method.own_maps).items():
        title = map_title(method, name)
        yield layer_plate(f"map_{stem}", draw, named_layer(method, name), title, _OWN_MAPS.get(name, ""))


def map_title(method: ReportedMethod, name: str | None = None) -> str:
    """The title over the map called `name`, or else over the method's main one."""
    short = w.shorten(method.name, 40)
    if name is not None:
        return f"{short}: {w.shorten(name, 40)}"
    if not method.selects:
        return f"{short}: every {w.feature_noun(method.space)} used"
    return f"{short}: {w.count(int(method.maps['stable'].sum()), w.feature_noun(method.space))} selected"


def main_caption(method: ReportedMethod) -> str:
    """What the colours of the method's main map mean."""
    negative, positive = method.labels
    noun = w.feature_noun(method.space)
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


def selection_captions(method: ReportedMethod) -> dict[str, str]:
    """What `perc` and `fsel` mean, for whichever of them the method has."""
    counted = "the ensemble's models that used" if method.perc_counts_models else "subsamples that selected"
    captions = {
        "perc": f"The share of {counted} each {w.feature_noun(method.space)}, with no threshold and no test.",
        "fsel": f"How many of the {len(method.nsel):,} folds kept each {w.feature_noun(method.space)}. "
        "Folds share most of their training rows, so their agreement is no test.",
    }
    return {name: caption for name, caption in captions.items() if name in method.maps}
