"""Mixing an image's channels into one, in float32 and without losing faint detail."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from artmap_nb.runtime.compiler import routine
from artmap_nb.runtime.vectors import (
    LANES,
    converted,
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
from fastgabor.images.pixel_table import FLOAT32, FLOAT64, UINT8, UINT16
from fastgabor.numerics.lanes import every
from fastgabor.numerics.pointers import Pointer, address_of, pointer_at

# Grey, as MATLAB weighs it; red against green; and yellow against blue.
WEIGHTS = (
    (0.298936021293775, 0.587043074451121, 0.114020904255103),
    (2**-0.5, -(2**-0.5), 0.0),
    (6**-0.5, 6**-0.5, -2 * 6**-0.5),
)
PANEL = 512  # Columns that are worked on at once.
LINE = 8 * PANEL  # The float32 values that hold a panel's row in any type.

MISSING, BAD_ALPHA, OUT_OF_RANGE = 1, 2, 3
FAULTS = {
    MISSING: "holds NaN, infinity or no-data pixels; fill them, or leave them outside a mask "
    "with kind='texture'",
    BAD_ALPHA: "its fourth channel is not an alpha on the colours' scale (0 to 1, 255 or 65535)",
    OUT_OF_RANGE: "its largest value must lie between 1e-15 and 1e15; rescale it",
}

_AHEAD = 8  # Rows that are fetched before they are needed.
_THREE, _FOUR = 3 * LANES, 4 * LANES


class View(NamedTuple):
    """Pixels in the order of memory: a photograph that EXIF turns is read as its transpose."""

    address: int
    itemsize: int
    height: int
    width: int
    channels: int
    row_step: int
    column_step: int
    channel_step: int
    turned: bool
    blue_first: bool  # OpenCV's users pass `image[..., ::-1]`.


class Levels(NamedTuple):
    """A pixel is taken as `(value - origin) * gain`; `white` is also an opaque alpha."""

    origin: float
    gain: float
    white: float
    fault: int


@register_jitable
def is_missing(values: Any) -> Any:
    """Whether values are not finite, or the extremes of float32 or float64 that mark no data."""
    size = np.abs(values)
    near = (size >= np.float64(3.39e38)) & (size <= np.float64(3.41e38))
    return near | np.logical_not(size < np.float64(1.79e308))


@routine
def view_of(image: Any, margin: int) -> View:
    """A record of a `Pixels` table, less one part in `margin` at each edge unless that is 0."""
    top, left = (image.height // margin, image.width // margin) if margin else (0, 0)
    address = image.address + top * image.row_step + left * image.column_step
    height, width, down = image.height - 2 * top, image.width - 2 * left, image.row_step
    along, deep = image.column_step, image.channel_step if image.channels > 1 else image.itemsize
    turned, blue_first = abs(down) < abs(along), image.channels == 3 and deep < 0
    if turned:
        height, width, down, along = width, height, along, down
    if blue_first:
        address, deep = address + 2 * deep, -deep
    sizes = image.itemsize, height, width, image.channels
    return View(address, *sizes, down, along, deep, turned, blue_first)


@routine
def measure_extremes(view: View, rows: tuple[int, int], line: Pointer, out: np.ndarray) -> None:
    """`out`, (4,): of float `rows`, the highest value, minus the lowest, and the same for alpha.

    The first is infinite if any value is not finite. `line` is LINE values of working memory.
    """
    if view.itemsize == FLOAT32:
        _measure_extremes(view, rows, line, out, np.float32(0))
    elif view.itemsize == FLOAT64:
        _measure_extremes(view, rows, line, out, np.float64(0))


@routine
def measure_levels(view: View, extremes: np.ndarray) -> Levels:
    """Levels that bring an image near 0 and within float32's range. `extremes` is (parts, 4)."""
    a, b, c = _sample(view, 1), _sample(view, 2), _sample(view, 3)
    origin = max(min(a, b), min(max(a, b), c))  # One hot pixel must not become the origin.
    if view.itemsize <= UINT16:
        return Levels(origin, 1.0, 255.0 if view.itemsize == UINT8 else 65535.0, 0)
    high = depth = alpha_high = alpha_depth = -math.inf
    for part in range(len(extremes)):
        high, depth = max(high, extremes[part, 0]), max(depth, extremes[part, 1])
        alpha_high = max(alpha_high, extremes[part, 2])
        alpha_depth = max(alpha_depth, extremes[part, 3])
    if is_missing(high) or is_missing(depth):
        return Levels(0.0, 1.0, 1.0, MISSING)
    limit = 1000 if view.itemsize == FLOAT64 else 120
    gain = math.ldexp(1.0, min(max(-math.frexp(max(high, depth))[1], -limit), limit))
    white = 1.0 if alpha_high <= 1.5 else 255.0 if alpha_high <= 255 * 1.5 else 65535.0
    off_scale = alpha_high > 1.5 * white or alpha_depth > white / 2
    bad = view.channels == 4 and (off_scale or (-alpha_depth < white and high > 16 * white))
    return Levels(origin, gain, white, BAD_ALPHA if bad else 0)


