"""What the results allow one to say, and what they do not, in plain sentences."""

import numpy as np
import pandas as pd

from neuroprct.core.design import MANY_CLASSES, NUMBER
from neuroprct.core.limits import FEWEST_UNITS_TO_CENTRE
from neuroprct.inference.sequential import CONVINCING, ENOUGH_EQUALLED, LOOKS
from neuroprct.inference.significance import ALPHA, least_p
from neuroprct.report import voxelwise_text
from neuroprct.report import wording as w
from neuroprct.report.cohort_table import flagged_columns
from neuroprct.report.outcomes import nothing_passed, selection_outcome
from neuroprct.report.pipelines import baseline_pipelines, fallback_folds, feature_pipelines, n_permutations
from neuroprct.report.protocols import ReportedResults
from neuroprct.report.sources import added_value
from neuroprct.report.targets import MOST_LISTED_CLASSES, study_words


def headline(results: ReportedResults) -> str:
    """The conclusion in a few words, such as "Above chance in 1 of 2 pipelines"."""
    score = results.main_score.name
    text = _headline_on_chance(results)
    baselines = baseline_pipelines(results)
    if len(baselines) and baselines[score].max() >= feature_pipelines(results)[score].max():
        text += f"; {study_words(results.record).behind_confounds}"
    return text


def findings(results: ReportedResults) -> list[str]:
    """What passed the tests and what did not, or why there were none: a short paragraph to a point."""
    test = results.voxelwise
    points = [
        _permutation_test(results),
        added_value(results),
        _selections(results),
        voxelwise_text.findings(test) if test is not None and test.permutations else "",
        *cautions(results),
    ]
    return [point for point in points if point]


def cautions(results: ReportedResults) -> list[str]:
    """What could overturn the findings, and so must be read with them."""
    obstacle = None if results.voxelwise is None else results.voxelwise.obstacle
    points = [
        *results.settings["cautions"],
        obstacle,
        flagged_columns(results.record),
        _passed_without_gain(results),
    ]
    return [point for point in dict.fromkeys(points) if point]


def qualifications(results: ReportedResults) -> list[str]:
    """The scores in words, and all else that qualifies the `findings`."""
    points = [
        _scores(results),
        _errors(results),
        _recalls(results),
        _stopping(results),
        _what_is_predicted(results),
        _within_sites(results),
        _against_confounds(results),
        _uncentred_sites(results),
        _empty_folds(results),
        _leak(results),
    ]
    return [point for point in points if point]


def answer(results: ReportedResults) -> list[str]:
    """The `findings`, and then their `qualifications`."""
    return findings(results) + qualifications(results)


def found_nothing(results: ReportedResults) -> bool:
    """Whether there was a test, and no score, selection or single feature passed it."""
    test = results.voxelwise
    if test is not None and any(passed.any() for passed in test.passed.values()):
        return False
    return all(map(nothing_passed, results.methods.values()))


def not_tested(results: ReportedResults) -> list[str]:
    """The questions that a reader might think were answered, and were not."""
    noun = results.space.feature_noun
    terms = results.record.confound_coding
    words = study_words(results.record)
    points = []
    if not n_permutations(results):
        points.append("Whether any score or selection differs from chance: there was no permutation test.")
    elif results.space.has_neighbours:
        points.append(f"Each {noun} of a cluster. A cluster's p-value speaks of the cluster as a whole.")
    if terms:
        points.append(
            f"Confounds other than {w.listing(term.name for term in terms)}, and whatever error in "
            "measuring these leaves of them. Such an effect can pass the permutation test."
        )
    else:
        points.append(f"Confounds. {words.confounding}, the scores may reflect that.")
    return [
        *points,
        "New data. Every score comes from within this cohort; “neuroprct predict” can score another.",
        f"Completeness and cause. An unselected {noun} {words.unselected}; "
        "a selected one need not be a cause.",
        "Other analyses of these data. No p-value here allows for runs made with other settings.",
    ]


