"""A figure as plain data: images, lines and text, placed in inches from its lower left corner."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

WIDTH = 7.0  # inches: a journal's two columns
INK, GREY, PALE = "#1c2430", "#68727f", "#d5d9df"
RED, BLUE = "#c8401e", "#1f66ab"
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c6d31")


@dataclass(frozen=True)
class Frame:
    """Turns data into inches. `limits` and `box` hold both ends of x, then of y; reversed limits mirror."""

    limits: ArrayLike
    box: ArrayLike

    def __call__(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """(..., 2) places, from `x` and `y` that broadcast together."""
        (low, high), (start, end) = np.transpose(self.limits), np.transpose(self.box)
        return start + (np.stack(np.broadcast_arrays(x, y), axis=-1) - low) * (end - start) / (high - low)


@dataclass(frozen=True)
class Text:
    """One line, whose middle is at the height `y`. An upright one is centred on `x`, and runs upwards."""

    x: float
    y: float
    text: str
    align: Literal["left", "centre", "right"] = "centre"
    colour: str = INK
    size: float = 7.5
    upright: bool = False


@dataclass(frozen=True)
class Lines:
    """Lines of one style, each (points, 2). `width` is in points, and `dashes` in widths."""

    lines: list[np.ndarray]
    colour: str = GREY
    width: float = 0.6
    dashes: tuple[float, ...] = ()
    closed: bool = False
    filled: bool = False


@dataclass
class Sheet:
    """Images go down first, then glass-brain outlines, lines and text, each in the order given."""

    height: float
    images: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    outlines: list[tuple[str, Frame]] = field(default_factory=list)
    lines: list[Lines] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)

    @classmethod
    def titled(cls, title: str, height: float) -> Sheet:
        return cls(height, texts=[Text(0.1, height - 0.15, " ".join(title.split()), "left", size=8.5)])

    def write(self, *text: Any, **style: Any) -> None:
        """Takes the arguments of `Text`."""
        self.texts.append(Text(*text, **style))

    def trace(self, lines: Iterable[ArrayLike], *style: Any, **named: Any) -> None:
        """Takes the arguments of `Lines`."""
        self.lines.append(Lines([np.asarray(line, float) for line in lines], *style, **named))

    def show(self, rgba: np.ndarray, corners: ArrayLike) -> None:
        """`rgba` is indexed across, then up, and runs from the first of two opposite corners to the other."""
        first, last = np.asarray(corners)
        across, up = np.where(last < first, -1, 1)
        self.images.append((np.ascontiguousarray(rgba[::across, ::up].swapaxes(0, 1)), np.sort(corners, 0)))
