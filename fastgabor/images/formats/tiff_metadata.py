"""What a TIFF says beside its pixels: its orientation, its geometry and the names of its bands."""

import contextlib
import math
import re
from typing import IO
from xml.etree import ElementTree
from xml.sax.saxutils import unescape

import numpy as np
from tifffile import RESUNIT, TiffFile, TiffPage

from fastgabor.images.formats import common
from fastgabor.images.geometry import MILLIMETRES, Geometry, unit_symbol
from fastgabor.io.errors import ImageError

PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, GEO_KEYS = 33550, 33922, 34264, 34735
GDAL_METADATA, NO_DATA = 42112, 42113

_ORIENTATION, _XMP = 274, 700
_CRS_TAGS = (GEO_KEYS, 34736, 34737)
_RASTER_TYPE, _PIXEL_IS_POINT, _USER_DEFINED = 1025, 2, 32767
_APERIO_PIXEL_SIZE = re.compile(r"\|MPP = (\d*\.?\d+)")


def open_tiff(file: IO[bytes] | str) -> TiffFile:
    """The file, with any metadata switched off that would make tifffile open other files."""
    tiff = TiffFile(file, is_mmstack=False, is_ndtiff=False)
    if not tiff.pages:
        raise ImageError("is truncated or damaged: it has no pages")
    if (root := _parsed(tiff.ome_metadata)) is not None:
        links = {(link.text, link.get("FileName")) for link in root.iterfind(".//{*}UUID")}
        own = root.get("UUID") or next((uuid for uuid, name in links if name == tiff.filename), "")
        tiff.is_ome = all(uuid == own for uuid, _ in links)
    return tiff


def orientation_of(page: TiffPage) -> int | None:
    """The page's EXIF orientation: from its own tag or, as Pillow does, from its XMP."""
    if _ORIENTATION in page.tags:
        return page.tags.valueof(_ORIENTATION)
    return common.orientation_in(page.tags.valueof(_XMP, b""))


def band_names_in(tiff: TiffFile) -> list[str | None]:
    """The name of each channel or sample, as OME, ImageJ or GDAL has stored it."""
    first = tiff.pages.first
    if (pixels := _ome_pixels(tiff)) is not None:
        return [channel.get("Name") for channel in pixels.iterfind("{*}Channel")]
    if (imagej := tiff.imagej_metadata or {}).get("channels", 1) > 1:
        labels = imagej.get("Labels", [])  # One for each page, and the channels vary fastest.
        return [label.partition("\n")[0] for label in labels[: imagej["channels"]]]
    root = _parsed(first.tags.valueof(GDAL_METADATA))
    items = [] if root is None else root.findall("Item[@role='description']")
    # GDAL escapes its text twice.
    names = {item.get("sample"): unescape(item.text or "", {"&quot;": '"'}) for item in items}
    return [names.get(str(sample)) for sample in range(first.samplesperpixel)]


def geometry_of(tiff: TiffFile, page: TiffPage) -> Geometry | None:
    """The geometry of a page as it is shown upright, if the file states one."""
    main = tiff.pages.first
    geometry = _place_on_map(page) or (_place_on_map(main) if page.shape == main.shape else None)
    if geometry is None and (page.shape == main.shape or main.is_reduced):
        geometry = _pixel_size(tiff, page)
    if geometry is None or (orientation := orientation_of(page)) in (None, 1):
        return geometry
    corners = np.indices((2, 2)).transpose(1, 2, 0) * (page.imagelength - 1, page.imagewidth - 1)
    return geometry.turned(common.upright(corners, orientation))


def centre_offset(geometry: Geometry) -> float:
    """Where a GeoTIFF's own coordinates put the first pixel's centre, along either axis."""
    keys = np.reshape(geometry.crs_tags.get(GEO_KEYS, ()), (-1, 4))
    return 0.0 if [_RASTER_TYPE, _PIXEL_IS_POINT] in keys[:, [0, 3]].tolist() else 0.5


