"""A fitted PCA, applied so that a row's bytes depend on nothing but the row.

BLAS would sum in an order that changes with the number of rows and threads.
"""

import hashlib

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from artmap_nb.subspace.projection import project
from fastgabor.features.base import Features
from fastgabor.features.kinds import features_of
from fastgabor.features.transformer import GaborFeatures
from fastgabor.recognizers.base import ImageClassifier
from fastgabor.recognizers.papers.pca import WidePCA


class Projection:
    """The principal components of a PCA, a pipeline that leads to one, or a recogniser."""

    def __init__(self, model: BaseEstimator) -> None:
        self.features, scaler, pca = _parts(model)  # The features, if the model says which.
        check_is_fitted(pca)
        mean, axes = pca.mean_, pca.components_
        if getattr(pca, "whiten", False):
            spread = np.sqrt(pca.explained_variance_)
            axes = axes / spread.clip(np.finfo(spread.dtype).eps)[:, None]
        if scaler is not None and scaler.with_std:
            mean, axes = mean * scaler.scale_, axes / scaler.scale_
        if scaler is not None and scaler.with_mean:
            mean = mean + scaler.mean_
        self.mean, self.axes = (np.array(part, np.float32, order="C") for part in (mean, axes))
        self.count = len(axes)

    def described(self) -> dict[str, object]:
        """What an output's record says of it."""
        digest = hashlib.sha256(self.mean.data)
        digest.update(self.axes.data)
        return {"components": self.count, "sha256": digest.hexdigest()}

    def __call__(self, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
        return project(rows, self.mean, self.axes, n_jobs)


def _parts(model: BaseEstimator) -> tuple[Features | None, StandardScaler | None, PCA]:
    """The features, the scaler and the PCA. The first two may be None."""
    if isinstance(model, ImageClassifier):
        check_is_fitted(model, "features_")
        if (pca := getattr(model, "pca_", None)) is None:
            raise ValueError(f"this {type(model).__name__} holds no PCA; an ArtmapRecognizer does")
        return model.features_, None, pca
    left = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    found = ", ".join(type(step).__name__ for step in left)

    def take(*kinds: type) -> BaseEstimator:
        return left.pop(0) if left and isinstance(left[0], kinds) else None

    gabor, scaler = take(GaborFeatures), take(StandardScaler)
    pca = take(PCA, IncrementalPCA, WidePCA)
    # A final classifier is ignored. Ignoring a later transformer would surprise the user.
    if pca is None or any(hasattr(step, "transform") for step in left):
        raise TypeError(
            "pca must be a PCA, an ArtmapRecognizer, or a Pipeline of GaborFeatures, "
            f"StandardScaler, PCA and a classifier, of which only the PCA is needed; not {found}"
        )
    return None if gabor is None else features_of(gabor), scaler, pca
