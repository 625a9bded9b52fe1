"""OUTPUT.zarr: a group of features, names and errors, with the record as its attributes."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from fastgabor.batch.formats.base import (
    VERSION,
    Contents,
    Format,
    Place,
    Record,
    as_bytes,
    damaged_text,
    ends_in_zeros,
    our_record,
)
from fastgabor.io import stores
from fastgabor.io.extras import require
from fastgabor.io.read_ahead import read_ahead
from fastgabor.storage.folders import Folder, folder_at, open_durably, read_json
from fastgabor.storage.tables import as_unicode

ZARR_JSON = "zarr.json"  # Without this file, Zarr sees no group or array.
_NAME_CHUNK = 1 << 14
_METADATA = {ZARR_JSON, ".zgroup", ".zarray", ".zmetadata"}
_CHUNK = re.compile(r"c\.(\d+)\.0")
_OUR_FILES = re.compile(r"features/(c\.\d+\.0|zarr\.json)|(names|errors)/(c/\d+|zarr\.json)")


class Zarr(Format):
    """A Zarr 3 group. Its chunks of features are not compressed, so each is just its rows."""

    @classmethod
    def check(cls, output: Place, shape: tuple[int, int]) -> None:
        _zarr()

    def create(self) -> None:
        if isinstance(self.path, Path):
            (self.path / "features").mkdir(parents=True, exist_ok=True)

    def write(self, number: int, rows: np.ndarray) -> str:
        name = _chunk(number)
        if isinstance(self.path, str):
            self._folder.write(name, as_bytes(rows).tobytes().ljust(self._chunk_bytes, b"\0"))
            return stat.version if (stat := self._folder.stat(name)) else ""
        (self.path / name).touch()
        with open_durably(self.path / name, in_place=True) as file:
            file.write(as_bytes(rows).data)
            file.truncate(self._chunk_bytes)  # The last is padded.
        return ""

    def read(self, number: int) -> bytes:
        return (self._folder.read(_chunk(number)) or b"")[: self.length(number)]

    def versions(self) -> dict[int, str]:
        return {
            int(chunk[1]): stat.version if isinstance(self.path, str) else ""
            for name, stat in (self._folder / "features").files().items()
            if stat.size == self._chunk_bytes and (chunk := _CHUNK.fullmatch(name))
        }

    def looks_lost(self, number: int) -> bool:
        path = self.path
        return isinstance(path, Path) and ends_in_zeros(path / _chunk(number), self.length(number))

    def publish(self, output: Place, contents: Contents) -> None:
        files = self._all_but_rows(contents)
        if isinstance(self.path, Path):
            _write_in_order(self._folder, files)
            if os.path.lexists(output):
                folder_at(self.path.parent).delete_children(["replaced"])
                Path(output).rename(self.path.with_name("replaced"))
            self.path.rename(output)
        else:
            if self.path != output:
                self._copy_over(str(output))
            _write_in_order(folder_at(output), files)

    @staticmethod
    def record_of(output: Place) -> Record | None:
        record = our_record((read_json(folder_at(output), ZARR_JSON) or {}).get("attributes"))
        if record is None or record["version"] > VERSION:
            return record
        causes = _strings(folder_at(output), "errors")
        failures = [{"row": row, "cause": cause} for row, cause in enumerate(causes) if cause]
        return record | {"failures": failures}

    @classmethod
    def damage(cls, output: Place, record: Record, share: tuple[int, int] = (0, 1)) -> str | None:
        folder = folder_at(output)
        for name, shape in ("features", record["shape"]), ("errors", record["shape"][:1]):
            if (read_json(folder, f"{name}/{ZARR_JSON}") or {}).get("shape") != shape:
                return f"the metadata of its {name} is missing or changed"
        rows = cls(output, tuple(record["shape"]), record["chunk_size"])
        return rows._damaged_rows(record, share) or damaged_text(record, _strings(folder, "names"))

    @staticmethod
    def obstacle(output: Place) -> Place | None:
        if isinstance(output, str):
            return output if stores.listing(output) else None
        return Format.obstacle(output)

    @staticmethod
    def is_replaceable(output: Place) -> bool:
        if isinstance(output, Path) and not output.is_dir():
            return True
        folder = folder_at(output)
        if isinstance(output, Path):
            return not (names := folder.children()) or bool(names & _METADATA)
        files = folder.files().keys()
        return bool(files & _METADATA) or all(map(_OUR_FILES.fullmatch, files))

    @property
    def _folder(self) -> Folder:
        return folder_at(self.path)

    @property
    def _chunk_bytes(self) -> int:
        return 4 * self.chunk_rows * self.shape[1]

    def _all_but_rows(self, contents: Contents) -> dict[str, bytes]:
        """The files as Zarr writes them, so that they can be stored in an order of our own."""
        files: dict[str, Any] = {}
        group = _zarr().create_group(files, zarr_format=3, attributes=contents.record)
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
        layout = {
            "shape": self.shape[:1],
            "chunks": (_NAME_CHUNK,),
            "dimension_names": ["image"],
        }
        group.create_array("names", dtype=str, **layout)[:] = _text(contents.names)
        causes = {row: cause for row, _, cause in contents.failures}
        errors = _text(causes.get(row, "") for row in range(self.shape[0]))
        group.create_array("errors", dtype=str, **layout)[:] = errors
        return {name: buffer.to_bytes() for name, buffer in files.items()}

    def _copy_over(self, output: str) -> None:
        """Replace an output's rows in an object store. Zarr cannot open it meanwhile."""
        folder = folder_at(output)
        old = folder.files()
        metadata = {name for name in old if name.rpartition("/")[2] in _METADATA}
        # The root's metadata goes last, because it shows that the rest may be replaced.
        folder.delete(metadata - _METADATA)
        folder.delete(old.keys() - metadata)
        folder.delete(metadata & _METADATA)

        def copy(number: int) -> None:
            stores.copy(f"{self.path}/{_chunk(number)}", f"{output}/{_chunk(number)}")

        list(read_ahead(copy, self.numbers, folder.threads))


def _write_in_order(folder: Folder, files: dict[str, bytes]) -> None:
    """Write data, then the arrays' metadata, then the group's, so that what opens is complete."""
    arrays = [name for name in files if name.endswith(f"/{ZARR_JSON}")]
    for names in (list(files.keys() - {*arrays, ZARR_JSON}), arrays, [ZARR_JSON]):
        list(read_ahead(lambda name: folder.write(name, files[name]), names, folder.threads))


def _strings(group: Folder, name: str) -> list[str]:
    """An array of text. If it is damaged, the list is empty."""
    folder, zarr = group / name, _zarr()
    keys = list(folder.files())
    contents = zip(keys, read_ahead(folder.read, keys, folder.threads), strict=True)
    buffer = require("zarr.buffer.cpu", "a .zarr output").Buffer
    files = {key: buffer.from_bytes(data or b"") for key, data in contents}
    try:
        return zarr.open_array(files, mode="r")[:].tolist()
    except (ValueError, KeyError, TypeError, RuntimeError, FileNotFoundError):
        return []


def _zarr() -> ModuleType:
    return require("zarr", "a .zarr output")


def _chunk(number: int) -> str:
    return f"features/c.{number}.0"


def _text(strings: Iterable[str]) -> np.ndarray:
    return np.array(list(map(as_unicode, strings)), object)
