"""The normalisations that several kinds of feature end with."""

import math

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.vectors import fma, load, splat, total
from fastgabor.numerics.block import WIDTH

CONTRAST_FLOOR = 0.3  # Of the mean contrast; it keeps empty places from being amplified.

_RUN = 16 * WIDTH  # Values that are summed in float32 before the sum goes on in float64.


@kernel
def centre_rows(rows: np.ndarray, length: int) -> None:
    """Give the first `length` values of each row zero mean and unit norm, or zeros if constant."""
    for row in range(len(rows)):
        values = rows[row, :length]
        mean = np.float32(_sums(values, values[0])[0] / length + values[0])
        norm = math.sqrt(_sums(values, mean)[1])
        gain = np.float32(1 / norm if norm > 1e-6 else 0)
        for index in range(length):
            values[index] = (values[index] - mean) * gain


def divide_by_contrast(maps: np.ndarray, scales: list[slice], least: float) -> None:
    """Bring each scale of (image, channel, filter, place) to nearly unit length at each place.

    The channels are divided together, so that faint colour stays faint. `least` is added to every
    divisor.
    """
    ends = np.array([0, *(scale.stop for scale in scales)])
    _divide_scales(maps, ends, least, np.empty(maps.shape[3], np.float32))


@kernel
def _divide_scales(maps: np.ndarray, ends: np.ndarray, least: float, contrast: np.ndarray) -> None:
    for image in range(len(maps)):
        for scale in range(len(ends) - 1):
            _divide_scale(maps[image], (ends[scale], ends[scale + 1]), least, contrast)


@routine
def _divide_scale(
    maps: np.ndarray, filters: tuple[int, int], least: float, contrast: np.ndarray
) -> None:
    for place in range(len(contrast)):
        contrast[place] = 0
    for channel in range(len(maps)):
        for index in range(filters[0], filters[1]):
            values = maps[channel, index]
            for place in range(len(contrast)):
                contrast[place] += values[place] * values[place]
    for place in range(len(contrast)):
        contrast[place] = math.sqrt(contrast[place])
    floor = np.float32(CONTRAST_FLOOR * _sums(contrast, np.float32(0))[0] / len(contrast) + least)
    for channel in range(len(maps)):
        for index in range(filters[0], filters[1]):
            values = maps[channel, index]
            for place in range(len(contrast)):
                values[place] /= contrast[place] + floor


@routine
def _sums(values: np.ndarray, origin: np.float32) -> tuple[float, float]:
    """The sum of the vector `values - origin`, and that of its squares."""
    first = second = 0.0
    whole = len(values) - len(values) % WIDTH
    for start in range(0, whole, _RUN):
        firsts = seconds = splat(np.float32(0), WIDTH)
        for at in range(start, min(start + _RUN, whole), WIDTH):
            gaps = load(values, at, WIDTH) - splat(origin, WIDTH)
            firsts, seconds = firsts + gaps, fma(gaps, gaps, seconds)
        first, second = first + total(firsts), second + total(seconds)
    for at in range(whole, len(values)):
        gap = values[at] - origin
        first, second = first + gap, second + gap * gap
    return first, second
