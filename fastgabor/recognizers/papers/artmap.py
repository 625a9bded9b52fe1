"""Hamilton's pipeline: Gabor features, principal components, Fuzzy ARTMAP."""

import dataclasses
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone

from artmap_nb import validation
from fastgabor.extraction.extractor import Extractor
from fastgabor.features.base import Features
from fastgabor.features.kinds import features_of
from fastgabor.features.options import FeatureOptions, documents_options
from fastgabor.io.inputs import Images
from fastgabor.recognizers.base import ImageClassifier, check_rows, spread_scores, with_declared
from fastgabor.recognizers.papers.pca import WidePCA
from fastgabor.recognizers.papers.tuned_artmap import TunedARTMAP
from fastgabor.recognizers.training_data import Read, gather

_PCA_VALUES = 1 << 29  # 2 GB of features. PCA sees a random sample of any more.
_EARLY_ROWS = 50


@documents_options
@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ArtmapRecognizer(FeatureOptions, ImageClassifier):
    """Hamilton's recogniser (2013): 57,600 Gabor features, PCA to 50, and Fuzzy ARTMAP.

    `fit` chooses ARTMAP's vigilance by cross-validation on the training images, and weights the
    classes so that each is equally likely, however many examples it had. PCA sees a random sample
    of any images beyond 2 GB of features, unless they come from a generator.

    Parameters
    ----------
    n_components
        At most this many principal components. None switches PCA off.
    classifier
        Any scikit-learn classifier, to take ARTMAP's place. It gets the components unscaled.
    vigilance
        From 0 to 1, to skip the search.
    n_voters
        ARTMAP networks, each trained on its own order of the images.
    {options}
    random_state
        Seeds the folds and the voters' orders.
    n_jobs, progress
        As in `extract`. Results do not depend on them.

    Attributes
    ----------
    pca_ : WidePCA or None
        The fitted components.
    classifier_ : estimator
        The fitted classifier. By default its `artmap_` is the `FuzzyARTMAP`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> images, labels = load_digits().images, load_digits().target
    >>> model = ArtmapRecognizer(size=32, grid=8).fit(images[:100], labels[:100])
    >>> model = model.partial_fit(images[100:300], labels[100:300])
    >>> model.score(images[300:400], labels[300:400]) > 0.85
    True
    """

    n_components: int | None = 50
    classifier: BaseEstimator | None = None
    vigilance: float | None = None
    n_voters: int = 9
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    progress: bool = False

    def make_features(self) -> Features:
        """The features that the parameters ask for."""
        return features_of(self)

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

    def fit_with(self, read: Read, X: Images, y: ArrayLike | None = None) -> Self:
        """`fit`, with the batches that `read(items, features)` gives. It may skip bad images."""
        self._new_classifier()  # A wrong parameter should not wait for the images.
        features, inputs, labels = self._training_inputs(X, y, self.make_features())
        if sample := self._sample(inputs.count or 0, features.count):
            # Too many to hold: a sample gives the components, and each batch shrinks as it comes.
            readable = Extractor(features, None, "skip", self.n_jobs).batches(inputs.take(sample))
            pca = self._new_pca().fit(gather(readable, None).rows)
            self._fit_classifier(pca, *gather(read(inputs, features), labels, pca.transform)[:2])
        else:
            self._learn(*gather(read(inputs, features), labels)[:2])
        self.features_ = features
        return self

    def fit_features(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """`fit`, for rows from `describe`."""
        features = self._features_of_rows(X)
        self._learn(check_rows(X, features), y)
        self.features_ = features
        return self

    def partial_fit(self, X: Images, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn further images and classes, on top of what is known.

        Until the images fill `n_components` dimensions, each call starts afresh from all of them.
        After that the components and the vigilance stay. `classes` declares all classes, so that
        `predict_proba` has a column for each from the start.
        """
        return self.partial_fit_with(self._read, X, y, classes=classes)

    def partial_fit_with(
        self, read: Read, X: Images, y: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> Self:
        """`partial_fit`, with the batches that `read` gives."""
        known, fitted = self._present_features(), "features_" in vars(self)
        settled, inputs, labels = self._training_inputs(X, y, known)
        batches = read(inputs, known if fitted else settled)  # A fitted model's channels stay.
        if fitted and self.early_ is None:
            return self._update_classifier(*gather(batches, labels, self._reduced)[:2], classes)
        self._learn_afresh(*gather(batches, labels)[:2], classes)
        self.features_ = self.features_ if fitted else settled
        return self

    def partial_fit_features(
        self, X: ArrayLike, y: ArrayLike | None, classes: ArrayLike | None = None
    ) -> Self:
        """`partial_fit`, for rows from `describe`."""
        fitted = "features_" in vars(self)
        features = self.features_ if fitted else self._features_of_rows(X)
        rows = check_rows(X, features)
        if fitted and self.early_ is None:
            return self._update_classifier(self._reduced(rows), y, classes)
        self._learn_afresh(rows, y, classes)
        self.features_ = features
        return self

    def predict_features(self, X: ArrayLike) -> np.ndarray:
        """`predict`, for rows from `describe`."""
        rows = check_rows(X, self._fitted_features(), empty=True)
        return self._classifier().predict(self._reduced(rows)) if len(rows) else self.classes_[:0]

    def predict_proba_features(self, X: ArrayLike) -> np.ndarray:
        """`predict_proba`, for rows from `describe`."""
        if not len(rows := check_rows(X, self._fitted_features(), empty=True)):
            return np.empty((0, len(self.classes_)))
        scores = _scores_of(self._classifier(), self._reduced(rows))
        return spread_scores(scores, self.classifier_.classes_, self.classes_)

    def _features_of_rows(self, X: ArrayLike) -> Features:
        """The features that `describe` made these rows with: only their length shows the bands."""
        features, shape = self.make_features(), np.shape(X)
        may_have_bands = features.color == "bands" or features.channel_axis is not None
        if may_have_bands and len(shape) == 2 and shape[1] != features.count:
            one = dataclasses.replace(features, color="bands", bands=1)
            return dataclasses.replace(one, bands=max(1, shape[1] // one.count))
        return features

    def _learn_afresh(
        self, rows: np.ndarray, y: ArrayLike | None, classes: ArrayLike | None
    ) -> None:
        """Start again from the early images, if there are any, and these."""
        labels, fitted = validation.check_labels(y, len(rows)), "features_" in vars(self)
        every = with_declared(self.classes_ if fitted else None, labels, classes)
        if fitted and self.early_ is not None:
            known, known_labels = self.early_
            known = known if self.pca_ is None else self.pca_.inverse_transform(known)
            rows, labels = np.concatenate([known, rows]), np.concatenate([known_labels, labels])
        announced = classes is not None or not np.isin(every, labels).all()
        self._learn(rows, labels, every if announced else None)

    def _learn(self, X: np.ndarray, y: ArrayLike | None, classes: np.ndarray | None = None) -> None:
        labels = validation.check_labels(y, len(X))
        if self.n_components is None:
            return self._fit_classifier(None, X, labels, classes)
        pca = self._new_pca().fit(X[self._sample(*X.shape) or slice(None)])
        self._fit_classifier(pca, pca.transform(X), labels, classes)

    def _fit_classifier(
        self,
        pca: WidePCA | None,
        rows: np.ndarray,
        y: ArrayLike | None,
        classes: np.ndarray | None = None,
    ) -> None:
        classifier, labels = self._new_classifier(), validation.check_labels(y, len(rows))
        if classes is None or self.classifier is None or not hasattr(classifier, "partial_fit"):
            classifier.fit(rows, labels)
        else:
            classifier.partial_fit(rows, labels, classes=classes)
        # While there are components to spare, the reduced rows lose nothing of the images. They are
        # kept, so that `partial_fit` can start afresh from them.
        early = len(rows) <= (_EARLY_ROWS if pca is None else pca.n_components)
        self.early_ = (rows.copy(), labels.copy()) if early else None
        self.pca_, self.classifier_ = pca, classifier
        self.classes_ = classifier.classes_ if classes is None else classes

    def _update_classifier(
        self, rows: np.ndarray, y: ArrayLike | None, classes: ArrayLike | None = None
    ) -> Self:
        labels = validation.check_labels(y, len(rows))
        every = with_declared(self.classes_, labels, classes)
        if not hasattr(classifier := self._classifier(), "partial_fit"):
            raise ValueError(f"{type(classifier).__name__} cannot learn further images; call fit")
        classifier.partial_fit(rows, labels)
        self.classes_ = every
        return self

    def _new_classifier(self) -> BaseEstimator:
        if self.classifier is not None:
            if not hasattr(self.classifier, "predict"):
                raise ValueError(f"classifier must be a classifier, not {self.classifier!r}")
            return clone(self.classifier)
        if self.vigilance is not None:
            validation.check_number("vigilance", self.vigilance, 0, 1)
        return TunedARTMAP(
            vigilance=self.vigilance,
            n_voters=validation.check_count("n_voters", self.n_voters),
            principal=self.n_components is not None,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )

    def _new_pca(self) -> WidePCA:
        count = validation.check_count("n_components", self.n_components)
        return WidePCA(count, n_jobs=self.n_jobs)

    def _sample(self, images: int, columns: int) -> list[int]:
        """The images that PCA sees, or none if there is no need to choose."""
        if self.n_components is None:
            return []
        if images <= (most := max(_PCA_VALUES // columns, 4 * self._new_pca().n_components)):
            return []
        return sorted(np.random.default_rng(0).choice(images, most, replace=False))

    def _classifier(self) -> BaseEstimator:
        if isinstance(self.classifier_, TunedARTMAP):
            self.classifier_.n_jobs = self.n_jobs
        return self.classifier_

    def _reduced(self, X: np.ndarray) -> np.ndarray:
        if self.pca_ is None:
            return X
        self.pca_.n_jobs = self.n_jobs
        return self.pca_.transform(X)

    def _check_state(self) -> None:
        validation.require(
            isinstance(vars(self).get("features_"), Features), "features_ is missing"
        )
        columns = self.features_.count
        if self.pca_ is not None:
            validation.require(isinstance(self.pca_, WidePCA), "pca_ is not a PCA")
            columns = len(validation.stored_array(self.pca_, "axes_", None, None, columns))
        classes = validation.stored_classes(self)
        validation.require(
            self.classifier_.n_features_in_ == columns, "classifier_ has other columns"
        )
        validation.require(np.isin(self.classifier_.classes_, classes).all(), "classes_ differ")
        if self.early_ is not None:
            rows, labels = self.early_
            fits = rows.shape == (len(labels), columns) and labels.ndim == 1
            validation.require(fits and np.isin(labels, classes).all(), "early_ does not fit")


def _scores_of(classifier: BaseEstimator, rows: np.ndarray) -> np.ndarray:
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(rows)
    if not hasattr(classifier, "decision_function"):
        return (classifier.predict(rows)[:, None] == classifier.classes_).astype(float)
    margins = classifier.decision_function(rows).astype(float)
    return softmax(np.outer(margins, [0, 1]) if margins.ndim == 1 else margins, axis=1)
