"""Reading label images and scribbles: whole numbers, exactly as they are stored."""

from typing import Any

import numpy as np

from fastgabor.images.decoding import decode_stack
from fastgabor.images.raster import Raster
from fastgabor.images.reader import read_stored
from fastgabor.io.arrays import as_array, is_array, is_tensor
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.items import Source, content_of, is_encoded, name_of


def open_labels(labels: Any, what: str, volume: bool = False) -> Raster:
    """A 2-D or 3-D array, which is not read yet, or a file. `what` names it in errors."""
    if is_encoded(labels) or isinstance(labels, Source):
        with naming(f"the {what} ({name_of(labels, 0)})"):
            stored = decode_stack(content_of(labels), mask=True) if volume else read_stored(labels)
            labels = stored_labels(stored)
    elif isinstance(labels, np.ma.MaskedArray):
        labels = labels.filled(0)
    elif is_tensor(labels) or not is_array(labels) or not hasattr(labels, "dtype"):
        labels = as_array(labels)
    shape = tuple(labels.shape)
    if labels.dtype.kind not in "buif":
        raise ImageError(f"the {what} must be whole numbers, not {labels.dtype}")
    if len(shape) not in ((3,) if volume else (2, 3)):
        raise ImageError(f"the {what} have shape {shape}, not ({'D, ' * volume}H, W)")
    return Raster(labels, shape)


def as_integers(values: np.ndarray, what: str) -> np.ndarray:
    """Labels that were saved as floats, as integers. Others stay as they are."""
    if values.dtype.kind != "f":
        return values
    if not (abs(values) < np.float64(2**63)).all() or (values % 1).any():
        raise ImageError(f"the {what} must be whole numbers; resize them without interpolation")
    return values.astype(np.int64)


def scribbled(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns where labels are not −1. `np.nonzero` is several times as slow."""
    return np.divmod(np.flatnonzero(labels >= 0), labels.shape[1])


def stored_labels(values: np.ndarray) -> np.ndarray:
    """A file's values, with their channels last, as one number for each pixel."""
    if values.shape[-1] == 1:
        return values[..., 0]
    if values.shape[-1] not in (3, 4) or values.dtype.kind != "u" or values.itemsize > 2:
        raise ImageError(f"has {values.shape[-1]} channels of {values.dtype}, not one of labels")
    colours = colour_numbers(values)
    grey = (values[..., 0] == values[..., 1]) & (values[..., 1] == values[..., 2])
    return colours >> 16 * values.itemsize if (grey | (colours == 0)).all() else colours


def colour_numbers(values: np.ndarray) -> np.ndarray:
    """RGB or RGBA as in #rrggbb, and 0 where it is transparent."""
    red, green, blue = np.moveaxis(values[..., :3].astype(np.int64), -1, 0)
    shown, bits = values[..., 3] > 0 if values.shape[-1] == 4 else True, 8 * values.itemsize
    return np.asarray((red << 2 * bits | green << bits | blue) * shown)
