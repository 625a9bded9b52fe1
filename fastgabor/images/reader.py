"""From items to pixels: images, runs of images, masks and label images."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from fastgabor.images.alpha import require_alpha
from fastgabor.images.bands import band_names_of, band_order
from fastgabor.images.decoding import decode, geometry_in
from fastgabor.images.geometry import Geometry
from fastgabor.images.pixel_table import Decoded
from fastgabor.images.resize import Shape
from fastgabor.images.snapshots import DecodedSnapshot, with_snapshots
from fastgabor.io.arrays import COLOURS, PLAIN, Layout, as_image
from fastgabor.io.errors import Errors, ImageError, named, naming
from fastgabor.io.inputs import Column, Images, Inputs
from fastgabor.io.items import Item, Source, content_of, is_encoded, name_of
from fastgabor.io.masks import is_shared, pair_masks, turn_hint
from fastgabor.io.resolve import resolve

_BYTES_AT_ONCE = 32 << 20  # One thread holds this many bytes of pixels, or else one image.
_TINY_BYTES = 16 << 10
_NO_PIXELS = np.zeros((1, 1, 1), np.uint8)  # Stands in for an image that could not be read.


@dataclasses.dataclass(slots=True)
class _SharedMask(DecodedSnapshot):
    """One mask for all images, which is decoded only once."""

    geometry: Geometry | None = None


@dataclasses.dataclass(frozen=True)
class ImageReader:
    """Reads images as the caller's options ask. Its errors do not name the item."""

    layout: Layout = PLAIN
    alpha: bool = False  # A fourth channel is an alpha, whatever it looks like.
    draft: Callable[[Shape], Shape] | None = None  # From an image's shape to its working shape.
    band_count: int = 0  # If it is not 0, an image with another number of bands is refused.
    band_names: tuple[str, ...] = ()  # A file that names its bands gives them in this order.

    @property
    def bands(self) -> bool:
        return self.layout.bands

    def open(
        self, images: Images, mask: Images | None = None, skip_missing: bool = False
    ) -> Inputs:
        """The images, undecoded, each with its mask. See `pair_masks` for `skip_missing`."""
        if not isinstance(inputs := images, Inputs):
            reader = self if mask is None else dataclasses.replace(self, draft=None)
            inputs = with_snapshots(resolve(images, self.layout), reader.read)
        if mask is None:
            return inputs
        if getattr(mask, "ndim", 0) == 4 and mask.shape[1] == 1:
            mask = mask[:, 0]  # As PyTorch holds masks.
        masks = with_snapshots(resolve(mask), read_stored)
        if is_shared(mask, masks):
            (name,) = masks.names()
            with naming(f"the mask ({name})"):
                values = np.array(read_stored(item := masks.images[0]), order="C")
            one = _SharedMask(name, values, geometry=geometry_in(item))
            masks = Inputs([one], single=True)
        return pair_masks(inputs, mask, masks, skip_missing)

    def read(self, item: Item) -> np.ndarray:
        """One item as an (H, W, C) array of real numbers. C is 1, 3 or 4, unless it has bands."""
        pixels = content = content_of(item)
        if not isinstance(content, np.ndarray) and is_encoded(content):
            pixels = decode(content, bands=self.bands, alpha=self.alpha, draft=self.draft)
            if self.band_names and (order := band_order(band_names_of(content), self.band_names)):
                pixels = pixels[..., order] if len(order) == pixels.shape[2] else pixels
        elif not isinstance(item, DecodedSnapshot):
            self._check_channels(pixels := as_image(pixels))
        if self.band_count and pixels.shape[2] != self.band_count:
            count = self.band_count
            raise ImageError(f"has {pixels.shape[2]} bands, but the features are of {count}")
        return pixels

    def read_some(self, items: Column) -> tuple[Decoded, Errors]:
        """As many of the first items as fit in memory, and the errors of the bad ones among them.

        A stack usually stays one (n, H, W, C) array.
        """
        images, errors, size, items = [], {}, 0, _stacked_if_tiny(items)
        for index, item in enumerate(items):
            try:
                images.append(pixels := self.read(item))
            except ImageError as error:
                errors[index] = type(error)(str(error))  # Its traceback would hold on to pixels.
                images.append(pixels := _NO_PIXELS)
            # The images of a stack are alike, so only an alpha needs checking in each.
            if isinstance(items, np.ndarray) and not (errors or self._may_have_alpha(pixels)):
                count = 1 + _BYTES_AT_ONCE // pixels.nbytes
                return items[:count] if items.ndim == 4 else items[:count, ..., None], {}
            if (size := size + pixels.nbytes) >= _BYTES_AT_ONCE:
                break
        return images, errors

    def first_bands(self, inputs: Inputs) -> tuple[int, tuple[str, ...], Inputs]:
        """The number and names of the first readable image's bands; 0 if it is not read as bands.

        A `channel_axis` implies bands, unless it holds grey or colours. This advances a
        generator, so use the inputs that come back.
        """
        if not self.bands and self.layout.channel_axis is None:
            return 0, (), inputs
        images = inputs.images
        if isinstance(images, Iterator):
            images, again = itertools.tee(images)
            inputs = dataclasses.replace(inputs, images=again)
        reader = ImageReader(Layout(self.layout.channel_axis, bands=True))
        first_error = None
        for index, item in enumerate(images):
            try:
                is_file = isinstance(item, DecodedSnapshot) or is_encoded(content_of(item))
                if is_file and not self.bands:
                    return 0, (), inputs  # A file says for itself what its channels are.
                count = reader.read(item).shape[2]
                names = band_names_of(content_of(item)) if is_file else ()
            except ImageError as error:
                first_error = first_error or named(error, name_of(item, index))
                continue
            colours = count in (1, 3) or (count == 4 and self.alpha)
            count = 0 if colours and not self.bands else count
            return count, names if len(names) == count else (), inputs
        if self.bands:
            raise first_error or ImageError("there are no images to tell the number of bands")
        return 0, (), inputs

    def _check_channels(self, pixels: np.ndarray) -> None:
        if pixels.shape[2] in (1, 3):
            return
        if self.layout.channel_axis is None:
            self.layout.axis_in(pixels.shape)
        elif not self.bands and pixels.shape[2] not in COLOURS:
            raise ImageError(f'has {pixels.shape[2]} channels, which need color="bands"')
        if self._may_have_alpha(pixels):
            require_alpha(pixels)

    def _may_have_alpha(self, pixels: np.ndarray) -> bool:
        return pixels.shape[2] == 4 and not self.bands and not self.alpha


