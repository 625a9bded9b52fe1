"""Colour of more than 8 bits, which Pillow would cut to 8."""

import io
import re
import sys
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from PIL import Image

from fastgabor.images.errors import ImageError

_DEEP_COLOUR = re.compile(r"(RGB[AaX]?|LA);16([BLN])")


def deep_colour(
    image: Any, layout: str, file: IO[bytes], reopen: Callable[[], Any]
) -> np.ndarray | None:
    """The pixels of an image that is not loaded yet; None if Pillow would lose nothing."""
    if deep := _DEEP_COLOUR.fullmatch(layout):
        return _deep_pixels(image, reopen(), deep[1], deep[2])
    if image.format == "PPM" and image.mode == "RGB" and _ppm_white(image) > 255:
        return _deep_ppm(image, file)
    if image.format == "JPEG2000" and len(image.getbands()) > 1:
        _require_shallow_jpeg2000(file)
    return None


def _deep_pixels(image: Any, again: Any, channels: str, order: str) -> np.ndarray:
    """16-bit colour. Pillow keeps each sample's high byte; the other byte order gives the low."""
    if channels == "LA":
        image.tile = [tile._replace(args="RGBA") for tile in image.tile]
        return np.asarray(image).view(">u2")[..., [0, 0, 0, 1]].astype("u2")
    big = order == "B" or (order == "N" and sys.byteorder == "big")
    straight = channels.upper()  # Pillow would divide each byte by an associated alpha.
    pixels = np.left_shift(_unpack(image, f"{straight};16{order}"), 8, dtype=np.uint16)
    pixels |= _unpack(again, f"{straight};16{'L' if big else 'B'}")
    if channels == "RGBa":  # Already multiplied by alpha, so only the white ground is missing.
        alpha = pixels[..., 3:]
        pixels = np.minimum(pixels[..., :3], alpha) + ~alpha
    return pixels


def _unpack(image: Any, layout: str) -> np.ndarray:
    image.tile = [
        tile._replace(args=layout if isinstance(tile.args, str) else (layout, *tile.args[1:]))
        for tile in image.tile
    ]
    return np.asarray(image)


def _ppm_white(image: Any) -> int:
    tile = image.tile[0]
    return 255 if tile.codec_name == "raw" else int(tile.args[-1])


def _deep_ppm(image: Any, file: IO[bytes]) -> np.ndarray:
    """Pillow keeps the depth of grey only, so show it the samples as grey, three times as wide."""
    tile, (width, height) = image.tile[0], image.size
    magic = "P2" if tile.codec_name == "ppm_plain" else "P5"
    header = f"{magic} {3 * width} {height} {_ppm_white(image)}\n".encode()
    file.seek(tile.offset)
    grey = Image.open(io.BytesIO(header + file.read()))
    return np.asarray(grey).astype(np.uint16).reshape(height, width, 3)


def _require_shallow_jpeg2000(file: IO[bytes]) -> None:
    file.seek(0)
    content = file.read()
    # The codestream opens with these two markers; 42 bytes in is the first channel's depth.
    start = content.find(b"\xff\x4f\xff\x51")
    if start >= 0 and (bits := (content[start + 42] & 0x7F) + 1) > 8:
        raise ImageError(
            f"is a JPEG 2000 with {bits}-bit channels, which Pillow cuts to 8 bits; read it with "
            "OpenCV (IMREAD_UNCHANGED) or glymur and pass the array as RGB"
        )
