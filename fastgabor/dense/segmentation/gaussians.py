"""Classes as heavy-tailed Gaussians with full covariances: fitting them, and what samples cost.

Samples are float32 arrays of (feature, H, W), with one sample at each place.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import LANES, fma, load, padded, pointer_to, store
from fastgabor.numerics.banded import ROWS
from fastgabor.numerics.block import WIDTH, multiply_block
from fastgabor.numerics.lanes import constant

_SAMPLES_PER_TASK = 8192


class ClassMoments(NamedTuple):
    counts: np.ndarray  # (class,)
    means: np.ndarray  # (class, feature)
    scatters: np.ndarray  # (class, feature, feature), about the means.

    @property
    def pooled(self) -> np.ndarray:
        """The covariance within classes."""
        return self.scatters.sum(axis=0) / self.counts.sum()


def moments_of(
    images: Sequence[np.ndarray], labels: Sequence[np.ndarray], weights: Sequence[np.ndarray]
) -> ClassMoments:
    """The moments of each class, from each image's samples with their labels and weights."""
    flat = [samples.reshape(len(samples), -1) for samples in images]
    values = flat[0] if len(flat) == 1 else np.hstack(flat)
    label, weight = np.concatenate(labels, axis=None), np.concatenate(weights, axis=None)
    counts = np.bincount(label, weight)
    order = np.argsort(label.astype(np.min_scalar_type(len(counts))), kind="stable")
    sizes, roots = np.bincount(label).tolist(), np.sqrt(weight[order])
    # With the weights' roots as its first row, one product gives a class's sums and its scatter.
    rows = np.empty((1 + len(values), len(order)), np.float32)
    values.take(order, axis=1, out=rows[1:], mode="wrap")  # This mode needs no buffer.
    rows[0] = roots
    rows[1:] *= roots
    parts = (rows[:, end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True))
    sums = np.array([part @ part.T for part in parts])
    means = sums[:, 0, 1:] / np.maximum(sums[:, :1, 0], 1e-9)
    scatters = sums[:, 1:, 1:] - means[:, :, None] * sums[:, :1, 1:]
    return ClassMoments(counts, means.astype(float), scatters)


def fit_gaussians(moments: ClassMoments, prior: float, ridge: float) -> np.ndarray:
    """(class, feature, 1 + feature): `[-W @ mean, W]`, where the triangular W whitens a class.

    Each class also gets `prior` samples of the pooled covariance, and `ridge` on its diagonal.
    """
    counts, means, scatters = moments
    covariances = (scatters + prior * moments.pooled) / (counts + prior)[:, None, None]
    # The second term keeps a covariance positive definite despite the rounding of its sums.
    floors = ridge + 1e-5 * ((means**2).max(axis=1) + covariances.max(axis=(1, 2)))
    covariances += floors[:, None, None] * np.eye(means.shape[1])
    whitening = np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))
    return np.concatenate([-whitening @ means[:, :, None], whitening], axis=2, dtype=np.float32)


def costs(samples: np.ndarray, gaussians: np.ndarray, tails: float, threads: int) -> np.ndarray:
    """(class, H, W): negative log-likelihoods under Student's t with `tails` degrees of freedom."""
    classes, features, size = gaussians.shape
    weights = np.zeros((classes, size, padded(features, ROWS)), np.float32)
    weights[:, :, :features] = gaussians.transpose(0, 2, 1)
    values, out = samples.reshape(features, -1), np.empty((classes, samples[0].size), np.float32)

    def run(start: int) -> None:
        span = start, min(start + _SAMPLES_PER_TASK, out.shape[1])
        _squared_distances(values, span, weights, np.ones((ROWS + size, WIDTH), "f4"), out)

    thread_map(run, range(0, out.shape[1], _SAMPLES_PER_TASK), threads)
    np.log(np.add(out, tails, out=out), out=out)
    out *= (tails + features) / 2
    out -= np.log(gaussians.diagonal(1, 1, 2)).sum(axis=1, keepdims=True)
    return out.reshape(classes, *samples.shape[1:])


@kernel
def _squared_distances(
    values: np.ndarray,
    span: tuple[int, int],
    weights: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """A `span` of `out`, (class, sample). `weights` is (class, 1 + feature, whitened feature).

    NumPy takes over twice as long, since it cannot skip the zeros of a triangular matrix. `work`
    holds ROWS whitened features of WIDTH samples, then a row of ones, then the samples' features.
    """
    classes, size, outputs = weights.shape
    for start in range(span[0], span[1], WIDTH):
        count = min(WIDTH, span[1] - start)
        for feature in range(size - 1):
            source = pointer_to(values, feature * values.shape[1] + start)
            target = pointer_to(work, (ROWS + 1 + feature) * WIDTH)
            for at in range(count):
                target[at] = source[at]
        for label in range(classes):
            low = high = constant(0)
            for row in range(0, outputs, ROWS):
                left = weights, label * size * outputs + row, outputs
                right, depth = (work, ROWS * WIDTH, WIDTH), min(row + ROWS + 1, size)
                multiply_block(ROWS, WIDTH, depth, left, right, (work, 0, WIDTH), False)
                for at in range(0, ROWS * WIDTH, WIDTH):
                    a, b = load(work, at, LANES), load(work, at + LANES, LANES)
                    low, high = fma(a, a, low), fma(b, b, high)
            store(work, 0, low)
            store(work, LANES, high)
            source, target = pointer_to(work, 0), pointer_to(out, label * out.shape[1] + start)
            for at in range(count):
                target[at] = source[at]
