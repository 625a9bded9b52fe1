"""Principal components of a table that is too large to copy."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from artmap_nb import validation
from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import thread_map
from artmap_nb.subspace.memory import steps
from fastgabor.recognizers.scores import add_products, as_integers, scale_sums

_EXACT = 1000  # Up to this many rows or columns, the exact way is also the faster.
_KRYLOV_STEPS = 4
_SPARE_AXES = 14
_SAMPLED_COLUMNS = 4096
_BLOCK_VALUES, _BLOCK_COLUMNS = 1 << 19, 256
_SHARES = 16  # Sums are split this way whatever the threads, so that they round alike.
_FAINT = 1e-3  # Of the largest variance. Axes of smaller ones need straightening.
_NOISE = 1e-6  # Of the largest variance. Smaller ones drown in float32's rounding.


class WidePCA(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Principal component analysis in float32, with little memory beside the table itself.

    It is exact up to 1,000 rows or columns. Beyond that it uses seeded block Krylov iteration.

    Parameters
    ----------
    n_components : at most this many; fewer if the rows span fewer.
    n_jobs : threads. Results do not depend on it, nor a row's scores on the other rows.

    Attributes
    ----------
    mean_, components_ : a row's scores are `components_ @ (row - mean_)`.
    axes_, scales_ : how the components are held: int16 rows, and a factor for each.

    Examples
    --------
    >>> WidePCA(2).fit_transform([[0, 0, 0], [6, 8, 0]]).round(3).tolist()
    [[-5.0], [5.0]]
    """

    def __init__(self, n_components: int = 50, *, n_jobs: int | None = None) -> None:
        self.n_components = n_components
        self.n_jobs = n_jobs

    @property
    def components_(self) -> np.ndarray:
        return self.axes_ * self.scales_[:, None]

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find the directions in which the rows of X vary most."""
        table = validation.check_table(X)
        count = min(validation.check_count("n_components", self.n_components), *table.shape)
        with serial_libraries(), np.errstate(invalid="ignore", over="ignore"):
            centred = _Centred(table, self.n_jobs)
            narrow = table.shape[1] <= min(len(table), max(_EXACT, 8 * count))
            axes = _narrow_axes(centred, count) if narrow else _wide_axes(centred, count)
        if not len(axes):  # All rows are equal.
            axes = np.zeros((1, table.shape[1]))
        self.mean_, (self.axes_, self.scales_) = centred.mean, as_integers(axes)
        validation.record_columns(self, X, table)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Each row's scores, as float32."""
        table = validation.check_queries(self, X)
        mean = validation.as_kernel_input(self.mean_, np.float32)
        axes = validation.as_kernel_input(self.axes_, np.int16)
        sums = np.zeros((len(table), len(axes)))

        def project(rows: slice) -> None:
            part = validation.as_kernel_input(table[rows], np.float32)
            add_products(part, mean, axes, sums[rows])

        thread_map(project, steps(table), self.n_jobs)
        if not scale_sums(sums, self.scales_, scores := np.empty(sums.shape, np.float32)):
            raise validation.not_finite(table)
        return scores

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The rows that these scores stand for."""
        check_is_fitted(self)
        return self.mean_ + np.asarray(X, np.float32) @ self.components_

    def _check_state(self) -> None:
        columns = validation.stored_columns(self)
        validation.stored_array(self, "mean_", np.float32, columns)
        axes = validation.stored_array(self, "axes_", np.int16, None, columns)
        validation.stored_array(self, "scales_", np.float32, len(axes))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class _Centred:
    """A table less its mean, of which only a block of columns for each thread ever exists."""

    def __init__(self, table: np.ndarray, n_jobs: int | None) -> None:
        self.table, self.n_jobs = table, n_jobs
        self.blocks = _runs(table.shape[1], max(_BLOCK_COLUMNS, _BLOCK_VALUES // len(table)))
        wide_blocks = _runs(table.shape[1], 4096)
        means = thread_map(lambda at: table[:, at].mean(0, np.float64), wide_blocks, n_jobs)
        self.mean = np.concatenate(means).astype(np.float32)
        if not np.isfinite(self.mean).all():
            raise validation.not_finite(table)

    def block(self, columns: slice) -> np.ndarray:
        return np.subtract(self.table[:, columns], self.mean[columns], dtype=np.float32)

    def summed(self, term: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The sum of `term(block)` over all blocks."""

        def share(first: int) -> np.ndarray:
            return sum(term(self.block(columns)) for columns in self.blocks[first::_SHARES])  # type: ignore[return-value]

        shares = thread_map(share, range(min(_SHARES, len(self.blocks))), self.n_jobs)
        total = sum(shares, np.zeros(shares[0].shape))
        if not np.isfinite(total).all():
            raise validation.not_finite(self.table)
        return total

    def mixed(self, weights: np.ndarray) -> np.ndarray:
        """`weights @ centred`."""
        out = np.empty((len(weights), len(self.mean)), np.float32)
        weights = weights.astype(np.float32)
        thread_map(
            lambda at: np.matmul(weights, self.block(at), out=out[:, at]), self.blocks, self.n_jobs
        )
        return out


