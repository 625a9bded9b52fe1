"""Pillow's part: its own images, the rarer formats, and EXIF."""

import io
import re
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from fastgabor.images.formats import common
from fastgabor.images.formats.palettes import palette_labels
from fastgabor.io.errors import ImageError

_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L", "I;16N")
_NO_DATA = 42113
_HEIF = "install pillow-heif and call its register_heif_opener(), or convert it to PNG"
_FOREIGN = {
    rb".{4}ftyp(he[iv][cxms]|m[is]f1)": ("HEIC", _HEIF),
    rb".{128}DICM": ("DICOM", "read it with pydicom and pass the array"),
    rb".{344}n[i+]1\0|.{4}n[i+]2\0": ("NIfTI", "read it with nibabel and pass the array"),
    rb"\x1f\x8b": ("gzip", "unpack it or, if it is NIfTI, read it with nibabel and pass the array"),
    rb"SIMPLE  =": ("FITS", "read it with astropy and pass the array"),
    rb"\xff\x0a|.{4}JXL ": ("JPEG XL", "read it with imagecodecs.imread and pass the array"),
    rb"v/1\x01|#\?R[AG]": ("EXR or Radiance", "read it with OpenCV and pass the array as RGB"),
    rb".{4}ftypcrx|FUJIFILM|II(R[OS]|U\0)|MMOR": ("camera raw", "develop it, as with rawpy"),
    rb"ZISRAW|\xda\xce\xbe\x0a|p\0\0\0.{4}\*": ("CZI, ND2 or LIF", "read it with bioio"),
    rb"%PDF|\s*<(\?xml|svg)": ("PDF or SVG", "render it to PNG"),
}


def read(file: IO[bytes], page: int | None, mask: bool) -> np.ndarray:
    """A file's pixels at their full depth, as (H, W) or (H, W, C)."""
    try:
        image: Any = Image.open(file)
    except Image.UnidentifiedImageError:
        image = None
    file.seek(0)
    # Pillow ignores the scale and offset that deep FITS files have.
    if image is None or (image.format == "FITS" and image.mode != "L"):
        start = file.read(400)
        for magic, (name, advice) in _FOREIGN.items():
            if re.match(magic, start, re.DOTALL):
                raise ImageError(f"is in {name} format, which fastgabor does not read; {advice}")
        raise ImageError("damaged, or not in an image format" if start else "the file is empty")
    content = file.read() if image.format in ("JPEG2000", "PPM", "WEBP") else b""
    image.seek(page or 0)
    # Pillow would cut the colours of these two formats to 8 bits.
    if image.format == "JPEG2000" and image.mode in ("LA", "RGB", "RGBA") and _bits(content) > 8:
        return np.asarray(imagecodecs.jpeg2k_decode(content) << 16 - _bits(content))
    if image.format == "PPM" and image.mode == "RGB" and image.tile[0].codec_name != "raw":
        return _as_grey_ppm(image, content).reshape(image.height, image.width, 3)
    pixels = frame_pixels(image, mask)
    lossy = image.format == "AVIF" or (image.format == "WEBP" and b"VP8L" not in content)
    return common.without_ringing(np.atleast_3d(pixels)) if mask and lossy else pixels


def frame_pixels(image: Any, mask: bool) -> np.ndarray:
    """The current frame of a Pillow image, upright."""
    image.load()
    if mask and image.mode in ("P", "PA"):
        palette = np.reshape(image.getpalette(), (-1, 3))
        pixels = palette_labels(np.asarray(image.getchannel(0)), palette)
    elif image.mode == "CMYK":
        pixels = common.cmyk_to_rgb(np.asarray(image), image.info.get("icc_profile"))
    elif image.mode not in _PLAIN_MODES:
        plain = "L" if image.mode == "1" else "RGB"
        clear = image.has_transparency_data and not (mask and image.mode == "1")
        pixels = np.asarray(image.convert("RGBA" if clear else plain))
    else:
        pixels, key = np.atleast_3d(np.asarray(image)), image.info.get("transparency")
        if key is not None and not mask and not image.mode.endswith("A"):
            white = 255 if pixels.itemsize == 1 else 65535
            pixels = np.where((pixels == key).all(axis=2, keepdims=True), white, pixels)
    if mask and image.format in ("JPEG", "MPO"):
        pixels = common.without_ringing(np.atleast_3d(pixels))
    return common.upright(pixels, _orientation(image))


def read_tiff(file: IO[bytes], page: int | None, mask: bool) -> np.ndarray | None:
    """A page in Lab, YCbCr or old JPEG, which tifffile does not convert; None unless 8-bit."""
    try:
        image: Any = Image.open(file)
    except Image.UnidentifiedImageError:
        return None
    image.seek(page or 0)
    return frame_pixels(image, mask) if set(image.tag_v2[Tag.BitsPerSample]) == {8} else None


def read_loaded(image: Image.Image, mask: bool) -> np.ndarray:
    """An image that Pillow has loaded already, unless that may have changed its meaning."""
    if image.format == "TIFF":
        _require_tags_obeyed(image, mask)
    return frame_pixels(image, mask)


def _require_tags_obeyed(image: Any, mask: bool) -> None:
    tags = image.tag_v2
    kind, bits = tags.get(Tag.SampleFormat, (1,))[0], tags.get(Tag.BitsPerSample, (1,))[0]
    inverted = tags.get(Tag.PhotometricInterpretation) == 0 and mask == (bits <= 8)
    swapped = kind != 1 and tags.prefix == b"MM" and tags.get(Tag.Compression, 1) != 1
    lost = tags.get(Tag.SamplesPerPixel, 1) > len(image.getbands())
    lost |= tags.get(Tag.PlanarConfiguration) == 2 and bits > 8
    if inverted or swapped or lost or _NO_DATA in tags or (kind, bits) in ((2, 8), (1, 32)):
        raise ImageError("Pillow does not obey all of this TIFF's tags; pass its path")


def annotations(content: bytes, form: str) -> tuple[int | None, bytes | None]:
    """The orientation in a JPEG's or PNG's EXIF or XMP, and its colour profile."""
    try:
        image = Image.open(io.BytesIO(content), formats=[form])
    except Image.UnidentifiedImageError:
        return None, None
    return _orientation(image), image.info.get("icc_profile")


def _orientation(image: Image.Image) -> int | None:
    try:
        return image.getexif().get(Tag.Orientation)
    except MemoryError:
        raise
    except Exception:  # Viewers show a picture with damaged EXIF as it is stored.
        return 1


def _bits(jpeg2000: bytes) -> int:
    """The first channel's depth, which is stored 42 bytes after the start of the codestream."""
    return (jpeg2000[jpeg2000.index(b"\xff\x4f\xff\x51") + 42] & 0x7F) + 1


def _as_grey_ppm(image: Any, content: bytes) -> np.ndarray:
    """A colour PPM, read as a grey image three times as wide, whose depth Pillow keeps."""
    tile = image.tile[0]
    magic = "P2" if tile.codec_name == "ppm_plain" else "P5"
    header = f"{magic} {3 * image.width} {image.height} {tile.args[-1]}\n".encode()
    grey = np.asarray(Image.open(io.BytesIO(header + content[tile.offset :])))
    return grey if grey.itemsize == 1 else grey.astype(np.uint16)
