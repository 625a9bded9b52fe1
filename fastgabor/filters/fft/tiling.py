"""Cutting a convolution into tiles of the few sizes at which the FFT is fast (overlap-save).

The cuts depend on the shape and the bank alone, never on the processor or the threads.
"""

import math
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.vectors import padded
from fastgabor.filters.fft.borders import MIRROR, ZERO, farthest_tap
from fastgabor.filters.fft.cosines import BINS, spectrum_size
from fastgabor.filters.fft.groups import PARTS
from fastgabor.numerics.pointers import integer_record

STRIP = 16  # Rows that a reducer is handed at once.

# Lengths that FFTW plans well without measuring, and the nanoseconds that it takes for a value.
_TRANSFORMS = (
    {16: 0.6, 32: 0.63, 48: 0.78, 64: 0.65, 80: 0.83, 96: 0.84, 128: 1.03, 144: 0.85, 160: 0.88}
    | {192: 0.85, 240: 0.87, 256: 0.83, 320: 0.86, 384: 0.85, 400: 0.91, 512: 0.89, 640: 0.92}
    | {768: 1.6, 1024: 0.96, 1280: 0.97, 1536: 1.63, 2048: 1.02, 2560: 1.38, 3072: 1.63}
    | {4096: 1.5, 5120: 1.8, 6144: 2.15, 8192: 2.8, 10240: 2.7, 12288: 2.2}
)
_LENGTHS, _COSTS = np.array(list(_TRANSFORMS)), np.array(list(_TRANSFORMS.values()))
_SHORT = 32  # Kernels up to this radius always have their columns convolved directly.
_BAND = 48_000  # Values in a tile whose columns are convolved directly; they stay in the cache.
_ROOMY = 40e6  # Bytes of working memory, past which a tile counts as dearer.

STAGE = integer_record(
    "first_group groups",
    "radius_down radius_along",  # The largest, once folded to the image.
    "length",  # Of the transforms along the rows.
    "depth",  # Of those down the columns; 0 if the columns are convolved directly.
    "cost",  # In nanoseconds.
)


class Window(NamedTuple):
    """The rectangle of an image for which responses are wanted."""

    top: int
    bottom: int
    left: int
    right: int


class _Axis(NamedTuple):
    """The samples from `start` to `stop` of an image's `side`, under a kernel's `radius`."""

    start: int
    stop: int
    side: int
    radius: int
    border: int


@kernel
def choose_stages(
    groups: np.ndarray, shape: tuple[int, int], window: Window, border: int, together: bool
) -> np.ndarray:
    """Records of STAGE: runs of `groups` that share tiles; just one run if `together`."""
    stages, count = np.zeros(len(groups), STAGE), 0
    for index in range(len(groups)):
        stage, last = stages[count], stages[max(count - 1, 0)]
        for group in groups if together else groups[index : index + 1]:
            stage.radius_down = max(stage.radius_down, group.radius_down)
            stage.radius_along = max(stage.radius_along, group.radius_along)
        stage.radius_down = min(stage.radius_down, farthest_tap(shape[0], border))
        stage.radius_along = min(stage.radius_along, farthest_tap(shape[1], border))
        stage.first_group, stage.groups = index, 1
        down, along = _axes(stage, shape, window, border)
        _choose_lengths(stage, groups[index].parts, down, along)
        if count and (together or _can_join(last, stage, along)):
            last.radius_down, last.radius_along = stage.radius_down, stage.radius_along
            last.groups, last.cost = last.groups + 1, last.cost + stage.cost
            stage.radius_down = stage.radius_along = 0
        else:
            count += 1
    return stages[:count]


