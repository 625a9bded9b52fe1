"""The subspace of a cluster, from LAPACK and scikit-learn."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from artmap_nb.subspace.krylov import CentredTable, iteration_pays, krylov, leading
from artmap_nb.subspace.rows import mean_of
from artmap_nb.validation import not_finite

_EXACT = 500  # Up to this many rows or columns, principal axes are exact.
_FAINT = 2e-3  # Of the largest variance. float32 would leave the axes of smaller ones oblique.


class Subspace(NamedTuple):
    """code = (row − mean) @ components.T, and row ≈ mean + code @ mixing. Spare rows are 0."""

    mean: np.ndarray
    components: np.ndarray
    mixing: np.ndarray

    def part(self, cluster: int) -> "Subspace":
        """One cluster's views of arrays that hold the subspaces of all."""
        return Subspace(*(array[cluster] for array in self))


def fit_subspace(
    rows: np.ndarray, members: np.ndarray, limit: int, method: str, seed: int, out: Subspace
) -> None:
    """Make `out` the subspace of some rows: of `limit` dimensions, or as many as they span."""
    mean, limit = mean_of(rows, members), min(limit, len(members) - 1)
    components = mixing = axes = principal_axes(rows, members, mean, limit, seed)
    if len(axes) and method != "pca":
        from sklearn.decomposition import FactorAnalysis, FastICA  # Slow to import.

        centred = rows[members] - mean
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
    out.mean[:] = mean
    for array, found in ((out.components, components), (out.mixing, mixing)):
        array[: len(found)], array[len(found) :] = found, 0


def extend(subspace: Subspace, rows: np.ndarray, seed: int) -> None:
    """Fill a subspace's spare rows with the directions in which `rows` leave it.

    It has spare rows only if it spans all its members, so their codes stay right.
    """
    spare = ~subspace.mixing.any(axis=1)
    if spare.any():
        basis = linalg.orth(subspace.mixing[~spare].T.astype(np.float64))
        centred = (rows - subspace.mean).astype(np.float64)
        noise = 16 * np.finfo(rows.dtype).eps * max(_norm(rows), _norm(subspace.mean))
        rest, everyone = centred - centred @ basis @ basis.T, np.arange(len(rows))
        axes = principal_axes(rest, everyone, np.zeros(rows.shape[1]), spare.sum(), seed, noise)
        filled = np.flatnonzero(spare)[: len(axes)]
        subspace.components[filled] = subspace.mixing[filled] = axes


def principal_axes(
    rows: np.ndarray, members: np.ndarray, mean: np.ndarray, limit: int, seed: int, noise: float = 0
) -> np.ndarray:
    """Up to `limit` orthonormal axes of `rows[members] - mean`.

    Those are left out whose singular value is below `noise`, or could come from rounding alone.
    """
    count, columns = len(members), len(mean)
    if (limit := min(limit, count, columns)) == 0:
        return np.empty((0, columns))
    if min(count, columns) > _EXACT and iteration_pays(min(count, columns), limit):
        table = CentredTable(rows[members], mean, 1)
        # A few mixtures of the rows have nearly the same leading axes.
        centred = table.mixed(np.linalg.qr(krylov(table, limit, seed)[1]).Q.T)
    else:
        centred = rows[members]
        centred -= mean
    wide = len(centred) < columns
    for dtype in (rows.dtype, np.float64) if wide else (np.float64,):
        centred = centred.astype(dtype, copy=False)
        products = (centred @ centred.T if wide else centred.T @ centred).astype(np.float64)
        if finite := np.isfinite(products.trace()):
            squares, vectors = leading(products, limit)
            if dtype == np.float64 or squares[-1] > max(_FAINT * squares[0], 1e-25):
                break
    if not finite:
        raise not_finite(rows)
    size = np.hypot(np.sqrt(products.trace()), np.sqrt(count) * _norm(mean))
    kept = squares > max(max(noise, np.finfo(rows.dtype).eps * size) ** 2, 1e-14 * squares[0])
    if not wide:
        return vectors.T[kept]
    return (vectors.T[kept] / np.sqrt(squares[kept, None])).astype(centred.dtype) @ centred


def _norm(values: np.ndarray) -> float:
    return float(linalg.norm(values.ravel(), check_finite=False))
