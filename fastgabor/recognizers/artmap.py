"""Hamilton's pipeline: Gabor features, principal components, Fuzzy ARTMAP."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from artmap_nb import FuzzyARTMAP, validation
from fastgabor.features.base import Features
from fastgabor.features.kinds import make_features
from fastgabor.recognizers.base import ImageClassifier
from fastgabor.recognizers.pca import WidePCA


class ArtmapRecognizer(ImageClassifier):
    """Hamilton's recogniser (2013)."""

    def __init__(
        self,
        *,
        n_components: int | None = 50,
        classifier: Any = None,
        vigilance: float | None = None,
        n_voters: int = 9,
        kind: str = "linear",
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.classifier = classifier
        self.vigilance = vigilance
        self.n_voters = n_voters
        self.kind = kind
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def make_features(self) -> Features:
        return make_features(self.kind)

    def _learn(self, X: np.ndarray, y: ArrayLike | None) -> None:
        labels = validation.check_labels(y, len(X))
        self.pca_ = None if self.n_components is None else WidePCA(self.n_components).fit(X)
        default = FuzzyARTMAP(
            vigilance=self.vigilance or 0.85,
            n_voters=self.n_voters,
            scaling="common",
            random_state=self.random_state,
        )
        classifier = default if self.classifier is None else clone(self.classifier)
        self.classifier_ = classifier.fit(self._reduced(X), labels)
        self.classes_ = self.classifier_.classes_

    def _reduced(self, X: np.ndarray) -> np.ndarray:
        return X if self.pca_ is None else self.pca_.transform(X)

    def _decide(self, X: np.ndarray) -> np.ndarray:
        return self.classifier_.predict(self._reduced(X))

    def _scores(self, X: np.ndarray) -> np.ndarray:
        return self.classifier_.predict_proba(self._reduced(X))
