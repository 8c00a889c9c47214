"""The front door for Python: data in, `Results` out."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from neuroprct.analysis.analysis import Analysis
from neuroprct.analysis.method_results import with_features_reordered
from neuroprct.analysis.tables import RowNames
from neuroprct.core.adjust.confounds import Confounds
from neuroprct.core.cohort import Cohort
from neuroprct.core.dask_cluster import Cluster
from neuroprct.core.design import Design
from neuroprct.core.errors import InputError, refuse
from neuroprct.core.run import Progress, Run, no_progress, single_threaded_blas
from neuroprct.estimators.names import DEFAULT_CLASSIFIERS, DEFAULT_METHODS
from neuroprct.estimators.parameters import whole
from neuroprct.inputs.array_study import prepare_study
from neuroprct.inputs.study import Study
from neuroprct.inputs.table_study import read_study
from neuroprct.results.results import Results
from neuroprct.validation.pipelines import PipelineSet
from neuroprct.validation.schemes import names_a_column, scheme_for

_ANALYSIS_OPTIONS = (
    *("methods", "classifiers", "settings", "cv"),
    *("permutations", "show_leak", "false_positives", "balance", "checkpoint"),
)


def evaluate(
    data: Any,
    y: Any,
    *,
    positive: Any = None,
    negative: Any = None,
    methods: Any = DEFAULT_METHODS,
    classifiers: Any = DEFAULT_CLASSIFIERS,
    settings: Mapping[str, Any] | None = None,
    groups: Any = None,
    confounds: Any = None,
    cv: Any = None,
    permutations: int = 0,
    show_leak: bool = False,
    false_positives: bool = False,
    balance: bool = True,
    allow_outliers: bool = False,
    allow_near_copies: bool = False,
    checkpoint: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: Progress = no_progress,
    **image_options: Any,
) -> Results:
    """Cross-validate each method with each classifier, and map the features that they select.

    Parameters
    ----------
    data : (n, p) array, memory map or DataFrame; a list of n paths or images; or a 4-D image.
    y : (n,) labels.
    positive, negative : the two labels. `positive` may be left out for 0/1 and booleans; `negative` picks
        a pair out of more than two.
    methods, classifiers : names, estimators, or a dict of name to either. Any scikit-learn selector,
        transformer or classifier works.
    settings : "name.parameter" to a value, or to a list of values for inner cross-validation to choose
        among: ``{"plda.penalty": [0.7, 0.9], "svm.C": 0.1}``.
    groups : (n,) ids of the rows that must stay together, such as one participant's; or "none", to say that
        every row is a different person.
    confounds : array, Series, DataFrame or dict, regressed out inside every fold and half-sample. Text
        columns are categories.
    cv : "loo" (one unit at a time, the default), 5, "5x10", a splitter, a list of (train, test) row
        numbers, or (n,) sites to leave out in turn.
    permutations : how many times to repeat everything on shuffled labels, for p-values.
    show_leak : also score each pipeline with its reduction fitted on all rows, as `biased_` columns.
    false_positives : shuffle a tenth of each method's selected features and select again; the share that
        comes back is the method's ``facts["false_positive_share"]``.
    balance : give every fold equal classes to train on. False gives plain cross-validation.
    allow_outliers : go on, with a note, although some rows lie very far from the others.
    allow_near_copies : go on, with a note, although rows of different groups look like repeat scans.
    checkpoint : a file in which permutations are recorded, and from which the same call resumes.
    n_jobs : threads; None takes every core that this process may use.
    random_state : one seed gives one result for any `n_jobs`.
    progress : called with a task's name and the share of it that is done.
    **image_options : mask, smooth, resample, space, lesion_share, standardize_within, atlas,
        atlas_labels and regions, as on the command line.
    """
    run, sites = Run.start(random_state, n_jobs, progress), None
    cv = list(cv) if isinstance(cv, Iterator) else cv
    if hasattr(cv, "__len__") and not isinstance(cv, str) and np.isscalar(next(iter(cv), None)):
        sites, cv = cv, str(getattr(cv, "name", None) or "site")
    request = _Request(
        run,
        methods=methods,
        classifiers=classifiers,
        settings=settings,
        cv=cv,
        permutations=permutations,
        show_leak=show_leak,
        false_positives=false_positives,
        balance=balance,
        checkpoint=checkpoint,
    )
    with request.checking():
        study = prepare_study(
            data,
            y,
            positive=positive,
            negative=negative,
            groups=groups,
            confounds=confounds,
            sites=sites,
            run=run,
            check=request.check,
            allow_outliers=allow_outliers,
            allow_near_copies=allow_near_copies or (isinstance(groups, str) and groups.lower() == "none"),
            **image_options,
        )
    return request.plan(study)()


def evaluate_table(
    table: str | PathLike[str],
    *,
    target: str,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: Progress = no_progress,
    dry_run: bool = False,
    on_study: Callable[[Study], object] | None = None,
    **options: Any,
) -> Any:
    """`evaluate` for a cohort described by a table on disk: what `neuroprct run` does.

    The `options` are those of `evaluate`, and the command's for tables: images, features, where, recode
    and sheet. `target`, `groups` and `confounds` name columns, and `cv` may. `on_study` is called with the
    checked `Study` before the long work; `dry_run` returns that instead of `Results`.
    """
    run = Run.start(random_state, n_jobs, progress)
    request = _Request(run, **{name: options.pop(name) for name in _ANALYSIS_OPTIONS if name in options})
    sites = request.cv if names_a_column(request.cv) else None
    with request.checking():
        study = read_study(table, target=target, sites=sites, run=run, check=request.check, **options)
    analyse = request.plan(study)
    if on_study is not None:
        on_study(study)
    return study if dry_run else analyse()


class _Request:
    """The analysis options, checked as early as what they depend on is known."""

    def __init__(
        self,
        run: Run,
        *,
        methods: Any = None,
        classifiers: Any = None,
        settings: Mapping[str, Any] | None = None,
        cv: Any = None,
        **options: Any,
    ) -> None:
        """The further `options` are those of `Analysis`."""
        self.run, self.options = run, options
        self.problems = whole("permutations", options.get("permutations", 0), 0, 1_000_000)
        try:
            pipeline_set = PipelineSet.of(methods, classifiers, settings)
        except InputError as error:
            self.problems.append(str(error))
            pipeline_set = PipelineSet.of(
                DEFAULT_METHODS, DEFAULT_CLASSIFIERS, None
            )  # so that the rest is checked
        self.pipeline_set, self.cv = pipeline_set, pipeline_set.cv if cv is None else cv

    def analysis(self, sites: np.ndarray | None) -> Analysis:
        return Analysis(self.pipeline_set, scheme_for(self.cv, sites), **self.options)

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Add the options' problems to the inputs', even where those kept `check` from being called."""
        try:
            yield
        except InputError as error:
            raise InputError(
                "\n".join([*(p for p in self.problems if p not in str(error)), str(error)])
            ) from None

    def check(self, y: np.ndarray, groups: np.ndarray | None, sites: np.ndarray | None) -> list[str]:
        """What is wrong with the design, before any image is read."""
        design = Design.of(y, groups, sites=sites)
        try:
            return self.problems + self.analysis(sites).design_problems(design, self.run)
        except InputError as error:
            return [*self.problems, str(error)]

    def plan(self, study: Study) -> Callable[[], Results]:
        """Check the rest, and return the long work."""
        if study.record.left_out and isinstance(self.cv, list | tuple):
            raise InputError(
                "cv lists rows by number, but rows are left out for their labels or by where=, which "
                "renumbers the rest. Drop them before making the splits, or give a splitter."
            )
        analysis, cohort = self.analysis(study.sites), _cohort(study)
        refuse(analysis.problems(cohort, self.run))
        dataset, record = study.dataset, study.record
        groups = np.arange(cohort.n_rows) if study.groups is None else study.groups
        rows = RowNames(record.labels, groups, [term for term, _ in record.confound_columns])

        def analyse() -> Results:
            with single_threaded_blas():
                results = analysis.run(
                    cohort,
                    replace(self.run, cluster=Cluster.configured(cohort.matrix)),
                    rows,
                    dataset.space,
                    record,
                )
            if dataset.column_order is not None:
                results = with_features_reordered(results, dataset.column_order)
            for name, found in results.methods.items():
                if "note" in found.facts:
                    warnings.warn(f"{name}: {found.facts['note']}", stacklevel=3)
            return results

        return analyse


def _cohort(study: Study) -> Cohort:
    dataset = study.dataset
    confounds = None
    if study.confounds is not None:
        terms = [term for term, _ in study.record.confound_columns]
        category = [
            terms.index(term) if is_category else -1 for term, is_category in study.record.confound_columns
        ]
        confounds = Confounds(study.confounds, np.array(category))
    design = Design.of(
        study.y, study.groups, dataset.row_names, study.record.labels, confounds=confounds, sites=study.sites
    )
    return Cohort.of(dataset.matrix, design, layout=dataset.space.places(dataset.column_order))
