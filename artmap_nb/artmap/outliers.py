"""Wild rows: the few that lie so far from the others that they must not set the scale.

They are learnt where they lie, as boxes outside the range.
"""

from typing import NamedTuple

import numpy as np

from artmap_nb.artmap.scaling import each_part, holds, range_of, shared, spans_are_finite
from artmap_nb.validation import not_finite

_FEWEST_ROWS = 20  # Among fewer, none counts as wild.
_WILD_SHARE = 0.05  # Values that more rows have are part of the data.
_GAP = 0.5  # In spans: an empty stretch this long parts wild values from the others.
_SAMPLE, _TRIMMED = 32, 4  # A column's bulk spans a sample of 32, without the 4 at each end.
_LEAST_DISTANCE = 1 / 16  # In spans a column. A row that is nearer to the range is not wild.


class Outliers(NamedTuple):
    """The boxes that reach outside the range, and how many rows each took."""

    lower: np.ndarray
    upper: np.ndarray
    counts: np.ndarray


def first_range(X: np.ndarray, common: bool) -> np.ndarray:
    """A range, (low and high, columns), that holds all of X except its wild values."""
    whole = _checked(shared(range_of(X), common), X)
    if len(X) < _FEWEST_ROWS:
        return whole
    # Steps of the golden ratio spread evenly, and cannot keep time with a repeating pattern.
    picks = (np.arange(min(_SAMPLE, len(X))) * 0.6180339887 % 1 * len(X)).astype(int)
    sample = np.sort(X[picks].astype(np.float64), axis=0)
    bulk = shared(sample[[_TRIMMED, -1 - _TRIMMED]], common)
    return _tame_range(bulk, whole, X, Outliers(bulk[:0], bulk[:0], picks[:0]), len(X), common)


def grown_range(
    known: np.ndarray, outliers: Outliers, seen: int, X: np.ndarray, common: bool
) -> tuple[np.ndarray, bool]:
    """The range `known`, from `seen` earlier rows, grown for X; and whether X reached beyond it."""
    if holds(known, X):
        return known, False
    fresh = range_of(X)
    whole = np.array([np.minimum(known[0], fresh[0]), np.maximum(known[1], fresh[1])])
    whole = _checked(shared(whole, common), X)
    limits = _tame_range(shared(known, common), whole, X, outliers, seen + len(X), common)
    return known if holds(known, limits) else limits, True


def _checked(limits: np.ndarray, X: np.ndarray) -> np.ndarray:
    if not spans_are_finite(limits):
        raise not_finite(X)
    return limits


@np.errstate(over="ignore")
def _tame_range(
    bulk: np.ndarray, whole: np.ndarray, X: np.ndarray, outliers: Outliers, rows: int, common: bool
) -> np.ndarray:
    """Grow `bulk` to hold X and the outliers, except wild values. `rows` counts all rows seen."""
    reach = _GAP * (bulk[1] - bulk[0])
    if rows < _FEWEST_ROWS or holds(np.array([bulk[0] - reach, bulk[1] + reach]), whole):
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
    wild = wild[_distances(points[wild], limits, whole) > _LEAST_DISTANCE * X.shape[1]]
    limits = shared(range_of(points, start=limits, without=wild), common)
    return _grown_over_near(limits, points[wild], common)


def _grown_over_near(limits: np.ndarray, points: np.ndarray, common: bool) -> np.ndarray:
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
    scales = 1 / np.maximum(units, 1e-300)
    gaps = (np.abs(part - part.clip(*limits)) for _, part in each_part(X))
    return np.concatenate([np.empty(0), *(np.einsum("ij,j->i", gap, scales) for gap in gaps)])


@np.errstate(over="ignore", invalid="ignore")
def move_to_outliers(
    queries: np.ndarray, scaling: np.ndarray, outliers: Outliers, clipped: np.ndarray
) -> None:
    """Move each query that is nearer to a box outside the range than to the range, to that box.

    Only those columns count, and move, in which the query or the box leaves the range.
    queries, clipped: (queries, columns). scaling: (3, columns).
    """
    (low, high, scale), (lower, upper, _) = scaling, outliers
    box_leaves = (lower < low) | (upper > high)
    for row in np.flatnonzero((queries != clipped).any(axis=1)):
        query, gaps = queries[row], np.abs(queries[row] - clipped[row])
        moved = np.where(box_leaves | (gaps > 0), query.clip(lower, upper), query)
        distances = (np.abs(moved - query) * scale).sum(axis=1)
        if distances.min() < (gaps * scale).sum():
            clipped[row] = moved[distances.argmin()]
