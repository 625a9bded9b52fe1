"""Methods' answers on the same splits, and the scores that follow from them."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastgabor.experiments.significance import corrected_t_test, crossed_t_test, mcnemar
from fastgabor.experiments.splits import Split
from fastgabor.extraction.results import Failure


class Mistake(NamedTuple):
    """An image that a method got wrong in `wrong` of the `tested` splits that tested it."""

    image: int  # Its place in `names`.
    name: str
    label: Any
    predicted: Any  # The commonest wrong answer.
    wrong: int
    tested: int


class Seconds(NamedTuple):
    """CPU time to describe an image and to answer for it, and elapsed time to train once."""

    describe: float
    train: float
    answer: float


@dataclasses.dataclass(repr=False, eq=False)
class Results:
    """The figures of a `Comparison`, which adds the ways to present them."""

    names: list[str]
    labels: np.ndarray
    images: list[Any]
    splits: Sequence[Split]
    predictions: dict[str, list[np.ndarray]]
    seconds: dict[str, Seconds]
    failures: list[Failure]
    copies: int = 0
    part: str | None = None
    curves: dict[int, Self] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def classes(self) -> np.ndarray:
        """The sorted labels of the images that the splits use."""
        return np.unique(self.labels[np.concatenate([np.concatenate(s) for s in self.splits])])

    @property
    def ranking(self) -> list[str]:
        """The methods, from the highest mean balanced accuracy down."""
        means = {name: self.accuracy(name, balanced=True).mean() for name in self.predictions}
        return sorted(means, key=lambda name: -round(means[name], 12))

    def accuracy(self, method: str, *, balanced: bool = False) -> np.ndarray:
        """Each split's share of right answers or, if `balanced`, the mean over its classes."""
        if not balanced:
            return np.array([right.mean() for right in self._right(method)])
        pairs = zip(self.splits, self._right(method), strict=True)
        return np.array([np.average(right, weights=self._weights(s.test)) for s, right in pairs])

    def p_value(self, first: str, second: str) -> float:
        """The chance of so large a gap in balanced accuracy between two equally good methods.

        It is the corrected resampled t-test's, which allows for splits that share images. With one
        split, or one gap in all, there is no spread to go by, so it is McNemar's on one split.
        Splits that all test the same images get a t-test over both images and splits.
        """
        gaps = self.accuracy(first, balanced=True) - self.accuracy(second, balanced=True)
        if np.ptp(gaps) < 1e-12:
            return mcnemar(self._right(first)[0], self._right(second)[0])
        test = self.splits[0].test
        if all(np.array_equal(split.test, test) for split in self.splits):
            wins = np.subtract(self._right(first), self._right(second), dtype=float)
            return crossed_t_test(wins * self._weights(test))
        learnt, tested = (sum(map(len, side)) for side in zip(*self.splits, strict=True))
        return corrected_t_test(gaps, tested / learnt)

    def mcnemar(self, first: str, second: str) -> float:
        """McNemar's p over all trials. It is too small if images are tested more than once."""
        return mcnemar(*(np.concatenate(self._right(name)) for name in (first, second)))

    def confusion(self, method: str) -> np.ndarray:
        """Counts over all splits: true classes down, answers across, both as in `classes`."""
        return self.counts(method, self.classes.tolist())[:, :-1]

    def counts(self, method: str, classes: Sequence[object]) -> np.ndarray:
        """`confusion` for some of the classes, with a last column for all other answers."""
        places = {label: place for place, label in enumerate(classes)}
        counts = np.zeros((len(classes), len(classes) + 1), int)
        for (label, answer), count in self.pairs(method).items():
            if label in places:
                counts[places[label], places.get(answer, -1)] += count
        return counts

    def pairs(self, method: str) -> collections.Counter[tuple[Any, Any]]:
        """The counts of `confusion` by (true class, answer), for sets with very many classes."""
        labels = self.labels.tolist()
        return collections.Counter((labels[at], answer) for at, answer in self._trials(method))

    def mistakes(self, method: str) -> list[Mistake]:
        """The images that a method got wrong, the most often wrong first.

        Each has its `image` (a place in `names`), `name`, `label` and commonest `predicted` class,
        and was `wrong` in so many of the splits that `tested` it.
        """
        answers = collections.defaultdict(list)
        for image, answer in self._trials(method):
            answers[image].append(answer)
        mistakes, labels = [], self.labels.tolist()
        for image, given in sorted(answers.items()):
            if wrong := [answer for answer in given if answer != labels[image]]:
                usual = collections.Counter(wrong).most_common(1)[0][0]
                counts = len(wrong), len(given)
                mistakes.append(Mistake(image, self.names[image], labels[image], usual, *counts))
        return sorted(mistakes, key=lambda mistake: (-mistake.wrong, mistake.tested))

    def records(self) -> list[dict[str, Any]]:
        """A dict for each method, and then for each method at each number of `shots`.

        The keys are `method`, `shots`, `part`, `splits`, `train_images`, `test_images`,
        `accuracy`, `accuracy_sd`, `balanced_accuracy`, `balanced_accuracy_sd`, `p` against the
        leader, `describe_seconds`, `train_seconds` and `answer_seconds`. Accuracies run from 0 to
        1, and what does not apply is None. `pandas.DataFrame` takes the list as it is.
        """
        sets: list[tuple[int | None, Results]] = [(None, self), *self.curves.items()]
        return [each._record(name, shots) for shots, each in sets for name in each.ranking]

    def _record(self, method: str, shots: int | None) -> dict[str, Any]:
        record = {"method": method, "shots": shots, "part": self.part, "splits": len(self.splits)}
        for side, indices in zip(Split._fields, zip(*self.splits, strict=True), strict=True):
            record[f"{side}_images"] = round(np.mean(list(map(len, indices))))
        scores: dict[str, float | None] = {}
        for key, balanced in (("accuracy", False), ("balanced_accuracy", True)):
            shares = self.accuracy(method, balanced=balanced)
            scores[key] = float(shares.mean())
            scores[f"{key}_sd"] = float(shares.std(ddof=1)) if len(shares) > 1 else None
        leader = self.ranking[0]
        scores["p"] = None if method == leader else self.p_value(leader, method)
        times = {f"{key}_seconds": value for key, value in self.seconds[method]._asdict().items()}
        return record | scores | times

    def _weights(self, test: np.ndarray) -> np.ndarray:
        """For each test image, a weight that makes all classes count alike. Their mean is 1."""
        _, which, counts = np.unique(self.labels[test], return_inverse=True, return_counts=True)
        return len(test) / len(counts) / counts[which]

    def _answers(self, method: str) -> list[np.ndarray]:
        if method not in self.predictions:
            raise ValueError(f"method must be one of {', '.join(self.predictions)}; not {method!r}")
        return self.predictions[method]

    def _right(self, method: str) -> list[np.ndarray]:
        pairs = zip(self.splits, self._answers(method), strict=True)
        return [self.labels[split.test] == answers for split, answers in pairs]

    def _trials(self, method: str) -> list[tuple[int, Any]]:
        tested = np.concatenate([split.test for split in self.splits])
        answers = np.concatenate(self._answers(method))
        return list(zip(tested.tolist(), answers.tolist(), strict=True))
