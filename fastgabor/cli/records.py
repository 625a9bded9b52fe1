"""Results as a table on screen, as CSV or as JSON Lines, written as they come."""

import json
from collections.abc import Mapping
from typing import IO

from fastgabor.io.words import printable
from fastgabor.storage.tables import Columns, csv_lines


class RecordWriter:
    """Writes the columns that `widths` names, in its order. Only a table uses the widths."""

    def __init__(self, file: IO[str], form: str, widths: Mapping[str, int]) -> None:
        self.file, self.form, self._header = file, form, True
        self.widths = {name: max(width, len(name)) for name, width in widths.items()}

    def write(self, columns: Columns) -> None:
        cell = _on_screen if self.form == "table" else _rounded
        columns = {name: list(map(cell, columns[name])) for name in self.widths}
        rows = list(zip(*columns.values(), strict=True))
        if self.form == "csv":
            self.file.writelines(csv_lines(columns, self._header))
        elif self.form == "jsonl":
            for row in rows:
                print(json.dumps(dict(zip(columns, row, strict=True))), file=self.file)
        else:
            for row in [tuple(columns), *rows] if self._header else rows:
                cells = map(str.ljust, map(str, row), self.widths.values())
                print("  ".join(cells).rstrip(), file=self.file)
        self._header = False
        self.file.flush()


def _rounded(value: object) -> object:
    return round(value, 6) if isinstance(value, float) else value


def _on_screen(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else printable(str(value))
