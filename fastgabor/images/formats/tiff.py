"""TIFFs, read by tifffile and shown as their tags say."""

import contextlib
import io
import itertools
import logging
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from fastgabor.images.alpha import opaque_level, require_alpha
from fastgabor.images.formats import common, jpeg
from fastgabor.images.formats.palettes import is_display_table, palette_labels
from fastgabor.images.formats.tiff_metadata import (
    GDAL_METADATA,
    NO_DATA,
    band_names_in,
    open_tiff,
    orientation_of,
)
from fastgabor.io.errors import ImageError
from fastgabor.io.folders import is_file

LOSSY = (6, 7, 33007, 34892)  # The compressions that are JPEG.
COLOUR_SAMPLES = {0: 1, 1: 1, 2: 3, 3: 1, 5: 4, 6: 3, 8: 3}  # By photometric interpretation.

_PROFILE, _DNG_VERSION = 34675, 50706
_LAYOUT_TAGS = {254, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 317, 320, 322, 323}
_VITAL_TAGS = _LAYOUT_TAGS | {324, 325, 330, 339, 347, NO_DATA}
_RAW = "holds a camera's raw sensor data; develop it, as with rawpy, and pass the array"
_BESIDE_A_SLIDE = re.compile(r"label|macro|thumbnail|overview|preview|^map$", re.IGNORECASE)
_COLOUR_NAMES = re.compile(r"(.*red.*|r),(.*green.*|g),(.*blue.*|b)|(\D*)1,\4[2],\4[3]|,,")

Plane = tuple[TiffPage, int]  # A page, and the number of a slice in it.


def read(file: IO[bytes], page: int | None, **reading: bool) -> np.ndarray:
    """One (H, W, C) image. With `bands`, it may have a page for each channel."""
    try:
        return _read(file, page, **reading)
    except NotImplementedError:  # Pillow knows some more colours.
        from fastgabor.images.formats import pillow

        if (pixels := pillow.read_tiff(file, page, reading["mask"])) is None:
            raise
        return pixels


def _read(file: IO[bytes], page: int | None, **reading: bool) -> np.ndarray:
    with common.captured_log() as log, open_tiff(file) as tiff:
        planes, sizes = planes_in(tiff, page)
        channels = list(sizes) == ["C"]
        if sizes and not (channels and reading["bands"]):
            bands = ', or pass color="bands" (--bands) for all channels' if channels else ""
            raise ImageError(f"has {len(planes)} pages; {choose_page(planes)}{bands}")
        if not (reading["bands"] or reading["mask"]) and has_named_bands(planes[0][0]):
            raise ImageError('has 3 named bands, not colours; pass color="bands" (--bands)')
        images = pictures(planes, log, **reading)
    return np.concatenate(images, axis=2) if channels else images[0]


def choose_page(planes: list[Plane]) -> str:
    first, last = (z or page.treeindex[0] for page, z in (planes[0], planes[-1]))
    return f"choose one by adding [{first}] to [{last}] to the path"


def pictures(
    planes: list[Plane], log: list[logging.LogRecord], **reading: bool
) -> list[np.ndarray]:
    """Each plane, decoded. `log` is what tifffile has reported about the file."""
    decoded: dict[int, np.ndarray] = {}
    images = []
    for page, z in planes:
        common.require_within_limit(len(planes) * _area(page), page.samplesperpixel)
        refuse_logged_damage(log)
        samples, valid = _samples(page, z, decoded), [_samples(m, 0, {}) for m in masks_of(page)]
        images.append(picture(page, samples, valid, **reading))
    return images


