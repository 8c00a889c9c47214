"""Masking `pain` against NiftiMasker, and loading `stroke` against a bare nibabel loop."""

import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.timing import data_folder, overhead, own_peak_memory, seconds, speedup
from neuroprct.core.run import Run
from neuroprct.inputs.loading import load_dataset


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


if __name__ == "__main__":
    main()
