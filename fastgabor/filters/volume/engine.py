"""Filtering a volume by three passes of 1-D kernels: across slices, along rows and down columns.

A vector holds LANES rows in the first two passes, and LANES columns in the last. Filters are sorted
so that those which can share a pass are neighbours. Tasks start at whole groups of results, so no
bit depends on the threads.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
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
from fastgabor.filters.reductions import SPARE, Uses, blank_row, reduce_row
from fastgabor.filters.volume.passes import (
    GROUP,
    PAIR,
    Pass,
    blur,
    modulate,
    modulate_real,
    pass_for,
)
from fastgabor.filters.volume.recipe import VolumeKernel
from fastgabor.images.raster import Box
from fastgabor.numerics.lanes import constant
from fastgabor.numerics.pointers import Pointer, pointer_at
from fastgabor.numerics.scratch import Scratch
from fastgabor.numerics.table_cache import cached_table

_LAYER = 8  # Slices that lie together in an `arranged` volume.
_SLAB = 1 << 20  # Voxels in a task's 8 to 16 slices, which share the reading of their neighbours.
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
    ]
)

_work = Scratch()


class _Scale(NamedTuple):
    """Filters that have one envelope."""

    filters: np.ndarray  # Of _FILTER.
    envelopes: list[np.ndarray]  # For each axis.
    frequencies: list[list[float]]  # For each axis, in cycles per voxel.


class _Task(NamedTuple):
    """One scale's filtering of a few slices, or of a band of their rows."""

    filters: np.ndarray
    across: Pass  # Its sources count vectors in the `arranged` volume.
    down: Pass  # Its sources count the rows of `strips`.
    along: Pass  # Its sources count `columns`.
    strips: np.ndarray  # The strips of LANES rows that are read.
    columns: np.ndarray  # The columns that are read.
    row_waves: np.ndarray  # (frequency, 2, column): the parts of `along.waves` at its results.


class _Work(NamedTuple):
    """Working memory. A row of the first three arrays holds complex vectors."""

    slab: np.ndarray  # (slice, strip × column): after the first pass.
    plane: np.ndarray  # (LANES columns, row): one slice, after the second pass.
    responses: np.ndarray  # The same, after the third.
    lines: np.ndarray  # Two: what a pass reads, and what the second one writes.
    means: np.ndarray  # (slice × row, column): the responses to the plain envelope.


