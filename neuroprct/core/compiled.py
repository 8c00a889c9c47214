"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

_compiling = event.TimingListener()
event.register("numba:compile", _compiling)


def seconds_compiling() -> float:
    """How long this process has spent compiling so far."""
    return _compiling.duration if _compiling.done else 0.0


def kernel(function: Callable[..., Any], *, fastmath: bool | set[str] = False) -> Any:
    """Compile a serial kernel that releases the GIL, cached on disk wherever a folder is writable.

    Numba's cache misses changes in other files, so kernels that call each other share a file.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # a read-only install with no writable home
        return numba.njit(**options)(function)


def summing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered into SIMD lanes. Infinities and NaN keep their meaning."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})


def inlined(function: Callable[..., Any]) -> Any:
    """A part of one kernel. Compiled on its own, it would be optimised again at each level of its callers."""
    return numba.njit(inline="always")(function)
