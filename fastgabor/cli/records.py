"""Results as a table on screen, as CSV or as JSON Lines, written as they come."""

import json
from collections.abc import Iterable, Mapping
from typing import IO

from fastgabor.io.words import printable
from fastgabor.storage.tables import Columns, csv_lines

_WIDEST = 72  # One very long name should not push every row apart.


def write_records(
    file: IO[str], form: str, parts: Iterable[Columns], possible: Mapping[str, Iterable[object]]
) -> None:
    """Write each part as it comes. On screen, a column has room for all its `possible` values."""
    widths = {name: max(map(len, map(str, own)), default=0) for name, own in possible.items()}
    cell = _on_screen if form == "table" else _rounded
    for number, part in enumerate(parts):
        columns = {name: list(map(cell, values)) for name, values in part.items()}
        rows = list(zip(*columns.values(), strict=True))
        if form == "csv":
            file.writelines(csv_lines(columns, header=not number))
        elif form == "jsonl":
            file.writelines(f"{json.dumps(dict(zip(columns, row, strict=True)))}\n" for row in rows)
        else:
            sizes = [max(min(widths.get(name, 0), _WIDEST), len(name)) for name in columns]
            for row in rows if number else [tuple(columns), *rows]:
                print("  ".join(map(str.ljust, map(str, row), sizes)).rstrip(), file=file)
        file.flush()


def _rounded(value: object) -> object:
    return round(value, 6) if isinstance(value, float) else value


def _on_screen(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else printable(str(value))
