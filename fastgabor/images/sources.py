"""What counts as one image, and what as many."""

import itertools
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from fastgabor.images.errors import ImageError
from fastgabor.images.folders import list_images

Images: TypeAlias = Any  # One image, a stack, a folder, or an iterable of images and folders.

_CHANNELS = (1, 3, 4)
_BATCH_IMAGES, _BATCH_BYTES = 256, 64 << 20

_locks: list[Any] = []


def _renew_locks() -> None:
    _locks[:] = [threading.Lock() for _ in range(251)]


_renew_locks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def is_single(images: Images) -> bool:
    """Whether `images` is one image. A 3-D array is, if its last axis has length 1, 3 or 4."""
    if _is_path(images):
        return not Path(images).is_dir()
    if _is_numeric_array(images):
        shape: tuple[int, ...] = tuple(images.shape)
        if (len(shape) == 4 and shape[3] not in _CHANNELS) or (len(shape) == 3 and shape[2] == 2):
            raise ImageError(f"an array of shape {shape}: {_channels_advice(shape)}")
        return len(shape) not in (3, 4) or (len(shape) == 3 and shape[2] in _CHANNELS)
    return _is_pillow(images) or hasattr(images, "read") or not isinstance(images, Iterable)


def as_items(images: Images) -> Sequence[Any] | Iterator[Any]:
    """One item for each image, with folders listed and nothing decoded.

    An iterator stays an iterator. Its items are snapshots, since it may reuse one buffer.
    """
    if is_single(images):
        return [images]
    if _is_path(images):
        return list_images(images)
    if _is_numeric_array(images):
        return images
    if isinstance(images, bytes | Mapping | set | frozenset):
        raise TypeError(f"images must be in a list or array, not a {type(images).__name__}")
    if getattr(images, "shape", ())[1:] == (1,):
        images = np.asarray(images)[:, 0]  # A table's column of paths.
    if isinstance(images, list | tuple) or hasattr(images, "shape"):
        return list(_with_folders_listed(images))
    return map(_snapshot, _with_folders_listed(images), itertools.count())


def check_not_flattened(images: Images, labels: Any) -> None:
    """Refuse one array with many labels: it is a table of flattened images, or an odd stack."""
    if np.size(labels) > 1 and _is_numeric_array(images) and is_single(images):
        raise ImageError(
            f"an array of shape {tuple(images.shape)} is one image, but there are {len(labels)} "
            "labels; reshape it to (n, height, width), or pass a list of images"
        )


def batches(items: Iterator[Any]) -> Iterator[list[Any]]:
    """Runs of items that are few and small enough to hold in memory."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += getattr(item, "nbytes", 0)
        if len(batch) == _BATCH_IMAGES or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def name_of(item: Any, index: int) -> str:
    """An item's path, or else its place in the input."""
    if _is_path(item):
        return os.fspath(item)
    name = getattr(item, "filename", None) or getattr(item, "name", None)
    return str(name) if _is_path(name) and not hasattr(item, "shape") else f"image {index}"


def named(error: ImageError, item: Any, index: int) -> ImageError:
    """`error`, with the item's name in front."""
    return type(error)(f"{name_of(item, index)}: {error}")


def read_pixels(item: Any) -> np.ndarray:
    """One item as an (H, W, 1, 3 or 4) array of real numbers. Errors do not name the item."""
    pixels = item if type(item) is np.ndarray else _decode(item)
    if pixels.dtype.kind not in "buif":
        found = "complex values" if pixels.dtype.kind == "c" else type(item).__name__
        raise ImageError(f"expected real pixel values, a PIL image or a path, not {found}")
    if pixels.ndim not in (2, 3):
        raise ImageError(f"has shape {pixels.shape}; an image is (H, W) or (H, W, channels)")
    if pixels.size == 0:
        raise ImageError(f"has shape {pixels.shape}, and so no pixels")
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS:
        raise ImageError(f"has shape {pixels.shape}; {_channels_advice(pixels.shape)}")
    return pixels if pixels.ndim == 3 else pixels[:, :, None]


def _decode(item: Any) -> np.ndarray:
    if _is_path(item) or _is_pillow(item) or hasattr(item, "read"):
        from fastgabor.images import files  # Arrays never need Pillow.

        if _is_path(item):
            return files.read_path(item)
        # One object may stand in a list twice, and it has only one file position.
        with _locks[id(item) % len(_locks)]:
            return files.read_pillow(item) if _is_pillow(item) else files.read_file(item)
    if np.ma.is_masked(item):
        raise ImageError("has masked pixels; fill them first")
    try:
        return np.asarray(item)
    except ValueError as error:
        raise ImageError("has rows of unequal lengths") from error


def _snapshot(item: Any, index: int) -> Any:
    try:
        return item if _is_path(item) else np.array(read_pixels(item))
    except ImageError as error:
        raise named(error, item, index) from error.__cause__


def _with_folders_listed(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if _is_path(item) and os.path.isdir(item):  # noqa: PTH112 (a Path costs more than the stat)
            yield from list_images(item)
        else:
            yield item


def _channels_advice(shape: tuple[int, ...]) -> str:
    return (
        f"the last axis must hold 1, 3 or 4 channels, not {shape[-1]}. "
        "If channels come first, pass np.moveaxis(images, -3, -1)"
    )


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_pillow(item: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return isinstance(item, getattr(pillow, "Image", ()))


def _is_numeric_array(item: Any) -> bool:
    if not hasattr(item, "shape"):
        return False
    dtype = item.dtype if hasattr(item, "dtype") else np.asarray(item).dtype
    return getattr(dtype, "kind", "f") not in "OUST"
