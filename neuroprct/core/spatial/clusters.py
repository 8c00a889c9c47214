"""Connected clusters of selected features."""

import numpy as np

from neuroprct.core.spatial.places import Places


def label_clusters(features: np.ndarray, effect: np.ndarray, layout: Places) -> np.ndarray:
    """Group features into clusters. Two join when they are neighbours and their effects share a sign.

    Parameters
    ----------
    features : (k,) int
        The indices of the selected features.
    effect : (k,) float
        The effect of each. Zero counts as positive.
    layout : Places

    Returns
    -------
    labels : (k,) int
        The cluster of each feature, numbered from 0 without gaps.
    """
    labels = np.zeros(len(features), np.int32)
    negative = effect < 0
    n_clusters = 0
    for same_sign in (~negative, negative):
        if same_sign.any():
            labels[same_sign] = n_clusters + layout.components(features[same_sign])
            n_clusters = labels.max() + 1
    return labels
