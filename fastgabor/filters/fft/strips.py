"""Computing one strip of a tile's responses: down the columns, back along the rows, and mixed.

Reducers call this by its address, so that it is compiled once and not inside each of them.
"""

from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import addressed, inlined, routine
from artmap_nb.runtime.vectors import LANES, fma, load, padded, pointer_to
from fastgabor.filters.fft.columns import (
    convolve_columns,
    multiply_columns,
    take_rows,
    transform_columns,
)
from fastgabor.filters.fft.cosines import get_samples, in_order, signs
from fastgabor.filters.fft.engine import ABSOLUTE, JOB, MODULUS, TILE, group_of, work_of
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
from fastgabor.numerics.pointers import Pointer, call_at, pointer_at, record_at


@inlined
def strips_in(tile: np.record) -> int:
    """How many strips each of a tile's groups of filters takes."""
    return -((tile.top + tile.skipped_rows - tile.bottom) // (STRIP * tile.row_step))


@routine
def place_of(tile: np.record, step: int) -> tuple[int, int, int]:
    """A step's group among the tile's own, its first row in the tile, and its number of rows."""
    number, strip = step // strips_in(tile), step % strips_in(tile)
    top = tile.skipped_rows + strip * STRIP * tile.row_step
    return number, top, min(STRIP, -((tile.top + top - tile.bottom) // tile.row_step))


@inlined
def _spectra_of(tile: np.record, number: int) -> tuple[Pointer, int]:
    """The table of one of a tile's groups, and its radius down the columns."""
    entry = pointer_to(pointer_at(tile.spectra, np.int64), 2 * number)
    return pointer_at(entry[0], np.float32), entry[1]


@addressed
def fill_strip(job_address: int, tile_address: int, step: int) -> None:
    """Fill the job's `strip`, as (map, STRIP, column)."""
    job, tile = record_at(job_address, JOB), record_at(tile_address, TILE)
    work, line, (number, top, rows) = work_of(job), line_pitch(tile.length), place_of(tile, step)
    group, (taps, radius) = group_of(job, tile, number), _spectra_of(tile, number)
    if step == 0:
        transform_rows(job, tile, work)
    if tile.depth:
        call_at(tile.convolve_by_fft, job_address, tile_address, step)
    else:
        convolve_columns(tile, top, rows, taps, radius, group, work)
    for first in range(0, rows, BATCH):
        for pair in range(group.parts // 2):
            source = pointer_to(work.source, (pair * STRIP + first) * line)
            lines = pointer_to(work.result, pair * BATCH * line)
            execute(tile.execute, tile.rows_inverse, source, lines)
        out = pointer_to(work.strip, first * padded(tile.right - tile.left))
        count = min(BATCH, rows - first)
        # The usual case is given as constants, so that its loop has no choice left to make.
        if group.alternates:
            _mix_parts(work.result, tile, group, True, MODULUS, out, count)
        else:
            _mix_parts(work.result, tile, group, False, job.output, out, count)


@addressed
def convolve_by_fft(job_address: int, tile_address: int, step: int) -> None:
    """What stands for `convolve_columns` under tall kernels. It is compiled only for those."""
    job, tile = record_at(job_address, JOB), record_at(tile_address, TILE)
    work, (number, top, rows) = work_of(job), place_of(tile, step)
    group, spectra = group_of(job, tile, number), _spectra_of(tile, number)[0]
    if step == 0:
        transform_columns(tile, work)
    if top == tile.skipped_rows:
        multiply_columns(tile, spectra, group, work)
    take_rows(tile, top, rows, group, work)


@inlined
def _mix_parts(
    lines: Pointer,
    tile: np.record,
    group: np.record,
    alternates: bool,
    output: int,
    strip: Pointer,
    rows: int,
) -> None:
    """Some `rows` of a strip, at most BATCH, out of `lines`: (pair of parts, BATCH, line)."""
    length, lead, width = tile.length, tile.lead_along, tile.right - tile.left
    line, size = line_pitch(length), STRIP * padded(width)
    gains = low_half(spread(load(group.gains, 0, MAPS)))
    of_a, of_b = _weights(group, 0), _weights(group, 1)
    of_c, of_d = _weights(group, 2), _weights(group, 3)
    second = BATCH * line if group.parts > 2 else 0  # Missing parts weigh 0, but must be finite.
    for y in range(rows):
        row, out = pointer_to(lines, y * line), pointer_to(strip, y * padded(width))
        for x in range(0, width, LANES):
            a, b = get_samples(row, length, lead + x)
            c, d = get_samples(pointer_to(row, second), length, lead + x)
            sums = _weighed(of_a, a, of_b, b) + _weighed(of_c, c, of_d, d)
            if alternates:
                real = _weighed(low_half(of_a), a, low_half(of_c), c)
                imaginary = _weighed(high_half(of_b), b, high_half(of_d), d)
            else:
                for index in range(PARTS, group.parts, 2):
                    a, b = get_samples(pointer_to(row, index // 2 * BATCH * line), length, lead + x)
                    sums += _weighed(_weights(group, index), a, _weights(group, index + 1), b)
                real, imaginary = low_half(sums), high_half(sums)
            if output == MODULUS:
                moduli = gains * square_root(fma(real, real, imaginary * imaginary))
                store_rows(pointer_to(out, x), size, in_order(moduli))
            else:
                sums = absolute(sums) if output == ABSOLUTE else sums
                store_rows(pointer_to(out, x), size, in_order(sums))


@inlined
def _weighed(of_a: Any, a: Any, of_b: Any, b: Any) -> Any:
    """For each of some channels, the sum of two parts' samples times their `_weights`."""
    return fma(of_b, repeated(b, of_b), of_a * repeated(a, of_a))


@inlined
def _weights(group: np.record, part: int) -> Any:
    """LANES times over, a part's weight in each channel, with the signs that its samples need."""
    weights = spread(load(group.weights, part * MAPS, MAPS))
    return weights * repeated(signs(group.odd_along[part]), weights)
