"""MATLAB's antialiased bicubic resize, as banded matrices."""

import math

import numpy as np

from artmap_nb.runtime.compiler import kernel
from fastgabor.numerics.banded import Banded, banded
from fastgabor.numerics.memory import table

Shape = tuple[int, int]


def fitted_shape(shape: Shape, size: int | Shape | None) -> Shape:
    """What `size` makes of `shape`: a longest side, an exact shape, or None for no change."""
    if not isinstance(size, int):
        return size or shape
    longest = max(shape)
    # Integers, because in floating point 150 * 292 / 292 can round up to 151.
    return -(-size * shape[0] // longest), -(-size * shape[1] // longest)


def resize_taps(length: int, new_length: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new sample, the first old sample that it reads and its weights from there on."""
    reach = max(4, -(-4 * length // new_length))
    first = np.empty(new_length, np.int64)
    taps = np.zeros((new_length, min(reach, length)))
    _fill_taps(length, reach, first, taps)
    return first, taps


@table
def resize_matrix(length: int, new_length: int) -> Banded:
    """The (new_length, length) matrix that resizes one axis."""
    return banded(*resize_taps(length, new_length))


@kernel
def _fill_taps(length: int, reach: int, first: np.ndarray, taps: np.ndarray) -> None:
    new_length, count = taps.shape
    # Positions are integers, in units of 1 / (2 * new_length) old samples, so that rows which
    # should be equal are equal to the bit.
    unit, stretch = 2 * new_length, 2 * max(length, new_length)
    for row in range(new_length):
        centre = (2 * row + 1) * length - new_length
        start = math.floor((centre - 2 * stretch) / unit) + 1
        first[row] = min(max(start, 0), length - count)
        total = 0.0
        for old in range(start, start + reach):
            x = abs(old * unit - centre) / stretch
            if x >= 2:
                continue
            weight = (1.5 * x - 2.5) * x * x + 1 if x <= 1 else ((2.5 - 0.5 * x) * x - 4) * x + 2
            while not 0 <= old < length:
                old = -1 - old if old < 0 else 2 * length - 1 - old
            taps[row, old - first[row]] += weight
            total += weight
        for tap in range(count):
            taps[row, tap] /= total
