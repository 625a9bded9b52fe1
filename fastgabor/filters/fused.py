"""The fused engine: filtering and resizing as one linear map, with no full-size response.

With R, R′ the resize matrices and T(u) a convolution matrix, a term u vᵀ of a kernel gives the
map R T(u) · image · (R′ T(v))ᵀ. The image lies with its long side down the rows, and then:

1. Resize every vertical shift of it. At a whole-number scale, most shifts share their rows.
2. Fold the shifts +a and −a into a sum and a difference, with grid rows in the lanes of vectors.
3. Mix the folded shifts with each term's u.
4. Apply each term's banded R′ T(v), and add the terms up.
"""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, load, splat, store, transpose_tile
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.separable import GROUP, Terms, separable_terms
from fastgabor.images.prepare import Picture
from fastgabor.images.resize import Shape, resize_taps
from fastgabor.numerics.banded import ROWS, Banded, banded, multiply, plane
from fastgabor.numerics.block import WIDTH, multiply_block, padded
from fastgabor.numerics.memory import scratch, table

STRIP = 4 * min(LANES, 8)  # Grid rows that are worked on at once.
BLOCK = 3  # Grid columns that share a pass over a term's mixed rows.


class _Shifts(NamedTuple):
    matrix: Banded  # Every distinct row of the shifted resize matrices.
    rows: np.ndarray  # (shift 0 … radius, + or −, grid row): which of those rows it is.


class _Operators(NamedTuple):
    weights: np.ndarray  # For each term in turn, the blocks of R′ T(v).
    starts: np.ndarray  # Where each group's weights start.
    spans: np.ndarray  # The columns that each block of R′ reads.


class _Work(NamedTuple):
    """What each step leaves for the next."""

    resized: np.ndarray
    folded: np.ndarray
    mixed: np.ndarray
    parts: np.ndarray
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
    work = _Work(
        plane("shifts", len(shifts.matrix.spans) * ROWS, width),
        scratch("folded", 2, len(shifts.rows), pitch, STRIP),
        scratch("mixed", GROUP, pitch, STRIP),
        scratch("parts", 2 * len(out), grid_columns + BLOCK - 1, STRIP),
        scratch("tiles", 2, LANES, LANES),
    )
    operators = _operators(bank, terms.turned, width, grid_columns)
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
    resize = banded(*resize_taps(width, grid_columns), BLOCK)
    blocks, span, _ = resize.weights.shape
    margin = terms.along.shape[1] - 1
    source = np.zeros((blocks, span + 2 * margin + WIDTH, BLOCK), np.float32)
    source[:, margin : margin + span] = resize.weights
    sizes = terms.groups[:, 1] * (blocks * (span + 2 * terms.groups[:, 4]) * BLOCK + WIDTH)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    weights = np.empty(starts[-1], np.float32)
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
        _apply_terms(work.folded, picture.shape[1], terms, operators, work.mixed, work.parts)
        _add_parts(work.parts, terms, picture.turned, first, work.tiles, out)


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
    folded: np.ndarray,
    width: int,
    terms: Terms,
    operators: _Operators,
    mixed: np.ndarray,
    parts: np.ndarray,
) -> None:
    """`parts[part, grid column, i]`, the sum of that part's terms."""
    weights, starts, spans = operators
    groups, down, part_of_term = terms.groups, terms.down, terms.part_of_term
    shifts, pitch = folded.shape[1], folded.shape[2] * STRIP
    for group in range(len(groups)):
        first, count, odd = groups[group, 0], groups[group, 1], groups[group, 2]
        depth, radius = groups[group, 3] + 1 - odd, groups[group, 4]
        left = (down, (group * shifts + odd) * GROUP, GROUP)
        for at in range(0, width * STRIP, WIDTH):
            right = (folded, odd * (shifts + 1) * pitch + at, pitch)
            multiply_block(count, WIDTH, depth, left, right, (mixed, at, pitch), False)

        term_size = (starts[group + 1] - starts[group]) // count
        block_size = (term_size - WIDTH) // len(spans)
        for term in range(count):
            part = part_of_term[first + term]
            add = first + term > 0 and part == part_of_term[first + term - 1]
            for block in range(len(spans)):
                start = spans[block, 0] - radius
                low, high = max(start, 0), min(spans[block, 1] + radius, width)
                at = starts[group] + term * term_size + block * block_size + (low - start) * BLOCK
                source = (mixed, term * pitch + low * STRIP, STRIP)
                target = (parts, (part * parts.shape[1] + block * BLOCK) * STRIP, STRIP)
                multiply_block(BLOCK, STRIP, high - low, (weights, at, BLOCK), source, target, add)


@kernel
def _add_parts(
    parts: np.ndarray,
    terms: Terms,
    turned: bool,
    first: int,
    tiles: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum each filter's two parts into its map, which is transposed unless the image was."""
    (_, height, width), parts_of_filter, signs = out.shape, terms.parts_of_filter, terms.signs
    lines = height if turned else width
    lanes = min(STRIP, (width if turned else height) - first)
    for index in range(len(out)):
        even, odd = parts_of_filter[index, 0], parts_of_filter[index, 1]
        if min(lines, lanes) < LANES:
            for line in range(lines):
                for lane in range(lanes):
                    y, x = (line, first + lane) if turned else (first + lane, line)
                    out[index, y, x] = (
                        signs[index, 0] * parts[even, line, lane]
                        + signs[index, 1] * parts[odd, line, lane]
                    )
            continue
        even_sign, odd_sign = splat(signs[index, 0], LANES), splat(signs[index, 1], LANES)
        # The last tile of each axis overlaps the one before, and so stays inside the map.
        for line_tile in range(0, lines, LANES):
            for lane_tile in range(0, lanes, LANES):
                line, lane = min(line_tile, lines - LANES), min(lane_tile, lanes - LANES)
                for row in range(LANES):
                    at = (line + row) * STRIP + lane
                    value = even_sign * load(parts, even * parts.shape[1] * STRIP + at, LANES)
                    value += odd_sign * load(parts, odd * parts.shape[1] * STRIP + at, LANES)
                    if turned:
                        store(out, (index * height + line + row) * width + first + lane, value)
                    else:
                        store(tiles, row * LANES, value)
                if not turned:
                    start = (index * height + first + lane) * width + line
                    transpose_tile(tiles, 0, LANES, out, start, width)
