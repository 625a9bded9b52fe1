"""Writing TIFFs that GDAL, ImageJ and napari open with the right place, scale and names.

GDAL takes the samples of one page for bands, and microscopists' programs want a page for each
channel. So volumes and images from a microscope become OME-TIFFs, and all others have one page.
"""

from collections.abc import Sequence
from typing import IO, Any
from xml.sax.saxutils import escape

import numpy as np
import tifffile

from fastgabor.images.formats import tiff_metadata as tags
from fastgabor.images.geometry import MILLIMETRES, Geometry

Tag = tuple[int, str, int, Any, bool]  # As tifffile takes it: code, type, count, value, only once.

_STRIP_BYTES = 256 << 10
_BAND = '<Item name="DESCRIPTION" sample="{}" role="description">{}</Item>'


def write_header(
    file: IO[bytes], shape: tuple[int, ...], names: Sequence[str], geometry: Geometry | None
) -> int:
    """Write all but the values of float32 maps, and give the place where those belong."""
    options = _options(len(shape) - 1, names, geometry, "nan")
    stored = shape if options["ome"] or len(names) > 1 else shape[1:]
    rows = max(1, _STRIP_BYTES // (4 * shape[-1]))
    place = tifffile.imwrite(
        file, shape=stored, dtype=np.float32, rowsperstrip=rows, returnoffset=True, **options
    )
    assert place is not None  # Uncompressed values lie in one piece.
    return place[0]


def write_labels(file: IO[bytes], labels: np.ndarray, geometry: Geometry | None) -> None:
    options = _options(labels.ndim, (), geometry, "0")
    if labels.itemsize == 8:  # OME has no such type.
        options |= {"ome": False, "metadata": {"axes": "ZYX"[-labels.ndim :]}}
    tifffile.imwrite(file, labels, compression="zlib", maxworkers=1, **options)


def _options(
    rank: int, names: Sequence[str], geometry: Geometry | None, no_data: str
) -> dict[str, Any]:
    extra: list[Tag] = [(tags.NO_DATA, "s", 0, no_data, False)]
    options: dict[str, Any] = {"photometric": "minisblack", "metadata": None, "extratags": extra}
    on_map = geometry is not None and geometry.source == "map"
    if geometry is not None and on_map:
        extra += _geotiff_tags(geometry)
    if rank == 2 and (geometry is None or on_map):
        # GDAL unescapes its text twice.
        items = "".join(_BAND.format(at, escape(escape(name))) for at, name in enumerate(names))
        text = f"<GDALMetadata>{items}</GDALMetadata>".encode()
        extra += [(tags.GDAL_METADATA, "s", 0, text, True)] if names else []
        return options | {"ome": False, "planarconfig": "separate" if len(names) > 1 else None}
    metadata: dict[str, Any] = {"axes": "C" * bool(names) + "ZYX"[-rank:]}
    if names:
        metadata["Channel"] = {"Name": list(names)}
    if geometry is not None and geometry.unit in MILLIMETRES:
        for axis, side in zip("ZYX"[-rank:], geometry.spacing[-rank:].tolist(), strict=True):
            if np.isfinite(side):
                metadata[f"PhysicalSize{axis}"] = side
                metadata[f"PhysicalSize{axis}Unit"] = geometry.unit
        # ImageJ reads only these tags, unless it opens the file through Bio-Formats.
        per_centimetre = 10 / MILLIMETRES[geometry.unit] / geometry.spacing[:0:-1]
        if (per_centimetre < 2**32).all():
            options |= {"resolution": tuple(per_centimetre), "resolutionunit": "centimeter"}
    return options | {"ome": True, "metadata": metadata}


def _geotiff_tags(geometry: Geometry) -> list[Tag]:
    half, values = tags.centre_offset(geometry), dict(geometry.crs_tags)
    x, y, _ = geometry.origin - geometry.axes @ (0, half, half)
    (b, a), (e, d) = geometry.axes[:2, 1:]
    if (points := geometry.control_points) is not None:
        ties = np.c_[points[:, [1, 0]] + half, np.zeros(len(points)), points[:, 2:]]
        values[tags.TIE_POINTS] = ties.ravel().tolist()
    elif b == d == 0 and e < 0 < a:  # North is up. Not all programs read the general form.
        values |= {tags.PIXEL_SCALE: (a, -e, 0), tags.TIE_POINTS: (0, 0, 0, x, y, 0)}
    else:
        values[tags.TRANSFORMATION] = (a, b, 0, x, d, e, 0, y, 0, 0, 0, 0, 0, 0, 0, 1)
    return [
        (code, "s", 0, value.encode(), True)
        if isinstance(value, str)
        else (code, "H" if code == tags.GEO_KEYS else "d", np.size(value), value, True)
        for code, value in values.items()
    ]