@routine
def mix(
    view: View,
    rows: tuple[int, int],
    columns: tuple[int, int],
    channel: int,
    levels: Levels,
    line: Pointer,
    out: tuple[Pointer, int],
) -> None:
    """Write one of `WEIGHTS`' sums, laid over white, to the plane `out`; PANEL columns at most."""
    red, green, blue = WEIGHTS[channel]
    weights, area = (blue, green, red) if view.blue_first else (red, green, blue), (rows, columns)
    if view.itemsize == UINT8:
        _mix(view, area, weights, levels, line, out, np.uint8(0), np.float32)
    elif view.itemsize == UINT16:
        _mix(view, area, weights, levels, line, out, np.uint16(0), np.float32)
    elif view.itemsize == FLOAT32:
        _mix(view, area, weights, levels, line, out, np.float32(0), np.float32)
    else:
        _mix(view, area, weights, levels, line, out, np.float64(0), np.float64)


@routine
def _mix(
    view: View,
    area: tuple[tuple[int, int], tuple[int, int]],
    weights: tuple[float, float, float],
    levels: Levels,
    line: Pointer,
    out: tuple[Pointer, int],
    sample: Any,
    real: Any,
) -> None:
    """`mix` for pixels of the type of `sample`, in the precision `real`."""
    (top, bottom), (left, right), like = area[0], area[1], real(0)
    red, green = splat(real(weights[0]), LANES), splat(real(weights[1]), LANES)
    blue, gain = splat(real(weights[2]), LANES), splat(real(levels.gain), LANES)
    shift = splat(real(-levels.origin * levels.gain), LANES)
    opaque, grey = splat(real(levels.white), LANES), red + blue + green
    white, one = fma(opaque, gain, shift) * grey, opaque / opaque
    for y in range(top, bottom):
        values = _packed_row(view, y, left, right, line, sample)
        ahead = pointer_at(address_of(values) + _AHEAD * view.row_step, sample)
        for start in range(0, right - left, LANES):
            x = max(0, min(start, right - left - LANES))
            prefetch(ahead, x * view.channels)
            if view.channels == 1:
                value = fma(converted(load(values, x, LANES), like), gain, shift) * grey
            else:
                if view.channels == 3:
                    three = load(values, 3 * x, _THREE)
                    r, g, b, a = every(three, 0, 3), every(three, 1, 3), every(three, 2, 3), opaque
                else:
                    four = load(values, 4 * x, _FOUR)
                    r, g, b = every(four, 0, 4), every(four, 1, 4), every(four, 2, 4)
                    a = converted(every(four, 3, 4), like)
                # Green last, so that swapping red and blue changes no bit.
                value = fma(converted(r, like), gain, shift) * red
                value += fma(converted(b, like), gain, shift) * blue
                value = fma(fma(converted(g, like), gain, shift), green, value)
                if view.channels == 4:
                    value = value * (a / opaque) + white * (one - a / opaque)
            store(out[0], (y - top) * out[1] + x, converted(value, np.float32(0)))


@routine
def _packed_row(view: View, y: int, left: int, right: int, line: Pointer, sample: Any) -> Pointer:
    """Part of a row with no gaps, and at least LANES long: where it lies, or copied to `line`."""
    address, channels = view.address + y * view.row_step + left * view.column_step, view.channels
    packed = view.channel_step == view.itemsize and view.column_step == channels * view.itemsize
    if packed and right - left >= LANES:
        return pointer_at(address, sample)
    copy = pointer_at(address_of(line), sample)
    for channel in range(channels):
        first = address + channel * view.channel_step
        for x in range(right - left):
            copy[x * channels + channel] = pointer_at(first + x * view.column_step, sample)[0]
        for x in range(right - left, LANES):
            copy[x * channels + channel] = copy[channel]
    return copy


@routine
def _measure_extremes(
    view: View, rows: tuple[int, int], line: Pointer, out: np.ndarray, zero: Any
) -> None:
    """`measure_extremes` for pixels of the type of `zero`."""
    zeros = splat(zero, LANES)
    high = low = splat(pointer_at(view.address, zero)[0], LANES)
    not_finite, alpha_high, alpha_low = zeros, -math.inf, math.inf
    for y in range(rows[0], rows[1]):
        for left in range(0, view.width, PANEL):
            width = min(PANEL, view.width - left)
            values = _packed_row(view, y, left, left + width, line, zero)
            count = max(width, LANES) * view.channels
            for start in range(0, count, LANES):
                some = load(values, min(start, count - LANES), LANES)
                high, low = max(some, high), min(some, low)
                not_finite = select(some - some <= zeros, not_finite, some - some)
            for x in range(width if view.channels == 4 else 0):
                alpha = pointer_to(values, 4 * x)[3]
                alpha_high, alpha_low = max(alpha_high, alpha), min(alpha_low, alpha)
    out[0] = largest(high) if total(not_finite) == 0 else math.inf
    out[1], out[2], out[3] = largest(zeros - low), alpha_high, -alpha_low


@routine
def _sample(view: View, quarters: int) -> float:
    """A value from so many quarters of the way along the diagonal."""
    y, x = view.height * quarters // 4, view.width * quarters // 4
    at = view.address + y * view.row_step + x * view.column_step
    at += view.channels // 3 * view.channel_step
    if view.itemsize <= UINT16:
        wide = view.itemsize == UINT16
        return float(pointer_at(at, np.uint16)[0] if wide else pointer_at(at, np.uint8)[0])
    wide = view.itemsize == FLOAT64
    return pointer_at(at, np.float64)[0] if wide else float(pointer_at(at, np.float32)[0])
