"""Labelled sets: one subfolder for each class, or a table of paths and labels."""

import csv
import errno
import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from fastgabor.images.folders import is_hidden, is_image_name, walk_images

_EXPECTED = "a folder with one subfolder for each class, or a CSV file of paths and labels"
_DELIMITERS = ",;\t|"
_LABEL_HEADING = re.compile(r"(label|class|classe|category|target)(s|name)?")
_PATH_HEADINGS = (re.compile(r"(file|image)?paths?"), re.compile(r"(file|image)(s|name)?"))
# A spreadsheet takes these for formulas, so writers put an apostrophe in front.
_GUARDED = re.compile(r"^'(?='*[=+\-@])")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(VALUE|REF|DIV/0|NUM|NULL)!)")
_SPLIT = re.compile(r"(.*[_ -])?(train(ing)?|test(ing)?|val(id(ation)?)?)([_ -]?(set|data))?", re.I)

Row = tuple[int, list[str]]  # The line's number, and its cells.


def read_labelled(path: str | os.PathLike[str]) -> tuple[list[str], list[str]]:
    """The paths of a labelled set's images, and their labels. No image is opened.

    `path` is a folder with one subfolder for each class, searched to any depth, or a UTF-8 CSV
    file. That has two columns, or more under a header that names `path` and `label`. Its paths are
    relative to its own folder.
    """
    source = Path(path)
    if not source.exists():
        raise FileNotFoundError(errno.ENOENT, f"not found; expected {_EXPECTED}", os.fspath(path))
    try:
        pairs = list(_from_folder(source) if source.is_dir() else _from_table(source))
        if not pairs:
            raise ValueError(f"it names no images; expected {_EXPECTED}")
    except UnicodeDecodeError:
        raise ValueError(f"{path}: not UTF-8 text; expected {_EXPECTED}, saved as UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
    return [image for image, _ in pairs], [unicodedata.normalize("NFC", c) for _, c in pairs]


def _from_folder(folder: Path) -> Iterator[tuple[str, str]]:
    entries = sorted(entry for entry in folder.iterdir() if not is_hidden(entry.name))
    classes = [entry for entry in entries if entry.is_dir()]
    for entry in entries:
        if is_image_name(entry.name) and not entry.is_dir():
            raise ValueError(f"{entry.name} is in no class's subfolder; expected {_EXPECTED}")
    if len(splits := [entry for entry in classes if _SPLIT.fullmatch(entry.name)]) > 1:
        names = " and ".join(entry.name for entry in splits)
        raise ValueError(f"{names} look like splits, not classes; give one of them, or rename them")
    check_spelling(("the folders", entry.name) for entry in classes)
    for entry in classes:
        images = list(walk_images(str(entry), (os.path.realpath(folder),)))
        if not images and not all(is_hidden(inner.name) for inner in entry.iterdir()):
            raise ValueError(f"{entry.name} holds files, but no images; convert them or move it")
        yield from ((image, entry.name) for image in images)


def _from_table(table: Path) -> Iterator[tuple[str, str]]:
    rows = _rows(table.read_text("utf-8-sig"))
    rows, path_column, label_column = _columns(rows, table.parent)
    seen: dict[str, tuple[int, str]] = {}
    for line, cells in rows:
        name, label = (cells[at] if at < len(cells) else "" for at in (path_column, label_column))
        if not name or not label or _SPREADSHEET_ERROR.fullmatch(label):
            raise ValueError(f"line {line} has no {'label' if name else 'path'}")
        if "\n" in label:
            raise ValueError(f"the label of {name} runs on to line {line}; is a quote missing?")
        if not _names_a_file(name, table.parent):
            raise ValueError(f"line {line}: {name!r} is not an image file")
        image = _locate(name, table.parent)
        first, known = seen.setdefault(os.path.abspath(image), (line, label))  # noqa: PTH100
        if known != label:
            raise ValueError(f"{name} is {known!r} in line {first}, but {label!r} in line {line}")
        if first == line:  # A repeated image could land in both a training and a test set.
            yield image, label
    check_spelling((f"line {line}", label) for line, label in seen.values())


def check_spelling(labels: Iterable[tuple[str, str]], known: Iterable[str] = ()) -> None:
    """Refuse labels such as Cat and cat, or 1 and 1.0: a slip would silently split a class.

    Each comes with the place where it stands. Those that a model already knows are in order.
    """
    known = set(known)
    first = {_spoken(label): ("the model", label) for label in known}
    for place, typed in labels:
        label = unicodedata.normalize("NFC", typed)
        other_place, other = first.setdefault(_spoken(label), (place, label))
        if other != label and label not in known:
            raise ValueError(
                f"{other!r} in {other_place} and {label!r} in {place} may be one class; "
                "spell them alike, or further apart"
            )


def _spoken(label: str) -> str:
    if len(label) < 2:  # A and a are two classes of handwriting.
        return label
    return re.sub(r"(?<=\w)\.0*$", "", unicodedata.normalize("NFKC", label).casefold())


def _rows(text: str) -> list[Row]:
    """The rows that are not empty, split at the delimiter that most of them use."""

    def split(delimiter: str, text: str) -> list[Row]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [_GUARDED.sub("", c.strip()) for c in row]) for row in reader]
        return [row for row in rows if any(row[1])]

    def fitness(delimiter: str) -> tuple[int, int]:
        rows = [cells for _, cells in split(delimiter, text[:20_000]) if len(cells) > 1]
        return sum(map(_is_header, rows)) + sum(any(map(_is_image, row)) for row in rows), len(rows)

    return split(max(_DELIMITERS, key=fitness), text)


