"""Memory that a thread takes again and again.

The operating system must clear each fresh page, and sometimes first find one. For the scores of a few hundred
half-samples that can take longer than computing them, in every permutation.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_lock = threading.Lock()
_spare: list[np.ndarray] = []
_n_keepers = 0


@contextmanager
def keeping_scratch() -> Iterator[None]:
    """Within this block, memory that `scratch` gets back is kept for its next call."""
    global _n_keepers
    with _lock:
        _n_keepers += 1
    try:
        yield
    finally:
        with _lock:
            _n_keepers -= 1
            if not _n_keepers:
                _spare.clear()


@contextmanager
def scratch(shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Lend a float32 array of arbitrary content, which must not be used after the block."""
    size = math.prod(shape)
    with _lock:
        memory = _spare.pop() if _spare else None
    if memory is None or len(memory) < size:
        del memory  # first, so that the two are never held together
        memory = np.empty(size, np.float32)
    yield memory[:size].reshape(shape)
    with _lock:
        if _n_keepers:
            _spare.append(memory)
