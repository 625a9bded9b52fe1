"""The search for the nearest codes. Every row gets the same arithmetic, whatever its batch."""

import numpy as np

from artmap_nb.heaps import pop, sink
from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import (
    LANES,
    aligned_empty,
    bits,
    fma,
    load,
    splat,
    store,
    trailing_zeros,
)

QUAD = 4 * LANES  # Four registers at once hide the latency of a chain of sums.


@kernel
def nearest(
    codes: np.ndarray,
    clusters: np.ndarray,
    index: tuple[np.ndarray, np.ndarray, np.ndarray],
    exemplars: np.ndarray,
    distances: np.ndarray,
    found: np.ndarray,
) -> None:
    """Find each code's nearest exemplars in its cluster; the earlier one wins a tie.

    codes: (rows, axes). clusters: (rows,). index: what `tile_codes` returns.
    exemplars, distances: (rows, k), nearest first. found: (QUAD,), to work in.
    """
    tiles, members, starts = index
    k, axes = distances.shape[1], codes.shape[1]
    for row in range(len(codes)):
        squares, best = distances[row], exemplars[row]  # A heap, with the farthest on top.
        for place in range(k):
            best[place], squares[place] = -1, np.inf
        for tile in range(starts[clusters[row]], starts[clusters[row] + 1]):
            sums = splat(codes.dtype.type(0), QUAD)
            for axis in range(axes):
                code = splat(codes[row, axis], QUAD)
                gap = load(tiles, (tile * axes + axis) * QUAD, QUAD) - code
                sums = fma(gap, gap, sums)
            lanes = bits(sums < splat(squares[0], QUAD))
            store(found, 0, sums)
            while lanes:
                lane = trailing_zeros(lanes)
                lanes &= lanes - 1
                if found[lane] < squares[0]:
                    squares[0], best[0] = found[lane], members[tile, lane]
                    sink(squares, best, 0, k)
        for last in range(k - 1, -1, -1):
            pop(squares, best, last)
            distances[row, last] = np.sqrt(squares[last])


def tile_codes(
    codes: np.ndarray, clusters: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The codes as (tile, axis, lane), the exemplar in each lane, and each cluster's first tile."""
    sizes = np.bincount(clusters, minlength=count)
    starts = np.concatenate([[0], np.cumsum(-(-sizes // QUAD))])
    order = np.argsort(clusters, kind="stable")
    shifts = starts[:-1] * QUAD - (np.cumsum(sizes) - sizes)
    tile, lane = np.divmod(np.arange(len(order)) + shifts[clusters[order]], QUAD)
    tiles = aligned_empty((int(starts[-1]), codes.shape[1], QUAD), codes.dtype)
    members = np.full((len(tiles), QUAD), -1, np.int64)
    tiles[:] = np.inf
    tiles[tile, :, lane], members[tile, lane] = codes[order], order
    return tiles, members, starts
