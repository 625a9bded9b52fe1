"""What every format of output can do, and how an output says that it is ours."""

import abc
import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fastgabor.batch.disk import Record
from fastgabor.features.streaming import Failure

FORMAT, VERSION = "fastgabor-features", 1
NAMES_AT_ONCE = 1 << 14


@dataclasses.dataclass(frozen=True)
class Draft(abc.ABC):
    """An unfinished output at `path`. It is small, and any process can write through it."""

    path: Path
    shape: tuple[int, int]
    chunk_rows: int

    @abc.abstractmethod
    def create(self) -> None:
        """Start with no rows."""

    @abc.abstractmethod
    def write(self, number: int, rows: np.ndarray) -> None:
        """Put a chunk on the disk. Writing it twice, even at once, does no harm."""

    @abc.abstractmethod
    def seal(self, record: Record, names: Iterable[list[str]], failures: list[Failure]) -> None:
        """Add all but the rows, making it a whole output. An interrupted call can be repeated."""

    def move_to(self, output: Path) -> None:
        """Take the output's name, which is free, in one step."""
        self.path.rename(output)

    @staticmethod
    @abc.abstractmethod
    def record_of(output: Path) -> Record | None:
        """The record of a finished output, with its "failures"; None if it is not one of ours."""

    @staticmethod
    def obstacle(output: Path) -> Path | None:
        """An existing file that finishing the output would replace."""
        return output if os.path.lexists(output) else None

    @staticmethod
    def is_replaceable(output: Path) -> bool:
        """Whether "overwrite" can have meant this. It never means a folder of other things."""
        return not output.is_dir()


def our_record(record: Record | None) -> Record | None:
    return record if isinstance(record, dict) and record.get("format") == FORMAT else None
