"""The matcher's compressed memory in the form that kernels read, and the splitting of queries."""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.threads import thread_map
from artmap_nb.subspace import nearest
from artmap_nb.subspace.clustering import route
from artmap_nb.subspace.projection import project_rows
from artmap_nb.subspace.rows import as_rows, steps
from artmap_nb.validation import as_kernel_input, not_finite


class Matches(NamedTuple):
    """What `NearestSubspaceMatcher.match` finds for each query.

    Attributes
    ----------
    labels : ndarray or None
        (queries,): the nearest exemplar's. None if fitted without labels.
    clusters : ndarray
        (queries,): the cluster that each query went to.
    exemplars : ndarray
        (queries, k): rows in order of learning, nearest first; −1 for none.
    distances : ndarray
        (queries, k): between codes; infinite for none.
    """

    labels: np.ndarray | None
    clusters: np.ndarray
    exemplars: np.ndarray
    distances: np.ndarray


class Memory(NamedTuple):
    """Subspaces and codes. Without centres, a query goes to the subspace of least residual."""

    centres: np.ndarray | None
    means: np.ndarray
    components: np.ndarray
    mixing: np.ndarray
    tiles: tuple[np.ndarray, np.ndarray, np.ndarray]


def encode(
    X: np.ndarray, at: slice, clusters: np.ndarray, means: np.ndarray, components: np.ndarray
) -> np.ndarray:
    """The codes of a run of rows, each in the subspace of its cluster."""
    codes = np.empty((len(clusters), components.shape[1]), means.dtype)
    if not _encode(as_rows(X[at], means.dtype), clusters, means, components, codes):
        raise not_finite(X)
    return codes


@kernel
def _encode(
    rows: np.ndarray,
    clusters: np.ndarray,
    means: np.ndarray,
    components: np.ndarray,
    codes: np.ndarray,
) -> bool:
    """Project one cluster's rows at a time, so that its components stay in the cache.

    rows: (rows, columns). clusters: (rows,). means: (clusters, columns).
    components: (clusters, axes, columns). codes: (rows, axes). Were the codes finite?
    """
    members, ones, finite = np.empty(len(rows), np.int64), np.ones(codes.shape[1]), True
    for cluster in range(len(means)):
        count = 0
        for row in range(len(rows)):
            members[count] = row
            count += clusters[row] == cluster
        if count:
            axes = components[cluster]
            finite &= project_rows(rows, members[:count], means[cluster], axes, ones, codes)
    return finite


def _least_residual(memory: Memory, X: np.ndarray, rows: slice) -> np.ndarray:
    part = as_kernel_input(X[rows], memory.means.dtype)
    residuals = np.empty((len(memory.means), len(part)), part.dtype)
    codes = np.empty((len(part), memory.components.shape[1]), part.dtype)
    first = np.zeros(len(part), np.int64)
    for at, out in enumerate(residuals):
        _encode(part, first, memory.means[at:][:1], memory.components[at:][:1], codes)
        nearest.residuals(part, codes, memory.means[at], memory.mixing[at], out)
    if not np.isfinite(residuals).all():
        raise not_finite(X)
    return residuals.argmin(axis=0)


def look_up(
    memory: Memory, X: np.ndarray, routing: np.ndarray, k: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each query's cluster, and its k nearest exemplars there with their distances."""
    clusters = np.empty(len(X), np.int64)
    exemplars = np.empty((len(X), k), np.int64)
    distances = np.empty((len(X), k), memory.means.dtype)

    def answer(rows: slice) -> None:
        if memory.centres is None:
            found = _least_residual(memory, X, rows)
        else:
            found, _ = route(routing, rows, memory.centres, "X" if routing is X else "routing")
        clusters[rows] = found
        codes = encode(X, rows, found, memory.means, memory.components)
        nearest.nearest(codes, found, memory.tiles, exemplars[rows], distances[rows])

    search_work = memory.tiles[0].size // len(memory.means) + 2000 * k
    if memory.centres is None:
        routing_work = 2 * memory.components.size
    else:
        routing_work = memory.centres.size + memory.components[0].size
    thread_map(answer, steps(X, routing, row_work=search_work + routing_work), n_jobs)
    if exemplars[:, 0].min() < 0:
        raise not_finite(X)
    return clusters, exemplars, distances
