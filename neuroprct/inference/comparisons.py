"""Whether two pipelines differ on the same rows."""

import math
from typing import Any

import numpy as np


def mcnemar_p(only_a: int, only_b: int) -> float:
    """McNemar's chi-squared test with continuity correction, from the rows that only one got right."""
    if only_a + only_b == 0:
        return 1.0
    return math.erfc(abs(abs(only_a - only_b) - 1) / math.sqrt(2 * (only_a + only_b)))


def sign_flip_p(leads: np.ndarray) -> float:
    """The exact two-sided p of the sum of whole numbers whose signs are each a coin toss."""
    chances = np.ones(1)
    for size in np.abs(leads[leads != 0]):
        gap = np.zeros(size)
        chances = (np.concatenate([chances, gap]) + np.concatenate([gap, chances])) / 2
    totals = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return min(1.0, float(chances[np.abs(totals) >= abs(leads.sum())].sum()))


def compare(right_a: np.ndarray, right_b: np.ndarray, units: np.ndarray) -> dict[str, Any]:
    """McNemar's test assumes independent rows. Where units have several, whole units flip sign instead."""
    only_a, only_b = int((right_a & ~right_b).sum()), int((right_b & ~right_a).sum())
    if np.bincount(units).max() == 1:
        test, p_value = "mcnemar", mcnemar_p(only_a, only_b)
    else:
        test, p_value = (
            "sign-flip",
            sign_flip_p(np.bincount(units, right_a.astype(int) - right_b).astype(int)),
        )
    return {"only_a_right": only_a, "only_b_right": only_b, "test": test, "p_value": p_value}