def _narrow_axes(centred: _Centred, count: int) -> np.ndarray:
    table, mean = centred.table, centred.mean.astype(np.float64)
    parts = (table[rows] - mean for rows in _runs(len(table), 1024))
    return _leading(sum(part.T @ part for part in parts), count, _NOISE**2)[1].T


def _wide_axes(centred: _Centred, count: int) -> np.ndarray:
    """Axes from the eigenvectors of the rows' products with each other."""
    if exact := len(centred.table) <= max(_EXACT, 2 * _KRYLOV_STEPS * (count + 2 * _SPARE_AXES)):
        squares, vectors = _leading(centred.summed(lambda block: block @ block.T), count, _NOISE)
    else:
        squares, vectors = _krylov(centred, count)
    axes = centred.mixed((vectors / np.sqrt(squares)).T)
    if not len(squares) or (exact and squares[-1] > _FAINT * squares[0]):
        return axes
    # Rounding and unfinished iteration leave the last axes a little oblique.
    factor = np.linalg.cholesky((axes @ axes.T).astype(np.float64))
    return np.linalg.inv(factor).astype(np.float32) @ axes


def _krylov(centred: _Centred, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The same eigenvectors, from a few passes over the table (Musco and Musco 2015)."""
    (rows, columns), generator = centred.table.shape, np.random.default_rng(0)
    fresh, passes = generator.standard_normal((rows, count + _SPARE_AXES)), _KRYLOV_STEPS
    if columns >= 4 * (few := max(_SAMPLED_COLUMNS, 8 * count)):
        # Some of the columns give nearly the same vectors, and that start saves half the passes.
        sample = centred.table.take(np.sort(generator.choice(columns, few, replace=False)), axis=1)
        start = _krylov(_Centred(sample, centred.n_jobs), fresh.shape[1])[1]
        fresh[:, : start.shape[1]], passes = start, _KRYLOV_STEPS // 2
    basis = images = fresh[:, :0]

    def times_products(vectors: np.ndarray) -> np.ndarray:
        return centred.summed(lambda block: block @ (vectors.T @ block).T)

    for _ in range(passes):
        for _ in range(2):  # Once is not enough where the table's rank is used up.
            fresh = np.linalg.qr(fresh - basis @ (basis.T @ fresh)).Q
        basis = np.hstack([basis, fresh])
        fresh = times_products(fresh.astype(np.float32))
        images = np.hstack([images, fresh])
    squares, vectors = _leading(basis.T @ images, count, _NOISE)
    return squares, images @ vectors / squares  # One more step, already paid for.


def _leading(matrix: Any, count: int, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues and their vectors, but none below `noise` times the first."""
    values, vectors = linalg.eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1))
    kept = np.flatnonzero(values > noise * max(values[-1], 0))[::-1]
    return values[kept], vectors[:, kept]


def _runs(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]
