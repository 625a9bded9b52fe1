"""Named columns as a CSV or Parquet file, which pandas, Polars and spreadsheets open."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import IO, Any

import numpy as np

from fastgabor.io.extras import require
from fastgabor.storage.atomic import PathLike, replacing

Column = np.ndarray | Sequence[object]
Columns = Mapping[str, Column]  # All have the same length.

MAX_CSV_COLUMNS = 16_384  # As many as Excel and LibreOffice have.
ROW_GROUP_BYTES = 64 << 20

# What a spreadsheet would take for a formula. `read_labelled` removes the apostrophe again.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_CELLS_AT_ONCE = 1 << 18


@contextlib.contextmanager
def table_writer(path: PathLike) -> Iterator[Callable[[Columns], None]]:
    """A function that appends rows, all with the same columns. `path` appears when complete."""
    writing = parquet_writer if check_table(path) == ".parquet" else csv_writer
    with replacing(path) as file, writing(file) as append:
        yield append


def check_table(path: PathLike) -> str:
    """The ending of a table's name. Call this before the work, to refuse a bad table early."""
    suffix = PurePath(path).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise ValueError(f"{os.fspath(path)}: a table's name must end in .csv or .parquet")
    if suffix == ".parquet":
        require("pyarrow.parquet", "a .parquet output")
    return suffix


@contextlib.contextmanager
def csv_writer(file: IO[bytes]) -> Iterator[Callable[[Columns], None]]:
    """`table_writer` for an open file, such as `sys.stdout.buffer`. The text is UTF-8."""
    header = True

    def append(columns: Columns) -> None:
        nonlocal header
        file.writelines(text.encode() for text in csv_lines(columns, header))
        header = False

    yield append


def csv_lines(columns: Columns, header: bool) -> Iterator[str]:
    """A table as CSV text, many lines at a time. Every CSV file of ours is formatted here."""
    if header:
        yield ",".join(map(_csv_text, columns)) + "\n"
    step = max(1, _CELLS_AT_ONCE // len(columns))
    for start in range(0, max(map(len, columns.values())), step):
        parts = (_csv_cells(column[start : start + step]) for column in columns.values())
        formats, cells = zip(*parts, strict=True)
        line = ",".join(formats) + "\n"
        yield "".join(line % row for row in zip(*cells, strict=True))


@contextlib.contextmanager
def parquet_writer(file: IO[bytes], gather: bool = True) -> Iterator[Callable[[Columns], None]]:
    """`table_writer` for an open file. Without `gather`, each part is a row group."""
    parquet = require("pyarrow.parquet", "a .parquet output")
    import pyarrow

    writer: Any = None
    waiting: list[pyarrow.Table] = []
    size = 0

    def column_of(values: Column) -> pyarrow.Array:
        if _is_numeric(values):
            return pyarrow.array(values)
        texts = [None if text is None else as_unicode(str(text)) for text in values]
        return pyarrow.array(texts, pyarrow.string())

    def flush() -> None:
        nonlocal writer, size
        table = pyarrow.concat_tables(waiting, promote_options="permissive")
        # Measured values hardly repeat, so dictionaries only cost time.
        writer = writer or parquet.ParquetWriter(
            file, table.schema, use_dictionary=False, store_schema=False, write_page_checksum=True
        )
        writer.write_table(table if table.schema == writer.schema else table.cast(writer.schema))
        waiting.clear()
        size = 0

    def append(columns: Columns) -> None:
        nonlocal size
        waiting.append(pyarrow.table({name: column_of(columns[name]) for name in columns}))
        size += waiting[-1].get_total_buffer_size()
        if not gather or size >= ROW_GROUP_BYTES or len(waiting) * len(columns) >= _CELLS_AT_ONCE:
            flush()

    try:
        yield append
        if not (writer or waiting):
            append({})
        if waiting:
            flush()
    except BaseException:
        with contextlib.suppress(Exception):  # It would otherwise close later, on a closed file.
            writer.close()
        raise
    writer.close()


def as_unicode(text: str) -> str:
    """The text as valid Unicode. A file's name may hold other bytes, which are escaped."""
    return text.encode(errors="backslashreplace").decode()


def _is_numeric(values: Column) -> bool:
    if isinstance(values, np.ndarray):
        return values.dtype.kind in "biuf"
    first_is_number = len(values) > 0 and isinstance(values[0], int | float | np.number)
    return first_is_number and not any(isinstance(value, str) for value in values)


def _csv_cells(values: Column) -> tuple[str, Sequence[object]]:
    """A format for a column's cells, and what it is applied to."""
    if not _is_numeric(values):
        return "%s", [_csv_text("" if text is None else str(text)) for text in values]
    values = np.asarray(values)
    if values.dtype.kind != "f":
        return "%s", values.tolist()
    # Exact, and always with a point: Polars takes a column that starts with 0, 0 for integers.
    form = "%#.9g" if values.itemsize <= 4 else "%r"
    if np.isnan(values).any():
        return "%s", [form % value if value == value else "" for value in values.tolist()]
    return form, values.tolist()


def _csv_text(text: str) -> str:
    if _FORMULA.match(text := as_unicode(text)) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
