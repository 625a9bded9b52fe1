"""The one driver: items in, rows out, in order, on threads, with one way to treat bad images."""

import contextlib
import dataclasses
import functools
import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.cores import check_n_jobs, thread_count
from artmap_nb.runtime.threads import thread_map
from fastgabor.extraction.progress import Progress
from fastgabor.extraction.results import (
    BATCH_BYTES,
    Batch,
    Failure,
    OnError,
    batch_rows,
    check_on_error,
)
from fastgabor.extraction.schedule import schedule, seconds_an_image
from fastgabor.images.reader import ImageReader, read_mask
from fastgabor.io.arrays import Layout, check_out
from fastgabor.io.errors import Errors, ImageError, named
from fastgabor.io.inputs import Images, Inputs
from fastgabor.io.items import name_of
from fastgabor.io.read_ahead import read_ahead

Advance = Callable[[int], Any]  # Hears of finished images, from any thread.

_CHUNK_SECONDS = 0.05  # Of work for each thread, so that handing over a chunk costs little.
_USUAL_READER = ImageReader()


def reader_for(features: Any) -> ImageReader:
    """What reads images as a kind's options ask."""
    option = functools.partial(getattr, features)
    axis, color, alpha = (
        option("channel_axis", None),
        option("color", False),
        option("alpha", False),
    )
    draft = features.input_shape if option("draft", False) else None
    if axis is None and color != "bands" and not alpha and not draft:
        return _USUAL_READER
    return ImageReader(Layout(axis, color == "bands"), alpha, draft)


def open_inputs(images: Images, features: Any, mask: Images | None = None) -> tuple[Any, Inputs]:
    """The features with their number of bands settled by the first image, and the inputs."""
    if mask is not None:
        features.check_mask(mask)
    reader = reader_for(features)
    inputs = reader.open(images, mask)
    if not getattr(features, "bands", 1):
        bands, inputs = reader.first_bands(inputs)
        try:
            if bands:
                features = dataclasses.replace(features, color="bands", bands=bands)
        except ValueError as error:
            way = "alpha=True if the last is an alpha, or else " * (bands == 4)
            raise ImageError(
                f"the images have {bands} bands, which these features cannot take; "
                f"pass {way}one or three of them"
            ) from error
    return features, inputs


class _Turn(NamedTuple):
    """What a chunk shares with its neighbours: it starts as the last one hands out its last run."""

    stop: threading.Event
    seats: Any = contextlib.nullcontext()  # One for each thread.
    pass_on: Callable[[], None] = lambda: None


