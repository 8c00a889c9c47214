"""Removing the differences between sites, as each fold's training rows dictate.

The sites' means are a confound like any other, and need nothing here. Two things do, since they change
the matrix itself: ComBat, and centring a site that a fold leaves out whole.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroprct.core.adjust.combat import CombatModel
from neuroprct.core.adjust.combat_fitting import fit_combat, with_new_sites
from neuroprct.core.adjust.harmonised import MendedMatrix, after_combat, centred_on
from neuroprct.core.cohort import Cohort
from neuroprct.core.design import Design
from neuroprct.core.folds import Fold
from neuroprct.core.limits import FEWEST_UNITS_TO_CENTRE
from neuroprct.core.run import Run
from neuroprct.core.stability import shared_votes
from neuroprct.estimators.base import Classifier, Method
from neuroprct.estimators.step import Setting
from neuroprct.validation.loop import cross_validate
from neuroprct.validation.outcome import Outcome

CACHED_BYTES = 2**27
"""ComBat's fits are kept for the other methods and the permutations, up to about this size."""


def cross_validate_harmonised(
    cohort: Cohort,
    method: Method,
    classifiers: Sequence[Classifier],
    folds: Sequence[Fold],
    run: Run,
    *,
    grid: Sequence[Setting] = ({},),
    balance: bool = False,
) -> list[list[Outcome]]:
    """`cross_validate`, where each fold that needs it gets a cohort of its own from `cohort_of_fold`.

    Returns
    -------
    list of list of Outcome
        By setting, and then by fold.
    """

    def validate(subject: Cohort, numbers: list[int], step: Run) -> list[list[Outcome]]:
        chosen = [folds[number] for number in numbers]
        return list(cross_validate(subject, method, classifiers, chosen, step, grid=grid, balance=balance))

    def validate_alone(number: int, step: Run) -> list[list[Outcome]]:
        # The cohort is made here, so that only the folds at work hold a matrix.
        return validate(cohort_of_fold(cohort, folds[number]), [number], step)

    needs = [_needs_own_cohort(cohort.design, fold) for fold in folds]
    apart = [number for number, need in enumerate(needs) if need]
    together = [number for number, need in enumerate(needs) if not need]
    if not apart:
        return validate(cohort, together, run)

    sharing, not_sharing = run.split(len(together), len(apart))
    parts = [validate(cohort, together, sharing)] if together else []
    parts += not_sharing.steps(validate_alone, apart)
    places = np.argsort(together + apart)
    by_setting = [[outcome for part in parts for outcome in part[setting]] for setting in range(len(grid))]
    return [[outcomes[place] for place in places] for outcomes in by_setting]


def harmonised(cohort: Cohort) -> Cohort:
    """The whole cohort as the final model sees it, for effect sizes, patterns and the voxelwise test.

    That is the cohort itself unless ComBat is used, since the sites' means go with the confounds.
    """
    return cohort_of_fold(cohort, Fold.whole(cohort))


def final_combat(cohort: Cohort) -> CombatModel | None:
    """ComBat as it was fitted for the final model, on every row. None where it is not used."""
    return _combat(cohort, np.arange(cohort.n_rows)) if cohort.design.harmonization == "combat" else None


def cohort_of_fold(cohort: Cohort, fold: Fold) -> Cohort:
    """The cohort, harmonised by a fold's training rows.

    A site that has no training rows is estimated from its test rows, without their labels. That changes
    only those rows.

    Parameters
    ----------
    cohort : Cohort
    fold : Fold

    Returns
    -------
    Cohort
        Its design asks for no further harmonization of the matrix.
    """
    design = cohort.design
    if not _needs_own_cohort(design, fold):
        return cohort
    assert design.sites is not None
    left_out = _sites_to_centre(design, fold)
    confounds = design.confounds
    if design.harmonization == "combat":
        covariates = None if confounds is None else confounds.values
        model = _combat(cohort, fold.train)
        if left_out:
            model = with_new_sites(model, cohort.matrix, np.concatenate(left_out), design.sites, covariates)
        matrix = after_combat(cohort.matrix, model, design.sites, covariates)
    else:
        # With the confounds shifted too, the site's mean residual becomes that of the training rows.
        assert confounds is not None
        confounds = replace(confounds, values=centred_on(confounds.values, left_out, fold.train))
        matrix = MendedMatrix(cohort.matrix, lambda values, _: centred_on(values, left_out, fold.train))
    design = replace(design, confounds=confounds, harmonization=None)
    own = replace(cohort, matrix=matrix.stored_if_small(), design=design, cache={})
    shared_votes.inherit(own, cohort, name=(fold.train.tobytes(), fold.test.tobytes()))
    return own


def left_out_sites(design: Design, folds: Sequence[Fold]) -> dict[str, list[str]]:
    """The names of the sites that some fold leaves out whole: those "centred", and those "too_small"."""
    found: dict[str, set[str]] = {"centred": set(), "too_small": set()}
    for fold in folds:
        for name, rows in _unseen_sites(design, fold).items():
            found["centred" if _is_large_enough(design, rows) else "too_small"].add(name)
    return {kind: sorted(names) for kind, names in found.items()}


def _needs_own_cohort(design: Design, fold: Fold) -> bool:
    return design.harmonization == "combat" or bool(_sites_to_centre(design, fold))


def _sites_to_centre(design: Design, fold: Fold) -> list[np.ndarray]:
    return [rows for rows in _unseen_sites(design, fold).values() if _is_large_enough(design, rows)]


def _unseen_sites(design: Design, fold: Fold) -> dict[str, np.ndarray]:
    """The test rows of each site that has no training row. Nothing where sites are not removed."""
    if design.harmonization is None or design.sites is None:
        return {}
    tested = design.sites[fold.test]
    unseen = set(tested.tolist()) - set(design.sites[fold.train].tolist())
    return {str(name): fold.test[tested == name] for name in sorted(unseen)}


def _is_large_enough(design: Design, rows: np.ndarray) -> bool:
    return len(np.unique(design.units[rows])) >= FEWEST_UNITS_TO_CENTRE


def _combat(cohort: Cohort, train: np.ndarray) -> CombatModel:
    """ComBat on some rows, keeping the confounds. It ignores the target, so permutations can share it."""
    design = cohort.design
    assert design.sites is not None
    key = ("combat", np.packbits(design.mask(train)).tobytes())
    if key in cohort.cache:
        return cohort.cache[key]
    covariates = None if design.confounds is None else design.confounds.values
    model = fit_combat(cohort.matrix, design.in_order(train), design.sites, covariates)
    if len(train) == cohort.n_rows or len(cohort.cache) * model.nbytes < CACHED_BYTES:
        cohort.cache[key] = model
    return model
