"""The 15 functions of Eva Janoušová's Penalised Reduction & Classification Toolbox for MATLAB.

They keep the names of its manual, and its order of arguments and outputs. `lambda` is spelt `lam` and
`class` is `class_`. Several outputs come as a named tuple, and a single one as itself.

Arguments
---------
X : (n, p) numbers, a row for each subject. Rows are taken to be independent: where a subject has
    several, use `neuroprct.evaluate` with `groups`.
y, gis : (n,) any two group identifiers, as a row or a column.
pat : the identifier of the patients, who count as positive.
classif : 1 for diagonal LDA, 2 for the linear SVM, or a vector of them.
loo : 0 reduces the data without the held-out subject. 1 reduces them once, with everyone, and is biased.
lam, prob : the penalty, and the selection probability that a feature must reach. A vector of either adds
    a leading axis to the outputs, `lam`'s first.
thresh : pLDA stops when the cosine between successive directions is within this of 1.
B : half-samples behind each selection probability.
m : isPCA discards the `m` smallest components or, if `m` is negative, the -`m` largest.
random_state : the seed of the half-samples.
n_jobs : threads; None takes every core.

Outputs
-------
effic : (classifiers, 8) TP, FN, TN, FP, accuracy, sensitivity, specificity and precision.
class_ : (classifiers, n) the identifier that each classifier gave each subject.
fsel : (p,) folds that kept each feature. With `loo=1`: `perc`, or for a t-test 0 and 1.
nsel : (n,) features that each fold kept.
nit : (n, B) iterations that pLDA took on each of each fold's half-samples.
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
