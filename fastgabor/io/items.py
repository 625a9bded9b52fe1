"""One image, undecoded: an array, a path, bytes, a Pillow image, an open file or a `Source`."""

import dataclasses
import os
import sys
from typing import Any, TypeAlias

import numpy as np

from fastgabor.io.arrays import Layout, as_array
from fastgabor.io.errors import ImageError

Item: TypeAlias = Any  # Arrays and images may come from any library, so no narrower type fits.


class Source:
    """A named image that is not a file of its own, such as a member of an archive."""

    __slots__ = ()
    name: str
    # Whether such images must be read in order, by one thread, in the process that listed them.
    sequential: bool = False

    def content(self) -> Item:
        """Its encoded bytes, or an array with the channels last."""
        raise NotImplementedError

    def stamp(self) -> object:
        """A small value whose `repr` changes when the image does, or None if there is none."""
        return None

    def likely_shape(self) -> tuple[int, ...]:
        """Its height and width, if they can be guessed without reading it."""
        return ()

    def fetch(self) -> "Snapshot":
        """Read it now. If the image is bad, the snapshot raises the error when it is used."""
        try:
            return Snapshot(self.name, self.content(), self.stamp())
        except ImageError as error:
            return Snapshot(self.name, error, self.stamp())


class Remote(Source):
    """An image in an object store. `size` is the length of its download, once that is known."""

    __slots__ = ()
    size: int | None

    def look_up(self) -> "Remote":
        """Ask the store for its size and version, unless a listing has given them."""
        return self


@dataclasses.dataclass(slots=True)
class Snapshot(Source):
    """An image as it was at one moment, or the `ImageError` that reading it gave."""

    name: str
    value: Item
    version: object = None

    def content(self) -> Item:
        if isinstance(self.value, ImageError):
            raise type(self.value)(str(self.value))
        return self.value

    def stamp(self) -> object:
        return self.version


@dataclasses.dataclass(slots=True)
class Element(Source):
    """`images[index]`, where `images` is a dataset or a stack that is not in memory."""

    name: str
    images: Any
    index: int
    layout: Layout
    usual_shape: tuple[int, ...] = ()
    sequential: bool = True  # A user's own dataset or stack need not be safe for threads.

    def likely_shape(self) -> tuple[int, ...]:
        return self.usual_shape

    def content(self) -> Item:
        image = without_label(self.images[self.index])
        # Arrays are copied, because a dataset may reuse its buffer for the next image.
        return image if is_encoded(image) else self.layout.channels_last(as_array(image).copy())


def without_label(example: Item) -> Item:
    """The image of a dataset's `(image, label)` or `{"image": image, ...}`."""
    if isinstance(example, dict):
        return example.get("image", example)
    paired = isinstance(example, tuple) and len(example) == 2 and np.ndim(example[1]) == 0
    return example[0] if paired else example


def is_path(item: object) -> bool:
    return isinstance(item, str) or hasattr(item, "__fspath__")  # Faster than os.PathLike.


def is_pillow(item: object) -> bool:
    return isinstance(item, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def is_encoded(item: object) -> bool:
    """Whether an item goes through a decoder."""
    if isinstance(item, memoryview):
        return item.ndim == 1
    named_or_open = is_path(item) or is_pillow(item) or hasattr(item, "read")
    return named_or_open or isinstance(item, bytes | bytearray)


def is_sequential(item: object) -> bool:
    return isinstance(item, Source) and item.sequential


def name_of(item: Item, index: int) -> str:
    """An item's path, or else its place in the input."""
    if is_path(item):
        return os.fspath(item)
    if isinstance(item, Source):
        return item.name
    name = getattr(item, "filename", None) or getattr(item, "name", None)
    return str(name) if is_path(name) and not hasattr(item, "shape") else f"image {index}"


def content_of(item: Item) -> Item:
    """What a `Source` holds. Any other item is its own content."""
    return item.content() if isinstance(item, Source) else item
