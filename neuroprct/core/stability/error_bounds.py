"""Bounds on the expected number of falsely selected features in stability selection.

`plain` is Meinshausen and Buhlmann's (2010). `unimodal` and `r_concave` are Shah and Samworth's (2013)
for complementary pairs, named after what they assume of the selection counts of irrelevant features.
"""

from bisect import bisect_left
from functools import lru_cache

import numpy as np

from neuroprct.core.stability.votes import votes_needed


def error_bounds(n_features: int, q: float, prob: float, n_pairs: int) -> dict[str, float | None]:
    """For `q` features selected per half-sample on average. A bound is None where it does not apply."""
    q = float(q)
    theta = q / n_features
    bounds: dict[str, float | None] = dict.fromkeys(("plain", "unimodal", "r_concave"))
    if q <= 0 or prob <= theta:
        return bounds
    if prob > 0.5:
        bounds["plain"] = q * theta / (2 * prob - 1)
    slack = 1 / (2 * n_pairs)
    if theta <= 3**-0.5 and prob > max(0.5 + slack, min(0.5 + theta**2, 0.5 + slack + 0.75 * theta**2)):
        factor = (
            1 / (2 * (2 * prob - 1 - slack)) if prob <= 0.75 else 4 * (1 - prob + slack) / (1 + 2 * slack)
        )
        bounds["unimodal"] = q * theta * factor
    in_both = _largest_tail(theta**2, 2 * prob - 1, n_pairs, 2) if prob > 0.5 else 1
    bounds["r_concave"] = n_features * min(in_both, _largest_tail(theta, prob, 2 * n_pairs, 4))
    return bounds


def reported_bounds(
    n_features: int, q: float, prob: float, n_pairs: int, n_selected: int, n_subsets: int
) -> dict[str, float | None]:
    """`error_bounds` for what any of `n_subsets` selections keeps, with the figures that they rest on."""
    # A union has at most as many false selections as its parts have together.
    bounds = error_bounds(n_features, q, prob, n_pairs)
    summed = {name: bound and n_subsets * bound for name, bound in bounds.items()}
    return {"q": float(q), "prob": prob, "n_selected": n_selected, **summed}


def least_prob(n_features: int, q: float, n_pairs: int, false_selections: float, ceiling: float) -> float:
    """The lowest threshold, up to `ceiling`, whose r-concave bound is at most `false_selections`."""
    # Rounding q up by a few per cent errs on the safe side, and lets folds share the search.
    rounded = 1.04 ** np.ceil(np.log(max(q, 0.01)) / np.log(1.04))
    return _least_prob(n_features, float(rounded), n_pairs, false_selections, ceiling)


@lru_cache(1024)
def _least_prob(n_features: int, q: float, n_pairs: int, false_selections: float, ceiling: float) -> float:
    def holds(prob: float) -> bool:
        bound = error_bounds(n_features, q, prob, n_pairs)["r_concave"]
        return bound is not None and bound <= false_selections

    probs = [percent / 100 for percent in range(1, round(100 * ceiling) + 1)]
    return probs[bisect_left(probs, True, hi=len(probs) - 1, key=holds)]


def _largest_tail(mean: float, threshold: float, n: int, power: int) -> float:
    """The largest P(X >= threshold) of a (-1/power)-concave X on 0, 1/n, .., 1 with at most that mean.

    The extreme distributions have mass proportional to (a + i)^-power on 0..k, and a remainder at k + 1.
    """
    mean, least = mean * n, int(votes_needed(threshold, np.array(n)))
    first = int(np.ceil(2 * mean)) + 1
    if least <= first or first >= n:
        return 1.0
    ends = np.unique(np.linspace(max(first, least - 1), n, 200).round())[:, None]
    steps = np.arange(n + 1.0)

    def masses(a: np.ndarray, last: np.ndarray) -> np.ndarray:
        squared = 1 / (a + steps) ** 2
        return (squared if power == 2 else squared * squared) * (steps <= last)

    def offset_with_the_mean(last: np.ndarray) -> np.ndarray:
        low, high = np.full(last.shape, -20.0), np.full(last.shape, 20.0)
        for _ in range(36):
            middle = (low + high) / 2
            above = (masses(np.exp(middle), last) @ (steps - mean) > 0)[:, None]
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return np.exp(low)

    ends = ends[ends[:, 0] < n]
    widest, narrowest = offset_with_the_mean(ends), offset_with_the_mean(ends + 1)
    largest = 0.0
    for share in np.linspace(0, 1, 9):
        mass = masses(narrowest + share * (widest - narrowest), ends)
        below = (
            (ends[:, 0] + 1 - mean) * mass[:, :least].sum(axis=1) / (mass * (ends + 1 - steps)).sum(axis=1)
        )
        largest = max(largest, float(1 - below.min()))
    return largest
