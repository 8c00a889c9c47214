"""What an analysis found, as plain arrays and tables."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from neuroprct.core.linear_model import LinearModel

BASELINE = "confounds"
"""The method name of the pipelines that see the confounds alone."""


@dataclass
class MethodFindings:
    """One method's part of the findings. Arrays "by feature" have one entry for each feature.

    Attributes
    ----------
    description : what the method did in this run, in sentences fit for a paper.
    settings : its parameters; a tuned one holds the value chosen for the final model.
    kept : folds x features, as `np.packbits(axis=1)`; None where the method selects nothing (isPCA).
    nsel : features (or components) kept by each fold; 0 where a fold fell back on its best feature.
    perc : selection probability by feature, for stability methods.
    stable : by feature, what the method selects on the whole cohort; clusters are drawn from it.
    models : by classifier, the final pipeline; absent where it is not linear.
    patterns : by classifier, the Haufe pattern of the final pipeline, by feature.
    maps : further arrays by feature that the method offers, such as a searchlight's accuracy.
    tables : further tables that the method offers, such as "tuning".
    facts : further JSON values that the method offers, such as "error_bounds".
    null_maxima : for each permutation, the size in features of the largest cluster of `stable`; or,
        where features have no grid, the largest absolute `Findings.effect`.
    """

    description: str
    settings: dict[str, Any]
    kept: np.ndarray | None
    nsel: np.ndarray
    perc: np.ndarray | None = None
    stable: np.ndarray | None = None
    models: dict[str, LinearModel] = field(default_factory=dict)
    patterns: dict[str, np.ndarray] = field(default_factory=dict)
    maps: dict[str, np.ndarray] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    null_maxima: np.ndarray | None = None


@dataclass
class Findings:
    """Everything that one analysis computed.

    Attributes
    ----------
    performance : a row for each pipeline: method, classifier, tp, fn, tn, fp, accuracy, sensitivity,
        specificity, precision, balanced_accuracy, auc, n_features, empty_folds, balanced_accuracy_low
        and _high (an approximate 95% interval); forced_choice where units have both labels; repeat_mean
        and repeat_sd with repeated folds; p_value with permutations; biased_balanced_accuracy and
        biased_accuracy when the leak is shown. The confounds' own rows have method "confounds".
    predictions : row, group, method, classifier, truth, predicted, decision.
    comparisons : method_a, classifier_a, method_b, classifier_b, only_a_right, only_b_right, test, p_value.
    tables : "confounds" (method, classifier, confound, r, r_within_class: how strongly decisions follow
        each confound) and "permutations" (permutation, method, classifier, balanced_accuracy).
    effect : Cohen's d by feature, positive minus negative class, after the confounds are removed.
    paired_effect : Cohen's dz of the differences within units, where units have both labels.
    methods : by name. The confounds' baseline has no entry.
    settings : seed, cv, cv_description, n_folds, n_repeats, permutations, balanced_subsets (the most that
        a fold had; 0 if none had any), and classifiers (name to description).
    """

    performance: pd.DataFrame
    predictions: pd.DataFrame
    comparisons: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    effect: np.ndarray
    paired_effect: np.ndarray | None
    methods: dict[str, MethodFindings]
    settings: dict[str, Any]
