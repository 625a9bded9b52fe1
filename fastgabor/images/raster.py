"""One image or volume that is read a box at a time, so that it may be larger than memory."""

import dataclasses
import functools
import itertools
import numbers
import os
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgabor.images.alpha import require_alpha
from fastgabor.images.bands import band_order
from fastgabor.images.formats.described import IF_A_VOLUME, Described, LazyPixels
from fastgabor.images.formats.stored_arrays import is_stored
from fastgabor.images.geometry import Geometry
from fastgabor.images.opening import AsGiven, list_rasters, open_item
from fastgabor.images.pixel_table import pixels_of
from fastgabor.images.planes import Planes
from fastgabor.images.prepare import Contrast, prepare
from fastgabor.images.views import is_missing
from fastgabor.io.arrays import COLOURS, Layout, as_array, check_shape_is_known, is_array, is_tensor
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.folders import is_file, is_image_name
from fastgabor.io.items import Item, is_path

Box = tuple[range, ...]  # The pixels along each spatial axis.

FAINTEST = 1e-15  # An image whose largest value is below this cannot be filtered in float32.
_MISSING = "holds NaN, infinity or no-data pixels; fill them first"
_SCANNED_SIDE = 2048
_OFFSET = 16  # Values that are so many times their own range lie on an offset.


