"""Memory and functions by their addresses, so that one table of integers can plan a whole run.

Whoever hands a kernel an address must keep what lies there alive until the kernel returns.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from artmap_nb.runtime.vectors import emit_data

Pointer = Any  # It can be indexed, and `load` and `store` take it as they take an array.


@intrinsic
def pointer_at(typing: Any, address: Any, dtype: Any) -> Any:
    """A pointer to values of `dtype`, which is a class such as `np.float32`, or one such value."""
    result = types.CPointer(getattr(dtype, "instance_type", dtype))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.intp, dtype), generate


@intrinsic
def record_at(typing: Any, address: Any, dtype: Any) -> Any:
    """The record of a structured `dtype` that lies at an address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(dtype.dtype))

    return dtype.dtype(types.intp, dtype), generate


@intrinsic
def array_at(typing: Any, address: Any, dtype: Any, shape: Any) -> Any:
    """The C-contiguous array at an address. Unlike `numba.carray`, routines may call it."""
    result = types.Array(dtype.instance_type, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, sides = context.make_array(result)(context, builder), args[2]
        steps = [cgutils.intp_t(result.dtype.bitwidth // 8)]
        for side in cgutils.unpack_tuple(builder, sides)[:0:-1]:
            steps.insert(0, builder.mul(steps[0], side))
        data = builder.inttoptr(args[0], array.data.type)
        context.populate_array(
            array, data=data, shape=sides, strides=steps, itemsize=steps[-1], meminfo=None
        )
        return cgutils.make_anonymous_struct(builder, [array[i] for i in range(len(array))])

    return result(types.intp, dtype, types.UniTuple(types.intp, len(shape))), generate


@intrinsic
def address_of(typing: Any, values: Any) -> Any:
    """Where an array or a record starts, or a pointer points."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_record = isinstance(values, types.Record)
        data = args[0] if is_record else emit_data(context, builder, values, args[0])
        return builder.ptrtoint(data, cgutils.intp_t)

    return types.intp(values), generate


@intrinsic(prefer_literal=True)
def register_space(typing: Any, count: Any) -> Any:
    """A constant `count` of float32 values on the stack, which LLVM may keep in registers."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            space = builder.alloca(ir.ArrayType(ir.FloatType(), count.literal_value))
        space.align = 64
        return builder.bitcast(space, ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(count), generate


@intrinsic
def call_at(typing: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    """Call the C function at an address. It takes three addresses or integers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * 3)
        addresses = [builder.inttoptr(value, cgutils.voidptr_t) for value in args[1:]]
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), addresses)

    return types.void(*[types.intp] * 4), generate


@intrinsic
def raise_atomically(typing: Any, values: Any, offset: Any, value: Any) -> Any:
    """`values[offset] = max(values[offset], value)` among threads, for float32 from 0 up."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = ir.IntType(32)  # Such floats are in the order of their bits.
        place = builder.gep(emit_data(context, builder, values, args[0]), [args[1]])
        bits = builder.bitcast(args[2], word)
        builder.atomic_rmw("max", builder.bitcast(place, word.as_pointer()), bits, "monotonic")

    return types.void(values, types.intp, types.float32), generate


def integer_record(*fields: str) -> np.dtype:
    """The type of a table's rows: an int64 for each word."""
    return np.dtype([(name, np.int64) for name in " ".join(fields).split()])
