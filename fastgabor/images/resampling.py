"""Greying and resizing a run of images in one pass, by a plan for each form of image.

An image is mixed to grey a band of rows at a time, and each band is resized down the columns while
it is in the cache. The result is then transposed, so that its rows can be resized in the same way.
"""

import enum
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.vectors import padded, pointer_to
from fastgabor.images import grey
from fastgabor.images.grey import LINE, OUT_OF_RANGE, PANEL
from fastgabor.images.pixel_table import Form
from fastgabor.images.planes import BAND, part_of
from fastgabor.images.resize import Shape, fitted_shape, resize_matrix
from fastgabor.numerics.banded import Banded, addresses_of, banded_at, multiply, transpose
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.pointers import Pointer, integer_record
from fastgabor.numerics.table_cache import cached_table

MEASURE, MIX, RESIZE_ROWS = range(3)  # The steps. Only float pixels need the first.

PLAN = integer_record(
    grey.VIEW,
    "offset whole_offset whole_height whole_width",  # Of the view, and of it with its margin.
    "rows columns flip resizes",  # The new shape, which is written transposed if `flip`.
    "half_pitch half_size",  # Of a channel that has been resized down the columns only.
    "down down_spans down_blocks down_depth",  # The two resize matrices, by address.
    "along along_spans along_blocks along_depth",
)


class Contrast(enum.IntEnum):
    """What becomes of an image's levels."""

    STANDARD = 0  # Zero means, and variances that sum to 1; a flat image gives zeros.
    RELATIVE = 1  # Black stays at 0, and all is scaled by one arbitrary factor.
    UNCHANGED = 2


_STANDARD, _UNCHANGED = int(Contrast.STANDARD), int(Contrast.UNCHANGED)
_cached_matrix = cached_table(resize_matrix)


class Resampling(NamedTuple):
    """The plan for one form of image."""

    record: bytes  # Of PLAN.
    matrices: tuple[Banded, ...]  # The record points to them.
    plane: tuple[int, ...]  # A record of PLANE, with the plane's length in place of its start.
    half_size: int
    work_size: int
    pixels: int  # Of the image or of its plane, whichever has more.


