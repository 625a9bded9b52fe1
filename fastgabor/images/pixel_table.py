"""A run of decoded images as one table, so that a kernel can read them all where they lie."""

import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.vectors import pointer_to
from fastgabor.numerics.pointers import address_of, integer_record, pointer_at

UINT8, UINT16, FLOAT32, FLOAT64 = 1, 2, 4, 8  # The types that kernels read, by their bytes.

_NATIVE = {np.dtype(name): int(name[1]) for name in ("u1", "u2", "f4", "f8")}
_HEADER = object.__basicsize__
IMAGE = integer_record(
    "address itemsize height width channels row_step column_step channel_step"
)  # Steps are in bytes.


class Pixels(NamedTuple):
    """Images, and the arrays that keep their memory alive."""

    table: np.ndarray  # Of IMAGE.
    arrays: Sequence[np.ndarray]


def pixels_of(images: Sequence[np.ndarray] | np.ndarray, bands: bool = False) -> Pixels:
    """Of (n, H, W, C), or a list of (H, W, C) or (H, W). With `bands`, each channel is an image."""
    stacked = isinstance(images, np.ndarray)
    arrays = [images] if isinstance(images, np.ndarray) else list(images)
    # No Python loop: a small image takes only a few microseconds.
    if not all(map(isinstance, arrays, itertools.repeat(np.ndarray))):
        raise TypeError("images must be arrays")
    if set(map(operator.attrgetter("ndim"), arrays)) - ({4} if stacked else {2, 3}):
        raise TypeError("images must be (H, W, C)")
    if None in (sizes := list(map(_NATIVE.get, map(operator.attrgetter("dtype"), arrays)))):
        native = list(map(_native, arrays))
        return pixels_of(native[0] if stacked else native, bands)
    objects = np.array([*map(id, arrays), *sizes], np.int64)
    return Pixels(_describe(objects, stacked, bands), arrays)


def _native(pixels: np.ndarray) -> np.ndarray:
    dtype = pixels.dtype
    if dtype in _NATIVE:
        return pixels
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return pixels.astype(f"u{dtype.itemsize}")
    return pixels.astype("f4" if np.can_cast(dtype, "f4") else "f8")


@kernel
def _describe(objects: np.ndarray, stacked: bool, bands: bool) -> np.ndarray:
    """The table for `objects`: each array's `id`, and then each one's item size."""
    arrays, count = len(objects) // 2, 0
    for index in range(arrays):
        _, sides, _ = _fields(objects[index], stacked)
        count += sides[0] * (sides[3] if bands else 1)
    table, count = np.empty(count, IMAGE), 0
    for index in range(arrays):
        address, sides, steps = _fields(objects[index], stacked)
        for number in range(sides[0]):
            for band in range(sides[3] if bands else 1):
                image = table[count]
                image.address = address + number * steps[0] + band * steps[3]
                image.itemsize, image.channels = objects[arrays + index], 1 if bands else sides[3]
                image.height, image.width = sides[1], sides[2]
                image.row_step, image.column_step, image.channel_step = steps[1:]
                count += 1
    return table


@routine
def _fields(array: int, stacked: bool) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
    """The data, shape and strides of the array with this `id`, as if it were (n, H, W, C).

    It reads the fields that NumPy's C interface fixes: data, nd, dimensions and strides.
    """
    fields = pointer_at(array + _HEADER, np.intp)
    sides, steps = pointer_at(fields[2], np.intp), pointer_at(fields[3], np.intp)
    if stacked:
        return (
            fields[0],
            (sides[0], sides[1], sides[2], sides[3]),
            (steps[0], steps[1], steps[2], steps[3]),
        )
    flat = pointer_at(address_of(pointer_to(fields, 1)), np.intc)[0] == 2
    channels, step = (1, 0) if flat else (sides[2], steps[2])
    return fields[0], (1, sides[0], sides[1], channels), (0, steps[0], steps[1], step)