def arranged(volume: np.ndarray, threads: int) -> np.ndarray:
    """A copy as (layer, strip, column, slice, row), so that the first pass reads it in order."""
    copy = aligned_empty(_arranged_shape(volume.shape))
    steps = volume.strides[0] // 4, volume.strides[1] // 4

    def arrange(layer: int) -> None:
        slices = volume[layer * _LAYER : (layer + 1) * _LAYER]
        tile = np.zeros((LANES, copy.shape[2]), np.float32)
        _arrange(slices.ctypes.data, slices.shape, steps, tile, copy[layer])

    thread_map(arrange, range(len(copy)), min(threads, 1 + volume.size // _SLAB))
    return copy


def _arranged_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return -(-shape[0] // _LAYER), -(-shape[1] // LANES), padded(shape[2], LANES), _LAYER, LANES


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
            for x in range(0, width, LANES):
                start = (strip * width + x) * pitch + z * LANES
                transpose_tile(tile, x, width, layer, start, pitch)


def filter_volume(
    volume: np.ndarray,
    shape: tuple[int, ...],
    bank: GaborBank,
    border: int,
    uses: Uses,
    kept: Box,
    out: np.ndarray,
    threads: int,
) -> None:
    """Fill `out`, (map, slice, row, column), at the `kept` voxels of an `arranged` volume."""
    rows = padded(max(_BAND // len(kept[2]), 4 * int(bank.shapes[:, 1].max())), GROUP)
    area = min(rows * kept[1].step, shape[1]) * shape[2]
    slabs = padded(-(-len(kept[0]) // min(max(_SLAB // area, 8), 16)), threads)
    slices = padded(-(-len(kept[0]) // slabs), GROUP)
    steps = out.strides[0] // 4, out.strides[1] // 4, out.strides[2] // 4
    bands = [
        (band, _tasks(bank, kept, shape, border, band.start, band.stop))
        for band in runs(len(kept[1]), rows)
    ]

    def run(part: tuple[slice, tuple[slice, list[_Task]]]) -> None:
        slab, (band, tasks) = part
        for number, whole in enumerate(tasks):
            task = whole._replace(across=whole.across.cut(slab))
            address = out[:, slab, band].ctypes.data
            _filter_slab(volume, task, uses, number == 0, address, steps, _work_for(task))

    thread_map(run, list(itertools.product(runs(len(kept[0]), slices), bands)), threads)


@cached_table
def _tasks(
    bank: GaborBank, kept: Box, shape: tuple[int, ...], border: int, top: int, bottom: int
) -> list[_Task]:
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
        tasks.append(_Task(filters, across, down, along, strips, columns, row_waves))
    return tasks


def _work_for(task: _Task) -> _Work:
    """Rows hold an odd number of complex vectors, so that they do not evict each other."""
    width, passes = task.row_waves.shape[2], (task.across, task.down, task.along)
    longest = max(width, *(len(own.sources) for own in passes))
    shapes = [
        (padded(task.across.length, GROUP), (len(task.strips) * len(task.columns) | 1) * PAIR),
        (width // LANES, (len(task.strips) * LANES | 1) * PAIR),
        (width // LANES, (padded(task.down.length, GROUP) | 1) * PAIR),
        (2, longest * PAIR + SPARE),
        (task.across.length * task.down.length * int(task.filters[0]["index"] < 0), width),
    ]
    ends = list(itertools.accumulate(map(math.prod, shapes)))
    return _Work(*map(np.reshape, np.split(_work(ends[-1]), ends)[:-1], shapes))


@cached_table
def _scales(bank: GaborBank) -> list[_Scale]:
    alike: dict[tuple[float, float], dict[int, VolumeKernel]] = {}
    for index, recipe in enumerate(bank.recipes):
        assert isinstance(recipe, VolumeKernel)
        alike.setdefault((recipe.sigma, recipe.reach), {})[index] = recipe
    return list(map(_scale, alike.values()))


def _scale(recipes: dict[int, VolumeKernel]) -> _Scale:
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
        entries.append(((z, x, y), (index, (z, y, x), 0, 0, turn, *recipe.weights())))
    entries.sort()
    filters = np.array([record for _, record in entries], _FILTER)
    order = np.array([waves for waves, _ in entries])
    filters["shared"][1:] = (order[1:] == order[:-1]).cumprod(axis=1).sum(axis=1)
    filters["end"] = np.searchsorted(order[:, 0], order[:, 0], "right")
    return _Scale(filters, [factor.real for factor in plain.factors()], list(map(list, numbers)))


@kernel
def _filter_slab(
    volume: np.ndarray,
    task: _Task,
    uses: Uses,
    blank: bool,
    address: int,
    steps: tuple[int, int, int],
    work: _Work,
) -> None:
    """Fill the maps at `address`, whose `steps` lead to the next map, slice and row."""
    out, filters, first = pointer_at(address, np.float32), task.filters, 0
    for z in range(task.across.length if blank else 0):
        for y in range(task.down.length):
            row = pointer_to(out, z * steps[1] + y * steps[2])
            blank_row(uses, task.along.length, row, steps[0])
    while first < len(filters):
        _across_slices(volume, task, filters[first].waves[0], work)
        for z in range(task.across.length):
            for at in range(first, filters[first].end):
                if filters[at].shared < 2:
                    _along_rows(task, filters[at].waves[2], z, work)
                if filters[at].shared < 3:
                    _down_columns(task.down, filters[at].waves[1], work)
                _finish_slice(task, at, z, uses, pointer_to(out, z * steps[1]), steps, work)
        first = filters[first].end


@routine
def _across_slices(volume: np.ndarray, task: _Task, frequency: int, work: _Work) -> None:
    line, out, pitch = pointer_to(work.lines, 0), pointer_to(work.slab, 0), _LAYER * LANES
    for strip in task.strips:
        for column in task.columns:
            source = pointer_to(volume, (strip * volume.shape[2] + column) * pitch)
            modulate_real(task.across, frequency, source, 4 * pitch, line)
            blur(task.across, line, out, work.slab.shape[1])
            out = pointer_to(out, PAIR)


@routine
def _along_rows(task: _Task, frequency: int, z: int, work: _Work) -> None:
    line, results = pointer_to(work.lines, 0), pointer_to(work.lines, work.lines.shape[1])
    for strip in range(len(task.strips)):
        source = pointer_to(work.slab, z * work.slab.shape[1] + strip * len(task.columns) * PAIR)
        modulate(task.along, frequency, source, line)
        blur(task.along, line, results, PAIR)
        for at in range(task.along.length * PAIR, len(work.plane) * LANES * PAIR, PAIR):
            store(results, at, load(results, 0, PAIR))  # Stray bits could be denormal, and slow.
        for tile in range(len(work.plane)):
            for part in range(0, PAIR, LANES):
                start = tile * work.plane.shape[1] + strip * LANES * PAIR + part
                transpose_tile(results, tile * LANES * PAIR + part, PAIR, work.plane, start, PAIR)


@routine
def _down_columns(down: Pass, frequency: int, work: _Work) -> None:
    line = pointer_to(work.lines, 0)
    for tile in range(len(work.plane)):
        modulate(down, frequency, pointer_to(work.plane, tile * work.plane.shape[1]), line)
        blur(down, line, pointer_to(work.responses, tile * work.responses.shape[1]), PAIR)


@routine
def _finish_slice(
    task: _Task,
    at: int,
    z: int,
    uses: Uses,
    out: Pointer,
    steps: tuple[int, int, int],
    work: _Work,
) -> None:
    """Multiply the blurred slice by the wave of the filter `at`, and take it into the maps."""
    own, across, down, width = task.filters[at], task.across, task.down, task.row_waves.shape[2]
    reals, imaginaries = pointer_to(work.lines, 0), pointer_to(work.lines, width)
    waves, spare = (
        pointer_to(task.row_waves, own.waves[2] * 2 * width),
        pointer_to(reals, 2 * width),
    )
    cosine, sine, sign = constant(own.turn[0]), constant(own.turn[1]), constant(own.turn[2])
    index, mean, centred = own.index, constant(own.mean), own.mean != 0
    slice_wave = across.waves[own.waves[0], across.radius + z * across.step]
    for y in range(down.length):
        wave = slice_wave * down.waves[own.waves[1], down.radius + y * down.step]
        p, q = constant(wave.real), constant(wave.imag)
        values = pointer_to(work.responses, y * PAIR)
        means = pointer_to(work.means, (z * down.length + y) * width)
        for x in range(0, width, LANES):
            a, b = load(waves, x, LANES), load(waves, width + x, LANES)
            c, s = a * p - b * q, fma(a, q, b * p)  # The opposite wave, to be divided out.
            a, b = load(values, 0, LANES), load(values, LANES, LANES)
            real, imaginary = fma(a, c, b * s), b * c - a * s
            if index < 0:
                store(means, x, real)
            elif centred:
                real -= mean * load(means, x, LANES)
            store(reals, x, fma(cosine, real, sine * imaginary))
            store(imaginaries, x, sign * imaginary)
            values = pointer_to(values, work.responses.shape[1])
        if index >= 0:
            response, columns = (reals, imaginaries, own.gain), (0, 1, task.along.length)
            row = pointer_to(out, y * steps[2]), steps[0], 2 * steps[2]
            reduce_row(uses, index, response, columns, row, spare)
