"""Fuzzy ARTMAP that finds its own scaling, vigilance and class weights."""

import dataclasses
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from artmap_nb import FuzzyARTMAP, validation
from fastgabor.recognizers.papers.vigilance_search import choose_setting, unit_rows, weighted

_TRIAL_VOTERS = 3


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class TunedARTMAP(ClassifierMixin, BaseEstimator):
    """The classifier inside `ArtmapRecognizer`, whose parameters these are.

    Rows are centred and scaled to unit length, and all columns share one range. Votes are weighted
    so that every class is equally likely, however many examples it had.

    Attributes
    ----------
    artmap_ : the fitted `FuzzyARTMAP`, with the chosen `vigilance`.
    centre_ : the mean training row.
    class_counts_, class_biases_ : a class's votes count `exp(bias) / count` times.
    """

    vigilance: float | None = None
    n_voters: int = 9
    principal: bool = True
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None

    @property
    def classes_(self) -> np.ndarray:
        return self.artmap_.classes_

    def fit(self, X: np.ndarray, y: ArrayLike) -> Self:
        """Choose the setting by cross-validation, then learn all rows with it."""
        voters = validation.check_count("n_voters", self.n_voters)
        seed = validation.draw_seed(self.random_state)
        _, labels = validation.merge_classes(None, validation.check_labels(y, len(X)))

        def network(vigilance: float, voters: int = min(voters, _TRIAL_VOTERS)) -> FuzzyARTMAP:
            return FuzzyARTMAP(
                vigilance=vigilance,
                alpha=0.2,
                power=16,
                n_voters=1 if vigilance == 1 else voters,  # They would all be the same.
                scaling="common",
                random_state=seed,
                n_jobs=self.n_jobs,
            )

        centre = X.mean(axis=0, dtype=np.float64).astype(np.float32)
        if not np.isfinite(centre).all():
            raise validation.not_finite(X)
        centred = X - centre
        setting = choose_setting(centred, labels, network, self.vigilance, self.principal, seed)
        self.artmap_ = network(setting.vigilance, voters).fit(unit_rows(centred), y)
        self.centre_, self.n_features_in_ = centre, X.shape[1]
        self.class_counts_, self.class_biases_ = np.bincount(labels), setting.biases
        return self

    def partial_fit(self, X: np.ndarray, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn further rows and classes with the setting that `fit` chose."""
        old, labels = self.classes_, validation.check_labels(y, len(X))
        self._artmap().partial_fit(unit_rows(X - self.centre_), labels)
        counts = np.bincount(self.classes_.searchsorted(labels), minlength=len(self.classes_))
        biases, moved = np.zeros(len(counts)), self.classes_.searchsorted(old)
        counts[moved] += self.class_counts_
        # They correct for the first images, so they fade as others come to outnumber those.
        biases[moved] = self.class_biases_ * self.class_counts_.sum() / counts.sum()
        self.class_counts_, self.class_biases_ = counts, biases
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Each class's share of the weighted votes."""
        votes = self._artmap().predict_proba(unit_rows(X - self.centre_))
        return weighted(votes, self.class_biases_, self.class_counts_)

    def predict(self, X: np.ndarray) -> np.ndarray:
        """The class with the largest share."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _artmap(self) -> FuzzyARTMAP:
        self.artmap_.n_jobs = self.n_jobs
        return self.artmap_

    def _check_state(self) -> None:
        artmap = vars(self).get("artmap_")
        validation.require(isinstance(artmap, FuzzyARTMAP), "artmap_ is missing")
        columns, classes = validation.stored_columns(self), len(validation.stored_classes(artmap))
        validation.require(self.artmap_.n_features_in_ == columns, "artmap_ has other columns")
        validation.stored_array(self, "centre_", np.float32, columns)
        counts = validation.stored_array(self, "class_counts_", np.int64, classes)
        biases = validation.stored_array(self, "class_biases_", np.float64, classes)
        validation.require(counts.min() > 0 and abs(biases).max() < 100, "a class has no weight")
