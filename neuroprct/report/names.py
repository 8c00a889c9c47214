"""File and folder names for things that users named."""

import re
from collections.abc import Iterable

_DEVICES = ("con", "prn", "aux", "nul", *(f"{port}{i}" for port in ("com", "lpt") for i in range(10)))


def safe_names(names: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """Give each name one that is valid and distinct on any file system. Plain names stay as they are."""
    plain = {name: re.sub(r"[^A-Za-z0-9_-]+", "_", str(name)).strip("_-")[:60] or "unnamed" for name in names}
    taken = {*_DEVICES, *reserved}
    safe = {}
    for name in sorted(plain, key=lambda name: plain[name] != name):
        safe[name], copy = plain[name], 1
        while safe[name].lower() in taken:
            copy += 1
            safe[name] = f"{plain[name]}-{copy}"
        taken.add(safe[name].lower())
    return safe


def method_folders(methods: Iterable[str]) -> dict[str, str]:
    return safe_names(methods, reserved=["figures"])
