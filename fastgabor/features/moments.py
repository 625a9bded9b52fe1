"""Second moments of short vectors and their square roots: many small matrix products.

Each matrix is C-contiguous float32. Its rows come in blocks of ROWS, and its columns are padded
with zeros to a multiple of COLUMNS.
"""

import math

import numpy as np

from artmap_nb.runtime.compiler import kernel
from fastgabor.numerics.block import multiply_block

ROWS, COLUMNS = 6, 16

_ROOT_STEPS = 6  # Too few to reach tiny eigenvalues, which keeps noise from being amplified.
_POWER_FLOOR = 0.05  # Of the mean of a root's diagonal.


@kernel
def second_moments(vectors: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """`out[r] = sum(weights[r, p] * outer(vectors[p], vectors[p]) for every p)`."""
    weighted = np.empty_like(vectors)
    for region in range(len(weights)):
        for place in range(len(vectors)):
            for column in range(vectors.shape[1]):
                weighted[place, column] = vectors[place, column] * weights[region, place]
        _product(weighted, vectors, out[region])


@kernel
def balanced_roots(moments: np.ndarray, side: int, gain: float, out: np.ndarray) -> None:
    """The upper triangle of each matrix's square root R, as `gain` R[i, j] / (R[i, i] R[j, j])^¼.

    The root and the division both keep strong or frequent patterns from drowning the others.
    """
    work = np.zeros((4, *moments.shape[1:]), np.float32)
    factors = np.empty(side, np.float32)
    for index in range(len(moments)):
        root = _square_root(moments[index], side, work)
        floor = 1e-12
        for i in range(side):
            floor += _POWER_FLOOR * abs(root[i, i]) / side
        for i in range(side):
            factors[i] = math.sqrt(gain / math.sqrt(abs(root[i, i]) + floor))
        start = 0
        for i in range(side):
            for j in range(i, side):
                out[index, start + j - i] = root[i, j] * factors[i] * factors[j]
            out[index, start] *= math.sqrt(0.5)  # The other entries each stand for two.
            start += side - i


@kernel
def _square_root(matrix: np.ndarray, side: int, work: np.ndarray) -> np.ndarray:
    """Newton–Schulz iteration, which needs only products. The result lies in `work`."""
    root, inverse, step, spare = work[0], work[1], work[2], work[3]
    square = 0.0
    for i in range(side):
        for j in range(side):
            square += matrix[i, j] * matrix[i, j]
    norm = math.sqrt(square) + 1e-20
    _scale(matrix, 1 / norm, 0.0, side, root)
    _scale(matrix, 0.0, 1.0, side, inverse)
    for _ in range(_ROOT_STEPS):
        _product(inverse, root, step)
        _scale(step, -0.5, 1.5, side, step)
        _product(root, step, spare)
        root, spare = spare, root
        _product(step, inverse, spare)
        inverse, spare = spare, inverse
    _scale(root, math.sqrt(norm), 0.0, side, root)
    return root


@kernel
def _scale(matrix: np.ndarray, factor: float, shift: float, side: int, out: np.ndarray) -> None:
    """`out = factor * matrix + shift * identity`."""
    for i in range(side):
        for j in range(matrix.shape[1]):
            out[i, j] = matrix[i, j] * np.float32(factor)
        out[i, i] += np.float32(shift)


@kernel
def _product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """`out = (left.T @ right)[: len(out)]`."""
    pitch = out.shape[1]
    for row in range(0, len(out), ROWS):
        for column in range(0, pitch, COLUMNS):
            target = (out, row * pitch + column, pitch)
            multiply_block(
                ROWS, COLUMNS, len(left), (left, row, pitch), (right, column, pitch), target, False
            )
