"""Decoding with Pillow, to the picture that a viewer shows and at its full depth."""

import io
import os
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from fastgabor.images import tiffs
from fastgabor.images.depth import deep_colour
from fastgabor.images.errors import ImageError, MissingImageError
from fastgabor.images.folders import file_and_page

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


def read_path(path: str | os.PathLike[str], *, raw: bool = False) -> np.ndarray:
    """Decode a file. `scan.tiff[2]` is the third page or frame of `scan.tiff`.

    `raw` is for masks: no colour is transparent, and a palette without black gives its indices.
    """
    name, page = file_and_page(os.fspath(path))
    try:
        # An open file, because Pillow maps a path's pixels without regard to their orientation.
        with open(name, "rb") as file:  # noqa: PTH123
            return read_file(file, page, raw=raw)
    except FileNotFoundError as error:
        raise MissingImageError("no such file") from error
    except OSError as error:
        raise ImageError(error.strerror) from error
    except ImageError:
        raise
    except ValueError as error:
        raise ImageError(f"is not a valid path: {error}") from error


def read_file(file: IO[bytes], page: int | None = None, *, raw: bool = False) -> np.ndarray:
    """Decode an open binary file."""
    try:
        image = _open(file, page)
        deep = deep_colour(image, _raw_mode(image), file, lambda: _open(file, page))
        if deep is not None:
            return _upright(_whiten(deep, None if raw else image.info.get("transparency")), image)
        plain = not page and "transparency" not in image.info  # Later frames build on earlier ones.
        if plain and (image.format, image.mode) in _IN_PLACE:
            return _upright(_decode_in_place(image), image)
        return _pixels(image, raw)
    except (ImageError, MemoryError):
        raise
    except Image.UnidentifiedImageError as error:
        raise ImageError(_why_unidentified(file)) from error
    except Exception as error:  # Pillow's decoders raise many types.
        raise ImageError(f"cannot be decoded: {error}") from error


def read_pillow(image: Image.Image, *, raw: bool = False) -> np.ndarray:
    """The current frame of a Pillow image."""
    try:
        if getattr(image, "tile", None) and (file := getattr(image, "fp", None)):
            # Not loaded yet, so nothing is lost or altered.
            return read_file(file, image.tell(), raw=raw)
        if image.format == "TIFF":
            tiffs.prepare(image)
        return _pixels(image, raw)
    except (ImageError, MemoryError):
        raise
    except Exception as error:
        raise ImageError(f"cannot be decoded: {str(error) or 'its file is closed'}") from error


def _open(file: IO[bytes], page: int | None) -> Any:
    image = Image.open(file)
    if page is not None:
        image.seek(page)
    if image.format == "TIFF":
        if page is None:
            tiffs.require_one_page(image, file)
        tiffs.prepare(image)
    return image


def _why_unidentified(file: IO[bytes]) -> str:
    try:
        file.seek(0)
        start = file.read(4)
    except (OSError, AttributeError):  # A stream that cannot go back.
        start = None
    if start in tiffs.SIGNATURES:
        return tiffs.UNREADABLE
    return "the file is empty" if start == b"" else "damaged, or not in a format that Pillow reads"


def _raw_mode(image: Any) -> str:
    """How the samples are laid out in a PNG or TIFF that is not loaded yet."""
    if image.format not in ("PNG", "TIFF") or not image.tile:
        return ""
    layout = image.tile[0].args
    return str(layout if isinstance(layout, str) else layout[0])


def _pixels(image: Any, raw: bool) -> np.ndarray:
    raw_mode = _raw_mode(image)
    image.load()
    if raw and image.mode in ("P", "PA"):
        indices, colours = (
            np.asarray(image.getchannel(0)),
            np.asarray(image.convert("RGBA"))[..., :3],
        )
        # Optimisers reorder palettes, so black is the background wherever it stands.
        return _upright(indices if colours.any(axis=2).all() else colours, image)
    if image.mode not in _PLAIN_MODES:
        plain = image.convert("L") if raw and image.mode == "1" else _to_plain_mode(image)
        return _upright(np.asarray(plain), image)
    pixels = np.asarray(image)
    if image.format == "TIFF":
        pixels = tiffs.corrected(pixels, image, raw)
    key = None if raw else image.info.get("transparency")
    if key is not None and raw_mode in ("L;2", "L;4") and key < (levels := 1 << int(raw_mode[2])):
        key *= 255 // (levels - 1)  # Pillow scales these pixels to 8 bits, but not their key.
    return _upright(_whiten(pixels, key), image)


def _decode_in_place(image: Any) -> np.ndarray:
    """Grey, or opaque RGBA as Pillow stores RGB. Copying it out takes as long as decoding."""
    mode = "L" if image.mode == "L" else "RGBX"
    pixels: Any = np.zeros((image.height, image.width, len(mode)), np.uint8)
    image.im = ours = Image.frombuffer(mode, image.size, pixels, "raw", mode, 0, 1).im
    image.load()
    return pixels if image.im is ours else np.asarray(image)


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
    try:
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except MemoryError:
        raise
    except Exception:  # Viewers show a picture with damaged EXIF as it is stored.
        return pixels
    if turn is None:
        return pixels
    swap, down, along = turn
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::along]
