"""The second layer: which local patterns of a stack of maps occur together, region by region."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import routine
from artmap_nb.runtime.vectors import LANES, fma, load, pointer_to, splat, store, total
from fastgabor.features.normalising import CONTRAST_FLOOR
from fastgabor.numerics.banded import ROWS, Banded, banded, transpose
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.pointers import Pointer

REGIONS = 3  # Along each side.
POOLINGS = REGIONS**2 + 2  # The regions, the whole, and the whole turned.
SLOTS = 16  # For the maps at one place, which lie side by side in a vector.

_PLACES = 20  # Along each side; a pattern is measured at each.
_REGION_BLUR = 0.5  # In regions.
_STEPS = 12  # In a full turn.
_TURNS = (6, 3, 4, 8)  # Sums of (0 or 6), (0 or 3) and (0, 4 or 8) steps give each turn once.
_PATTERN = 3 * SLOTS
# One third of a pattern, weighted for each column of regions and the whole.
_WEIGHTED = (REGIONS + 1) * SLOTS
_AT_ONCE = 2 if LANES == 16 else 1  # Places whose sums fit the registers.
_PRODUCTS = 6 * SLOTS  # Rows of second moments: for each two thirds of a pattern, each slot.


class PatternTables(NamedTuple):
    """`Patterns` for maps of one side, as kernels want it."""

    maps: int
    side: int
    smooth: Banded
    slope: Banded
    weights: np.ndarray  # (column or row of regions, then the whole; place)
    sources: np.ndarray  # (turn, entry of a pattern, 2): the entries that make it when turned.
    shares: np.ndarray  # The same shape: their weights.


@dataclasses.dataclass(frozen=True)
class Patterns:
    """A pattern is each map's smoothed value and its two slopes at one place, of unit length.

    Their second moments are pooled over each of the "regions", over the "whole" image, and over
    the whole image "turned" by every multiple of the step between orientations.
    """

    blur: float  # The deviation of the smoothing, as a share of the image's side.
    mirror: tuple[int, ...]  # Where each map goes when the image is mirrored.
    turn: tuple[int, ...]  # Where it goes when the image turns clockwise by one step.
    gains: tuple[float, ...] = (1.7, 1.9, 2.9)  # With these, each pooling just spans −1 to 1.

    @property
    def side(self) -> int:
        """The length of a pattern."""
        return 3 * len(self.mirror)

    @property
    def entries(self) -> int:
        """The features of one region."""
        return self.side * (self.side + 1) // 2

    def tables(self, side: int) -> PatternTables:
        cosine, sine = math.cos(math.tau / _STEPS), math.sin(math.tau / _STEPS)
        slopes = np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]])
        step = np.kron(slopes, np.eye(len(self.turn))[:, self.turn])
        turns = np.array([np.linalg.matrix_power(step, steps) for steps in _TURNS])
        sources = np.argsort(-abs(turns), kind="stable")[..., :2].copy()
        shares = np.take_along_axis(turns, sources, 2).astype(np.float32)
        weights = np.full((REGIONS + 1, _PLACES), 1 / _PLACES, np.float32)
        weights[:REGIONS] = gaussian_pooling(_PLACES, REGIONS, _REGION_BLUR)
        smooth, slope = map(_as_banded, _smooth_and_slope(side, self.blur))
        return PatternTables(len(self.mirror), side, smooth, slope, weights, sources, shares)

    def mirrored(self) -> tuple[np.ndarray, np.ndarray]:
        """A region's features in the mirror are `features[order] * signs`."""
        count, (rows, columns) = len(self.mirror), np.triu_indices(self.side)
        source = np.add.outer(count * np.arange(3), self.mirror).ravel()
        signs = np.repeat([1, -1, 1], count)
        places = np.empty((self.side, self.side), int)
        places[rows, columns] = places[columns, rows] = range(self.entries)
        return places[source[rows], source[columns]], signs[rows] * signs[columns]


@functools.cache
def gaussian_pooling(length: int, cells: int, blur: float) -> np.ndarray:
    """The (cells, length) matrix of weighted means, with a deviation of `blur` cells."""
    offsets = (np.arange(length) + 0.5) * cells / length - (np.arange(cells)[:, None] + 0.5)
    weights = np.exp(-0.5 * (offsets / blur) ** 2) * (abs(offsets) < 6 * blur)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _smooth_and_slope(length: int, blur: float) -> np.ndarray:
    """A Gaussian and its derivative at each place, of unit norm and with mirrored borders."""
    places = (np.arange(_PLACES)[:, None] + 0.5) / _PLACES
    offsets = ((np.arange(-length, 2 * length) + 0.5) / length - places) / blur
    taps = np.exp(-0.5 * offsets**2) * np.stack([np.ones_like(offsets), offsets])
    taps /= np.linalg.norm(taps, axis=2, keepdims=True)
    before, inside, after = np.split(taps, 3, axis=2)
    return (inside + (before + after)[..., ::-1]).astype(np.float32)


