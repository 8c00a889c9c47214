"""How every Numba kernel is compiled."""

import inspect
import sys
import zlib
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from numba.extending import intrinsic, is_jitted

_compiling = event.TimingListener()
event.register("numba:compile", _compiling)


def seconds_compiling() -> float:
    """How long this process has spent compiling so far."""
    return _compiling.duration if _compiling.done else 0.0


def kernel(function: Callable[..., Any], *, fastmath: bool | set[str] = False) -> Any:
    """Compile a serial kernel that releases the GIL, cached on disk wherever a folder is writable."""
    function.__qualname__ += _stamp_of_callees(function)
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # a read-only install with no writable home
        return numba.njit(**options)(function)


def _stamp_of_callees(function: Callable[..., Any]) -> str:
    """Numba's cache watches only a kernel's own file, so its name there must cover the kernels imported."""
    kernels = (value for value in function.__globals__.values() if is_jitted(value) or _is_intrinsic(value))
    homes = sorted({imported.__module__ for imported in kernels} - {function.__module__})
    sources = "".join(inspect.getsource(sys.modules[home]) for home in homes).encode()
    return f"_{zlib.crc32(sources):x}" if sources else ""


def _is_intrinsic(value: Any) -> bool:
    return type(value).__module__ == intrinsic.__module__


def summing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered into SIMD lanes. Infinities and NaN keep their meaning."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})


def inlined(function: Callable[..., Any]) -> Any:
    """A part of one kernel. Compiled on its own, it would be optimised again at each level of its callers."""
    return numba.njit(inline="always")(function)
