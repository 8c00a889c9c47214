"""Many values in a few words, for messages."""

from collections import Counter
from collections.abc import Iterable
from typing import Any


def listed(items: Iterable[Any], limit: int = 8) -> str:
    """The first few items, for a message."""
    words = [str(item) for item in items]
    shown = ", ".join(word if len(word) < 200 else word[:200] + "..." for word in words[:limit])
    return shown + (f" and {len(words) - limit:,} more" if len(words) > limit else "")


def counted(cells: Iterable[str]) -> str:
    """Each value with its count, commonest first, for a message."""
    return listed((f"{str(cell)!r} ({count})" for cell, count in Counter(sorted(cells)).most_common()), 12)
