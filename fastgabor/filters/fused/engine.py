"""The fused engine's pass over a run of planes."""

import itertools
from typing import Any, NamedTuple

import numpy as np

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
    fused_cost,
    operators_for,
    shifts_for,
)
from fastgabor.filters.fused.terms import GROUP, HALF_GROUP, Terms, separable_terms
from fastgabor.images.planes import Planes
from fastgabor.images.resize import Shape
from fastgabor.numerics.banded import ROWS, addresses_of, banded_at, multiply
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.lanes import constant
from fastgabor.numerics.pointers import (
    Pointer,
    address_of,
    integer_record,
    pointer_at,
    register_space,
)
from fastgabor.numerics.scratch import Scratch

_TILE = LANES * LANES
_WIDE = 2 * WIDTH  # Half a group takes twice the columns at once, to fill the registers.
_LINE = 16  # Values in a cache line.
# Multiply-adds in one call: enough to be worth a thread, and few enough for Ctrl-C.
_SHORTEST_CALL, _LONGEST_CALL = 2e7, 4e9

_PLAN = integer_record(
    "weights spans blocks depth shifted",  # The addresses and sides of a shape's `Shifts`,
    "operators starts bands band_count",  # and of its `Operators`.
    "rows parts sums ready places",  # Where each field of `_Work` starts, after the first.
)

_memory = Scratch()


class _Work(NamedTuple):
    """What each step leaves for the next."""

    resized: Pointer  # (distinct shifted row, column)
    rows: Pointer  # (folded shift or mixed term, column, STRIP)
    parts: Pointer  # (part, half, grid column from that end, STRIP)
    sums: Pointer  # (grid column, STRIP)
    ready: Pointer  # For each block of `resized`, whether it is filled.
    places: Pointer  # int32 (shift, + or −, STRIP): where a strip's rows start in `resized`.


class FusedPlan:
    """For one shape of tall plane: a record of _PLAN, and the tables that it points to."""

    def __init__(self, bank: GaborBank, height: int, width: int, turned: bool, grid: Shape) -> None:
        rows, columns = grid[::-1] if turned else grid
        self.turned, self.terms = turned, separable_terms(bank, turned)
        self.shifts = shifts = shifts_for(height, rows, self.terms.shifts - 1)
        self.operators = operators = operators_for(bank, self.terms.turned, width, columns)
        blocks, bands = len(shifts.matrix.spans), len(operators.spans)
        *starts, self.size = itertools.accumulate(
            [
                blocks * ROWS * padded(width),
                self.terms.rows * _pitch(width) * STRIP,
                self.terms.parts * 2 * bands * BLOCK * STRIP,
                columns * STRIP,
                blocks,
                2 * self.terms.shifts * STRIP,
            ]
        )
        addresses = [array.ctypes.data for array in (shifts.rows, *operators)]
        fields = [*addresses_of(shifts.matrix), *addresses, bands, *starts]
        self.record = np.array(fields, np.int64).tobytes()
        self.cost = fused_cost((width, height) if turned else (height, width), bank, grid)


