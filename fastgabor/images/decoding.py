"""One file to its pixels, upright and at full depth, by the decoder that suits it."""

import contextlib
import io
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from fastgabor.images.alpha import require_alpha
from fastgabor.images.compiled.common import DAMAGED, DECLINED, PLAIN, TOO_LARGE, TRUNCATED
from fastgabor.images.compiled.runs import SMALL, SMALL_BYTES, decode_one
from fastgabor.images.formats import common
from fastgabor.images.resize import Shape
from fastgabor.io.errors import ImageError, MissingImageError
from fastgabor.io.folders import file_and_page

Draft = Callable[[Shape], Shape]  # From an image's shape to its working shape.

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG2000 = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
_DRAFT_MARGIN = 2  # A draft keeps at least so many pixels for each of the working image, each way.
_locks: list[Any] = []


def _renew_locks() -> None:
    _locks[:] = [threading.Lock() for _ in range(251)]


_renew_locks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def decode(
    source: Any,
    page: int | None = None,
    *,
    mask: bool = False,
    bands: bool = False,
    alpha: bool = False,
    draft: Draft | None = None,
) -> np.ndarray:
    """The (H, W, C) pixels of a path, bytes, open file or Pillow image. Errors do not name it.

    C is 1, 3 or 4 (with alpha), or with `bands` whatever the file stores. Missing pixels are NaN.
    A `mask` gives its stored values. `alpha` says that a doubtful fourth channel is an alpha.
    With `draft`, a large JPEG may be reduced, but only so that its working shape stays the same.
    """
    with _opened(source, page) as (file, page):
        # Aerial photographs come in these two formats, with infrared as the fourth channel.
        if file is None:
            doubtful = source.format in ("TIFF", "JPEG2000")
            from fastgabor.images.formats import pillow

            if source.format == "TIFF":
                pillow.require_faithful(source, mask)
            pixels = pillow.frame_pixels(source, mask)
        elif _is_tiff(file):
            return _tiff(file, page, mask=mask, bands=bands, alpha=alpha)
        else:
            doubtful = _start(file).startswith(_JPEG2000)
            pixels = _other(file, page, mask, None if mask else draft)
    pixels = np.atleast_3d(pixels)
    if doubtful and pixels.shape[2] == 4 and not (mask or bands or alpha):
        require_alpha(pixels)
    return pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 and not bands else pixels


def decode_stack(
    source: Any, *, mask: bool = False, bands: bool = False, alpha: bool = False
) -> np.ndarray:
    """All pages or slices of a TIFF as (n, H, W, C). Any other image is a stack of one."""
    with _opened(source, None) as (file, page):
        if file is not None and _is_tiff(file) and not page:
            from fastgabor.images.formats import tiff

            with contextlib.suppress(NotImplementedError):
                return tiff.read(file, page, True, mask=mask, bands=bands, alpha=alpha)
        if isinstance(file, io.BytesIO) and not page:  # A pipe can be read only once.
            source = file.getvalue()
    return decode(source, mask=mask, bands=bands, alpha=alpha)[None]


@contextlib.contextmanager
def _opened(source: Any, page: int | None) -> Iterator[tuple[IO[bytes] | None, int | None]]:
    """A file that can seek, and the page; no file for a loaded Pillow image. Errors become ours."""
    try:
        with contextlib.ExitStack() as stack:
            file: Any = source
            if isinstance(source, bytes | bytearray | memoryview):
                file = io.BytesIO(source)
            elif isinstance(source, str | os.PathLike):
                name, page = (
                    (source, page) if page is not None else file_and_page(os.fspath(source))
                )
                file = stack.enter_context(_open(name))
            else:  # One object may stand in a list twice, and it has only one position.
                stack.enter_context(_locks[id(source) % len(_locks)])
                if hasattr(source, "getexif"):  # If it is not loaded yet, nothing has been lost.
                    file = (getattr(source, "tile", None) and getattr(source, "fp", None)) or None
                    page = source.tell() or (None if _starts_reduced(source) else 0)
            if file is not None and not (hasattr(file, "seekable") and file.seekable()):
                file = io.BytesIO(file.read())
            yield file, page
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # Decoders raise many types.
        raise ImageError(f"cannot be decoded: {str(error) or 'its file is closed'}") from error


