"""Z-scoring within runs or sessions."""

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.core.run import Run
from neuroprct.inputs.listing import listed
from neuroprct.inputs.storage import allocate

_BLOCK_CELLS = 2**21


def rows_needed(keep: np.ndarray, keys: np.ndarray | None) -> np.ndarray:
    """Find the rows to read: the kept ones, and all others that are z-scored along with them.

    Parameters
    ----------
    keep : (n,) bool
    keys : (n,) str, or None
        The run or session of each row; None if nothing is z-scored.

    Returns
    -------
    needed : (n,) bool
    """
    if keys is None:
        return keep
    needed = np.isin(keys, keys[keep])
    names, counts = np.unique(keys[needed], return_counts=True)
    if (counts == 1).any():
        raise InputError(
            f"--standardize-within needs several rows to each value, but there is one for "
            f"{listed(names[counts == 1])}. Choose a column such as the run or the session."
        )
    return needed


def standardize(matrix: np.ndarray, keys: np.ndarray, keep: np.ndarray, run: Run) -> np.ndarray:
    """Z-score each feature among the rows that share a key, whether they are kept or not.

    Parameters
    ----------
    matrix : (n, p)
    keys : (n,) str
    keep : (n,) bool
    run : Run

    Returns
    -------
    scores : (n_kept, p) float32
        NaN stays NaN, and a constant feature becomes 0. The standard deviation divides by n, not n - 1.
    """
    scores = allocate((int(keep.sum()), matrix.shape[1]), np.float32)
    destination = np.cumsum(keep) - 1  # where each kept row goes in `scores`

    def score(block: tuple[np.ndarray, slice]) -> None:
        rows, columns = block
        values = matrix[rows, columns].astype(np.float64)
        known = ~np.isnan(values)
        count = np.maximum(1, known.sum(axis=0))
        values -= np.fmin.reduce(values, axis=0)  # makes a constant feature exactly zero
        values -= values.sum(axis=0, where=known) / count
        spread = np.sqrt(np.square(values).sum(axis=0, where=known) / count)
        spread[spread == 0] = 1
        kept = keep[rows]
        scores[destination[rows[kept]], columns] = values[kept] / spread

    blocks = []
    for key in np.unique(keys[keep]):
        rows = np.flatnonzero(keys == key)
        width = max(1, _BLOCK_CELLS // len(rows))
        blocks += [(rows, slice(start, start + width)) for start in range(0, matrix.shape[1], width)]
    run.named("Standardising").each(score, blocks)
    return scores
