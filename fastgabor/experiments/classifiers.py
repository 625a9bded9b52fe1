"""The baselines' classifiers. Most choose their own settings on the training images."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC

from fastgabor.experiments.descriptors import WeightedPart
from fastgabor.recognizers.kernel_ridge import calibration, ridge
from fastgabor.recognizers.kernel_ridge.sampling import spread_over_classes
from fastgabor.recognizers.papers.pca import WidePCA

_SAMPLE, _CENTRES = 1024, 4096  # The most examples that choose settings, and that are centres.
_PENALTIES, _WIDTHS, _FACTORS = (0.01, 0.001, 0.1, 1.0), (1.0, 0.3, 3.0), (1.0, 0.0, 4.0, 16.0)
_SHARPNESS = (0.25, 0.5, 1.0, 2.0, 4.0)
_EVIDENCE = 1.0  # The gain in log likelihood that it takes to leave a default.
_FOLDS = 3


def linear_probe() -> Pipeline:
    """Logistic regression on a network's centred features of unit length."""
    logistic = LogisticRegression(class_weight="balanced", max_iter=200)
    tuned = CrossValidated(logistic, (10, 100, 1, 1000))
    return make_pipeline(StandardScaler(with_std=False), Normalizer(), tuned)


def nearest_neighbour() -> KNeighborsClassifier:
    """Among rows of zero mean and unit length, the nearest is the best correlated."""
    return KNeighborsClassifier(1, algorithm="brute")


def pca_neighbour(n_components: int = 20) -> Pipeline:
    """One subspace for all classes, and the nearest neighbour in it."""
    return make_pipeline(WidePCA(n_components), nearest_neighbour())


def linear_svm() -> Pipeline:
    """An SVM with C = 1 in which every class counts the same."""
    return make_pipeline(CommonScale(), SVC(kernel="linear", class_weight="balanced"))


def tuned_linear_svm() -> Pipeline:
    """`linear_svm`, with the penalty that suits the training images."""
    scale, svm = linear_svm()
    return make_pipeline(scale, CrossValidated(svm, (1, 0.1, 0.01, 0.001)))


class CommonScale(TransformerMixin, BaseEstimator):
    """Divides all columns by one number, so that their mean variance is 1."""

    def fit(self, X: np.ndarray, y: object = None) -> Self:
        self.scale_ = math.sqrt(X.var(axis=0, dtype=np.float64).mean()) or 1.0
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return X / self.scale_


class GaussianRidge(ClassifierMixin, BaseEstimator):
    """Kernel ridge regression on a descriptor's standardised parts, each of unit length.

    Leave-one-out answers choose how much each part counts, colour included, the kernel's width and
    the penalty. Every class counts the same, as in `Recognizer`.
    """

    def __init__(self, parts: Sequence[WeightedPart]) -> None:
        self.parts = parts

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        self.mean_, self.scale_ = X.mean(axis=0), X.std(axis=0)
        for scale in self._split(self.scale_):
            # Without this floor, a column that hardly varies would drown the others.
            scale += scale.mean() / 2 if scale.mean() > 1e-6 else np.inf
        rows = self._standardised(X)
        sample = spread_over_classes(labels, _SAMPLE)
        self.weights_, self.penalty_ = self._choose(rows[sample], labels[sample])
        centres, targets = spread_over_classes(labels, _CENTRES), ridge.indicators(labels)
        sizes = [part.size for part in self.parts]
        self.centres_ = rows[centres] * np.repeat(self.weights_, sizes).astype(np.float32)
        kernel = self._kernel(rows)
        if len(centres) == len(rows):
            solution = ridge.solve_exactly(kernel, targets, self.penalty_)
        else:
            solution = ridge.solve_with_centres(
                kernel[centres], kernel.__getitem__, centres, targets, self.penalty_
            )
        self.coef_ = solution.coefficients * calibration.LeaveOneOutLoss(labels, counts).gains
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        scores = (self._kernel(self._standardised(X)) + ridge.OFFSET) @ self.coef_
        return self.classes_[scores.argmax(axis=1)]

    def _split(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, np.cumsum([part.size for part in self.parts])[:-1], axis=-1)

    def _standardised(self, X: np.ndarray) -> np.ndarray:
        rows = (X - self.mean_) / self.scale_
        for part in self._split(rows):
            part /= np.maximum(np.linalg.norm(part, axis=1, keepdims=True), 1e-12)
        return rows

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        return np.exp(rows @ self.centres_.T - float(self.weights_.sum()))

    def _choose(self, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
        """Choose the parts' weights (summing to 1 / width) and the penalty, one after another."""
        cosines = np.array([part @ part.T for part in self._split(rows)])
        usual = np.array([part.weight for part in self.parts]) * cosines.any(axis=(1, 2))
        trial = calibration.LeaveOneOutLoss(labels, np.bincount(labels))
        targets = ridge.indicators(labels)

        def weights(width: float, *factors: float) -> np.ndarray:
            return usual * factors / (width * usual @ factors or 1)

        @functools.cache
        def loss(penalty: float, *shape: float) -> float:
            shares = weights(*shape).astype(np.float32)
            kernel = np.exp(np.tensordot(shares, cosines, 1) - shares.sum())
            answers = trial.balanced(ridge.solve_exactly(kernel, targets, penalty).left_out)
            return min(trial.loss(sharpness * answers)[0] for sharpness in _SHARPNESS)

        choices = [_PENALTIES, _WIDTHS, *[_FACTORS] * len(usual)]
        best = [values[0] for values in choices]
        for place in reversed(range(len(best))) if trial.informative else ():
            rivals = ([*best[:place], value, *best[place + 1 :]] for value in choices[place])
            rival = min(rivals, key=lambda settings: loss(*settings))
            if loss(*rival) < loss(*best) - _EVIDENCE:
                best = rival
        return weights(*best[1:]), best[0]


class CrossValidated(ClassifierMixin, BaseEstimator):
    """A classifier whose `C` is the best of `values` in three folds. Ties go to the earlier.

    Unlike `GridSearchCV`, it accepts classes of one or two examples. A lone one is always learnt.
    """

    def __init__(self, estimator: BaseEstimator, values: Sequence[float]) -> None:
        self.estimator = estimator
        self.values = values

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        folds = np.argsort(np.argsort(labels, kind="stable")) % _FOLDS
        folds[counts[labels] == 1] = -1
        tests = [folds == fold for fold in np.unique(folds[folds >= 0])]

        def trained(value: float, chosen: np.ndarray | slice) -> BaseEstimator:
            # scikit-learn 1.10 replaces LogisticRegression's C by its inverse.
            penalty = {"alpha": 1 / value} if hasattr(self.estimator, "alpha") else {"C": value}
            return clone(self.estimator).set_params(**penalty).fit(X[chosen], y[chosen])

        def score(value: float) -> float:
            right = ((trained(value, ~test).predict(X[test]) == y[test], test) for test in tests)
            return round(sum((hits / counts[labels[test]]).sum() for hits, test in right), 9)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")  # Many tiny classes.
            self.C_ = max(self.values, key=score)
            self.estimator_ = trained(self.C_, slice(None))
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.estimator_.predict(X)