@dataclasses.dataclass(frozen=True, eq=False)
class Raster:
    """Pixels in any array that can be sliced: NumPy's, a memmap, Zarr's, HDF5's or Dask's."""

    values: Any
    shape: tuple[int, ...]  # Without the channels.
    channel_axis: int | None = None  # Counted from the end.
    bands: int = 0  # 0 if the channels are grey or colours.
    name: str = ""  # For errors.
    index: tuple[int, ...] = ()  # Of this image, if `values` is a stack.
    origin: tuple[int, ...] | None = None  # Where `values` starts, if it is only a part.
    mask: "Raster | None" = None  # Of the same shape. Only pixels where it is not 0 count.
    geometry: Geometry | None = None
    band_names: tuple[str, ...] = ()  # Empty if the file does not name them.

    @property
    def in_memory(self) -> bool:
        return isinstance(self.values, np.ndarray) and not isinstance(self.values, np.memmap)

    @property
    def whole(self) -> Box:
        return tuple(map(range, self.shape))

    def read(self, box: Box) -> np.ndarray:
        """A box with its channels last, and NaN outside the mask. Past an edge, it wraps around."""
        origin = self.origin or (0,) * len(box)
        pixels = self._read(
            [range(a.start - at, a.stop - at) for a, at in zip(box, origin, strict=True)]
        )
        if self.mask is not None and not (inside := self.mask.read(box) != 0).all():
            return np.where(inside, pixels, np.float32(np.nan))
        return pixels

    def planes(self, slices: np.ndarray, threads: int, color: bool = False) -> Planes:
        """What was read, as (slice, H, W, C), ready for filtering: by slice, then by band."""
        pixels = pixels_of(slices, self.bands > 0)
        planes = prepare(pixels, color=color, contrast=Contrast.UNCHANGED, threads=threads)
        for place, error in planes.errors().items():
            number, band = divmod(place, self.bands or 1)
            faulty = slices[number, ..., band] if self.bands else slices[number]
            # A part that is nearly zero, in an image that is not, is filtered as zeros.
            if not (abs(faulty).max() < FAINTEST and self.peaks[band] > FAINTEST):
                raise self.error(_MISSING if is_missing(faulty).any() else str(error))
        return planes

    @functools.cached_property
    def peaks(self) -> np.ndarray:
        """The largest absolute value of the valid pixels, or each band's."""
        return self.extremes.max(axis=0, initial=0)

    @functools.cached_property
    def contrasts(self) -> np.ndarray:
        """The `peaks`; but the values' range where they lie on a large offset."""
        ranges = self.extremes.sum(axis=0)
        return np.where((ranges > 0) & (_OFFSET * ranges < self.peaks), ranges, self.peaks)

    @functools.cached_property
    def extremes(self) -> np.ndarray:
        """`extremes_of` the whole image."""
        corner = self.origin or (0,) * len(self.shape)
        held = tuple(range(at, at + side) for at, side in zip(corner, self._sides(), strict=True))
        height, width = (min(len(span), _SCANNED_SIDE) for span in held[-2:])
        sides = _SCANNED_SIDE**2 // (height * width), height, width
        parts = map(self.read, cut(held, sides[-len(held) :]))
        return np.max([extremes_of(part, self.bands) for part in parts], axis=0)

    def error(self, cause: str) -> ImageError:
        return ImageError(f"{self.name}: {cause}" if self.name else cause)

    def _sides(self) -> list[int]:
        sides = list(self.values.shape[len(self.index) :])
        if self.channel_axis is not None:
            del sides[self.channel_axis]
        return sides

    def _read(self, box: list[range]) -> np.ndarray:
        for axis, (span, side) in enumerate(zip(box, self._sides(), strict=True)):
            if span.start < 0 or span.stop > side:
                laps = range(span.start // side * side, span.stop, side)
                spans = (range(max(span.start - at, 0), min(span.stop - at, side)) for at in laps)
                parts = [self._read([*box[:axis], part, *box[axis + 1 :]]) for part in spans]
                return np.concatenate(parts, axis)
        key = list(slices_of(box))
        if self.channel_axis is not None:
            key.insert(len(key) + 1 + self.channel_axis, slice(None))
        try:
            part = self.values[(*self.index, *key)]
        except (RuntimeError, EOFError, zlib.error) as error:  # Zarr's codecs raise these.
            if isinstance(error, RuntimeError) and "decompress" not in str(error).lower():
                raise
            raise self.error(f"a chunk of it cannot be decoded: {error}") from error
        if self.channel_axis is None:
            return as_array(part)[..., None]
        return np.moveaxis(as_array(part), self.channel_axis, -1)

    @property
    def is_medical(self) -> bool:
        return self.geometry is not None and self.geometry.source == "medical"

    @property
    def coarsest_axis(self) -> int:
        """The axis across which a volume is sliced unless the user chooses one."""
        sides = np.array(self.spacing(None))
        return int(np.argmax(sides > 0.999 * sides.max()))  # The first, if they are about equal.

    def spacing(self, given: str | float | Sequence[float] | None) -> tuple[float, ...]:
        """The distance between pixels along each axis, for a user's `spacing`."""
        rank = len(self.shape)
        if given is None:
            given = "file" if self.is_medical else 1
        if isinstance(given, str) and given == "file":
            sides = self.geometry.spacing[-rank:] if self.geometry else np.array([np.nan])
            if np.isnan(sides).any():
                lacking = "the size of its pixels" if np.isnan(sides[-1]) else "its slices' spacing"
                raise self.error(f"does not state {lacking}; give spacing (--spacing) as numbers")
            return tuple(float(f"{side:.12g}") for side in sides)
        sides = np.atleast_1d(given)
        if sides.dtype.kind not in "iuf" or not ((sides > 0) & (sides < np.inf)).all():
            raise ValueError(f'spacing must be "file" or positive, finite numbers, not {given!r}')
        if sides.shape not in ((1,), (rank,)):
            raise ValueError(
                f"spacing must be one number, or one for each of the {rank} spatial axes"
            )
        return tuple(map(float, sides)) * (rank // len(sides))

    def in_band_order(self, names: Sequence[str]) -> "Raster":
        """The same image with its bands in the order of `names`, if it has names of its own."""
        try:
            order = band_order(self.band_names, names)
        except ImageError as error:
            raise self.error(str(error)) from None
        if order is None:
            return self
        own = self.values  # Only files have names, and their channels come last.
        if isinstance(own, LazyPixels):
            values = dataclasses.replace(own, read=lambda key: own.read(key)[..., order])
        else:
            values = own.take(order, axis=-1)
        return dataclasses.replace(self, values=values, band_names=tuple(names))


def open_raster(
    image: Item, channel_axis: int | None = None, color: object = False, volume: bool = False
) -> Raster:
    """One image or volume in any form. Arrays and large files are not read yet.

    A file may be a volume, or have bands, without being told so.
    """
    bands = wants_bands(color)
    is_slices = volume and isinstance(image, list | tuple) and len(image) > 1
    if is_array(image) or (is_slices and (is_array(image[0]) or isinstance(image[0], list))):
        return _from_array(image, channel_axis, bands, volume)
    if is_path(image) and is_image_name(name := os.fspath(image)) and is_file(name):
        return open_listed(name, name, channel_axis, bands, volume)
    inputs = list_rasters(image, Layout(channel_axis, bands), volume)
    if len(inputs) != 1:
        stacked = is_path(image) and is_stored(os.fspath(image))
        raise ImageError(f"expected one image, not {len(inputs)}" + f"; {IF_A_VOLUME}" * stacked)
    return open_listed(inputs.images[0], inputs.names()[0], channel_axis, bands, volume)


def open_listed(
    item: Item, name: str, channel_axis: int | None, bands: bool, volume: bool
) -> Raster:
    """An item that `list_rasters` gave. Errors name it."""
    with naming(name):
        found = open_item(item, volume=volume, bands=bands)
        if not isinstance(found, Described):
            moved = channel_axis is not None and not (is_path(item) or isinstance(item, AsGiven))
            raster = _from_array(found, -1 if moved else channel_axis, bands, volume)
            return dataclasses.replace(raster, name=name)
        if found.pixels.dtype.kind not in "buif":
            raise ImageError(f"must hold real numbers, not {found.pixels.dtype}")
    raster = raster_of(found.pixels, bands or found.bands, name)
    if found.geometry is None and not found.band_names:
        return raster
    names = found.band_names if raster.bands else ()
    return dataclasses.replace(raster, geometry=found.geometry, band_names=names)


def raster_of(pixels: np.ndarray | LazyPixels, bands: bool, name: str = "") -> Raster:
    """A raster of pixels that have been read and checked, and have their channels last."""
    return Raster(pixels, pixels.shape[:-1], -1, pixels.shape[-1] * bands, name)


def wants_bands(color: object) -> bool:
    if color is not False and color != "bands":
        raise ValueError(f"color must be False or 'bands', not {color!r}")
    return color == "bands"


def missing_in(pixels: np.ndarray, bands: int) -> np.ndarray | None:
    """Where pixels are missing, as (*shape, 1), or (*shape, bands) if the bands differ in that."""
    if pixels.dtype.kind != "f" or not (is_missing(pixels.min()) or is_missing(pixels.max())):
        return None
    missing = is_missing(pixels)
    if not bands:
        return functools.reduce(np.logical_or, np.moveaxis(missing, -1, 0))[..., None]
    return missing[..., :1] if (missing == missing[..., :1]).all() else missing


def extremes_of(pixels: np.ndarray, bands: int) -> np.ndarray:
    """(2, bands or 1): the highest valid value, and minus the lowest; −∞ if none is valid."""
    missing, extremes = missing_in(pixels, bands), np.full((2, bands or 1), -np.inf)
    for band, own in enumerate(np.moveaxis(pixels, -1, 0) if bands else [pixels[..., :3]]):
        own = own if missing is None else own[~missing[..., band % missing.shape[-1]]]
        if own.size:
            extremes[:, band] = float(own.max()), -float(own.min())
    return extremes


def cut(box: Box, sides: Sequence[int]) -> list[Box]:
    """A box in parts of at most these sides."""
    axes = zip(box, sides, strict=True)
    spans = ([span[at : at + side] for at in range(0, len(span), side)] for span, side in axes)
    return list(itertools.product(*spans))


def slices_of(box: Sequence[range]) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop) for span in box)


