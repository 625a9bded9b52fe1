"""Gaussian smoothing in a time that does not depend on its width.

A Gaussian of σ is two of σ/√2 in a row, and what the first leaves is smooth enough to be kept only
every 0.7σ. So each axis is shrunk by one banded matrix and enlarged again by another, with about
nine weights for each pixel in either. The error is below 1e-4 of the values' range.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.threads import runs, thread_map
from artmap_nb.runtime.vectors import LANES, load, padded, pointer_to, store
from fastgabor.filters.fft.borders import MIRROR, source_of
from fastgabor.numerics.banded import ROWS, Banded, banded, multiply, transpose
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.pointers import Pointer
from fastgabor.numerics.scratch import Scratch
from fastgabor.numerics.table_cache import cached_table

REACH = 4.5  # In deviations. Only 3e-6 of the weight lies beyond.

_COARSE_STEP = 0.7  # In deviations.
_STRIP = 16
_SHARED_VALUES = 1 << 19  # Fewer values than this are not worth another thread.

_work = Scratch()


class Axis(NamedTuple):
    """Which samples are wanted of a map's axis, and how it is smoothed."""

    sigma: float
    length: int
    wanted: range
    start: int = 0  # The block's place in the image, so that all blocks share one coarse grid.
    border: int = MIRROR


class Batch(NamedTuple):
    """Maps of one shape and smoothing, given by where they start in the source and the result."""

    down: Axis
    along: Axis
    sources: np.ndarray
    targets: np.ndarray


class _Matrices(NamedTuple):
    shrink: Banded
    enlarge: Banded
    length: int
    coarse: int
    wanted: int


