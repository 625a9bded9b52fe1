"""From items to pixels: images, runs of images, masks and label images."""

import bisect
import dataclasses
import itertools
import zlib
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import numpy as np

from fastgabor.images.alpha import are_cut_outs, require_alpha
from fastgabor.io.arrays import COLOURS, PLAIN, Layout, as_array
from fastgabor.io.errors import Errors, ImageError, named, naming
from fastgabor.io.folders import file_and_page, file_stamp
from fastgabor.io.inputs import Images, Inputs, held_bytes
from fastgabor.io.items import Element, Snapshot, Source, content_of, is_encoded, is_path, name_of
from fastgabor.io.masks import is_shared, pair_masks
from fastgabor.io.resolve import resolve

_BYTES_AT_ONCE = 32 << 20  # Of pixels that one thread holds, unless one image has more.
_ARRAY_BYTES_AT_ONCE = 128 << 20  # These are in memory already, but Ctrl-C must get its turn.
_RECENT_PATHS = 8192


class _Decoded(Snapshot):
    """Pixels that have been read and checked."""


@dataclasses.dataclass(frozen=True)
class ImageReader:
    """Reads images as the caller's options ask. Its errors do not name the item."""

    layout: Layout = PLAIN
    alpha: bool = False  # A fourth channel is an alpha, whatever it looks like.
    draft: Callable[[Any], Any] | None = None  # From an image's shape to the shape that is needed.

    @property
    def bands(self) -> bool:
        return self.layout.bands

    def open(self, images: Images, mask: Images | None = None) -> Inputs:
        """The images, undecoded, each with its mask."""
        if not isinstance(inputs := images, Inputs):
            reader = self if mask is None else dataclasses.replace(self, draft=None)
            inputs = _steady(resolve(images, self.layout), reader.read)
        if mask is None:
            return inputs
        if getattr(mask, "ndim", 0) == 4 and mask.shape[1] == 1:
            mask = mask[:, 0]  # As PyTorch holds masks.
        masks = _steady(resolve(mask), read_stored)
        if is_shared(mask, masks):
            (name,) = masks.names()
            with naming(f"the mask ({name})"):
                one = _Decoded(name, np.array(read_stored(masks.images[0]), order="C"))
            masks = Inputs([one], single=True)
        return pair_masks(inputs, mask, masks)

    def read(self, item: Any) -> np.ndarray:
        """One item as an (H, W, C) array of real numbers. C is 1, 3 or 4, unless it has bands."""
        content = content_of(item)
        if isinstance(item, _Decoded):
            return content
        if is_encoded(content):
            from fastgabor.images.decoding import decode  # Arrays need no decoders.

            return decode(content, bands=self.bands, alpha=self.alpha, draft=self.draft)
        pixels = _as_image(content)
        self._check_channels(pixels.shape)
        if self._may_be_alpha(pixels.shape):
            require_alpha(pixels)
        return pixels

    def read_some(self, items: Any) -> tuple[Any, Errors]:
        """As many of the first items as fit in memory, and the errors of those that are None.

        Where it can, this does no work in Python for each image, and may give one 4-D array.
        """
        if (arrays := self._plain_arrays(items)) is not None:
            return arrays, {}
        decoded: Any = itertools.repeat(None)
        if isinstance(items, list) and {*map(type, items)} & {str, bytes}:
            from fastgabor.images.compiled.runs import decode_run

            if isinstance(decoded := decode_run(items), np.ndarray):
                return decoded, {}
        images, errors, size = list[Any](), {}, 0
        for item, pixels in zip(items, decoded, strict=False):
            if pixels is None and size >= _BYTES_AT_ONCE:
                break
            if type(pixels) is not np.ndarray:
                source, pixels = item if pixels is None else pixels, None
                try:
                    pixels = self.read(source)
                except ImageError as error:  # Without its traceback, which would hold pixels.
                    errors[len(images)] = type(error)(str(error))
            images.append(pixels)
            size += held_bytes(pixels)
        return images, errors

    def first_bands(self, inputs: Inputs) -> tuple[int, Inputs]:
        """The first readable image's number of bands, or 0 if the images are not read as bands.

        A `channel_axis` implies bands, unless it holds grey or colours. A generator is looked
        into, so use the inputs that come back.
        """
        if not self.bands and self.layout.channel_axis is None:
            return 0, inputs
        images = inputs.images
        if isinstance(images, Iterator):
            images, again = itertools.tee(images)
            inputs = dataclasses.replace(inputs, images=again)
        reader = ImageReader(Layout(self.layout.channel_axis, bands=True))
        first_error = None
        for index, item in enumerate(images):
            try:
                if not self.bands and (isinstance(item, _Decoded) or is_encoded(content_of(item))):
                    return 0, inputs  # A file says for itself what its channels are.
                count = reader.read(item).shape[2]
            except ImageError as error:
                first_error = first_error or named(error, name_of(item, index))
                continue
            colours = count in (1, 3) or (count == 4 and self.alpha)
            return (0 if colours and not self.bands else count), inputs
        if self.bands:
            raise first_error or ImageError("there are no images to tell the number of bands")
        return 0, inputs

    def _plain_arrays(self, items: Any) -> Any:
        """The first items, if they are arrays that need no looking into."""
        stacked = isinstance(items, np.ndarray)
        if stacked:
            items = items[: 1 + _ARRAY_BYTES_AT_ONCE // max(1, items[0].nbytes)]
            shapes, types = {items.shape[1:]}, {items.dtype}
        elif {*map(type, items)} == {np.ndarray}:
            ends = list(itertools.accumulate(map(attrgetter("nbytes"), items)))
            items = items[: 1 + bisect.bisect(ends, _ARRAY_BYTES_AT_ONCE)]
            shapes, types = ({*map(attrgetter(name), items)} for name in ("shape", "dtype"))
        else:
            return None
        if any(dtype.kind not in "buif" for dtype in types):
            return None
        if any(len(shape) not in (2, 3) or 0 in shape for shape in shapes):
            return None
        unusual = [shape for shape in shapes if shape[2:] not in ((), (1,), (3,))]
        try:
            for shape in unusual:
                self._check_channels(shape)
        except ImageError:
            return None
        doubtful = any(map(self._may_be_alpha, unusual))
        if doubtful and not (types == {np.dtype("u1")} and are_cut_outs(items)):
            return None
        if stacked:
            return items if items.ndim == 4 else items[..., None]
        return [array if array.ndim == 3 else array[..., None] for array in items]

    def _check_channels(self, shape: tuple[int, ...]) -> None:
        if self.layout.channel_axis is None:
            self.layout.axis_in(shape)
        elif not self.bands and shape[2] not in COLOURS:
            raise ImageError(f'has {shape[2]} channels, which need color="bands"')

    def _may_be_alpha(self, shape: tuple[int, ...]) -> bool:
        return shape[2] == 4 and not self.bands and not self.alpha


def open_images(
    images: Images,
    mask: Images | None = None,
    channel_axis: int | None = None,
    bands: bool = False,
    alpha: bool = False,
) -> tuple[ImageReader, Inputs]:
    """The images, undecoded, and a reader that knows whether they have bands."""
    reader = ImageReader(Layout(channel_axis, bands), alpha)
    inputs = reader.open(images, mask)
    if not bands:
        count, inputs = reader.first_bands(inputs)
        reader = ImageReader(Layout(channel_axis, count > 0), alpha)
    return reader, inputs


def read_pixels(item: Any) -> np.ndarray:
    """One item as an (H, W, 1, 3 or 4) array of real numbers."""
    return ImageReader().read(item)


def read_stored(item: Any) -> np.ndarray:
    """A mask or label image as (H, W, C): its values as stored, not as a viewer shows them."""
    content = content_of(item)
    if is_encoded(content):
        from fastgabor.images.decoding import decode

        return decode(content, mask=True)
    values = _as_image(content)
    return values[0, ..., None] if len(values) == 1 and values.shape[2] not in COLOURS else values


def read_mask(item: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Which pixels of an image of this shape count: those that are not zero."""
    with naming("its mask"):
        values = read_stored(item)
    if values.shape[:2] != shape[:2] or values.shape[2] not in COLOURS:
        found = values.shape[:2] if values.shape[2] in COLOURS else values.shape
        raise ImageError(f"is {shape[:2]}, but its mask is {found}")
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


def stamp_of(item: Any) -> object:
    """A small value whose `repr` changes when the image does. Outputs store a digest of it."""
    if isinstance(item, str):
        try:
            return file_stamp(file_and_page(item)[0])
        except (OSError, ValueError):
            return None
    if isinstance(item, Source) and (stamp := item.stamp()) is not None:
        return stamp
    try:
        if isinstance(content := content_of(item), str):
            return stamp_of(content)
        if isinstance(content, bytes):
            return len(content), zlib.crc32(content)
        pixels = np.ascontiguousarray(ImageReader(Layout(-1, bands=True)).read(item))
    except ImageError as error:
        return str(error)
    unloaded_rgb = getattr(item, "tile", True) and getattr(item, "mode", "RGB") in ("RGB", "rb")
    file = unloaded_rgb and name_of(item, 0).lower().endswith((".png", ".jpg", ".jpeg"))
    if file and pixels.shape[2] == 3 and pixels.dtype == np.uint8:  # As format 1 stamps them.
        pixels = np.pad(pixels, [(0, 0), (0, 0), (0, 1)], constant_values=255)
    return pixels.shape, pixels.dtype.str, zlib.crc32(pixels.data)


def as_given(item: Any) -> Any:
    """An item as a path, an array or a Pillow image, for other people's estimators."""
    return ImageReader(Layout(-1), alpha=True).read(item) if isinstance(item, Source) else item


def _as_image(item: Any) -> np.ndarray:
    pixels = item if type(item) is np.ndarray else as_array(item)
    if pixels.dtype.kind not in "buif":
        found = "complex values" if pixels.dtype.kind == "c" else type(item).__name__
        raise ImageError(f"expected real pixel values, a PIL image, bytes or a path, not {found}")
    if pixels.ndim not in (2, 3):
        raise ImageError(f"has shape {pixels.shape}; an image is (H, W) or (H, W, channels)")
    if pixels.size == 0:
        raise ImageError(f"has shape {pixels.shape}, and so no pixels")
    return pixels if pixels.ndim == 3 else pixels[:, :, None]


def _steady(inputs: Inputs, read: Callable[[Any], np.ndarray]) -> Inputs:
    return inputs if inputs.count is not None else Inputs(_held(inputs.images, read))


def _held(items: Iterator[Any], read: Callable[[Any], np.ndarray]) -> Iterator[Any]:
    """Copies of a generator's images, since it may reuse one buffer or close its files."""
    versions: dict[str, object] = {}
    for index, item in enumerate(items):
        try:
            if type(item) is np.ndarray:
                item = item.copy()
            elif isinstance(item, Source):
                item = item.fetch() if isinstance(item, Element) else item
            elif isinstance(item, bytes | bytearray):
                item = bytes(item)
            elif not is_encoded(item):
                item = _as_image(item).copy()
            elif not is_path(item):
                item = _Decoded(name_of(item, index), np.array(read(item), order="C"))
        except ImageError as error:
            item = Snapshot(name_of(item, index), error)
        if isinstance(item, str):  # It is read some time after it is named, so it must not change.
            if len(versions) > _RECENT_PATHS:
                versions.clear()
            if versions.setdefault(item, version := stamp_of(item)) != version:
                raise ImageError(f"{item}: was rewritten and named again; yield its pixels instead")
        yield item