def fused_maps(
    planes: Planes, plans: list[FusedPlan], which: np.ndarray, out: np.ndarray, threads: int
) -> None:
    """Write the zero-border responses of tall planes, resized, to `out`.

    `which` is each plane's index in `plans`, or -1 to leave it out. `out` is (plane, channel, row,
    column); a complex filter has two channels.
    """
    records = np.frombuffer(b"".join([plan.record for plan in plans]), _PLAN)
    terms_by_turn = {plan.turned: plan.terms for plan in plans}
    size, cost = max([plan.size for plan in plans]), max([plan.cost for plan in plans])
    strips = -(-max(out.shape[2:]) // STRIP)
    constants = planes.values, planes.layout, which, records, out, strips

    def call(span: Shape) -> None:
        for turned, terms in terms_by_turn.items():
            _all_steps(*constants, span, turned, terms, _memory(size))

    count, cost = len(which) * strips, cost * len(which)
    calls = min(count, int(max(1 + cost // _LONGEST_CALL, min(threads, cost // _SHORTEST_CALL))))
    cuts = [count * call // calls for call in range(calls + 1)]
    thread_map(call, list(itertools.pairwise(cuts)), threads)


@python_and_kernels
def _pitch(width: int) -> int:
    return padded(width, LANES) + 1  # Odd, so that the rows fall in different cache sets.


@kernel
def _all_steps(
    values: np.ndarray,
    layout: np.ndarray,
    which: np.ndarray,
    plans: np.ndarray,
    out: np.ndarray,
    strips: int,
    span: Shape,
    turned: bool,
    terms: Terms,
    memory: np.ndarray,
) -> None:
    """`fused_maps` for a `span` of the strips, in those planes that are `turned` or are not."""
    _, channels, height, width = out.shape
    grid, size = (width, height) if turned else (height, width), channels * height * width
    for at in range(span[0], span[1]):
        index, first = at // strips, at % strips * STRIP
        plane = layout[index]
        if which[index] < 0 or plane.turned != turned or first >= grid[0]:
            continue
        plan, maps = plans[which[index]], pointer_to(out, index * size)
        work = _Work(
            pointer_to(memory, 0),
            pointer_to(memory, plan.rows),
            pointer_to(memory, plan.parts),
            pointer_to(memory, plan.sums),
            pointer_to(memory, plan.ready),
            pointer_at(address_of(pointer_to(memory, plan.places)), np.int32),
        )
        for block in range(plan.blocks if first == 0 or at == span[0] else 0):
            work.ready[block] = 0
        shifted = pointer_to(pointer_at(plan.shifted, np.int64), first), padded(grid[0], STRIP)
        _resize_shifts(plan, plane, pointer_to(values, plane.start), shifted, terms.shifts, work)
        following = layout[min(index + 1, len(layout) - 1)]
        next_plane = pointer_to(values, following.start), following.height * following.pitch
        _apply_terms(plan, plane, terms, work, (maps, size), next_plane)
        _add_parts(terms, plan.band_count * BLOCK, turned, grid, first, work, maps)


@routine
def _resize_shifts(
    plan: np.record,
    plane: np.record,
    values: Pointer,
    shifted: tuple[Pointer, int],
    shifts: int,
    work: _Work,
) -> None:
    """Fill the blocks of `work.resized` that a strip of `Shifts.rows` still needs."""
    matrix, pitch = banded_at(plan.weights, plan.spans, plan.blocks, plan.depth), plane.pitch
    for at in range(2 * shifts * STRIP):
        row = shifted[0][at // STRIP * shifted[1] + at % STRIP]
        block, work.places[at] = row // ROWS, row * pitch
        if not work.ready[block]:
            work.ready[block], out = 1, (pointer_to(work.resized, block * ROWS * pitch), pitch)
            blocks, columns = (block, block + 1), (0, plane.height)
            multiply(matrix, blocks, columns, (values, pitch), out, plane.width, False)


@routine
def _fold(plane: np.record, shift: int, work: _Work) -> None:
    """`work.rows[2 × shift + odd, x, i]` = the strip's row i at +shift, ± the same at −shift."""
    tile, pitch = register_space(_TILE), _pitch(plane.width)
    for lane in range(0, STRIP, LANES):
        plus = pointer_to(work.places, 2 * shift * STRIP + lane)
        minus = pointer_to(plus, STRIP)
        for odd in range(2 if shift else 1):
            sign = constant(-1.0 if odd else 1.0)
            for x in range(0, pitch - 1, LANES):
                for row in range(LANES):
                    a = load(work.resized, plus[row] + x, LANES)
                    b = load(work.resized, minus[row] + x, LANES)
                    store(tile, row * LANES, fma(sign, b, a))
                start = ((2 * shift + odd) * pitch + x) * STRIP + lane
                transpose_tile(tile, 0, LANES, work.rows, start, STRIP)


@routine
def _apply_terms(
    plan: np.record,
    plane: np.record,
    terms: Terms,
    work: _Work,
    out: tuple[Pointer, int],
    next_plane: tuple[Pointer, int],
) -> None:
    """`work.parts`, the sum of each part's terms, for one strip of grid rows.

    The weights, `out` and `next_plane` are seldom in the cache, so they are fetched while the
    arithmetic runs. The last two come with their sizes.
    """
    weights, starts = pointer_at(plan.operators, np.float32), pointer_at(plan.starts, np.int64)
    rows, width, blocks = work.rows, plane.width, plan.band_count
    pitch, half = _pitch(width) * STRIP, blocks * BLOCK * STRIP
    folded = step = 0
    for index in range(len(terms.groups)):
        group, own = terms.groups[index], pointer_to(weights, starts[index])
        while folded <= group.radius_down:  # No sooner than needed, so that it is in the cache.
            _fold(plane, folded, work)
            folded += 1
        left = terms.down, index * terms.down.shape[1] * GROUP, GROUP
        sources = group.depth, pointer_to(terms.sources, index * terms.sources.shape[1])
        for at in range(0, width * STRIP, WIDTH if group.count > HALF_GROUP else _WIDE):
            for line in range(0, WIDTH, _LINE):
                prefetch(own, at + line)
            right, target = (rows, at, pitch), (rows, group.row * pitch + at, pitch)
            if group.count > HALF_GROUP:
                multiply_block(GROUP, WIDTH, sources, left, right, target, False)
            else:
                multiply_block(HALF_GROUP, _WIDE, sources, left, right, target, False)

        term_size = (starts[index + 1] - starts[index]) // padded(group.count, HALF_GROUP)
        block_size = (term_size - WIDTH) // blocks
        for term in range(group.count):
            number, radius = group.first + term, group.radius_along
            part = terms.part_of_term[number]
            add = number > 0 and part == terms.part_of_term[number - 1]
            for block in range(blocks):
                _fetch_lines(out, step, 5)
                _fetch_lines(next_plane, step, 2)
                step += 1
                span = pointer_to(pointer_at(plan.bands, np.int64), 2 * BLOCK * block)
                at = term * term_size + block * block_size - (span[0] - radius) * BLOCK
                for lane in range(0, STRIP, WIDTH):
                    row = pointer_to(rows, (group.row + term) * pitch + lane)
                    sums = pointer_to(work.parts, 2 * part * half + block * BLOCK * STRIP + lane)
                    _apply(pointer_to(own, at), span, radius, row, width, (sums, half), add)


@inlined
def _fetch_lines(memory: tuple[Pointer, int], step: int, lines: int) -> None:
    """Ask for the next few cache `lines` of some memory, until its end is reached."""
    first = min(step * lines * _LINE, memory[1])
    for line in range(lines):
        prefetch(memory[0], first + line * _LINE)


@inlined
def _apply_block(
    taps: Pointer,
    span: Pointer,
    radius: int,
    row: Pointer,
    width: int,
    out: tuple[Pointer, int],
    add: bool,
) -> None:
    """BLOCK grid columns at each end of `out`, from a mixed `row` and `taps`, (column, BLOCK).

    `span` says where each one's band starts, and then where each stops.
    """
    first, last = max(span[0] - radius, 0), min(span[5] + radius, width)
    left, target = (taps, BLOCK * first, BLOCK), (out[0], 0, STRIP, out[1], STRIP)
    right = row, first * STRIP, STRIP, (width - 1 - first) * STRIP, -STRIP
    multiply_block(BLOCK, WIDTH, last - first, left, right, target, add)


@inlined
def _apply_bands(
    taps: Pointer,
    span: Pointer,
    radius: int,
    row: Pointer,
    width: int,
    out: tuple[Pointer, int],
    add: bool,
) -> None:
    """As `_apply_block`, but skipping the zeros outside each column's own band."""
    (sums, half), zero = out, splat(np.float32(0), WIDTH)
    first, last = max(span[0] - radius, 0), min(span[5] + radius, width)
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


# Only AVX-512 has the registers to carry the sums from one loop to the next.
_apply = _apply_bands if LANES == 16 else _apply_block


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
    terms: Terms, columns: int, turned: bool, grid: Shape, first: int, work: _Work, out: Pointer
) -> None:
    """Sum each channel's parts, which have room for `columns` in each half, into its map in `out`.

    The strip is of the grid's rows from `first` on. They are a map's columns if it is `turned`.
    """
    (rows, lines), sums, weights = grid, work.sums, terms.weights
    lanes = min(STRIP, rows - first)
    lane_step, line_step = (1, rows) if turned else (lines, 1)
    for index in range(len(weights)):
        target = pointer_to(out, index * rows * lines + first * lane_step)
        for place in range(4):
            if place and weights[index, place, 0] == 0:
                break
            for half in range(2):
                weight = splat(weights[index, place, half], STRIP)
                start = (2 * terms.parts_of_channel[index, place] + half) * columns * STRIP
                at, step = ((lines - 1) * STRIP, -STRIP) if half else (0, STRIP)
                for column in range((lines + 1 - half) // 2):
                    before = load(sums, at, STRIP) if place else splat(np.float32(0), STRIP)
                    part = load(work.parts, start + column * STRIP, STRIP)
                    store(sums, at, fma(weight, part, before))
                    at += step
        if min(lines, lanes) < LANES:
            for at in range(lines * lanes):
                line, lane = at // lanes, at % lanes
                target[lane * lane_step + line * line_step] = sums[line * STRIP + lane]
            continue
        # The last tile of each axis overlaps the one before, and so stays inside the map.
        for lane_tile in range(0, lanes, LANES):
            lane = min(lane_tile, lanes - LANES)
            if turned:
                for line in range(lines):
                    store(target, line * rows + lane, load(sums, line * STRIP + lane, LANES))
                continue
            for line_tile in range(0, lines, LANES):
                line = min(line_tile, lines - LANES)
                transpose_tile(sums, line * STRIP + lane, STRIP, target, lane * lines + line, lines)
