"""A job's images, cut into chunks, and the fingerprints that show when they change."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgabor.batch.containers.base import file_stamp
from fastgabor.batch.formats.base import FORMAT, NAMES_AT_ONCE, VERSION
from fastgabor.batch.inputs import expand, expand_quickly
from fastgabor.batch.settings import described, in_order, row_length, shared_mask
from fastgabor.features.filler import Filler, batch_rows
from fastgabor.features.lazy import is_dask_array
from fastgabor.features.streaming import Failure
from fastgabor.images.errors import ImageError
from fastgabor.images.folders import file_and_page
from fastgabor.images.items import Snapshot, Source, is_path, name_of
from fastgabor.images.sources import Images, as_items, each_item, is_single

MAX_CHUNK_BYTES = 2 << 30


class RowError(ImageError):
    """A bad image has stopped a job, which could have skipped it."""


class Listed(list[Any]):
    """Paths and `Source`s that are one image each, and need no looking into."""


class Receipt(NamedTuple):
    """A finished chunk: the summed fingerprints of its good and its failed inputs, and why."""

    good: int
    failed: int
    causes: list[tuple[int, str]]  # By row of the output.


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Consecutive (image,) or (image, mask) entries: the unit of work, and of what a kill loses."""

    number: int
    start: int
    entries: list[tuple[Any, ...]]

    def fingerprints(self) -> list[int]:
        """One for each entry. They are summed, so the total does not depend on the chunks."""
        stamps = (
            repr((row, *map(_stamp, entry))) for row, entry in enumerate(self.entries, self.start)
        )
        return [int.from_bytes(hashlib.sha256(stamp.encode()).digest()[:8]) for stamp in stamps]

    def receipt(self, fingerprints: list[int], causes: list[tuple[int, str]]) -> Receipt:
        failed = sum(fingerprints[row - self.start] for row, _ in causes)
        return Receipt(sum(fingerprints) - failed, failed, causes)

    def compute(
        self,
        filler: Filler,
        advance: Callable[[], Any] = lambda: None,
        stop: threading.Event | None = None,
    ) -> tuple[np.ndarray, Receipt]:
        fingerprints = self.fingerprints()  # First, so that a later change cannot go unseen.
        rows, errors = filler.fill(self.entries, advance, stop)
        causes = [(self.start + row, str(error)) for row, error in errors.items()]
        return rows, self.receipt(fingerprints, causes)


class Plan:
    """Everything that decides an output's content."""

    def __init__(
        self, images: Images, mask: Images | None, filler: Filler, chunk_size: int | None
    ) -> None:
        self.filler = filler
        self.chunk_rows = check_chunk_size(chunk_size, filler)
        self.items = _listed(images)
        self.columns = [self.items]
        if mask is not None and (one := shared_mask(mask)):
            self.columns.append([one] * len(self.items))
        elif mask is not None:
            self.columns.append(list(in_order(mask, _listed(mask, raw=True), self.items)))
        self.shape = (len(self.items), row_length(filler))
        self.numbers = range(-(-len(self.items) // self.chunk_rows))

    def chunk(self, number: int) -> Chunk:
        start = number * self.chunk_rows
        parts = (column[start : start + self.chunk_rows] for column in self.columns)
        return Chunk(number, start, list(zip(*parts, strict=True)))

    def length(self, number: int) -> int:
        return min(self.chunk_rows, len(self.items) - number * self.chunk_rows)

    def names(self) -> Iterator[list[str]]:
        """Every row's name, many at a time."""
        return _names(self.items)

    def failures(self, causes: Sequence[tuple[int, str]]) -> list[Failure]:
        return [Failure(row, _name(self.items[row]), cause) for row, cause in causes]

    def error(self, causes: Sequence[tuple[int, str]]) -> RowError:
        """The error that names the first failure."""
        return RowError(str(self.failures([min(causes)])[0]))

    def state(self) -> str:
        """The fingerprint of every input as it is now."""
        return as_state(sum(sum(self.chunk(number).fingerprints()) for number in self.numbers))

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        """The part of an output's record that is known before the work."""
        digest = hashlib.sha256()
        for column in self.columns:
            for names in _names(column):
                digest.update("\0".join([*names, ""]).encode(errors="surrogatepass"))
        return {
            "format": FORMAT,
            "version": VERSION,
            "release": release(),
            "shape": list(self.shape),
            "chunk_size": self.chunk_rows,
            "settings": described(self.filler) | {"mask": len(self.columns) > 1},
            "names_sha256": digest.hexdigest(),
        }


def check_chunk_size(chunk_size: int | None, filler: Filler) -> int:
    if chunk_size is None:
        return batch_rows(filler.features)
    most = MAX_CHUNK_BYTES // (4 * filler.features.count)
    if not isinstance(chunk_size, int | np.integer) or not 1 <= chunk_size <= most:
        raise ValueError(f"chunk_size must be from 1 to {most:,}, not {chunk_size!r}")
    return int(chunk_size)


def as_state(fingerprints: int) -> str:
    return f"{fingerprints % (1 << 64):016x}"


@functools.cache
def release() -> str:
    try:
        return importlib.metadata.version("fastgabor")
    except importlib.metadata.PackageNotFoundError:  # Run from a source folder.
        return "unknown"


@dataclasses.dataclass(slots=True)
class _Held(Source):
    """An image that the caller holds: `images[index]`."""

    name: str
    images: Any
    index: int
    raw: bool

    def fetch(self) -> Source:
        return Snapshot.of(self.images[self.index], self.name, self.raw)

    def read(self, raw: bool = False) -> np.ndarray:
        return self.fetch().read()

    def stamp(self) -> object:
        return self.fetch().stamp()


def _listed(images: Images, raw: bool = False) -> list[Any]:
    if isinstance(images, Listed):
        return images
    if is_dask_array(images):
        raise TypeError("to store a Dask array's features, use extract(images).to_zarr(path)")
    if (shape := getattr(images, "shape", ())) and as_items(images) is images:
        return [_Held(f"image {index}", images, index, raw) for index in range(shape[0])]
    items: list[Any] = []
    for item in each_item(images, expand if is_path(images) else expand_quickly):
        if not isinstance(item, str | Source):
            if not (isinstance(images, Sequence) or shape or is_single(images)):
                raise TypeError(
                    "a job must be able to read its images again, so a generator may yield only "
                    "paths; pass a list or an array, or use fastgabor.stream"
                )
            item = _Held(name_of(item, len(items)), [item], 0, raw)
        items.append(item)
    return items


def _names(items: list[Any]) -> Iterator[list[str]]:
    for start in range(0, len(items), NAMES_AT_ONCE):
        yield list(map(_name, items[start : start + NAMES_AT_ONCE]))


def _name(item: str | Source) -> str:
    return item if isinstance(item, str) else item.name


def _stamp(item: str | Source) -> object:
    if not isinstance(item, str):
        return item.stamp()
    try:
        return file_stamp(file_and_page(item)[0])
    except OSError:
        return None
