"""The contrast step: zero mean and unit deviation."""

import math
from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import routine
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

FLAT = 1e-6  # A deviation below this share of the values is rounding error.


@routine
def sum_panels(planes: Planes, plane: Any, share: Shape, out: np.ndarray) -> None:
    """`out`, (panel, 3): the count, sum and sum of squares of what is inside the plane's mask."""
    first, last = part_of(plane.width, PANEL, share)
    zero, one = constant(0), constant(1)
    for left in range(first, last, PANEL):
        right, count = min(left + PANEL, last), 0.0
        sums = squares = splat(0.0, LANES)
        for y in range(plane.height):
            counts = zero
            for x in range(left, right, LANES):
                weight = select(first_lanes(right - x), one, zero)
                if plane.mask >= 0:
                    weight *= converted(
                        load(planes.masks, plane.mask + y * plane.width + x, LANES), np.float32(0)
                    )
                value = load(planes.values, plane.start + y * plane.pitch + x, LANES)
                precise = converted(select(weight > zero, value, zero), 0.0)
                counts, sums, squares = counts + weight, sums + precise, squares + precise * precise
            count += total(counts)
        panel = left // PANEL
        out[panel, 0], out[panel, 1], out[panel, 2] = count, total(sums), total(squares)


@routine
def standardise(planes: Planes, layout: np.ndarray, moments: np.ndarray, share: Shape) -> None:
    """Shift and scale the first planes of `layout` by their `moments`, (channel, panel, 3)."""
    level = variance = 0.0
    for channel in range(planes.channels):
        mean, own = _mean_and_variance(moments[channel], layout[channel].width)
        level, variance = max(level, abs(mean)), variance + own
    deviation = math.sqrt(variance)
    gain = constant(1 / deviation if deviation > FLAT * level else 0.0)
    for channel in range(planes.channels):
        plane = layout[channel]
        shift = constant(_mean_and_variance(moments[channel], plane.width)[0])
        top, bottom = part_of(plane.height, 1, share)
        for y in range(top, bottom):
            row = pointer_to(planes.values, plane.start + y * plane.pitch)
            for x in range(0, plane.width, LANES):
                inside = first_lanes(plane.width - x)  # Or the padding would grow without end.
                store(row, x, select(inside, (load(row, x, LANES) - shift) * gain, constant(0)))


@routine
def _mean_and_variance(moments: np.ndarray, width: int) -> tuple[float, float]:
    """From a plane's `moments`, (panel, 3). The variance has the divisor n − 1."""
    count = first = second = 0.0
    for panel in range(-(-width // PANEL)):
        count, first = count + moments[panel, 0], first + moments[panel, 1]
        second += moments[panel, 2]
    mean = first / max(count, 1)
    return mean, max(0.0, second - first * mean) / max(1, count - 1)
