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
    measure_levels,
    mix,
    mixing_constants,
    native_rows,
)
from fastgabor.images.resize import Shape, resize_matrix
from fastgabor.numerics.banded import Banded, multiply, plane, transpose, transposed

_CHANNELS = [("grey", GREY), ("red-green", RED_GREEN), ("yellow-blue", YELLOW_BLUE)]
_BAND = 1 << 17  # Pixels that are converted at once, and resized while they are in the cache.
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
    if not color and mask is None:
        _standardise(pictures[0].plane, *pictures[0].shape)
        return pictures
    means, variances = np.transpose([_moments_of(picture, mask) for picture in pictures])
    gain = _gain(abs(means).max(), variances.sum())
    for picture, mean in zip(pictures, means, strict=True):
        _shift_and_scale(picture.plane, *picture.shape, mean, gain)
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
    # Follow memory order: a photograph that EXIF turns is a transposed view.
    turned = abs(pixels.strides[0]) < abs(pixels.strides[1])
    if turned:
        pixels, shape = pixels.swapaxes(0, 1), shape[::-1]
    (height, width, channels), order = pixels.shape, 1
    if channels == 3 and pixels.strides[2] < 0:  # OpenCV's users pass `image[..., ::-1]`.
        order = -1
    rows = native_rows(pixels[..., ::order])
    pictures = []
    for purpose, weights in _CHANNELS if color else _CHANNELS[:1]:
        constants = mixing_constants(rows, weights[::order], levels)
        if (height, width) == shape:
            mix(rows, channels, constants, out := plane(purpose, height, width))
            pictures.append(Picture(out, shape, turned))
            continue
        _mix_and_resize(
            rows,
            channels,
            constants,
            resize_matrix(height, shape[0]),
            resize_matrix(width, shape[1]),
            plane("band", min(height, 1 + _BAND // width), width),
            plane("rows resized", shape[0], width),
            plane("columns", width, shape[0]),
            out := plane(purpose, shape[1], shape[0]),
        )
        pictures.append(Picture(out, shape[::-1], not turned))
    return pictures


@kernel
def _mix_and_resize(
    rows: np.ndarray,
    channels: int,
    constants: np.ndarray,
    down: Banded,
    along: Banded,
    band: np.ndarray,
    half_done: np.ndarray,
    columns: np.ndarray,
    out: np.ndarray,
) -> None:
    for top in range(0, len(rows), len(band)):
        bottom = min(top + len(band), len(rows))
        mix(rows[top:bottom], channels, constants, band)
        multiply(down, band, top, bottom, half_done, top > 0)
    transpose(half_done, columns)
    multiply(along, columns, np.intp(0), rows.shape[1] // channels, out, np.bool_(False))


def _moments_of(picture: Picture, mask: np.ndarray | None) -> tuple[float, float]:
    if mask is None:
        return _moments(picture.plane, *picture.shape)
    inside = picture.upright()[mask][None]
    return _moments(inside, *inside.shape)


@kernel
def _standardise(values: np.ndarray, height: int, width: int) -> None:
    mean, variance = _moments(values, height, width)
    _shift_and_scale(values, height, width, mean, _gain(abs(mean), variance))


@kernel
def _gain(level: float, variance: float) -> float:
    deviation = math.sqrt(variance)
    return 1 / deviation if deviation > _FLAT * level else 0.0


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
