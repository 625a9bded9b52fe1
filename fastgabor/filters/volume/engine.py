"""Filtering a volume by three passes of 1-D kernels: across slices, along rows and down columns.

A vector holds LANES rows in the first two passes, and LANES columns in the last. Filters are sorted
so that those which can share a pass are neighbours. Tasks start at whole groups of results, so no
bit depends on the threads.
"""

import itertools
import math
from typing import NamedTuple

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
    store,
    transpose_tile,
)
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.borders import ZERO
from fastgabor.filters.reductions import Responses, Uses, blank_row, reduce_rows
from fastgabor.filters.volume.passes import (
    GROUP,
    PAIR,
    Pass,
    filter_complex,
    filter_real,
    pass_for,
)
from fastgabor.filters.volume.recipe import VolumeKernel
from fastgabor.images.raster import Box
from fastgabor.numerics.lanes import constant, square_root
from fastgabor.numerics.pointers import Pointer, pointer_at
from fastgabor.numerics.scratch import Scratch
from fastgabor.numerics.table_cache import cached_table

_LAYER = 8  # Slices that lie together in an `arranged` volume.
_SLAB = 1 << 20  # Voxels in a task's 8 to 32 slices, which share the reading of their neighbours.
_ROWS = 8  # Of a slice, that are taken into the maps at once.
_BAND = 1 << 17  # Voxels of each slice that a task makes, unless the kernel is tall.

_FILTER = np.dtype(
    [
        ("index", "i8"),  # In the bank; −1 for the plain envelope, which `zero_mean` needs.
        ("waves", "i8", 3),  # The number of its frequency along each axis.
        ("shared", "i8"),  # How many of its passes the filter before it has already made.
        ("end", "i8"),  # One past the last filter that shares its first pass.
        ("turn", "f8", 3),  # real = turn[0] · re + turn[1] · im, and imaginary = turn[2] · im.
        ("gain", "f8"),
        ("mean", "f8"),
        ("flat", "f8"),  # Its response to a volume of ones, before the turn and the gain.
    ]
)

_work = Scratch()


class Arranged(NamedTuple):
    """A volume that is ready for `filter_volume`."""

    values: np.ndarray  # (layer, strip, column, slice, row), which the first pass reads in order.
    shape: tuple[int, ...]
    level: float  # A typical value.


class _SameEnvelope(NamedTuple):
    """Filters that have one envelope."""

    filters: np.ndarray  # Of _FILTER.
    envelopes: list[np.ndarray]  # For each axis.
    frequencies: list[list[float]]  # For each axis, in cycles per voxel.


class _SlabTask(NamedTuple):
    """One scale's filtering of a few slices, or of a band of their rows."""

    filters: np.ndarray
    across: Pass  # Its sources count vectors in the `arranged` volume.
    down: Pass  # Its sources count the rows of `strips`.
    along: Pass  # Its sources count `columns`.
    strips: np.ndarray  # The strips of LANES rows that are read.
    columns: np.ndarray  # The columns that are read.
    row_waves: np.ndarray  # (frequency, 2, column): the parts of `along.waves` at its results.


class _Destination(NamedTuple):
    """What becomes of a task's responses."""

    uses: Uses
    magnitude: bool
    level: float  # Taken off the voxels, and put back in the responses, to keep faint textures.
    address: int  # Of the first value.
    steps: tuple[int, int, int]  # To the next map, slice and row.


class _Buffers(NamedTuple):
    """Working memory. A row of the first three arrays holds complex vectors."""

    slab: np.ndarray  # (slice, strip × column): after the first pass.
    plane: np.ndarray  # (LANES columns, row): one slice, after the second pass.
    responses: np.ndarray  # The same, after the third.
    lines: np.ndarray  # Two: what a pass reads, and what the second one writes.
    rows: np.ndarray  # (_ROWS and a spare one, 2, column): finished real and imaginary parts.
    means: np.ndarray  # (slice × row, column): the responses to the plain envelope.


