"""The fused engine's pass over a run of planes."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numba import carray

from artmap_nb.runtime.compiler import inlined, kernel, python_and_kernels, routine
from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import (
    LANES,
    fma,
    load,
    padded,
    pointer_to,
    prefetch,
    splat,
    store,
    transpose_tile,
)
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fused.operators import (
    BLOCK,
    STRIP,
    Operators,
    fused_cost,
    operators_for,
    shifts_for,
)
from fastgabor.filters.fused.terms import GROUP, Terms, separable_terms
from fastgabor.images.planes import Planes
from fastgabor.images.resize import Shape
from fastgabor.numerics.banded import ROWS, Banded, banded_at, multiply
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.pointers import Pointer, integer_record, pointer_at, register_space
from fastgabor.numerics.scratch import Scratch

_TILE = LANES * LANES
_LINE = 16  # Values in a cache line.
# Multiply-adds in one call: enough to be worth a thread, and few enough for Ctrl-C.
_SHORTEST_CALL, _LONGEST_CALL = 2e7, 4e9

# The addresses and sides of a shape's `Shifts` and `Operators`, and the sizes of its `_Work`.
_PLAN = integer_record(
    "weights spans rows operators starts columns blocks depth resized rows_of_strip parts"
)

_memory = Scratch()


class _Work(NamedTuple):
    """What each step leaves for the next."""

    resized: np.ndarray  # (distinct shifted row, column)
    rows: np.ndarray  # (folded shift or mixed term, column, STRIP)
    parts: np.ndarray  # (part, half, grid column from that end, STRIP)
    sums: np.ndarray  # (grid column, STRIP)


class FusedPlan:
    """For one shape of tall plane: a record of _PLAN, and the tables that it points to."""

    def __init__(self, bank: GaborBank, height: int, width: int, turned: bool, grid: Shape) -> None:
        rows, columns = grid[::-1] if turned else grid
        self.turned, self.terms = turned, separable_terms(bank, turned)
        self.shifts = shifts = shifts_for(height, rows, self.terms.shifts - 1)
        self.operators = operators = operators_for(bank, self.terms.turned, width, columns)
        blocks, depth, _ = shifts.matrix.weights.shape
        sizes = (
            blocks * ROWS * padded(width),
            self.terms.rows * _pitch(width) * STRIP,
            self.terms.parts * 2 * len(operators.spans) * BLOCK * STRIP,
        )
        addresses = [array.ctypes.data for array in (*shifts.matrix, shifts.rows, *operators)]
        self.record = np.array([*addresses, blocks, depth, *sizes], np.int64).tobytes()
        self.size = sum(sizes) + columns * STRIP
        self.cost = fused_cost((width, height) if turned else (height, width), bank, grid)


def fused_maps(
    planes: Planes, plans: list[FusedPlan], which: np.ndarray, out: np.ndarray, threads: int
) -> None:
    """Write the zero-border responses of tall planes, resized, to `out`.

    `which` is each plane's index in `plans`, or -1 to leave it out. `out` is (plane, channel, row,
    column); a complex filter has two channels.
    """
    records = np.frombuffer(b"".join([plan.record for plan in plans]), _PLAN)
    terms = {plan.turned: plan.terms for plan in plans}
    upright, turned = terms.get(False, plans[0].terms), terms.get(True, plans[0].terms)
    size, cost = max([plan.size for plan in plans]), max([plan.cost for plan in plans])
    strips = -(-max(out.shape[2:]) // STRIP)

    def call(span: Shape) -> None:
        _all_steps(planes, which, records, upright, turned, _memory(size), strips, span, out)

    count, cost = len(which) * strips, cost * len(which)
    calls = min(count, int(max(1 + cost // _LONGEST_CALL, min(threads, cost // _SHORTEST_CALL))))
    cuts = [count * call // calls for call in range(calls + 1)]
    thread_map(call, list(itertools.pairwise(cuts)), threads)


@python_and_kernels
def _pitch(width: int) -> int:
    return padded(width, LANES) + 1  # Odd, so that the rows fall in different cache sets.


@kernel
def _all_steps(
    planes: Planes,
    which: np.ndarray,
    plans: np.ndarray,
    upright: Terms,
    turned: Terms,
    memory: np.ndarray,
    strips: int,
    span: Shape,
    out: np.ndarray,
) -> None:
    """`fused_maps` for a `span` of the strips, of which each plane has `strips`."""
    for index in range(span[0] // strips, -(-span[1] // strips)):
        if which[index] < 0:
            continue
        plane, plan, maps = planes.layout[index], plans[which[index]], out[index]
        terms = turned if plane.turned else upright
        rows, columns = (
            (maps.shape[2], maps.shape[1]) if plane.turned else (maps.shape[1], maps.shape[2])
        )
        shifts, pitch = terms.shifts, _pitch(plane.width)
        blocks = padded((columns + 1) // 2, BLOCK) // BLOCK
        matrix = banded_at(plan.weights, plan.spans, plan.blocks, plan.depth)
        shifted = carray(pointer_at(plan.rows, np.int64), (shifts, 2, padded(rows, STRIP)))
        starts = carray(pointer_at(plan.starts, np.int64), len(terms.groups) + 1)
        operators = Operators(
            carray(pointer_at(plan.operators, np.float32), starts[-1]),
            starts,
            carray(pointer_at(plan.columns, np.int64), (blocks, 2 * BLOCK)),
        )
        lines = pointer_to(memory, plan.resized)
        parts = pointer_to(lines, plan.rows_of_strip)
        sums = pointer_to(parts, plan.parts)
        work = _Work(
            carray(pointer_to(memory, 0), (plan.blocks * ROWS, plane.pitch)),
            carray(lines, (terms.rows, pitch, STRIP)),
            carray(parts, (terms.parts, 2, blocks * BLOCK, STRIP)),
            carray(sums, (columns, STRIP)),
        )
        source, ready = (
            (pointer_to(planes.values, plane.start), plane.pitch),
            np.zeros(plan.blocks, np.uint8),
        )
        low, high = max(span[0] - index * strips, 0), min(span[1] - index * strips, strips)
        for first in range(low * STRIP, min(high * STRIP, rows), STRIP):
            _resize_shifts(
                matrix, shifted, first, source, (plane.height, plane.width), ready, work.resized
            )
            _apply_terms(plane.width, terms, shifted, first, operators, work, maps)
            _add_parts(work.parts, terms, plane.turned != 0, first, work.sums, maps)


@routine
def _resize_shifts(
    matrix: Banded,
    rows: np.ndarray,
    first: int,
    source: tuple[Pointer, int],
    shape: Shape,
    ready: np.ndarray,
    resized: np.ndarray,
) -> None:
    """Fill the blocks of `resized` that a strip of `rows`, (shift, 2, grid row), still needs."""
    for shift in range(len(rows)):
        for side in range(2):
            for row in range(first, first + STRIP):
                block = rows[shift, side, row] // ROWS
                if not ready[block]:
                    ready[block], pitch = 1, resized.shape[1]
                    out = pointer_to(resized, block * ROWS * pitch), pitch
                    multiply(
                        matrix,
                        (block, block + 1),
                        (0, shape[0]),
                        source,
                        out,
                        shape[1],
                        False,
                    )


@routine
def _fold(shifted: np.ndarray, shift: int, first: int, work: _Work) -> None:
    """`work.rows[2 × shift + odd, x, i]` = grid row `first + i` at +shift, ± the same at −shift."""
    resized, tile, pitch = work.resized, register_space(_TILE), work.rows.shape[1]
    for lane in range(0, STRIP, LANES):
        plus = pointer_to(shifted[shift, 0], first + lane)
        minus = pointer_to(shifted[shift, 1], first + lane)
        for odd in range(2 if shift else 1):
            sign = splat(np.float32(-1 if odd else 1), LANES)
            for x in range(0, pitch - 1, LANES):
                for row in range(LANES):
                    a = load(resized, plus[row] * resized.shape[1] + x, LANES)
                    b = load(resized, minus[row] * resized.shape[1] + x, LANES)
                    store(tile, row * LANES, fma(sign, b, a))
                start = ((2 * shift + odd) * pitch + x) * STRIP + lane
                transpose_tile(tile, 0, LANES, work.rows, start, STRIP)


@routine
def _apply_terms(
    width: int,
    terms: Terms,
    shifted: np.ndarray,
    first: int,
    operators: Operators,
    work: _Work,
    out: np.ndarray,
) -> None:
    """`work.parts`, the sum of each part's terms, for the strip of grid rows from `first` on.

    The weights and `out` are seldom in the cache, so they are fetched while the arithmetic runs.
    """
    (weights, starts, spans), rows, parts = operators, work.rows, work.parts
    pitch, half = rows.shape[1] * STRIP, parts.shape[2] * STRIP
    folded = next_out = 0
    for index in range(len(terms.groups)):
        group, next_weight = terms.groups[index], starts[index]
        while folded <= group.radius_down:  # No sooner than needed, so that it is in the cache.
            _fold(shifted, folded, first, work)
            folded += 1
        left = terms.down[index], 0, GROUP
        sources = group.depth, pointer_to(terms.sources[index], 0)
        for at in range(0, width * STRIP, WIDTH):
            for _ in range(4):
                prefetch(weights, next_weight)
                next_weight = min(next_weight + _LINE, starts[index + 1])
            target = (rows, group.row * pitch + at, pitch)
            multiply_block(group.count, WIDTH, sources, left, (rows, at, pitch), target, False)

        term_size = (starts[index + 1] - starts[index]) // group.count
        block_size = (term_size - WIDTH) // len(spans)
        for term in range(group.count):
            number, radius = group.first + term, group.radius_along
            part = terms.part_of_term[number]
            add = number > 0 and part == terms.part_of_term[number - 1]
            for block in range(len(spans)):
                for _ in range(5):
                    prefetch(out, next_out)
                    next_out = min(next_out + _LINE, out.size)
                at = starts[index] + term * term_size + block * block_size
                taps = pointer_to(weights, at - (spans[block, 0] - radius) * BLOCK)
                for lane in range(0, STRIP, WIDTH):
                    row = pointer_to(rows, (group.row + term) * pitch + lane)
                    sums = pointer_to(parts, 2 * part * half + block * BLOCK * STRIP + lane)
                    _apply_block(taps, spans[block], radius, row, width, (sums, half), add)


@inlined
def _apply_block(
    taps: Pointer,
    span: np.ndarray,
    radius: int,
    row: Pointer,
    width: int,
    out: tuple[Pointer, int],
    add: bool,
) -> None:
    """BLOCK grid columns at each end of `out`, from a mixed `row` and `taps`, (column, BLOCK).

    `span` says where each one's band starts and then where each stops. Their zeros are skipped.
    """
    (sums, half), zero = out, splat(np.float32(0), WIDTH)
    first, last = max(span[0] - radius, 0), min(span[5] + radius, width)
    if LANES < 16:  # Narrower processors lack the registers to carry the sums from loop to loop.
        left, target = (taps, BLOCK * first, BLOCK), (sums, 0, STRIP, half, STRIP)
        right = row, first * STRIP, STRIP, (width - 1 - first) * STRIP, -STRIP
        multiply_block(BLOCK, WIDTH, last - first, left, right, target, add)
        return
    a = b = c = zero, zero
    if add:
        a = load(sums, 0, WIDTH), load(sums, half, WIDTH)
        b = load(sums, STRIP, WIDTH), load(sums, half + STRIP, WIDTH)
        c = load(sums, 2 * STRIP, WIDTH), load(sums, half + 2 * STRIP, WIDTH)
    ends = row, pointer_to(row, (width - 1) * STRIP)
    second, third = max(span[1] - radius, 0), max(span[2] - radius, 0)
    fourth = max(min(span[3] + radius, width), third)
    fifth = max(min(span[4] + radius, width), fourth)
    for x in range(first, second):
        a = _raised(a, taps[BLOCK * x], _columns(ends, x))
    for x in range(second, third):
        both = _columns(ends, x)
        a, b = _raised(a, taps[BLOCK * x], both), _raised(b, taps[BLOCK * x + 1], both)
    for x in range(third, fourth):
        both = _columns(ends, x)
        a, b = _raised(a, taps[BLOCK * x], both), _raised(b, taps[BLOCK * x + 1], both)
        c = _raised(c, taps[BLOCK * x + 2], both)
    for x in range(fourth, fifth):
        both = _columns(ends, x)
        b, c = _raised(b, taps[BLOCK * x + 1], both), _raised(c, taps[BLOCK * x + 2], both)
    for x in range(fifth, last):
        c = _raised(c, taps[BLOCK * x + 2], _columns(ends, x))
    for end in range(2):
        store(sums, end * half, a[end])
        store(sums, end * half + STRIP, b[end])
        store(sums, end * half + 2 * STRIP, c[end])


@inlined
def _columns(ends: tuple[Pointer, Pointer], x: int) -> tuple[Any, Any]:
    """The columns that are `x` from each end of a row."""
    return load(ends[0], x * STRIP, WIDTH), load(ends[1], -x * STRIP, WIDTH)


@inlined
def _raised(sums: tuple[Any, Any], tap: np.float32, values: tuple[Any, Any]) -> tuple[Any, Any]:
    """`sums + tap * values`."""
    weight = splat(tap, WIDTH)
    return fma(weight, values[0], sums[0]), fma(weight, values[1], sums[1])


@routine
def _add_parts(
    parts: np.ndarray,
    terms: Terms,
    turned: bool,
    first: int,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum each channel's `parts` into its map in `out`, (channel, row, column).

    The strip from `first` on is of rows, or if the image was `turned` of columns.
    """
    (_, height, width), parts_of_channel, weights = out.shape, terms.parts_of_channel, terms.weights
    lines = height if turned else width
    lanes = min(STRIP, (width if turned else height) - first)
    for index in range(len(out)):
        for line in range(lines):
            half, column = (0, line) if 2 * line < lines else (1, lines - 1 - line)
            total = splat(np.float32(0), STRIP)
            for place in range(4):
                if weights[index, place, 0] == 0:
                    break
                at = ((2 * parts_of_channel[index, place] + half) * parts.shape[2] + column) * STRIP
                total += splat(weights[index, place, half], STRIP) * load(parts, at, STRIP)
            store(sums, line * STRIP, total)
        if min(lines, lanes) < LANES:
            for line in range(lines):
                for lane in range(lanes):
                    y, x = (line, first + lane) if turned else (first + lane, line)
                    out[index, y, x] = sums[line, lane]
            continue
        # The last tile of each axis overlaps the one before, and so stays inside the map.
        for lane_tile in range(0, lanes, LANES):
            lane = min(lane_tile, lanes - LANES)
            if turned:
                for line in range(lines):
                    values = load(sums, line * STRIP + lane, LANES)
                    store(out, (index * height + line) * width + first + lane, values)
                continue
            for line_tile in range(0, lines, LANES):
                line = min(line_tile, lines - LANES)
                start = (index * height + first + lane) * width + line
                transpose_tile(sums, line * STRIP + lane, STRIP, out, start, width)
