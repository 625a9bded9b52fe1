"""What containers share: noticing a change, choosing members and reporting damage."""

import contextlib
import dataclasses
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from fastgabor.io.errors import ImageError, raise_if_system_failure
from fastgabor.io.folders import file_stamp, is_hidden, is_image
from fastgabor.io.items import Source

MAX_MEMBER_BYTES = 2 << 30

# zipfile raises RuntimeError for passwords and for unknown compression.
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


@dataclasses.dataclass(frozen=True)
class Container:
    """A file of many images: its name as given, its absolute path, and its size and time."""

    name: str
    path: Path
    stamp: tuple[int, int] | None

    @classmethod
    def at(cls, name: str) -> "Container":
        return cls(name, Path(name).absolute(), file_stamp(name))

    def check_unchanged(self) -> None:
        """A change is never skipped, because the listed positions now hold other images or none."""
        if file_stamp(str(self.path)) != self.stamp:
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
        check_size(self.size)
        self.archive.check_unchanged()
        try:
            return self.unpack()
        except (*DAMAGE, OSError) as error:
            raise_if_system_failure(error, self.archive.name)
            raise ImageError(f"cannot be unpacked: {error}") from error

    def unpack(self) -> bytes:
        raise NotImplementedError


def check_size(size: int) -> None:
    if size > MAX_MEMBER_BYTES:
        raise ImageError(f"is larger than the limit of {MAX_MEMBER_BYTES >> 30} GiB")


def changed(name: str) -> OSError:
    return OSError(f"{name} has changed while it was being read")


def is_image_member(member: str, opened: Callable[[], IO[bytes]]) -> bool:
    """Whether this member would be listed as an image if the archive were unpacked."""
    *folders, name = member.split("/")
    hidden = any(is_hidden(folder) and folder.strip(".") for folder in folders)
    with contextlib.suppress(RuntimeError):  # It is not named as an image, and has a password.
        return not hidden and is_image(name, opened)
    return False


@contextlib.contextmanager
def reporting_damage(name: str, what: str) -> Iterator[None]:
    """Turn whatever a damaged container raises into an error that names it."""
    try:
        yield
    except (*DAMAGE, ValueError, OSError) as error:
        raise_if_system_failure(error, name)
        cause = str(error).partition(":\n")[0]
        raise ImageError(f"{name}: cannot be read as a {what}: {cause}") from error
