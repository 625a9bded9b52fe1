"""Lower bounds on the extents of many narrow boxes, in 16-bit integers, for training.

They take half the instructions of `screen`'s estimates, and `search` needs no more than a bound.
A *pair* holds one column of the weights w = (lower, 1 − upper) or of a sample A = (a, 1 − a) in
the two halves of 32 bits. Weights are rounded down and samples up, so that |w| − |A ∧ w|, the
sample's distance from the box, is never overstated, and is exact inside the box.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from artmap_nb.artmap.screen import WIDTH, Categories, broadcast, scaled
from artmap_nb.runtime.compiler import inlined
from artmap_nb.runtime.vectors import Vector, emit_call, fma, load, splat, store

BLOCK = 4  # Samples screened in one pass over the pairs.


@inlined
def levels(columns: int) -> float:
    """The integer that stands for 1: the largest whose sum over the columns fits 16 bits."""
    return float(65535 // max(columns, 2))


@inlined
def _level(value: float, top: float) -> float:
    """A scaled value, from 0 to `top`. Moving wild ones there only shortens distances."""
    level = value * top if value > 0 else 0.0
    return level if level < top else top


@inlined
def encode_pairs(samples: np.ndarray, scaling: np.ndarray, codes: np.ndarray) -> None:
    """samples: (rows, columns). scaling: (3, columns). codes: (rows or more, columns) int32."""
    top = levels(samples.shape[1])
    for row in range(len(samples)):
        for column in range(samples.shape[1]):
            level = _level(scaled(samples[row, column], column, scaling), top)
            codes[row, column] = np.int32(np.ceil(level)) | (np.int32(top) - np.int32(level)) << 16


@inlined
def enter_narrow(net: Categories, category: int) -> None:
    """Write one narrow box into `screen`'s table, and into the pairs with the sum of its halves.

    The pairs are (tile, column and then the sums, lane), flat.
    """
    columns, lane, norm = net.lower.shape[1], category % WIDTH, 0
    in_table, in_pairs = 2 * columns * (category - lane), (columns + 1) * (category - lane)
    table, pairs, top = net.table[in_table + lane :], net.pairs[in_pairs + lane :], levels(columns)
    for column in range(columns):
        lower = scaled(net.lower[category, column], column, net.scaling)
        upper = scaled(net.upper[category, column], column, net.scaling)
        table[2 * WIDTH * column], table[2 * WIDTH * column + WIDTH] = lower, upper
        low, high = np.int32(_level(lower, top)), np.int32(top - np.ceil(_level(upper, top)))
        pairs[WIDTH * column] = low | high << 16
        norm += int(low + high)
    pairs[WIDTH * columns] = norm


@inlined
def screen_pairs(
    codes: np.ndarray,
    pairs: np.ndarray,
    norms: np.ndarray,
    categories: tuple[int, int],
    columns: int,
    extents: np.ndarray,
) -> None:
    """Bound the extents of a range of categories for a block.

    codes: (BLOCK or more, columns). norms: (categories,).
    extents: (BLOCK or more, categories).
    """
    pitch, stride = codes.shape[1], extents.shape[1]
    step, whole = splat(np.float32(1 / levels(columns)), WIDTH), splat(np.float32(columns), WIDTH)
    for tile in range(categories[0] // WIDTH * WIDTH, categories[1], WIDTH):
        start = tile * (columns + 1)
        sum0 = sum1 = sum2 = sum3 = splat(np.int32(0), WIDTH)
        norm, size = load(pairs, start + WIDTH * columns, WIDTH), whole - load(norms, tile, WIDTH)
        for column in range(columns):
            weights = load(pairs, start + WIDTH * column, WIDTH)
            sum0 = _add_minima(sum0, weights, broadcast(codes, column))
            sum1 = _add_minima(sum1, weights, broadcast(codes, pitch + column))
            sum2 = _add_minima(sum2, weights, broadcast(codes, 2 * pitch + column))
            sum3 = _add_minima(sum3, weights, broadcast(codes, 3 * pitch + column))
        store(extents, tile, fma(_less_halves(norm, sum0), step, size))
        store(extents, stride + tile, fma(_less_halves(norm, sum1), step, size))
        store(extents, 2 * stride + tile, fma(_less_halves(norm, sum2), step, size))
        store(extents, 3 * stride + tile, fma(_less_halves(norm, sum3), step, size))


@intrinsic
def _add_minima(typing: object, sums: Vector, first: Vector, second: Vector) -> tuple:
    """`sums + np.minimum(first, second)`, for each half of each pair."""

    def generate(context: object, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        halves = ir.VectorType(ir.IntType(16), 2 * sums.lanes)
        before, *both = (builder.bitcast(value, halves) for value in args)
        after = builder.add(before, emit_call(builder, "smin", halves, both))
        return builder.bitcast(after, args[0].type)

    return sums(sums, first, second), generate


@intrinsic
def _less_halves(typing: object, whole: Vector, pairs: Vector) -> tuple:
    """Each lane of `whole` less both halves of a pair, as float32."""

    def generate(context: object, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        mask, shift = (ir.Constant(args[0].type, [value] * whole.lanes) for value in (0xFFFF, 16))
        both = builder.add(builder.and_(args[1], mask), builder.lshr(args[1], shift))
        floats = ir.VectorType(ir.FloatType(), whole.lanes)
        return builder.sitofp(builder.sub(args[0], both), floats)

    return Vector(types.float32, whole.lanes)(whole, pairs), generate
