"""The one call that opens, reads and decodes a run of files."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import kernel
from fastgabor.images.compiled.clib import call, link
from fastgabor.images.compiled.common import (
    ANNOTATED,
    DECLINED,
    PIPE,
    PLAIN,
    RECORD,
    TOO_LARGE,
    word_at,
)
from fastgabor.images.compiled.jpeg import decode_jpeg, warning_statuses
from fastgabor.images.compiled.png import decode_png
from fastgabor.images.compiled.tiff import decode_tiff
from fastgabor.images.formats.common import pixel_limit

SMALL = 1 << 20  # Pixels. Beside a larger image, the time in Python is nothing.
SMALL_BYTES = 1 << 22

_RUN_BYTES = 1 << 24
_READ_ONLY = os.O_RDONLY | getattr(os, "O_CLOEXEC", 0)
_DTYPES = {1: "u1", 2: "u2", 4: "f4"}
_JPEG, _PNG, _IHDR = 0xFFD8, int.from_bytes(b"\x89PNG"), int.from_bytes(b"IHDR")
_TIFF = int.from_bytes(b"II*\0"), int.from_bytes(b"MM\0*")


def decode_run(sources: Sequence[Any]) -> np.ndarray | list[np.ndarray | bytes | None]:
    """The pixels of those paths and bytes that are small, ordinary files; else None.

    If all are, and have one shape, the result is one (n, H, W, C) array. A pipe gives its
    bytes, since it cannot be opened again, and is the last that is read.
    """
    count = len(sources)
    if count < 2 or not link():
        return [None] * count
    paths = [source if type(source) is str else "" for source in sources]
    contents = [source if type(source) is bytes else b"" for source in sources]
    try:
        blob = os.fsencode("\0".join(paths) + "\0")
    except UnicodeError:
        blob = b""
    if blob.count(0) != count:
        return [None] * count
    images, records = _run(blob, contents, min(SMALL, pixel_limit()), 1)
    if len(images) < count:
        return _typed(images[0], records[0].item()).reshape(count, -1, *records[0].item()[2:4])
    return [
        _typed(pixels, record) if record[0] == PLAIN else _piped(record)
        for pixels, record in zip(images, records.tolist(), strict=True)
    ]


def decode_one(content: bytes, limit: int, reduction: int = 1) -> tuple[int, Any]:
    """A status, with the (H, W, C) pixels; or with (H, W), if there are more than `limit`."""
    if not link():
        return DECLINED, None
    images, records = _run(b"\0", [content], limit, reduction)
    status, height, width, *_ = record = records[0].item()
    if status == TOO_LARGE:
        return status, (height, width)
    return status, _typed(images[0], record) if status in (PLAIN, ANNOTATED) else None


def _run(paths: bytes, contents: list[bytes], limit: int, reduction: int) -> Any:
    sizes, records = np.fromiter(map(len, contents), np.int64), np.zeros(len(contents), RECORD)
    names, joined = np.frombuffer(paths, np.uint8), np.frombuffer(b"".join(contents), np.uint8)
    return _decode_all(names, joined, sizes, limit, reduction, warning_statuses(), records), records


def _piped(record: tuple[int, ...]) -> bytes | None:
    if record[0] != PIPE:
        return None
    with os.fdopen(record[5], "rb") as file:
        return file.read()


def _typed(rows: np.ndarray, record: tuple[int, ...]) -> np.ndarray:
    return rows.view(_DTYPES[record[4]]).reshape(-1, record[2], record[3])


@kernel
def _decode_all(
    paths: np.ndarray,
    contents: np.ndarray,
    sizes: np.ndarray,
    limit: int,
    reduction: int,
    harm: np.ndarray,
    records: np.ndarray,
) -> list[np.ndarray]:
    """Decode n files to flat bytes each, or all to one array if alike; fill `records` (n,).

    `paths` holds n strings that end in 0. Where `sizes` (n,) is not 0, so many bytes of `contents`
    are the file instead.
    """
    images, nothing, first = [], np.empty(0, np.uint8), records[0]
    name = start = held = 0
    alike = True
    for index in range(len(records)):
        record, pixels, content = records[index], nothing, contents[start : start + sizes[index]]
        if held < _RUN_BYTES:
            if paths[name]:
                content = _read(paths[name:], record)
            start_word = word_at(content, 0) if len(content) > 33 else 0
            if record.status == PIPE:  # Its writer may open the next only when this one is read.
                held = _RUN_BYTES
            elif start_word >> 16 == _JPEG:
                pixels = decode_jpeg(content, limit, reduction, harm, record)
            elif start_word == _PNG and word_at(content, 12) == _IHDR:
                pixels = decode_png(content, limit, record)
            elif start_word in _TIFF:
                pixels = decode_tiff(content, limit, record)
        images.append(pixels)
        held, start = held + len(pixels), start + sizes[index]
        if record.status != PLAIN:  # Its neighbours are likely to be read in vain too.
            held += 4 * len(content)
        while paths[name]:
            name += 1
        name += 1
        alike &= record.status == PLAIN and record.itemsize == first.itemsize
        alike &= record.height == first.height and record.width == first.width
        alike &= record.channels == first.channels
    if not alike or len(images) == 1:
        return images
    stack = np.empty(held, np.uint8)
    for index, pixels in enumerate(images):
        call("memcpy", stack[index * len(pixels) :], pixels, len(pixels))
    return [stack]


@kernel
def _read(path: np.ndarray, record: Any) -> np.ndarray:
    """The bytes of a small file, or else none."""
    file = np.int32(call("open", path, _READ_ONLY))
    size = call("lseek", file, 0, os.SEEK_END)
    content = np.empty(size if 0 < size <= SMALL_BYTES else 0, np.uint8)
    if file >= 0 and call("lseek", file, 0, os.SEEK_SET) < 0:
        record.status, record.file = PIPE, file
        return content
    done = call("read", file, content, len(content))
    call("close", file)
    return content[: done if done == len(content) else 0]
