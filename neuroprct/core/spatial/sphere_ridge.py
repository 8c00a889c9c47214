"""The searchlight's ridge regressions, solved many spheres at a time."""

import numpy as np

from neuroprct.core.spatial.spheres import Spheres

STACK_CELLS = 2**20
"""The most cells in the stacked problems of the spheres that are solved together."""


def predict_spheres(z: np.ndarray, y: np.ndarray, spheres: Spheres, alpha: float) -> np.ndarray:
    """On each sphere's features X, minimise |y - mean(y) - X w|^2 + penalty |w|^2.

    Parameters
    ----------
    z : (features, training rows and then test rows) z-scores.
    y : (training rows,) the number to predict.
    spheres : their members are rows of `z`.
    alpha : the penalty, as a multiple of the mean diagonal of X X'.

    Returns
    -------
    predictions : (spheres, test rows)
    """
    # To stack the spheres, the smaller ones are filled up with a feature of zeros, which gets no weight.
    width = spheres.sizes.max()
    members = np.full((len(spheres.sizes), width), -1)
    members[np.arange(width) < spheres.sizes[:, None]] = spheres.members

    n_at_a_time = max(1, STACK_CELLS // (width * z.shape[1]))
    stacks = [members[start : start + n_at_a_time] for start in range(0, len(members), n_at_a_time)]
    return y.mean() + np.vstack([_predict_stack(z, y - y.mean(), stack, alpha) for stack in stacks])


def _predict_stack(z: np.ndarray, centred: np.ndarray, members: np.ndarray, alpha: float) -> np.ndarray:
    """(spheres, test rows) predictions of the `centred` target. In `members`, -1 is the filler."""
    features, places = np.unique(members, return_inverse=True)
    values = np.where(features[:, None] >= 0, z[features], 0)
    train, test = np.hsplit(values, [len(centred)])

    # The two forms give the same weights. The smaller system is solved.
    if members.shape[1] <= len(centred):
        # w = (X'X + penalty I)^-1 X'y. The spheres overlap, so each X'X is cut from that of all features.
        squares = (train @ train.T)[places[:, :, None], places[:, None, :]]
        weights = _solve(squares, (train @ centred)[places][:, :, None], alpha / len(centred))
    else:
        # w = X' (X X' + penalty I)^-1 y
        stacked = train[places]
        weights = stacked @ _solve(stacked.mT @ stacked, centred[None, :, None], alpha / len(centred))
    return (weights.mT @ test[places])[:, 0]


def _solve(squares: np.ndarray, right_sides: np.ndarray, share: float) -> np.ndarray:
    """Solve a stack of systems, each with a `share` of its trace added to its diagonal, in place."""
    diagonals = np.einsum("sii->si", squares)
    penalties = share * diagonals.sum(axis=1, keepdims=True)
    # Where no feature varies, any penalty gives weights of 0.
    diagonals += np.where(penalties > 0, penalties, 1)
    return np.linalg.solve(squares, right_sides)
