"""Classes as heavy-tailed Gaussians with full covariances: fitting them, and what samples cost.

Samples are the rows of a float32 array: a 1, the features, then zeros up to a multiple of LANES.
Their number is padded to a multiple of WIDTH. So one product gives counts, sums and scatter alike.
"""

import math
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import LANES, aligned_empty, fma, load, padded, pointer_to, store
from fastgabor.dense.maps.logarithm import logarithm
from fastgabor.numerics.banded import ROWS, transpose
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.lanes import constant

_AT_ONCE = 64  # Samples that are summed in float32.
_SHARED_SAMPLES = 4096


class Samples(NamedTuple):
    """A row for each place in a grid."""

    rows: np.ndarray
    features: int
    shape: tuple[int, int]


class Moments(NamedTuple):
    counts: np.ndarray  # (class,)
    means: np.ndarray  # (class, feature)
    scatters: np.ndarray  # (class, feature, feature), about the means.

    @property
    def pooled(self) -> np.ndarray:
        """The covariance within classes."""
        return self.scatters.sum(axis=0) / self.counts.sum()


def new_samples(shape: tuple[int, int], features: int) -> Samples:
    """Rows of zeros."""
    rows = aligned_empty((padded(math.prod(shape)), padded(features + 1, LANES)))
    rows.fill(0)
    return Samples(rows, features, shape)


def samples_of(maps: np.ndarray) -> Samples:
    """From contiguous (feature, H, W)."""
    samples = new_samples(maps.shape[1:], len(maps))
    _gather(maps.reshape(len(maps), -1), samples.rows)
    return samples