def _from_array(array: Any, channel_axis: int | None, bands: bool, volume: bool) -> Raster:
    if is_tensor(array) or not hasattr(array, "dtype"):
        array = as_array(array)
    shape, rank = tuple(array.shape), 2 + volume
    check_shape_is_known(shape)
    if np.dtype(array.dtype).kind not in "buif":
        raise ImageError(f"the image must hold real numbers, not {array.dtype}")
    if len(shape) not in (rank, rank + 1) or not all(shape):
        expected = "a volume is (D, H, W)" if volume else "an image is (H, W)"
        raise ImageError(f"the image has shape {shape}, but {expected}, with or without channels")
    if len(shape) == rank:
        return Raster(array, shape, None, int(bands), "the image")
    axis = _channel_axis(shape, channel_axis, bands)
    channels = shape[axis]
    bands = bands or (channel_axis is not None and channels not in (1, 3))
    if channels == 4 and not bands:
        if not isinstance(array, np.ndarray):
            raise ImageError("the image has 4 channels; if they are bands, pass channel_axis=-1")
        with naming("the image"):
            require_alpha(array[len(array) // 2] if volume else array)
    sides = shape[:axis] + shape[len(shape) + axis + 1 :]
    return Raster(array, sides, axis, channels * bands, "the image")


def _channel_axis(shape: tuple[int, ...], given: int | None, bands: bool) -> int:
    if given is None:
        if shape[-1] in COLOURS or bands:
            return Layout(None, bands).axis_in(shape)
        volume = f"; {IF_A_VOLUME}" if len(shape) == 3 else ""
        raise ImageError(
            f"the image has shape {shape}, whose last axis is not 1, 3 or 4 channels; "
            f"pass channel_axis if it has bands{volume}"
        )
    if not isinstance(given, numbers.Integral) or not -len(shape) <= given < len(shape):
        raise ValueError(f"channel_axis={given!r} is no axis of an image of shape {shape}")
    return int(given) % len(shape) - len(shape)
