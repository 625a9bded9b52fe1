"""Images in a tar archive, plain or compressed."""

import dataclasses
import functools
import io
import os
import posixpath
import tarfile
import threading
from typing import IO, cast

from fastgabor.io.containers.base import Container, Member, is_image_member, reporting_damage
from fastgabor.io.errors import ImageError
from fastgabor.io.items import Snapshot, Source

_MAX_LINKS = 40  # The longest chain of links, as on Linux.


def list_tar(name: str) -> list[Source]:
    """A tar's images, in the order in which they are stored. A link comes after its target."""
    archive = Container.at(name)
    with reporting_damage(name, "tar archive"), tarfile.open(name) as tar:
        file = cast(IO[bytes], tar.fileobj)
        compressed = not isinstance(file, io.BufferedReader)
        images = [entry for entry in tar if _is_image(tar, entry)]
        entries = tar.getmembers()
        _check_end(file, tar.offset)
    # In a reproducible archive all members have the same time, so it cannot show a change.
    timeless = len({entry.mtime for entry in entries}) == 1
    by_name = {posixpath.normpath(entry.name): entry for entry in entries}
    members, unreadable = [], list[Source]()
    for entry in images:
        target = _target(entry, by_name)
        version = archive.stamp[1] if timeless and archive.stamp else int(target.mtime)
        member = _TarMember(
            archive, entry.name, target.size, version, target.offset_data, compressed
        )
        if target.isreg() and not target.issparse():
            members.append(member)
        else:
            cause = ImageError("is a sparse file, or a link to no file in the archive")
            unreadable.append(Snapshot(member.name, cause))
    return [*sorted(members, key=lambda member: member.offset), *unreadable]


def _is_image(tar: tarfile.TarFile, entry: tarfile.TarInfo) -> bool:
    return not entry.isdir() and is_image_member(
        entry.name, lambda: (entry.isreg() and tar.extractfile(entry)) or io.BytesIO()
    )


def _check_end(file: IO[bytes], offset: int) -> None:
    """Read on to the very end, where a compressed stream has its checksum.

    tarfile stops short of that, and takes a damaged header for the end, which would drop images.
    """
    file.seek(offset)
    blank = file.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)
    while blank and (rest := file.read(1 << 20)):
        blank = not rest.strip(b"\0")
    if not blank:
        raise tarfile.ReadError("it is cut off or damaged")


def _target(entry: tarfile.TarInfo, by_name: dict[str, tarfile.TarInfo]) -> tarfile.TarInfo:
    """The entry that a link leads to. tarfile would search the whole archive for each link."""
    for _ in range(_MAX_LINKS):
        if not (entry.issym() or entry.islnk()):
            break
        folder = posixpath.dirname(entry.name) if entry.issym() else ""
        entry = by_name.get(posixpath.normpath(posixpath.join(folder, entry.linkname)), entry)
    return entry


@dataclasses.dataclass(slots=True)
class _TarMember(Member):
    offset: int
    sequential: bool = False  # Going back in a compressed stream means starting again.

    def unpack(self) -> bytes:
        if self.sequential:
            return _read_compressed(self.archive, self.offset, self.size)
        with self.archive.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


@functools.lru_cache(1)  # A link comes right after its target, and reads the same bytes again.
def _read_compressed(archive: Container, offset: int, size: int) -> bytes:
    file, lock = _open_tar(archive, os.getpid())
    with lock:
        file.seek(offset)
        return file.read(size)


# A forked child shares its parent's file positions, so each process opens its own.
@functools.lru_cache(4)
def _open_tar(archive: Container, process: int) -> tuple[IO[bytes], threading.Lock]:
    return cast(IO[bytes], tarfile.open(archive.path).fileobj), threading.Lock()
