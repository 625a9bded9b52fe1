"""Clusters and their subspaces, from scikit-learn and LAPACK."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.decomposition import FactorAnalysis, FastICA

_EXACT = 500  # Up to this many rows or columns, principal axes are exact.
_BLOCKS = 4
_SEEDING_ROWS = 200  # For each cluster: the sample from which k-means++ picks the first centres.


class Subspace(NamedTuple):
    """code = (row − mean) @ components.T, and row ≈ mean + code @ mixing. Spare rows are 0."""

    mean: np.ndarray
    components: np.ndarray
    mixing: np.ndarray


def find_centres(rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The centres of at most `count` clusters, by k-means."""
    count = min(count, len(rows))
    if count == 1:
        return _mean(rows)[None]
    if rows.shape[1] > _EXACT and len(rows) > _SEEDING_ROWS * count:
        # On a large table, seeding and working out a tolerance take longer than the iterations.
        sample = np.random.default_rng(seed).choice(len(rows), _SEEDING_ROWS * count, replace=False)
        first = kmeans_plusplus(rows[sample] - rows[0], count, random_state=seed)[1]
        return KMeans(count, init=rows[sample[first]], tol=0).fit(rows).cluster_centers_
    if len(rows) > min(_EXACT, rows.shape[1] // 4):
        return KMeans(count, n_init=1, random_state=seed).fit(rows).cluster_centers_
    # A few wide rows keep their distances in as many columns as there are rows.
    centred = rows - _mean(rows)
    factor, pivots, rank, _ = linalg.lapack.dpstrf(centred @ centred.T, lower=True)
    narrow = np.tril(factor)[np.argsort(pivots), : max(rank, 1)]
    labels = KMeans(count, n_init=1, random_state=seed).fit(narrow).labels_
    return np.stack([_mean(rows[labels == label]) for label in np.unique(labels)])


def fit_subspace(rows: np.ndarray, slots: int, limit: int, method: str, seed: int) -> Subspace:
    """A subspace of `limit` dimensions, or as many as the rows span, in arrays of `slots` rows."""
    mean = _mean(rows)
    centred = rows - mean
    components = mixing = axes = principal_axes(centred, limit, _noise(rows), seed)
    if len(axes) and method == "ica":
        # FastICA's own whitening loses dimensions of scores that are already uncorrelated.
        scores = (centred @ axes.T).astype(np.float64)
        deviations = scores.std(axis=0)
        rotation = FastICA(whiten=False, random_state=seed).fit(scores / deviations).components_
        components, mixing = rotation / deviations @ axes, rotation * deviations @ axes
    elif len(axes) and method == "factor":
        unit = np.abs(centred).max()  # Factor analysis starts from a noise of variance 1.
        unit *= (centred / unit).std()
        analysis = FactorAnalysis(len(axes), random_state=seed)
        analysis.fit(centred.astype(np.float64) / unit)
        loadings = analysis.components_
        weighted = loadings / analysis.noise_variance_
        posterior = np.linalg.solve(np.eye(len(axes)) + weighted @ loadings.T, weighted)
        components, mixing = posterior / unit, loadings * unit
    padded = np.zeros((2, slots, rows.shape[1]), rows.dtype)
    padded[0, : len(axes)], padded[1, : len(axes)] = components, mixing
    return Subspace(mean, padded[0], padded[1])


def extend(subspace: Subspace, rows: np.ndarray, seed: int) -> None:
    """Fill a subspace's spare rows with the directions in which `rows` leave it.

    It has spare rows only if it spans all its members, so their codes stay right.
    """
    spare = ~subspace.mixing.any(axis=1)
    if spare.any():
        basis = linalg.orth(subspace.mixing[~spare].T.astype(np.float64))
        centred = (rows - subspace.mean).astype(np.float64)
        noise = 16 * max(_noise(rows), _noise(subspace.mean[None]))
        axes = principal_axes(centred - centred @ basis @ basis.T, spare.sum(), noise, seed)
        filled = np.flatnonzero(spare)[: len(axes)]
        subspace.components[filled] = subspace.mixing[filled] = axes


def principal_axes(centred: np.ndarray, limit: int, noise: float, seed: int) -> np.ndarray:
    """Up to `limit` orthonormal rows, leaving out those with a singular value below `noise`."""
    limit = min(limit, *centred.shape)
    if limit == 0:
        return centred[:0]
    if min(centred.shape) > max(_EXACT, 2 * _BLOCKS * limit):
        centred = _sketch(centred, limit + 12, seed)
    wide, exact = len(centred) < centred.shape[1], centred.astype(np.float64, copy=False)
    squares, vectors = np.linalg.eigh(exact @ exact.T if wide else exact.T @ exact)
    squares, vectors = squares[::-1][:limit], vectors.T[::-1][:limit]
    kept = squares > max(noise**2, 1e-14 * squares[0])
    if not wide:
        return vectors[kept]
    return (vectors[kept] / np.sqrt(squares[kept, None])) @ exact


def _sketch(centred: np.ndarray, width: int, seed: int) -> np.ndarray:
    """A few rows with nearly the same leading axes, by block Krylov iteration.

    It is as accurate as scikit-learn's randomised SVD, in half as many passes over the table.
    """
    basis = np.empty((len(centred), 0), centred.dtype)
    blocks = [np.random.default_rng(seed).standard_normal((width, centred.shape[1]), basis.dtype)]
    for _ in range(_BLOCKS):
        grown = np.hstack([basis, (blocks[-1] @ centred.T).T])
        fresh = linalg.qr(grown, mode="economic", check_finite=False)[0][:, -width:]
        basis = np.hstack([basis, fresh])
        blocks.append(fresh.T @ centred)
    return np.vstack(blocks[1:])


def _mean(rows: np.ndarray) -> np.ndarray:
    return rows.mean(axis=0, dtype=np.float64).astype(rows.dtype)


def _noise(rows: np.ndarray) -> Any:
    """The singular value that rounding alone can cause."""
    return np.finfo(rows.dtype).eps * float(linalg.norm(rows.ravel(), check_finite=False))
