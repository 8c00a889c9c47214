"""The tables of an analysis, from its validations."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from neuroprct.core.cohort import Cohort
from neuroprct.core.design.scores import CHANCE, performance_row, score_tested
from neuroprct.core.json_values import json_value
from neuroprct.inference.comparisons import compare
from neuroprct.validation.baseline import BASELINE
from neuroprct.validation.cross_validation import CrossValidation
from neuroprct.validation.outcome import mean_decisions

COMPARISON_COLUMNS = [
    *("method_a", "classifier_a", "method_b", "classifier_b"),
    *("only_a_right", "only_b_right", "test", "p_value"),
]


@dataclass(frozen=True)
class RowNames:
    """What users call the (negative, positive) labels, each row's group and each confound column."""

    labels: tuple[Any, Any]
    groups: np.ndarray
    confound_terms: Sequence[str] = ()


@dataclass(frozen=True)
class _Pipeline:
    """One method with one classifier; `index` is the classifier's, and `rows` are those that were tested."""

    names: dict[str, str]
    validation: CrossValidation
    index: int
    rows: np.ndarray
    truth: np.ndarray
    decisions: np.ndarray

    @property
    def is_failed_baseline(self) -> bool:
        """Confounds of matched classes score far below chance, and pure noise would seem to beat them."""
        return (
            self.names["method"] == BASELINE
            and score_tested(self.truth, self.decisions)["balanced_accuracy"] <= CHANCE
        )


def _pipelines(validations: Mapping[str, CrossValidation]) -> Iterator[_Pipeline]:
    for method, validation in validations.items():
        for index, classifier in enumerate(validation.pipelines.classifiers):
            rows = np.unique(np.concatenate([fold.test for fold in validation.folds]))
            names = {"method": method, "classifier": classifier}
            yield _Pipeline(
                names,
                validation,
                index,
                rows,
                validation.cohort.design.y[rows],
                validation.decisions[index, rows],
            )


def performance(validations: Mapping[str, CrossValidation], n_repeats: int) -> pd.DataFrame:
    table = []
    for pipeline in _pipelines(validations):
        validation = pipeline.validation
        nsel = np.array([outcome.n_used(pipeline.index) for outcome in validation.outcomes])
        units = validation.cohort.design.units[pipeline.rows]
        scores = list(
            performance_row(pipeline.truth, pipeline.decisions, units, cross_validated=True).items()
        )
        after_auc = 1 + [name for name, _ in scores].index("auc")
        scores[after_auc:after_auc] = [
            ("n_features", nsel.mean()),
            ("empty_folds", int(np.sum(nsel == 0))),
        ]
        row: dict[str, Any] = pipeline.names | dict(scores)
        if n_repeats > 1:
            size = len(validation.folds) // n_repeats
            repeats = [slice(start, start + size) for start in range(0, len(validation.folds), size)]
            decisions = [
                mean_decisions(validation.cohort.n_rows, validation.folds[part], validation.outcomes[part])
                for part in repeats
            ]
            each = [
                score_tested(validation.cohort.design.y, own[pipeline.index])["balanced_accuracy"]
                for own in decisions
            ]
            row |= {"repeat_mean": np.mean(each), "repeat_sd": np.std(each, ddof=1)}
        table.append(row)
    return pd.DataFrame(table)


def predictions(validations: Mapping[str, CrossValidation], names: RowNames) -> pd.DataFrame:
    pipelines, labels = list(_pipelines(validations)), pd.Series(list(names.labels)).to_numpy()
    rows, size = np.concatenate([pipeline.rows for pipeline in pipelines]), len(pipelines[0].rows)
    decisions = np.concatenate([pipeline.decisions for pipeline in pipelines])
    return pd.DataFrame(
        {
            "row": rows,
            "group": names.groups[rows],
            **{
                key: np.repeat([pipeline.names[key] for pipeline in pipelines], size)
                for key in pipelines[0].names
            },
            "truth": labels[np.concatenate([pipeline.truth for pipeline in pipelines]).astype(int)],
            "predicted": labels[(decisions > 0).astype(int)],
            "decision": decisions,
        }
    )


def comparisons(validations: Mapping[str, CrossValidation]) -> pd.DataFrame:
    table = []
    for a, b in combinations(_pipelines(validations), 2):
        test = compare(
            (a.decisions > 0) == a.truth,
            (b.decisions > 0) == b.truth,
            a.validation.cohort.design.units[a.rows],
        )
        if a.is_failed_baseline or b.is_failed_baseline:
            test |= {"test": "untested", "p_value": np.nan}
        table.append([*a.names.values(), *b.names.values(), *test.values()])
    return pd.DataFrame(table, columns=COMPARISON_COLUMNS)


def confound_following(
    validations: Mapping[str, CrossValidation], cohort: Cohort, names: RowNames
) -> pd.DataFrame:
    """The correlation of decisions with each confound, overall and within the classes.

    For a category it is the multiple correlation with its levels, which has no sign.
    """
    assert cohort.design.confounds is not None
    terms, table = np.array(names.confound_terms), []
    for pipeline in _pipelines(
        {name: validation for name, validation in validations.items() if name != BASELINE}
    ):
        for term in dict.fromkeys(names.confound_terms):
            both = np.column_stack(
                [pipeline.decisions, cohort.design.confounds.values[pipeline.rows][:, terms == term]]
            )
            class_means = np.array([both[~pipeline.truth].mean(axis=0), both[pipeline.truth].mean(axis=0)])
            overall, within = both - both.mean(axis=0), both - class_means[pipeline.truth.astype(int)]
            row = {"confound": term, "r": _correlation(overall), "r_within_class": _correlation(within)}
            table.append(pipeline.names | row)
    return pd.DataFrame(table)


def _correlation(centred: np.ndarray) -> float:
    """Of the first column with the rest."""
    decisions, confound = centred[:, 0], centred[:, 1:]
    if not (decisions.any() and confound.any()):
        return np.nan
    slopes = np.linalg.lstsq(confound, decisions, rcond=1e-10)[0]
    size = float(np.linalg.norm(confound @ slopes) / np.linalg.norm(decisions))
    return float(np.copysign(size, slopes[0])) if len(slopes) == 1 else size


def tuning(validation: CrossValidation) -> pd.DataFrame:
    """Each single setting's score. Picking the best of these would be a leak, so they are exploratory."""
    variants = [
        (name, setting)
        for name, classifier in validation.pipelines.classifiers.items()
        for setting in classifier.grid
    ]
    table = []
    grid = validation.explored or validation.pipelines.method.grid
    for number, (setting, outcomes) in enumerate(zip(grid, validation.by_setting[-len(grid) :], strict=True)):
        decisions = mean_decisions(validation.cohort.n_rows, validation.folds, outcomes)
        for index, (classifier, own) in enumerate(variants):
            scores = score_tested(validation.cohort.design.y, decisions[index])
            chosen = (validation.method_settings[:-1] == number) & (
                validation.classifier_variants[:-1] == index
            ).any(axis=1)
            table.append(
                {key: json_value(value) for key, value in setting.items()}
                | {f"{classifier}.{key}": json_value(value) for key, value in own.items()}
                | {"classifier": classifier}
                | {
                    key: scores[key]
                    for key in ("balanced_accuracy", "sensitivity", "specificity", "accuracy")
                }
                | {"n_features": np.mean([outcome.n_used(index) for outcome in outcomes])}
                | ({} if validation.explored else {"times_chosen": chosen.sum()})
            )
    return pd.DataFrame(table)
