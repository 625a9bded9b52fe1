"""How kernels see an image's pixels, and the levels that those lie at.

`packer` and `measurer` give a small function for each type of pixel that needs one, which the
kernel in `resampling` calls by its address.
"""

import functools
import math
from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import addressed, python_and_kernels, routine
from artmap_nb.runtime.vectors import LANES, largest, load, select, splat, total
from fastgabor.numerics.pointers import integer_record, pointer_at, record_at

# Pixels in the order of memory, so a photograph that EXIF turns is read as its transpose. Steps and
# offsets are in bytes. A row has at least LANES pixels, with no gaps between them.
VIEW = integer_record(
    "itemsize channels height width row_step",
    "blue_first",  # For OpenCV's users, who pass `image[..., ::-1]`.
    "whole_height whole_width",  # Before a margin is cut off.
    "margin_offset",  # From the whole image's first pixel to the first one inside the margin.
    "given_offset given_row_step given_column_step given_channel_step",  # Before any packing.
    "visits visit_count",  # The address of the records of VISIT that resize it down the columns.
    "visits_at_once",  # How many a vector of columns gets before the next vector has its turn.
)
# What one call works on: the rows or columns from `start` to `stop` of the pixels at `address`. A
# value is taken as `(value - origin) * gain`, and an alpha of `white` is opaque. `work` is the
# address of four float32 values for each column, and `pitch` is that of the plane to write.
PART = np.dtype(
    integer_record("address start stop channel work pitch").descr
    + [(name, np.float64) for name in ("origin", "gain", "white")]
)

MISSING, BAD_ALPHA, OUT_OF_RANGE = 1, 2, 3
FAULTS = {
    MISSING: "holds NaN, infinity or no-data pixels; fill them, or leave them outside a mask "
    "with kind='texture'",
    BAD_ALPHA: "its fourth channel is not an alpha on the colours' scale (0 to 1, 255 or 65535)",
    OUT_OF_RANGE: "its largest value must lie between 1e-15 and 1e15; rescale it",
}


@python_and_kernels
def is_missing(values: Any) -> Any:
    """Whether values are not finite, or the extremes of float32 or float64 that mark no data."""
    size = np.abs(values)
    near = (size >= np.float64(3.39e38)) & (size <= np.float64(3.41e38))
    return near | np.logical_not(size < np.float64(1.79e308))


@functools.cache
def packer(dtype: np.dtype, channels: int) -> int:
    """The address of `pack` for these pixels."""
    sample = dtype.type(0)

    @addressed
    def pack(view_address: int, part_address: int, out_address: int) -> None:
        """Copy a part's rows so that they have no gaps. Short ones repeat their last pixel."""
        view, part = record_at(view_address, VIEW), record_at(part_address, PART)
        last, along, deep = view.whole_width - 1, view.given_column_step, view.given_channel_step
        for y in range(part.start, part.stop):
            row = part.address + y * view.given_row_step
            out = pointer_at(out_address + y * view.row_step, sample)
            for x in range(max(last + 1, LANES)):
                pixel = row + min(x, last) * along
                for channel in range(channels):
                    out[x * channels + channel] = pointer_at(pixel + channel * deep, sample)[0]

    return pack()


@functools.cache
def measurer(dtype: np.dtype, channels: int) -> int:
    """The address of `measure` for these float pixels."""
    zero = dtype.type(0)

    @addressed
    def measure(view_address: int, part_address: int, out_address: int) -> None:
        """Write four float64 extremes of a part's rows: max, −min, and the same two of alpha.

        The first is infinite if any value is not finite.
        """
        view, part = record_at(view_address, VIEW), record_at(part_address, PART)
        zeros = not_finite = splat(zero, LANES)
        high = low = splat(pointer_at(part.address + part.start * view.row_step, zero)[0], LANES)
        alpha_high, alpha_low = -math.inf, math.inf
        last = max(view.whole_width, LANES) * channels - LANES
        for y in range(part.start, part.stop):
            values = pointer_at(part.address + y * view.row_step, zero)
            for start in range(0, last + LANES, LANES):
                some = load(values, min(start, last), LANES)
                high, low = max(some, high), min(some, low)
                not_finite = select(some - some <= zeros, not_finite, some - some)
            if channels == 4:
                for x in range(view.whole_width):
                    alpha = np.float64(values[4 * x + 3])
                    alpha_high, alpha_low = max(alpha_high, alpha), min(alpha_low, alpha)
        out = pointer_at(out_address, np.float64)
        out[0] = largest(high) if total(not_finite) == 0 else math.inf
        out[1], out[2], out[3] = largest(zeros - low), alpha_high, -alpha_low

    return measure()


@routine
def float_levels(view: np.record, extremes: np.ndarray) -> tuple[float, float, int]:
    """A gain that brings float pixels near 1, their white, and their fault or 0.

    `extremes` is (part, 4), from `measure`.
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
def typical_value(view: np.record, address: int) -> float:
    """The median of three pixels on the diagonal, so that one hot pixel does not decide it."""
    address += view.channels // 3 * view.itemsize
    a = b = c = 0.0
    for quarters in range(1, 4):
        y, x = view.height * quarters // 4, view.width * quarters // 4
        a, b, c = (
            b,
            c,
            _value_at(
                address + y * view.row_step + x * view.channels * view.itemsize, view.itemsize
            ),
        )
    low, high = (a, b) if a < b else (b, a)
    return low if c < low else high if c > high else c


@routine
def _value_at(address: int, itemsize: int) -> float:
    if itemsize == 1:
        return pointer_at(address, np.uint8)[0]
    if itemsize == 2:
        return pointer_at(address, np.uint16)[0]
    if itemsize == 4:
        return pointer_at(address, np.float32)[0]
    return pointer_at(address, np.float64)[0]
