"""Where commands write. Every command checks its outputs here, before it does any work."""

import errno
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from fastgabor.io import stores
from fastgabor.io.urls import is_url, locate
from fastgabor.storage.atomic import is_special, remove_leftovers, replacing_path
from fastgabor.storage.folders import LocalFolder, read_json

if TYPE_CHECKING:
    from PIL.Image import Image

_SOFTWARE = "fastgabor"
_PART_OF_A_ZARR_ARRAY = re.compile(r"zarr\.json|c|c?[\d.]+|\.z(array|attrs)|\.DS_Store")


def check_outputs(
    outputs: Iterable[str | None],
    inputs: Iterable[object],
    *,
    overwrite: bool,
    new_folders: bool = False,
) -> None:
    """Refuse outputs that cannot be written, or that would replace what they must not.

    Parameters
    ----------
    outputs
        Every file and Zarr array that the command writes. None is ignored.
    inputs
        Everything that it reads: arguments as they were typed, and the `Inputs` that they name.
        No output may replace one of these, or another output, even with `overwrite`.
    overwrite
        Whether an existing file or Zarr array may be replaced. Any other folder never is.
    new_folders
        Whether to make the outputs' missing folders, once all the other checks have passed.
    """
    from fastgabor.storage.collisions import refuse_collisions, refuse_foreign_record

    names = [name for name in outputs if name and not _is_pipe_or_device(name)]
    refuse_collisions(names, inputs)
    for name in {name.removesuffix(".json") for name in names if name.endswith(".json")} & {*names}:
        refuse_foreign_record(name)
    for name in names:
        _check_replaceable(name, overwrite)
    for name in (name for name in names if not is_url(name)):
        if new_folders:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
        if not (folder := Path(name).resolve().parent).is_dir():
            raise FileNotFoundError(errno.ENOENT, "its folder does not exist", name)
        if not os.access(folder, os.W_OK):
            raise PermissionError(errno.EACCES, "its folder cannot be written to", name)


def save_picture(picture: "Image", name: str) -> None:
    """Save a picture in the format of its name's ending. A PNG is marked for `is_our_picture`."""
    from PIL.PngImagePlugin import PngInfo

    (mark := PngInfo()).add_text("Software", _SOFTWARE)
    with replacing_path(name) as path:  # Compressing harder is slow, and saves under 10 %.
        picture.save(path, quality=92, compress_level=3, pnginfo=mark)


def is_our_picture(name: str) -> bool:
    """Whether `save_picture` wrote it. A picture under a default name replaces only such a one."""
    from PIL import Image

    try:
        with Image.open(name, formats=["PNG"]) as picture:
            return picture.info.get("Software") == _SOFTWARE
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _is_pipe_or_device(name: str) -> bool:
    return is_special(name) and not Path(name).is_dir()


def _check_replaceable(name: str, overwrite: bool) -> None:
    if remote := is_url(name):
        is_folder = not locate(name).key
    else:
        remove_leftovers(name)
        is_folder = Path(name).is_dir() and not _is_zarr_output(Path(name))
    if is_folder or name.endswith(("/", os.sep)):
        raise IsADirectoryError(errno.EISDIR, "is a folder, which is never replaced", name)
    if (exists := stores.stat(name) if remote else Path(name).exists()) and not overwrite:
        raise FileExistsError(errno.EEXIST, "exists; --overwrite replaces it", name)
    if remote and not exists:
        stores.check_bucket(name)


def _is_zarr_output(path: Path) -> bool:
    """Whether a folder holds one Zarr array and nothing else, bare or as an OME-Zarr image."""
    folder, name = LocalFolder(path), path.name.lower()
    is_image = name.endswith(".ome.zarr") and folder.children() == {"zarr.json", "0"}
    return name.endswith(".zarr") and _is_zarr_array(folder / "0" if is_image else folder)


def _is_zarr_array(folder: LocalFolder) -> bool:
    names, kind = folder.children(), (read_json(folder, "zarr.json") or {}).get("node_type")
    is_array = kind == "array" or ".zarray" in names
    return is_array and all(map(_PART_OF_A_ZARR_ARRAY.fullmatch, names))