@cached_table
def resampling_for(form: Form, size: int | Shape | None, margin: int, tall: bool) -> Resampling:
    """The plan for images of this form, with the settings of `prepare`."""
    dtype, sides, steps = form
    (height, width, channels), (down, along, deep) = (*sides, 1)[:3], (*steps, 0)[:3]
    top, left = (height // margin, width // margin) if margin else (0, 0)
    whole, shape = (height, width), (height - 2 * top, width - 2 * left)
    new = upright = fitted_shape(shape, size)
    blue_first = channels == 3 and deep < 0
    whole_offset = 2 * deep * blue_first
    offset = whole_offset + top * down + left * along
    deep = dtype.itemsize if channels == 1 else -deep if blue_first else deep
    if transposed := abs(down) < abs(along):
        whole, shape, new, down, along = whole[::-1], shape[::-1], new[::-1], along, down
    turned, resizes = tall and upright[0] < upright[1], new != shape
    matrices = tuple(map(_cached_matrix, shape, new)) if resizes else ()
    half_size = padded(new[0], BAND) * padded(shape[1]) * resizes
    fields = [dtype.itemsize, *shape, channels, down, along, deep, blue_first]
    fields += [offset, whole_offset, *whole, *new, transposed != turned, resizes]
    fields += [padded(shape[1]), half_size]
    for matrix in matrices:
        fields += addresses_of(matrix)
    height, width = upright[::-1] if turned else upright
    return Resampling(
        np.array(fields, np.int64).tobytes().ljust(PLAN.itemsize, b"\0"),
        matrices,
        (padded(height, BAND) * padded(width), height, width, padded(width), turned, -1, 0),
        half_size,
        LINE + BAND * max(PANEL, (padded(shape[1]) + padded(new[1])) * resizes),
        max(shape[0] * shape[1], height * width),
    )


@kernel
def resample(
    images: np.ndarray,
    plans: np.ndarray,
    settings: tuple[int, int, int],
    samples: tuple[float, float],
    extremes: np.ndarray | None,
    layout: np.ndarray,
    values: np.ndarray,
    half_done: np.ndarray,
    work: np.ndarray,
    steps: Shape,
    share: Shape,
) -> None:
    """Take `images` through the first to the last of `steps`, doing one `share` of each step.

    `settings` are the item size of the images to take, the number of channels and the contrast.
    The kernel is compiled for each type of pixel as it is needed. `extremes` is (part, 4) for
    floats, and None for integers, whose code then lacks the measuring.

    Every part of a step must be done before the next step. Their number changes no bit.
    """
    itemsize, channels, contrast = settings
    line, buffer = memory = pointer_to(work, 0), pointer_to(work, LINE)
    for index in range(len(images)):
        address, plan = images[index, 0], plans[images[index, 1]]
        if plan.itemsize != itemsize:
            continue
        gain, white = 1.0, 255.0 if itemsize == 1 else 65535.0
        if extremes is not None:
            if steps[0] == MEASURE:  # With the margin, since a part may not show alpha's scale.
                top, bottom = part_of(plan.whole_height, 1, share)
                start = address + plan.whole_offset + (top if top < bottom else 0) * plan.row_step
                shape, found = (bottom - top, plan.whole_width), pointer_to(extremes, 4 * share[0])
                grey.measure_extremes(plan, start, shape, samples[0], line, found)
            if steps[1] == MEASURE:
                continue
            gain, white, fault = grey.float_levels(plan, extremes)
            if contrast == _UNCHANGED:
                gain, fault = 1.0, fault or (0 if 1e-15 < gain < 1e15 else OUT_OF_RANGE)
            for channel in range(channels):
                layout[index * channels + channel].fault = fault
            if fault:
                continue
        address += plan.offset
        origin = grey.typical_value(plan, address, samples[0]) if contrast == _STANDARD else 0.0
        for channel in range(channels):
            plane = layout[index * channels + channel]
            out = pointer_to(values, plane.start), plane.pitch
            half = pointer_to(half_done, channel * plan.half_size), plan.half_pitch
            if steps[0] <= MIX:
                levels, target = (origin, gain, white), half if plan.resizes else out
                _mix_panels(plan, address, channel, levels, samples, share, memory, target)
            if steps[1] == RESIZE_ROWS and plan.resizes:
                _resize_rows(plan, half, share, buffer, out)


@routine
def _mix_panels(
    plan: np.record,
    address: int,
    channel: int,
    levels: tuple[float, float, float],
    samples: tuple[float, float],
    share: Shape,
    memory: tuple[Pointer, Pointer],
    out: tuple[Pointer, int],
) -> None:
    """Mix one channel into the plane `out`, resized down the columns or transposed as planned."""
    down = banded_at(plan.down, plan.down_spans, plan.down_blocks, plan.down_depth)
    (first, last), (line, band) = part_of(plan.width, WIDTH, share), memory
    for left in range(first, last, PANEL):
        width = min(PANEL, last - left)
        for top in range(0, plan.height, BAND):
            height = min(BAND, plan.height - top)
            mixed = band, padded(width)
            if not (plan.resizes or plan.flip):
                mixed = pointer_to(out[0], top * out[1] + left), out[1]
            corner = address + top * plan.row_step + left * plan.column_step
            grey.mix(plan, corner, (height, width), channel, levels, samples, line, mixed)
            if plan.resizes:
                rows, target = (top, top + height), (pointer_to(out[0], left), out[1])
                multiply(down, (0, plan.down_blocks), rows, mixed, target, width, top > 0)
            elif plan.flip:
                transpose(mixed, height, width, (pointer_to(out[0], left * out[1] + top), out[1]))


@routine
def _resize_rows(
    plan: np.record,
    source: tuple[Pointer, int],
    share: Shape,
    buffer: Pointer,
    out: tuple[Pointer, int],
) -> None:
    """Resize the rows of the plane `source` into `out`, which is transposed if the plan flips."""
    along = banded_at(plan.along, plan.along_spans, plan.along_blocks, plan.along_depth)
    columns, resized = (buffer, BAND), (pointer_to(buffer, plan.half_pitch * BAND), BAND)
    first, last = part_of(plan.rows, BAND, share)
    for top in range(first, last, BAND):
        height = min(BAND, last - top)
        transpose((pointer_to(source[0], top * source[1]), source[1]), height, plan.width, columns)
        target = (pointer_to(out[0], top), out[1]) if plan.flip else resized
        multiply(along, (0, plan.along_blocks), (0, plan.width), columns, target, height, False)
        if not plan.flip:
            transpose(resized, plan.columns, height, (pointer_to(out[0], top * out[1]), out[1]))
