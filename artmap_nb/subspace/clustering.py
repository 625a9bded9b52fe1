"""k-means, and the routing of rows to its centres.

It draws the same random numbers as scikit-learn's `KMeans(n_init=1)`, and so finds its clusters
but for rounding. It copies no table, and its result does not depend on the threads.
"""

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import padded
from artmap_nb.subspace.rows import add_rows, as_rows, steps
from artmap_nb.subspace.tiles import tile_sums
from artmap_nb.tiles import store_rows
from artmap_nb.validation import not_finite

_ITERATIONS = 300
_TOLERANCE = 1e-4  # Of the columns' mean variance: a smaller squared shift ends the iteration.
_WIDE, _SEEDING_ROWS = 500, 200  # A wider table is seeded from a sample of 200 rows a cluster.


def k_means(
    rows: np.ndarray, count: int, seed: int, name: str, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` centres, none unused, and each row's nearest, by Lloyd's iteration."""
    sample = rows
    if rows.shape[1] > _WIDE and len(rows) > (size := _SEEDING_ROWS * count):
        sample = rows[np.random.default_rng(seed).choice(len(rows), size, replace=False)]
    try:
        centres, nearest, squares = _first_centres(sample, min(count, len(rows)), seed, n_jobs)
    except FloatingPointError:
        raise not_finite(rows, name) from None
    sums, clusters = np.zeros(centres.shape), np.full(len(rows), -1)
    if sample is not rows:
        nearest, squares = route_all(rows, centres, name, n_jobs)
    for _ in range(_ITERATIONS):
        if not len(moved := np.flatnonzero(nearest != clusters)):
            break
        for cluster, cluster_sum in enumerate(sums):
            add_rows(rows, moved[nearest[moved] == cluster], 1.0, cluster_sum)
            add_rows(rows, moved[clusters[moved] == cluster], -1.0, cluster_sum)
        sizes = np.bincount(clusters := nearest, minlength=len(centres))
        before, centres = centres, (sums / np.maximum(sizes, 1)[:, None]).astype(rows.dtype)
        if not sizes.all():  # An emptied cluster starts again from the row that fits worst.
            centres[sizes == 0] = rows[np.argsort(-squares)[: (sizes == 0).sum()]]
        nearest, squares = route_all(rows, centres, name, n_jobs)
        if np.vdot(shift := centres - before, shift) <= _TOLERANCE * squares.mean() / rows.shape[1]:
            break
    used, clusters = np.unique(nearest, return_inverse=True)
    return centres[used], clusters


def _first_centres(
    rows: np.ndarray, count: int, seed: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centres by greedy k-means++ (Arthur and Vassilvitskii 2007), and `route_all`'s answer.

    It stops early when every row is a centre.
    """

    def squares_to(picks: list[int] | np.ndarray) -> np.ndarray:
        points = rows[picks]
        parts = thread_map(lambda at: _squared_distances(rows[at], points), steps(rows), n_jobs)
        if not np.isfinite(squares := np.concatenate(parts, dtype=np.float64)).all():
            raise FloatingPointError
        return squares

    generator = np.random.RandomState(seed)
    chosen = [int(generator.random_sample() * len(rows))]
    nearest, least = np.zeros(len(rows), np.int64), squares_to(chosen)[:, 0]
    while len(chosen) < count and least.any():
        shares = np.cumsum(least)
        trials = shares.searchsorted(generator.random_sample(2 + int(np.log(count))) * shares[-1])
        outcomes = np.minimum(least[:, None], squares_to(trials))
        best = outcomes.sum(axis=0).argmin()
        nearest[outcomes[:, best] < least] = len(chosen)
        least = outcomes[:, best]
        chosen.append(trials[best])
    return rows[chosen], nearest, least


def route_all(
    view: np.ndarray, centres: np.ndarray, name: str, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre, and its squared distance from it."""
    runs = steps(view, row_work=centres.size)
    parts = thread_map(lambda at: route(view, at, centres, name), runs, n_jobs)
    clusters, squares = map(np.concatenate, zip(*parts, strict=True))
    return clusters, squares


def route(
    view: np.ndarray, at: slice, centres: np.ndarray, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """`route_all`, for one run of rows."""
    squares = _squared_distances(as_rows(view[at], centres.dtype), centres)
    least = squares.min(axis=1).astype(np.float64)
    if not least.max() < np.inf:
        raise not_finite(view, name)
    return squares.argmin(axis=1), least


def _squared_distances(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(rows, points). Both tables have the same columns."""
    out = np.empty((len(rows), padded(len(points), 4)), rows.dtype)
    _fill_distances(rows, points, out)
    return out[:, : len(points)]


@kernel
def _fill_distances(rows: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    for row in range(0, len(rows), 2):
        pair = (row, min(row + 1, len(rows) - 1))
        for first in range(0, len(points), 4):
            store_rows(
                out, pair, first, tile_sums(rows, pair, None, points, first, (0, rows.shape[1]))
            )
