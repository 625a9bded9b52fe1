"""How an image compares with the examples, each of which is judged as if it had not been learnt.

Its score is the Gaussian process's mean for its best class over the deviation, and the rank of that
among the examples' scores is a conformal p-value. An image of another kind altogether can still
score well, if one class is far nearer than the rest. Its strangeness shows that: how many of that
class's deviations it lies out, in the process's variance and in the statistics of the whole image.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import prefetch
from fastgabor.features.signature import BLOCKS
from fastgabor.recognizers.kernel_ridge import products, ridge
from fastgabor.recognizers.kernel_ridge.similarity import COLUMNS, Signatures

_VARIANCE_POWER = 0.55
_VARIED_CLASS_POWER = 0.25  # A class of varied images excuses part of the variance.
_PROFILE_PRIOR, _SPREAD_PRIOR = 3, 2  # The examples that the defaults are worth.
_LEAST_SPREAD = 0.05  # In logs.

# Probabilities are untouched until an image is odder than all but these shares of the examples.
_LOW_SHARE, _STRANGE_SHARE, _LEAST_STRANGENESS = 0.03, 0.1, 1.2
_SCORE_DEVIATION = 0.25
_FADING = 0.35, 0.12  # The slope and the bend of the log of trust, by deviations beyond that.
_FEW, _MOST_SLACK = 9, 2  # So few examples leave those bounds in doubt by one deviation.

_TRACE = 1e-8  # Of a rank.

_POOLED = [block for block in BLOCKS if block.name.endswith(("whole", "turned"))]
_STARTS = np.array([block.start for block in _POOLED], np.int64)
_STOPS = np.array([block.columns.stop for block in _POOLED], np.int64)
_ROUNDING = 0.2  # Of a byte, squared.


class Judgement(NamedTuple):
    scores: np.ndarray  # Higher for more familiar images.
    trust: np.ndarray  # From 0 to 1: the share of the probability that is not left to chance.


class _Usual:
    """Each class's mean and deviation of some measures, drawn towards those of all classes."""

    def __init__(self, values: np.ndarray, members: sparse.csr_array) -> None:
        sizes = members.sum(axis=1)[:, None]

        def shrunk(table: np.ndarray) -> np.ndarray:
            sums = members @ table
            overall = sums.sum(axis=0) / max(1, sizes.sum())
            return (sums + _SPREAD_PRIOR * overall) / (sizes + _SPREAD_PRIOR)

        self.means = shrunk(values)
        squares = np.square(values - members.T @ self.means)
        self.deviations = np.sqrt(shrunk(squares) + _LEAST_SPREAD**2)

    def excess(self, values: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Of each row, the largest in deviations."""
        return ((values - self.means[classes]) / self.deviations[classes]).max(axis=1)


class Judge:
    """Made from the centres, their labels, and their leave-one-out means and variances."""

    def __init__(
        self, centres: Signatures, labels: np.ndarray, means: np.ndarray, variances: np.ndarray
    ) -> None:
        every, self._counts = np.arange(len(labels)), np.bincount(labels)
        members = sparse.csr_array((np.ones(len(labels)), (labels, every)))
        means[every, labels] *= ridge.shortfalls(self._counts)[labels]
        # A class's images also stir the classes that resemble it, which counts in their favour.
        self._profiles = members @ means + _PROFILE_PRIOR * np.eye(len(self._counts))
        logs, best = np.log(variances), means.argmax(axis=1)
        self._variances = _Usual(logs[:, None], members)
        profiles = self._profiles[best] - (best == labels)[:, None] * means
        self.scores = self._scores(means, logs, best, profiles)
        self._ranked = np.sort(self.scores)

        sizes = self._counts[labels]
        self._centroids = _centroids(centres.take(labels.argsort()), self._counts, _STARTS, _STOPS)
        gaps = self._gaps(centres, labels, sizes / np.maximum(sizes - 1, 1))
        self._has_gaps = sizes.max() > 1  # A class's only example is its centroid.
        self._usual_gaps = _Usual(gaps, members * (sizes > 1))
        strangeness = self._strangeness(logs, gaps, labels)
        slack = min(_MOST_SLACK, (_FEW / len(labels)) ** 2)
        self._least_score = np.quantile(self.scores, _LOW_SHARE) - slack * _SCORE_DEVIATION
        usual = np.quantile(strangeness, 1 - _STRANGE_SHARE)
        self._most_strange = max(_LEAST_STRANGENESS, usual) + slack

    def judge(self, rows: np.ndarray, means: np.ndarray, variances: np.ndarray) -> Judgement:
        """For int8 descriptions, and the process's answers to them."""
        logs, best = np.log(variances), means.argmax(axis=1)
        scores, sizes = self._scores(means, logs, best, self._profiles[best]), self._counts[best]
        gaps = self._gaps(Signatures.of(rows), best, sizes / (sizes + 1))
        low = np.maximum(self._least_score - scores, 0) / _SCORE_DEVIATION
        odd = np.maximum(self._strangeness(logs, gaps, best) - self._most_strange, 0)
        beyond = np.hypot(low, odd)
        return Judgement(scores, np.exp(-_FADING[0] * beyond - _FADING[1] * beyond**2))

    def _scores(
        self, means: np.ndarray, logs: np.ndarray, best: np.ndarray, profiles: np.ndarray
    ) -> np.ndarray:
        strength = (means * profiles).sum(axis=1) / np.sqrt(np.square(profiles).sum(axis=1))
        excuse = _VARIED_CLASS_POWER * self._variances.means[best, 0]
        return np.log(np.maximum(strength, 1e-3)) - _VARIANCE_POWER * logs + excuse

    def _gaps(self, images: Signatures, classes: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """(image, block) logs of squared distances to centroids; `factors` undo their sampling."""
        squares = products.region_distances(
            images.rows, images.chosen, self._centroids, classes, _STARTS, _STOPS
        )
        return np.log(squares * factors[:, None] / (_STOPS - _STARTS) + _ROUNDING)

    def _strangeness(self, logs: np.ndarray, gaps: np.ndarray, classes: np.ndarray) -> np.ndarray:
        excess = self._variances.excess(logs[:, None], classes)
        return (excess + self._usual_gaps.excess(gaps, classes)) / 2 if self._has_gaps else excess


def p_values(scores: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """The share of the sorted scores, and of each score itself, that are no higher than it.

    A trace of the score is added, so that images beyond all examples can still be sorted.
    """
    ranks = ranked.searchsorted(scores, "right") + 1 + _TRACE * (np.arctan(scores) + np.pi / 2)
    return np.minimum(ranks / (len(ranked) + 1), 1)


@kernel
def _centroids(
    images: Signatures,
    counts: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
) -> np.ndarray:
    """Each class's mean description, as int8 (classes, COLUMNS), set only in these runs.

    The images are in the order of their classes, of which there are `counts` each.
    """
    out, members = np.empty((len(counts), COLUMNS), np.int8), images.chosen
    sums, first = np.empty(COLUMNS, np.int32), 0
    for label in range(len(counts)):
        for run in range(len(starts)):
            sums[starts[run] : stops[run]] = 0
        for place in range(first, first + counts[label]):
            ahead = members[min(place + 1, len(members) - 1)] * images.rows.shape[1]
            for run in range(len(starts)):
                for column in range(starts[run], stops[run], 64):
                    prefetch(images.rows, ahead + column)
                row, own = (
                    images.rows[members[place], starts[run] : stops[run]],
                    sums[starts[run] :],
                )
                for column in range(len(row)):
                    own[column] += row[column]
        first, share = first + counts[label], np.float32(1 / max(1, counts[label]))
        for run in range(len(starts)):
            mean, own = out[label, starts[run] : stops[run]], sums[starts[run] :]
            for column in range(len(mean)):
                mean[column] = np.int8(np.rint(np.float32(own[column]) * share))
    return out
