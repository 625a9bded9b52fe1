"""Two rows against four points at once: their squared distances, or their products."""

import numpy as np

from artmap_nb.runtime.compiler import inlined
from artmap_nb.runtime.vectors import LANES, Vector, converted, fma, splat
from artmap_nb.tiles import four_from, load_rows, row_totals

_TILE = 2 * 4 * LANES


@inlined
def tile_sums(
    rows: np.ndarray,
    pair: tuple[int, int],
    mean: np.ndarray | None,
    points: np.ndarray,
    first: int,
    columns: tuple[int, int],
) -> Vector:
    """(2, 4) sums over a range of columns, for the points from `first` on; the last fills up.

    Given a `mean`, a sum is of `(row - mean) * point`; given None, of `(row - point) ** 2`. Numba
    compiles each case without the other.

    rows: (rows, columns). mean: (columns,). points: (points, columns), which may be integers.
    """
    (a, b), four, zero = pair, four_from(first, len(points) - 1), rows.dtype.type(0)
    ours, theirs = (a, a, a, a, b, b, b, b), four + four
    sums, whole = splat(zero, _TILE), columns[1] // LANES * LANES
    for column in range(columns[0], whole, LANES):
        values = load_rows(rows, ours, column, LANES)
        others = converted(load_rows(points, theirs, column, LANES), zero)
        if mean is None:
            sums = fma(values - others, values - others, sums)
        else:
            sums = fma(values - load_rows(mean, ours, column, LANES), others, sums)
    totals = row_totals(sums, ours)
    for column in range(whole, columns[1]):  # The same, for the columns that fill no vector.
        value = load_rows(rows, ours, column, 1)
        other = converted(load_rows(points, theirs, column, 1), zero)
        if mean is None:
            totals += (value - other) * (value - other)
        else:
            totals += (value - load_rows(mean, ours, column, 1)) * other
    return totals
