"""The versions that a saved folder records: of its format, and of the software that made it."""

import platform
from functools import cache
from importlib.metadata import version

from neuroprct import __version__

FORMAT_VERSION = 2
"""The format that is written now. `migrations` brings earlier ones up to it."""

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "nibabel", "nilearn", "numba")


def installed_versions() -> dict[str, str]:
    """The versions of neuroprct, Python and the libraries that can affect a result, by name."""
    ours = {"neuroprct": __version__, "python": platform.python_version()}
    return ours | {name: _version_of(name) for name in _LIBRARIES}


@cache
def _version_of(library: str) -> str:
    """Read once, since every analysis asks and the answer is on disk."""
    return version(library)
