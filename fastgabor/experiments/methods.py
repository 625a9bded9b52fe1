"""A method is what is computed once for each image, and an estimator that learns from it."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from fastgabor.experiments.classifiers import (
    GaussianRidge,
    linear_probe,
    nearest_neighbour,
    pca_neighbour,
    tuned_linear_svm,
)
from fastgabor.experiments.descriptors import GreySquare, Hog, Lbp
from fastgabor.experiments.pretrained import PretrainedNetwork
from fastgabor.features.kinds import KINDS, features_of, make_features
from fastgabor.features.transformer import GaborFeatures
from fastgabor.images.pixel_table import Decoded
from fastgabor.io.errors import Errors
from fastgabor.recognizers import RECOGNIZERS, make_recognizer
from fastgabor.recognizers.base import ImageClassifier

Rows = np.ndarray | list[object]  # A view's features, or else the images themselves.
Entry: TypeAlias = BaseEstimator | tuple[str, BaseEstimator]  # It may name what it is to see.

_DESCRIPTORS = {"pixels": GreySquare, "hog": Hog, "lbp": Lbp}
_NETWORKS = "or a network such as facebook/dinov2-small"


class View(Protocol):
    """What a method sees of an image. Equal views are computed only once."""

    @property
    def count(self) -> int: ...

    def fill_rows(self, images: Decoded, rows: np.ndarray) -> Errors: ...


class Method(NamedTuple):
    view: View | None  # None if the estimator takes the images themselves.
    estimator: BaseEstimator
    trained: bool = False  # A saved model, which is scored as it is.

    def fitted(self, X: Rows, y: np.ndarray, seed: int, n_jobs: int | None) -> BaseEstimator:
        """A trained copy of the estimator.

        Any `random_state` or `n_jobs` that the estimator has left as None gets ours.
        """
        model = (copy.deepcopy if self.trained else clone)(self.estimator)
        defaults = {"random_state": seed, "n_jobs": n_jobs}
        for name, value in (parameters := model.get_params()).items():
            owner, _, key = name.rpartition("__")
            # LogisticRegression has no use for threads, and warns when it is given some.
            idle = key == "n_jobs" and type(parameters.get(owner, model)) is LogisticRegression
            if value is None and not idle and (default := defaults.get(key)) is not None:
                model.set_params(**{name: default})
        if not self.trained:
            (model.fit_features if self._takes_rows else model.fit)(X, y)
        return model

    def answers(self, model: BaseEstimator, X: Rows) -> np.ndarray:
        """A label for each image, from a model that `fitted` gave."""
        predict = model.predict_features if self._takes_rows else model.predict
        return np.asarray(predict(X)).reshape(len(X))

    @property
    def _takes_rows(self) -> bool:
        return self.view is not None and isinstance(self.estimator, ImageClassifier)


def as_method(entry: Entry) -> Method:
    """An estimator, or a pair of what it is to see and the estimator."""
    seen, estimator = entry if isinstance(entry, tuple) and len(entry) == 2 else (None, entry)
    needs = ("fit", "predict", "get_params")
    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in needs):
        raise TypeError(f"expected a scikit-learn classifier such as SVC(), not {estimator!r}")
    view = None if seen == "images" else _view("linear" if seen is None else seen)
    parts = [estimator, *estimator.get_params().values()]
    if not any(isinstance(part, ImageClassifier | GaborFeatures) for part in parts):
        return Method(view, estimator)
    if seen not in (None, "images"):
        raise ValueError(f"{estimator!r} extracts its own features, so it cannot see {seen!r}")
    if isinstance(estimator, ImageClassifier):
        return Method(estimator.make_features(), estimator)
    if isinstance(estimator, Pipeline) and isinstance(estimator[0], GaborFeatures):
        return Method(features_of(estimator[0]), estimator[1:])
    return Method(None, estimator)


BASELINES: dict[str, Callable[[], Entry]] = {
    "correlation": lambda: ("pixels", nearest_neighbour()),
    "pca": lambda: ("pixels", pca_neighbour()),
    "svm": lambda: make_recognizer("artmap", classifier=tuned_linear_svm()),
    "hog": lambda: ("hog", GaussianRidge(Hog().parts)),
    "lbp": lambda: ("lbp", GaussianRidge(Lbp().parts)),
}
STANDARD = (*RECOGNIZERS, *BASELINES)


def standard_method(name: str) -> Method:
    """A recogniser, a baseline or a network, by its name."""
    if name in STANDARD:
        return as_method(BASELINES[name]() if name in BASELINES else make_recognizer(name))
    if _names_a_network(name):
        return as_method((name, linear_probe()))
    raise ValueError(f"methods must be among {', '.join(STANDARD)}, {_NETWORKS}; not {name!r}")


def chosen_methods(
    names: Iterable[str] | None, add: Mapping[str, Entry] | None, saved: Mapping[str, Method]
) -> dict[str, Method]:
    """Standard methods, a user's own, and saved models. With those, `names` defaults to none."""
    if names is None:
        names = () if saved else STANDARD
    methods = {
        name: standard_method(name) for name in ([names] if isinstance(names, str) else names)
    }
    added = ((str(name), as_method(entry)) for name, entry in (add or {}).items())
    for name, method in [*added, *saved.items()]:
        if methods.setdefault(name, method) is not method:
            raise ValueError(f"there is already a method called {name!r}")
    if not methods:
        raise ValueError("there are no methods to compare")
    return methods


def reading_options(
    methods: Mapping[str, Method], channel_axis: int | None, alpha: bool
) -> dict[str, Any]:
    """How to read the images: as the user says, or else as the methods' own features do."""
    views = [method.view for method in methods.values()]
    axes = {getattr(view, "channel_axis", None) for view in views} - {None}
    if channel_axis is None and len(axes) > 1:
        raise ValueError("the methods differ in channel_axis; give the one that the images have")
    return {
        "channel_axis": next(iter(axes), None) if channel_axis is None else channel_axis,
        "alpha": alpha or any(getattr(view, "alpha", False) for view in views),
    }


def _view(name: str) -> View:
    if name in _DESCRIPTORS:
        return _DESCRIPTORS[name]()
    if name in KINDS:
        return make_features(name)
    if _names_a_network(name):
        return PretrainedNetwork(name)
    known = ", ".join(["images", *_DESCRIPTORS, *KINDS])
    raise ValueError(f"an estimator sees {known}, {_NETWORKS}; not {name!r}")


def _names_a_network(name: object) -> bool:
    """Whether it is "owner/name", or a path. A bare word is more likely a typo."""
    return isinstance(name, str) and ("/" in name or os.sep in name)
