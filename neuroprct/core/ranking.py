"""The best few of some scores."""

import numpy as np


def highest(scores: np.ndarray, count: int) -> np.ndarray:
    """True at the `count` highest scores. Ties go to the lower index."""
    if count >= len(scores):
        return np.ones(len(scores), bool)
    least = np.partition(scores, -count)[-count]
    kept = scores > least
    kept[np.flatnonzero(scores == least)[: count - np.count_nonzero(kept)]] = True
    return kept
