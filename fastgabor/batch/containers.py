"""Images inside zip and tar archives and .npy stacks, read without unpacking."""

import contextlib
import dataclasses
import functools
import io
import lzma
import os
import tarfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastgabor.features.streaming import Snapshot, Source
from fastgabor.images.errors import ImageError
from fastgabor.images.folders import is_image_name
from fastgabor.images.sources import is_single, read_pixels

MAX_MEMBER_BYTES = 2 << 30

# zipfile raises RuntimeError for passwords and for unknown compression.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


def file_stamp(path: str | Path) -> tuple[int, int]:
    """A file's size and time of change."""
    status = os.stat(path)  # noqa: PTH116 (a Path costs more than the stat)
    return status.st_size, status.st_mtime_ns


@dataclasses.dataclass(frozen=True)
class Container:
    """A file of many images: its name as given, where any process finds it, and its state."""

    name: str
    path: Path
    stamp: tuple[int, int]

    @classmethod
    def at(cls, name: str) -> "Container":
        return cls(name, Path(name).absolute(), file_stamp(name))


@dataclasses.dataclass(slots=True)
class _Member(Source):
    archive: Container
    member: str
    size: int
    version: int  # Zip's checksum, or tar's time of change.

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.archive.name}/{self.member.removeprefix('./')}"

    def stamp(self) -> object:
        return self.size, self.version

    def read(self) -> np.ndarray:
        return read_pixels(io.BytesIO(self.checked_bytes()))

    def checked_bytes(self) -> bytes:
        if self.size > MAX_MEMBER_BYTES:
            raise ImageError(f"unpacks to more than the limit of {MAX_MEMBER_BYTES >> 30} GiB")
        try:
            return self.unpack()
        except (*_DAMAGE, OSError) as error:
            raise ImageError(f"cannot be unpacked: {error}") from error

    def unpack(self) -> bytes:
        raise NotImplementedError


@dataclasses.dataclass(slots=True)
class _ZipMember(_Member):
    position: int  # Names can repeat.

    def unpack(self) -> bytes:
        with _opening:
            archive = _open_zip(self.archive, os.getpid())
        return archive.read(archive.infolist()[self.position])


@dataclasses.dataclass(slots=True)
class _TarMember(_Member):
    offset: int

    def unpack(self) -> bytes:
        with self.archive.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


@dataclasses.dataclass(slots=True)
class _CompressedTarMember(_TarMember):
    """Going back in a compressed stream means starting again, so these are fetched in order."""

    def unpack(self) -> bytes:
        reader = _open_tar(self.archive, os.getpid())
        with reader.lock:
            reader.file.seek(self.offset)
            return bytes(reader.file.read(self.size))

    def fetch(self) -> Source:
        data: bytes | ImageError
        try:
            data = self.checked_bytes()
        except ImageError as error:
            data = error
        return _Unpacked(self.archive, self.member, self.size, self.version, data)


@dataclasses.dataclass(slots=True)
class _Unpacked(_Member):
    data: bytes | ImageError

    def checked_bytes(self) -> bytes:
        if isinstance(self.data, ImageError):
            raise self.data
        return self.data


class _TarReader:
    def __init__(self, path: Path) -> None:
        archive = tarfile.open(path)  # noqa: SIM115
        self.file: Any = archive.fileobj
        self.lock = threading.Lock()
        weakref.finalize(self, archive.close)


_opening = threading.Lock()  # Or else every thread would read a large zip's directory.


# A forked child shares its parent's file positions, so each process opens its own.
@functools.lru_cache(4)
def _open_zip(archive: Container, process: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(archive.path)


@functools.lru_cache(4)
def _open_tar(archive: Container, process: int) -> _TarReader:
    return _TarReader(archive.path)


@dataclasses.dataclass(slots=True)
class _Layer(Source):
    stack: Container
    layout: dict[str, Any]
    index: int | None  # None if the file is one image.

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.stack.name if self.index is None else f"{self.stack.name}[{self.index}]"

    def stamp(self) -> object:
        return self.stack.stamp

    def read(self) -> np.ndarray:
        # Mapped anew each time, so that pages which have been read do not stay in the process.
        mapped = np.memmap(str(self.stack.path), mode="r", **self.layout)
        return read_pixels(np.array(mapped if self.index is None else mapped[self.index]))


def list_zip(name: str) -> list[Source]:
    """A zip's images, in the order of the unpacked folder."""
    archive = Container.at(name)
    with _listing(name, "zip archive"):
        entries = _open_zip(archive, os.getpid()).infolist()
    members = [
        _ZipMember(archive, entry.filename, entry.file_size, entry.CRC, position)
        for position, entry in enumerate(entries)
        if _is_image(entry.filename)
    ]
    return sorted(members, key=lambda member: member.member.replace("/", "\0"))


def list_tar(name: str) -> list[Source]:
    """A tar's images, in the order in which they are stored."""
    archive = Container.at(name)
    members: list[Source] = []
    with _listing(name, "tar archive"), tarfile.open(name) as tar:
        file: Any = tar.fileobj
        kind = _TarMember if isinstance(file, io.BufferedReader) else _CompressedTarMember
        for entry in tar:
            if _is_image(entry.name) and not entry.isdir():
                members.append(_tar_member(kind, archive, tar, entry))
        # tarfile takes a damaged or missing header for the end, which would drop images unseen.
        file.seek(tar.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut off or damaged")
    return members


def list_stack(name: str) -> list[Source]:
    """The images of a .npy file, by `extract`'s rule for arrays."""
    stack = Container.at(name)
    with _listing(name, ".npy file of images"):
        array = np.lib.format.open_memmap(name, "r")
        if array.dtype.kind not in "buif" or array.ndim not in (2, 3, 4):
            raise ValueError(f"it holds {array.dtype} values in shape {array.shape}")
        indices = [None] if is_single(array) else range(len(array))
    order = "F" if np.isfortran(array) else "C"
    layout = {"dtype": array.dtype, "shape": array.shape, "offset": array.offset, "order": order}
    return [_Layer(stack, layout, index) for index in indices]


def _tar_member(
    kind: type[_TarMember], archive: Container, tar: tarfile.TarFile, entry: tarfile.TarInfo
) -> Source:
    member = kind(archive, entry.name, entry.size, int(entry.mtime), entry.offset_data)
    if entry.isreg() and not entry.issparse():
        return member
    try:
        target: Any = tar.extractfile(entry)  # Follows links within the archive.
        member.size, member.offset = target.raw.size, target.raw.offset
        if len(target.raw.map) <= 1:
            return member
    except (KeyError, AttributeError, RecursionError):
        pass
    return Snapshot(
        member.name, ImageError("is a sparse file, or a link to no file in the archive")
    )


def _is_image(member: str) -> bool:
    *folders, name = member.split("/")
    hidden = any(folder.startswith(".") and folder.strip(".") for folder in folders)
    return is_image_name(name) and not hidden


@contextlib.contextmanager
def _listing(name: str, what: str) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, ValueError) as error:
        cause = str(error).partition(":\n")[0]
        raise ImageError(f"{name}: cannot be read as a {what}: {cause}") from error
