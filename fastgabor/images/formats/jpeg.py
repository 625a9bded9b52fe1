"""JPEGs, decoded by simplejpeg, and refused if libjpeg finds them damaged."""

import functools
import io
import itertools
import operator
import re
import struct
from collections.abc import Callable

import numpy as np
import simplejpeg

from fastgabor.images.formats import common
from fastgabor.images.resize import Shape
from fastgabor.io.errors import ImageError

Draft = Callable[[Shape], Shape]  # From an image's shape to its working shape.

_DRAFT_PIXELS = 1 << 20  # Smaller images are always decoded in full.
_DRAFT_MARGIN = 2  # A draft keeps so many pixels each way for each pixel of the working image.
_FEW = 8  # So many stray bytes before a marker are harmless. Webcams leave them in sound files.

_SCAN, _JFIF, _EXIF_OR_XMP, _ADOBE = 0xDA, 0xE0, 0xE1, 0xEE
_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS = {0xC0, 0xC1, 0xC9}, {0xC2, 0xCA}, {0xC3, 0xCB}
_FRAMES = _SEQUENTIAL | _PROGRESSIVE | _LOSSLESS  # The markers of the segment with the size.
_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]..", re.DOTALL)
_MARKER_AFTER_DATA = re.compile(rb"(?<!\xff)\xff++([\xc4\xd0-\xd7\xda])")
_JUNK = b"\x55\xaa" * 8
_TRUNCATED, _DAMAGED = "is a truncated JPEG", "is a damaged JPEG"


