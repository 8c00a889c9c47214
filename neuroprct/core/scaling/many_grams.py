"""Gram matrices of the same few rows, each of other columns on other scales.

`gram_matrix` first gathers each one's columns from every row, which can take longer than multiplying them.
Here the matrix is transposed once, so that a column is one run of memory, and scaled on its way to the
product.
"""

import numpy as np

from neuroprct.core.compiled import inlined, kernel
from neuroprct.core.sums.gram import without_overflow
from neuroprct.core.sums.lanes import (
    LANES,
    aligned,
    load,
    load_unconverted,
    multiply_add,
    prefetch,
    store,
    where,
)

MOST_ROWS = 256
"""With more rows the products outweigh the gathering, and `gram_matrix` makes better use of the caches."""
DEPTH = 128
"""Columns whose products are summed in the working precision, before they are added in float64."""
TILE = 8
"""Rows of the Gram matrix that are held in registers, `LANES` entries of each."""


class Transposed:
    """A matrix, laid out for `gram`.

    Parameters
    ----------
    stored : ndarray of shape (n_rows, n_columns)
    """

    def __init__(self, stored: np.ndarray) -> None:
        self.n_rows, n_columns = stored.shape
        n_padded_rows = self.n_rows + -self.n_rows % LANES
        exact = np.float32 if np.can_cast(stored.dtype, np.float32) else np.float64
        self._columns = np.zeros((n_columns, n_padded_rows), exact)
        for start in range(0, n_columns, 512):  # a transposition is slow unless it fits the cache
            self._columns[start : start + 512, : self.n_rows] = stored[:, start : start + 512].T

    def gram(self, columns: np.ndarray, centre: np.ndarray, scale: np.ndarray, precision: type) -> np.ndarray:
        """The inner products of the rows of (matrix[:, columns] - centre) * scale.

        A missing cell counts as the centre.

        Parameters
        ----------
        columns : ndarray of int, of shape (k,)
        centre, scale : ndarray of shape (k,)
        precision : np.float32 or np.float64
            Of the multiplications.

        Returns
        -------
        float64 ndarray of shape (n_rows, n_rows)
        """
        n_strips = self._columns.shape[1] // LANES

        def compute(precision: type) -> np.ndarray:
            scaled = aligned(n_strips * DEPTH * LANES, precision).reshape(n_strips, DEPTH, LANES)
            return _gram(self._columns, self.n_rows, columns, centre, scale, scaled)

        return without_overflow(compute, precision)


@kernel
def _gram(
    columns: np.ndarray,
    n_rows: int,
    used: np.ndarray,
    centre: np.ndarray,
    scale: np.ndarray,
    scaled: np.ndarray,
) -> np.ndarray:
    """`Transposed.gram` of the `used` columns. `scaled` is room for `DEPTH`, in strips of `LANES` rows."""
    lower = np.zeros((columns.shape[1], columns.shape[1]))
    tile = np.zeros((TILE + 1, LANES), scaled.dtype)  # the last row stays zero
    for first in range(0, len(used), DEPTH):
        depth = min(DEPTH, len(used) - first)
        for k in range(depth):
            column = used[first + k]
            own_centre = centre[first + k]
            own_scale = scale[first + k]
            for strip in range(len(scaled)):
                value = (load(columns, (column, LANES * strip)) - own_centre) * own_scale
                store(scaled, (strip, k), where(value == value, value, 0.0))  # NaN differs from itself
        n_fetched = first + depth
        for strip in range(len(scaled)):
            for top in range(LANES * strip, n_rows, TILE):
                # The next columns are on their way from memory while these are multiplied.
                for column in used[n_fetched : min(n_fetched + 2, first + 2 * DEPTH)]:
                    for row in range(0, n_rows, LANES):
                        prefetch(columns, (column, row))
                n_fetched += 2
                _multiply_tile(scaled, depth, top, strip, tile)
                for row in range(TILE):
                    place = (top + row, LANES * strip)
                    store(lower, place, load(lower, place) + load(tile, row))

    gram = np.empty((n_rows, n_rows))
    for i in range(n_rows):
        for j in range(i + 1):
            gram[i, j] = gram[j, i] = lower[i, j]
    return gram


@inlined
def _multiply_tile(scaled: np.ndarray, depth: int, top: int, strip: int, tile: np.ndarray) -> None:
    """Write the inner products of the eight rows from `top` on with the rows of one strip."""
    own_strip = np.uint64(top // LANES)
    i = top & (LANES - TILE)  # their place in their own strip
    a = b = c = d = e = f = g = h = load_unconverted(tile, TILE)
    for k in range(depth):
        others = load_unconverted(scaled, (strip, k))
        a = multiply_add(scaled[own_strip, k, i], others, a)
        b = multiply_add(scaled[own_strip, k, i + 1], others, b)
        c = multiply_add(scaled[own_strip, k, i + 2], others, c)
        d = multiply_add(scaled[own_strip, k, i + 3], others, d)
        e = multiply_add(scaled[own_strip, k, i + 4], others, e)
        f = multiply_add(scaled[own_strip, k, i + 5], others, f)
        g = multiply_add(scaled[own_strip, k, i + 6], others, g)
        h = multiply_add(scaled[own_strip, k, i + 7], others, h)
    for row, products in enumerate((a, b, c, d, e, f, g, h)):
        store(tile, row, products)
