"""Convolving the rows' spectra down their columns: directly, or if a kernel is tall by the FFT."""

from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import inlined, routine
from artmap_nb.runtime.vectors import LANES, fma, load, padded, pointer_to, splat, store
from fastgabor.filters.fft.cosines import (
    BINS,
    get_samples,
    get_spectra,
    in_order,
    put_samples,
    put_spectra,
    scaled,
    signs,
    spectrum_pitch,
    spectrum_size,
)
from fastgabor.filters.fft.engine import Work
from fastgabor.filters.fft.groups import PARTS
from fastgabor.filters.fft.rows import spectrum_rows
from fastgabor.filters.fft.tiling import STRIP
from fastgabor.filters.fft.transforms import BATCH, execute, line_pitch
from fastgabor.numerics.banded import transpose
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.lanes import load_rows, repeated, shuffle
from fastgabor.numerics.pointers import Pointer

# Rows that are summed at once. Those of PARTS parts and the taps must fit the registers.
_ROWS = 4 if LANES == 16 else 2
_SPAN = _ROWS * LANES
_LINES = 2 * BATCH

# Of two vectors of rows, laid end to end: the second moved up a row, and the first moved down.
_moved_up = shuffle(np.arange(_SPAN) + _SPAN - LANES)
_moved_down = shuffle(np.arange(_SPAN) + LANES)


