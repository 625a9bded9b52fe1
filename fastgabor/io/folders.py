"""What a file is, going by its name or its first bytes, and finding the images in a folder."""

import fnmatch
import glob
import itertools
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from fastgabor.io.errors import MissingImageError, raise_if_system_failure

# Formats that cannot be decoded are listed too, so that such files fail and are not left out.
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".tif", ".tiff", ".bmp", ".dib"),
    *(".gif", ".webp", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".jp2", ".j2k", ".jpx", ".avif"),
    *(".tga", ".pcx", ".qoi", ".heic", ".heif", ".jxl", ".hif", ".heics", ".avifs", ".ico", ".sgi"),
    *(".ras", ".pam", ".psd", ".jxr", ".exr", ".btf", ".tf8", ".svs", ".ndpi", ".lsm"),
    *(".czi", ".nd2", ".lif", ".fits", ".fit", ".dcm", ".dicom", ".nii", ".nii.gz"),
    *(".nrrd", ".nhdr", ".mha", ".mhd"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".rw2", ".raf", ".svg"),
)
# Annotations, and the thumbnails, overviews and stale copies that programs leave beside images.
_SIDECARS = (
    *(".txt", ".xml", ".json", ".csv", ".npy", ".xmp", ".thm", ".ovr", ".msk", ".bak", ".orig"),
    *("_original", "~", ".tmp", ".part", ".partial", ".crdownload"),
)
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0{4}|\0{3}\x0c(jP|JXL)"
    rb"|....ftyp(hei[cxms]|mif1|avi[fs])|.{128}DICM|#\?R(ADIANCE|GBE)",
    re.DOTALL,
)
HEAD_BYTES = 132  # Enough for every signature.
TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
ARCHIVES = (".zip", *TARS)
CONTAINERS = (*ARCHIVES, ".npy")
_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")
_PAGE = re.compile(r"(.+)\[(\d+)\]", re.DOTALL)


def file_and_page(path: str) -> tuple[str, int | None]:
    """`scan.tiff[2]` is page 2 of `scan.tiff`, unless a file has that very name."""
    if path.endswith("]") and (match := _PAGE.fullmatch(path)) and not os.path.lexists(path):
        return match[1], int(match[2])
    return path, None


def without_page(name: str) -> str:
    """`scan.tiff[2]` as `scan.tiff`, whatever is on the disk."""
    return match[1] if (match := _PAGE.fullmatch(name)) else name


def file_stamp(path: str) -> tuple[int, int] | None:
    """A file's size and time of change, or None if there is no such file."""
    status = status_of(file_and_page(path)[0])
    return None if status is None else (status.st_size, status.st_mtime_ns)


def folder_order(path: str) -> str:
    """A key that sorts paths with slashes as `walk_images` lists them."""
    return path.replace("/", "\0")


def is_hidden(name: str) -> bool:
    """Whether a file or folder is the system's own. Synology's drives keep thumbnails in @eaDir."""
    return name.startswith(".") or name in ("@eaDir", "__MACOSX")


def is_image_name(name: str) -> bool:
    """Whether a file's name, without its folder, is that of an image and is not hidden."""
    return name.lower().endswith(_SUFFIXES) and not name.startswith(".")


def is_container(name: str) -> bool:
    """Whether a file is named like an archive or a stack."""
    return name.lower().endswith(CONTAINERS)


def is_image(name: str, opened: Callable[[], IO[bytes]]) -> bool:
    """Whether a file is an image: by its name or, if that says nothing, by its first bytes."""
    if is_image_name(name):
        return True
    if is_hidden(name) or name.lower().endswith(_SIDECARS):
        return False
    with opened() as file:
        return _SIGNATURE.match(file.read(HEAD_BYTES)) is not None


def is_image_file(path: str) -> bool:
    """`is_image`, for a file on the disk. One that cannot be read to find out is an error."""
    name = path.rpartition(os.sep)[2]
    if not (is_image_name(name) or is_file(path)):  # Reading a pipe would block.
        return False
    try:
        return is_image(name, lambda: Path(path).open("rb"))
    except OSError as error:
        raise_if_system_failure(error, path)
        return False


def status_of(path: str | Path) -> os.stat_result | None:
    """None if nothing is there. Unlike the tests in `os.path`, this raises if it cannot tell."""
    try:
        return os.stat(path)  # noqa: PTH116 (a Path costs more than the stat)
    except (OSError, ValueError) as error:
        raise_if_system_failure(error, path)
        return None


def is_file(path: str | Path) -> bool:
    return (status := status_of(path)) is not None and stat.S_ISREG(status.st_mode)


def is_folder(path: str | Path) -> bool:
    return (status := status_of(path)) is not None and stat.S_ISDIR(status.st_mode)


def is_zarr(path: str | Path) -> bool:
    """Whether it is a folder that holds a Zarr array or group."""
    return is_folder(path) and any(is_file(Path(path, name)) for name in _ZARR_METADATA)


def matching_paths(pattern: str) -> Iterator[str]:
    """Like a recursive `glob`, which would leave out unreadable folders without a word.

    A final `**` gives only folders, which stand for all that is in them.
    """
    above, name = os.path.split(pattern)
    for folder in matching_paths(above) if glob.has_magic(above) and above != pattern else [above]:
        if not is_folder(folder or os.curdir):
            check_link(folder)
        elif name == "**":
            yield from _folders_from(folder, ())
        elif glob.has_magic(name):
            names = fnmatch.filter(os.listdir(folder or os.curdir), name)  # noqa: PTH208
            shown = (found for found in names if name.startswith(".") or not is_hidden(found))
            yield from (os.path.join(folder, found) for found in shown)  # noqa: PTH118
        elif status_of(path := os.path.join(folder, name)) or os.path.lexists(path):  # noqa: PTH118
            yield path


def _folders_from(folder: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    """A folder and all below it, by the rules of `walk_images`."""
    if (real := os.path.realpath(folder)) not in ancestors:
        yield folder
        for entry in list(os.scandir(folder or os.curdir)):
            path = os.path.join(folder, entry.name)  # noqa: PTH118
            if not is_hidden(entry.name) and entry.is_dir():
                yield from _folders_from(path, (*ancestors, real))
            elif entry.is_symlink() and not is_image_name(entry.name):
                check_link(path)


def shared_start(sequences: Iterable[Sequence[object]]) -> int:
    """How many leading folders, or words, all have in common."""
    columns = zip(*sequences, strict=False)
    return len(list(itertools.takewhile(lambda column: len({*column}) == 1, columns)))


def walk_images(folder: str, ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    """The images in a folder and below it, by name. Links are followed unless they lead back up."""
    if (real := os.path.realpath(folder)) in ancestors:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir():
            if not is_hidden(entry.name):
                yield from walk_images(entry.path, (*ancestors, real))
        elif is_image_name(entry.name) or is_image_file(entry.path):
            yield entry.path
        else:
            check_link(entry.path)


def check_link(path: str) -> None:
    """Refuse a link that leads nowhere, since it may stand for a folder of images."""
    if os.path.islink(path) and not status_of(path):  # noqa: PTH114
        name = path.rpartition(os.sep)[2]
        if not is_hidden(name) and not name.lower().endswith(_SIDECARS):
            raise MissingImageError(f"{path}: is a link that leads nowhere; repair or remove it")
