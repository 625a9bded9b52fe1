"""Estimates of the extents of many boxes for a block of samples, in float32 vectors.

The *table* is a flat copy of the boxes, scaled to [0, 1]. Narrow data has a category in each lane:
(tile, column, lower or upper, lane). Wide data has a column in each: (category, lower or upper,
column). The *codes* are a block of samples, scaled alike.
"""

from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import inlined, routine
from artmap_nb.runtime.vectors import LANES, fma, load, padded, prefetch, splat, store, total

WIDTH = 16  # Any. Fixed, so that sums have the same order on every processor.
BLOCK = 16  # Samples screened in one pass over the table.
NARROW = 128  # The most columns that count as narrow.
STRIP = 512  # Columns of wide data screened at once, so that the codes stay in the L1 cache.

WorkSpace = tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]


class Categories(NamedTuple):
    """One network's arrays, with room to grow.

    lower, upper: (categories, columns). labels, counts, sizes, norms: (categories,).
    scaling: (low, high and 1 / (high − low); columns).
    """

    lower: np.ndarray
    upper: np.ndarray
    labels: np.ndarray
    counts: np.ndarray
    sizes: np.ndarray
    norms: np.ndarray  # |w|, in float32. NaN where unused, so that spare lanes never win.
    table: np.ndarray
    pairs: np.ndarray  # See `coarse`.
    scaling: np.ndarray


@inlined
def slack(columns: int) -> float:
    """A bound on an estimate's error: a float32 rounding for each step of the longest sum."""
    return columns * (NARROW + 32 + columns / STRIP) * 2.0**-23


def work_space(shape: tuple[int, ...], categories: int, dtype: type = np.float32) -> WorkSpace:
    """What a search of (rows, columns) samples works in. The first two are padded to whole vectors.

    The codes are (BLOCK, columns), and the extents (BLOCK + 2, categories), of which `search` uses
    the last two rows. Then come a float and an integer for each category.
    """
    rows, columns = shape
    codes: np.ndarray = np.zeros((min(BLOCK, rows + 3), padded(columns, WIDTH)), dtype)
    extents = np.empty((BLOCK + 2, padded(max(categories, 4 * WIDTH), WIDTH)), np.float32)
    return codes, extents, (np.zeros(extents.shape[1]), np.empty(categories, np.int64))


@inlined
def encode(samples: np.ndarray, scaling: np.ndarray, codes: np.ndarray) -> None:
    """Scale a block to [0, 1]. `scaling` has the rows low, high and 1 / (high − low)."""
    for row in range(len(samples)):
        for column in range(samples.shape[1]):
            codes[row, column] = scaled(samples[row, column], column, scaling)


@inlined
def scaled(value: float, column: int, scaling: np.ndarray) -> float:
    """One value. A wild one is moved in to where it is still beyond any box in the range."""
    value, far = (value - scaling[0, column]) * scaling[2, column], scaling.shape[1] + 2.0
    value = value if value > -far else -far
    return value if value < far else far


@inlined
def enter_wide(net: Categories, category: int) -> None:
    """Write one wide box into the table."""
    columns = net.lower.shape[1]
    pitch = padded(columns, WIDTH)
    lower, upper = net.table[2 * pitch * category :], net.table[(2 * category + 1) * pitch :]
    for column in range(columns):
        lower[column] = scaled(net.lower[category, column], column, net.scaling)
        upper[column] = scaled(net.upper[category, column], column, net.scaling)
    for column in range(columns, pitch):
        lower[column] = upper[column] = 0


@inlined
def screen_narrow(
    codes: np.ndarray, rows: int, table: np.ndarray, count: int, columns: int, extents: np.ndarray
) -> None:
    """Fill `extents` for this many rows and categories, and perhaps for a few beyond them."""
    pitch, stride, one = codes.shape[1], extents.shape[1], _hidden_one(table)
    for tile in range(0, count, WIDTH):
        for row in range(0, rows, 4):
            sum0 = sum1 = sum2 = sum3 = splat(np.float32(0), WIDTH)
            for column in range(columns):
                at = 2 * (tile * columns + WIDTH * column)
                lower, upper = load(table, at, WIDTH), load(table, at + WIDTH, WIDTH)
                at = row * pitch + column
                sum0 = _add_side(sum0, broadcast(codes, at), lower, upper, one)
                sum1 = _add_side(sum1, broadcast(codes, at + pitch), lower, upper, one)
                sum2 = _add_side(sum2, broadcast(codes, at + 2 * pitch), lower, upper, one)
                sum3 = _add_side(sum3, broadcast(codes, at + 3 * pitch), lower, upper, one)
            store(extents, row * stride + tile, sum0)
            store(extents, (row + 1) * stride + tile, sum1)
            store(extents, (row + 2) * stride + tile, sum2)
            store(extents, (row + 3) * stride + tile, sum3)


@routine
def screen_wide(
    codes: np.ndarray,
    rows: tuple[int, int],
    table: np.ndarray,
    categories: tuple[int, int],
    extents: np.ndarray,
) -> None:
    """Fill `extents` for a range of categories and of rows. The first row is a multiple of 4."""
    pitch, one = codes.shape[1], _hidden_one(table)
    for row in range(rows[0], (rows[1] + 3) // 4 * 4):
        for category in range(categories[0], categories[1]):
            extents[row, category] = 0
    for strip in range(0, pitch, STRIP):
        for category in range(categories[0], categories[1]):
            for row in range(rows[0], rows[1], 4):
                sum0 = sum1 = sum2 = sum3 = splat(np.float32(0), WIDTH)
                ahead = 4 * pitch + row // 4 % 2 * pitch  # Two boxes on: lower, then upper.
                for column in range(strip, min(strip + STRIP, pitch), WIDTH):
                    at = 2 * pitch * category + column
                    lower, upper = load(table, at, WIDTH), load(table, at + pitch, WIDTH)
                    prefetch(table, at + ahead)
                    at = row * pitch + column
                    sum0 = _add_side(sum0, load(codes, at, WIDTH), lower, upper, one)
                    sum1 = _add_side(sum1, load(codes, at + pitch, WIDTH), lower, upper, one)
                    sum2 = _add_side(sum2, load(codes, at + 2 * pitch, WIDTH), lower, upper, one)
                    sum3 = _add_side(sum3, load(codes, at + 3 * pitch, WIDTH), lower, upper, one)
                extents[row, category] += total(sum0)
                extents[row + 1, category] += total(sum1)
                extents[row + 2, category] += total(sum2)
                extents[row + 3, category] += total(sum3)


@inlined
def broadcast(codes: np.ndarray, offset: int) -> Any:
    """`codes.flat[offset]` in every lane."""
    return splat(total(load(codes, offset, 1)), WIDTH)


@inlined
def _add_side(sums: Any, value: Any, lower: Any, upper: Any, one: Any) -> Any:
    """sums + (max(upper, value) − min(lower, value)), to the last bit.

    Multiplying by one moves both sums to the multipliers. On AMD cores the adders are kept busy by
    max and min, so this is up to twice as fast.
    """
    return fma(fma(min(lower, value), one - one - one, max(upper, value)), one, sums)


@inlined
def _hidden_one(table: np.ndarray) -> Any:
    """Ones that the compiler cannot see, unless the processor has no fused multiply-add."""
    return splat(np.float32(1 if LANES == 4 else min(table.size, 1)), WIDTH)
