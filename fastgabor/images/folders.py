"""Finding images by their names: in a folder, or as a page of a file."""

import os
import re
from collections.abc import Iterator

from fastgabor.images.errors import ImageError

# HEIC and JPEG XL need a Pillow plugin. Without one they must fail, not vanish from the folder.
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".tif", ".tiff", ".bmp", ".dib"),
    *(".gif", ".webp", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".jp2", ".j2k", ".jpx", ".avif"),
    *(".tga", ".pcx", ".qoi", ".heic", ".heif", ".jxl"),
)
_PAGE = re.compile(r"(.+)\[(\d+)\]", re.DOTALL)


def file_and_page(path: str) -> tuple[str, int | None]:
    """`scan.tiff[2]` is page 2 of `scan.tiff`, unless a file has that very name."""
    if path.endswith("]") and (match := _PAGE.fullmatch(path)) and not os.path.lexists(path):
        return match[1], int(match[2])
    return path, None


def is_hidden(name: str) -> bool:
    """Whether a file or folder is the system's own. Synology's drives keep thumbnails in @eaDir."""
    return name.startswith(".") or name in ("@eaDir", "__MACOSX")


def is_image_name(name: str) -> bool:
    """Whether a file's name, without its folder, is that of an image and is not hidden."""
    return name.lower().endswith(_SUFFIXES) and not name.startswith(".")


def list_images(folder: str | os.PathLike[str]) -> list[str]:
    """The images in `folder` and below it, sorted by name at each level. None is an error."""
    paths = list(walk_images(os.fspath(folder)))
    if not paths:
        raise ImageError(f"{folder}: the folder holds no images")
    return paths


def walk_images(folder: str, ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    """`list_images`, lazily. Links are followed, except those that lead back up."""
    if (real := os.path.realpath(folder)) in ancestors:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir():
            if not is_hidden(entry.name):
                yield from walk_images(entry.path, (*ancestors, real))
        elif is_image_name(entry.name):
            yield entry.path
