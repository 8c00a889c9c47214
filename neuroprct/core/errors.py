"""The one error that blames the input rather than the program."""

from collections.abc import Sequence


class InputError(ValueError):
    """Data or settings that cannot be analysed. The message names the cause and the way out."""


def refuse(problems: Sequence[str]) -> None:
    """Raise every problem at once, so that users mend them in one go."""
    if problems:
        raise InputError("\n".join(problems))
