"""Images in a zip archive."""

import dataclasses
import functools
import os
import threading
import zipfile

from fastgabor.batch.containers.base import Container, Member, is_image_member, listing
from fastgabor.images.items import Source

_opening = threading.Lock()  # Or else every thread would read a large zip's directory.


def list_zip(name: str) -> list[Source]:
    """A zip's images, in the order of the unpacked folder."""
    archive = Container.at(name)
    with listing(name, "zip archive"):
        entries = _open_zip(archive, os.getpid()).infolist()
    members = [
        _ZipMember(archive, entry.filename, entry.file_size, entry.CRC, position)
        for position, entry in enumerate(entries)
        if is_image_member(entry.filename)
    ]
    members.sort(key=lambda member: member.member.replace("/", "\0"))
    return list(members)


@dataclasses.dataclass(slots=True)
class _ZipMember(Member):
    position: int  # Names can repeat.

    def unpack(self) -> bytes:
        with _opening:
            archive = _open_zip(self.archive, os.getpid())
        return archive.read(archive.infolist()[self.position])


# A forked child shares its parent's file positions, so each process opens its own.
@functools.lru_cache(4)
def _open_zip(archive: Container, process: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(archive.path)
