"""Reading a file once, for both its voxels and its checksum."""

from __future__ import annotations

import hashlib
import io
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy
from nibabel.volumeutils import apply_read_scaling

from neuroprct.core.errors import InputError

_GZIP = (".gz", ".mgz")
_BEST_GZIP_RATIO = 1032
_CHUNK = 2**20


class _Hashed(io.RawIOBase):
    """A file that hashes whatever is read from it."""

    def __init__(self, file: Any, checksum: Any) -> None:
        self.file, self.checksum = file, checksum

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        length = self.file.readinto(buffer)
        self.checksum.update(memoryview(buffer)[:length])
        return length


def can_stream(proxy: Any) -> bool:
    """Whether the voxels are one plain or gzipped block of a file, as in NIfTI, Analyze and MGH."""
    return (
        type(proxy) is ArrayProxy
        and proxy.order == "F"
        and isinstance(proxy.file_like, str)
        and not proxy.file_like.lower().endswith((".bz2", ".zst"))
    )


def stream_volumes(proxy: ArrayProxy, shape: tuple[int, ...], checksum: Any) -> Iterator[np.ndarray]:
    """Yield each volume, scaled as nibabel scales it. `checksum` has seen the whole file at the end."""
    path, length = str(proxy.file_like), math.prod(shape) * proxy.dtype.itemsize
    with open(path, "rb") as file:
        hashed = _Hashed(file, checksum)
        stream = (
            igzip.IGzipFile(fileobj=hashed) if path.lower().endswith(_GZIP) else io.BufferedReader(hashed)
        )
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
    held = os.path.getsize(path)
    if path.lower().endswith(_GZIP):
        if claimed <= held * _BEST_GZIP_RATIO and _inflates_to(path, claimed):
            return
    elif claimed <= held:
        return
    shape = " x ".join(map(str, proxy.shape))
    raise InputError(
        f"{name} is cut short or its header is damaged: the header claims {shape} voxels "
        f"({claimed:,} bytes), which its {held:,} bytes do not hold. Copy or download it again."
    )


def _inflates_to(path: str, claimed: int) -> bool:
    with open(path, "rb") as file:
        file.seek(-4, os.SEEK_END)
        # The last four bytes give the length, unless the file is cut or was zipped in pieces.
        if (int.from_bytes(file.read(), "little") - claimed) % 2**32 < 2**16:
            return True
    try:
        with igzip.open(path) as stream:
            while claimed > 0 and (chunk := stream.read(_CHUNK)):
                claimed -= len(chunk)
    except EOFError:
        return False
    return claimed <= 0


def sha256_of(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
