"""Class-balanced subsets of the training rows.

With many features, the smaller class's mean is the noisier, so new rows look closer to the larger class
whatever the priors or weights. Equal classes remove that bias, and averaging over subsets uses every row.
"""

import numpy as np

from neuroprct.core.cohort import Cohort
from neuroprct.core.run import Run

TOLERATED_RATIO = 1.2


def subsets_needed(cohort: Cohort, pool: np.ndarray) -> int:
    """0 for classes that are about equal; else 3, or up to 10 where 3 would leave rows unused.

    Each pool is judged for itself: sites can be lopsided in a cohort that is not.
    """
    smaller, larger = np.sort(np.bincount(cohort.y[pool], minlength=2))
    if larger <= max(TOLERATED_RATIO * smaller, smaller + 1):
        return 0
    return int(np.clip(np.ceil(larger / smaller), 3, 10))


def balanced_subsets(cohort: Cohort, pool: np.ndarray, count: int, run: Run) -> list[np.ndarray]:
    """`count` masks of the cohort's rows: all of the pool's smaller class, and as much of the larger.

    Whole units of the larger class are left out first; units with both labels are thinned only if needed.
    """
    counts = cohort.count_classes(pool)
    larger = int(counts[:, 1].sum() > counts[:, 0].sum())
    wanted, mixed = counts[:, 1 - larger].sum(), counts.min(axis=1) > 0
    quota = wanted - counts[mixed, larger].sum()
    in_pool, random = cohort.mask(pool), run.stream("balance")
    smaller_rows = in_pool & (cohort.y != larger)
    mixed_rows = in_pool & (cohort.y == larger) & mixed[cohort.units]

    if quota >= 0:
        deck = random.permutation(np.flatnonzero((counts[:, larger] > 0) & ~mixed))
        subsets = []
        for index in range(count):
            dealt = np.roll(deck, -(index * len(deck) // count))
            sizes = counts[dealt, larger]
            taken = dealt[np.cumsum(sizes) - sizes / 2 <= quota]
            subsets.append(smaller_rows | mixed_rows | (in_pool & np.isin(cohort.units, taken)))
        return subsets

    # Spread each unit's rows evenly round a circle, and take an arc: every unit gives the same share.
    rows = cohort.row_order[mixed_rows[cohort.row_order]]
    rows = rows[np.lexsort((random.random(len(rows)), cohort.units[rows]))]
    units = cohort.units[rows]
    turn = (np.arange(len(rows)) - np.searchsorted(units, units)) / counts[units, larger]
    turn += random.random(len(counts))[units]
    arcs = (np.argsort((turn + index / count) % 1, kind="stable")[:wanted] for index in range(count))
    return [smaller_rows | cohort.mask(rows[arc]) for arc in arcs]
