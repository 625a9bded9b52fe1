"""Listing and opening images and volumes whole, with all that their files say about them.

`extract` sees a folder of DICOM files, or a Zarr store, as many files. Here each is one image.
"""

import contextlib
import dataclasses
import glob
import os
from collections.abc import Sequence

from fastgabor.images.decoding import TIFF_ENDINGS, OpenImage, geometry_in, opened
from fastgabor.images.formats import medical, stored_arrays
from fastgabor.images.formats.described import Described
from fastgabor.images.reader import ImageReader, read_stored
from fastgabor.images.snapshots import with_snapshots
from fastgabor.io.arrays import Layout, is_array
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.folders import (
    file_and_page,
    is_file,
    is_folder,
    is_zarr,
    matching_paths,
    walk_images,
    without_page,
)
from fastgabor.io.inputs import Images, Inputs
from fastgabor.io.items import Item, Snapshot, content_of, is_encoded, is_path, is_pillow, name_of
from fastgabor.io.paths import expand
from fastgabor.io.resolve import resolve


class AsGiven(Snapshot):
    """An image or volume in memory. Unlike in other items, its channels are where they were."""


def list_rasters(given: Images, layout: Layout, volume: bool, mask: bool = False) -> Inputs:
    """One item for each image or volume. With `volume`, an array is never a stack of images."""
    if isinstance(given, Inputs):
        return given.listed()
    if is_path(given):
        found = Inputs(list(_expand(name := os.fspath(given), layout, volume)))
        return dataclasses.replace(found, single=found[:2].names() in ([name], [name.rstrip("/")]))
    if _is_described(given) or (is_array(given) and (volume or not layout.is_stack(given.shape))):
        return Inputs([AsGiven("image 0", given)], single=True)
    if isinstance(given, list | tuple) and all(
        is_path(own) or _is_described(own) or (volume and is_array(own)) for own in given
    ):
        items: list[Item] = []
        for own in given:
            in_memory = [AsGiven(f"image {len(items)}", own)]
            items += _expand(os.fspath(own), layout, volume) if is_path(own) else in_memory
        return Inputs(items)
    inputs = with_snapshots(
        resolve(given, layout), read_stored if mask else ImageReader(layout).read
    )
    return inputs.listed()


def arrays_in(folder: str) -> list[str]:
    """The .npy files and Zarr stores in a folder. They count only where it has no other images."""
    inside = glob.escape(folder.rstrip("/"))
    paths = (*matching_paths(f"{inside}/**/*.npy"), *matching_paths(f"{inside}/*.zarr"))
    return sorted(filter(stored_arrays.is_stored, paths))


def geometry_source(name: str) -> str | None:
    """`Geometry.source` for the image of this name, without reading its pixels. None for none.

    A TIFF in an archive or an object store is not looked into, and is taken to have a geometry.
    """
    path = without_page(name)
    if is_zarr(path):
        return "microscope"
    if path.lower().endswith(medical.ENDINGS) or is_folder(path):
        return "medical"
    if path.lower().endswith(TIFF_ENDINGS) and not is_file(path):
        return "map"
    geometry = geometry_in(path)
    return geometry.source if geometry else None


def open_item(item: Item, *, volume: bool, bands: bool, mask: bool = False) -> Described | Item:
    """What an item holds: a `Described` image if it is a file, or else an array that is not read.

    A `mask` gives its stored values. Errors do not name the item.
    """
    content, name = content_of(item), name_of(item, 0)
    if is_path(content) and stored_arrays.is_stored(os.fspath(content)):
        content = stored_arrays.open_stored(os.fspath(content))
    if stored_arrays.is_zarr_group(content):
        return stored_arrays.read_ome_zarr(content, volume)
    if medical.is_simple_itk_image(content):
        return medical.from_image(content, volume)
    if is_path(content) and is_folder(content):
        return medical.read_series(os.fspath(content), volume)
    return _open_file(content, name, volume, bands, mask) if is_encoded(content) else content


def _open_file(content: Item, name: str, volume: bool, bands: bool, mask: bool) -> Described:
    path = file_and_page(os.fspath(content))[0] if is_path(content) else None
    with opened(content) as image:
        is_medical = name.lower().endswith(medical.ENDINGS) or image.start[128:] == b"DICM"
        if image.file is None or is_pillow(content) or not is_medical:
            return _picture(image, path, volume, bands, mask)
        if not (path and is_file(path)):
            content, path = image.file.read(), None
    return medical.read_file(path, volume) if path else medical.read_bytes(content, name, volume)


def _picture(
    image: OpenImage, path: str | None, volume: bool, bands: bool, mask: bool
) -> Described:
    if image.file is not None and image.is_tiff:
        from fastgabor.images.formats import tiff_stacks

        with contextlib.suppress(NotImplementedError):  # Pillow may know these colours.
            return tiff_stacks.read(
                image.file, path, image.page, volume=volume, bands=bands, mask=mask
            )
        image.file.seek(0)
    pixels = image.pixels(mask, bands)
    return Described(pixels[None] if volume else pixels, bands)


def _is_described(item: object) -> bool:
    return medical.is_simple_itk_image(item) or stored_arrays.is_zarr_group(item)


def _expand(name: str, layout: Layout, volume: bool) -> Sequence[Item]:
    if stored_arrays.is_stored(name):
        with naming(name):
            stored = stored_arrays.open_stored(name)
            if volume or stored_arrays.is_zarr_group(stored) or not layout.is_stack(stored.shape):
                return [name.rstrip("/")]
        return expand(name, layout) if is_file(name) else resolve(stored, layout).images
    if is_folder(name):
        files = list(walk_images(name))
        found = [os.path.dirname(file) if medical.is_dicom(file) else file for file in files]  # noqa: PTH120 (a Path would drop a leading ./)
        if found and (groups := _zarr_groups_in(name)):
            inside = tuple(group + os.sep for group in groups)
            found = sorted([*groups, *(own for own in found if not own.startswith(inside))])
        if not (found := found or arrays_in(name)):
            raise ImageError(f"{name}: the folder holds no images")
        return list(dict.fromkeys(found))
    if glob.has_magic(name) and "**" not in name and not os.path.lexists(name):
        matches = sorted(matching_paths(name))
        if matches and all(stored_arrays.is_stored(own) or _has_dicom(own) for own in matches):
            return [item for own in matches for item in _expand(own, layout, volume)]
    return expand(name, layout)


def _zarr_groups_in(folder: str) -> list[str]:
    """The OME-Zarr images in a folder. Unlike bare arrays, they count beside other images too."""
    paths = matching_paths(f"{glob.escape(folder.rstrip('/'))}/*.ome.zarr")
    return list(filter(is_zarr, paths))


def _has_dicom(folder: str) -> bool:
    return is_folder(folder) and any(map(medical.is_dicom, walk_images(folder)))
