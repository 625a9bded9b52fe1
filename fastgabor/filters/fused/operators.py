"""The fused engine's tables for one shape of image."""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import padded
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fused.terms import GROUP, HALF_GROUP, rooms, separable_terms
from fastgabor.images.resize import Shape, resize_taps
from fastgabor.numerics.banded import ROWS, Banded, banded
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.table_cache import cached_table, table_space

STRIP = max(WIDTH, 16)  # Grid rows that are worked on at once.
BLOCK = 3  # Grid columns that share a pass over a term's mixed rows.


class Shifts(NamedTuple):
    matrix: Banded  # Every distinct row of the shifted resize matrices.
    rows: np.ndarray  # (shift 0 … radius, + or −, grid row): which of those rows it is.


class Operators(NamedTuple):
    weights: np.ndarray  # For each term in turn, the blocks of the first half of R′ T(v).
    starts: np.ndarray  # Where each group's weights start.
    spans: np.ndarray  # (block, 2 × BLOCK): where the bands of its rows of R′ start, then stop.


@cached_table
def fused_cost(shape: Shape, bank: GaborBank, grid: Shape) -> float:
    """Multiply-adds for one image."""
    turned = shape[0] < shape[1]
    (height, width), (rows, columns) = (shape[::-1], grid[::-1]) if turned else (shape, grid)
    terms = separable_terms(bank, turned)
    count, depth, along = (terms.groups[name] for name in ("count", "depth", "radius_along"))
    band = np.minimum(width, (3 + BLOCK) * max(1, width / columns) + 2 * along)
    shifting = 2 * terms.shifts * width * (4 * height / rows + 10)
    # Not padded to STRIP, or the choice of engine would depend on the processor.
    return padded(rows, 32) * float(shifting + count @ ((depth + 2) * width + band * columns))


@cached_table
def shifts_for(height: int, grid_rows: int, radius: int) -> Shifts:
    first, taps = resize_taps(height, grid_rows)
    forms, form_of_row = np.unique(taps, axis=0, return_inverse=True)
    shift = np.arange(radius + 1)[:, None, None] * np.array([[1], [-1]])
    stride = height + 2 * radius
    keys, rows = np.unique(form_of_row * stride + first - shift + radius, return_inverse=True)
    rows = rows.reshape(radius + 1, 2, grid_rows)
    rows = np.pad(rows, [(0, 0), (0, 0), (0, -grid_rows % STRIP)], mode="edge")
    return Shifts(banded(keys % stride - radius, forms[keys // stride], ROWS), rows)


@cached_table
def operators_for(bank: GaborBank, turned: bool, width: int, grid_columns: int) -> Operators:
    terms = separable_terms(bank, turned)
    (first, taps), half = resize_taps(width, grid_columns), -(-grid_columns // 2)
    resize = banded(first[:half], taps[:half], BLOCK)
    blocks, span, _ = resize.weights.shape
    margin = terms.along.shape[1] - 1
    source = np.zeros((blocks, span + 2 * margin + WIDTH, BLOCK), np.float32)
    source[:, margin : margin + span] = resize.weights
    sizes = rooms(terms.groups) * (
        blocks * (span + 2 * terms.groups["radius_along"]) * BLOCK + WIDTH
    )
    starts = np.concatenate([[0], np.cumsum(sizes)])
    weights = table_space(starts[-1])
    _convolve_rows(source, margin, terms.groups, terms.along, starts, weights)
    reads = resize.weights != 0
    low = np.where(reads.any(axis=1), reads.argmax(axis=1), span)
    high = np.where(reads.any(axis=1), span - reads[:, ::-1].argmax(axis=1), 0)
    # Bands are widened over zeros, so that the first starts at 0 and their ends never go back.
    high = np.maximum.accumulate(high, axis=1)
    low = np.minimum.accumulate(np.minimum(low, high)[:, ::-1], axis=1)[:, ::-1] * [0, 1, 1]
    return Operators(weights, starts, resize.spans[:, :1] + np.hstack([low, high]))


@kernel
def _convolve_rows(
    resize: np.ndarray,
    margin: int,
    groups: np.ndarray,
    along: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """R′ T(v) for every term, from R′ as (block, column with two `margin`s, BLOCK), to flat `out`.

    Each term ends in WIDTH spare values, for the last store to spill into.
    """
    for group in range(len(groups)):
        count, radius = padded(groups[group].count, HALF_GROUP), groups[group].radius_along
        term_size = (starts[group + 1] - starts[group]) // count
        block_size = (term_size - WIDTH) // len(resize)
        for term in range(0, count, HALF_GROUP):
            left = (along, group * along.shape[1] * GROUP + term, GROUP)
            for block in range(len(resize)):
                origin = (block * resize.shape[1] + margin - 2 * radius) * BLOCK
                start = starts[group] + term * term_size + block * block_size
                for at in range(0, block_size, WIDTH):
                    right, target = (resize, origin + at, BLOCK), (out, start + at, term_size)
                    multiply_block(HALF_GROUP, WIDTH, 2 * radius + 1, left, right, target, False)
