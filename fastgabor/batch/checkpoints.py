"""The record of each finished chunk, and the fingerprints that show when its inputs change."""

import hashlib
import json
import zlib
from typing import NamedTuple

import numpy as np

from fastgabor.images.decoding import TIFF_ENDINGS
from fastgabor.images.reader import ImageReader
from fastgabor.io.arrays import Layout
from fastgabor.io.errors import Errors, ImageError
from fastgabor.io.folders import file_stamp
from fastgabor.io.inputs import Column, Inputs, looked_up
from fastgabor.io.items import Item, Source, content_of, name_of

Causes = list[tuple[int, str]]  # Why images failed, by their rows in the output.


class Checkpoint(NamedTuple):
    """A finished chunk. It is valid while its inputs and its rows still match these values."""

    good: int  # The sum of the good images' fingerprints.
    failed: int  # The same for the skipped images.
    causes: Causes
    checksum: int = 0
    version: str = ""  # In an object store, an unchanged version saves reading the rows again.

    @classmethod
    def of(cls, chunk: Inputs, fingerprints: list[int], errors: Errors) -> "Checkpoint":
        """The fingerprints must be from before the reading, so that no change goes unseen."""
        failed = sum(fingerprints[index] for index in errors)
        causes = [(chunk.start + index, str(error)) for index, error in errors.items()]
        return cls(sum(fingerprints) - failed, failed, causes)

    def sums_now(self, chunk: Inputs) -> tuple[int, int]:
        """What `good` and `failed` would be for the chunk's inputs as they are now."""
        fingerprints = fingerprints_of(chunk)
        failed = sum(fingerprints[row - chunk.start] for row, _ in self.causes)
        return sum(fingerprints) - failed, failed

    @classmethod
    def decode(cls, data: bytes | None) -> "Checkpoint | None":
        """A stored checkpoint, or None if it is missing, cut off or damaged."""
        text, _, digest = (data or b"").rpartition(b"\n")
        if digest != hashlib.sha256(text).hexdigest().encode():
            return None
        good, failed, causes, *rest = json.loads(text)
        return cls(good, failed, list(map(tuple, causes)), *rest)

    def encode(self) -> bytes:
        text = json.dumps(self).encode()
        return text + b"\n" + hashlib.sha256(text).hexdigest().encode()


# A chunk's number, its checkpoint, and its rows unless a worker has stored them already.
Computed = tuple[int, Checkpoint, np.ndarray | None]


def fingerprints_of(chunk: Inputs) -> list[int]:
    """A hash of each image and its mask. Their sum does not depend on the size of the chunks."""
    columns = [_stamps(items) for items in (chunk.images, chunk.masks) if items is not None]
    texts = map(repr, zip(range(chunk.start, chunk.start + len(chunk)), *columns, strict=True))
    return [int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) for text in texts]


def as_state(fingerprints: int) -> str:
    return f"{fingerprints % (1 << 64):016x}"


def stamp_of(item: Item) -> object:
    """A small value whose `repr` changes when the image does. Outputs store a digest of it."""
    if isinstance(item, str):
        mask = item.lower().endswith(TIFF_ENDINGS) and file_stamp(f"{item}.msk")  # GDAL's.
        return (file_stamp(item), mask) if mask else file_stamp(item)
    if isinstance(item, Source) and (stamp := item.stamp()) is not None:
        return stamp
    try:
        if isinstance(content := content_of(item), str):
            return stamp_of(content)
        if isinstance(content, bytes):
            return len(content), zlib.crc32(content)
        pixels = np.ascontiguousarray(ImageReader(Layout(-1, bands=True)).read(item))
    except ImageError as error:
        return str(error)
    # Outputs of format 1 stamped such images with an opaque alpha, and must still resume.
    unloaded_rgb = getattr(item, "tile", True) and getattr(item, "mode", "RGB") in ("RGB", "rb")
    file = unloaded_rgb and name_of(item, 0).lower().endswith((".png", ".jpg", ".jpeg"))
    if file and pixels.shape[2] == 3 and pixels.dtype == np.uint8:
        pixels = np.pad(pixels, [(0, 0), (0, 0), (0, 1)], constant_values=255)
    return pixels.shape, pixels.dtype.str, zlib.crc32(pixels.data)


def _stamps(items: Column) -> list[object]:
    if isinstance(items, list) and len(items) > 1 and all(item is items[0] for item in items):
        return [stamp_of(items[0])] * len(items)  # One mask serves all the images.
    list(looked_up(items))
    return list(map(stamp_of, items))
