"""Images that Pillow has loaded already. They give what their files give, or are refused."""

import contextlib
import os
import re
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from fastgabor.images.formats import common
from fastgabor.images.formats.pillow import frame_pixels, has_deep_colours
from fastgabor.io.errors import ImageError

_FORGETFUL = ("PNG", "PPM", "JPEG2000", "WEBP", "SGI", "TIFF")
_HEADER_BYTES = 1 << 16
_NO_DATA = 42113


def read(image: Image.Image, mask: bool) -> np.ndarray:
    """The upright pixels, unless loading may have changed their meaning."""
    content, differs = b"", image.format == "TIFF" and _ignores_tags(image, mask)
    # Pillow forgets some of what a file says, so the file is asked if it is still there.
    if (name := getattr(image, "filename", "")) and image.format in _FORGETFUL:
        with contextlib.suppress(FileNotFoundError), Path(os.fsdecode(name)).open("rb") as file:
            differs |= image.format == "TIFF" and _misreads_page(image, file)
            content = b"" if image.format == "TIFF" else file.read(_HEADER_BYTES)
    if differs or has_deep_colours(image, content):
        raise ImageError(
            f"Pillow has loaded this {image.format} without its full depth or all of its tags; "
            "pass its path, or np.asarray(image) for the pixels as Pillow has them"
        )
    return frame_pixels(image, mask, content)


def _ignores_tags(image: Any, mask: bool) -> bool:
    """Whether Pillow's pixels may differ from what a TIFF's tags say."""
    tags = image.tag_v2
    kind, bits = tags.get(Tag.SampleFormat, (1,))[0], tags.get(Tag.BitsPerSample, (1,))[0]
    inverted = tags.get(Tag.PhotometricInterpretation) == 0 and mask == (bits <= 8)
    swapped = kind != 1 and tags.prefix == b"MM" and tags.get(Tag.Compression, 1) != 1
    lost = tags.get(Tag.SamplesPerPixel, 1) > len(image.getbands()) or _NO_DATA in tags
    lost |= bits > 8 and (len(image.getbands()) > 1 or tags.get(Tag.PlanarConfiguration) == 2)
    # A microscope's palette may be only for display, and Pillow turns a palette of bytes black.
    from_microscope = re.search("^ImageJ=|<OME", str(tags.get(Tag.ImageDescription))) is not None
    repainted = image.mode == "P" and (from_microscope or max(tags[Tag.ColorMap]) < 256)
    # Pillow removes the orientation from the XMP if it has understood it.
    if Tag.Orientation not in tags:
        lost |= common.orientation_in(image.info.get("xmp", b"")) not in (None, 1)
    return inverted or swapped or lost or repainted or (kind, bits) in ((2, 8), (1, 32))


def _misreads_page(image: Image.Image, file: IO[bytes]) -> bool:
    """Whether a TIFF has a mask page, or a quarter turn that Pillow has scrambled in loading."""
    from fastgabor.images.formats import tiff, tiff_metadata

    with common.captured_log(), tiff_metadata.open_tiff(file) as opened:
        page = opened.pages[image.tell()].aspage()
        unturned = image.size == (page.imagewidth, page.imagelength) != image.size[::-1]
        turn = tiff_metadata.orientation_of(page)
        return bool(tiff.masks_of(page)) or (unturned and turn in (5, 6, 7, 8))
