"""From a URL (an object, a prefix, a pattern, a list or a zip) to one item an image."""

import dataclasses
import functools
import glob
import io
import re
import struct
import time
import zipfile
from collections.abc import Sequence
from typing import IO, Any

from fastgabor.io import paths, stores
from fastgabor.io.arrays import Layout
from fastgabor.io.background import concurrent_map
from fastgabor.io.containers.base import DAMAGE, MAX_MEMBER_BYTES, changed, is_image_member, listing
from fastgabor.io.containers.zips import image_entries
from fastgabor.io.downloads import Remote
from fastgabor.io.errors import ImageError, MissingImageError
from fastgabor.io.folders import folder_order, is_hidden, is_image_name
from fastgabor.io.stores import Stat
from fastgabor.io.urls import locate

_ZIP_HEADER = struct.Struct("<4s22xHH")  # Its signature, and the lengths of two fields that follow.
_IN_ZIP = re.compile(r"(.+?\.zip)/.+", re.IGNORECASE)
_TOO_LARGE = f"is larger than the limit of {MAX_MEMBER_BYTES >> 30} GiB"


@dataclasses.dataclass(slots=True)
class RemoteFile(Remote):
    """An object. `stat` is from its listing, or else from the first look at it."""

    name: str
    stat: Stat | None = None

    def span(self) -> tuple[str, None, None]:
        return self.name, None, None

    def length(self) -> int | None:
        return self.stat and self.stat.size

    def stamp(self) -> object:
        self.stat = self.stat or stores.stat(self.name)
        return self.stat[:2] if self.stat else "missing"

    def content(self, download: tuple[bytes, Stat | None] | None = None) -> bytes:
        self.stat = self.stat or (download[1] if download else stores.stat(self.name))
        if self.stat is None:
            stores.check_bucket(self.name)
            raise MissingImageError("no such file")
        if self.stat.size > MAX_MEMBER_BYTES:
            raise ImageError(_TOO_LARGE)
        data = download[0] if download else stores.read(self.name)
        if len(data) != self.stat.size and len(data := stores.read(self.name)) != self.stat.size:
            raise changed(self.name)
        return data


@dataclasses.dataclass(slots=True)
class RemoteMember(Remote):
    """An image in a zip. Its header and data end where the next member's begin."""

    name: str
    archive: RemoteFile
    entry: zipfile.ZipInfo
    end: int

    def span(self) -> tuple[str, int, int]:
        return self.archive.name, self.entry.header_offset, self.end

    def length(self) -> int:
        return self.end - self.entry.header_offset

    def stamp(self) -> object:
        return self.entry.file_size, self.entry.CRC

    def content(self, download: tuple[bytes, Stat | None] | None = None) -> bytes:
        if max(self.entry.file_size, self.length()) > MAX_MEMBER_BYTES:
            raise ImageError(_TOO_LARGE)
        data = download[0] if download else stores.read(*self.span())
        try:
            return self._unpacked(data)
        except (*DAMAGE, OSError, struct.error) as error:
            if download:  # The fault may be the network's.
                return self.content()
            if RemoteFile(self.archive.name).stamp() != self.archive.stamp():
                raise changed(self.archive.name) from None
            raise ImageError(f"cannot be unpacked: {error}") from error

    def _unpacked(self, data: bytes) -> bytes:
        signature, *lengths = _ZIP_HEADER.unpack_from(data)
        if signature != b"PK\x03\x04" or self.entry.flag_bits & 1:
            raise zipfile.BadZipFile("it is encrypted, or its header is damaged")
        (packed := io.BytesIO(data)).seek(_ZIP_HEADER.size + sum(lengths))
        return zipfile.ZipExtFile(packed, "r", self.entry).read(self.entry.file_size + 1)


def expand(url: str, layout: Layout) -> Sequence[Any]:
    """As `paths.expand`: a missing image fails in its turn, and any other input at once."""
    location = locate(url)
    if glob.has_magic(url) and not stores.stat(url) and not next(stores.listing(url), None):
        if items := _matches(url):
            return items
        raise MissingImageError(f"{url}: the pattern matches no images")
    if location.key and paths.is_list(url):
        return expand_list(url, layout)
    if location.key and (paths.is_container(url) or _is_named_as_image(url)):
        return expand_line(url)
    folder = url.rstrip("/") + "/"
    if items := _images_among(folder, list(stores.listing(folder))):
        return items
    if location.key and not url.endswith("/") and (stat := stores.stat(url)):
        return [RemoteFile(url, stat)]
    raise MissingImageError(f"{url}: no such object, and no images under that prefix")


