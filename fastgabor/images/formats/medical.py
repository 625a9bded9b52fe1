"""NIfTI, NRRD, MetaImage and DICOM, read through SimpleITK."""

import contextlib
import dataclasses
import gzip
import json
import math
import re
import sys
import tempfile
import zlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from fastgabor.images.formats.described import Described, distinct_names, time_axis_error
from fastgabor.images.geometry import Geometry
from fastgabor.io.errors import ImageError
from fastgabor.io.extras import require
from fastgabor.io.folders import is_file, is_hidden, is_image_name

if TYPE_CHECKING:
    from SimpleITK import Image

_DICOM_ENDINGS = (".dcm", ".dicom")
ENDINGS = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", *_DICOM_ENDINGS)

_SERIES, _FRAME_TIME = "0020|000e", "0018|1063"
_NIFTI_FLOATS = {"16": "f4", "64": "f8"}  # By the header's code for the type.
_NIFTI_MILLIMETRES = {1: 1e3, 3: 1e-3}  # By its code for the unit.
_TO_LPS = np.array([[-1], [-1], [1]])  # NIfTI's x and y run the other way from SimpleITK's.
_HEADER_END = re.compile(rb"\n\r?\n(?=\x1f\x8b)|ElementDataFile = LOCAL\r?\n")
_COMPRESSED = re.compile(rb"^(encoding: gz|CompressedData = True)", re.MULTILINE)
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_UNEVEN = 0.1  # How far a slice may lie from its regular place, in slices.
_EACH_FILE = "or give a pattern such as 'FOLDER/*' to take each file as an image"


def simple_itk() -> ModuleType:
    return require("SimpleITK", "a medical file")


def is_simple_itk_image(item: object) -> bool:
    """Whether it is one. SimpleITK is not imported."""
    return isinstance(item, getattr(sys.modules.get("SimpleITK"), "Image", ()))


def is_dicom(path: str) -> bool:
    """Whether a file is a DICOM image. Scanners often give these no ending."""
    name = Path(path).name
    if is_hidden(name) or is_image_name(name) or name.upper() == "DICOMDIR":
        return name.lower().endswith(_DICOM_ENDINGS) and not is_hidden(name)
    with Path(path).open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def read_bytes(content: bytes, name: str, volume: bool) -> Described:
    """A file from an archive or an object store. SimpleITK reads only from the disk."""
    ending = next((ending for ending in ENDINGS if name.lower().endswith(ending)), ".dcm")
    if ending in (".nhdr", ".mhd"):
        raise ImageError("its voxels are in another file; put both in a folder on the disk")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"image{ending}")).write_bytes(content)
        return read_file(str(path), volume)


def read_file(path: str, volume: bool) -> Described:
    image = _load(path)
    described = from_image(image, volume)
    if image.HasMetaDataKey("vox_offset") and path.lower().endswith((".nii", ".nii.gz")):
        _mend_nifti(path, image, np.asarray(described.pixels))
        return described._replace(geometry=_by_sform(image, described.geometry))
    if path.lower().endswith((".nrrd", ".mha")):
        _check_compressed_voxels(Path(path).read_bytes())
    return described


def read_series(folder: str, volume: bool) -> Described:
    """The DICOM files of a folder as one volume, in the order of their positions."""
    slices, series = [], set()
    for path in sorted(Path(folder).iterdir()):
        if is_file(path) and is_dicom(str(path)):
            try:
                slices.append(from_image(image := _load(str(path)), volume=True))
            except ImageError as error:
                raise ImageError(f"{path.name}: {error}") from error
            series.add(image.GetMetaData(_SERIES) if image.HasMetaDataKey(_SERIES) else "")
    if len(series) != 1:
        raise ImageError(
            f"holds {len(series)} DICOM series; put each in a folder of its own, {_EACH_FILE}"
        )
    whole = slices[0] if len(slices) == 1 else _stacked(slices)
    flat = whole.pixels.shape[0] == 1 and not volume
    return whole._replace(pixels=np.asarray(whole.pixels)[0]) if flat else whole


def from_image(image: "Image", volume: bool) -> Described:
    """A SimpleITK image. One of a single slice is a 2-D image, unless `volume` says otherwise."""
    sides, rank = image.GetSize(), image.GetDimension()
    frames = math.prod(sides[2:] if image.HasMetaDataKey(_FRAME_TIME) else sides[3:])
    if frames > 1:
        way_out = "save one as a file of its own, or pass SimpleITK.ReadImage(path)[..., 0]"
        raise time_axis_error(frames, way_out)
    pixels = simple_itk().GetArrayFromImage(image).reshape(*(*sides, 1)[2::-1], -1)
    axes, origin, kept = np.eye(3), np.zeros(3), slice(min(rank, 3))
    steps = np.reshape(image.GetDirection(), (rank, rank)) * image.GetSpacing()
    axes[kept, kept], origin[kept] = steps[kept, kept], image.GetOrigin()[kept]
    channels, names = pixels.shape[-1], []
    with contextlib.suppress(RuntimeError, ValueError, TypeError):  # Our own NRRD maps have these.
        names = list(map(str, json.loads(image.GetMetaData("names"))))
    return Described(
        pixels if volume or len(pixels) > 1 else pixels[0],
        channels > 1 and (channels, pixels.dtype) != (3, np.uint8),
        Geometry("medical", axes[:, ::-1], origin, "mm"),
        distinct_names(names, channels),
    )


