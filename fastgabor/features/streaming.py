"""Features in batches: in order, in constant memory, and with one way to treat bad images."""

import abc
import collections
import dataclasses
import functools
import itertools
import os
import threading
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from artmap_nb.runtime.threads import check_n_jobs, thread_map
from fastgabor.features.base import Features
from fastgabor.images.errors import ImageError
from fastgabor.images.sources import Images, as_items, is_single, name_of, read_pixels

OnError = Literal["raise", "skip"]
Task = TypeVar("Task")
Result = TypeVar("Result")

_BATCH_ROWS, _BATCH_BYTES, _HELD_BYTES = 256, 32 << 20, 64 << 20
_UNORDERED = bytes | Mapping | Set  # For `as_items` to refuse.


class Failure(NamedTuple):
    """An image that gave no features: its place in the input, its name and the cause."""

    row: int
    name: str
    cause: str

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}"


@dataclasses.dataclass(frozen=True)
class Batch:
    """Consecutive images. It unpacks as `names, features`; a skipped image is in neither."""

    names: list[str]
    features: np.ndarray
    indices: np.ndarray  # Each row's place in the input, for picking its label.
    failures: list[Failure]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.names, self.features))


class Source(abc.ABC):
    """A named image that is not a file of its own, such as a member of an archive."""

    __slots__ = ()
    name: str

    @abc.abstractmethod
    def read(self) -> np.ndarray:
        """What `read_pixels` gives. Threads call this in any order."""

    @abc.abstractmethod
    def stamp(self) -> object:
        """A small value whose `repr` changes when the image does."""

    def fetch(self) -> "Source":
        """The part of reading that must be done in order, and in the process that listed it."""
        return self


@dataclasses.dataclass(frozen=True)
class Snapshot(Source):
    """An image's pixels at one moment, or the reason why it had none."""

    name: str
    content: np.ndarray | ImageError

    @classmethod
    def of(cls, item: Any, name: str) -> "Snapshot":
        try:
            return cls(name, np.array(read_pixels(item), order="C"))
        except ImageError as error:
            return cls(name, error)

    def read(self) -> np.ndarray:
        if isinstance(self.content, ImageError):
            raise type(self.content)(str(self.content))
        return self.content

    def stamp(self) -> object:
        return self._stamp

    @functools.cached_property
    def _stamp(self) -> object:
        if isinstance(self.content, ImageError):
            return str(self.content)
        return self.content.shape, self.content.dtype.str, zlib.crc32(self.content.data)


def is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def item_name(item: Any, index: int) -> str:
    return item.name if isinstance(item, Source) else name_of(item, index)


def fetched(item: Any) -> Any:
    return item.fetch() if isinstance(item, Source) else item


def pixels_of(item: Any) -> np.ndarray:
    return item.read() if isinstance(item, Source) else read_pixels(item)


def each_item(images: Images, expand: Callable[[Any], Iterable[Any]] = as_items) -> Iterator[Any]:
    """Whatever `extract` takes, lazily, as one item an image. `expand` opens up each path."""
    if is_path(images):
        images = [images]
    elif is_single(images) or hasattr(images, "shape") or isinstance(images, _UNORDERED):
        images = as_items(images)
    for item in images:
        if is_path(item):
            yield from expand(item)
        else:
            yield item


def check_on_error(on_error: OnError) -> None:
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', not {on_error!r}")


