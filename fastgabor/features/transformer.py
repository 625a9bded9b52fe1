"""`extract` as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from fastgabor.features.extraction import extract_rows
from fastgabor.features.kinds import features_of
from fastgabor.features.linear import Engine
from fastgabor.filters.bank import GaborBank
from fastgabor.images.resize import Shape
from fastgabor.images.sources import Images, check_not_flattened


class GaborFeatures(TransformerMixin, BaseEstimator):
    """Gabor features for a scikit-learn pipeline. The parameters are those of `extract`.

    It learns nothing, so `transform` works without `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> digits = load_digits()
    >>> model = make_pipeline(GaborFeatures(kind="energy", size=32, grid=4), RidgeClassifier(0.01))
    >>> model = model.fit(digits.images[:500], digits.target[:500])
    >>> model.score(digits.images[500:700], digits.target[500:700]) > 0.9
    True
    """

    def __init__(
        self,
        *,
        kind: str = "linear",
        bank: GaborBank | None = None,
        size: int | Shape | None = None,
        grid: int | Shape | None = None,
        color: bool = False,
        levels: int | None = None,
        rotation_invariant: bool = False,
        engine: Engine | None = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.kind = kind
        self.bank = bank
        self.size = size
        self.grid = grid
        self.color = color
        self.levels = levels
        self.rotation_invariant = rotation_invariant
        self.engine = engine
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Images, y: Any = None) -> Self:
        """Check the parameters. No image is read."""
        features_of(self)
        check_not_flattened(X, y)
        return self

    def transform(self, X: Images) -> np.ndarray:
        """One float32 row of features for each image."""
        return extract_rows(X, features_of(self), n_jobs=self.n_jobs, progress=self.progress)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names such as `filter1_row7_column22`."""
        index = features_of(self).index()
        fields = index.dtype.names or ()
        pattern = "_".join(
            "{}" if index[name].dtype.kind == "U" else name + "{}" for name in fields
        )
        return np.array([pattern.format(*record) for record in index.tolist()], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
