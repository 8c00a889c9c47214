"""A Gram matrix's eigenpairs without some of its rows, from those with them.

Leaving a row out confines the eigenvectors to those that are zero there. With z that row of the old
vectors, the new eigenvalues are the roots of sum z^2 / (old - new), one between each two old ones, and
the new vectors are z / (old - new) in the old basis. That takes n^2 operations, not n^3.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from neuroprct.core.compiled import summing_kernel


@dataclass(frozen=True)
class Eigenpairs:
    """Rising eigenvalues. Their vectors are the columns of the product of `factors`, which is not formed."""

    values: np.ndarray
    factors: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, gram: np.ndarray) -> Eigenpairs:
        values, vectors = np.linalg.eigh(gram)
        return cls(values, (vectors,))

    @property
    def vectors(self) -> np.ndarray:
        return reduce(np.matmul, self.factors)

    def project(self, by_row: np.ndarray) -> np.ndarray:
        """by_row @ vectors."""
        return reduce(np.matmul, self.factors, by_row)

    def without_rows(self, rows: np.ndarray) -> Eigenpairs | None:
        """The vectors keep their length, with zeros at `rows`. None where the update cannot be trusted."""
        values, factors = self.values, self.factors
        for row in rows:
            z = reduce(np.matmul, factors[1:], factors[0][row])
            roots, turn = np.empty(len(z) - 1), np.empty((len(z) - 1, len(z)))
            _solve_secular(values, z, roots, turn)
            # Equal eigenvalues, or a row that adds no direction, leave vectors that are not orthogonal.
            probe = np.cos(np.arange(len(roots)))
            if not (z @ z > 1e-6 and np.abs(turn @ (probe @ turn) - probe).max() < 1e-10):
                return None
            values, factors = roots, (*factors, turn.T)
        return Eigenpairs(values, factors)


@summing_kernel
def _solve_secular(values: np.ndarray, z: np.ndarray, roots: np.ndarray, vectors: np.ndarray) -> None:
    """Each root is counted from its nearer pole, so that its distance from that keeps every digit."""
    n = len(values)
    weights, poles = np.empty(n), np.empty(n)
    for k in range(n):
        weights[k] = z[k] * z[k]
    for j in range(n - 1):
        half, middle = (values[j + 1] - values[j]) / 2, 0.0
        for k in range(n):
            middle += weights[k] / (values[k] - values[j] - half)
        near, side = (j, 1.0) if middle > 0 else (j + 1, -1.0)
        for k in range(n):
            poles[k] = side * (values[k] - values[near])
        own, weights[near], distance = weights[near], 0.0, half

        # Keep the near pole's term exact, take the others' as a straight line, and solve the quadratic.
        for _ in range(40):
            rest = slope = 0.0
            for k in range(n):
                reciprocal = 1 / (poles[k] - distance)
                rest += weights[k] * reciprocal
                slope += weights[k] * reciprocal * reciprocal
            linear, last = rest - slope * distance, distance
            root = np.sqrt(linear * linear + 4 * slope * own)
            distance = min(half, 2 * own / (linear + root) if linear > 0 else (root - linear) / (2 * slope))
            if abs(distance - last) < 1e-9 * distance:
                break

        weights[near], roots[j], vector, squares = own, values[near] + side * distance, vectors[j], 0.0
        for k in range(n):
            vector[k] = z[k] / (poles[k] - distance)
            squares += vector[k] * vector[k]
        length = 1 / np.sqrt(squares)
        for k in range(n):
            vector[k] *= length
