"""How an image compares with the examples, each of which is judged as if it had not been learnt.

Its score is the Gaussian process's mean for its best class over the deviation, and the rank of that
among the examples' scores is a conformal p-value. An image of another kind altogether can still
score well, if one class is far nearer than the rest. Its strangeness shows that: how many of that
class's deviations it lies out, in the process's variance and in the statistics of the whole image.
"""

import math

import numpy as np
from scipy import sparse

from artmap_nb.runtime.compiler import kernel
from fastgabor.features.signature import BLOCKS
from fastgabor.recognizers.kernel_ridge import calibration, products
from fastgabor.recognizers.kernel_ridge.layout import COLUMNS

_VARIANCE_POWER = 0.55
_ODDS_POWER = 0.9
_VARIED_CLASS_POWER = 0.25  # A class of varied images excuses part of the variance.
_PROFILE_PRIOR, _SPREAD_PRIOR = 3, 2  # The defaults count as much as this many examples.
_LEAST_SPREAD = 0.05  # In logs.

# Probabilities begin to fade once an image is odder than all but these shares of the examples.
_LOW_SHARE, _STRANGE_SHARE, _LEAST_STRANGENESS = 0.03, 0.1, 1.2
_SCORE_DEVIATION = 0.25
_FADING = 0.35, 0.12  # The slope and the bend of the log of trust, by deviations beyond that.
_FEW, _MOST_SLACK = 9, 2  # With 9 examples those bounds are widened by one deviation.

_BELOW_ALL_SCORES = -1e5
_TIE_BREAK = 1e-8  # In ranks.

_POOLED = [block for block in BLOCKS if block.name.endswith(("whole", "turned"))]
_RUNS = np.array([(block.start, block.columns.stop) for block in _POOLED], np.int64)
_ROUNDING = 0.2  # The squared distance a column that rounding to bytes can cause.


class _ClassSpread:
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
        """How many deviations each row's most unusual measure lies above its class's mean."""
        return ((values - self.means[classes]) / self.deviations[classes]).max(axis=1)


