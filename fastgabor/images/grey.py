"""Mixing an image's channels into one, in float32 and without losing faint detail.

A `view` is a record with the fields VIEW. It describes pixels in the order of memory, so a
photograph that EXIF turns is read as its transpose. A `sample` is any value of the pixels' type,
and makes Numba compile a function for that type alone.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from artmap_nb.runtime.compiler import inlined, python_and_kernels, routine
from artmap_nb.runtime.vectors import (
    LANES,
    Vector,
    converted,
    emit_shuffle,
    fma,
    largest,
    load,
    pointer_to,
    prefetch,
    select,
    splat,
    store,
    total,
)
from fastgabor.numerics.pointers import Pointer, address_of, pointer_at

# Grey, as MATLAB weighs it; red against green; and yellow against blue.
WEIGHTS = (
    (0.298936021293775, 0.587043074451121, 0.114020904255103),
    (2**-0.5, -(2**-0.5), 0.0),
    (6**-0.5, 6**-0.5, -2 * 6**-0.5),
)
PANEL = 512  # Columns that are worked on at once.
LINE = 8 * PANEL  # The float32 values that hold one row of a panel, whatever its type.

# Steps are in bytes. `blue_first` is for OpenCV's users, who pass `image[..., ::-1]`.
VIEW = "itemsize height width channels row_step column_step channel_step blue_first"

MISSING, BAD_ALPHA, OUT_OF_RANGE = 1, 2, 3
FAULTS = {
    MISSING: "holds NaN, infinity or no-data pixels; fill them, or leave them outside a mask "
    "with kind='texture'",
    BAD_ALPHA: "its fourth channel is not an alpha on the colours' scale (0 to 1, 255 or 65535)",
    OUT_OF_RANGE: "its largest value must lie between 1e-15 and 1e15; rescale it",
}

_AHEAD = 8  # Rows that are fetched before they are needed.


@python_and_kernels
def is_missing(values: Any) -> Any:
    """Whether values are not finite, or the extremes of float32 or float64 that mark no data."""
    size = np.abs(values)
    near = (size >= np.float64(3.39e38)) & (size <= np.float64(3.41e38))
    return near | np.logical_not(size < np.float64(1.79e308))


@routine
def typical_value(view: np.record, address: int, sample: float) -> float:
    """The median of three pixels on the diagonal, so that one hot pixel does not decide it."""
    address += view.channels // 3 * view.channel_step
    a = b = c = 0.0
    for quarters in range(1, 4):
        y, x = view.height * quarters // 4, view.width * quarters // 4
        value = pointer_at(address + y * view.row_step + x * view.column_step, sample)[0]
        a, b, c = b, c, np.float64(value)
    low, high = (a, b) if a < b else (b, a)
    return low if c < low else high if c > high else c


@routine
def measure_extremes(
    view: np.record,
    address: int,
    shape: tuple[int, int],
    sample: float,
    line: Pointer,
    out: Pointer,
) -> None:
    """Write the highest value of some float pixels, minus the lowest, and the same for alpha.

    The first is infinite if any value is not finite. `line` is LINE values of working memory.
    """
    zeros = splat(sample, LANES) - splat(sample, LANES)
    high = low = splat(pointer_at(address, sample)[0], LANES)
    not_finite, alpha_high, alpha_low = zeros, -math.inf, math.inf
    for y in range(shape[0]):
        for left in range(0, shape[1], PANEL):
            width = min(PANEL, shape[1] - left)
            row = address + y * view.row_step + left * view.column_step
            values = _packed_row(view, row, width, sample, line)
            count = max(width, LANES) * view.channels
            for start in range(0, count, LANES):
                some = load(values, min(start, count - LANES), LANES)
                high, low = max(some, high), min(some, low)
                not_finite = select(some - some <= zeros, not_finite, some - some)
            for x in range(width if view.channels == 4 else 0):
                alpha = np.float64(values[4 * x + 3])
                alpha_high, alpha_low = max(alpha_high, alpha), min(alpha_low, alpha)
    out[0] = largest(high) if total(not_finite) == 0 else math.inf
    out[1], out[2], out[3] = largest(zeros - low), alpha_high, -alpha_low


@routine
def float_levels(view: np.record, extremes: np.ndarray) -> tuple[float, float, int]:
    """A gain that brings float pixels near 1, their white, and their fault or 0.

    `extremes` is (part, 4), from `measure_extremes`.
    """
    high = depth = alpha_high = alpha_depth = -math.inf
    for part in range(len(extremes)):
        high, depth = max(high, extremes[part, 0]), max(depth, extremes[part, 1])
        alpha_high = max(alpha_high, extremes[part, 2])
        alpha_depth = max(alpha_depth, extremes[part, 3])
    if is_missing(high) or is_missing(depth):
        return 1.0, 1.0, MISSING
    limit = 1000 if view.itemsize == 8 else 120
    gain = math.ldexp(1.0, min(max(-math.frexp(max(high, depth))[1], -limit), limit))
    white = 1.0 if alpha_high <= 1.5 else 255.0 if alpha_high <= 255 * 1.5 else 65535.0
    off_scale = alpha_high > 1.5 * white or alpha_depth > white / 2
    bad = view.channels == 4 and (off_scale or (-alpha_depth < white and high > 16 * white))
    return gain, white, BAD_ALPHA if bad else 0


@routine
def mix(
    view: np.record,
    address: int,
    shape: tuple[int, int],
    channel: int,
    levels: tuple[float, float, float],
    samples: tuple[float, float],
    line: Pointer,
    out: tuple[Pointer, int],
) -> None:
    """Write one of `WEIGHTS`' sums, laid over white, to the plane `out`; PANEL columns at most.

    With `levels` of (origin, gain, white), a pixel is taken as `(value - origin) * gain`, and an
    alpha of `white` is opaque. `samples` are of the pixels' type and of the type to compute in.
    """
    (height, width), (sample, real), weights = shape, samples, WEIGHTS[channel]
    red = converted(splat(weights[2 * view.blue_first], LANES), real)
    green = converted(splat(weights[1], LANES), real)
    blue = converted(splat(weights[2 - 2 * view.blue_first], LANES), real)
    gain = converted(splat(levels[1], LANES), real)
    shift = converted(splat(-levels[0] * levels[1], LANES), real)
    opaque, grey = converted(splat(levels[2], LANES), real), red + blue + green
    white, one = fma(opaque, gain, shift) * grey, opaque / opaque
    channels, last = view.channels, max(0, width - LANES)
    factors = red, green, blue, gain, shift
    for y in range(height):
        values = _packed_row(view, address + y * view.row_step, width, sample, line)
        ahead = pointer_at(address_of(values) + _AHEAD * view.row_step, sample)
        target = pointer_to(out[0], y * out[1])
        # The last vector of a row overlaps the one before it.
        for start in range(0, width if channels == 1 else 0, LANES):
            x = start if start < last else last
            prefetch(ahead, x)
            value = fma(converted(load(values, x, LANES), real), gain, shift) * grey
            store(target, x, converted(value, np.float32(0)))
        for start in range(0, width if channels == 3 else 0, LANES):
            x = start if start < last else last
            prefetch(ahead, 3 * x)
            value = _weighed(_channels(pointer_to(values, 3 * x), 3), factors, real)
            store(target, x, converted(value, np.float32(0)))
        for start in range(0, width if channels == 4 else 0, LANES):
            x = start if start < last else last
            prefetch(ahead, 4 * x)
            pixels = _channels(pointer_to(values, 4 * x), 4)
            alpha = converted(pixels[3], real) / opaque
            value = _weighed(pixels, factors, real) * alpha + white * (one - alpha)
            store(target, x, converted(value, np.float32(0)))


@inlined
def _weighed(channels: tuple[Any, ...], factors: tuple[Any, ...], real: float) -> Any:
    """The sum of the first three channels. Green comes last, so that BGR gives RGB's bits."""
    red, green, blue, gain, shift = factors
    value = fma(converted(channels[0], real), gain, shift) * red
    value += fma(converted(channels[2], real), gain, shift) * blue
    return fma(fma(converted(channels[1], real), gain, shift), green, value)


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


@routine
def _packed_row(view: np.record, address: int, width: int, sample: float, line: Pointer) -> Pointer:
    """At least LANES pixels with no gaps between them: where they lie, or copied to `line`."""
    channels, step = view.channels, view.column_step
    if view.channel_step == view.itemsize and step == channels * view.itemsize and width >= LANES:
        return pointer_at(address, sample)
    copy = pointer_at(address_of(line), sample)
    for channel in range(channels):
        first = address + channel * view.channel_step
        for x in range(width):
            copy[x * channels + channel] = pointer_at(first + x * step, sample)[0]
        for x in range(width, LANES):
            copy[x * channels + channel] = copy[channel]
    return copy
