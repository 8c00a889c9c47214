"""Charts of scores and of ranked features."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from neuroprct.outputs import wording as w
from neuroprct.outputs.figures.layers import largest, named_layer
from neuroprct.outputs.figures.style import BLUE, GREY, INK, PALE, RED, SERIES, WIDTH, axes_at, write_text
from neuroprct.validation.findings import BASELINE

if TYPE_CHECKING:
    from neuroprct.outputs.method_result import MethodResult
    from neuroprct.outputs.results import Results

N_RANKED = 15
_ROW = 0.17  # inches
_DASHED: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": (0, (3, 2))}
_LINE_STYLES = ("-", "--", ":", "-.")


def _colour(results: Results, method: str) -> str:
    return GREY if method == BASELINE else SERIES[list(results).index(method) % len(SERIES)]


def _title(method: str, classifier: str) -> str:
    return w.shorten(w.pipeline("confounds alone" if method == BASELINE else method, classifier), 28)


def _rows(figure: Figure, names: Sequence[str], labels: Sequence[str], title: str) -> Iterator[Axes]:
    """Panels side by side that share named rows, the first at the top. `labels` go under the panels."""
    left, bottom, height = 0.35 + 0.066 * max(map(len, names)), 0.5, _ROW * len(names)
    figure.set_size_inches(WIDTH, bottom + height + 0.35)
    write_text(figure, 0.1, bottom + height + 0.2, title, size=8.5)
    for row, name in enumerate(names):
        write_text(figure, left - 0.08, bottom + height - _ROW * (row + 0.5), name, ha="right")
    width = (WIDTH - left) / len(labels)
    for panel, label in enumerate(labels):
        axes = axes_at(figure, left + panel * width, bottom, width - 0.3, height)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.yaxis.set_visible(False)
        axes.spines["left"].set_visible(False)
        write_text(figure, left + (panel + 0.5) * width - 0.15, 0.16, label, ha="center")
        yield axes


def draw_scores(figure: Figure, results: Results) -> None:
    scores = results.performance
    names = [_title(row.method, row.classifier) for row in scores.itertuples()]
    label = "Balanced accuracy, with approximate 95% interval"
    (axes,) = _rows(figure, names, [label], "Scores on held-out data")
    rows, colours = np.arange(len(scores)), [_colour(results, method) for method in scores["method"]]
    axes.axvline(0.5, **_DASHED)
    axes.text(0.5, -0.6, "chance", color=GREY, ha="center", va="bottom")
    axes.hlines(rows, scores["balanced_accuracy_low"], scores["balanced_accuracy_high"], colours)
    axes.scatter(scores["balanced_accuracy"], rows, 16, colours, zorder=3, clip_on=False)
    if "biased_balanced_accuracy" in scores:
        axes.scatter(scores["biased_balanced_accuracy"], rows, 14, INK, marker="x", lw=0.8, clip_on=False)
        axes.text(1, -0.6, "x: biased by the leak", ha="right", va="bottom")
    ticks = np.arange(min(4, math.floor(10 * scores["balanced_accuracy_low"].fillna(1).min())), 11) / 10
    axes.set_xticks(ticks, [f"{tick:.0%}" for tick in ticks])
    axes.set_xlim(ticks[0], 1)


def roc_points(positive: np.ndarray, decision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates, with one step for each distinct decision."""
    level = np.unique(-decision, return_inverse=True)[1]
    false, true = (np.append(0, np.cumsum(np.bincount(level, side))) for side in (~positive, positive))
    return false / false[-1], true / true[-1]


def draw_roc(figure: Figure, results: Results) -> None:
    side = max(2.4, _ROW * len(results.performance))
    figure.set_size_inches(WIDTH, side + 0.85)
    write_text(figure, 0.1, side + 0.7, "ROC curves of the held-out decisions", size=8.5)
    axes = axes_at(figure, 1.2, 0.5, 2.4, side)
    axes.plot([0, 1], [0, 1], **_DASHED)
    predictions = results.predictions.groupby(["method", "classifier"], sort=False)
    classifiers = list(results.performance["classifier"].unique())
    for i, row in enumerate(results.performance.itertuples()):
        own = predictions.get_group((row.method, row.classifier))
        style: dict[str, Any] = {
            "color": _colour(results, row.method),
            "ls": _LINE_STYLES[classifiers.index(row.classifier) % 4],
        }
        positive = (own["truth"] == results.record.labels[1]).to_numpy(bool)
        axes.plot(*roc_points(positive, own["decision"].to_numpy()), clip_on=False, **style)
        y = 0.4 + side - _ROW * i
        axes.plot([3.9, 4.15], [y, y], transform=figure.dpi_scale_trans, clip_on=False, **style)
        write_text(figure, 4.22, y, f"{_title(row.method, row.classifier)}, AUC {w.decimal(row.auc)}")
    ticks = [0, 0.5, 1]
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=ticks, yticks=ticks)
    write_text(figure, 2.4, 0.16, "1 - specificity", ha="center")
    write_text(figure, 0.75, 0.5 + side / 2, "Sensitivity", ha="center", rotation=90)


