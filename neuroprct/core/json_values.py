"""Values as JSON can hold them."""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def describe_object(value: Any) -> str:
    """Name an object that JSON cannot hold, without its address, so that every process writes the same."""
    if isinstance(value, np.ndarray):
        return f"array of shape {value.shape}"
    if hasattr(value, "get_params") and not isinstance(value, type):  # an estimator
        return " ".join(repr(value).split())
    if callable(value) and hasattr(value, "__name__"):  # a function or a class
        return value.__name__
    return f"({type(value).__name__} in memory)"


def json_value(value: Any, convert: Callable[[Any], Any] = describe_object) -> Any:
    """Turn a value, and all that it contains, into the types of strict JSON.

    Parameters
    ----------
    value : object
    convert : callable
        Gives what stands in for an object with no JSON form, such as an array or an estimator.

    Returns
    -------
    None, bool, int, float, str, list or dict
        Strict JSON has only finite numbers, so NaN becomes None, and an infinity "inf" or "-inf".
    """
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {str(key): json_value(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [json_value(item, convert) for item in value]
    return json_value(convert(value), convert)
