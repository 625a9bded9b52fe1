"""Wild rows: the few that lie so far from the others that they must not set the scale.

They are learnt where they lie, as boxes outside the range.
"""

from typing import NamedTuple

import numpy as np

from artmap_nb.artmap.scaling import (
    contains,
    each_part,
    gap_to,
    holds,
    range_of,
    shared,
    spans_are_finite,
)
from artmap_nb.runtime.compiler import kernel
from artmap_nb.validation import not_finite

_FEWEST_ROWS = 20  # Among fewer, none counts as wild.
_WILD_SHARE = 0.05  # Values that more rows have are part of the data.
_GAP = 0.5  # In spans: an empty stretch this long parts wild values from the others.
_SAMPLE, _TRIMMED = 32, 4  # The bulk of a column: of so many rows, all but so many at each end.
_TRIFLE = 1 / 16  # A row whose mean distance from the range is less, in spans, is not wild.


class Outliers(NamedTuple):
    """The boxes that reach outside the range, and how many rows each took."""

    lower: np.ndarray
    upper: np.ndarray
    counts: np.ndarray


def first_range(X: np.ndarray, common: bool) -> np.ndarray:
    """The rows low and high of a range that holds X, but for its wild values."""
    whole = _checked(shared(range_of(X), common), X)
    if len(X) < _FEWEST_ROWS:
        return whole
    # Steps of the golden ratio are even, and fall in with no period of the table.
    picks = (np.arange(min(_SAMPLE, len(X))) * 0.6180339887 % 1 * len(X)).astype(int)
    sample = np.sort(X[picks].astype(np.float64), axis=0)
    bulk = shared(sample[[_TRIMMED, -1 - _TRIMMED]], common)
    return _tamed(bulk, whole, X, Outliers(bulk[:0], bulk[:0], picks[:0]), len(X), common)


def grown_range(
    known: np.ndarray, outliers: Outliers, seen: int, X: np.ndarray, common: bool
) -> tuple[np.ndarray, bool]:
    """The same after `seen` earlier rows, and whether X left `known`. If not, it is `known`."""
    if holds(known, X):
        return known, False
    fresh = range_of(X)
    whole = np.array([np.minimum(known[0], fresh[0]), np.maximum(known[1], fresh[1])])
    whole = _checked(shared(whole, common), X)
    limits = _tamed(shared(known, common), whole, X, outliers, seen + len(X), common)
    return known if contains(known, limits) else limits, True


def _checked(limits: np.ndarray, X: np.ndarray) -> np.ndarray:
    if not spans_are_finite(limits):
        raise not_finite(X)
    return limits


@np.errstate(over="ignore")
def _tamed(
    bulk: np.ndarray, whole: np.ndarray, X: np.ndarray, outliers: Outliers, rows: int, common: bool
) -> np.ndarray:
    """`bulk`, grown to hold X and the outliers, less the wild values among `rows` in all."""
    reach = _GAP * (bulk[1] - bulk[0])
    if rows < _FEWEST_ROWS or contains(np.array([bulk[0] - reach, bulk[1] + reach]), whole):
        return whole
    allowed = int(_WILD_SHARE * rows + rows**0.5 / 3)  # A stream's share wavers at first.
    distances = _distances(X, bulk, whole)
    farthest = np.argpartition(-distances, min(allowed, len(X)) - 1)[:allowed]
    limits = range_of(X, start=bulk, without=farthest)

    points = np.vstack([X[farthest], outliers.lower, outliers.upper])
    weights = np.concatenate([np.ones(len(farthest)), outliers.counts / 2, outliers.counts / 2])
    order = np.argsort(-_distances(points, bulk, whole), kind="stable")
    wild = order[np.cumsum(weights[order]) <= allowed]
    limits = shared(range_of(points, start=limits, without=wild), common)
    wild = wild[_distances(points[wild], limits, whole) > _TRIFLE * X.shape[1]]
    limits = shared(range_of(points, start=limits, without=wild), common)
    return _joined(limits, points[wild], common)


def _joined(limits: np.ndarray, points: np.ndarray, common: bool) -> np.ndarray:
    """The limits, grown step by step over values that no long gap parts from them."""
    while len(points):
        gaps = np.maximum(limits[0] - points, points - limits[1])
        nearest = gaps.min(axis=0, where=gaps > 0, initial=np.inf)
        spans = limits[1] - limits[0]
        near = (gaps > 0) & (gaps <= np.where(spans > 0, _GAP * spans, nearest))
        if not near.any():
            break
        limits = shared(range_of(np.where(near, points, limits[0]), start=limits), common)
    return limits


def _distances(X: np.ndarray, limits: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Each row's city-block distance from the limits, in their spans or else those of `whole`."""
    units = np.where(limits[1] > limits[0], limits[1] - limits[0], whole[1] - whole[0])
    scaling, distances = np.vstack([limits, 1 / np.maximum(units, 1e-300)]), np.empty(len(X))
    for at, part in each_part(X):
        _measure_distances(part, scaling, distances[at])
    return distances


@kernel
def _measure_distances(rows: np.ndarray, scaling: np.ndarray, distances: np.ndarray) -> None:
    """rows: (rows, columns). scaling: (3, columns). distances: (rows,)."""
    for row in range(len(rows)):
        distance = 0.0
        for column in range(rows.shape[1]):
            gap = gap_to(rows[row, column], scaling[0, column], scaling[1, column])
            distance += gap * scaling[2, column]
        distances[row] = distance


@kernel
def outside(lower: np.ndarray, upper: np.ndarray, scaling: np.ndarray, found: np.ndarray) -> None:
    """Mark the boxes that reach outside the range.

    lower, upper: (boxes or more, columns). scaling: (3, columns). found: (boxes,).
    """
    for box in range(len(found)):
        beyond = False
        for column in range(lower.shape[1]):
            beyond |= lower[box, column] < scaling[0, column]
            beyond |= upper[box, column] > scaling[1, column]
        found[box] = beyond


@kernel
def move_to_outliers(
    queries: np.ndarray, scaling: np.ndarray, outliers: Outliers, clipped: np.ndarray
) -> None:
    """Move each query that is nearer to a box outside the range than to the range, to that box.

    Only those columns count, and move, in which the query or the box leaves the range.
    queries, clipped: (queries, columns). scaling: (3, columns).
    """
    lower, upper, (low, high, scale) = (
        outliers.lower,
        outliers.upper,
        (scaling[0], scaling[1], scaling[2]),
    )
    for row, query in enumerate(queries):
        least, nearest = 0.0, -1
        for column, value in enumerate(query):
            least += gap_to(value, low[column], high[column]) * scale[column]
        for box in range(len(lower) if least else 0):
            distance = 0.0
            for column, value in enumerate(query):
                if (
                    min(value, lower[box, column]) < low[column]
                    or max(value, upper[box, column]) > high[column]
                ):
                    distance += (
                        gap_to(value, lower[box, column], upper[box, column]) * scale[column]
                    )
                    if distance >= least:
                        break
            if distance < least:
                least, nearest = distance, box
        for column in range(len(query) if nearest >= 0 else 0):
            value, bottom, top = query[column], lower[nearest, column], upper[nearest, column]
            if min(value, bottom) < low[column] or max(value, top) > high[column]:
                clipped[row, column] = min(max(value, bottom), top)
