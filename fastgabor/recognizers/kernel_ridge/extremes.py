"""Local flaws: is any place in an image more extreme than in good images of its kind?"""

import numpy as np
from scipy import linalg

from fastgabor.recognizers.kernel_ridge.posterior import weighted_sums
from fastgabor.recognizers.kernel_ridge.surfaces import CONTEXT, EXTREMES

_PENALTY = 20.0
_FOLDS = 32
_WORST = EXTREMES // 32  # A flaw shows in only a few extremes.
_LEAST_SPREAD = 0.08  # Of the extremes' typical deviation.
_TINY = 1e-3
_UPPER_TENTH = 1.28  # Of a standard normal variable.


class Extremes:
    """How odd an image's most extreme places are, beside those of some examples.

    A rougher or more striped image has other extremes, so a ridge regression first predicts them
    from its context. Both are in an image's `values`, the ones that follow its signature.
    """

    def __init__(self, values: np.ndarray) -> None:
        self._mean, self._count = values.mean(axis=0, dtype=float), len(values)
        self._scales = values[:, EXTREMES:].std(axis=0, dtype=float) + _TINY
        extremes, context = self._split(values)
        inverse = linalg.inv(context.T @ context + _PENALTY * np.eye(CONTEXT))
        self._inverse, self._slopes = inverse.copy(), inverse @ (context.T @ extremes)
        leverage = ((context @ inverse) * context).sum(axis=1, keepdims=True) + 1 / len(values)
        self.residuals = (extremes - context @ self._slopes) / np.sqrt(
            np.maximum(1 - leverage, _TINY)
        )
        self.variances = np.square(self.residuals).mean(axis=0)
        self._floor = _LEAST_SPREAD**2 * self.variances.mean() + _TINY**2

    def oddities(self, values: np.ndarray) -> np.ndarray:
        """For new images. Higher is odder."""
        extremes, context = self._split(values)
        leverage = (weighted_sums(context, self._inverse) * context).sum(axis=1, keepdims=True)
        residuals = extremes - weighted_sums(context, self._slopes)
        return self.worst(residuals / np.sqrt(1 + leverage + 1 / self._count), self.variances)

    def worst(self, residuals: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The log of the mean of each row's few largest residuals, in deviations."""
        worst = np.sort(residuals / np.sqrt(variances + self._floor), axis=1)[:, -_WORST:]
        return np.log(np.maximum(worst.mean(axis=1), _TINY))

    def _split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        extremes, context = np.hsplit(values - self._mean, [EXTREMES])
        return np.ascontiguousarray(extremes), context / self._scales


def left_out_oddities(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each example's oddity to a model that has seen neither it nor the rest of its group.

    Every mean and deviation is estimated again. With few examples, a shortcut that kept any of them
    would make the examples look more usual than new images do.
    """
    folds, oddities = np.unique(groups, return_inverse=True)[1] % _FOLDS, np.zeros(len(values))
    for fold in range(folds.max() + 1 if folds.any() else 0):
        oddities[folds == fold] = Extremes(values[folds != fold]).oddities(values[folds == fold])
    return oddities


def joint_scores(signs: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """One score from (2, images) signs of a flaw, scaled by the examples' `usual` ones."""
    middles, upper = np.quantile(usual, [0.5, 0.9], axis=1, keepdims=True)
    spreads = (upper - middles) / _UPPER_TENTH + _TINY
    # An image that is odd in one way is not excused by being very usual in the other.
    return -np.logaddexp(0, 1.5 * (signs - middles) / spreads).sum(axis=0)
