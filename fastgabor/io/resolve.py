"""Turning whatever a user gives as images into `Inputs`."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

import numpy as np

from fastgabor.io.arrays import (
    COLOURS,
    PLAIN,
    Layout,
    as_array,
    dask_stack,
    is_array,
    is_dask_array,
    is_tensor,
)
from fastgabor.io.errors import ImageError
from fastgabor.io.inputs import Images, Inputs
from fastgabor.io.items import Element, Item, Source, is_encoded, is_path, is_pillow, without_label
from fastgabor.io.paths import expand


def resolve(images: Images, layout: Layout = PLAIN) -> Inputs:
    """One item for each image, with folders and archives listed and nothing decoded.

    An iterator stays an iterator, and is not read yet.
    """
    if isinstance(images, Inputs):
        return images
    if is_path(images):
        items = list(expand(name := os.fspath(images), layout))
        return Inputs(items, single=[getattr(item, "name", item) for item in items[:2]] == [name])
    if is_array(images):
        return _from_array(images, layout)
    if _is_one_image(images):
        return Inputs(list(_expanded([images], layout)), single=True)
    if isinstance(images, Mapping | Set):
        raise TypeError(f"images must be in a list or array, not a {type(images).__name__}")
    if getattr(images, "shape", ())[1:] == (1,):
        images = np.asarray(images)[:, 0]  # A table's column of paths.
    if isinstance(images, list | tuple) or hasattr(images, "shape"):
        return Inputs(_from_list(list(images), layout))
    if not _is_dataset(images):
        examples = hasattr(images, "__getitem__")  # A dataset that can also be iterated.
        return Inputs(_expanded(map(without_label, images) if examples else images, layout))
    each = (without_label(images[index]) for index in range(len(images)))
    first: Item = without_label(images[0]) if len(images) else None
    if is_encoded(first) and len(images) > 1 and _is_reused(first, without_label(images[1])):
        return Inputs(_expanded(each, layout))  # As from a generator, each is read before the next.
    if is_path(first):
        return resolve(list(each), layout)
    shape = first.size if is_pillow(first) else getattr(first, "shape", ())
    return Inputs(_elements(images, (len(images), *shape), layout))


def _from_array(array: Images, layout: Layout) -> Inputs:
    if is_dask_array(array) and dask_stack(array, layout).ndim == array.ndim:
        blocks = dask_stack(array, layout).blocks
        return Inputs(image for block in blocks for image in block.compute())
    if not layout.is_stack(shape := tuple(array.shape)):
        return Inputs(list(_expanded([array], layout)), single=True)
    if isinstance(array, np.ndarray) or is_tensor(array):
        return Inputs(layout.channels_last(as_array(array)))
    return Inputs(_elements(array, shape, layout.from_the_end(shape)))


def _from_list(items: list[Item], layout: Layout) -> list[Item]:
    frames = [id(item) for item in items if is_pillow(item) and getattr(item, "is_animated", False)]
    if len({*frames}) < len(frames):
        raise ImageError(
            "the list holds one PIL image of several pages more than once, which would give one "
            "page each time; pass ImageSequence.Iterator(image) itself, or a copy of each page"
        )
    return list(_expanded(items, layout))


def _expanded(items: Iterable[Item], layout: Layout) -> Iterator[Item]:
    """The items, with paths expanded and channels moved last."""
    index = 0
    for item in items:
        found: Sequence[Item] = [item]
        if is_path(item):
            found = expand(item, layout)
        elif not (layout.channel_axis is None or is_encoded(item) or isinstance(item, Source)):
            found = [_channels_last(item, index, layout)]
        yield from found
        index += len(found)


def _channels_last(array: Item, index: int, layout: Layout) -> Item:
    """A view of the array. A lazy or faulty one is left to be read, or to fail, in its turn."""
    if isinstance(array, np.ndarray) or is_tensor(array):
        with contextlib.suppress(ImageError):
            return layout.channels_last(as_array(array))
    return Element(f"image {index}", [array], 0, layout)


def _elements(images: Images, shape: tuple[int, ...], layout: Layout) -> list[Source]:
    sides = tuple(sorted(shape[1:])[-2:])
    return [Element(f"image {index}", images, index, layout, sides) for index in range(shape[0])]


def _is_one_image(images: Images) -> bool:
    if isinstance(images, list) and images and isinstance(images[0], list):  # From `tolist`.
        pixel = images[0][0] if images[0] else ()
        return not isinstance(pixel, list) or len(pixel) in COLOURS
    many = isinstance(images, Iterable) or _is_dataset(images)
    return is_encoded(images) or isinstance(images, memoryview) or not many


def _is_reused(first: Item, second: Item) -> bool:
    """Whether a dataset may change an image that it gave, as by seeking a TIFF's next page."""
    if is_path(first):
        return bool(first == second)
    return not isinstance(first, bytes) and (
        first is second or getattr(first, "is_animated", False)
    )


def _is_dataset(images: Images) -> bool:
    indexed = hasattr(images, "__len__") and hasattr(images, "__getitem__")
    return isinstance(images, Sequence) or (indexed and not isinstance(images, Iterable))
