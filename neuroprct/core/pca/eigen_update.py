"""A centred Gram matrix's eigenpairs without some of its rows, from those with them.

Let G = V diag(old) V', with only the eigenvalues above zero. The columns of V span the vectors that are
orthogonal to the constant and the confounds. Leaving row i out, and centring and adjusting the others
afresh, confines G to those among them that are zero at i. These are V u with z.u = 0, where z is row i of V.

Under that constraint, an eigenvector has (diag(old) - new) u proportional to z. So u is z / (old - new) up
to its length, and z.u = 0 becomes the *secular equation*

    sum_k z_k^2 / (old_k - new) = 0,

which has one root between each two neighbouring old eigenvalues. Solving it takes n^2 operations, not n^3.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from neuroprct.core.compiled import inlined, summing_kernel


@dataclass(frozen=True)
class Eigenpairs:
    """The eigenvalues and eigenvectors of a Gram matrix.

    Attributes
    ----------
    values : (k,) float
        In rising order.
    factors : tuple of matrices
        Their product, (n, k), has the eigenvectors as columns. Forming it would cost n^3 operations.
    """

    values: np.ndarray
    factors: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, gram: np.ndarray) -> Eigenpairs:
        """Decompose an (n, n) symmetric matrix afresh."""
        values, vectors = np.linalg.eigh(gram)
        return cls(values, (vectors,))

    @property
    def vectors(self) -> np.ndarray:
        """(n, k) the product of `factors`."""
        return reduce(np.matmul, self.factors)

    def project(self, by_row: np.ndarray) -> np.ndarray:
        """by_row @ vectors, from (m, n) to (m, k), without forming `vectors`."""
        return reduce(np.matmul, self.factors, by_row)

    def without_rows(self, rows: np.ndarray) -> Eigenpairs | None:
        """The eigenpairs once some rows are left out, one fewer for each.

        Parameters
        ----------
        rows : int array
            Places among the n entries of an eigenvector.

        Returns
        -------
        Eigenpairs or None
            The vectors keep n entries, with zeros at `rows`. None where the update cannot be trusted.
        """
        values = self.values
        factors = self.factors
        for row in rows:
            z = reduce(np.matmul, factors[1:], factors[0][row])
            roots = np.empty(len(z) - 1)
            rotation = np.empty((len(z) - 1, len(z)))
            _solve_secular(values, z, roots, rotation)
            # Equal eigenvalues, or a row that adds no direction, leave vectors that are not orthogonal.
            # Testing rotation rotation' = I on one arbitrary vector keeps the cost at n^2.
            probe = np.cos(np.arange(len(roots)))
            error = np.abs(rotation @ (probe @ rotation) - probe).max()
            if not (z @ z > 1e-6 and error < 1e-10):
                return None
            values = roots
            factors = (*factors, rotation.T)
        return Eigenpairs(values, factors)


@summing_kernel
def _solve_secular(values: np.ndarray, z: np.ndarray, roots: np.ndarray, vectors: np.ndarray) -> None:
    """Write the n - 1 `roots` of the secular equation, and their unit `vectors` u as rows.

    The old `values` are its poles. Each root is found as a distance from its nearer pole, because u divides
    by that distance, which a subtraction of two nearly equal numbers would leave with few digits.
    """
    n = len(values)
    weights = np.empty(n)
    poles = np.empty(n)
    for k in range(n):
        weights[k] = z[k] * z[k]
    for j in range(n - 1):
        # The sum rises from -inf to inf between two poles, so its sign midway tells which is nearer.
        half_gap = (values[j + 1] - values[j]) / 2
        midway = 0.0
        for k in range(n):
            midway += weights[k] / (values[k] - values[j] - half_gap)
        nearer = j if midway > 0 else j + 1
        side = 1.0 if midway > 0 else -1.0
        # Shift and mirror the poles, so that the nearer is at 0 and the root is above it.
        for k in range(n):
            poles[k] = side * (values[k] - values[nearer])

        nearer_weight = weights[nearer]
        weights[nearer] = 0.0
        distance = _distance_from_pole(nearer_weight, weights, poles, half_gap)
        weights[nearer] = nearer_weight
        roots[j] = values[nearer] + side * distance

        vector = vectors[j]
        squared_length = 0.0
        for k in range(n):
            vector[k] = z[k] / (poles[k] - distance)
            squared_length += vector[k] * vector[k]
        normaliser = 1 / np.sqrt(squared_length)
        for k in range(n):
            vector[k] *= normaliser


@inlined
def _distance_from_pole(weight: float, other_weights: np.ndarray, poles: np.ndarray, most: float) -> float:
    """The d in (0, most] at which weight / d = sum of other_weights / (poles - d)."""
    distance = most
    for _ in range(40):
        # Replace the smooth right side by its tangent at the current distance: offset + slope d.
        others = 0.0
        slope = 0.0
        for k in range(len(poles)):
            reciprocal = 1 / (poles[k] - distance)
            others += other_weights[k] * reciprocal
            slope += other_weights[k] * reciprocal * reciprocal
        offset = others - slope * distance
        # That leaves slope d^2 + offset d - weight = 0. Of the two formulas for its positive root, take
        # the one in which nothing cancels.
        radical = np.sqrt(offset * offset + 4 * slope * weight)
        root = 2 * weight / (offset + radical) if offset > 0 else (radical - offset) / (2 * slope)
        previous = distance
        distance = min(most, root)
        if abs(distance - previous) < 1e-9 * distance:
            break
    return distance
