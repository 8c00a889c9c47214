import io
import subprocess

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from neuroprct.outputs.figures import charts, images
from neuroprct.outputs.figures.layers import main_layer
from neuroprct.outputs.figures.renderers import second_process
from neuroprct.outputs.figures.rendering import DPI, render
from neuroprct.outputs.figures.scene import Scene
from neuroprct.outputs.figures.sheet import INK, WIDTH, Sheet
from tests.outputs.made_up import blob, method, results_of, volume_space


def pixels(png):
    with Image.open(io.BytesIO(png)) as image:
        image.verify()
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def by_matplotlib(draw):
    figure, png = Figure((WIDTH, 1)), io.BytesIO()
    axes = figure.add_axes((0, 0, 1, 1))
    draw(axes)
    axes.set(xlim=(0, WIDTH), ylim=(0, 1))
    axes.set_axis_off()
    figure.savefig(png, dpi=DPI)
    return pixels(png.getvalue())


@pytest.mark.parametrize("across", [(1, 4), (4, 1)])
def test_an_image_lands_where_imshow_puts_it(across):
    rgba, sheet = np.random.default_rng(0).integers(256, size=(5, 3, 4), dtype=np.uint8), Sheet(1)
    sheet.show(rgba, np.column_stack([across, (0.2, 0.8)]))
    style = {"extent": (*across, 0.2, 0.8), "origin": "lower", "aspect": "auto", "interpolation": "none"}
    expected = by_matplotlib(lambda axes: axes.imshow(rgba.swapaxes(0, 1), **style))
    assert np.abs(pixels(render(sheet)[0]) - expected).max() <= 2


@pytest.mark.parametrize(("align", "upright"), [("left", 0), ("centre", 0), ("right", 0), ("centre", 1)])
def test_text_lands_where_matplotlib_puts_it(align, upright):
    def box(rgb):
        ink = np.argwhere(rgb[..., 0] < 128)
        return np.array([ink.min(axis=0), ink.max(axis=0)])

    sheet = Sheet(1)
    sheet.write(3, 0.5, "$lp_^$ 10%", align, upright=upright)
    style = {"ha": align.replace("centre", "center"), "va": "center", "rotation": 90 * upright, "color": INK}
    expected = by_matplotlib(
        lambda axes: axes.text(3, 0.5, "$lp_^$ 10%", size=7.5, parse_math=False, **style)
    )
    assert np.abs(box(pixels(render(sheet)[0])) - box(expected)).max() <= 4


@pytest.mark.parametrize("span", [(0, 1), (-2.3, 2.3), (0, 59), (-4e-5, 4e-5), (0.31, 0.97)])
def test_ticks_are_matplotlibs(span):
    expected = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(*span)
    assert np.allclose(charts.round_ticks(span), expected[(expected >= span[0]) & (expected <= span[1])])


def test_a_score_is_drawn_above_its_value_on_the_axis(table):
    sheet = charts.draw_scores(table[0])
    ticks = {text.text: text.x for text in sheet.texts}
    dots = [marks.lines[0][:, 0].mean() for marks in sheet.lines if marks.filled]
    assert dots == pytest.approx([ticks["60%"], ticks["70%"]])


@pytest.mark.parametrize("x", [-40, 40])
def test_slices_keep_left_on_the_left(x):
    space = volume_space()
    found = results_of(space, {"m": method(blob(space, (x, 8, 0), 1))}, np.ones(space.n_features))["m"]
    sheet = images.draw_slices(Scene.of(space), main_layer(found), "")
    red, _, blue = pixels(render(sheet)[0])[: -DPI // 2].transpose(2, 0, 1)
    offset = np.argwhere(red > blue + 50)[:, 1].mean() / DPI - next(
        t.x for t in sheet.texts if t.text == "z = 0"
    )
    assert 0.15 < np.sign(x) * offset < 0.35


def test_a_second_process_gives_the_same_files_and_is_not_missed(brain, monkeypatch):
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1])
    sheet = charts.draw_permutations(brain[0])
    expected = render(sheet)
    with second_process() as render_there:
        assert render_there(sheet) == expected and started[0].poll() is None
        started[0].stdin.raw.write(b".")  # not a sheet
        started[0].wait(60)
        assert render_there(sheet) == expected
    with second_process():
        started[1].stdin.close()  # as when the first process is killed
        started[1].wait(60)


def test_stray_output_of_the_second_process_mixes_up_no_figures(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('!', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    sheets = [Sheet.titled(title, 0.3) for title in "abc"]
    with second_process() as render_there:
        assert list(map(render_there, sheets)) == list(map(render, sheets))
