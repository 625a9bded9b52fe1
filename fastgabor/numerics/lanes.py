"""More operations on vectors: rearranging their lanes, converting them, and functions."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from artmap_nb.runtime.compiler import inlined
from artmap_nb.runtime.vectors import (
    LANES,
    Vector,
    emit_call,
    emit_shuffle,
    fma,
    load,
    select,
    splat,
)

_ORDINALS = np.arange(LANES, dtype=np.float32)
# Chebyshev's interpolant of atan(x) / x from 0 to 1, by powers of x², highest first.
_ARCTANGENT: tuple[float, ...] = (0.002766283, -0.015731249, 0.042137623, -0.074568548, 0.106183706)
_ARCTANGENT += (-0.141977978, 0.199918720, -0.333330367, 0.999999982)


def _rearrangement(picks: Callable[[int], Iterable[int]]) -> Any:
    """An intrinsic that takes a vector's lanes `picks(lanes)`."""

    def rearrange(typing: Any, vector: Any) -> Any:
        chosen = list(picks(vector.lanes))

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit_shuffle(builder, args[0], args[0], chosen)

        return Vector(vector.dtype, len(chosen))(vector), generate

    return intrinsic(rearrange)


backwards = _rearrangement(lambda lanes: reversed(range(lanes)))
low_half = _rearrangement(lambda lanes: range(lanes // 2))
high_half = _rearrangement(lambda lanes: range(lanes // 2, lanes))
spread = _rearrangement(lambda lanes: np.arange(lanes).repeat(LANES).tolist())


def within_rows(picks: Iterable[int]) -> Any:
    """An intrinsic that takes the lanes `picks` of each LANES values of a vector."""
    chosen = list(picks)
    return _rearrangement(
        lambda lanes: [row + at for row in range(0, lanes, LANES) for at in chosen]
    )


swapped_in_pairs = within_rows(lane ^ 1 for lane in range(LANES))
pairs_backwards = within_rows(lane ^ (LANES - 2) for lane in range(LANES))


def shuffle(picks: np.ndarray) -> Any:
    """An intrinsic that takes the lanes `picks` of two vectors, laid end to end."""
    chosen = picks.tolist()

    def pick(typing: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit_shuffle(builder, args[0], args[1], chosen)

        return Vector(first.dtype, len(chosen))(first, second), generate

    return intrinsic(pick)


# `real[0], imaginary[0], real[1]` and so on: complex numbers as NumPy and FFTW hold them.
interleaved = shuffle(np.arange(2 * LANES).reshape(2, LANES).T.ravel())


@intrinsic(prefer_literal=True)
def every(typing: Any, vector: Any, first: Any, step: Any) -> Any:
    """`vector[first::step]`, for constants."""
    if not isinstance(first, types.IntegerLiteral) or not isinstance(step, types.IntegerLiteral):
        return None
    picks = range(first.literal_value, vector.lanes, step.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], args[0], picks)

    return Vector(vector.dtype, len(picks))(vector, first, step), generate


@intrinsic
def load_rows(typing: Any, pointer: Any, pitch: Any, like: Any) -> Any:
    """A vector as long as `like`, of LANES values from each of some rows that are `pitch` apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row_type, place, rows = ir.VectorType(args[2].type.element, LANES), args[0], []
        for _ in range(like.lanes // LANES):
            rows.append(builder.load(builder.bitcast(place, row_type.as_pointer()), align=1))
            place = builder.gep(place, [args[1]])
        while len(rows) > 1:
            both = range(2 * rows[0].type.count)
            rows = [
                emit_shuffle(builder, a, b, both)
                for a, b in zip(rows[::2], rows[1::2], strict=True)
            ]
        return rows[0]

    return like(pointer, types.intp, like), generate


@intrinsic
def store_rows(typing: Any, pointer: Any, pitch: Any, vector: Any) -> Any:
    """Store each LANES values of `vector` in a row of their own, `pitch` after the last."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = args[0]
        for first in range(0, vector.lanes, LANES):
            row = emit_shuffle(builder, args[2], args[2], range(first, first + LANES))
            builder.store(row, builder.bitcast(place, row.type.as_pointer()), align=1)
            place = builder.gep(place, [args[1]])

    return types.void(pointer, types.intp, vector), generate


@intrinsic
def repeated(typing: Any, vector: Any, like: Any) -> Any:
    """`vector` again and again, until it is as long as `like`."""
    picks = [lane % vector.lanes for lane in range(like.lanes)]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], args[0], picks)

    return like(vector, like), generate


@intrinsic
def gathered(typing: Any, values: Any, indices: Any) -> Any:
    """`values[indices]`, for a pointer and a vector of integers; 0 for a negative index."""
    result = Vector(values.dtype, indices.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = found = context.get_value_type(result)(None)
        usable = builder.icmp_signed(">=", args[1], args[1].type(None))
        places = builder.select(usable, args[1], args[1].type(None))
        for lane in map(ir.IntType(32), range(indices.lanes)):
            value = builder.load(builder.gep(args[0], [builder.extract_element(places, lane)]))
            found = builder.insert_element(found, value, lane)
        return builder.select(usable, found, zeros)

    return result(values, indices), generate


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """`max` of floats that are not NaN, for a result that is stored where one of them came from.

    LLVM would turn `max` into a masked store there, which is very slow with AMD's AVX2.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = emit_call(builder, "maxnum", args[0].type, list(args))
        result.fastmath.add("nnan")
        return result

    return a(a, b), generate


def _function(name: str) -> Any:
    def apply(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit_call(builder, name, args[0].type, list(args))

        return vector(vector), generate

    return intrinsic(apply)


square_root = _function("sqrt")
absolute = _function("fabs")


@inlined
def constant(value: float) -> Any:
    """LANES float32 copies of `value`."""
    return splat(np.float32(value), LANES)


@inlined
def first_lanes(count: int) -> Any:
    """A mask for `select` that is true in the first `count` of LANES lanes."""
    return load(_ORDINALS, 0, LANES) < constant(count)


@inlined
def angle_of(x: Any, y: Any) -> Any:
    """`np.arctan2(y, x)` for LANES float32 values."""
    zero, across, up = constant(0), absolute(x), absolute(y)
    ratio = min(across, up) / max(max(across, up), constant(1e-37))
    square, series = ratio * ratio, zero
    for coefficient in _ARCTANGENT:
        series = fma(series, square, constant(coefficient))
    angle = series * ratio
    angle = select(up > across, constant(math.pi / 2) - angle, angle)
    angle = select(x < zero, constant(math.pi) - angle, angle)
    return select(y < zero, zero - angle, angle)
