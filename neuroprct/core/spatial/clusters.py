"""Connected clusters of selected features."""

import numpy as np


def label_clusters(selected: np.ndarray, effect: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Number the clusters from 1; features outside `selected` get 0.

    Two features join when they share a face on `grid` (features x axes) and their effects share a sign.
    """
    from scipy import ndimage  # tables have no use for it

    labels = np.zeros(len(selected), np.int32)
    for side in (selected & (effect >= 0), selected & (effect < 0)):
        if side.any():
            cells = grid[side] - grid[side].min(axis=0)
            box = np.zeros(cells.max(axis=0) + 1, bool)
            box[tuple(cells.T)] = True
            labels[side] = ndimage.label(box)[0][tuple(cells.T)] + labels.max()
    return labels
