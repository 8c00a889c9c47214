"""Adding p-values to the results of an analysis."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from neuroprct import __version__
from neuroprct.core.cohort import Cohort
from neuroprct.core.design.exchangeability import Exchangeability
from neuroprct.core.run import Run, single_threaded_blas
from neuroprct.inference.checkpoint import repeat
from neuroprct.inference.permutations import Permutations, Statistics, statistics
from neuroprct.inference.sequential import LOOKS, is_settled
from neuroprct.inference.significance import p_values, standardised_maximum_p_values
from neuroprct.inference.voxelwise import PERMUTATIONS, voxelwise
from neuroprct.inputs.study import Study
from neuroprct.plan import Plan
from neuroprct.results.results import Results
from neuroprct.results.voxelwise import VoxelwiseResult
from neuroprct.validation.baseline import BASELINE
from neuroprct.validation.cross_validation import CrossValidation
from neuroprct.validation.schemes import Scheme
from neuroprct.validation.sites import harmonised


def with_tests(
    results: Results,
    study: Study,
    cohort: Cohort,
    validations: Mapping[str, CrossValidation],
    scheme: Scheme,
    exchangeability: Exchangeability,
    plan: Plan,
    run: Run,
) -> Results:
    """Test the scores and the maps by permutation.

    Parameters
    ----------
    results : Results
        Untested. They are left as they are.
    study, cohort, validations, scheme
        What the results were made from.
    exchangeability : Exchangeability
    plan : Plan
    run : Run

    Returns
    -------
    Results
        With p-values, which are NaN if the design allows no test.
    """
    if exchangeability.obstacle is not None:
        return replace(
            results,
            performance=results.performance.assign(p_value=np.nan, p_corrected=np.nan),
            voxelwise=voxelwise_result(study, cohort, exchangeability, run, permutations=0),
        )

    without_confounds = replace(
        cohort.design, confounds=None, sites=scheme.sites, harmonization=None, blocks=None
    )
    permutations = Permutations(
        methods={name: (validation.cohort, validation.pipelines) for name, validation in validations.items()},
        scheme=scheme,
        balance=plan.balance,
        exchangeability=exchangeability,
        ordinary=Exchangeability.of(without_confounds, run),
    )
    observed = statistics(validations, run.silent())
    in_family = (results.performance["method"] != BASELINE).to_numpy()
    sequential = plan.permutations == "auto"
    with single_threaded_blas():
        nulls = repeat(
            permutations.measure,
            LOOKS if sequential else [int(plan.permutations)],
            run.named("Permutations"),
            plan.checkpoint,
            _identity(results, validations, exchangeability),
            is_settled=partial(is_settled, observed, in_family=in_family),
        )
    how = {
        "permutations": len(nulls),
        "sequential": sequential,
        "shuffles": exchangeability.describe(),
        "maximum": "standardised score",
    }
    return replace(
        _with_p_values(results, observed, nulls, in_family),
        settings=results.settings | how,
        voxelwise=voxelwise_result(
            study, cohort, exchangeability, run, permutations=max(PERMUTATIONS, len(nulls))
        ),
    )


def voxelwise_result(
    study: Study,
    cohort: Cohort,
    exchangeability: Exchangeability,
    run: Run,
    *,
    permutations: int,
    tfce: bool = True,
) -> VoxelwiseResult:
    """The voxelwise test of a study, with its features in the order in which they were given.

    Parameters
    ----------
    study, cohort, exchangeability, run
        As for `with_tests`.
    permutations, tfce
        As for `inference.voxelwise.voxelwise`.

    Returns
    -------
    VoxelwiseResult
    """
    step = run.named("Voxelwise test")
    found = voxelwise(harmonised(cohort), exchangeability, step, permutations=permutations, tfce=tfce)
    result = VoxelwiseResult.of(found, study.dataset.space, study.record.labels)
    order = study.dataset.column_order
    return result if order is None else result.reordered(order)


def _with_p_values(
    results: Results, observed: Statistics, nulls: list[Statistics], in_family: np.ndarray
) -> Results:
    scores = np.array(observed["scores"])
    null_scores = np.array([null["scores"] for null in nulls])
    performance = results.performance.assign(
        p_value=[p_values(score, own_nulls) for score, own_nulls in zip(scores, null_scores.T, strict=True)],
        p_corrected=standardised_maximum_p_values(scores, null_scores, in_family),
    )

    table = pd.concat([performance[["method", "classifier"]]] * len(nulls), ignore_index=True)
    table.insert(0, "permutation", np.repeat(np.arange(len(nulls)), len(performance)))
    table[results.main_score.name] = null_scores.ravel()

    methods = dict(results.methods)
    for name in observed["maxima"]:
        methods[name] = replace(
            methods[name], null_maxima=np.array([null["maxima"][name] for null in nulls], float)
        )
    return replace(
        results, performance=performance, tables=results.tables | {"permutations": table}, methods=methods
    )


def _identity(
    results: Results, validations: Mapping[str, CrossValidation], exchangeability: Exchangeability
) -> str:
    """Text that changes with the data, through the effects and decisions, and with any setting."""
    settings = [results.settings, [method.settings for method in results.methods.values()]]
    grids = [
        [part.grid for part in (validation.pipelines.method, *validation.pipelines.classifiers.values())]
        for validation in validations.values()
    ]
    digest = hashlib.sha256(repr([__version__, list(results.methods), settings, grids]).encode())
    digest.update(results.effect.tobytes())
    digest.update(results.predictions.to_csv().encode())
    digest.update(exchangeability.draw(np.random.default_rng(0)).values.tobytes())
    return digest.hexdigest()
