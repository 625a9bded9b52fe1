"""Tables of paths and labels, as people and spreadsheets save them."""

import collections
import csv
import functools
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fastgabor.io.folders import is_file, is_folder, is_hidden, is_image_name, without_page
from fastgabor.io.words import counted

_DELIMITERS = ",;\t|"
_LABEL_HEADING = re.compile(r"(label|class|classe|category|target)(s|name)?")
_PATH_HEADINGS = (re.compile(r"(file|image)?paths?"), re.compile(r"(file|image)(s|name)?"))
_ID_HEADING = re.compile(r"(file|image|img)?(paths?|s|name|id)?")
_OTHER_HEADINGS = (re.compile(r"split"), re.compile(r"group(id)?"))
# A spreadsheet takes these for formulas, so writers put an apostrophe in front.
_GUARDED = re.compile(r"^'(?='*[=+\-@])")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(VALUE|REF|DIV/0|NUM|NULL)!)")
_SAMPLE = 200  # Rows that are looked at to find where the images are.

Row = tuple[int, list[str]]  # The line's number, and its cells.


class Entry(NamedTuple):
    """A table's row. `split` and `group` are None if it has no such column."""

    line: int
    image: str
    label: str
    split: str | None
    group: str | None


def read_table(table: Path) -> Iterator[Entry]:
    """Each row of data, with its image's path as this process finds it."""
    rows = _rows(table.read_text("utf-8-sig"))
    folder = _base_folder(rows, table.parent)
    if not any(_names_a_file(cell, folder) for _, cells in rows[:_SAMPLE] for cell in cells):
        rows = _with_endings(rows, folder)
    rows, columns = _columns(rows, folder)
    for line, cells in rows:
        name, label, split, group = (None if at is None else _cell(cells, at) for at in columns)
        if not name or not label:
            raise ValueError(f"line {line} has no {'label' if name else 'path'}")
        if "\n" in label:
            raise ValueError(f"the label of {name} runs on to line {line}; is a quote missing?")
        if not _names_a_file(name, folder):
            raise ValueError(f"line {line}: {name!r} is not an image file")
        yield Entry(line, _locate(name, folder), label, split, group)


def _cell(cells: list[str], column: int) -> str:
    text = cells[column] if column < len(cells) else ""
    return "" if _SPREADSHEET_ERROR.fullmatch(text) else text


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


def _base_folder(rows: list[Row], own: Path) -> Path:
    """The table's own folder, or the working one if only there its paths lead to anything.

    `predict` writes paths as they were typed, wherever its table goes.
    """
    names = [cell for _, cells in rows[:_SAMPLE] for cell in cells if _is_image(cell)]

    def first_in(folder: Path) -> str | None:
        paths = (_locate(name, folder) for name in names if not Path(name).is_absolute())
        return next(filter(_is_there, paths), None)

    beside, here = first_in(own), first_in(Path())
    predicted = bool(rows) and rows[0][1][:3] == ["path", "label", "score"]
    if predicted and beside and here and os.path.realpath(beside) != os.path.realpath(here):
        raise ValueError(f"its first image may be {beside} or {here}; move it to where it was made")
    return Path() if here and not beside else own


def _is_there(path: str) -> bool:
    """Whether it is a file, or leads into one such as an archive."""
    whole = Path(without_page(path))
    return any(map(is_file, (whole, *whole.parents)))


def _with_endings(rows: list[Row], folder: Path) -> list[Row]:
    """The rows, with a column of ids replaced by the one image that fits each.

    That is `id.png` beside the table or, failing that, in a folder beside it.
    """

    @functools.cache
    def images_in(*places: str) -> dict[str, list[str]]:
        found = collections.defaultdict(list)
        for place in places:
            for name in _listing(folder / place):
                if is_image_name(name):
                    found[name.rpartition(".")[0]].append(f"{place}/{name}".removeprefix("./"))
        return found

    def fitting(cell: str) -> list[str]:
        place, _, stem = cell.replace("\\", "/").rpartition("/")
        return images_in(place or ".").get(stem) or images_in(*below * (not place)).get(stem, [])

    below = [name for name in _listing(folder) if not is_hidden(name) and is_folder(folder / name)]
    fits: dict[int, set[str]] = collections.defaultdict(set)
    for _, cells in rows[:_SAMPLE]:
        for at, cell in enumerate(cells):
            fits[at].update([cell] if cell and fitting(cell) else [])
    header = next((cells for _, cells in rows[:_SAMPLE] if _is_header(cells)), [])
    # Labels such as 0 and 1 may fit images too, but fewer than the ids do.
    labels, ids = _headed(_LABEL_HEADING, header), _headed(_ID_HEADING, header)
    ranks = {at: (at in ids, len(fit)) for at, fit in fits.items() if fit and at not in labels}
    best = [at for at, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise ValueError("it is unclear which column holds the images; head it 'path'")
    for line, cells in rows:
        for at in best:
            if len(names := fitting(_cell(cells, at))) > 1:
                raise ValueError(f"line {line} may mean {' or '.join(names)}; write out which")
            cells[at : at + len(names)] = names
    return rows


def _listing(folder: Path) -> list[str]:
    return sorted(os.listdir(folder)) if is_folder(folder) else []  # noqa: PTH208


def _columns(rows: list[Row], folder: Path) -> tuple[list[Row], list[int | None]]:
    """The rows of data, and the columns of their paths, labels, splits and groups."""
    for start, (_, row) in enumerate(rows):  # noqa: B007
        if paths := [at for at, cell in enumerate(row) if _names_a_file(cell, folder)]:
            break
    else:
        raise ValueError("no cell names an image file; expected a table of paths and labels")
    for at in reversed(range(start)):
        if _is_header(header := rows[at][1]):
            label, *others = (_only(name, header) for name in (_LABEL_HEADING, *_OTHER_HEADINGS))
            data = [row for row in rows[at + 1 :] if row[1] != header]
            for line, cells in data:
                if any(cells[len(header) :]):
                    raise ValueError(f"line {line} has more cells than the header; add quotes")
            return data, [_path_column(paths, header, label), label, *others]
    used = {at for _, cells in rows[start:] for at, cell in enumerate(cells) if cell}
    if len(used) != 2:
        raise ValueError(
            f"it has {counted(len(used), 'column')}; "
            "expected two, or a header that names 'path' and 'label'"
        )
    column = (used - {paths[0]}).pop()
    below = {cell for _, cells in rows[start:] for cell in cells[column : column + 1]}
    # A row above the first image that has one of the labels is data, not a title.
    above = (at for at in range(start) if below.intersection(rows[at][1][column : column + 1]))
    return rows[next(above, start) :], [paths[0], column, None, None]


def _only(heading: re.Pattern[str], header: list[str]) -> int | None:
    if len(columns := _headed(heading, header)) > 1:
        names = " and ".join(repr(header[column]) for column in columns)
        what = "labels" if heading is _LABEL_HEADING else "same thing"
        raise ValueError(f"{names} could each be the {what}; rename all but one")
    return columns[0] if columns else None


def _path_column(candidates: list[int], header: list[str], labels: int | None) -> int:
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
    return _is_image(cell) or is_file(_locate(cell, folder))


def _is_image(cell: str) -> bool:
    name = re.split(r"[/\\]", without_page(cell))[-1]
    return is_image_name(name) or name.lower().endswith(".npy")


def _locate(name: str, folder: Path) -> str:
    if "://" in name:
        return name
    if "\\" in name and not (folder / name).exists():  # Written on Windows.
        name = name.replace("\\", "/")
    return str(folder / name)