def planes_in(tiff: TiffFile, index: int | None) -> tuple[list[Plane], dict[str, int]]:
    """The chosen images, and the length of each axis along which they lie, by its letter."""
    first, alone = tiff.pages.first, not tiff.pages.is_multipage
    tiff.filehandle.seek(8)
    is_cr2 = tiff.filehandle.read(3) == b"CR\x02"
    if is_cr2 or (_DNG_VERSION in first.tags and _full_size(first).is_reduced):
        raise ImageError(_RAW)
    # Some writers list only a stack's first page, and count the others in its description.
    # A page that was cut out of a stack keeps that description, so the file's size must agree.
    depth, has_room = first.imagedepth, tiff.filehandle.size >= 2 * first.nbytes
    counts = first.is_imagej or first.is_stk or '"truncated": true' in first.description
    if alone and counts and has_room and tiff.series[0].is_truncated:
        depth = tiff.series[0].size // first.size
    if index is None:
        pages = [_full_size(page) for page in ([first] if alone else _each_once(tiff.pages))]
        pages = [page for page in pages if not page.is_reduced and not page.is_mask] or [first]
    else:
        pages = [_full_size(page) for page in _pages_from(tiff, 0 if alone else index, 1)]
    series = _main_series(tiff) if index is None and len(pages) * depth > 1 else None
    if series is not None and (series.kind == "ome" or pages[0].shape != pages[-1].shape):
        if any(page is None for page in series):
            raise ImageError("is truncated or damaged: some of its planes are not in the file")
        pages = [page.aspage() for page in series if page is not None]
    for page in pages:
        if page.imagedepth > 1:
            common.require_within_limit(page.imagedepth * _area(page))
    planes = [
        (page, z) for page in pages for z in range(depth if page is first else page.imagedepth)
    ]
    if index is not None and not (planes := planes[index : index + 1] if alone else planes):
        raise ImageError(f"has no page {index}")
    sides = () if series is None else zip(series.axes, series.shape, strict=True)
    sizes = {axis: side for axis, side in sides if side > 1 and axis not in "YXS"}
    return planes, sizes if math.prod(sizes.values()) == len(planes) else {"I": len(planes)}


def _main_series(tiff: TiffFile) -> TiffPageSeries | None:
    """The file's one image or stack, if all else is its reduced copies or goes with a slide."""
    with common.captured_log(), contextlib.suppress(ValueError):
        main, *others = sorted(tiff.series, key=lambda series: -series.size)
        if all(own.size < main.size and _BESIDE_A_SLIDE.search(own.name) for own in others):
            return main
    return None


def _each_once(pages: Iterable[TiffPage | TiffFrame]) -> Iterator[TiffPage]:
    """The pages. In a damaged file they can form a loop, which tifffile would follow for ever."""
    seen = set()
    for page in pages:
        if page.offset in seen:
            raise ImageError("is damaged: its pages lead back to each other")
        seen.add(page.offset)
        yield page.aspage()


def _pages_from(tiff: TiffFile, start: int, count: int) -> Iterator[TiffPage]:
    """Up to `count` pages. A slice would read the place of every page in the file."""
    with contextlib.suppress(IndexError):
        yield from _each_once(tiff.pages[index] for index in range(start, start + count))


def _full_size(page: TiffPage) -> TiffPage:
    """A thumbnail may keep the image itself in a sub-directory."""
    children = _each_once(page.pages or ()) if page.is_reduced else ()
    return next((child for child in children if not (child.is_reduced or child.is_mask)), page)


def _area(page: TiffPage) -> int:
    return int(max(page.imagelength * page.imagewidth, page.tilelength * page.tilewidth))


def refuse_logged_damage(log: list[logging.LogRecord]) -> None:
    for record in log:
        tag = re.search(r"TiffTag (\d+) ", message := record.getMessage())
        grave = record.levelno >= logging.ERROR or "corrupted file" in message
        if grave and (not tag or int(tag[1]) in _VITAL_TAGS):
            raise ImageError(f"is truncated or damaged: {message}")


def require_readable(page: TiffPage) -> None:
    """Refuse a page that cannot be decoded, or whose damage tifffile would overlook."""
    if page.dtype is None or page.dtype.kind == "c":
        raise ImageError("holds complex numbers, or samples of an unknown kind")
    if 0 in page.shaped or (page.samplesperpixel > 1 and page.planarconfig not in (1, 2)):
        raise ImageError("is damaged: its size or the order of its samples is not stated")
    if page.compression in LOSSY and page.bitspersample < 8:
        raise ImageError("is damaged: its JPEG data cannot have the stated depth")
    if page.compression == tifffile.COMPRESSION.OJPEG:
        raise NotImplementedError("its compression is the obsolete kind of JPEG")
    # tifffile would fill the gaps. GDAL leaves out tiles that hold only the no-data value.
    sparse = NO_DATA in page.tags or page.is_geotiff or page.is_mask
    size = page.parent.filehandle.size
    stated = zip(page.dataoffsets, page.databytecounts, strict=False)
    held = sum(start + count <= size and (sparse or count > 0) for start, count in stated)
    if held < math.prod(page.chunked) and not page.is_contiguous:
        raise ImageError("is truncated or damaged: a part of its pixels is not in the file")
    _refuse_damaged_jpeg(page)


