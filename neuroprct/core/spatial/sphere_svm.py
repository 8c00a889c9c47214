"""The searchlight's SVMs, each started from its neighbour's."""

import numpy as np

from neuroprct.core.compiled import summing_kernel
from neuroprct.core.svm.solver import TOLERANCE, best_intercept, optimise


@summing_kernel
def decide_spheres(
    z: np.ndarray, costs: np.ndarray, starts: np.ndarray, members: np.ndarray, decisions: np.ndarray
) -> None:
    """On each sphere's features, minimise |w|^2 / 2 + sum of cost_i * max(0, 1 - y_i (w.x_i + b)).

    The problem is solved in its dual, where w = sum of beta_i x_i. The Gram matrix of the training rows is
    a sum of one term x x' for each feature, and neighbouring spheres share most features. So each sphere
    corrects the last one's matrix, and starts from its beta.

    Parameters
    ----------
    z : (features, training rows and then test rows) z-scores.
    costs : (training rows,) signed by class.
    starts, members : sphere s has the features members[starts[s] : starts[s + 1]].
    decisions : (spheres, test rows) receives w.x + b.
    """
    n_train = len(costs)
    n_test = decisions.shape[1]
    gram = np.zeros((n_train, n_train))
    gram_change = np.empty((n_train, n_train))
    beta = np.zeros(n_train)
    outputs = np.zeros(n_train)  # gram @ beta
    sign_by_feature = np.zeros(len(z))
    changed = np.empty(2 * len(z), np.int64)
    changed_signs = np.empty(2 * len(z))
    weights = np.empty(len(z))

    for sphere in range(len(starts) - 1):
        previous_start = starts[max(sphere - 1, 0)]
        start = starts[sphere]
        stop = starts[sphere + 1]

        # A feature gets -1 for being in the last sphere and +1 for being in this one, so shared ones cancel.
        for k in range(previous_start, stop):
            sign_by_feature[members[k]] += 1.0 if k >= start else -1.0
        n_changed = 0
        for k in range(previous_start, stop):
            changed[n_changed] = members[k]
            changed_signs[n_changed] = sign_by_feature[members[k]]
            n_changed += sign_by_feature[members[k]] != 0
            sign_by_feature[members[k]] = 0.0

        # The Gram matrix changes by the sum of sign * x x' over the features that came or went.
        plain = np.empty((n_changed, n_train))
        signed = np.empty((n_changed, n_train))
        for k in range(n_changed):
            feature = changed[k]
            sign = changed_signs[k]
            for i in range(n_train):
                value = z[feature, i]
                plain[k, i] = value
                signed[k, i] = sign * value
        if n_changed:
            np.dot(plain.T, signed, gram_change)
        for i in range(n_train):
            output_change = 0.0
            for j in range(n_train if n_changed else 0):
                gram[i, j] += gram_change[i, j]
                output_change += gram_change[i, j] * beta[j]
            outputs[i] += output_change

        patience = 0.1 if sphere else 4.0  # only the first sphere starts far from its optimum
        optimise(gram, costs, beta, outputs, TOLERANCE, patience)

        for k in range(start, stop):
            feature = members[k]
            weight = 0.0
            for i in range(n_train):
                weight += z[feature, i] * beta[i]
            weights[k - start] = weight
        intercept = best_intercept(outputs, costs)
        for i in range(n_test):
            decisions[sphere, i] = intercept
        for k in range(start, stop):
            feature = members[k]
            weight = weights[k - start]
            for i in range(n_test):
                decisions[sphere, i] += weight * z[feature, n_train + i]
