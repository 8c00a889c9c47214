"""Sheets as matplotlib figures, PNG and PDF.

A sheet is one artist that calls the renderer itself. Axes, ticks and an artist for every mark would take
several times as long.
"""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Transform
from PIL import Image

from neuroprct.outputs.figures.brain_outline import outline
from neuroprct.outputs.figures.sheet import WIDTH, Lines, Sheet, Text

DPI = 300

_SETTINGS = {"text.hinting": "no_hinting", "pdf.compression": 1, "savefig.dpi": DPI}
_MIDDLE = 0.276  # of a line of DejaVu Sans, in font sizes above the baseline
_LINES_TO_A_PATH = 50  # many more can exceed Agg's limit on one path


def render(sheet: Sheet, at_once: bool = False) -> tuple[bytes, bytes]:
    """The PNG and the PDF; `at_once` takes a second core."""
    with _own_settings(), ThreadPoolExecutor(1) as encoder:
        figure, png, pdf = Figure((WIDTH, sheet.height), DPI), io.BytesIO(), io.BytesIO()
        figure.add_artist(_Marks(sheet, figure.dpi_scale_trans))
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        encoded = encoder.submit(picture.save, png, "png", dpi=(DPI, DPI), compress_level=2)
        if not at_once:
            encoded.result()
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        encoded.result()
    return png.getvalue(), pdf.getvalue()


def as_figure(sheet: Sheet, output_file: str | os.PathLike[str] | None) -> Figure:
    """A figure whose axes measure in inches. It is pyplot's, unless it goes to `output_file`."""
    from matplotlib import pyplot

    with _own_settings():
        figure = (pyplot.figure if output_file is None else Figure)(figsize=(WIDTH, sheet.height))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(0, sheet.height))
        axes.set_axis_off()
        axes.set_aspect("equal")  # so that resizing the figure does not stretch a brain
        axes.add_artist(_Marks(sheet, axes.transData))
        if output_file is not None:
            figure.savefig(os.path.expanduser(output_file))
    return figure


def has_letters(text: str) -> bool:
    """Whether the figures' font has all of them."""
    font = get_font(findfont(_font(1)))
    return all(font.get_char_index(ord(letter)) for letter in text)


@contextmanager
def _own_settings() -> Iterator[None]:
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one for each letter that the font lacks
        yield


class _Marks(Artist):
    def __init__(self, sheet: Sheet, inches: Transform) -> None:
        super().__init__()
        self.sheet = sheet
        self.set_transform(inches)

    def draw(self, renderer: RendererBase) -> None:
        inches = self.get_transform()
        for rgba, corners in self.sheet.images:
            _draw_image(renderer, rgba, inches.transform(corners))
        for direction, frame in self.sheet.outlines:
            origin = frame(0, 0)
            place = Affine2D().scale(*frame(1, 1) - origin).translate(*origin) + inches
            for path, colour, width in outline(direction):
                with _pen(renderer, to_rgba(colour, 0.6), 0.4 * width) as pen:
                    pen.set_capstyle("round")
                    renderer.draw_path(pen, path, place)
        for lines in self.sheet.lines:
            _draw_lines(renderer, lines, inches)
        for text in self.sheet.texts:
            _draw_text(renderer, text, inches)


@contextmanager
def _pen(renderer: RendererBase, colour: Any = "black", width: float = 0) -> Iterator[GraphicsContextBase]:
    pen = renderer.new_gc()
    pen.set_foreground(colour)
    pen.set_linewidth(width)
    yield pen
    pen.restore()


def _draw_image(renderer: RendererBase, rgba: np.ndarray, corners: np.ndarray) -> None:
    with _pen(renderer) as pen:
        if renderer.option_scale_image():  # a vector format
            x, y = corners[0]
            renderer.draw_image(pen, x, y, rgba, Affine2D().scale(*corners[1] - corners[0]))
        else:
            (x, y), (right, top) = corners.round().astype(int).tolist()
            size = max(right - x, 1), max(top - y, 1)
            renderer.draw_image(
                pen, x, y, np.array(Image.fromarray(rgba).resize(size, Image.Resampling.NEAREST))
            )


def _draw_lines(renderer: RendererBase, style: Lines, inches: Transform) -> None:
    paths = [Path([*line, line[0]], closed=True) if style.closed else Path(line) for line in style.lines]
    with _pen(renderer, style.colour, style.width) as pen:
        pen.set_dashes(0, [style.width * length for length in style.dashes] or None)
        for first in range(0, len(paths), _LINES_TO_A_PATH):
            path = Path.make_compound_path(*paths[first : first + _LINES_TO_A_PATH])
            renderer.draw_path(pen, path, inches, to_rgba(style.colour) if style.filled else None)


def _draw_text(renderer: RendererBase, text: Text, inches: Transform) -> None:
    share = {"left": 0, "centre": 0.5, "right": 1}[text.align]
    back, down = text.size / 72 * np.array([share and share * _length(text.text), _MIDDLE])  # inches
    x, y = inches.transform(
        (text.x + down, text.y - back) if text.upright else (text.x - back, text.y - down)
    )
    if renderer.flipy():
        y = renderer.get_canvas_width_height()[1] - y
    with _pen(renderer, text.colour) as pen:
        renderer.draw_text(pen, x, y, text.text, _font(text.size), 90 * text.upright)


@lru_cache(1024)
def _length(text: str) -> float:
    """In font sizes."""
    return text_to_path.get_text_width_height_descent(text, _font(1), ismath=False)[0]


@cache
def _font(size: float) -> FontProperties:
    """Named by its file, which saves a search for every text."""
    return FontProperties(fname=f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", size=size)
