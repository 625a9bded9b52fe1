"""The two kinds of output. Chunks are written in any order; nothing opens until it is sealed."""

import abc
import contextlib
import dataclasses
import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from fastgabor.batch.extras import require
from fastgabor.batch.plan import FORMAT, NAMES_AT_ONCE
from fastgabor.features.streaming import Failure

Record = dict[str, Any]

_SAMPLES, _SAMPLE_BYTES = 64, 4096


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


class NpyDraft(Draft):
    """One .npy file, whose header is zeros until the end, and a JSON file beside it."""

    def create(self) -> None:
        self.path.touch()

    def write(self, number: int, rows: np.ndarray) -> None:
        offset = len(self._header()) + 4 * number * self.chunk_rows * self.shape[1]
        with _durably(self.path, "r+b") as file:
            file.seek(offset)
            file.write(np.asarray(rows, "<f4").data)

    def seal(self, record: Record, names: Iterable[list[str]], failures: list[Failure]) -> None:
        with _durably(self.path, "r+b") as file:
            file.write(self._header())
        listed = [failure._asdict() for failure in failures]
        head = record | {"sample_sha256": _sample(self.path), "failures": listed}
        with _durably(_beside(self.path), "wb") as file:
            file.write(json.dumps(head, indent=1).removesuffix("\n}").encode() + b',\n "names": [')
            for index, some in enumerate(names):
                lines = json.dumps(some, indent=2)[1:-2]
                file.write((f",{lines}" if index else lines).encode())
            file.write(b"\n ]\n}\n")

    def move_to(self, output: Path) -> None:
        _beside(self.path).replace(_beside(output))
        super().move_to(output)

    @staticmethod
    def record_of(output: Path) -> Record | None:
        record = _our_record(read_json(_beside(output)))
        if record and output.is_file() and record.get("sample_sha256") == _sample(output):
            return record
        return None

    @staticmethod
    def obstacle(output: Path) -> Path | None:
        if os.path.lexists(output):
            return output
        beside = _beside(output)
        return beside if os.path.lexists(beside) and not _our_record(read_json(beside)) else None

    def _header(self) -> bytes:
        layout = {"descr": "<f4", "fortran_order": False, "shape": self.shape}
        np.lib.format.write_array_header_1_0(header := io.BytesIO(), layout)
        return header.getvalue()


class ZarrDraft(Draft):
    """A Zarr 3 group. Its chunks of features are not compressed, so each is just its rows."""

    def create(self) -> None:
        (self.path / "features").mkdir(parents=True, exist_ok=True)

    def write(self, number: int, rows: np.ndarray) -> None:
        (chunk := self.path / "features" / f"c.{number}.0").touch()
        with _durably(chunk, "r+b") as file:
            file.write(np.asarray(rows, "<f4").data)
            file.truncate(4 * self.chunk_rows * self.shape[1])  # The last is padded.

    def seal(self, record: Record, names: Iterable[list[str]], failures: list[Failure]) -> None:
        for path in self._all_but_rows():
            path.unlink()
        group = self.library().create_group(self.path, zarr_format=3, attributes=record)
        group.create_array(
            "features",
            shape=self.shape,
            chunks=(self.chunk_rows, self.shape[1]),
            dtype="<f4",
            fill_value=np.nan,
            compressors=None,
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=("image", "feature"),
        )
        layout = {"shape": self.shape[:1], "chunks": (NAMES_AT_ONCE,), "dimension_names": ["image"]}
        column = group.create_array("names", dtype=str, **layout)
        for index, some in enumerate(names):
            column[index * NAMES_AT_ONCE : (index + 1) * NAMES_AT_ONCE] = _text(some)
        column = group.create_array("errors", dtype=str, **layout)
        if failures:
            rows, _, causes = zip(*failures, strict=True)
            column.oindex[np.array(rows)] = _text(causes)
        for path in self._all_but_rows():
            with _durably(path, "r+b"):
                pass

    @staticmethod
    def record_of(output: Path) -> Record | None:
        record = _our_record((read_json(output / "zarr.json") or {}).get("attributes"))
        if record is None:
            return None
        errors = ZarrDraft.library().open_array(output / "errors", mode="r")[:]
        failed = np.flatnonzero(errors != "").tolist()
        return record | {"failures": [{"row": row, "cause": errors[row]} for row in failed]}

    @staticmethod
    def is_replaceable(output: Path) -> bool:
        if not output.is_dir():
            return True
        names = {path.name for path in output.iterdir()}
        return not names or bool(names & {"zarr.json", ".zgroup", ".zarray"})

    @staticmethod
    def library() -> Any:
        return require("zarr", "a .zarr output")

    def _all_but_rows(self) -> list[Path]:
        paths = self.path.rglob("*")
        return [path for path in paths if not path.name.startswith("c.") and path.is_file()]


def draft_type(output: str | os.PathLike[str]) -> type[Draft]:
    """The format that an output's name asks for."""
    if "://" in os.fspath(output):
        raise ValueError(f"{output}: the output must be on a file system, not at a URL")
    kinds = {".npy": NpyDraft, ".zarr": ZarrDraft}
    if (suffix := Path(output).suffix.lower()) not in kinds:
        raise ValueError(f"{output}: the output's name must end in .npy or .zarr")
    if suffix == ".zarr":
        ZarrDraft.library()  # Now, and not when the work is done.
    return kinds[suffix]


def read_json(path: Path) -> Record | None:
    """A JSON object; None if the file is missing, cut off, or something else."""
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    return value if isinstance(value, dict) else None


def write_json(path: Path, value: Record) -> None:
    with _durably(path, "wb") as file:
        file.write(json.dumps(value).encode())


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def _durably(path: Path, mode: str) -> Iterator[IO[bytes]]:
    """A file whose writes are on the disk when the block ends. Errors name it."""
    try:
        with path.open(mode) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if hasattr(os, "posix_fadvise"):  # Or else the output pushes all else out of the cache.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def _our_record(record: Record | None) -> Record | None:
    return record if isinstance(record, dict) and record.get("format") == FORMAT else None


def _beside(path: Path) -> Path:
    return path.with_name(path.name + ".json")


def _sample(path: Path) -> str:
    """A digest of a file's size and of pieces spread over it, which ties a record to its array."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for piece in range(_SAMPLES):
            file.seek(max(0, size - _SAMPLE_BYTES) * piece // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def _text(strings: Iterable[str]) -> np.ndarray:
    """Zarr holds only valid Unicode, which a file's name need not be."""
    return np.array([text.encode(errors="backslashreplace").decode() for text in strings], object)
