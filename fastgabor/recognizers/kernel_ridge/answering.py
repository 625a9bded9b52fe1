"""All that a fitted `Recognizer` says about images, and about itself."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from artmap_nb import validation
from fastgabor.features.signature import BLOCKS
from fastgabor.io.inputs import Images
from fastgabor.recognizers.base import ImageClassifier, check_rows, spread_scores
from fastgabor.recognizers.kernel_ridge.familiarity import least_score
from fastgabor.recognizers.kernel_ridge.model import Answers, RidgeModel
from fastgabor.recognizers.kernel_ridge.similarity import EMBEDDING, as_bytes
from fastgabor.recognizers.results import Assessment, Neighbors, joined

ONE_CLASS_THRESHOLD = 0.05

_NO_EXAMPLES = -1e3  # The logit of a class that was declared, but has no example yet.
_BATCH = 256  # Rows that are held as bytes, or against all examples, at once.


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class FittedRecognizer(TransformerMixin, ImageClassifier):
    """The half of `Recognizer` that answers. It never changes the model."""

    min_familiarity: float | None = None
    unknown_label: object = -1
    n_jobs: int | None = None
    progress: bool = False

    if TYPE_CHECKING:
        _model: RidgeModel = dataclasses.field(init=False)
        labelled_: bool = dataclasses.field(init=False)
        declared_: np.ndarray | None = dataclasses.field(init=False)  # See `partial_fit`.

    @property
    def classes_(self) -> Any:  # type: ignore[override]
        return self._classes(self._model)

    @property
    def block_weights_(self) -> dict[str, float]:
        weights = self._model.similarity.weights.tolist()
        return dict(zip((block.name for block in BLOCKS), weights, strict=True))

    @property
    def mirror_(self) -> float:
        return self._model.similarity.mirror

    @property
    def examples_(self) -> np.ndarray:
        return self._model.examples.rows.values

    @property
    def exemplar_names_(self) -> np.ndarray:
        return self._model.examples.names

    @property
    def exemplar_labels_(self) -> np.ndarray | None:
        examples = self._model.examples
        return examples.classes[examples.labels] if self.labelled_ else None

    @property
    def offset_(self) -> float:
        return least_score(self._threshold() or 0, self._model.ranked)

    def familiarity(self, X: Images) -> np.ndarray:
        """How usual each image is for the known classes, as a conformal p-value.

        It is the share of the examples that fit the model no better, each judged without itself.
        So about 5 % of new images of the known classes fall below 0.05, whatever the data. With n
        examples no value is below 1 / (n + 1); the last digits keep images of one rank in order.
        """
        return np.concatenate(self._each_batch(X, self.familiarity_features))

    def familiarity_features(self, X: ArrayLike) -> np.ndarray:
        """`familiarity`, for rows from `describe`."""
        return self._answers(X)[1].familiarity

    def score_samples(self, X: Images) -> np.ndarray:
        """How usual each image is: lower is odder. `familiarity` is the rank of this score.

        Unlike that rank, it tells images apart however few the examples are. Its scale differs
        from model to model.
        """
        return np.concatenate(self._each_batch(X, self.score_samples_features))

    def score_samples_features(self, X: ArrayLike) -> np.ndarray:
        """`score_samples`, for rows from `describe`."""
        return self._answers(X)[1].scores

    def decision_function(self, X: Images) -> np.ndarray:
        """Scores that decide `predict`, as scikit-learn's classifiers and outlier detectors give.

        With labels they are (images, classes) logits, which do not fade for unfamiliar images, so
        a column ranks any images by that class. With two classes there is one value an image,
        which is positive for ``classes_[1]``. Without labels they are ``score_samples - offset_``,
        which is negative for the images that `predict` turns away.
        """
        return np.concatenate(self._each_batch(X, self.decision_function_features))

    def decision_function_features(self, X: ArrayLike) -> np.ndarray:
        """`decision_function`, for rows from `describe`."""
        model, answers = self._answers(X)
        if (classes := self._classes(model)) is None:
            return answers.scores - least_score(self._threshold() or 0, model.ranked)
        logits = spread_scores(answers.logits, model.examples.classes, classes, _NO_EXAMPLES)
        return logits[:, 1] - logits[:, 0] if len(classes) == 2 else logits

    def predict(self, X: Images) -> np.ndarray:
        """The class of each image, or `unknown_label` if it is below `min_familiarity`.

        A model without labels gives 1 or `unknown_label`, as scikit-learn's outlier detectors do.
        """
        return super().predict(X)

    def predict_features(self, X: ArrayLike) -> np.ndarray:
        """`predict`, for rows from `describe`."""
        return self.assess_features(X).labels

    def predict_proba_features(self, X: ArrayLike) -> np.ndarray:
        """`predict_proba`, for rows from `describe`."""
        model, answers = self._answers(X)
        if (classes := self._classes(model)) is None:
            raise ValueError("a model without labels has no class scores; see score_samples")
        return spread_scores(answers.probabilities, model.examples.classes, classes)

    def assess(self, X: Images) -> Assessment:
        """`predict`, `predict_proba` and `familiarity` in one pass, as an `Assessment`."""
        return joined(self._each_batch(X, self.assess_features))

    def assess_features(self, X: ArrayLike) -> Assessment:
        """`assess`, for rows from `describe`."""
        model, answers = self._answers(X)
        best = answers.logits.argmax(axis=1)
        labels, classes = model.examples.classes, self._classes(model)
        scores = None if classes is None else spread_scores(answers.probabilities, labels, classes)
        if (least := self._threshold()) is not None:
            if 0 < least <= 1 / (count := len(model.centres) + 1):
                warnings.warn(
                    f"with {count - 1:,} examples no familiarity is under 1/{count:,}, so a "
                    f"threshold of {least:g} rejects nothing; give more examples, or raise it",
                    stacklevel=2,
                )
            labels = validation.with_unknown(labels, self.unknown_label)
            best = np.where(answers.scores >= least_score(least, model.ranked), best, -1)
        return Assessment(labels[best], scores, answers.familiarity)

    def score(self, X: Images, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of images that `predict` gets right. A rejection is right if y says so too."""
        if self._threshold() is None:
            return float(super().score(X, y, sample_weight))
        return validation.accuracy(self.predict(X), y, sample_weight)

    def match(self, X: Images, k: int = 1) -> Neighbors:
        """Each image's k most similar examples, or all if there are fewer, as `Neighbors`."""
        return joined(self._each_batch(X, lambda rows: self.match_features(rows, k)))

    def match_features(self, X: ArrayLike, k: int = 1) -> Neighbors:
        """`match`, for rows from `describe`."""
        parts, examples = self._as_bytes(X), (model := self._model).examples
        count = min(validation.check_count("k", k), len(examples))

        def find(rows: np.ndarray) -> Neighbors:
            places, distances = model.nearest(rows, count, self.n_jobs)
            labels = examples.classes[examples.labels[places]] if self.labelled_ else None
            return Neighbors(places, examples.names[places], labels, distances)

        return joined(list(map(find, parts)))

    def transform(self, X: Images) -> np.ndarray:
        """A float32 embedding, for clustering and neighbours by Euclidean distance.

        Its first 1,024 columns hold an image's looks, weighted as the model has chosen, and one
        more for each class holds the regression's answer. Learning changes it.
        """
        return np.concatenate(self._each_batch(X, self.transform_features))

    def transform_features(self, X: ArrayLike) -> np.ndarray:
        """`transform`, for rows from `describe`."""
        parts, model = self._as_bytes(X), self._model
        return np.concatenate([model.embedded(rows, self.n_jobs) for rows in parts])

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The names of `transform`'s columns: "recognizer0", "recognizer1" and so on."""
        self._fitted_features()
        count = EMBEDDING + len(self._model.examples.classes)
        return np.array([f"{type(self).__name__.lower()}{at}" for at in range(count)], object)

    def _classes(self, model: RidgeModel) -> np.ndarray | None:
        seen = model.examples.classes if self.labelled_ else None
        return seen if seen is None or self.declared_ is None else np.union1d(self.declared_, seen)

    def _as_bytes(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Batches of queries, of which there is at least one."""
        rows = check_rows(X, self._fitted_features(), empty=True)
        return map(as_bytes, in_batches(rows))

    def _answers(self, X: ArrayLike) -> tuple[RidgeModel, Answers]:
        parts, model = self._as_bytes(X), self._model
        return model, joined([model.answer(rows, self.n_jobs) for rows in parts])

    def _threshold(self) -> float | None:
        if self.min_familiarity is not None:
            return validation.check_number("min_familiarity", self.min_familiarity, 0, 1)
        return None if vars(self).get("labelled_", True) else ONE_CLASS_THRESHOLD


def in_batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_BATCH, len(rows), _BATCH))
