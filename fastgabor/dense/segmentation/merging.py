"""Merging regions, the cheapest pair first, until few enough are left.

A merge is cheap if the regions are small, if their means and covariances are alike, and if they
share much of a boundary. They need not touch, so one material may lie in several places.
"""

import math
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.vectors import LANES, fma, load, padded, store
from fastgabor.dense.segmentation.gaussians import moments_of
from fastgabor.numerics.lanes import constant

_PRIOR = 40.0  # Each region's covariance includes this many samples of the pooled one.
_RIDGE = 0.02  # It also includes this share of the pooled one, however large the region is.
_LEAST_PIVOT = 1e-4
_LARGE = 1500  # Beyond this many cells, a region's size and its neighbours count for less.
_TOUCH = 2.4  # How much a shared boundary lowers the logarithm of the cost.
_ONE_SIDE = 0.35  # A small region gains nothing by sharing more than this much of its perimeter.
_LEAST_CHANGE = 0.1
_FEW = 48  # Once this few regions are left, those that do not touch are compared too.


class _Regions(NamedTuple):
    areas: np.ndarray  # (region,); 0 once it has been merged away.
    counts: np.ndarray  # (region,): the same, weighted.
    means: np.ndarray  # (region, feature)
    scatters: np.ndarray  # float32 (region, feature, padded feature)
    pooled: np.ndarray  # float32 (feature, padded feature)
    nuisance: np.ndarray  # The same.
    contacts: np.ndarray  # (region, region): the boundaries' lengths.
    volumes: np.ndarray  # (region,): the log determinants of the covariances, halved.
    work: np.ndarray


def compacted(labels: np.ndarray) -> np.ndarray:
    """Labels from 0 with none unused."""
    return (np.cumsum(np.bincount(labels.ravel()) > 0, dtype=np.int32) - 1)[labels]


def merged(
    samples: np.ndarray, labels: np.ndarray, weights: np.ndarray, wanted: int, nuisance: np.ndarray
) -> np.ndarray:
    """Labels from 0 for at most `wanted` regions. Each cell counts with its weight.

    `nuisance` is the covariance of differences that mean little.
    """
    labels = compacted(labels)
    count, size = int(labels.max()) + 1, len(samples)
    if count <= wanted:
        return labels
    moments = moments_of([samples], [labels], [weights])
    matrices = np.zeros((count + 3, size, padded(size + 1, LANES)), np.float32)
    matrices[:count, :, :size] = moments.scatters
    matrices[count : count + 2, :, :size] = moments.pooled, nuisance + _RIDGE * moments.pooled
    areas, contacts = np.bincount(labels.ravel()).astype(float), _contacts(labels, count)
    scatters, (pooled, noise, work) = matrices[:count], matrices[count:]
    counts, volumes = moments.counts, np.zeros(count)
    regions = _Regions(
        areas, counts, moments.means, scatters, pooled, noise, contacts, volumes, work
    )
    owners, partners = np.arange(count, dtype=np.int32), np.zeros(count, np.int64)
    _merge(regions, wanted, max(_FEW, wanted + 16), np.empty_like(contacts), partners, owners)
    return compacted(owners[labels])


def _contacts(labels: np.ndarray, count: int) -> np.ndarray:
    """(region, region): how many sides of cells each two share."""
    out = np.zeros((count, count), np.float32)
    for a, b in (labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1]):
        np.add.at(out, (a[a != b], b[a != b]), np.float32(1))
    return out + out.T


@kernel
def _merge(
    regions: _Regions,
    wanted: int,
    few: int,
    costs: np.ndarray,
    partners: np.ndarray,
    owners: np.ndarray,
) -> None:
    """Find the region that each ends up in, `owners`. `partners` are each one's cheapest merge."""
    areas, count = regions.areas, len(regions.areas)
    kept = gone = count
    for left in range(count, wanted, -1):
        afresh = left in (count, few)
        for a in range(count):
            if not areas[a] or not (afresh or a == kept):
                continue
            # A region meets itself first, since the costs need its own volume.
            for back in range(a + 1 if afresh else count):
                b, cost = a - back + (count if back > a else 0), np.inf
                if b == a or (areas[b] and (left <= few or regions.contacts[a, b])):
                    volume, distance = _shared_gaussian(regions, a, b)
                    if b == a:
                        regions.volumes[a] = volume
                    else:
                        cost = _cost(regions, a, b, volume, distance)
                costs[a, b] = costs[b, a] = cost
        best = count
        for a in range(count):
            if not areas[a]:
                continue
            if afresh or a == kept or partners[a] == kept or partners[a] == gone:
                partners[a] = a
                for b in range(count):
                    if areas[b] and costs[a, b] < costs[a, partners[a]]:
                        partners[a] = b
            elif costs[kept, a] < costs[a, partners[a]]:
                partners[a] = kept
            if best == count or costs[a, partners[a]] < costs[best, partners[best]]:
                best = a
        kept, gone = best, partners[best]
        _join(regions, kept, gone)
        for region in range(count):
            owners[region] = kept if owners[region] == gone else owners[region]


