"""Gaussian smoothing in a time that does not depend on its width.

A Gaussian of σ is two of σ/√2 in a row, and what the first leaves is smooth enough to be kept only
every 0.7σ. So each axis is shrunk by one banded matrix and enlarged again by another, with about
nine weights for each pixel in either. The error is below 1e-4 of the values' range.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.threads import runs, thread_map
from artmap_nb.runtime.vectors import LANES, load, padded, pointer_to, store
from fastgabor.filters.applying import plane_addresses
from fastgabor.filters.fft.borders import MIRROR, WRAP, source_of
from fastgabor.numerics.banded import ROWS, Banded, banded, multiply, transpose
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.pointers import Pointer, pointer_at
from fastgabor.numerics.scratch import Scratch
from fastgabor.numerics.table_cache import cached_table

REACH = 4.5  # In deviations. Only 3e-6 of the weight lies beyond.

_WIDEST = 100_000  # The largest deviation, in pixels.
_COARSE_STEP = 0.7  # In deviations.
_STRIP = 16  # Rows that are shrunk at once.
_COLUMNS = 16 * WIDTH  # Of a volume's slices, that are smoothed across them at once.
_TASK = 32 * _COLUMNS
_SHARED_VALUES = 1 << 19  # Fewer values than this are not worth another thread.

_work = Scratch()


class Axis(NamedTuple):
    """Which samples are wanted of a map's axis, and how it is smoothed."""

    sigma: float
    length: int
    wanted: range
    start: int = 0  # The block's place in the image, so that all blocks share one coarse grid.
    border: int = MIRROR


class _Matrices(NamedTuple):
    shrink: Banded
    enlarge: Banded
    length: int
    coarse: int
    wanted: int


def check_width(smooth: float, sigma: float) -> None:
    """Refuse the user's `smooth` if the `sigma` that it gives, in pixels, is beyond all reason."""
    if sigma > _WIDEST:
        raise ValueError(f"smooth={smooth:g} wavelengths is more than {_WIDEST:,} pixels")


def smoothed(
    maps: np.ndarray, sigmas: ArrayLike, threads: int = 1, inside: np.ndarray | None = None
) -> np.ndarray:
    """Smooth contiguous float32 `maps`, (map, H, W) or (map, D, H, W), in place and with a mirror.

    `sigmas` are in pixels: one for all axes, or one for each. Only the pixels `inside` count; what
    the others hold afterwards has no meaning.
    """
    if any(widths := np.broadcast_to(np.ravel(sigmas), maps.ndim - 1).tolist()):
        axes = list(map(Axis, widths, maps.shape[1:], map(range, maps.shape[1:])))
        smooth_maps(maps, maps, axes, threads, inside)
    return maps