def _load(path: str) -> "Image":
    sitk = simple_itk()
    try:
        return sitk.ReadImage(path)
    except RuntimeError as error:
        Path(path).read_bytes()  # SimpleITK does not say if it was the system that failed.
        if "orthonormal" in str(error):
            raise ImageError(
                "its axes are not at right angles, which SimpleITK cannot read from NIfTI; "
                "resample it, or save it as NRRD"
            ) from error
        raise ImageError(
            "is truncated or damaged, or of a kind that SimpleITK cannot read"
        ) from error


def _mend_nifti(path: str, image: "Image", pixels: np.ndarray) -> None:
    """SimpleITK gives zeros for NaN and for the rest of a truncated file. Undo both."""
    start = int(float(image.GetMetaData("vox_offset")))
    size = image.GetNumberOfPixels() * int(image.GetMetaData("bitpix")) // 8
    try:
        with gzip.open(path) if path.lower().endswith(".gz") else Path(path).open("rb") as file:
            content = file.read()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ImageError(f"is truncated or damaged: {error}") from error
    if len(content) < start + size:
        raise ImageError("is truncated: a part of its voxels is not in the file")
    if (dtype := _NIFTI_FLOATS.get(image.GetMetaData("datatype"))) and pixels.dtype.kind == "f":
        order = "<" if content[0] else ">"  # The file starts with the number 348.
        stored = np.frombuffer(content, order + dtype, pixels.size, start)
        pixels[np.moveaxis(~np.isfinite(stored).reshape(-1, *pixels.shape[:-1]), 0, -1)] = np.nan


def _check_compressed_voxels(content: bytes) -> None:
    """SimpleITK overlooks a wrong checksum in an NRRD or MetaImage file."""
    end = _HEADER_END.search(content)
    if end and end.end() < len(content) and _COMPRESSED.search(content, 0, end.end()):
        try:
            zlib.decompress(memoryview(content)[end.end() :], _ZLIB_OR_GZIP)
        except zlib.error as error:
            raise ImageError(f"is truncated or damaged: {error}") from error


def _by_sform(image: "Image", geometry: Geometry | None) -> Geometry | None:
    """Where a NIfTI file's `sform` puts it.

    A registration often leaves the old place in the `qform`. SimpleITK goes by that, but nibabel,
    FSL and SPM go by the `sform`.
    """
    if geometry is None or image.GetMetaData("sform_code") == "0":
        return geometry
    rows = np.array([image.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], float)
    rows *= _NIFTI_MILLIMETRES.get(int(image.GetMetaData("xyzt_units")) % 8, 1) * _TO_LPS
    # These rows have only six digits, so SimpleITK's numbers are kept where they agree.
    axes, origin = (
        own if abs(stated - own).max() <= 1e-4 * abs(own).max() else stated
        for stated, own in ((rows[:, 2::-1], geometry.axes), (rows[:, 3], geometry.origin))
    )
    if not np.linalg.det(axes):
        return geometry
    return dataclasses.replace(geometry, axes=axes, origin=origin)


def _stacked(slices: list[Described]) -> Described:
    """Slices as a volume. A tilted gantry gives axes that are not at right angles."""
    places = [own.geometry for own in slices if own.geometry]
    first, shape = places[0], slices[0].pixels.shape
    parallel = all(np.allclose(own.axes[:, 1:], first.axes[:, 1:], atol=1e-3) for own in places)
    if not parallel or shape[0] > 1 or any(own.pixels.shape != shape for own in slices):
        raise ImageError(
            f"its files differ in size or direction; remove the odd ones, {_EACH_FILE}"
        )
    order = np.argsort([own.origin @ first.axes[:, 0] for own in places])
    origins = np.array([places[at].origin for at in order])
    if np.linalg.norm(np.diff(origins, axis=0), axis=1).min() < 1e-3:
        raise ImageError(
            "several of its files lie in one place, as along a time axis; put each time point in a "
            f"folder of its own, {_EACH_FILE}"
        )
    step = (origins[-1] - origins[0]) / (len(origins) - 1)
    errors = origins - origins[0] - np.arange(len(origins))[:, None] * step
    if np.linalg.norm(errors, axis=1).max() > _UNEVEN * np.linalg.norm(step):
        raise ImageError(
            "its slices are unevenly spaced, so one may be missing; complete or resample the series"
        )
    geometry = dataclasses.replace(first, axes=np.c_[step, first.axes[:, 1:]], origin=origins[0])
    pixels = np.concatenate([np.asarray(slices[at].pixels) for at in order])
    return Described(pixels, slices[0].bands, geometry)