def products(samples: Samples, labels: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """(class, 1 + feature, 1 + feature): sums of each row times itself. They add over images."""
    size = samples.features + 1
    return _products(samples.rows, size, labels.ravel(), weights.ravel(), classes)[:, :size, :size]


def moments_of(sums: np.ndarray) -> Moments:
    """From `products`."""
    counts = sums[:, 0, 0]
    means = sums[:, 0, 1:] / np.maximum(counts, 1e-9)[:, None]
    return Moments(counts, means, sums[:, 1:, 1:] - means[:, :, None] * sums[:, :1, 1:])


def fit_gaussians(moments: Moments, prior: float, ridge: float) -> np.ndarray:
    """(class, feature, 1 + feature): triangular matrices that whiten each class's samples.

    Each class also gets `prior` samples of the pooled covariance, and `ridge` on its diagonal.
    """
    counts, means, scatters = moments
    covariances = (scatters + prior * moments.pooled) / (counts + prior)[:, None, None]
    # Rounding in sums about a distant mean must not leave a covariance indefinite.
    floors = ridge + 1e-5 * (means * means).max(axis=1)
    return _whitening(covariances, means, floors)


def costs(samples: Samples, gaussians: np.ndarray, tails: float, threads: int) -> np.ndarray:
    """(class, H, W): negative log-likelihoods under Student's t with `tails` degrees of freedom."""
    classes, features, size = gaussians.shape
    weights = np.zeros((classes, size, padded(features, ROWS)), np.float32)
    weights[:, :, :features] = gaussians.transpose(0, 2, 1)
    offsets = -np.log(gaussians.diagonal(1, 1, 2)).sum(axis=1)
    out = np.empty((classes, *samples.shape), np.float32)

    def run(start: int) -> None:
        span = start, min(start + step, out[0].size)
        _costs(samples.rows, span, weights, offsets, tails, out.reshape(classes, -1))

    step = _SHARED_SAMPLES if threads > 1 else 16 * _SHARED_SAMPLES
    thread_map(run, range(0, out[0].size, step), threads)
    return out


def projected(samples: Samples, matrix: np.ndarray) -> np.ndarray:
    """`matrix`, (output, 1 + feature), times each sample, as (output, H, W)."""
    weights = np.zeros((matrix.shape[1], padded(len(matrix), ROWS)), np.float32)
    weights[:, : len(matrix)] = matrix.T
    out = np.empty((len(matrix), *samples.shape), np.float32)
    _project(samples.rows, weights, out.reshape(len(out), -1))
    return out


@kernel
def _gather(maps: np.ndarray, rows: np.ndarray) -> None:
    """From `maps`, (feature, sample), the samples' `rows`."""
    for start in range(0, maps.shape[1], _AT_ONCE):
        stop = min(start + _AT_ONCE, maps.shape[1])
        for sample in range(start, stop):
            rows[sample, 0] = 1
        for feature in range(len(maps)):
            for sample in range(start, stop):
                rows[sample, feature + 1] = maps[feature, sample]


@kernel
def _products(
    rows: np.ndarray, size: int, labels: np.ndarray, weights: np.ndarray, classes: int
) -> np.ndarray:
    """`products` for the first `size` columns of `rows`, padded. Label −1 counts for nothing."""
    pitch, ends = rows.shape[1], np.zeros(classes + 1, np.int64)
    for sample in range(len(labels)):
        if labels[sample] >= 0 and weights[sample] > 0:
            ends[labels[sample] + 1] += 1
    for label in range(classes):
        ends[label + 1] += ends[label]
    order = np.empty(ends[classes], np.int64)
    for sample in range(len(labels)):
        if labels[sample] >= 0 and weights[sample] > 0:
            order[ends[labels[sample]]] = sample
            ends[labels[sample]] += 1

    out, part = np.zeros((classes, pitch, pitch)), np.zeros((pitch, pitch), np.float32)
    some = np.empty((_AT_ONCE, pitch), np.float32)
    for label in range(classes):
        for start in range(ends[label - 1] if label else 0, ends[label], _AT_ONCE):
            count = min(_AT_ONCE, ends[label] - start)
            for at in range(count):
                sample = order[start + at]
                root = constant(math.sqrt(weights[sample]))
                for x in range(0, pitch, LANES):
                    store(some, at * pitch + x, load(rows, sample * pitch + x, LANES) * root)
            for y in range(0, size, ROWS):
                for x in range(0, y + ROWS, LANES):
                    target = part, y * pitch + x, pitch
                    multiply_block(
                        ROWS, LANES, count, (some, y, pitch), (some, x, pitch), target, False
                    )
            for y in range(size):
                sums, more = out[label, y], part[y]
                for x in range(y + 1):
                    sums[x] += more[x]
        for y in range(size):
            for x in range(y):
                out[label, x, y] = out[label, y, x]
    return out


@kernel
def _whitening(covariances: np.ndarray, means: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """`[-W @ mean, W]` for each class, where W is the inverse of the Cholesky factor."""
    classes, size = means.shape
    out, factor = np.zeros((classes, size, size + 1), np.float32), np.zeros((size, size))
    inverse = np.zeros((size, size))
    for label in range(classes):
        for row in range(size):
            for column in range(row + 1):
                value = covariances[label, row, column]
                for k in range(column):
                    value -= factor[row, k] * factor[column, k]
                if column < row:
                    factor[row, column] = value / factor[column, column]
                else:
                    factor[row, row] = math.sqrt(max(value, 0.0) + ridges[label])
            for column in range(row + 1):
                inverse[row, column] = column == row
            for k in range(row):
                for column in range(k + 1):
                    inverse[row, column] -= factor[row, k] * inverse[k, column]
            shift = 0.0
            for column in range(row + 1):
                inverse[row, column] /= factor[row, row]
                out[label, row, column + 1] = inverse[row, column]
                shift -= inverse[row, column] * means[label, column]
            out[label, row, 0] = shift
    return out


@kernel
def _costs(
    rows: np.ndarray,
    span: tuple[int, int],
    weights: np.ndarray,
    offsets: np.ndarray,
    tails: float,
    out: np.ndarray,
) -> None:
    """A `span` of `out`, (class, sample). `weights` is (class, 1 + feature, whitened feature)."""
    classes, size, outputs = weights.shape
    lying = np.empty((rows.shape[1], WIDTH), np.float32)
    white = np.empty(ROWS * WIDTH, np.float32)
    for start in range(span[0], span[1], WIDTH):
        source = pointer_to(rows, start * rows.shape[1]), rows.shape[1]
        transpose(source, WIDTH, size, (pointer_to(lying, 0), WIDTH))
        for label in range(classes):
            low = high = constant(tails)
            for row in range(0, outputs, ROWS):
                left, depth = (
                    (weights, label * size * outputs + row, outputs),
                    min(row + ROWS + 1, size),
                )
                multiply_block(
                    ROWS, WIDTH, depth, left, (lying, 0, WIDTH), (white, 0, WIDTH), False
                )
                for at in range(0, ROWS * WIDTH, WIDTH):
                    a, b = load(white, at, LANES), load(white, at + LANES, LANES)
                    low, high = fma(a, a, low), fma(b, b, high)
            power, offset = constant((tails + size - 1) / 2), constant(offsets[label])
            store(white, 0, fma(logarithm(low), power, offset))
            store(white, LANES, fma(logarithm(high), power, offset))
            target = out[label, start:]
            for at in range(min(WIDTH, span[1] - start)):
                target[at] = white[at]


@kernel
def _project(rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """`out`, (output, sample), is `(rows @ weights).T`."""
    size, outputs = weights.shape
    lying = np.empty((rows.shape[1], WIDTH), np.float32)
    values = np.empty((ROWS, WIDTH), np.float32)
    for start in range(0, out.shape[1], WIDTH):
        source = pointer_to(rows, start * rows.shape[1]), rows.shape[1]
        transpose(source, WIDTH, size, (pointer_to(lying, 0), WIDTH))
        for row in range(0, outputs, ROWS):
            left = weights, row, outputs
            multiply_block(ROWS, WIDTH, size, left, (lying, 0, WIDTH), (values, 0, WIDTH), False)
            for output in range(row, min(row + ROWS, len(out))):
                target, found = out[output, start:], values[output - row]
                for at in range(min(WIDTH, len(target))):
                    target[at] = found[at]
