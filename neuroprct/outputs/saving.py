"""Write the whole folder of results."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isal import igzip
from PIL import Image

from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.outputs.archive import write_archive
from neuroprct.outputs.destination import staged
from neuroprct.outputs.figures.gallery import Plate, method_plates, study_plates
from neuroprct.outputs.figures.images import overlay_pixels
from neuroprct.outputs.figures.layers import named_layer
from neuroprct.outputs.figures.renderers import Renderer, render_here
from neuroprct.outputs.figures.scene import Scene
from neuroprct.outputs.names import method_folders, safe_names
from neuroprct.outputs.report import Picture, render_report, report_template
from neuroprct.outputs.tsv import write_tsv
from neuroprct.outputs.viewer import viewer_data

if TYPE_CHECKING:
    from neuroprct.outputs.results import Results

_FIGURE_NAMES = ("overlay", "ranking", "stability_path")


@single_threaded_blas()
def save_results(
    results: Results,
    folder: str | os.PathLike[str],
    overwrite: bool,
    n_jobs: int | None,
    render: Renderer = render_here,
) -> Path:
    threads = Run.start(n_jobs=n_jobs).n_jobs
    with staged(folder, overwrite) as new:
        pool = ThreadPoolExecutor(max(1, threads - 1))

        def aside(job: Callable[..., Any], *arguments: Any) -> Future[Any]:
            """Work on other threads, while this one renders: matplotlib must keep to one."""
            future = pool.submit(job, *arguments)
            if threads == 1:
                future.result()
            return future

        try:
            _write_everything(results, new, aside, render)
        finally:
            pool.shutdown(cancel_futures=True)
    return Path(folder).expanduser()


def _write_everything(
    results: Results, root: Path, aside: Callable[..., Future[Any]], render: Renderer
) -> None:
    folders = {name: root / stem for name, stem in method_folders(results).items()}
    for folder in (root / "figures", *folders.values()):
        folder.mkdir()
    archive = aside(write_archive, root, results.findings, results.space, results.record, results.versions)
    scene = None if results.space.kind == "table" else Scene.of(results.space)
    plates = {name: aside(list, method_plates(results[name], scene)) for name in results}
    viewer = None if scene is None else aside(viewer_data, results, scene)
    others = [
        archive,
        aside(_write_maps, results, folders, scene),
        aside(_write_tables, results, root, folders),
        aside(report_template),
    ]

    def publish(plate: Plate, folder: Path) -> Picture:
        png, pdf = render(plate.sheet)
        path = folder / f"{plate.name}.png"
        path.write_bytes(png)
        path.with_suffix(".pdf").write_bytes(pdf)
        return Picture(plate.caption, path.relative_to(root).as_posix(), png)

    shared = {plate.name: publish(plate, root / "figures") for plate in study_plates(results, scene)}
    own = {name: [publish(plate, folders[name]) for plate in plates[name].result()] for name in results}
    for job in others:
        job.result()
    page = render_report(results, None if viewer is None else viewer.result(), shared, own)
    (root / "report.html").write_text(page, encoding="utf-8", errors="replace")


def _write_tables(results: Results, root: Path, folders: dict[str, Path]) -> None:
    main = {name: getattr(results, name) for name in ("performance", "predictions", "comparisons")}
    tables = {root: results.tables | main}
    for name, folder in folders.items():
        method = results[name]
        located = {"features": method.features} if method.clusters is None else {"clusters": method.clusters}
        tables[folder] = method.tables | located
    for folder, named in tables.items():
        for name, stem in safe_names(named).items():
            write_tsv(named[name], folder / f"{stem}.tsv")


def _write_maps(results: Results, folders: dict[str, Path], scene: Scene | None) -> None:
    """Volumes as NIfTI, pictures as overlays. Tables have their maps in features.tsv."""
    if scene is None:
        return
    effects: dict[str, bytes] = {}  # the same for every method
    for name, folder in folders.items():
        method = results[name]
        for key, stem in safe_names(method.maps, _FIGURE_NAMES).items():
            if results.space.kind == "picture":
                Image.fromarray(overlay_pixels(scene, named_layer(method, key))).save(folder / f"{stem}.png")
                continue
            content = effects.get(key) or igzip.compress(method.image(key).to_bytes(), 1, mtime=0)
            (folder / f"{stem}.nii.gz").write_bytes(content)
            if key in ("effect", "paired_effect"):
                effects[key] = content