def _headline_on_chance(results: ReportedResults) -> str:
    n = n_permutations(results)
    if results.settings.get("test_unfinished"):
        return "Untested: the test has not finished"
    if not n:
        return (
            "This design cannot be tested"
            if "p_value" in results.performance
            else "Not tested against chance"
        )
    if least_p(n) > ALPHA:
        return "Too few permutations to tell from chance"
    pipelines = feature_pipelines(results)
    n_significant = int((pipelines["p_corrected"] <= ALPHA).sum())
    if not n_significant:
        if found_nothing(results):
            return "No evidence of a difference from chance"
        return "No evidence that the scores differ from chance"  # although part of a map passed
    if n_significant < len(pipelines):
        return f"Above chance in {n_significant} of {len(pipelines)} pipelines"
    return "Above chance in every pipeline" if n_significant > 1 else "Above chance"


def _best(pipelines: pd.DataFrame, score: str) -> pd.Series:
    """The row with the highest score; the first of equals."""
    return pipelines.iloc[int(np.argmax(pipelines[score].fillna(-np.inf)))]


def _names(pipelines: pd.DataFrame) -> str:
    return w.listing(map(w.pipeline, pipelines["method"], pipelines["classifier"]))


def _scores(results: ReportedResults) -> str:
    score = results.main_score
    pipelines = feature_pipelines(results)
    best = _best(pipelines, score.name)
    highest = w.score(best[score.name], score)
    interval = (
        f"approximate 95% interval {w.score(best[score.low], score)} to {w.score(best[score.high], score)}"
    )
    words = study_words(results.record)
    guessing = f"{w.capitalised(words.guessing)} gives {words.chance}."
    if len(pipelines) == 1:
        return f"{_names(pipelines)} had a held-out {score.title} of {highest} ({interval}). {guessing}"

    lowest = w.score(pipelines[score.name].min(), score)
    article = "a" if score.is_share else "an"
    opening = f"On held-out data, the {len(pipelines)} pipelines had {article} {score.title} of {lowest}"
    if lowest == highest:
        return f"{opening} each ({interval}). {guessing}"
    top = pipelines[np.isclose(pipelines[score.name], best[score.name])]
    return (
        f"{opening} to {highest}. {guessing} The top score belongs to {_names(top)} ({interval}), "
        "but picking the best of several overstates it: report them all."
    )


def _errors(results: ReportedResults) -> str:
    """For a number, the errors in its own units, beside those of knowing nothing."""
    if results.record.kind != NUMBER:
        return ""
    errors = feature_pipelines(results)["mae"]
    span = w.span(w.error(errors.min()), w.error(errors.max()))
    rows = results.predictions
    of_the_mean = (rows["training_mean"] - rows["truth"]).abs().mean()
    return (
        f"In the units of {study_words(results.record).name}, the mean absolute error was {span}, against "
        f"{w.error(of_the_mean)} for predicting the mean."
    )


def _passed_without_gain(results: ReportedResults) -> str:
    """Shuffled numbers mostly get an R² below 0, so a pipeline can pass the test and still save no error."""
    pipelines = feature_pipelines(results)
    if results.record.kind != NUMBER or "p_corrected" not in pipelines:
        return ""
    without_gain = pipelines[(pipelines["p_corrected"] <= ALPHA) & (pipelines["r2"] <= 0)]
    if without_gain.empty:
        return ""
    return (
        f"{_names(without_gain)} passed the test with an R² of 0 or less, as shuffled targets scored lower "
        "still. That is evidence of a link with the target, but not of useful predictions."
    )


def _within_sites(results: ReportedResults) -> str:
    """For a number. Where the sites differ in it, the pooled R² says little of what the features tell."""
    pipelines = feature_pipelines(results)
    if "r_within_sites" not in pipelines or pipelines["r_within_sites"].isna().all():
        return ""
    correlations = pipelines["r_within_sites"]
    span = w.span(w.decimal(correlations.min()), w.decimal(correlations.max()))
    return f"Among the rows of one site, the predictions' correlation with the truth was {span}."


def _recalls(results: ReportedResults) -> str:
    """For many classes, how well the best pipeline recognised each."""
    if results.record.kind != MANY_CLASSES:
        return ""
    best = _best(feature_pipelines(results), results.main_score.name)
    opening = f"The share of each class that {w.pipeline(best['method'], best['classifier'])} recognised"
    recalls = {label: best[f"recall_{label}"] for label in results.record.labels}
    if len(recalls) > MOST_LISTED_CLASSES:
        shares = w.span(w.percent(min(recalls.values())), w.percent(max(recalls.values())))
    else:
        shares = w.listing(f"{w.percent(recall)} for {label}" for label, recall in recalls.items())
    return f"{opening} (its recall) was {shares}. A score above chance need not hold for every class."


