"""The images that a user gave, each with its mask: counted, named and cut, but not decoded."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from fastgabor.io.arrays import as_array, is_array
from fastgabor.io.items import Element, Item, Remote, Snapshot, Source, is_sequential, name_of
from fastgabor.io.read_ahead import read_ahead
from fastgabor.io.stores import CONNECTIONS

Images: TypeAlias = Any  # One image or many, in any form that `resolve` takes.
Column: TypeAlias = Any  # A list or an iterator of items, or a stack with its channels last.

_HELD_BYTES = 64 << 20  # The most that one chunk holds of a generator's images.


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Images in order and, if there are masks, one mask for each."""

    images: Column
    masks: Column = None
    single: bool = False  # One image was given, and not a collection of one.
    start: int = 0  # The first image's place among all, which is its name if it has no other.

    @property
    def count(self) -> int | None:
        """How many images there are; None for a generator."""
        lazy = hasattr(self.images, "__next__") or hasattr(self.masks, "__next__")
        return None if lazy else len(self.images)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, part: slice) -> "Inputs":
        masks = None if self.masks is None else self.masks[part]
        return Inputs(self.images[part], masks, start=self.start + (part.start or 0))

    def take(self, indices: Iterable[int]) -> "Inputs":
        """The images at these places, as new inputs."""
        places = list(indices)
        masks = None if self.masks is None else [self.masks[place] for place in places]
        return Inputs([self.images[place] for place in places], masks)

    def names(self) -> list[str]:
        """Each image's path, or else its place."""
        return [name_of(item, place) for place, item in enumerate(self.images, self.start)]

    def fetched(self) -> "Inputs":
        """The same images, ready for threads to decode in any order."""
        images = _fetched(self.images, _downloads(self.images))
        return Inputs(images, _fetched(self.masks, _downloads(self.masks)), start=self.start)

    def fetch_runs(self, runs: Iterable[slice]) -> Generator[tuple[slice, "Inputs"], None, None]:
        """Each run with its `fetched` images. The runs must follow each other from the start.

        Images in an object store are downloaded ahead, while the caller works on earlier runs.
        """
        images, masks = _downloads(self.images), _downloads(self.masks)
        with contextlib.closing(images), contextlib.closing(masks):
            for run in runs:
                part = self[run]
                columns = _fetched(part.images, images), _fetched(part.masks, masks)
                yield run, Inputs(*columns, start=part.start)

    def listed(self, paths_only: bool = False) -> "Inputs":
        """The same images in a list. With `paths_only`, a generator of pixels is refused."""
        if self.count is not None:
            return self
        images, masks = list[Item](), list[Item]()
        for chunk in self.chunks(1024):
            for given, part in (self.images, chunk.images), (self.masks, chunk.masks):
                generated = isinstance(given, Iterator) and not isinstance(given, itertools.repeat)
                if paths_only and generated and not all(map(_can_be_read_again, part)):
                    raise TypeError(
                        "a job must be able to read its images again, so a generator may yield "
                        "only paths; pass a list or an array, or use fastgabor.stream"
                    )
            images += chunk.images
            masks += chunk.masks or ()
        return Inputs(images, None if self.masks is None else masks)

    def chunks(self, length: int) -> Iterator["Inputs"]:
        """Consecutive parts of at most `length` images, small enough to hold in memory.

        If a generator fails, the images before its error come first.
        """
        if self.count is not None:
            yield from (self[start : start + length] for start in range(0, len(self), length))
            return
        masks = None if self.masks is None else iter(self.masks)
        chunk, size = Inputs([], masks and [], start=self.start), 0
        try:
            for index, image in enumerate(self.images):
                if masks:
                    chunk.masks.extend(itertools.islice(masks, 1))
                    if len(chunk.masks) == len(chunk):
                        raise ValueError(f"there are only {index} masks, but more images")
                chunk.images.append(image)
                size += held_bytes(image) + (held_bytes(chunk.masks[-1]) if masks else 0)
                if len(chunk) == length or size >= _HELD_BYTES:
                    yield chunk
                    chunk, size = Inputs([], masks and [], start=chunk.start + len(chunk)), 0
            if masks and not isinstance(masks, itertools.repeat) and any(True for _ in masks):
                raise ValueError("there are more masks than images")
        except Exception:
            yield from filter(len, [chunk])
            raise
        yield from filter(len, [chunk])


def held_bytes(item: Item) -> int:
    """The memory that an item's pixels or encoded bytes take."""
    value = item.value if isinstance(item, Snapshot) else item
    return len(value) if isinstance(value, bytes) else getattr(value, "nbytes", 0)


def looked_up(items: Iterable[Item]) -> Iterator[Remote]:
    """The items that are in an object store. Those of unknown size are looked up, many at once."""
    remote = [item for item in items if isinstance(item, Remote)]
    ahead = CONNECTIONS if any(item.size is None for item in remote) else 1
    return read_ahead(lambda item: item.look_up(), remote, ahead)


def _downloads(items: Column) -> Generator[Snapshot, None, None]:
    yield from read_ahead(Remote.fetch, looked_up(items), CONNECTIONS, size=lambda it: it.size or 0)


def _fetched(items: Column, downloads: Iterator[Snapshot]) -> Column:
    if not isinstance(items, list) or not items:
        return items
    if isinstance(first := items[0], Element) and is_array(stack := first.images):
        indices = [item.index for item in items if getattr(item, "images", None) is stack]
        if indices == list(range(first.index, stop := first.index + len(items))):
            # One read serves them all. Zarr and HDF5 would unpack a whole block for each image.
            pixels = np.require(as_array(stack[first.index : stop]), requirements="O")
            return first.layout.channels_last(pixels)
    items = [next(downloads) if isinstance(item, Remote) else item for item in items]
    return [item.fetch() if is_sequential(item) else item for item in items]


def _can_be_read_again(item: Item) -> bool:
    return isinstance(item, str | Source) and not isinstance(item, Snapshot)
