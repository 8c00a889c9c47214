"""A methods section, true to one analysis, to paste into a paper."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from neuroprct.core.design import MANY_CLASSES, TWO_CLASSES
from neuroprct.core.limits import FEWEST_UNITS_TO_CENTRE
from neuroprct.inference.significance import ALPHA, least_p
from neuroprct.inputs.images.fetched_atlases import named_atlas
from neuroprct.inputs.listing import listed
from neuroprct.inputs.study import ConfoundTerm
from neuroprct.report import wording as w
from neuroprct.report.bibliography import citing
from neuroprct.report.pipelines import fallback_folds, feature_pipelines, n_permutations
from neuroprct.report.protocols import ReportedResults
from neuroprct.report.sources import source_tests, source_weighting
from neuroprct.report.targets import cohort, study_words
from neuroprct.report.voxelwise_text import procedure


def methods_paragraphs(results: ReportedResults) -> list[str]:
    """A paragraph each on the data, the pipelines, their scores and the maps, with citations."""
    paragraphs = (
        (_data, _harmonization, _adjustment),
        (_pipelines, source_weighting, _validation),
        (_scores, _score_tests, _comparisons, source_tests),
        (_maps, _map_tests, _voxelwise_test),
    )
    texts = []
    for topics in paragraphs:
        sentences = [sentence for topic in topics for sentence in topic(results) if sentence]
        texts.append(" ".join(sentence.strip().removesuffix(".") + "." for sentence in sentences))
    return texts


def methods_paragraph(results: ReportedResults) -> str:
    """`methods_paragraphs` as one text."""
    return " ".join(methods_paragraphs(results))


def treatment(term: ConfoundTerm) -> str:
    """How one confound entered the regression, such as "a category with 3 levels"."""
    if term.kind == "category":
        return f"a category with {w.count(len(term.levels), 'level')}"
    shape = (
        f"a natural cubic spline with {term.n_columns} degrees of freedom"
        if term.knots
        else "a straight line"
    )
    return f"{shape}, after taking its logarithm" if term.kind == "log" else shape


def classifier_text(results: ReportedResults, name: str) -> str:
    """The description of the classifier called `name`, as part of a sentence."""
    text = results.settings["classifiers"][name].rstrip(".")
    saw_features = name in set(feature_pipelines(results)["classifier"])
    return text if saw_features else f"{text}, for the confounds alone"


def _data(results: ReportedResults) -> Iterator[str]:
    record = results.record
    software = f"neuroprct {results.versions['neuroprct']} (random seed {results.settings['seed']})"
    yield f"We analysed {cohort(record, results.space)} with {software}"
    if record.n_units == record.n_rows and w.unit_noun(record) != "unit" and "change" not in record.options:
        yield f"Each {results.space.row_noun} came from a different {w.unit_noun(record)}"
    if summary := record.target_summary:
        mean, sd, lowest, highest = (w.number(summary[key]) for key in ("mean", "sd", "lowest", "highest"))
        yield f"The target had a mean of {mean} (SD {sd}, range {lowest} to {highest})"
    if record.left_out:
        yield f"This excludes {w.count(len(record.left_out), 'row')} of the original data"
    if conditions := record.options.get("where"):
        yield f"Rows were chosen by the condition {w.listing(f'“{condition}”' for condition in conditions)}"
    if rules := record.options.get("recode"):
        yield f"Cells of the table were first recoded ({'; '.join(rules)})"
    if record.options.get("allow_outliers"):
        yield "Outlying rows were kept"
    if record.options.get("allow_near_copies"):
        yield "Rows that resembled each other were taken to come from different people"
    if record.kind == TWO_CLASSES:
        yield f"The positive class was “{record.labels[1]}”"
    if record.n_paired_units:
        classes = "Several classes were" if record.kind == MANY_CLASSES else "Both classes were"
        yield f"{classes} observed in {w.count(record.n_paired_units, w.unit_noun(record))}"
    yield results.space.description
    if "features" in record.options and results.space.feature_names:
        yield f"The features were {listed(results.space.feature_names, 4)}"


def _harmonization(results: ReportedResults) -> Iterator[str]:
    record = results.record
    words = study_words(record)
    uses_combat = record.harmonization == "combat"
    if uses_combat:
        kept = ", keeping the confounds' effects" if record.confound_coding else ""
        combat = citing("parametric ComBat", "johnson2007")
        yield (
            f"Sites ({record.site_column}) were harmonised by {combat}, "
            f"fitted on the training rows of each fold without {words.values}{kept}"
        )
    left_out = results.settings.get("left_out_sites", {})
    if left_out.get("centred"):
        how = "located and scaled" if uses_combat else "centred"
        yield (
            f"A site that was left out whole was {how} on its own rows, without {words.values}, which "
            f"assumes that its {words.mix} is like that of the training rows"
        )
    if too_small := left_out.get("too_small"):
        units = w.count(FEWEST_UNITS_TO_CENTRE, w.unit_noun(record))
        yield f"Left-out sites of fewer than {units} ({w.listing(too_small)}) were not centred"


def _adjustment(results: ReportedResults) -> Iterator[str]:
    if missing := results.record.facts.get("missing_cells"):
        yield f"Each fit filled the data's {w.count(missing, 'missing cell')} with the means of its own rows"
    if terms := results.record.confound_coding:
        words = study_words(results.record)
        confounds = w.listing(f"{term.name} (as {treatment(term)})" for term in terms)
        yield citing(
            f"The effects of {confounds} were removed by least squares on the rows of each fit, "
            f"without {words.values}",
            "snoek2019",
        )
        yield f"The confounds alone were also {words.baseline_use}, as a baseline"
        if any(term.kind == "category" for term in terms):
            yield "If a fold's training rows had not seen a category's level, its effect was not removed"


def _pipelines(results: ReportedResults) -> Iterator[str]:
    settings = results.settings
    for name, method in results.methods.items():
        opening = citing(f"In method “{name}”", *settings["method_references"].get(name, ()))
        yield f"{opening}, {_in_mid_sentence(method.description)}"
    *most, last = (
        citing(
            f"“{name}”, {classifier_text(results, name)}", *settings["classifier_references"].get(name, ())
        )
        for name in settings["classifiers"]
    )
    model = study_words(results.record).model
    yield f"The {model}s were {'; '.join(most)}; and {last}" if most else f"The {model} was {last}"
    if n_subsets := settings["balanced_subsets"]:
        subsets = w.count(n_subsets, "class-balanced subset")
        if n_subsets > 1:
            subsets = f"up to {subsets}"
        yield (
            f"Where training classes were unequal, a fold's decisions were averaged over {subsets} of the "
            "training data"
        )
    if not settings.get("balance", True) and results.record.labels:
        yield "The training classes were not made equal in size"
    if settings.get("matched"):
        other = "each other" if results.record.kind == MANY_CLASSES else "the other"
        yield (
            f"To keep the training classes equal, each held-out unit was matched at random with {other} "
            "class, and its match was left out of training too"
        )


def _in_mid_sentence(text: str) -> str:
    """The text without its opening capital, unless that begins an abbreviation."""
    return text[0].lower() + text[1:] if text[:2].istitle() else text


def _validation(results: ReportedResults) -> Iterator[str]:
    record = results.record
    settings = results.settings
    layout = results.space
    yield f"Scores came from {settings['cv_description']}"
    if record.n_units < record.n_rows:
        yield f"The {layout.row_noun}s of one {w.unit_noun(record)} always stayed in one fold"
    if settings["n_repeats"] > 1:
        outputs = study_words(record).outputs
        yield f"Each row's {outputs} were averaged over the {settings['n_repeats']} repeats"
    outside_folds = []
    if layout.has_images:
        outside_folds.append("the mask")
    if layout.standardized:
        outside_folds.append("the standardising")
    if settings.get("left_out_sites", {}).get("centred"):
        outside_folds.append("the centring of left-out sites")
    if any(term.knots for term in record.confound_coding):
        outside_folds.append("the splines' knots")
    every = "Every"
    if outside_folds:
        every = (
            f"Apart from {w.listing(outside_folds)}, which did not use {study_words(record).values}, every"
        )
    yield f"{every} step of each pipeline was fitted on the training rows of its fold alone"
    if fallback_folds(results):
        yield f"A fold that selected nothing used its single best-ranked {layout.feature_noun}"


def _scores(results: ReportedResults) -> Iterator[str]:
    record = results.record
    yield f"We report {results.main_score.title} with an approximate 95% interval"
    if record.labels:
        count = f"the number of {w.unit_noun(record)}s, reduced for the training rows that the folds share"
        count = results.settings.get("interval_count", count)  # format 1 had another
        yield citing(f"It is a Wilson interval whose count is {count}", "wilson1927")
    else:
        yield (
            f"It comes from the delta method for the logarithm of 1 - R² over {w.unit_noun(record)}s, "
            "widened for the training rows that the folds share"
        )
    if "interval_count" not in results.settings:  # format 1 did not raise it
        yield (
            "The interval is for the final model, which trains on more rows than any fold, so its upper "
            "limit was raised where that could improve the score"
        )
    if not record.labels:
        yield (
            "R² compares the squared errors with those of each fold's training mean, and that mean was taken "
            "from the fold's predictions before they were correlated with the truth"
        )
    if record.kind == MANY_CLASSES:
        yield citing(
            "Balanced accuracy is the mean of the classes' recalls, and AUC the mean over pairs of classes",
            "hand2001",
        )
    if "sites" in results.tables:
        yield "Each site was also scored apart"
    if results.main_score.biased in results.performance:
        yield "To show the bias of a leak, scores were also computed after selecting features on all rows"


def _score_tests(results: ReportedResults) -> Iterator[str]:
    n = n_permutations(results)
    if not n:
        yield "Neither the scores nor the selections were tested against chance"
        return
    values = study_words(results.record).values
    yield f"Scores were tested by repeating the whole analysis on {w.count(n, 'permutation')} of {values}"
    settings = results.settings
    if settings["sequential"]:
        sequential = citing("The test was sequential", "besag1991")
        has_clusters = any(method.null_maxima is not None for method in results.methods.values())
        clusters = " and each method's largest cluster" if has_clusters else ""
        yield (
            f"{sequential}: it was to stop once permutations had equalled the best score{clusters} ten "
            "times, or at 99 permutations if none had equalled that score, or else at 199"
        )
    if (unit := w.unit_noun(results.record)) != "unit":
        yield f"In these permutations, a unit was one {unit}"
    yield settings["shuffles"]
    n_pipelines = len(feature_pipelines(results))
    if n_pipelines > 1:
        largest = settings["maximum"]
        yield f"The largest {largest} of each permutation corrected the p-values for {n_pipelines} pipelines"
    yield f"The level of significance was {ALPHA}, and the smallest possible p was {w.p_value(least_p(n))}"


def _comparisons(results: ReportedResults) -> Iterator[str]:
    tests = set(results.comparisons["test"]) - {"untested"}
    if not tests:
        return
    test = f"an exact test that flips the sign of each {w.unit_noun(results.record)}'s difference"
    if "mcnemar" in tests:
        test = citing("McNemar's test with a continuity correction", "mcnemar1947")
        test += f" on {study_words(results.record).compared_on}"
    yield f"Pairs of pipelines were compared by {test}, uncorrected for the number of pairs"


def _maps(results: ReportedResults) -> Iterator[str]:
    record = results.record
    adjusted = ", after the adjustment" if record.confound_coding or record.site_column else ""
    effect = study_words(record).effect
    yield f"Each method was fitted again on the whole cohort, and effect sizes are {effect}{adjusted}"
    methods = results.methods.values()
    if any(method.patterns for method in methods):
        yield citing("The weights of linear models were also turned into patterns", "haufe2014")
    if any("false_positive_share" in method.facts for method in methods):
        yield "False selections were estimated by shuffling a tenth of the selected features, and refitting"
    atlas = record.options.get("atlas")
    if isinstance(atlas, dict) and atlas.keys() <= results.space.sources.keys():
        titles = [f"{_atlas_title(own)} in “{source}”" for source, own in atlas.items()]
        yield f"Regions were those of {w.listing(titles)}"
    elif atlas is not None:
        yield f"Regions were those of {_atlas_title(atlas)}"


def _atlas_title(atlas: Any) -> str:
    """One atlas or a list of them, as the record holds them: by name, by path, or as a mere description."""
    if isinstance(atlas, list | tuple):
        return w.listing(dict.fromkeys(map(_atlas_title, atlas)))
    if named := named_atlas(atlas):
        return citing(named.title, named.reference)
    is_file = isinstance(atlas, str) and PurePath(atlas).suffix and "(" not in atlas
    return f"the atlas {PurePath(atlas).name}" if is_file else "an atlas"


def _map_tests(results: ReportedResults) -> Iterator[str]:
    if all(method.null_maxima is None for method in results.methods.values()):
        return
    layout = results.space
    noun = layout.feature_noun
    if layout.has_neighbours:
        sign = " and the sign of their effect" if study_words(results.record).effect_has_sign else ""
        yield citing(
            f"Selected {w.plural(noun)} that shared {layout.neighbours_share}{sign} formed "
            "clusters, whose sizes were tested against the method's largest cluster in each permutation",
            "nichols2002",
        )
    elif results.voxelwise is None:  # in format 1
        yield f"Each {noun}'s absolute effect size was tested against the largest in each permutation"


def _voxelwise_test(results: ReportedResults) -> Iterator[str]:
    if results.voxelwise is not None:
        record = results.record
        removed = [record.site_column, *(term.name for term in record.confound_coding)]
        yield procedure(results.voxelwise, list(dict.fromkeys(filter(None, removed))))
