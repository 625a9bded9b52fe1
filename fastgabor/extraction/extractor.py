"""From items to rows: in order, on threads, and with one way to treat bad images.

The work is cut twice. A chunk is as many images as the caller takes at a time, and a run is the
part of a chunk that one thread decodes and hands to the kind of feature.
"""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import CancelledError
from typing import Generic, NamedTuple

import numpy as np

from artmap_nb.runtime.cores import check_n_jobs, thread_count
from artmap_nb.runtime.threads import thread_map
from fastgabor.extraction.kind import AnyKind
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
from fastgabor.images.pixel_table import Decoded
from fastgabor.images.reader import read_mask, require_same_place
from fastgabor.io.arrays import check_out
from fastgabor.io.errors import Errors, ImageError, named
from fastgabor.io.inputs import Images, Inputs
from fastgabor.io.items import name_of
from fastgabor.io.read_ahead import read_ahead

Advance = Callable[[int], object]  # Is told how many more images are finished, from any thread.
Filled = tuple[Inputs, np.ndarray, Errors]  # A chunk, its rows and its errors.

_CHUNK_SECONDS = 0.05  # Each thread gets this much work, so that handing over a chunk costs little.


class _Relay(NamedTuple):
    """Lets a chunk start on the threads that the chunk before it no longer needs."""

    stop: threading.Event  # Set when nobody waits for the rows any more.
    free_threads: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    start_next_chunk: Callable[[], None] = lambda: None