def _starts_reduced(image: Any) -> bool:
    return bool(getattr(image, "tag_v2", {}).get(254, 0) & 1)


def _open(name: Any) -> IO[bytes]:
    try:
        return open(name, "rb")  # noqa: PTH123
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


def _is_tiff(file: IO[bytes]) -> bool:
    start = _start(file)
    return start.startswith(_TIFF) and not start.endswith(b"\0DICM")


def _tiff(file: IO[bytes], page: int | None, **reading: bool) -> np.ndarray:
    if not page and file.seek(0, os.SEEK_END) <= SMALL_BYTES:  # As it would be in a run.
        file.seek(0)
        status, pixels = decode_one(file.read(), min(SMALL, common.pixel_limit()))
        if status == PLAIN:
            return np.asarray(pixels)
    from fastgabor.images.formats import tiff

    try:
        file.seek(0)
        return tiff.read(file, page, **reading)
    except NotImplementedError:
        from fastgabor.images.formats import pillow

        if (pixels := pillow.read_tiff(file, page, reading["mask"])) is None:
            raise
        return pixels


def _other(file: IO[bytes], page: int | None, mask: bool, draft: Draft | None) -> np.ndarray:
    found: Any = None
    status, is_jpeg = DECLINED, _start(file).startswith(b"\xff\xd8")
    if not page and (is_jpeg or _start(file).startswith(b"\x89PNG")):
        content, limit = file.read(), common.pixel_limit()
        small = min(limit, SMALL) if draft and is_jpeg else limit
        status, found = decode_one(content, small)
        if status == TOO_LARGE:
            common.require_within_limit(found[0] * found[1])
            status, found = _drafted(content, found, draft)
    if status in (TRUNCATED, DAMAGED):
        raise ImageError(f"is a {'truncated' if status == TRUNCATED else 'damaged'} JPEG")
    if status != PLAIN:
        from fastgabor.images.formats import pillow

        if status == DECLINED or found.shape[2] == 4:
            return pillow.read(file, page, mask)
        found = common.upright(found, pillow.orientation_of(file))
    return common.without_ringing(found) if mask and is_jpeg else np.asarray(found)


def _drafted(content: bytes, shape: Shape, draft: Any) -> tuple[int, Any]:
    """What `decode_one` gives for a JPEG of `shape`, reduced as far as `draft` allows."""
    factor, reduced = _reduction(shape, draft)
    status, pixels = decode_one(content, shape[0] * shape[1], factor)
    if pixels is not None and (shape[0] % factor or shape[1] % factor):
        from PIL import Image

        # The last pixels overhang the image. Left so, they would shift the rest by up to one.
        box = 0, 0, shape[1] / factor, shape[0] / factor
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        pixels = np.atleast_3d(np.asarray(image.resize(reduced[::-1], box=box)))
    return status, pixels


def _reduction(shape: Shape, draft: Any) -> tuple[int, Shape]:
    """The largest factor that libjpeg offers, and the reduced shape.

    Either side is rounded up or down, so that the working shape stays, whether turned or not.
    """
    working = draft(shape), draft(shape[::-1])[::-1]
    for factor in (8, 4, 2):
        nearest = [(side // factor, -(-side // factor)) for side in shape]
        for reduced in itertools.product(*nearest):
            is_ample = np.all(np.multiply(working, _DRAFT_MARGIN) <= reduced)
            if is_ample and (draft(reduced), draft(reduced[::-1])[::-1]) == working:
                return factor, (reduced[0], reduced[1])
    return 1, shape
