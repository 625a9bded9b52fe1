"""From a URL (an object, a prefix, a pattern or a zip) to one item for each image."""

import dataclasses
import functools
import glob
import io
import itertools
import re
import struct
import time
import zipfile
from collections.abc import Sequence
from typing import IO

from fastgabor.io import stores
from fastgabor.io.containers.base import DAMAGE, changed, check_size, is_image_member
from fastgabor.io.containers.zips import image_entries
from fastgabor.io.errors import ImageError, MissingImageError
from fastgabor.io.folders import HEAD_BYTES, folder_order, is_container, is_hidden, is_image_name
from fastgabor.io.items import Remote
from fastgabor.io.read_ahead import read_ahead
from fastgabor.io.stores import Stat
from fastgabor.io.urls import ListedUrl, as_listed, locate

_ZIP_HEADER = struct.Struct("<4s22xHH")  # Its signature, and the lengths of two fields that follow.
_IN_ZIP = re.compile(r"(.+?\.zip)/.+", re.IGNORECASE)


@dataclasses.dataclass(slots=True)
class RemoteFile(Remote):
    """An image that is an object. Its size and version are None while it has not been found."""

    name: str
    size: int | None = None
    version: str | None = None

    def look_up(self) -> Remote:
        if self.size is None and (stat := stores.stat(self.name)):
            self.size, self.version, _ = stat
        return self

    def stamp(self) -> object:
        return "missing" if self.look_up().size is None else (self.size, self.version)

    def content(self) -> bytes:
        if (size := self.look_up().size) is None:
            stores.check_bucket(self.name)
            raise MissingImageError("no such file")
        check_size(size)
        if len(data := stores.read(self.name)) != size:
            raise changed(self.name)
        return data


@dataclasses.dataclass(slots=True)
class RemoteMember(Remote):
    """An image in a zip. It is read by a request of its own, so that many can be under way."""

    name: str
    archive: RemoteFile
    entry: zipfile.ZipInfo
    size: int  # Of its header and its packed data.

    def stamp(self) -> object:
        return self.entry.file_size, self.entry.CRC

    def content(self) -> bytes:
        check_size(max(self.entry.file_size, self.size))
        start = self.entry.header_offset
        packed = io.BytesIO(stores.read(self.archive.name, start, start + self.size))
        try:
            signature, *lengths = _ZIP_HEADER.unpack(packed.read(_ZIP_HEADER.size))
            if signature != b"PK\x03\x04" or self.entry.flag_bits & 1:
                raise zipfile.BadZipFile("it is encrypted, or its header is damaged")
            packed.read(sum(lengths))
            return zipfile.ZipExtFile(packed, "r", self.entry).read(self.entry.file_size + 1)
        except (*DAMAGE, OSError, struct.error) as error:
            if RemoteFile(self.archive.name).stamp() != self.archive.stamp():
                raise changed(self.archive.name) from None
            raise ImageError(f"cannot be unpacked: {error}") from error


def expand_url(url: str) -> Sequence[Remote]:
    """The images that a URL stands for, by the rules of `paths.expand`."""
    if isinstance(url, ListedUrl):
        return expand_object(url)
    key = locate(url).key
    if glob.has_magic(url) and not stores.stat(url) and not stores.listing(url):
        if items := _matches(url):
            return items
        raise MissingImageError(f"{url}: the pattern matches no images")
    if key and (is_container(url) or is_image_name(url.rpartition("/")[2])):
        return expand_object(url)
    folder = url.rstrip("/") + "/"
    if items := _images_among(folder, stores.listing(folder)):
        return items
    if key and not url.endswith("/") and stores.stat(url):
        return [RemoteFile(url)]
    raise MissingImageError(f"{url}: no such object, and no images under that prefix")


def expand_object(url: str) -> Sequence[Remote]:
    """The images of a URL that names an image, a zip or a member of one, and not a prefix."""
    locate(url)
    if is_container(url):
        if not (members := _members(url, stores.stat(url))):
            raise ImageError(f"{url}: holds no images")
        return members
    in_zip = _IN_ZIP.fullmatch(url)
    members_by_name = (
        _members_by_name(as_listed(in_zip[1]), time.monotonic() // 10) if in_zip else {}
    )
    return [members_by_name.get(url) or RemoteFile(url)]


def _matches(pattern: str) -> list[Remote]:
    from fsspec.utils import glob_translate

    fixed = re.split(r"[*?[]", pattern, maxsplit=1)[0]
    folder = fixed[: fixed.rindex("/") + 1]
    rest = pattern.removeprefix(folder).rstrip("/")
    fits, fits_a_folder = (re.compile(glob_translate(each)).match for each in (rest, f"{rest}/**"))
    objects = stores.listing(folder, fixed.removeprefix(folder))
    items: list[Remote] = []
    loose: dict[str, Stat] = {}
    for name in sorted(objects, key=folder_order):
        if is_container(name) and fits(name) and not any(map(is_hidden, name.split("/"))):
            items += [
                *_images_among(folder, loose),
                *_members(as_listed(folder + name), objects[name]),
            ]
            loose = {}
        elif fits(name) or fits_a_folder(name):
            loose[name] = objects[name]
    return items + _images_among(folder, loose)


def _images_among(folder: str, objects: dict[str, Stat]) -> list[Remote]:
    """The objects that a folder of the same files would list, in the same order."""

    def is_image(name: str) -> bool:
        end = min(HEAD_BYTES, objects[name].size)
        return is_image_member(
            name, lambda: io.BytesIO(stores.read(as_listed(folder + name), 0, end) if end else b"")
        )

    unclear = [name for name in objects if not is_image_name(name.rpartition("/")[2])]
    answers = dict(zip(unclear, read_ahead(is_image, unclear, stores.CONNECTIONS), strict=True))
    chosen = (name for name in objects if (answers[name] if name in answers else is_image(name)))
    return [
        RemoteFile(as_listed(folder + name), *objects[name][:2])
        for name in sorted(chosen, key=folder_order)
    ]


def _members(url: str, stat: Stat | None) -> list[Remote]:
    if not url.lower().endswith(".zip"):
        raise ImageError(f"{url}: only zip archives are read from a store; download this one")
    if stat is None:
        raise MissingImageError(f"{url}: no such file")
    return stores.read_with(url, functools.partial(_list_zip, RemoteFile(url, *stat[:2])))


def _list_zip(archive: RemoteFile, file: IO[bytes]) -> list[Remote]:
    try:
        with zipfile.ZipFile(file) as opened:
            entries, images = opened.infolist(), image_entries(opened)
    except (*DAMAGE, ValueError) as error:
        if isinstance(error.__context__, OSError):  # zipfile reports a failed read as damage.
            raise error.__context__ from error.__context__.__cause__
        raise ImageError(f"{archive.name}: cannot be read as a zip archive: {error}") from error
    # A member's bytes end where those of the next one begin.
    starts = sorted({opened.start_dir, *(entry.header_offset for entry in entries)})
    sizes = {start: end - start for start, end in itertools.pairwise(starts)}
    named = (
        (as_listed(f"{archive.name}/{name.removeprefix('./')}"), entries[at]) for name, at in images
    )
    return [RemoteMember(name, archive, it, sizes.get(it.header_offset, 0)) for name, it in named]


@functools.lru_cache(4)
def _members_by_name(url: str, period: float) -> dict[str, Remote]:
    """A zip's listing is kept for one `period`, because each line of a list may ask for it."""
    stat = stores.stat(url)
    return {member.name: member for member in _members(url, stat)} if stat else {}
