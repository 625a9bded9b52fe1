"""The check that no output takes the place of an input, or of another output."""

import json
import os
import stat
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path, PurePosixPath

from fastgabor.io.folders import is_hidden, is_image_file, is_zarr, status_of, without_page
from fastgabor.io.inputs import Inputs
from fastgabor.io.items import Source
from fastgabor.io.urls import SCHEMES, is_url, locate
from fastgabor.storage.folders import folder_at

_KEYS_OF_MAPS = {"names", "spacing", "unit", "origin", "axes", "epsg"}


def refuse_collisions(outputs: Iterable[str | os.PathLike[str]], inputs: Iterable[object]) -> None:
    """Raise ValueError if writing these outputs would destroy an input, or one of themselves.

    `inputs` may hold paths and URLs as the user gave them, `Inputs`, their items, and lists of
    these. Files are compared by identity, so links and other spellings make no difference.
    """
    names = [os.fspath(output) for output in outputs]
    _refuse_overlap(names)
    at_risk = dict(risk for name in names for risk in _at_risk(name))
    for name in _names(inputs) if at_risk else ():
        for identity in _identities(name):
            if identity in at_risk:
                raise ValueError(f"{at_risk[identity]}, {name}; choose another name")


def refuse_foreign_record(output: str | os.PathLike[str]) -> None:
    """Refuse to replace an OUTPUT.json that another program wrote. The user named only OUTPUT."""
    folder, name = os.path.split(f"{output}.json")
    text = (folder_at(folder).read(name) or b"").strip(b"\0")
    try:
        record = json.loads(text)
    except ValueError:  # One of ours may have been cut short.
        starts = b'{\n "names": [', b'{\n "format": "fastgabor-'
        ours = any(start.startswith(text.replace(b"\r", b"")[: len(start)]) for start in starts)
    else:
        record = record if isinstance(record, dict) else {}
        of_maps = isinstance(record.get("names"), list) and record.keys() <= _KEYS_OF_MAPS
        ours = of_maps or record.get("format") == "fastgabor-features"
    if not ours:
        raise FileExistsError(
            f"{output}.json would be replaced, but is not an output of fastgabor; move it away, "
            "or choose another name"
        )


def _refuse_overlap(outputs: list[str]) -> None:
    """Names are compared without case, as Windows and macOS compare them."""
    seen: dict[Hashable, str] = {}
    for output in outputs:
        status = None if is_url(output) else status_of(output)
        for key in {_place(output), status and _identity(output, status)} - {None}:
            if key in seen:
                raise ValueError(f"{output}: is also the output {seen[key]}; choose another name")
            seen[key] = output
    for output in outputs:
        for folder in seen.keys() & _place(output).parents:
            raise ValueError(f"{output}: is inside the output {seen[folder]}; choose another name")


def _at_risk(output: str) -> Iterator[tuple[Hashable, str]]:
    """The identity of everything that must not be an input, each with the complaint if it is."""
    if is_url(output):
        yield _place(output), f"{output}: would replace one of the inputs"
        return
    target = Path(os.path.realpath(output))
    for path in (target, *target.rglob("*")) if target.is_dir() else (target,):
        if status := status_of(path):
            yield _identity(path, status), f"{output}: would replace one of the inputs"
    # Other files may be added to a folder of images, but a Zarr array owns its whole folder.
    is_listed = target.is_file() and is_image_file(str(target))
    for folder in target.parents:
        if (is_listed or is_zarr(folder)) and (status := status_of(folder)):
            yield _identity(folder, status), f"{output}: is part of one of the inputs"
        is_listed = is_listed and not is_hidden(folder.name)


def _names(inputs: Iterable[object]) -> Iterator[str]:
    for given in inputs:
        if isinstance(given, Inputs):
            yield from _names([given.images, given.masks])
        elif isinstance(given, list | tuple):
            yield from _names(given)
        elif isinstance(given, Source):
            yield given.name
        elif isinstance(given, str | os.PathLike):
            yield (name := os.fspath(given))
            if name.startswith("@") or name == "-":  # The list is an input too.
                yield "/dev/stdin" if name == "-" else name[1:]
        elif root := getattr(getattr(given, "store", None), "root", None):  # An open Zarr array.
            yield str(Path(root, getattr(given, "path", "")))
        else:  # A memory map or a Pillow image knows its file.
            file = getattr(given, "filename", None)
            yield from [os.fspath(file)] if isinstance(file, str | os.PathLike) else []


def _identities(name: str) -> list[Hashable]:
    """What an input is read from. For a page, a layer or a member, that is the file around it."""
    if is_url(name):
        return [_place(name), *_place(name).parents]
    if status := status_of(name):
        return [_identity(name, status)]
    for path in (whole := Path(without_page(name)), *whole.parents):
        if status := status_of(path):
            return [_identity(path, status)] if stat.S_ISREG(status.st_mode) else []
    return []


def _identity(path: str | Path, status: os.stat_result) -> Hashable:
    """Some network drives have no inode numbers."""
    return (status.st_dev, status.st_ino) if status.st_ino else _place(str(path))


def _place(name: str) -> PurePosixPath:
    """One spelling for all the names of a place, which need not exist."""
    if is_url(name):
        location = locate(name)
        return PurePosixPath(SCHEMES[location.scheme], location.path)
    path = Path(os.path.realpath(name)).as_posix()
    return PurePosixPath(unicodedata.normalize("NFC", path).casefold())
