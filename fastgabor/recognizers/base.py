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
from fastgabor.recognizers.training_data import Read, gather

Answer = TypeVar("Answer")


class ImageClassifier(ReadingOptions, ClassifierMixin, BaseEstimator, abc.ABC):
    """A scikit-learn classifier of whatever `extract` takes.

    `fit(images, y)` is `fit_features(describe(images), y)`, and so on, so that images that serve
    in many splits need describing only once.

    A subclass provides `make_features`, and either `_learn` and `_scores` or the methods that call
    them. To be saved, it also provides `_check_state` and has a line in `storage.registry`. To go
    on learning, it provides `partial_fit_features`.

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

    def _learn(self, X: np.ndarray, y: ArrayLike | None) -> None:
        """Forget everything, learn from float32 descriptions, and set `classes_`."""
        raise NotImplementedError

    def _scores(self, X: np.ndarray) -> np.ndarray:
        """(rows, classes) scores that sum to 1, for at least one row."""
        raise NotImplementedError

    def _decide(self, X: np.ndarray) -> np.ndarray:
        """The labels, for at least one row."""
        return self.classes_[self._scores(X).argmax(axis=1)]

    def describe(self, images: Images) -> np.ndarray:
        """One float32 row for each image. It depends on the parameters, not on `fit`.

        But named bands come in the order that the model was fitted with.
        """
        features, fitted = self.make_features(), vars(self).get("features_")
        if fitted is not None and fitted.band_names and features.color == "bands":
            features = dataclasses.replace(
                features, bands=fitted.bands, band_names=fitted.band_names
            )
        return self._described(images, features)

    def fit(self, X: Images, y: ArrayLike | None = None) -> Self:
        """Forget everything, then learn the images X with the labels y."""
        return self.fit_with(self._read, X, y)

    def fit_with(self, read: Read, X: Images, y: ArrayLike | None = None) -> Self:
        """`fit`, with the batches that `read(items, features)` gives. It may skip bad images."""
        features, inputs, labels = self._training_inputs(X, y, self.make_features())
        data = gather(read(inputs, features), labels)
        self.fit_features(data.rows, data.labels)._note_names(data.names)
        return self._with_band_names(features)

    def partial_fit_with(
        self, read: Read, X: Images, y: ArrayLike | None = None, **options: Any
    ) -> Self:
        """The same for `partial_fit`."""
        if (learn := getattr(self, "partial_fit_features", None)) is None:
            raise ValueError(f"{type(self).__name__} cannot learn further images; train it anew")
        features, inputs, labels = self._further_inputs(X, y)
        data = gather(read(inputs, features), labels)
        learn(data.rows, data.labels, **options)._note_names(data.names)
        return self._with_band_names(features)

    def predict(self, X: Images) -> np.ndarray:
        """The class of each image. Memory does not grow with their number."""
        return np.concatenate(self._each_batch(X, self.predict_features))

    def predict_proba(self, X: Images) -> np.ndarray:
        """(images, classes) scores from 0 to 1, in the order of `classes_`. Each row sums to 1."""
        return np.concatenate(self._each_batch(X, self.predict_proba_features))

    def fit_features(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """`fit`, for rows from `describe`."""
        features = self._features_of_rows(X)
        self._learn(check_rows(X, features), y)
        self.features_ = features
        return self

    def predict_features(self, X: ArrayLike) -> np.ndarray:
        """`predict`, for rows from `describe`."""
        rows = check_rows(X, self._fitted_features(), empty=True)
        return self._decide(rows) if len(rows) else self.classes_[:0]

    def predict_proba_features(self, X: ArrayLike) -> np.ndarray:
        """`predict_proba`, for rows from `describe`."""
        rows = check_rows(X, self._fitted_features(), empty=True)
        return self._scores(rows) if len(rows) else np.empty((0, len(self.classes_)))

    def _check_state(self) -> None:
        """Raise ValueError unless the fitted attributes are safe for kernels and make sense."""
        features = getattr(self, "features_", None)
        validation.require(isinstance(features, Features), "features_ is missing")

    def _fitted_features(self) -> Features:
        if "features_" not in vars(self):
            check_is_fitted(self, "features_")
        return self.features_

    def _note_names(self, names: list[str]) -> None:
        """Keep the names of the images that were just learnt, if the model has a use for them."""

    def _with_band_names(self, features: Features) -> Self:
        """Keep the names of the bands that were just read, which the rows alone do not show."""
        if features.band_names:
            self.features_ = dataclasses.replace(self.features_, band_names=features.band_names)
        return self

    def _reading_options(self) -> dict[str, Any]:
        return given_options({name: getattr(self, name) for name in READING_OPTIONS})

    def _present_features(self) -> Features:
        """The fitted features, if any, with the present `channel_axis` and `alpha`."""
        if "features_" not in vars(self):
            return self.make_features()
        now = {"channel_axis": self.channel_axis, "alpha": self.alpha}
        same = all(getattr(self.features_, name) == value for name, value in now.items())
        return self.features_ if same else dataclasses.replace(self.features_, **now)  # type: ignore[arg-type]

    def _features_of_rows(self, X: ArrayLike) -> Features:
        """The features that `describe` made these rows with: only their length shows the bands."""
        features, shape = self.make_features(), np.shape(X)
        may_have_bands = features.color == "bands" or features.channel_axis is not None
        if may_have_bands and len(shape) == 2 and shape[1] != features.count:
            one = dataclasses.replace(features, color="bands", bands=1)
            return dataclasses.replace(one, bands=max(1, shape[1] // one.count))
        return features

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

    def _further_inputs(
        self, images: Images, y: ArrayLike | None
    ) -> tuple[Features, Inputs, np.ndarray | None]:
        """The same for `partial_fit`. A fitted model's channels stay, whatever the images have."""
        known = self._present_features()
        settled, inputs, labels = self._training_inputs(images, y, known)
        return known if "features_" in vars(self) else settled, inputs, labels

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
) -> np.ndarray | None:
    """The classes after `partial_fit(X, y, classes)`, some of which may have no images yet."""
    if y is None:
        if classes is not None:
            raise ValueError("classes needs labels")
        return None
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
