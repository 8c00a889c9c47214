"""When a sequential permutation test has seen enough.

A result that ten shuffles have equalled cannot reach p <= 0.05 within 199, so stopping there adds no false
alarm. A null cohort usually stops after 20 to 80 permutations.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from neuroprct.inference.significance import p_values, standardised_maximum_p_values

if TYPE_CHECKING:  # reports read the constants below, and must not load the compiled kernels
    from neuroprct.inference.permutations import Statistics

LOOKS = tuple(range(19, 200, 10))
"""The numbers of permutations after which the test may stop. They are fixed, whatever the threads."""
ENOUGH_EQUALLED = 10
CONVINCING = 99
"""A best score that none of this many shuffles has equalled has p = 0.01, which is enough."""


def is_settled(observed: Statistics, nulls: Sequence[Statistics], in_family: np.ndarray) -> bool:
    """Whether to stop after these permutations.

    Parameters
    ----------
    observed : Statistics
    nulls : sequence of Statistics
    in_family : ndarray of bool, of shape (n_pipelines,)
        False for the confounds' baseline, which has no say.
    """

    def times_equalled(p: float) -> int:
        return round(p * (1 + len(nulls))) - 1

    null_scores = np.array([null["scores"] for null in nulls])
    corrected = standardised_maximum_p_values(np.array(observed["scores"]), null_scores, in_family)
    best_equalled = times_equalled(corrected[in_family].min())
    if len(nulls) == CONVINCING and best_equalled == 0:
        return True
    maps_equalled = [
        times_equalled(float(p_values(np.array(size), np.array([null["maxima"][name] for null in nulls]))))
        for name, size in observed["maxima"].items()
    ]
    return min([best_equalled, *maps_equalled]) >= ENOUGH_EQUALLED
