"""From decoded pixels to planes of the working size and contrast."""

import math
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from fastgabor.images.errors import ImageError
from fastgabor.images.grey import (
    GREY,
    RED_GREEN,
    YELLOW_BLUE,
    Levels,
    Weights,
    measure_levels,
    mix_channels,
)
from fastgabor.images.resize import Shape, resize_matrix
from fastgabor.numerics.banded import multiply, plane, transposed

_BAND_VALUES = 1 << 17  # A large image is converted in bands that stay in the cache.
_FLAT = 1e-6  # A deviation below this share of the values is rounding error.


class Picture(NamedTuple):
    """One channel, in the corner of a plane. If `turned`, the plane holds its transpose."""

    plane: np.ndarray
    shape: Shape  # As it lies in the plane.
    turned: bool

    def upright(self) -> np.ndarray:
        """The channel as an (H, W) view."""
        values = self.plane[: self.shape[0], : self.shape[1]]
        return values.T if self.turned else values

    def lying(self, turned: bool) -> "Picture":
        """The same channel, turned or not as asked."""
        if turned == self.turned:
            return self
        return Picture(transposed("turned", self.plane), self.shape[::-1], turned)


def standardised(
    pixels: np.ndarray, shape: Shape, color: bool = False, mask: np.ndarray | None = None
) -> list[Picture]:
    """Grey, and the two opponent channels if `color`, at `shape` and with zero mean.

    Their variances sum to 1, or all are zeros for a flat image. Only pixels under `mask` count.
    """
    levels = measure_levels(pixels)
    pictures = _channels(pixels, shape, color, levels)
    moments = [_moments_of(picture, mask) for picture in pictures]
    deviation = math.sqrt(sum(variance for _, variance in moments))
    flat = deviation <= _FLAT * max(abs(mean) for mean, _ in moments)
    for picture, (mean, _) in zip(pictures, moments, strict=True):
        _shift_and_scale(picture.plane, *picture.shape, mean, 0.0 if flat else 1 / deviation)
    return pictures


def intensities(pixels: np.ndarray, shape: Shape, color: bool = False) -> list[Picture]:
    """The same channels with black kept at 0, scaled by one arbitrary factor."""
    return _channels(pixels, shape, color, measure_levels(pixels)._replace(origin=0.0))


def grey_plane(pixels: np.ndarray) -> np.ndarray:
    """Grey, upright, at the image's own size and in its own units."""
    levels = measure_levels(pixels)
    if not 1e-15 < levels.gain < 1e15:
        raise ImageError("its largest value must lie between 1e-15 and 1e15; rescale it")
    shape = pixels.shape[0], pixels.shape[1]
    return (
        _channels(pixels, shape, False, levels._replace(origin=0.0, gain=1.0))[0].lying(False).plane
    )


def _channels(pixels: np.ndarray, shape: Shape, color: bool, levels: Levels) -> list[Picture]:
    mixes = (GREY, RED_GREEN, YELLOW_BLUE) if color else (GREY,)
    return [
        _resized(pixels, shape, weights, levels, f"channel {index}")
        for index, weights in enumerate(mixes)
    ]


def _resized(
    pixels: np.ndarray, shape: Shape, weights: Weights, levels: Levels, purpose: str
) -> Picture:
    # Follow memory order: a turned photograph is a transposed view.
    turned = abs(pixels.strides[0]) < abs(pixels.strides[1])
    if turned:
        pixels, shape = pixels.swapaxes(0, 1), shape[::-1]
    height, width = pixels.shape[:2]
    step = max(8, _BAND_VALUES // max(width, 32))
    if (height, width) == shape:
        out = plane(purpose, height, width)
        for top in range(0, height, step):
            mix_channels(pixels[top : top + step], weights, levels, out[top:])
        return Picture(out, shape, turned)

    down, band = resize_matrix(height, shape[0]), plane("band", min(step, height), width)
    half_done = plane("rows resized", shape[0], width)
    for top in range(0, height, step):
        mix_channels(pixels[top : top + step], weights, levels, band)
        multiply(*down, band, top, min(top + step, height), half_done, top > 0)
    out = plane(purpose, shape[1], shape[0])
    multiply(
        *resize_matrix(width, shape[1]), transposed("columns", half_done), 0, width, out, False
    )
    return Picture(out, shape[::-1], not turned)


def _moments_of(picture: Picture, mask: np.ndarray | None) -> tuple[float, float]:
    if mask is None:
        return _moments(picture.plane, *picture.shape)
    inside = picture.upright()[mask][None]
    return _moments(inside, *inside.shape)


@kernel
def _moments(values: np.ndarray, height: int, width: int) -> tuple[float, float]:
    """Mean, and variance with divisor n - 1."""
    # Sums by column, which vectorise without reordering.
    sums, squares = np.zeros(width), np.zeros(width)
    origin = np.float64(values[height // 2, width // 2])
    for y in range(height):
        for x in range(width):
            value = values[y, x] - origin
            sums[x] += value
            squares[x] += value * value
    total = square = 0.0
    for x in range(width):
        total += sums[x]
        square += squares[x]
    count = height * width
    return origin + total / count, max(0.0, square - total * total / count) / max(1, count - 1)


@kernel
def _shift_and_scale(values: np.ndarray, height: int, width: int, mean: float, gain: float) -> None:
    shift, factor = np.float32(mean), np.float32(gain)
    for y in range(height):
        for x in range(width):
            values[y, x] = (values[y, x] - shift) * factor
