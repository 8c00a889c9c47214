"""A methods paragraph, true to one analysis, to paste into a paper."""

from collections.abc import Iterator

from neuroprct.core.adjust.harmonised import FEWEST_UNITS_TO_CENTRE
from neuroprct.core.design import MANY_CLASSES, NUMBER
from neuroprct.inputs.study import ConfoundTerm
from neuroprct.report import wording as w
from neuroprct.report.pipelines import fallback_folds, feature_pipelines, n_permutations
from neuroprct.report.protocols import ReportedResults
from neuroprct.report.targets import cohort, study_words
from neuroprct.report.voxelwise_text import procedure


def methods_paragraph(results: ReportedResults) -> str:
    """The data, their adjustment, the pipelines, the cross-validation and the tests, in that order."""
    tests = (_score_tests, _map_tests, _voxelwise_test)
    topics = (_data, _harmonization, _adjustment, _pipelines, _validation, *tests)
    sentences = [sentence for topic in topics for sentence in topic(results) if sentence]
    return " ".join(sentence.strip().removesuffix(".") + "." for sentence in sentences)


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
    if record.left_out:
        yield f"This excludes {w.count(len(record.left_out), 'row')} of the original data"
    if record.n_paired_units:
        classes = "Several classes were" if record.kind == MANY_CLASSES else "Both classes were"
        yield f"{classes} observed in {w.count(record.n_paired_units, w.unit_noun(record))}"
    yield results.space.description


def _harmonization(results: ReportedResults) -> Iterator[str]:
    record = results.record
    words = study_words(record)
    uses_combat = record.harmonization == "combat"
    if uses_combat:
        kept = ", keeping the confounds' effects" if record.confound_coding else ""
        yield (
            f"Sites ({record.site_column}) were harmonised by parametric ComBat (Johnson et al., 2007), "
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
        yield (
            f"The effects of {confounds} were removed by least squares on the rows of each fit, "
            f"without {words.values}; the confounds alone were also {words.baseline_use}, as a baseline"
        )
        if any(term.kind == "category" for term in terms):
            yield "A test row was not adjusted for a category whose level its training rows had not seen"


def _pipelines(results: ReportedResults) -> Iterator[str]:
    settings = results.settings
    for name, method in results.methods.items():
        yield f"In method “{name}”, {_in_mid_sentence(method.description)}"
    *most, last = (f"“{name}”, {classifier_text(results, name)}" for name in settings["classifiers"])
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


def _score_tests(results: ReportedResults) -> Iterator[str]:
    yield f"We report {results.main_score.title} with an approximate 95% interval"
    if results.record.kind == NUMBER:
        yield (
            "R² compares the squared errors with those of each fold's training mean, and that mean was taken "
            "from the fold's predictions before they were correlated with the truth"
        )
    if results.record.kind == MANY_CLASSES:
        yield "Balanced accuracy is the mean of the classes' recalls, and AUC the mean over pairs of classes"
    n = n_permutations(results)
    if not n:
        yield "Neither the scores nor the selections were tested against chance"
        return
    values = study_words(results.record).values
    yield f"Scores were tested by repeating the whole analysis on {w.count(n, 'permutation')} of {values}"
    settings = results.settings
    if settings["sequential"]:
        yield (
            "The test was sequential: it stopped once shuffles had equalled the best score and each largest "
            "cluster ten times, or at 99 permutations if none had equalled that score, or else at 199"
        )
    yield settings["shuffles"]
    n_pipelines = len(feature_pipelines(results))
    if n_pipelines > 1:
        largest = settings["maximum"]
        yield f"The largest {largest} of each permutation corrected the p-values for {n_pipelines} pipelines"


def _map_tests(results: ReportedResults) -> Iterator[str]:
    if all(method.null_maxima is None for method in results.methods.values()):
        return
    layout = results.space
    noun = layout.feature_noun
    if layout.has_neighbours:
        sign = " and the sign of their effect" if study_words(results.record).effect_has_sign else ""
        yield (
            f"Selected {noun}s that shared {layout.neighbours_share}{sign} formed "
            "clusters, whose sizes were tested against the method's largest cluster in each permutation"
        )
    elif results.voxelwise is None:  # in format 1
        yield f"Each {noun}'s absolute effect size was tested against the largest in each permutation"


def _voxelwise_test(results: ReportedResults) -> Iterator[str]:
    if results.voxelwise is not None:
        record = results.record
        yield procedure(results.voxelwise, bool(record.confound_coding or record.site_column))