@dataclasses.dataclass(frozen=True)
class Extractor(Generic[AnyKind]):
    """Turns images into rows. `transform` maps a chunk's rows to other rows, given `n_jobs`."""

    features: AnyKind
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
        inputs = images if isinstance(images, Inputs) else self.features.reader.open(images)
        total, width = inputs.count, self.features.count
        if out is not None:
            check_out(out, (len(out) if total is None else total, width), np.float32)
        rows = np.empty((total or 0, width), np.float32) if out is None else out
        with Progress(total, show=progress, lines=False) as counter:
            if total is None:
                self._fill_from_generator(inputs, rows, counter.advance, may_grow=out is None)
            else:
                _raise_first(inputs, self._fill_chunk(inputs, np.asarray(rows), counter.advance))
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
        inputs = self.features.reader.open(images)
        if not isinstance(progress, Progress):
            progress = Progress(inputs.count, show=progress, lines=False)
        return self._batches(inputs, int(size), progress, ahead)

    def fill(
        self, chunk: Inputs, advance: Advance | None = None, relay: _Relay | None = None
    ) -> tuple[np.ndarray, Errors]:
        """A row for each image, NaN where it failed, and the errors.

        Unless errors are skipped, the rows after the first error are undefined.
        """
        rows = np.empty((len(chunk), self.features.count), np.float32)
        failed = list(errors := self._fill_chunk(chunk, rows, advance, relay))
        if self.transform:
            rows[slice(failed[0], None) if self.stops_at(failed) else failed] = 0
            rows = self.transform(rows, self.n_jobs)
        if failed:
            rows[failed] = np.nan
        return rows, errors

    def fill_each(
        self, chunks: Iterable[Inputs], advance: Advance | None = None, ahead: bool = True
    ) -> Generator[Filled, None, None]:
        """Each chunk with what `fill` gives. With `ahead`, threads go on while the caller works."""
        stop, free_threads = threading.Event(), threading.Semaphore(thread_count(self.n_jobs))

        def in_turns() -> Iterator[tuple[Inputs, threading.Event, threading.Event]]:
            (turn := threading.Event()).set()
            for chunk in chunks:
                yield chunk, turn, (turn := threading.Event())

        def fill_in_turn(task: tuple[Inputs, threading.Event, threading.Event]) -> Filled:
            chunk, turn, next_turn = task
            try:
                turn.wait()
                return chunk, *self.fill(chunk, advance, _Relay(stop, free_threads, next_turn.set))
            finally:
                next_turn.set()

        return read_ahead(fill_in_turn, in_turns(), 2 if ahead else 1, stop=stop)

    def _fill_from_generator(
        self, inputs: Inputs, rows: np.ndarray, advance: Advance, may_grow: bool
    ) -> None:
        chunks, done = inputs.chunks(batch_rows(self.features)), 0
        with contextlib.closing(self.fill_each(chunks, advance, self.n_jobs != 1)) as parts:
            for chunk, part, errors in parts:
                _raise_first(chunk, errors)
                if (stop := done + len(chunk)) > len(rows):
                    if not may_grow:
                        raise ValueError(f"out has {len(rows)} rows, but there are more images")
                    rows.resize((stop, rows.shape[1]), refcheck=False)  # This makes no copy.
                rows[done:stop], done = part, stop
        if done < len(rows):
            raise ValueError(f"out has {len(rows)} rows, but there were only {done} images")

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

    def _fill_chunk(
        self, chunk: Inputs, rows: np.ndarray, advance: Advance | None, relay: _Relay | None = None
    ) -> Errors:
        """Share a chunk among the threads, a run at a time. The errors come back in order."""
        plan = schedule(len(chunk), seconds_an_image(chunk, self.features), self.n_jobs)
        if relay is None and len(plan.runs) == 1:
            return self._fill_run(chunk.fetched(), rows, plan.threads_an_image, advance, None)
        stop, free_threads, start_next_chunk = relay or _Relay(threading.Event())
        runs, in_order = chunk.fetch_runs(plan.runs), threading.Lock()
        errors: Errors = {}

        def fill_next_run(_: slice) -> None:
            with free_threads:
                with in_order:  # There is no next run if another thread has failed to fetch one.
                    if self.stops_at(errors) or (task := next(runs, None)) is None:
                        return
                run, images = task
                if run.stop == len(chunk) and plan.threads > 1 and plan.threads_an_image == 1:
                    start_next_chunk()
                try:
                    failed = self._fill_run(images, rows[run], plan.threads_an_image, advance, stop)
                except KeyboardInterrupt:  # The other threads need not finish their runs.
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
        """Decode a run and fill its rows. If its images turn out large, it is done in parts."""
        reader, done = self.features.reader, 0
        errors: Errors = {}
        if run.masks is not None:  # A mask fits only the image at its full size.
            reader = dataclasses.replace(reader, draft=None)
        while done < len(rows) and not self.stops_at(errors):
            if stop and stop.is_set():
                raise CancelledError
            images, failed = reader.read_some(run.images[done:])
            part = slice(done, done + len(images))
            masks = None if run.masks is None else _read_masks(run[part], images, failed)
            if not failed:
                failed = self.features.fill_rows(images, rows[part], masks, threads)
            elif good := [index for index in range(len(images)) if index not in failed]:
                images, masks = [images[i] for i in good], masks and [masks[i] for i in good]
                good_rows = np.empty((len(good), rows.shape[1]), np.float32)
                refused = self.features.fill_rows(images, good_rows, masks, threads)
                failed |= {good[index]: error for index, error in refused.items()}
                rows[part][good] = good_rows
            errors |= {done + index: failed[index] for index in sorted(failed)}
            if advance:
                advance(part.stop - done)
            done = part.stop
            del images, masks  # They would stay in memory while the next part is decoded.
        return errors


def _read_masks(run: Inputs, images: Decoded, errors: Errors) -> list[np.ndarray]:
    """Each image's mask as booleans. Those that fail are added to `errors`."""
    masks, mask, last = [], np.empty(0, bool), None
    for index, (item, pixels) in enumerate(zip(list(run.masks), images, strict=True)):
        if index not in errors:
            try:  # A mask that all images share is read only once.
                if last != (wanted := (id(item), pixels.shape)):
                    mask, last = read_mask(item, pixels.shape), wanted
                if isinstance(run.images, list):  # Only files have coordinates.
                    require_same_place(run.images[index], item, pixels.shape)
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
