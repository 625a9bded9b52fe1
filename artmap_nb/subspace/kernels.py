"""Routing, projection and search. Every row gets the same arithmetic, whatever its batch."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from artmap_nb.heaps import pop, sink
from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, aligned_empty, bits, fma, load, splat, store, total

_QUAD = 4 * LANES  # Four registers at once hide the latency of a chain of sums.


@kernel
def route(rows: np.ndarray, centres: np.ndarray, clusters: np.ndarray) -> bool:
    """Find each row's nearest centre. Were the distances finite?"""
    columns, last = rows.shape[1], len(centres) - 1
    whole, finite = columns // LANES * LANES, True
    for row in range(len(rows)):
        least, clusters[row] = np.inf, 0
        for first in range(0, len(centres), 3):
            trio = (first, min(first + 1, last), min(first + 2, last))
            sum0 = sum1 = sum2 = splat(rows.dtype.type(0), LANES)
            for column in range(0, whole, LANES):
                value = load(rows, row * columns + column, LANES)
                gap0 = value - load(centres, trio[0] * columns + column, LANES)
                gap1 = value - load(centres, trio[1] * columns + column, LANES)
                gap2 = value - load(centres, trio[2] * columns + column, LANES)
                sum0, sum1, sum2 = (
                    fma(gap0, gap0, sum0),
                    fma(gap1, gap1, sum1),
                    fma(gap2, gap2, sum2),
                )
            sums = (total(sum0), total(sum1), total(sum2))
            for place in range(3):
                distance = sums[place]
                for column in range(whole, columns):
                    gap = rows[row, column] - centres[trio[place], column]
                    distance += gap * gap
                if distance < least:
                    least, clusters[row] = distance, trio[place]
        finite &= least < np.inf
    return finite


@kernel
def project(
    rows: np.ndarray,
    clusters: np.ndarray,
    means: np.ndarray,
    components: np.ndarray,
    codes: np.ndarray,
) -> bool:
    """Find each row's code in its cluster's subspace. Were the codes finite?"""
    for cluster in range(len(means)):  # One at a time, so that its components stay in the cache.
        waiting = -1
        for row in range(len(rows)):
            if clusters[row] == cluster and waiting < 0:
                waiting = row
            elif clusters[row] == cluster:
                _project_pair(rows, (waiting, row), means[cluster], components[cluster], codes)
                waiting = -1
        if waiting >= 0:
            _project_pair(rows, (waiting, waiting), means[cluster], components[cluster], codes)
    finite = True
    for code in codes.flat:
        finite &= code * code < np.inf
    return finite


@kernel
def _project_pair(
    rows: np.ndarray,
    pair: tuple[int, int],
    mean: np.ndarray,
    components: np.ndarray,
    codes: np.ndarray,
) -> None:
    columns, last = rows.shape[1], len(components) - 1
    whole = columns // LANES * LANES
    for first in range(0, len(components), 4):
        axes = (first, min(first + 1, last), min(first + 2, last), min(first + 3, last))
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(rows.dtype.type(0), LANES)
        for column in range(0, whole, LANES):
            centre = load(mean, column, LANES)
            a = load(rows, pair[0] * columns + column, LANES) - centre
            b = load(rows, pair[1] * columns + column, LANES) - centre
            axis = load(components, axes[0] * columns + column, LANES)
            a0, b0 = fma(a, axis, a0), fma(b, axis, b0)
            axis = load(components, axes[1] * columns + column, LANES)
            a1, b1 = fma(a, axis, a1), fma(b, axis, b1)
            axis = load(components, axes[2] * columns + column, LANES)
            a2, b2 = fma(a, axis, a2), fma(b, axis, b2)
            axis = load(components, axes[3] * columns + column, LANES)
            a3, b3 = fma(a, axis, a3), fma(b, axis, b3)
        sums = (
            (total(a0), total(a1), total(a2), total(a3)),
            (total(b0), total(b1), total(b2), total(b3)),
        )
        for place in range(8):
            row, component, code = pair[place // 4], axes[place % 4], sums[place // 4][place % 4]
            for column in range(whole, columns):
                code += (rows[row, column] - mean[column]) * components[component, column]
            codes[row, component] = code


@kernel
def residuals(
    rows: np.ndarray, codes: np.ndarray, mean: np.ndarray, basis: np.ndarray, out: np.ndarray
) -> None:
    """Each row's squared distance from what its code reconstructs."""
    columns = rows.shape[1]
    whole = columns // _QUAD * _QUAD
    for row in range(len(rows)):
        sums = splat(rows.dtype.type(0), _QUAD)
        for column in range(0, whole, _QUAD):
            gap = load(mean, column, _QUAD) - load(rows, row * columns + column, _QUAD)
            for axis in range(len(basis)):
                weight = splat(codes[row, axis], _QUAD)
                gap = fma(weight, load(basis, axis * columns + column, _QUAD), gap)
            sums = fma(gap, gap, sums)
        out[row] = total(sums)
        for column in range(whole, columns):
            rest = mean[column] - rows[row, column]
            for axis in range(len(basis)):
                rest += codes[row, axis] * basis[axis, column]
            out[row] += rest * rest


@kernel
def nearest(
    codes: np.ndarray,
    clusters: np.ndarray,
    index: tuple[np.ndarray, np.ndarray, np.ndarray],
    exemplars: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Find each code's nearest exemplars in its cluster; the earlier one wins a tie.

    `index` is what `build_index` returns.
    """
    tiles, members, starts = index
    k, axes = distances.shape[1], codes.shape[1]
    found = np.empty(_QUAD, codes.dtype)
    for row in range(len(codes)):
        squares, best = distances[row], exemplars[row]  # A heap, with the farthest on top.
        for place in range(k):
            best[place], squares[place] = -1, np.inf
        for tile in range(starts[clusters[row]], starts[clusters[row] + 1]):
            sums = splat(codes.dtype.type(0), _QUAD)
            for axis in range(axes):
                code = splat(codes[row, axis], _QUAD)
                gap = load(tiles, (tile * axes + axis) * _QUAD, _QUAD) - code
                sums = fma(gap, gap, sums)
            lanes = bits(sums < splat(squares[0], _QUAD))
            store(found, 0, sums)
            while lanes:
                lane = trailing_zeros(lanes)
                lanes &= lanes - 1
                if found[lane] < squares[0]:
                    squares[0], best[0] = found[lane], members[tile, lane]
                    sink(squares, best, np.int64(0), k)
        for last in range(k - 1, -1, -1):
            pop(squares, best, last)
            distances[row, last] = np.sqrt(squares[last])


def build_index(
    codes: np.ndarray, clusters: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The codes as (tile, axis, lane), the exemplar in each lane, and each cluster's first tile."""
    sizes = np.bincount(clusters, minlength=count)
    starts = np.concatenate([[0], np.cumsum(-(-sizes // _QUAD))])
    order = np.argsort(clusters, kind="stable")
    shifts = starts[:-1] * _QUAD - (np.cumsum(sizes) - sizes)
    tile, lane = np.divmod(np.arange(len(order)) + shifts[clusters[order]], _QUAD)
    tiles = aligned_empty((int(starts[-1]), codes.shape[1], _QUAD), codes.dtype)
    members = np.full((len(tiles), _QUAD), -1, np.int64)
    tiles[:] = np.inf
    tiles[tile, :, lane], members[tile, lane] = codes[order], order
    return tiles, members, starts
