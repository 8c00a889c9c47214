"""The performance table as people read it, for the terminal and the report."""

from collections.abc import Callable

import pandas as pd

from neuroprct.core.design.main_score import MainScore
from neuroprct.report import wording as w

N_NAME_COLUMNS = 2
"""The method and the classifier, which come before the scores."""


def score_table(performance: pd.DataFrame, score: MainScore) -> pd.DataFrame:
    """Write out the scores that an analysis has.

    Parameters
    ----------
    performance : DataFrame
        As performance.tsv.
    score : MainScore

    Returns
    -------
    DataFrame of str
        A row for each pipeline, under the titles that are shown.
    """
    columns = {
        "method": performance["method"],
        "classifier": performance["classifier"],
        score.title: performance[score.name].map(w.percent),
        "approx. 95% interval": list(map(_interval, performance[score.low], performance[score.high])),
    }
    if "repeat_mean" in performance:
        repeats = zip(performance["repeat_mean"], performance["repeat_sd"], strict=True)
        columns["repeats' mean (SD)"] = [f"{w.percent(mean)} ({100 * sd:.1f})" for mean, sd in repeats]
    optional: list[tuple[str, str, Callable[[float], str]]] = [
        ("p_value", "p", w.p_value),
        ("p_corrected", "corrected p", w.p_value),
        (score.biased, "BIASED accuracy", w.percent),
        ("sensitivity", "sens.", w.percent),
        ("specificity", "spec.", w.percent),
        ("auc", "AUC", w.decimal),
        ("auc_within_sites", "AUC within sites", w.decimal),
        ("forced_choice", "forced choice", w.percent),
        ("n_features", "features", w.number),
        ("empty_folds", "empty folds", w.number),
    ]
    for name, title, write in optional:
        if name in performance and performance[name].notna().any():
            columns[title] = performance[name].astype(float).map(write)
    return pd.DataFrame(columns)


def _interval(low: float, high: float) -> str:
    return w.MISSING if pd.isna(low) else f"{100 * low:.0f}-{high:.0%}"