def _place_on_map(page: TiffPage) -> Geometry | None:
    tags, axes, points = page.tags, np.full((3, 3), np.nan), None
    if TRANSFORMATION not in tags and TIE_POINTS not in tags:
        return None
    crs_tags = {code: tags.valueof(code) for code in _CRS_TAGS if code in tags}
    half = centre_offset(Geometry("map", axes, np.zeros(3), crs_tags=crs_tags))
    if TRANSFORMATION in tags:
        (a, b, _, x), (d, e, _, y) = np.reshape(tags.valueof(TRANSFORMATION), (4, 4))[:2]
        axes = np.array([[0, b, a], [0, e, d], [1, 0, 0]])
        origin = (x, y, 0) + axes @ (0, half, half)
    elif PIXEL_SCALE in tags:
        (width, height, *_), tie = tags.valueof(PIXEL_SCALE), np.ravel(tags.valueof(TIE_POINTS))
        axes = np.array([[0, 0, width], [0, -height, 0], [1, 0, 0]])
        origin = (tie[3], tie[4], 0) + axes @ (0, half - tie[1], half - tie[0])
    else:
        ties = np.reshape(tags.valueof(TIE_POINTS), (-1, 6))
        origin, points = np.zeros(3), np.c_[ties[:, [1, 0]] - half, ties[:, 3:]]
    if points is None and not np.linalg.det(axes):
        return None
    keys = page.geotiff_tags or {}
    unit = "m" if keys.get("ProjLinearUnitsGeoKey") == 9001 else ""
    return Geometry("map", axes, origin, unit, _crs_in(keys), crs_tags, points)


def _crs_in(keys: dict[str, object]) -> object:
    """The EPSG code, or else the keys that define the system. Writers word the citations freely."""
    code = keys.get("ProjectedCSTypeGeoKey", keys.get("GeographicTypeGeoKey"))
    if isinstance(code, int) and code != _USER_DEFINED and "ProjCoordTransGeoKey" not in keys:
        return int(code)
    defining = (key for key in keys if re.fullmatch(r"(Proj|Geog)(?!Citation)\w+GeoKey", str(key)))
    return {key: keys[key] for key in defining}


def _pixel_size(tiff: TiffFile, page: TiffPage) -> Geometry | None:
    """The geometry of a file from a microscope. Its lengths are NaN if it is not calibrated."""
    if (pixels := _ome_pixels(tiff)) is not None:
        sides = [float(pixels.get(f"PhysicalSize{axis}", "nan")) for axis in "ZYX"]
        units = [unit_symbol(pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "ZYX"]
        scales = np.array([MILLIMETRES.get(unit, np.nan) for unit in units])
        return Geometry.of_microscope(sides * (scales / scales[-1]), units[-1])
    width, height = (1 / count if count else np.nan for count in page.resolution)
    if (imagej := tiff.imagej_metadata) is not None:
        unit = unit_symbol(str(imagej.get("unit", "pixel")))
        sides = [float(imagej.get("spacing", 1)), height, width]
        units = [unit_symbol(str(imagej.get(key, unit))) for key in ("zunit", "yunit", "unit")]
        scales = np.array([MILLIMETRES.get(own, 1) / MILLIMETRES.get(unit, 1) for own in units])
        return Geometry.of_microscope(sides * scales * (not unit.startswith("pixel")), unit)
    if found := _APERIO_PIXEL_SIZE.search(page.description):
        return Geometry.of_microscope([np.nan, float(found[1]), float(found[1])], "µm")
    if page.resolutionunit == RESUNIT.CENTIMETER:  # Dots per inch are mostly just a default.
        return Geometry.of_microscope([np.nan, 1e4 * height, 1e4 * width], "µm")
    return None


def _ome_pixels(tiff: TiffFile) -> ElementTree.Element | None:
    """The OME element that describes the largest image. The others are labels and thumbnails."""
    root = _parsed(tiff.pages.first.description if tiff.pages.first.is_ome else None)
    images = [] if root is None else root.findall("{*}Image/{*}Pixels")
    sizes = [math.prod(int(own.get(f"Size{axis}", 1)) for axis in "XYZCT") for own in images]
    return images[sizes.index(max(sizes))] if images else None


def _parsed(xml: str | None) -> ElementTree.Element | None:
    with contextlib.suppress(ElementTree.ParseError):
        return ElementTree.fromstring(xml) if xml else None
    return None
