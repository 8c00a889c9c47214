"""A whole analysis: every method through the loop, then the permutations, gathered as `Results`."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from neuroprct import __version__
from neuroprct.analysis import tables
from neuroprct.analysis.method_results import describe_classifier, method_result
from neuroprct.core.adjust.confounds import Regression
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.design.balance import subsets_needed
from neuroprct.core.design.scores import score_tested
from neuroprct.core.errors import InputError
from neuroprct.core.folds import Fold
from neuroprct.core.run import Run
from neuroprct.core.sums.effects import cohens_d, paired_d
from neuroprct.estimators.all_features import AllFeatures
from neuroprct.inference import permutations
from neuroprct.inference.checkpoint import repeat, reserved_checkpoint
from neuroprct.inference.false_positives import false_positive_facts
from neuroprct.inference.significance import p_values, raw_maximum_p_values
from neuroprct.inputs.study import StudyRecord
from neuroprct.layouts import Layout
from neuroprct.plan import Plan
from neuroprct.results.results import Results
from neuroprct.validation.baseline import BASELINE
from neuroprct.validation.cross_validation import CrossValidation
from neuroprct.validation.jobs import Jobs
from neuroprct.validation.pipelines import Pipelines, PipelineSet, Tunable
from neuroprct.validation.schemes import LEAST_UNITS, Scheme
from neuroprct.validation.sites import final_combat, harmonised, left_out_sites
from neuroprct.validation.tuning import inner_folds


@dataclass(frozen=True)
class Analysis:
    """What to run, and how. See `neuroprct.evaluate` for the meaning of each part."""

    pipeline_set: PipelineSet
    scheme: Scheme
    plan: Plan

    def design_problems(self, design: Design, run: Run) -> list[str]:
        """Those that labels and units alone reveal."""
        tuned = any(pipelines.tuned for pipelines in self.pipeline_set.by_method.values())
        return self.scheme.problems(design, run, LEAST_UNITS + tuned)

    def problems(self, cohort: Cohort, run: Run) -> list[str]:
        """Those that need the features' number and geometry, or the confounds."""
        found, folds = [], self.scheme.folds(cohort.design, run)
        smallest_fit = {}
        for name, pipelines in self.pipeline_set.by_method.items():
            fitted = (
                [fold for part in inner_folds(cohort, folds, run) for fold in part]
                if pipelines.tuned
                else folds
            )
            fewest = min(
                len(job.train)
                for jobs in Jobs(cohort.design, fitted, self.plan.balance, run).by_pool
                for job in jobs
            )
            found += pipelines.limits(name, cohort, fewest)
            halves = any(method.fits_half_samples for method in pipelines.method.variants)
            smallest_fit[name] = cohort.design.class_counts.sum(axis=0).min() if halves else fewest
        if cohort.design.confounds is not None:
            rank = Regression(cohort.design.confounds, np.ones((1, cohort.n_rows), bool)).rank[0]
            # Two more go to the class means, and one must be left for the variance.
            found += [
                f"{name}: The confounds use {rank} degrees of freedom, too many for its fits of {size} rows. "
                "Use fewer confounds, merge levels of a category, or choose another method."
                for name, size in smallest_fit.items()
                if rank > size - 3
            ]
        return list(dict.fromkeys(found))

    def run(
        self, cohort: Cohort, run: Run, rows: tables.RowNames, space: Layout, record: StudyRecord
    ) -> Results:
        with reserved_checkpoint(self.plan.checkpoint if self.plan.permutations else None):
            return self._results(cohort, run, rows, space, record)

    def _results(
        self, cohort: Cohort, run: Run, rows: tables.RowNames, space: Layout, record: StudyRecord
    ) -> Results:
        folds = self.scheme.folds(cohort.design, run)
        validations = {
            name: CrossValidation.run(
                subject, pipelines, folds, run.named(name), balance=self.plan.balance, models=True
            )
            for name, (subject, pipelines) in self._entrants(cohort).items()
        }
        quiet = run.silent()
        whole = harmonised(cohort)
        effect = cohens_d(whole, quiet)
        paired_effect = paired_d(whole, quiet)
        results = Results(
            performance=tables.performance(validations, self.scheme.n_repeats),
            predictions=tables.predictions(validations, rows),
            comparisons=tables.comparisons(validations),
            tables={}
            if cohort.design.confounds is None
            else {"confounds": tables.confound_following(validations, cohort, rows)},
            effect=effect,
            paired_effect=paired_effect,
            space=space,
            record=record,
            combat=final_combat(cohort),
            methods={
                name: method_result(
                    name,
                    replace(validation, cohort=whole),
                    quiet,
                    space=space,
                    labels=record.labels,
                    effect=effect,
                    paired_effect=paired_effect,
                )
                for name, validation in validations.items()
                if name != BASELINE
            },
            settings={
                "seed": run.seed,
                "cv": self.scheme.name,
                "cv_description": self.scheme.description,
                "n_folds": len(folds),
                "n_repeats": self.scheme.n_repeats,
                "permutations": self.plan.permutations,
                "balanced_subsets": self.plan.balance
                * max(subsets_needed(cohort.design, fold.pool) for fold in [*folds, Fold.whole(cohort)]),
                "matched": any(
                    jobs[0].matching is not None
                    for jobs in Jobs(cohort.design, folds, self.plan.balance, run).by_pool
                ),
                "left_out_sites": left_out_sites(cohort.design, folds),
                "classifiers": {
                    name: describe_classifier(validation, name)
                    for validation in validations.values()
                    for name in validation.classifiers
                },
            },
        )
        if self.plan.show_leak:
            biased = [
                score_tested(cohort.design.y, decisions)
                for name, validation in validations.items()
                for decisions in validation.biased_decisions(run.named(f"{name}, biased"))
            ]
            for score in "accuracy", "balanced_accuracy":
                results.performance[f"biased_{score}"] = [row[score] for row in biased]
        if self.plan.false_positives:
            for name, found in results.methods.items():
                found.facts |= false_positive_facts(validations[name], run.named(f"{name}, false positives"))
        if self.plan.permutations:
            self._test(cohort, results, run.named("Permutations"))
        return results

    def _entrants(
        self, cohort: Cohort, original: Cohort | None = None
    ) -> dict[str, tuple[Cohort, Pipelines]]:
        """Each method with its cohort. The baseline's features are the `original` cohort's confounds."""
        entrants = {name: (cohort, pipelines) for name, pipelines in self.pipeline_set.by_method.items()}
        if (confounds := (original or cohort).design.confounds) is not None:
            alone = Cohort(confounds.values, replace(cohort.design, confounds=None, harmonization=None))
            entrants[BASELINE] = alone, Pipelines(Tunable(AllFeatures(), [{}]), self.pipeline_set.classifiers)
        return entrants

    def _permuted(self, cohort: Cohort, number: int, run: Run) -> tuple[Cohort, list[Fold]]:
        """One permutation of the labels, with its folds.

        Folds that ignore the labels can be left without a class to train on, and then the labels are
        shuffled again. The true labels pass the same check, so the test stays exact.
        """
        random = run.stream("permutation", number)
        least = 2 + any(pipelines.tuned for pipelines in self.pipeline_set.by_method.values())
        for _ in range(1000):
            source = permutations.shuffled_rows(cohort.design, self.scheme.sites, random)
            shuffled = permutations.relabelled(cohort, source)
            folds = self.scheme.folds(shuffled.design, run)
            if not self.scheme.fold_problems(shuffled.design, folds, least):
                return shuffled, folds
        raise InputError(
            f"With cv {self.scheme.name}, hardly any shuffle of the labels leaves both classes in every "
            "fold, so there can be no permutation test. Give a number of folds, or a stratified splitter."
        )

    def _test(self, cohort: Cohort, results: Results, run: Run) -> None:
        """Add p-values. Under one permutation's number, every pipeline gets the same labels."""

        def measure(number: int, step: Run) -> dict[str, Any]:
            shuffled, folds = self._permuted(cohort, number, step)
            entrants = self._entrants(shuffled, cohort)
            scores, maxima = [], {}
            for index, (name, (subject, pipelines)) in enumerate(entrants.items()):
                part = step.share(index, len(entrants))
                validation = CrossValidation.run(
                    subject, pipelines, folds, part, balance=self.plan.balance, models=False
                )
                scores += [
                    score_tested(subject.design.y, row)["balanced_accuracy"] for row in validation.decisions
                ]
                maxima[name] = permutations.largest_finding(
                    harmonised(subject), validation.stable, part.silent()
                )
            return {"scores": scores, "maxima": maxima}

        nulls = repeat(measure, self.plan.permutations, run, self.plan.checkpoint, self._identity(results))
        scores, performance = np.array([null["scores"] for null in nulls]), results.performance
        performance["p_value"] = list(map(p_values, performance["balanced_accuracy"], scores.T))
        names = pd.concat([performance[["method", "classifier"]]] * len(nulls), ignore_index=True)
        names.insert(0, "permutation", np.repeat(np.arange(len(nulls)), len(performance)))
        results.tables["permutations"] = names.assign(balanced_accuracy=scores.ravel())
        performance["p_corrected"] = raw_maximum_p_values(
            performance, results.tables["permutations"], results.main_score.name
        )
        for name, found in results.methods.items():
            if found.stable is not None:
                found.null_maxima = np.array([null["maxima"][name] for null in nulls])

    def _identity(self, results: Results) -> str:
        """Changes with the data, through the effects and decisions, and with any setting."""
        settings = [
            results.settings | {"permutations": None},
            [found.settings for found in results.methods.values()],
        ]
        grids = [
            [part.grid for part in (pipelines.method, *pipelines.classifiers.values())]
            for pipelines in self.pipeline_set.by_method.values()
        ]
        digest = hashlib.sha256(repr([__version__, list(results.methods), settings, grids]).encode())
        digest.update(results.effect.tobytes())
        digest.update(results.predictions.to_csv().encode())
        return digest.hexdigest()
