"""The files in which compiled kernels are kept.

Numba's own cache misses changes outside a function's file, ignores a read-only folder, and lets
processes that share a folder race on an index and load each other's code. Here a file's name says
all that its code depends on. So there is no index, and any failure only costs a compile.
"""

import contextlib
import inspect
import os
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numba


def read(function: Callable[..., object], key: str) -> bytes | None:
    """What was stored for a kernel under `key`, or None if that is missing or damaged."""
    for folder in _folders(function):
        with contextlib.suppress(OSError):
            stored = (folder / _file_name(function, key)).read_bytes()
            if len(stored) > 4 and stored[:4] == _checksum(stored[4:]):
                return stored[4:]
        if _is_writable(folder):  # Nothing is ever written to the folders after this one.
            break
    return None


def write(function: Callable[..., object], key: str, content: bytes) -> None:
    """Store `content` if the disk allows it. A reader sees either the whole file or none."""
    if (folder := writable_folder(function)) is None:
        return
    file = folder / _file_name(function, key)
    temporary = file.with_suffix(f".{os.urandom(8).hex()}.tmp")
    try:
        with contextlib.suppress(OSError):
            temporary.write_bytes(_checksum(content) + content)
            temporary.replace(file)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def writable_folder(function: Callable[..., object]) -> Path | None:
    """Where newly compiled code of a kernel goes, if anywhere."""
    return next(filter(_is_writable, _folders(function)), None)


def _folders(function: Callable[..., object]) -> list[Path]:
    """The folder that the user named, the one beside the source, and the user's own cache."""
    named = [Path(numba.config.CACHE_DIR, "fastgabor")] if numba.config.CACHE_DIR else []
    folders = [*named, Path(inspect.getfile(function)).with_name("__pycache__")]
    with contextlib.suppress(RuntimeError):  # A container's user may have no home.
        folders.append(
            Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fastgabor")
        )
    return folders


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _file_name(function: Callable[..., object], key: str) -> str:
    return f"{function.__module__.rpartition('.')[2]}.{function.__name__}-{key}.nbc"


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
