"""A seeded study of false alarms, intervals, confounds, tuning and unequal classes. About ten minutes.

With 20 permutations the smallest p is 1/21, so an exact test gives p < 0.05 in 4.8% of null cohorts.
"""

import sys
import warnings

import nibabel
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

from neuroprct import evaluate
from neuroprct.core.design.scores import confusion
from tests.cohorts import age_only, null_cohort, planted

MASK = nibabel.Nifti1Image(np.ones((10, 10, 8), np.uint8), np.diag([4.0, 4, 4, 1]))
PIPELINE = ["method", "classifier"]


def false_alarms(design: str, seed: int) -> pd.DataFrame:
    sample = age_only(seed) if design == "age only" else null_cohort(design, seed)
    options = {"groups": sample.groups, "confounds": sample.confounds, "mask": MASK}
    results = evaluate(sample.X, sample.y, permutations=20, n_jobs=1, random_state=seed, **options)
    table = results.performance.query("method != 'confounds'")
    clusters = {name: (results[name].clusters.p_value < 0.05).any() for name in ("plda", "plr", "ttest")}
    return table.assign(
        score_alarm=table.p_value < 0.05,
        cluster_alarm=table.method.map(clusters).astype(float),
        covers=(table.balanced_accuracy_low <= 0.5) & (table.balanced_accuracy_high >= 0.5),
    )[[*PIPELINE, "balanced_accuracy", "score_alarm", "cluster_alarm", "covers"]]


def unadjusted_age(seed: int) -> pd.DataFrame:
    sample = age_only(seed)
    return evaluate(sample.X, sample.y, n_jobs=1).performance[[*PIPELINE, "balanced_accuracy"]]


def coverage(seed: int) -> pd.DataFrame:
    """Does the interval hold the final model's balanced accuracy on 2,000 new rows?"""
    sample, new = (planted(n, n, p=800, effect=0.6, n_planted=40, seed=[seed, n]) for n in (20, 1000))
    results = evaluate(sample.X, sample.y, n_jobs=1)
    table = results.performance
    decisions = [results[method].models[name].decide(new.X) for method, name in table[PIPELINE].to_numpy()]
    true = np.array([confusion(new.y, own > 0)["balanced_accuracy"] for own in decisions])
    covers = (table.balanced_accuracy_low <= true) & (true <= table.balanced_accuracy_high)
    return table[[*PIPELINE, "balanced_accuracy"]].assign(on_new_rows=true, covers=covers)


def tuned_noise(seed: int) -> pd.DataFrame:
    sample = null_cohort("independent", seed)
    settings = {"plda.penalty": [0.3, 0.5, 0.7, 0.9], "plda.prob": [0.5, 0.7, 0.9]}
    settings["ttest-top.n_features"] = [1, 3, 10, 30, 100, 300]
    results = evaluate(sample.X, sample.y, methods=["plda", "ttest-top"], settings=settings, n_jobs=1)
    table, tuning = results.performance, {n: m.tables["tuning"] for n, m in results.methods.items()}
    best = [
        tuning[m].query(f"classifier == '{c}'").balanced_accuracy.max() for m, c in table[PIPELINE].to_numpy()
    ]
    return table[[*PIPELINE, "balanced_accuracy"]].assign(best_single_setting=best)


def unequal(seed: int) -> pd.DataFrame:
    sample, rates = (
        planted(20, 60, p=10_000, effect=1.0, n_planted=200, seed=seed),
        ["sensitivity", "specificity"],
    )
    balanced, plain = (evaluate(sample.X, sample.y, balance=on, n_jobs=1).performance for on in (True, False))
    return balanced[PIPELINE + rates].assign(sensitivity_uncorrected=plain.sensitivity)


def quietly(study, *arguments) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):
        return study(*arguments)


def show(title: str, count: int, study, *arguments) -> None:
    tables = Parallel(-1)(delayed(quietly)(study, *arguments, seed) for seed in range(count))
    print(f"\n{title}: means over {count} cohorts")
    print(pd.concat(tables).groupby(PIPELINE, sort=False).mean().round(3).to_string(), flush=True)


def main(count: int = 200) -> None:
    limit = stats.binom.ppf(0.975, count, 1 / 21) / count
    print(f"An exact test's false alarms stay at or below {limit:.3f} in 97.5% of studies.")
    for design in "independent", "repeated", "paired", "age only":
        show(f"Null, {design}", count, false_alarms, design)
    show("Age only, unadjusted", count, unadjusted_age)
    show("Intervals with an effect, 20 v 20", count, coverage)
    show("Tuning on noise", count, tuned_noise)
    show("60 v 20 with an effect", max(count // 10, 1), unequal)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
