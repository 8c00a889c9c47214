import matplotlib
import nibabel as nib
import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image
from sklearn.metrics import roc_curve

from neuroprct.outputs.figures.charts import draw_permutations, roc_points
from neuroprct.outputs.figures.layers import effect_label
from tests.outputs.made_up import blob, method, results_of, table_space, volume_space

SWAPPED = np.array([[0, 0, 8.0, -72], [0, -8, 0, 72], [8, 0, 0, -64], [0, 0, 0, 1]])
TILTED = nib.affines.from_matvec(nib.eulerangles.euler2mat(x=0.3) @ np.diag([-8.0, 8, 8]), [72, -80, -90])


def marks(figure):
    """Where the warm blobs above the colour key lie, and where each text does, in inches from the left."""
    figure.set_dpi(300)
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())
    red, _, blue, _ = pixels[: -round(0.5 * figure.dpi)].astype(int).transpose(2, 0, 1)
    edges = np.flatnonzero(np.diff((red > blue + 50).any(axis=0))).reshape(-1, 2)
    blobs = np.unique((edges.mean(axis=1) / figure.dpi).round(2))
    texts = {}
    for text in figure.axes[0].artists[0].sheet.texts:
        texts.setdefault(text.text, []).append(text.x)
    pyplot.close(figure)
    return blobs, texts


@pytest.mark.parametrize("in_mni", [True, False])
@pytest.mark.parametrize(("affine", "x"), [(None, -40), (SWAPPED, 40), (TILTED, -40)])
def test_one_hemisphere_is_drawn_on_its_own_side(affine, x, in_mni):
    space = volume_space(affine, in_mni=in_mni)
    found = results_of(space, {"m": method(blob(space, (x, 8, 0)))}, np.ones(space.n_features))["m"]
    blobs, texts = marks(found.plot_glass_brain())
    assert len(texts["L"]) == 2
    for left, right in zip(texts["L"], texts["R"], strict=True):
        inside = blobs[(blobs > left) & (blobs < right)]
        assert left < right and len(inside)
        assert (np.sign(inside - (left + right) / 2) == np.sign(x)).all()
    if in_mni:
        shown = {
            side: (np.abs(blobs - texts[f"{side} hemisphere"][0]) < 0.8).any() for side in ("left", "right")
        }
        assert shown == {"left": x < 0, "right": x > 0}


def test_an_empty_map_draws_and_says_so(brain):
    blobs, texts = marks(brain[0]["empty"].plot_glass_brain())
    assert not len(blobs) and {"The map is empty", "L", "R"} <= set(texts)


def test_region_means_are_painted_and_ranked(tmp_path):
    space = volume_space(region_means=True, feature_names=["right", "left"])
    space.n_features, space.atlas = 2, 1 + (np.indices(space.mask.shape)[0] > 9)
    results = results_of(space, {"m": method(np.array([False, True]))}, np.array([0.1, np.inf]))
    blobs, texts = marks(results["m"].plot_glass_brain())
    assert not (np.abs(blobs - texts["right hemisphere"][0]) < 0.8).any() and len(blobs)
    saved = {path.name for path in (results.save(tmp_path / "out") / "m").iterdir()}
    assert {"perc.nii.gz", "glass_brain.png", "features.tsv", "ranking.png"} <= saved


def test_plotting_to_a_file_leaves_the_users_matplotlib_alone(brain, tmp_path):
    pyplot.close("all")  # the examples in the docs leave some open
    with matplotlib.rc_context({"font.size": 30, "figure.facecolor": "black"}):
        brain[0]["plda"].plot_glass_brain("perc", output_file=tmp_path / "perc.png")
        assert matplotlib.rcParams["font.size"] == 30
    assert Image.open(tmp_path / "perc.png").getpixel((0, 0))[:3] == (255, 255, 255)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("suffix", ["svg", "pdf", "jpg"])
def test_a_figure_can_be_added_to_and_saved_in_other_formats(brain, tmp_path, suffix):
    figure = brain[0]["plda"].plot()
    figure.axes[0].text(0, 0, "A")
    figure.savefig(path := tmp_path / f"figure.{suffix}", bbox_inches="tight")
    pyplot.close(figure)
    assert path.stat().st_size > 10_000


def test_the_roc_curve_is_scikit_learns_even_with_ties():
    rng = np.random.default_rng(0)
    positive = rng.random(50) < 0.3
    decision = np.round(positive + rng.normal(size=50))
    assert np.allclose(
        roc_points(positive, decision), roc_curve(positive, decision, drop_intermediate=False)[:2]
    )


def test_a_perfect_separator_and_foreign_letters_do_not_spoil_the_colour_key():
    space = volume_space()
    effect = np.append(6e4, np.linspace(-1, 2, space.n_features - 1))
    found = results_of(space, {"m": method(effect > 1.5)}, effect, labels=("对照", "病人"))["m"]
    _, texts = marks(found.plot())
    assert {"-2", "≥ 2", "Cohen's d, positive minus negative class"} <= set(texts)


def test_a_resized_figure_keeps_the_brains_shape(brain):
    figure = brain[0]["plda"].plot()
    figure.set_size_inches(5, 5)
    figure.canvas.draw()
    across, up = np.diff(figure.axes[0].transData.transform([(0, 0), (1, 1)]), axis=0)[0]
    pyplot.close(figure)
    assert across == pytest.approx(up)


def test_p_values_stand_clear_of_the_permuted_scores():
    null = {"a": np.linspace(0, 1, 50).tolist()}
    sheet = draw_permutations(results_of(table_space(), {"a": method(np.arange(30) < 5)}, null=null))
    (label,) = (text for text in sheet.texts if text.text.startswith("p = "))
    assert label.align == "right"
    assert 1.5 < label.x < min(line[:, 0].min() for style in sheet.lines for line in style.lines)


def test_labels_that_shorten_alike_do_not_name_the_colour_key():
    labels = ("major depressive disorder, remitted", "major depressive disorder, relapsed")
    assert effect_label(labels) == "Cohen's d, positive minus negative class"
