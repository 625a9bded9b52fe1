"""The engine's pass over a tile, one strip of responses at a time. A reducer is a kernel with:

    for step in range(steps_in(tile)):
        strip = respond(engine, tile, step)

Steps go through the tile's groups of filters, and for each group from the top down.
"""

from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import inlined, routine
from artmap_nb.runtime.vectors import LANES, fma, load, padded, pointer_to
from fastgabor.filters.fft.columns import (
    convolve_columns,
    multiply_columns,
    take_rows,
    transform_columns,
)
from fastgabor.filters.fft.cosines import get_samples, in_order, signs
from fastgabor.filters.fft.engine import ABSOLUTE, MODULUS, Engine, work_of
from fastgabor.filters.fft.groups import MAPS, PARTS
from fastgabor.filters.fft.rows import transform_rows
from fastgabor.filters.fft.tiling import STRIP
from fastgabor.filters.fft.transforms import BATCH, execute, line_pitch
from fastgabor.numerics.lanes import (
    absolute,
    high_half,
    low_half,
    repeated,
    spread,
    square_root,
    store_rows,
)
from fastgabor.numerics.pointers import Pointer, pointer_at


class Strip(NamedTuple):
    """A few maps over a few rows of a tile. Valid until the next step, and free to be changed."""

    values: Pointer  # (count, STRIP, pitch). Columns are finite up to a multiple of LANES.
    pitch: int
    maps: Pointer  # (count,): each one's filter or, for complex responses, 2 × filter + part.
    count: int  # type: ignore[assignment]
    top: int  # In the image. The rows are the tile's `row_step` apart there.
    rows: int


@inlined
def steps_in(tile: Any) -> int:
    """How often to call `respond` for a record of TILE."""
    return tile.groups * _strips_in(tile)


@inlined
def _strips_in(tile: Any) -> int:
    return -((tile.top + tile.skipped_rows - tile.bottom) // (STRIP * tile.row_step))


@inlined
def row_of(strip: Strip, slot: int, y: int) -> Pointer:
    """Row `y` of the strip's map number `slot`."""
    return pointer_to(strip.values, (slot * STRIP + y) * strip.pitch)


@routine
def respond(engine: Engine, tile: Any, step: int) -> Strip:
    """The next strip of a record of `engine.tiles`. `step` must count up from 0."""
    work, line, row_step = work_of(engine), line_pitch(tile.length), tile.row_step
    number, strip = divmod(step, _strips_in(tile))
    group, entry = engine.groups[tile.first_group + number], pointer_at(tile.spectra, np.int64)
    spectra, radius = pointer_at(entry[2 * number], np.float32), entry[2 * number + 1]
    if step == 0:
        transform_rows(engine, tile, work)
        if tile.depth:
            transform_columns(tile, work)
    skipped = tile.skipped_rows + strip * STRIP * row_step
    rows = min(STRIP, -((tile.top + skipped - tile.bottom) // row_step))
    if tile.depth:
        if strip == 0:
            multiply_columns(tile, spectra, group, work)
        take_rows(tile, skipped, rows, group, work)
    else:
        convolve_columns(tile, skipped, rows, spectra, radius, group, work)

    pitch, maps = padded(tile.right - tile.left), pointer_to(group.maps, 0)
    result = Strip(work.strip, pitch, maps, group.count, tile.top + skipped, rows)
    for first in range(0, rows, BATCH):
        for pair in range(group.parts // 2):
            source = pointer_to(work.source, (pair * STRIP + first) * line)
            lines = pointer_to(work.result, pair * BATCH * line)
            execute(tile.execute, tile.rows_inverse, source, lines)
        # The usual case is given as constants, so that its loop has no choice left to make.
        if engine.output == MODULUS and group.parts <= PARTS:
            _mix_parts(work.result, tile, group, PARTS, MODULUS, result, first)
        else:
            _mix_parts(work.result, tile, group, group.parts, engine.output, result, first)
    return result


@inlined
def _mix_parts(
    lines: Pointer, tile: Any, group: Any, parts: int, output: int, strip: Strip, first: int
) -> None:
    """BATCH rows of a strip, from `first` on, out of `lines`: (pair of parts, BATCH, line)."""
    length, lead, width = tile.length, tile.lead_along, tile.right - tile.left
    line, size, gains = line_pitch(length), STRIP * strip.pitch, spread(load(group.gains, 0, MAPS))
    of_a, of_b = _weights(group, 0), _weights(group, 1)
    of_c, of_d = _weights(group, 2), _weights(group, 3)
    second = BATCH * line if group.parts > 2 else 0  # Missing parts weigh 0, but must be finite.
    for y in range(min(BATCH, strip.rows - first)):
        row, out = pointer_to(lines, y * line), row_of(strip, 0, first + y)
        squares = low_half(gains)
        for x in range(0, width, LANES):
            a, b = get_samples(row, length, lead + x)
            c, d = get_samples(pointer_to(row, second), length, lead + x)
            sums = fma(of_b, repeated(b, of_b), of_a * repeated(a, of_a))
            sums += fma(of_d, repeated(d, of_d), of_c * repeated(c, of_c))
            for index in range(PARTS, parts, 2):
                a, b = get_samples(pointer_to(row, index // 2 * BATCH * line), length, lead + x)
                sums = fma(_weights(group, index), repeated(a, sums), sums)
                sums = fma(_weights(group, index + 1), repeated(b, sums), sums)
            if output == MODULUS:
                # Roots are slow, so those of one step are taken during the next.
                store_rows(
                    pointer_to(out, max(x - LANES, 0)), size, low_half(gains) * square_root(squares)
                )
                real, imaginary = low_half(sums), high_half(sums)
                squares = in_order(fma(real, real, imaginary * imaginary))
            else:
                sums = absolute(sums) if output == ABSOLUTE else sums
                store_rows(pointer_to(out, x), size, gains * in_order(sums))
        if output == MODULUS:
            store_rows(
                pointer_to(out, padded(width, LANES) - LANES),
                size,
                low_half(gains) * square_root(squares),
            )


@inlined
def _weights(group: Any, part: int) -> Any:
    """LANES times over, a part's weight in each channel, with the signs that its samples need."""
    weights = spread(load(group.weights, part * MAPS, MAPS))
    return weights * repeated(signs(group.odd_along[part]), weights)
