"""A file's bytes, unpacked according to its content, since files are often renamed without being zipped."""

from __future__ import annotations

import bz2
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from isal import igzip_lib
from nibabel.openers import ImageOpener

GZIP_MAGIC = b"\x1f\x8b\x08"
_BZIP2_MAGIC = b"BZh"
_CHUNK = 2**18


class _Hashed(io.RawIOBase):
    """A file that hashes whatever is read from it."""

    def __init__(self, file: Any, checksum: Any) -> None:
        self.file = file
        self.checksum = checksum

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        length = self.file.readinto(buffer)
        self.checksum.update(memoryview(buffer)[:length])
        return length


class _Gunzipped(io.RawIOBase):
    """The members of a gzip file. Like gunzip, and unlike Python's readers, it ignores bytes after them."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.member = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            packed = b""
            if self.member.eof:
                packed = self.member.unused_data + self.file.read(len(GZIP_MAGIC))
                if not packed.startswith(GZIP_MAGIC):
                    return 0
                self.member = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
            elif self.member.needs_input:
                packed = self.file.read(_CHUNK)
                if not packed:
                    raise EOFError("it is cut short")
            content = self.member.decompress(packed, min(len(buffer), _CHUNK))
        buffer[: len(content)] = content
        return len(content)


@contextmanager
def open_unpacked(path: str, checksum: Any = None) -> Iterator[Any]:
    """Open a file to read its unpacked bytes from the start.

    Parameters
    ----------
    path : a plain, gzip, bzip2 or Zstandard file.
    checksum : a hashlib object, which has seen every stored byte once the file is closed.
    """
    with open(path, "rb") as file:
        stored = file if checksum is None else io.BufferedReader(_Hashed(file, checksum))
        stream: Any = stored
        for _ in range(2):  # web servers zip some zipped files again
            if stream.peek().startswith(GZIP_MAGIC):
                stream = io.BufferedReader(_Gunzipped(stream))
        if path.lower().endswith(".zst"):
            stream = ImageOpener(path)
        elif stream.peek().startswith(_BZIP2_MAGIC):
            stream = bz2.BZ2File(stream)
        with stream:
            yield stream
            while checksum is not None and stored.read(_CHUNK):
                pass


def unpacked_length(path: str, enough: float) -> int:
    """The number of unpacked bytes in a file, counted until there are `enough` or the file breaks off."""
    length = 0
    try:
        with open_unpacked(path) as stream:
            while length < enough and (chunk := stream.read(_CHUNK)):
                length += len(chunk)
    except EOFError:
        pass
    return length
