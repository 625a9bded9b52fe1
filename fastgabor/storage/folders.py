"""Files under a folder on a disk or a prefix in an object store, behind one small interface."""

import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from fastgabor.io import stores
from fastgabor.io.read_ahead import read_ahead
from fastgabor.io.stores import Stat
from fastgabor.io.urls import is_url

_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


@dataclasses.dataclass(frozen=True)
class LocalFolder:
    """Names are relative, with slashes. A write that is cut off leaves a part of the file."""

    path: Path
    threads = 1  # How many small operations are worth doing at once.

    def __truediv__(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path / name)

    def read(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except _ABSENT:
            return None

    def write(self, name: str, data: bytes) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        with open_durably(self.path / name) as file:
            file.write(data)

    def stat(self, name: str) -> Stat | None:
        try:
            status = (self.path / name).stat()
        except _ABSENT:
            return None
        return Stat(status.st_size, str(status.st_mtime_ns), status.st_mtime)

    def files(self, stem: str = "") -> dict[str, Stat]:
        """The files at any depth whose names begin with `stem`."""
        found: dict[str, Stat] = {}
        with contextlib.suppress(*_ABSENT), os.scandir(self.path) as entries:
            for entry in (entry for entry in entries if entry.name.startswith(stem)):
                if entry.is_dir():
                    below = (self / entry.name).files()
                    found |= {f"{entry.name}/{name}": stat for name, stat in below.items()}
                elif stat := self.stat(entry.name):
                    found[entry.name] = stat
        return found

    def children(self) -> set[str]:
        """The names of the files and folders directly in it."""
        try:
            return {path.name for path in self.path.iterdir()}
        except FileNotFoundError:
            return set()

    def delete(self, names: Iterable[str]) -> None:
        """Delete these files, if they are there."""
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def delete_children(self, names: Iterable[str]) -> None:
        """Delete these files and folders, with all that is in them."""
        for path in map(self.path.joinpath, names):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


@dataclasses.dataclass(frozen=True)
class RemoteFolder:
    """Like `LocalFolder`, except that a write is either complete or has no effect."""

    url: str
    threads = 32

    def __truediv__(self, name: str) -> "RemoteFolder":
        return RemoteFolder(f"{self.url}/{name}")

    def read(self, name: str) -> bytes | None:
        try:
            return stores.read(f"{self.url}/{name}")
        except FileNotFoundError:
            return None

    def write(self, name: str, data: bytes) -> None:
        stores.write(f"{self.url}/{name}", data)

    def stat(self, name: str) -> Stat | None:
        return stores.stat(f"{self.url}/{name}")

    def files(self, stem: str = "") -> dict[str, Stat]:
        return stores.listing(self.url, stem)

    def children(self) -> set[str]:
        return {name.partition("/")[0] for name in self.files()}

    def delete(self, names: Iterable[str]) -> None:
        list(read_ahead(stores.delete, [f"{self.url}/{name}" for name in names], self.threads))

    def delete_children(self, names: Iterable[str]) -> None:
        if unwanted := set(names):
            self.delete(name for name in self.files() if name.partition("/")[0] in unwanted)


Folder = LocalFolder | RemoteFolder


def folder_at(place: str | os.PathLike[str]) -> Folder:
    return RemoteFolder(str(place).rstrip("/")) if is_url(place) else LocalFolder(Path(place))


def read_json(folder: Folder, name: str) -> dict[str, Any] | None:
    """A JSON object; None if the file is missing, cut off, or something else."""
    try:
        value = json.loads(folder.read(name) or b"")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


@contextlib.contextmanager
def open_durably(path: Path, *, in_place: bool = False) -> Iterator[IO[bytes]]:
    """Open a file whose writes are on the disk when the block ends. `in_place` keeps its bytes."""
    # With mode "r+b", NFS would write back whole pages, over the rows of another machine.
    without = os.O_CREAT | os.O_TRUNC if in_place else 0

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags & ~without, 0o666)

    try:
        with open(path, "wb", opener=opener) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if hasattr(os, "posix_fadvise"):  # Keep the output from filling the page cache.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
