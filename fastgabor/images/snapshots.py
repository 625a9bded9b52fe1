"""Snapshots of a generator's images, since it may reuse one buffer or close its files."""

from collections.abc import Callable, Iterator
from typing import IO, cast

import numpy as np

from fastgabor.images.decoding import opened
from fastgabor.io.arrays import as_image
from fastgabor.io.errors import ImageError
from fastgabor.io.folders import file_stamp
from fastgabor.io.inputs import Inputs
from fastgabor.io.items import (
    Element,
    Item,
    Snapshot,
    Source,
    is_encoded,
    is_path,
    is_pillow,
    name_of,
)

Read = Callable[[Item], np.ndarray]

_RECENT_PATHS = 8192


class DecodedSnapshot(Snapshot):
    """Pixels that have been decoded and checked."""


def with_snapshots(inputs: Inputs, read: Read) -> Inputs:
    """The same inputs. If they come from a generator, each image is copied as it arrives."""
    return inputs if inputs.count is not None else Inputs(_snapshots(inputs.images, read))


def _snapshots(items: Iterator[Item], read: Read) -> Iterator[Item]:
    stamps: dict[str, object] = {}
    for index, item in enumerate(items):
        try:
            if isinstance(item, Source):
                item = item.fetch() if isinstance(item, Element) and item.sequential else item
            elif isinstance(item, bytes | bytearray):
                item = bytes(item)
            elif not is_encoded(item):
                item = as_image(item).copy()
            elif is_pillow(item):
                item = DecodedSnapshot(name_of(item, index), np.array(read(item), order="C"))
            elif not is_path(item):
                with opened(item) as image:
                    item = Snapshot(name_of(item, index), cast(IO[bytes], image.file).read())
        except ImageError as error:
            item = Snapshot(name_of(item, index), error)
        if isinstance(item, str):  # It is read some time after it is named, so it must not change.
            if len(stamps) > _RECENT_PATHS:
                stamps.clear()
            if stamps.setdefault(item, stamp := file_stamp(item)) != stamp:
                raise ImageError(f"{item}: was rewritten and named again; yield its pixels instead")
        yield item
