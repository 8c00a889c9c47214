"""The six leave-one-out functions, called alike, and the half-samples that a seed stands for."""

import numpy as np

from neuroprct import toolbox
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.folds import Pool
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples

B = 10
LOO_CALLS = {
    "isPCA": lambda X, y, pat, classif=(1, 2), loo=0: toolbox.classif_isPCA_loo(X, y, pat, classif, loo, 15),
    "pLDA": lambda X, y, pat, classif=(1, 2), loo=0: toolbox.classif_pLDA_loo(
        X, y, pat, classif, loo, 1e-7, 0.35, 0.6, B
    ),
    "pLR": lambda X, y, pat, classif=(1, 2), loo=0: toolbox.classif_pLR_loo(
        X, y, pat, classif, loo, 5, 0.6, B
    ),
    "Ttest": lambda X, y, pat, classif=(1, 2), loo=0: toolbox.classif_Ttest_loo(
        X, y, pat, classif, 0.05, loo
    ),
    "nsel": lambda X, y, pat, classif=(1, 2), loo=0: toolbox.classif_Ttest_nsel_loo(
        X, y, pat, classif, 7, loo
    ),
    "FDR": lambda X, y, pat, classif=(1, 2), loo=0: toolbox.classif_TtestFDR_loo(
        X, y, pat, classif, 0.3, loo
    ),
}


def pairs_of_halves(X, y, seed=0):
    """B pairs of arrays of row numbers."""
    pool = Pool(Cohort.of(X, Design.of(y)), np.arange(len(y)))
    halves = [np.flatnonzero(rows) for rows in pool.inside(HalfSamples.draw(pool, B, Run(seed)).members)]
    return list(zip(halves[::2], halves[1::2], strict=True))


def assert_same(ours, theirs):
    for name, left, right in zip(ours._fields, ours, theirs, strict=True):
        np.testing.assert_array_equal(left, right, err_msg=name, strict=True)
