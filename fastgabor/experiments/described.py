"""Labelled images with every view that some methods need, from one pass over the files."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fastgabor.experiments.methods import Method, View
from fastgabor.features.filler import OnError
from fastgabor.features.progress import Progress
from fastgabor.features.streaming import Batch, Failure, stream_rows
from fastgabor.images.items import Snapshot

Stream = Callable[[Sequence[Any], Any], Iterable[Batch]]  # From items and features to batches.


@dataclasses.dataclass
class Described:
    """The images that could be read, and a table for each view."""

    items: list[Any]
    names: list[str]
    labels: np.ndarray
    kept: np.ndarray  # Each image's place in the input.
    failures: list[Failure]
    views: list[View]
    tables: list[np.ndarray]
    seconds: list[float]  # That each view takes for the median image, on one thread.

    def rows(self, view: View | None, indices: np.ndarray) -> Any:
        """What an estimator with this view gets for these images."""
        if view is None:
            return [self.items[index] for index in indices]
        return self.tables[self.views.index(view)][indices]

    def seconds_for(self, view: View | None) -> float:
        return 0.0 if view is None else self.seconds[self.views.index(view)]

    def copies(self) -> int:
        """How many images look exactly like an earlier one."""
        if not self.tables:
            return 0
        table = min(self.tables, key=lambda table: table.shape[1])
        return len(table) - len({hash(row.tobytes()) for row in table})


def describe(
    items: Sequence[Any], labels: np.ndarray, methods: Iterable[Method], stream: Stream
) -> Described:
    """Decode each image once, and compute each distinct view of it once."""
    views: list[View] = []
    for method in methods:
        if method.view is not None and method.view not in views:
            views.append(method.view)
    joined = _Joined(views)
    tables = [np.empty((len(items), view.count), np.float32) for view in views]
    names: list[str] = []
    kept: list[int] = []
    failures: list[Failure] = []
    for batch in stream(items, joined):
        for table, columns in zip(tables, joined.columns, strict=True):
            table[len(kept) : len(kept) + len(batch.names)] = batch.features[:, columns]
        names += batch.names
        kept += batch.indices.tolist()
        failures += batch.failures
    return Described(
        items=[_as_given(items[index]) for index in kept],
        names=names,
        labels=labels[kept],
        kept=np.array(kept, int),
        failures=failures,
        views=views,
        tables=[table[: len(kept)] for table in tables],
        seconds=[float(np.median(times or [0])) for times in joined.times],
    )


def _as_given(item: Any) -> Any:
    """A generator's image as an array again, for other people's estimators."""
    return item.read() if isinstance(item, Snapshot) else item


def streamer(n_jobs: int | None, progress: bool, on_error: OnError = "raise") -> Stream:
    """The plain way to read images for `describe`."""

    def stream(items: Sequence[Any], features: Any) -> Iterator[Batch]:
        with Progress(len(items), show=progress) as bar:
            yield from stream_rows(
                items, features, on_error=on_error, n_jobs=n_jobs, advance=bar.advance
            )

    return stream


class _Joined:
    """Several views side by side in one row, each timed."""

    def __init__(self, views: list[View]) -> None:
        ends = list(itertools.accumulate(view.count for view in views))
        self.views, self.columns = views, list(map(slice, [0, *ends], ends))
        self.count = max(ends, default=1)
        self.times: list[list[float]] = [[] for _ in views]

    def fill(self, pixels: np.ndarray, row: np.ndarray) -> None:
        for view, columns, times in zip(self.views, self.columns, self.times, strict=True):
            started = time.perf_counter()
            view.fill(pixels, row[columns])
            times.append(time.perf_counter() - started)
