"""Principal components of a table that is too large to copy."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from artmap_nb import validation
from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import runs, thread_map
from artmap_nb.subspace.krylov import CentredTable, iteration_pays, krylov, leading
from artmap_nb.subspace.projection import project

_EXACT = 1000  # Up to this many rows or columns, the exact way is also the faster.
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

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the directions in which the rows of X vary most."""
        table = validation.check_table(X)
        count = min(validation.check_count("n_components", self.n_components), *table.shape)
        with serial_libraries(), np.errstate(invalid="ignore", over="ignore"):
            centred = CentredTable(table, _mean(table, self.n_jobs), self.n_jobs)
            narrow = table.shape[1] <= min(len(table), max(_EXACT, 8 * count))
            axes = _narrow_axes(centred, count) if narrow else _wide_axes(centred, count)
        if not len(axes):  # All rows are equal.
            axes = np.zeros((1, table.shape[1]))
        self.mean_, (self.axes_, self.scales_) = centred.mean, _as_integers(axes)
        validation.record_columns(self, X, table)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Each row's scores, as float32."""
        table = validation.check_queries(self, X)
        mean = validation.as_kernel_input(self.mean_, np.float32)
        axes = validation.as_kernel_input(self.axes_, np.int16)
        return project(table, mean, axes, self.n_jobs, self.scales_)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The rows that these scores stand for."""
        check_is_fitted(self)
        return self.mean_ + np.asarray(X, np.float32) @ self.components_

    def _check_state(self) -> None:
        columns = validation.stored_columns(self)
        validation.stored_array(self, "mean_", np.float32, columns)
        axes = validation.stored_array(self, "axes_", np.int16, None, columns)
        validation.stored_array(self, "scales_", np.float32, len(axes))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _mean(table: np.ndarray, n_jobs: int | None) -> np.ndarray:
    means = thread_map(
        lambda at: table[:, at].mean(0, np.float64), runs(table.shape[1], 4096), n_jobs
    )
    if not np.isfinite(mean := np.concatenate(means).astype(np.float32)).all():
        raise validation.not_finite(table)
    return mean


def _narrow_axes(centred: CentredTable, count: int) -> np.ndarray:
    """Axes from the eigenvectors of the columns' products with each other."""
    table, mean = centred.table, centred.mean.astype(np.float64)
    parts = (table[rows] - mean for rows in runs(len(table), 1024))
    return _above(_NOISE**2, *leading(np.asarray(sum(part.T @ part for part in parts)), count))[1].T


def _wide_axes(centred: CentredTable, count: int) -> np.ndarray:
    """Axes from the eigenvectors of the rows' products with each other."""
    if exact := len(centred.table) <= _EXACT or not iteration_pays(len(centred.table), count):
        products = centred.summed(lambda block: block @ block.T)
        squares, vectors = _above(_NOISE, *leading(products, count))
    else:
        squares, vectors = _above(_NOISE, *krylov(centred, count, 0))
        vectors /= squares
    axes = centred.mixed((vectors / np.sqrt(squares)).T)
    if not len(squares) or (exact and squares[-1] > _FAINT * squares[0]):
        return axes
    # Rounding and unfinished iteration leave the last axes a little oblique.
    factor = np.linalg.cholesky((axes @ axes.T).astype(np.float64))
    return np.linalg.inv(factor).astype(np.float32) @ axes


def _above(noise: float, values: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues above `noise` times the first, and their vectors."""
    kept = values > noise * max(values[0], 0)
    return values[kept], vectors[:, kept]


def _as_integers(axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int16 rows, each with a positive largest entry, and the factors that restore their length.

    One query must read every axis from memory, so half the bytes take half the time. Rounding moves
    a score by about as much as summing in float32 does.
    """
    highest, lowest = axes.max(axis=1), axes.min(axis=1)
    peaks = np.where(highest >= -lowest, highest, lowest)
    steps = (np.where(peaks == 0, 1, peaks) / np.iinfo(np.int16).max).astype(np.float32)
    integers = np.empty(axes.shape, np.int16)
    for axis, step, out in zip(axes, steps, integers, strict=True):
        np.rint(axis / step, out=out, casting="unsafe")
    return integers, np.abs(steps)
