"""OUTPUT.npy, with its record in OUTPUT.npy.json."""

import hashlib
import io
import json
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fastgabor.batch.disk import Record, durably, read_json
from fastgabor.batch.formats.base import Draft, our_record
from fastgabor.features.streaming import Failure

_SAMPLES, _SAMPLE_BYTES = 64, 4096


class NpyDraft(Draft):
    """One .npy file, whose header is zeros until the end, and a JSON file beside it."""

    def create(self) -> None:
        self.path.touch()

    def write(self, number: int, rows: np.ndarray) -> None:
        offset = len(self._header()) + 4 * number * self.chunk_rows * self.shape[1]
        with durably(self.path, in_place=True) as file:
            file.seek(offset)
            file.write(np.asarray(rows, "<f4").data)

    def seal(self, record: Record, names: Iterable[list[str]], failures: list[Failure]) -> None:
        with durably(self.path, in_place=True) as file:
            file.write(self._header())
        listed = [failure._asdict() for failure in failures]
        head = record | {"sample_sha256": _sample(self.path), "failures": listed}
        with durably(_beside(self.path)) as file:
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
        record = our_record(read_json(_beside(output)))
        if record and output.is_file() and record.get("sample_sha256") == _sample(output):
            return record
        return None

    @staticmethod
    def obstacle(output: Path) -> Path | None:
        if os.path.lexists(output):
            return output
        beside = _beside(output)
        return beside if os.path.lexists(beside) and not our_record(read_json(beside)) else None

    def _header(self) -> bytes:
        layout = {"descr": "<f4", "fortran_order": False, "shape": self.shape}
        np.lib.format.write_array_header_1_0(header := io.BytesIO(), layout)
        return header.getvalue()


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
