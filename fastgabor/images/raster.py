"""One image or volume that is read a box at a time, so that it may be larger than memory."""

import dataclasses
import functools
import itertools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgabor.images.alpha import require_alpha
from fastgabor.images.decoding import decode_stack
from fastgabor.images.grey import is_missing
from fastgabor.images.pixel_table import pixels_of
from fastgabor.images.planes import Planes
from fastgabor.images.prepare import Contrast, prepare
from fastgabor.images.reader import open_images
from fastgabor.io.arrays import COLOURS, Layout, as_array, check_shape_is_known, is_array, is_tensor
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.items import is_encoded, name_of

Box = tuple[range, ...]  # The pixels along each spatial axis.

FAINTEST = 1e-15  # An image whose largest value is below this cannot be filtered in float32.
_MISSING = "holds NaN, infinity or no-data pixels; fill them first"
_SCANNED_SIDE = 2048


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
    filling: Any = None  # What each channel's missing pixels count as.

    @property
    def in_memory(self) -> bool:
        return isinstance(self.values, np.ndarray) and not isinstance(self.values, np.memmap)

    @property
    def whole(self) -> Box:
        return tuple(map(range, self.shape))

    def read(self, box: Box) -> np.ndarray:
        """A box with its channels last. What lies past an edge comes from the opposite one."""
        origin = self.origin or (0,) * len(box)
        pixels = self._read(
            [range(a.start - at, a.stop - at) for a, at in zip(box, origin, strict=True)]
        )
        if self.filling is not None:
            return np.where(is_missing(pixels), self.filling, pixels)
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
                raise self._error(_MISSING if is_missing(faulty).any() else str(error))
        return planes

    @functools.cached_property
    def peaks(self) -> np.ndarray:
        """The largest absolute value, or each band's."""
        corner = self.origin or (0,) * len(self.shape)
        held = tuple(range(at, at + side) for at, side in zip(corner, self._sides(), strict=True))
        parts = map(self.read, cut(held, [1] * (len(held) - 2) + [_SCANNED_SIDE] * 2))
        peaks = np.zeros(self.bands or 1)
        for part in parts:
            bands = np.moveaxis(part, -1, 0) if self.bands else [part[..., :3]]
            peaks = np.maximum(peaks, [max(float(b.max()), -float(b.min())) for b in bands])
        if is_missing(peaks).any():
            raise self._error(_MISSING)
        return peaks

    def _error(self, cause: str) -> ImageError:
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
        if self.channel_axis is None:
            return as_array(self.values[(*self.index, *key)])[..., None]
        key.insert(len(key) + 1 + self.channel_axis, slice(None))
        return np.moveaxis(as_array(self.values[(*self.index, *key)]), self.channel_axis, -1)


def open_raster(
    image: Any, channel_axis: int | None = None, color: object = False, volume: bool = False
) -> Raster:
    """One image in any form, or a volume as an array or a TIFF. Arrays are not read yet."""
    bands = wants_bands(color)
    if is_array(image) or (volume and not is_encoded(image)):
        return _from_array(image, channel_axis, bands, volume)
    if volume:
        with naming(name_of(image, 0)):
            pixels = decode_stack(image, bands=bands)
        return raster_of(pixels, bands, name_of(image, 0))
    reader, inputs = open_images(image, channel_axis=channel_axis, bands=bands)
    if len(inputs := inputs.listed()) != 1:
        raise ImageError(f"expected one image, not {len(inputs)}")
    with naming(name_of(inputs.images[0], 0)):
        return raster_of(reader.read(inputs.images[0]), reader.bands, inputs.names()[0])


def raster_of(pixels: np.ndarray, bands: bool, name: str = "") -> Raster:
    """A raster of pixels that have been read and checked, and have their channels last."""
    return Raster(pixels, pixels.shape[:-1], -1, pixels.shape[-1] * bands, name)


def wants_bands(color: object) -> bool:
    if color is not False and color != "bands":
        raise ValueError(f"color must be False or 'bands', not {color!r}")
    return color == "bands"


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
        volume = ", or slice_axis if it is a volume" if len(shape) == 3 else ""
        raise ImageError(
            f"the image has shape {shape}, whose last axis is not 1, 3 or 4 channels; "
            f"pass channel_axis if it has bands{volume}"
        )
    if not isinstance(given, numbers.Integral) or not -len(shape) <= given < len(shape):
        raise ValueError(f"channel_axis={given!r} is no axis of an image of shape {shape}")
    return int(given) % len(shape) - len(shape)
