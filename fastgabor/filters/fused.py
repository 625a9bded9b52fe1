"""The fused engine: filtering and resizing as one linear map, with no full-size response.

With R, R′ the resize matrices and T(u) a convolution matrix, a term u vᵀ of a kernel gives the
map R T(u) · image · (R′ T(v))ᵀ. The image lies with its long side down the rows, and then:

1. Resize every vertical shift of it. At a whole-number scale, most shifts share their rows.
2. Fold the shifts +a and −a into a sum and a difference, with grid rows in the lanes of vectors.
3. Mix the folded shifts with each term's u.
4. Apply each term's banded R′ T(v), and add the terms up. Since v is even or odd, the right
   half of the grid takes the left half's weights, and reads the image from right to left.
"""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, load, prefetch, splat, store, transpose_tile
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.separable import GROUP, Terms, separable_terms
from fastgabor.images.prepare import Picture
from fastgabor.images.resize import Shape, resize_taps
from fastgabor.numerics.banded import ROWS, Banded, banded, multiply, plane
from fastgabor.numerics.block import WIDTH, multiply_block, padded
from fastgabor.numerics.memory import scratch, table, table_space

STRIP = 4 * min(LANES, 8)  # Grid rows that are worked on at once.
BLOCK = 3  # Grid columns that share a pass over a term's mixed rows.
_LINE = 16  # Values in a cache line.


class _Shifts(NamedTuple):
    matrix: Banded  # Every distinct row of the shifted resize matrices.
    rows: np.ndarray  # (shift 0 … radius, + or −, grid row): which of those rows it is.


class _Operators(NamedTuple):
    weights: np.ndarray  # For each term in turn, the blocks of the first half of R′ T(v).
    starts: np.ndarray  # Where each group's weights start.
    spans: np.ndarray  # The columns that each block of R′ reads.


class _Work(NamedTuple):
    """What each step leaves for the next."""

    resized: np.ndarray
    folded: np.ndarray
    mixed: np.ndarray
    parts: np.ndarray
    sums: np.ndarray
    tiles: np.ndarray


def fused_maps(picture: Picture, bank: GaborBank, out: np.ndarray) -> None:
    """Write a real bank's zero-border responses, resized, to `out`'s (filter, row, column)."""
    if picture.shape[0] < picture.shape[1]:
        picture = picture.lying(not picture.turned)
    (height, width), turned = picture.shape, picture.turned
    grid_rows, grid_columns = out.shape[:0:-1] if turned else out.shape[1:]
    terms = separable_terms(bank, turned)
    shifts = _shifts(height, grid_rows, terms.down.shape[1] - 1)
    pitch = padded(width, LANES) + 1  # Odd, so that the rows fall in different cache sets.
    operators = _operators(bank, terms.turned, width, grid_columns)
    work = _Work(
        plane("shifts", len(shifts.matrix.spans) * ROWS, width),
        scratch("folded", 2, len(shifts.rows), pitch, STRIP),
        scratch("mixed", GROUP, pitch, STRIP),
        scratch("parts", terms.parts, 2, len(operators.spans) * BLOCK, STRIP),
        scratch("sums of parts", grid_columns, STRIP),
        scratch("tiles", 2, LANES, LANES),
    )
    _all_steps(picture, terms, shifts, operators, work, out)


def fused_cost(shape: Shape, bank: GaborBank, grid: Shape) -> float:
    """Multiply-adds for one image."""
    turned = shape[0] < shape[1]
    (height, width), (rows, columns) = (shape[::-1], grid[::-1]) if turned else (shape, grid)
    _, count, _, down, along = separable_terms(bank, turned).groups.T
    band = np.minimum(width, (3 + BLOCK) * max(1, width / columns) + 2 * along)
    shifting = (2 * down.max(initial=0) + 1) * width * (4 * height / rows + 10)
    return padded(rows, STRIP) * float(shifting + count @ ((down + 3) * width + band * columns))


