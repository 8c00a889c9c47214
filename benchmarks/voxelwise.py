"""The voxelwise test on `pain`, by person, against nilearn's `permuted_ols` and the `tfce` package.

Both sides start from the masked rows, and get every core. nilearn's TFCE is timed on a few permutations, and
scaled to 1,000.
"""

import sys

import numpy as np
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_ols
from tfce import tfce

from benchmarks.main_job import pain
from benchmarks.timing import data_folder, peak_memory, seconds, speedup
from neuroprct import VoxelMasker
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.design.exchangeability import Exchangeability
from neuroprct.core.run import Run
from neuroprct.core.univariate.tfce import Tfce
from neuroprct.inference.voxelwise import voxelwise
from neuroprct.inference.voxelwise_statistics import VoxelwiseStatistics


def pain_cohort() -> Cohort:
    X, y, table = pain()
    layout = VoxelMasker(data_folder() / "pain" / "mask.nii.gz").fit(list(table.image[:2])).space_
    return Cohort.of(X, Design.of(y, table.participant_id), layout=layout)


def ours(cohort: Cohort, **options: object) -> VoxelwiseStatistics:
    run = Run.start()
    return voxelwise(cohort, Exchangeability.of(cohort.design, run), run, **options)


def nilearns(cohort: Cohort, permutations: int, **options: object) -> dict[str, np.ndarray]:
    """The paired test, as a test of the differences' mean by flipping their signs."""
    design = cohort.design
    rows = design.row_order
    differences = cohort.matrix[rows[design.y[rows]]] - cohort.matrix[rows[~design.y[rows]]]
    ones = np.ones((len(differences), 1))
    threads = Run.start().n_jobs
    return permuted_ols(
        ones, differences, model_intercept=False, n_perm=permutations, n_jobs=threads, **options
    )


def main() -> None:
    cohort = pain_cohort()
    t = ours(cohort, permutations=2).t
    np.testing.assert_allclose(t, nilearns(cohort, 10)["t"][0], atol=1e-3)  # this also starts its workers
    theirs = seconds(lambda: nilearns(cohort, 1000), repeats=2)
    speedup("max-t / permuted_ols", seconds(lambda: ours(cohort, tfce=False), repeats=3), theirs, 3)

    masker = NiftiMasker(data_folder() / "pain" / "mask.nii.gz").fit()
    step = 4 * Run.start().n_jobs
    # The difference between two lengths leaves out what nilearn does only once.
    few, more = (seconds(lambda n=n: nilearns(cohort, n, tfce=True, masker=masker)) for n in (step, 4 * step))
    theirs = few + (more - few) * (1000 - step) / (3 * step)
    speedup("TFCE / permuted_ols", seconds(lambda: ours(cohort), repeats=2), theirs, 20)

    enhance = Tfce(cohort.layout.adjacency)
    volume = cohort.layout.to_image(t).get_fdata()
    np.testing.assert_allclose(enhance(t), tfce(volume, connectivity=6)[cohort.layout.mask], rtol=1e-4)
    theirs = seconds(lambda: tfce(volume, connectivity=6), repeats=10)
    speedup("TFCE of one map / the tfce package", seconds(lambda: enhance(t), repeats=10), theirs, 2)

    code = "from benchmarks.voxelwise import *; ours(pain_cohort(), permutations={})"
    few, many = (peak_memory([sys.executable, "-c", code.format(count)]) for count in (500, 2000))
    print(
        f"| memory, 2,000 permutations / 500 | {many:.2f} GB | {few:.2f} GB | {many / few:.2f} times | flat |"
    )


if __name__ == "__main__":
    main()
