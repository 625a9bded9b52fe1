"""Labelled images with the features that some methods need, computed once for all splits."""

import collections
import contextlib
import dataclasses
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastgabor.experiments.methods import Method, Rows, View
from fastgabor.experiments.pretrained import PretrainedNetwork
from fastgabor.extraction.extractor import Extractor, open_inputs
from fastgabor.extraction.results import Batch, Failure, OnError
from fastgabor.features.base import Features
from fastgabor.images.reader import ImageReader, as_given
from fastgabor.io.arrays import Layout
from fastgabor.io.errors import Errors
from fastgabor.io.inputs import Inputs

Stream = Callable[[Inputs, Any], Iterable[Batch]]  # From images and features to batches.

# Windows counts a thread's CPU time only in steps of 16 ms.
thread_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


@dataclasses.dataclass
class FeatureCache:
    """The images that could be read, and a table for each view."""

    items: list[Any]
    names: list[str]
    labels: np.ndarray
    kept: np.ndarray  # Each image's place in the input.
    failures: list[Failure]
    views: list[View]
    tables: list[np.ndarray]
    seconds: list[float]  # The CPU time that each view takes for an image.

    def rows(self, view: View | None, indices: np.ndarray) -> Rows:
        """What an estimator with this view gets for these images."""
        if view is None:
            return [as_given(self.items[index]) for index in indices]
        return self.tables[self.views.index(view)][indices]

    def seconds_for(self, view: View | None) -> float:
        return 0.0 if view is None else self.seconds[self.views.index(view)]

    def originals(self) -> np.ndarray:
        """For each image, the first with the same features in every view. Usually it is itself."""
        # A network's last bits depend on the other images in its batch.
        pairs = zip(self.views, self.tables, strict=True)
        tables = [table for view, table in pairs if not isinstance(view, PretrainedNetwork)]
        looks = (tuple(hash(row.tobytes()) for row in rows) for rows in zip(*tables, strict=True))
        first: dict[object, int] = {}
        return np.array([first.setdefault(look, place) for place, look in enumerate(looks)], int)


def cache_features(
    items: Sequence[Any],
    labels: np.ndarray,
    methods: Iterable[Method],
    stream: Stream,
    reading: Mapping[str, Any] | None = None,
    extra: View | None = None,
) -> FeatureCache:
    """Compute each distinct view once. Views that read images alike share one decoding.

    `items` are resolved, one for each image. The options in `reading` go before the views' own.
    `extra` is a last view that takes the images however they are read for the others.
    """
    inputs, views = Inputs(list(items)), list[View]()
    for method in methods:
        if method.view is not None and method.view not in views:
            views.append(method.view)
    fitted = [open_inputs(inputs, v)[0] if isinstance(v, Features) else v for v in views]
    timed, passes = [_Timed(view, len(inputs)) for view in fitted], collections.defaultdict(list)
    for each in timed:
        passes[each.view.reader if isinstance(each.view, Features) else ImageReader()].append(each)
    if extra is not None:
        views.append(extra)
        timed.append(_Timed(extra, len(inputs)))
        passes[next(iter(passes), ImageReader())].append(timed[-1])
    failures: dict[int, Failure] = {}
    with contextlib.ExitStack() as networks:
        for view in views:
            if isinstance(view, PretrainedNetwork):
                networks.enter_context(view.on_calling_threads())
        for reader, group in passes.items():
            joined = _Joined(group, reader, reading or {})
            for batch in stream(inputs, joined):
                for each, columns in zip(group, joined.columns, strict=True):
                    each.table[batch.indices] = batch.features[:, columns]
                failures |= {failure.row: failure for failure in batch.failures}
    kept, names = np.setdiff1d(np.arange(len(inputs)), list(failures)), inputs.names()
    return FeatureCache(
        items=[items[index] for index in kept],
        names=[names[index] for index in kept],
        labels=labels[kept],
        kept=kept,
        failures=sorted(failures.values()),
        views=views,
        tables=[_compacted(each.table, kept) for each in timed],
        seconds=[float(np.median(each.seconds or [0])) for each in timed],
    )


def streamer(n_jobs: int | None, progress: bool, on_error: OnError = "raise") -> Stream:
    """The plain way to read images for `cache_features`."""
    return lambda inputs, features: Extractor(features, None, on_error, n_jobs).batches(
        inputs, progress=progress
    )


def _compacted(table: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`table[kept]` in place, since a copy might not fit in memory."""
    for place in np.flatnonzero(kept != np.arange(len(kept))):
        table[place] = table[kept[place]]
    return table[: len(kept)]


class _Timed:
    """A view, its table, and the CPU time for one image as measured in each run of images."""

    def __init__(self, view: View, images: int) -> None:
        self.view, self.table = view, np.empty((images, view.count), np.float32)
        self.seconds: list[float] = []

    def fill_rows(self, images: Any, out: np.ndarray) -> Errors:
        rows = np.empty(out.shape, np.float32)
        if not self.seconds:  # The first call loads or compiles code.
            self.view.fill_rows(images[:1], rows[:1])
        started = thread_clock()
        errors = self.view.fill_rows(images, rows)
        self.seconds.append((thread_clock() - started) / len(rows))
        out[:] = rows
        return errors


class _Joined:
    """Several views side by side in one row, as an `Extractor` wants its features."""

    def __init__(
        self, parts: list[_Timed], reader: ImageReader, reading: Mapping[str, Any]
    ) -> None:
        ends = list(itertools.accumulate(part.view.count for part in parts))
        self.parts, self.columns = parts, list(map(slice, [0, *ends], ends))
        self.count = ends[-1]
        layout = Layout(reading.get("channel_axis", reader.layout.channel_axis), reader.bands)
        alpha = reading.get("alpha", reader.alpha)
        self.reader = dataclasses.replace(reader, layout=layout, alpha=alpha)

    def cost(self, shape: tuple[int, int]) -> float:
        """Seconds, set so that a thread takes some eight images at a time, as networks like it."""
        return 6e-3

    def fill_rows(self, images: Any, rows: np.ndarray, *_: Any) -> Errors:
        errors: Errors = {}
        for part, columns in zip(self.parts, self.columns, strict=True):
            errors = part.fill_rows(images, rows[:, columns]) | errors
        return errors