def masks_of(page: TiffPage) -> list[TiffPage]:
    """The pages that say which of this one's pixels are valid."""
    # They are in a sub-directory, or among its reduced copies, which follow it.
    following = _pages_from(page.parent, page.treeindex[0] + 1, 64)
    copies = itertools.takewhile(lambda other: other.is_reduced or other.is_mask, following)
    others = (*_each_once(page.pages or ()), *copies)
    masks = [other for other in others if other.is_mask and other.shaped[2:4] == page.shaped[2:4]]
    file = page.parent.filehandle
    if masks or page.treeindex != (0,) or not is_file(beside := f"{file.path}.msk"):
        return masks
    with contextlib.suppress(ValueError):  # GDAL may keep the mask in a TIFF of its own.
        mask = open_tiff(io.BytesIO(Path(beside).read_bytes())).pages.first
        if mask.shaped[2:4] == page.shaped[2:4]:
            return [mask]
    raise ImageError(f"its mask, {file.name}.msk, is damaged or of another size; mend or remove it")


def has_named_bands(page: TiffPage) -> bool:
    """Whether its three samples are named as other than colours. GDAL calls any three bytes RGB."""
    if page.samplesperpixel != 3 or GDAL_METADATA not in page.tags or page.parent.is_ome:
        return False
    names = ",".join(name or "" for name in band_names_in(page.parent))
    return not _COLOUR_NAMES.fullmatch(names.casefold())


def has_alpha(page: TiffPage) -> bool:
    """Whether the page calls its one further sample an alpha."""
    return tuple(page.extrasamples) in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))


def _samples(page: TiffPage, z: int, decoded: dict[int, np.ndarray]) -> np.ndarray:
    """Slice `z` of a page as (H, W, samples). `decoded` keeps each page for its other slices."""
    if (block := decoded.get(page.offset)) is None:
        common.require_within_limit(page.imagedepth * _area(page), page.samplesperpixel)
        require_readable(page)
        block = decoded[page.offset] = page.asarray(maxworkers=1)
    if z >= page.imagedepth:  # An unlisted page, which follows the one before it.
        file = page.parent.filehandle
        file.seek(page.dataoffsets[0] + z * page.nbytes)
        block, z = file.read_array(page.parent.byteorder + block.dtype.char, page.size), 0
    planes = block.reshape(page.shaped)[:, z]
    return np.asarray(planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1))


def _refuse_damaged_jpeg(page: TiffPage) -> None:
    """Check each strip or tile as a JPEG file is checked. tifffile's decoder accepts any damage."""
    is_jpeg = page.compression == tifffile.COMPRESSION.JPEG and not page.jpegheader
    if is_jpeg and page.bitspersample == 8 and page.samplesperpixel in (1, 3, 4):
        tables, ending, _ = (page.jpegtables or b"\xff\xd8\xff\xd9").rpartition(b"\xff\xd9")
        if not ending:
            raise ImageError("is damaged: its JPEG tables are incomplete")
        places = page.dataoffsets, page.databytecounts
        for data, _ in page.parent.filehandle.read_segments(*places, buffersize=16 << 20):
            if data:
                jpeg.read(tables + bytes(data[2:]) + ending)  # Some writers omit the ending.


def picture(
    page: TiffPage,
    samples: np.ndarray,
    valid: list[np.ndarray],
    mask: bool,
    bands: bool,
    alpha: bool,
) -> np.ndarray:
    """What a page's `samples` mean. `valid` holds the samples of its masks."""
    if page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        raise ImageError(_RAW)
    missing, first = _missing(page, samples, valid, bands), page.parent.pages.first
    indexed = page.photometric == PHOTOMETRIC.PALETTE
    from_microscope = indexed and (first.is_imagej or first.is_ome or first.is_lsm)
    if from_microscope and (mask or is_display_table(_palette(page))):
        pixels = samples if bands else samples[..., :1]
    elif mask and indexed:
        pixels = palette_labels(samples[..., :1], _palette(page))
    elif mask and page.compression in LOSSY:
        pixels = common.without_ringing(samples)
    elif (mask and samples.shape[2] == 1) or (bands and samples.shape[2] > 1):
        pixels = samples.view(np.uint8) if samples.dtype == bool else samples
    else:
        pixels = _colours(page, samples, missing)
        if samples.shape[2] > COLOUR_SAMPLES[page.photometric] and not bands:
            pixels = _with_alpha(page, pixels, samples, alpha or mask)
    if missing is not None:
        pixels = np.where(missing, pixels.dtype.type(0) if mask else np.float32("nan"), pixels)
    return common.upright(pixels, orientation_of(page))


