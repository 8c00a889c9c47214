"""Masking `pain` against NiftiMasker, and loading images and tables against the bare library call."""

import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.timing import data_folder, overhead, own_peak_memory, seconds, speedup
from neuroprct.core.run import Run
from neuroprct.inputs.loading import load_dataset
from neuroprct.inputs.table_study import read_study


def paths_of(cohort):
    folder = data_folder() / cohort
    return [str(folder / name) for name in pd.read_csv(next(folder.glob("*.tsv")), sep="\t")["image"]]


def load_once(cohort):
    """Seconds to load a cohort with its default mask, and the process's peak memory in GB."""
    start = time.perf_counter()
    load_dataset(paths_of(cohort), run=Run(n_jobs=2))
    peak = own_peak_memory()
    return time.perf_counter() - start, peak


def read_with_nibabel(paths):
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(lambda path: np.asanyarray(nib.load(path).dataobj).size, paths))


def write_samples(path, n, p):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n, p)).round(5)).add_prefix("M")
    table.insert(0, "group", np.arange(n) % 2)
    table.insert(0, "participant_id", [f"sub-{row}" for row in range(n)])
    table.to_csv(path, index=False)
    return path


def tables(scratch):
    """Ours also finds the layout, and checks labels, ids and copies; pandas only parses."""
    folder = data_folder() / "tables"
    cases = {
        f"a {n:,} x {p:,} CSV": (write_samples(scratch / f"{n}.csv", n, p), {"target": "group"})
        for n, p in [(20, 50), (5000, 30), (60, 50_000)]
    }
    cases["`leukemia.csv`"] = folder / "leukemia.csv", {"target": "group", "positive": "AML"}
    gastric = {"target": "Class", "positive": "GC", "negative": "HE", "features": "M1:M149"}
    cases["`gastric.xlsx`"] = folder / "gastric.xlsx", gastric
    for name, (path, options) in cases.items():
        ours = partial(read_study, path, **{"features": "3:"} | options)
        parse = pd.read_csv if path.suffix == ".csv" else partial(pd.read_excel, engine="calamine")
        overhead(f"reading {name}, against pandas", seconds(ours, 3), seconds(partial(parse, path), 3), 1.5)


def faces():
    paths = paths_of("faces")
    ours = seconds(lambda: load_dataset(paths, run=Run.start()), 3)
    loop = seconds(lambda: np.array([np.asarray(Image.open(path), np.float32) for path in paths]), 3)
    overhead("loading `faces`, against a Pillow loop", ours, loop, 1.5)


def main():
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that the peak is the load's own
        took, peak = fresh.submit(load_once, "stroke").result()
    loop = seconds(lambda: read_with_nibabel(paths_of("stroke")))
    overhead("loading `stroke` with its default mask, against a two-thread nibabel loop", took, loop, 1.5)
    print(f"| the same, peak memory | {peak:.2f} GB | | | under 2.5 GB{' MISSED' * (peak >= 2.5)} |")

    from nilearn.maskers import NiftiMasker

    from neuroprct import VoxelMasker

    warnings.simplefilter("ignore", FutureWarning)
    paths, mask = paths_of("pain"), data_folder() / "pain/mask.nii.gz"
    theirs = seconds(lambda: NiftiMasker(mask).fit_transform(paths), 2)
    for job, ours in {
        "masking the 118 `pain` files, against NiftiMasker": lambda: VoxelMasker(mask).fit_transform(paths),
        "the same, also finding the mask": lambda: VoxelMasker().fit_transform(paths),
        "the same, with checks and notes, as the command does": lambda: load_dataset(paths, run=Run.start()),
    }.items():
        speedup(job, seconds(ours, 3), theirs, 6)
    faces()
    with tempfile.TemporaryDirectory() as scratch:
        tables(Path(scratch))


if __name__ == "__main__":
    main()
