"""Writing maps and labels with their names and geometry. A file appears only when complete."""

import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from fastgabor.images.formats import medical
from fastgabor.images.geometry import MILLIMETRES, UNIT_NAMES, Geometry
from fastgabor.io.extras import require
from fastgabor.io.urls import is_url
from fastgabor.storage.atomic import replacing, replacing_folder, replacing_path

MEDICAL_ENDINGS = (".nii", ".nii.gz", ".nrrd")
ENDINGS = (".tif", ".tiff", ".npy", ".zarr", *MEDICAL_ENDINGS)

_CHUNK_SIDES = {2: (512, 512), 3: (16, 128, 128)}


@contextlib.contextmanager
def new_maps(
    path: str, shape: tuple[int, ...], names: Sequence[str], geometry: Geometry | None = None
) -> Iterator[Any]:
    """A float32 array of (map, *spatial) to fill, which takes the place of `path` on success."""
    name = path.lower()
    if name.endswith(".zarr"):
        with _new_zarr(path, shape, names, geometry) as array:
            yield array
    elif name.endswith(MEDICAL_ENDINGS):
        _check_medical(path, geometry)
        yield (maps := np.empty(shape, np.float32))
        _write_medical(path, maps, names, geometry)
    else:
        with replacing(path) as file:
            if name.endswith(".npy"):
                header = {"descr": np.dtype("f4").str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                start = file.tell()
            else:
                from fastgabor.storage import tiffs

                start = tiffs.write_header(file, shape, names, geometry)
            yield _ArrayInFile(file, start, shape)
    for sidecar in sidecars_of(path):
        with replacing(sidecar, "t", encoding="utf-8") as text:
            json.dump(
                {"names": list(names)} | _attributes(geometry, len(shape) - 1), text, indent=1
            )


def write_labels(path: str, values: np.ndarray, geometry: Geometry | None) -> None:
    """Write the integer labels of an image or a volume. Label 0 is declared as no data."""
    name = path.lower()
    if name.endswith(MEDICAL_ENDINGS):
        _check_medical(path, geometry)
        _write_medical(path, values[None], (), geometry)
    else:
        with replacing(path) as file:
            if name.endswith(".npy"):
                np.save(file, values)
            elif name.endswith(".png"):
                _write_png(file, values, path)
            else:
                from fastgabor.storage import tiffs

                tiffs.write_labels(file, values, geometry)


def sidecars_of(path: str) -> list[str]:
    """The file that holds the maps' names, if their format has no room for them."""
    return [f"{path}.json"] if path.lower().endswith((".npy", ".nii", ".nii.gz")) else []


class _ArrayInFile:
    """A float32 array that is written a box at a time.

    A memory map would kill the process on a full disk, and Windows cannot rename a mapped file.
    """

    dtype = np.dtype(np.float32)

    def __init__(self, file: IO[bytes], start: int, shape: tuple[int, ...]) -> None:
        self.file, self.start, self.shape = file, start, shape

    def __setitem__(self, key: slice | tuple[slice, ...], values: np.ndarray) -> None:
        slices = key if isinstance(key, tuple) else (key,)
        box = [range(side)[part] for side, part in zip(self.shape, slices, strict=False)]
        while box and len(box[-1]) == self.shape[len(box) - 1]:
            box.pop()  # Along whole axes at the end, the values follow each other in the file.
        starts = np.zeros(1, np.int64)
        for axis, span in enumerate(box):
            places = np.array(span if axis < len(box) - 1 else span[:1])
            starts = np.add.outer(starts, places * math.prod(self.shape[axis + 1 :])).ravel()
        runs = np.ascontiguousarray(values, self.dtype).reshape(len(starts), -1)
        for start, run in zip(starts.tolist(), runs, strict=True):
            self.file.seek(self.start + start * self.dtype.itemsize)
            self.file.write(run.data)


@contextlib.contextmanager
def _new_zarr(
    path: str, shape: tuple[int, ...], names: Sequence[str], geometry: Geometry | None
) -> Iterator[Any]:
    """An array, or under a name that ends in .ome.zarr, an OME-Zarr image of one level."""
    if is_url(path):
        raise ValueError(f"{path}: maps go to Zarr only on a disk; write a .tif or .npy there")
    zarr, rank = require("zarr", "a .zarr output"), len(shape) - 1
    is_image, place = path.lower().endswith(".ome.zarr"), _attributes(geometry, rank)
    with replacing_folder(path) as folder:
        if is_image:
            zarr.create_group(folder, attributes={"ome": _ome_zarr_metadata(names, rank, place)})
        yield zarr.create_array(
            folder / "0" if is_image else folder,
            shape=shape,
            dtype=np.float32,
            chunks=(1, *map(min, _CHUNK_SIDES[rank], shape[1:])),
            fill_value=np.nan,
            compressors=None,  # Compression saves a tenth, and takes several times as long.
            dimension_names=("c" if is_image else "map", *"zyx"[-rank:]),
            attributes={"names": list(names)} | place,
        )


def _attributes(geometry: Geometry | None, rank: int) -> dict[str, Any]:
    """The geometry for JSON. The pixel at an index is centred on `origin + axes @ index`."""
    if geometry is None or np.isnan(geometry.spacing[-2:]).any():
        return {}
    # Many stacks state the size of their pixels, but not the distance between their slices.
    spacing = [None if math.isnan(side) else side for side in geometry.spacing[-rank:].tolist()]
    found = {"spacing": spacing, "unit": geometry.unit, "origin": geometry.origin.tolist()}
    found["axes"] = np.nan_to_num(geometry.axes[:, -rank:]).tolist()
    return found | ({"epsg": geometry.crs} if isinstance(geometry.crs, int) else {})


def _ome_zarr_metadata(names: Sequence[str], rank: int, place: dict[str, Any]) -> dict[str, Any]:
    unit = {"unit": UNIT_NAMES[place["unit"]]} if place.get("unit") in UNIT_NAMES else {}
    sides = dict(zip("zyx"[-rank:], place.get("spacing", [None] * rank), strict=True))
    axes = [{"name": axis, "type": "space"} | (unit if sides[axis] else {}) for axis in sides]
    transforms = [
        {"type": "scale", "scale": [1.0, *(side or 1.0 for side in sides.values())]},
        {"type": "translation", "translation": [0.0, *place.get("origin", [0.0] * 3)[:rank][::-1]]},
    ]
    pyramid = {
        "axes": [{"name": "c", "type": "channel"}, *axes],
        "datasets": [{"path": "0", "coordinateTransformations": transforms}],
    }
    channels = [{"label": name} for name in names]
    return {"version": "0.5", "multiscales": [pyramid], "omero": {"channels": channels}}


def _check_medical(path: str, geometry: Geometry | None) -> None:
    """Refuse now what would fail, or be misplaced, only after the work."""
    medical.simple_itk()
    if geometry is not None and geometry.source == "medical" and ".nii" in path[-7:].lower():
        directions = geometry.axes / geometry.spacing
        if not np.allclose(directions.T @ directions, np.eye(3), atol=1e-3):
            raise ValueError(f"{path}: the volume's axes are not at right angles; write a .nrrd")


def _write_medical(
    path: str, maps: np.ndarray, names: Sequence[str], geometry: Geometry | None
) -> None:
    """Several maps are the fourth axis of a NIfTI file, and the components of an NRRD's voxels."""
    sitk, is_nrrd = medical.simple_itk(), path.lower().endswith(".nrrd")
    volumes = maps.reshape(len(maps), -1, *maps.shape[-2:])
    if len(maps) > 1 and is_nrrd:
        image = sitk.GetImageFromArray(np.moveaxis(volumes, 0, -1), isVector=True)
    else:
        image = sitk.GetImageFromArray(volumes if len(maps) > 1 else volumes[0], isVector=False)
    rank = image.GetDimension()
    axes, origin = np.eye(rank), np.zeros(rank)
    if geometry is not None:
        scale, known = MILLIMETRES.get(geometry.unit, 1), np.isfinite(geometry.spacing[::-1])
        axes[:3, :3] = np.where(known, scale * geometry.axes[:, ::-1], np.eye(3))
        origin[:3] = scale * geometry.origin
    image.SetSpacing((spacing := np.linalg.norm(axes, axis=0)).tolist())
    image.SetDirection((axes / spacing).ravel().tolist())
    image.SetOrigin(origin.tolist())
    if names and is_nrrd:
        image.SetMetaData("names", json.dumps(list(names)))
    with replacing_path(path) as new:
        try:  # Maps hardly shrink, and labels shrink a hundredfold.
            sitk.WriteImage(image, str(new), useCompression=maps.dtype.kind != "f")
        except RuntimeError as error:
            raise OSError(f"{path}: SimpleITK could not write it; is the disk full?") from error


def _write_png(file: IO[bytes], labels: np.ndarray, path: str) -> None:
    """Labels that are too large for grey are written as colours. Label 0 is transparent."""
    from PIL import Image

    if labels.ndim != 2 or labels.min() < 0 or labels.max() >= 1 << 24:
        what = "these labels" if labels.ndim == 2 else "a volume"
        raise ValueError(f"{path}: a PNG cannot hold {what}; write a .tif")
    clear = {} if labels.all() else {"transparency": (0, 0, 0) if labels.itemsize > 2 else 0}
    if labels.itemsize > 2:
        labels = np.dstack([labels >> 16, labels >> 8, labels]).astype(np.uint8)
    Image.fromarray(labels).save(file, "PNG", **clear)
