"""Training and testing each method on each split."""

import contextlib
import itertools
import time
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.base import BaseEstimator
from tqdm.auto import tqdm

from artmap_nb.runtime.libraries import serial_libraries
from artmap_nb.runtime.threads import thread_map
from fastgabor.experiments.comparison import Comparison
from fastgabor.experiments.feature_cache import FeatureCache, thread_clock
from fastgabor.experiments.methods import Method, Rows
from fastgabor.experiments.results import Seconds
from fastgabor.experiments.saved_models import as_labels
from fastgabor.experiments.splits import Split

_TIMED_SPLITS, _TIMED_IMAGES = 3, 256


def compare(
    cache: FeatureCache,
    methods: Mapping[str, Method],
    splits: Sequence[Split],
    seed: int = 0,
    n_jobs: int | None = None,
    bar: tqdm | None = None,
    *,
    side_by_side: bool = False,
) -> Comparison:
    """Train a fresh copy of each method on each split. `bar` is from `fit_progress`.

    `side_by_side` shares the threads out among trainings. That is quicker for small training sets,
    but it spoils the times, and not every estimator is thread-safe.
    """
    answering: dict[str, list[float]] = {name: [] for name in methods}

    def trial(split: Split, name: str) -> tuple[np.ndarray, float]:
        method, threads = methods[name], 1 if side_by_side else n_jobs
        rows = cache.rows(method.view, split.train[:0] if method.trained else split.train)
        started = time.perf_counter()
        model = method.fitted(rows, cache.labels[split.train], seed, threads)
        training = 0.0 if method.trained else time.perf_counter() - started
        answers = method.answers(model, cache.rows(method.view, split.test))
        if not side_by_side and len(answering[name]) < _TIMED_SPLITS:
            sample = cache.rows(method.view, split.test[:_TIMED_IMAGES])
            answering[name].append(_seconds_to_answer(method, model, sample))
        if method.trained:
            answers = as_labels(answers, cache.labels, split.test, model.classes_)
        return answers, training

    def run(task: tuple[Split, str]) -> tuple[np.ndarray, float]:
        try:
            return trial(*task)
        except Exception as error:
            error.add_note(f"This happened in the method {task[1]!r}.")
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
        medians = (float(np.median(each)) for each in (times, answering[name] or [0]))
        seconds[name] = Seconds(cache.seconds.get(method.view, 0.0), *medians)
    images = cache.names, cache.labels, cache.items
    return Comparison(*images, splits, predictions, seconds, cache.failures)


def fit_progress(total: int, show: bool) -> tqdm:
    """A bar that counts trainings, on a terminal."""
    return tqdm(total=total, unit=" fits", leave=False, disable=None if show else True)


def _seconds_to_answer(method: Method, model: BaseEstimator, rows: Rows) -> float:
    """The CPU time for one image. It is measured on one thread, since idle threads of BLAS spin."""
    model.set_params(**{key: 1 for key in model.get_params() if key.split("__")[-1] == "n_jobs"})
    with serial_libraries():
        started = thread_clock()
        method.answers(model, rows)
        return (thread_clock() - started) / len(rows)
