"""Banded matrices, and their products with planes.

A plane is float32 rows that are padded to a multiple of WIDTH values, given as a pointer and the
pitch from row to row. What the padding holds never reaches a result.
"""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import inlined, kernel, routine
from artmap_nb.runtime.vectors import LANES, pointer_to, transpose_tile
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.pointers import Pointer, array_at

ROWS = 4  # Rows in a block. More would reuse each load better, but multiply more zeros.


class Banded(NamedTuple):
    """Blocks of rows; `weights[block, k, row]` stands in column `spans[block, 0] + k`."""

    weights: np.ndarray
    spans: np.ndarray  # Each block's first column and one past its last.


def addresses_of(matrix: Banded) -> tuple[int, ...]:
    """Four integers for a table, from which `banded_at` finds a matrix of ROWS rows a block."""
    return matrix.weights.ctypes.data, matrix.spans.ctypes.data, *matrix.weights.shape[:2]


@inlined
def banded_at(weights: int, spans: int, blocks: int, depth: int) -> Banded:
    """The matrix that `addresses_of` described. Python must keep it alive."""
    return Banded(
        array_at(weights, np.float32, (blocks, depth, ROWS)), array_at(spans, np.int64, (blocks, 2))
    )


def banded(first: np.ndarray, taps: np.ndarray, rows: int) -> Banded:
    """The matrix whose row i holds `taps[i]` from column `first[i]` on, in blocks of `rows`."""
    # NumPy allocates, because a kernel that does so takes much longer to compile.
    spans = np.empty((-(-len(first) // rows), 2), np.int64)
    weights = np.zeros((len(spans), _find_spans(first, taps, rows, spans), rows), np.float32)
    _enter_taps(first, taps, spans, weights)
    return Banded(weights, spans)


@kernel
def _find_spans(first: np.ndarray, taps: np.ndarray, rows: int, spans: np.ndarray) -> int:
    """Fill `spans`, leaving out the zeros at the ends of each row. Return the longest's length."""
    longest = 0
    for row in range(len(first)):
        low, high, block = 0, taps.shape[1], row // rows
        while high > 1 and taps[row, high - 1] == 0:
            high -= 1
        while low < high - 1 and taps[row, low] == 0:
            low += 1
        low, high = first[row] + low, first[row] + high
        if row % rows:
            low, high = min(low, spans[block, 0]), max(high, spans[block, 1])
        spans[block, 0], spans[block, 1], longest = low, high, max(longest, high - low)
    return longest


@kernel
def _enter_taps(
    first: np.ndarray, taps: np.ndarray, spans: np.ndarray, weights: np.ndarray
) -> None:
    _, depth, rows = weights.shape
    for row in range(len(first)):
        block, values = row // rows, pointer_to(taps, row * taps.shape[1])
        out = pointer_to(
            weights, (block * depth + first[row] - spans[block, 0]) * rows + row % rows
        )
        for tap in range(taps.shape[1]):
            if values[tap]:
                out[tap * rows] = values[tap]


@routine
def multiply(
    matrix: Banded,
    blocks: tuple[int, int],
    columns: tuple[int, int],
    source: tuple[Pointer, int],
    out: tuple[Pointer, int],
    width: int,
    add: bool,
) -> None:
    """`out = matrix[blocks, columns] @ source`, or `+=` if `add`, for planes of `width` columns.

    `blocks` and `columns` are (start, stop), and the planes begin at those starts. A sum comes out
    the same to the bit however its columns are shared between calls.
    """
    (weights, spans), (top, bottom) = matrix, columns
    for block in range(blocks[0], blocks[1]):
        first = max(spans[block, 0], top)
        depth = max(0, min(spans[block, 1], bottom) - first)
        if depth > 0 or not add:
            left = (weights, (block * weights.shape[1] + first - spans[block, 0]) * ROWS, ROWS)
            read, written = (first - top) * source[1], (block - blocks[0]) * ROWS * out[1]
            for x in range(0, width, WIDTH):
                right, target = (source[0], read + x, source[1]), (out[0], written + x, out[1])
                if x + LANES < width:
                    multiply_block(ROWS, WIDTH, depth, left, right, target, add)
                else:
                    multiply_block(ROWS, LANES, depth, left, right, target, add)


@routine
def transpose(
    source: tuple[Pointer, int], height: int, width: int, out: tuple[Pointer, int]
) -> None:
    """`out = source[:height, :width].T`, with both sides rounded up to a multiple of LANES."""
    for row in range(0, height, LANES):
        for column in range(0, width, LANES):
            at, to = row * source[1] + column, column * out[1] + row
            transpose_tile(source[0], at, source[1], out[0], to, out[1])
