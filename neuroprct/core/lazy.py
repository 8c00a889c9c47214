"""A `cached_property` for work that threads do side by side.

In Python 3.11 the standard one holds a lock across all instances of a class, so that they would take turns.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached_property(Generic[Value]):
    """An attribute that is computed when first read. Threads that read it at once may each compute it."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        # From now on the instance's own attribute hides this one.
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
