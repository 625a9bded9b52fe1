"""The TIFFs that Pillow would misread without a word: corrected if that is simple, else refused."""

import os
import re
from typing import IO, Any

import numpy as np
from PIL.ExifTags import Base as Tag

from fastgabor.images.errors import ImageError

_ADVICE = "read it with tifffile and pass the array"
_IMAGE_DEPTH = 32997  # The tag that counts the slices of a volume.
_IMAGEJ_FRAMES = re.compile(r"ImageJ=.*?\nimages=(\d+)", re.DOTALL)
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3
_NATIVE_LAYOUTS = {(_SIGNED, 16): "I;16NS", (_SIGNED, 32): "I;32NS", (_FLOAT, 32): "F;32NF"}

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
UNREADABLE = (
    "damaged, or a kind of TIFF that Pillow does not read, such as float64 or float colour; "
    f"if it is sound, {_ADVICE}"
)


def require_one_page(image: Any, file: IO[bytes]) -> None:
    """Refuse a stack, whose first page would otherwise stand for all."""
    if (pages := _count_pages(image)) > 1:
        raise ImageError(
            f"has {pages} pages; choose one by adding [0] to [{pages - 1}] to the path, or pass "
            "PIL.ImageSequence.Iterator(image) for all"
        )
    if _has_unlisted_pages(image.tag_v2, file):
        raise ImageError(f"is a stack of which Pillow sees only the first page; {_ADVICE}")


def prepare(image: Any) -> None:
    """Make Pillow unpack the current page rightly, or refuse it."""
    tags = image.tag_v2
    if tags.get(_IMAGE_DEPTH, 1) not in (1, (1,)):
        raise ImageError(f"is a volume, which Pillow does not read; {_ADVICE}")
    if tags.get(Tag.PlanarConfiguration) == 2:
        if len(image.getbands()) > 1 and (bits := _samples(tags)[1]) > 8:
            raise ImageError(
                f"holds {bits}-bit colours in separate planes, which Pillow misreads; "
                f"{_ADVICE}, with its channels last"
            )
        if image.tile and tags.get(Tag.SamplesPerPixel, 1) == 1:
            tags[Tag.PlanarConfiguration] = 1  # The same bytes, but Pillow heeds their type.
            image._setup()
    if image.use_load_libtiff and (native := _NATIVE_LAYOUTS.get(_samples(tags))):
        if not image.tile and tags.prefix == b"MM":
            raise ImageError("Pillow may have swapped its bytes on loading it; pass its path")
        # libtiff hands over this machine's byte order, whatever the file's.
        image.tile = [tile._replace(args=(native, *tile.args[1:])) for tile in image.tile]


def corrected(pixels: np.ndarray, image: Any, raw: bool) -> np.ndarray:
    """Decoded pixels with the sign, and unless `raw` the polarity, that the tags declare."""
    samples = _samples(image.tag_v2)
    if samples == (_SIGNED, 8) and image.mode == "L":
        return pixels.view(np.int8)
    if samples == (_UNSIGNED, 32) and image.mode == "I":
        return pixels.view(np.uint32)
    white_is_zero = image.tag_v2.get(Tag.PhotometricInterpretation) == 0
    if raw or not white_is_zero or pixels.itemsize == 1:  # Pillow inverts up to 8 bits.
        return pixels
    if pixels.dtype.kind != "f":
        return ~pixels
    with np.errstate(invalid="ignore"):  # Infinity is refused later.
        return np.asarray(pixels.max() - pixels)  # Floats have no fixed black.


def _samples(tags: Any) -> tuple[int, int]:
    """The kind of number, and its bits."""
    return tags.get(Tag.SampleFormat, (_UNSIGNED,))[0], tags.get(Tag.BitsPerSample, (1,))[0]


def _count_pages(image: Any) -> int:
    """Frames, other than thumbnails, reduced copies and masks."""
    pages = 1
    for frame in range(1, image.n_frames):
        image.seek(frame)
        pages += not image.tag_v2.get(Tag.NewSubfileType, 0) & 0b101
    image.seek(0)
    return pages


def _has_unlisted_pages(tags: Any, file: IO[bytes]) -> bool:
    """ImageJ and tifffile may list one page of a stack, and only describe the others."""
    description = str(tags.get(Tag.ImageDescription, ""))
    frames = _IMAGEJ_FRAMES.match(description)
    if not (int(frames[1]) > 1 if frames else '"truncated": true' in description):
        return False
    # A page that was cut from a stack may keep its description, but has no room for another.
    place, size = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(place)
    page = sum(tags.get(Tag.StripByteCounts, ()))
    return bool(tags.get(Tag.Compression, 1) == 1 and size >= 2 * page)
