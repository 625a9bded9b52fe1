"""The natural logarithm of a vector, which LLVM would take one lane at a time."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from artmap_nb.runtime.compiler import inlined
from artmap_nb.runtime.vectors import fma
from fastgabor.numerics.lanes import constant

_ROOT_HALF = 0x3F3504F3  # The bits of √½ as a float32.


@intrinsic
def _split(typing: Any, vector: Any) -> Any:
    """m and e, with `vector = m * 2**e` and m from √½ to √2."""
    result = types.UniTuple(vector, 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, words = args[0].type, ir.VectorType(ir.IntType(32), vector.lanes)
        bits, shift = builder.bitcast(args[0], words), words([23] * vector.lanes)
        exponent = builder.ashr(builder.sub(bits, words([_ROOT_HALF] * vector.lanes)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), floats)
        return context.make_tuple(builder, result, [mantissa, builder.sitofp(exponent, floats)])

    return result(vector), generate


@inlined
def logarithm(values: Any) -> Any:
    """`np.log` of LANES normal float32 values above 0."""
    mantissa, exponent = _split(values)
    ratio = (mantissa - constant(1)) / (mantissa + constant(1))
    square, series = ratio * ratio, constant(2 / 7)
    for coefficient in (2 / 5, 2 / 3, 2.0):  # Of 2 artanh(x) / x.
        series = fma(series, square, constant(coefficient))
    return fma(exponent, constant(math.log(2)), series * ratio)