def _as_banded(matrix: np.ndarray) -> Banded:
    """Without the taps that float32 would lose."""
    taps = np.where(abs(matrix) > 1e-7, matrix, 0).astype(float)
    return banded(np.zeros(len(taps), np.int64), taps, ROWS)


def working_memory(side: int) -> int:
    """The float32 values that `second_moments` needs for maps of this side."""
    places = _PLACES**2 * (_PATTERN + 1) + 3 * _PLACES * _WEIGHTED
    return (side + 2 * _PLACES) * side * SLOTS + places + _PRODUCTS * (_WEIGHTED + POOLINGS * SLOTS)


@routine
def second_moments(maps: Pointer, tables: PatternTables, memory: Pointer, out: Pointer) -> None:
    """`out`, (POOLINGS, entries): upper triangles of the second moments of patterns.

    `maps` is (SLOTS, side, side), with zeros in the unused slots.
    """
    side, line = tables.side, tables.side * SLOTS
    stack, level = memory, pointer_to(memory, side * line)
    rising, patterns = pointer_to(level, _PLACES * line), pointer_to(level, 2 * _PLACES * line)
    transpose((maps, side * side), SLOTS, side * side, (stack, SLOTS))
    steps = line, SLOTS
    _filter(tables.smooth, stack, steps, side, level, steps)
    _filter(tables.slope, stack, steps, side, rising, steps)
    steps, count = (SLOTS, line), _PLACES
    to = _PATTERN, _PLACES * _PATTERN
    _filter(tables.smooth, level, steps, count, patterns, to)
    _filter(tables.slope, level, steps, count, pointer_to(patterns, SLOTS), to)
    _filter(tables.smooth, rising, steps, count, pointer_to(patterns, 2 * SLOTS), to)
    rest = pointer_to(patterns, _PLACES**2 * _PATTERN)
    _divide_by_contrast(patterns, rest)
    pooled = pointer_to(rest, _PLACES**2)
    _pool_products(patterns, tables, pointer_to(pooled, POOLINGS * _PRODUCTS * SLOTS), pooled)

    count = 3 * tables.maps
    for pooling in range(POOLINGS - 1):
        for a in range(3):
            for i in range(tables.maps):
                for b in range(a, 3):
                    row = pointer_to(
                        pooled, (pooling * _PRODUCTS + _pair(a, b) * SLOTS + i) * SLOTS
                    )
                    for j in range(i if a == b else 0, tables.maps):
                        out[0], out = row[j], pointer_to(out, 1)
    _average_turns(pointer_to(out, -(count * (count + 1) // 2)), tables, memory, out)


@routine
def _pair(a: int, b: int) -> int:
    """The place of two thirds of a pattern, `a <= b`, among the six such pairs."""
    return a * (5 - a) // 2 + b


@routine
def _filter(
    matrix: Banded,
    source: Pointer,
    steps: tuple[int, int],
    count: int,
    out: Pointer,
    to: tuple[int, int],
) -> None:
    """`out[row, n] = matrix[row] @ source[:, n]` for an even `count` of n, each with SLOTS values.

    `steps` and `to` are the strides of those two axes in `source` and in `out`.
    """
    weights, spans = matrix
    for block in range(len(spans)):
        first, left = spans[block, 0], (weights, block * weights.shape[1] * ROWS, ROWS)
        for n in range(0, count, _AT_ONCE):
            at, place = first * steps[0] + n * steps[1], block * ROWS * to[0] + n * to[1]
            right, target = (source, at, steps[0]), (out, place, to[0])
            if _AT_ONCE == 1:
                multiply_block(ROWS, SLOTS, spans[block, 1] - first, left, right, target, False)
            else:
                rights = (source, at, steps[0], at + steps[1], steps[0])
                targets = (out, place, to[0], place + to[1], to[0])
                multiply_block(ROWS, SLOTS, spans[block, 1] - first, left, rights, targets, False)


@routine
def _divide_by_contrast(patterns: Pointer, contrast: Pointer) -> None:
    """Bring `patterns`, (place, 3, SLOTS), to nearly unit length, unless much fainter than most."""
    mean = 0.0
    for place in range(_PLACES**2):
        squares = splat(np.float32(0), SLOTS)
        for at in range(place * _PATTERN, (place + 1) * _PATTERN, SLOTS):
            squares = fma(load(patterns, at, SLOTS), load(patterns, at, SLOTS), squares)
        contrast[place] = math.sqrt(total(squares))
        mean += contrast[place] / _PLACES**2
    for place in range(_PLACES**2):
        gain = splat(np.float32(1 / (contrast[place] + CONTRAST_FLOOR * mean + 1e-6)), _PATTERN)
        store(patterns, place * _PATTERN, gain * load(patterns, place * _PATTERN, _PATTERN))


@routine
def _pool_products(patterns: Pointer, tables: PatternTables, memory: Pointer, out: Pointer) -> None:
    """`out`, (region or whole, pair of thirds, slot, slot): weighted sums of outer products.

    A region's weights are a row's times a column's, so each row of places is summed only once for
    each column of regions.
    """
    weights, weighted, products = (
        tables.weights,
        memory,
        pointer_to(memory, 3 * _PLACES * _WEIGHTED),
    )
    for at in range((POOLINGS - 1) * _PRODUCTS * SLOTS):
        out[at] = 0
    for y in range(_PLACES):
        row = pointer_to(patterns, y * _PLACES * _PATTERN)
        for b in range(3):
            for x in range(_PLACES):
                third = load(row, x * _PATTERN + b * SLOTS, SLOTS)
                for column in range(REGIONS + 1):
                    at = x * _WEIGHTED + column * SLOTS
                    store(weighted, at, third * splat(weights[column, x], SLOTS))
            for a in range(b + 1):
                for i in range(0, tables.maps, 3):
                    for at in range(0, _WEIGHTED, 2 * WIDTH):
                        right = (weighted, at, _WEIGHTED, at + WIDTH, _WEIGHTED)
                        to = i * _WEIGHTED + at
                        target = (products, to, _WEIGHTED, to + WIDTH, _WEIGHTED)
                        multiply_block(
                            3, WIDTH, _PLACES, (row, a * SLOTS + i, _PATTERN), right, target, False
                        )
                for pooling in range(POOLINGS - 1):
                    down, column = divmod(pooling, REGIONS)
                    source = pointer_to(products, (REGIONS if down == REGIONS else column) * SLOTS)
                    sums = pointer_to(out, (pooling * _PRODUCTS + _pair(a, b) * SLOTS) * SLOTS)
                    weight = splat(weights[down, y], SLOTS)
                    for i in range(tables.maps):
                        some = load(source, i * _WEIGHTED, SLOTS)
                        store(sums, i * SLOTS, fma(weight, some, load(sums, i * SLOTS, SLOTS)))


@routine
def _average_turns(whole: Pointer, tables: PatternTables, memory: Pointer, out: Pointer) -> None:
    """The upper triangle `out`: the mean of the upper triangle `whole` over all turns."""
    count, sources, shares = 3 * tables.maps, tables.sources, tables.shares
    before, after = memory, pointer_to(memory, count * count)
    for i in range(count):
        for j in range(i, count):
            before[i * count + j] = before[j * count + i] = whole[0] / np.float32(_STEPS)
            whole = pointer_to(whole, 1)
    for turn in range(len(_TURNS)):
        start = after if turn == len(_TURNS) - 1 else before  # The last two make one factor.
        for i in range(count):
            one = pointer_to(before, sources[turn, i, 0] * count)
            two = pointer_to(before, sources[turn, i, 1] * count)
            for j in range(np.uint64(i), np.uint64(count)):
                p, q = sources[turn, j, 0], sources[turn, j, 1]
                value = shares[turn, j, 0] * (
                    shares[turn, i, 0] * one[p] + shares[turn, i, 1] * two[p]
                )
                value += shares[turn, j, 1] * (
                    shares[turn, i, 0] * one[q] + shares[turn, i, 1] * two[q]
                )
                at, mirrored = i * count + np.int64(j), np.int64(j) * count + i
                after[at] = after[mirrored] = start[at] + value
        if turn != len(_TURNS) - 2:
            before, after = after, before
    for i in range(count):
        for j in range(i, count):
            out[0], out = before[i * count + j], pointer_to(out, 1)
