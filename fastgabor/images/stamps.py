"""Stamps, by which a resumed job notices that one of its images has changed."""

import zlib

import numpy as np

from fastgabor.images.reader import ImageReader
from fastgabor.images.snapshots import path_stamp
from fastgabor.io.arrays import Layout
from fastgabor.io.errors import ImageError
from fastgabor.io.items import Item, Source, content_of, name_of


def stamp_of(item: Item) -> object:
    """A small value whose `repr` changes when the image does. Outputs store a digest of it."""
    if isinstance(item, str):
        return path_stamp(item)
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
