"""Sums of maps over labelled regions, which are added up one block of the image at a time.

Each lane of a vector holds one map, so the time hardly depends on the regions' sizes and shapes.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.threads import runs
from artmap_nb.runtime.vectors import (
    LANES,
    converted,
    fma,
    load,
    pointer_to,
    prefetch,
    store,
    transpose_tile,
)

STATISTICS = ("mean", "std", "min", "max", "skewness", "kurtosis")

# The rows that are kept for each region. Means and deviations need only the first two. The others
# need an origin near the values, from which the powers are measured so that they do not cancel.
_FIRST, _SECOND, _THIRD, _FOURTH, _LEAST, _MOST, _ORIGIN, _ROWS = range(8)
_AT_ONCE = 2048  # Regions whose statistics are worked out together, within the cache.


class Runs(NamedTuple):
    """A block's pixels, in order, as runs that have one label."""

    labels: np.ndarray
    ends: np.ndarray  # One past each run's last pixel.


def runs_of(labels: np.ndarray) -> Runs:
    """The runs of a flat array of labels."""
    lasts = np.append(np.flatnonzero(labels[1:] != labels[:-1]), len(labels) - 1)
    return Runs(labels[lasts].astype(np.uint8 if labels.dtype == bool else labels.dtype), lasts + 1)


def checked_statistics(statistics: str | Iterable[str]) -> tuple[str, ...]:
    """The names of one or several statistics, or of "all"."""
    if isinstance(statistics, str):
        statistics = STATISTICS if statistics == "all" else [statistics]
    names = tuple(dict.fromkeys(statistics))
    if not names or not set(names) <= set(STATISTICS):
        raise ValueError(f"statistics must be 'all' or some of {STATISTICS}, not {statistics!r}")
    return names


class RegionSums:
    """The area of each of the sorted `labels`, and the sums of `count` maps over it."""

    def __init__(self, labels: np.ndarray, count: int, statistics: Sequence[str]) -> None:
        self.labels, self.count, self.statistics = labels, count, statistics
        self.groups = -(-count // LANES)  # Of maps that share a vector.
        rows = 2 if set(statistics) <= {"mean", "std"} else _ROWS
        self._sums = np.zeros((self.groups, len(labels), rows, LANES))
        self._counts = np.zeros((self.groups, len(labels)), np.int64)
        self._rows = None  # Each label's row, which is quicker than a search if labels are small.
        if len(labels) and labels[0] > 0 and labels[-1] < 8 * len(labels):
            self._rows = np.full(int(labels[-1]) + 1, -1)
            self._rows[labels] = np.arange(len(labels))

    @property
    def areas(self) -> np.ndarray:
        return self._counts[0]

    def numbered(self, block: Runs) -> Runs:
        """The same runs, with each label replaced by its row in the table, or by −1 if it is 0."""
        if self._rows is not None:
            return Runs(self._rows[block.labels], block.ends)
        rows = np.searchsorted(self.labels, block.labels)
        return Runs(np.where(block.labels == 0, -1, rows), block.ends)

    def add(self, group: int, maps: np.ndarray, block: Runs) -> None:
        """Add one group of the flat (map, pixel) `maps`, which are padded to LANES both ways.

        The `block` is `numbered`. Different groups may be added by different threads at once.
        """
        first, tile = group * LANES * block.ends[-1], np.empty(LANES * LANES, np.float32)
        _add_runs(maps[first:], *block, self._sums[group], self._counts[group], tile)

    def columns(self) -> np.ndarray:
        """float32 of shape (map, statistic, region). A map that held NaN in a region gives NaN."""
        columns = np.empty((self.count, len(self.statistics), len(self.labels)), np.float32)
        for group, some in itertools.product(range(self.groups), runs(len(self.labels), _AT_ONCE)):
            first = group * LANES
            sums = self._sums[group, some, :, : self.count - first].transpose(1, 2, 0)
            found = _statistics(sums, self.areas[some])
            for number, name in enumerate(self.statistics):
                columns[first : first + sums.shape[1], number, some] = found[name]
        return columns


def _statistics(sums: np.ndarray, areas: np.ndarray) -> dict[str, np.ndarray]:
    """Each of the STATISTICS that `sums`, (row, map, region), has the rows for."""
    mean, second, *higher = np.divide(sums[:_LEAST], areas, order="C")
    variance = np.maximum(second - mean * mean, 0)
    if not higher:
        return {"mean": mean, "std": np.sqrt(variance)}
    third, fourth = higher
    skew = third - mean * (3 * second - 2 * mean * mean)
    tails = fourth - mean * (4 * third - mean * (6 * second - 3 * mean * mean))
    varies = variance != 0
    divisor = np.where(varies, variance, 1)
    return {
        "mean": sums[_ORIGIN] + mean,
        "std": np.sqrt(variance),
        "min": sums[_LEAST] + 0 * mean,  # Comparisons pass over a NaN, but the mean keeps it.
        "max": sums[_MOST] + 0 * mean,
        "skewness": skew / divisor**1.5,
        "kurtosis": tails / divisor**2 - 3 * varies,
    }


@kernel
def _add_runs(
    maps: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
    tile: np.ndarray,
) -> None:
    """Add LANES maps to `sums`, (region, row, LANES), and their pixels to `counts`."""
    pixels, transposed = ends[-1], -1
    for run in range(len(rows)):
        prefetch(sums, sums.shape[1] * LANES * rows[min(run + 8, len(rows) - 1)])
        if rows[run] < 0:
            continue
        start = ends[run - 1] if run else 0
        own = pointer_to(sums, sums.shape[1] * LANES * rows[run])
        first, second = load(own, _FIRST * LANES, LANES), load(own, _SECOND * LANES, LANES)
        for pixel in range(start, ends[run]):
            lane = pixel & (LANES - 1)
            if pixel - lane != transposed:
                transposed = pixel - lane
                transpose_tile(maps, transposed, pixels, tile, 0, LANES)
            values = converted(load(tile, lane * LANES, LANES), 0.0)
            if sums.shape[1] == _ROWS:
                if pixel == start and not counts[rows[run]]:
                    for row in range(_LEAST, _ROWS):
                        store(own, row * LANES, values)
                store(own, _LEAST * LANES, min(values, load(own, _LEAST * LANES, LANES)))
                store(own, _MOST * LANES, max(values, load(own, _MOST * LANES, LANES)))
                values -= load(own, _ORIGIN * LANES, LANES)
                square = values * values
                store(own, _THIRD * LANES, fma(square, values, load(own, _THIRD * LANES, LANES)))
                store(own, _FOURTH * LANES, fma(square, square, load(own, _FOURTH * LANES, LANES)))
            first, second = first + values, fma(values, values, second)
        store(own, _FIRST * LANES, first)
        store(own, _SECOND * LANES, second)
        counts[rows[run]] += ends[run] - start
