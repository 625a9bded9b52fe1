"""Kernels that compare queries with int8 examples where they lie, so that none is unpacked.

A single query reads each example once, at the speed of memory. Sums of products are integers, so
every query gets the same answer whatever its batch.
"""

import math
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.vectors import (
    LANES,
    Vector,
    converted,
    emit_shuffle,
    fma,
    load,
    prefetch,
    splat,
    store,
)

STEP = 2 * LANES  # Entries that one multiplication takes.
PAIR, GROUP = 2, 4  # Views and examples that are compared at once.

_CELLS, _CACHE_LINE = PAIR * GROUP, 64
_LEAST_EXPONENT = -50  # Denormal results would be slow.
_INTEGER = ir.IntType(32)


class Signatures(NamedTuple):
    """Some rows of a table of descriptions, which need not be copied out of it."""

    rows: np.ndarray  # int8 (any, at least COLUMNS)
    norms: np.ndarray  # int32 (any, regions): squared lengths.
    chosen: np.ndarray  # int64 indices.

    def take(self, which: slice | np.ndarray) -> "Signatures":
        return self._replace(chosen=self.chosen[which])


class Regions(NamedTuple):
    """Runs of columns, each with a Gaussian kernel of its own. All fields are (regions,)."""

    numbers: np.ndarray  # Each one's column in the tables of norms.
    starts: np.ndarray  # Its first column in an example.
    stops: np.ndarray
    places: np.ndarray  # Its first column in a view, where each region is padded to whole steps.
    rates: np.ndarray  # float32: the kernel is share · exp(−rate · distance²).
    shares: np.ndarray  # float32


@kernel
def region_distances(
    rows: np.ndarray,
    chosen: np.ndarray,
    others: np.ndarray,
    partners: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
) -> np.ndarray:
    """(chosen, regions) int32 squared distances from `rows[chosen]` to `others[partners]`.

    Both tables are int8 (any, columns), and a region is a run of columns.
    """
    out = np.empty((len(chosen), len(starts)), np.int32)
    for place in range(len(chosen)):
        ahead = chosen[min(place + 1, len(chosen) - 1)] * rows.shape[1]
        for region in range(len(starts)):
            for column in range(starts[region], stops[region], _CACHE_LINE):
                prefetch(rows, ahead + column)
            first = rows[chosen[place], starts[region] : stops[region]]
            second, total = others[partners[place], starts[region] :], np.int32(0)
            for index in range(len(first)):
                gap = np.int32(first[index]) - np.int32(second[index])
                total = np.int32(total + gap * gap)
            out[place, region] = total
    return out


