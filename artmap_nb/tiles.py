"""Tiles for kernels: runs from several rows of a table, side by side in one wide vector.

LLVM keeps each run in a register of its own, and loads a row that is named twice only once. So a
tile is as fast as code that names each register, and it compiles far sooner.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from artmap_nb.runtime.compiler import inlined
from artmap_nb.runtime.vectors import Vector, emit_shuffle

Rows: TypeAlias = types.UniTuple  # Of indices. Its length is a power of two.


@inlined
def four_from(first: int, last: int) -> tuple[int, int, int, int]:
    """Four indices in a row, none of which goes beyond `last`."""
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@intrinsic(prefer_literal=True)
def load_rows(typing: object, table: types.Array, rows: Rows, column: object, lanes: object) -> Any:
    """`table[rows, column : column + lanes].ravel()`. A 1-D table stands for every row."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        places = _places(context, builder, table, args, lanes.literal_value)
        return _joined(builder, [builder.load(place, align=1) for place in places])

    tile = Vector(table.dtype, len(rows) * lanes.literal_value)
    return tile(table, Rows(types.intp, len(rows)), types.intp, lanes), generate


@intrinsic(prefer_literal=True)
def repeat_rows(
    typing: object, table: types.Array, rows: Rows, column: object, lanes: object
) -> Any:
    """`table[rows, column].repeat(lanes)`."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        values = [
            builder.load(place, align=1) for place in _places(context, builder, table, args, 1)
        ]
        return _joined(
            builder, [emit_shuffle(builder, one, one, [0] * lanes.literal_value) for one in values]
        )

    tile = Vector(table.dtype, len(rows) * lanes.literal_value)
    return tile(table, Rows(types.intp, len(rows)), types.intp, lanes), generate


@intrinsic
def store_rows(typing: object, table: types.Array, rows: Rows, column: object, tile: Vector) -> Any:
    """The inverse of `load_rows`."""
    lanes = tile.lanes // len(rows)

    def generate(context: Any, builder: ir.IRBuilder, signature: object, args: list) -> None:
        for row, place in enumerate(_places(context, builder, table, args, lanes)):
            run = emit_shuffle(builder, args[3], args[3], range(row * lanes, (row + 1) * lanes))
            builder.store(run, place, align=1)

    return types.void(table, Rows(types.intp, len(rows)), types.intp, tile), generate


@intrinsic
def row_totals(typing: object, tile: Vector, rows: Rows) -> Any:
    """`tile.reshape(len(rows), -1).sum(axis=1)`, by adding neighbours again and again."""

    def generate(context: object, builder: ir.IRBuilder, signature: object, args: list) -> ir.Value:
        sums, add = args[0], builder.fadd if isinstance(tile.dtype, types.Float) else builder.add
        while (lanes := sums.type.count) > len(rows):
            sums = add(*(emit_shuffle(builder, sums, sums, range(at, lanes, 2)) for at in (0, 1)))
        return sums

    return Vector(tile.dtype, len(rows))(tile, rows), generate


def _joined(builder: ir.IRBuilder, runs: list[ir.Value]) -> ir.Value:
    while len(runs) > 1:
        pairs = zip(runs[::2], runs[1::2], strict=True)
        runs = [emit_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return runs[0]


def _places(
    context: Any, builder: ir.IRBuilder, table: types.Array, args: list, lanes: int
) -> Iterator[ir.Value]:
    """A pointer to each run, for the arguments table, rows and column. Rows lie in one piece."""
    array, (_, rows, column, _) = context.make_array(table)(context, builder, args[0]), args
    first = builder.bitcast(builder.gep(array.data, [column]), ir.IntType(8).as_pointer())
    stride = builder.extract_value(array.strides, 0) if table.ndim == 2 else column.type(0)
    run = context.get_value_type(Vector(table.dtype, lanes)).as_pointer()
    for row in range(rows.type.count):
        offset = builder.mul(builder.extract_value(rows, row), stride)
        yield builder.bitcast(builder.gep(first, [offset]), run)
