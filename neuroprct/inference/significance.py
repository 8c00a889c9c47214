"""The p-values of pipelines, clusters and features, from finished permutations.

To correct for a family of tests, each statistic is held against the largest of its family in each
permutation. If no member has an effect, the chance that any p falls under alpha is then at most alpha
(Nichols and Holmes, 2002, Human Brain Mapping 15:1).

Saved results use this module as they open, so it must not import the compiled kernels.
"""

import numpy as np
import pandas as pd

from neuroprct.validation.baseline import BASELINE

ALPHA = 0.05
"""A p-value at or under this level is called significant."""


def least_p(n_permutations: int) -> float:
    """The true labels count as one more permutation, so no p-value can be smaller than this."""
    return 1 / (1 + n_permutations)


def p_values(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """(1 + null values at least as large) / (1 + N). A tie that rounding has split still counts."""
    observed = np.nan_to_num(observed)
    smaller = np.searchsorted(np.sort(null), observed - 1e-6 * np.abs(observed))
    return (1 + len(null) - smaller) / (1 + len(null))


def standardised_maximum_p_values(
    scores: np.ndarray, null_scores: np.ndarray, in_family: np.ndarray
) -> np.ndarray:
    """Hold each pipeline's score against the best pipeline's in each permutation.

    Scores are first standardised by each pipeline's own mean and SD. Otherwise the noisiest pipeline would
    set the bar for all. The observed score counts in both, so that it is treated like any permuted one.

    Parameters
    ----------
    scores : ndarray of shape (n_pipelines,)
    null_scores : ndarray of shape (n_permutations, n_pipelines)
    in_family : ndarray of bool, of shape (n_pipelines,)

    Returns
    -------
    ndarray of shape (n_pipelines,)
        NaN outside the family.
    """
    every = np.vstack([scores, null_scores])
    spread = every.std(axis=0)
    # A pipeline whose score never changes stands at 0.
    z = (every - every.mean(axis=0)) / np.where(spread > 1e-12, spread, np.inf)
    best_z = z[1:, in_family].max(axis=1)
    return np.where(in_family, p_values(z[0], best_z), np.nan)


def raw_maximum_p_values(performance: pd.DataFrame, permutations: pd.DataFrame, score: str) -> np.ndarray:
    """Hold each pipeline's score against the best pipeline's in each permutation.

    Folders in format 1 get their `p_corrected` from this as they are read, so its values must not change.

    Parameters
    ----------
    performance : DataFrame
        A row for each pipeline, with the columns "method" and `score`.
    permutations : DataFrame
        A row for each permutation and pipeline, with the columns "permutation", "method" and `score`.
    score : str
        The column to test.

    Returns
    -------
    ndarray of shape (n_pipelines,)
        NaN for the confounds' baseline, which is no member of the family.
    """
    family = permutations[permutations["method"] != BASELINE]
    best_scores = family.groupby("permutation")[score].max()
    corrected = p_values(performance[score].to_numpy(), best_scores.to_numpy())
    return np.where(performance["method"] == BASELINE, np.nan, corrected)


def cluster_p_values(sizes: np.ndarray, largest_sizes: np.ndarray) -> np.ndarray:
    """Test the sizes of one method's clusters.

    Parameters
    ----------
    sizes : ndarray of shape (n_clusters,)
        The number of features in each cluster.
    largest_sizes : ndarray of shape (n_permutations,)
        That of the method's largest cluster in each permutation.

    Returns
    -------
    ndarray of shape (n_clusters,)
    """
    return p_values(sizes, largest_sizes)


def feature_p_values(effect: np.ndarray, largest_effects: np.ndarray) -> np.ndarray:
    """Test each feature's effect size, in both directions.

    Parameters
    ----------
    effect : ndarray of shape (n_features,)
        Signed effect sizes.
    largest_effects : ndarray of shape (n_permutations,)
        The largest absolute effect size of any feature in each permutation.

    Returns
    -------
    ndarray of shape (n_features,)
    """
    return p_values(np.abs(effect), largest_effects)
