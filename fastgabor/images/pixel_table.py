"""A run of decoded images as one table, so that a kernel can read them all where they lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Decoded = Sequence[np.ndarray] | np.ndarray  # (H, W, C) arrays, or one array of (n, H, W, C).
Form = tuple[np.dtype, tuple[int, ...], tuple[int, ...]]  # An image's dtype, shape and strides.

_KERNEL_TYPES = {np.dtype(name) for name in ("u1", "u2", "f4", "f8")}


class Pixels(NamedTuple):
    """Where some images lie in memory, and the arrays that keep that memory alive."""

    table: np.ndarray  # (image, 2): the address of its first pixel, and its index in `forms`.
    forms: list[Form]
    arrays: list[np.ndarray]


def pixels_of(images: Decoded, bands: bool = False) -> Pixels:
    """The table of some images. With `bands`, each channel counts as an image of its own.

    A grey image in a list may be (H, W).
    """
    stacked = isinstance(images, np.ndarray)
    arrays = list(map(_in_kernel_type, [images] if isinstance(images, np.ndarray) else images))
    forms: dict[Form, int] = {}
    table: list[int] = []
    for array in arrays:
        addresses, shape, strides = [array.ctypes.data], array.shape, array.strides
        if stacked:
            addresses = _along_axis(addresses, shape[0], strides[0])
            shape, strides = shape[1:], strides[1:]
        if len(shape) not in (2, 3):
            raise TypeError(f"an image must be (H, W, C), not {shape}")
        if bands and len(shape) == 3:
            addresses = _along_axis(addresses, shape[2], strides[2])
            shape, strides = shape[:2], strides[:2]
        form = forms.setdefault((array.dtype, shape, strides), len(forms))
        for address in addresses:
            table += address, form
    return Pixels(np.array(table, np.int64).reshape(-1, 2), list(forms), arrays)


def _along_axis(addresses: list[int], length: int, stride: int) -> list[int]:
    return [address + index * stride for address in addresses for index in range(length)]


def _in_kernel_type(pixels: np.ndarray) -> np.ndarray:
    """The array itself if kernels can read it, or else a copy in a type that holds its values."""
    dtype = pixels.dtype
    if dtype in _KERNEL_TYPES:
        return pixels
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return pixels.astype(f"u{dtype.itemsize}")
    return pixels.astype("f4" if np.can_cast(dtype, "f4") else "f8")
