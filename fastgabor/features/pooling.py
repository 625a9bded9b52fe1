"""The path that every kind of feature shares: filter a tile, take magnitudes, pool."""

import math
from collections.abc import Iterator

import numpy as np

from artmap_nb.runtime.compiler import kernel
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft import respond
from fastgabor.filters.responses import Responses
from fastgabor.filters.tiling import Border, plan_jobs
from fastgabor.images.prepare import Picture
from fastgabor.images.resize import resize_matrix
from fastgabor.numerics.banded import ROWS, Banded, multiply, plane, transposed


def all_responses(picture: Picture, bank: GaborBank, border: Border) -> Iterator[Responses]:
    """Every filter's response to the upright picture, piece by piece."""
    picture = picture.lying(turned=False)
    for job in plan_jobs(picture.shape, bank, border):
        yield from respond(picture.plane, bank, job)


def pool_to_grid(
    picture: Picture, bank: GaborBank, border: Border, magnitude: bool, out: np.ndarray
) -> None:
    """Resize each response, or its magnitude, into `out`'s (filter, row, column)."""
    picture = picture.lying(turned=False)
    down = resize_matrix(picture.shape[0], out.shape[1])
    along = resize_matrix(picture.shape[1], out.shape[2])
    out.fill(0)
    for job in plan_jobs(picture.shape, bank, border):
        (top, bottom), (left, right) = job.rows[:2], job.columns[:2]
        rows, down_part = _reaching(down, top, bottom)
        columns, along_part = _reaching(along, left, right)
        filters = np.concatenate([pack.filters for pack in job.packs])
        height = len(down_part.spans) * ROWS

        half_done = plane("rows pooled", len(filters) * height, right - left)
        done = 0
        for responses in respond(picture.plane, bank, job):
            first, count = responses.corner[0], len(responses.filters)
            maps, target = responses.maps(magnitude), half_done[done * height :]
            _pool_rows(down_part, maps, first, first > top, target)
            done += count if first + responses.shape[0] == bottom else 0
        pooled = plane("pooled", len(along_part.spans) * ROWS, len(filters) * height)
        multiply(along_part, transposed("columns", half_done), left, right, pooled, False)
        _add_transposed(
            pooled, height, filters, out[:, rows, columns].shape, rows.start, columns.start, out
        )


def _reaching(matrix: Banded, start: int, stop: int) -> tuple[slice, Banded]:
    """The rows of a resize matrix that read any column from `start` to `stop`."""
    first = int(matrix.spans[:, 1].searchsorted(start, "right"))
    last = int(matrix.spans[:, 0].searchsorted(stop))
    part = Banded(matrix.weights[first:last], matrix.spans[first:last])
    return slice(first * ROWS, last * ROWS), part


@kernel
def _pool_rows(down: Banded, maps: np.ndarray, top: int, add: bool, out: np.ndarray) -> None:
    for index in range(len(maps)):
        multiply(
            down, maps[index], top, top + maps.shape[1], out[index * len(down.spans) * ROWS :], add
        )


@kernel
def _add_transposed(
    pooled: np.ndarray,
    height: int,
    filters: np.ndarray,
    shape: tuple[int, int, int],
    top: int,
    left: int,
    out: np.ndarray,
) -> None:
    for index in range(len(filters)):
        for y in range(shape[1]):
            target = out[filters[index], top + y, left:]
            for x in range(shape[2]):
                target[x] += pooled[x, index * height + y]


@kernel
def centre_to_unit_length(values: np.ndarray) -> None:
    """Give a contiguous float32 vector zero mean and unit norm. A constant one becomes zeros."""
    mean = np.float32(_sum_of_powers(values, np.float32(0), False) / len(values))
    length = math.sqrt(_sum_of_powers(values, mean, True))
    gain = np.float32(1 / length if length > 1e-6 else 0)
    for index in range(len(values)):
        values[index] = (values[index] - mean) * gain


@kernel
def _sum_of_powers(values: np.ndarray, origin: np.float32, square: bool) -> float:
    """The sum of `values - origin`, or of its squares, in an order that vectorises."""
    sums = np.zeros(64)
    for start in range(0, len(values), len(sums)):
        part = values[start : start + len(sums)]
        for index in range(len(part)):
            gap = part[index] - origin
            sums[index] += gap * gap if square else gap
    return sums.sum()
