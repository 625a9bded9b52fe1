"""What the FFT engine hands over: a few filters' responses over one rectangle of the image."""

import math
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, load, prefetch, splat, store
from fastgabor.filters.packs import PARTS
from fastgabor.images.resize import Shape
from fastgabor.numerics.block import WIDTH, padded
from fastgabor.numerics.memory import scratch
from fastgabor.numerics.pairs import imaginary_parts, real_parts

_IN_ORDER = np.arange(2 * PARTS)


class Responses(NamedTuple):
    """Valid until the engine makes the next."""

    values: np.ndarray  # (kernel, row, 2 × column), as pairs, and larger than the rectangle.
    gains: np.ndarray
    filters: np.ndarray
    is_complex: bool
    corner: Shape
    shape: Shape

    def write(self, out: np.ndarray, magnitude: bool) -> None:
        """Put them in their place in (filter, H, W); complex values go there as pairs."""
        writer = _write_complex if self.is_complex else _write_real
        writer(self.values, self.gains, self.shape, magnitude, out, self.filters, self.corner)

    def maps(self, magnitude: bool) -> np.ndarray:
        """The rectangle by itself, as a stack of scratch planes."""
        (height, width), count = self.shape, len(self.filters)
        out = scratch(
            "maps", count, height, padded(width if magnitude else width << self.is_complex)
        )
        writer = _write_complex if self.is_complex else _write_real
        writer(self.values, self.gains, self.shape, magnitude, out, _IN_ORDER[:count], (0, 0))
        return out


@kernel
def _write_real(
    values: np.ndarray,
    gains: np.ndarray,
    shape: Shape,
    magnitude: bool,
    out: np.ndarray,
    places: np.ndarray,
    corner: Shape,
) -> None:
    (height, width), (top, left) = shape, corner
    for index in range(len(places)):
        pair, second = divmod(index, 2)
        gain, zero = splat(gains[pair, second], LANES), splat(np.float32(0), LANES)
        for y in range(height):
            if width < LANES:
                for x in range(width):
                    value = values[pair, y, 2 * x + second] * gains[pair, second]
                    out[places[index], top + y, left + x] = abs(value) if magnitude else value
                continue
            source = (pair * values.shape[1] + y) * values.shape[2]
            target = (places[index] * out.shape[1] + top + y) * out.shape[2] + left
            for start in range(0, width, LANES):
                x = min(start, width - LANES)
                prefetch(out, target + x + 4 * out.shape[2])  # The rows may lie far apart.
                pairs = load(values, source + 2 * x, WIDTH)
                part = gain * (imaginary_parts(pairs) if second else real_parts(pairs))
                store(out, target + x, max(part, zero - part) if magnitude else part)


@kernel
def _write_complex(
    values: np.ndarray,
    gains: np.ndarray,
    shape: Shape,
    magnitude: bool,
    out: np.ndarray,
    places: np.ndarray,
    corner: Shape,
) -> None:
    (height, width), (top, left) = shape, corner
    for index in range(len(places)):
        gain, imaginary_gain = gains[index, 0], gains[index, 1]
        for y in range(height):
            source = values[index, y]
            target = out[places[index], top + y, left if magnitude else 2 * left :]
            if magnitude:
                for x in range(width):
                    real, imaginary = source[2 * x], source[2 * x + 1]
                    target[x] = math.sqrt(real * real + imaginary * imaginary) * gain
            else:
                for x in range(width):
                    real, imaginary = source[2 * x], source[2 * x + 1]
                    target[2 * x], target[2 * x + 1] = real * gain, imaginary * imaginary_gain
