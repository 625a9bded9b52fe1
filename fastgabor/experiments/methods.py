"""A method is what is computed once for each image, and an estimator that learns from it."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from fastgabor.experiments import baselines
from fastgabor.experiments.classifiers import GaussianRidge, linear_probe, tuned_linear_svm
from fastgabor.experiments.descriptors import Hog, Lbp, Pixels
from fastgabor.experiments.pretrained import PretrainedNetwork
from fastgabor.features.kinds import KINDS, features_of, make_features
from fastgabor.features.transformer import GaborFeatures
from fastgabor.io.errors import Errors
from fastgabor.io.items import is_path
from fastgabor.recognizers import RECOGNIZERS, make_recognizer
from fastgabor.recognizers.base import ImageClassifier, check_trained
from fastgabor.storage.files import load

Rows = np.ndarray | list[object]  # A view's features, or else the images themselves.
Entry: TypeAlias = BaseEstimator | tuple[str, BaseEstimator]  # It may name what it is to see.
Saved = ImageClassifier | str | os.PathLike[str]
SavedModels = Saved | list[Saved] | tuple[Saved, ...] | Mapping[str, Saved] | None

_DESCRIPTORS = {"pixels": Pixels, "hog": Hog, "lbp": Lbp}
_NETWORKS = "or a network such as facebook/dinov2-small"


class View(Protocol):
    """What a method sees of an image. Equal views are computed only once."""

    @property
    def count(self) -> int: ...

    def fill_rows(self, images: Any, rows: np.ndarray) -> Errors: ...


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
    "correlation": lambda: ("pixels", baselines.nearest_neighbour()),
    "pca": lambda: ("pixels", baselines.pca_neighbour()),
    "svm": lambda: make_recognizer("artmap", classifier=tuned_linear_svm()),
    "hog": lambda: ("hog", GaussianRidge(Hog().parts)),
    "lbp": lambda: ("lbp", GaussianRidge(Lbp().parts)),
}
MEANINGS = {
    "best": "Recognizer, this project's own",
    "artmap": "ArtmapRecognizer, Hamilton's",
    "expert": "ExpertRecognizer, Draper's",
    "correlation": "the best correlated image",
    "pca": "PCA, nearest neighbour",
    "svm": "Gabor, PCA, linear SVM",
}


def standard_methods(names: Iterable[str] | None = None) -> dict[str, Method]:
    """Recognisers, baselines and networks by their names; by default all but networks."""
    known = [*RECOGNIZERS, *BASELINES]
    methods = {}
    for name in known if names is None else [names] if isinstance(names, str) else names:
        if name in known:
            entry: Entry = BASELINES[name]() if name in BASELINES else make_recognizer(name)
        elif _names_a_network(name):
            entry = name, linear_probe()
        else:
            raise ValueError(f"methods must be among {', '.join(known)}, {_NETWORKS}; not {name!r}")
        methods[name] = as_method(entry)
    return methods


def chosen_methods(
    names: Iterable[str] | None, add: Mapping[str, Entry] | None, saved: Mapping[str, Method]
) -> dict[str, Method]:
    """Standard methods, a user's own, and saved models. With those, `names` defaults to none."""
    methods = standard_methods([] if names is None and saved else names)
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


def saved_methods(models: SavedModels) -> dict[str, Method]:
    """A trained recogniser or its file, or several. Each goes by its file's name, or its key."""
    if models is None:
        return {}
    if not isinstance(models, Mapping):
        named = enumerate(models, 1) if isinstance(models, list | tuple) else [("", models)]
        models = {
            os.fspath(m) if isinstance(m, str | os.PathLike) else f"model {n}".strip(): m
            for n, m in named
        }
    methods = {}
    for name, given in models.items():
        model = check_trained(load(given) if is_path(given) else given, name)
        if model.classes_ is None:
            raise ValueError(f"{name}: this {type(model).__name__} has learnt no labels")
        methods[str(name)] = Method(model.features_, model, trained=True)
    return methods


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
