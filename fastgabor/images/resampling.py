"""Greying, resizing and standardising a run of images, by a plan for each form of image.

An image is mixed to grey and resized down the columns in one pass. The result is then transposed a
band at a time, so that its rows too are resized with whole vectors.
"""

import enum

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.vectors import pointer_to, prefetch
from fastgabor.images.contrast import standardise
from fastgabor.images.planes import BAND
from fastgabor.images.resampling_plans import PART_SPACE
from fastgabor.images.resize import Shape
from fastgabor.images.views import OUT_OF_RANGE, PART, float_levels, typical_value
from fastgabor.numerics.banded import banded_at, multiply, transpose
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.pointers import Pointer, address_of, call_at, record_at

# The steps. Only pixels with gaps between them are packed, and only floats are measured.
PACK, MEASURE, MIX, RESIZE_ROWS, STANDARDISE = range(5)
_CACHE_LINE = 16  # In values.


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
    contrast: int,
    planes: tuple[np.ndarray, np.ndarray, np.ndarray, int],
    memory: tuple[np.ndarray, ...],
    steps: Shape,
    share: Shape,
) -> None:
    """Take `images` through the first to the last of `steps`, doing one `share` of each step.

    `plans` are records of PLAN, and `planes` the fields of `Planes`. `memory` is for a packed
    image, a half-resized image, this thread's own work, and each share's four extremes.

    Every share of a step must be done before the next step. Their number changes no bit.
    """
    (values, layout, masks, channels), (packed, half_done, work, extremes) = planes, memory
    part, buffer = record_at(address_of(work), PART), pointer_to(work, PART_SPACE)
    part.work, (first_step, last_step) = address_of(buffer), steps
    for index in range(len(images)):
        plan, first_plane = plans[images[index, 1]], index * channels
        part.address = images[index, 0] + plan.given_offset
        part.start, part.stop = _part_of(plan.whole_height, 1, share)
        part.origin, part.gain, part.white = 0.0, 1.0, 255.0 if plan.itemsize == 1 else 65535.0
        if plan.pack:
            if first_step == PACK:
                call_at(plan.pack, address_of(plan), address_of(part), address_of(packed))
            part.address = address_of(packed)
        # The margin is measured too, since a part of an image may not show alpha's scale.
        if plan.measure and first_step <= MEASURE <= last_step:
            found = pointer_to(extremes, 4 * share[0])
            call_at(plan.measure, address_of(plan), address_of(part), address_of(found))
        if last_step < MIX:
            continue
        if plan.measure:
            part.gain, part.white, fault = float_levels(plan, extremes)
            if contrast == _UNCHANGED:
                fault = fault or (0 if 1e-15 < part.gain < 1e15 else OUT_OF_RANGE)
                part.gain = 1.0
            for channel in range(channels):
                layout[first_plane + channel].fault = fault
            if fault:
                continue
        part.address += plan.margin_offset
        part.start, part.stop = _part_of(plan.width, WIDTH, share)
        if contrast == _STANDARD:
            part.origin = typical_value(plan, part.address)
        for channel in range(channels):
            plane = layout[first_plane + channel]
            out = half = pointer_to(values, plane.start), plane.pitch
            if plan.half_size:
                half = pointer_to(half_done, channel * plan.half_size), plan.half_pitch
            if first_step <= MIX:
                part.channel, part.pitch = channel, half[1]
                call_at(plan.mix, address_of(plan), address_of(part), address_of(half[0]))
            if plan.half_size and first_step <= RESIZE_ROWS <= last_step:
                _resize_rows(plan, half, share, buffer, out)
        if last_step == STANDARDISE and contrast == _STANDARD:
            standardise(values, layout, (first_plane, first_plane + channels), masks, buffer)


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
    first, last = _part_of(plan.rows, BAND, share)
    for top in range(first, last, BAND):
        height = min(BAND, last - top)
        band = pointer_to(source[0], top * source[1]), source[1]
        corner = pointer_to(out[0], top if plan.flip else top * out[1]), out[1]
        _fetch(corner, (plan.columns, height) if plan.flip else (height, plan.columns))
        transpose(band, height, plan.width, corner if plan.columns == plan.width else columns)
        if plan.columns != plan.width:
            target = corner if plan.flip else resized
            multiply(along, (0, plan.along_blocks), (0, plan.width), columns, target, height, False)
        if not plan.flip:
            transpose(resized, plan.columns, height, corner)


@routine
def _fetch(plane: tuple[Pointer, int], shape: Shape) -> None:
    """Ask for memory that is about to be written in an order that processors do not foresee."""
    for y in range(shape[0]):
        for x in range(0, shape[1], _CACHE_LINE):
            prefetch(plane[0], y * plane[1] + x)


@routine
def _part_of(length: int, unit: int, share: Shape) -> Shape:
    """The start and stop of part `share[0]` of `share[1]`, cut at multiples of `unit`."""
    (part, parts), units = share, -(-length // unit)
    return units * part // parts * unit, min(length, units * (part + 1) // parts * unit)
