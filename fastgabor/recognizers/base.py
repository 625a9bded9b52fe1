"""What every recogniser shares: describe images, then learn from or answer for the descriptions."""

import abc
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from artmap_nb import validation
from fastgabor.extraction.extractor import Extractor
from fastgabor.extraction.results import Batch
from fastgabor.features.base import Features
from fastgabor.features.options import READING_OPTIONS, ReadingOptions, given_options
from fastgabor.io.inputs import Images, Inputs
from fastgabor.io.labels import check_not_flattened, check_one_is_meant, first_shape, pair_labels
from fastgabor.recognizers.training_data import Read

Answer = TypeVar("Answer")


class ImageClassifier(ReadingOptions, ClassifierMixin, BaseEstimator, abc.ABC):
    """A scikit-learn classifier of whatever `extract` takes.

    `fit(images, y)` is `fit_features(describe(images), y)`, and so on, so that images that serve
    in many splits need describing only once.

    To be saved, a subclass also provides `_check_state` and has a line in `storage.registry`.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    features_ : Features
        The settings and kernels that the model was fitted with, and predicts with.
    """

    n_jobs: int | None = None
    progress: bool = False
    classes_: np.ndarray
    features_: Features

    @abc.abstractmethod
    def make_features(self) -> Features:
        """What `describe` computes for each image, by the parameters alone."""

    @abc.abstractmethod
    def fit_with(self, read: Read, X: Images, y: ArrayLike | None = None) -> Self:
        """`fit`, with the batches that `read(items, features)` gives. It may skip bad images."""

    @abc.abstractmethod
    def partial_fit_with(self, read: Read, X: Images, y: ArrayLike | None = None) -> Self:
        """The same as `fit_with`, for `partial_fit`."""

    @abc.abstractmethod
    def fit_features(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """`fit`, for rows from `describe`."""

    @abc.abstractmethod
    def predict_features(self, X: ArrayLike) -> np.ndarray:
        """`predict`, for rows from `describe`."""

    @abc.abstractmethod
    def predict_proba_features(self, X: ArrayLike) -> np.ndarray:
        """`predict_proba`, for rows from `describe`."""

    def describe(self, images: Images) -> np.ndarray:
        """One float32 row for each image. It depends on the parameters, not on `fit`."""
        return self._described(images, self.make_features())

    def fit(self, X: Images, y: ArrayLike | None = None) -> Self:
        """Forget everything, then learn the images X with the labels y."""
        return self.fit_with(self._read, X, y)

    def predict(self, X: Images) -> np.ndarray:
        """The class of each image. Memory does not grow with their number."""
        return np.concatenate(self._each_batch(X, self.predict_features))

    def predict_proba(self, X: Images) -> np.ndarray:
        """(images, classes) scores from 0 to 1, in the order of `classes_`. Each row sums to 1."""
        return np.concatenate(self._each_batch(X, self.predict_proba_features))

    def _fitted_features(self) -> Features:
        if "features_" not in vars(self):
            check_is_fitted(self, "features_")
        return self.features_

    def _reading_options(self) -> dict[str, Any]:
        return given_options({name: getattr(self, name) for name in READING_OPTIONS})

    def _present_features(self) -> Features:
        """The fitted features, if any, with the present `channel_axis` and `alpha`."""
        if "features_" not in vars(self):
            return self.make_features()
        now = {"channel_axis": self.channel_axis, "alpha": self.alpha}
        same = all(getattr(self.features_, name) == value for name, value in now.items())
        return self.features_ if same else dataclasses.replace(self.features_, **now)  # type: ignore[arg-type]

    def _training_inputs(
        self, images: Images, y: ArrayLike | None, features: Features
    ) -> tuple[Features, Inputs, np.ndarray | None]:
        """The features with their bands settled, the undecoded images, and the labels.

        It raises for every mistake that can be found without decoding an image.
        """
        check_not_flattened(images, y)
        if y is None:
            check_one_is_meant(images, vars(self).get("image_shape_"))
        settled, inputs = features.open(images)
        required = self.__sklearn_tags__().target_tags.required
        labels = pair_labels(inputs, y) if required or y is not None else None
        self.image_shape_ = first_shape(inputs)
        return settled, inputs, labels

    def _described(self, images: Images, features: Features) -> np.ndarray:
        features, inputs = features.open(images)
        return Extractor(features, n_jobs=self.n_jobs).rows(inputs, progress=self.progress)

    def _read(self, images: Images, features: Features) -> Iterator[Batch]:
        extractor = Extractor(features, n_jobs=self.n_jobs)
        return extractor.batches(images, progress=self.progress, ahead=self.n_jobs != 1)

    def _each_batch(self, images: Images, use: Callable[[np.ndarray], Answer]) -> list[Answer]:
        """What `use` makes of each batch of descriptions. No images are one empty batch."""
        self._fitted_features()
        check_one_is_meant(images, vars(self).get("image_shape_"))
        features = self._present_features()
        answers = [use(batch.features) for batch in self._read(images, features)]
        return answers or [use(np.empty((0, features.count), np.float32))]

    def __sklearn_is_fitted__(self) -> bool:
        return "features_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags


def check_trained(model: object, name: str) -> ImageClassifier:
    """`model`, if it is a trained recogniser. `name` is mostly that of its file."""
    if not isinstance(model, ImageClassifier):
        raise ValueError(f"{name}: holds a {type(model).__name__}, not a recogniser of images")
    if "features_" not in vars(model):
        raise ValueError(f"{name}: this {type(model).__name__} has not been trained")
    return model


def check_rows(X: ArrayLike, features: Features, *, empty: bool = False) -> np.ndarray:
    """Descriptions as a float32 table, uncopied if they were one."""
    rows = np.asarray(X, np.float32, order="C")
    if rows.ndim != 2 or rows.shape[1] != features.count:
        raise ValueError(
            f"expected rows from describe, of shape (images, {features.count}), not {rows.shape}"
        )
    if not len(rows) and not empty:
        raise ValueError("there are no images to learn from")
    return rows


def with_declared(
    known: np.ndarray | None, y: ArrayLike | None, classes: ArrayLike | None
) -> np.ndarray:
    """The classes after `partial_fit(X, y, classes)`, some of which may have no images yet."""
    if y is None:
        raise ValueError("classes needs labels")
    seen = validation.merge_classes(known, validation.check_labels(y))[0]
    if classes is None:
        return seen
    declared = np.unique(validation.check_labels(classes))
    if missing := sorted(set(seen.tolist()) - set(declared.tolist())):
        raise ValueError(f"classes must hold every label, earlier ones too, but lacks {missing}")
    return declared


def spread_scores(
    scores: np.ndarray, seen: np.ndarray, classes: np.ndarray, fill: float = 0.0
) -> np.ndarray:
    """Scores for the classes `seen`, with `fill` for those that were only declared."""
    if len(seen) == len(classes):
        return scores
    wide = np.full((len(scores), len(classes)), fill)
    wide[:, np.searchsorted(classes, seen)] = scores
    return wide
