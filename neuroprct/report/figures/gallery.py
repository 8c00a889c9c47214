"""Which figures an analysis gets."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuroprct.report import wording as w
from neuroprct.report.figures import charts
from neuroprct.report.figures.plates import Figures, Plate, map_title
from neuroprct.report.figures.style import own_style
from neuroprct.report.figures.tables import TableFigures, draw_ranking
from neuroprct.report.protocols import ReportedMethod


def figures_for(space: Any) -> Figures:
    """Choose the figures that suit the data. The imports wait, since tables have no need of nibabel."""
    if space.kind == "volume":
        from neuroprct.report.figures.volumes import VolumeFigures

        return VolumeFigures(space.to_image, space.n_features, space.mean_image, space.in_mni)
    if space.kind == "picture":
        from neuroprct.report.figures.pictures import PictureFigures

        return PictureFigures(space.to_image, space.n_features, space.mean_image)
    return TableFigures()


def score_plates(
    performance: pd.DataFrame,
    predictions: pd.DataFrame,
    permutations: pd.DataFrame | None,
    positive: Any,
    largest_class: int,
) -> Iterator[Plate]:
    """The charts of all pipelines together.

    Parameters
    ----------
    performance, predictions, permutations : DataFrame
        As the files of those names. `permutations` is None if there were none.
    positive : label
        The positive class.
    largest_class : int
        The number of rows in the larger class.

    Yields
    ------
    Plate
    """
    caption = "The intervals are approximate, as cross-validated predictions are not independent."
    yield Plate("scores", partial(charts.draw_scores, performance=performance), caption)
    caption = "Decisions are pooled over folds, each with a model of its own. The diagonal is guessing."
    draw = partial(charts.draw_roc, performance=performance, predictions=predictions, positive=positive)
    yield Plate("roc", draw, caption)
    if permutations is not None and "p_corrected" in performance:
        caption = (
            "Each permutation repeats the whole analysis. The corrected p allows for trying every pipeline."
        )
        draw = partial(
            charts.draw_permutations, performance=performance, null=permutations, largest_class=largest_class
        )
        yield Plate("permutations", draw, caption)


def method_plates(figures: Figures, method: ReportedMethod) -> Iterator[Plate]:
    """One method's figures, with the chief one first."""
    name = w.shorten(method.name, 40)
    yield from figures.map_plates(method)
    if not method.space.has_neighbours:
        order = (
            "how reliably they were selected, then by effect size" if method.selects else "effect size alone"
        )
        draw = partial(draw_ranking, method=method, title=f"{name}: leading {w.feature_noun(method.space)}s")
        yield Plate("ranking", draw, f"Ranked by {order}. A rank is no test.")
    path = method.tables.get("stability_path")
    if path is not None and len(path):
        draw = partial(
            charts.draw_stability_path,
            path=path,
            stable=method.maps.get("stable"),
            title=f"{name}: stability paths",
        )
        yield Plate("stability_path", draw, f"A line for each {w.feature_noun(method.space)}.")


def plot_map(
    draw: Callable[..., None],
    method: ReportedMethod,
    name: str | None,
    title: str | None,
    output_file: str | os.PathLike[str] | None,
    **options: Any,
) -> Figure:
    """Draw one map for the user.

    Parameters
    ----------
    draw : callable
        `Figures.draw_map` or `Figures.draw_glass_brain`.
    method : ReportedMethod
    name, title, output_file, **options
        As for `MethodResult.plot_glass_brain`.

    Returns
    -------
    Figure
    """
    from matplotlib import pyplot

    figure = options.pop("figure", None)
    axes = options.pop("axes", None)
    if isinstance(axes, Axes):
        figure = axes.get_figure(root=True)
    is_new = not isinstance(figure, Figure)
    for_pyplot = is_new and output_file is None
    if for_pyplot:
        # Outside `own_style`, which would undo the settings that a notebook's backend makes as it loads.
        figure = pyplot.figure(figure, layout="none")
    with own_style(dark=is_new and options.get("black_bg", False)):
        if is_new:
            figure = figure if for_pyplot else Figure()
            figure.set_facecolor(pyplot.rcParams["figure.facecolor"])
        if axes is None and not is_new:
            axes = (0, 0, 1, 1)
        if axes is not None:
            options["axes"] = axes if isinstance(axes, Axes) else figure.add_axes(axes)
        try:
            draw(figure, method, name, map_title(method, name) if title is None else title, **options)
        except Exception:
            if for_pyplot:
                pyplot.close(figure)  # or it would appear, blank, with the user's next figure
            raise
        if output_file is not None:
            figure.savefig(os.path.expanduser(output_file))
    return figure
