"""A TIFF by its own axes of slices and channels. One that is large and tiled is read by blocks."""

import functools
import importlib.util
import math
import weakref
from typing import IO

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from fastgabor.images.formats import common, tiff_metadata
from fastgabor.images.formats import tiff as pages
from fastgabor.images.formats.described import (
    IF_A_VOLUME,
    Described,
    LazyPixels,
    distinct_names,
    time_axis_error,
)
from fastgabor.io.errors import ImageError, raise_if_system_failure
from fastgabor.io.extras import require
from fastgabor.io.folders import is_file

_MOST_BYTES_AT_ONCE = 128 << 20  # Beyond this, a tiled file is read by blocks.
_PROBE_SIDE = 1024


def read(
    file: IO[bytes], path: str | None, page: int | None, *, volume: bool, bands: bool, mask: bool
) -> Described:
    """The file's image or volume. With `volume`, pages of no stated meaning are slices too.

    A file can only stay unread if it has a `path` on the disk.
    """
    with common.captured_log() as log, tiff_metadata.open_tiff(file) as tiff:
        planes, sizes = pages.planes_in(tiff, page)
        pages.refuse_logged_damage(log)
        first, names = planes[0][0], tiff_metadata.band_names_in(tiff)
        # tifffile calls the pages of a stack channels unless its user says otherwise.
        only_pages = list(sizes) == ["C"] and not (bands or any(names))
        if volume and (only_pages or (mask and list(sizes) == ["T"])):
            sizes = {"Z": len(planes)}
        if "I" in sizes:
            _refuse_several_stacks(tiff)
        grid = _grid_of(planes, sizes, volume)
        bands = bands or (not mask and (grid.shape[1] > 1 or _has_bands(first)))
        pixels: np.ndarray | LazyPixels
        if path and _is_for_blocks(planes, mask, bands) and is_file(path):
            pixels = _by_blocks(path, page, grid, volume or len(grid) > 1, mask, bands)
        else:
            pictures = pages.pictures(planes, log, mask=mask, bands=bands, alpha=False)
            if not mask and _alpha_is_a_mask(first, bands):
                pictures = [_without_clear_pixels(picture, bands) for picture in pictures]
            pixels = _arranged(pictures, grid, volume or len(grid) > 1)
        geometry = tiff_metadata.geometry_of(tiff, first)
    return Described(pixels, bands, geometry, distinct_names(names, pixels.shape[-1] * bands))


def _grid_of(planes: list[pages.Plane], sizes: dict[str, int], volume: bool) -> np.ndarray:
    """The number of the plane for each slice and channel."""
    others = [axis for axis in sizes if axis not in "ZC"]
    if "T" in sizes:
        one = pages.choose_page(planes) if len(sizes) == 1 else "save one as a file of its own"
        raise time_axis_error(sizes["T"], f"{one}, or read it with tifffile and pass the array")
    if len(others) + ("Z" in sizes) > 1:
        axes = "".join(sizes)
        raise ImageError(f"its pages run along several axes, {axes}; pass a part as an array")
    if others and not volume:
        raise ImageError(f"has {len(planes)} pages; {pages.choose_page(planes)}; {IF_A_VOLUME}")
    numbers = np.arange(len(planes)).reshape(*sizes.values(), 1)
    if "C" in sizes:
        numbers = np.moveaxis(numbers, list(sizes).index("C"), -1)
    return numbers.reshape(-1, sizes.get("C", 1))


def _refuse_several_stacks(tiff: TiffFile) -> None:
    """The stacks of an OME file, such as one for each position, are not the slices of a volume."""
    stacks = [series for series in tiff.series if series.kind == "ome" and len(series) > 1]
    if len(stacks) > 1:
        raise ImageError(
            f"holds {len(stacks)} separate images; save each as a file of its own, or pass one as "
            "an array, such as tifffile.imread(path, series=0)"
        )


def _alpha_is_a_mask(page: TiffPage, bands: bool) -> bool:
    """Whether it is a map whose last sample marks its empty border, as in a drone's mosaic."""
    if bands and page.samplesperpixel == 4:  # GDAL calls any fourth band of bytes an alpha.
        return False
    return page.is_geotiff and page.extrasamples[-1:] == (EXTRASAMPLE.UNASSALPHA,)


def _without_clear_pixels(picture: np.ndarray, bands: bool) -> np.ndarray:
    """NaN where the last channel is 0. Among `bands`, that channel stays."""
    clear, values = picture[..., -1:] == 0, picture if bands else picture[..., :-1]
    return np.where(clear, np.float32("nan"), values) if clear.any() else values


