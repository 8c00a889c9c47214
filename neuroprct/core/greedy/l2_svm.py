"""The greedy search's candidates under the L2 penalty and the hinge loss."""

import numpy as np

from neuroprct.core.compiled import summing_kernel
from neuroprct.core.svm.solver import TOLERANCE, best_intercept, optimise


@summing_kernel
def extend_hinge(
    features: np.ndarray, costs: np.ndarray, Cs: np.ndarray, chosen: np.ndarray, parents: np.ndarray
) -> np.ndarray:
    """`l1_svm.extend_l1`, for this SVM. Each candidate starts from its parent's dual solution."""
    (p, n), k = features.shape, chosen.shape[1]
    models = np.empty((len(Cs), p, k + 2))
    parent_gram, parent_beta, parent_outputs = np.empty((n, n)), np.empty(n), np.empty(n)
    gram, beta, outputs, bounds = np.empty((n, n)), np.empty(n), np.empty(n), np.empty(n)

    for search in range(len(Cs)):
        for i in range(n):
            bounds[i], parent_beta[i], parent_outputs[i] = Cs[search] * costs[i], 0.0, 0.0
            for j in range(n):
                parent_gram[i, j] = 0.0
            for earlier in chosen[search]:
                for j in range(n):
                    parent_gram[i, j] += features[earlier, i] * features[earlier, j]
        optimise(parent_gram, bounds, parent_beta, parent_outputs, TOLERANCE, 0.3)

        for feature in range(p):
            weight = 0.0
            for i in range(n):
                weight += parent_beta[i] * features[feature, i]
            for i in range(n):
                value = features[feature, i]
                beta[i], outputs[i] = parent_beta[i], parent_outputs[i] + weight * value
                for j in range(n):
                    gram[i, j] = parent_gram[i, j] + value * features[feature, j]
            optimise(gram, bounds, beta, outputs, TOLERANCE, 0.3)

            models[search, feature, 0] = best_intercept(outputs, bounds)
            for a in range(k + 1):
                column, weight = chosen[search, a] if a < k else feature, 0.0
                for i in range(n):
                    weight += beta[i] * features[column, i]
                models[search, feature, a + 1] = weight
    return models
