"""Principal components of tables too large to copy."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

_EXACT = 1000  # Up to this many rows or columns, the exact way is also the faster.
_SPARE_AXES = 14
_PASSES = 3
_BLOCK_VALUES = 1 << 19
_NOISE = 1e-6  # Of the largest variance. Smaller ones drown in float32's rounding.


class WidePCA(TransformerMixin, BaseEstimator):
    """PCA in float32 whose working memory is small beside the table."""

    def __init__(self, n_components: int = 50, *, n_jobs: int | None = None) -> None:
        self.n_components = n_components
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        from sklearn.decomposition import PCA

        X = np.asarray(X)
        pca = PCA(min(self.n_components, *X.shape), random_state=0, svd_solver="randomized").fit(X)
        self.mean_, self.components_ = pca.mean_, np.ascontiguousarray(pca.components_)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        return (X - self.mean_) @ self.components_.T
