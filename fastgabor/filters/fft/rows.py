"""The forward transform of a tile's rows."""

import numpy as np

from artmap_nb.runtime.compiler import inlined, routine
from artmap_nb.runtime.vectors import LANES, load, padded, pointer_to, store
from fastgabor.filters.fft.borders import source_of
from fastgabor.filters.fft.cosines import get_spectra, put_samples, spectrum_pitch, spectrum_size
from fastgabor.filters.fft.engine import Work, plane_of
from fastgabor.filters.fft.transforms import BATCH, execute, line_pitch
from fastgabor.numerics.lanes import backwards, constant, gathered
from fastgabor.numerics.pointers import Pointer, pointer_at


@inlined
def spectrum_rows(tile: np.record) -> int:
    """The rows of a tile's spectrum, which start `lead_down` above its window."""
    return tile.depth or padded(tile.bottom - tile.top, BATCH) + 2 * tile.radius_down


@routine
def transform_rows(job: np.record, tile: np.record, work: Work) -> None:
    """Fill `work.spectrum` as (vector, `spectrum_pitch` of the rows, lane)."""
    plane, length = plane_of(job, tile), tile.length
    rows, first = spectrum_rows(tile), tile.top - tile.lead_down
    columns = work.indices
    slopes, sources = pointer_to(columns, length), pointer_to(columns, 2 * length)
    wanted, values = (
        pointer_to(sources, rows),
        pointer_to(pointer_at(job.values, np.float32), plane.start),
    )
    _find_columns(tile, plane.width, job.border, columns, slopes)
    count, needed = 0, min(rows, tile.bottom + tile.radius_down - first)
    for row in range(rows):
        sources[row] = source_of(first + row, plane.height, job.border) if row < needed else -1
        original = sources[row] - first  # A row of the border mostly repeats one in the tile.
        if sources[row] >= 0 and (original == row or not 0 <= original < needed):
            wanted[count], count = row, count + 1

    pitch, step = line_pitch(length), LANES * spectrum_pitch(rows)
    for start in range(0, count, 2 * BATCH):
        for line in range(BATCH):
            a, b = _pair(wanted, start + 2 * line, count)
            upper, lower = (
                pointer_to(values, sources[a] * plane.pitch),
                pointer_to(values, sources[b] * plane.pitch),
            )
            _gather(upper, lower, length, columns, slopes, pointer_to(work.source, line * pitch))
        execute(tile.execute, tile.rows_forward, work.source, work.result)
        for line in range(min(BATCH, (count - start + 1) // 2)):
            a, b = _pair(wanted, start + 2 * line, count)
            upper, lower = (
                pointer_to(work.spectrum, a * LANES),
                pointer_to(work.spectrum, b * LANES),
            )
            get_spectra(
                pointer_to(work.result, line * pitch), length, tile.row_twiddles, upper, lower, step
            )

    for row in range(rows):
        original, blank = sources[row] - first, sources[row] < 0
        if blank or (original != row and 0 <= original < needed):
            for at in range(0, spectrum_size(length) // LANES * step, step):
                bins = constant(0) if blank else load(work.spectrum, at + original * LANES, LANES)
                store(work.spectrum, at + row * LANES, bins)


@inlined
def _pair(rows: Pointer, index: int, count: int) -> tuple[int, int]:
    """Two of `count` rows, from `index` on. The last stands in for any beyond."""
    return rows[min(index, count - 1)], rows[min(index + 1, count - 1)]


@routine
def _find_columns(
    tile: np.record, width: int, border: int, columns: Pointer, slopes: Pointer
) -> None:
    """`columns`, (length,): each place's source, or -1 for a zero.

    `slopes`, (length / LANES,): 1 or -1 where a vector's sources count up or down, else 0.
    """
    for place in range(tile.length):
        column = tile.left - tile.lead_along + place
        unread = column >= tile.right + tile.radius_along
        columns[place] = -1 if unread else source_of(column, width, border)
    for start in range(0, tile.length, LANES):
        some = pointer_to(columns, min(start, tile.length - LANES))
        slope = some[1] - some[0]
        for lane in range(LANES):
            if some[lane] < 0 or some[lane] != some[0] + slope * lane or abs(slope) != 1:
                slope = 0
        slopes[start // LANES] = slope


@inlined
def _gather(
    upper: Pointer, lower: Pointer, length: int, columns: Pointer, slopes: Pointer, line: Pointer
) -> None:
    """Enter two rows, taken at `columns`, in a line for the forward FFT."""
    for start in range(0, length, LANES):
        x = min(start, length - LANES)
        first, slope = np.int64(columns[x]), slopes[start // LANES]
        if slope > 0:
            a, b = load(upper, first, LANES), load(lower, first, LANES)
        elif slope < 0:
            a = backwards(load(upper, first - LANES + 1, LANES))
            b = backwards(load(lower, first - LANES + 1, LANES))
        else:
            sources = load(columns, x, LANES)
            a, b = gathered(upper, sources), gathered(lower, sources)
        put_samples(line, length, x, a, b)
