"""The contrast step: zero mean and unit deviation."""

import math

import numpy as np

from artmap_nb.runtime.compiler import routine
from artmap_nb.runtime.vectors import converted, fma, load, pointer_to, select, splat, store, total
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.pointers import Pointer

FLAT = 1e-6  # A deviation below this share of the values is rounding error.

_ORDINALS = np.arange(WIDTH, dtype=np.float32)


@routine
def standardise(
    values: np.ndarray, layout: np.ndarray, span: tuple[int, int], masks: np.ndarray, means: Pointer
) -> None:
    """Give the planes in `span`, an image's channels, zero means and variances that sum to 1.

    `means` is working memory.
    """
    first, channels = span[0], span[1] - span[0]
    level = variance = 0.0
    for channel in range(channels):
        plane = layout[first + channel]
        mean, spread = _mean_and_variance(pointer_to(values, plane.start), plane, masks)
        means[channel], level, variance = mean, max(level, abs(mean)), variance + spread
    deviation = math.sqrt(variance)
    gain = splat(np.float32(1 / deviation if deviation > FLAT * level else 0.0), WIDTH)
    for channel in range(channels):
        plane, shift = layout[first + channel], splat(means[channel], WIDTH)
        own = pointer_to(values, plane.start)
        for at in range(0, plane.height * plane.pitch, WIDTH):
            store(own, at, (load(own, at, WIDTH) - shift) * gain)


@routine
def _mean_and_variance(values: Pointer, plane: np.record, masks: np.ndarray) -> tuple[float, float]:
    """Of what is inside the plane's mask, with the divisor n − 1. The padding is made zero."""
    zeros, ordinals = splat(np.float32(0), WIDTH), load(_ORDINALS, 0, WIDTH)
    width, last, mask = plane.width, plane.pitch - WIDTH, plane.mask
    is_pixel = ordinals < splat(np.float32(width - last), WIDTH)  # In a row's last vector.
    sums = squares = counts = splat(0.0, WIDTH)
    for y in range(plane.height):
        row = pointer_to(values, y * plane.pitch)
        store(row, last, select(is_pixel, load(row, last, WIDTH), zeros))
        for x in range(0, width, WIDTH):
            value = load(row, x, WIDTH)
            if mask >= 0:
                inside = converted(load(masks, mask + y * width + x, WIDTH), np.float32(0))
                inside = select(is_pixel, inside, zeros) if x == last else inside
                value, counts = value * inside, counts + converted(inside, 0.0)
            precise = converted(value, 0.0)
            sums, squares = sums + precise, fma(precise, precise, squares)
    count = total(counts) if mask >= 0 else plane.height * width
    mean = total(sums) / count if count else 0.0
    spread = total(squares) - total(sums) * mean
    return mean, spread / (count - 1) if count > 1 and spread > 0 else 0.0
