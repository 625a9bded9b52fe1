"""Images in a zip archive."""

import contextlib
import dataclasses
import functools
import os
import threading
import zipfile

from fastgabor.io.containers.base import Container, Member, is_image_member, reporting_damage
from fastgabor.io.folders import folder_order
from fastgabor.io.items import Source

_UTF8 = 0x800
_opening = threading.Lock()  # Without it, every thread would read a large zip's directory.


def list_zip(name: str) -> list[Source]:
    """A zip's images, in the order of the unpacked folder."""
    archive = Container.at(name)
    with reporting_damage(name, "zip archive"):
        entries = (file := _open_zip(archive, os.getpid())).infolist()
        return [
            _ZipMember(archive, member, entries[at].file_size, entries[at].CRC, at)
            for member, at in image_entries(file)
        ]


def image_entries(file: zipfile.ZipFile) -> list[tuple[str, int]]:
    """The images' names, in order, each with its position among the entries."""
    # The directory has no checksum, and a wrong length there swallows the entries after it.
    if any(b"PK\1\2" in entry.comment + entry.extra for entry in file.infolist()):
        raise zipfile.BadZipFile("its directory is damaged")
    found = [
        (member, position)
        for position, entry in enumerate(file.infolist())
        if is_image_member(member := _clean_name(entry), functools.partial(file.open, entry))
    ]
    return sorted(found, key=lambda pair: folder_order(pair[0]))


def _clean_name(entry: zipfile.ZipInfo) -> str:
    """Windows' tools may write backslashes, and macOS's write UTF-8 without saying so."""
    name = entry.filename.replace("\\", "/")
    if not entry.flag_bits & _UTF8:
        with contextlib.suppress(UnicodeError):
            return name.encode("cp437").decode()
    return name


@dataclasses.dataclass(slots=True)
class _ZipMember(Member):
    position: int  # Among the entries. A name would not do, because names can repeat.

    def unpack(self) -> bytes:
        with _opening:
            archive = _open_zip(self.archive, os.getpid())
        return archive.read(archive.infolist()[self.position])


# A forked child shares its parent's file positions, so each process opens its own.
@functools.lru_cache(4)
def _open_zip(archive: Container, process: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(archive.path)
