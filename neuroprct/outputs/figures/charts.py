"""Charts of scores and of ranked features."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from neuroprct.outputs import wording as w
from neuroprct.outputs.figures.layers import largest, named_layer
from neuroprct.outputs.figures.sheet import BLUE, GREY, INK, PALE, RED, SERIES, WIDTH, Frame, Sheet
from neuroprct.validation.findings import BASELINE

if TYPE_CHECKING:
    from neuroprct.outputs.method_result import MethodResult
    from neuroprct.outputs.results import Results

N_RANKED = 15
_ROW, _FOOT, _HEAD, _TICK = 0.17, 0.5, 0.35, 0.045  # inches
_CHANCE: dict[str, Any] = {"width": 0.7, "dashes": (3, 2)}
_DASHES = ((), (3.7, 1.6), (1, 1.65), (6.4, 1.6, 1, 1.6))
_TURN = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_DOT = 0.034 * np.column_stack([np.cos(_TURN), np.sin(_TURN)])
_CROSS = 0.026 * np.array([[[-1, -1], [1, 1]], [[-1, 1], [1, -1]]])


def _colour(results: Results, method: str) -> str:
    return GREY if method == BASELINE else SERIES[list(results).index(method) % len(SERIES)]


def _title(method: str, classifier: str) -> str:
    return w.shorten(w.pipeline("confounds alone" if method == BASELINE else method, classifier), 28)


def _rows(
    title: str, names: Sequence[str], spans: Sequence[tuple[float, float]]
) -> tuple[Sheet, list[Frame]]:
    """Panels side by side, one for each span of values. They share named rows, with row 0 at the top."""
    left, top = 0.35 + 0.066 * max(map(len, names)), _FOOT + _ROW * len(names)
    sheet, width = Sheet.titled(title, top + _HEAD), (WIDTH - left) / len(spans)
    for row, name in enumerate(names):
        if name.strip():
            sheet.write(left - 0.08, top - _ROW * (row + 0.5), name, "right")
    return sheet, [
        Frame([span, (len(names) - 0.5, -0.5)], [(start, start + width - 0.3), (_FOOT, top)])
        for span, start in zip(spans, left + width * np.arange(len(spans)), strict=True)
    ]


def _x_axis(sheet: Sheet, frame: Frame, label: str, ticks: Any, form: str = "g") -> None:
    (left, right), (bottom, _) = np.asarray(frame.box)
    places = frame(ticks, 0)[:, 0]
    sheet.trace([[(left, bottom), (right, bottom)], *([(x, bottom), (x, bottom - _TICK)] for x in places)])
    for x, tick in zip(places, ticks, strict=True):
        sheet.write(x, bottom - 0.14, f"{tick:{form}}".replace("-", "\N{MINUS SIGN}"), colour=GREY)
    sheet.write((left + right) / 2, 0.16, label)


def _y_axis(sheet: Sheet, frame: Frame, label: str, ticks: Sequence[float]) -> None:
    (left, _), (bottom, top) = np.asarray(frame.box)
    places = frame(0, ticks)[:, 1]
    sheet.trace([[(left, bottom), (left, top)], *([(left, y), (left - _TICK, y)] for y in places)])
    for y, tick in zip(places, ticks, strict=True):
        sheet.write(left - 0.09, y, f"{tick:g}", "right", GREY)
    sheet.write(left - 0.45, (bottom + top) / 2, label, upright=True)


def round_ticks(span: Sequence[float], most: int = 4, least_step: float = 0) -> np.ndarray:
    """The multiples of 1, 2 or 5 times a power of ten that cut the span into at most `most` steps."""
    low, high = span
    rough = max((high - low) / most, least_step)
    steps = 10.0 ** math.floor(math.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[np.argmax(steps >= rough * (1 - 1e-9))]
    return step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)


def draw_scores(results: Results) -> Sheet:
    scores = results.performance
    names = [_title(row.method, row.classifier) for row in scores.itertuples()]
    shown = scores.filter(like="balanced_accuracy")
    ticks = np.arange(min(4, math.floor(10 * shown.fillna(1).min(axis=None))), 11) / 10
    sheet, (frame,) = _rows("Scores on held-out data", names, [(ticks[0], 1)])
    _x_axis(sheet, frame, "Balanced accuracy, with approximate 95% interval", ticks, ".0%")
    sheet.trace([frame(0.5, [-0.5, len(names) - 0.5])], **_CHANCE)
    sheet.write(*frame(0.5, -0.9), "chance", colour=GREY)
    for y, row in enumerate(scores.itertuples()):
        colour = _colour(results, row.method)
        sheet.trace([frame([row.balanced_accuracy_low, row.balanced_accuracy_high], y)], colour, 1.1)
        sheet.trace([frame(row.balanced_accuracy, y) + _DOT], colour, 0, closed=True, filled=True)
    if "biased_balanced_accuracy" in scores:
        for y, score in enumerate(scores["biased_balanced_accuracy"]):
            sheet.trace(frame(score, y) + _CROSS, INK, 0.8)
        sheet.write(*frame(1, -0.9), "x: biased by the leak", "right")
    return sheet


def roc_points(positive: np.ndarray, decision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates, with one step for each distinct decision."""
    level = np.unique(-decision, return_inverse=True)[1]
    false, true = (np.append(0, np.cumsum(np.bincount(level, side))) for side in (~positive, positive))
    return false / false[-1], true / true[-1]


