"""Named maps as a TIFF, .npy or Zarr array that is filled in parts, and appears when complete."""

import contextlib
import errno
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastgabor.io.extras import require
from fastgabor.io.urls import is_url
from fastgabor.storage.atomic import replacing, replacing_path

ENDINGS = (".tif", ".tiff", ".npy", ".zarr")

_CHUNK_SIDES = {2: (512, 512), 3: (16, 128, 128)}


@contextlib.contextmanager
def new_maps(path: str, shape: tuple[int, ...], names: Sequence[str]) -> Iterator[Any]:
    """A float32 array of (map, *spatial) that takes the place of `path` if the block succeeds."""
    ending = Path(path).suffix.lower()
    if ending == ".zarr":
        with _new_zarr(path, shape, names) as array:
            yield array
        return
    with replacing_path(path) as new:
        if ending == ".npy":
            array = np.lib.format.open_memmap(new, "w+", np.float32, shape)
        else:
            import tifffile

            metadata = {"axes": "CZYX" if len(shape) == 4 else "CYX", "Channel": {"Name": names}}
            options: Any = {"ome": True, "photometric": "minisblack", "metadata": metadata}
            array = tifffile.memmap(new, shape=shape, dtype=np.float32, **options)
        _reserve(new)
        yield array
        array.flush()
    if ending == ".npy":
        with replacing(f"{path}.json", "t", encoding="utf-8") as file:
            json.dump({"names": names}, file, indent=1)


@contextlib.contextmanager
def _new_zarr(path: str, shape: tuple[int, ...], names: Sequence[str]) -> Iterator[Any]:
    if is_url(path):
        raise ValueError(f"{path}: maps go to Zarr only on a disk; write a .tif or .npy there")
    zarr, target = require("zarr", "a .zarr output"), Path(path).resolve()
    work = Path(tempfile.mkdtemp(prefix=".fastgabor-", dir=target.parent))
    try:
        yield zarr.create_array(
            work / "new",
            shape=shape,
            dtype=np.float32,
            chunks=(1, *map(min, _CHUNK_SIDES[len(shape) - 1], shape[1:])),
            compressors=None,  # Compression saves a tenth, and takes several times as long.
            dimension_names=("map", *"zyx"[1 - len(shape) :]),
            attributes={"names": list(names)},
        )
        if target.exists():
            target.rename(work / "old")
        (work / "new").rename(target)
    finally:
        if (work / "old").exists() and not target.exists():  # Stopped between the renames.
            (work / "old").rename(target)
        shutil.rmtree(work)


def _reserve(path: Path) -> None:
    """Claim the space now. If the disk filled up under a memory map, the process would die."""
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            try:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
                    raise
