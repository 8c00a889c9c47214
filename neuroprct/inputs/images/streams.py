"""Reading a file once, for both its voxels and its checksum."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.volumeutils import apply_read_scaling

from neuroprct.core.errors import InputError
from neuroprct.inputs.images.compression import GZIP_MAGIC, open_unpacked, unpacked_length

_BEST_GZIP_RATIO = 1032


def can_stream(proxy: Any) -> bool:
    """Whether the voxels are one block of a file, as in NIfTI, Analyze and MGH."""
    return type(proxy) is ArrayProxy and proxy.order == "F" and isinstance(proxy.file_like, str)


def stream_volumes(proxy: ArrayProxy, shape: tuple[int, ...], checksum: Any) -> Iterator[np.ndarray]:
    """Yield each volume, scaled as nibabel scales it. `checksum` has seen the whole file at the end."""
    length = math.prod(shape) * proxy.dtype.itemsize
    with open_unpacked(str(proxy.file_like), checksum) as stream:
        stream.read(proxy.offset)
        for _ in range(math.prod(map(int, proxy.shape)) // math.prod(shape)):
            content = stream.read(length)
            if len(content) < length:
                raise EOFError("it ends before its last voxel")
            stored = np.frombuffer(content, proxy.dtype)
            yield apply_read_scaling(stored, proxy.slope, proxy.inter).reshape(shape, order="F")
        while stream.read(2**14):  # gzip keeps its own check at the very end
            pass


def check_length(proxy: ArrayProxy, name: str) -> None:
    """Refuse a file that holds less than its header claims, without reading it where possible."""
    path = str(proxy.file_like)
    claimed = proxy.offset + math.prod(map(int, proxy.shape)) * proxy.dtype.itemsize
    if _seems_to_hold(path, claimed) or unpacked_length(path, claimed) >= claimed:
        return
    shape = " x ".join(map(str, proxy.shape))
    raise InputError(
        f"{name} is cut short or its header is damaged: the header claims {shape} voxels "
        f"({claimed:,} bytes), which its {os.path.getsize(path):,} bytes do not hold. "
        "Copy or download it again."
    )


def _seems_to_hold(path: str, claimed: int) -> bool:
    held = os.path.getsize(path)
    with open(path, "rb") as file:
        if not file.peek().startswith(GZIP_MAGIC):
            return claimed <= held
        # The last four bytes give the length, unless the file is cut, padded or was zipped in pieces.
        file.seek(-4, os.SEEK_END)
        surplus = (int.from_bytes(file.read(), "little") - claimed) % 2**32
    return surplus < 2**16 and claimed <= held * _BEST_GZIP_RATIO


def sha256_of(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