def _has_bands(page: TiffPage) -> bool:
    """Whether its further samples cannot be an alpha, or its names say that they are no colours."""
    if pages.has_named_bands(page):
        return True
    further = page.samplesperpixel - pages.COLOUR_SAMPLES.get(page.photometric, 4)
    grey = page.photometric == PHOTOMETRIC.MINISBLACK
    return further > 1 or (further == 1 and grey and page.is_geotiff and not pages.has_alpha(page))


def _arranged(pictures: list[np.ndarray], grid: np.ndarray, volume: bool) -> np.ndarray:
    if len({picture.shape for picture in pictures}) > 1:
        raise ImageError("its pages differ in size; choose one by adding [0] to the path")
    slices = [
        np.concatenate([pictures[at] for at in row], axis=2) if len(row) > 1 else pictures[row[0]]
        for row in grid
    ]
    return np.stack(slices) if volume else slices[0]


def _is_for_blocks(planes: list[pages.Plane], mask: bool, bands: bool) -> bool:
    """Whether the file is too large to read whole, and each block can be understood by itself."""
    page = planes[0][0]
    area = len(planes) * page.imagelength * page.imagewidth
    over_limit = area * max(4, page.samplesperpixel) // 4 > common.pixel_limit()
    large = page.is_tiled and len(planes) * page.nbytes > _MOST_BYTES_AT_ONCE
    if not (over_limit or (large and importlib.util.find_spec("zarr"))):
        return False
    further = page.samplesperpixel > pages.COLOUR_SAMPLES.get(page.photometric, 0)
    if mask:
        plain = page.samplesperpixel == 1 and page.photometric != PHOTOMETRIC.PALETTE
        plain = plain and page.compression not in pages.LOSSY
    else:
        plain = page.photometric != PHOTOMETRIC.MINISWHITE
        plain = plain and (bands or not further or pages.has_alpha(page))
    alike = all(own.shape == page.shape and own.imagedepth == 1 and not z for own, z in planes)
    upright = tiff_metadata.orientation_of(page) in (None, 1)
    return plain and alike and upright and 4 * math.prod(page.chunks) <= common.pixel_limit()


def _by_blocks(
    path: str, index: int | None, grid: np.ndarray, volume: bool, mask: bool, bands: bool
) -> LazyPixels:
    """The file is opened anew, and stays open for as long as its pixels are in use."""
    require("zarr", "reading a TIFF of this size")
    tiff = tiff_metadata.open_tiff(path)
    layers = [(page, pages.masks_of(page)) for page, _ in pages.planes_in(tiff, index)[0]]
    for page, masks in layers:
        for part in (page, *masks):
            pages.require_readable(part)
    by_alpha = not mask and _alpha_is_a_mask(layers[0][0], bands)

    from fastgabor.images.formats.tiff_tiles import page_as_array  # It needs Zarr.

    array_of = functools.cache(page_as_array)

    def samples(page: TiffPage, rows: slice, columns: slice) -> np.ndarray:
        key = tuple({"Y": rows, "X": columns}.get(axis, slice(None)) for axis in page.axes)
        try:
            block = array_of(page)[key]
        except (ValueError, RuntimeError) as error:  # These are what the codecs raise.
            raise_if_system_failure(error, path)
            raise ImageError(f"cannot be decoded: {error}") from error
        return np.moveaxis(block, page.axes.index("S"), -1) if block.ndim > 2 else block[..., None]

    def read_box(key: tuple[slice, ...], alpha: bool = True) -> np.ndarray:
        chosen, pictures = grid[key[0]] if volume else grid, []
        for page, masks in (layers[at] for at in chosen.flat):
            own, *valid = (samples(part, *key[-2:]) for part in (page, *masks))
            picture = pages.picture(page, own, valid, mask=mask, bands=bands, alpha=alpha)
            pictures.append(_without_clear_pixels(picture, bands) if by_alpha else picture)
        return _arranged(pictures, np.arange(chosen.size).reshape(chosen.shape), volume)

    # A block from the middle shows the type and the channels, and whether an alpha is really one.
    page, masks = layers[0]
    sides = (len(grid),) * volume + (page.imagelength, page.imagewidth)
    starts = (max(0, side - _PROBE_SIDE) // 2 for side in sides[-2:])
    probe = read_box((slice(1),) * volume + tuple(slice(n, n + _PROBE_SIDE) for n in starts), False)
    has_gaps = not mask and (masks or by_alpha or tiff_metadata.NO_DATA in page.tags)
    dtype = np.result_type(probe, np.float32) if has_gaps else probe.dtype
    tile = page.tilelength or page.rowsperstrip, page.tilewidth or page.imagewidth
    shape, chunks = (*sides, probe.shape[-1]), (1,) * volume + (*tile, probe.shape[-1])
    weakref.finalize(read_box, TiffFile.close, tiff)
    return LazyPixels(shape, dtype, chunks, lambda key: read_box(key).astype(dtype, copy=False))
