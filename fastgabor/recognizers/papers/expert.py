"""Draper's pipeline: cluster by edges, then match pixels in the cluster's own subspace."""

import dataclasses
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from artmap_nb import Matches, NearestSubspaceMatcher, validation
from fastgabor.filters.bank import GaborBank
from fastgabor.images.resize import Shape
from fastgabor.io.inputs import Images
from fastgabor.io.items import name_of
from fastgabor.recognizers.base import ImageClassifier, check_rows, spread_scores, with_declared
from fastgabor.recognizers.papers.views import TwoViews
from fastgabor.recognizers.results import joined
from fastgabor.recognizers.training_data import Read, gather

_RIVALS = 32  # The nearest exemplars whose classes get a score.
_SHARPNESS = 8


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ExpertRecognizer(ImageClassifier):
    """Expert object recognition (Draper, Baek and Boody 2002), for registered images.

    k-means clusters the training images by their Gabor edges, and each cluster remembers its
    members' pixels in a subspace of its own. A query goes to the nearest cluster and finds the
    nearest memory there. So it is answered twice: with a class by `predict`, and with a
    remembered image by `match`. Labels are optional; without them `predict` gives that image's
    index.

    Parameters
    ----------
    n_clusters, n_components
        At most this many clusters, and this many dimensions in each one's subspace.
    subspace
        "pca", "ica" or "factor" (factor analysis).
    bank, size, levels, color
        The edge view, as in `extract(kind="edges")`.
    pixel_size
        The side or (height, width) that images are stretched to for the pixel view.
    random_state
        Seeds k-means and the subspaces.
    channel_axis, alpha, draft
        How images are read, as in `extract`.
    n_jobs, progress
        As in `extract`. Results do not depend on them.

    Attributes
    ----------
    matcher_ : NearestSubspaceMatcher
        The fitted matcher.
    exemplar_names_ : ndarray
        Each remembered image's path, or "image 7" if it had none.
    classes_ : ndarray or None
        The sorted labels; None if fitted without.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> model = ExpertRecognizer().fit(digits.images[:300], digits.target[:300])
    >>> model.predict(digits.images[[304, 305]]).tolist() == digits.target[[304, 305]].tolist()
    True
    >>> matches = model.match(digits.images[7], k=3)
    >>> int(matches.exemplars[0, 0]), model.reconstruct(matches.exemplars).shape
    (7, (1, 3, 64, 64))
    """

    n_clusters: int = 4
    n_components: int = 20
    subspace: Literal["pca", "ica", "factor"] = "pca"
    bank: GaborBank | None = None
    size: int | Shape = 32
    levels: int = 1
    color: bool = False
    pixel_size: int | Shape = 64
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    progress: bool = False

    if TYPE_CHECKING:
        features_: TwoViews = dataclasses.field(init=False)

    def make_features(self) -> TwoViews:
        """The two views; their `split` parts a description into edges and pixels."""
        names = ("bank", "size", "levels", "color", "pixel_size")
        given = {name: getattr(self, name) for name in names} | self._reading_options()
        return TwoViews(**{name: value for name, value in given.items() if value is not None})

    def fit_with(self, read: Read, X: Images, y: ArrayLike | None = None) -> Self:
        """`fit`, with the batches that `read(items, features)` gives. It may skip bad images."""
        # A wrong parameter should not wait for the images.
        validation.check_count("n_clusters", self.n_clusters)
        validation.check_count("n_components", self.n_components)
        validation.check_option("subspace", self.subspace, ("pca", "ica", "factor"))
        features, inputs, labels = self._training_inputs(X, y, self.make_features())
        data = gather(read(inputs, features), labels)
        return self.fit_features(data.rows, data.labels)._with_names(data.names)

    def fit_features(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """`fit`, for rows from `describe`."""
        names = ("n_clusters", "n_components", "subspace", "random_state", "n_jobs")
        matcher = NearestSubspaceMatcher(**{name: getattr(self, name) for name in names})
        edges, pixels = (features := self.make_features()).split(check_rows(X, features))
        self.matcher_, self.features_ = matcher.fit(pixels, y, routing=edges), features
        self._note_exemplars([])
        return self

    def partial_fit(
        self, X: Images, y: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> Self:
        """Remember further images, of any class. A new class is best given all at once.

        `classes` declares all classes, so that `predict_proba` has their columns from the start.
        """
        return self.partial_fit_with(self._read, X, y, classes=classes)

    def partial_fit_with(
        self, read: Read, X: Images, y: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> Self:
        """The same as `fit_with`, for `partial_fit`."""
        features, inputs, labels = self._training_inputs(X, y, self._present_features())
        data = gather(read(inputs, features), labels)
        return self.partial_fit_features(data.rows, data.labels, classes)._with_names(data.names)

    def partial_fit_features(
        self, X: ArrayLike, y: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> Self:
        """`partial_fit`, for rows from `describe`."""
        labelled = y is not None or classes is not None
        every = with_declared(vars(self).get("classes_"), y, classes) if labelled else None
        if "features_" in vars(self):
            edges, pixels = self.features_.split(check_rows(X, self.features_))
            self._matcher().add(pixels, y, routing=edges, adapt=True)
            self._note_exemplars(self.exemplar_names_.tolist())
        else:
            self.fit_features(X, y)
        self.classes_ = self.classes_ if every is None else every
        return self

    def match(self, X: Images, k: int = 1) -> Matches:
        """Each image's `labels`, `clusters`, and k nearest `exemplars` with their `distances`.

        Exemplars count the training images in order; see `exemplar_names_` and `reconstruct`.
        Where a cluster has fewer than k members, exemplars are −1 and distances infinite.
        """
        return joined(self._each_batch(X, lambda rows: self.match_features(rows, k)))

    def match_features(self, X: ArrayLike, k: int = 1) -> Matches:
        """`match`, for rows from `describe`."""
        rows = check_rows(X, self._fitted_features(), empty=True)
        if not len(rows):
            one = self.match_features(np.zeros((1, rows.shape[1])), k)
            return Matches._make(None if field is None else field[:0] for field in one)
        edges, pixels = self.features_.split(rows)
        return self._matcher().match(pixels, k, routing=edges)

    def reconstruct(self, exemplars: ArrayLike) -> np.ndarray:
        """What is remembered of these exemplars: (..., height, width), in arbitrary contrast.

        With `color`, a last axis holds grey, red-green and yellow-blue.
        """
        self._fitted_features()
        rows, shape = self.matcher_.reconstruct(exemplars), self.features_.pixel_shape
        images = rows.reshape(*rows.shape[:-1], *shape)
        return images[..., 0, :, :] if shape[0] == 1 else np.moveaxis(images, -3, -1)

    def predict_features(self, X: ArrayLike) -> np.ndarray:
        """`predict`, for rows from `describe`."""
        matches = self.match_features(X)
        return matches.exemplars[:, 0] if matches.labels is None else matches.labels

    def predict_proba_features(self, X: ArrayLike) -> np.ndarray:
        """`predict_proba`, for rows from `describe`."""
        self._fitted_features()
        if self.classes_ is None:
            raise ValueError("this model was fitted without labels, so it has no class scores")
        # A class counts by the distance of its nearest exemplar, relative to the very nearest.
        matches = self.match_features(X, _RIVALS)
        distances = matches.distances.astype(np.float64) + 1e-12
        labels = np.asarray(self.matcher_.exemplar_classes_)[matches.exemplars]
        seen = np.asarray(self.matcher_.classes_)
        scores = np.zeros((len(labels), len(seen)))
        places = (np.arange(len(labels))[:, None], labels)
        np.maximum.at(scores, places, (distances[:, :1] / distances) ** _SHARPNESS)
        return spread_scores(scores / scores.sum(axis=1, keepdims=True), seen, self.classes_)

    def _matcher(self) -> NearestSubspaceMatcher:
        self.matcher_.n_jobs = self.n_jobs
        return self.matcher_

    def _note_exemplars(self, names: list[str]) -> None:
        new = range(len(names), len(self.matcher_.codes_))
        self.exemplar_names_ = np.array(names + [name_of(None, index) for index in new])
        self.classes_ = self.matcher_.classes_  # type: ignore[assignment]

    def _with_names(self, names: list[str]) -> Self:
        """Keep the names of the images that were just learnt."""
        known = self.exemplar_names_.tolist()
        for index, name in enumerate(names):
            if name != name_of(None, index):  # Nameless images go on counting from earlier calls.
                known[index - len(names)] = name
        self.exemplar_names_ = np.array(known)
        return self

    def _check_state(self) -> None:
        views, matcher = vars(self).get("features_"), vars(self).get("matcher_")
        validation.require(isinstance(views, TwoViews), "features_ is missing")
        validation.require(isinstance(matcher, NearestSubspaceMatcher), "matcher_ is missing")
        edges, pixels = self.features_.split(np.empty((0, self.features_.count)))
        validation.stored_array(matcher, "centres_", None, None, edges.shape[1])
        validation.stored_array(matcher, "means_", None, None, pixels.shape[1])
        validation.stored_array(self, "exemplar_names_", None, len(self.matcher_.codes_))
        if (seen := self.matcher_.classes_) is None:
            same = vars(self).get("classes_", ()) is None
        else:
            same = bool(np.isin(seen, validation.stored_classes(self)).all())
        validation.require(same, "classes_ are not the matcher's")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags
