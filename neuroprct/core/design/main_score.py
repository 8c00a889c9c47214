"""The score that is tested, compared and reported first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class MainScore:
    """The main score of an analysis. Higher is better.

    Attributes
    ----------
    name : str
        Its column in the tables.
    title : str
        Its name in a sentence.
    chance : float
        What guessing scores.
    is_share : bool
        Whether it runs from 0 to 1, and is written as a percentage.
    """

    name: str
    title: str
    chance: float
    is_share: bool = True

    @property
    def low(self) -> str:
        """The column of the lower end of its interval."""
        return f"{self.name}_low"

    @property
    def high(self) -> str:
        """The column of the upper end of its interval."""
        return f"{self.name}_high"

    @property
    def biased(self) -> str:
        """The column of its value when the held-out rows leak into the selection."""
        return f"biased_{self.name}"


BALANCED_ACCURACY = MainScore("balanced_accuracy", "balanced accuracy", 0.5)
R_SQUARED = MainScore("r2", "R²", 0.0, is_share=False)


def main_score_of(labels: Sequence[Any]) -> MainScore:
    """The main score of a target whose classes have these labels. A number has none."""
    return replace(BALANCED_ACCURACY, chance=1 / len(labels)) if labels else R_SQUARED