@routine
def convolve_columns(
    tile: np.record, top: int, rows: int, taps: Pointer, radius: int, group: np.record, work: Work
) -> None:
    """Fill `work.source` for some `rows` of a tile from its row `top` on, given `column_taps`."""
    centre = pointer_to(work.spectrum, (tile.lead_down + top) * LANES)
    for first in range(0, group.parts, PARTS):
        some = pointer_to(taps, first * (radius + 1) * spectrum_size(tile.length))
        lines = pointer_to(work.source, first // 2 * STRIP * line_pitch(tile.length))
        arguments = tile, centre, rows, some, radius, pointer_to(group.odd_along, first), lines
        # Most groups have two or three even parts. As constants, those leave the loop no branches.
        evens = group.evens - first
        if evens == 2 and tile.row_step == 1:
            _fill_lines(2, True, *arguments)
        elif evens == 3 and tile.row_step == 1:
            _fill_lines(3, True, *arguments)
        else:
            _fill_lines(evens, False, *arguments)


@inlined
def _fill_lines(
    evens: int,
    adjacent: bool,
    tile: np.record,
    centre: Pointer,
    rows: int,
    taps: Pointer,
    radius: int,
    odd_along: Pointer,
    lines: Pointer,
) -> None:
    """Put what `_sum_taps` gives for each vector of some `rows` in `lines`."""
    length, angles, pitch = (
        tile.length,
        tile.row_twiddles,
        LANES if adjacent else tile.row_step * LANES,
    )
    step, line = LANES * spectrum_pitch(spectrum_rows(tile)), line_pitch(length)
    odd_pairs = odd_along[0], odd_along[1], odd_along[2], odd_along[3]
    for place in range(0, length + 2, LANES):
        for y in range(0, padded(rows, BATCH), _ROWS):
            arguments = adjacent, pointer_to(centre, y * pitch), pitch, taps, radius
            if evens <= 0:
                a, b, c, d = _sum_taps(0, *arguments)
            elif evens == 1:
                a, b, c, d = _sum_taps(1, *arguments)
            elif evens == 2:
                a, b, c, d = _sum_taps(2, *arguments)
            elif evens == 3:
                a, b, c, d = _sum_taps(3, *arguments)
            else:
                a, b, c, d = _sum_taps(4, *arguments)
            put_spectra(pointer_to(lines, y * line), length, angles, place, odd_pairs[:2], a, b)
            second = pointer_to(lines, (STRIP + y) * line)
            put_spectra(second, length, angles, place, odd_pairs[2:], c, d)
        centre, taps = pointer_to(centre, step), pointer_to(taps, (radius + 1) * PARTS * LANES)


@inlined
def _sum_taps(
    evens: int, adjacent: bool, centre: Pointer, pitch: int, taps: Pointer, radius: int
) -> tuple[Any, Any, Any, Any]:
    """`sum(taps[d, part] * (centre[y - d] ± centre[y + d]))`, for PARTS parts and _ROWS rows y.

    The first `evens` parts are even down the columns, and take the plus sign. If the rows are
    `adjacent`, each step needs only one new row above and one below.
    """
    zero = splat(np.float32(0), _SPAN)
    above = below = load_rows(centre, pitch, zero)
    a = repeated(load(taps, 0, LANES), zero) * above if evens > 0 else zero
    b = repeated(load(taps, LANES, LANES), zero) * above if evens > 1 else zero
    c = repeated(load(taps, 2 * LANES, LANES), zero) * above if evens > 2 else zero
    d = repeated(load(taps, 3 * LANES, LANES), zero) * above if evens > 3 else zero
    for at in range(LANES, (radius + 1) * LANES, LANES):
        if adjacent:
            above = _moved_up(repeated(load(centre, -at, LANES), zero), above)
            below = _moved_down(below, repeated(load(centre, _SPAN - LANES + at, LANES), zero))
        else:
            above = load_rows(pointer_to(centre, -at), pitch, zero)
            below = load_rows(pointer_to(centre, at), pitch, zero)
        even, odd, row = above + below, above - below, pointer_to(taps, at * PARTS)
        a = fma(repeated(load(row, 0, LANES), a), even if evens > 0 else odd, a)
        b = fma(repeated(load(row, LANES, LANES), b), even if evens > 1 else odd, b)
        c = fma(repeated(load(row, 2 * LANES, LANES), c), even if evens > 2 else odd, c)
        d = fma(repeated(load(row, 3 * LANES, LANES), d), even if evens > 3 else odd, d)
    return a, b, c, d


@routine
def take_rows(tile: np.record, top: int, rows: int, group: np.record, work: Work) -> None:
    """As `convolve_columns`, but from what `multiply_columns` has left in `work.sums`."""
    length, pitch = tile.length, spectrum_pitch(tile.length)
    size = padded(tile.bottom - tile.top, BINS) * pitch
    for part in range(0, group.parts, 2):
        for y in range(rows):
            sums = pointer_to(work.sums, part * size + (top + y * tile.row_step) * pitch)
            line = pointer_to(work.source, (part // 2 * STRIP + y) * line_pitch(length))
            odd = group.odd_along[part], group.odd_along[part + 1]
            _put_lines(line, length, tile.row_twiddles, odd, sums, pointer_to(sums, size))


@routine
def _put_lines(
    line: Pointer, length: int, angles: int, odd: tuple[int, int], first: Pointer, second: Pointer
) -> None:
    """`put_spectra` for the whole of two spectra."""
    for at in range(0, length + 2, LANES):
        a = scaled(load(first, at, LANES), angles, at, 0, odd[0])
        b = scaled(load(second, at, LANES), angles, at, 1, odd[1])
        put_spectra(line, length, angles, at, odd, a, b)


@routine
def transform_columns(tile: np.record, work: Work) -> None:
    """Transform `work.spectrum` down its columns, which become its rows: (bin along, bin down)."""
    depth, pitch, line = tile.depth, spectrum_pitch(tile.depth), line_pitch(tile.depth)
    columns = work.columns
    for left in range(0, spectrum_size(tile.length), BINS):
        block = pointer_to(work.spectrum, left * pitch)
        for lane in range(0, BINS, LANES):
            lying = pointer_to(columns, lane * pitch), pitch
            transpose((pointer_to(block, lane * pitch), LANES), depth, LANES, lying)
        for first in range(0, BINS, _LINES):
            for pair in range(BATCH):
                at = (first + 2 * pair) * pitch
                for start in range(0, depth, LANES):
                    y = min(start, depth - LANES)
                    a, b = load(columns, at + y, LANES), load(columns, at + pitch + y, LANES)
                    put_samples(pointer_to(work.source, pair * line), depth, y, a, b)
            execute(tile.execute, tile.columns_forward, work.source, work.result)
            for pair in range(BATCH):
                at, result = (first + 2 * pair) * pitch, pointer_to(work.result, pair * line)
                outs = pointer_to(block, at), pointer_to(block, at + pitch)
                get_spectra(result, depth, tile.column_twiddles, outs[0], outs[1], LANES)


@routine
def multiply_columns(tile: np.record, spectra: Pointer, group: np.record, work: Work) -> None:
    """`work.sums`, (part, row, bin), for all of a tile, given the group's `separable_spectra`."""
    depth, pitch, line = tile.depth, spectrum_pitch(tile.depth), line_pitch(tile.depth)
    height, across = tile.bottom - tile.top, spectrum_pitch(tile.length)
    down, columns = padded(spectrum_size(depth), WIDTH), work.columns
    step = down + spectrum_size(tile.length)
    for part in range(padded(group.parts, 2)):
        terms, odd = pointer_to(spectra, part * group.terms * step), int(part >= group.evens)
        sign, out = signs(odd), pointer_to(work.sums, part * padded(height, BINS) * across)
        for left in range(0, spectrum_size(tile.length), BINS):
            for first in range(0, BINS, _LINES):
                lines = pointer_to(columns, first * pitch)
                for row in range(0, _LINES, BATCH):
                    for k in range(0, depth + 2, WIDTH):
                        factors = (terms, down + left + first + row, step), (terms, k, step)
                        product = (work.strip, 0, WIDTH)
                        multiply_block(
                            BATCH, WIDTH, group.terms, factors[0], factors[1], product, False
                        )
                        for y in range(row, row + BATCH):
                            for at in range(0, min(WIDTH, depth + 2 - k), LANES):
                                bins = load(
                                    work.spectrum, (left + first + y) * pitch + k + at, LANES
                                )
                                factor = load(work.strip, (y - row) * WIDTH + at, LANES)
                                store(lines, y * pitch + k + at, bins * factor)
                for pair in range(BATCH):
                    one = pointer_to(lines, 2 * pair * pitch)
                    source, other = pointer_to(work.source, pair * line), pointer_to(one, pitch)
                    _put_lines(source, depth, tile.column_twiddles, (odd, odd), one, other)
                execute(tile.execute, tile.columns_inverse, work.source, work.result)
                for pair in range(BATCH):
                    for y in range(0, height, LANES):
                        a, b = get_samples(
                            pointer_to(work.result, pair * line), depth, tile.lead_down + y
                        )
                        store(lines, 2 * pair * pitch + y, in_order(a * sign))
                        store(lines, (2 * pair + 1) * pitch + y, in_order(b * sign))
            transpose((columns, pitch), BINS, height, (pointer_to(out, left), across))