@kernel
def as_views(
    rows: np.ndarray, starts: np.ndarray, stops: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Copy the regions of int8 (rows, columns) to their places in zeroed int16 rows.

    A region's last step ends where the region does, so that no example is read past its end.
    The entries that it shares with the step before stay zero.
    """
    for row in range(len(rows)):
        for region in range(len(starts)):
            values, target = rows[row, starts[region] : stops[region]], out[row, places[region] :]
            whole = len(values) // STEP * STEP
            for index in range(whole):
                target[index] = values[index]
            for index in range(whole, len(values)):
                target[index + whole + STEP - len(values)] = values[index]


@kernel
def gaussian_sums(
    views: Signatures, examples: Signatures, regions: Regions, out: np.ndarray
) -> None:
    """`out[view, example]`, float32, is the sum of the regions' kernels.

    `views` are the queries and their mirror images: an even number of padded int16 rows.
    """
    count, pairs, last = len(regions.numbers), len(views.rows) // PAIR, len(examples.chosen) - 1
    own, products = (
        np.empty((count * pairs, _CELLS), np.int32),
        np.empty((count * pairs, _CELLS), np.int32),
    )
    for at in range(count * pairs):
        for cell in range(_CELLS):
            view = PAIR * (at % pairs) + cell // GROUP
            own[at, cell] = views.norms[view, regions.numbers[at // pairs]]
    theirs = np.empty((count, _CELLS), np.int32)
    starts, sums = np.empty(2 * GROUP, np.int64), np.empty((PAIR, GROUP), np.float32)
    for first in range(0, last + 1, GROUP):
        for member in range(2 * GROUP):
            starts[member] = examples.chosen[min(first + member, last)] * examples.rows.shape[1]
        for member in range(GROUP):
            example = examples.chosen[min(first + member, last)]
            for region in range(count):
                norm = examples.norms[example, regions.numbers[region]]
                theirs[region, member] = theirs[region, GROUP + member] = norm
        _multiply(views.rows, examples.rows, starts, regions, products)
        for pair in range(pairs):
            total = splat(np.float32(0), _CELLS)
            for region in range(count):
                at = (region * pairs + pair) * _CELLS
                both = load(own, at, _CELLS) + load(theirs, region * _CELLS, _CELLS)
                distances = both - load(products, at, _CELLS) - load(products, at, _CELLS)
                rate = -regions.rates[region]
                kernels = _exp(splat(rate, _CELLS) * converted(distances, rate))
                total = fma(kernels, splat(regions.shares[region], _CELLS), total)
            store(sums, 0, total)
            for view in range(PAIR):
                for member in range(min(GROUP, last + 1 - first)):
                    out[PAIR * pair + view, first + member] = sums[view, member]


@routine
def _multiply(
    views: np.ndarray, examples: np.ndarray, starts: np.ndarray, regions: Regions, out: np.ndarray
) -> None:
    """`out[region * pairs + pair]` = the products of two views with a group of examples.

    `starts` holds the flat offsets of that group, and then of the next, which is fetched meanwhile.
    """
    width, rows = views.shape[1], (starts[0], starts[1], starts[2], starts[3])
    ahead = (starts[4], starts[5], starts[6], starts[7])
    pairs = len(views) // PAIR
    for region in range(len(regions.starts)):
        start, stop = regions.starts[region], regions.stops[region]
        for pair in range(pairs):
            place = PAIR * pair * width + regions.places[region]
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(np.int32(0), LANES)
            for step in range(0, stop - start, STEP):
                column = min(start + step, stop - STEP)
                if not pair and step % _CACHE_LINE == 0:
                    for row in ahead:
                        prefetch(examples, row + column)
                a, b = load(views, place + step, STEP), load(views, place + width + step, STEP)
                values = load(examples, rows[0] + column, STEP)
                a0, b0 = _add_products(a0, a, values), _add_products(b0, b, values)
                values = load(examples, rows[1] + column, STEP)
                a1, b1 = _add_products(a1, a, values), _add_products(b1, b, values)
                values = load(examples, rows[2] + column, STEP)
                a2, b2 = _add_products(a2, a, values), _add_products(b2, b, values)
                values = load(examples, rows[3] + column, STEP)
                a3, b3 = _add_products(a3, a, values), _add_products(b3, b, values)
            totals = _totals((a0, a1, a2, a3, b0, b1, b2, b3))
            store(out, (region * pairs + pair) * _CELLS, totals)


def _add_neighbours(
    builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: int
) -> ir.Value:
    """The sums of neighbouring lanes of two vectors laid end to end; the first `lanes` of them."""
    evens, odds = (emit_shuffle(builder, first, second, range(at, 2 * lanes, 2)) for at in (0, 1))
    return builder.add(evens, odds)


@intrinsic
def _add_products(typing: object, sums: Vector, a: Vector, b: Vector) -> tuple:
    """`sums + (a * b).reshape(-1, 2).sum(1)` in int32, which x86 has one instruction for."""

    def generate(context: object, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        wide = ir.VectorType(_INTEGER, a.lanes)
        products = builder.mul(builder.sext(args[1], wide), builder.sext(args[2], wide))
        return builder.add(args[0], _add_neighbours(builder, products, products, sums.lanes))

    return sums(sums, a, b), generate


@intrinsic
def _totals(typing: object, vectors: types.UniTuple) -> tuple:
    """One vector of the sums of a tuple of int32 vectors."""

    def generate(context: object, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        parts = [builder.extract_value(args[0], index) for index in range(len(vectors))]
        while len(parts) > 1 or parts[0].type.count > len(vectors):
            lanes = parts[0].type.count
            if len(parts) == 1:
                parts = [_add_neighbours(builder, parts[0], parts[0], lanes // 2)]
            elif len(parts) * lanes == len(vectors):  # Vectors of four lanes end as two halves.
                parts = [emit_shuffle(builder, parts[0], parts[1], range(2 * lanes))]
            else:
                pairs = zip(parts[::2], parts[1::2], strict=True)
                parts = [_add_neighbours(builder, *pair, lanes) for pair in pairs]
        return parts[0]

    return Vector(types.int32, len(vectors))(vectors), generate


@intrinsic
def _exp(typing: object, vector: Vector) -> tuple:
    """`np.exp` of float32 that is not positive: a power of two times Taylor's series."""

    def generate(context: object, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        floats, integers = args[0].type, ir.VectorType(_INTEGER, vector.lanes)

        def every(value: float, kind: ir.Type = floats) -> ir.Constant:
            return ir.Constant(kind, [value] * vector.lanes)

        least = every(_LEAST_EXPONENT)
        x = builder.select(builder.fcmp_ordered(">", args[0], least), args[0], least)
        twos = builder.fsub(builder.fmul(x, every(1 / math.log(2))), every(0.5))
        twos = builder.fptosi(twos, integers)
        rest = builder.fsub(x, builder.fmul(builder.sitofp(twos, floats), every(math.log(2))))
        series = every(1 / math.factorial(7))
        for power in reversed(range(7)):
            series = builder.fadd(builder.fmul(series, rest), every(1 / math.factorial(power)))
        exponent = builder.shl(builder.add(twos, every(127, integers)), every(23, integers))
        return builder.fmul(series, builder.bitcast(exponent, floats))

    return vector(vector), generate
