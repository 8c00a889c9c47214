"""Fill a folder with the results: the archive, the tables, the maps, the figures and the page."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.report.figures.gallery import analysis_figures, figures_for, method_figures
from neuroprct.report.figures.planned import Figures, PlannedFigure
from neuroprct.report.figures.style import png_and_pdf
from neuroprct.report.names import VOXELWISE_FOLDER, method_folders, safe_names
from neuroprct.report.page import SavedFigure, render_report
from neuroprct.report.protocols import ReportedResults, ReportedVoxelwise
from neuroprct.results.archive import write_archive
from neuroprct.results.manifest import has_checksum, read_manifest
from neuroprct.results.tsv import write_tsv


@single_threaded_blas()
def write_folder(
    root: Path, results: ReportedResults, n_jobs: int | None, untested: Path | None = None
) -> None:
    """Write every file of the results.

    Parameters
    ----------
    root : Path
        An empty folder.
    results : Results
    n_jobs : int or None
        The number of threads. This one draws, as matplotlib must keep to one, while the others write.
    untested : Path, optional
        A folder with the same results before their test. Figures that a test leaves alone are copied from it.
    """
    n_threads = Run.start(n_jobs=n_jobs).n_jobs
    pool = ThreadPoolExecutor(max(1, n_threads - 1))

    def start(job: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future = pool.submit(job, *arguments)
        if n_threads == 1:  # wait, so that only one thread is ever busy
            future.result()
        return future

    try:
        _write_everything(root, results, start, untested)
    finally:
        pool.shutdown(cancel_futures=True)


def _write_everything(
    root: Path, results: ReportedResults, start: Callable[..., Future[Any]], untested: Path | None
) -> None:
    """`start` calls a function on another thread."""
    folders = {name: root / stem for name, stem in method_folders(results.methods).items()}
    for folder in (root / "figures", *folders.values()):
        folder.mkdir()
    archive = start(write_archive, root, vars(results))
    figures = figures_for(results.space)
    viewer = start(figures.viewer_data, list(results.methods.values()), results.voxelwise)
    maps = start(_write_maps, figures, results, folders)
    tables = start(_write_all_tables, results, root, folders)

    shared = _write_figures(analysis_figures(figures, results), root / "figures", untested)
    if results.voxelwise is not None:
        shared |= write_voxelwise(root / VOXELWISE_FOLDER, results.voxelwise, figures)
    by_method = {}
    for name, method in results.methods.items():
        saved = _write_figures(method_figures(figures, method), folders[name], untested)
        by_method[name] = list(saved.values())

    for job in (archive, maps, tables):
        job.result()  # raises whatever the job raised
    page = render_report(results, viewer.result(), shared, by_method)
    (root / "report.html").write_text(page, encoding="utf-8", errors="replace")


def write_voxelwise(folder: Path, test: ReportedVoxelwise, figures: Figures) -> dict[str, SavedFigure]:
    """Write the maps, the table and the figures of the voxelwise test, and return the figures by name."""
    folder.mkdir(exist_ok=True)
    figures.write_voxelwise_maps(test, folder)
    if not test.space.has_neighbours:
        write_tsv(test.features, folder / "features.tsv")
    return _write_figures(figures.voxelwise_figures(test), folder)


def _write_figures(
    planned: Iterable[PlannedFigure], folder: Path, untested: Path | None = None
) -> dict[str, SavedFigure]:
    saved = {}
    for figure in planned:
        stem = f"{folder.name}/{figure.name}"
        copies = None if untested is None or figure.shows_test else _saved_figure(untested, stem)
        png, pdf = copies or png_and_pdf(figure.draw, figure.get_figure)
        (folder / f"{figure.name}.png").write_bytes(png)
        (folder / f"{figure.name}.pdf").write_bytes(pdf)
        saved[figure.name] = SavedFigure(figure.caption, f"{stem}.png", png, figure.folded_under)
    return saved


def _saved_figure(root: Path, stem: str) -> tuple[bytes, bytes] | None:
    """A figure's PNG and PDF from a saved folder, unless either was changed or removed."""
    checksums = read_manifest(root).files
    png = f"{stem}.png"
    pdf = f"{stem}.pdf"
    if all(name in checksums and has_checksum(root / name, checksums[name]) for name in (png, pdf)):
        return (root / png).read_bytes(), (root / pdf).read_bytes()
    return None


def _write_maps(figures: Figures, results: ReportedResults, folders: dict[str, Path]) -> None:
    for name, method in results.methods.items():
        figures.write_maps(method, folders[name])


def _write_all_tables(results: ReportedResults, root: Path, folders: dict[str, Path]) -> None:
    main = {
        "performance": results.performance,
        "predictions": results.predictions,
        "comparisons": results.comparisons,
    }
    _write_tables(results.tables | main, root)
    for name, method in results.methods.items():
        selection = (
            {"features": method.features} if method.clusters is None else {"clusters": method.clusters}
        )
        _write_tables(method.tables | selection, folders[name])


def _write_tables(tables: dict[str, pd.DataFrame], folder: Path) -> None:
    for name, stem in safe_names(tables).items():
        write_tsv(tables[name], folder / f"{stem}.tsv")
