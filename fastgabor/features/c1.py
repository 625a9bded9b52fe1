"""Serre's S1 and C1: responses divided by the patch's norm, then local maxima over two sizes."""

import dataclasses
from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.vectors import (
    LANES,
    converted,
    load,
    padded,
    pointer_to,
    select,
    splat,
    store,
)
from fastgabor.features.base import (
    Axes,
    Features,
    as_shape,
    described_filters,
    filters_per_scale,
    grid_axes,
)
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.engine import Engine, job_of, plane_of
from fastgabor.filters.fft.filtering import Filtering
from fastgabor.filters.fft.groups import MAPS
from fastgabor.filters.fft.responses import Strip, respond, row_of, steps_in
from fastgabor.filters.fft.tiling import STRIP
from fastgabor.images.pixel_table import Pixels
from fastgabor.images.planes import Planes
from fastgabor.images.prepare import Contrast, prepare
from fastgabor.images.resize import Shape
from fastgabor.io.errors import Errors
from fastgabor.numerics.lanes import constant, first_lanes, larger, square_root
from fastgabor.numerics.pointers import Pointer, integer_record, raise_atomically
from fastgabor.numerics.scratch import Scratch
from fastgabor.numerics.table_cache import cached_table

# S1 fades to zero where a patch's norm is below this share of the image's root mean square. In a
# black region it would otherwise be rounding error divided by zero.
_NORM_FLOOR = 1e-2
_FIRST_STEP = 4

# A filter's cells are half a window wide. `start` is their place among a plane's.
_FILTER = integer_record("height width step rows columns start")

_running_sums, _cells = Scratch(), Scratch()


