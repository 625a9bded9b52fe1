"""All that the kernels need to know about one shape of image, as one table of integers."""

from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import padded
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft import spectra
from fastgabor.filters.fft.borders import farthest_tap
from fastgabor.filters.fft.cosines import BINS, spectrum_pitch, spectrum_size, twiddles
from fastgabor.filters.fft.engine import TILE, Work
from fastgabor.filters.fft.groups import MAPS, PARTS, group_table
from fastgabor.filters.fft.strips import convolve_by_fft, fill_strip
from fastgabor.filters.fft.tiling import STRIP, Window, choose_stages, cut_tiles
from fastgabor.filters.fft.transforms import BATCH, line_pitch, transform
from fastgabor.images.resize import Shape
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.pointers import address_of, pointer_at
from fastgabor.numerics.table_cache import cached_table

_TILE_FIELDS, _TILE_BYTES, _WORK_FIELDS = TILE.itemsize // 8, TILE.itemsize, len(Work._fields)


class StageTables:
    """Arrays whose addresses stand in a plan, and those addresses."""

    def __init__(self, addresses: list[int], held: Any) -> None:
        self.addresses, self.held = addresses, held


class TilePlan(NamedTuple):
    tiles: np.ndarray  # int64 (tile, field of TILE), for plane 0.
    summary: tuple[int, ...]  # Their address and number, and then the sizes of their `Work`.
    tables: list[StageTables]


@cached_table
def plan_for(
    bank: GaborBank, shape: Shape, window: Window, border: int, together: bool
) -> TilePlan:
    """Tiles that between them give every filter's response at each pixel of the window, once."""
    groups = group_table(bank, False)
    stages = choose_stages(groups, shape, window, border, together)
    blocks, needs, tables = [], [], []
    for record, stage in zip(stages, stages.tolist(), strict=True):
        first, count, down, along, length, depth, cost = stage
        folds = [
            side * (radius == farthest_tap(side, border))
            for side, radius in zip(shape, (down, along), strict=True)
        ]
        extent = spectra.Extent(border * any(folds), *folds)
        tables.append(_tables_for(bank, first, count, extent, length, depth))
        windows = cut_tiles(record, shape, window, border)
        block = np.empty((len(windows), _TILE_FIELDS), np.int64)
        block[:] = 0, *window, 0, 0, 1, 0, *stage[:-1], cost // len(windows), *tables[-1].addresses
        block[:, 1:7] = windows
        blocks.append(block)
        height, width = (windows[:, 1:4:2] - windows[:, 0:4:2]).max(axis=0).tolist()
        needs.append(_needs(height, width, down, length, depth, _most_parts(bank)))
    tiles, sizes = (
        np.concatenate(blocks),
        (padded(max(field), BINS) for field in zip(*needs, strict=True)),
    )
    return TilePlan(tiles, (tiles.ctypes.data, len(tiles), *sizes), tables)


@kernel
def joined(
    summaries: np.ndarray,
    which: np.ndarray,
    arrays: tuple[np.ndarray, np.ndarray, np.ndarray],
    job: np.ndarray,
) -> tuple[np.ndarray, int, int]:
    """For planes with the plans `which` of `summaries`: records of TILE, their cost and memory.

    This also enters the addresses of `arrays` and the places of `Work` in the integers of a JOB.
    """
    count = cost = 0
    for plan in which:
        count += summaries[plan, 1]
    tiles, count = np.empty(count, TILE), 0
    for plane in range(len(which)):
        source = pointer_at(summaries[which[plane], 0], np.int64)
        for index in range(summaries[which[plane], 1]):
            target = pointer_at(address_of(tiles) + count * _TILE_BYTES, np.int64)
            for field in range(_TILE_FIELDS):
                target[field] = source[index * _TILE_FIELDS + field]
            tiles[count].plane, cost, count = plane, cost + tiles[count].cost, count + 1
    job[1], job[2], job[3] = address_of(arrays[0]), address_of(arrays[1]), address_of(arrays[2])
    size = 0
    for field in range(-_WORK_FIELDS, 0):
        job[field], most = 4 * size, 0
        for plan in range(len(summaries)):
            most = max(most, summaries[plan, field])
        size += most
    return tiles, cost, size


@cached_table
def fft_cost(bank: GaborBank, shape: Shape, border: int) -> float:
    """About how many nanoseconds an image takes."""
    whole = Window(0, shape[0], 0, shape[1])
    return float(choose_stages(group_table(bank, False), shape, whole, border, False)["cost"].sum())


def one_group_each(tiles: np.ndarray) -> np.ndarray:
    """Records of TILE, split so that more threads can share them. The responses stay the same."""
    counts = tiles["groups"]
    split = np.repeat(tiles, counts)
    steps = np.arange(len(split)) - np.repeat(counts.cumsum() - counts, counts)
    split["cost"] //= split["groups"]
    split["first_group"] += steps
    split["spectra"] += 16 * steps
    split["groups"] = 1
    return split


@cached_table
def _most_parts(bank: GaborBank) -> int:
    return padded(int(group_table(bank, False)["parts"].max()), PARTS)


def _needs(height: int, width: int, radius: int, length: int, depth: int, parts: int) -> Work:
    rows = depth or padded(height, BATCH) + 2 * radius
    lines = BATCH * line_pitch(max(length, depth))
    return Work(
        spectrum=spectrum_size(length) * spectrum_pitch(rows),
        sums=parts * padded(height, BINS) * spectrum_pitch(length) if depth else 0,
        columns=BINS * spectrum_pitch(depth),
        source=parts // 2 * STRIP // BATCH * lines,
        result=parts // 2 * lines,
        strip=max(MAPS * STRIP * padded(width), BATCH * WIDTH),
        indices=2 * (length + rows),
    )


@cached_table
def _tables_for(
    bank: GaborBank, first: int, count: int, extent: spectra.Extent, length: int, depth: int
) -> StageTables:
    radii = group_table(bank, False)["radius_down"][first : first + count]
    if extent.height:
        radii = radii.clip(max=farthest_tap(extent.height, extent.border))
    build = spectra.separable_spectra if depth else spectra.column_taps
    arrays = [
        build(bank, group, extent, length, depth or radius)
        for group, radius in enumerate(radii.tolist(), first)
    ]
    by_group = np.column_stack([[array.ctypes.data for array in arrays], radii])
    angles = twiddles(length), twiddles(depth or length)
    transforms = [
        transform(side, way) for side in (length, depth or length) for way in (True, False)
    ]
    functions = fill_strip(), convolve_by_fft() if depth else 0, transforms[0].function
    plans = [*functions, *(member.plan for member in transforms)]
    return StageTables(
        plans + [array.ctypes.data for array in (*angles, by_group)], (arrays, angles, by_group)
    )
