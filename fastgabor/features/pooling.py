"""The reducer that resizes responses, or their magnitudes, to a grid.

Each tile leaves a patch of the grid, and patches are added in the order of the tiles. So the sums
do not depend on which thread had which tile.
"""

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.vectors import padded, pointer_to
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.borders import Border
from fastgabor.filters.fft.engine import Engine, job_of, plane_of
from fastgabor.filters.fft.filtering import Filtering
from fastgabor.filters.fft.groups import MAPS
from fastgabor.filters.fft.responses import respond, row_of, steps_in
from fastgabor.images.planes import Planes
from fastgabor.images.resize import Shape, resize_matrix, samples_reached
from fastgabor.numerics.banded import ROWS, Banded, addresses_of, banded_at, multiply, transpose
from fastgabor.numerics.scratch import Scratch
from fastgabor.numerics.table_cache import cached_table

_patches = Scratch()


def pool_to_grid(
    planes: Planes, bank: GaborBank, border: Border, magnitude: bool, out: np.ndarray, threads: int
) -> None:
    """Resize each response, or its magnitude, into the contiguous `out`, (plane, map, y, x)."""
    filtering = Filtering(planes, bank, border, magnitude=magnitude, threads=threads)
    tiles, groups, grid = filtering.tiles, filtering.groups, (out.shape[2], out.shape[3])
    starts = np.zeros(len(tiles) + 1, np.int64)
    spare = _lay_out(planes.layout, tiles, groups, grid, starts)
    resizing = [_resizing((height, width), grid) for height, width, _ in filtering.shapes]
    matrices = np.array([addresses for addresses, _ in resizing])[filtering.shape_of_plane]
    patches = _patches(starts[-1])
    filtering.run(_pool, grid, matrices, starts, patches, spare=spare)
    _add_patches(planes.layout, tiles, groups, starts, patches, out)


@cached_table
def _resizing(shape: Shape, grid: Shape) -> tuple[np.ndarray, list[Banded]]:
    """The addresses of the matrices that resize each axis, and the matrices themselves."""
    matrices = list(map(resize_matrix, shape, grid))
    return np.array(list(map(addresses_of, matrices))), matrices


@routine
def _reached(plane: np.record, tile: np.record, grid: Shape) -> tuple[Shape, Shape]:
    """The blocks of the grid's rows, and those of its columns, that a tile adds to."""
    top, bottom = samples_reached(tile.top, tile.bottom, plane.height, grid[0])
    left, right = samples_reached(tile.left, tile.right, plane.width, grid[1])
    return (top // ROWS, -(-bottom // ROWS)), (left // ROWS, -(-right // ROWS))


@kernel
def _lay_out(
    layout: np.ndarray, tiles: np.ndarray, groups: np.ndarray, grid: Shape, starts: np.ndarray
) -> int:
    """Fill in where each tile's patches start, and return the working memory that `_pool` needs."""
    spare = 0
    for index in range(len(tiles)):
        tile = tiles[index]
        (top, bottom), (left, right) = _reached(layout[tile.plane], tile, grid)
        starts[index + 1] = starts[index]
        for group in range(tile.first_group, tile.first_group + tile.groups):
            lines = padded(groups[group].count * (bottom - top) * ROWS)
            starts[index + 1] += (right - left) * ROWS * lines
        spare = max(
            spare, 2 * padded(MAPS * (bottom - top) * ROWS) * padded(tile.right - tile.left)
        )
    return spare


@kernel
def _pool(
    engine: Engine,
    first: int,
    last: int,
    spare: np.ndarray,
    grid: Shape,
    matrices: np.ndarray,
    starts: np.ndarray,
    patches: np.ndarray,
) -> None:
    """From each tile's `starts` on, a (grid column, map × grid row) patch for each group."""
    for index in range(first, last):
        tile, start = engine.tiles[index], starts[index]
        plane = plane_of(job_of(engine), tile)
        own = pointer_to(matrices, 8 * tile.plane)
        down, along = (
            banded_at(own[0], own[1], own[2], own[3]),
            banded_at(own[4], own[5], own[6], own[7]),
        )
        rows, columns = _reached(plane, tile, grid)
        tall, wide = (rows[1] - rows[0]) * ROWS, tile.right - tile.left
        for step in range(steps_in(tile)):
            strip = respond(engine, tile, step)
            span = strip.top, strip.top + strip.rows
            for slot in range(strip.count):
                source = row_of(strip, slot, 0), strip.pitch
                half_done = pointer_to(spare, slot * tall * strip.pitch), strip.pitch
                multiply(down, rows, span, source, half_done, wide, strip.top > tile.top)
            if span[1] == tile.bottom:
                lines = padded(strip.count * tall)
                lying = pointer_to(spare, lines * strip.pitch), lines
                transpose((pointer_to(spare, 0), strip.pitch), strip.count * tall, wide, lying)
                patch, span = (pointer_to(patches, start), lines), (tile.left, tile.right)
                multiply(along, columns, span, lying, patch, lines, False)
                start += (columns[1] - columns[0]) * ROWS * lines


@kernel
def _add_patches(
    layout: np.ndarray,
    tiles: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    patches: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out`, (plane, map, row, column), as the sum of what `_pool` left."""
    grid, cleared = (out.shape[2], out.shape[3]), -1
    for index in range(len(tiles)):
        tile, start = tiles[index], starts[index]
        if cleared != tile.plane:
            cleared, values = tile.plane, pointer_to(out[tile.plane], 0)
            for at in range(out[0].size):
                values[at] = 0
        rows, columns = _reached(layout[tile.plane], tile, grid)
        top, left, tall = rows[0] * ROWS, columns[0] * ROWS, (rows[1] - rows[0]) * ROWS
        height, width = min(tall, grid[0] - top), min(columns[1] * ROWS, grid[1]) - left
        for group in groups[tile.first_group : tile.first_group + tile.groups]:
            lines = padded(group.count * tall)
            for slot in range(group.count):
                patch = pointer_to(patches, start + slot * tall)
                target = pointer_to(out[tile.plane, group.maps[slot]], top * grid[1] + left)
                for y in range(height):
                    for x in range(width):
                        target[y * grid[1] + x] += patch[x * lines + y]
            start += (columns[1] - columns[0]) * ROWS * lines
