"""Mixing an image's channels into one, in float32 and without losing faint detail."""

import math
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from fastgabor.images.errors import ImageError

Weights = tuple[float, ...]

GREY: Weights = (0.298936021293775, 0.587043074451121, 0.114020904255103)  # MATLAB's.
RED_GREEN: Weights = (2**-0.5, -(2**-0.5), 0.0)
YELLOW_BLUE: Weights = (6**-0.5, 6**-0.5, -2 * 6**-0.5)

_NATIVE = frozenset(map(np.dtype, ("u1", "u2", "f4", "f8")))


class Levels(NamedTuple):
    """A pixel is taken as `(value - origin) * gain`; `white` is also an opaque alpha."""

    origin: float
    gain: float
    white: float


def measure_levels(pixels: np.ndarray) -> Levels:
    """Levels that bring an (H, W, C) image near 0 and within float32's range."""
    gain = 1.0
    if pixels.dtype.kind == "f":
        low, high = float(pixels.min()), float(pixels.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            raise ImageError("holds NaN or infinity")
        limit = 1000 if pixels.itemsize > 4 else 120
        gain = 2.0 ** min(max(-math.frexp(max(-low, high))[1], -limit), limit)
    height, width, channels = pixels.shape
    # A median, so that one hot pixel on a flat ground does not become the origin.
    samples = [pixels.item(height * k // 4, width * k // 4, channels // 3) for k in (1, 2, 3)]
    return Levels(float(sorted(samples)[1]), gain, _white(pixels) if channels == 4 else 1.0)


def require_visible(pixels: np.ndarray) -> None:
    """Refuse a user's (H, W, 4) array if its fourth channel, as alpha, would hide its picture.

    Only for whole arrays: a file declares its alpha, and a part of any image may well be clear.
    """
    faint = 255 if pixels.dtype.kind == "u" and pixels.itemsize == 2 else 0
    if pixels.item(0, 0, 3) > faint or not 0 <= pixels[:, :, 3].max() <= faint:
        return
    if (pixels[:, :, :3] != pixels[0, 0, :3]).any():
        cause = "at most 255 out of uint16's 65535" if pixels[:, :, 3].any() else "0 everywhere"
        raise ImageError(
            f"its fourth channel is {cause}, so as an alpha it hides the picture; "
            "pass image[..., :3], or rescale the alpha"
        )


def native_rows(pixels: np.ndarray) -> np.ndarray:
    """An (H, W, C) image as (H, W × C), in one of the four dtypes that `mix` is compiled for."""
    dtype = pixels.dtype
    if dtype not in _NATIVE:
        small = dtype.kind in "bu" and dtype.itemsize <= 2
        dtype = np.dtype(
            f"u{dtype.itemsize}" if small else "f4" if np.can_cast(dtype, "f4") else "f8"
        )
    if pixels.shape[2] > 1 and not pixels[0].flags.c_contiguous:
        pixels = _packed(pixels, dtype)
    rows = np.ascontiguousarray(pixels, dtype).reshape(len(pixels), -1)
    rows.setflags(write=False)  # Or Numba compiles for both kinds of array.
    return rows if rows.flags.aligned else native_rows(pixels.copy())


def mixing_constants(rows: np.ndarray, weights: Weights, levels: Levels) -> np.ndarray:
    """The numbers that `mix` needs, in the precision that it should work in."""
    origin, gain, white = levels
    real = np.float64 if rows.itemsize == 8 else np.float32
    return np.array([*weights, gain, origin * gain, white * gain, white], real)


def _packed(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A contiguous copy. Left to itself, NumPy would run a loop of three or four for each pixel."""
    if pixels.dtype == np.uint8 and pixels.shape[2] == 4 and pixels.strides[2] == 1:
        return pixels.view(np.uint32).copy().view(np.uint8)  # A JPEG that EXIF mirrors.
    packed = np.empty(pixels.shape, dtype)
    for channel in range(pixels.shape[2]):
        packed[..., channel] = pixels[..., channel]
    return packed


def _white(pixels: np.ndarray) -> float:
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return float(np.iinfo(pixels.dtype).max)
    alpha = pixels[:, :, 3]
    low, high = alpha.min(), alpha.max()
    white = next((scale for scale in (1, 255, 65535) if high <= scale * 1.5), None)
    if white is None or low < -white / 2 or (low < white and pixels.max() > 16 * white):
        raise ImageError(
            "its fourth channel is not an alpha on the colours' scale (0 to 1, 255 or 65535)"
        )
    return float(white)


@kernel
def mix(rows: np.ndarray, channels: int, constants: np.ndarray, out: np.ndarray) -> None:
    """Write the weighted sum of the channels, laid over white, to the corner of `out`."""
    red, green, blue, gain = constants[0], constants[1], constants[2], constants[3]
    origin, opaque = constants[4], constants[6]
    total, one = red + blue + green, opaque / opaque
    white = (constants[5] - origin) * total
    width = rows.shape[1] // channels
    for y in range(len(rows)):
        if channels == 1:
            for x in range(width):
                out[y, x] = (rows[y, x] * gain - origin) * total
        elif channels == 3:
            for x in range(width):
                out[y, x] = _weigh(rows, y, 3 * x, red, green, blue, gain, origin)
        else:
            for x in range(width):
                alpha = rows[y, np.uint64(4 * x + 3)] / opaque
                value = _weigh(rows, y, 4 * x, red, green, blue, gain, origin)
                out[y, x] = value * alpha + white * (one - alpha)


@kernel
def _weigh(
    rows: np.ndarray,
    y: int,
    x: int,
    red: float,
    green: float,
    blue: float,
    gain: float,
    origin: float,
) -> float:
    at = np.uint64(x)  # Unsigned, so that no test for negative indices stops the vectoriser.
    return (  # Green last, so that swapping red and blue changes no bit.
        (rows[y, at] * gain - origin) * red
        + (rows[y, at + np.uint64(2)] * gain - origin) * blue
        + (rows[y, at + np.uint64(1)] * gain - origin) * green
    )