@kernel
def cut_tiles(stage: np.record, shape: tuple[int, int], window: Window, border: int) -> np.ndarray:
    """(tile, 6): the windows that a record of STAGE answers for, and the margins before them."""
    down, along = _axes(stage, shape, window, border)
    height, across = down.stop - down.start, _cuts(along, stage.length)
    rows = max(_BAND // stage.length, 4 * down.radius, STRIP)
    rows = padded(-(-height // -(-height // rows)), STRIP)
    bands = _cuts(down, stage.depth) if stage.depth else -(-height // rows)
    tiles = np.empty((bands * across, 6), np.int64)
    for index in range(len(tiles)):
        band, tile = index // across, tiles[index]
        top = down.start + band * rows
        tile[0], tile[1], tile[4] = top, min(top + rows, down.stop), down.radius
        if stage.depth:
            tile[0], tile[1], tile[4] = _cut(down, stage.depth, band)
        tile[2], tile[3], tile[5] = _cut(along, stage.length, index % across)
    return tiles


@routine
def _axes(
    stage: np.record, shape: tuple[int, int], window: Window, border: int
) -> tuple[_Axis, _Axis]:
    """The way down a window, and the way along it."""
    down = _Axis(window.top, window.bottom, shape[0], stage.radius_down, border)
    return down, _Axis(window.left, window.right, shape[1], stage.radius_along, border)


@routine
def _can_join(last: np.record, stage: np.record, along: _Axis) -> bool:
    """Whether `stage` has the lengths of `last` and radii that serve both, for no more tiles."""
    wider = stage.radius_down >= last.radius_down and stage.radius_along >= last.radius_along
    before = _cuts(
        _Axis(along.start, along.stop, along.side, last.radius_along, along.border), last.length
    )
    alike = last.length == stage.length and last.depth == stage.depth
    close = not stage.depth or stage.radius_down == last.radius_down
    return wider and alike and close and _cuts(along, stage.length) <= 1.05 * before


@routine
def _choose_lengths(stage: np.record, parts: int, down: _Axis, along: _Axis) -> None:
    """Set the cheapest `length` and `depth` of a record of STAGE, and their `cost`."""
    height, width, least = down.stop - down.start, along.stop - along.start, math.inf
    for index in range(len(_LENGTHS) + 1):
        length, each = _candidate(along, index)
        across, bins = _cuts(along, length), spectrum_size(length)
        if not across:
            continue
        row = (parts / 2 + 0.25) * (length * each + 0.2 * bins + 15) + 0.7 * width / across
        taps = 0.022 * bins * padded(parts, PARTS) * (down.radius + 2)
        uncached = 1 + max(0.0, math.log2(length / 512)) / 8
        cost = across * height * (row + taps) * uncached
        if cost < least:
            least, stage.length, stage.depth, stage.cost = cost, length, 0, cost
        for other in range(len(_LENGTHS) + 1 if down.radius > _SHORT else 0):
            depth, each = _candidate(down, other)
            bands = _cuts(down, depth)
            if not bands:
                continue
            column = (parts / 2 + 0.5) * (depth * (each + 0.3) + 15) + 0.25 * parts * depth
            cost = across * (bands * bins * column + height * (row + 0.4 * bins * parts))
            dearer = cost * max(1.0, 4 * bins * (depth + parts * height / bands) / _ROOMY)
            if dearer < least:
                least, stage.length, stage.depth, stage.cost = dearer, length, depth, cost


@routine
def _candidate(axis: _Axis, index: int) -> tuple[int, float]:
    """One of `_LENGTHS` and its cost; past the last, an even multiple of the image's own side."""
    if index < len(_LENGTHS):
        return _LENGTHS[index], _COSTS[index]
    length = rest = padded(BINS, axis.side * (1 + axis.side % 2))
    for factor in range(2, 14):
        while rest % factor == 0:
            rest //= factor
    return length, (1.35 if length < 64 else 2.2) + min(0.3 * (rest - 1), 15)


@routine
def _margins(axis: _Axis, length: int) -> tuple[int, int, int]:
    """The samples that a line needs before the first wanted, between two, and after the last.

    A transform mirrors its line, which supplies a mirrored border and half of a zero one.
    """
    inner = padded(axis.radius, 2)
    first = last = padded(-(-axis.radius // 2), 2) if axis.border == ZERO else inner
    if axis.border == MIRROR:
        first, last = 0, 0 if axis.start == 0 and length % axis.side == 0 else inner
    return inner if axis.start else first, inner, last if axis.stop == axis.side else inner


@routine
def _cuts(axis: _Axis, length: int) -> int:
    """How many lines of `length` give the wanted samples; 0 if no number can."""
    first, inner, last = _margins(axis, length)
    beyond = first + axis.stop - axis.start + last - length
    if beyond <= 0:
        return 1
    return 1 - (-beyond // (length - 2 * inner)) if length > 2 * inner else 0


@routine
def _cut(axis: _Axis, length: int, index: int) -> tuple[int, int, int]:
    """The start and stop of one of `_cuts`, and the margin before it. Their lengths are alike."""
    first, inner, last = _margins(axis, length)
    count, origin = _cuts(axis, length), axis.start + inner - first
    span = axis.stop - inner + last - origin
    step = min(-(-span // count), length - 2 * inner)
    start, stop = origin + index * step, origin + (index + 1) * step
    return (
        start if index else axis.start,
        stop if index + 1 < count else axis.stop,
        inner if index else first,
    )