def expand_list(url: str, layout: Layout) -> Sequence[Any]:
    return paths.read_list(io.BytesIO(stores.read(url)), url, layout)


def expand_line(url: str) -> Sequence[Any]:
    """A line of a list, which names an image, a zip or a member of one."""
    locate(url)
    if paths.is_container(url):
        if not (members := _members(url, stores.stat(url))):
            raise ImageError(f"{url}: holds no images")
        return members
    in_zip = _IN_ZIP.fullmatch(url)
    if in_zip and (member := _members_by_name(in_zip[1], time.monotonic() // 10).get(url)):
        return [member]
    return [RemoteFile(url)]


def _is_named_as_image(url: str) -> bool:
    return is_image_name(url.rpartition("/")[2])


def _matches(pattern: str) -> list[Any]:
    from fsspec.utils import glob_translate

    fixed = re.split(r"[*?[]", pattern, maxsplit=1)[0]
    folder = fixed[: fixed.rindex("/") + 1]
    rest = pattern.removeprefix(folder).rstrip("/")
    fits = re.compile(glob_translate(rest)).match
    fits_a_folder = re.compile(glob_translate(f"{rest}/**")).match
    objects = sorted(stores.listing(folder, fixed.removeprefix(folder)), key=_as_in_folders)
    items: list[Any] = []
    loose: list[tuple[str, Stat]] = []
    for name, stat in objects:
        if paths.is_container(name) and fits(name) and not any(map(is_hidden, name.split("/"))):
            items += [*_images_among(folder, loose), *_members(folder + name, stat)]
            loose = []
        elif fits(name) or fits_a_folder(name):
            loose.append((name, stat))
    return items + _images_among(folder, loose)


def _images_among(folder: str, objects: list[tuple[str, Stat]]) -> list[Any]:
    """Those that a folder of the same files would list, in its order."""

    def is_image(found: tuple[str, Stat]) -> bool:
        name, stat = found
        return is_image_member(name, lambda: _RangeReader(folder + name, stat.size))

    doubtful = [found for found in objects if not _is_named_as_image(found[0])]
    answers = dict(zip(doubtful, concurrent_map(is_image, doubtful, 32), strict=True))
    chosen = (each for each in objects if (answers[each] if each in answers else is_image(each)))
    return [RemoteFile(folder + name, stat) for name, stat in sorted(chosen, key=_as_in_folders)]


def _as_in_folders(found: tuple[str, Stat]) -> str:
    return folder_order(found[0])


def _members(url: str, stat: Stat | None) -> list[RemoteMember]:
    if not url.lower().endswith(".zip"):
        raise ImageError(f"{url}: only zip archives are read from a store; download this one")
    if stat is None:
        raise MissingImageError(f"{url}: no such file")
    archive, file = RemoteFile(url, stat), io.BufferedReader(_RangeReader(url, stat.size), 1 << 16)
    with listing(url, "zip archive"), _open_zip(file) as opened:
        entries = opened.infolist()
        starts = sorted({entry.header_offset for entry in entries})
        ends = dict(zip(starts, [*starts[1:], opened.start_dir], strict=False))
        named = [(name, entries[position]) for name, position in image_entries(opened)]
    return [
        RemoteMember(f"{url}/{name.removeprefix('./')}", archive, entry, ends[entry.header_offset])
        for name, entry in named
    ]


def _open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except zipfile.BadZipFile as error:  # It also says so when the file's end cannot be read.
        if getattr(error.__context__, "filename", None):
            raise error.__context__ from None  # type: ignore[misc]
        raise


@functools.lru_cache(4)
def _members_by_name(url: str, moment: float) -> dict[str, RemoteMember]:
    """Remembered for a moment, as the lines of a list ask again and again."""
    stat = stores.stat(url)
    return {member.name: member for member in _members(url, stat)} if stat else {}


class _RangeReader(io.RawIOBase):
    """An object as a file, with a request for each read."""

    def __init__(self, url: str, size: int) -> None:
        self._url, self._size, self._position = url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := (0, self._position, self._size)[whence] + offset) < 0:
            raise OSError("cannot seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        end = min(self._size, self._position + len(buffer))
        data = stores.read(self._url, self._position, end) if end > self._position else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
