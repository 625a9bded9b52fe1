"""A fitted PCA, applied so that a row's bytes depend on nothing but the row.

BLAS would sum in an order that changes with the number of rows and threads.
"""

import hashlib
import os
import zipfile
import zlib
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.threads import thread_map

# Other decompositions have `components_` too, but transform in other ways.
_PCAS = {"PCA", "IncrementalPCA", "WidePCA", "_SavedPCA"}


class _SavedPCA(NamedTuple):
    mean_: np.ndarray
    components_: np.ndarray


def read_pca(path: str | os.PathLike[str]) -> Any:
    """What a file holds: the arrays `mean` and `components` of `np.savez`, or a saved model."""
    if zipfile.is_zipfile(path):
        try:
            with np.load(path) as arrays:
                if {"mean", "components"} <= set(arrays):
                    return _SavedPCA(arrays["mean"], arrays["components"])
        except (zipfile.BadZipFile, zlib.error, ValueError) as error:
            raise ValueError(f"{path}: cannot be read: {error}") from error
    import fastgabor

    try:
        return fastgabor.load(path)
    except ValueError as error:
        raise ValueError(f"{error}; nor is it a .npz with `mean` and `components`") from error


class Projection:
    """`pca.transform`, for float32 rows of `length` features."""

    def __init__(self, pca: Any, length: int) -> None:
        if not _PCAS & {parent.__name__ for parent in type(pca).__mro__}:
            raise TypeError(
                "pca must be a fitted PCA or IncrementalPCA, or a recogniser that holds one; "
                f"not {type(pca).__name__}"
            )
        if not hasattr(pca, "components_"):
            raise ValueError("pca is not fitted")
        mean, axes = np.asarray(pca.mean_), np.asarray(pca.components_)
        if axes.ndim != 2 or not len(axes) or mean.shape != axes.shape[1:]:
            raise ValueError(
                "pca must have a mean of shape (features,) and components of shape "
                f"(components, features), not {mean.shape} and {axes.shape}"
            )
        if len(mean) != length:
            raise ValueError(
                f"pca was fitted on {len(mean):,} features, but these settings give {length:,}"
            )
        if getattr(pca, "whiten", False):
            spread = np.sqrt(pca.explained_variance_)
            axes = axes / spread.clip(np.finfo(spread.dtype).eps)[:, None]
        self.mean, self.axes = (np.array(part, np.float32, order="C") for part in (mean, axes))
        if not (np.isfinite(self.mean).all() and np.isfinite(self.axes).all()):
            raise ValueError("pca holds NaN or infinity")
        self.count = len(axes)
        self.digest = hashlib.sha256(self.mean.tobytes() + self.axes.tobytes()).hexdigest()

    def __call__(self, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
        from artmap_nb.subspace.memory import project, steps  # Imports scikit-learn.

        def scores(part: slice) -> np.ndarray:
            subspace = np.zeros(len(rows[part]), np.int64)
            return project(rows, part, subspace, self.mean[None], self.axes[None])

        return np.concatenate(thread_map(scores, steps(rows), n_jobs))
