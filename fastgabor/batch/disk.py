"""Small operations on files, for work that may be killed at any moment."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

Record = dict[str, Any]


def read_json(path: Path) -> Record | None:
    """A JSON object; None if the file is missing, cut off, or something else."""
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    return value if isinstance(value, dict) else None


def write_json(path: Path, value: Record) -> None:
    with durably(path) as file:
        file.write(json.dumps(value).encode())


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def durably(path: Path, *, in_place: bool = False) -> Iterator[IO[bytes]]:
    """A file whose writes are on the disk when the block ends. Errors name it."""
    # Not "r+b": given leave to read, NFS writes back whole pages, over another machine's rows.
    without = os.O_CREAT | os.O_TRUNC if in_place else 0

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags & ~without, 0o666)

    try:
        with open(path, "wb", opener=opener) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if hasattr(os, "posix_fadvise"):  # Or else the output pushes all else out of the cache.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
