"""The most accurate recogniser here, and how it learns. `answering` has its other half."""

import dataclasses
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from artmap_nb import validation
from fastgabor.features.base import Features
from fastgabor.features.signature import Signature
from fastgabor.io.inputs import Images
from fastgabor.io.labels import check_one_is_meant
from fastgabor.recognizers.base import with_declared
from fastgabor.recognizers.kernel_ridge import attributes
from fastgabor.recognizers.kernel_ridge.answering import FittedRecognizer, in_batches
from fastgabor.recognizers.kernel_ridge.examples import Examples, TrainingImages, first_copies
from fastgabor.recognizers.kernel_ridge.given_examples import given_images, given_rows
from fastgabor.recognizers.kernel_ridge.layout import COLUMNS
from fastgabor.recognizers.kernel_ridge.model import RidgeModel
from fastgabor.recognizers.kernel_ridge.similarity import as_bytes
from fastgabor.recognizers.kernel_ridge.surfaces import SurfaceSignature
from fastgabor.recognizers.training_data import Read
from fastgabor.storage.upgrade import upgraded


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class Recognizer(FittedRecognizer):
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
        return self.partial_fit_with(self._read, X, y, classes, sample_weight)

    def partial_fit_with(
        self,
        read: Read,
        X: Images,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """The same as `fit_with`, for `partial_fit`."""
        declared = self._declared(y, classes)
        if "features_" in vars(self):
            self._add(
                self._read_given(read, X, y, sample_weight, self._present_features()), sample_weight
            )
        else:
            self.fit_with(read, X, y, sample_weight=sample_weight)
        self.declared_ = declared
        return self

    def partial_fit_features(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """`partial_fit`, for rows from `describe`."""
        declared = self._declared(y, classes)
        if "features_" in vars(self):
            self._add(given_rows(X, y, sample_weight, self.features_), sample_weight)
        else:
            self.fit_features(X, y, sample_weight)
        self.declared_ = declared
        return self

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

    def fit_transform(
        self, X: Images, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """`fit` and then `transform`, reading the images only once."""
        features = self._features_for(flaws=y is None)
        given = self._read_given(self._read, X, y, sample_weight, features)
        model = self._start(Examples.distinct(given), features, y)._model
        return np.concatenate(
            [model.embedded(rows, self.n_jobs) for rows in in_batches(given.rows)]
        )

    def _features_for(self, flaws: bool) -> Signature:
        return SurfaceSignature(**self._reading_options()) if flaws else self.make_features()

    def _read_given(
        self,
        read: Read,
        X: Images,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        features: Features,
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

    def _declared(self, y: ArrayLike | None, classes: ArrayLike | None) -> np.ndarray | None:
        """What `declared_` will be after `partial_fit`. It raises if y does not suit the model."""
        fitted = "features_" in vars(self)
        if fitted and self.labelled_ != (y is not None):
            had, advice = ("with", "give y") if self.labelled_ else ("without", "leave out y")
            raise ValueError(f"this model was fitted {had} labels, so {advice}, or fit it anew")
        if classes is None:
            return vars(self).get("declared_")
        return with_declared(self.classes_ if fitted else None, y, classes)

    def _add(self, given: TrainingImages, sample_weight: ArrayLike | None) -> None:
        self._revise(lambda model: model.updated(given, sample_weight is not None, self.n_jobs))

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

    def __getstate__(self) -> dict[str, Any]:
        own = dict(super().__getstate__())
        if (model := own.pop("_model", None)) is not None:
            own |= attributes.state_of(model)
        return own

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
