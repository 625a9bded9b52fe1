"""Banded matrices, and their products with planes.

A plane is a C-contiguous float32 array whose rows are padded to a multiple of WIDTH values.
What the padding holds never reaches a result.
"""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, transpose_tile
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.memory import scratch

ROWS = 4  # Rows in a block. More would reuse each load better, but multiply more zeros.


class Banded(NamedTuple):
    """Blocks of rows; `weights[block, k, row]` stands in column `spans[block, 0] + k`."""

    weights: np.ndarray
    spans: np.ndarray  # Each block's first column and one past its last.


def banded(first: np.ndarray, taps: np.ndarray, rows: int = ROWS) -> Banded:
    """The matrix whose row i holds `taps[i]` from column `first[i]` on."""
    spans = np.empty((-(-len(first) // rows), 2), np.int64)
    weights = np.zeros((len(spans), _measure(first, taps.shape[1], rows, spans), rows), np.float32)
    _scatter(first, taps, spans, weights)
    return Banded(weights, spans)


def plane(purpose: str, height: int, width: int) -> np.ndarray:
    """A scratch plane, with rows padded too so that it can be transposed."""
    return scratch(purpose, height + -height % WIDTH, width + -width % WIDTH)


@kernel
def multiply(
    matrix: Banded,
    source: np.ndarray,
    top: int | np.intp,
    bottom: int,
    out: np.ndarray,
    add: bool | np.bool_,
) -> None:
    """`out = matrix[:, top:bottom] @ source[: bottom - top]`, or `+=` if `add`."""
    (weights, spans), pitch = matrix, source.shape[1]
    for block in range(len(spans)):
        first = max(spans[block, 0], top)
        depth = max(0, min(spans[block, 1], bottom) - first)
        if depth > 0 or not add:
            left = (weights, (block * weights.shape[1] + first - spans[block, 0]) * ROWS, ROWS)
            for column in range(0, pitch, WIDTH):
                right = (source, (first - top) * pitch + column, pitch)
                target = (out, block * ROWS * pitch + column, pitch)
                multiply_block(ROWS, WIDTH, depth, left, right, target, add)


@kernel
def transpose(source: np.ndarray, out: np.ndarray) -> None:
    """`out = source.T` for two planes."""
    height, width = source.shape
    for row in range(0, height, LANES):
        for column in range(0, width, LANES):
            transpose_tile(source, row * width + column, width, out, column * height + row, height)


def transposed(purpose: str, source: np.ndarray) -> np.ndarray:
    """`source.T` as a scratch plane."""
    out = scratch(purpose, *source.shape[::-1])
    transpose(source, out)
    return out


@kernel
def _measure(first: np.ndarray, taps: int, rows: int, spans: np.ndarray) -> int:
    longest = 0
    for block in range(len(spans)):
        low = high = first[block * rows]
        for row in range(block * rows, min((block + 1) * rows, len(first))):
            low, high = min(low, first[row]), max(high, first[row])
        spans[block, 0], spans[block, 1] = low, high + taps
        longest = max(longest, high + taps - low)
    return longest


@kernel
def _scatter(first: np.ndarray, taps: np.ndarray, spans: np.ndarray, weights: np.ndarray) -> None:
    for row in range(len(first)):
        block, place = divmod(row, weights.shape[2])
        for tap in range(taps.shape[1]):
            weights[block, first[row] - spans[block, 0] + tap, place] = taps[row, tap]
