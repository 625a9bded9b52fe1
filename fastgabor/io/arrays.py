"""What an array is: one image or a stack, and which axis holds the channels."""

import dataclasses
import numbers
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastgabor.io.errors import ImageError

COLOURS = (1, 3, 4)  # The channels of grey, RGB and RGBA.


@dataclasses.dataclass(frozen=True)
class Layout:
    """What the caller has said of their arrays: the channels' axis, and whether they are bands."""

    channel_axis: int | None = None
    bands: bool = False

    def __post_init__(self) -> None:
        if (axis := self.channel_axis) is None:
            return
        if not isinstance(axis, numbers.Integral) or isinstance(axis, bool) or abs(axis) > 3:
            raise ValueError(f"channel_axis must be a whole number from -3 to 3, not {axis!r}")

    def is_stack(self, shape: tuple[int, ...]) -> bool:
        """Whether an array holds many images. A shape with two likely meanings is refused."""
        try:
            if len(shape) == 3 and self.channel_axis is None and shape[2] not in COLOURS:
                return _is_grey_stack(shape, self.bands)
            if len(shape) in (3, 4):
                self.axis_in(shape)
        except ImageError as error:
            raise ImageError(f"an array {error}") from None
        return len(shape) == 4

    def axis_in(self, shape: tuple[int, ...]) -> int:
        """The channels' axis in one image or a stack of them, counted from the end."""
        if self.channel_axis is None:
            if shape[-1] in COLOURS or (self.bands and shape[-1] < min(shape[-3:-1])):
                return -1
            raise ImageError(
                f"has shape {shape}, whose last axis is not 1, 3 or 4 channels. Pass "
                f"channel_axis={len(shape) - 3} if channels come first, "
                "or channel_axis=-1 if the last axis holds bands"
            )
        axis = self.channel_axis - len(shape) * (self.channel_axis >= 0)
        # A wrong axis often gives an absurd image, a few pixels wide and with very many bands.
        between = axis == -2 and self.channel_axis > 0
        absurd = between and shape[-2] > max(4, min(shape[-3:]))
        if axis in (-3, -1) and not self.bands:
            absurd = shape[axis] > 4 and min(shape[-2], shape[-4 - axis]) in COLOURS
        if absurd or axis not in (-3, -2, -1):
            raise ImageError(
                f"has shape {shape}, which channel_axis={self.channel_axis} does not fit. Pass "
                "channel_axis=-3 if channels come before the rows, -1 if they come last, "
                "or -2 if they lie between rows and columns"
            )
        return axis

    def from_the_end(self, shape: tuple[int, ...]) -> "Layout":
        """The layout with a negative axis, which fits both a stack and each image in it."""
        if self.channel_axis is None or len(shape) not in (3, 4):
            return Layout(None, self.bands)
        return Layout(self.axis_in(shape), self.bands)

    def channels_last(self, array: Any) -> Any:
        """A view of a NumPy or Dask array. An array without channels stays as it is."""
        if self.channel_axis is None or array.ndim not in (3, 4):
            return array
        axis = array.ndim + self.axis_in(array.shape)
        return array.transpose(*range(axis), *range(axis + 1, array.ndim), axis)


PLAIN = Layout()


def _is_grey_stack(shape: tuple[int, ...], bands: bool) -> bool:
    """Whether an array is (n, H, W), where it might also be (H, W, bands) or (bands, H, W)."""
    if bands and shape[2] < min(shape[:2]):
        return False
    if not bands and shape[2] != 2 and 3 * shape[2] >= min(shape[:2]):
        return True
    axis = 0 if bands else -1
    raise ImageError(
        f"of shape {shape} may be one image of {shape[axis]} channels (pass channel_axis={axis}) "
        f"or {shape[0]} images of {shape[1]}×{shape[2]} (pass a list of them)"
    )


def is_array(item: Any) -> bool:
    """Whether it is an array of numbers from any library, and not one of paths or images."""
    if not hasattr(item, "shape"):
        return False
    dtype = item.dtype if hasattr(item, "dtype") else np.asarray(item).dtype
    return getattr(dtype, "kind", "f" if len(item.shape) > 1 else "O") not in "OUST"


def is_dask_array(item: object) -> bool:
    """Whether it is a Dask array. This does not import Dask."""
    return isinstance(item, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_tensor(item: object) -> bool:
    """Whether it is a PyTorch tensor. This does not import PyTorch."""
    return isinstance(item, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_array(item: Any) -> np.ndarray:
    """Any library's array as NumPy's, uncopied if possible. Masked pixels become NaN."""
    if is_tensor(item):
        if item.device.type != "cpu":
            raise ImageError(f"is a tensor on the device {item.device}; pass its .cpu()")
        narrow = item.is_floating_point() and item.element_size() < 4  # NumPy has no bfloat16.
        return (item.float() if narrow else item).detach().numpy()
    if hasattr(item, "get_fdata"):
        raise ImageError("nibabel's images cannot be read; pass the path of the file")
    if is_dask_array(item):  # np.asarray would drop the masks of its blocks.
        item = item.compute()
    if hasattr(item, "mask") and np.ma.is_masked(item):
        return item.astype(np.result_type(item.dtype, np.float32)).filled(np.nan)
    try:
        return np.asarray(item)
    except ValueError as error:
        raise ImageError("has rows of unequal lengths") from error


def as_image(item: Any) -> np.ndarray:
    """An array of any library as real values of (H, W, C), uncopied if possible."""
    pixels = item if type(item) is np.ndarray else as_array(item)
    if pixels.dtype.kind not in "buif":
        found = "complex values" if pixels.dtype.kind == "c" else type(item).__name__
        raise ImageError(f"expected real pixel values, a PIL image, bytes or a path, not {found}")
    if pixels.ndim not in (2, 3):
        raise ImageError(f"has shape {pixels.shape}; an image is (H, W) or (H, W, channels)")
    if pixels.size == 0:
        raise ImageError(f"has shape {pixels.shape}, and so no pixels")
    return pixels if pixels.ndim == 3 else pixels[:, :, None]


def dask_stack(images: Any, layout: Layout) -> Any:
    """A Dask array as a stack with its channels last, and whole images in each block."""
    check_shape_is_known(images.shape)
    stacked, images = layout.is_stack(images.shape), layout.channels_last(images)
    stack = images if stacked else images[None]
    return stack.rechunk(dict.fromkeys(range(1, stack.ndim), -1))


def check_shape_is_known(shape: tuple[float, ...]) -> None:
    if np.isnan(shape).any():
        raise ValueError("the Dask array's shape is unknown; call its compute_chunk_sizes() first")


def check_out(out: object, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Refuse a user's `out` array unless the results fit it exactly."""
    if not isinstance(out, np.ndarray) or out.shape != shape or out.dtype != dtype:
        found = f"{out.dtype} {out.shape}" if isinstance(out, np.ndarray) else type(out).__name__
        raise ValueError(f"out must be a {np.dtype(dtype)} array of shape {shape}, not {found}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return out
