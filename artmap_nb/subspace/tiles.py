"""Two rows against four points at once: their squared distances, or their products.

Given a `mean`, a sum is of `(row - mean) * point`; given None, of `(row - point) ** 2`. Numba
compiles each case without the other.
"""

from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import inlined
from artmap_nb.runtime.vectors import LANES, converted, fma, load, splat, total


@inlined
def tile_sums(
    rows: np.ndarray,
    pair: tuple[int, int],
    mean: np.ndarray | None,
    points: np.ndarray,
    first: int,
    columns: tuple[int, int],
) -> tuple[tuple[float, ...], ...]:
    """(2, 4) sums over a range of columns, for the points from `first` on; the last fills up.

    rows: (rows, columns). mean: (columns,). points: (points, columns), which may be integers.
    """
    (start, stop), last = columns, len(points) - 1
    p0, p1 = points[first], points[min(first + 1, last)]
    p2, p3 = points[min(first + 2, last)], points[min(first + 3, last)]
    upper, lower, whole = rows[pair[0]], rows[pair[1]], stop // LANES * LANES
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(rows.dtype.type(0), LANES)
    for column in range(start, whole, LANES):
        a, b = load(upper, column, LANES), load(lower, column, LANES)
        if mean is not None:
            centre = load(mean, column, LANES)
            a, b = a - centre, b - centre
        a0, b0 = _add_terms(a0, b0, a, b, mean, p0, column)
        a1, b1 = _add_terms(a1, b1, a, b, mean, p1, column)
        a2, b2 = _add_terms(a2, b2, a, b, mean, p2, column)
        a3, b3 = _add_terms(a3, b3, a, b, mean, p3, column)
    four, rest = (p0, p1, p2, p3), (whole, stop)
    return (
        _totals((a0, a1, a2, a3), upper, mean, four, rest),
        _totals((b0, b1, b2, b3), lower, mean, four, rest),
    )


@inlined
def _add_terms(
    sum_a: Any,
    sum_b: Any,
    a: Any,
    b: Any,
    mean: np.ndarray | None,
    point: np.ndarray,
    column: int,
) -> tuple[Any, Any]:
    values = converted(load(point, column, LANES), total(a))
    if mean is None:
        return fma(a - values, a - values, sum_a), fma(b - values, b - values, sum_b)
    return fma(a, values, sum_a), fma(b, values, sum_b)


@inlined
def _totals(
    sums: tuple, row: np.ndarray, mean: np.ndarray | None, points: tuple, columns: tuple[int, int]
) -> tuple[float, ...]:
    """One row's four totals, with the columns that fill no vector."""
    s0, s1, s2, s3 = total(sums[0]), total(sums[1]), total(sums[2]), total(sums[3])
    for at in range(columns[0], columns[1]):
        s0, s1 = s0 + _term(row, mean, points[0], at), s1 + _term(row, mean, points[1], at)
        s2, s3 = s2 + _term(row, mean, points[2], at), s3 + _term(row, mean, points[3], at)
    return s0, s1, s2, s3


@inlined
def _term(row: np.ndarray, mean: np.ndarray | None, point: np.ndarray, column: int) -> float:
    if mean is None:
        return (row[column] - point[column]) * (row[column] - point[column])
    return (row[column] - mean[column]) * point[column]