def smooth_maps(
    source: np.ndarray, out: np.ndarray, batches: Sequence[Batch], threads: int
) -> None:
    """Smooth the maps in the flat `source`, and write the wanted samples to the flat `out`."""
    values = sum(len(batch.sources) * batch.down.length * batch.along.length for batch in batches)
    threads = max(1, min(threads, values // _SHARED_VALUES))
    pieces = []
    for batch in batches:
        step = max(1, 2 * _SHARED_VALUES // (batch.down.length * batch.along.length))
        step = min(step, -(-len(batch.sources) // threads))
        pieces += [(batch, some) for some in runs(len(batch.sources), step)]

    def run(piece: tuple[Batch, slice]) -> None:
        (down, along, sources, targets), some = piece
        maps = source, out, sources[some], targets[some]
        by_rows, by_columns = _matrices(down), _matrices(along)
        lines = padded(by_rows.coarse) + 2 * WIDTH + _STRIP
        _smooth(*maps, by_rows, by_columns, _work(lines * _pitch(by_columns)))

    thread_map(run, pieces, threads)


def smoothed(maps: np.ndarray, sigmas: float | Sequence[float], threads: int = 1) -> np.ndarray:
    """Smooth the contiguous float32 `maps`, (map, H, W), in place, with mirrored borders."""
    widths, batches = np.broadcast_to(sigmas, len(maps)), []
    for sigma in set(widths.tolist()) - {0}:
        down, along = (Axis(sigma, side, range(side)) for side in maps.shape[1:])
        starts = np.flatnonzero(widths == sigma) * maps[0].size
        batches.append(Batch(down, along, starts, starts))
    smooth_maps(maps.reshape(-1), maps.reshape(-1), batches, threads)
    return maps


@cached_table
def _matrices(axis: Axis) -> _Matrices:
    wanted, step = np.array(axis.wanted), int(_COARSE_STEP * axis.sigma)
    if step <= axis.wanted.step:
        coarse, sigma = wanted, axis.sigma
        enlarge = banded(np.arange(len(wanted)), np.ones((len(wanted), 1)), ROWS)
    else:
        sigma = axis.sigma / math.sqrt(2)
        radius = math.ceil(REACH * sigma / step - 0.5)
        nearest = (wanted + axis.start + step // 2) // step
        coarse = np.arange(nearest[0] - radius, nearest[-1] + radius + 1) * step - axis.start
        first = nearest - nearest[0]
        offsets = coarse[first[:, None] + np.arange(2 * radius + 1)] - wanted[:, None]
        enlarge = banded(first, _gaussian(offsets, sigma), ROWS)
    radius = math.ceil(REACH * sigma)
    taps = _gaussian(np.arange(-radius, radius + 1), sigma)
    shrink = banded(*_folded(coarse, taps, axis.length, axis.border), ROWS)
    return _Matrices(shrink, enlarge, axis.length, len(coarse), len(wanted))


def _gaussian(offsets: np.ndarray, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * (offsets / max(sigma, 0.01)) ** 2)
    return weights / weights.sum(axis=-1, keepdims=True)


@kernel
def _folded(
    centres: np.ndarray, taps: np.ndarray, length: int, border: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each centre's first pixel and its weights. Taps outside the map are folded back in."""
    count, radius = min(len(taps), length), len(taps) // 2
    first, weights = np.empty(len(centres), np.int64), np.zeros((len(centres), count))
    for row in range(len(centres)):
        first[row] = length - count
        for tap in range(len(taps)):
            first[row] = min(first[row], source_of(centres[row] + tap - radius, length, border))
        for tap in range(len(taps)):
            place = source_of(centres[row] + tap - radius, length, border)
            weights[row, place - first[row]] += taps[tap]
    return first, weights


@kernel
def _pitch(along: _Matrices) -> int:
    """The room for a row. It avoids powers of two, at which rows evict each other from cache."""
    return padded(max(along.length, along.coarse)) + LANES


@kernel
def _smooth(
    source: np.ndarray,
    out: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    down: _Matrices,
    along: _Matrices,
    work: np.ndarray,
) -> None:
    """Smooth the map at each of `sources`, and write its wanted samples at `targets`."""
    pitch = _pitch(along)
    strip = pointer_to(work, 0), pitch
    lying = pointer_to(work, _STRIP * pitch), WIDTH
    shrunk = pointer_to(work, (_STRIP + WIDTH) * pitch), WIDTH
    coarse = pointer_to(work, (_STRIP + 2 * WIDTH) * pitch), pitch
    for index in range(len(sources)):
        for top in range(0, down.length, _STRIP):
            bottom = min(top + _STRIP, down.length)
            for y in range(top, bottom):
                row = pointer_to(source, sources[index] + y * along.length)
                line = pointer_to(strip[0], (y - top) * pitch)
                _copy(row, along.length, line)
            blocks = 0, len(down.shrink.spans)
            multiply(down.shrink, blocks, (top, bottom), strip, coarse, along.length, top > 0)

        for top in range(0, down.coarse, WIDTH):
            rows = pointer_to(coarse[0], top * pitch), pitch
            transpose(rows, WIDTH, along.length, lying)
            blocks = 0, len(along.shrink.spans)
            multiply(along.shrink, blocks, (0, along.length), lying, shrunk, WIDTH, False)
            blocks = 0, len(along.enlarge.spans)
            multiply(along.enlarge, blocks, (0, along.coarse), shrunk, lying, WIDTH, False)
            transpose(lying, along.wanted, WIDTH, rows)

        for block in range(len(down.enlarge.spans)):
            blocks = block, block + 1
            multiply(down.enlarge, blocks, (0, down.coarse), coarse, strip, along.wanted, False)
            for y in range(block * ROWS, min((block + 1) * ROWS, down.wanted)):
                row = pointer_to(out, targets[index] + y * along.wanted)
                _copy(pointer_to(strip[0], y % ROWS * pitch), along.wanted, row)


@routine
def _copy(source: Pointer, count: int, out: Pointer) -> None:
    for x in range(0, count - LANES + 1, LANES):
        store(out, x, load(source, x, LANES))
    for x in range(count - count % LANES, count):
        out[x] = source[x]
