"""Greying and resizing a run of images in one pass, by a plan for each form of image.

An image is mixed to grey a band of rows at a time, and each band is resized down the columns while
it is in the cache. The result is then transposed, so that its rows can be resized in the same way.
"""

import enum

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.vectors import padded, pointer_to
from fastgabor.images import grey
from fastgabor.images.grey import LINE, OUT_OF_RANGE, PANEL
from fastgabor.images.planes import BAND, part_of
from fastgabor.images.resize import Shape
from fastgabor.numerics.banded import banded_at, multiply, transpose
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.pointers import Pointer

MEASURE, MIX, RESIZE_ROWS = range(3)  # The steps. Only float pixels need the first.


class Contrast(enum.IntEnum):
    """What becomes of an image's levels."""

    STANDARD = 0  # Zero means, and variances that sum to 1; a flat image gives zeros.
    RELATIVE = 1  # Black stays at 0, and all is scaled by one arbitrary factor.
    UNCHANGED = 2


_STANDARD, _UNCHANGED = int(Contrast.STANDARD), int(Contrast.UNCHANGED)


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

    `plans` are records of PLAN. `settings` are the item size of the images to take, the number
    of channels and the contrast. The kernel is compiled for each type of pixel as it is needed.
    `extremes` is (part, 4) for floats, and None for integers, whose code then lacks the measuring.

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
