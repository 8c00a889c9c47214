"""A matrix of rows x features, with where it came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuroprct.layouts import Layout


@dataclass(eq=False)
class Dataset:
    """A matrix and its space: `values_in_space_order = values_by_matrix_column[column_order]`."""

    matrix: np.ndarray
    space: Layout
    column_order: np.ndarray | None = None
    row_names: list[str] | None = None
    row_digests: list[str] = field(default_factory=list)
    files: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


def file_records(checksums: dict[str, str]) -> list[dict[str, str]]:
    return [{"path": path, "sha256": checksum} for path, checksum in checksums.items()]