def batch_rows(features: Features) -> int:
    """The default length of a batch: a power of two."""
    return 1 << (min(_BATCH_ROWS, max(1, _BATCH_BYTES // (4 * features.count))).bit_length() - 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Filler:
    """Turns runs of items into rows. `transform` maps a run's rows, and may overwrite them."""

    features: Features
    transform: Callable[[np.ndarray, int | None], np.ndarray] | None = None
    on_error: OnError = "raise"
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        check_on_error(self.on_error)
        check_n_jobs(self.n_jobs)

    def fill(
        self,
        run: Sequence[Sequence[Any]],
        advance: Callable[[], Any] = lambda: None,
        stop: threading.Event | None = None,
    ) -> tuple[np.ndarray, dict[int, ImageError]]:
        """A row for each (image,) or (image, mask), NaN where it failed, and the errors by row.

        Unless errors are skipped, the rows after the first error are undefined.
        """
        rows = np.empty((len(run), self.features.count), np.float32)
        errors: dict[int, ImageError] = {}
        turns, in_order = enumerate(run), threading.Lock()

        def fill_next(_: int) -> None:
            if stop and stop.is_set():
                raise CancelledError
            with in_order:
                if errors and self.on_error == "raise":
                    return
                index, entry = next(turns)
                image, *masks = map(fetched, entry)
            try:
                self.features.fill(pixels_of(image), rows[index], *map(_mask_pixels, masks))
            except ImageError as error:
                errors[index] = type(error)(str(error))  # A traceback would keep the pixels alive.
            advance()

        thread_map(fill_next, range(len(run)), self.n_jobs)
        failed = sorted(errors)
        if self.transform:
            rows[slice(failed[0], None) if failed and self.on_error == "raise" else failed] = 0
            rows = self.transform(rows, self.n_jobs)
        rows[failed] = np.nan
        return rows, {index: errors[index] for index in failed}


def overlapped(
    work: Callable[[Task, threading.Event], Result], tasks: Iterable[Task]
) -> Generator[Result, None, None]:
    """Results in order, each made on another thread while the caller uses the one before.

    `tasks` is read on the caller's thread. The event tells `work` that nobody is waiting any more.
    """
    stop = threading.Event()
    pending: collections.deque[Future[Result]] = collections.deque()
    pool = ThreadPoolExecutor(1, thread_name_prefix="fastgabor-stream")

    def submitted() -> Iterator[Future[Result]]:
        try:
            for task in tasks:
                yield pool.submit(work, task, stop)
        except Exception as error:  # It takes its turn, after the results that came before it.
            failed: Future[Result] = Future()
            failed.set_exception(error)
            yield failed

    try:
        for future in submitted():
            pending.append(future)
            if len(pending) == 2:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def stream_rows(
    items: Iterable[Any],
    features: Features,
    *,
    masks: Iterable[Any] | None = None,
    transform: Callable[[np.ndarray, int | None], np.ndarray] | None = None,
    on_error: OnError = "raise",
    batch_size: int | None = None,
    n_jobs: int | None = None,
    advance: Callable[[], Any] = lambda: None,
) -> Generator[Batch, None, None]:
    """Batches of features of `items`, each of which is one image (see `each_item`).

    `masks` has one for each image; `itertools.repeat` of a `Snapshot` gives all the same one.
    With on_error="raise", the rows before a bad image are yielded, and then its `ImageError` is
    raised. `advance` is called once for each image, from any thread.
    """
    filler = Filler(features=features, transform=transform, on_error=on_error, n_jobs=n_jobs)
    if batch_size is None:
        batch_size = batch_rows(features)
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise ValueError(f"batch_size must be a whole number from 1 up, not {batch_size!r}")
    return _batches(_runs(items, masks, batch_size), filler, advance)


def _batches(
    runs: Iterator[list[tuple[Any, ...]]], filler: Filler, advance: Callable[[], Any]
) -> Generator[Batch, None, None]:
    start = 0
    results = overlapped(lambda run, stop: (run, *filler.fill(run, advance, stop)), runs)
    try:
        for run, rows, errors in results:
            names = [item_name(entry[0], start + index) for index, entry in enumerate(run)]
            failures = [Failure(start + row, names[row], str(errors[row])) for row in errors]
            if errors and filler.on_error == "raise":
                if good := min(errors):
                    yield Batch(names[:good], rows[:good], start + np.arange(good), [])
                raise type(errors[good])(str(failures[0]))
            kept = np.delete(np.arange(len(run)), list(errors))
            rows = rows[kept] if errors else rows
            yield Batch([names[row] for row in kept], rows, start + kept, failures)
            start += len(run)
    finally:
        results.close()


def _runs(
    items: Iterable[Any], masks: Iterable[Any] | None, length: int
) -> Iterator[list[tuple[Any, ...]]]:
    """Runs of (image,) or (image, mask) that are few and small enough to hold in memory."""
    columns = [items] if masks is None else [items, masks]
    steady = [iter(column) if isinstance(column, Sequence) else _held(column) for column in columns]
    run: list[tuple[Any, ...]] = []
    size = 0
    try:
        for index, image in enumerate(steady[0]):
            entry = (image, *itertools.islice(steady[-1], len(steady) - 1))
            if len(entry) < len(steady):
                raise ValueError(f"there are only {index} masks, but more images")
            run.append(entry)
            size += sum(getattr(getattr(part, "content", 0), "nbytes", 0) for part in entry)
            if len(run) == length or size >= _HELD_BYTES:
                yield run
                run, size = [], 0
        if not isinstance(masks, itertools.repeat) and list(itertools.islice(steady[-1], 1)):
            raise ValueError("there are more masks than images")
    except Exception:
        yield from filter(None, [run])
        raise
    yield from filter(None, [run])


def _held(items: Iterable[Any]) -> Iterator[Any]:
    """Copies of a generator's images, since it may reuse one buffer or close its files."""
    for index, item in enumerate(items):
        lasting = is_path(item) or isinstance(item, Source)
        yield item if lasting else Snapshot.of(item, name_of(item, index))


def _mask_pixels(mask: Any) -> np.ndarray:
    try:
        return pixels_of(mask)
    except ImageError as error:
        raise ImageError(f"its mask: {error}") from error
