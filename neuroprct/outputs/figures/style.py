"""The look that all figures share, and their files."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

DPI = 300
WIDTH = 7.0  # inches: a journal's two columns
INK, GREY, PALE = "#1c2430", "#68727f", "#d5d9df"
RED, BLUE = "#c8401e", "#1f66ab"
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c6d31")

_STYLE = {
    "font.size": 7.5,
    "text.parse_math": False,  # a label may hold a dollar sign
    "text.color": INK,
    "text.hinting": "no_hinting",
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place saves measuring every tick
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.1,
    "image.interpolation": "none",
    "image.composite_image": False,
    "pdf.compression": 1,
    "savefig.dpi": DPI,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings in place of the user's, for the time of drawing only."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one for each letter that the font lacks
        yield


def axes_at(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Axes placed in inches. Laying out by hand is several times faster than measuring the labels."""
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up))


def write_text(figure: Figure, x: float, y: float, text: str, **style: object) -> None:
    """Text placed in inches."""
    figure.text(x, y, text, {"va": "center", **style}, transform=figure.dpi_scale_trans)


def rasterise(figure: Figure) -> np.ndarray:
    figure.set_dpi(DPI)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())


def write_png(pixels: np.ndarray, path: Path) -> tuple[str, bytes]:
    """Write the file, and give the type and bytes of a light copy for the report."""
    image = Image.fromarray(pixels).convert("RGB")
    image.save(path, dpi=(DPI, DPI), compress_level=1)
    light = io.BytesIO()
    image.save(light, "jpeg", quality=85, subsampling=0)
    return (
        ("image/jpeg", light.getvalue())
        if light.tell() < path.stat().st_size
        else ("image/png", path.read_bytes())
    )
