"""The 15 functions of Eva Janoušová's Penalised Reduction & Classification Toolbox for MATLAB.

They keep the names of its manual, and its order of arguments and outputs. `lambda` is spelt `lam` and
`class` is `class_`. Several outputs come as a named tuple, and a single one as itself.

Throughout, n counts subjects and p features. A vector may be a row or a column, as `scipy.io.loadmat` gives
it. Rows are taken to be independent: where a subject has several, use `neuroprct.evaluate` with `groups`.
"""

from neuroprct.toolbox.components import isPCA_eig, isPCA_reduc
from neuroprct.toolbox.leave_one_out import (
    classif_isPCA_loo,
    classif_pLDA_loo,
    classif_pLR_loo,
    classif_Ttest_loo,
    classif_Ttest_nsel_loo,
    classif_TtestFDR_loo,
)
from neuroprct.toolbox.selection import pLDA, pLR, stability_pLDA, stability_pLR
from neuroprct.toolbox.votes import classifiers, cperformance, mcnemar

__all__ = [
    "classif_TtestFDR_loo",
    "classif_Ttest_loo",
    "classif_Ttest_nsel_loo",
    "classif_isPCA_loo",
    "classif_pLDA_loo",
    "classif_pLR_loo",
    "classifiers",
    "cperformance",
    "isPCA_eig",
    "isPCA_reduc",
    "mcnemar",
    "pLDA",
    "pLR",
    "stability_pLDA",
    "stability_pLR",
]
