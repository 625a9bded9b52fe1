"""The most accurate recogniser here: two layers of filters, and kernel ridge regression."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from artmap_nb import validation
from fastgabor.features.base import Features
from fastgabor.features.signature import BLOCKS, Signature
from fastgabor.io.inputs import Images
from fastgabor.io.labels import check_one_is_meant
from fastgabor.recognizers.base import ImageClassifier, check_rows, spread_scores, with_declared
from fastgabor.recognizers.kernel_ridge import attributes
from fastgabor.recognizers.kernel_ridge.examples import Examples, TrainingImages, first_copies
from fastgabor.recognizers.kernel_ridge.familiarity import least_score
from fastgabor.recognizers.kernel_ridge.given_examples import given_images, given_rows
from fastgabor.recognizers.kernel_ridge.layout import COLUMNS
from fastgabor.recognizers.kernel_ridge.model import Answers, RidgeModel
from fastgabor.recognizers.kernel_ridge.similarity import EMBEDDING, as_bytes
from fastgabor.recognizers.kernel_ridge.surfaces import SurfaceSignature
from fastgabor.recognizers.results import Assessment, Neighbors, joined
from fastgabor.recognizers.training_data import Read
from fastgabor.storage.upgrade import upgraded

ONE_CLASS_THRESHOLD = 0.05

_NO_EXAMPLES = -1e3  # The logit of a class that was declared, but has no example yet.
_BATCH = 256  # Rows that are held as bytes, or against all examples, at once.


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class Recognizer(TransformerMixin, ImageClassifier):
    """Learns any classes of images from a few examples, with nothing to tune.

    `fit` finds out from the training images whether layout, texture or colour tells the classes
    apart, and whether a mirrored or turned image keeps its class. Without labels it learns one
    class, such as good parts, and `predict` flags the images that are unlike them.

    `predict_proba` is calibrated for classes that are equally likely, however many examples each
    had. It falls towards chance for an image that is unlike all examples.

    Parameters
    ----------
    min_familiarity : float or None
        `predict` gives `unknown_label` to images of lower `familiarity`. None rejects nothing
        or, for a model without labels, stands for 0.05.
    unknown_label
        See `min_familiarity`. It must not be a class.
    channel_axis, alpha, draft, n_jobs, progress
        As in `extract`.

    Attributes
    ----------
    classes_ : ndarray or None
        The sorted labels; None if fitted without.
    block_weights_ : dict
        How much each kind of evidence counts, by name. They sum to 1.
    mirror_ : float
        From 0 to 1, how much an example's mirror image counts as another example.
    examples_ : ndarray
        The descriptions of the distinct training images, as bytes.
    exemplar_names_, exemplar_labels_ : ndarray
        Each one's path, or "image 7" if it had none; and its label.
    offset_ : float
        The value of `score_samples` below which `predict` gives `unknown_label`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> images, labels = load_digits().images, load_digits().target
    >>> model = Recognizer(min_familiarity=0.05).fit(images[:50], labels[:50])
    >>> noise = np.random.default_rng(0).random((64, 64))
    >>> model.predict([images[55], noise]).tolist()
    [0, -1]
    """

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

    def make_features(self) -> Signature:
        """The one description that serves every task with labels."""
        return Signature(**self._reading_options())

    def describe(self, images: Images, *, flaws: bool | None = None) -> np.ndarray:
        """One float32 row for each image, for the methods whose names end in `_features`.

        With `flaws`, the rows also show local flaws, as `fit` without labels has them. By default
        they are like the rows that the model was fitted with, if any.
        """
        if flaws is None:
            return self._described(images, self._present_features())
        return self._described(images, self._features_for(flaws))

    def fit(
        self, X: Images, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Forget everything, then learn the images X with the labels y, or as one class.

        An image that is given twice counts once, with its last label and weight. `sample_weight`
        says how far each image's label is trusted, relative to the others: 0 leaves it out, and a
        class of heavier examples is likelier. Weights are bounded, so that a few heavy ones cannot
        silence the rest. Classes need no weights to make up for their sizes.
        """
        return self.fit_with(self._read, X, y, sample_weight=sample_weight)

    def fit_with(
        self,
        read: Read,
        X: Images,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """`fit`, with the batches that `read(items, features)` gives. It may skip bad images."""
        features = self._features_for(flaws=y is None)
        examples = Examples.distinct(self._read_given(read, X, y, sample_weight, features))
        return self._start(examples, features, y)

    def fit_features(
        self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """`fit`, for rows from `describe`."""
        self._threshold()
        flaws = y is None and np.shape(X)[1:] != (COLUMNS,)
        features = self._features_for(flaws)
        return self._start(
            Examples.distinct(given_rows(X, y, sample_weight, features)), features, y
        )

    def partial_fit(
        self,
        X: Images,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn further images and classes, in milliseconds each.

        An image that the model has changes nothing, unless a new label or weight is given.
        The model becomes what `fit` makes of all images, but for `block_weights_`, `mirror_` and
        the calibration: beyond 64 examples, those are chosen afresh only when an eighth are new.
        `classes` is not needed; it gives `predict_proba` columns for classes that are yet to come.
        """
        return self.partial_fit_with(self._read, X, y, classes=classes, sample_weight=sample_weight)

    def partial_fit_with(
        self, read: Read, X: Images, y: ArrayLike | None = None, **options: Any
    ) -> Self:
        """The same as `fit_with`, for `partial_fit`."""
        weights = options.get("sample_weight")
        start = functools.partial(self.fit_with, read, X, y, sample_weight=weights)
        more = functools.partial(self._read_given, read, X, y, weights)
        return self._extend(start, more, y, options.get("classes"), weights is not None)

    def partial_fit_features(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """`partial_fit`, for rows from `describe`."""
        start = functools.partial(self.fit_features, X, y, sample_weight)
        more = functools.partial(given_rows, X, y, sample_weight)
        return self._extend(start, more, y, classes, sample_weight is not None)

    def remove(self, images: Images | None = None, *, exemplars: ArrayLike | None = None) -> Self:
        """Forget some examples. The model becomes what `fit` makes of the rest.

        Parameters
        ----------
        images
            Images that the model has learnt, under any name.
        exemplars
            Or else their names, their indices, or a mask such as
            ``model.exemplar_labels_ == "cat"``.
        """
        self._fitted_features()
        if (images is None) == (exemplars is None):
            raise ValueError("give either images or exemplars to remove")
        if images is not None:
            return self.remove_with(self._read, images)
        return self._forget(lambda examples: examples.picked(exemplars))

    def remove_with(self, read: Read, images: Images) -> Self:
        """The same as `fit_with`, for `remove`."""
        check_one_is_meant(images, vars(self).get("image_shape_"))
        parts = [self.examples_[:0]]
        for batch in read(images, self._present_features()):
            parts.append(as_bytes(batch.features))
            for missing in np.flatnonzero(first_copies(parts[-1], self.examples_) < 0):
                raise ValueError(f"{batch.names[missing]}: not one of the model's examples")
        rows = np.concatenate(parts)
        return self._forget(lambda examples: first_copies(examples.rows.values, rows) >= 0)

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

    def fit_transform(
        self, X: Images, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """`fit` and then `transform`, reading the images only once."""
        features = self._features_for(flaws=y is None)
        given = self._read_given(self._read, X, y, sample_weight, features)
        model = self._start(Examples.distinct(given), features, y)._model
        return np.concatenate(
            [model.embedded(rows, self.n_jobs) for rows in _in_batches(given.rows)]
        )

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The names of `transform`'s columns: "recognizer0", "recognizer1" and so on."""
        self._fitted_features()
        count = EMBEDDING + len(self._model.examples.classes)
        return np.array([f"{type(self).__name__.lower()}{at}" for at in range(count)], object)

    def _features_for(self, flaws: bool) -> Signature:
        return SurfaceSignature(**self._reading_options()) if flaws else self.make_features()

    def _read_given(
        self,
        read: Read,
        X: Images,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        features: Signature,
    ) -> TrainingImages:
        self._threshold()  # A wrong parameter should not wait for the images.
        _, inputs, labels = self._training_inputs(X, y, features)
        return given_images(read, inputs, labels, sample_weight, features)

    def _start(self, examples: Examples, features: Signature, y: ArrayLike | None) -> Self:
        model = RidgeModel.solved(examples, self.n_jobs)
        self.__dict__.update(
            _model=model, labelled_=y is not None, declared_=None, features_=features
        )
        return self

    def _extend(
        self,
        start: Callable[[], Self],
        more: Callable[[Features], TrainingImages],
        y: ArrayLike | None,
        classes: ArrayLike | None,
        weighted: bool,
    ) -> Self:
        """Call `start` if the model is not fitted. Otherwise learn the images that `more` gives."""
        fitted = "features_" in vars(self)
        if fitted and self.labelled_ != (y is not None):
            had, advice = ("with", "give y") if self.labelled_ else ("without", "leave out y")
            raise ValueError(f"this model was fitted {had} labels, so {advice}, or fit it anew")
        known = self.classes_ if fitted else None
        declared = None if classes is None else with_declared(known, y, classes)
        if fitted:
            given = more(self._present_features())
            self._revise(lambda model: model.updated(given, weighted, self.n_jobs))
        else:
            start()
        self.declared_ = self.declared_ if declared is None else declared
        return self

    def _forget(self, pick: Callable[[Examples], np.ndarray]) -> Self:
        """Remove the examples that `pick` marks. A class goes with its last example."""
        before = self._model.examples.classes
        self._revise(lambda model: model.without(pick(model.examples), self.n_jobs))
        if self.declared_ is not None:
            emptied = np.setdiff1d(before, self._model.examples.classes)
            self.declared_ = np.setdiff1d(self.declared_, emptied)
        return self

    def _revise(self, change: Callable[[RidgeModel], RidgeModel]) -> None:
        """Replace the model, and retry if another thread was quicker. Locks are not fork-safe."""
        while True:
            revised = change(model := self._model)
            if self._model is model:
                self._model = revised
                return

    def _classes(self, model: RidgeModel) -> np.ndarray | None:
        seen = model.examples.classes if self.labelled_ else None
        return seen if seen is None or self.declared_ is None else np.union1d(self.declared_, seen)

    def _as_bytes(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Batches of queries, of which there is at least one."""
        rows = check_rows(X, self._fitted_features(), empty=True)
        return map(as_bytes, _in_batches(rows))

    def _answers(self, X: ArrayLike) -> tuple[RidgeModel, Answers]:
        parts, model = self._as_bytes(X), self._model
        return model, joined([model.answer(rows, self.n_jobs) for rows in parts])

    def _threshold(self) -> float | None:
        if self.min_familiarity is not None:
            return validation.check_number("min_familiarity", self.min_familiarity, 0, 1)
        return None if vars(self).get("labelled_", True) else ONE_CLASS_THRESHOLD

    def __getstate__(self) -> dict[str, Any]:
        own = dict(super().__getstate__())
        return (
            own if (model := own.pop("_model", None)) is None else own | attributes.state_of(model)
        )

    def __setstate__(self, own: dict[str, Any]) -> None:
        super().__setstate__(upgraded("Recognizer", dict(own)))
        if "features_" in own:
            self._check_state()

    def _check_state(self) -> None:
        """Check the stored attributes, and make a `RidgeModel` of them."""
        stored = SimpleNamespace(**vars(self))
        self._model = attributes.model_of(stored)
        validation.require(isinstance(vars(self).get("labelled_"), bool), "labelled_ is invalid")
        if vars(self).get("declared_", ()) is not None:
            declared = validation.stored_classes(stored, "declared_")
            validation.merge_classes(self._model.examples.classes, declared)
        for name in attributes.state_of(self._model):
            self.__dict__.pop(name, None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.transformer_tags.preserves_dtype = []
        return tags


def _in_batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_BATCH, len(rows), _BATCH))