def draw_permutations(figure: Figure, results: Results) -> None:
    """A histogram for each pipeline, stacked on one scale."""
    scores, null = results.performance, results.tables["permutations"].groupby(["method", "classifier"])
    scores = scores[[key in null.groups for key in zip(scores["method"], scores["classifier"], strict=True)]]
    names = [name for row in scores.itertuples() for name in ("", _title(row.method, row.classifier))]
    title = "Scores with the labels shuffled (grey) and as observed (line)"
    (axes,) = _rows(figure, names, ["Balanced accuracy"], title)
    # Balanced accuracy moves in steps, so bins of a whole number of steps keep the histogram from combing.
    step = 1 / (2 * max(results.record.rows_by_class))
    width = step * math.ceil(0.015 / step)
    bins = np.arange(-step / 2, 1 + width, width)
    for i, row in enumerate(scores.itertuples()):
        counts = np.histogram(null.get_group((row.method, row.classifier))["balanced_accuracy"], bins)[0]
        floor = 2 * i + 1.5
        axes.stairs(
            floor - 1.7 * counts / counts.max(), bins, baseline=floor, fill=True, color="#aab1bb", lw=0
        )
        axes.axhline(floor, color=PALE, linewidth=0.5)
        axes.vlines(row.balanced_accuracy, floor, floor - 1.7, _colour(results, row.method), lw=1.8)
        corrected = "" if math.isnan(row.p_corrected) else f", corrected {w.p_value(row.p_corrected)}"
        axes.text(0, floor - 0.5, f"p = {w.p_value(row.p_value)}{corrected}", va="center", color=GREY, size=7)
    axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"])
    axes.set_xlim(0, 1.01)


def draw_ranking(figure: Figure, method: MethodResult, title: str, names: Sequence[str] = ()) -> None:
    """The best-ranked features' `maps`: those named, or else those that rank them and the method's own."""
    top = method.features.nsmallest(N_RANKED, "rank")
    reliability = [name for name in ("perc", "fsel") if name in method.maps and method.selects][:1]
    names = names or [*reliability, "effect", *method.found.maps][:4]
    layers = [named_layer(method, name) for name in names]
    labels = [layer.label if len(names) < 3 else layer.label.split(",")[0] for layer in layers]
    solid = top["stable"] if method.selects else np.ones(len(top), bool)
    panels = _rows(figure, [w.shorten(feature, 28) for feature in top["feature"]], labels, title)
    for axes, name, layer in zip(panels, names, layers, strict=True):
        values = top[name].to_numpy(float)
        high = 1.05 * largest(values, 1.01 * layer.high) if layer.low < 0 else layer.high
        values = np.clip(np.nan_to_num(values), -high, high)
        colours = [RED if value > 0 else BLUE for value in values] if layer.low < 0 else [GREY] * len(top)
        bars = [[(0, y - 0.35), (x, y - 0.35), (x, y + 0.35), (0, y + 0.35)] for y, x in enumerate(values)]
        faces = [colour if filled else "none" for colour, filled in zip(colours, solid, strict=True)]
        axes.add_collection(PolyCollection(bars, facecolors=faces, edgecolors=colours, lw=0.5), autolim=False)
        axes.set_xlim(-high if layer.low < 0 else 0, high)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=name == "fsel"))
    if not np.all(solid):
        write_text(
            figure, WIDTH - 0.3, figure.get_figheight() - 0.15, "hollow: not selected", ha="right", color=GREY
        )


def draw_stability_path(figure: Figure, method: MethodResult, title: str) -> None:
    """Each feature's selection probability as the penalty relaxes."""
    paths = method.tables["stability_path"].pivot(index="feature", columns="penalty", values="perc").fillna(0)
    penalties = paths.columns.to_numpy(float)
    chosen = np.zeros(len(paths), bool) if method.stable is None else method.stable[paths.index]
    figure.set_size_inches(WIDTH, 2.9)
    write_text(figure, 0.1, 2.75, title, size=8.5)
    axes = axes_at(figure, 0.65, 0.5, WIDTH - 0.95, 2.05)
    lines = np.stack(np.broadcast_arrays(penalties, paths.to_numpy()), axis=-1)
    axes.add_collection(LineCollection(list(np.unique(lines[~chosen], axis=0)), colors="#b9bfc8", lw=0.5))
    axes.add_collection(LineCollection(list(lines[chosen]), colors=RED, lw=0.9))
    axes.autoscale()
    axes.invert_xaxis()
    axes.set(ylim=(0, 1.02), xlabel="Penalty, from strong to weak", ylabel="Selection probability")
    write_text(figure, WIDTH - 0.3, 2.75, "red: selected", ha="right", color=RED)
