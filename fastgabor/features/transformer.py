"""`extract` as a scikit-learn transformer."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from fastgabor.extraction.extractor import Extractor
from fastgabor.features.base import Features
from fastgabor.features.kinds import feature_names, features_of
from fastgabor.features.options import FeatureOptions, documents_options
from fastgabor.io.inputs import Images
from fastgabor.io.labels import check_not_flattened, check_one_is_meant, first_shape


@documents_options
@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class GaborFeatures(FeatureOptions, TransformerMixin, BaseEstimator):
    """Gabor features for a scikit-learn pipeline, of whatever `extract` takes.

    It learns nothing but the images' layout, so `transform` works without `fit`. A bare 2-D array
    may be a table of flattened images, so give a single grey image as `[image]`.

    Parameters
    ----------
    {options}
    n_jobs, progress
        As in `extract`.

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

    n_jobs: int | None = None
    progress: bool = False

    def fit(self, X: Images, y: Any = None) -> Self:
        """Check the parameters, and note the first image's shape and bands."""
        self._fit(None if isinstance(X, Iterator) else X, y)  # A generator is not used up.
        return self

    def fit_transform(self, X: Images, y: Any = None) -> np.ndarray:
        """`fit`, and then `transform`."""
        check_not_flattened(X, y)
        check_one_is_meant(X, None)
        features, inputs = self._fit(X, y)
        return Extractor(features, n_jobs=self.n_jobs).rows(inputs, progress=self.progress)

    def transform(self, X: Images) -> np.ndarray:
        """One float32 row of features for each image."""
        check_one_is_meant(X, vars(self).get("image_shape_"))
        features, inputs = features_of(self).open(X)
        return Extractor(features, n_jobs=self.n_jobs).rows(inputs, progress=self.progress)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names such as `wavelength5.1_angle45_mean`. With bands, they need `fit` first."""
        return feature_names(features_of(self))

    def _fit(self, images: Images | None, y: Any) -> tuple[Features, Any]:
        self.bands_, self.band_names_, self.image_shape_ = 0, list[str](), None
        features, inputs = features_of(self), None
        if images is not None:
            check_not_flattened(images, y)
            features, inputs = features.open(images)
            self.bands_, self.band_names_ = features.bands, list(features.band_names)
            self.image_shape_ = None if inputs.single else first_shape(inputs)
        return features, inputs

    def _check_state(self) -> None:
        features_of(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