def _what_is_predicted(results: ReportedResults) -> str:
    """For a number with confounds or sites. Some programs adjust the target too, and their scores differ."""
    record = results.record
    removed = [term.name for term in record.confound_coding]
    if record.harmonization == "combat":
        removed.insert(0, str(record.site_column))
    if record.kind != NUMBER or not removed:
        return ""
    name = study_words(record).name
    return (
        f"What is predicted is {name} itself, from what is left of the "
        f"{w.plural(results.space.feature_noun)} once "
        f"the effects of {w.listing(removed)} are removed. The part of {name} that goes with "
        f"{'them' if len(removed) > 1 else removed[0]} therefore cannot be predicted, and counts as error. "
        "A pipeline can thus score below the confounds alone and still tell something that they do not."
    )


def _permutation_test(results: ReportedResults) -> str:
    n = n_permutations(results)
    if results.settings.get("test_unfinished"):
        return (
            "These scores and maps were saved ahead of the permutation test, and are untested: none is shown "
            "to differ from chance. If the run has stopped, the same command goes on with the test, and then "
            "replaces this report."
        )
    if not n and "p_value" in results.performance:  # a caution goes on to say why
        return "The scores and maps are untested: none is shown to differ from chance."
    if not n:
        return (
            "No permutation test was run, so the scores and maps are untested: none is shown to differ from "
            'chance. To test them, use --permutations auto, or permutations="auto" in Python.'
        )
    if least_p(n) > ALPHA:
        return f"With {w.count(n, 'permutation')}, p cannot fall below {least_p(n):.2g}. Use 1,000 or so."

    pipelines = feature_pipelines(results)
    opening = f"Against {w.count(n, 'permutation')} of {study_words(results.record).values}"
    evidence = f"p = {w.p_value(pipelines['p_corrected'].min())}"
    if len(pipelines) > 1:
        evidence = f"smallest {evidence}, corrected for trying {len(pipelines)} pipelines"

    significant = pipelines[pipelines["p_corrected"] <= ALPHA]
    if len(significant):
        who = "every pipeline" if len(significant) == len(pipelines) > 1 else _names(significant)
        text = f"{opening}, {who} scored above chance at p ≤ {ALPHA} ({evidence})."
        others = pipelines.drop(significant.index)
        return f"{text} Not passing: {_names(others)}." if len(others) else text
    text = f"{opening}, no score stood out ({evidence})."
    if n_uncorrected := int((pipelines["p_value"] <= ALPHA).sum()):
        text += f" Uncorrected, {n_uncorrected} had p ≤ {ALPHA}, which is not enough."
    return f"{text} A weak effect is not ruled out."


def _selections(results: ReportedResults) -> str:
    """Each method's clusters, or selected features, with the methods that had any pass first."""
    tested = {
        name: method.passed.any() for name, method in results.methods.items() if method.passed is not None
    }
    if not tested:
        return ""
    layout = results.space
    noun = "cluster" if layout.has_neighbours else f"selected {layout.feature_noun}"
    if not any(tested.values()):
        return f"No {noun} passed at p ≤ {ALPHA}, so no method's selection is a finding."
    names = sorted(tested, key=lambda name: not tested[name])
    outcomes = "; ".join(f"for {name}, {selection_outcome(results.methods[name])}" for name in names)
    text = f"Selections were tested at p ≤ {ALPHA}: {outcomes}."
    if layout.has_neighbours and len(tested) > 1:
        text += " These p-values are corrected over each map, but not over the methods."
    return text


def _stopping(results: ReportedResults) -> str:
    """Where the test stopped and why, and the smallest p that it could have given."""
    n = n_permutations(results)
    if least_p(n) > ALPHA:
        return ""
    what = "a score or cluster" if results.space.has_neighbours else "a score"
    limit = f"The smallest possible p of {what} is {w.p_value(least_p(n))}"
    if not results.settings["sequential"]:
        return f"{limit}."
    smallest = feature_pipelines(results)["p_corrected"].min()
    if n == LOOKS[-1]:
        reason = "which is its limit"
    elif n == CONVINCING and np.isclose(smallest, least_p(n)):
        reason = "as none had equalled the best score"
    else:
        tested = "the best score"
        if any(method.null_maxima is not None for method in results.methods.values()):
            tested += " and each method's largest cluster"
        return (
            f"The test stopped after {n} permutations, as {ENOUGH_EQUALLED} or more had equalled {tested}: "
            f"too many for p to reach {ALPHA} within its limit of {LOOKS[-1]}. {limit}."
        )
    return (
        f"The test stopped after {n} permutations, {reason}. {limit}; --permutations 1000 gives finer ones."
    )


