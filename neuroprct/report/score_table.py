"""The performance table as people read it, for the terminal and the report."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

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
    write_score = partial(w.score, main_score=score)
    ends = zip(performance[score.low], performance[score.high], strict=True)
    columns = {
        "method": performance["method"],
        "classifier" if score.is_share else "regressor": performance["classifier"],
        score.title: performance[score.name].map(write_score),
        "approx. 95% interval": [_interval(low, high, score) for low, high in ends],
    }
    if "repeat_mean" in performance:
        repeats = zip(performance["repeat_mean"], performance["repeat_sd"], strict=True)
        columns["repeats' mean (SD)"] = [
            f"{write_score(mean)} ({write_score(sd).removesuffix('%')})" for mean, sd in repeats
        ]
    optional: list[tuple[str, str, Callable[[float], str]]] = [
        ("p_value", "p", w.p_value),
        ("p_corrected", "corrected p", w.p_value),
        (score.biased, f"BIASED {score.title.removeprefix('balanced ')}", write_score),
        ("r", "r", w.decimal),
        ("r_within_sites", "r within sites", w.decimal),
        ("mae", "MAE", w.error),
        ("rmse", "RMSE", w.error),
        ("sensitivity", "sens.", w.percent),
        ("specificity", "spec.", w.percent),
        ("auc", "AUC", w.decimal),
        ("auc_within_sites", "AUC within sites", w.decimal),
        ("brier", "Brier score", w.decimal),
        ("forced_choice", "forced choice", w.percent),
        ("n_features", "features", w.number),
        ("empty_folds", "empty folds", w.number),
    ]
    for name, title, write in optional:
        if name in performance and performance[name].notna().any():
            columns[title] = performance[name].astype(float).map(write)
    return pd.DataFrame(columns)


def recall_table(performance: pd.DataFrame, labels: Sequence[Any]) -> pd.DataFrame:
    """For many classes, a row for each, with its recall in each pipeline of performance.tsv as text."""
    recalls = performance[[f"recall_{label}" for label in labels]].map(w.percent).to_numpy()
    pipelines = map(w.pipeline, performance["method"], performance["classifier"])
    return pd.DataFrame({"class": list(map(str, labels)), **dict(zip(pipelines, recalls, strict=True))})


def _interval(low: float, high: float, score: MainScore) -> str:
    if pd.isna(low):
        return w.MISSING
    return f"{100 * low:.0f}-{high:.0%}" if score.is_share else f"{w.decimal(low)} to {w.decimal(high)}"
