"""Sums of maps over labelled regions, which are added up one block of the image at a time.

Each lane of a vector holds one map, so the time hardly depends on the regions' sizes and shapes.
"""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, converted, fma, load, store, transpose_tile


class Runs(NamedTuple):
    """A block's pixels, in order, as runs that have one label."""

    labels: np.ndarray
    ends: np.ndarray  # One past each run's last pixel.


def runs_of(labels: np.ndarray) -> Runs:
    """The runs of a flat array of labels."""
    lasts = np.append(np.flatnonzero(labels[1:] != labels[:-1]), len(labels) - 1)
    return Runs(labels[lasts], lasts + 1)


class RegionSums:
    """The area of each of the sorted `labels`, and the sums of `count` maps over it."""

    def __init__(self, labels: np.ndarray, count: int) -> None:
        self.labels, self.count = labels, count
        self.groups = -(-count // LANES)  # Of maps that share a vector.
        self.areas = np.zeros(len(labels), np.int64)
        self._sums = np.zeros((self.groups, len(labels), 2, LANES))

    def numbered(self, runs: Runs) -> Runs:
        """The same runs, with each label replaced by its row in the table, or by −1 if it is 0."""
        rows = np.searchsorted(self.labels, runs.labels)
        return Runs(np.where(runs.labels == 0, -1, rows), runs.ends)

    def add(self, group: int, maps: np.ndarray, runs: Runs) -> None:
        """Add one group of the flat (map, pixel) `maps`, which are padded to LANES both ways.

        The `runs` are `numbered`. Different groups may be added by different threads at once.
        """
        first = group * LANES * runs.ends[-1]
        _add_runs(maps[first:], *runs, self._sums[group], self.areas[: None if group == 0 else 0])

    def columns(self) -> np.ndarray:
        """The means and deviations, as float32 of shape (map × (mean, deviation), region)."""
        columns = np.empty((self.groups, LANES, 2, len(self.labels)), np.float32)
        for sums, out in zip(self._sums, columns, strict=True):
            mean, square = (sums[:, power].T / self.areas for power in range(2))
            out[:, 0], out[:, 1] = mean, np.sqrt(np.maximum(square - mean * mean, 0))
        return columns.reshape(2 * LANES * self.groups, -1)[: 2 * self.count]


@kernel
def _add_runs(
    maps: np.ndarray, rows: np.ndarray, ends: np.ndarray, sums: np.ndarray, areas: np.ndarray
) -> None:
    """Add LANES maps and their squares to `sums`, and count the `areas` unless that is empty."""
    pixels, tile, transposed = ends[-1], np.empty(LANES * LANES, np.float32), -1
    for run in range(len(rows)):
        if rows[run] < 0:
            continue
        start, at = ends[run - 1] if run else 0, 2 * LANES * rows[run]
        if len(areas):
            areas[rows[run]] += ends[run] - start
        first, second = load(sums, at, LANES), load(sums, at + LANES, LANES)
        for pixel in range(start, ends[run]):
            lane = pixel & (LANES - 1)
            if pixel - lane != transposed:
                transposed = pixel - lane
                transpose_tile(maps, transposed, pixels, tile, 0, LANES)
            values = converted(load(tile, lane * LANES, LANES), 0.0)
            first, second = first + values, fma(values, values, second)
        store(sums, at, first)
        store(sums, at + LANES, second)
