"""Running methods on the same splits, and what can be asked of their answers."""

import collections
import contextlib
import dataclasses
import itertools
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import thread_map
from fastgabor.experiments.described import Described
from fastgabor.experiments.methods import Method
from fastgabor.experiments.significance import corrected_t_test, mcnemar
from fastgabor.experiments.splits import Split
from fastgabor.features.streaming import Failure


class Mistake(NamedTuple):
    """An image that a method got wrong in `wrong` of the `tested` splits that tested it."""

    image: int  # Its place in `names`.
    name: str
    label: Any
    predicted: Any  # The commonest wrong answer.
    wrong: int
    tested: int


class Seconds(NamedTuple):
    """Medians: to describe an image on one thread, to train once, and to answer for an image."""

    describe: float
    train: float
    answer: float


@dataclasses.dataclass(repr=False, eq=False)
class Comparison:
    """Every method's answers on the same splits. Print it for a summary.

    Attributes
    ----------
    names, labels, images : of each image that could be read.
    splits : pairs of training and test indices into those.
    predictions : for each method, its answers for each split's test images.
    seconds : for each method, its `describe`, `train` and `answer` times.
    failures : the images that were skipped, with the causes.
    """

    names: list[str]
    labels: np.ndarray
    images: list[Any]
    splits: Sequence[Split]
    predictions: dict[str, list[np.ndarray]]
    seconds: dict[str, Seconds]
    failures: list[Failure]
    copies: int = 0

    @property
    def classes(self) -> np.ndarray:
        """The sorted labels of the images that the splits use."""
        return np.unique(self.labels[np.concatenate([np.concatenate(s) for s in self.splits])])

    @property
    def ranking(self) -> list[str]:
        """The methods, from the highest mean balanced accuracy down."""
        return sorted(self.predictions, key=lambda name: -self.accuracy(name, balanced=True).mean())

    def accuracy(self, method: str, *, balanced: bool = False) -> np.ndarray:
        """Each split's share of right answers or, if `balanced`, the mean over its classes."""
        shares = []
        for split, right in zip(self.splits, self._right(method), strict=True):
            _, which, counts = np.unique(
                self.labels[split.test], return_inverse=True, return_counts=True
            )
            shares.append(np.mean(np.bincount(which, right) / counts if balanced else right))
        return np.array(shares)

    def p_value(self, first: str, second: str) -> float:
        """The chance of so large a gap in balanced accuracy between two equally good methods.

        It is the corrected resampled t-test's, which allows for splits that share images. With one
        split, or one gap in all, there is no spread to go by, so it is McNemar's on one split.
        """
        gaps = self.accuracy(first, balanced=True) - self.accuracy(second, balanced=True)
        if np.ptp(gaps) < 1e-12:
            return mcnemar(self._right(first)[0], self._right(second)[0])
        learnt, tested = (sum(map(len, side)) for side in zip(*self.splits, strict=True))
        return corrected_t_test(gaps, tested / learnt)

    def mcnemar(self, first: str, second: str) -> float:
        """McNemar's p over all trials. It is too small if images are tested more than once."""
        return mcnemar(*(np.concatenate(self._right(name)) for name in (first, second)))

    def confusion(self, method: str) -> np.ndarray:
        """Counts over all splits: true classes down, answers across, both as in `classes`."""
        places = {label: place for place, label in enumerate(self.classes.tolist())}
        counts = np.zeros((len(places), len(places)), int)
        for (label, answer), count in self.pairs(method).items():
            if answer in places:  # An estimator may decline to answer.
                counts[places[label], places[answer]] = count
        return counts

    def pairs(self, method: str) -> collections.Counter[tuple[Any, Any]]:
        """The same counts by (true class, answer), for sets with very many classes."""
        labels = self.labels.tolist()
        return collections.Counter((labels[at], answer) for at, answer in self._trials(method))

    def mistakes(self, method: str) -> list[Mistake]:
        """The images that a method got wrong, the most often wrong first."""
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

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with the mistakes as pictures."""
        from fastgabor.experiments.summary import summarise

        summarise(self).save(path)

    def __repr__(self) -> str:
        from fastgabor.experiments.summary import summarise

        return summarise(self).text()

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


def compare(
    described: Described,
    methods: Mapping[str, Method],
    splits: Sequence[Split],
    *,
    seed: int = 0,
    n_jobs: int | None = None,
    side_by_side: bool = False,
    bar: Any = None,
) -> Comparison:
    """Train a fresh copy of each method on each split. `bar` is from `fit_progress`.

    `side_by_side` shares the threads out among trainings. That is quicker for small training sets,
    but it spoils the times, and not every estimator can stand it.
    """

    def run(task: tuple[Split, str]) -> tuple[np.ndarray, tuple[float, float]]:
        split, name = task
        try:
            return _trial(described, methods[name], split, seed, 1 if side_by_side else n_jobs)
        except Exception as error:
            error.add_note(f"This happened in the method {name!r}.")
            raise
        finally:
            if bar is not None:
                bar.update()

    with serial_libraries() if side_by_side else contextlib.nullcontext():
        tasks = list(itertools.product(splits, methods))
        trials = thread_map(run, tasks, n_jobs if side_by_side else 1)
    predictions, seconds = {}, {}
    for place, (name, method) in enumerate(methods.items()):
        answers, times = zip(*trials[place :: len(methods)], strict=True)
        predictions[name] = list(answers)
        seconds[name] = Seconds(described.seconds_for(method.view), *np.median(times, 0).tolist())
    names, labels, items = described.names, described.labels, described.items
    return Comparison(names, labels, items, splits, predictions, seconds, described.failures)


def fit_progress(total: int, show: bool) -> tqdm:
    """A bar that counts trainings, on a terminal."""
    return tqdm(total=total, unit=" fits", leave=False, disable=None if show else True)


def _trial(
    described: Described, method: Method, split: Split, seed: int, n_jobs: int | None
) -> tuple[np.ndarray, tuple[float, float]]:
    rows = described.rows(method.view, split.train)
    started = time.perf_counter()
    predict = method.fitted(rows, described.labels[split.train], seed, n_jobs)
    training = time.perf_counter() - started
    rows = described.rows(method.view, split.test)
    started = time.perf_counter()
    answers = np.asarray(predict(rows)).reshape(len(rows))
    return answers, (training, (time.perf_counter() - started) / len(rows))