def read(content: bytes, draft: Draft | None = None) -> np.ndarray:
    """The upright (H, W, 1 or 3) pixels, reduced as far as `draft` allows."""
    markers, starts = _header(content)
    if (kind := min(_FRAMES.intersection(markers), default=None)) is None:
        raise ImageError(f"{_DAMAGED}: it does not state its size")
    height, width, channels = struct.unpack_from(">HHB", content, starts[markers.index(kind)] + 5)
    common.require_within_limit(height * width)
    factor, reduced = 1, (height, width)
    # libjpeg cannot reduce a lossless JPEG, and would write past the end of the smaller array.
    if draft and height * width > _DRAFT_PIXELS and kind not in _LOSSLESS and channels < 4:
        factor, reduced = _reduction((height, width), draft)
    decode = functools.partial(
        simplejpeg.decode_jpeg,
        colorspace={1: "GRAY", 4: "CMYK"}.get(channels, "RGB"),
        min_height=-(-height // factor),
        min_width=-(-width // factor),
    )
    try:
        pixels = decode(content, strict=True)
    except ValueError:
        pixels = _despite_complaint(decode, content, starts, kind in _SEQUENTIAL)
    if factor > 1 and (height % factor or width % factor) and pixels.shape[:2] != (height, width):
        from PIL import Image

        # The last pixels overhang the image. Left so, they would shift the rest by up to one.
        image = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
        box = 0, 0, width / factor, height / factor
        pixels = np.atleast_3d(np.asarray(image.resize(reduced[::-1], box=box)))
    if channels == 4 or _EXIF_OR_XMP in markers:
        from fastgabor.images.formats import exif

        orientation, profile = exif.annotations(content, "JPEG")
        pixels = common.cmyk_to_rgb(~pixels, profile) if channels == 4 else pixels
        return common.upright(pixels, orientation)
    return pixels


def _header(content: bytes) -> tuple[list[int], list[int]]:
    """The markers of the header's segments, up to the first scan's, and where each starts."""
    markers, starts, end = [], [], 2
    while match := _SEGMENT.search(content, end):
        start = match.start()
        if start > end + _FEW and len({*content[end:start].rstrip(b"\xff")}) > 1:
            raise ImageError(f"{_DAMAGED}: a part of its header is lost")
        _, marker, high, low = match[0]
        markers.append(marker)
        starts.append(start)
        end = start + 2 + 256 * high + low
        if marker == _SCAN and end < len(content):
            return markers, starts
    raise ImageError(_TRUNCATED)


def _despite_complaint(
    decode: Callable[..., np.ndarray], content: bytes, starts: list[int], sequential: bool
) -> np.ndarray:
    """The pixels of a JPEG that libjpeg complains of, unless the complaint means damage."""
    # libjpeg reports only its first complaint, so the header is rid of harmless oddities:
    # unknown versions of JFIF, broken profiles, and the scan parameters that some phones omit.
    parts = [b"\xff\xd8"]
    for start in starts:
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        segment = content[start:end]
        if segment[1] == _JFIF and segment[4:9] == b"JFIF\0":
            parts += segment[:9], b"\1", segment[10:]
        elif segment[1] == _SCAN and sequential:
            parts += segment[:-3], b"\0\x3f\0"
        elif segment[1] < _JFIF or segment[1] == _ADOBE:
            parts.append(segment)
    header, data = b"".join(parts), content[end:]
    try:
        return decode(header + data, strict=True)
    except ValueError as error:
        complaint = str(error)
    scans, ending, _ = data.partition(b"\xff\xd9")
    if not ending:
        raise ImageError(_TRUNCATED)
    strays = re.search(r"(\d+) extraneous bytes", complaint)
    if not strays and not re.search("subsampling|Adobe", complaint):
        raise ImageError(f"{_DAMAGED}, or of a kind that libjpeg does not read: {complaint}")
    lenient = functools.partial(decode, strict=False) if strays else _decoded_by_pillow
    pixels = _if_complete(lenient, header, scans, int(strays[1]) if strays else 0, sequential)
    if pixels is None:
        raise ImageError(f"{_DAMAGED}: its data does not fit its size")
    return pixels


def _if_complete(
    decode: Callable[[bytes], np.ndarray],
    header: bytes,
    scans: bytes,
    strays: int,
    sequential: bool,
) -> np.ndarray | None:
    """The pixels of a JPEG that libjpeg will not vouch for, or None if it shows signs of damage.

    `strays` is the number of bytes that libjpeg found left over before a marker.
    """
    split = _MARKER_AFTER_DATA.split(scans.rstrip(b"\xff"))
    pieces, markers, restart = split[::2], b"".join(split[1::2]), 0xD0
    for marker in markers:  # Each scan's restart markers count from D0 to D7, again and again.
        if 0xD0 <= marker <= 0xD7 and marker != restart:
            return None
        restart = 0xD0 + (marker + 1) % 8 if marker == restart else 0xD0

    def decoded(pieces: list[bytes], markers: bytes) -> np.ndarray:
        ends = (bytes([0xFF, marker]) for marker in (*markers, 0xD9))
        return decode(header + b"".join(map(operator.add, pieces, ends)))

    # If data is missing, libjpeg takes it from whatever is added after each piece and the last.
    pixels, lengthened = decoded(pieces, markers), [piece + _JUNK for piece in (*pieces, b"")]
    if not np.array_equal(pixels, decoded(lengthened, markers + bytes([restart]))):
        return None
    # Padding repeats one value. A run far longer than what was left over has replaced pixels.
    runs = (len(piece) - len(piece.rstrip(piece[-1:])) for piece in pieces)
    padding = sum(run for run in runs if 1 < run <= strays + 2 * _FEW)
    if strays <= padding + _FEW * sequential:
        return pixels
    # libjpeg adds up the strays of several pieces. Damage would leave bytes over in only one.
    in_many = sequential and len(pieces) > 1 and strays <= 8 * _FEW
    shortened = [piece[:-1] for piece in pieces]
    return pixels if in_many and np.array_equal(pixels, decoded(shortened, markers)) else None


def _decoded_by_pillow(content: bytes) -> np.ndarray:
    """For the rare chroma subsamplings and colour transforms that simplejpeg does not know."""
    from PIL import Image

    pixels = np.atleast_3d(np.asarray(Image.open(io.BytesIO(content), formats=["JPEG"])))
    return ~pixels if pixels.shape[2] == 4 else pixels  # simplejpeg's inks are inverted.


def _reduction(shape: Shape, draft: Draft) -> tuple[int, Shape]:
    """The largest factor that libjpeg offers, and the reduced shape.

    Either side is rounded up or down, so that the working shape stays, whether turned or not.
    """
    working = draft(shape), draft(shape[::-1])[::-1]
    for factor in (8, 4, 2):
        nearest = [(side // factor, -(-side // factor)) for side in shape]
        for reduced in itertools.product(nearest[0], nearest[1]):
            is_ample = np.all(np.multiply(working, _DRAFT_MARGIN) <= reduced)
            if is_ample and (draft(reduced), draft(reduced[::-1])[::-1]) == working:
                return factor, reduced
    return 1, shape
