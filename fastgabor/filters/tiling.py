"""Cutting a convolution into tiles of the few sizes at which the FFT is fast (overlap-save)."""

import itertools
from typing import Any, Literal, NamedTuple

import numpy as np

from fastgabor.filters.bank import GaborBank
from fastgabor.filters.columns import BLOCK
from fastgabor.filters.packs import PARTS, Pack, packs
from fastgabor.images.resize import Shape
from fastgabor.numerics.block import padded
from fastgabor.numerics.memory import table

Border = Literal["zero", "mirror", "mirror101", "edge", "wrap"]

_PAD_MODES: dict[object, Any] = {
    "zero": "constant",
    "mirror": "symmetric",
    "mirror101": "reflect",
    "edge": "edge",
    "wrap": "wrap",
}
_SIDES = np.array(
    [
        16,
        32,
        48,
        64,
        80,
        96,
        128,
        144,
        160,
        192,
        240,
        256,
        320,
        384,
        512,
        640,
        1024,
        1280,
        2048,
        4096,
    ]
)
# Costs are in units of one value through one pass of a transform. Large tiles leave the cache.
_AREA = np.outer(_SIDES, _SIDES)
_TILE_COST = 4.2 * _AREA * (1 + np.log2(_AREA / 50_000).clip(0) / 6) + 2000
_ROW_COST = _SIDES * (1 + np.log2(_SIDES / 256).clip(0) / 8)
_TAP_COST = 0.055

_CACHED_VALUES = (
    32_000  # Complex values in one call of the inverse transform, where there is a choice.
)
_SPECTRA_VALUES = 6 << 20  # The most that one job holds, unless a single pack needs more.


class Stretch(NamedTuple):
    """A tile along one axis. It answers for the image from `start` to `stop`."""

    start: int
    stop: int
    sources: np.ndarray  # The image's index for each place in the tile; -1 for a zero.
    run: int  # For a transformed axis, how many of those, from the first, count up by one.


class Job(NamedTuple):
    """One tile of the image, and the packs that are applied to it."""

    rows: Stretch
    columns: Stretch
    packs: list[Pack]
    strip: int  # The rows in each direct pass down the columns; 0 if the FFT does that axis too.


def check_border(border: object) -> None:
    if border not in _PAD_MODES:
        raise ValueError(f"border must be one of {', '.join(map(str, _PAD_MODES))}; not {border!r}")


@table
def plan_jobs(shape: Shape, bank: GaborBank, border: Border) -> list[Job]:
    """Jobs that between them give every filter's response at every pixel, once."""
    alike: dict[Shape, list[Pack]] = {}
    for pack in packs(bank):
        alike.setdefault(_best_tile(shape, pack.radii, len(pack.kernels), border)[1], []).append(
            pack
        )
    jobs = []
    for (height, width), run in alike.items():
        down, along = (max(pack.radii[axis] for pack in run) for axis in (0, 1))
        columns = _stretches(shape[1], along, width, border)
        if height:
            rows, strip = _stretches(shape[0], down, height, border), 0
        else:
            most = _CACHED_VALUES // width // max(len(pack.kernels) for pack in run)
            rows, strip = _bands(shape[0], down, most, 2 * _CACHED_VALUES // width, border)
        most = max(1, _SPECTRA_VALUES // (PARTS * width * (height or down + 1)))
        for start in range(0, len(run), most):
            some = run[start : start + most]
            jobs += [Job(*place, some, strip) for place in itertools.product(rows, columns)]
    return jobs


def fft_cost(shape: Shape, bank: GaborBank, border: Border) -> float:
    """Time for one image, in units of one value through one pass of a transform."""
    return sum(_best_tile(shape, pack.radii, len(pack.kernels), border)[0] for pack in packs(bank))


@table
def _best_tile(shape: Shape, radii: Shape, kernels: int, border: Border) -> tuple[float, Shape]:
    """The least cost and its tile, of height 0 if the columns are best convolved directly."""
    down, along = (_tile_counts(shape[axis], radii[axis], _SIDES, border) for axis in (0, 1))
    direct = shape[0] * along * _ROW_COST * (1.4 * kernels + _TAP_COST * PARTS * (radii[0] + 1))
    costs = np.vstack([direct, kernels * _TILE_COST * down[:, None] * along])
    row, column = divmod(int(costs.argmin()), len(_SIDES))
    return float(costs.min()), (int(_SIDES[row - 1]) if row else 0, int(_SIDES[column]))


def _tile_counts(length: int, radius: int, side: np.ndarray, border: Border) -> np.ndarray:
    # A single tile can use one run of zeros for both ends, and wraps by itself.
    whole = side >= length + radius if border == "zero" else (side == length) & (border == "wrap")
    useful = side - 2 * radius
    return np.where(whole, 1, np.where(useful > 0, np.ceil(length / np.maximum(useful, 1)), np.inf))


def _stretches(length: int, radius: int, side: int, border: Border) -> list[Stretch]:
    count = int(_tile_counts(length, radius, np.array(side), border))
    useful = length if count == 1 else side - 2 * radius
    margin = radius + side
    sources = _extended(length, margin, border)
    # The answers come first in the tile; what lies before them wraps round to its end.
    places, run = np.arange(side), max(useful, side - radius)
    places[run:] -= side
    return [
        Stretch(
            start,
            min(start + useful, length),
            sources[margin + start + places],
            min(run, length - start),
        )
        for start in range(0, length, useful)
    ]


def _bands(
    length: int, radius: int, strip: int, band: int, border: Border
) -> tuple[list[Stretch], int]:
    """Even bands of whole strips, about as tall as asked, with `radius` more rows at each end."""
    band = -(-length // -(-length // max(band, 4 * radius, 1)))
    strips = -(-band // max(strip, 4 * BLOCK))
    strip = padded(-(-band // strips), BLOCK)
    band = strips * strip
    sources = _extended(length, radius + band, border)[band:]
    return [
        Stretch(
            start,
            min(start + band, length),
            sources[start : start + padded(min(band, length - start), strip) + 2 * radius],
            0,
        )
        for start in range(0, length, band)
    ], strip


def _extended(length: int, margin: int, border: Border) -> np.ndarray:
    """The indices of an axis, continued at both ends."""
    return np.pad(np.arange(1, length + 1), margin, _PAD_MODES[border]) - 1