@dataclasses.dataclass(frozen=True)
class Extractor:
    """Turns images into rows.

    `features` is a `Features`, or anything else with its `count` and `fill_rows`. `transform` maps
    a chunk's rows, given `n_jobs`.
    """

    features: Any
    transform: Callable[[np.ndarray, int | None], np.ndarray] | None = None
    on_error: OnError = "raise"
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        check_on_error(self.on_error)
        check_n_jobs(self.n_jobs)

    def stops_at(self, errors: Sized) -> bool:
        """Whether there are errors, and they are not to be skipped."""
        return len(errors) > 0 and self.on_error == "raise"

    def rows(
        self, images: Images, out: np.ndarray | None = None, progress: bool = False
    ) -> np.ndarray:
        """One table of features for all the images. The first bad one raises."""
        inputs, width = reader_for(self.features).open(images), self.features.count
        total, done = inputs.count, 0
        if out is not None:
            check_out(out, (len(out) if total is None else total, width), np.float32)
        rows = np.empty((total or 0, width), np.float32) if out is None else out
        with Progress(total, show=progress, lines=False) as counter:
            if total is not None and rows.flags.aligned and rows.strides[1] == rows.itemsize:
                _raise_first(inputs, self._fill(inputs, np.asarray(rows), counter.advance))
                return rows
            chunks = inputs.chunks(batch_rows(self.features))
            parts = self.fill_each(chunks, counter.advance, ahead=self.n_jobs != 1)
            with contextlib.closing(parts):
                for chunk, part, errors in parts:
                    _raise_first(chunk, errors)
                    if (stop := done + len(chunk)) > len(rows):
                        if out is not None:
                            raise ValueError(f"out has {len(rows)} rows, but there are more images")
                        rows.resize((stop, width), refcheck=False)  # Without a copy.
                    rows[done:stop], done = part, stop
        if done < len(rows):
            raise ValueError(f"out has {len(rows)} rows, but there were only {done} images")
        return rows

    def batches(
        self,
        images: Images,
        batch_size: int | None = None,
        progress: bool | Progress = False,
        ahead: bool = True,
    ) -> Generator[Batch, None, None]:
        """Batches in order, and in constant memory.

        With on_error="raise", the rows before a bad image are yielded, and then its error raised.
        """
        size = batch_rows(self.features) if batch_size is None else batch_size
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"batch_size must be a whole number from 1 up, not {size!r}")
        inputs = reader_for(self.features).open(images)
        if not isinstance(progress, Progress):
            progress = Progress(inputs.count, show=progress, lines=False)
        return self._batches(inputs, int(size), progress, ahead)

    def fill(self, chunk: Inputs, advance: Advance | None = None) -> tuple[np.ndarray, Errors]:
        """A row for each image, NaN where it failed, and the errors.

        Unless errors are skipped, the rows after the first error are undefined.
        """
        return self._finished(chunk, advance, None)

    def fill_each(
        self, chunks: Iterable[Inputs], advance: Advance | None = None, ahead: bool = True
    ) -> Generator[tuple[Inputs, np.ndarray, Errors], None, None]:
        """Each chunk with what `fill` gives. With `ahead`, threads go on while the caller works."""
        if not ahead:
            yield from ((chunk, *self.fill(chunk, advance)) for chunk in chunks)
            return
        stop, seats = threading.Event(), threading.Semaphore(thread_count(self.n_jobs))

        def in_turns() -> Iterator[tuple[Inputs, threading.Event, threading.Event]]:
            (mine := threading.Event()).set()
            for chunk in chunks:
                yield chunk, mine, (mine := threading.Event())

        def work(task: tuple[Inputs, threading.Event, threading.Event]) -> Any:
            chunk, mine, following = task
            try:
                mine.wait()
                return chunk, *self._finished(chunk, advance, _Turn(stop, seats, following.set))
            finally:
                following.set()

        yield from read_ahead(work, in_turns(), 2, stop=stop)

    def _batches(
        self, inputs: Inputs, size: int, progress: Progress, ahead: bool
    ) -> Generator[Batch, None, None]:
        length = size
        if (inputs.count or 0) > size:  # Quick images are done several batches at a time.
            seconds = size * seconds_an_image(inputs, self.features) / thread_count(self.n_jobs)
            most = BATCH_BYTES // (4 * size * self.features.count)
            length *= max(1, min(math.ceil(_CHUNK_SECONDS / seconds), most))
        ahead = ahead and (inputs.count is None or inputs.count > size)
        parts = self.fill_each(inputs.chunks(length), progress.advance, ahead)
        with progress, contextlib.closing(parts):
            for chunk, rows, errors in parts:
                end = min(errors) if self.stops_at(errors) else len(chunk)
                for start in range(0, end, size):
                    part = slice(start, min(start + size, end))
                    yield _batch(chunk[part], rows[part], errors, chunk.start)
                if end < len(chunk):
                    _raise_first(chunk, errors)

    def _finished(
        self, chunk: Inputs, advance: Advance | None, turn: _Turn | None
    ) -> tuple[np.ndarray, Errors]:
        rows = np.empty((len(chunk), self.features.count), np.float32)
        failed = list(errors := self._fill(chunk, rows, advance, turn))
        if self.transform:
            rows[slice(failed[0], None) if self.stops_at(failed) else failed] = 0
            rows = self.transform(rows, self.n_jobs)
        if failed:
            rows[failed] = np.nan
        return rows, errors

    def _fill(
        self, chunk: Inputs, rows: np.ndarray, advance: Advance | None, turn: _Turn | None = None
    ) -> Errors:
        plan = schedule(len(chunk), seconds_an_image(chunk, self.features), self.n_jobs)
        if turn is None and len(plan.runs) == 1:
            return self._fill_run(chunk.fetched(), rows, plan.threads_an_image, advance, None)
        stop, seats, pass_on = turn or _Turn(threading.Event())
        errors: Errors = {}
        runs, in_order = chunk.fetch_runs(plan.runs), threading.Lock()

        def fill_next_run(_: slice) -> None:
            with seats:
                with in_order:
                    if self.stops_at(errors) or (task := next(runs, None)) is None:
                        return
                run, images = task
                if run.stop == len(chunk) and plan.threads > 1 and plan.threads_an_image == 1:
                    pass_on()
                try:
                    failed = self._fill_run(images, rows[run], plan.threads_an_image, advance, stop)
                except KeyboardInterrupt:  # Other threads need not finish a misjudged run.
                    stop.set()
                    raise
                errors.update({run.start + index: error for index, error in failed.items()})

        with contextlib.closing(runs):
            thread_map(fill_next_run, plan.runs, plan.threads)
        return dict(sorted(errors.items()))

    def _fill_run(
        self,
        run: Inputs,
        rows: np.ndarray,
        threads: int,
        advance: Advance | None,
        stop: threading.Event | None,
    ) -> Errors:
        errors: Errors = {}
        done = 0
        while done < len(rows) and not self.stops_at(errors):
            if stop and stop.is_set():
                raise CancelledError
            count, failed = self._fill_some(run[done:] if done else run, rows[done:], threads)
            errors |= {done + index: failed[index] for index in sorted(failed)}
            done += count
            if advance:
                advance(count)
        return errors

    def _fill_some(self, run: Inputs, rows: np.ndarray, threads: int) -> tuple[int, Errors]:
        """Decode as many images as fit in memory, and fill their rows in one call."""
        reader = reader_for(self.features)
        if run.masks is not None:  # A mask fits only the whole image.
            reader = dataclasses.replace(reader, draft=None)
        images, errors = reader.read_some(run.images)
        count, masks = len(images), None
        if reader.bands:
            errors |= _other_bands(images, self.features.bands)
        if run.masks is not None:
            masks = _read_masks(run.masks, images, errors)
        if not errors:
            return count, self.features.fill_rows(images, rows[:count], masks, threads)
        if good := [index for index in range(count) if index not in errors]:
            images, masks = (part and [part[i] for i in good] for part in (list(images), masks))
            filled = np.empty((len(good), rows.shape[1]), np.float32)
            failed = self.features.fill_rows(images, filled, masks, threads)
            errors |= {good[index]: error for index, error in failed.items()}
            rows[good] = filled
        return count, errors


