"""The score that is tested, compared and reported first."""

from dataclasses import dataclass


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
    """

    name: str
    title: str
    chance: float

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
R_SQUARED = MainScore("r2", "R²", 0.0)
