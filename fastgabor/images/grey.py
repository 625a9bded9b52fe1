"""Mixing an image's channels into one, and resizing it down the columns on the way.

The work is done in float32 without losing faint detail. `mixer` gives a small function for each
type of pixel that occurs, which the kernel in `resampling` calls by its address.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from artmap_nb.runtime.compiler import addressed, inlined
from artmap_nb.runtime.vectors import (
    LANES,
    Vector,
    converted,
    emit_shuffle,
    fma,
    load,
    pointer_to,
    prefetch,
    splat,
    store,
)
from fastgabor.images.resize import VISIT
from fastgabor.images.views import PART, VIEW
from fastgabor.numerics.pointers import pointer_at, record_at

# Grey, as MATLAB weighs it; red against green; and yellow against blue.
WEIGHTS = (
    (0.298936021293775, 0.587043074451121, 0.114020904255103),
    (2**-0.5, -(2**-0.5), 0.0),
    (6**-0.5, 6**-0.5, -2 * 6**-0.5),
)
# Whole numbers in the same proportions, to within 5e-8. With them, sums of bytes are exact in
# float32, so the origin can be taken from the sum and not from each channel.
_WHOLE_WEIGHTS = (14189.0, 27864.0, 5412.0), (1.0, -1.0, 0.0), (1.0, 1.0, -2.0)

_VISIT_SIZE = VISIT.itemsize


@functools.cache
def mixer(dtype: np.dtype, channels: int) -> int:
    """The address of `mix` for these pixels."""
    sample, is_bytes, pixel_size = dtype.type(0), dtype.itemsize == 1, dtype.itemsize * channels
    real = np.float64(0) if dtype.itemsize == 8 else np.float32(0)  # The type to mix in.
    weights = _WHOLE_WEIGHTS if is_bytes else WEIGHTS

    @addressed
    def mix(view_address: int, part_address: int, out_address: int) -> None:
        """Mix a part's columns by one row of `WEIGHTS`, and resize them down into a plane.

        Transparent pixels are laid over white. Each old row adds to the four new rows that are
        under way. Those stay in registers while a vector of columns has its turn, and are `kept` in
        working memory between turns.
        """
        view, part = record_at(view_address, VIEW), record_at(part_address, PART)
        gain, shift = _lanes(part.gain, real), _lanes(-part.origin * part.gain, real)
        if channels == 1:
            scale = splat(np.float32(0 if part.channel else 1), LANES)
        else:
            own, red_at = weights[part.channel], 2 * view.blue_first
            red, blue = _lanes(own[red_at], real), _lanes(own[2 - red_at], real)
            green, grey = _lanes(own[1], real), red + blue + _lanes(own[1], real)
            scale = splat(np.float32(WEIGHTS[part.channel][1] / own[1]), LANES)
        if channels == 4:
            opaque, one = _lanes(part.white, real), _lanes(1.0, real)
            white = fma(opaque, gain, shift) * grey
        zeros, last = splat(np.float32(0), LANES), max(0, view.width - LANES)
        pixels_address, row_step, pitch = part.address, view.row_step, part.pitch
        ahead = view.visits_at_once * row_step  # To the same pixel in the next turn's rows.
        for top in range(0, view.visit_count, view.visits_at_once):
            visits = view.visits + top * _VISIT_SIZE
            end = visits + min(view.visits_at_once, view.visit_count - top) * _VISIT_SIZE
            for start in range(part.start, part.stop, LANES):
                x = min(start, last)  # The last vector of a row overlaps the one before it.
                kept = pointer_at(part.work + 16 * start, np.float32)
                first = second = third = fourth = zeros
                if top:
                    first, second = load(kept, 0, LANES), load(kept, LANES, LANES)
                    third, fourth = load(kept, 2 * LANES, LANES), load(kept, 3 * LANES, LANES)
                column = pixels_address + x * pixel_size
                new_row = record_at(visits, VISIT).new_row
                out = pointer_at(out_address + 4 * (new_row * pitch + x), np.float32)
                at = visits
                while at < end:
                    visit = record_at(at, VISIT)
                    row = column + visit.old_row * row_step
                    prefetch(pointer_at(row + ahead, sample), 0)
                    if channels == 1:
                        value = converted(load(pointer_at(row, sample), 0, LANES), real)
                        value = fma(value, gain, shift)
                    else:
                        pixels = _channels(pointer_at(row, sample), channels)
                        if is_bytes:
                            value = fma(converted(pixels[0], real), red, shift * grey)
                            value = fma(converted(pixels[2], real), blue, value)
                            value = fma(converted(pixels[1], real), green, value)
                        else:  # Green comes last, so that BGR gives RGB's bits.
                            value = fma(converted(pixels[0], real), gain, shift) * red
                            value += fma(converted(pixels[2], real), gain, shift) * blue
                            value = fma(fma(converted(pixels[1], real), gain, shift), green, value)
                    if channels == 4:
                        alpha = converted(pixels[3], real) / opaque
                        value = value * alpha + white * (one - alpha)
                    mixed, shares = converted(value, np.float32(0)), pointer_at(at, np.float32)
                    first = fma(mixed, splat(shares[0], LANES), first)
                    second = fma(mixed, splat(shares[1], LANES), second)
                    third = fma(mixed, splat(shares[2], LANES), third)
                    fourth = fma(mixed, splat(shares[3], LANES), fourth)
                    if visit.completes:
                        store(out, 0, first * scale)
                        out = pointer_to(out, pitch)
                        first, second, third, fourth = second, third, fourth, zeros
                    at += _VISIT_SIZE
                store(kept, 0, first)
                store(kept, LANES, second)
                store(kept, 2 * LANES, third)
                store(kept, 3 * LANES, fourth)

    return mix()


@inlined
def _lanes(value: float, real: np.floating) -> Any:
    """LANES copies of `value`, in the type of `real`."""
    return converted(splat(value, LANES), real)


@intrinsic(prefer_literal=True)
def _channels(typing: Any, pixels: Any, count: Any) -> Any:
    """A vector for each of the `count` channels of LANES pixels. Integers are widened to int32.

    Each half of the pixels has a load of its own, and zeros are picked along with each value. A
    channel then takes one shuffle within the halves of a register, where it would take four.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None
    step, is_float = count.literal_value, isinstance(pixels.dtype, types.Float)
    channel = Vector(pixels.dtype if is_float else types.int32, LANES)
    overlap = (4 - step) * LANES  # Of the two loads, which together cover the pixels exactly.
    starts = [step * pixel + overlap * (2 * pixel >= LANES) for pixel in range(LANES)]
    zeros = [] if is_float else [4 * LANES] * (32 // pixels.dtype.bitwidth - 1)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        half = context.get_value_type(Vector(pixels.dtype, 2 * LANES)).as_pointer()
        places = args[0], builder.gep(args[0], [ir.IntType(32)(2 * LANES - overlap)])
        low, high = (builder.load(builder.bitcast(place, half), align=1) for place in places)
        both, vectors = emit_shuffle(builder, low, high, range(4 * LANES)), []
        for first in range(step):
            picks = [pick for start in starts for pick in (start + first, *zeros)]
            picked = emit_shuffle(builder, both, both.type(None), picks)
            vectors.append(builder.bitcast(picked, context.get_value_type(channel)))
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(channel, step)(pixels, count), generate
