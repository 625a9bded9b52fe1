"""The two kinds of output. Chunks are written in any order; nothing opens until it is sealed."""

import os
from pathlib import Path

from fastgabor.batch.formats.base import Draft
from fastgabor.batch.formats.npy import NpyDraft
from fastgabor.batch.formats.zarr import ZarrDraft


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
