"""Bring what an earlier release saved up to the current format, in memory. The folder is not changed.

To change the format, raise `archive.FORMAT_VERSION` and add one step to `_STEPS`.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from neuroprct.results.manifest import read_manifest


def migrated(run: dict[str, Any], folder: Path, version: int) -> dict[str, Any]:
    """The contents `run` of the run.json in `folder`, as format `version` would have them."""
    for earlier in range(run["format_version"], version):
        run = _STEPS[earlier](run, folder)
    return run


def _from_format_1(run: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Format 1 has checksums only in the hidden manifest, which a copy of the folder may lack."""
    return run | {"checksums": read_manifest(folder).files}


_STEPS = {1: _from_format_1}
"""By format, the function that turns it into the next."""
