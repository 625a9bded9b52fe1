"""One image, undecoded: an array, a path, bytes, a Pillow image, an open file or a `Source`."""

import dataclasses
import itertools
import os
import sys
from operator import attrgetter
from typing import Any

import numpy as np

from fastgabor.io.arrays import Layout, as_array
from fastgabor.io.errors import ImageError

PACKING = 16  # A guess at the bytes of pixels in each byte of a file.


class Source:
    """A named image that is not a file of its own, such as a member of an archive."""

    __slots__ = ()
    name: str

    def content(self) -> Any:
        """Its encoded bytes, or an array with the channels last. Threads call this in any order."""
        raise NotImplementedError

    def contents(self, run: list[Any], limit: int) -> Any:
        """`content` of this item and the next ones, to about `limit` bytes, if that is quicker."""
        return []

    def stamp(self) -> object:
        """A small value whose `repr` changes when the image does. None: only its pixels tell."""
        return None

    def likely_shape(self) -> tuple[int, ...]:
        """Its height and width, if they can be guessed without reading it."""
        return ()

    def fetch(self) -> "Source":
        """The part of reading that must be done in order, and in the process that listed it."""
        return self


@dataclasses.dataclass(slots=True)
class Snapshot(Source):
    """An image as it was at one moment, or the reason why there was none."""

    name: str
    value: Any

    def content(self) -> Any:
        if isinstance(self.value, ImageError):
            raise type(self.value)(str(self.value))
        return self.value

    def contents(self, run: list[Any], limit: int) -> Any:
        values = (getattr(item, "value", None) for item in run)
        return list(itertools.takewhile(lambda value: type(value) is bytes, values))


@dataclasses.dataclass(slots=True)
class Element(Source):
    """`images[index]`, of a dataset or of a stack that is not in memory."""

    name: str
    images: Any
    index: int
    layout: Layout
    usual_shape: tuple[int, ...] = ()

    def likely_shape(self) -> tuple[int, ...]:
        return self.usual_shape

    def content(self) -> Any:
        return self.fetch().content()

    def fetch(self) -> Source:  # A dataset need not be safe for threads, and may reuse a buffer.
        try:
            image = without_label(self.images[self.index])
            if not is_encoded(image):
                image = self.layout.channels_last(as_array(image).copy())
        except ImageError as error:
            image = error
        return Snapshot(self.name, image)


def in_a_row(run: list[Any], whole: str) -> slice | None:
    """Where these items lie in their attribute `whole`, if they follow each other there."""
    kinds, first = {*map(type, run)}, run[0].index
    if len(kinds) > 1 or first is None or len({*map(id, map(attrgetter(whole), run))}) > 1:
        return None
    stop = first + len(run)
    return slice(first, stop) if [*map(attrgetter("index"), run)] == [*range(first, stop)] else None


def without_label(example: Any) -> Any:
    """The image of a dataset's `(image, label)` or `{"image": image, ...}`."""
    if isinstance(example, dict):
        return example.get("image", example)
    paired = isinstance(example, tuple) and len(example) == 2 and np.ndim(example[1]) == 0
    return example[0] if paired else example


def is_path(item: Any) -> bool:
    return isinstance(item, str) or hasattr(item, "__fspath__")  # Faster than os.PathLike.


def is_pillow(item: Any) -> bool:
    return isinstance(item, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def is_encoded(item: Any) -> bool:
    """Whether an item goes through a decoder."""
    if isinstance(item, memoryview):
        return item.ndim == 1
    named_or_open = is_path(item) or is_pillow(item) or hasattr(item, "read")
    return named_or_open or isinstance(item, bytes | bytearray)


def name_of(item: Any, index: int) -> str:
    """An item's path, or else its place in the input."""
    if is_path(item):
        return os.fspath(item)
    if isinstance(item, Source):
        return item.name
    name = getattr(item, "filename", None) or getattr(item, "name", None)
    return str(name) if is_path(name) and not hasattr(item, "shape") else f"image {index}"


def fetched(item: Any) -> Any:
    return item.fetch() if isinstance(item, Source) else item


def content_of(item: Any) -> Any:
    """What a `Source` holds; any other item as it is."""
    return item.content() if isinstance(item, Source) else item
