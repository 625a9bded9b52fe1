"""One file to its pixels, upright and at full depth, by the decoder that suits it."""

import contextlib
import io
import os
import re
import threading
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from fastgabor.images.alpha import require_alpha
from fastgabor.images.formats import common, jpeg, png
from fastgabor.images.geometry import Geometry
from fastgabor.io.errors import ImageError, MissingImageError, raise_if_system_failure
from fastgabor.io.folders import HEAD_BYTES, file_and_page
from fastgabor.io.items import Item, content_of, is_encoded, is_path, is_pillow, name_of

TIFF_ENDINGS = (".tif", ".tiff", ".btf", ".tf8", ".svs", ".ndpi", ".lsm")

_SMALL_BYTES = 120_000
_SUBFILE_TYPE = 254  # The TIFF tag whose lowest bit marks a reduced copy.
_JPEG = b"\xff\xd8"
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


class OpenImage(NamedTuple):
    """An image that is ready for its decoder."""

    source: Item
    file: IO[bytes] | None  # It can seek. There is none for an image that Pillow has loaded.
    page: int | None
    start: bytes  # The file's first bytes, which tell its format.

    @property
    def is_tiff(self) -> bool:
        """A DICOM file may start as a TIFF does."""
        return self.start.startswith(_TIFF) and not self.start.endswith(b"\0DICM")

    def pixels(
        self, mask: bool, bands: bool, alpha: bool = False, draft: jpeg.Draft | None = None
    ) -> np.ndarray:
        """See `decode`."""
        source, file, page, start = self
        if file is not None and start.startswith(_JPEG) and not page:
            pixels = jpeg.read(file.read(), None if mask else draft)
            return common.without_ringing(pixels) if mask else pixels
        if file is not None and self.is_tiff:
            from fastgabor.images.formats import tiff

            return tiff.read(file, page, mask=mask, bands=bands, alpha=alpha)
        if file is not None and start.startswith(png.SIGNATURE):
            pixels = png.read(file.read(), page, mask)
        else:
            from fastgabor.images.formats import loaded, pillow

            pixels = (
                pillow.read(file, page, mask) if file is not None else loaded.read(source, mask)
            )
        # Aerial photographs come in these two formats, with infrared as the fourth channel.
        doubtful = (
            start.startswith(_JPEG2000)
            if file is not None
            else source.format in ("TIFF", "JPEG2000")
        )
        pixels = np.atleast_3d(pixels)
        if doubtful and pixels.shape[2] == 4 and not (mask or bands or alpha):
            require_alpha(pixels)
        return pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 and not bands else pixels


def decode(
    source: Item,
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
    with opened(source) as image:
        return image.pixels(mask, bands, alpha, draft)


def geometry_in(item: Item) -> Geometry | None:
    """The geometry that a TIFF states, without reading its pixels. None for anything else."""
    if name_of(item, 0).lower().endswith(TIFF_ENDINGS):
        from fastgabor.images.formats.tiff_metadata import geometry_of, open_tiff

        with contextlib.suppress(ImageError):  # Whoever reads its pixels reports that.
            if is_encoded(content := content_of(item)):
                with opened(content) as image, common.captured_log():
                    if image.file is not None and image.is_tiff:
                        with open_tiff(image.file) as tiff:
                            return geometry_of(tiff, tiff.pages.first)
    return None


@contextlib.contextmanager
def opened(source: Item) -> Iterator[OpenImage]:
    """Open a path, bytes, open file or Pillow image.

    Whatever a decoder raises inside the block becomes an `ImageError`, unless it is a failure of
    the system, which says nothing about the image.
    """
    # Files in memory are closed too. tifffile's objects refer to each other, so they would keep
    # each file's bytes until the garbage collector runs, which may be thousands of images later.
    try:
        if is_path(source):
            name, page = file_and_page(os.fspath(source))
            with _open(name) as raw, _buffered(raw) as whole:
                yield _at_start(source, whole, page)
        elif isinstance(source, bytes | bytearray | memoryview):
            with io.BytesIO(source) as whole:
                yield _at_start(source, whole, None)
        else:
            with _locks[id(source) % len(_locks)]:
                file, page = _file_of(source) if is_pillow(source) else (source, None)
                yield _at_start(source, file, page)
    except Exception as error:  # Decoders raise many types.
        raise_if_system_failure(error, source)
        if _NO_MEMORY.search(str(error)):
            raise MemoryError(str(error)) from error
        if isinstance(error, ImageError):
            raise
        raise ImageError(f"cannot be decoded: {str(error) or 'its file is closed'}") from error


def _open(name: str) -> io.FileIO:
    try:
        return open(name, "rb", buffering=0)  # noqa: PTH123 (a Path costs more than the call)
    except FileNotFoundError as error:
        raise MissingImageError("no such file") from error
    except OSError as error:
        raise ImageError(error.strerror) from error
    except ValueError as error:
        raise ImageError(f"is not a valid path: {error}") from error


def _buffered(file: io.FileIO) -> IO[bytes]:
    """A small file or a pipe in memory, or else the file behind a buffer.

    Threads hand over the GIL at every system call, and a buffered file makes twice as many.
    """
    start, next_byte = file.read(_SMALL_BYTES), file.read(1)
    if next_byte and file.seekable():
        return io.BufferedReader(file)
    whole = io.BytesIO(start + next_byte + file.readall() if next_byte else start)
    whole.name = file.name  # A TIFF may have its mask in a file beside it.
    return whole


def _file_of(image: Item) -> tuple[IO[bytes] | None, int | None]:
    """A Pillow image's file, which it keeps until it is loaded, and the page that it stands at."""
    at_thumbnail = getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & 1
    file = getattr(image, "fp", None) if getattr(image, "tile", None) else None
    return file, image.tell() or (None if at_thumbnail else 0)


def _at_start(source: Item, file: IO[bytes] | None, page: int | None) -> OpenImage:
    if file is None:
        return OpenImage(source, None, page, b"")
    if not (hasattr(file, "seekable") and file.seekable()):
        file = io.BytesIO(file.read())
    file.seek(0)
    start = file.read(HEAD_BYTES)
    file.seek(0)
    return OpenImage(source, file, page, start)
