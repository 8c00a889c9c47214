"""What the results allow one to say, and what they do not, in plain sentences."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neuroprct.core.design.scores import CHANCE
from neuroprct.inference.significance import ALPHA
from neuroprct.report import wording as w
from neuroprct.validation.baseline import BASELINE

if TYPE_CHECKING:
    from neuroprct.report.protocols import ReportedResults


def pipelines(results: ReportedResults) -> pd.DataFrame:
    """The rows of `performance` that use the features."""
    return results.performance[results.performance["method"] != BASELINE]


def n_permutations(results: ReportedResults) -> int:
    null = results.tables.get("permutations")
    return 0 if null is None else null["permutation"].nunique()


def headline(results: ReportedResults) -> str:
    scores = results.performance.groupby(results.performance["method"] == BASELINE)["balanced_accuracy"].max()
    beaten = len(scores) == 2 and scores.loc[True] >= scores.loc[False]
    return _against_chance(results) + "; no better than the confounds alone" * bool(beaten)


def _against_chance(results: ReportedResults) -> str:
    scored, n = pipelines(results), n_permutations(results)
    if not n:
        return "Not tested against chance"
    if 1 / (1 + n) >= ALPHA:
        return "Too few permutations to tell from chance"
    passed = int((scored["p_corrected"] < ALPHA).sum())
    if not passed:
        return "No evidence of a difference from chance"
    if passed < len(scored):
        return f"Above chance in {passed} of {len(scored)} pipelines"
    return "Above chance in every pipeline" if passed > 1 else "Above chance"


def answer(results: ReportedResults) -> list[str]:
    """The finding and all that qualifies it, a short paragraph to a point."""
    points = [_scores(results), _test(results), _confounds(results), _empty_folds(results), _leak(results)]
    return [point for point in points if point]


def _best(rows: pd.DataFrame) -> Any:
    return rows.iloc[int(np.argmax(rows["balanced_accuracy"].fillna(0)))]


def _name(row: Any) -> str:
    return w.pipeline(row["method"], row["classifier"])


def _scores(results: ReportedResults) -> str:
    scored = pipelines(results)
    best, lowest = _best(scored), scored["balanced_accuracy"].min()
    score = w.percent(best["balanced_accuracy"])
    low, high = w.percent(best["balanced_accuracy_low"]), w.percent(best["balanced_accuracy_high"])
    interval = f"approximate 95% interval {low} to {high}"
    if len(scored) == 1:
        return f"{_name(best)} had a held-out balanced accuracy of {score} ({interval}). Guessing gives 50%."
    opening = f"On held-out data, the {len(scored)} pipelines had balanced accuracies of {w.percent(lowest)}"
    if w.percent(lowest) == score:
        return f"{opening} each ({interval}). Guessing gives 50%."
    top = scored[np.isclose(scored["balanced_accuracy"], best["balanced_accuracy"])]
    return (
        f"{opening} to {score}. Guessing gives 50%. The top score belongs to "
        f"{w.listing(_name(row) for _, row in top.iterrows())} ({interval}), but picking the best of several "
        "overstates it: report them all."
    )


def _test(results: ReportedResults) -> str:
    scored, n = pipelines(results), n_permutations(results)
    if not n:
        return (
            "No permutation test was run, so no score or map here is shown to differ from chance. "
            "To test them, add --permutations 1000."
        )
    if 1 / (1 + n) >= ALPHA:
        return f"With {w.count(n, 'permutation')}, p cannot fall below {1 / (1 + n):.2g}. Use 1,000 or so."
    passed = scored[scored["p_corrected"] < ALPHA]
    allowing = f", corrected for trying {len(scored)} pipelines" if len(scored) > 1 else ""
    test = f"{w.count(n, 'permutation')} of the labels"
    smallest = f"{'smallest ' * (len(scored) > 1)}p = {w.p_value(scored['p_corrected'].min())}{allowing}"
    if passed.empty:
        alone = int((scored["p_value"] < ALPHA).sum())
        uncorrected = f" Uncorrected, {alone} had p < {ALPHA}, which is not enough." if alone else ""
        return (
            f"Against {test}, no score stood out ({smallest}).{uncorrected} A weak effect is not ruled out."
        )
    everyone = len(passed) == len(scored) > 1
    who = "every pipeline" if everyone else w.listing(_name(row) for _, row in passed.iterrows())
    return f"Against {test}, {who} scored above chance at p < {ALPHA} ({smallest})."


def _confounds(results: ReportedResults) -> str:
    alone = results.performance[results.performance["method"] == BASELINE]
    if alone.empty:
        return ""
    scored, baseline, noun = pipelines(results), _best(alone), w.feature_noun(results.space)
    best, bar = _best(scored), baseline["balanced_accuracy"]
    names = ", ".join(term.name for term in results.record.confound_coding)
    if bar <= CHANCE:
        return (
            f"The confounds alone ({names}) do no better than guessing, at {w.percent(bar)}, so no pipeline "
            "is compared with them."
        ) + " Well-matched classes often score below 50% in cross-validation." * bool(bar < CHANCE)
    text = f"The confounds alone ({names}) reach {w.percent(bar)}, without any {noun}. "
    better, points = (
        int((scored["balanced_accuracy"] > bar).sum()),
        100 * abs(best["balanced_accuracy"] - bar),
    )
    if not better:
        gap = f"falls {points:.1f} points short" if points else "only equals it"
        return text + f"No pipeline on the adjusted {noun}s does better: the best {gap}."
    who = f"{better} of {len(scored)} pipelines" if len(scored) > 1 else _name(best)
    text += f"On the adjusted {noun}s, {who} scored higher, "
    text += f"by {'up to ' * (better > 1)}{points:.1f} points."
    for pair in results.comparisons.itertuples():
        sides = {(pair.method_a, pair.classifier_a), (pair.method_b, pair.classifier_b)}
        if sides == {(best["method"], best["classifier"]), (BASELINE, baseline["classifier"])}:
            doubt = "" if pair.p_value < ALPHA else ": the gap could be chance"
            return (
                text + f" The best against the confounds: p = {w.p_value(pair.p_value)}, uncorrected{doubt}."
            )
    return text + " That gap was not tested."


def fallbacks(results: ReportedResults) -> dict[str, int]:
    """By method, the folds that fell back on one feature. Empty ensembles have a note of their own."""
    empty = pipelines(results).groupby("method", sort=False)["empty_folds"].max()
    return {
        str(m): int(n)
        for m, n in empty.items()
        if n and "empty_ensembles" not in results.methods[str(m)].facts
    }


def _empty_folds(results: ReportedResults) -> str:
    cases = [
        f"{name} in {n:,} of {len(results.methods[name].nsel):,} folds"
        for name, n in fallbacks(results).items()
    ]
    if not cases:
        return ""
    noun = w.feature_noun(results.space)
    return f"Nothing was selected by {w.listing(cases)}. Those folds used their single best-ranked {noun}."


def _leak(results: ReportedResults) -> str:
    if "biased_balanced_accuracy" not in results.performance:
        return ""
    return "Figures marked biased let the held-out data into the selection: never report them as results."


def not_tested(results: ReportedResults) -> list[str]:
    noun, terms = w.feature_noun(results.space), results.record.confound_coding
    points = []
    if not n_permutations(results):
        points.append("Whether any score or selection differs from chance: there was no permutation test.")
    elif results.space.has_neighbours:
        points.append(f"Single {noun}s. A cluster's p-value speaks of the cluster, not of each {noun} in it.")
    if terms:
        points.append(
            f"Confounds other than {w.listing(term.name for term in terms)}, and any effect of these that is "
            "not linear. Such an effect survives the adjustment, and can pass the permutation test."
        )
    else:
        points.append(
            "Confounds. If the classes differ in age, sex, site or the like, the scores may reflect that."
        )
    return [
        *points,
        "New data. Every score comes from within this cohort; “neuroprct predict” can score another.",
        f"Completeness and cause. An unselected {noun} may differ too; a selected one need not be a cause.",
        "Other analyses of these data. No p-value here allows for runs made with other settings.",
    ]