def arranged(volume: np.ndarray, threads: int) -> Arranged:
    """Copy a float32 volume whose rows are contiguous."""
    copy = aligned_empty(_arranged_shape(volume.shape))
    steps = volume.strides[0] // 4, volume.strides[1] // 4

    def arrange(layer: int) -> None:
        slices = volume[layer * _LAYER : (layer + 1) * _LAYER]
        tile = np.zeros((LANES, copy.shape[2]), np.float32)
        _arrange(slices.ctypes.data, slices.shape, steps, tile, copy[layer])

    thread_map(arrange, range(len(copy)), min(threads, 1 + volume.size // _SLAB))
    sample = volume[tuple(slice(side // 8, None, side // 4 + 1) for side in volume.shape)]
    return Arranged(copy, volume.shape, float(np.sort(sample, None)[sample.size // 2]))


def _arranged_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The number of columns is odd, so that layers do not evict each other from the cache."""
    strips, columns = -(-shape[1] // LANES), padded(shape[2], LANES) + 1
    return -(-shape[0] // _LAYER), strips, columns, _LAYER, LANES


@kernel
def _arrange(
    address: int,
    shape: tuple[int, int, int],
    steps: tuple[int, int],
    tile: np.ndarray,
    layer: np.ndarray,
) -> None:
    """Fill a layer. Its last strip is padded with rows of the strip before, or with zeros."""
    width, pitch = layer.shape[1], _LAYER * LANES
    for strip in range(len(layer)):
        for z in range(shape[0]):
            for y in range(strip * LANES, min((strip + 1) * LANES, shape[1])):
                row = pointer_to(pointer_at(address, np.float32), z * steps[0] + y * steps[1])
                copy = pointer_to(tile, y % LANES * width)
                for x in range(shape[2]):
                    copy[x] = row[x]
            for x in range(0, shape[2], LANES):
                start = (strip * width + x) * pitch + z * LANES
                transpose_tile(tile, x, width, layer, start, pitch)


def filter_volume(
    volume: Arranged,
    bank: GaborBank,
    border: int,
    uses: Uses,
    magnitude: bool,
    kept: Box,
    out: np.ndarray,
    threads: int,
) -> None:
    """Fill `out`, (map, slice, row, column), at the `kept` voxels of a volume.

    With `magnitude`, the `uses` are given the responses' magnitudes as real numbers.
    """
    # A zero border makes a step at the edge, whose response dwarfs the rounding of any level.
    shape, level = volume.shape, 0.0 if border == ZERO else volume.level
    rows = padded(max(_BAND // len(kept[2]), 4 * int(bank.shapes[:, 1].max())), GROUP)
    area = min(rows * kept[1].step, shape[1]) * shape[2]
    slabs = padded(-(-len(kept[0]) // min(max(_SLAB // area, 8), 32)), threads)
    slices = padded(-(-len(kept[0]) // slabs), GROUP)
    steps = out.strides[0] // 4, out.strides[1] // 4, out.strides[2] // 4
    bands = [
        (band, _tasks(bank, kept, shape, border, band.start, band.stop))
        for band in runs(len(kept[1]), rows)
    ]

    def run(part: tuple[slice, tuple[slice, list[_SlabTask]]]) -> None:
        slab, (band, tasks) = part
        for number, whole in enumerate(tasks):
            task = whole._replace(across=whole.across.cut(slab))
            maps = _Destination(uses, magnitude, level, out[:, slab, band].ctypes.data, steps)
            _filter_slab(volume.values, task, maps, number == 0, _work_for(task))

    thread_map(run, list(itertools.product(runs(len(kept[0]), slices), bands)), threads)


@cached_table
def _tasks(
    bank: GaborBank, kept: Box, shape: tuple[int, ...], border: int, top: int, bottom: int
) -> list[_SlabTask]:
    """Each scale's task for a band of the kept rows, in all slices."""
    tasks, box = [], (kept[0], kept[1][top:bottom], kept[2])
    for filters, envelopes, frequencies in _scales(bank):
        across, down, along = map(pass_for, envelopes, frequencies, box, shape, [border] * 3)
        layers, places = np.divmod(across.sources, _LAYER)
        across = across._replace(sources=layers * math.prod(_arranged_shape(shape)[1:4]) + places)
        strips, places = np.unique(down.sources // LANES, return_inverse=True)
        down = down._replace(sources=places * LANES + down.sources % LANES)
        columns, places = np.unique(along.sources, return_inverse=True)
        along = along._replace(sources=places)
        waves = along.waves[:, along.radius :: along.step][:, : along.length]
        row_waves = np.zeros((len(waves), 2, padded(along.length, LANES)), np.float32)
        row_waves[..., : along.length] = np.stack([waves.real, waves.imag], axis=1)
        tasks.append(_SlabTask(filters, across, down, along, strips, columns, row_waves))
    return tasks


def _work_for(task: _SlabTask) -> _Buffers:
    """Rows hold an odd number of complex vectors, so that they do not evict each other."""
    width, passes = task.row_waves.shape[2], (task.across, task.down, task.along)
    longest = max(width, *(len(own.sources) for own in passes))
    shapes = [
        (padded(task.across.length, GROUP), (len(task.strips) * len(task.columns) | 1) * PAIR),
        (width // LANES, (len(task.strips) * LANES | 1) * PAIR),
        (width // LANES, (padded(task.down.length, GROUP) | 1) * PAIR),
        (2, longest * PAIR),
        (_ROWS + 1, 2 * width),
        (task.across.length * task.down.length * int(task.filters[0]["index"] < 0), width),
    ]
    ends = list(itertools.accumulate(map(math.prod, shapes)))
    return _Buffers(*map(np.reshape, np.split(_work(ends[-1]), ends)[:-1], shapes))


@cached_table
def _scales(bank: GaborBank) -> list[_SameEnvelope]:
    alike: dict[tuple[float, float], dict[int, VolumeKernel]] = {}
    for index, recipe in enumerate(bank.recipes):
        assert isinstance(recipe, VolumeKernel)
        alike.setdefault((recipe.sigma, recipe.reach), {})[index] = recipe
    return list(map(_scale, alike.values()))


def _scale(recipes: dict[int, VolumeKernel]) -> _SameEnvelope:
    plain = next(iter(recipes.values()))._replace(direction=(0, 0, 0))
    if any(recipe.zero_mean for recipe in recipes.values()):
        recipes = {-1: plain} | recipes
    numbers: list[dict[float, int]] = [{}, {}, {}]
    entries = []
    for index, recipe in recipes.items():
        # The opposite direction gives the conjugate response, and may share more passes.
        z, y, x = np.multiply(recipe.direction, recipe.spacing) / recipe.wavelength
        flip = -1 if (z, x, y) < (0, 0, 0) else 1
        z, y, x = (
            known.setdefault(round(flip * float(frequency), 12), len(known))
            for known, frequency in zip(numbers, (z, y, x), strict=True)
        )
        turn = math.cos(recipe.phase), -flip * math.sin(recipe.phase), flip * recipe.is_complex
        gain, mean = recipe.weights()
        flat = math.prod(factor.sum().real for factor in recipe.factors()) - mean
        entries.append(((z, x, y), (index, (z, y, x), 0, 0, turn, gain, mean, flat)))
    entries.sort()
    filters = np.array([record for _, record in entries], _FILTER)
    order = np.array([waves for waves, _ in entries])
    filters["shared"][1:] = (order[1:] == order[:-1]).cumprod(axis=1).sum(axis=1)
    filters["end"] = np.searchsorted(order[:, 0], order[:, 0], "right")
    return _SameEnvelope(
        filters, [factor.real for factor in plain.factors()], list(map(list, numbers))
    )


@kernel
def _filter_slab(
    volume: np.ndarray, task: _SlabTask, maps: _Destination, blank: bool, work: _Buffers
) -> None:
    """Run a task. The first one to reach some maps must `blank` those that are pooled."""
    filters, first = task.filters, 0
    # The wave does not change a complex response's modulus, unless a mean must be taken off. Such a
    # filter responds to a level by more than its rounding, so that can stay too.
    moduli = maps.magnitude and filters[0].index >= 0 and filters[0].turn[2] != 0
    for z in range(task.across.length if blank else 0):
        for y in range(task.down.length):
            blank_row(maps.uses, task.along.length, _row_of(maps, z, y), maps.steps[0])
    while first < len(filters):
        _across_slices(volume, task, filters[first].waves[0], 0.0 if moduli else maps.level, work)
        for z in range(task.across.length):
            for at in range(first, filters[first].end):
                if filters[at].shared < 2:
                    _along_rows(task, filters[at].waves[2], z, work)
                if filters[at].shared < 3:
                    _down_columns(task.down, filters[at].waves[1], work)
                _finish_slice(task, at, z, moduli, maps, work)
        first = filters[first].end


@routine
def _across_slices(
    volume: np.ndarray, task: _SlabTask, frequency: int, level: float, work: _Buffers
) -> None:
    line, out, pitch = pointer_to(work.lines, 0), pointer_to(work.slab, 0), _LAYER * LANES
    for strip in task.strips:
        for column in task.columns:
            source = pointer_to(volume, (strip * volume.shape[2] + column) * pitch)
            soon = pointer_to(source, 2 * pitch)
            filter_real(task.across, frequency, level, source, soon, line, out, work.slab.shape[1])
            out = pointer_to(out, PAIR)


@routine
def _along_rows(task: _SlabTask, frequency: int, z: int, work: _Buffers) -> None:
    line, results = pointer_to(work.lines, 0), pointer_to(work.lines, work.lines.shape[1])
    for strip in range(len(task.strips)):
        source = pointer_to(work.slab, z * work.slab.shape[1] + strip * len(task.columns) * PAIR)
        soon = pointer_to(source, len(task.columns) * PAIR)
        filter_complex(task.along, frequency, source, soon, line, results)
        for at in range(task.along.length * PAIR, len(work.plane) * LANES * PAIR, PAIR):
            store(results, at, load(results, 0, PAIR))  # Stray bits could be denormal, and slow.
        for tile in range(len(work.plane)):
            for part in range(0, PAIR, LANES):
                start = tile * work.plane.shape[1] + strip * LANES * PAIR + part
                transpose_tile(results, tile * LANES * PAIR + part, PAIR, work.plane, start, PAIR)


@routine
def _down_columns(down: Pass, frequency: int, work: _Buffers) -> None:
    line = pointer_to(work.lines, 0)
    for tile in range(len(work.plane)):
        source = pointer_to(work.plane, tile * work.plane.shape[1])
        out = pointer_to(work.responses, tile * work.responses.shape[1])
        filter_complex(down, frequency, source, pointer_to(source, work.plane.shape[1]), line, out)


@routine
def _finish_slice(
    task: _SlabTask, at: int, z: int, moduli: bool, maps: _Destination, work: _Buffers
) -> None:
    """Take the blurred slice of the filter `at` into the maps, a few rows at a time."""
    own, width = task.filters[at], task.row_waves.shape[2]
    reals, spare = pointer_to(work.rows, 0), pointer_to(work.rows, 2 * _ROWS * width)
    imaginaries = reals if maps.magnitude else pointer_to(reals, width)
    for top in range(0, task.down.length, _ROWS):
        count = min(_ROWS, task.down.length - top)
        for y in range(top, top + count):
            row = pointer_to(reals, 2 * (y - top) * width)
            if not moduli:
                _demodulate_row(task, own, (z, y), maps, work, row)
                continue
            values = pointer_to(work.responses, y * PAIR)
            for x in range(0, width, LANES):
                a, b = load(values, 0, LANES), load(values, LANES, LANES)
                store(row, x, square_root(fma(a, a, b * b)))
                values = pointer_to(values, work.responses.shape[1])
        if own.index >= 0:
            responses = Responses(reals, imaginaries, 2 * width, count, task.along.length, own.gain)
            target = _row_of(maps, z, top), maps.steps[0], maps.steps[2]
            reduce_rows(maps.uses, own.index, responses, target, spare)


@inlined
def _demodulate_row(
    task: _SlabTask,
    own: np.record,
    place: tuple[int, int],
    maps: _Destination,
    work: _Buffers,
    out: Pointer,
) -> None:
    """Put a row's magnitudes, or else its real and then its imaginary parts, in `out`."""
    (z, y), across, down, width = place, task.across, task.down, task.row_waves.shape[2]
    wave = across.waves[own.waves[0], across.radius + z * across.step]
    wave *= down.waves[own.waves[1], down.radius + y * down.step]
    p, q = constant(wave.real), constant(wave.imag)
    cosine, sine, sign = constant(own.turn[0]), constant(own.turn[1]), constant(own.turn[2])
    is_envelope, has_mean, mean = own.index < 0, own["mean"] != 0, constant(own["mean"])
    magnitude, flat = maps.magnitude, constant(maps.level * own["flat"])
    waves = pointer_to(task.row_waves, own.waves[2] * 2 * width)
    values = pointer_to(work.responses, y * PAIR)
    means = pointer_to(work.means, (z * down.length + y) * width)
    for x in range(0, width, LANES):
        a, b = load(waves, x, LANES), load(waves, width + x, LANES)
        c, s = a * p - b * q, fma(a, q, b * p)  # The opposite wave, to be divided out.
        a, b = load(values, 0, LANES), load(values, LANES, LANES)
        a, b = fma(a, c, b * s), b * c - a * s
        if is_envelope:
            store(means, x, a)
        elif has_mean:
            a -= mean * load(means, x, LANES)
        a, b = fma(cosine, a + flat, sine * b), sign * b
        store(out, x, square_root(fma(a, a, b * b)) if magnitude else a)
        store(out, width + x, b)
        values = pointer_to(values, work.responses.shape[1])


@inlined
def _row_of(maps: _Destination, z: int, y: int) -> Pointer:
    return pointer_to(pointer_at(maps.address, np.float32), z * maps.steps[1] + y * maps.steps[2])
