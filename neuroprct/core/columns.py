"""The type of a choice of columns. It is apart from the cohort, so that `predict` need not load Numba."""

import numpy as np

Columns = slice | np.ndarray
"""A run of columns, or their sorted indices."""
