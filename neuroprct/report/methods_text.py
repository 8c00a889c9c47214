"""A methods paragraph, true to one analysis, to paste into a paper."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from neuroprct.report import wording as w
from neuroprct.report.conclusions import fallbacks, n_permutations, pipelines

if TYPE_CHECKING:
    from neuroprct.inputs.study import ConfoundTerm
    from neuroprct.report.protocols import ReportedResults


def methods_paragraph(results: ReportedResults) -> str:
    parts = (*_data(results), *_pipelines(results), *_validation(results), *_inference(results))
    return " ".join(_sentence(part) for part in parts if part)


def treatment(term: ConfoundTerm) -> str:
    """How one confound entered the regression."""
    if term.kind == "category":
        return f"a category with {w.count(len(term.levels), 'level')}"
    return "a number, after taking its logarithm" if term.kind == "log" else "a number"


def classifier_text(results: ReportedResults, name: str) -> str:
    """The description of the classifier called `name`."""
    text = results.settings["classifiers"][name].rstrip(".")
    return text if name in set(pipelines(results)["classifier"]) else f"{text}, for the confounds alone"


def _sentence(text: str) -> str:
    return text.strip().removesuffix(".") + "."


def _data(results: ReportedResults) -> Iterator[str]:
    record, versions = results.record, results.versions
    software = f"neuroprct {versions['neuroprct']} (random seed {results.settings['seed']})"
    yield f"We analysed {w.cohort(record, results.space)} with {software}"
    if record.left_out:
        yield f"This excludes {w.count(len(record.left_out), 'row')} of the original data"
    if record.n_paired_units:
        yield f"Both classes were observed in {w.count(record.n_paired_units, w.unit_noun(record))}"
    yield results.space.description


def _pipelines(results: ReportedResults) -> Iterator[str]:
    if missing := results.record.facts.get("missing_cells"):
        yield f"Each fit filled the data's {w.count(missing, 'missing cell')} with the means of its own rows"
    if terms := results.record.confound_coding:
        confounds = w.listing(f"{term.name} (as {treatment(term)})" for term in terms)
        yield (
            f"The linear effects of {confounds} were removed by least squares on the rows of each fit, "
            "without the labels; the confounds alone were also classified, as a baseline"
        )
        if any(term.kind == "category" for term in terms):
            yield "A test row was not adjusted for a category whose level its training rows had not seen"
    for name, method in results.methods.items():
        text = method.description
        yield f"In method “{name}”, {text[0].lower() + text[1:] if text[:2].istitle() else text}"
    *most, last = (f"“{name}”, {classifier_text(results, name)}" for name in results.settings["classifiers"])
    yield f"The classifiers were {'; '.join(most)}; and {last}" if most else f"The classifier was {last}"
    if subsets := results.settings["balanced_subsets"]:
        yield (
            "Where training classes were unequal, a fold's decisions were averaged over "
            f"{'up to ' * (subsets > 1)}{w.count(subsets, 'class-balanced subset')} of the training data"
        )
    if results.settings.get("matched"):
        yield (
            "To keep the training classes equal, each held-out unit was matched at random with the other "
            "class, and its match was left out of training too"
        )


def _validation(results: ReportedResults) -> Iterator[str]:
    record, settings, noun = results.record, results.settings, w.feature_noun(results.space)
    yield f"Scores came from {settings['cv_description']}"
    if record.n_units < record.n_rows:
        yield f"The {results.space.row_noun}s of one {w.unit_noun(record)} always stayed in one fold"
    if settings["n_repeats"] > 1:
        yield f"Each row's decisions were averaged over the {settings['n_repeats']} repeats"
    blind = ["the mask"] if results.space.has_images else []
    blind += ["the standardising"] if results.space.standardized else []
    exception = f"Apart from {w.listing(blind)}, which used no labels, every" if blind else "Every"
    yield f"{exception} step of each pipeline was fitted on the training rows of its fold alone"
    if fallbacks(results):
        yield f"A fold that selected nothing used its single best-ranked {noun}"


def _inference(results: ReportedResults) -> Iterator[str]:
    n, n_pipelines = n_permutations(results), len(pipelines(results))
    yield "We report balanced accuracy with an approximate 95% interval"
    if not n:
        yield "Neither the scores nor the selections were tested against chance"
        return
    yield f"Scores were tested by repeating the whole analysis on {w.count(n, 'permutation')} of the labels"
    record, unit = results.record, w.unit_noun(results.record)
    if record.n_paired_units:
        yield f"Labels were shuffled within each {unit} that had both classes"
    if record.n_paired_units < record.n_units:
        who = f"{'The other' if record.n_paired_units else 'Whole'} {unit}s"
        site = record.options.get("sites")
        yield f"{who} exchanged labels{f' within each {site}' if site else ''}"
    if record.confound_coding:
        yield "The confounds moved with the labels"
    if n_pipelines > 1:
        yield f"The largest score of each permutation corrected the p-values for {n_pipelines} pipelines"
    if not any(method.null_maxima is not None for method in results.methods.values()):
        return
    noun = w.feature_noun(results.space)
    if not results.space.has_neighbours:
        yield f"Each {noun}'s absolute effect size was tested against the largest in each permutation"
    else:
        yield (
            f"Selected {noun}s that shared a {'face' if noun == 'voxel' else 'side'} and the sign of their "
            "effect formed clusters, whose sizes were tested against the method's largest cluster in each "
            "permutation"
        )
