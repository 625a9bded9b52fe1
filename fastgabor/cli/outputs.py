"""Where commands write, checked before any work is done."""

import errno
import os
from pathlib import Path

from fastgabor.io import stores
from fastgabor.io.urls import is_url, locate
from fastgabor.storage.atomic import is_special, remove_leftovers


def check_output(name: str, *, overwrite: bool) -> None:
    """Refuse a place that cannot be written, and a file that was not asked to be replaced."""
    remote = is_url(name)
    is_folder = not locate(name).key if remote else Path(name).is_dir()
    if is_folder or name.endswith(("/", os.sep)):
        raise IsADirectoryError(errno.EISDIR, "is a folder; give the name of a file", name)
    if is_special(name):
        return
    if not remote:
        remove_leftovers(name)
    if (exists := stores.stat(name) if remote else Path(name).exists()) and not overwrite:
        raise FileExistsError(errno.EEXIST, "exists; --overwrite replaces it", name)
    if not remote:
        _check_folder(Path(name).resolve().parent, name)
    elif not exists:
        stores.check_bucket(name)


def _check_folder(folder: Path, name: str) -> None:
    if not folder.is_dir():
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist", name)
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, "its folder cannot be written to", name)
