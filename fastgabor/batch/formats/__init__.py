"""The kinds of output. Chunks are written in any order; nothing opens until it is published."""

import os
from pathlib import Path, PurePath

from fastgabor.batch.formats.base import Format, Place
from fastgabor.batch.formats.npy import Npy
from fastgabor.batch.formats.tabular import Csv, Parquet
from fastgabor.batch.formats.zarr import Zarr
from fastgabor.io.urls import is_url, locate

_FORMATS: dict[str, type[Format]] = {".npy": Npy, ".zarr": Zarr, ".parquet": Parquet, ".csv": Csv}


def format_of(output: str | os.PathLike[str]) -> type[Format]:
    """The format that an output's name asks for."""
    name = locate(str(output)).key if is_url(output) else output
    kind = _FORMATS.get(PurePath(name).suffix.lower())
    if is_url(output) and kind is not Zarr:
        raise ValueError(f"{output}: an output in an object store must be BUCKET/NAME.zarr")
    if kind is None:
        raise ValueError(f"{output}: the output's name must end in .npy, .zarr, .parquet or .csv")
    return kind


def place_of(output: str | os.PathLike[str]) -> Place:
    return str(output).rstrip("/") if is_url(output) else Path(output)
