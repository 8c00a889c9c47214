"""Z-scoring within runs or sessions."""

import numpy as np

from neuroprct.core.errors import InputError
from neuroprct.core.run import Run
from neuroprct.inputs.listing import listed
from neuroprct.inputs.storage import allocate

_BLOCK_CELLS = 2**21


def rows_needed(keep: np.ndarray, keys: np.ndarray | None) -> np.ndarray:
    """The kept rows, and all others that are z-scored along with them."""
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
    """The kept rows, each z-scored among all rows with its key. NaN stays; constant features become 0."""
    scores = allocate((int(keep.sum()), matrix.shape[1]), np.float32)
    destination = np.cumsum(keep) - 1

    def score(block: tuple[np.ndarray, slice]) -> None:
        rows, columns = block
        values = matrix[rows, columns].astype(np.float64)
        known = ~np.isnan(values)
        count = np.maximum(1, known.sum(axis=0))
        values -= np.fmin.reduce(values, axis=0)  # makes a constant feature exactly zero
        values -= values.sum(axis=0, where=known) / count
        spread = np.sqrt(np.square(values).sum(axis=0, where=known) / count)
        scores[destination[rows[keep[rows]]], columns] = values[keep[rows]] / np.where(spread, spread, 1)

    blocks = []
    for key in np.unique(keys[keep]):
        rows = np.flatnonzero(keys == key)
        width = max(1, _BLOCK_CELLS // len(rows))
        blocks += [(rows, slice(start, start + width)) for start in range(0, matrix.shape[1], width)]
    run.named("Standardising").each(score, blocks)
    return scores
