"""What every recogniser shares: describe images, then learn from or answer for the descriptions."""

import abc
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from artmap_nb import validation
from artmap_nb.runtime.threads import thread_map
from fastgabor.features.base import Features
from fastgabor.features.extraction import extract_rows, fill_row
from fastgabor.images.errors import ImageError
from fastgabor.images.sources import Images, as_items, batches, check_not_flattened, named

Answer = TypeVar("Answer")

_BATCH_VALUES = 1 << 22  # 16 MB of features at a time.


class ImageClassifier(ClassifierMixin, BaseEstimator, abc.ABC):
    """A scikit-learn classifier of whatever `extract` takes.

    `fit(images, y)` is `fit_features(describe(images), y)`, and so on, so that images that serve
    in many splits need describing only once.

    A subclass provides `make_features`, `_learn` and `_scores`. To be saved, it also provides
    `_check_state` and has a line in `fastgabor.storage.registry`.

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
        return self.fit_features(self.describe(self._labelled_items(X, y)), y)

    def predict(self, X: Images) -> np.ndarray:
        """The class of each image. Memory does not grow with their number."""
        answers = list(self._each_batch(X, self.predict_features))
        return np.concatenate(answers)

    def predict_proba(self, X: Images) -> np.ndarray:
        """(images, classes) scores from 0 to 1, in the order of `classes_`. Each row sums to 1."""
        return np.concatenate(list(self._each_batch(X, self.predict_proba_features)))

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

    def _labelled_items(self, images: Images, y: Any) -> Sequence[Any] | Iterator[Any]:
        """The images, undecoded, once every mistake that shows without decoding is ruled out."""
        check_not_flattened(images, y)
        items = as_items(images)
        if y is not None or self.__sklearn_tags__().target_tags.required:
            count = len(validation.check_labels(y))
            if not isinstance(items, Iterator) and len(items) != count:
                raise ValueError(f"there are {len(items)} images, but {count} labels")
        return items

    def _each_batch(
        self,
        images: Images,
        use: Callable[[np.ndarray], Answer],
        features: Features | None = None,
    ) -> Iterator[Answer]:
        """What `use` makes of each batch of descriptions. No images are one empty batch."""
        features, items = features or self._fitted_features(), as_items(images)
        size, done = min(256, max(8, _BATCH_VALUES // features.count)), 0
        remaining = iter(items)
        if self.progress:
            from tqdm.auto import tqdm

            remaining = iter(tqdm(items, unit=" images"))

        def fill(index: int) -> None:
            try:
                fill_row(features, batch[index], rows[index])
            except ImageError as error:
                raise named(error, batch[index], done + index) from error.__cause__

        rows = np.empty((0, features.count), np.float32)
        while batch := next(batches(itertools.islice(remaining, size)), []):
            if len(batch) > len(rows):
                rows = np.empty((len(batch), features.count), np.float32)
            thread_map(fill, range(len(batch)), self.n_jobs)
            yield use(rows[: len(batch)])
            done += len(batch)
        if not done:
            yield use(rows)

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
