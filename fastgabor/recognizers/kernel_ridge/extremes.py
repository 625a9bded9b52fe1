"""Local flaws: is any place in an image more extreme than in good images of its kind?"""

import numpy as np
from scipy import linalg

from fastgabor.recognizers.kernel_ridge.posterior import weighted_sums
from fastgabor.recognizers.kernel_ridge.products import Signatures
from fastgabor.recognizers.kernel_ridge.similarity import extra_values
from fastgabor.recognizers.kernel_ridge.surfaces import CONTEXT, EXTREMES

_PENALTY = 20.0
_WORST = EXTREMES // 32  # A flaw shows in only a few extremes.
_LEAST_SPREAD = 0.08  # Of the extremes' typical deviation.
_TINY = 1e-3
_UPPER_TENTH = 1.28  # Of a standard normal variable.


class Extremes:
    """Joins the whole image's score with one for its extremes.

    A rougher or more striped image has other extremes, so a ridge regression first predicts them
    from its context. Each example is judged as if it had not been learnt.
    """

    def __init__(self, examples: Signatures, scores: np.ndarray) -> None:
        values = extra_values(examples.rows)[examples.chosen].astype(float)
        self._mean, count = values.mean(axis=0), len(values)
        self._scales = values[:, EXTREMES:].std(axis=0) + _TINY
        extremes, context = self._split(values)
        inverse = linalg.inv(context.T @ context + _PENALTY * np.eye(CONTEXT))
        self._inverse, self._slopes = inverse.copy(), inverse @ (context.T @ extremes)
        self._count = count
        leverage = ((context @ inverse) * context).sum(axis=1, keepdims=True) + 1 / count
        residuals = (extremes - context @ self._slopes) / np.sqrt(np.maximum(1 - leverage, _TINY))
        squares = np.square(residuals)
        self._variances = squares.mean(axis=0)
        self._floor = _LEAST_SPREAD**2 * self._variances.mean() + _TINY**2
        others = (count * self._variances - squares) / max(1, count - 1)
        oddities = np.stack([self._oddity(residuals, others), -scores])
        self._middles, upper = np.quantile(oddities, [0.5, 0.9], axis=1, keepdims=True)
        self._spreads = (upper - self._middles) / _UPPER_TENTH + _TINY
        self.scores = self._joined(oddities)

    def judge(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The joint scores of int8 descriptions, which have these scores as wholes."""
        extremes, context = self._split(extra_values(rows).astype(float))
        leverage = (weighted_sums(context, self._inverse) * context).sum(axis=1, keepdims=True)
        residuals = extremes - weighted_sums(context, self._slopes)
        residuals /= np.sqrt(1 + leverage + 1 / self._count)
        return self._joined(np.stack([self._oddity(residuals, self._variances), -scores]))

    def _split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        extremes, context = np.hsplit(values - self._mean, [EXTREMES])
        return extremes, context / self._scales

    def _oddity(self, residuals: np.ndarray, variances: np.ndarray) -> np.ndarray:
        worst = np.sort(residuals / np.sqrt(variances + self._floor), axis=1)[:, -_WORST:]
        return np.log(np.maximum(worst.mean(axis=1), _TINY))

    def _joined(self, oddities: np.ndarray) -> np.ndarray:
        # An image that is odd in one way is not excused by being very usual in the other.
        return -np.logaddexp(0, 1.5 * (oddities - self._middles) / self._spreads).sum(axis=0)