def draw_roc(results: Results) -> Sheet:
    top = _FOOT + max(2.4, _ROW * len(results.performance))
    sheet = Sheet.titled("ROC curves of the held-out decisions", top + _HEAD)
    frame = Frame([(0, 1), (0, 1)], [(1.2, 3.6), (_FOOT, top)])
    _x_axis(sheet, frame, "1 - specificity", [0, 0.5, 1])
    _y_axis(sheet, frame, "Sensitivity", [0, 0.5, 1])
    sheet.trace([frame([0, 1], [0, 1])], **_CHANCE)
    predictions = results.predictions.groupby(["method", "classifier"], sort=False)
    classifiers = list(results.performance["classifier"].unique())
    for i, row in enumerate(results.performance.itertuples()):
        own, y = predictions.get_group((row.method, row.classifier)), top - 0.1 - _ROW * i
        positive = (own["truth"] == results.record.labels[1]).to_numpy(bool)
        curve = frame(*roc_points(positive, own["decision"].to_numpy()))
        dashes = _DASHES[classifiers.index(row.classifier) % len(_DASHES)]
        sheet.trace([curve, [(3.9, y), (4.15, y)]], _colour(results, row.method), 1.1, dashes)
        sheet.write(4.22, y, f"{_title(row.method, row.classifier)}, AUC {w.decimal(row.auc)}", "left")
    return sheet


def draw_permutations(results: Results) -> Sheet:
    """A histogram for each pipeline, stacked on one scale."""
    scores, null = results.performance, results.tables["permutations"].groupby(["method", "classifier"])
    scores = scores[[key in null.groups for key in zip(scores["method"], scores["classifier"], strict=True)]]
    # Two lines to a pipeline: its name, and under that its p-values, for which the blanks make room.
    names = [name for row in scores.itertuples() for name in (_title(row.method, row.classifier), " " * 24)]
    sheet, (frame,) = _rows("Scores with the labels shuffled (grey) and as observed (line)", names, [(0, 1)])
    # Balanced accuracy moves in steps, so bins of a whole number of steps keep the histogram from combing.
    step = 1 / (2 * max(results.record.rows_by_class))
    width = step * math.ceil(0.015 / step)
    bins = np.arange(-step / 2, 1 + width, width)
    for i, row in enumerate(scores.itertuples()):
        counts = np.histogram(null.get_group((row.method, row.classifier))["balanced_accuracy"], bins)[0]
        floor, heights = 2 * i + 1.5, np.pad(np.repeat(1.7 * counts / counts.max(), 2), 1)
        stairs = frame(np.repeat(bins.clip(0, 1), 2), floor - heights)
        sheet.trace([stairs], "#aab1bb", 0, closed=True, filled=True)
        sheet.trace([frame([0, 1], floor)], PALE, 0.5)
        sheet.trace([frame(row.balanced_accuracy, [floor, floor - 1.7])], _colour(results, row.method), 1.8)
        corrected = "" if math.isnan(row.p_corrected) else f", corrected {w.p_value(row.p_corrected)}"
        x, y = frame(0, floor - 0.6)
        sheet.write(x - 0.08, y, f"p = {w.p_value(row.p_value)}{corrected}", "right", GREY, 7)
    _x_axis(sheet, frame, "Balanced accuracy", [0, 0.25, 0.5, 0.75, 1], ".0%")
    return sheet