def _other_bands(images: Any, bands: int) -> Errors:
    if isinstance(images, np.ndarray) and images.shape[3] == bands:
        return {}
    return {
        index: ImageError(f"has {pixels.shape[2]} bands, but the features are of {bands}")
        for index, pixels in enumerate(images)
        if pixels is not None and pixels.shape[2] != bands
    }


def _read_masks(items: Any, images: Any, errors: Errors) -> list[Any]:
    """Each image's mask as booleans. Those that fail are added to `errors`."""
    masks: list[Any] = []
    known = mask = None
    for index, (item, pixels) in enumerate(zip(list(items[: len(images)]), images, strict=True)):
        if index not in errors and known != (wanted := (id(item), pixels.shape)):
            try:
                mask, known = read_mask(item, pixels.shape), wanted
            except ImageError as error:
                errors[index] = ImageError(str(error))
        masks.append(mask)
    return masks


def _batch(images: Inputs, rows: np.ndarray, errors: Errors, offset: int) -> Batch:
    """`errors` are by the images' places in a chunk that starts at `offset`."""
    names, places = images.names(), np.arange(images.start, images.start + len(images))
    failures = [
        Failure(place, name, str(errors[place - offset]))
        for place, name in (zip(places.tolist(), names, strict=True) if errors else ())
        if place - offset in errors
    ]
    if not failures:
        return Batch(names, rows, places, [])
    kept = np.flatnonzero(~np.isin(places, [failure.row for failure in failures]))
    return Batch([names[index] for index in kept], rows[kept], places[kept], failures)


def _raise_first(chunk: Inputs, errors: Errors) -> None:
    for index, error in errors.items():
        raise named(error, name_of(chunk.images[index], chunk.start + index))