@routine
def _cost(regions: _Regions, a: int, b: int, volume: float, distance: float) -> float:
    """The logarithm of a merge's cost, which grows with size and difference, less the contact."""
    counts = regions.counts
    size = counts[a] * counts[b] / (counts[a] + counts[b])
    change = (counts[a] + _PRIOR / 2) * (volume - regions.volumes[a])
    change += (counts[b] + _PRIOR / 2) * (volume - regions.volumes[b])
    areas = min(regions.areas[a], regions.areas[b]), max(regions.areas[a], regions.areas[b])
    touch = max(
        min(_touch(regions.contacts[a, b], areas[0]), _ONE_SIDE),
        _touch(regions.contacts[a, b], areas[1]),
    )
    unlike = (distance + 1e-3) ** 2 * (max(change, 0.0) / size + _LEAST_CHANGE)
    return math.log(size / (1 + size / _LARGE)) + math.log(unlike) / 3 - _TOUCH * touch


@routine
def _touch(contact: float, area: float) -> float:
    """A boundary's length, as a share of a compact region's perimeter."""
    return contact / (4 * math.sqrt(area) * (1 + area / _LARGE))


@routine
def _shared_gaussian(regions: _Regions, a: int, b: int) -> tuple[float, float]:
    """Half the log determinant of two regions' shared covariance, and their squared distance.

    It is Gaussian elimination, with the difference of the means as one more column.
    """
    (size, pitch), work = regions.pooled.shape, regions.work
    twice = 0.5 if a == b else 1.0
    count = (regions.counts[a] + regions.counts[b]) * twice + _PRIOR
    own, shared = constant(twice / count), constant(_PRIOR / count)
    for row in range(size):
        for at in range(row * pitch + row - row % LANES, (row + 1) * pitch, LANES):
            both = load(regions.scatters, a * size * pitch + at, LANES)
            both += load(regions.scatters, b * size * pitch + at, LANES)
            given = fma(load(regions.pooled, at, LANES), shared, load(regions.nuisance, at, LANES))
            store(work, at, fma(both, own, given))
        work[row, size] = regions.means[a, row] - regions.means[b, row]
    volume, product, distance = 0.0, 1.0, 0.0
    for step in range(size):
        pivot = max(float(work[step, step]), _LEAST_PIVOT)
        product, distance = product * pivot, distance + work[step, size] ** 2 / pivot
        if step % 16 == 15:
            volume, product = volume + math.log(product), 1.0
        scale = -1 / pivot
        for at in range((step + 1) // LANES * LANES, pitch, LANES):
            leading = load(work, step * pitch + at, LANES) * constant(scale)
            for row in range(step + 1, min(at + LANES, size)):
                place = row * pitch + at
                store(
                    work, place, fma(leading, constant(work[step, row]), load(work, place, LANES))
                )
    return (volume + math.log(product)) / 2, distance


@routine
def _join(regions: _Regions, kept: int, gone: int) -> None:
    counts, means = regions.counts, regions.means
    share = counts[gone] / (counts[kept] + counts[gone])
    for row in range(means.shape[1]):
        apart = (means[kept, row] - means[gone, row]) * counts[kept] * share
        for column in range(means.shape[1]):
            between = apart * (means[kept, column] - means[gone, column])
            regions.scatters[kept, row, column] += regions.scatters[gone, row, column] + between
    for row in range(means.shape[1]):
        means[kept, row] += share * (means[gone, row] - means[kept, row])
    for other in range(len(counts)):
        regions.contacts[kept, other] += regions.contacts[gone, other]
        regions.contacts[other, kept] = regions.contacts[kept, other]
    counts[kept] += counts[gone]
    regions.areas[kept] += regions.areas[gone]
    regions.areas[gone] = 0
