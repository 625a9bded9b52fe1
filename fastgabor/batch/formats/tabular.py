"""OUTPUT.csv and OUTPUT.parquet: a name and named features in each row.

Neither can be written out of order, so they are made from the file of rows at the end.
"""

import abc
import codecs
import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from fastgabor.batch.formats.base import Contents, Place, Record, checksum
from fastgabor.batch.formats.single import SingleFile
from fastgabor.io.extras import require
from fastgabor.storage import tables
from fastgabor.storage.folders import open_durably

Appending = contextlib.AbstractContextManager[Callable[[tables.Columns], None]]

_READ_BYTES = 8 << 20
# A row group is held in memory whole, and so is an entry for each column of every group.
_MAX_GROUP_BYTES, _MAX_COLUMN_CHUNKS = 512 << 20, 500_000
_INSTEAD = "write a .npy or .zarr output, or fewer features with --kind texture or --pca"


class _Table(SingleFile):
    def publish(self, output: Place, contents: Contents) -> None:
        table, columns = self.path.with_suffix(".table"), contents.columns()
        try:
            with open_durably(table) as file, self._writer(file, contents) as append:
                for rows, by_column in self._groups():
                    names = contents.names[rows.start : rows.stop]
                    append({"name": names, **dict(zip(columns, by_column, strict=True))})
                    del by_column  # Its memory can then serve the next group.
        except BaseException:
            table.unlink(missing_ok=True)  # It may be what has filled the disk.
            raise
        record = contents.record_with(file_checksum=_checksum_of(table))
        del record["checksums"], record["text_checksum"]
        self._put_in_place(table, output, record)

    @classmethod
    def damage(cls, output: Place, record: Record, share: tuple[int, int] = (0, 1)) -> str | None:
        if share[0] == 0 and _checksum_of(Path(output)) != record.get("file_checksum"):
            return "it fails its checksum"
        return None

    @abc.abstractmethod
    def _writer(self, file: IO[bytes], contents: Contents) -> Appending: ...

    def _group_rows(self) -> int:
        return max(1, _READ_BYTES // (4 * self.shape[1]))

    def _groups(self) -> Iterator[tuple[range, np.ndarray]]:
        """Runs of rows, each with its values as (columns, rows). An empty table has one run."""
        (count, width), step = self.shape, self._group_rows()
        with self.path.open("rb") as file:
            for start in range(0, max(count, 1), step):
                rows = range(start, min(count, start + step))
                yield rows, _by_column(file, len(rows), width)


class Csv(_Table):
    bytes_a_value = 4 + len("-1.23456789e-10,")

    @classmethod
    def check(cls, output: Place, shape: tuple[int, int]) -> None:
        if shape[1] >= tables.MAX_CSV_COLUMNS:
            raise ValueError(
                f"{output}: {shape[1]:,} features are too many for a CSV, as a spreadsheet has "
                f"{tables.MAX_CSV_COLUMNS:,} columns; {_INSTEAD}"
            )

    def _writer(self, file: IO[bytes], contents: Contents) -> Appending:
        if not all(map(str.isascii, contents.names)):
            file.write(codecs.BOM_UTF8)  # Without it, Excel garbles them.
        return tables.csv_writer(file)


class Parquet(_Table):
    bytes_a_value = 8

    @classmethod
    def check(cls, output: Place, shape: tuple[int, int]) -> None:
        require("pyarrow.parquet", "a .parquet output")
        most = (_MAX_COLUMN_CHUNKS // shape[1]) * (_MAX_GROUP_BYTES // (4 * shape[1]))
        if shape[0] > most:
            raise ValueError(
                f"{output}: a Parquet file of {shape[1]:,} features is of use for up to {most:,} "
                f"images, and there are {shape[0]:,}; {_INSTEAD}"
            )

    def _writer(self, file: IO[bytes], contents: Contents) -> Appending:
        return tables.parquet_writer(file, gather=False)

    def _group_rows(self) -> int:
        count, width = self.shape
        usual = min(1 << 17, tables.ROW_GROUP_BYTES // (4 * width))
        return max(1, usual, -(-count // max(1, _MAX_COLUMN_CHUNKS // width)))


def _by_column(file: IO[bytes], count: int, width: int) -> np.ndarray:
    """The next rows, transposed a few at a time so that they are in memory only once."""
    columns, step = np.empty((width, count), np.float32), max(1, _READ_BYTES // (4 * width))
    for start in range(0, count, step):
        part = columns[:, start : start + step]
        part[:] = np.fromfile(file, "<f4", part.size).reshape(part.shape[::-1]).T
    return columns


def _checksum_of(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while data := file.read(_READ_BYTES):
            crc = checksum(data, crc)
    return crc
