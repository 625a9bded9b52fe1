"""From a path (a folder, a pattern, a list, an archive or a stack) to one item for each image."""

import functools
import glob
import io
import os
import re
import stat
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from fastgabor.io import stores
from fastgabor.io.arrays import PLAIN, Layout
from fastgabor.io.containers.stacks import list_stack
from fastgabor.io.containers.tars import list_tar
from fastgabor.io.containers.zips import list_zip
from fastgabor.io.errors import ImageError, MissingImageError
from fastgabor.io.folders import (
    CONTAINERS,
    TARS,
    check_link,
    file_and_page,
    is_container,
    is_file,
    is_folder,
    is_image_file,
    is_image_name,
    matching_paths,
    status_of,
    walk_images,
)
from fastgabor.io.items import Source
from fastgabor.io.remote import expand_object, expand_url
from fastgabor.io.urls import ListedUrl, is_url, locate

Listed = Sequence[str | Source]

_LISTS = (".txt", ".lst", ".list")
# The container in a row's name, such as `more.zip/a/1.jpg` or `digits.npy[7]`.
_CONTAINER = re.compile(rf"({'|'.join(map(re.escape, CONTAINERS))})(?=[/\[]|$)", re.IGNORECASE)


def expand(given: str | os.PathLike[str], layout: Layout = PLAIN) -> Listed:
    """The images that one input stands for, as paths and `Source`s. Nothing is decoded.

    A missing image is listed, and fails when its turn comes. Any other input that is missing,
    damaged or without images is an error at once.
    """
    name = given if isinstance(given, ListedUrl) else str(os.fspath(given))
    if name == "-":
        return _read_list(sys.stdin.buffer, "standard input", layout)
    if is_url(name):
        return _list_file(name, layout) if is_list(name) and locate(name).key else expand_url(name)
    if (status := status_of(name)) and stat.S_ISDIR(status.st_mode):
        return _not_empty(list(walk_images(name)), f"{name}: the folder holds no images")
    if not status and not os.path.lexists(name):
        return _not_on_disk(name, layout)
    if name.lower().endswith(_LISTS):
        return _list_file(name, layout)
    if is_container(name):
        return _not_empty(_members(name, layout), f"{name}: holds no images")
    return [name]


def is_list(given: str | os.PathLike[str]) -> bool:
    """Whether an input is a list of paths."""
    name = os.fspath(given)
    return name == "-" or name.startswith("@") or name.lower().endswith(_LISTS)


def _read_list(file: IO[bytes], name: str, layout: Layout) -> Listed:
    """Archives and stacks are expanded. Folders are not, since `find` lists their files too."""
    items: list[str | Source] = []
    text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")
    try:
        for line in filter(str.strip, text):
            if "\0" in (path := line.removesuffix("\n")):
                raise ImageError(f"{name}: must be UTF-8 text with one path a line, but has NULs")
            if path != path.strip() and not os.path.lexists(path):
                path = path.strip()
            if is_url(path):
                items += expand_object(path)
            else:
                items += expand(path, layout) if _CONTAINER.search(path) else [path]
    finally:
        text.detach()  # Otherwise the wrapper would close standard input.
    return _not_empty(items, f"{name}: lists no images")


def _not_on_disk(name: str, layout: Layout) -> Listed:
    if name.startswith("@"):
        return _list_file(name[1:], layout)
    for found in _CONTAINER.finditer(name):
        if is_file(path := Path(container := name[: found.end()])):
            members = _members_by_name(container, layout, path.absolute(), path.stat().st_mtime_ns)
            if name in members:
                return [members[name]]
    if os.path.lexists(file := file_and_page(name)[0]):
        return [name]
    if glob.has_magic(name) and (matches := _matches(name, layout)):
        return matches
    if "*" in name or "?" in name:
        raise MissingImageError(f"{name}: the pattern matches no images")
    if not is_image_name(Path(file).name):
        raise MissingImageError(f"{name}: no such file or folder")
    return [name]


def _matches(pattern: str, layout: Layout) -> Listed:
    items: list[str | Source] = []
    walked: tuple[str, ...] = ()
    paths = {*matching_paths("*" if pattern == "**" else pattern)}
    for path in sorted(paths, key=lambda path: path.replace(os.sep, "\0")):
        if path.startswith(walked):  # "**" matches a folder and also all that is in it.
            continue
        if is_image_file(path):
            items.append(path)
        elif is_folder(path):
            items += walk_images(path)
            walked = (path.rstrip(os.sep) + os.sep,)
        elif is_container(path):
            items += _members(path, layout)
        else:
            check_link(path)
    return items


def _list_file(name: str, layout: Layout) -> Listed:
    with io.BytesIO(stores.read(name)) if is_url(name) else Path(name).open("rb") as file:
        return _read_list(file, name, layout)


def _members(name: str, layout: Layout) -> Sequence[Source]:
    if name.lower().endswith(".npy"):
        return list_stack(name, layout)
    return list_tar(name) if name.lower().endswith(TARS) else list_zip(name)


@functools.lru_cache(4)
def _members_by_name(name: str, layout: Layout, *version: object) -> dict[str, Source]:
    return {member.name: member for member in _members(name, layout)}


def _not_empty(items: Listed, complaint: str) -> Listed:
    if not items:
        raise ImageError(complaint)
    return items
