"""Projection on axes held as 16-bit integers.

One query must read every axis from memory, so half the bytes take half the time. Rounding moves a
score by about as much as summing in float32 does.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, Vector, fma, load, splat, total

_BLOCK = 4096  # Columns. This much of all the axes stays in the cache while the rows pass.


def as_integers(axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int16 rows, each with a positive largest entry, and the factors that restore their length."""
    highest, lowest = axes.max(axis=1), axes.min(axis=1)
    peaks = np.where(highest >= -lowest, highest, lowest)
    steps = (np.where(peaks == 0, 1, peaks) / np.iinfo(np.int16).max).astype(np.float32)
    integers = np.empty(axes.shape, np.int16)
    for axis, step, out in zip(axes, steps, integers, strict=True):
        np.rint(axis / step, out=out, casting="unsafe")
    return integers, np.abs(steps)


@intrinsic
def _as_float(typing: Any, vector: Any) -> Any:
    """`vector.astype(np.float32)`, for signed integers."""
    result = Vector(types.float32, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(result))

    return result(vector), generate


@kernel
def add_products(rows: np.ndarray, mean: np.ndarray, axes: np.ndarray, sums: np.ndarray) -> None:
    """`sums += (rows - mean) @ axes.T`. Every row gets the same arithmetic, whatever its batch."""
    columns, last = len(mean), len(axes) - 1
    whole = columns // LANES * LANES
    for start in range(0, whole, _BLOCK):
        for row in range(0, len(rows), 2):
            at = (row * columns, min(row + 1, len(rows) - 1) * columns)
            for axis in range(0, len(axes), 4):
                one, two = axis * columns, min(axis + 1, last) * columns
                three, four = min(axis + 2, last) * columns, min(axis + 3, last) * columns
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(np.float32(0), LANES)
                for column in range(start, min(start + _BLOCK, whole), LANES):
                    centre = load(mean, column, LANES)
                    a = load(rows, at[0] + column, LANES) - centre
                    b = load(rows, at[1] + column, LANES) - centre
                    weights = _as_float(load(axes, one + column, LANES))
                    a0, b0 = fma(a, weights, a0), fma(b, weights, b0)
                    weights = _as_float(load(axes, two + column, LANES))
                    a1, b1 = fma(a, weights, a1), fma(b, weights, b1)
                    weights = _as_float(load(axes, three + column, LANES))
                    a2, b2 = fma(a, weights, a2), fma(b, weights, b2)
                    weights = _as_float(load(axes, four + column, LANES))
                    a3, b3 = fma(a, weights, a3), fma(b, weights, b3)
                firsts = (total(a0), total(a1), total(a2), total(a3))
                seconds = (total(b0), total(b1), total(b2), total(b3))
                for place in range(min(4, len(axes) - axis)):
                    sums[row, axis + place] += firsts[place]
                    if row + 1 < len(rows):
                        sums[row + 1, axis + place] += seconds[place]
    for row in range(len(rows)):
        for column in range(whole, columns):
            for axis in range(len(axes)):
                sums[row, axis] += (rows[row, column] - mean[column]) * axes[axis, column]


@kernel
def scale_sums(sums: np.ndarray, scales: np.ndarray, scores: np.ndarray) -> bool:
    """`scores = sums * scales`. Were they all finite?"""
    finite = True
    for row in range(len(sums)):
        for axis in range(len(scales)):
            scores[row, axis] = sums[row, axis] * scales[axis]
            finite &= abs(scores[row, axis]) < np.inf
    return finite
