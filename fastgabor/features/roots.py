"""Square roots of many small symmetric matrices, with one matrix in each lane of the vectors."""

import math
from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import inlined, kernel, python_and_kernels, routine
from artmap_nb.runtime.vectors import LANES, fma, load, pointer_to, store
from fastgabor.numerics.lanes import absolute, constant, square_root
from fastgabor.numerics.pointers import Pointer
from fastgabor.numerics.scratch import Scratch

_ROOT_STEPS = 6  # Too few to reach tiny eigenvalues, which keeps noise from being amplified.
_POWER_FLOOR = 0.05  # Of the mean of a root's diagonal.
_BLOCK = 3  # The side of a block of a product, whose sums stay in the registers.

_memory = Scratch()


def balance_roots(values: np.ndarray, starts: np.ndarray, gains: np.ndarray, side: int) -> None:
    """Replace the upper triangles at `starts` in the flat `values`, each by that of its root R.

    An entry becomes `gain` R[i, j] / (R[i, i] R[j, j])^¼. The root and the division both keep
    strong or frequent patterns from drowning the others. `side` is a multiple of 3.
    """
    _balance_roots(values, starts, gains, side, _memory((5 * side + 1) * _pitch(side)))


@python_and_kernels
def _pitch(side: int) -> int:
    return (side | 1) * LANES  # Odd, so that rows fall in different cache sets.


@kernel
def _balance_roots(
    values: np.ndarray, starts: np.ndarray, gains: np.ndarray, side: int, memory: np.ndarray
) -> None:
    """`balance_roots`, with `memory` for five (side, pitch) matrices of lanes and one more row."""
    pitch = _pitch(side)
    root, square, step = (
        pointer_to(memory, 0),
        pointer_to(memory, side * pitch),
        pointer_to(memory, 2 * side * pitch),
    )
    half, spare = pointer_to(step, side * pitch), pointer_to(step, 2 * side * pitch)
    factors = pointer_to(spare, side * pitch)
    for first in range(0, len(starts), LANES):
        for lane in range(LANES):
            index = min(first + lane, len(starts) - 1)
            factors[lane], entries = gains[index], pointer_to(values, starts[index])
            for i in range(side):
                for j in range(i, side):
                    root[i * pitch + j * LANES + lane] = entries[j - i]
                entries = pointer_to(entries, side - i)
        gain, norm = load(factors, 0, LANES), constant(0)
        for i in range(side):
            for j in range(i, side):
                entry = load(root, i * pitch + j * LANES, LANES)
                norm = fma(entry * constant(1 + (i != j)), entry, norm)
        norm = square_root(norm) + constant(1e-20)
        _symmetrise(root, side, constant(1) / norm, 0.0, root)

        # Newton–Schulz iteration, which needs only products. `square` tends to the identity.
        for number in range(_ROOT_STEPS):
            _symmetrise(square if number else root, side, constant(-0.5), 1.5, step)
            _product(root, step, side, spare)
            root, spare = spare, root
            if number < _ROOT_STEPS - 1:
                if number:
                    _product(square, step, side, half)
                _product(half if number else root, step, side, square)

        scale, floor = square_root(norm), constant(1e-12)
        for i in range(side):
            power = absolute(load(root, i * (pitch + LANES), LANES)) * scale
            store(factors, i * LANES, power)
            floor = fma(power, constant(_POWER_FLOOR / side), floor)
        for i in range(side):
            power = load(factors, i * LANES, LANES) + floor
            store(factors, i * LANES, square_root(scale * gain / square_root(power)))
        for i in range(side):
            for j in range(i, side):
                weight = constant(math.sqrt(0.5) if i == j else 1)  # The others each stand for two.
                weight *= load(factors, i * LANES, LANES) * load(factors, j * LANES, LANES)
                store(
                    root, i * pitch + j * LANES, weight * load(root, i * pitch + j * LANES, LANES)
                )
        for lane in range(min(LANES, len(starts) - first)):
            entries = pointer_to(values, starts[first + lane])
            for i in range(side):
                for j in range(i, side):
                    entries[j - i] = root[i * pitch + j * LANES + lane]
                entries = pointer_to(entries, side - i)


@routine
def _symmetrise(matrix: Pointer, side: int, factor: Any, shift: float, out: Pointer) -> None:
    """`out = factor * matrix + shift * identity`, from the upper triangle of `matrix`."""
    pitch = _pitch(side)
    for i in range(side):
        at = i * (pitch + LANES)
        store(out, at, fma(factor, load(matrix, at, LANES), constant(shift)))
        for j in range(i + 1, side):
            entry = factor * load(matrix, i * pitch + j * LANES, LANES)
            store(out, i * pitch + j * LANES, entry)
            store(out, j * pitch + i * LANES, entry)


@routine
def _product(left: Pointer, right: Pointer, side: int, out: Pointer) -> None:
    """`out = left @ right`, for symmetric (side, side, lane) matrices that commute."""
    pitch = _pitch(side)
    for j in range(0, side, _BLOCK):
        for i in range(0, j + 1, _BLOCK):
            a = b = c = constant(0), constant(0), constant(0)
            for k in range(side):
                row, at = pointer_to(left, k * pitch + i * LANES), k * pitch + j * LANES
                columns = (
                    load(right, at, LANES),
                    load(right, at + LANES, LANES),
                    load(right, at + 2 * LANES, LANES),
                )
                a = _raised(a, load(row, 0, LANES), columns)
                b = _raised(b, load(row, LANES, LANES), columns)
                c = _raised(c, load(row, 2 * LANES, LANES), columns)
            for y, sums in enumerate((a, b, c)):
                for x in range(_BLOCK):
                    if i + y <= j + x:
                        store(out, (i + y) * pitch + (j + x) * LANES, sums[x])
                        store(out, (j + x) * pitch + (i + y) * LANES, sums[x])


@inlined
def _raised(sums: Any, factor: Any, values: Any) -> tuple[Any, Any, Any]:
    """`sums + factor * values`, for _BLOCK of each."""
    return (
        fma(factor, values[0], sums[0]),
        fma(factor, values[1], sums[1]),
        fma(factor, values[2], sums[2]),
    )
