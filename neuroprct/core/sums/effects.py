"""Effect sizes of every feature on the whole cohort. They describe; no fold ever sees them."""

import numpy as np
from scipy import sparse

from neuroprct.core.adjust.adjustment import adjusted_rows
from neuroprct.core.cohort import Cohort, Columns
from neuroprct.core.design import MANY_CLASSES, NUMBER, TWO_CLASSES
from neuroprct.core.diagonal_lda import VARIANCE_FLOOR, lda_weights
from neuroprct.core.folds import Fold
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run


def cohens_d(cohort: Cohort, run: Run, columns: np.ndarray | None = None) -> np.ndarray:
    """The difference of class means over the pooled SD, after confounds. Finite even if that SD is 0."""
    sets = RowSets.training(cohort, [Fold.whole(cohort)])

    def measure(block: tuple[slice, Columns]) -> np.ndarray:
        moments = sets.moments(block[1])
        return np.copysign(
            np.sqrt(lda_weights(sets.counts, moments) * moments.difference), moments.difference
        )[0]

    return np.concatenate([np.empty(0), *run.map(measure, sets.blocks(columns, copies_rows=False))])


def effect_sizes(cohort: Cohort, run: Run, columns: np.ndarray | None = None) -> np.ndarray:
    """How strongly each feature goes with the target, after confounds.

    Returns
    -------
    ndarray of shape (n_features,), or of the shape of `columns`
        Cohen's d for two classes, and Pearson's r for a number. For more classes it is Cohen's f, the SD of
        the class means over the SD within classes, which has no sign.
    """
    kind = cohort.design.target.kind
    if kind == TWO_CLASSES:
        return cohens_d(cohort, run, columns)
    sets = RowSets.training(cohort, [Fold.whole(cohort)])

    def measure(block: tuple[slice, Columns]) -> np.ndarray:
        moments = sets.moments(block[1])
        total = sets.total(moments)[0]
        varies = total > 0
        total = np.where(varies, total, 1)
        if kind == NUMBER:
            return moments.difference[0] * np.sqrt(sets.balance[0] / total)
        between = sets.class_sizes[0] @ np.square(sets.class_offsets(moments)[:, 0])
        return varies * np.sqrt(between / np.maximum(total - between, VARIANCE_FLOOR * total))

    return np.concatenate([np.empty(0), *run.map(measure, sets.blocks(columns, copies_rows=False))])


def class_offsets(cohort: Cohort, run: Run) -> np.ndarray | None:
    """(n_classes, n_features) each class's mean less that of all rows, after confounds.

    It gives the direction that Cohen's f lacks, and is None for targets whose effect has a sign.
    """
    if cohort.design.target.kind != MANY_CLASSES:
        return None
    sets = RowSets.training(cohort, [Fold.whole(cohort)])

    def measure(block: tuple[slice, Columns]) -> np.ndarray:
        return sets.class_offsets(sets.moments(block[1]))[:, 0].astype(np.float32)

    return np.hstack(list(run.map(measure, sets.blocks(copies_rows=False))))


def paired_d(cohort: Cohort, run: Run) -> np.ndarray | None:
    """Mean over SD of the differences within units that have both labels; None without three of those."""
    paired = np.flatnonzero(cohort.design.class_counts.all(axis=1))
    if len(paired) < 3 or cohort.design.target.kind != TWO_CLASSES:
        return None
    share = (
        np.where(cohort.design.y, 1, -1)
        / cohort.design.class_counts[cohort.design.units, cohort.design.y.astype(int)]
    )
    contrasts = sparse.csr_array((cohort.design.units == paired[:, None]) * share)
    whole = Fold.whole(cohort)

    def measure(block: tuple[slice, Columns]) -> np.ndarray:
        rows = adjusted_rows(cohort, whole, np.arange(block[0].start, block[0].stop))
        differences = contrasts @ np.subtract(rows, rows[0], dtype=np.float64)
        mean = differences.mean(axis=0)
        spread = np.maximum(differences.std(axis=0, ddof=1), 1e-4 * np.abs(mean))
        return np.divide(mean, spread, out=np.zeros_like(mean), where=spread > 0)

    return np.concatenate(list(run.map(measure, cohort.blocks(width=1024))))