def smooth_maps(
    maps: np.ndarray,
    out: np.ndarray,
    axes: Sequence[Axis],
    threads: int,
    valid: np.ndarray | None = None,
) -> None:
    """Smooth the last two or three `axes` of `maps`, and write the wanted samples to `out`.

    Both are float32, and contiguous in those axes. They may be one array, and `maps` may be
    overwritten. If some pixels are not `valid`, each result is a weighted mean of the valid ones
    alone; the others must still be finite.
    """
    if valid is not None:
        shares = valid.astype(np.float32, order="C")
        smooth_maps(np.multiply(maps, shares, out=maps), out, axes, threads)
        weights = np.empty((*valid.shape[: -len(axes)], *out.shape[-len(axes) :]), np.float32)
        smooth_maps(shares, weights, axes, threads)
        out /= np.maximum(weights, 1e-30, out=weights)
        return
    if any(axis.border == WRAP for axis in axes):
        maps, axes = _unwrapped(maps, axes)
    threads = max(1, min(threads, maps.size // _SHARED_VALUES))
    *across, down, along = map(_matrices, axes)
    sources = plane_addresses(maps, maps.ndim - 2)
    targets = sources if across else plane_addresses(out, out.ndim - 2)
    # Rows whose distance is a power of two would evict each other from the cache.
    pitch = padded(max(along.length, along.coarse)) + LANES
    room = (padded(down.coarse) + 2 * WIDTH + _STRIP) * pitch
    step = max(1, min(2 * _SHARED_VALUES // (down.length * along.length), len(sources) // threads))
    thread_map(
        lambda some: _smooth(sources[some], targets[some], down, along, _work(room), pitch),
        runs(len(sources), step),
        threads,
    )
    if across:  # Each slice's results now lie at its own start.
        steps = down.length * along.length, down.wanted * along.wanted
        room = (across[0].length + across[0].coarse + 2 * ROWS) * (_COLUMNS + LANES)
        volumes = zip(*(plane_addresses(own, own.ndim - 3) for own in (maps, out)), strict=True)
        thread_map(
            lambda task: _smooth_across(task[0], task[1], steps, across[0], _work(room)),
            list(itertools.product(volumes, range(0, steps[1], _TASK))),
            threads,
        )


def _unwrapped(maps: np.ndarray, axes: Sequence[Axis]) -> tuple[np.ndarray, list[Axis]]:
    """Pad the axes that wrap a short way. Matrices that wrap are not banded, so cost more there."""
    pads, changed = [(0, 0)] * (maps.ndim - len(axes)), []
    for axis in axes:
        reach = math.ceil(REACH * axis.sigma)
        reach *= axis.border == WRAP and 8 * reach < axis.length
        wanted = range(axis.wanted.start + reach, axis.wanted.stop + reach, axis.wanted.step)
        longer = Axis(axis.sigma, axis.length + 2 * reach, wanted, axis.start - reach)
        pads.append((reach, reach))
        changed.append(longer if reach else axis)
    return np.pad(maps, pads, "wrap") if changed != list(axes) else maps, changed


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
    count = axis.length if axis.border == WRAP else min(len(taps), axis.length)
    first, weights = np.empty_like(coarse), np.zeros((len(coarse), count))
    _fold(coarse, taps, axis.length, axis.border, first, weights)
    return _Matrices(banded(first, weights, ROWS), enlarge, axis.length, len(coarse), len(wanted))


def _gaussian(offsets: np.ndarray, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * (offsets / max(sigma, 0.01)) ** 2)
    return weights / weights.sum(axis=-1, keepdims=True)


@kernel
def _fold(
    centres: np.ndarray,
    taps: np.ndarray,
    length: int,
    border: int,
    first: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Find each centre's first pixel and its weights. Taps outside the map are folded back in."""
    for row in range(len(centres)):
        start, first[row] = centres[row] - len(taps) // 2, length - weights.shape[1]
        for tap in range(len(taps)):
            first[row] = min(first[row], source_of(start + tap, length, border))
        for tap in range(len(taps)):
            weights[row, source_of(start + tap, length, border) - first[row]] += taps[tap]


@kernel
def _smooth(
    sources: np.ndarray,
    targets: np.ndarray,
    down: _Matrices,
    along: _Matrices,
    work: np.ndarray,
    pitch: int,
) -> None:
    """Smooth the map at each address in `sources`, and write its wanted samples at `targets`."""
    strip = pointer_to(work, 0), pitch
    lying = pointer_to(work, _STRIP * pitch), WIDTH
    shrunk = pointer_to(work, (_STRIP + WIDTH) * pitch), WIDTH
    coarse = pointer_to(work, (_STRIP + 2 * WIDTH) * pitch), pitch
    for index in range(len(sources)):
        source, out = pointer_at(sources[index], np.float32), pointer_at(targets[index], np.float32)
        for top in range(0, down.length, _STRIP):
            bottom = min(top + _STRIP, down.length)
            for y in range(top, bottom):
                row = pointer_to(source, y * along.length)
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
                row = pointer_to(out, y * along.wanted)
                _copy(pointer_to(strip[0], y % ROWS * pitch), along.wanted, row)


@kernel
def _smooth_across(
    addresses: tuple[int, int],
    first: int,
    steps: tuple[int, int],
    axis: _Matrices,
    work: np.ndarray,
) -> None:
    """Smooth across the slices of a volume, for _TASK of their pixels from `first` on.

    `steps` lead from slice to slice, at the `addresses` of the source and the result.
    """
    values, out = pointer_at(addresses[0], np.float32), pointer_at(addresses[1], np.float32)
    pitch = _COLUMNS + LANES
    fine = pointer_to(work, 0), pitch
    coarse = pointer_to(work, (axis.length + ROWS) * pitch), pitch
    for x in range(first, min(first + _TASK, steps[1]), _COLUMNS):
        width = min(_COLUMNS, steps[1] - x)
        for z in range(axis.length):
            _copy(pointer_to(values, z * steps[0] + x), width, pointer_to(fine[0], z * pitch))
        shrunk, enlarged = (0, len(axis.shrink.spans)), (0, len(axis.enlarge.spans))
        multiply(axis.shrink, shrunk, (0, axis.length), fine, coarse, width, False)
        multiply(axis.enlarge, enlarged, (0, axis.coarse), coarse, fine, width, False)
        for z in range(axis.wanted):
            _copy(pointer_to(fine[0], z * pitch), width, pointer_to(out, z * steps[1] + x))


@routine
def _copy(source: Pointer, count: int, out: Pointer) -> None:
    for x in range(0, count - LANES + 1, LANES):
        store(out, x, load(source, x, LANES))
    for x in range(count - count % LANES, count):
        out[x] = source[x]
