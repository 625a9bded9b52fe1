"""Decoding with Pillow, to the picture that a viewer shows and at its full depth."""

import io
import os
import re
import sys
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from fastgabor.images.errors import ImageError, MissingImageError
from fastgabor.images.folders import file_and_page

_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16([BLN])")
_PLAIN_MODES = ("L", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L", "I;16N")
_IN_PLACE = {("JPEG", "RGB"), ("MPO", "RGB"), ("JPEG", "L"), ("PNG", "RGB"), ("PNG", "L")}
_METADATA = {"exif", "xmp", "Raw profile type exif", "XML:com.adobe.xmp"}

# EXIF orientation: whether to swap the axes, then the steps down the rows and along the columns.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def read_path(path: str | os.PathLike[str]) -> np.ndarray:
    """Decode a file. `scan.tiff[2]` is the third page or frame of `scan.tiff`."""
    name, page = file_and_page(os.fspath(path))
    try:
        # An open file, because Pillow maps a path's pixels without regard to their orientation.
        with open(name, "rb") as file:  # noqa: PTH123
            return read_file(file, page)
    except FileNotFoundError as error:
        raise MissingImageError("no such file") from error
    except OSError as error:
        raise ImageError(error.strerror) from error


def read_file(file: IO[bytes], page: int | None = None) -> np.ndarray:
    """Decode an open binary file."""
    try:
        image = _open(file, page)
        if deep := _DEEP_COLOUR.fullmatch(_raw_mode(image)):
            return _deep_pixels(image, _open(file, page), *deep.groups())
        plain = not page and "transparency" not in image.info  # Later frames build on earlier ones.
        if plain and (image.format, image.mode) in _IN_PLACE:
            return _upright(_decode_in_place(image), image)
        return _pixels(image)
    except (ImageError, MemoryError):
        raise
    except Image.UnidentifiedImageError as error:
        empty = file.seek(0, os.SEEK_END) == 0
        cause = "the file is empty" if empty else "damaged, or not in a format that Pillow reads"
        raise ImageError(cause) from error
    except Exception as error:  # Pillow's decoders raise many types.
        raise ImageError(f"cannot be decoded: {error}") from error


def read_pillow(image: Image.Image) -> np.ndarray:
    """The current frame of a Pillow image."""
    if getattr(image, "tile", None) and (file := getattr(image, "fp", None)):
        return read_file(file, image.tell())  # Not loaded yet, so nothing is lost or altered.
    try:
        return _pixels(image)
    except (OSError, ValueError, AssertionError) as error:
        raise ImageError(f"cannot be decoded: {error or 'its file is closed'}") from error


def _open(file: IO[bytes], page: int | None) -> Any:
    image = Image.open(file)
    if page is not None:
        image.seek(page)
    elif image.format == "TIFF" and (pages := _count_pages(image)) > 1:
        raise ImageError(
            f"has {pages} pages; choose one by adding [0] to [{pages - 1}] to the path, or pass "
            "PIL.ImageSequence.Iterator(image) for all"
        )
    return image


def _count_pages(image: Any) -> int:
    """Frames of a TIFF, other than thumbnails, reduced copies and masks."""
    pages = 1
    for frame in range(1, image.n_frames):
        image.seek(frame)
        pages += not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101
    image.seek(0)
    return pages


def _raw_mode(image: Any) -> str:
    """How the samples are laid out in a PNG or TIFF that is not loaded yet."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return ""
    layout = image.tile[0].args
    return str(layout if isinstance(layout, str) else layout[0])


def _pixels(image: Any) -> np.ndarray:
    raw_mode = _raw_mode(image)
    image.load()
    if image.mode not in _PLAIN_MODES:
        return _upright(np.asarray(_to_plain_mode(image)), image)
    key = image.info.get("transparency")
    if key is not None and raw_mode in ("L;2", "L;4") and key < (levels := 1 << int(raw_mode[2])):
        key *= 255 // (levels - 1)  # Pillow scales these pixels to 8 bits, but not their key.
    return _upright(_whiten(np.asarray(image), key), image)


def _decode_in_place(image: Any) -> np.ndarray:
    """Grey, or opaque RGBA as Pillow stores RGB. Copying it out takes as long as decoding."""
    mode = "L" if image.mode == "L" else "RGBX"
    pixels: Any = np.zeros((image.height, image.width, len(mode)), np.uint8)
    image.im = ours = Image.frombuffer(mode, image.size, pixels, "raw", mode, 0, 1).im
    image.load()
    return pixels if image.im is ours else np.asarray(image)


def _deep_pixels(image: Any, again: Any, channels: str, order: str) -> np.ndarray:
    """16-bit colour. Pillow keeps each sample's high byte; the other byte order gives the low."""
    if channels == "LA":
        image.tile = [tile._replace(args="RGBA") for tile in image.tile]
        return _upright(np.asarray(image).view(">u2")[..., [0, 0, 0, 1]].astype("u2"), image)
    big = order == "B" or (order == "N" and sys.byteorder == "big")
    swapped = f"{channels};16{'L' if big else 'B'}"
    again.tile = [
        tile._replace(args=swapped if isinstance(tile.args, str) else (swapped, *tile.args[1:]))
        for tile in again.tile
    ]
    pixels = np.left_shift(np.asarray(image), 8, dtype=np.uint16)
    pixels |= np.asarray(again)
    return _upright(_whiten(pixels, image.info.get("transparency")), image)


def _to_plain_mode(image: Image.Image) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        screen = ImageCms.createProfile("sRGB")
        shown = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB")
        return shown or image
    if image.has_transparency_data:
        return image.convert("RGBA")
    return image.convert("L" if image.mode == "1" else "RGB")


def _whiten(pixels: np.ndarray, key: Any) -> np.ndarray:
    """Paint white the one colour that the file declares transparent."""
    if key is None or (pixels.ndim == 3 and pixels.shape[2] == 4):
        return pixels
    clear = pixels == key if pixels.ndim == 2 else (pixels == key).all(axis=2, keepdims=True)
    return np.where(clear, 255 if pixels.dtype == np.uint8 else 65535, pixels)


def _upright(pixels: np.ndarray, image: Image.Image) -> np.ndarray:
    if image.format in ("JPEG", "PNG") and _METADATA.isdisjoint(image.info):
        return pixels  # Asking Pillow costs a twentieth of a small decode.
    turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if turn is None:
        return pixels
    swap, down, along = turn
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::along]
