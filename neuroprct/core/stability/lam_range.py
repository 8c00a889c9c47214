"""What to tell someone whose absolute lambda selects nothing, or everything."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neuroprct.core.folds import Pool
from neuroprct.core.row_sets import RowSets
from neuroprct.core.run import Run
from neuroprct.core.stability.rules import PenalisedLDA, PenalisedRegression, Scores

NEARLY_ALL = 0.99
TRIAL_SETS = 20


@dataclass(frozen=True)
class LamRange:
    """The values of lam that suit a `rule`, whatever its own strength, found by trying them on `scores`."""

    rule: PenalisedLDA | PenalisedRegression
    scores: Scores

    @classmethod
    def of(
        cls, rule: PenalisedLDA | PenalisedRegression, pool: Pool, members: np.ndarray, run: Run
    ) -> LamRange:
        """Judged from the first few sets of `members`."""
        sets = RowSets(pool, members[:TRIAL_SETS])
        return cls(rule, Scores.of(sets, sets.scores(run.silent())))

    @staticmethod
    def in_doubt(nsel: np.ndarray, votes: np.ndarray) -> bool:
        """Whether `advice` could have anything to say, given the fits' packed `votes`. It costs no pass."""
        ever_selected = np.bitwise_count(np.bitwise_or.reduce(votes)).sum()
        return not np.any(nsel) or np.min(nsel) >= NEARLY_ALL * ever_selected

    @cached_property
    def n_varying(self) -> float:
        return np.count_nonzero(self.scores.z >= 0) / len(self.scores.z)

    @cached_property
    def limit(self) -> float:
        """A typical fit selects nothing above this."""
        return float(np.median(self.rule.lambda_max(self.scores)))

    @cached_property
    def useful(self) -> tuple[float, float] | None:
        """From where a fit selects under half of the features, to where every fit still shares one."""
        sparse, stable = [], []
        for lam in self.limit * np.arange(0.1, 1, 0.1):
            selected = replace(self.rule, strength=lam, relative=False)(self.scores)
            if not selected.all(axis=0).any():
                break
            stable.append(lam)
            sparse += [lam] if np.count_nonzero(selected) <= len(selected) * self.n_varying / 2 else []
        return (sparse[0] if sparse[1:] else 0.8 * stable[-1], stable[-1]) if stable else None

    def advice(self, lam: float, nsel: np.ndarray, prob: float | None = None) -> str | None:
        """`nsel` counts what was selected, by each fit or by each fold that kept what reached `prob`."""
        empty = not np.any(nsel)
        if not empty and np.min(nsel) < NEARLY_ALL * self.n_varying:
            return None
        outcome = f"lam = {lam:g} selects {'nothing' if empty else '(nearly) everything'} on these data"
        if not self.limit > 0:
            return f"{outcome}, as would any other: no feature both varies and differs between the classes."
        low, high = self.useful or (0.1 * self.limit, 0.5 * self.limit)
        advice = f"try values from about {low:.3g} to {high:.3g}"
        if empty and prob is not None and lam <= high:
            advice = f"no feature is stable enough for prob = {prob:g}, so lower that, or lam"
        return f"{outcome}, where a single fit selects nothing above lam = {self.limit:.3g}: {advice}."