def _against_confounds(results: ReportedResults) -> str:
    baselines = baseline_pipelines(results)
    if baselines.empty:
        return ""
    score = results.main_score
    baseline = _best(baselines, score.name)
    to_beat = baseline[score.name]
    confounds = f"The confounds alone ({', '.join(term.name for term in results.record.confound_coding)})"
    reached = w.percent(to_beat) if score.is_share else f"an {score.title} of {w.decimal(to_beat)}"
    if to_beat <= score.chance:
        words = study_words(results.record)
        text = f"{confounds} do no better than {words.guessing}, at {reached}, "
        text += "so no pipeline is compared with them."
        if to_beat < score.chance:
            text += f" {words.below_chance.format(chance=words.chance)}"
        return text.strip()

    noun = results.space.feature_noun
    opening = f"{confounds} reach {reached}, without any {noun}."
    pipelines = feature_pipelines(results)
    best = _best(pipelines, score.name)
    n_better = int((pipelines[score.name] > to_beat).sum())
    difference = abs(best[score.name] - to_beat)
    margin = f"{100 * difference:.1f} points" if score.is_share else f"{difference:#.2g}"
    if not n_better:
        shortfall = f"falls {margin} short" if difference else "only equals it"
        return f"{opening} No pipeline on the adjusted {w.plural(noun)} does better: the best {shortfall}."
    who = f"{n_better} of {len(pipelines)} pipelines" if len(pipelines) > 1 else _names(pipelines)
    lead = f"up to {margin}" if n_better > 1 else margin
    test = _test_of_lead(results.comparisons, best, baseline)
    return f"{opening} On the adjusted {w.plural(noun)}, {who} scored higher, by {lead}. {test}"


def _test_of_lead(comparisons: pd.DataFrame, best: pd.Series, baseline: pd.Series) -> str:
    """What the table of comparisons says of the best pipeline against the best baseline."""
    wanted = {(row["method"], row["classifier"]) for row in (best, baseline)}
    for pair in comparisons.itertuples():
        if {(pair.method_a, pair.classifier_a), (pair.method_b, pair.classifier_b)} == wanted:
            # The test counts rows, which the main score weights unequally, so the two can disagree.
            lead_of_a = pair.only_a_right - pair.only_b_right
            lead_of_baseline = lead_of_a if pair.method_a == baseline["method"] else -lead_of_a
            if lead_of_baseline > 0:
                return (
                    "But the confounds did better than the best on more rows, so the lead is not confirmed."
                )
            doubt = "" if pair.p_value <= ALPHA else ": the lead could be chance"
            return f"The best against the confounds: p = {w.p_value(pair.p_value)}, uncorrected{doubt}."
    return "That lead was not tested."


def _uncentred_sites(results: ReportedResults) -> str:
    names = results.settings.get("left_out_sites", {}).get("too_small")
    if not names:
        return ""
    units = w.count(FEWEST_UNITS_TO_CENTRE, w.unit_noun(results.record))
    return (
        f"A site that is left out of training needs {units} to be centred on its own rows. These have fewer, "
        f"and were not centred: {w.listing(names)}. Their predictions still carry their site's shift."
    )


def _empty_folds(results: ReportedResults) -> str:
    cases = [
        f"{name} in {n_empty:,} of {len(results.methods[name].nsel):,} folds"
        for name, n_empty in fallback_folds(results).items()
    ]
    if not cases:
        return ""
    noun = results.space.feature_noun
    return f"Nothing was selected by {w.listing(cases)}. Those folds used their single best-ranked {noun}."


def _leak(results: ReportedResults) -> str:
    if results.main_score.biased not in results.performance:
        return ""
    return "Figures marked biased let the held-out data into the selection: never report them as results."
