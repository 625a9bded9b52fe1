"""Filling masked and missing pixels, by mirroring the valid ones across the nearest edge.

A constant would make a step at that edge, and a smooth filling would halve the texture beside it.
A mirror does neither, and treats a rectangle as `border="mirror"` treats a whole image.
"""

from collections.abc import Sequence

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, largest, load, padded, select, store
from fastgabor.images.raster import Box
from fastgabor.numerics.lanes import constant


def mirror_sources(
    valid: np.ndarray, box: Box, reach: Sequence[int], spacing: Sequence[float]
) -> np.ndarray:
    """For each pixel of `box`, the flat index of the `valid` pixel whose value it takes.

    The choice depends only on the pixels within twice `reach`, so blocks agree with the whole.
    A pixel with no valid one within `reach` gets −1.
    """
    flat = 3 - valid.ndim  # An image is a volume of one slice.
    valid = np.ascontiguousarray(valid).reshape((1,) * flat + valid.shape)
    reach, steps = [0] * flat + list(reach), np.array([1.0] * flat + list(spacing)) / spacing[-1]
    shape = *valid.shape[:2], padded(valid.shape[2], LANES)
    squares, nearest = np.full(shape, np.inf, np.float32), np.zeros(shape, np.int32)
    _nearest_in_rows(valid, reach[2], squares, nearest)
    for axis in (1, 0):
        if reach[axis]:
            spare = tuple(np.empty(shape[axis] * LANES, dtype) for dtype in ("f4", "i4"))
            lines = -1, shape[axis], squares.strides[axis] // 4
            _nearest_across(
                squares.reshape(lines), nearest.reshape(lines), reach[axis], steps[axis], spare
            )
    sources = np.full([1] * flat + list(map(len, box)), -1)
    corner = (0,) * flat + tuple(span.start for span in box)
    _mirror(valid, squares, nearest, corner, sources)
    return sources.reshape(sources.shape[flat:])


@kernel
def _nearest_in_rows(
    valid: np.ndarray, reach: int, squares: np.ndarray, nearest: np.ndarray
) -> None:
    """The squared distance and flat index of the nearest valid pixel in each pixel's own row."""
    depth, height, width = valid.shape
    for z in range(depth):
        for y in range(height):
            for backwards in range(2):
                last = -reach - 1 - width
                for step in range(width):
                    x = width - 1 - step if backwards else step
                    last = x if valid[z, y, x] else last
                    if abs(x - last) <= reach and (x - last) ** 2 < squares[z, y, x]:
                        squares[z, y, x] = (x - last) ** 2
                        nearest[z, y, x] = (z * height + y) * width + last


@kernel
def _nearest_across(
    squares: np.ndarray,
    nearest: np.ndarray,
    reach: int,
    step: float,
    spare: tuple[np.ndarray, ...],
) -> None:
    """Widen that search along the middle axis, whose pixels are `step` apart."""
    count, length, width = squares.shape
    old_squares, old_nearest = spare
    for plane in range(count):
        for x in range(0, width, LANES):
            first = plane * length * width + x
            for y in range(length):
                store(old_squares, y * LANES, load(squares, first + y * width, LANES))
                store(old_nearest, y * LANES, load(nearest, first + y * width, LANES))
            for y in range(length):
                best, found = (
                    load(old_squares, y * LANES, LANES),
                    load(old_nearest, y * LANES, LANES),
                )
                for offset in range(1, min(reach, length) + 1):
                    cost = (offset * step) ** 2
                    if offset % 4 == 1 and largest(best) < cost:
                        break
                    for other in (y - offset, y + offset):
                        if 0 <= other < length:
                            square = load(old_squares, other * LANES, LANES) + constant(cost)
                            index = load(old_nearest, other * LANES, LANES)
                            best, found = min(square, best), select(square < best, index, found)
                store(squares, first + y * width, best)
                store(nearest, first + y * width, found)


@kernel
def _mirror(
    valid: np.ndarray,
    squares: np.ndarray,
    nearest: np.ndarray,
    corner: tuple[int, ...],
    sources: np.ndarray,
) -> None:
    """Each pixel's mirror image beyond its nearest valid pixel, or that pixel if it has none."""
    depth, height, width = valid.shape
    for z in range(corner[0], corner[0] + sources.shape[0]):
        for y in range(corner[1], corner[1] + sources.shape[1]):
            row = sources[z - corner[0], y - corner[1]]
            for x in range(corner[2], corner[2] + len(row)):
                source = nearest[z, y, x]
                if squares[z, y, x] == np.inf:
                    continue
                if not valid[z, y, x]:
                    a, b, c = source // (height * width), source // width % height, source % width
                    a, b = 2 * a - z + np.sign(z - a), 2 * b - y + np.sign(y - b)
                    c = 2 * c - x + np.sign(x - c)
                    if 0 <= a < depth and 0 <= b < height and 0 <= c < width and valid[a, b, c]:
                        source = (a * height + b) * width + c
                row[x - corner[2]] = source
