"""The innermost loop of every matrix product, with its sums held in registers."""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from artmap_nb.runtime.vectors import LANES, Vector, emit_call, emit_shuffle

WIDTH = 2 * LANES  # Planes are padded to a multiple of this many columns.


def padded(length: int, multiple: int = WIDTH) -> int:
    """`length`, rounded up."""
    return -(-length // multiple) * multiple


@intrinsic(prefer_literal=True)
def multiply_block(
    typing: Any, rows: Any, width: Any, depth: Any, left: Any, right: Any, out: Any, add: Any
) -> Any:
    """`out[r, c] = sum(left[k, r] * right[k, c] for k in range(depth))`, or `+=` if `add`.

    Each matrix is (float32 array, offset of its first value, step from row to row). `right` and
    `out` may go on with a second offset and step, for a second product with the same `left`.
    `width`, the number of columns, is a constant. So is `rows`, or else it varies from 1 to 6.
    """
    if not isinstance(width, types.IntegerLiteral):
        return None
    choices = [rows.literal_value] if isinstance(rows, types.IntegerLiteral) else range(1, 7)
    matrices = [types.Tuple((m[0], *[types.intp] * (len(m) - 1))) for m in (left, right, out)]
    products = range(len(right) // 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = context.get_value_type(Vector(types.float32, width.literal_value))

        def address(matrix: int, product: int, row: Any, pointee: Any) -> Any:
            array, *places = cgutils.unpack_tuple(builder, args[3 + matrix])
            index = builder.add(places[2 * product], builder.mul(places[2 * product + 1], row))
            data = context.make_array(matrices[matrix][0])(context, builder, array).data
            return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())

        def emit(count: int) -> None:
            places = list(itertools.product(products, map(args[2].type, range(count))))
            targets = [address(2, product, row, vector) for product, row in places]
            sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in targets]
            with builder.if_then(args[6]):
                for total, target in zip(sums, targets, strict=True):
                    builder.store(builder.load(target, align=4), total)
            with cgutils.for_range(builder, args[2]) as loop:
                values = [
                    builder.load(address(1, product, loop.index, vector), align=4)
                    for product in products
                ]
                weights = address(0, 0, loop.index, ir.FloatType())
                for (product, row), total in zip(places, sums, strict=True):
                    weight = builder.load(builder.gep(weights, [row]))
                    one = builder.insert_element(vector(None), weight, ir.IntType(32)(0))
                    everywhere = emit_shuffle(builder, one, one, [0] * vector.count)
                    terms = [everywhere, values[product], builder.load(total)]
                    builder.store(emit_call(builder, "fmuladd", vector, terms), total)
            for total, target in zip(sums, targets, strict=True):
                builder.store(builder.load(total), target, align=4)

        for count in choices:
            with builder.if_then(builder.icmp_signed("==", args[0], args[0].type(count))):
                emit(count)

    return types.void(types.intp, width, types.intp, *matrices, types.boolean), generate