def _palette(page: TiffPage) -> np.ndarray:
    if page.colormap is None:
        raise ImageError("is damaged: it has no palette")
    return page.colormap.T


def _missing(
    page: TiffPage, samples: np.ndarray, valid: list[np.ndarray], bands: bool
) -> np.ndarray | None:
    """(H, W, 1), or for bands (H, W, C): where the no-data value or a mask page says so."""
    missing = None
    if text := str(page.tags.valueof(NO_DATA, "")).strip():
        value = float(text.replace(",", "."))
        with np.errstate(over="ignore"):
            missing = np.isnan(samples) if math.isnan(value) else samples == value
        if 1e38 < abs(value) < np.inf:  # Writers round the extreme floats to as few as six digits.
            missing = abs(samples / np.float64(value) - 1) < 1e-5
        if not bands:  # In a picture of bytes, one channel may well be 0 or 255 by itself.
            combine = np.all if samples.itemsize == 1 else np.any
            missing = combine(
                missing[..., : COLOUR_SAMPLES.get(page.photometric)], axis=2, keepdims=True
            )
    for shown in valid:
        for_each = bands and shown.shape[2] == samples.shape[2]
        hidden = (shown if for_each else shown.max(axis=2, keepdims=True)) == 0
        missing = hidden if missing is None else missing | hidden
    return missing if missing is not None and missing.any() else None


def _colours(page: TiffPage, samples: np.ndarray, missing: np.ndarray | None) -> np.ndarray:
    """Grey or RGB, without any further samples."""
    kind, bits = page.photometric, page.bitspersample
    colours = samples[..., : COLOUR_SAMPLES.get(kind, 0)]
    if kind == PHOTOMETRIC.PALETTE:
        palette = _palette(page)  # It should run to 65,535, but some writers stop at 255.
        return np.asarray((palette >> 8 * (palette.max() > 255)).astype("u1")[colours[..., 0] + 0])
    if kind == PHOTOMETRIC.SEPARATED:
        return common.cmyk_to_rgb(colours, page.tags.valueof(_PROFILE))
    if kind not in (0, 1, 2) and not (kind == PHOTOMETRIC.YCBCR and page.compression in LOSSY):
        raise NotImplementedError(f"its colours are {getattr(kind, 'name', kind)}")
    if bits in (1, 2, 4):
        colours, bits = colours * np.uint8(255 // (2**bits - 1)), 8
    if kind != PHOTOMETRIC.MINISWHITE or (
        bits > 8 and "PhotometricInterpretation" not in page.tags
    ):
        return colours
    if colours.dtype.kind != "f":
        return colours.dtype.type(2**bits - 1) - colours if colours.dtype.kind == "u" else ~colours
    known = np.isfinite(colours) & (True if missing is None else ~missing)
    return np.asarray(colours.max(where=known, initial=-np.inf) - colours)  # The largest is black.


def _with_alpha(
    page: TiffPage, colours: np.ndarray, samples: np.ndarray, is_alpha: bool
) -> np.ndarray:
    """RGBA if the one further sample is an alpha; without it if it is only padding."""
    extra, roles = samples[..., COLOUR_SAMPLES[page.photometric] :], page.extrasamples
    declared = has_alpha(page)
    if extra.shape[2] == 1 and not declared and extra.min() == extra.max():
        return colours
    if extra.shape[2] > 1 or not (declared or is_alpha or colours.shape[2] == 3):
        raise ImageError(
            f'has {samples.shape[2]} bands; pass color="bands" (--bands) for each, or '
            "choose from them and pass the array"
        )
    if colours.shape[2] == 3 and not is_alpha:
        require_alpha(samples)
    if roles[:1] == (EXTRASAMPLE.ASSOCALPHA,):  # Already multiplied, so only the white is missing.
        ground = np.asarray(opaque_level(extra), extra.dtype) - extra
        return np.asarray(
            (colours if extra.dtype.kind == "f" else np.minimum(colours, extra)) + ground
        )
    return np.concatenate([np.broadcast_to(colours, (*extra.shape[:2], 3)), extra], axis=2)