def _stacked_if_tiny(items: Column) -> Column:
    """Tiny arrays of one form are quicker to copy into a stack than to check one by one."""
    first = items[0]
    is_tiny = type(first) is np.ndarray and first.ndim > 1 and first.nbytes <= _TINY_BYTES
    if is_tiny and first.flags.c_contiguous and isinstance(items, list) and len(items) > 1:
        forms = {type(it) is np.ndarray and (it.shape, it.strides, it.dtype) for it in items}
        if len(forms) == 1:
            return np.array(items)
    return items


def open_images(
    images: Images, channel_axis: int | None = None, bands: bool = False, alpha: bool = False
) -> tuple[ImageReader, Inputs]:
    """The images, undecoded, and a reader that knows whether they have bands."""
    reader = ImageReader(Layout(channel_axis, bands), alpha)
    inputs = reader.open(images)
    if not bands:
        count, _, inputs = reader.first_bands(inputs)
        reader = ImageReader(Layout(channel_axis, count > 0), alpha)
    return reader, inputs


def read_pixels(item: Item) -> np.ndarray:
    """One item as an (H, W, 1, 3 or 4) array of real numbers."""
    return ImageReader().read(item)


def read_stored(item: Item) -> np.ndarray:
    """A mask or label image as (H, W, C): its values as stored, not as a viewer shows them."""
    content = content_of(item)
    if is_encoded(content):
        return decode(content, mask=True)
    values = as_image(content)
    return values[0, ..., None] if len(values) == 1 and values.shape[2] not in COLOURS else values


def read_mask(item: Item, shape: tuple[int, ...]) -> np.ndarray:
    """Which pixels of an image of this shape count: those that are not zero."""
    with naming("its mask"):
        values = read_stored(item)
    if values.shape[:2] != shape[:2] or values.shape[2] not in COLOURS:
        found = values.shape[:2] if values.shape[2] in COLOURS else values.shape
        raise ImageError(f"is {shape[:2]}, but its mask is {found}{turn_hint(shape[:2], found)}")
    if values.dtype == bool and values.shape[2] == 1:
        return values[..., 0]
    if values.shape[2] == 4 and values[..., 3].min() < values[..., 3].max():
        raise ImageError("its mask is partly transparent; pass the channel that marks the region")
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise ImageError("its mask holds NaN; pass the booleans that mark the region")
    inside = np.asarray(values[..., :3].any(axis=2))
    if inside.all() and (values != values[0, 0]).any():
        raise ImageError(
            "its mask has several values but no zero, so all of it would count; pass booleans "
            "such as mask == 2, or use region_features for a row for each value"
        )
    return inside


def require_same_place(image: Item, mask: Item, shape: tuple[int, ...]) -> None:
    """Refuse a mask that has its image's shape, if both are maps and it lies elsewhere."""
    place = mask.geometry if isinstance(mask, _SharedMask) else geometry_in(mask)
    if place is None or (own := geometry_in(image)) is None or not place.is_comparable(own):
        return
    with contextlib.suppress(ImageError):
        matrix, offset = place.indices_of(own, (1, *shape[:2]))
        if (matrix == np.eye(3)).all() and not offset.any():
            return
    raise ImageError(
        "its mask lies elsewhere on the map, or another way round; resample the mask to the image, "
        "as with gdalwarp, or pass it as an array to go by its shape"
    )


def as_given(item: Item) -> Item:
    """An item as a path, an array or a Pillow image, for other people's estimators."""
    return ImageReader(Layout(-1), alpha=True).read(item) if isinstance(item, Source) else item
