"""The engine's pass over a tile, one strip of responses at a time. A reducer is a kernel with:

    for step in range(steps_in(tile)):
        strip = respond(engine, tile, step)

Steps go through the tile's groups of filters, and for each group from the top down.
"""

from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import inlined, routine
from artmap_nb.runtime.vectors import LANES, fma, load, padded, pointer_to
from fastgabor.filters.fft.columns import convolve_columns, multiply_columns, transform_columns
from fastgabor.filters.fft.cosines import BINS, get_samples, put_spectra, signs, spectrum_pitch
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
    top: int  # In the image.
    rows: int


@inlined
def steps_in(tile: Any) -> int:
    """How often to call `respond` for a record of TILE."""
    return tile.groups * -((tile.top - tile.bottom) // STRIP)


@inlined
def row_of(strip: Strip, slot: int, y: int) -> Pointer:
    """Row `y` of the strip's map number `slot`."""
    return pointer_to(strip.values, (slot * STRIP + y) * strip.pitch)


@routine
def respond(engine: Engine, tile: Any, step: int) -> Strip:
    """The next strip of a record of `engine.tiles`. `step` must count up from 0."""
    work, length, strips = work_of(engine), tile.length, -((tile.top - tile.bottom) // STRIP)
    number, strip = divmod(step, strips)
    group, entry = engine.groups[tile.first_group + number], pointer_at(tile.spectra, np.int64)
    spectra, radius = pointer_at(entry[2 * number], np.float32), entry[2 * number + 1]
    if step == 0:
        transform_rows(engine, tile, work)
        if tile.depth:
            transform_columns(tile, work)
    pitch, line = spectrum_pitch(length), line_pitch(length)
    sums, part = work.sums, STRIP * pitch
    if tile.depth:
        if strip == 0:
            multiply_columns(tile, spectra, group, work)
        sums, part = pointer_to(sums, strip * part), padded(tile.bottom - tile.top, BINS) * pitch
    else:
        convolve_columns(tile, strip, spectra, radius, group, work)

    top, width = tile.top + strip * STRIP, tile.right - tile.left
    rows, maps = min(STRIP, tile.bottom - top), pointer_to(group.maps, 0)
    result = Strip(work.strip, padded(width), maps, group.count, top, rows)
    for first in range(0, rows, BATCH):
        for index in range(0, group.parts, 2):
            pair = pointer_to(sums, index * part + first * pitch)
            odd = group.odd_along[index] != 0, group.odd_along[index + 1] != 0
            source, lines = (
                work.source,
                pointer_to(work.result, index // 2 * BATCH * line),
            )
            put_spectra(
                (pair, pointer_to(pair, part)),
                odd,
                length,
                tile.row_twiddles,
                (pitch, line),
                source,
            )
            execute(tile.execute, tile.rows_inverse, source, lines)
        _mix_parts(work.result, tile, group, engine.output, result, first)
    return result


@routine
def _mix_parts(
    lines: Pointer, tile: Any, group: Any, output: int, strip: Strip, first: int
) -> None:
    """BATCH rows of a strip, from `first` on, out of `lines`: (pair of parts, BATCH, line)."""
    length, lead, width, parts = tile.length, tile.lead_along, tile.right - tile.left, group.parts
    line, size, gains = line_pitch(length), STRIP * strip.pitch, spread(load(group.gains, 0, MAPS))
    of_a, of_b, of_c, of_d = (
        _weights(group, 0),
        _weights(group, 1),
        _weights(group, 2),
        _weights(group, 3),
    )
    second = BATCH * line if parts > 2 else 0  # A missing part has no weight, but must be finite.
    for y in range(min(BATCH, strip.rows - first)):
        for x in range(0, width, LANES):
            a, b = get_samples(pointer_to(lines, y * line), length, lead + x)
            c, d = get_samples(pointer_to(lines, y * line + second), length, lead + x)
            sums = fma(of_b, repeated(b, of_b), of_a * repeated(a, of_a))
            sums = fma(of_d, repeated(d, of_d), fma(of_c, repeated(c, of_c), sums))
            for index in range(PARTS, parts, 2):
                a, b = get_samples(
                    pointer_to(lines, (index // 2 * BATCH + y) * line), length, lead + x
                )
                sums = fma(_weights(group, index), repeated(a, sums), sums)
                sums = fma(_weights(group, index + 1), repeated(b, sums), sums)
            out = pointer_to(row_of(strip, 0, first + y), x)
            if output == MODULUS:
                real, imaginary = low_half(sums), high_half(sums)
                moduli = square_root(fma(real, real, imaginary * imaginary))
                store_rows(out, size, low_half(gains) * moduli)
            else:
                store_rows(out, size, gains * (absolute(sums) if output == ABSOLUTE else sums))


@inlined
def _weights(group: Any, part: int) -> Any:
    """LANES times over, a part's weight in each channel, with the signs that its samples need."""
    weights = spread(load(group.weights, part * MAPS, MAPS))
    return weights * repeated(signs(group.odd_along[part]), weights)
