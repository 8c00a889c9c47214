"""Figures show in colour only what passed, or else say that it is untested."""

import numpy as np
import pytest

from neuroprct.report.figures.gallery import analysis_figures, figures_for, method_figures
from tests.outputs.made_up import blob, method, results_of, table_space, volume_space

SPACE = volume_space()
LARGE = blob(SPACE, (-40, 8, 0))
SMALL = blob(SPACE, (32, -48, 24), 8)


def made(score=0.8, largest_null=9, n_permutations=39):
    """One method that selects two clusters, and one that uses every voxel."""
    null_maxima = np.full(n_permutations, largest_null) if n_permutations else None
    everything = np.ones(SPACE.n_features, bool)
    methods = {
        "selects": method(LARGE | SMALL, null_maxima=null_maxima),
        "all": method(everything, perc=None, nsel=np.full(5, SPACE.n_features)),
    }
    null = dict.fromkeys(methods, np.linspace(0.3, 0.7, n_permutations)) if n_permutations else None
    return results_of(SPACE, methods, 1.0 * LARGE - SMALL, scores=dict.fromkeys(methods, score), null=null)


def maps_of(results):
    """The title and the layer of each method's figures."""
    figures = figures_for(SPACE)
    planned = [figure for found in results.methods.values() for figure in method_figures(figures, found)]
    return [(figure.draw.keywords["title"], figure.draw.keywords["layer"]) for figure in planned]


def has_colour(layer):
    colours = layer.cmap(layer.norm(layer.values[~np.isnan(layer.values)]))[:, :3]
    return bool((np.ptp(colours, axis=1) > 0.15).any())


def test_only_the_cluster_that_passed_is_coloured():
    results = made()
    np.testing.assert_array_equal(results["selects"].passed, LARGE)
    title, layer = maps_of(results)[0]
    assert title.endswith("1 of 2 clusters passed")
    np.testing.assert_array_equal(~np.isnan(layer.values), LARGE)
    np.testing.assert_array_equal(layer.failed, SMALL)


def test_where_nothing_passed_no_map_has_colour():
    maps = maps_of(made(score=0.5, largest_null=500))
    assert len(maps) == 7
    for title, layer in maps:
        assert "no cluster passed" in title or "nothing of this method passed" in title
        assert not has_colour(layer)


@pytest.mark.parametrize("n_permutations", [0, 18])
def test_without_a_test_that_could_pass_every_map_says_untested(n_permutations):
    results = made(n_permutations=n_permutations)
    assert results["selects"].passed is None
    assert all("untested" in title and has_colour(layer) for title, layer in maps_of(results))


@pytest.mark.parametrize(("null", "words"), [(None, "untested"), ([0.6] * 39, "1 of 2 passed")])
def test_the_scores_figure_says_what_passed(null, words):
    methods = {name: method(np.arange(30) < 4) for name in "ab"}
    null = null and dict.fromkeys(methods, null)
    results = results_of(table_space(), methods, scores={"a": 0.9, "b": 0.5}, null=null)
    scores = next(analysis_figures(figures_for(results.space), results))
    scores.draw(figure := scores.get_figure())
    assert words in figure.axes[0].texts[0].get_text()
