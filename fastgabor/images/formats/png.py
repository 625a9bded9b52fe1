"""PNGs, decoded by imagecodecs after all their checksums have been checked."""

import io
import struct
import zlib

import imagecodecs
import numpy as np

from fastgabor.images.formats import common
from fastgabor.io.errors import ImageError

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_PALETTE = 3  # The colour type.
_ORIENTATION_TEXTS = (b"exif\0", b"Raw profile type exif\0", b"XML:com.adobe.xmp\0")


def read(content: bytes, page: int | None, mask: bool) -> np.ndarray:
    """The upright pixels, as (H, W) or (H, W, C), at their full depth."""
    chunks = _checked_chunks(content)
    width, height, _, colour_type = struct.unpack_from(">IIBB", content, 16)
    common.require_within_limit(height * width)
    if page or (mask and colour_type == _PALETTE):  # libpng gives no later frames, and no indices.
        from fastgabor.images.formats import pillow

        return pillow.read(io.BytesIO(content), page, mask)
    with common.captured_log():
        pixels = imagecodecs.png_decode(content)
    if mask and b"tRNS" in chunks and colour_type < _PALETTE:
        pixels = pixels[..., : colour_type + 1]  # libpng turns a transparent colour into an alpha.
    if b"eXIf" in chunks:
        from fastgabor.images.formats import exif

        return common.upright(pixels, exif.annotations(content, "PNG")[0])
    return pixels


def _checked_chunks(content: bytes) -> set[bytes]:
    """The types of the chunks. Text that may hold an orientation counts as eXIf.

    libpng stops reading at the last pixel, and only warns of damage in the optional chunks.
    """
    kinds, start, view = set(), len(SIGNATURE), memoryview(content)
    if content[12:16] != b"IHDR":
        raise ImageError("is a truncated or damaged PNG: it has no header")
    while b"IEND" not in kinds:
        end = start + 8 + int.from_bytes(content[start : start + 4])
        if end + 4 > len(content):
            raise ImageError("is a truncated PNG")
        if zlib.crc32(view[start + 4 : end]) != int.from_bytes(content[end : end + 4]):
            raise ImageError("is a damaged PNG: a checksum is wrong")
        is_exif = content.startswith(_ORIENTATION_TEXTS, start + 8)
        kinds.add(b"eXIf" if is_exif else content[start + 4 : start + 8])
        start = end + 4
    return kinds
