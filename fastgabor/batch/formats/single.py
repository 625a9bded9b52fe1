"""Outputs that are one file, with their record in OUTPUT.json. Their rows gather in one file."""

import json
import os
from pathlib import Path

import numpy as np

from fastgabor.batch.formats.base import (
    VERSION,
    Format,
    Place,
    Record,
    as_bytes,
    ends_in_zeros,
    our_record,
)
from fastgabor.storage.folders import LocalFolder, open_durably, read_json


class SingleFile(Format):
    path: Path

    def create(self) -> None:
        self.path.touch()

    def write(self, number: int, rows: np.ndarray) -> str:
        with open_durably(self.path, in_place=True) as file:
            file.seek(self._offset(number))
            file.write(as_bytes(rows).data)
        return ""

    def read(self, number: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self._offset(number))
            return file.read(self.length(number))

    def versions(self) -> dict[int, str]:
        size = self.path.stat().st_size if self.path.exists() else 0
        start, row_bytes = self._offset(0), 4 * self.shape[1]
        return {n: "" for n in self.numbers if start + row_bytes * self.rows_of(n).stop <= size}

    def looks_lost(self, number: int) -> bool:
        return ends_in_zeros(self.path, self._offset(number) + self.length(number))

    @staticmethod
    def record_of(output: Place) -> Record | None:
        record = _read_record(Path(output))
        whole = record and ("failures" in record or record["version"] > VERSION)
        return record if whole and Path(output).is_file() else None

    @staticmethod
    def files_of(output: Place) -> list[Place]:
        return [output, _record_path(Path(output))]

    @staticmethod
    def obstacle(output: Place) -> Place | None:
        if os.path.lexists(output):
            return output
        record = _record_path(Path(output))
        return record if os.path.lexists(record) and not _read_record(Path(output)) else None

    def _header(self) -> bytes:
        """What comes before the rows. Its place holds zeros until the end."""
        return b""

    def _offset(self, number: int) -> int:
        return len(self._header()) + 4 * number * self.chunk_rows * self.shape[1]

    def _put_in_place(self, file: Path, output: Place, record: Record) -> None:
        """Write the record, and give it and the file their final names."""
        with open_durably(_record_path(self.path)) as text:
            text.write(json.dumps(record, indent=1).encode() + b"\n")
        if os.path.lexists(output):  # The old output must not be left beside the new record.
            Path(output).replace(self.path.with_name("replaced"))
        _record_path(self.path).replace(_record_path(Path(output)))
        file.replace(output)


def _record_path(path: Path) -> Path:
    return path.with_name(path.name + ".json")


def _read_record(output: Path) -> Record | None:
    return our_record(read_json(LocalFolder(output.parent), _record_path(output).name))
