"""From what a user names (folders, patterns, lists, archives, stacks) to one item an image."""

import glob
import io
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from fastgabor.batch.containers.stacks import list_stack
from fastgabor.batch.containers.tars import list_tar
from fastgabor.batch.containers.zips import list_zip
from fastgabor.images.errors import ImageError, MissingImageError
from fastgabor.images.folders import file_and_page, is_image_name, list_images, walk_images

_LISTS = (".txt", ".lst", ".list")
_CONTAINERS: dict[tuple[str, ...], Callable[[str], Sequence[Any]]] = {
    (".zip",): list_zip,
    (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz"): list_tar,
    (".npy",): list_stack,
}
_CONTAINER_ENDS = tuple(end for ends in _CONTAINERS for end in ends)


def expand(given: str | os.PathLike[str]) -> Sequence[Any]:
    """The images that one input stands for, as paths and `Source`s. Nothing is decoded.

    A missing image is listed, and fails when its turn comes. Any other input that is missing,
    damaged or without images is an error at once.
    """
    name = os.fspath(given)
    if name == "-":
        return _listed(sys.stdin.buffer, "standard input")
    if os.path.isdir(name):  # noqa: PTH112 (a Path costs more than the stat)
        return list_images(name)
    if not os.path.lexists(name):
        return _not_on_disk(name)
    if name.lower().endswith(_LISTS):
        return _list_file(name)
    if list_members := _lister(name):
        return _some(list_members(name), f"{name}: holds no images")
    return [name]


def expand_quickly(given: str | os.PathLike[str]) -> Sequence[Any]:
    """`expand`, for one of very many: what is named like an image is not looked up on disk."""
    name = os.fspath(given)
    plain = is_image_name(name.rpartition(os.sep)[2]) and not glob.has_magic(name)
    return [name] if plain else expand(name)


def is_list(given: str | os.PathLike[str]) -> bool:
    """Whether an input is a list of paths."""
    name = os.fspath(given)
    return name == "-" or name.startswith("@") or name.lower().endswith(_LISTS)


def _not_on_disk(name: str) -> Sequence[Any]:
    if name.startswith("@"):
        return _list_file(name[1:])
    if os.path.lexists(file := file_and_page(name)[0]):
        return [name]
    if glob.has_magic(name) and (matches := _matches(name)):
        return matches
    if "*" in name or "?" in name:
        raise MissingImageError(f"{name}: the pattern matches no images")
    if not is_image_name(Path(file).name):
        raise MissingImageError(f"{name}: no such file or folder")
    return [name]


def _matches(pattern: str) -> list[Any]:
    items: list[Any] = []
    walked: tuple[str, ...] = ()
    paths = glob.glob(pattern, recursive=True)  # noqa: PTH207 (Path.glob takes no absolute pattern)
    for path in sorted(paths, key=lambda path: path.replace(os.sep, "\0")):
        if path.startswith(walked):  # "**" matches a folder and also all that is in it.
            continue
        if is_image_name(path.rpartition(os.sep)[2]):
            items.append(path)
        elif Path(path).is_dir():
            items += walk_images(path)
            walked = (path.rstrip(os.sep) + os.sep,)
        elif list_members := _lister(path):
            items += list_members(path)
    return items


def _list_file(name: str) -> Sequence[Any]:
    with Path(name).open("rb") as file:
        return _listed(file, name)


def _listed(file: BinaryIO, name: str) -> Sequence[Any]:
    """Archives and stacks are opened up. Folders are not, since `find` lists their files too."""
    items: list[Any] = []
    text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")
    try:
        for line in filter(str.strip, text):
            if "\0" in (path := line.rstrip("\n")):
                raise ImageError(f"{name}: must be UTF-8 text with one path a line, but has NULs")
            if path != path.strip() and not os.path.lexists(path):
                path = path.strip()
            items += expand(path) if path.lower().endswith(_CONTAINER_ENDS) else [path]
    finally:
        text.detach()  # Or else it would close standard input.
    return _some(items, f"{name}: lists no images")


def _lister(name: str) -> Callable[[str], Sequence[Any]] | None:
    return next((call for ends, call in _CONTAINERS.items() if name.lower().endswith(ends)), None)


def _some(items: Sequence[Any], complaint: str) -> Sequence[Any]:
    if not items:
        raise ImageError(complaint)
    return items
