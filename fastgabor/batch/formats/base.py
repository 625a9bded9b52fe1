"""What every format of output can do, and the record that shows an output to be complete."""

import abc
import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from imagecodecs import deflate_crc32

from fastgabor.extraction.results import Failure
from fastgabor.io.read_ahead import read_ahead
from fastgabor.storage.tables import as_unicode

Record = dict[str, Any]
Place = Path | str  # A string is a URL.

FORMAT, VERSION = "fastgabor-features", 2
READERS = 4  # Threads that read chunks to check them.
_TAIL_BYTES = 16


class Contents(NamedTuple):
    """All that an output holds but its rows."""

    record: Record
    names: list[str]
    failures: list[Failure]
    columns: Callable[[], Sequence[str]]

    def record_with(self, **more: object) -> Record:
        """The record with these further keys, and with the failures."""
        return self.record | more | {"failures": [failure._asdict() for failure in self.failures]}


@dataclasses.dataclass(frozen=True)
class Format(abc.ABC):
    """A table of rows at `path`. It is small, and any process can read and write through it."""

    path: Place
    shape: tuple[int, int]
    chunk_rows: int

    bytes_a_value = 4  # On the disk, at the most.

    @classmethod  # noqa: B027
    def check(cls, output: Place, shape: tuple[int, int]) -> None:
        """Refuse, before the work, an output that could not be written at the end."""

    @abc.abstractmethod
    def create(self) -> None:
        """Make it possible to write. Rows that are there stay."""

    @abc.abstractmethod
    def write(self, number: int, rows: np.ndarray) -> str:
        """Store a chunk durably, and return its version. Writing it twice does no harm."""

    @abc.abstractmethod
    def read(self, number: int) -> bytes:
        """A chunk's rows; fewer bytes or none if they are not all there."""

    @abc.abstractmethod
    def versions(self) -> dict[int, str]:
        """The version of each chunk that has its full length. On a disk, every version is ""."""

    def looks_lost(self, number: int) -> bool:
        """Whether a chunk on a disk ends in zeros, as where a file was cut or a write was lost."""
        return False

    @abc.abstractmethod
    def publish(self, output: Place, contents: Contents) -> None:
        """Turn the rows into the output, replacing any other. An interrupted call can be redone."""

    @staticmethod
    @abc.abstractmethod
    def record_of(output: Place) -> Record | None:
        """The record of a finished output, with its "failures"; None if it is not one of ours."""

    @classmethod
    @abc.abstractmethod
    def damage(cls, output: Place, record: Record, share: tuple[int, int] = (0, 1)) -> str | None:
        """What is wrong with a finished output, if anything. Of its rows, one share is read."""

    @staticmethod
    def files_of(output: Place) -> list[Place]:
        """All that finishing the output would replace."""
        return [output]

    @staticmethod
    def obstacle(output: Place) -> Place | None:
        """An existing file that finishing the output would replace."""
        return output if os.path.lexists(output) else None

    @staticmethod
    def is_replaceable(output: Place) -> bool:
        """Whether `overwrite` may replace it. A folder of other files is never replaced."""
        return not Path(output).is_dir()

    @property
    def numbers(self) -> range:
        return range(-(-self.shape[0] // self.chunk_rows))

    def rows_of(self, number: int) -> range:
        return range(self.shape[0])[number * self.chunk_rows : (number + 1) * self.chunk_rows]

    def length(self, number: int) -> int:
        """The number of bytes in a chunk's rows."""
        return 4 * self.shape[1] * len(self.rows_of(number))

    def _damaged_rows(self, record: Record, share: tuple[int, int]) -> str | None:
        """Format 1 has no checksums, so there only missing rows show."""
        present, numbers = self.versions(), shard_of(self.numbers, share)
        bad = {number for number in self.numbers if number not in present}
        if record["version"] > 1:
            found = read_ahead(lambda number: checksum(self.read(number)), numbers, READERS)
            stored = dict(enumerate(record.get("checksums", ())))
            bad |= {n for n, crc in zip(numbers, found, strict=True) if crc != stored.get(n)}
        if not bad:
            return None
        first = self.rows_of(min(bad))
        more = f", and so are {len(bad) - 1:,} more chunks" if len(bad) > 1 else ""
        return f"rows {first[0]:,} to {first[-1]:,} are missing or changed{more}"


def shard_of(numbers: range, share: tuple[int, int]) -> range:
    """The i-th of n nearly equal parts."""
    index, count = share
    return numbers[len(numbers) * index // count : len(numbers) * (index + 1) // count]


def ends_in_zeros(path: Path, stop: int) -> bool:
    """Whether a file's last few values before the byte `stop` are all zero."""
    with path.open("rb", buffering=0) as file:
        start = file.seek(max(0, stop - _TAIL_BYTES))
        return not any(file.read(stop - start))


def as_bytes(rows: np.ndarray) -> np.ndarray:
    """The rows as they are stored."""
    return np.ascontiguousarray(rows, "<f4").reshape(-1).view(np.uint8)


def checksum(data: Any, before: int = 0) -> int:
    """`zlib.crc32`, which libdeflate computes ten times as fast."""
    return deflate_crc32(data, before)


def text_checksum(names: list[str], causes: Iterable[tuple[int, str]]) -> int:
    """The checksum of every row's name, and of the causes of the skipped rows."""
    crc = checksum(json.dumps([(row, as_unicode(cause)) for row, cause in causes]).encode())
    return checksum(as_unicode("\0".join([*names, ""])).encode(), crc)


def damaged_text(record: Record, names: list[str]) -> str | None:
    causes = [(failure["row"], failure["cause"]) for failure in record["failures"]]
    if record["version"] > 1 and text_checksum(names, causes) != record.get("text_checksum"):
        return "its names or failures are missing or changed"
    return None


def our_record(record: object) -> Record | None:
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        return None
    if not isinstance(record.get("version"), int) or "release" not in record:
        return None
    whole = {"shape", "chunk_size", "settings", "names_sha256", "state"} <= record.keys()
    return record if whole or record["version"] > VERSION else None