@dataclasses.dataclass(frozen=True, kw_only=True)
class C1(Features):
    kind = "c1"
    nanoseconds = 1.2
    bank: GaborBank = dataclasses.field(default_factory=GaborBank.serre)
    size: int | Shape = 150

    def blocks(self) -> list[Axes]:
        orientations = filters_per_scale(self.bank, "kind='c1'")
        bands = _filters(self.bank, as_shape(self.size))[:: 2 * orientations]
        return [
            {
                "band": [band],
                "orientation": range(orientations),
                **grid_axes((rows - 1, columns - 1)),
            }
            for band, (rows, columns) in enumerate(bands[["rows", "columns"]].tolist())
        ]

    def filter_columns(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A band joins two sizes of filter, and is described by the smaller one."""
        bands = columns["scale_band" if self.color == "bands" else "band"]
        each = 2 * filters_per_scale(self.bank, "kind='c1'")
        return described_filters(self.bank, bands * each + columns["orientation"])

    def input_shape(self, shape: Shape) -> Shape:
        return as_shape(self.size)

    def fill_run(self, pixels: Pixels, rows: np.ndarray, threads: int) -> Errors:
        height, width = shape = as_shape(self.size)
        planes = prepare(
            pixels, shape, color=self.opponent, contrast=Contrast.RELATIVE, threads=threads
        )
        filters = _filters(self.bank, shape)
        margin = min(int(self.bank.shapes[:, 1].max()) // 2, width)
        sums = _running_sums.shaped(
            len(rows), height + 1, 2 * (padded(width) + 2 * margin + LANES)
        ).view(float)
        last = filters[-1]
        cells = _cells.shaped(len(planes.layout), last["start"] + last["rows"] * last["columns"])
        _start(planes, margin, sums, cells)
        filtering = Filtering(planes, self.bank, "zero", magnitude=True, threads=threads)
        tall = (filtering.tiles["bottom"] - filtering.tiles["top"]).max() // _FIRST_STEP + 2
        wide = (filtering.tiles["right"] - filtering.tiles["left"]).max() + 2 * last["step"]
        peaks = int(tall), padded(int(wide) + LANES)
        spare = (STRIP + MAPS * peaks[0]) * peaks[1]
        filtering.run(_raise_cells, filters, sums, margin, peaks, cells, spare=spare)
        orientations = filters_per_scale(self.bank, "kind='c1'")
        _join_cells(cells, filters, orientations, rows.reshape(len(cells), -1))
        return planes.errors()


@cached_table
def _filters(bank: GaborBank, shape: Shape) -> np.ndarray:
    """Records of _FILTER. Windows start at the corner, and the last may be cut short."""
    filters = np.zeros(len(bank), _FILTER)
    filters["height"], filters["width"] = bank.shapes.T
    filters["step"] = steps = _FIRST_STEP + np.arange(len(bank)) // (
        2 * filters_per_scale(bank, "kind='c1'")
    )
    filters["rows"], filters["columns"] = (1 + ((side - 1) // steps).clip(1) for side in shape)
    filters["start"][1:] = np.cumsum(filters["rows"] * filters["columns"])[:-1]
    return filters


@kernel
def _start(planes: Planes, margin: int, sums: np.ndarray, cells: np.ndarray) -> None:
    """Clear `cells`, and let `sums[image, y, margin + x]` sum the squares above y and left of x."""
    flat = pointer_to(cells, 0)
    for at in range(cells.size):
        flat[at] = 0
    for image in range(len(sums)):
        first = planes.layout[image * planes.channels]
        for x in range(sums.shape[2]):
            sums[image, 0, x] = 0
        for y in range(first.height):
            above, out = (
                pointer_to(sums[image, y], margin + 1),
                pointer_to(sums[image, y + 1], margin + 1),
            )
            for x in range(0, first.width, LANES):
                squares = splat(0.0, LANES)
                for channel in range(planes.channels):
                    at = (
                        planes.layout[image * planes.channels + channel].start + y * first.pitch + x
                    )
                    values = converted(load(planes.values, at, LANES), 0.0)
                    squares += values * values
                store(out, x, squares)
            along = 0.0
            for x in range(first.width):
                along += out[x]
                out[x] = above[x] + along
            for x in range(-margin - 1, 0):
                out[x] = 0
            whole = out[first.width - 1]
            for x in range(first.width, sums.shape[2] - margin - 1):
                out[x] = whole


@kernel
def _raise_cells(
    engine: Engine,
    first: int,
    last: int,
    spare: np.ndarray,
    filters: np.ndarray,
    sums: np.ndarray,
    margin: int,
    peaks: Shape,
    cells: np.ndarray,
) -> None:
    """Raise `cells`, (plane, cell of each filter), to the largest S1 in each.

    `spare` holds a strip of gains and, for each map, the columns' `peaks` in each row of cells.
    """
    gains, pitch = pointer_to(spare, 0), peaks[1]
    for index in range(first, last):
        tile = engine.tiles[index]
        plane, image = plane_of(job_of(engine), tile), sums[tile.plane // (len(cells) // len(sums))]
        floor = _NORM_FLOOR**2 * image[-1, -1] / (plane.height * plane.width) or 1.0
        for step in range(steps_in(tile)):
            strip, patch = respond(engine, tile, step), (0, 0)
            for slot in range(strip.count):
                own = filters[strip.maps[slot]]
                if patch != (own.height, own.width):
                    patch = own.height, own.width
                    _inverse_norms(image, margin, patch, tile, strip, floor, gains)
                columns = pointer_to(spare, (STRIP + slot * peaks[0]) * pitch), pitch
                _raise_columns(strip, slot, gains, tile, own.step, columns)
                if strip.top + strip.rows == tile.bottom:
                    _hand_over(columns, tile, plane, own, pointer_to(cells[tile.plane], own.start))


@routine
def _inverse_norms(
    sums: np.ndarray, margin: int, patch: Shape, tile: Any, strip: Strip, floor: float, out: Pointer
) -> None:
    """`out`, (row, strip.pitch): 1 over the norm of the `patch` round each pixel of a strip."""
    reach, left = min(patch[1] // 2, margin), margin + tile.left
    for y in range(strip.rows):
        upper = pointer_to(sums[max(strip.top + y - patch[0] // 2, 0)], left)
        lower = pointer_to(sums[min(strip.top + y + patch[0] // 2 + 1, len(sums) - 1)], left)
        for x in range(0, tile.right - tile.left, LANES):
            ahead = load(lower, x + reach + 1, LANES) - load(upper, x + reach + 1, LANES)
            behind = load(lower, x - reach, LANES) - load(upper, x - reach, LANES)
            square = max(converted(ahead - behind, np.float32(0)), constant(0))
            store(out, y * strip.pitch + x, square_root(square) / max(square, constant(floor)))


@routine
def _raise_columns(
    strip: Strip, slot: int, gains: Pointer, tile: Any, step: int, peaks: tuple[Pointer, int]
) -> None:
    """Raise `peaks`, (row of cells, column from a cell's first on), to a strip's S1."""
    (out, pitch), width, first = peaks, tile.right - tile.left, tile.top // step
    if strip.top == tile.top:
        for at in range(((tile.bottom - 1) // step + 1 - first) * pitch):
            out[at] = 0
    row, into = divmod(strip.top, step)
    target, whole = pointer_to(out, (row - first) * pitch + tile.left % step), width - width % LANES
    for y in range(strip.rows):
        values, factors = row_of(strip, slot, y), pointer_to(gains, y * strip.pitch)
        for x in range(0, width, LANES):
            found = load(values, x, LANES) * load(factors, x, LANES)
            if x == whole:
                found = select(first_lanes(width - x), found, constant(0))
            store(target, x, larger(found, load(target, x, LANES)))
        into += 1
        if into == step:
            into, target = 0, pointer_to(target, pitch)


@routine
def _hand_over(peaks: tuple[Pointer, int], tile: Any, plane: Any, own: Any, cells: Pointer) -> None:
    """One filter's `cells` from a tile's `peaks`. Threads share the cells at a tile's edge."""
    (values, pitch), step = peaks, own.step
    top, left = tile.top // step, tile.left // step
    rows, columns = (tile.bottom - 1) // step + 1 - top, (tile.right - 1) // step + 1 - left
    for offset in range(0, rows * pitch, pitch):
        for x in range(offset, offset + (columns - 1) * step + 1, LANES):
            peak = load(values, x, LANES)
            for ahead in range(1, step):
                peak = max(load(values, x + ahead, LANES), peak)
            store(values, x, peak)
    alone = tile.bottom - tile.top == plane.height and tile.right - tile.left == plane.width
    for y in range(rows):
        row, out = pointer_to(values, y * pitch), pointer_to(cells, (top + y) * own.columns + left)
        for x in range(columns):
            if alone or (0 < y < rows - 1 and 0 < x < columns - 1):
                out[x] = row[x * step]
            else:
                raise_atomically(out, x, row[x * step])


@kernel
def _join_cells(cells: np.ndarray, filters: np.ndarray, orientations: int, out: np.ndarray) -> None:
    """`out`, (plane, feature): the largest in each 2 × 2 cells, over a band's two sizes."""
    for plane in range(len(cells)):
        target = pointer_to(out[plane], 0)
        for band in range(0, len(filters), 2 * orientations):
            for index in range(band, band + orientations):
                own, other = filters[index], index + orientations
                values, pitch = pointer_to(cells[plane], own.start), own.columns
                if other < len(filters):
                    larger = pointer_to(cells[plane], filters[other].start)
                    for at in range(own.rows * pitch):
                        values[at] = max(values[at], larger[at])
                for y in range(own.rows - 1):
                    for x in range(pitch - 1):
                        at = y * pitch + x
                        upper = max(values[at], values[at + 1])
                        target[x] = max(upper, max(values[at + pitch], values[at + pitch + 1]))
                    target = pointer_to(target, pitch - 1)
