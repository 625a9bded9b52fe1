"""Filtering a volume by three passes of 1-D kernels: across slices, down columns and along rows.

Each pass gives the responses to the even and the odd part of its kernel, which serve a frequency
and its negative alike. Filters are sorted so that those which can share a pass are neighbours.
Every sum is direct and in a fixed order, so no bit depends on how the work is cut.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import inlined, kernel, routine
from artmap_nb.runtime.threads import runs, thread_map
from artmap_nb.runtime.vectors import (
    LANES,
    aligned_empty,
    fma,
    load,
    padded,
    pointer_to,
    prefetch,
    store,
)
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.borders import source_of
from fastgabor.filters.reductions import SPARE, Uses, blank_row, reduce_row
from fastgabor.filters.volume.recipe import VolumeKernel
from fastgabor.images.raster import Box
from fastgabor.numerics.lanes import constant
from fastgabor.numerics.pointers import Pointer, pointer_at
from fastgabor.numerics.scratch import Scratch
from fastgabor.numerics.table_cache import cached_table

_CHUNK = 3 * LANES  # Columns that are summed at once. More would not fit 16 registers.
_SLAB = 3 << 18  # Voxels in a task's 4 to 12 slices, which share the reading of their neighbours.
_STRIP = 16  # Rows that go through the last two passes together.
_BAND = 1 << 17  # Voxels of each slice that a task makes, unless the kernel is tall.
_LINES = 8  # Two for the last pass to read, four for it to write, and two for the response.

_FILTER = np.dtype(
    [
        ("index", "i8"),  # In the bank; −1 for the plain envelope, which `zero_mean` needs.
        ("taps", "i8", 3),  # Its row of each axis's taps.
        ("signs", "f8", 3),  # Of its frequencies, once the first has been made positive.
        ("parts", "i8", 2),  # Of what its second and third pass read: 1 while that is real, or 2.
        ("ends", "i8", 3),  # One past the last filter that shares each of its passes.
        ("turn", "f8", 3),  # real = turn[0] · re + turn[1] · im, and imaginary = turn[2] · im.
        ("gain", "f8"),
        ("mean", "f8"),
    ]
)

_Pair = tuple[Any, Any]  # Two vectors: an even and an odd sum, or their weights.

_work = Scratch()


class _Scale(NamedTuple):
    """Filters that have one envelope."""

    filters: np.ndarray  # Of _FILTER.
    taps: tuple[np.ndarray, ...]  # For each axis, (frequency, distance from the centre, 2).


class _Pass(NamedTuple):
    """Result i of a pass is centred on what lies `offsets[radius + i · step]` into its source."""

    offsets: np.ndarray
    step: int
    length: int
    ahead: int  # The step from the source to what will be read next; 0 if that is in the cache.


class _Task(NamedTuple):
    passes: tuple[_Pass, _Pass, _Pass]
    rows: np.ndarray  # Where each row that the first pass filters starts in the volume.
    width: int  # Of the rows that the first two passes filter.
    margins: np.ndarray  # (n, 2): places beyond a row's ends, and where their values come from.
    columns: tuple[int, int, int]  # The kept results of the last pass: first, step and count.
    address: int  # Of the first result.
    out_steps: tuple[int, int, int]  # From one map, slice and row to the next.


def arranged(volume: np.ndarray) -> np.ndarray:
    """A copy as (row, slice, column), so that the first pass reads memory in order.

    A last row and slice of zeros stand for a zero border.
    """
    depth, height, width = volume.shape
    copy = aligned_empty((height + 1, depth + 1, _pitch(width)))
    copy[height], copy[:, depth], copy[..., width:] = 0, 0, 0
    copy[:height, :depth, :width] = volume.swapaxes(0, 1)
    return copy


def filter_volume(
    volume: np.ndarray,
    width: int,
    bank: GaborBank,
    border: int,
    uses: Uses,
    kept: Box,
    out: np.ndarray,
    threads: int,
) -> None:
    """Fill `out`, (map, slice, row, column), at the `kept` voxels of an `arranged` volume."""
    shape = volume.shape[1] - 1, volume.shape[0] - 1, width
    scales = _scales(bank)
    rows = max(_BAND // len(kept[2]), 4 * int(bank.shapes[:, 1].max()))
    area = min(rows * kept[1].step, shape[1]) * width
    slabs = padded(-(-len(kept[0]) // min(max(_SLAB // area, 4), 12)), threads)
    out_steps = tuple(step // 4 for step in out.strides[:3])

    def run(part: tuple[slice, slice]) -> None:
        box = kept[0][part[0]], kept[1][part[1]], kept[2]
        for number, scale in enumerate(scales):
            radii = [taps.shape[1] - 1 for taps in scale.taps]
            z, y, x = map(_sources, box, radii, shape, [border] * 3)
            needed, y = np.unique(y % volume.shape[0], return_inverse=True)
            left, right = int(x[x >= 0].min()), int(x.max()) + 1
            pitch, start = _pitch(right - left), box[2].start - left
            # A line holds a zero, a margin of the kernel's radius, the row, and another margin.
            places = 1 + start + np.arange(len(x))
            sources = np.where(x < 0, 0, 1 + radii[2] + x - left)
            passes = (
                _Pass(
                    z % volume.shape[1] * volume.shape[2], box[0].step, len(box[0]), volume[0].size
                ),
                _Pass(y * pitch, box[1].step, len(box[1]), _CHUNK),
                _Pass(places[: 2 * radii[2] + 1], 1, 1, 0),
            )
            task = _Task(
                passes,
                needed * volume[0].size + left,
                right - left,
                np.column_stack([places, sources])[places != sources],
                (0, box[2].step, len(box[2])),
                out[:, *part].ctypes.data,
                out_steps,  # type: ignore[arg-type]
            )
            planes = len(box[0]) * (2 * len(needed) + len(box[1])) + 4 * _STRIP
            line = _pitch(pitch + 2 * radii[2])
            work = _work(planes * pitch + _LINES * line + SPARE)
            _filter_slab(volume, scale, task, uses, number == 0, pitch, line, work)

    parts = itertools.product(
        runs(len(kept[0]), -(-len(kept[0]) // slabs)), runs(len(kept[1]), rows)
    )
    thread_map(run, list(parts), threads)


def _pitch(width: int) -> int:
    """Room for a row and a chunk, in an odd number of cache lines so that rows do not collide."""
    return (-(-(width + _CHUNK) // 16) | 1) * 16


@cached_table
def _sources(span: range, radius: int, side: int, border: int) -> np.ndarray:
    """The voxel that stands at each place within `radius` of a span; −1 for a zero."""
    places = range(span[0] - radius, span[-1] + radius + 1)
    return np.array([source_of(place, side, border) for place in places])


@cached_table
def _scales(bank: GaborBank) -> list[_Scale]:
    alike: dict[tuple[float, float], dict[int, VolumeKernel]] = {}
    for index, recipe in enumerate(bank.recipes):
        assert isinstance(recipe, VolumeKernel)
        alike.setdefault((recipe.sigma, recipe.reach), {})[index] = recipe
    return list(map(_scale, alike.values()))


def _scale(recipes: dict[int, VolumeKernel]) -> _Scale:
    if any(recipe.zero_mean for recipe in recipes.values()):
        recipes = {-1: next(iter(recipes.values()))._replace(direction=(0, 0, 0))} | recipes
    taps: list[dict[float, np.ndarray]] = [{}, {}, {}]
    entries = []
    for index, recipe in recipes.items():
        # The opposite direction gives the conjugate response.
        flip = -1 if recipe.direction < (0, 0, 0) else 1
        signs = [-1 if flip * part < 0 else 1 for part in recipe.direction]
        positive, rows = recipe._replace(direction=tuple(map(abs, recipe.direction))), []
        rate = max(recipe.spacing) / recipe.wavelength
        frequencies = [round(part * rate, 12) for part in positive.direction]
        for known, frequency, factor in zip(taps, frequencies, positive.factors(), strict=True):
            known.setdefault(frequency, factor[len(factor) // 2 :])
            rows.append(list(known).index(frequency))
        turn = math.cos(recipe.phase), -flip * math.sin(recipe.phase), flip * recipe.is_complex
        parts = [1 + any(frequencies[:axis]) for axis in (1, 2)]
        order = rows[0], rows[1], signs[1], rows[2]
        entries.append((order, (index, rows, signs, parts, (0, 0, 0), turn, *recipe.weights())))
    entries.sort()
    filters = np.array([record for _, record in entries], _FILTER)
    for axis, shared in enumerate((1, 2, 4)):
        ends = {order[:shared]: place + 1 for place, (order, _) in enumerate(entries)}
        filters["ends"][:, axis] = [ends[order[:shared]] for order, _ in entries]
    tables = [np.array(list(known.values()), np.complex64)[..., None] for known in taps]
    return _Scale(filters, tuple(table.view(np.float32) for table in tables))


@kernel
def _filter_slab(
    volume: np.ndarray,
    scale: _Scale,
    task: _Task,
    uses: Uses,
    blank: bool,
    pitch: int,
    line: int,
    work: np.ndarray,
) -> None:
    """Take one scale through a task. `pitch` and `line` are the room for two kinds of row."""
    (across, down, _), filters, width = task.passes, scale.filters, task.width
    plane, (map_step, slice_step, row_step) = len(task.rows) * pitch, task.out_steps
    out, slab, strip = pointer_at(task.address, np.float32), across.length * plane, _STRIP * pitch
    blurs = pointer_to(work, 2 * slab)  # After the first pass's even and odd results.
    strips = pointer_to(blurs, across.length * down.length * pitch)
    lines = pointer_to(strips, 4 * strip)
    for z in range(across.length if blank else 0):
        for y in range(down.length):
            row = pointer_to(out, z * slice_step + y * row_step)
            blank_row(uses, task.columns[2], row, map_step)
    first = 0
    while first < len(filters):
        last, taps = filters[first].ends[0], scale.taps[0][filters[first].taps[0]]
        for y in range(len(task.rows)):
            source, results = pointer_to(volume, task.rows[y]), pointer_to(work, y * pitch)
            _convolve(source, across, (0, across.length), width, taps, (results, plane, slab))
        for z in range(across.length):
            for top in range(0, down.length, _STRIP):
                rows, at = (top, min(top + _STRIP, down.length)), first
                while at < last:
                    if at == first or filters[at - 1].ends[1] == at:
                        taps = scale.taps[1][filters[at].taps[1]]
                        for odd in range(filters[at].parts[0]):
                            source = pointer_to(work, odd * slab + z * plane)
                            results = pointer_to(strips, 2 * odd * strip)
                            _convolve(source, down, rows, width, taps, (results, pitch, strip))
                    for y in range(rows[0], rows[1]):
                        parts = pointer_to(strips, (y - top) * pitch), strip
                        blur = pointer_to(blurs, (z * down.length + y) * pitch)
                        row = pointer_to(out, z * slice_step + y * row_step)
                        _finish_row(scale, at, task, uses, parts, blur, (lines, line), row)
                    at = filters[at].ends[2]
        first = last


@routine
def _finish_row(
    scale: _Scale,
    first: int,
    task: _Task,
    uses: Uses,
    parts: tuple[Pointer, int],
    blur: Pointer,
    room: tuple[Pointer, int],
    out: Pointer,
) -> None:
    """The last pass over one row, for the filters from `first` on that share it.

    `parts` are the four results of the first two passes: even-even, even-odd, odd-even, odd-odd.
    """
    (values, step), (lines, line), shared = parts, room, scale.filters[first]
    taps, sign = scale.taps[2][shared.taps[2]], constant(shared.signs[1])
    start, count = len(taps), (task.columns[2] - 1) * task.columns[1] + 1
    for x in range(0, task.width, LANES):
        real, imaginary = load(values, x, LANES), sign * load(values, step + x, LANES)
        if shared.parts[0] == 2:
            real -= sign * load(values, 3 * step + x, LANES)
            imaginary += load(values, 2 * step + x, LANES)
        store(lines, start + x, real)
        store(lines, line + start + x, imaginary)
    lines[0] = lines[line] = 0
    margins = pointer_to(task.margins, 0)
    for at in range(0, task.margins.size, 2):
        place, origin = margins[at], margins[at + 1]
        lines[place], lines[line + place] = lines[origin], lines[line + origin]
    for part in range(shared.parts[1]):
        source, results = pointer_to(lines, part * line), pointer_to(lines, (2 + 2 * part) * line)
        _convolve(source, task.passes[2], (0, 1), count, taps, (results, 0, line))

    reals, imaginaries = pointer_to(lines, 6 * line), pointer_to(lines, 7 * line)
    target = out, task.out_steps[0], task.out_steps[2]
    for at in range(first, shared.ends[2]):
        own = scale.filters[at]
        sign, mean = constant(own.signs[2]), constant(own.mean)
        cosine, sine, kept = constant(own.turn[0]), constant(own.turn[1]), constant(own.turn[2])
        for x in range(0, count, LANES):
            real, imaginary = (
                load(lines, 2 * line + x, LANES),
                sign * load(lines, 3 * line + x, LANES),
            )
            if shared.parts[1] == 2:
                real -= sign * load(lines, 5 * line + x, LANES)
                imaginary += load(lines, 4 * line + x, LANES)
            if own.index < 0:
                store(blur, x, real)
            elif own.mean:
                real -= mean * load(blur, x, LANES)
            store(reals, x, fma(cosine, real, sine * imaginary))
            store(imaginaries, x, kept * imaginary)
        if own.index >= 0:
            response, spare = (reals, imaginaries, own.gain), pointer_to(lines, _LINES * line)
            reduce_row(uses, own.index, response, task.columns, target, spare)


@routine
def _convolve(
    source: Pointer,
    along: _Pass,
    results: tuple[int, int],
    width: int,
    taps: np.ndarray,
    out: tuple[Pointer, int, int],
) -> None:
    """The rows `results`, (start, stop), of a pass over `width` columns.

    `out` is the first even result, the step to the next row, and the step to the odd results.
    """
    radius, weights = len(taps) - 1, pointer_to(taps, 0)
    last = (results[1] - 1) * along.step + 2 * radius + 1
    for x in range(0, width, _CHUNK):
        column = pointer_to(source, x)
        for result in range(results[0], results[1]):
            for row in range(result, last if along.ahead else 0, results[1] - results[0]):
                prefetch(column, along.offsets[row] + along.ahead)
                prefetch(column, along.offsets[row] + along.ahead + _CHUNK // 2)
            offsets = pointer_to(along.offsets, radius + result * along.step)
            centre, weight, zero = pointer_to(column, offsets[0]), constant(weights[0]), constant(0)
            a = load(centre, 0, LANES) * weight, zero
            b = load(centre, LANES, LANES) * weight, zero
            c = load(centre, 2 * LANES, LANES) * weight, zero
            for tap in range(1, radius + 1):
                rows = pointer_to(column, offsets[-tap]), pointer_to(column, offsets[tap])
                both = constant(weights[2 * tap]), constant(weights[2 * tap + 1])
                a, b = _add_tap(a, rows, 0, both), _add_tap(b, rows, LANES, both)
                c = _add_tap(c, rows, 2 * LANES, both)
            even = pointer_to(out[0], (result - results[0]) * out[1] + x)
            _store_sums(a, even, 0, out[2])
            _store_sums(b, even, LANES, out[2])
            _store_sums(c, even, 2 * LANES, out[2])


@inlined
def _add_tap(sums: _Pair, rows: tuple[Pointer, Pointer], x: int, weights: _Pair) -> _Pair:
    before, after = load(rows[0], x, LANES), load(rows[1], x, LANES)
    return fma(before + after, weights[0], sums[0]), fma(before - after, weights[1], sums[1])


@inlined
def _store_sums(sums: _Pair, even: Pointer, x: int, step: int) -> None:
    store(even, x, sums[0])
    store(even, x + step, sums[1])
