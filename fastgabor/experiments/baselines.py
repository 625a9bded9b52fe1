"""The simple methods that the papers measure themselves against."""

import math
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

from artmap_nb import NearestSubspaceMatcher
from fastgabor.recognizers.papers.pca import WidePCA


def nearest_neighbour() -> KNeighborsClassifier:
    """Among rows of zero mean and unit length, the nearest is the best correlated."""
    return KNeighborsClassifier(1, algorithm="brute")


def pca_neighbour(n_components: int = 20) -> Pipeline:
    """One subspace for all classes, and the nearest neighbour in it."""
    return make_pipeline(WidePCA(n_components), nearest_neighbour())


def linear_svm() -> Pipeline:
    """An SVM with C = 1 in which every class counts the same."""
    return make_pipeline(CommonScale(), SVC(kernel="linear", class_weight="balanced"))


class CommonScale(TransformerMixin, BaseEstimator):
    """Divides all columns by one number, so that their mean variance is 1."""

    def fit(self, X: np.ndarray, y: object = None) -> Self:
        self.scale_ = math.sqrt(X.var(axis=0, dtype=np.float64).mean()) or 1.0
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return X / self.scale_


class ClusterMajority(ClassifierMixin, BaseEstimator):
    """The commonest label in the nearest k-means cluster."""

    def __init__(self, n_clusters: int, random_state: int | None = 0) -> None:
        self.n_clusters = n_clusters
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        # The full system's own clusters, so that only the step after them differs.
        self.matcher_ = NearestSubspaceMatcher(n_components=1, **self.get_params())
        clusters = self.matcher_.fit(X[:, :1], routing=X).exemplar_clusters_
        self.classes_, labels = np.unique(y, return_inverse=True)
        counts = np.zeros((clusters.max() + 1, len(self.classes_)), int)
        np.add.at(counts, (clusters, labels), 1)
        self.majorities_ = self.classes_[counts.argmax(axis=1)]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.majorities_[self.matcher_.match(X[:, :1], routing=X).clusters]