def _columns(rows: list[Row], folder: Path) -> tuple[list[Row], int, int]:
    """The rows of data, and the columns of their paths and labels."""
    for start, (_, row) in enumerate(rows):  # noqa: B007
        if paths := [at for at, cell in enumerate(row) if _names_a_file(cell, folder)]:
            break
    else:
        raise ValueError(f"no cell names an image file; expected {_EXPECTED}")
    for at in reversed(range(start)):
        if _is_header(header := rows[at][1]):
            labels = _headed(_LABEL_HEADING, header)
            if len(labels) > 1:
                names = " and ".join(repr(header[column]) for column in labels)
                raise ValueError(f"{names} could each be the labels; rename all but one")
            data = [row for row in rows[at + 1 :] if row[1] != header]
            for line, cells in data:
                if any(cells[len(header) :]):
                    raise ValueError(f"line {line} has more cells than the header; add quotes")
            return data, _path_column(paths, header, labels[0]), labels[0]
    used = {at for _, cells in rows[start:] for at, cell in enumerate(cells) if cell}
    if len(used) != 2:
        raise ValueError(
            f"it has {len(used)} column{'s' * (len(used) > 1)}; "
            "expected two, or a header that names 'path' and 'label'"
        )
    column = (used - {paths[0]}).pop()
    below = {cell for _, cells in rows[start:] for cell in cells[column : column + 1]}
    # A row above the first image that has one of the labels is data, not a title.
    above = (at for at in range(start) if below.intersection(rows[at][1][column : column + 1]))
    return rows[next(above, start) :], paths[0], column


def _path_column(candidates: list[int], header: list[str], labels: int) -> int:
    """Of the columns that name files, the only one, or else the one with the right heading."""
    candidates = [at for at in candidates if at != labels]
    headed = (set(_headed(heading, header)) & set(candidates) for heading in _PATH_HEADINGS)
    for columns in (set(candidates), *headed):
        if len(columns) == 1:
            return columns.pop()
    raise ValueError("it is unclear which column holds the images; head it 'path'")


def _is_header(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1 and bool(_headed(_LABEL_HEADING, cells))


def _headed(heading: re.Pattern[str], cells: list[str]) -> list[int]:
    words = (re.sub(r"[\W_]", "", cell.lower()) for cell in cells)
    return [at for at, word in enumerate(words) if heading.fullmatch(word)]


def _names_a_file(cell: str, folder: Path) -> bool:
    # Unlike a Path, this does not mind a remark that is too long to be a name.
    return _is_image(cell) or os.path.isfile(_locate(cell, folder))  # noqa: PTH113


def _is_image(cell: str) -> bool:
    return is_image_name(re.split(r"[/\\]", re.sub(r"\[\d+\]$", "", cell))[-1])  # Or a page.


def _locate(name: str, folder: Path) -> str:
    if "\\" in name and not (folder / name).exists():  # Written on Windows.
        name = name.replace("\\", "/")
    return str(folder / name)
