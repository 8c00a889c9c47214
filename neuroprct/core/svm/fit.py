"""One fold's SVM: the solver, given only the rows that may move, from a neighbouring fold's solution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from neuroprct.core.run import Run
from neuroprct.core.sums.row_products import RowProducts
from neuroprct.core.svm.solver import TOLERANCE, balanced_costs, best_intercept, optimise, violation

Item = TypeVar("Item")

MANY_ROWS = 150
"""From this many training rows on, working sets and warm starts save more than they cost."""

TIE = 1e-5
"""A decision this near a simple fraction is that fraction. Below C = 1 both shrink, but margins stay at 1."""
ROUGH_TIE = 5e-4
"""The same at the margins, for a fit that float32 or refinement has left about 1e-4 from the optimum."""


@dataclass
class SvmFit:
    """`costs` and `beta` are by training row, as in `svm_solver`; `outputs` is w.x for every row.

    A decision within `margin_tie` of 1 or -1 is on the margin.
    """

    train: np.ndarray
    costs: np.ndarray
    beta: np.ndarray
    outputs: np.ndarray
    margin_tie: float = TIE

    @classmethod
    def solved(
        cls,
        products: RowProducts,
        y: np.ndarray,
        train: np.ndarray,
        C: float,
        near: SvmFit | None = None,
        tolerance: float = TOLERANCE,
    ) -> SvmFit:
        fit = cls(train, balanced_costs(y[train], C), np.zeros(len(train)), np.zeros(len(y)))
        if near is not None:
            fit._start_from(near)
            fit.outputs = products.times(fit.by_row)
        fit.improve(products, tolerance)
        return fit

    @property
    def by_row(self) -> np.ndarray:
        """`beta`, with 0 for the rows that do not train."""
        return np.bincount(self.train, self.beta, len(self.outputs))

    @property
    def violation(self) -> float:
        return violation(self.costs, self.beta, self.outputs[self.train])

    def improve(self, products: RowProducts, tolerance: float) -> None:
        """Move `beta` to the optimum, while `outputs` follow it by `products`."""
        # Pairs of rows crawl where features are fewer than rows; a few dozen rows are quick either way.
        patience = 1.0 if len(self.train) > max(products.rank, 60) else 16.0
        # How many rows of each side join the free ones. Only speed depends on it; a cold start needs more.
        count = products.rank // 6 + (24 if self.beta.any() else 200)
        while True:
            working = self._working_set(count if products.rank < len(self.train) else len(self.train))
            rows, beta = self.train[working], self.beta[working]
            optimise(products.among(rows), self.costs[working], beta, self.outputs[rows], tolerance, patience)
            change = np.bincount(rows, beta - self.beta[working], len(self.outputs))
            self.beta[working] = beta
            self.outputs = self.outputs + products.times(change)
            if len(rows) == len(self.train) or not change.any() or self.violation < tolerance:
                return

    def _working_set(self, count: int) -> np.ndarray:
        """The free rows, and those that would most like to rise or to fall; or all, if that is most."""
        n = len(self.train)
        if n >= MANY_ROWS and 2 * count < n:
            slack = np.sign(self.costs) - self.outputs[self.train]
            low, high = self.beta <= np.minimum(self.costs, 0), self.beta >= np.maximum(self.costs, 0)
            working = ~(low | high)
            working[np.argpartition(np.where(low, -slack, np.inf), count)[:count]] = True
            working[np.argpartition(np.where(high, slack, np.inf), count)[:count]] = True
            if np.count_nonzero(working) < 0.8 * n:
                return np.flatnonzero(working)
        return np.arange(n)

    def _start_from(self, near: SvmFit) -> None:
        """Fill the same share of each bound. The heavier class gives way, its rows near the margin first."""
        shares = np.bincount(near.train, near.beta / near.costs, len(self.outputs))
        self.beta = shares[self.train] * self.costs
        side = np.sign(excess := self.beta.sum())
        heavier = np.flatnonzero(side * self.beta > 0)
        heavier = heavier[np.argsort(-side * near.outputs[self.train[heavier]])]
        sizes = np.abs(self.beta[heavier])
        self.beta[heavier] = side * np.clip(np.cumsum(sizes) - abs(excess), 0, sizes)

    def decide(self, rows: np.ndarray) -> tuple[np.ndarray, float | None]:
        """Some rows' decisions, and the intercept; None for that if no direction helps, and w is 0.

        Discrete features put rows exactly on the boundary or the margins; so does a twin among the training
        rows, as every empty lesion map has. Left to the solver's last digits, such ties would be broken by
        the training rows' labels and by the warm start, which both tell the held-out label.
        """
        own, tie = self.outputs[self.train], TIE * min(1.0, abs(self.costs[0]))
        if own.max() - own.min() < tie:
            return np.zeros(len(rows)), None
        intercept = best_intercept(own, self.costs)
        decisions = self.outputs[rows] + intercept
        margins, twelfths = np.copysign(1, decisions), np.rint(12 * decisions) / 12
        decisions = np.where(np.abs(decisions - margins) < self.margin_tie, margins, decisions)
        return np.where(np.abs(decisions - twelfths) < tie, twelfths, decisions), intercept


def solve_in_turn(
    solve: Callable[[Item, SvmFit | None], SvmFit], items: Sequence[Item], run: Run
) -> list[SvmFit]:
    """Solve the first of some folds of one pool, and then the others from its solution."""
    first = solve(items[0], None)
    near = first if len(first.train) >= MANY_ROWS else None
    return [first, *run.map(lambda item: solve(item, near), items[1:])]
