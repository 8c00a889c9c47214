"""One method's maps, models and notes, from its trial."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from neuroprct.analysis import tables
from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.linear_model import LinearModel
from neuroprct.core.run import Run
from neuroprct.core.sums.gram import combine_rows
from neuroprct.estimators.base import Extras
from neuroprct.validation.findings import Findings, MethodFindings
from neuroprct.validation.trial import Trial
from neuroprct.validation.tuning import INNER_FOLDS


def method_findings(trial: Trial, run: Run) -> MethodFindings:
    extras = _extras(trial)
    bits = [outcome.kept for outcome in trial.outcomes if outcome.kept is not None]
    models = {name: model for name, model in zip(trial.classifiers, trial.final.models, strict=True) if model}
    frames = {name: pd.DataFrame(columns) for name, columns in extras.tables.items()}
    settings = trial.method.parameters() | {
        f"{name}.{key}": value
        for name, step in trial.classifiers.items()
        for key, value in step.parameters().items()
    }
    return MethodFindings(
        description=trial.method.describe() + _describe_tuning(trial),
        settings={key: tables.plain(value) for key, value in settings.items()},
        kept=np.array(bits) if bits else None,
        nsel=np.array([outcome.nsel for outcome in trial.outcomes]),
        perc=extras.maps.pop("perc", None),
        stable=trial.stable,
        models=models,
        patterns=dict(zip(models, haufe_patterns(trial.cohort, list(models.values()), run), strict=True)),
        maps=extras.maps,
        tables=frames
        | ({"tuning": tables.tuning(trial)} if len(trial.tuned.every) > 1 or trial.pipelines.tuned else {}),
        facts=extras.facts,
    )


def _extras(trial: Trial) -> Extras:
    """The method's extras and then each classifier's, under the classifier's name where one is taken."""
    final = trial.final
    tested = [notes for outcome in trial.outcomes for notes in outcome.notes]
    whole = trial.method.merge_notes(final.notes) | {"nsel": final.nsel, "n_subsets": len(final.notes)}
    extras = trial.method.summarise(trial.cohort, tested, whole)
    if final.perc is not None:
        extras.maps["perc"] = final.perc
    if "note" in whole:
        extras.facts.setdefault("note", whole["note"])
    for index, (name, classifier) in enumerate(trial.classifiers.items()):
        notes = [note for outcome in trial.outcomes for note in outcome.classifier_notes[index]]
        more = classifier.summarise(trial.cohort, notes, trial.final.classifier_notes[index][0])
        for part, ours in vars(extras).items():
            ours.update(
                {f"{name}_{key}" if key in ours else key: value for key, value in vars(more)[part].items()}
            )
    return extras


def _describe_tuning(trial: Trial) -> str:
    parts = {"": trial.pipelines.method} | {
        f"{name}.": part for name, part in trial.pipelines.classifiers.items()
    }
    tried = {
        prefix + key: dict.fromkeys(str(tables.plain(setting[key])) for setting in part.grid)
        for prefix, part in parts.items()
        for key in part.grid[0]
    }
    choices = [f"{name} ({', '.join(values)})" for name, values in tried.items()]
    if not choices:
        return ""
    return (
        f" These are the final model's settings: each fold chose {' and '.join(choices)} for itself, by "
        f"balanced accuracy in {INNER_FOLDS} inner folds of its training rows."
    )


def haufe_patterns(cohort: Cohort, models: list[LinearModel], run: Run) -> np.ndarray:
    """(models, features) each feature's covariance with the decision, over the decision's variance."""
    if not models:
        return np.empty((0, cohort.n_features))
    weights = np.array([model.weights for model in models])
    if_missing = np.array([model.if_missing for model in models])

    def decide(block: tuple[slice, Columns]) -> np.ndarray:
        values, columns = cohort.block(block[1]), block[1]
        if not cohort.has_missing:
            return weights[:, columns] @ values.T
        return weights[:, columns] @ np.nan_to_num(values).T + if_missing[:, columns] @ np.isnan(values).T

    decisions = np.zeros((len(models), cohort.n_rows))
    decisions += sum(run.map(decide, cohort.blocks(np.flatnonzero(weights.any(axis=0)))))
    if cohort.design.confounds is not None:
        decisions += np.array([model.confound_weights for model in models]) @ cohort.design.confounds.values.T
    decisions -= decisions.mean(axis=1, keepdims=True)
    squares = (decisions**2).sum(axis=1, keepdims=True)
    return combine_rows(cohort, decisions / np.where(squares > 0, squares, 1), run)


def reorder_features(findings: Findings, order: np.ndarray) -> None:
    """Make what was feature `order[i]` feature i, everywhere."""

    def moved(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else values[order]

    findings.effect, findings.paired_effect = findings.effect[order], moved(findings.paired_effect)
    for found in findings.methods.values():
        found.perc, found.stable = moved(found.perc), moved(found.stable)
        if found.kept is not None:
            found.kept = np.array([np.packbits(np.unpackbits(bits).take(order)) for bits in found.kept])
        for maps in found.patterns, found.maps:
            maps.update({name: values[order] for name, values in maps.items()})
        for name, model in found.models.items():
            found.models[name] = replace(
                model, weights=model.weights[order], if_missing=model.if_missing[order]
            )
        for table in found.tables.values():
            if "feature" in table:
                table["feature"] = np.argsort(order)[table["feature"].to_numpy(int)]
