"""The searchlight's SVMs, each started from its neighbour's."""

import numpy as np

from neuroprct.core.compiled import summing_kernel
from neuroprct.core.svm.solver import TOLERANCE, best_intercept, optimise


@summing_kernel
def decide_spheres(
    z: np.ndarray, costs: np.ndarray, starts: np.ndarray, members: np.ndarray, decisions: np.ndarray
) -> None:
    """Fit an SVM on each sphere's features, and write its `decisions`, (spheres, test rows).

    `z` is (features, training rows and then test rows) z-scores, and sphere s has the features
    members[starts[s] : starts[s + 1]]. A sphere starts from the last one's solution and Gram matrix, less
    the features that it lacks and plus those that it adds. Only training rows are in that matrix.
    """
    n, room = len(costs), 2 * len(z)
    gram, change = np.zeros((n, n)), np.empty((n, n))
    beta, outputs = np.zeros(n), np.zeros(n)
    signs, swapped, weights = np.zeros(len(z)), np.empty(room, np.int64), np.empty(room)
    for sphere in range(len(starts) - 1):
        before, start, stop = starts[max(sphere - 1, 0)], starts[sphere], starts[sphere + 1]
        for k in range(before, stop):
            signs[members[k]] += 1.0 if k >= start else -1.0
        count = 0
        for k in range(before, stop):
            swapped[count], weights[count] = members[k], signs[members[k]]
            count += signs[members[k]] != 0
            signs[members[k]] = 0.0
        plain, signed = np.empty((count, n)), np.empty((count, n))
        for k in range(count):
            feature, sign = swapped[k], weights[k]
            for t in range(n):
                plain[k, t], signed[k, t] = z[feature, t], sign * z[feature, t]
        if count:
            np.dot(plain.T, signed, change)
        for t in range(n):
            output = 0.0
            for other in range(n if count else 0):
                gram[t, other] += change[t, other]
                output += change[t, other] * beta[other]
            outputs[t] += output

        optimise(gram, costs, beta, outputs, TOLERANCE, 0.1 if sphere else 4.0)
        for k in range(start, stop):
            feature, weight = members[k], 0.0
            for t in range(n):
                weight += z[feature, t] * beta[t]
            weights[k - start] = weight
        intercept = best_intercept(outputs, costs)
        for t in range(decisions.shape[1]):
            decisions[sphere, t] = intercept
        for k in range(start, stop):
            feature, weight = members[k], weights[k - start]
            for t in range(decisions.shape[1]):
                decisions[sphere, t] += weight * z[feature, n + t]
