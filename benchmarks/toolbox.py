"""The toolbox's functions against `evaluate`, and a grid of settings against one, on `pain`."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.timing import data_folder, overhead, seconds, speedup
from neuroprct import LinearSVM, VoxelMasker, evaluate, toolbox

LAMS, PROBS = [0.25, 0.3, 0.35, 0.4, 0.45], [0.9, 0.95, 0.99]


def main():
    warnings.simplefilter("ignore", UserWarning)
    folder = data_folder() / "pain"
    table = pd.read_csv(folder / "labels.tsv", sep="\t")
    X = VoxelMasker(folder / "mask.nii.gz").fit_transform([folder / name for name in table["image"]])
    y = (table["condition"] == "heat").to_numpy(int)

    both = {"lda": "lda", "svm": LinearSVM(scaling="each")}
    for function, arguments, method, settings in [
        (toolbox.classif_pLDA_loo, (0, 1e-7, 0.3, 0.99, 100), "plda", {"plda.lam": 0.3, "plda.prob": 0.99}),
        (toolbox.classif_pLR_loo, (0, 0.3, 0.5, 100), "plr", {"plr.lam": 0.3, "plr.prob": 0.5}),
        (toolbox.classif_Ttest_loo, (0.05, 0), "ttest", {}),
        (toolbox.classif_Ttest_nsel_loo, (400, 0), "ttest-top", {}),
        (toolbox.classif_TtestFDR_loo, (0.05, 0), "ttest-fdr", {}),
        (toolbox.classif_isPCA_loo, (0, 10), "ispca", {"ispca.m": 10}),
    ]:
        ours = seconds(partial(function, X, y, 1, [1, 2], *arguments), 2)
        theirs = seconds(
            partial(evaluate, X, y, groups="none", methods=method, classifiers=both, settings=settings), 2
        )
        overhead(f"`{function.__name__}`, the manual's example, against `evaluate`", ours, theirs, 1.1)

    def plda(lam, prob, data=X, classif=(1, 2)):
        return toolbox.classif_pLDA_loo(data, y, 1, classif, 0, 1e-7, lam, prob, 100)

    one, loaded = seconds(lambda: plda(0.3, 0.99), 2), np.asfortranarray(X, np.float64)
    job = "`classif_pLDA_loo` on float64 in Fortran order, as `loadmat` gives, against float32"
    overhead(job, seconds(lambda: plda(0.3, 0.99, loaded), 2), one, 1.5)

    # Every setting still trains its own classifiers; only the selection is shared.
    grid = seconds(lambda: plda(LAMS, PROBS))
    each = sum(seconds(partial(plda, lam, prob)) for lam, prob in product(LAMS, PROBS))
    overhead("5 `lam` x 3 `prob`, against the mean of its single settings", grid, each / 15, 15)
    speedup("the same grid, against 15 calls", grid, each, 1)
    grid, one = (seconds(partial(plda, *each, classif=1)) for each in ((LAMS, PROBS), (0.35, 0.95)))
    overhead("the grid with diagonal LDA alone, against its middle setting", grid, one, 15)
    five, single = (seconds(partial(toolbox.stability_pLDA, X, y, 100, lam, 1e-7), 2) for lam in (LAMS, 0.3))
    overhead("`stability_pLDA` with 5 `lam`, against one", five, single, 5)


if __name__ == "__main__":
    main()
