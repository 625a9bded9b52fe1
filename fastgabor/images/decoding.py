"""One file to its pixels, upright and at full depth, by the decoder that suits it."""

import contextlib
import io
import os
import re
import threading
from collections.abc import Iterator
from typing import IO

import numpy as np

from fastgabor.images.alpha import require_alpha
from fastgabor.images.formats import common, jpeg, png
from fastgabor.images.geometry import Geometry
from fastgabor.io.errors import ImageError, MissingImageError, raise_if_system_failure
from fastgabor.io.folders import file_and_page
from fastgabor.io.items import Item, content_of, is_encoded, is_path, name_of

_SMALL_BYTES = 120_000
_JPEG = b"\xff\xd8"
TIFF_ENDINGS = (".tif", ".tiff", ".btf", ".tf8", ".svs", ".ndpi", ".lsm")

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG2000 = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
_NO_MEMORY = re.compile("(out of|insufficient|not enough) memory", re.IGNORECASE)  # In C codecs.

# An open file or Pillow image may stand in a list twice, but it has only one position to read at.
# Each takes one of these locks, chosen by its identity.
_locks: list[threading.Lock] = []


def _renew_locks() -> None:
    _locks[:] = [threading.Lock() for _ in range(251)]


_renew_locks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def decode(
    source: Item,
    page: int | None = None,
    *,
    mask: bool = False,
    bands: bool = False,
    alpha: bool = False,
    draft: jpeg.Draft | None = None,
) -> np.ndarray:
    """The (H, W, C) pixels of a path, bytes, open file or Pillow image. Errors do not name it.

    C is 1, 3 or 4 (with alpha), or with `bands` whatever the file stores. Missing pixels are NaN.
    A `mask` gives its stored values. `alpha` says that a doubtful fourth channel is an alpha.
    With `draft`, a large JPEG may be reduced, but only so that its working shape stays the same.
    """
    with opened(source, page) as (file, page):
        start = b"" if file is None else _start(file)
        if file is not None and _starts_as_tiff(start):
            return _tiff(file, page, mask=mask, bands=bands, alpha=alpha)
        if file is not None and start.startswith(_JPEG) and not page:
            pixels = jpeg.read(file.read(), None if mask else draft)
            return common.without_ringing(pixels) if mask else pixels
        if file is not None and start.startswith(png.SIGNATURE):
            pixels = png.read(file.read(), page, mask)
        else:
            from fastgabor.images.formats import loaded, pillow

            pixels = pillow.read(file, page, mask) if file else loaded.read(source, mask)
    # Aerial photographs come in these two formats, with infrared as the fourth channel.
    doubtful = start.startswith(_JPEG2000) if file else source.format in ("TIFF", "JPEG2000")
    pixels = np.atleast_3d(pixels)
    if doubtful and pixels.shape[2] == 4 and not (mask or bands or alpha):
        require_alpha(pixels)
    return pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 and not bands else pixels


@contextlib.contextmanager
def opened(source: Item, page: int | None) -> Iterator[tuple[IO[bytes] | None, int | None]]:
    """A file that can seek, and the page to read. There is no file for a loaded Pillow image.

    Whatever a decoder raises inside the block becomes an `ImageError`, unless it is a failure of
    the system, which says nothing about the image.
    """
    try:
        if is_path(source):
            name, page = (source, page) if page is not None else file_and_page(os.fspath(source))
            with _open(name) as file:
                yield _buffered(file), page
        elif isinstance(source, bytes | bytearray | memoryview):
            yield io.BytesIO(source), page
        else:
            with _locks[id(source) % len(_locks)]:
                if hasattr(source, "getexif"):  # A Pillow image keeps its file until it is loaded.
                    page = source.tell() or (None if _starts_reduced(source) else 0)
                    source = (getattr(source, "tile", None) and getattr(source, "fp", None)) or None
                yield None if source is None else _seekable(source), page
    except Exception as error:  # Decoders raise many types.
        raise_if_system_failure(error, source)
        if _NO_MEMORY.search(str(error)):
            raise MemoryError(str(error)) from error
        if isinstance(error, ImageError):
            raise
        raise ImageError(f"cannot be decoded: {str(error) or 'its file is closed'}") from error


def _buffered(file: io.FileIO) -> IO[bytes]:
    """A small JPEG or PNG in memory, or else the file behind a buffer.

    Threads hand over the GIL at every system call, and a buffered file makes twice as many.
    """
    start, next_byte = file.read(_SMALL_BYTES), file.read(1)
    if start.startswith((_JPEG, png.SIGNATURE)) and not next_byte:
        return io.BytesIO(start)
    if not file.seekable():
        return io.BytesIO(start + next_byte + file.readall())
    file.seek(0)
    return io.BufferedReader(file)


def geometry_in(item: Item) -> Geometry | None:
    """The geometry that a TIFF states, without reading its pixels. None for anything else."""
    if not name_of(item, 0).lower().endswith(TIFF_ENDINGS):
        return None
    from fastgabor.images.formats import tiff_metadata

    with contextlib.suppress(ImageError):  # Whoever reads its pixels reports that.
        if is_encoded(content := content_of(item)):
            with opened(content, None) as (file, _), common.captured_log():
                if file is not None and is_tiff(file):
                    with tiff_metadata.open_tiff(file) as tiff:
                        return tiff_metadata.geometry_of(tiff, tiff.pages.first)
    return None


def _seekable(file: IO[bytes]) -> IO[bytes]:
    return file if hasattr(file, "seekable") and file.seekable() else io.BytesIO(file.read())


def _starts_reduced(image: Item) -> bool:
    """Whether a Pillow image is at a TIFF's thumbnail."""
    return bool(getattr(image, "tag_v2", {}).get(254, 0) & 1)


def _open(name: str | os.PathLike[str]) -> io.FileIO:
    try:
        return open(name, "rb", buffering=0)  # noqa: PTH123
    except FileNotFoundError as error:
        raise MissingImageError("no such file") from error
    except OSError as error:
        raise ImageError(error.strerror) from error
    except ValueError as error:
        raise ImageError(f"is not a valid path: {error}") from error


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(132)
    file.seek(0)
    return start


def is_tiff(file: IO[bytes]) -> bool:
    return _starts_as_tiff(_start(file))


def _starts_as_tiff(start: bytes) -> bool:
    return start.startswith(_TIFF) and not start.endswith(b"\0DICM")  # DICOM may pose as TIFF.


def _tiff(file: IO[bytes], page: int | None, **reading: bool) -> np.ndarray:
    from fastgabor.images.formats import tiff

    try:
        return tiff.read(file, page, **reading)
    except NotImplementedError:
        from fastgabor.images.formats import pillow

        if (pixels := pillow.read_tiff(file, page, reading["mask"])) is None:
            raise
        return pixels
