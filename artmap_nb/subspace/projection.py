"""Projection on axes. Every row gets the same arithmetic, whatever its batch or thread.

BLAS would sum in an order that changes with the number of rows and threads.
"""

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import converted
from artmap_nb.subspace.rows import as_rows, steps
from artmap_nb.subspace.tiles import tile_sums
from artmap_nb.tiles import load_rows, store_rows
from artmap_nb.validation import not_finite

_BLOCK = 4096  # Columns. This much of all the axes stays in the cache while the rows pass.


def project(
    X: np.ndarray,
    mean: np.ndarray,
    axes: np.ndarray,
    n_jobs: int | None,
    scales: np.ndarray | None = None,
) -> np.ndarray:
    """`(X - mean) @ axes.T * scales`, in the dtype of `mean`. The axes may be integers."""
    codes = np.empty((len(X), len(axes)), mean.dtype)
    factors = np.ones(len(axes)) if scales is None else scales.astype(np.float64)

    def fill(at: slice) -> None:
        rows = as_rows(X[at], mean.dtype)
        if not project_rows(rows, np.arange(len(rows)), mean, axes, factors, codes[at]):
            raise not_finite(X)

    thread_map(fill, steps(X), n_jobs)
    return codes


def project_rows(
    rows: np.ndarray,
    picks: np.ndarray,
    mean: np.ndarray,
    axes: np.ndarray,
    scales: np.ndarray,
    codes: np.ndarray,
) -> bool:
    """`codes[picks] = (rows[picks] - mean) @ axes.T * scales`. Were their squares finite?

    rows: (rows, columns). picks: (picks,). mean: (columns,). axes: (axes, columns).
    scales: (axes,). codes: (rows, axes).
    """
    sums = np.zeros((len(picks) + 1, len(axes) + 3))  # With room for the last tile's spare sums.
    return _project(rows, picks, mean, axes, scales, sums, codes)


@kernel
def _project(
    rows: np.ndarray,
    picks: np.ndarray,
    mean: np.ndarray,
    axes: np.ndarray,
    scales: np.ndarray,
    sums: np.ndarray,
    codes: np.ndarray,
) -> bool:
    for start in range(0, len(mean), _BLOCK):
        columns = (start, min(start + _BLOCK, len(mean)))
        for place in range(0, len(picks), 2):
            pair, places = (picks[place], picks[min(place + 1, len(picks) - 1)]), (place, place + 1)
            for first in range(0, len(axes), 4):
                tile = converted(tile_sums(rows, pair, mean, axes, first, columns), 0.0)
                store_rows(sums, places, first, load_rows(sums, places, first, 4) + tile)
    finite = True
    for place in range(len(picks)):
        for axis in range(len(axes)):
            codes[picks[place], axis] = code = codes.dtype.type(sums[place, axis] * scales[axis])
            finite &= code * code < np.inf
    return finite
