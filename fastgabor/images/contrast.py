"""The contrast step: zero mean and unit deviation."""

import functools
import math

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import (
    LANES,
    converted,
    load,
    pointer_to,
    select,
    splat,
    store,
    total,
)
from fastgabor.images.grey import PANEL
from fastgabor.images.planes import Planes, part_of
from fastgabor.images.resize import Shape
from fastgabor.numerics.lanes import constant, first_lanes
from fastgabor.numerics.pointers import Pointer

FLAT = 1e-6  # A deviation below this share of the values is rounding error.

_SUM, _SCALE = range(2)  # The steps.


def standardise(planes: Planes, widest: int, parts: int) -> None:
    """Give each image's channels zero means, and variances that sum to 1, on `parts` threads."""
    moments = np.empty((len(planes.layout), -(-widest // PANEL), 3))
    run = functools.partial(
        _standardise, planes.values, planes.layout, planes.masks, planes.channels, moments
    )
    if parts == 1:
        return run((_SUM, _SCALE), (0, 1))
    for step in _SUM, _SCALE:
        thread_map(functools.partial(run, (step, step)), [(i, parts) for i in range(parts)], parts)


@kernel
def _standardise(
    values: np.ndarray,
    layout: np.ndarray,
    masks: np.ndarray,
    channels: int,
    moments: np.ndarray,
    steps: Shape,
    share: Shape,
) -> None:
    """Do one `share` of the first to the last of `steps`. `moments` is (plane, panel, 3)."""
    each = 3 * moments.shape[1]
    for first in range(0, len(layout), channels):
        level = variance = 0.0
        for index in range(first, first + channels):
            plane, own = layout[index], pointer_to(moments, index * each)
            if steps[0] == _SUM:
                _sum_panels(pointer_to(values, plane.start), plane, masks, share, own)
            mean, spread = _mean_and_variance(own, plane.width)
            level, variance = abs(mean) if abs(mean) > level else level, variance + spread
        if steps[1] == _SUM:
            continue
        deviation = math.sqrt(variance)
        gain = constant(1 / deviation if deviation > FLAT * level else 0.0)
        for index in range(first, first + channels):
            plane = layout[index]
            shift = constant(_mean_and_variance(pointer_to(moments, index * each), plane.width)[0])
            top, bottom = part_of(plane.height, 1, share)
            for y in range(top, bottom):
                row = pointer_to(values, plane.start + y * plane.pitch)
                for x in range(0, plane.width, LANES):
                    inside = first_lanes(plane.width - x)  # Or the padding would grow without end.
                    scaled = (load(row, x, LANES) - shift) * gain
                    store(row, x, select(inside, scaled, constant(0.0)))


@routine
def _sum_panels(
    values: Pointer, plane: np.record, masks: np.ndarray, share: Shape, out: Pointer
) -> None:
    """`out`, (panel, 3): the count, sum and sum of squares of what is inside the plane's mask."""
    first, last = part_of(plane.width, PANEL, share)
    zero, one = constant(0.0), constant(1.0)
    for left in range(first, last, PANEL):
        right, count = min(left + PANEL, last), 0.0
        sums = squares = splat(0.0, LANES)
        for y in range(plane.height):
            counts = zero
            for x in range(left, right, LANES):
                weight = select(first_lanes(right - x), one, zero)
                if plane.mask >= 0:
                    inside = load(masks, plane.mask + y * plane.width + x, LANES)
                    weight *= converted(inside, np.float32(0))
                value = load(values, y * plane.pitch + x, LANES)
                precise = converted(select(weight > zero, value, zero), 0.0)
                counts, sums, squares = counts + weight, sums + precise, squares + precise * precise
            count += total(counts)
        at = left // PANEL * 3
        out[at], out[at + 1], out[at + 2] = count, total(sums), total(squares)


@routine
def _mean_and_variance(moments: Pointer, width: int) -> tuple[float, float]:
    """From a plane's `moments`, (panel, 3). The variance has the divisor n − 1."""
    count = first = second = 0.0
    for at in range(0, -(-width // PANEL) * 3, 3):
        count, first, second = (
            count + moments[at],
            first + moments[at + 1],
            second + moments[at + 2],
        )
    mean = first / count if count else 0.0
    squares = second - first * mean
    return mean, squares / (count - 1) if count > 1 and squares > 0 else 0.0
