"""The greedy search's candidates under the L2 penalty and the hinge loss."""

import numpy as np

from neuroprct.core.compiled import summing_kernel
from neuroprct.core.svm.solver import TOLERANCE, best_intercept, optimise

PATIENCE = 0.3
"""The solver's pair steps for each row. With so few features they crawl, so its other method starts early."""


@summing_kernel
def extend_hinge(
    features: np.ndarray, costs: np.ndarray, Cs: np.ndarray, chosen: np.ndarray, parents: np.ndarray
) -> np.ndarray:
    """Minimise |w|^2 / 2 + C * sum of cost_i * max(0, 1 - y_i (w.x_i + b)), with each feature added in turn.

    Parameters and the result are those of `l1_svm.extend_l1`, but `parents` is not read. The problem is
    solved in its dual, where w = sum of beta_i x_i, and each candidate starts from its parent's beta.
    """
    n_features, n_rows = features.shape
    n_chosen = chosen.shape[1]
    models = np.empty((len(Cs), n_features, n_chosen + 2))
    bounds = np.empty(n_rows)
    parent_gram = np.empty((n_rows, n_rows))
    parent_beta = np.empty(n_rows)
    parent_outputs = np.empty(n_rows)
    gram = np.empty((n_rows, n_rows))
    beta = np.empty(n_rows)
    outputs = np.empty(n_rows)

    for search in range(len(Cs)):
        for i in range(n_rows):
            bounds[i] = Cs[search] * costs[i]
            parent_beta[i] = 0.0
            parent_outputs[i] = 0.0
            for j in range(n_rows):
                parent_gram[i, j] = 0.0
            for earlier in chosen[search]:
                for j in range(n_rows):
                    parent_gram[i, j] += features[earlier, i] * features[earlier, j]
        optimise(parent_gram, bounds, parent_beta, parent_outputs, TOLERANCE, PATIENCE)

        for feature in range(n_features):
            # A feature x adds x x' to the Gram matrix, and so (beta . x) x to the outputs, gram @ beta.
            weight = 0.0
            for i in range(n_rows):
                weight += parent_beta[i] * features[feature, i]
            for i in range(n_rows):
                value = features[feature, i]
                beta[i] = parent_beta[i]
                outputs[i] = parent_outputs[i] + weight * value
                for j in range(n_rows):
                    gram[i, j] = parent_gram[i, j] + value * features[feature, j]
            optimise(gram, bounds, beta, outputs, TOLERANCE, PATIENCE)

            models[search, feature, 0] = best_intercept(outputs, bounds)
            for a in range(n_chosen + 1):
                column = chosen[search, a] if a < n_chosen else feature
                weight = 0.0
                for i in range(n_rows):
                    weight += beta[i] * features[column, i]
                models[search, feature, a + 1] = weight
    return models
