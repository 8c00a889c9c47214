"""Write the whole folder of results."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.report.figures.gallery import figures_for, method_plates, score_plates
from neuroprct.report.figures.plates import Figures, Plate
from neuroprct.report.figures.style import png_and_pdf
from neuroprct.report.names import method_folders, safe_names
from neuroprct.report.page import Picture, render_report
from neuroprct.report.protocols import ReportedMethod, ReportedResults
from neuroprct.results.tsv import write_tsv


@single_threaded_blas()
def write_folder(
    root: Path, results: ReportedResults, write_archive: Callable[[], None], n_jobs: int | None
) -> None:
    """Do the work of `Results.save`."""
    threads = Run.start(n_jobs=n_jobs).n_jobs
    pool = ThreadPoolExecutor(max(1, threads - 1))

    def aside(job: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Work on other threads, while this one draws: matplotlib must keep to one."""
        future = pool.submit(job, *arguments)
        if threads == 1:
            future.result()
        return future

    try:
        _write_everything(results, root, write_archive, aside)
    finally:
        pool.shutdown(cancel_futures=True)


def _write_everything(
    results: ReportedResults, root: Path, write_archive: Callable[[], None], aside: Callable[..., Future[Any]]
) -> None:
    folders = {name: root / stem for name, stem in method_folders(results.methods).items()}
    for folder in (root / "figures", *folders.values()):
        folder.mkdir()
    archive = aside(write_archive)
    figures = figures_for(results.space)
    methods = list(results.methods.values())
    viewer = aside(figures.viewer_data, methods)
    maps = aside(_write_maps, figures, methods, folders)
    tables = aside(_write_tables, results, root, folders)

    record = results.record
    plates = [
        *score_plates(
            results.performance,
            results.predictions,
            results.tables.get("permutations"),
            positive=record.labels[1],
            largest_class=max(record.rows_by_class),
        ),
        *figures.cohort_plates(methods[0], adjusted=bool(record.confound_coding)),
    ]
    shared = {plate.name: _write_plate(plate, root / "figures") for plate in plates}
    by_method = {
        method.name: [_write_plate(plate, folders[method.name]) for plate in method_plates(figures, method)]
        for method in methods
    }
    for job in (archive, maps, tables):
        job.result()
    page = render_report(results, viewer.result(), shared, by_method)
    (root / "report.html").write_text(page, encoding="utf-8", errors="replace")


def _write_plate(plate: Plate, folder: Path) -> Picture:
    png, pdf = png_and_pdf(plate.draw, plate.get_figure)
    (folder / f"{plate.name}.png").write_bytes(png)
    (folder / f"{plate.name}.pdf").write_bytes(pdf)
    return Picture(plate.caption, f"{folder.name}/{plate.name}.png", png)


def _write_tables(results: ReportedResults, root: Path, folders: dict[str, Path]) -> None:
    main = {name: getattr(results, name) for name in ("performance", "predictions", "comparisons")}
    tables = {root: results.tables | main}
    for name, folder in folders.items():
        method = results.methods[name]
        located = {"features": method.features} if method.clusters is None else {"clusters": method.clusters}
        tables[folder] = method.tables | located
    for folder, named in tables.items():
        for name, stem in safe_names(named).items():
            write_tsv(named[name], folder / f"{stem}.tsv")


def _write_maps(figures: Figures, methods: list[ReportedMethod], folders: dict[str, Path]) -> None:
    for method in methods:
        for file, content in figures.map_files(method):
            (folders[method.name] / file).write_bytes(content)
