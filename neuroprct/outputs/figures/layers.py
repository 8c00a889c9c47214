"""A map by feature, with the colours that show it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from neuroprct.outputs import wording as w

if TYPE_CHECKING:
    from neuroprct.outputs.method_result import MethodResult

TOP_WEIGHTS = 0.02
"""The share of a dense model's weights that its figure shows."""

PERFECT_EFFECT = 100
"""An effect this large separates the classes perfectly, and must not set the scale for the rest."""


def _palette(colours: list[str]) -> np.ndarray:
    """256 RGBA colours that run evenly through those given."""
    stops = np.array([list(bytes.fromhex(f"{colour[1:]}ff")) for colour in colours])
    places = np.linspace(0, len(stops) - 1, 256)
    return np.column_stack([np.interp(places, range(len(stops)), part) for part in stops.T]).astype(np.uint8)


# No white in the middle: a selected feature must show, however small its effect.
_SIGNED = np.vstack(
    [_palette(["#08285c", "#2171b5", "#8fd0f5"])[::2], _palette(["#ffd966", "#e6550d", "#73000a"])[::2]]
)
_THROUGH_WHITE = _palette(["#08285c", "#2171b5", "#92c5e4", "#f7f7f7", "#f5a582", "#c8401e", "#73000a"])
_RISING = _palette(["#fde9a0", "#f28e3c", "#b5306b", "#3b0f70"])
_ONE_COLOUR = _palette(["#2a9d8f", "#2a9d8f"]) - np.array([0, 0, 0, 130], np.uint8)


@dataclass(frozen=True)
class Layer:
    """`values` by feature, NaN where nothing is drawn; `palette` is 256 RGBA colours from `low` to `high`."""

    values: np.ndarray
    palette: np.ndarray
    low: float
    high: float
    label: str

    def codes(self) -> np.ndarray:
        """Values as 1..255, 0 for none, and a last 0 that the feature index -1 finds."""
        levels = np.round(254 * np.clip((self.values - self.low) / (self.high - self.low), 0, 1))
        codes = np.fmax(1 + levels, 0).astype(np.uint8)
        if self.low == -self.high:
            codes[(codes == 128) & (self.values < 0)] = 127  # rounding must not change a sign's colour
        return np.append(codes, np.uint8(0))

    def colours(self) -> np.ndarray:
        """RGBA by code. Code 0 is a clear white, which leaves no dark fringe where a PDF reader smooths."""
        return np.vstack([np.array([255, 255, 255, 0], np.uint8), self.palette[1:]])

    @property
    def ends(self) -> tuple[str, str]:
        """The ends of the colour key, marked where values lie beyond them."""
        under, over = (self.values < self.low).any(), (self.values > self.high).any()
        return f"{'≤ ' if under else ''}{self.low:.3g}", f"{'≥ ' if over else ''}{self.high:.3g}"

    @property
    def empty(self) -> bool:
        return bool(np.isnan(self.values).all())


def largest(values: np.ndarray, below: float = np.inf) -> float:
    """The largest magnitude under `below`, or else 1."""
    return float(np.abs(values[np.abs(values) < below]).max(initial=0)) or 1.0


def effect_label(labels: tuple[Any, Any], statistic: str = "d") -> str:
    negative, positive = (w.shorten(label, 20) for label in labels)
    contrast, legible = f"{positive} minus {negative}", positive != negative
    if legible and not contrast.isascii():
        from neuroprct.outputs.figures.rendering import has_letters

        legible = has_letters(contrast)
    return f"Cohen's {statistic}, {contrast if legible else 'positive minus negative class'}"


def mask_layer(n_features: int) -> Layer:
    return Layer(np.ones(n_features), _ONE_COLOUR, 0, 1, "")


def main_layer(method: MethodResult) -> Layer:
    """The effect of what the method selects; failing that, its largest weights; or else every effect."""
    if method.selects:
        return named_layer(method, "stable")
    for classifier, weights in method.weights.items():
        strong = (np.abs(weights) >= np.quantile(np.abs(weights), 1 - TOP_WEIGHTS)) & (weights != 0)
        label = f"Largest {TOP_WEIGHTS:.0%} of the {w.shorten(classifier, 20)} weights"
        return _signed(weights, strong, _SIGNED, label)
    return named_layer(method, "effect")


def named_layer(method: MethodResult, name: str) -> Layer:
    """One of the method's `maps`."""
    values = method.maps[name]
    if name == "stable":
        return _signed(method.effect, values, _SIGNED, effect_label(method.labels), PERFECT_EFFECT)
    if name in ("effect", "paired_effect"):
        label = effect_label(method.labels, "d" if name == "effect" else "dz")
        return _signed(values, True, _THROUGH_WHITE, label, PERFECT_EFFECT)
    label = w.shorten(name.replace("_", " "), 40)
    if (values < 0).any() or name.startswith(("weight", "pattern")):
        return _signed(values, values != 0, _THROUGH_WHITE if values.all() else _SIGNED, label)
    label, low, high = {
        "perc": (
            f"{'Share of models' if method.perc_counts_models else 'Selection probability'} (perc)",
            0.0,
            1.0,
        ),
        "fsel": ("Folds that kept it (fsel)", 0.0, len(method.nsel)),
        "accuracy": ("Searchlight accuracy (exploratory)", 0.5, max(0.6, largest(values))),
    }.get(name, (label, 0.0, largest(values)))
    return Layer(np.where(values > low, values, np.nan), _RISING, low, high, label)


def _signed(
    values: np.ndarray, shown: np.ndarray | bool, palette: np.ndarray, label: str, below: float = np.inf
) -> Layer:
    limit = largest(values, below)
    return Layer(np.where(shown, values, np.nan), palette, -limit, limit, label)
