"""From decoded pixels to planes of the working size and contrast, for a whole run at once."""

import enum
import functools
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import LANES, padded, pointer_to
from fastgabor.images import grey
from fastgabor.images.contrast import standardise, sum_panels
from fastgabor.images.grey import LINE, OUT_OF_RANGE, PANEL, Levels, View
from fastgabor.images.pixel_table import UINT16, Pixels, pixels_of
from fastgabor.images.planes import BAND, PLANE, Planes, part_of
from fastgabor.images.resize import Shape, resize_matrix, with_longest_side
from fastgabor.numerics.banded import Banded, multiply, transpose
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.pointers import Pointer, address_of
from fastgabor.numerics.scratch import Scratch

_SHARED_PIXELS = 1 << 19  # For each thread that an image is shared with.
_MEASURE, _MIX, _RESIZE, _MOMENTS, _SCALE, _STEPS = range(6)

_values, _half_done, _buffers = Scratch(), Scratch(), Scratch()
_NO_MASKS, _BLACK = np.empty(0, np.uint8), np.zeros(1, np.uint8)


class Contrast(enum.IntEnum):
    """What becomes of an image's levels."""

    STANDARD = 0  # Zero means, and variances that sum to 1; a flat image gives zeros.
    RELATIVE = 1  # Black stays at 0, and all is scaled by one arbitrary factor.
    UNCHANGED = 2


_STANDARD, _UNCHANGED = int(Contrast.STANDARD), int(Contrast.UNCHANGED)


class _Settings(NamedTuple):
    height: int  # 0 to keep the size.
    width: int  # 0 if `height` is the longest side.
    channels: int
    contrast: int
    margin: int
    tall: bool
    masked: bool


class _Shared(NamedTuple):
    """What the steps for one image leave for each other."""

    half_done: np.ndarray  # Each channel with its rows resized.
    extremes: np.ndarray  # (part, 4)
    moments: np.ndarray  # (channel, panel, 3): count, sum and sum of squares.


