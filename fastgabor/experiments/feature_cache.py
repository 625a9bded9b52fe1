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
from fastgabor.extraction.extractor import Extractor
from fastgabor.extraction.kind import Kind
from fastgabor.extraction.results import Batch, Failure, OnError
from fastgabor.features.base import Features
from fastgabor.images.pixel_table import Decoded
from fastgabor.images.reader import ImageReader, as_given
from fastgabor.io.arrays import Layout
from fastgabor.io.errors import Errors
from fastgabor.io.inputs import Inputs
from fastgabor.io.items import Item

Stream = Callable[[Inputs, Kind], Iterable[Batch]]

# Windows counts a thread's CPU time only in steps of 16 ms.
thread_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


@dataclasses.dataclass
class FeatureCache:
    """The images that could be read, and a table for each view."""

    items: list[Item]
    names: list[str]
    labels: np.ndarray
    kept: np.ndarray  # Each image's place in the input.
    failures: list[Failure]
    tables: dict[View, np.ndarray]
    seconds: Mapping[Any, float]  # The CPU time that each view takes for an image.

    def rows(self, view: View | None, indices: np.ndarray) -> Rows:
        """What an estimator with this view gets for these images."""
        if view is None:
            return [as_given(self.items[index]) for index in indices]
        return self.tables[view][indices]


def cache_features(
    items: Sequence[Item],
    labels: np.ndarray,
    methods: Iterable[Method],
    stream: Stream,
    reading: Mapping[str, Any] | None = None,
    extra: View | None = None,
) -> FeatureCache:
    """Compute each distinct view once. Views that read images alike share one decoding.

    `items` are resolved, one for each image. The options in `reading` go before the views' own.
    `extra` is a further view that takes the images however they are read for the others.
    """
    inputs = Inputs(list(items))
    views = dict.fromkeys(method.view for method in methods if method.view is not None)
    # For each reader, its views as they were given and as the images' bands have settled them.
    passes: dict[ImageReader, dict[View, View]] = collections.defaultdict(dict)
    for view in views:
        if isinstance(view, Features):
            fitted = view.open(inputs)[0]
            passes[fitted.reader][view] = fitted
        else:
            passes[ImageReader()][view] = view
    if extra is not None:
        passes[next(iter(passes), ImageReader())][extra] = extra
    tables, seconds, failures = {}, {}, dict[int, Failure]()
    with contextlib.ExitStack() as networks:
        for view in views:
            if isinstance(view, PretrainedNetwork):
                networks.enter_context(view.on_calling_threads())
        for reader, group in passes.items():
            joined = _JoinedViews(list(group.values()), reader, reading or {})
            whole = np.empty((len(inputs), joined.count), np.float32)
            for batch in stream(inputs, joined):
                whole[batch.indices] = batch.features
                failures |= {failure.row: failure for failure in batch.failures}
            for view, columns, times in zip(group, joined.columns, joined.seconds, strict=True):
                tables[view], seconds[view] = whole[:, columns], float(np.median(times or [0]))
    kept, names = np.setdiff1d(np.arange(len(inputs)), list(failures)), inputs.names()
    return FeatureCache(
        items=[items[index] for index in kept],
        names=[names[index] for index in kept],
        labels=labels[kept],
        kept=kept,
        failures=sorted(failures.values()),
        tables={view: _compacted(table, kept) for view, table in tables.items()},
        seconds=seconds,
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


class _JoinedViews:
    """Several views side by side in one row, as one `Kind`. It times each view on each run."""

    def __init__(self, views: list[View], reader: ImageReader, reading: Mapping[str, Any]) -> None:
        ends = list(itertools.accumulate(view.count for view in views))
        self.views, self.columns, self.count = views, list(map(slice, [0, *ends], ends)), ends[-1]
        self.seconds: list[list[float]] = [[] for _ in views]  # CPU time for one image.
        layout = Layout(reading.get("channel_axis", reader.layout.channel_axis), reader.bands)
        alpha = reading.get("alpha", reader.alpha)
        self.reader = dataclasses.replace(reader, layout=layout, alpha=alpha)

    def cost(self, shape: tuple[int, int]) -> float:
        """Seconds, set so that a thread takes some eight images at a time, as networks like it."""
        return 6e-3

    def fill_rows(self, images: Decoded, rows: np.ndarray, *_: object) -> Errors:
        errors: Errors = {}
        for view, columns, seconds in zip(self.views, self.columns, self.seconds, strict=True):
            own = np.empty((len(rows), view.count), np.float32)
            if not seconds:  # The first call loads or compiles code.
                view.fill_rows(images[:1], own[:1])
            started = thread_clock()
            errors = view.fill_rows(images, own) | errors
            seconds.append((thread_clock() - started) / len(rows))
            rows[:, columns] = own
        return errors
