"""The items of a stream, one an image: paths, pixels, and named `Source`s that read themselves."""

import abc
import dataclasses
import functools
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from fastgabor.images.errors import ImageError
from fastgabor.images.sources import Images, as_items, is_single, name_of, read_pixels

_UNORDERED = bytes | Mapping | Set  # For `as_items` to refuse.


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