def draw_ranking(method: MethodResult, title: str, names: Sequence[str] = ()) -> Sheet:
    """The best-ranked features' `maps`: those named, or else those that rank them and the method's own."""
    top = method.features.nsmallest(N_RANKED, "rank")
    reliability = [name for name in ("perc", "fsel") if name in method.maps and method.selects][:1]
    layers = {
        name: named_layer(method, name) for name in names or [*reliability, "effect", *method.found.maps][:4]
    }
    spans = []
    for name, layer in layers.items():
        high = 1.05 * largest(top[name].to_numpy(float), 1.01 * layer.high)
        spans.append((-high, high) if layer.low < 0 else (0, layer.high))
    sheet, frames = _rows(title, [w.shorten(feature, 28) for feature in top["feature"]], spans)
    solid = top["stable"].to_numpy() if method.selects else np.ones(len(top), bool)
    for (name, layer), span, frame in zip(layers.items(), spans, frames, strict=True):
        for y, x in enumerate(np.nan_to_num(top[name].to_numpy(float)).clip(*span)):
            colour = GREY if layer.low >= 0 else RED if x > 0 else BLUE
            bar = frame([0, x, x, 0], y + np.array([-0.35, -0.35, 0.35, 0.35]))
            sheet.trace([bar], colour, 0.5, closed=True, filled=solid[y])
        label = layer.label if len(layers) < 3 else layer.label.split(",")[0]
        _x_axis(sheet, frame, label, round_ticks(span, least_step=name == "fsel"))
    if not solid.all():
        sheet.write(WIDTH - 0.3, sheet.height - 0.15, "hollow: not selected", "right", GREY)
    return sheet


def draw_stability_path(method: MethodResult, title: str) -> Sheet:
    """Each feature's selection probability as the penalty relaxes."""
    paths = method.tables["stability_path"].pivot(index="feature", columns="penalty", values="perc").fillna(0)
    penalties, shares = paths.columns.to_numpy(float), paths.to_numpy()
    if len(penalties) == 1:  # a short level line, as a point would not show
        penalties, shares = penalties * [0.99, 1.01], np.repeat(shares, 2, axis=1)
    chosen = np.zeros(len(paths), bool) if method.stable is None else method.stable[paths.index]
    sheet = Sheet.titled(title, 2.9)
    frame = Frame([penalties[[-1, 0]], (0, 1)], [(0.65, WIDTH - 0.3), (_FOOT, 2.55)])
    sheet.trace(frame(penalties, np.unique(shares[~chosen], axis=0)), "#b9bfc8", 0.5)
    sheet.trace(frame(penalties, shares[chosen]), RED, 0.9)
    _x_axis(sheet, frame, "Penalty, from strong to weak", round_ticks((penalties[0], penalties[-1]), 8))
    _y_axis(sheet, frame, "Selection probability", [0, 0.2, 0.4, 0.6, 0.8, 1])
    sheet.write(WIDTH - 0.3, 2.75, "red: selected", "right", RED)
    return sheet
