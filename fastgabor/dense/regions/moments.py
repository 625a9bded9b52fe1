"""Means and variances of maps by label: in each block of an image, and then for all of it.

Maps go on a vector's lanes, so the time hardly depends on the regions' sizes and shapes.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import (
    LANES,
    aligned_empty,
    converted,
    fma,
    load,
    padded,
    prefetch,
    splat,
    store,
    transpose_tile,
)
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.lanes import square_root
from fastgabor.numerics.pointers import address_of, pointer_at
from fastgabor.numerics.scratch import Scratch

_sums = Scratch()


class RegionMoments(NamedTuple):
    labels: np.ndarray
    areas: np.ndarray
    values: np.ndarray  # float32 (region, group of maps, mean or deviation, map)


def moments_by_label(maps: np.ndarray, count: int, labels: np.ndarray) -> RegionMoments:
    """Of the flat (count, pixel) `maps`, which are read up to multiples of LANES in both."""
    numbers, found, areas = _renumber(labels)
    values = aligned_empty((len(found), -(-count // LANES), 2, LANES))
    size = 2 * WIDTH * (len(found) + 1)
    _measure(maps, numbers, areas, _sums(size)[:size].view(np.float64), values)
    return RegionMoments(found, areas, values)


def combine(parts: Sequence[RegionMoments], count: int, dtype: Any) -> tuple[np.ndarray, ...]:
    """The rising labels, their areas, and (map × (mean, deviation), region)."""
    if not parts:
        return np.empty(0, dtype), np.empty(0), np.empty((2 * count, 0), np.float32)
    labels = np.concatenate([part.labels for part in parts]).astype(dtype)
    order = np.argsort(labels)
    labels, areas = labels[order], np.concatenate([part.areas for part in parts])[order]
    addresses = np.concatenate([_addresses(part.values) for part in parts])[order]
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1], True])
    columns = aligned_empty((padded(count, LANES), 2, padded(len(starts) - 1, LANES)))
    _combine(addresses, areas, starts, columns)
    columns = columns.reshape(-1, columns.shape[-1])[: 2 * count, : len(starts) - 1]
    return labels[starts[:-1]], np.add.reduceat(areas, starts[:-1]), columns


@kernel
def _addresses(values: np.ndarray) -> np.ndarray:
    """Of each region's values."""
    return address_of(values) + np.arange(len(values)) * values.strides[0]


@kernel
def _renumber(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A number from 1 for each pixel's label, or 0; and each number's label and pixels."""
    runs = 1
    for at in range(1, len(labels)):
        runs += labels[at] != labels[at - 1]
    bits = int(math.log2(runs)) + 2
    slots, numbers = np.zeros(1 << bits, np.uint32), np.empty(len(labels), np.int32)
    found, areas = np.zeros(runs + 1, np.int64), np.zeros(runs + 1, np.int64)
    count, shift, last = 0, np.uint64(64 - bits), np.uint64(len(slots) - 1)
    for at in range(len(labels)):  # No branch follows the runs, whose ends cannot be foreseen.
        label = labels[at]
        slot = np.uint64(label * 0x61C8864680B583EB) >> shift  # Fibonacci hashing.
        while found[slots[slot]] != label:
            if slots[slot]:
                slot = (slot + np.uint64(1)) & last
            else:
                count += 1
                slots[slot], found[count] = count, label
        numbers[at] = slots[slot]
        areas[slots[slot]] += 1
    return numbers, found[1 : count + 1].copy(), areas[1 : count + 1].copy()


@kernel
def _measure(
    maps: np.ndarray, numbers: np.ndarray, areas: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    """`RegionMoments.values` for `_renumber`'s results. `sums` is working memory."""
    pixels, groups, zero = len(numbers), out.shape[1], splat(0.0, LANES)
    tile = np.empty(LANES * LANES, np.float32)
    for group in range(groups):
        for at in range(0, len(sums), LANES):
            store(sums, at, zero)
        first, second, current = zero, zero, numbers[0]
        for start in range(0, pixels, LANES):
            transpose_tile(maps, group * LANES * pixels + start, pixels, tile, 0, LANES)
            for lane in range(min(LANES, pixels - start)):
                if numbers[start + lane] != current:
                    store(sums, current * WIDTH, first)
                    store(sums, current * WIDTH + LANES, second)
                    current = numbers[start + lane]
                    first = load(sums, current * WIDTH, LANES)
                    second = load(sums, current * WIDTH + LANES, LANES)
                values = converted(load(tile, lane * LANES, LANES), 0.0)
                first, second = first + values, fma(values, values, second)
        store(sums, current * WIDTH, first)
        store(sums, current * WIDTH + LANES, second)
        for region in range(len(out)):
            share, at = splat(1 / areas[region], LANES), (region * groups + group) * WIDTH
            mean = load(sums, (region + 1) * WIDTH, LANES) * share
            variance = load(sums, (region + 1) * WIDTH + LANES, LANES) * share - mean * mean
            store(out, at, converted(mean, np.float32(0)))
            store(out, at + LANES, converted(square_root(max(variance, zero)), np.float32(0)))


@kernel
def _combine(addresses: np.ndarray, areas: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """The padded `out`, (map, mean or deviation, region), from the parts from each of `starts`."""
    regions, zero = len(starts) - 1, splat(0.0, LANES)
    groups, pitch, tile = len(out) // LANES, out.shape[2], np.empty(LANES * WIDTH, np.float32)
    for left in range(0, regions, LANES):
        for part in range(starts[min(left + LANES, regions)], starts[min(left + WIDTH, regions)]):
            for at in range(0, groups * WIDTH, LANES):  # Labels come in any order.
                prefetch(pointer_at(addresses[part], np.float32), at)
        for group in range(groups):
            for region in range(left, min(left + LANES, regions)):
                own, at = pointer_at(addresses[starts[region]], np.float32), (region - left) * WIDTH
                store(tile, at, load(own, group * WIDTH, WIDTH))
                if starts[region + 1] == starts[region] + 1:
                    continue
                first, second, area = zero, zero, 0.0
                for part in range(starts[region], starts[region + 1]):
                    own, weight = (
                        pointer_at(addresses[part], np.float32),
                        splat(1.0 * areas[part], LANES),
                    )
                    mean = converted(load(own, group * WIDTH, LANES), 0.0)
                    deviation = converted(load(own, group * WIDTH + LANES, LANES), 0.0)
                    first, area = fma(mean, weight, first), area + areas[part]
                    second = fma(fma(mean, mean, deviation * deviation), weight, second)
                mean = first / splat(area, LANES)
                variance = max(second / splat(area, LANES) - mean * mean, zero)
                store(tile, at, converted(mean, np.float32(0)))
                store(tile, at + LANES, converted(square_root(variance), np.float32(0)))
            for statistic in range(2):
                corner = (2 * group * LANES + statistic) * pitch + left
                transpose_tile(tile, statistic * LANES, WIDTH, out, corner, 2 * pitch)
