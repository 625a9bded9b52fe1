"""A method is what is computed once for each image, and an estimator that learns from it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fastgabor.experiments import baselines
from fastgabor.features.kinds import KINDS, features_of, make_features
from fastgabor.features.transformer import GaborFeatures
from fastgabor.recognizers import RECOGNIZERS, make_recognizer
from fastgabor.recognizers.base import ImageClassifier


class View(Protocol):
    """What a method sees of an image. Equal views are computed only once."""

    @property
    def count(self) -> int: ...

    def fill(self, pixels: np.ndarray, row: np.ndarray) -> None: ...


class Method(NamedTuple):
    view: View | None  # None if the estimator takes the images themselves.
    estimator: Any

    def fitted(self, X: Any, y: np.ndarray, seed: int, n_jobs: int | None) -> Callable[[Any], Any]:
        """Train a copy of the estimator, and return its way to predict.

        The seed and the threads go wherever the estimator has left them open.
        """
        model, defaults = clone(self.estimator), {"random_state": seed, "n_jobs": n_jobs}
        for name, value in model.get_params().items():
            if value is None and (default := defaults.get(name.split("__")[-1])) is not None:
                model.set_params(**{name: default})
        if self.view is not None and isinstance(model, ImageClassifier):
            return model.fit_features(X, y).predict_features
        model.fit(X, y)
        return model.predict


def as_method(entry: Any) -> Method:
    """An estimator, or a pair of what it is to see and the estimator."""
    seen, estimator = entry if isinstance(entry, tuple) and len(entry) == 2 else (None, entry)
    needs = ("fit", "predict", "get_params")
    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in needs):
        raise TypeError(f"expected a scikit-learn classifier such as SVC(), not {estimator!r}")
    if seen not in (None, "images", "pixels", *KINDS):
        raise ValueError(f"an estimator sees images, pixels, {', '.join(KINDS)}; not {seen!r}")
    parts = [estimator, *estimator.get_params().values()]
    if not any(isinstance(part, ImageClassifier | GaborFeatures) for part in parts):
        if seen in ("images", "pixels"):
            return Method(baselines.Pixels() if seen == "pixels" else None, estimator)
        return Method(make_features(seen or "linear"), estimator)
    if seen not in (None, "images"):
        raise ValueError(f"{estimator!r} extracts its own features, so it cannot see {seen!r}")
    if isinstance(estimator, ImageClassifier):
        return Method(estimator.make_features(), estimator)
    if isinstance(estimator, Pipeline) and isinstance(estimator[0], GaborFeatures):
        return Method(features_of(estimator[0]), estimator[1:])
    return Method(None, estimator)


BASELINES: dict[str, Callable[[], Any]] = {
    "correlation": lambda: ("pixels", baselines.nearest_neighbour()),
    "pca": lambda: ("pixels", baselines.pca_neighbour()),
    "svm": lambda: make_recognizer("artmap", classifier=baselines.linear_svm()),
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
    """Recognisers and baselines by their names; by default all."""
    known = [*RECOGNIZERS, *BASELINES]
    methods = {}
    for name in known if names is None else [names] if isinstance(names, str) else names:
        if name not in known:
            raise ValueError(f"methods must be among {', '.join(known)}; not {name!r}")
        methods[name] = as_method(BASELINES[name]() if name in BASELINES else make_recognizer(name))
    return methods
