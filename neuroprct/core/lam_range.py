"""What to tell someone whose absolute lambda selects nothing, or everything."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neuroprct.core.folds import Pool
from neuroprct.core.row_sets import RowSets
from neuroprct.core.rules import PenalisedLDA, PenalisedRegression, Scores
from neuroprct.core.run import Run

NEARLY_ALL = 0.99


@dataclass(frozen=True)
class LamRange:
    """A typical fit selects nothing above `limit`, and cannot select more than the `n_varying` features."""

    limit: float
    n_varying: float

    @classmethod
    def of(
        cls, rule: PenalisedLDA | PenalisedRegression, pool: Pool, members: np.ndarray, run: Run
    ) -> LamRange:
        """Judged from the first few sets of `members`."""
        sets = RowSets(pool, members[:10])
        scores = Scores.of(sets, sets.scores(run.part(1, 1)))
        return cls(float(np.median(rule.lambda_max(scores))), float(np.median((scores.z >= 0).sum(axis=1))))

    @staticmethod
    def in_doubt(nsel: np.ndarray, votes: np.ndarray) -> bool:
        """Whether `advice` could have anything to say, given the fits' packed `votes`. It costs no pass."""
        return (
            not np.any(nsel)
            or np.min(nsel) >= NEARLY_ALL * np.bitwise_count(np.bitwise_or.reduce(votes)).sum()
        )

    def advice(self, lam: float, nsel: np.ndarray, prob: float | None = None) -> str | None:
        """`nsel` counts what was selected, by each fit or by each fold that kept what reached `prob`."""
        empty = not np.any(nsel)
        if not empty and np.min(nsel) < NEARLY_ALL * self.n_varying:
            return None
        outcome = f"lam = {lam:g} selects {'nothing' if empty else '(nearly) everything'} on these data"
        if not self.limit > 0:
            return f"{outcome}, as would any other: no feature both varies and differs between the classes."
        advice = f"try values from about {0.2 * self.limit:.3g} to {0.8 * self.limit:.3g}"
        if empty and prob is not None and lam < 0.8 * self.limit:
            advice = f"no feature is stable enough for prob = {prob:g}; lower that, or lam"
        return f"{outcome}, where a single fit selects nothing above lam = {self.limit:.3g}: {advice}."
