"""Convolving the rows' spectra down their columns: directly, or if a kernel is tall by the FFT."""

from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import inlined, routine
from artmap_nb.runtime.vectors import LANES, fma, load, padded, pointer_to, splat, store
from fastgabor.filters.fft.cosines import (
    BINS,
    get_samples,
    get_spectra,
    put_samples,
    put_spectra,
    signs,
    spectrum_pitch,
)
from fastgabor.filters.fft.engine import Work
from fastgabor.filters.fft.groups import PARTS
from fastgabor.filters.fft.rows import spectrum_rows
from fastgabor.filters.fft.tiling import STRIP
from fastgabor.filters.fft.transforms import BATCH, execute, line_pitch
from fastgabor.numerics.banded import transpose
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.lanes import repeated, store_rows
from fastgabor.numerics.pointers import Pointer

# Rows that are summed at once. Those of PARTS parts and the taps must fit the registers.
_ROWS = 4 if LANES == 16 else 2
_SPAN = _ROWS * LANES
_LINES = 2 * BATCH


@routine
def convolve_columns(
    tile: Any, strip: int, taps: Pointer, radius: int, group: Any, work: Work
) -> None:
    """`work.sums`, (part, STRIP, bin), for one strip of a tile, given the group's `column_taps`."""
    centre = pointer_to(work.spectrum, (tile.lead_down + strip * STRIP) * LANES)
    sides = tile.length, radius, LANES * spectrum_pitch(spectrum_rows(tile))
    for first in range(0, group.parts, PARTS):
        some = pointer_to(taps, first * (radius + 1) * padded(tile.length, BINS))
        sums = pointer_to(work.sums, first * STRIP * spectrum_pitch(tile.length))
        # A constant in each call, so that the inner loop has no choice left to make.
        if group.evens <= first:
            _sum_taps(centre, some, sides, 0, sums)
        elif group.evens == first + 1:
            _sum_taps(centre, some, sides, 1, sums)
        elif group.evens == first + 2:
            _sum_taps(centre, some, sides, 2, sums)
        elif group.evens == first + 3:
            _sum_taps(centre, some, sides, 3, sums)
        else:
            _sum_taps(centre, some, sides, 4, sums)


@inlined
def _sum_taps(
    centre: Pointer, taps: Pointer, sides: tuple[int, int, int], evens: int, out: Pointer
) -> None:
    """`out[part, y] = sum(taps[d, part] * (centre[y - d] ± centre[y + d]))`, for PARTS parts.

    `sides` are the bins, the radius, and the step from one vector of `centre` to the next.
    """
    length, radius, step = sides
    pitch = spectrum_pitch(length)
    for k in range(0, length, LANES):
        for y in range(0, STRIP, _ROWS):
            a = b = c = d = splat(np.float32(0), _SPAN)
            for distance in range(radius + 1):
                above = load(centre, (y - distance) * LANES, _SPAN)
                below = load(centre, (y + distance) * LANES, _SPAN)
                even, odd, row = (
                    above + below,
                    above - below,
                    pointer_to(taps, distance * PARTS * LANES),
                )
                a = fma(repeated(load(row, 0, LANES), a), even if evens > 0 else odd, a)
                b = fma(repeated(load(row, LANES, LANES), b), even if evens > 1 else odd, b)
                c = fma(repeated(load(row, 2 * LANES, LANES), c), even if evens > 2 else odd, c)
                d = fma(repeated(load(row, 3 * LANES, LANES), d), even if evens > 3 else odd, d)
            store_rows(pointer_to(out, y * pitch + k), pitch, a)
            store_rows(pointer_to(out, (STRIP + y) * pitch + k), pitch, b)
            store_rows(pointer_to(out, (2 * STRIP + y) * pitch + k), pitch, c)
            store_rows(pointer_to(out, (3 * STRIP + y) * pitch + k), pitch, d)
        centre, taps = pointer_to(centre, step), pointer_to(taps, (radius + 1) * PARTS * LANES)


@routine
def transform_columns(tile: Any, work: Work) -> None:
    """Transform `work.spectrum` down its columns, which become its rows: (bin along, bin down)."""
    depth, pitch, line = tile.depth, spectrum_pitch(tile.depth), line_pitch(tile.depth)
    columns = work.columns
    for left in range(0, tile.length, BINS):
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
def multiply_columns(tile: Any, spectra: Pointer, group: Any, work: Work) -> None:
    """`work.sums`, (part, row, bin), for all of a tile, given the group's `separable_spectra`."""
    depth, pitch, line = tile.depth, spectrum_pitch(tile.depth), line_pitch(tile.depth)
    height, across = tile.bottom - tile.top, spectrum_pitch(tile.length)
    down, columns = padded(depth, WIDTH), work.columns
    step = down + padded(tile.length, BINS)
    for part in range(padded(group.parts, 2)):
        terms, odd = pointer_to(spectra, part * group.terms * step), part >= group.evens
        sign, out = signs(odd), pointer_to(work.sums, part * padded(height, BINS) * across)
        for left in range(0, tile.length, BINS):
            for first in range(0, BINS, _LINES):
                lines = pointer_to(columns, first * pitch)
                for row in range(0, _LINES, BATCH):
                    for k in range(0, depth, WIDTH):
                        factors = (terms, down + left + first + row, step), (terms, k, step)
                        product = (work.strip, 0, WIDTH)
                        multiply_block(
                            BATCH, WIDTH, group.terms, factors[0], factors[1], product, False
                        )
                        for y in range(row, row + BATCH):
                            for at in range(0, min(WIDTH, depth - k), LANES):
                                bins = load(
                                    work.spectrum, (left + first + y) * pitch + k + at, LANES
                                )
                                factor = load(work.strip, (y - row) * WIDTH + at, LANES)
                                store(lines, y * pitch + k + at, bins * factor)
                pairs, source = (lines, pointer_to(lines, pitch)), work.source
                put_spectra(
                    pairs, (odd, odd), depth, tile.column_twiddles, (2 * pitch, line), source
                )
                execute(tile.execute, tile.columns_inverse, work.source, work.result)
                for pair in range(BATCH):
                    for y in range(0, height, LANES):
                        a, b = get_samples(
                            pointer_to(work.result, pair * line), depth, tile.lead_down + y
                        )
                        store(lines, 2 * pair * pitch + y, a * sign)
                        store(lines, (2 * pair + 1) * pitch + y, b * sign)
            transpose((columns, pitch), BINS, height, (pointer_to(out, left), across))
