"""MATLAB's antialiased bicubic resize, as banded matrices."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from artmap_nb.runtime.compiler import inlined, kernel
from artmap_nb.runtime.vectors import load, pointer_to, select, splat, store, total
from fastgabor.numerics.banded import ROWS, Banded, banded
from fastgabor.numerics.lanes import absolute

Shape = tuple[int, int]

_TAPS = 4  # That are worked out at once.
_ORDINALS = np.arange(float(_TAPS))


def fitted_shape(shape: Shape, size: int | Shape | None) -> Shape:
    """What `size` makes of `shape`: a longest side, an exact shape, or None for no change."""
    return with_longest_side(*shape, size) if isinstance(size, int) else size or shape


@register_jitable
def with_longest_side(height: int, width: int, side: int) -> Shape:
    """In integers, because in floating point 150 * 292 / 292 can round up to 151."""
    longest = max(height, width)
    return -(-side * height // longest), -(-side * width // longest)


@register_jitable
def samples_reached(start: int, stop: int, length: int, new_length: int) -> tuple[int, int]:
    """Bounds on the new samples that read any old one from `start` to `stop`."""
    reach = 2 * max(length, new_length)
    first, last = (start * new_length - reach) // length, (stop * new_length + reach) // length
    return max(first, 0), min(last + 1, new_length)


def nearest_resized(labels: np.ndarray, shape: Shape) -> np.ndarray:
    """A mask or label image, resized by the nearest pixel."""
    if labels.shape == shape:
        return labels
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(labels.shape, shape, strict=True)
    )
    return labels[rows[:, None], columns]


@kernel
def resize_matrix(length: int, new_length: int) -> Banded:
    """The (new_length, length) matrix that resizes one axis."""
    first, taps = resize_taps(length, new_length)
    return banded(first, taps, ROWS)


@kernel
def resize_taps(length: int, new_length: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new sample, the first old sample that it reads and its weights from there on."""
    reach = max(4, -(-4 * length // new_length))
    count, weights = min(reach, length), np.empty(reach + _TAPS)
    first, taps = np.empty(new_length, np.int64), np.zeros((new_length, count))
    # Positions are integers, in units of 1 / (2 * new_length) old samples, so that rows which
    # should be equal are equal to the bit.
    unit, stretch = 2 * new_length, 2 * max(length, new_length)
    steps, scale = load(_ORDINALS, 0, _TAPS) * splat(float(unit), _TAPS), splat(1 / stretch, _TAPS)
    for row in range(new_length):
        centre = (2 * row + 1) * length - new_length
        start = math.floor((centre - 2 * stretch) / unit) + 1
        first[row], sums = min(max(start, 0), length - count), splat(0.0, _TAPS)
        for tap in range(0, reach, _TAPS):
            places = splat(float((start + tap) * unit - centre), _TAPS) + steps
            some = _cubic(absolute(places) * scale)
            store(weights, tap, some)
            sums += some
        gain, out = 1 / total(sums), pointer_to(taps, row * count)
        if start == first[row] and count == reach:
            for tap in range(reach):
                out[tap] = weights[tap] * gain
            continue
        for tap in range(reach):
            old = start + tap
            while not 0 <= old < length:
                old = -1 - old if old < 0 else 2 * length - 1 - old
            if weights[tap]:
                out[old - first[row]] += weights[tap] * gain
    return first, taps


@inlined
def _cubic(x: Any) -> Any:
    """Keys's cubic with a = −0.5, of a vector of _TAPS distances."""
    half, one, two = splat(0.5, _TAPS), splat(1.0, _TAPS), splat(2.0, _TAPS)
    near = ((one + half) * x - two - half) * x * x + one
    far = half * (one - x) * (two - x) * (two - x)
    return select(x <= one, near, select(x < two, far, one - one))
