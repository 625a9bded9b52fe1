"""Sums of Gaussian kernels between views and int8 examples, which are read where they lie.

A *view* is a query or its mirror image. Sums of products are integers, so every query gets the same
answer whatever its batch, and whichever of the two kernels here serves it.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from artmap_nb.runtime.compiler import inlined, kernel
from artmap_nb.runtime.vectors import (
    LANES,
    Vector,
    aligned_empty,
    emit_call,
    emit_shuffle,
    load,
    padded,
    prefetch,
    splat,
    store,
)
from artmap_nb.tiles import four_from, load_rows, repeat_rows, row_totals, store_rows

# A run of columns with a kernel of its own, share · exp(−rate · distance²). Its `number` is its
# column in the tables of norms.
REGION = np.dtype(
    [("number", "i8"), ("start", "i8"), ("stop", "i8"), ("rate", "f4"), ("share", "f4")]
)

_STEP = 2 * LANES  # Entries that one multiplication takes.
_TILE = 8 * LANES  # Sums that stay in registers.
_CACHE_LINE = 64
_LEAST_POWER = -72  # Of two. Denormal results would be slow.
_TAYLOR = [math.log(2) ** power / math.factorial(power) for power in range(7)]  # Of 2 ** x.


class CodedRows(NamedTuple):
    """Some rows of a table of descriptions or their codes, which need not be copied out of it."""

    rows: np.ndarray  # int8 (any, columns)
    norms: np.ndarray  # int32 (any, regions): squared lengths.
    chosen: np.ndarray  # int64 indices.

    @classmethod
    def whole(cls, rows: np.ndarray, norms: np.ndarray) -> Self:
        return cls(rows, norms, np.arange(len(rows), dtype=np.int64))

    def take(self, which: slice | np.ndarray) -> Self:
        return self._replace(chosen=self.chosen[which])


def region_distances(
    rows: np.ndarray, chosen: np.ndarray, others: np.ndarray, partners: np.ndarray, runs: np.ndarray
) -> np.ndarray:
    """(chosen, runs) int32 squared distances from `rows[chosen]` to `others[partners]`.

    Both tables are int8 (any, columns). `runs` has a first column and a stop in each row.
    """
    out = np.empty((len(chosen), len(runs)), np.int32)
    _fill_distances(rows, chosen, others, partners, runs, out)
    return out


@kernel
def _fill_distances(
    rows: np.ndarray,
    chosen: np.ndarray,
    others: np.ndarray,
    partners: np.ndarray,
    runs: np.ndarray,
    out: np.ndarray,
) -> None:
    for place in range(len(chosen)):
        ahead = chosen[min(place + 1, len(chosen) - 1)] * rows.shape[1]
        for run in range(len(runs)):
            start, stop, total = runs[run, 0], runs[run, 1], np.int32(0)
            for column in range(start, stop, _CACHE_LINE):
                prefetch(rows, ahead + column)
            first, second = rows[chosen[place], start:], others[partners[place], start:]
            for index in range(stop - start):
                gap = np.int32(first[index]) - np.int32(second[index])
                total = np.int32(total + gap * gap)
            out[place, run] = total


def sums_for_few(
    views: np.ndarray, norms: np.ndarray, examples: CodedRows, regions: np.ndarray
) -> np.ndarray:
    """The float32 (view, example) sums of the regions' kernels, for int8 views and their norms.

    Each example is read once and in order, so a single query goes at the speed of memory.
    """
    packed = aligned_empty((len(views), padded(views.shape[1]) + _STEP * len(regions)), np.int16)
    squares = np.empty((len(regions), 4 * len(views) + 4), np.int32)
    out = np.empty((len(views), padded(len(examples.chosen), 4)), np.float32)
    _fill_for_few(views, norms, examples, regions, (packed, squares), out)
    return out[:, : len(examples.chosen)]


@kernel
def _fill_for_few(
    views: np.ndarray,
    norms: np.ndarray,
    examples: CodedRows,
    regions: np.ndarray,
    space: tuple[np.ndarray, np.ndarray],
    out: np.ndarray,
) -> None:
    """Two views meet four examples at once, and the lanes hold a run of columns.

    The `space` is for the views as int16, with zeros where a window shows another region, and for
    four examples' squared distances, (region, view and example).
    """
    (packed, squares), place = space, 0
    for region in regions:
        start, width = _window(region.start, region.stop, views.shape[1])
        for view in range(len(views)):
            at = view * packed.shape[1] + place
            store(packed, at, splat(np.int16(0), _STEP))
            store(packed, at + width - _STEP, splat(np.int16(0), _STEP))
            source = views[view, region.start :]
            target = packed[view, place + region.start - start :]
            for column in range(region.stop - region.start):
                target[column] = source[column]
        place += width
    for first in range(0, len(examples.chosen), 4):
        four, ahead, place = _four(examples.chosen, first), _four(examples.chosen, first + 4), 0
        for index in range(len(regions)):
            region = regions[index]
            start, width = _window(region.start, region.stop, views.shape[1])
            their_norms = load_rows(examples.norms, four + four, region.number, 1)
            for a in range(0, len(views), 2):
                b = min(a + 1, len(views) - 1)
                ours, sums = (a, a, a, a, b, b, b, b), splat(np.int32(0), _TILE)
                for step in range(0, width, _STEP):
                    if not a and step % _CACHE_LINE == 0:
                        _prefetch_rows(examples.rows, ahead, start + step)
                    theirs = load_rows(examples.rows, four + four, start + step, _STEP)
                    sums = _add_products(sums, load_rows(packed, ours, place + step, _STEP), theirs)
                both = load_rows(norms, ours, region.number, 1) + their_norms
                dots = row_totals(sums, ours)
                store(squares, index * squares.shape[1] + 4 * a, both - dots - dots)
            place += width
        for a in range(0, len(views), 2):  # In the loop above, exponentials would stall the rest.
            tile = splat(np.float32(0), 8)
            for index in range(len(regions)):
                distances = load(squares, index * squares.shape[1] + 4 * a, 8)
                tile = _plus_kernel(tile, distances, regions[index].rate, regions[index].share)
            store_rows(out, (a, min(a + 1, len(views) - 1)), first, tile)


def sums_for_many(
    views: np.ndarray, norms: np.ndarray, examples: CodedRows, regions: np.ndarray
) -> np.ndarray:
    """The same as `sums_for_few`, for many views and regions of whole steps.

    It never adds across lanes, which makes it nearly twice as fast on short regions.
    """
    every = np.arange(padded(len(views), _STEP)).clip(0, len(views) - 1)
    pairs = views[every].astype(np.int16).view(np.int32)
    panels = aligned_empty((len(every) // _STEP, pairs.shape[1], _STEP), np.int32)
    panels[:] = pairs.reshape(len(panels), _STEP, -1).swapaxes(1, 2)
    (out := aligned_empty((padded(len(examples.chosen), 4), len(every)))).fill(0)
    space = aligned_empty((4, int((regions["stop"] - regions["start"]).max()) // 2), np.int32)
    _add_for_many(panels, norms[every].T.copy(), examples, regions, space, out)
    return out[: len(examples.chosen), : len(views)].T


@kernel
def _add_for_many(
    panels: np.ndarray,
    norms: np.ndarray,
    examples: CodedRows,
    regions: np.ndarray,
    pairs: np.ndarray,
    out: np.ndarray,
) -> None:
    """A panel of views meets four examples at once, and each lane holds a view.

    A *pair* is two neighbouring columns, as int16 in the halves of an int32.
    panels: (panel, pair, view). norms: (region, view). pairs: (4, pair), to work in.
    out: (example, view).
    """
    for region in regions:  # One region of all the views stays in the cache.
        count = (region.stop - region.start) // 2
        for first in range(0, len(examples.chosen), 4):
            four, ahead = _four(examples.chosen, first), _four(examples.chosen, first + 4)
            for pair in range(0, count, LANES):
                _prefetch_rows(examples.rows, ahead, region.start + 2 * pair)
                values = load_rows(examples.rows, four, region.start + 2 * pair, _STEP)
                store_rows(pairs, (0, 1, 2, 3), pair, _as_pairs(values))
            their_norms = repeat_rows(examples.norms, four, region.number, _STEP)
            lines = (first, first + 1, first + 2, first + 3)
            for panel in range(len(panels)):
                views, sums = panels[panel, region.start // 2], splat(np.int32(0), _TILE)
                for pair in range(count):
                    theirs = repeat_rows(pairs, (0, 1, 2, 3), pair, _STEP)
                    sums = _add_products(sums, load_rows(views, four, pair * _STEP, _STEP), theirs)
                both = load_rows(norms[region.number], four, panel * _STEP, _STEP) + their_norms
                tile = load_rows(out, lines, panel * _STEP, _STEP)
                tile = _plus_kernel(tile, both - sums - sums, region.rate, region.share)
                store_rows(out, lines, panel * _STEP, tile)


@inlined
def _window(start: int, stop: int, columns: int) -> tuple[int, int]:
    """The first column and the width of some whole steps that cover a region, within the row."""
    width = padded(stop - start, _STEP)
    return min(start, columns - width), width


@inlined
def _four(chosen: np.ndarray, first: int) -> tuple[int, int, int, int]:
    """`chosen[first : first + 4]`, filled up with the last."""
    a, b, c, d = four_from(min(first, len(chosen) - 1), len(chosen) - 1)
    return chosen[a], chosen[b], chosen[c], chosen[d]


@inlined
def _prefetch_rows(table: np.ndarray, rows: tuple[int, ...], column: int) -> None:
    for row in rows:
        prefetch(table, row * table.shape[1] + column)


@intrinsic
def _as_pairs(typing: object, values: Vector) -> tuple:
    """`values.astype(np.int16).view(np.int32)`."""

    def generate(context: object, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        halves = builder.sext(args[0], _integers(16, values.lanes))
        return builder.bitcast(halves, _integers(32, values.lanes // 2))

    return Vector(types.int32, values.lanes // 2)(values), generate


@intrinsic
def _add_products(typing: object, sums: Vector, a: Vector, b: Vector) -> tuple:
    """`sums + (a * b).reshape(-1, 2).sum(1)` in int32, which x86 has one instruction for.

    `a` and `b` hold int8, int16, or pairs of int16.
    """
    lanes = 2 * sums.lanes

    def generate(context: object, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        factors = (
            builder.bitcast(value, _integers(min(kind.dtype.bitwidth, 16), lanes))
            for kind, value in ((a, args[1]), (b, args[2]))
        )
        products = builder.mul(*(builder.sext(each, _integers(32, lanes)) for each in factors))
        evens, odds = (
            emit_shuffle(builder, products, products, range(at, lanes, 2)) for at in (0, 1)
        )
        return builder.add(args[0], builder.add(evens, odds))

    return sums(sums, a, b), generate


@intrinsic
def _plus_kernel(
    typing: object, sums: Vector, squares: Vector, rate: object, share: object
) -> tuple:
    """`sums + share * np.exp(-rate * squares)` in float32, for int32 squares.

    The exponential is a whole power of two times Taylor's series for the rest.
    """

    def generate(context: object, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        floats, integers = args[0].type, args[1].type

        def every(value: ir.Value | float) -> ir.Value:
            value = value if isinstance(value, ir.Value) else floats.element(value)
            first = builder.insert_element(floats(ir.Undefined), value, integers.element(0))
            return emit_shuffle(builder, first, first, [0] * sums.lanes)

        x = builder.sitofp(args[1], floats)
        x = builder.fmul(x, every(builder.fmul(args[2], floats.element(-1 / math.log(2)))))
        least = every(_LEAST_POWER)
        x = builder.select(builder.fcmp_ordered(">", x, least), x, least)
        # Adding this rounds x, and leaves the exponent of its power of two in the lowest bits.
        shift = every(1.5 * 2**23 + 127)
        rounded = builder.fadd(x, shift)
        rest, series = builder.fsub(x, builder.fsub(rounded, shift)), every(_TAYLOR[-1])
        for term in reversed(_TAYLOR[:-1]):
            series = emit_call(builder, "fmuladd", floats, [series, rest, every(term)])
        power = builder.shl(builder.bitcast(rounded, integers), integers([23] * sums.lanes))
        values = builder.fmul(series, builder.bitcast(power, floats))
        return emit_call(builder, "fmuladd", floats, [values, every(args[3]), args[0]])

    return sums(sums, squares, rate, share), generate


def _integers(bits: int, lanes: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), lanes)
