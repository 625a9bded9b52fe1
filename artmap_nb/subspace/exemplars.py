"""The matcher's compressed memory in the form that kernels read, and the splitting of queries."""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.threads import thread_map
from artmap_nb.subspace import nearest
from artmap_nb.subspace.clustering import route
from artmap_nb.subspace.projection import project_rows
from artmap_nb.subspace.rows import as_rows, steps
from artmap_nb.validation import not_finite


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


class SearchIndex(NamedTuple):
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
    rows, ones = as_rows(X[at], means.dtype), np.ones(components.shape[1])
    for cluster in set(clusters.tolist()):  # One at a time, so that its axes stay in the cache.
        members = (clusters == cluster).nonzero()[0]
        if not project_rows(rows, members, means[cluster], components[cluster], ones, codes):
            raise not_finite(X)
    return codes


@np.errstate(over="ignore")
def _least_residual(index: SearchIndex, X: np.ndarray, rows: slice) -> np.ndarray:
    """For a run of rows, the cluster whose subspace reconstructs each one best."""
    residuals = np.empty((len(index.means), len(X[rows])))
    for cluster, (mean, mixing) in enumerate(zip(index.means, index.mixing, strict=True)):
        codes = encode(X, rows, np.full(len(X[rows]), cluster), index.means, index.components)
        # One product for each row, since BLAS's sums would depend on the size of the batch.
        gaps = (codes[:, None] @ mixing)[:, 0] + mean - X[rows]
        residuals[cluster] = np.square(gaps).sum(axis=1)
    if not np.isfinite(residuals).all():
        raise not_finite(X)
    return residuals.argmin(axis=0)


def look_up(
    index: SearchIndex, X: np.ndarray, routing: np.ndarray, k: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each query's cluster, and its k nearest exemplars there with their distances."""
    clusters = np.empty(len(X), np.int64)
    exemplars = np.empty((len(X), k), np.int64)
    distances = np.empty((len(X), k), index.means.dtype)

    def answer(rows: slice) -> None:
        if index.centres is None:
            found = _least_residual(index, X, rows)
        else:
            found, _ = route(routing, rows, index.centres, "X" if routing is X else "routing")
        clusters[rows] = found
        codes = encode(X, rows, found, index.means, index.components)
        space = np.empty(nearest.QUAD, codes.dtype)
        nearest.nearest(codes, found, index.tiles, exemplars[rows], distances[rows], space)

    search_work = index.tiles[0].size // len(index.means) + 2000 * k
    if index.centres is None:
        routing_work = 2 * index.components.size
    else:
        routing_work = index.centres.size + index.components[0].size
    thread_map(answer, steps(X, routing, row_work=search_work + routing_work), n_jobs)
    if exemplars[:, 0].min() < 0:
        raise not_finite(X)
    return clusters, exemplars, distances
