"""What every recogniser shares: describe images, then learn from or answer for the descriptions."""

import abc
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from artmap_nb import validation
from fastgabor.features.base import Features
from fastgabor.features.extraction import extract_rows
from fastgabor.features.progress import Progress
from fastgabor.features.streaming import Batch, stream_rows
from fastgabor.images.sources import Images, as_items, count_of
from fastgabor.recognizers.lessons import Items, Read, gather, labelled_items

Answer = TypeVar("Answer")


class ImageClassifier(ClassifierMixin, BaseEstimator, abc.ABC):
    """A scikit-learn classifier of whatever `extract` takes.

    `fit(images, y)` is `fit_features(describe(images), y)`, and so on, so that images that serve
    in many splits need describing only once.

    A subclass provides `make_features`, `_learn` and `_scores`. To be saved, it also provides
    `_check_state` and has a line in `fastgabor.storage.registry`. To go on learning, it provides
    `partial_fit_features`.

    Attributes
    ----------
    classes_ : the sorted labels.
    features_ : the settings and kernels that the model was fitted with, and predicts with.
    """

    n_jobs: int | None = None
    progress: bool = False
    classes_: np.ndarray
    features_: Features

    @abc.abstractmethod
    def make_features(self) -> Features:
        """What `describe` computes for each image, by the parameters alone."""

    @abc.abstractmethod
    def _learn(self, X: np.ndarray, y: ArrayLike | None) -> None:
        """Forget everything, learn from float32 descriptions, and set `classes_`."""

    @abc.abstractmethod
    def _scores(self, X: np.ndarray) -> np.ndarray:
        """(rows, classes) scores that sum to 1, for at least one row."""

    def _decide(self, X: np.ndarray) -> np.ndarray:
        """The labels, for at least one row."""
        return self.classes_[self._scores(X).argmax(axis=1)]

    def describe(self, images: Images) -> np.ndarray:
        """One float32 row for each image. It depends on the parameters, not on `fit`."""
        features = self.make_features()
        return extract_rows(images, features, n_jobs=self.n_jobs, progress=self.progress)

    def fit(self, X: Images, y: ArrayLike | None = None) -> Self:
        """Forget everything, then learn the images X with the labels y."""
        return self.fit_with(self._read, X, y)

    def fit_with(self, read: Read, X: Images, y: ArrayLike | None = None) -> Self:
        """`fit`, with the batches that `read(items, features)` gives. It may skip bad images."""
        items, labels = self._items_and_labels(X, y)
        lesson = gather(read(items, self.make_features()), labels)
        self.fit_features(lesson.rows, lesson.labels)._note_names(lesson.names)
        return self

    def partial_fit_with(self, read: Read, X: Images, y: ArrayLike | None = None) -> Self:
        """The same for `partial_fit`."""
        if (learn := getattr(self, "partial_fit_features", None)) is None:
            raise ValueError(f"{type(self).__name__} cannot learn further images; train it anew")
        items, labels = self._items_and_labels(X, y)
        lesson = gather(read(items, vars(self).get("features_") or self.make_features()), labels)
        learn(lesson.rows, lesson.labels)._note_names(lesson.names)
        return self

    def predict(self, X: Images) -> np.ndarray:
        """The class of each image. Memory does not grow with their number."""
        return np.concatenate(self._each_batch(X, self.predict_features))

    def predict_proba(self, X: Images) -> np.ndarray:
        """(images, classes) scores from 0 to 1, in the order of `classes_`. Each row sums to 1."""
        return np.concatenate(self._each_batch(X, self.predict_proba_features))

    def fit_features(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """`fit`, for rows from `describe`."""
        features = self.make_features()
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
        """Hear the names of the images that were just learnt."""

    def _items_and_labels(self, images: Images, y: Any) -> tuple[Items, np.ndarray | None]:
        return labelled_items(images, y, self.__sklearn_tags__().target_tags.required)

    def _read(self, items: Items, features: Features) -> Iterator[Batch]:
        total = count_of(items)
        with Progress(total, show=self.progress, lines=False) as counter:
            yield from stream_rows(
                items, features, n_jobs=self.n_jobs, advance=counter.advance, overlap=False
            )

    def _each_batch(self, images: Images, use: Callable[[np.ndarray], Answer]) -> list[Answer]:
        """What `use` makes of each batch of descriptions. No images are one empty batch."""
        features = self._fitted_features()
        answers = [use(batch.features) for batch in self._read(as_items(images), features)]
        return answers or [use(np.empty((0, features.count), np.float32))]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags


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
