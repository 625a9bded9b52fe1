"""OUTPUT.npy, with its record and names in OUTPUT.npy.json."""

import hashlib
import io
from pathlib import Path

import numpy as np

from fastgabor.batch.formats.base import Contents, Place, Record, damaged_text
from fastgabor.batch.formats.single import SingleFile
from fastgabor.storage.folders import open_durably

_SAMPLES, _SAMPLE_BYTES = 64, 4096


class Npy(SingleFile):
    """The file of rows becomes the output, once it has a header."""

    def publish(self, output: Place, contents: Contents) -> None:
        with open_durably(self.path, in_place=True) as file:
            file.write(self._header())
            file.truncate(len(self._header()) + 4 * self.shape[0] * self.shape[1])
        record = contents.record_with(sample_sha256=_sample(self.path))
        self._put_in_place(self.path, output, record | {"names": contents.names})

    @classmethod
    def damage(cls, output: Place, record: Record, share: tuple[int, int] = (0, 1)) -> str | None:
        rows = cls(Path(output), tuple(record["shape"]), record["chunk_size"])
        damage = rows._damaged_rows(record, share)
        if not damage and record.get("sample_sha256") != _sample(Path(output)):
            return "it is not the file that its record describes"
        return damage or damaged_text(record, record.get("names", []))

    def _header(self) -> bytes:
        layout = {"descr": "<f4", "fortran_order": False, "shape": self.shape}
        np.lib.format.write_array_header_1_0(header := io.BytesIO(), layout)
        return header.getvalue()


def _sample(path: Path) -> str:
    """A digest of a file's size and of pieces spread over it, the header among them."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for piece in range(_SAMPLES):
            file.seek(max(0, size - _SAMPLE_BYTES) * piece // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()
