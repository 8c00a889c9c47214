"""Equal classes in every fold's training rows.

With many features, the smaller class has the noisier mean, so new rows look closer to the larger class
whatever the priors or weights. Leaving out one unit makes its own class the smaller, so the class counts
even tell a classifier the held-out label. Two steps prevent both:

1. A pool of unequal classes is replaced by balanced subsets, whose decisions are averaged.
2. A fold that leaves out one unit also leaves out the units of the other class that are matched with it.

Both are drawn at random from the labels and units alone, and so are drawn again in every permutation.
"""

import numpy as np

from neuroprct.core.design.design import Design
from neuroprct.core.run import Run

MOST_SUBSETS = 10


def subsets_needed(design: Design, pool: np.ndarray) -> int:
    """Count the balanced subsets that replace a pool.

    Parameters
    ----------
    design : Design
    pool : ndarray of shape (n_pool_rows,)
        Row numbers. Each pool is judged for itself: sites can be lopsided in a cohort that is not.

    Returns
    -------
    int
        0 for equal classes. Otherwise enough subsets to use every row, up to `MOST_SUBSETS`.
    """
    smaller, larger = np.sort(np.bincount(design.y[pool], minlength=2))
    ratio = larger / smaller
    if ratio == 1:
        return 0
    # A tested fold can spare a few rows. The final model, and so the maps, must draw on everyone.
    if ratio <= 1.1 and len(pool) < design.n_rows:
        return 1
    if ratio <= 1.2:
        return 2
    return int(np.clip(np.ceil(ratio), 3, MOST_SUBSETS))


def balanced_subsets(design: Design, pool: np.ndarray, count: int, run: Run) -> list[np.ndarray]:
    """Draw subsets with all of the pool's smaller class, and as many rows of the larger.

    Whole units of the larger class are left out first. Units with both labels are thinned only if that
    is not enough.

    Parameters
    ----------
    design : Design
    pool : ndarray of shape (n_pool_rows,)
    count : int
        How many subsets to draw.
    run : Run

    Returns
    -------
    list of ndarray of shape (n_rows,)
        True at each subset's rows.
    """
    counts = design.count_classes(pool)
    larger = int(counts[:, 1].sum() > counts[:, 0].sum())
    n_smaller = counts[:, 1 - larger].sum()
    has_both_labels = counts.min(axis=1) > 0
    random = run.stream("balance")

    in_pool = design.mask(pool)
    smaller_rows = in_pool & (design.y != larger)
    paired_rows = in_pool & (design.y == larger) & has_both_labels[design.units]
    n_missing = n_smaller - paired_rows.sum()
    if n_missing < 0:
        return [smaller_rows | rows for rows in _thinned(design, paired_rows, n_smaller, count, random)]

    candidates = random.permutation(np.flatnonzero((counts[:, larger] > 0) & ~has_both_labels))
    subsets = []
    for number in range(count):
        # Each subset starts further along one shuffled list, so that together they cover it evenly.
        in_turn = np.roll(candidates, -(number * len(candidates) // count))
        sizes = counts[in_turn, larger]
        # A unit is taken if at least half of it fits.
        taken = in_turn[np.cumsum(sizes) - sizes / 2 <= n_missing]
        subsets.append(smaller_rows | paired_rows | (in_pool & np.isin(design.units, taken)))
    return subsets


def _thinned(
    design: Design, among: np.ndarray, size: int, count: int, random: np.random.Generator
) -> list[np.ndarray]:
    """`count` masks of `size` rows from the mask `among`, to which every unit gives the same share."""
    rows = design.row_order[among[design.row_order]]
    rows = rows[np.lexsort((random.random(len(rows)), design.units[rows]))]
    units = design.units[rows]
    # Spread each unit's rows evenly round a circle of length 1. Any arc then has a like share of each.
    rank_in_unit = np.arange(len(rows)) - np.searchsorted(units, units)
    position = rank_in_unit / np.bincount(units)[units]
    position += random.random(design.units.max() + 1)[units]
    masks = []
    for number in range(count):
        along_arc = np.argsort((position + number / count) % 1, kind="stable")
        masks.append(design.mask(rows[along_arc[:size]]))
    return masks


def match_units(design: Design, pool: np.ndarray, run: Run) -> np.ndarray | None:
    """Match the units of a balanced pool at random, so that each matched set has equal classes.

    With one row to a unit, the sets are pairs. Otherwise a unit is matched with those whose rows cancel
    its own most nearly.

    Parameters
    ----------
    design : Design
    pool : ndarray of shape (n_pool_rows,)
    run : Run

    Returns
    -------
    ndarray of shape (n_rows,), or None
        For each row, the lowest-numbered unit of its matched set. None if no unit needs a match.
    """
    counts = design.count_classes(pool)
    surplus = counts[:, 1] - counts[:, 0]
    # Leaving out a unit with about equal classes, such as an fMRI run, costs less than a match would.
    lopsided = np.abs(surplus) > counts.sum(axis=1) / 5
    # Listed class by class, so that only the order of the ids within a class bears on the draw.
    shuffled = run.stream("matching").permutation(np.argsort(surplus, kind="stable"))
    shuffled = shuffled[lopsided[shuffled]]
    if not len(shuffled):
        return None

    unmatched: dict[int, list[int]] = {}  # by surplus
    for unit in shuffled:
        unmatched.setdefault(int(surplus[unit]), []).append(int(unit))

    def take(size: int) -> int:
        unit = unmatched[size].pop()
        if not unmatched[size]:
            del unmatched[size]
        return unit

    # No set may swallow so much of a class that too few sets are left for half-samples.
    most_partners = max(1, np.count_nonzero(counts, axis=0).max() // 4)
    first_unit = np.arange(len(counts))
    while unmatched:
        total = max(unmatched, key=abs)
        members = [take(total)]
        while unmatched and len(members) <= most_partners:
            nearest = min(unmatched, key=lambda size: abs(total + size))
            if abs(total + nearest) >= abs(total):
                break
            members.append(take(nearest))
            total += nearest
        first_unit[members] = min(members)
    return first_unit[design.units]
