"""Arrays that are read by blocks where they lie: .npy files, Zarr arrays and OME-Zarr images."""

import sys
from typing import Any, TypeAlias

import numpy as np

from fastgabor.images.formats.described import (
    Described,
    LazyPixels,
    distinct_names,
    time_axis_error,
)
from fastgabor.images.geometry import MILLIMETRES, Geometry, unit_symbol
from fastgabor.io.errors import ImageError
from fastgabor.io.extras import require
from fastgabor.io.folders import is_file, is_zarr

ZarrGroup: TypeAlias = Any  # Zarr is optional, so its types cannot be named.


def is_stored(name: str) -> bool:
    """Whether `open_stored` takes it."""
    return is_file(name) if name.lower().endswith(".npy") else is_zarr(name)


def is_zarr_group(item: object) -> bool:
    """Whether it is one. Zarr is not imported."""
    return isinstance(item, getattr(sys.modules.get("zarr"), "Group", ()))


def open_stored(name: str) -> np.ndarray | ZarrGroup:
    """A .npy file as a memory map, or a Zarr array or group. Nothing is read yet."""
    try:
        if name.lower().endswith(".npy"):
            return np.lib.format.open_memmap(name, "r")
        return require("zarr", "a Zarr input").open(name, mode="r")
    except (ValueError, EOFError) as error:
        raise ImageError("is no array of numbers, or is damaged") from error


def read_ome_zarr(group: ZarrGroup, volume: bool) -> Described:
    """The finest level of an OME-Zarr image, without its axes of length 1."""
    metadata = group.attrs.get("ome", group.attrs)
    if "bioformats2raw.layout" in metadata and "0" in group and "1" not in group:
        return read_ome_zarr(group["0"], volume)
    if not metadata.get("multiscales"):
        example = f", by adding /{min(members)} to the path" if (members := list(group)) else ""
        raise ImageError(f"is a Zarr group, but no OME-Zarr image; name what is in it{example}")
    try:
        return _finest_level(group, metadata, volume)
    except (LookupError, TypeError) as error:
        raise ImageError(f"is damaged: its OME-Zarr metadata do not fit it ({error})") from error


def _finest_level(group: ZarrGroup, metadata: dict[str, Any], volume: bool) -> Described:
    pyramid = metadata["multiscales"][0]
    level = max(pyramid["datasets"], key=lambda level: group[level["path"]].size)
    array = group[level["path"]]
    # The first versions of the format have no axes, and the next has only their names.
    axes = [
        {"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")
    ]
    by_name = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
    kinds = [axes[at].get("type") or by_name.get(axes[at]["name"]) for at in range(array.ndim)]
    space = [at for at, kind in enumerate(kinds) if kind == "space"]
    channel = [at for at, kind in enumerate(kinds) if kind == "channel"]
    for at in sorted(set(range(array.ndim)) - {*space[-3:], *channel[:1]}):
        if array.shape[at] > 1:
            way_out = f"pass one as an array, such as da.from_zarr(path + '/{level['path']}')[0]"
            if kinds[at] == "time":
                raise time_axis_error(array.shape[at], way_out)
            raise ImageError(f"has the further axis {axes[at]['name']}; {way_out}")
    spatial = space[-3:] if volume or array.shape[space[-3:][0]] > 1 else space[-2:]
    kept = spatial + channel[:1]

    def read(key: tuple[slice, ...]) -> np.ndarray:
        parts = dict(zip(kept, (*key, slice(None)), strict=False))
        block = array[tuple(parts.get(at, 0) for at in range(array.ndim))]
        return block.transpose(np.argsort(np.argsort(kept))) if channel else block[..., None]

    shape, chunks = (
        tuple(sides[at] for at in kept) + (1,) * (not channel)
        for sides in (array.shape, array.chunks)
    )
    labels = [own.get("label") for own in metadata.get("omero", {}).get("channels", [])]
    transforms = [own.get("coordinateTransformations", []) for own in (level, pyramid)]
    geometry = _geometry(transforms[0] + transforms[1], axes, space[-3:])
    pixels = LazyPixels(shape, array.dtype, chunks, read)
    return Described(pixels, shape[-1] > 1, geometry, distinct_names(labels, shape[-1]))


def _geometry(
    transforms: list[dict[str, Any]], axes: list[dict[str, str]], space: list[int]
) -> Geometry:
    spacing, origin = np.full(len(axes), 1.0 if transforms else np.nan), np.zeros(len(axes))
    for transform in transforms:
        scale = transform.get("scale", 1)
        spacing, origin = spacing * scale, origin * scale + transform.get("translation", 0)
    units = [unit_symbol(axes[at].get("unit", "")) for at in space]
    scales = [MILLIMETRES.get(unit, 1) / MILLIMETRES.get(units[-1], 1) for unit in units]
    spacing, origin = np.r_[np.nan, spacing[space] * scales], np.r_[0, origin[space] * scales]
    return Geometry.of_microscope(spacing[-3:].tolist(), units[-1], origin[-3:].tolist())
