"""Show the options of `Plan` in the signatures and docstrings of the functions that take them."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from neuroprct.option import PREDICTING, WITH_TABLES, Option
from neuroprct.plan import options_of

Function = TypeVar("Function", bound=Callable[..., Any])


def shows_options(function: Function) -> Function:
    """Spell out a function's ``**options`` for `help` and `inspect.signature`.

    Parameters
    ----------
    function : callable
        One that options name in `taken_by`. The line "**options" in its docstring is replaced by an
        entry for each of them.

    Returns
    -------
    callable
        The same function, which behaves as before.
    """
    options = options_of(function.__name__)
    signature = inspect.signature(function)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    positional = [each for each in own if each.kind is not each.KEYWORD_ONLY]
    keywords = [each for each in own if each.kind is each.KEYWORD_ONLY]
    # An option that the function names itself is one that it requires, and documents.
    options = [option for option in options if option.name not in signature.parameters]
    added = [
        inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        for option in options
    ]
    function.__dict__["__signature__"] = signature.replace(parameters=[*positional, *added, *keywords])

    entries = "\n".join(_docstring_entry(option, function.__name__) for option in options)
    function.__doc__ = (inspect.getdoc(function) or "").replace("**options", entries)
    return function


def _docstring_entry(option: Option, function: str) -> str:
    """The option as a parameter in numpydoc's format."""
    kind = option.python_type
    meaning = option.python_help or option.help
    if option.per_row_help and function not in WITH_TABLES:
        kind = "array-like of length n_rows"
        meaning = option.per_row_help
    if option.predict_help and function in PREDICTING:
        meaning = option.predict_help
    sentence = f"{meaning[0].upper()}{meaning[1:]}."
    body = textwrap.fill(
        sentence, 100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )
    return f"{option.name} : {kind}, default={option.default!r}\n{body}"
