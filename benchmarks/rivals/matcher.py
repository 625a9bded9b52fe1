"""The nearest-subspace matcher against the same pipeline built from scikit-learn."""

import functools

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from artmap_nb import NearestSubspaceMatcher
from benchmarks.rivals.contest import Contest, Race

CLUSTERS, COMPONENTS = 6, 20


def exemplars(rows: int, columns: int = 4096) -> np.ndarray:
    """float32 rows near six subspaces of 40 dimensions, so far apart that k-means finds them."""
    rng = np.random.default_rng(0)
    X = 0.1 * rng.standard_normal((rows, columns), np.float32)
    groups = rng.integers(CLUSTERS, size=rows)
    for group in range(CLUSTERS):
        basis = rng.standard_normal((41, columns), np.float32)
        codes = 0.3 * rng.standard_normal(((groups == group).sum(), 40)) * 0.9 ** np.arange(40)
        X[groups == group] += 4 * basis[0] + codes.astype(np.float32) @ basis[1:]
    return X


class Pipeline:
    """k-means, then a PCA and a brute-force search, the fastest at this size, in each cluster."""

    def __init__(self, X: np.ndarray) -> None:
        self.router = KMeans(CLUSTERS, n_init=1, random_state=0).fit(X)
        self.experts = []
        for cluster in range(CLUSTERS):
            members = np.flatnonzero(self.router.labels_ == cluster)
            pca = PCA(min(COMPONENTS, len(members) - 1), random_state=0, copy=False)
            search = NearestNeighbors(n_neighbors=1, algorithm="brute")
            self.experts.append((members, pca, search.fit(pca.fit_transform(X[members]))))

    def predict(self, X: np.ndarray) -> np.ndarray:
        clusters, found = self.router.predict(X), np.empty(len(X), int)
        for cluster in np.unique(clusters):
            members, pca, search = self.experts[cluster]
            codes = pca.transform(X[clusters == cluster])
            found[clusters == cluster] = members[search.kneighbors(codes, 1, False)[:, 0]]
        return found


def _matcher() -> NearestSubspaceMatcher:
    return NearestSubspaceMatcher(n_clusters=CLUSTERS, n_components=COMPONENTS, n_jobs=1)


def _mostly_equal(ours: np.ndarray, theirs: np.ndarray) -> None:
    assert np.mean(ours == theirs) >= 0.98  # Both sides' randomised SVDs are approximate.


@functools.cache
def _fitted() -> tuple[NearestSubspaceMatcher, Pipeline, np.ndarray]:
    X = exemplars(11_000)
    return _matcher().fit(X[:10_000]), Pipeline(X[:10_000]), X[10_000:].copy()


def _query(rows: int) -> Race:
    ours, theirs, queries = _fitted()
    queries = queries[:rows]
    return Race(lambda: ours.predict(queries), lambda: theirs.predict(queries), _mostly_equal)


def _fit(rows: int, columns: int) -> Race:
    X, queries = np.split(exemplars(rows + 100, columns), [rows])
    return Race(
        lambda: _matcher().fit(X),
        lambda: Pipeline(X),
        lambda ours, theirs: _mostly_equal(ours.predict(queries), theirs.predict(queries)),
    )


CONTESTS = [
    Contest(f"matcher, {work}", "scikit-learn's KMeans, PCA and NearestNeighbors", race)
    for work, race in {
        "10,000 exemplars of 4,096 values, 1,000 queries": functools.partial(_query, 1000),
        "10,000 exemplars of 4,096 values, one query": functools.partial(_query, 1),
        "fit 10,000 exemplars of 4,096 values": functools.partial(_fit, 10_000, 4096),
        "fit 200 exemplars of 4,096 values": functools.partial(_fit, 200, 4096),
    }.items()
]