class FamiliarityScorer:
    """Scores images. It learns what is usual from the centres' leave-one-out answers.

    The centres are `rows[centres]`. Their own `scores` are computed, unless they were stored.
    """

    def __init__(
        self,
        rows: np.ndarray,
        centres: np.ndarray,
        labels: np.ndarray,
        answers: tuple[np.ndarray, np.ndarray],
        scores: np.ndarray | None,
    ) -> None:
        own, self._counts = (np.arange(len(labels)), labels), np.bincount(labels)
        members = sparse.csr_array((np.ones(len(labels)), own[::-1]))
        means, logs, raised = answers[0], np.log(answers[1]), answers[0].copy()
        raised[own] *= calibration.shortfalls(self._counts)[labels]
        # A class's images also raise the means of similar classes, which counts in their favour.
        self._profiles = members @ raised + _PROFILE_PRIOR * np.eye(len(self._counts))
        self._variances = _ClassSpread(logs[:, None], members)
        if scores is None:
            # A new image is answered by one more example of its class than a left-out one is. That
            # raises the odds of the class's mean, so a mean that is near 1 already gains nothing.
            gains = (self._counts / np.maximum(self._counts - 1, 1))[labels] ** _ODDS_POWER
            raised[own] = means[own] * gains / (1 + (gains - 1) * means[own].clip(0, 1))
            scores = self.left_out_scores(raised, logs, labels)
        self.scores = scores

        sizes = self._counts[labels]
        sums = np.zeros((len(self._counts), COLUMNS), np.float32)
        _add_by_class(rows, centres, labels, _RUNS, sums)
        sums *= (1 / self._counts[:, None]).astype(np.float32)
        self._centroids = np.rint(sums).astype(np.int8)
        gaps = self._gaps(rows, centres, labels, sizes / np.maximum(sizes - 1, 1))
        self._has_gaps = sizes.max() > 1  # A class's only example is its centroid.
        self._usual_gaps = _ClassSpread(gaps, members * (sizes > 1))
        strangeness = self._strangeness(logs, gaps, labels)
        slack = min(_MOST_SLACK, (_FEW / len(labels)) ** 2)
        self._least_score = np.quantile(self.scores, _LOW_SHARE) - slack * _SCORE_DEVIATION
        usual = np.quantile(strangeness, 1 - _STRANGE_SHARE)
        self._most_strange = max(_LEAST_STRANGENESS, usual) + slack

    def judge(
        self, rows: np.ndarray, means: np.ndarray, variances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Judge int8 descriptions by the Gaussian process's means and variances.

        Returns their scores, and their trust: the share of the probability not left to chance.
        """
        logs, best = np.log(variances), means.argmax(axis=1)
        scores, sizes = self._scores(means, logs, best, self._profiles[best]), self._counts[best]
        gaps = self._gaps(rows, np.arange(len(rows), dtype=np.int64), best, sizes / (sizes + 1))
        low = np.maximum(self._least_score - scores, 0) / _SCORE_DEVIATION
        odd = np.maximum(self._strangeness(logs, gaps, best) - self._most_strange, 0)
        beyond = np.hypot(low, odd)
        return scores, np.exp(-_FADING[0] * beyond - _FADING[1] * beyond**2)

    def left_out_scores(
        self, means: np.ndarray, logs: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        """The centres' scores, from their left-out means and the logs of their variances."""
        best = means.argmax(axis=1)
        profiles = self._profiles[best] - (best == labels)[:, None] * means
        return self._scores(means, logs, best, profiles)

    def _scores(
        self, means: np.ndarray, logs: np.ndarray, best: np.ndarray, profiles: np.ndarray
    ) -> np.ndarray:
        strength = (means * profiles).sum(axis=1) / np.sqrt(np.square(profiles).sum(axis=1))
        excuse = _VARIED_CLASS_POWER * self._variances.means[best, 0]
        return np.log(np.maximum(strength, 1e-3)) - _VARIANCE_POWER * logs + excuse

    def _gaps(
        self, rows: np.ndarray, chosen: np.ndarray, classes: np.ndarray, factors: np.ndarray
    ) -> np.ndarray:
        """(image, block) logs of squared distances to centroids; `factors` undo their sampling."""
        squares = products.region_distances(rows, chosen, self._centroids, classes, _RUNS)
        return np.log(squares * factors[:, None] / np.ptp(_RUNS, axis=1) + _ROUNDING)

    def _strangeness(self, logs: np.ndarray, gaps: np.ndarray, classes: np.ndarray) -> np.ndarray:
        excess = self._variances.excess(logs[:, None], classes)
        return (excess + self._usual_gaps.excess(gaps, classes)) / 2 if self._has_gaps else excess


def p_values(scores: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """The share of the sorted scores, and of each score itself, that are no higher than it.

    A trace of the score is added, so that images beyond all examples can still be sorted.
    """
    ranks = ranked.searchsorted(scores, "right") + 1 + _TIE_BREAK * (np.arctan(scores) + np.pi / 2)
    return np.minimum(ranks / (len(ranked) + 1), 1)


def least_score(p_value: float, ranked: np.ndarray) -> float:
    """The lowest score whose entry of `p_values` reaches this one."""
    below = math.ceil(p_value * (len(ranked) + 1) - 1 - 1e-9)
    return float(ranked[below - 1]) if below > 0 else _BELOW_ALL_SCORES


@kernel
def _add_by_class(
    rows: np.ndarray, chosen: np.ndarray, labels: np.ndarray, runs: np.ndarray, sums: np.ndarray
) -> None:
    """Add each image's values in these runs of columns to its class's row of `sums`."""
    for place in range(len(labels)):
        for run in range(len(runs)):
            row = rows[chosen[place], runs[run, 0] : runs[run, 1]]
            target = sums[labels[place], runs[run, 0] :]
            for column in range(len(row)):
                target[column] += row[column]
