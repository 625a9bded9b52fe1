"""What all formats share: the limit on pixels, and the ways from stored values to a picture."""

import contextlib
import contextvars
import logging
import re
import sys
from collections.abc import Iterator

import imagecodecs
import numpy as np

from fastgabor.io.errors import ImageError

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
_XMP_ORIENTATION = re.compile(rb"""tiff:Orientation(?:\s*=\s*["']|>)\s*([1-8])""")
_log: contextvars.ContextVar[list[logging.LogRecord] | None] = contextvars.ContextVar(
    "log", default=None
)


def pixel_limit() -> int:
    """Pillow's limit, which users raise through `PIL.Image.MAX_IMAGE_PIXELS`."""
    half = getattr(sys.modules.get("PIL.Image"), "MAX_IMAGE_PIXELS", 89_478_485)
    return 1 << 40 if half is None else int(min(2 * half, 1 << 40))


def require_within_limit(pixels: int, channels: int = 1) -> None:
    """Refuse an image by the size that it declares. Four bands count as one pixel."""
    if (count := pixels * max(4, channels) // 4) > pixel_limit():
        raise ImageError(
            f"declares {count:,} pixels, over the limit of {pixel_limit():,}; if it is sound, "
            "raise PIL.Image.MAX_IMAGE_PIXELS"
        )


@contextlib.contextmanager
def captured_log() -> Iterator[list[logging.LogRecord]]:
    """Collect what tifffile and libpng would print in this thread, such as reports of damage."""
    records: list[logging.LogRecord] = []
    token = _log.set(records)
    try:
        yield records
    finally:
        _log.reset(token)


def _capture(record: logging.LogRecord) -> bool:
    """Keep a record if this thread is capturing, and otherwise let it be printed."""
    if (records := _log.get()) is not None:
        records.append(record)
    return records is None


logging.getLogger("tifffile").addFilter(_capture)
logging.getLogger("imagecodecs").addFilter(_capture)


def orientation_in(xmp: str | bytes) -> int | None:
    """The orientation in an XMP packet. Pillow overlooks one in single quotes or among spaces."""
    found = _XMP_ORIENTATION.search(xmp.encode() if isinstance(xmp, str) else bytes(xmp))
    return int(found[1]) if found else None


def upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """A view, turned as an EXIF orientation says."""
    swap, down, along = _UPRIGHT.get(orientation or 1, (False, 1, 1))
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::along]


def cmyk_to_rgb(inks: np.ndarray, profile: bytes | None) -> np.ndarray:
    """(H, W, 4) inks of 8 or 16 bits, through their profile if it is one for CMYK."""
    if profile and profile[16:20] == b"CMYK":
        screen, inks = imagecodecs.cms_profile("srgb"), np.ascontiguousarray(inks)
        rgb = imagecodecs.cms_transform(
            inks, profile, screen, colorspace="cmyk", outcolorspace="rgb"
        )
        return np.asarray(rgb)
    white, light = np.iinfo(inks.dtype).max, (~inks).astype(np.uint32)
    return np.asarray((light[..., :3] * light[..., 3:] + white // 2) // white, inks.dtype)


def without_ringing(pixels: np.ndarray) -> np.ndarray:
    """The (H, W, 1) mask of 0 and 255 that a lossy file was saved from, if that is beyond doubt."""
    grey = pixels[..., :3].max(axis=2)
    error = np.minimum(grey, ~grey)
    # Ringing passes through the true level in every block of 8 × 8; a third level does not.
    rows, columns = (np.arange(0, max(1, side - 7), 8) for side in grey.shape)
    least = np.minimum.reduceat(np.minimum.reduceat(error, rows), columns, axis=1)
    if grey.dtype != np.uint8 or error.max() >= 96 or least.max() > 3 or 0 < grey.max() < 128:
        raise ImageError(
            "is stored with loss, as JPEG is, and is not plainly black and white, so its regions "
            "cannot be recovered; save it from the original as PNG"
        )
    return np.asarray((grey[..., None] >= 128) * np.uint8(255))
