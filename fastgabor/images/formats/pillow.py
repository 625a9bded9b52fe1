"""The rarer formats, which Pillow reads."""

import io
import re
from typing import IO, Any

import imagecodecs
import numpy as np
from PIL import Image, ImageFile
from PIL.ExifTags import Base as Tag

from fastgabor.images.formats import common
from fastgabor.images.formats.exif import orientation_of
from fastgabor.images.formats.palettes import palette_labels
from fastgabor.io.errors import ImageError

_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L", "I;16N")
_ENDINGS = {"GIF": b"\0;", "QOI": b"\0\1"}
_CODESTREAM = b"\xff\x4f\xff\x51"  # Starts the pixels of a JPEG 2000.
_PPM_HEADER = re.compile(rb"P[36](?:(?:\s|#.*+)++(\d++)){3}")  # The last number is white.
_DEEP_SGI = re.compile(rb"\x01\xda[\x00\x01]\x02")
_HEIF = "install pillow-heif and call its register_heif_opener(), or convert it to PNG"
_MEDICAL = (
    "pass its slices as arrays, or give its path to feature_maps, region_features or the "
    "commands maps and regions"
)
_FOREIGN = {
    rb".{4}ftyp(he[iv][cxms]|m[is]f1)": ("HEIC", _HEIF),
    rb".{128}DICM": ("DICOM", _MEDICAL),
    rb".{344}n\+1\0|.{4}n\+2\0": ("NIfTI", _MEDICAL),
    rb".{344}ni1\0|.{4}ni2\0": ("two-file NIfTI", "save it as one .nii file"),
    rb"NRRD000": ("NRRD", _MEDICAL),
    rb"ObjectType ?=": ("MetaImage", _MEDICAL),
    rb"\x1f\x8b": ("gzip", f"unpack it or, if it is NIfTI, {_MEDICAL}"),
    _DEEP_SGI.pattern: ("16-bit SGI", "convert it to PNG or TIFF"),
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
    content = file.read(400 if image is None else -1)
    # Pillow ignores the scale and offset that deep FITS files have, and cuts SGI files to 8 bits.
    if image is None or (image.format == "FITS" and image.mode != "L") or _DEEP_SGI.match(content):
        for magic, (name, advice) in _FOREIGN.items():
            if re.match(magic, content, re.DOTALL):
                raise ImageError(f"is in {name} format, which cannot be read here; {advice}")
        raise ImageError("damaged, or not in an image format" if content else "the file is empty")
    ending = _ENDINGS.get(image.format, b"")
    if content.endswith(b"\0\0") and not content.rstrip(b"\0").endswith(ending):
        raise ImageError(f"is a damaged {image.format}: its end has been replaced by zeros")
    image.seek(page or 0)
    # Pillow would cut the colours of these two formats to 8 bits.
    if image.format == "JPEG2000" and has_deep_colours(image, content):
        return np.asarray(imagecodecs.jpeg2k_decode(content) << 16 - _bits(content))
    if image.format == "PPM" and image.mode == "RGB" and image.tile[0].codec_name != "raw":
        return _as_grey_ppm(image, content).reshape(image.height, image.width, 3)
    pixels = frame_pixels(image, mask, content)
    if ImageFile.LOAD_TRUNCATED_IMAGES:  # Many programs set this, and Pillow then fills any gap.
        (lengthened := Image.open(io.BytesIO(content + b"\x55\xaa" * 4096))).seek(page or 0)
        has_end = image.format != "JPEG2000" or b"\xff\xd9" in content
        if not has_end or lengthened.tobytes() != image.tobytes():
            raise ImageError(f"is a truncated {image.format}")
    return pixels


def frame_pixels(image: Any, mask: bool, content: bytes = b"") -> np.ndarray:
    """The current frame of a Pillow image, upright. `content` is its file, if that is known."""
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
    lossy = image.format in ("JPEG", "MPO", "AVIF") or "jpeg" in str(image.info.get("compression"))
    if mask and (lossy or (image.format == "WEBP" and b"VP8L" not in content)):
        pixels = common.without_ringing(np.atleast_3d(pixels))
    return common.upright(pixels, orientation_of(image))


def read_tiff(file: IO[bytes], page: int | None, mask: bool) -> np.ndarray | None:
    """A page in Lab, YCbCr or old JPEG, which tifffile does not convert; None unless 8-bit."""
    try:
        image: Any = Image.open(file)
    except Image.UnidentifiedImageError:
        return None
    image.seek(page or 0)
    return frame_pixels(image, mask) if set(image.tag_v2[Tag.BitsPerSample]) == {8} else None


def has_deep_colours(image: Image.Image, content: bytes) -> bool:
    """Whether a file that starts with `content` has more than the 8 bits that Pillow keeps."""
    if image.mode not in ("LA", "RGB", "RGBA") or image.format == "SGI":
        return _DEEP_SGI.match(content) is not None
    if image.format == "PPM":
        header = _PPM_HEADER.match(content)
        return header is not None and int(header[1]) > 255
    if image.format == "PNG":
        return content[24:25] == b"\x10"
    return image.format == "JPEG2000" and _CODESTREAM in content and _bits(content) > 8


def _bits(jpeg2000: bytes) -> int:
    """The first channel's depth, which is stored 42 bytes after the start of the codestream."""
    return (jpeg2000[jpeg2000.index(_CODESTREAM) + 42] & 0x7F) + 1


def _as_grey_ppm(image: Any, content: bytes) -> np.ndarray:
    """A colour PPM, read as a grey image three times as wide, whose depth Pillow keeps."""
    tile = image.tile[0]
    magic = "P2" if tile.codec_name == "ppm_plain" else "P5"
    header = f"{magic} {3 * image.width} {image.height} {tile.args[-1]}\n".encode()
    grey = np.asarray(Image.open(io.BytesIO(header + content[tile.offset :])))
    return grey if grey.itemsize == 1 else grey.astype(np.uint16)
