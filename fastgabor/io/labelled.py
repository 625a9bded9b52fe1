"""Labelled sets: one folder for each class, or a table of paths and labels; and their splits."""

import csv
import errno
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fastgabor.io.folders import (
    ARCHIVES,
    check_link,
    is_folder,
    is_hidden,
    is_image_file,
    shared_start,
    walk_images,
)
from fastgabor.io.items import name_of
from fastgabor.io.label_tables import read_table
from fastgabor.io.labels import check_spelling, simplified
from fastgabor.io.paths import expand
from fastgabor.io.urls import is_url, locate

PARTS = ("train", "val", "test")

_EXPECTED = "a folder with one subfolder for each class, or a CSV file of paths and labels"
_PART = re.compile(
    r"(?:.*[_ -])?(?:(train)(?:ing)?|(val)(?:id(?:ation)?)?|(test)(?:ing)?)(?:[_ -]?(?:set|data))?",
    re.IGNORECASE,
)

Found = list[tuple[str, list[str]]]  # Each image, with the folders that lead to it.
Example = tuple[str, str, str | None, str | None]  # An image, its label, its part and its group.


class LabelledSet(NamedTuple):
    """Each image's path and label and, if the set has them, its part (see `PARTS`) and group."""

    items: list[str]
    labels: list[str]
    parts: list[str] | None = None
    groups: list[str] | None = None

    def part(self, name: str) -> "LabelledSet":
        """The images of one part, which may be none."""
        places = [at for at, part in enumerate(self.parts or ()) if part == name]
        columns: list[Any] = [column and [column[at] for at in places] for column in self]
        return LabelledSet(*columns)

    def training(self) -> "LabelledSet":
        """The training part, or everything if the set is not split."""
        if self.parts is not None and "train" not in self.parts:
            raise ValueError(f"none of the images is for training; they are {self.parts[0]!r}")
        return self if self.parts is None else self.part("train")


def read_labelled(
    path: str | os.PathLike[str], split: str | None = None
) -> tuple[list[str], list[str]]:
    """The paths of a labelled set's images, and their labels. No image is decoded.

    Parameters
    ----------
    path
        A folder or archive with one subfolder for each class, searched to any depth. Or a UTF-8
        CSV file: it has two columns in either order, or more under a header that names `path` (or
        `file`, `image`) and `label` (or `class`, `category`, `target`).
    split
        "train", "val" or "test": only that part of a set that has such folders, or a `split`
        column. Without it, a table gives all its rows, and folders of several parts are refused.

    Returns
    -------
    paths, labels : list of str

    Notes
    -----
    A table's paths are relative to its own folder or, if none is found there, to the working
    folder, as those of `predict` are. An id without an ending will do if exactly one image fits
    it, beside the table or in a folder beside it. Semicolons, tabs, a byte order mark, title rows,
    empty rows and Windows paths are understood. Labels are text, so 007 stays 007, and a repeated
    row counts once. A missing label, an image with two labels, and labels that differ only as Cat
    and cat or 1 and 1.0 do are refused. So is a class's folder that holds files but no images.

    Parts may also be named like `training`, `valid` or `seg_test`. A `test` folder without classes
    is left out.

    Examples
    --------
    >>> paths, labels = read_labelled("cifar10/", split="train")  # doctest: +SKIP
    """
    found = read_labelled_set(path, columns=split is not None)
    names = " and ".join(parts := sorted({*(found.parts or ())}))
    if split is not None and split not in parts:
        raise ValueError(f"{path}: has no part {split!r}, but {names or 'is not split'}")
    if split is None and len(parts) > 1:
        raise ValueError(f"{path}: {names} look like splits, not classes; choose one with split=")
    return (found if split is None else found.part(split))[:2]


def read_labelled_set(path: str | os.PathLike[str], columns: bool = True) -> LabelledSet:
    """The whole set. Without `columns`, a table's splits and groups are ignored."""
    source = Path(path)
    if not (remote := is_url(path) and locate(str(path))) and not source.exists():
        raise FileNotFoundError(errno.ENOENT, f"not found; expected {_EXPECTED}", os.fspath(path))
    try:
        if remote:
            examples = list(_from_folders(_in_archive(str(path).rstrip("/"))))
        elif source.is_dir():
            examples = list(_from_folders(list(_in_folder(source))))
        elif source.name.lower().endswith(ARCHIVES):
            examples = list(_from_folders(_in_archive(str(source))))
        else:
            examples = list(_from_table(source, columns))
        if not examples:
            raise ValueError(f"it names no images; expected {_EXPECTED}")
    except UnicodeDecodeError:
        raise ValueError(f"{path}: not UTF-8 text; expected {_EXPECTED}, saved as UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {str(error).removeprefix(f'{source}: ')}") from None
    items, labels, parts, groups = map(list, zip(*examples, strict=True))
    labels = [unicodedata.normalize("NFC", label) for label in labels]
    return LabelledSet(items, labels, parts[0] and parts, None if groups[0] is None else groups)


