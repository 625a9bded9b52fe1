"""The matcher's compressed memory in the form that kernels read, and the splitting of queries."""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.threads import thread_map
from artmap_nb.subspace import kernels
from artmap_nb.validation import as_kernel_input, not_finite

_STEP_VALUES = 2**19  # Of queries: they are read twice, and should stay in the cache between.
_STEP_ROWS = 1024
_STEP_WORK = 2**30  # Multiply-adds, or their like: a fraction of a second.


class Matches(NamedTuple):
    """What `NearestSubspaceMatcher.match` finds for each query."""

    labels: np.ndarray | None  # (queries,) of the nearest exemplar; None if fitted without labels.
    clusters: np.ndarray  # (queries,)
    exemplars: np.ndarray  # (queries, k) rows in order of learning, nearest first; −1 for none.
    distances: np.ndarray  # (queries, k) between codes; infinite for none.


class Memory(NamedTuple):
    """Subspaces and codes. Without centres, a query goes to the subspace of least residual."""

    centres: np.ndarray | None
    means: np.ndarray
    components: np.ndarray
    mixing: np.ndarray
    tiles: tuple[np.ndarray, np.ndarray, np.ndarray]


def steps(*views: np.ndarray, row_work: int = 1) -> list[slice]:
    """Runs of rows that are short enough for the cache and for Ctrl-C."""
    step = min(_STEP_ROWS, max(16, _STEP_VALUES // max(view.shape[1] for view in views)))
    step = max(1, min(step, _STEP_WORK // row_work))
    return [slice(start, start + step) for start in range(0, len(views[0]), step)]


def route(view: np.ndarray, rows: slice, centres: np.ndarray, name: str) -> np.ndarray:
    """The nearest centre to each of some rows."""
    part = as_kernel_input(view[rows], centres.dtype)
    clusters = np.empty(len(part), np.int64)
    if not kernels.route(part, centres, clusters):
        raise not_finite(view, name)
    return clusters


def project(
    X: np.ndarray, rows: slice, clusters: np.ndarray, means: np.ndarray, components: np.ndarray
) -> np.ndarray:
    """The codes of some rows, each in the subspace of its cluster."""
    codes = np.empty((len(clusters), components.shape[1]), means.dtype)
    part = as_kernel_input(X[rows], means.dtype)
    if not kernels.project(part, clusters, means, components, codes):
        raise not_finite(X)
    return codes


def _least_residual(memory: Memory, X: np.ndarray, rows: slice) -> np.ndarray:
    part = as_kernel_input(X[rows], memory.means.dtype)
    residuals = np.empty((len(memory.means), len(part)), part.dtype)
    codes = np.empty((len(part), memory.components.shape[1]), part.dtype)
    first = np.zeros(len(part), np.int64)
    for at, out in enumerate(residuals):
        kernels.project(part, first, memory.means[at:][:1], memory.components[at:][:1], codes)
        kernels.residuals(part, codes, memory.means[at], memory.mixing[at], out)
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
            found = route(routing, rows, memory.centres, "X" if routing is X else "routing")
        clusters[rows] = found
        codes = project(X, rows, found, memory.means, memory.components)
        kernels.nearest(codes, found, memory.tiles, exemplars[rows], distances[rows])

    search_work = memory.tiles[0].size // len(memory.means) + 2000 * k
    if memory.centres is None:
        routing_work = 2 * memory.components.size
    else:
        routing_work = memory.centres.size + memory.components[0].size
    thread_map(answer, steps(X, routing, row_work=search_work + routing_work), n_jobs)
    if exemplars[:, 0].min() < 0:
        raise not_finite(X)
    return clusters, exemplars, distances
