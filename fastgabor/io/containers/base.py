"""What containers share: noticing a change, choosing members, and naming damage."""

import abc
import contextlib
import dataclasses
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fastgabor.io.errors import ImageError
from fastgabor.io.folders import file_stamp, is_hidden, is_image
from fastgabor.io.items import PACKING, Source

MAX_MEMBER_BYTES = 2 << 30

# zipfile raises RuntimeError for passwords and for unknown compression.
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


@dataclasses.dataclass(frozen=True)
class Container:
    """A file of many images: its name as given, where any process finds it, and its state."""

    name: str
    path: Path
    stamp: tuple[int, int]

    @classmethod
    def at(cls, name: str) -> "Container":
        return cls(name, Path(name).absolute(), file_stamp(name))

    def check_unchanged(self) -> None:
        """Stop, and skip nothing: the listed places would now give other images, or none."""
        if file_stamp(self.path) != self.stamp:
            raise changed(self.name)


@dataclasses.dataclass(slots=True)
class Member(Source):
    """An image in an archive."""

    archive: Container
    member: str
    size: int
    version: int  # Zip's checksum, or tar's time of change.

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.archive.name}/{self.member.removeprefix('./')}"

    def stamp(self) -> object:
        return self.size, self.version

    def content(self) -> bytes:
        if self.size > MAX_MEMBER_BYTES:
            raise ImageError(f"unpacks to more than the limit of {MAX_MEMBER_BYTES >> 30} GiB")
        self.archive.check_unchanged()
        try:
            (content,) = self.unpack_each([self])
        except (*DAMAGE, OSError) as error:
            raise ImageError(f"cannot be unpacked: {error}") from error
        return content

    def contents(self, run: list[Any], limit: int) -> Any:
        members, size = [], 0
        for item in run:
            alike = type(item) is type(self) and item.archive is self.archive
            if not alike or (size := size + item.size) > limit // PACKING:
                break
            members.append(item)
        self.archive.check_unchanged()
        found: list[bytes] = []
        with contextlib.suppress(*DAMAGE, OSError, ImageError):  # It is raised in its own turn.
            found.extend(self.unpack_each(members))
        return found

    @abc.abstractmethod
    def unpack_each(self, members: list[Any]) -> Iterator[bytes]:
        """The contents of these members of its archive."""


def changed(name: str) -> OSError:
    return OSError(f"{name} has changed while it was being read")


def is_image_member(member: str, opened: Callable[[], Any]) -> bool:
    """Whether the unpacked folder would list it."""
    *folders, name = member.split("/")
    hidden = any(is_hidden(folder) and folder.strip(".") for folder in folders)
    with contextlib.suppress(RuntimeError):  # Its name says nothing, and it has a password.
        return not hidden and is_image(name, opened)
    return False


@contextlib.contextmanager
def listing(name: str, what: str) -> Iterator[None]:
    """Turn whatever a damaged container raises into an error that names it."""
    try:
        yield
    except (*DAMAGE, ValueError, OSError) as error:
        if getattr(error, "filename", None):  # The system's error, not a decompressor's.
            raise
        cause = str(error).partition(":\n")[0]
        raise ImageError(f"{name}: cannot be read as a {what}: {cause}") from error
