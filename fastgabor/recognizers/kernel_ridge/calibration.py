"""From a regression's answers to logits, in which every class counts the same."""

from typing import Self

import numpy as np
from scipy.optimize import minimize

# A class with more examples answers more strongly, by about this power of their number.
_SIZE_POWER = 0.55
SHARPNESS_PRIOR, _BIAS_PRIOR = 0.7, 0.5  # Standard deviations, in logs and logits.
_HEAVIEST = 4  # See `relative_weights`.


def relative_weights(labels: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
    """Positive weights with a mean of 1, bounded so that the heavy ones cannot silence the rest.

    No example counts more than 4 times its class's upper quartile, unless a tenth of all examples
    are that heavy. A class's mean weight stays within a factor of 4 of the median class's.
    """
    ranked, counts = sample_weights[np.lexsort((sample_weights, labels))], np.bincount(labels)
    quartiles = ranked[counts.cumsum() - counts + 3 * (counts - 1) // 4]
    common = np.quantile(sample_weights, 0.9, method="lower")
    upper = np.clip(common, quartiles, ranked[counts.cumsum() - 1])
    logs = np.log(sample_weights) - np.log(upper)[labels]  # In logs, nothing overflows.
    weights = np.exp(logs.clip(-30, np.log(_HEAVIEST)))
    levels = np.log(upper) + np.log(np.bincount(labels, weights) / counts)
    bounded = (levels - np.median(levels)).clip(-np.log(_HEAVIEST), np.log(_HEAVIEST))
    weights *= np.exp(bounded - levels + np.log(upper))[labels]
    return weights / weights.mean()


def class_sizes(labels: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
    """How many examples of equal weight each class is worth."""
    return np.bincount(labels, sample_weights) ** 2 / np.bincount(labels, sample_weights**2)


def class_gains(counts: np.ndarray) -> np.ndarray:
    """Each class's default factor from answers to logits. More classes make answers weaker."""
    typical = np.exp(np.log(counts).mean())
    return (7 + 2.6 * np.log(len(counts))) * (counts / typical) ** -_SIZE_POWER


def class_priors(labels: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
    """Each class's log odds: those of its mean weight.

    Classes count equally already, so weights that only make up for their sizes are set aside.
    """
    counts = np.bincount(labels)
    sizes, priors = np.log(counts), np.log(np.bincount(labels, sample_weights) / counts)
    sizes -= sizes.mean()
    priors += np.clip(-(priors * sizes).sum() / (np.square(sizes).sum() + 1e-12), 0, 1) * sizes
    return priors - priors.mean()


def shortfalls(counts: np.ndarray) -> np.ndarray:
    """How many times more strongly each class answers than with one of its examples left out."""
    return (counts / np.maximum(counts - 1, 1)) ** _SIZE_POWER


class LeaveOneOutLoss:
    """Judges leave-one-out answers by their log loss, with every class counting the same.

    The only example of a class cannot be recognised without itself, so it is not judged.
    """

    def __init__(
        self, labels: np.ndarray, counts: np.ndarray, sample_weights: np.ndarray | None = None
    ) -> None:
        self.labels, self.judged = labels, counts > 1.5
        self.sample_weights = np.ones(len(labels)) if sample_weights is None else sample_weights
        self.informative = self.judged.sum() > 1
        self.gains = class_gains(counts)
        self._own_gains = (self.gains * shortfalls(counts))[labels]
        present = np.bincount(labels, self.sample_weights, len(counts))
        shares = self.judged / np.where(present > 0, present, 1)
        # Together they weigh as much as the examples that are judged would, were classes equal.
        evenly = self.judged / np.maximum(np.bincount(labels, minlength=len(counts)), 1)
        scale = self.judged.sum() / max(evenly.sum(), 1e-9)
        self._weights = self.sample_weights * shares[labels] * scale

    @classmethod
    def of(cls, labels: np.ndarray, sample_weights: np.ndarray) -> Self:
        return cls(labels, class_sizes(labels, sample_weights), sample_weights)

    def balanced(self, table: np.ndarray) -> np.ndarray:
        """Leave-one-out answers, or slopes by them, scaled to suit the sizes of the classes."""
        own = np.arange(len(table)), self.labels
        out = table * self.gains
        out[own] = table[own] * self._own_gains
        return out

    def loss(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and its slope by each logit."""
        own, logits = (np.arange(len(logits)), self.labels), logits - logits.max(axis=1)[:, None]
        slopes = np.exp(logits)
        sums = slopes.sum(axis=1)
        slopes *= (self._weights / sums)[:, None]
        slopes[own] -= self._weights
        return float(self._weights @ (np.log(sums) - logits[own])), slopes


def calibrate(left_out: np.ndarray, trial: LeaveOneOutLoss) -> tuple[float, np.ndarray]:
    """The factor on `class_gains` and each class's bias that turn answers into logits."""
    if not trial.informative:
        return 1.0, np.zeros(len(trial.gains))
    answers, judged = trial.balanced(left_out), trial.judged

    def centred(values: np.ndarray) -> np.ndarray:
        # Without centring, classes that are never judged would lose to all the others.
        return _BIAS_PRIOR * judged * (values - values[judged].mean())

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.exp(SHARPNESS_PRIOR * point[0]) * answers
        loss, slopes = trial.loss(logits + centred(point[1:]))
        gradient = np.append(SHARPNESS_PRIOR * (slopes * logits).sum(), centred(slopes.sum(0)))
        return loss + point @ point / 2, gradient + point

    start = np.zeros(1 + len(judged))
    point = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * len(start)).x
    return float(np.exp(SHARPNESS_PRIOR * point[0])), centred(point[1:])
