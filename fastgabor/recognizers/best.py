"""The most accurate recogniser here: two layers of filters, and kernel ridge regression."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from artmap_nb import validation
from artmap_nb.runtime.libraries import serial_libraries
from fastgabor.features.signature import BLOCKS, Signature
from fastgabor.images.sources import Images
from fastgabor.recognizers import ridge
from fastgabor.recognizers.base import ImageClassifier, check_rows
from fastgabor.recognizers.lessons import Read, gather
from fastgabor.recognizers.similarity import TILE, Similarity, as_bytes
from fastgabor.recognizers.weighting import choose_similarity, spread_over_classes

_CENTRES = 4096  # A query is compared with at most this many examples.
_CALIBRATION = 8192  # Examples.


class Recognizer(ImageClassifier):
    """Learns any classes of images from a few examples, with nothing to tune.

    `fit` finds out from the training images whether layout, texture or colour tells the classes
    apart, and whether a mirrored or turned image keeps its class. `predict_proba` is calibrated
    for classes that are equally likely, however many examples each had.

    Parameters
    ----------
    n_jobs, progress
        As in `extract`.

    Attributes
    ----------
    block_weights_ : how much each kind of evidence counts, by name. They sum to 1.
    mirror_ : from 0 to 1, how much an example's mirror image counts as another example.
    examples_ : the descriptions of the training images, as bytes.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> images, labels = load_digits().images, load_digits().target
    >>> model = Recognizer().fit(images[:50], labels[:50])
    >>> model.score(images[50:100], labels[50:100]) > 0.85
    True
    """

    features_: Signature
    examples_: np.ndarray
    labels_: np.ndarray  # Each example's index in `classes_`.
    centres_: np.ndarray  # The examples that queries are compared with.

    def __init__(self, *, n_jobs: int | None = None, progress: bool = False) -> None:
        self.n_jobs = n_jobs
        self.progress = progress

    @property
    def block_weights_(self) -> dict[str, float]:
        return dict(zip((block.name for block in BLOCKS), self.weights_.tolist(), strict=True))

    def make_features(self) -> Signature:
        """The one description that serves every task."""
        return Signature()

    def fit_with(self, read: Read, X: Images, y: ArrayLike | None = None) -> Self:
        """`fit`, with the batches that `read(items, features)` gives. It may skip bad images."""
        features = self.make_features()
        self._solve(*self._read_examples(read, X, y, features))
        self.features_ = features
        return self

    def partial_fit(self, X: Images, y: ArrayLike, classes: Any = None) -> Self:
        """Learn further images and classes. The model becomes what `fit` makes of all of them.

        Only the new images are filtered, but the regression is solved afresh, so give them in
        few calls. `classes` is not needed.
        """
        return self.partial_fit_with(self._read, X, y)

    def partial_fit_with(self, read: Read, X: Images, y: ArrayLike | None = None) -> Self:
        """The same as `fit_with`, for `partial_fit`."""
        if "features_" not in vars(self):
            return self.fit_with(read, X, y)
        return self._extend(*self._read_examples(read, X, y, self.features_))

    def partial_fit_features(self, X: ArrayLike, y: ArrayLike) -> Self:
        """`partial_fit`, for rows from `describe`."""
        if "features_" not in vars(self):
            return self.fit_features(X, y)
        rows = check_rows(X, self.features_)
        return self._extend([as_bytes(rows)], validation.check_labels(y, len(rows)))

    def _read_examples(
        self, read: Read, X: Images, y: ArrayLike | None, features: Signature
    ) -> tuple[list[np.ndarray], Any]:
        """Batches of signatures as bytes, so that they never all exist as floats; and labels."""
        items, labels = self._items_and_labels(X, y)
        parts = []

        def keep(rows: np.ndarray) -> np.ndarray:
            parts.append(as_bytes(rows))
            return rows[:, :0]

        return parts, gather(read(items, features), labels, keep).labels

    def _learn(self, X: np.ndarray, y: ArrayLike | None) -> None:
        self._solve([as_bytes(X)], validation.check_labels(y, len(X)))

    def _extend(self, parts: list[np.ndarray], labels: np.ndarray) -> Self:
        validation.merge_classes(self.classes_, labels)
        parts.insert(0, self.examples_)
        self._solve(parts, np.concatenate([self.classes_[self.labels_], labels]))
        return self

    @serial_libraries()
    def _solve(self, parts: list[np.ndarray], y: np.ndarray) -> None:
        examples = np.concatenate(parts)
        parts.clear()
        classes, labels = validation.merge_classes(None, y)
        similarity, penalty = choose_similarity(examples, labels, self.n_jobs)
        centres, targets = spread_over_classes(labels, _CENTRES), ridge.indicators(labels)
        if len(centres) == len(examples):
            kernel = similarity.between(examples, examples, self.n_jobs)
            solution = ridge.solve_exactly(kernel, targets, penalty)
        else:
            kernel = similarity.between(examples, examples[centres], self.n_jobs)
            solution = ridge.solve_with_centres(kernel, centres, targets, penalty)
        sample = spread_over_classes(labels, _CALIBRATION)
        trial = ridge.Trial(labels[sample], np.bincount(labels))
        factors, biases = ridge.calibrate(solution.left_out[sample], trial)

        self.classes_, self.examples_, self.labels_ = classes, examples, labels.astype(np.int64)
        self.rates_, self.weights_, self.mirror_ = similarity
        self.centres_, self.coef_ = centres.astype(np.int64), solution.coefficients * factors
        self.intercept_ = biases + ridge.OFFSET * self.coef_.sum(axis=0)

    @serial_libraries()
    def _scores(self, X: np.ndarray) -> np.ndarray:
        similarity = Similarity(self.rates_, self.weights_, self.mirror_)
        every = len(self.centres_) == len(self.examples_)
        centres = self.examples_ if every else self.examples_[self.centres_]
        # One product for each row, since BLAS's sums would depend on the size of the batch.
        logits = [
            (similarity.between(as_bytes(rows), centres, self.n_jobs)[:, None] @ self.coef_)[:, 0]
            for rows in np.split(X, range(4 * TILE, len(X), 4 * TILE))
        ]
        return softmax(np.concatenate(logits) + self.intercept_, axis=1)

    def _check_state(self) -> None:
        require, stored = validation.require, validation.stored_array
        require(isinstance(getattr(self, "features_", None), Signature), "features_ is missing")
        classes = len(validation.stored_classes(self))
        examples = len(stored(self, "examples_", np.int8, None, self.features_.count))
        validation.stored_indices(self, "labels_", examples, classes)
        centres = validation.stored_indices(self, "centres_", None, examples)
        require((np.diff(centres) > 0).all(), "centres_ is not sorted")
        stored(self, "coef_", np.float64, len(centres), classes)
        stored(self, "intercept_", np.float64, classes)
        for name in ("rates_", "weights_"):
            values = stored(self, name, np.float64, len(BLOCKS))
            require(((values >= 0) & (values <= 1)).all(), f"{name} is out of range")
        mirror = getattr(self, "mirror_", None)
        require(isinstance(mirror, float) and 0 <= mirror <= 1, "mirror_ is missing or invalid")
