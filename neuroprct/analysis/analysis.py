"""A whole analysis: every method through the loop, gathered as `Results`, and then the tests."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuroprct.analysis import tables
from neuroprct.analysis.method_results import describe_classifier, method_result, with_features_reordered
from neuroprct.analysis.schedule import schedule_of
from neuroprct.analysis.site_scores import site_cautions, site_scores
from neuroprct.analysis.source_scores import source_scores
from neuroprct.analysis.testing import with_tests
from neuroprct.core.adjust.confounds import Regression
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Classes, Design
from neuroprct.core.design.balance import subsets_needed
from neuroprct.core.design.exchangeability import Exchangeability
from neuroprct.core.expected_times import Forecaster
from neuroprct.core.folds import Fold, in_groups
from neuroprct.core.run import Run
from neuroprct.core.sums.effects import class_offsets, effect_sizes, paired_d
from neuroprct.estimators.all_features import AllFeatures
from neuroprct.inference.checkpoint import reserved_checkpoint
from neuroprct.inference.false_positives import false_positive_facts
from neuroprct.inputs.study import Study
from neuroprct.plan import Plan
from neuroprct.results.results import Results
from neuroprct.validation.baseline import BASELINE
from neuroprct.validation.cross_validation import CrossValidation, announce_methods
from neuroprct.validation.jobs import Jobs
from neuroprct.validation.pipelines import Pipelines, PipelineSet, Tunable
from neuroprct.validation.schemes import LEAST_UNITS, Scheme
from neuroprct.validation.sites import final_combat, harmonised, left_out_sites
from neuroprct.validation.tuning import inner_folds


@dataclass(frozen=True)
class Analysis:
    """A plan, with its pipelines and its folds worked out.

    Attributes
    ----------
    pipeline_set : PipelineSet
    scheme : Scheme
    plan : Plan
    """

    pipeline_set: PipelineSet
    scheme: Scheme
    plan: Plan

    def design_problems(self, design: Design, run: Run) -> list[str]:
        """Why the analysis cannot work, as far as the labels and units alone reveal."""
        tuned = any(pipelines.tuned for pipelines in self.pipeline_set.by_method.values())
        return self.scheme.problems(design, run, LEAST_UNITS + tuned)

    def problems(self, cohort: Cohort, run: Run) -> list[str]:
        """Why the analysis cannot work, given the features' number and layout, and the confounds."""
        design = cohort.design
        folds = self.scheme.folds(design, run)
        rank = 0
        if design.confounds is not None:
            rank = Regression(design.confounds, np.ones((1, design.n_rows), bool)).rank[0]

        found = []
        fewest_rows: dict[bool, int] = {}  # with and without tuning
        for name, pipelines in self.pipeline_set.by_method.items():
            if pipelines.tuned not in fewest_rows:
                inner = (part for own in in_groups(cohort, folds) for part in inner_folds(cohort, own, run))
                parts: Iterable[list[Fold]] = inner if pipelines.tuned else [folds]
                fewest_rows[pipelines.tuned] = min(
                    Jobs(design, part, self.plan.balance, run).fewest_rows for part in parts
                )
            smallest_fit = fewest_rows[pipelines.tuned]
            found += pipelines.for_cohort(cohort).limits(name, cohort, smallest_fit)
            if any(method.fits_half_samples for method in pipelines.method.variants):
                smallest_fit = _rows_of_a_half_sample(design)
            # More degrees of freedom go to the class means, or to a line's intercept and slope, and one
            # must be left for the variance.
            if rank and rank > smallest_fit - max(len(design.target.columns), 2) - 1:
                found.append(
                    f"{name}: The confounds use {rank} degrees of freedom, too many for its fits of "
                    f"{smallest_fit} rows. Use fewer confounds, merge levels of a category, or choose "
                    "another method."
                )
        return list(dict.fromkeys(found))

    def run(
        self, study: Study, cohort: Cohort, run: Run, on_untested: Callable[[Results], object] | None = None
    ) -> Results:
        """Cross-validate every pipeline, and test the results if the plan asks for it.

        Parameters
        ----------
        study : Study
        cohort : Cohort
            The same study, as the engine takes it.
        run : Run
        on_untested : callable, optional
            Called with the results so far, before a test begins.

        Returns
        -------
        Results
        """
        plan = self.plan
        with reserved_checkpoint(plan.checkpoint if plan.permutations else None):
            folds = self.scheme.folds(cohort.design, run)
            methods = self._methods(cohort)
            announce_methods(methods.values())
            if isinstance(run.progress, Forecaster):
                run.progress.expect(schedule_of(cohort, methods, folds, plan, run))
            validations = {}
            for name, (own, pipelines) in methods.items():
                if own.design.harmonization != "combat":  # which gives each fold a matrix of its own
                    pipelines.method.step.prepare(own, run.named(f"Preparing {name}"))
            # All are prepared first, since an earlier method may do a later one's work.
            for name, (own, pipelines) in methods.items():
                validations[name] = CrossValidation.run(
                    own, pipelines, folds, run.named(name), balance=plan.balance, models=True
                )
            cohort.shared.clear()
            exchangeability = Exchangeability.of(cohort.design, run)
            results = self._results(study, cohort, validations, exchangeability, run)
            if not plan.permutations:
                return results
            if on_untested is not None and exchangeability.obstacle is None:
                on_untested(results)
            return with_tests(results, study, cohort, validations, self.scheme, exchangeability, plan, run)

    def _methods(self, cohort: Cohort) -> dict[str, tuple[Cohort, Pipelines]]:
        """Each method's cohort and pipelines, and those of the confounds' baseline."""
        methods = {
            name: (cohort, pipelines.for_cohort(cohort))
            for name, pipelines in self.pipeline_set.by_method.items()
        }
        design = cohort.design
        if design.confounds is not None:
            alone = Cohort(design.confounds.values, replace(design, confounds=None, harmonization=None))
            methods[BASELINE] = alone, Pipelines(Tunable(AllFeatures(), [{}]), self.pipeline_set.classifiers)
        return methods

    def _results(
        self,
        study: Study,
        cohort: Cohort,
        validations: dict[str, CrossValidation],
        exchangeability: Exchangeability,
        run: Run,
    ) -> Results:
        design = cohort.design
        record = study.record
        space = study.dataset.space
        quiet = run.silent()
        whole = harmonised(cohort)
        effects: dict[str, Any] = {
            "effect": effect_sizes(whole, quiet),
            "paired_effect": paired_d(whole, quiet),
            "class_offsets": class_offsets(whole, quiet),
        }
        methods = {
            name: method_result(
                name, replace(validation, cohort=whole), quiet, space=space, labels=record.labels, **effects
            )
            for name, validation in validations.items()
            if name != BASELINE
        }
        if self.plan.false_positives:
            for name, method in methods.items():
                method.facts |= false_positive_facts(validations[name], run.named(f"{name}, false positives"))

        scored = tables.scored_pipelines(validations)
        performance = tables.performance(scored, self.scheme.n_repeats)
        if self.plan.show_leak:
            performance = performance.join(tables.biased_scores(validations, run))
        further = {}
        if record.labels:
            further["confusion"] = tables.confusion(scored)
        else:
            further["gap_correction"] = tables.gap_correction(scored, design, record)
        if design.confounds is not None:
            terms = [term for term, _ in record.confound_columns]
            further["confounds"] = tables.confound_following(scored, design.confounds, terms)
        if design.sites is not None:
            further["sites"] = site_scores(scored, design)
        if len(cohort.layout.sources) > 1:
            on_features = [pipeline for pipeline in scored if pipeline.names["method"] != BASELINE]
            further["sources"] = source_scores(on_features, exchangeability.obstacle is None, run)

        cautions = [exchangeability.obstacle, exchangeability.caveat, *site_cautions(design)]
        settings = self._settings(design, validations, run) | {"cautions": list(filter(None, cautions))}
        results = Results(
            performance=performance,
            predictions=tables.predictions(scored, design, record, study.groups),
            comparisons=tables.comparisons(scored),
            tables=further,
            methods=methods,
            settings=settings,
            space=space,
            record=record,
            combat=final_combat(cohort),
            **effects,
        )
        order = study.dataset.column_order
        return results if order is None else with_features_reordered(results, order)

    def _settings(self, design: Design, validations: dict[str, CrossValidation], run: Run) -> dict[str, Any]:
        folds = next(iter(validations.values())).folds
        pools = {fold.pool.tobytes(): fold.pool for fold in [*folds, Fold(np.arange(design.n_rows))]}
        most_subsets = max(
            subsets_needed(design, pool, tested=len(pool) < design.n_rows) for pool in pools.values()
        )
        return {
            "seed": run.seed,
            "cv": self.scheme.name,
            "cv_description": self.scheme.description,
            "n_folds": len(folds),
            "n_repeats": self.scheme.n_repeats,
            "permutations": 0,
            "balance": self.plan.balance,
            "balanced_subsets": most_subsets if self.plan.balance else 0,
            "matched": Jobs(design, folds[:1], self.plan.balance, run).matched,
            "left_out_sites": left_out_sites(design, folds),
            "classifiers": {
                name: describe_classifier(validation, name)
                for validation in validations.values()
                for name in validation.classifiers
            },
            "method_references": {
                name: list(validation.method.references) for name, validation in validations.items()
            },
            "classifier_references": {
                name: list(classifier.references)
                for validation in validations.values()
                for name, classifier in validation.classifiers.items()
            },
        }


def _rows_of_a_half_sample(design: Design) -> int:
    """Half of the rows, once every class is cut to the size of the smallest."""
    if not isinstance(design.target, Classes):
        return design.n_rows // 2
    return design.target.n_classes * design.class_counts.sum(axis=0).min() // 2
