"""The innermost loop of every matrix product, with its sums held in registers."""

import functools
import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from artmap_nb.runtime.vectors import LANES, Vector, emit_call, emit_data, emit_shuffle

WIDTH = 2 * LANES  # Planes are padded to a multiple of this many columns.


@intrinsic(prefer_literal=True)
def multiply_block(
    typing: Any, rows: Any, width: Any, depth: Any, left: Any, right: Any, out: Any, add: Any
) -> Any:
    """`out[r, c] = sum(left[k, r] * right[k, c] for k in range(depth))`, or `+=` if `add`.

    Each matrix is (float32 array or pointer, first offset, step from row to row). `right` and
    `out` may go on with a second offset and step, for a second product with the same `left`.
    `rows` and `width`, the number of columns, are constants.
    If `depth` is (count, pointer to integers), those are the rows of `right` that are read, and
    there must be at least one.
    """
    if not isinstance(rows, types.IntegerLiteral) or not isinstance(width, types.IntegerLiteral):
        return None
    matrices = [types.Tuple((m[0], *[types.intp] * (len(m) - 1))) for m in (left, right, out)]
    picked = isinstance(depth, types.BaseTuple)
    lanes = min(LANES, width.literal_value)
    # The registers that one row of `right` takes: which product, and from which column.
    strips = list(itertools.product(range(len(right) // 2), range(0, width.literal_value, lanes)))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, number = context.get_value_type(Vector(types.float32, lanes)), args[0].type
        count_of_rows = builder.extract_value(args[2], 0) if picked else args[2]

        def address(matrix: int, row: Any, product: int, column: int, pointee: Any = vector) -> Any:
            array, *places = cgutils.unpack_tuple(builder, args[3 + matrix])
            index = builder.add(places[2 * product], builder.mul(places[2 * product + 1], row))
            data = emit_data(context, builder, matrices[matrix][0], array)
            first = builder.gep(builder.gep(data, [index]), [number(column)])
            return builder.bitcast(first, pointee.as_pointer())

        def add_products(sums: dict[Any, Any], k: Any) -> None:
            source = (
                builder.load(builder.gep(builder.extract_value(args[2], 1), [k])) if picked else k
            )

            @functools.cache
            def weight(row: int) -> Any:
                value = builder.load(address(0, k, 0, row, ir.FloatType()))
                one = builder.insert_element(vector(None), value, ir.IntType(32)(0))
                return emit_shuffle(builder, one, one, [0] * lanes)

            @functools.cache
            def values(strip: tuple[int, int]) -> Any:
                return builder.load(address(1, source, *strip), align=4)

            for (row, strip), total in sums.items():
                terms = [weight(row), values(strip), builder.load(total)]
                builder.store(emit_call(builder, "fmuladd", vector, terms), total)

        places = list(itertools.product(range(rows.literal_value), strips))
        if rows.literal_value < len(strips):  # Only the shorter side fits beside the sums.
            places.sort(key=lambda place: place[1])
        targets = [address(2, number(row), *strip) for row, strip in places]
        # Adding to −0 changes no number, so LLVM can make the first step a plain product.
        nothing = vector([-0.0 if picked else 0.0] * lanes)
        sums = {place: cgutils.alloca_once_value(builder, nothing) for place in places}
        with builder.if_then(args[6]):
            for total, target in zip(sums.values(), targets, strict=True):
                builder.store(builder.load(target, align=4), total)
        if picked:  # Such sums are short, so it pays to take their first step before the loop.
            add_products(sums, cgutils.intp_t(0))
        with cgutils.for_range(builder, count_of_rows, cgutils.intp_t(int(picked))) as loop:
            add_products(sums, loop.index)
            last_block = builder.block
        _keep_rolled(builder.module, last_block.terminator)
        for total, target in zip(sums.values(), targets, strict=True):
            builder.store(builder.load(total), target, align=4)

    depth = depth if picked else types.intp
    return types.void(rows, width, depth, *matrices, types.boolean), generate


def _keep_rolled(module: ir.Module, jump_back: ir.Instruction) -> None:
    """Stop LLVM from unrolling a loop. That takes long, and this one has enough work a step."""
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = module.add_metadata([module.get_unique_name("loop"), hint])
    loop.operands = loop, hint  # LLVM wants a loop's description to start with itself.
    jump_back.set_metadata("llvm.loop", loop)