@table
def _shifts(height: int, grid_rows: int, radius: int) -> _Shifts:
    first, taps = resize_taps(height, grid_rows)
    forms, form_of_row = np.unique(taps, axis=0, return_inverse=True)
    shift = np.arange(radius + 1)[:, None, None] * np.array([[1], [-1]])
    stride = height + 2 * radius
    keys, rows = np.unique(form_of_row * stride + first - shift + radius, return_inverse=True)
    rows = rows.reshape(radius + 1, 2, grid_rows)
    rows = np.pad(rows, [(0, 0), (0, 0), (0, -grid_rows % STRIP)], mode="edge")
    return _Shifts(banded(keys % stride - radius, forms[keys // stride]), rows)


@table
def _operators(bank: GaborBank, turned: bool, width: int, grid_columns: int) -> _Operators:
    terms = separable_terms(bank, turned)
    (first, taps), half = resize_taps(width, grid_columns), -(-grid_columns // 2)
    resize = banded(first[:half], taps[:half], BLOCK)
    blocks, span, _ = resize.weights.shape
    margin = terms.along.shape[1] - 1
    source = np.zeros((blocks, span + 2 * margin + WIDTH, BLOCK), np.float32)
    source[:, margin : margin + span] = resize.weights
    sizes = terms.groups[:, 1] * (blocks * (span + 2 * terms.groups[:, 4]) * BLOCK + WIDTH)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    weights = table_space(starts[-1])
    _convolve_rows(source, margin, terms.groups, terms.along, starts, weights)
    return _Operators(weights, starts, resize.spans)


@kernel
def _convolve_rows(
    resize: np.ndarray,
    margin: int,
    groups: np.ndarray,
    along: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """R′ T(v) for every term. Each ends in WIDTH spare values, for the last store to spill into."""
    for group in range(len(groups)):
        count, radius = groups[group, 1], groups[group, 4]
        term_size = (starts[group + 1] - starts[group]) // count
        block_size = (term_size - WIDTH) // len(resize)
        left = (along, group * along.shape[1] * GROUP, GROUP)
        for block in range(len(resize)):
            origin = (block * resize.shape[1] + margin - 2 * radius) * BLOCK
            for at in range(0, block_size, WIDTH):
                right = (resize, origin + at, BLOCK)
                target = (out, starts[group] + block * block_size + at, term_size)
                multiply_block(count, WIDTH, 2 * radius + 1, left, right, target, False)


@kernel
def _all_steps(
    picture: Picture,
    terms: Terms,
    shifts: _Shifts,
    operators: _Operators,
    work: _Work,
    out: np.ndarray,
) -> None:
    """One call, since threads queue for the GIL between calls."""
    multiply(
        shifts.matrix, picture.plane, np.intp(0), picture.shape[0], work.resized, np.bool_(False)
    )
    for first in range(0, shifts.rows.shape[2], STRIP):
        _fold(work.resized, shifts.rows, first, work.tiles, work.folded)
        _apply_terms(picture.shape[1], terms, operators, work, out)
        _add_parts(work.parts, terms, picture.turned, first, work.sums, out)


@kernel
def _fold(
    resized: np.ndarray, rows: np.ndarray, first: int, tiles: np.ndarray, folded: np.ndarray
) -> None:
    """`folded[odd, shift, x, i]` = grid row `first + i` at +shift, ± the same at −shift."""
    _, shifts, pitch, _ = folded.shape
    for shift in range(shifts):
        for x in range(0, pitch - 1, LANES):
            for lane in range(0, STRIP, LANES):
                for row in range(LANES):
                    at = np.uint64(first + lane + row)
                    plus = load(resized, rows[shift, 0, at] * resized.shape[1] + x, LANES)
                    minus = load(resized, rows[shift, 1, at] * resized.shape[1] + x, LANES)
                    store(tiles, row * LANES, plus + minus)
                    store(tiles, (LANES + row) * LANES, plus - minus)
                for odd in range(2):
                    start = ((odd * shifts + shift) * pitch + x) * STRIP + lane
                    transpose_tile(tiles, odd * LANES * LANES, LANES, folded, start, STRIP)


@kernel
def _apply_terms(
    width: int, terms: Terms, operators: _Operators, work: _Work, out: np.ndarray
) -> None:
    """`parts[part, half, grid column from that end, i]`, the sum of that part's terms.

    The weights and `out` are seldom in the cache, so they are fetched while the arithmetic runs.
    """
    (weights, starts, spans), folded, mixed, parts = operators, work.folded, work.mixed, work.parts
    groups, down, part_of_term = terms.groups, terms.down, terms.part_of_term
    shifts, pitch, half = folded.shape[1], folded.shape[2] * STRIP, parts.shape[2] * STRIP
    next_out = 0
    for group in range(len(groups)):
        first, count, odd = groups[group, 0], groups[group, 1], groups[group, 2]
        depth, radius = groups[group, 3] + 1 - odd, groups[group, 4]
        left = (down, (group * shifts + odd) * GROUP, GROUP)
        next_weight = starts[group]
        for at in range(0, width * STRIP, WIDTH):
            for _ in range(4):
                prefetch(weights, next_weight)
                next_weight = min(next_weight + _LINE, starts[group + 1])
            right = (folded, odd * (shifts + 1) * pitch + at, pitch)
            multiply_block(count, WIDTH, depth, left, right, (mixed, at, pitch), False)

        term_size = (starts[group + 1] - starts[group]) // count
        block_size = (term_size - WIDTH) // len(spans)
        for term in range(count):
            part = part_of_term[first + term]
            add = first + term > 0 and part == part_of_term[first + term - 1]
            for block in range(len(spans)):
                for _ in range(5):
                    prefetch(out, next_out)
                    next_out = min(next_out + _LINE, out.size)
                start = spans[block, 0] - radius
                low, high = max(start, 0), min(spans[block, 1] + radius, width)
                at = starts[group] + term * term_size + block * block_size + (low - start) * BLOCK
                for lane in range(0, STRIP, WIDTH):
                    row, to = term * pitch + lane, 2 * part * half + block * BLOCK * STRIP + lane
                    ends = (
                        mixed,
                        row + low * STRIP,
                        STRIP,
                        row + (width - 1 - low) * STRIP,
                        -STRIP,
                    )
                    target = (parts, to, STRIP, to + half, STRIP)
                    multiply_block(
                        BLOCK, WIDTH, high - low, (weights, at, BLOCK), ends, target, add
                    )


@kernel
def _add_parts(
    parts: np.ndarray,
    terms: Terms,
    turned: bool,
    first: int,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum each filter's parts into its map, which is transposed unless the image was."""
    (_, height, width), parts_of_filter, signs = out.shape, terms.parts_of_filter, terms.signs
    lines = height if turned else width
    lanes = min(STRIP, (width if turned else height) - first)
    for index in range(len(out)):
        for line in range(lines):
            half, column = (0, line) if 2 * line < lines else (1, lines - 1 - line)
            total = splat(np.float32(0), STRIP)
            for place in range(4):
                if signs[index, place, 0] == 0:
                    break
                at = ((2 * parts_of_filter[index, place] + half) * parts.shape[2] + column) * STRIP
                total += splat(signs[index, place, half], STRIP) * load(parts, at, STRIP)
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
