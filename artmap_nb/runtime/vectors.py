"""SIMD vectors for kernels, as LLVM vector types that LLVM lowers for any processor.

A vector has a dtype and a constant number of lanes; one wider than a register is split over
several. Vectors of one type support `+ - * /` and comparisons. Offsets count elements from an
array's first element, whatever its shape, or from a pointer, and are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

from artmap_nb.runtime.compiler import python_and_kernels
from artmap_nb.runtime.processor import LANES as LANES

_INDEX = ir.IntType(32)
_primitive = intrinsic(prefer_literal=True)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}x{lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


@python_and_kernels
def padded(length: int, multiple: int = 2 * LANES) -> int:
    """`length`, rounded up, by default to pairs of vectors; in Python or in a kernel."""
    return -(-length // multiple) * multiple


def aligned_empty(shape: int | tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape if isinstance(shape, tuple) else (shape,)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def emit_data(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """The address of the first element of an array, or of what a pointer points to."""
    if isinstance(kind, types.CPointer):
        return value
    return context.make_array(kind)(context, builder, value).data


def _pointer(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    """The address of element `args[1]` of the array `args[0]`, as a pointer to a vector."""
    data = emit_data(context, builder, signature.args[0], args[0])
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def emit_call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    """Call the LLVM intrinsic `name`, overloaded on the vector that is its last argument."""
    vector = args[-1].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def emit_shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    mask = ir.Constant(ir.VectorType(_INDEX, len(picks)), picks)
    return builder.shuffle_vector(first, second, mask)


def _fold(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine a vector's halves until one lane is left."""
    while (half := value.type.count // 2) > 0:
        low = emit_shuffle(builder, value, value, range(half))
        value = combine(low, emit_shuffle(builder, value, value, range(half, 2 * half)))
    return builder.extract_element(value, _INDEX(0))


@intrinsic
def pointer_to(typing: Any, values: Any, offset: Any) -> Any:
    """A pointer to `values.flat[offset]`, for an array or a pointer."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(emit_data(context, builder, values, args[0]), [args[1]])

    return types.CPointer(values.dtype)(values, types.intp), generate


@_primitive
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`array.flat[offset : offset + lanes]`."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, signature, args, context.get_value_type(vector))
        return builder.load(pointer, align=1)

    return vector(array, offset, lanes), generate


@_primitive
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`array.flat[offset : offset + lanes] = vector`."""
    if vector.dtype != array.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args, args[2].type), align=1)

    return types.void(array, offset, vector), generate


@_primitive
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value`, in its own dtype, in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(types.unliteral(value), lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = builder.insert_element(empty, args[0], _INDEX(0))
        return emit_shuffle(builder, first, empty, [0] * vector.lanes)

    return vector(vector.dtype, lanes), generate


@intrinsic
def converted(typing: Any, vector: Any, like: Any) -> Any:
    """Integer or float lanes, in the type of the float `like`."""
    result = Vector(like, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if vector == result:
            return args[0]
        convert = builder.fpext if like.bitwidth > vector.dtype.bitwidth else builder.fptrunc
        if isinstance(vector.dtype, types.Integer):
            convert = builder.sitofp if vector.dtype.signed else builder.uitofp
        return convert(args[0], context.get_value_type(result))

    return result(vector, like), generate


@_primitive
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused where the processor can."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_call(builder, "fmuladd", args[0].type, list(args))

    return (a(a, b, c), generate) if a == b == c else None


@_primitive
def select(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """`np.where(mask, a, b)`."""
    return a(mask, a, b), lambda context, builder, signature, args: builder.select(*args)


@_primitive
def total(typing: Any, vector: Any) -> Any:
    """The sum of a float vector's lanes, a power of two, added by halves."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(builder, args[0], builder.fadd)

    return vector.dtype(vector), generate


@_primitive
def largest(typing: Any, vector: Any) -> Any:
    """The largest of a float vector's lanes, a power of two. None may be NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(builder, args[0], lambda a, b: _extreme(">")(builder, vector.dtype, a, b))

    return vector.dtype(vector), generate


@_primitive
def bits(typing: Any, mask: Any) -> Any:
    """The result of a comparison as an integer, with lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    """The place of the lowest bit that is set, such as the first true lane of `bits`."""
    return word(word), lambda context, builder, _, args: builder.cttz(args[0], cgutils.false_bit)


@_primitive
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to fetch the cache line of `array.flat[offset]`, which may lie past the end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _pointer(context, builder, signature, args, ir.IntType(8))
        function_type = ir.FunctionType(ir.VoidType(), [address.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(2), _INDEX(1)])  # Read, to L2, data.

    return types.void(array, offset), generate


@_primitive
def transpose_tile(
    typing: Any, source: Any, offset: Any, stride: Any, target: Any, start: Any, step: Any
) -> Any:
    """Transpose LANES × LANES values, given each array's first offset and row stride."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = context.get_value_type(Vector(source.dtype, LANES))

        def row(side: slice, number: int) -> Any:
            array, first, pitch = args[side]
            at = builder.add(first, builder.mul(pitch, pitch.type(number)))
            return _pointer(
                context, builder, types.void(*signature.args[side]), (array, at), vector
            )

        rows = [builder.load(row(slice(0, 3), number), align=1) for number in range(LANES)]
        for bit in (1 << power for power in range(LANES.bit_length() - 1)):
            # Exchange one bit of the row's number with the same bit of the lane's.
            low = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
            high = [lane + LANES if lane & bit else lane + bit for lane in range(LANES)]
            rows = [
                emit_shuffle(builder, rows[at & ~bit], rows[at | bit], high if at & bit else low)
                for at in range(LANES)
            ]
        for number, value in enumerate(rows):
            builder.store(value, row(slice(3, 6), number), align=1)

    index = types.intp
    return types.void(source, index, index, target, index, index), generate


def _define(function: Any, emit: Callable[[Any, Any, Any, Any], Any], mask: bool = False) -> None:
    """Teach Numba `function` of two equal vector types; `emit` gets builder, dtype and values."""

    @type_callable(function)
    def infer(context: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            if isinstance(a, Vector) and a == b:
                return Vector(types.boolean, a.lanes) if mask else a
            return None

        return typer

    @lower_builtin(function, Vector, Vector)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, signature.args[0].dtype, *args)


def _arithmetic(name: str) -> Callable[[Any, Any, Any, Any], Any]:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        return getattr(builder, f"f{name}" if isinstance(dtype, types.Float) else name)(a, b)

    return emit


def _comparison(symbol: str) -> Callable[[Any, Any, Any, Any], Any]:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, a, b)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)

    return emit


def _extreme(symbol: str) -> Callable[[Any, Any, Any, Any], Any]:
    compare = _comparison(symbol)
    return lambda builder, dtype, a, b: builder.select(compare(builder, dtype, a, b), a, b)


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), _arithmetic(_name))
    _define(getattr(operator, f"i{_name}"), _arithmetic(_name))
_define(operator.truediv, _arithmetic("div"))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), _comparison(_symbol), mask=True)
_define(min, _extreme("<"))
_define(max, _extreme(">"))
