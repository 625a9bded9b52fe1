"""Convolving row spectra down their columns directly, which for most kernels beats a second FFT."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, Vector, emit_call, fma, load, splat, store
from fastgabor.filters.packs import PARTS
from fastgabor.numerics.pairs import times_i

BLOCK = 3 if LANES == 16 else 2  # Rows at once. Their sums and the taps must fit the registers.


@kernel
def convolve_columns(
    spectrum: np.ndarray,
    top: int,
    taps: np.ndarray,
    evens: int,
    picks: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out[kernel, y]`, the spectrum of that kernel's response in row `top + y`."""
    _, height, pitch = out.shape
    depth = taps.shape[1]
    for vector in range(len(taps)):
        for y in range(0, height, BLOCK):
            centre = (top + y) * pitch + vector * LANES
            first_tap = vector * depth * PARTS * LANES
            _sum_block(
                evens, depth, pitch, spectrum, centre, taps, first_tap, sums, y * PARTS * LANES
            )
        for index in range(len(out)):
            a, b = splat(weights[index, 0], LANES), splat(weights[index, 1], LANES)
            c, d = splat(weights[index, 2], LANES), splat(weights[index, 3], LANES)
            at_a, at_b = picks[index, 0] * LANES, picks[index, 1] * LANES
            at_c, at_d = picks[index, 2] * LANES, picks[index, 3] * LANES
            for y in range(height):
                row = y * PARTS * LANES
                real = fma(a, load(sums, row + at_a, LANES), b * load(sums, row + at_b, LANES))
                imaginary = fma(c, load(sums, row + at_c, LANES), d * load(sums, row + at_d, LANES))
                store(out, (index * height + y) * pitch + vector * LANES, real + times_i(imaginary))


@intrinsic
def _sum_block(
    typing: Any,
    evens: Any,
    depth: Any,
    pitch: Any,
    spectrum: Any,
    centre: Any,
    taps: Any,
    first_tap: Any,
    sums: Any,
    first_sum: Any,
) -> Any:
    """`sums[y, part] = sum(taps[a, part] * (spectrum[y - a] ± spectrum[y + a]) for a < depth)`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, number = context.get_value_type(Vector(types.float32, LANES)), args[0].type

        def address(argument: int, index: Any, step: Any) -> Any:
            data = context.make_array(signature.args[argument])(
                context, builder, args[argument]
            ).data
            offset = builder.add(args[argument + 1], builder.mul(index, step))
            return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())

        def emit(even_parts: int) -> None:
            totals = [
                cgutils.alloca_once_value(builder, vector(None)) for _ in range(BLOCK * PARTS)
            ]
            with cgutils.for_range(builder, args[1]) as loop:
                row_of_taps = address(5, loop.index, number(PARTS * LANES))
                for y in range(BLOCK):
                    above, below = (
                        builder.load(address(3, move(number(y), loop.index), args[2]), align=4)
                        for move in (builder.sub, builder.add)
                    )
                    folds = builder.fadd(above, below), builder.fsub(above, below)
                    for part, total in enumerate(totals[y * PARTS : (y + 1) * PARTS]):
                        tap = builder.load(builder.gep(row_of_taps, [number(part)]), align=4)
                        terms = [tap, folds[part >= even_parts], builder.load(total)]
                        builder.store(emit_call(builder, "fmuladd", vector, terms), total)
            for place, total in enumerate(totals):
                builder.store(
                    builder.load(total), address(7, number(place), number(LANES)), align=4
                )

        for even_parts in range(PARTS + 1):
            with builder.if_then(builder.icmp_signed("==", args[0], number(even_parts))):
                emit(even_parts)

    index = types.intp
    return types.void(index, index, index, spectrum, index, taps, index, sums, index), generate