def part_named(name: str) -> str | None:
    match = _PART.fullmatch(name)
    return match and PARTS[(match.lastindex or 1) - 1]


def _in_folder(root: Path, above: tuple[str, ...] = ()) -> Iterator[tuple[str, list[str]]]:
    entries = sorted(entry for entry in root.iterdir() if not is_hidden(entry.name))
    names = [entry.name for entry in entries if is_folder(entry)]
    split = not above and sum(map(bool, map(part_named, names))) > 1
    for entry in entries:
        if not is_folder(entry):
            check_link(str(entry))
            yield from [(str(entry), [*above])] * is_image_file(str(entry))
        elif split and part_named(entry.name):
            yield from _in_folder(entry, (entry.name,))
        else:
            images = list(walk_images(str(entry), (os.path.realpath(root),)))
            if not (images or split or all(is_hidden(inner.name) for inner in entry.iterdir())):
                raise ValueError(
                    f"{entry.name} holds files, but no images; convert them or move it"
                )
            start = len(str(entry)) - len(entry.name)
            yield from ((path, [*above, *path[start:].split(os.sep)[:-1]]) for path in images)  # noqa: PTH206


def _in_archive(name: str) -> Found:
    """An archive is usually made of one folder, so folders that hold everything are left out."""
    paths = [name_of(member, 0) for member in expand(name)]
    folders = [path[len(name) + 1 :].split("/")[:-1] for path in paths]
    shared = min(shared_start(folders), max(0, min(map(len, folders)) - 1))
    return [(path, way[shared:]) for path, way in zip(paths, folders, strict=True)]


def _from_folders(found: Found) -> Iterator[Example]:
    tops = {folders[0]: part_named(folders[0]) for _, folders in found if folders}
    deep = all(len(folders) > 1 for _, folders in found)
    # Among other names, a single `train` is a class.
    split = sum(map(bool, tops.values())) > 1 or (len(tops) == 1 and deep and all(tops.values()))
    labelled = {folders[0] for _, folders in found if len(folders) > 1}
    classes: dict[str, None] = {}
    for image, folders in found:
        part = tops[folders[0]] if split and folders else None
        if split and folders and part is None:
            names = " and ".join(filter(tops.get, tops))
            raise ValueError(f"{names} look like splits, but {folders[0]} does not; move it")
        if part == "test" and folders[0] not in labelled:
            continue  # A competition's test images, whose labels are secret.
        # Unpacking an archive of `train` often gives `train/train`.
        skipped = split + (split and len(folders) > 2 and folders[0] == folders[1])
        if len(folders) <= skipped:
            name = "/".join([*folders, Path(image).name])
            why = " if it is a split, and not a class" * bool(part)
            raise ValueError(f"{name} is in no class's subfolder{why}; expected {_EXPECTED}")
        classes[folders[skipped]] = None
        yield image, folders[skipped], part, None
    check_spelling(("the folders", name) for name in classes)


def _from_table(table: Path, columns: bool) -> Iterator[Example]:
    seen: dict[str, tuple[int, str, str | None]] = {}
    for line, image, label, split, group in read_table(table):
        split, group = (split, group) if columns else (None, None)
        if (part := None if split is None else part_named(split)) is None and split is not None:
            raise ValueError(f"line {line} has the split {split!r}, not train, val or test")
        first, *known = seen.setdefault(os.path.abspath(image), (line, label, part))  # noqa: PTH100
        for was, now in zip(known, (label, part), strict=True):
            if was != now:
                name = Path(image).name
                raise ValueError(f"{name} is {was!r} in line {first}, but {now!r} in line {line}")
        if first == line:  # A repeated image could land in both a training and a test set.
            yield image, label, part, group and simplified(group)
    check_spelling((f"line {line}", label) for line, label, _ in seen.values())
