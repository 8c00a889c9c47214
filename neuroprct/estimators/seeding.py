"""Giving the run's seed to users' estimators and splitters, however deeply they are nested."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from sklearn.base import clone


def nested_parameters(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield `value` and everything inside it, each with the name of its own parameter.

    Unlike `get_params`, this also looks into lists and dicts, such as the candidates of a grid search.
    """
    yield name, value
    if hasattr(value, "get_params") and not isinstance(value, type):
        value = value.get_params(deep=False)
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from nested_parameters(item, str(key).rpartition("__")[2])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from nested_parameters(item, name)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """An unfitted copy of an estimator, in which every part without a `random_state` has `seed`."""
    copy = clone(estimator)
    for _, part in nested_parameters(copy):
        _seed_in_place(part, seed)
    return copy


def seeded_splitter(cv: Any, seed: int) -> Any:
    """A copy of a splitter that gives the same folds every time. Anything else is returned as it is."""
    if not hasattr(cv, "random_state"):
        return cv
    copy = deepcopy(cv)  # a RandomState object of its own would move on with every call
    _seed_in_place(copy, seed)
    return copy


def _seed_in_place(part: Any, seed: int) -> None:
    if isinstance(part, type) or getattr(part, "random_state", seed) is not None:
        return
    # SVR has the attribute, but no such parameter.
    if hasattr(part, "set_params") and "random_state" in part.get_params(deep=False):
        part.set_params(random_state=seed)
    else:
        part.random_state = seed
