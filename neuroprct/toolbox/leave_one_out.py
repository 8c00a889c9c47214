"""The six functions that reduce, classify and score, leaving out one subject at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.core.folds import Fold, Pool
from neuroprct.core.run import Run
from neuroprct.core.stability.half_samples import HalfSamples
from neuroprct.estimators.ispca import IsPCA
from neuroprct.estimators.penalised import PenalisedSelector, StabilityPLDA, StabilityPLR
from neuroprct.estimators.step import Setting
from neuroprct.estimators.ttest import TTestSelector
from neuroprct.toolbox.arguments import setting, settings
from neuroprct.toolbox.cross_validation import LooArguments, leave_one_out
from neuroprct.toolbox.selection import independent_halves
from neuroprct.validation.schemes import LEAST_UNITS


class IsPCAResult(NamedTuple):
    """The outputs of `classif_isPCA_loo`."""

    effic: np.ndarray
    class_: np.ndarray
    gis: np.ndarray


class TTestResult(NamedTuple):
    """The outputs of the three `classif_Ttest*_loo` functions."""

    effic: np.ndarray
    class_: np.ndarray
    gis: np.ndarray
    fsel: np.ndarray


class PLRResult(NamedTuple):
    """The outputs of `classif_pLR_loo`."""

    effic: np.ndarray
    class_: np.ndarray
    gis: np.ndarray
    fsel: np.ndarray
    nsel: np.ndarray


class PLDAResult(NamedTuple):
    """The outputs of `classif_pLDA_loo`."""

    effic: np.ndarray
    class_: np.ndarray
    gis: np.ndarray
    nit: np.ndarray
    fsel: np.ndarray
    nsel: np.ndarray


def classif_isPCA_loo(
    X: Any, y: Any, pat: Any, classif: Any, loo: Any, m: Any, *, n_jobs: int | None = None
) -> IsPCAResult:
    """Classify each subject, left out in turn, on the principal components that `m` leaves.

    Parameters
    ----------
    X : array of shape (n, p)
        A row for each subject.
    y : array of shape (n,)
        Any two group identifiers.
    pat : identifier
        That of the patients, who count as positive.
    classif : 1, 2, or a vector of them
        1 is diagonal LDA, and 2 the linear SVM.
    loo : 0 or 1
        0 reduces the data without the held-out subject. 1 reduces them once, with everyone, and is biased.
    m : int
        Discard the `m` smallest components or, if `m` is negative, the -`m` largest.
    n_jobs : int or None
        Threads; None takes every core.

    Returns
    -------
    effic : ndarray of shape (classifiers, 8)
        TP, FN, TN, FP, accuracy, sensitivity, specificity and precision.
    class_ : ndarray of shape (classifiers, n)
        The identifier that each classifier gave each subject.
    gis : ndarray of shape (n,)
        The true identifiers.
    """
    arguments = LooArguments.of(X, y, pat, classif, loo, Run.start(n_jobs=n_jobs))
    outputs = leave_one_out(arguments, IsPCA(setting("m", m)))
    return IsPCAResult(outputs.effic, outputs.class_, outputs.gis)


def classif_pLDA_loo(
    X: Any, y: Any, pat: Any, classif: Any, loo: Any, thresh: Any, lam: Any, prob: Any, B: Any,
    *, random_state: Any = 0, n_jobs: int | None = None,
) -> PLDAResult:  # fmt: skip
    """Classify each subject, left out in turn, on the features that pLDA selects stably.

    Parameters
    ----------
    X : array of shape (n, p)
        A row for each subject.
    y : array of shape (n,)
        Any two group identifiers.
    pat : identifier
        That of the patients, who count as positive.
    classif : 1, 2, or a vector of them
        1 is diagonal LDA, and 2 the linear SVM.
    loo : 0 or 1
        0 reduces the data without the held-out subject. 1 reduces them once, with everyone, and is biased.
    thresh : float in (0, 1)
        pLDA stops when the cosine between successive directions is within this of 1.
    lam, prob : float, or a vector
        The penalty, and the selection probability that a feature must reach. A vector of either adds a
        leading axis to all outputs but `gis`, `lam`'s first. All values share one set of half-samples.
    B : int
        Half-samples behind each selection probability.
    random_state : int
        The seed of the half-samples.
    n_jobs : int or None
        Threads; None takes every core.

    Returns
    -------
    effic : ndarray of shape (classifiers, 8)
        TP, FN, TN, FP, accuracy, sensitivity, specificity and precision.
    class_ : ndarray of shape (classifiers, n)
        The identifier that each classifier gave each subject.
    gis : ndarray of shape (n,)
        The true identifiers.
    nit : ndarray of shape (n, B)
        The iterations that pLDA took on each of each fold's half-samples.
    fsel : ndarray of shape (p,)
        The number of folds that kept each feature. With `loo=1`, its selection probability.
    nsel : ndarray of shape (n,)
        The number of features that each fold kept.
    """
    arguments = LooArguments.of(X, y, pat, classif, loo, Run.start(random_state, n_jobs), LEAST_UNITS)
    selector = _BiasedPLDA if arguments.biased else StabilityPLDA
    method = selector(n_pairs=setting("B", B), thresh=float(setting("thresh", thresh)))
    grid, axes = _grid(lam, prob)
    outputs = leave_one_out(arguments, method, grid, axes)
    return PLDAResult(outputs.effic, outputs.class_, outputs.gis, outputs.nit, outputs.fsel, outputs.nsel)


def classif_pLR_loo(
    X: Any, y: Any, pat: Any, classif: Any, loo: Any, lam: Any, prob: Any, B: Any,
    *, random_state: Any = 0, n_jobs: int | None = None,
) -> PLRResult:  # fmt: skip
    """Classify each subject, left out in turn, on the features that pLR selects stably.

    Parameters
    ----------
    X : array of shape (n, p)
        A row for each subject.
    y : array of shape (n,)
        Any two group identifiers.
    pat : identifier
        That of the patients, who count as positive.
    classif : 1, 2, or a vector of them
        1 is diagonal LDA, and 2 the linear SVM.
    loo : 0 or 1
        0 reduces the data without the held-out subject. 1 reduces them once, with everyone, and is biased.
    lam, prob : float, or a vector
        The penalty, and the selection probability that a feature must reach. A vector of either adds a
        leading axis to all outputs but `gis`, `lam`'s first. All values share one set of half-samples.
    B : int
        Half-samples behind each selection probability.
    random_state : int
        The seed of the half-samples.
    n_jobs : int or None
        Threads; None takes every core.

    Returns
    -------
    effic : ndarray of shape (classifiers, 8)
        TP, FN, TN, FP, accuracy, sensitivity, specificity and precision.
    class_ : ndarray of shape (classifiers, n)
        The identifier that each classifier gave each subject.
    gis : ndarray of shape (n,)
        The true identifiers.
    fsel : ndarray of shape (p,)
        The number of folds that kept each feature. With `loo=1`, its selection probability.
    nsel : ndarray of shape (n,)
        The number of features that each fold kept.
    """
    arguments = LooArguments.of(X, y, pat, classif, loo, Run.start(random_state, n_jobs), LEAST_UNITS)
    selector = _BiasedPLR if arguments.biased else StabilityPLR
    method = selector(n_pairs=setting("B", B))
    grid, axes = _grid(lam, prob)
    outputs = leave_one_out(arguments, method, grid, axes)
    return PLRResult(outputs.effic, outputs.class_, outputs.gis, outputs.fsel, outputs.nsel)


def classif_Ttest_loo(
    X: Any, y: Any, pat: Any, classif: Any, alpha: Any, loo: Any, *, n_jobs: int | None = None
) -> TTestResult:
    """Classify each subject, left out in turn, on the features that pass a two-sample t-test.

    Parameters
    ----------
    X : array of shape (n, p)
        A row for each subject.
    y : array of shape (n,)
        Any two group identifiers.
    pat : identifier
        That of the patients, who count as positive.
    classif : 1, 2, or a vector of them
        1 is diagonal LDA, and 2 the linear SVM.
    alpha : float in (0, 1]
        A feature is kept if its uncorrected p-value is below this.
    loo : 0 or 1
        0 reduces the data without the held-out subject. 1 reduces them once, with everyone, and is biased.
    n_jobs : int or None
        Threads; None takes every core.

    Returns
    -------
    effic : ndarray of shape (classifiers, 8)
        TP, FN, TN, FP, accuracy, sensitivity, specificity and precision.
    class_ : ndarray of shape (classifiers, n)
        The identifier that each classifier gave each subject.
    gis : ndarray of shape (n,)
        The true identifiers.
    fsel : ndarray of shape (p,)
        The number of folds that kept each feature. With `loo=1`, 1 if it was kept and 0 if not.
    """
    arguments = LooArguments.of(X, y, pat, classif, loo, Run.start(n_jobs=n_jobs))
    outputs = leave_one_out(arguments, TTestSelector(setting("alpha", alpha)))
    return TTestResult(outputs.effic, outputs.class_, outputs.gis, outputs.fsel)


def classif_Ttest_nsel_loo(
    X: Any, y: Any, pat: Any, classif: Any, nsel: Any, loo: Any, *, n_jobs: int | None = None
) -> TTestResult:
    """Classify each subject, left out in turn, on the features that do best in a two-sample t-test.

    Parameters
    ----------
    X : array of shape (n, p)
        A row for each subject.
    y : array of shape (n,)
        Any two group identifiers.
    pat : identifier
        That of the patients, who count as positive.
    classif : 1, 2, or a vector of them
        1 is diagonal LDA, and 2 the linear SVM.
    nsel : int
        How many features to keep: those with the smallest p-values.
    loo : 0 or 1
        0 reduces the data without the held-out subject. 1 reduces them once, with everyone, and is biased.
    n_jobs : int or None
        Threads; None takes every core.

    Returns
    -------
    effic : ndarray of shape (classifiers, 8)
        TP, FN, TN, FP, accuracy, sensitivity, specificity and precision.
    class_ : ndarray of shape (classifiers, n)
        The identifier that each classifier gave each subject.
    gis : ndarray of shape (n,)
        The true identifiers.
    fsel : ndarray of shape (p,)
        The number of folds that kept each feature. With `loo=1`, 1 if it was kept and 0 if not.
    """
    arguments = LooArguments.of(X, y, pat, classif, loo, Run.start(n_jobs=n_jobs))
    n_kept = setting("nsel", nsel)
    n_features = arguments.subjects.cohort.n_features
    if n_kept > n_features:
        raise InputError(f"nsel is {n_kept}, but X has only {n_features} features.")
    outputs = leave_one_out(arguments, TTestSelector(n_features=n_kept))
    return TTestResult(outputs.effic, outputs.class_, outputs.gis, outputs.fsel)


def classif_TtestFDR_loo(
    X: Any, y: Any, pat: Any, classif: Any, alpha: Any, loo: Any, *, n_jobs: int | None = None
) -> TTestResult:
    """Classify each subject, left out in turn, on the features that pass a t-test corrected for their number.

    Parameters
    ----------
    X : array of shape (n, p)
        A row for each subject.
    y : array of shape (n,)
        Any two group identifiers.
    pat : identifier
        That of the patients, who count as positive.
    classif : 1, 2, or a vector of them
        1 is diagonal LDA, and 2 the linear SVM.
    alpha : float in (0, 1]
        The false discovery rate, controlled by the method of Benjamini and Hochberg.
    loo : 0 or 1
        0 reduces the data without the held-out subject. 1 reduces them once, with everyone, and is biased.
    n_jobs : int or None
        Threads; None takes every core.

    Returns
    -------
    effic : ndarray of shape (classifiers, 8)
        TP, FN, TN, FP, accuracy, sensitivity, specificity and precision.
    class_ : ndarray of shape (classifiers, n)
        The identifier that each classifier gave each subject.
    gis : ndarray of shape (n,)
        The true identifiers.
    fsel : ndarray of shape (p,)
        The number of folds that kept each feature. With `loo=1`, 1 if it was kept and 0 if not.
    """
    arguments = LooArguments.of(X, y, pat, classif, loo, Run.start(n_jobs=n_jobs))
    outputs = leave_one_out(arguments, TTestSelector(setting("alpha", alpha), fdr=True))
    return TTestResult(outputs.effic, outputs.class_, outputs.gis, outputs.fsel)


class _BiasedSelector(PenalisedSelector):
    """For `loo=1`, whose one selection must be that of `stability_pLDA` or `stability_pLR`."""

    def draw(self, pool: Pool, folds: Sequence[Fold], run: Run) -> tuple[HalfSamples, np.ndarray]:
        members = independent_halves(pool, self.n_pairs, run)
        return HalfSamples(pool, members), np.ones((len(folds), len(members)), bool)


class _BiasedPLDA(_BiasedSelector, StabilityPLDA):
    pass


class _BiasedPLR(_BiasedSelector, StabilityPLR):
    pass


def _grid(lam: Any, prob: Any) -> tuple[list[Setting], tuple[int, ...]]:
    """Every pair of `lam` and `prob`, and the leading axes that they add to the outputs."""
    lams, lam_axis = settings("lam", lam)
    probs, prob_axis = settings("prob", prob)
    grid = [{"lam": penalty, "prob": threshold} for penalty in lams for threshold in probs]
    return grid, lam_axis + prob_axis
