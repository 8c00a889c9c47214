"""The performance table as people read it, for the terminal and the report."""

from collections.abc import Callable

import pandas as pd

from neuroprct.report import wording as w

_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "p_value": ("p", w.p_value),
    "p_corrected": ("corrected p", w.p_value),
    "biased_balanced_accuracy": ("BIASED accuracy", w.percent),
    "sensitivity": ("sens.", w.percent),
    "specificity": ("spec.", w.percent),
    "auc": ("AUC", w.decimal),
    "forced_choice": ("forced choice", w.percent),
    "n_features": ("features", w.number),
    "empty_folds": ("empty folds", w.number),
}


def score_table(performance: pd.DataFrame) -> pd.DataFrame:
    """A column of text for each score that this analysis has."""
    low, high = performance["balanced_accuracy_low"], performance["balanced_accuracy_high"]
    columns = {
        "method": performance["method"],
        "classifier": performance["classifier"],
        "balanced accuracy": performance["balanced_accuracy"].map(w.percent),
        "approx. 95% interval": [
            w.MISSING if pd.isna(a) else f"{100 * a:.0f}-{b:.0%}" for a, b in zip(low, high, strict=True)
        ],
    }
    if "repeat_mean" in performance:
        repeats = zip(performance["repeat_mean"], performance["repeat_sd"], strict=True)
        columns["repeats' mean (SD)"] = [f"{w.percent(mean)} ({100 * sd:.1f})" for mean, sd in repeats]
    for name, (title, write) in _COLUMNS.items():
        if name in performance and performance[name].notna().any():
            columns[title] = performance[name].astype(float).map(write)
    return pd.DataFrame(columns)
