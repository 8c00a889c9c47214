"""Fast fingerprints of rows, to spot the same data twice. They are no defence against forgery."""

import numpy as np
from isal import isal_zlib

DIGEST_LENGTH = 16
"""The characters in one digest. A row's first digest is of its values as float32."""


def digest(*arrays: np.ndarray, after: str = "1") -> str:
    """64 bits from contiguous arrays. `after` continues a digest, so a long row can go in pieces."""
    crc, adler = divmod(int(after, 16), 2**32)
    for array in arrays:
        crc, adler = isal_zlib.crc32(array.data, crc), isal_zlib.adler32(array.data, adler)
    return f"{crc:08x}{adler:08x}"