def prepare(
    pixels: Pixels,
    size: int | Shape | None = None,
    *,
    color: bool = False,
    contrast: Contrast = Contrast.STANDARD,
    masks: list[np.ndarray] | None = None,
    margin: int = 0,
    tall: bool = False,
    threads: int = 1,
) -> Planes:
    """Grey, and the two opponent channels if `color`, at a longest side or exact shape `size`.

    Only pixels under `masks`, which are booleans of the new shapes, count for the contrast. Each
    edge loses one part in `margin` first. Planes are upright, or if `tall` never wider than high.
    """
    height, width = (size or 0, 0) if size is None or isinstance(size, int) else size
    channels = 3 if color else 1
    settings = _Settings(height, width, channels, int(contrast), margin, tall, masks is not None)
    layout, (values, half_done, buffer, widest, most) = _lay_out(pixels.table, settings)
    inside = _NO_MASKS
    if masks is not None:
        inside = np.concatenate([*masks, np.zeros(LANES, bool)], axis=None).view(np.uint8)
    planes = Planes(_values(values), layout, inside, channels)
    parts = max(1, min(threads, most // _SHARED_PIXELS))
    moments = np.empty((channels, -(-widest // PANEL), 3))
    shared = _Shared(_half_done(half_done), np.empty((parts, 4)), moments)

    def run(images: Shape, steps: Shape, share: Shape) -> None:
        _prepare(pixels.table, settings, planes, shared, _buffers(buffer), images, steps, share)

    if parts == 1:
        run((0, len(pixels.table)), (0, _STEPS), (0, 1))
        return planes
    shares = [(part, parts) for part in range(parts)]
    for index, (_, itemsize, *_) in enumerate(pixels.table.tolist()):
        _, height, width, *_ = layout[index * channels].item()
        last = _STEPS if contrast == Contrast.STANDARD else _MOMENTS
        alone = last if height * width > _SHARED_PIXELS // 4 else _RESIZE  # Little is left by then.
        for step in range(_MEASURE if itemsize > UINT16 else _MIX, alone):
            thread_map(functools.partial(run, (index, index + 1), (step, step + 1)), shares, parts)
        run((index, index + 1), (alone, last), (0, 1))
    return planes


def prepared(image: np.ndarray, size: int | Shape | None = None, **options: Any) -> np.ndarray:
    """`prepare` for one (H, W, C) image, as a new (channel, H, W) array."""
    planes = prepare(pixels_of([image]), size, **options)
    for error in planes.errors().values():
        raise error
    return planes.stack().copy()


@kernel
def _lay_out(images: np.ndarray, settings: _Settings) -> tuple[np.ndarray, tuple[int, ...]]:
    """The planes of a `Pixels` table, and the sizes that `prepare` needs."""
    layout = np.zeros(len(images) * settings.channels, PLANE)
    values = masks = half_done = buffer = widest = most = 0
    for index in range(len(images)):
        view = grey.view_of(images[index], settings.margin)
        height, width = (view.width, view.height) if view.turned else (view.height, view.width)
        if settings.width:
            height, width = settings.height, settings.width
        elif settings.height:
            height, width = with_longest_side(height, width, settings.height)
        rows, columns = (width, height) if view.turned else (height, width)
        if (rows, columns) != (view.height, view.width):
            half_done = max(half_done, settings.channels * padded(rows, BAND) * padded(view.width))
            buffer = max(buffer, (padded(view.width) + padded(columns)) * BAND)
        turned = settings.tall and height < width
        if turned:
            height, width = width, height
        for channel in range(settings.channels):
            plane = layout[index * settings.channels + channel]
            plane.start, plane.height, plane.width = values, height, width
            plane.pitch, plane.turned = padded(width), turned
            plane.mask = masks if settings.masked else -1
            values += padded(height, BAND) * plane.pitch
        masks += height * width
        widest, most = max(widest, width), max(most, view.height * view.width, height * width)
    return layout, (values, half_done, LINE + max(buffer, BAND * PANEL), widest, most)


@kernel
def _prepare(
    images: np.ndarray,
    settings: _Settings,
    planes: Planes,
    shared: _Shared,
    work: np.ndarray,
    which: Shape,
    steps: Shape,
    share: Shape,
) -> None:
    """Take the images `which` through `steps`, doing part `share[0]` of `share[1]` of each.

    Every part of a step must be done before the next step. Their number changes no bit.
    """
    channels = settings.channels
    line, buffer = pointer_to(work, 0), pointer_to(work, LINE)
    down = along = resize_matrix(1, 1)
    known_down = known_along = (0, 0)
    for index in range(which[0], which[1]):
        view, layout = (
            grey.view_of(images[index], settings.margin),
            planes.layout[index * channels :],
        )
        plane = layout[0]
        flip = view.turned != plane.turned
        rows, columns = (plane.width, plane.height) if flip else (plane.height, plane.width)
        resizes = (rows, columns) != (view.height, view.width)
        half_size = padded(rows, BAND) * padded(view.width)
        for step in range(steps[0], steps[1]):
            if step == _MEASURE:  # All of it, since a part may not show alpha's scale.
                whole = grey.view_of(images[index], 0)
                some = part_of(whole.height, 1, share)
                grey.measure_extremes(whole, some, line, shared.extremes[share[0]])
            elif step == _MIX:
                levels = _levels(view, shared.extremes, settings.contrast)
                if resizes and known_down != (view.height, rows):
                    down, known_down = resize_matrix(view.height, rows), (view.height, rows)
                for channel in range(channels):
                    layout[channel].fault = levels.fault
                    out = pointer_to(planes.values, layout[channel].start), plane.pitch
                    if resizes:
                        out = pointer_to(shared.half_done, channel * half_size), padded(view.width)
                    ways = resizes, flip
                    _mix_panels(view, channel, levels, down, ways, share, line, buffer, out)
            elif step == _RESIZE and resizes:
                if known_along != (view.width, columns):
                    along, known_along = resize_matrix(view.width, columns), (view.width, columns)
                for channel in range(channels):
                    source = pointer_to(shared.half_done, channel * half_size), padded(view.width)
                    out = pointer_to(planes.values, layout[channel].start), plane.pitch
                    some = part_of(rows, BAND, share)
                    _resize_rows(along, source, some, known_along, flip, buffer, out)
            elif step == _MOMENTS and settings.contrast == _STANDARD:
                for channel in range(channels):
                    sum_panels(planes, layout[channel], share, shared.moments[channel])
            elif step == _SCALE and settings.contrast == _STANDARD:
                standardise(planes, layout, shared.moments, share)


@routine
def _levels(view: View, extremes: np.ndarray, contrast: int) -> Levels:
    origin, gain, white, fault = grey.measure_levels(view, extremes)
    if contrast == _UNCHANGED:
        return Levels(0.0, 1.0, white, fault or (0 if 1e-15 < gain < 1e15 else OUT_OF_RANGE))
    return Levels(origin if contrast == _STANDARD else 0.0, gain, white, fault)


@routine
def _mix_panels(
    view: View,
    channel: int,
    levels: Levels,
    down: Banded,
    ways: tuple[bool, bool],
    share: Shape,
    line: Pointer,
    band: Pointer,
    out: tuple[Pointer, int],
) -> None:
    """One channel to the plane `out`. `ways`: whether to resize by `down`, else to transpose."""
    (resize, flip), (first, last) = ways, part_of(view.width, WIDTH, share)
    if levels.fault:  # Later steps then meet only zeros.
        view = View(address_of(_BLACK), 1, view.height, view.width, 1, 0, 0, 0, False, False)
        levels = Levels(0.0, 1.0, 1.0, 0)
    for left in range(first, last, PANEL):
        width = min(PANEL, last - left)
        buffer = band, padded(width)
        for top in range(0, view.height, BAND):
            rows, columns = (top, min(top + BAND, view.height)), (left, left + width)
            place = pointer_to(out[0], top * out[1] + left), out[1]
            grey.mix(
                view, rows, columns, channel, levels, line, buffer if resize or flip else place
            )
            if resize:
                target = pointer_to(out[0], left), out[1]
                multiply(down, (0, len(down.spans)), rows, buffer, target, width, top > 0)
            elif flip:
                target = pointer_to(out[0], left * out[1] + top), out[1]
                transpose(buffer, rows[1] - top, width, target)


@routine
def _resize_rows(
    along: Banded,
    source: tuple[Pointer, int],
    rows: Shape,
    widths: Shape,
    flip: bool,
    buffer: Pointer,
    out: tuple[Pointer, int],
) -> None:
    """Resize `rows` of a plane between two `widths` into `out`, transposed if `flip`."""
    old, new = widths
    lying, resized = (
        (buffer, BAND),
        (pointer_to(buffer, padded(old) * BAND), BAND),
    )
    for top in range(rows[0], rows[1], BAND):
        height = min(BAND, rows[1] - top)
        transpose((pointer_to(source[0], top * source[1]), source[1]), height, old, lying)
        target = (pointer_to(out[0], top), out[1]) if flip else resized
        multiply(along, (0, len(along.spans)), (0, old), lying, target, height, False)
        if not flip:
            transpose(resized, new, height, (pointer_to(out[0], top * out[1]), out[1]))
