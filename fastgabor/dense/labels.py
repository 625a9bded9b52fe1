"""Reading label images and masks exactly as they are stored, and laying them over their image."""

import dataclasses

import numpy as np

from fastgabor.dense.soft_edges import refuse_ramps, refuse_soft_edges
from fastgabor.images.decoding import decode
from fastgabor.images.formats.described import Described
from fastgabor.images.opening import open_item
from fastgabor.images.raster import Raster, slices_of
from fastgabor.images.reader import read_mask
from fastgabor.io.arrays import COLOURS, as_array, is_array, is_tensor
from fastgabor.io.errors import ImageError, naming
from fastgabor.io.folders import is_file
from fastgabor.io.items import Item, Source, is_encoded, is_path, name_of
from fastgabor.io.masks import turn_hint

_FEW_COLOURS = 8
_IF_MEANT = ". If every value is meant, pass them as an array or a .npy file"


def open_labels(labels: Item, what: str, volume: bool = False) -> Raster:
    """A 2-D or 3-D array, which is not read yet, or a file. `what` names it in errors."""
    if isinstance(labels, Raster):
        return labels
    stored = open_stored_labels(labels, what, volume)
    if stored.channel_axis is None or not isinstance(stored.values, np.ndarray):
        return stored
    with naming(stored.name):
        values = stored_labels(stored.values)
        if stored.values.shape[-1] > 1:
            refuse_soft_edges(values)
        elif values.dtype.kind != "b":
            refuse_ramps(values, _IF_MEANT)
            if values.dtype == np.uint8 and values.max() > _FEW_COLOURS:
                _refuse_soft_palette(labels, values)
    return dataclasses.replace(stored, values=values, channel_axis=None)


def open_stored_labels(labels: Item, what: str, volume: bool) -> Raster:
    """`open_labels`, but a file keeps its channels, which come last."""
    from_file = is_encoded(labels) or isinstance(labels, Source)
    name = f"the {what} ({name_of(labels, 0)})" if from_file else f"the {what}"
    with naming(name):
        found = open_item(labels, volume=volume, bands=False, mask=True)
        if isinstance(found, Described):
            pixels = found.pixels
            if pixels.shape[-1] > 1 and not isinstance(pixels, np.ndarray):
                raise ImageError(f"has {pixels.shape[-1]} channels, not one of labels")
            if found.geometry and found.geometry.source == "medical":
                pixels = _unscaled(np.asarray(pixels))
            return Raster(pixels, pixels.shape[:-1], -1, name=name, geometry=found.geometry)
    if isinstance(found, np.ma.MaskedArray):
        found = found.filled(0)
    elif is_tensor(found) or not is_array(found) or not hasattr(found, "dtype"):
        found = as_array(found)
    shape = tuple(found.shape)
    if found.dtype.kind not in "buif":
        raise ImageError(f"{name} must be whole numbers, not {found.dtype}")
    if isinstance(labels, Source) and not volume and shape[2:] in ((1,), (3,), (4,)):
        return Raster(np.asarray(found), shape[:2], -1, name=name)
    if len(shape) not in ((3,) if volume else (2, 3)):
        raise ImageError(f"{name} must have the shape ({'D, ' * volume}H, W), not {shape}")
    return Raster(found, shape, name=name)


def masked(raster: Raster, mask: Item | None) -> Raster:
    """The image with a user's `mask`, if there is one. Pixels count where it is not 0."""
    if mask is None:
        return raster
    stored = open_stored_labels(mask, "mask", len(raster.shape) == 3)
    if stored.shape[:-1] == raster.shape and stored.shape[-1] in COLOURS:
        stored = dataclasses.replace(stored, shape=raster.shape, channel_axis=-1)
    if stored.in_memory:
        pixels = stored.values if stored.channel_axis else stored.values[..., None]
        rows = pixels.reshape(-1, *pixels.shape[-2:])  # A volume's slices, one below the other.
        inside = read_mask(rows, rows.shape).reshape(stored.shape)
        stored = dataclasses.replace(stored, values=inside, channel_axis=None)
    return dataclasses.replace(raster, mask=aligned(stored, raster, "mask"))


def aligned(labels: Raster, image: Raster, what: str) -> Raster:
    """The labels on the image's own grid: by their coordinates if both have any, or else by shape.

    Labels outside the image are cut off, and where there are none, they are 0.
    """
    verb = "are" if what.endswith("s") else "is"
    if not (labels.geometry and image.geometry and labels.geometry.is_comparable(image.geometry)):
        if labels.shape != image.shape:
            shapes = f"the image is {image.shape}, but the {what} {verb} {labels.shape}"
            raise ImageError(shapes + turn_hint(image.shape, labels.shape))
        return labels
    shape, own_shape = (1, *image.shape)[-3:], (1, *labels.shape)[-3:]
    try:
        matrix, offset = labels.geometry.indices_of(image.geometry, shape)
        if labels.shape == image.shape and (matrix == np.eye(3)).all() and not offset.any():
            return labels
        values = _moved(labels, own_shape, shape, matrix, offset)
    except ImageError as error:
        tool = "SimpleITK.Resample" if image.is_medical else "gdalwarp"
        raise ImageError(
            f"the image and the {what} do not lie on one grid: {error}; resample the {what} to the "
            f"image by nearest neighbours, as with {tool}"
        ) from None
    return Raster(values.reshape(image.shape), image.shape, name=labels.name)


def as_integers(values: np.ndarray, what: str) -> np.ndarray:
    """Labels that were saved as floats, as integers. Others stay as they are."""
    if values.dtype.kind != "f":
        return values
    if not (abs(values) < np.float64(2**63)).all() or (values % 1).any():
        way_out = "put 0 for NaN" if np.isnan(values).any() else "resize them without interpolation"
        raise ImageError(f"the {what} must be whole numbers; {way_out}")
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


def _refuse_soft_palette(item: Item, indices: np.ndarray) -> None:
    """A palette's indices are in no order, so soft edges show only in the brightness."""
    is_picture = is_path(item) and str(item).lower().endswith((".png", ".gif")) and is_file(item)
    if is_picture and (shown := decode(item).astype(np.int32)).shape[2] > 2:
        opacity = shown[..., 3] if shown.shape[2] == 4 else 1
        refuse_ramps(shown[..., :3].sum(axis=2) * opacity * (indices != 0), _IF_MEANT)


def _unscaled(values: np.ndarray) -> np.ndarray:
    """nibabel scales floats to fit a file's integers, so the label 1 may come back as 1.004."""
    if values.dtype.kind != "f":
        return values
    whole = values.round()
    return whole if whole.any() and abs(values - whole).max() < 0.02 else values


def _moved(
    labels: Raster,
    own_shape: tuple[int, ...],
    shape: tuple[int, ...],
    matrix: np.ndarray,
    offset: np.ndarray,
) -> np.ndarray:
    """An array of `shape` that holds at each index the label at `matrix @ index + offset`."""
    own_axes, steps = abs(matrix).argmax(axis=0), matrix.sum(axis=0)
    box, target = [range(0)] * 3, []
    for side, axis, step in zip(shape, own_axes, steps, strict=True):
        sources = offset[axis] + step * np.arange(side)
        if not len(shared := np.flatnonzero((sources >= 0) & (sources < own_shape[axis]))):
            raise ImageError("they do not overlap")
        box[axis] = range(sources[shared].min(), sources[shared].max() + 1)
        target.append(range(shared[0], shared[-1] + 1))
    part = labels.read(tuple(box[-len(labels.shape) :])).reshape([len(span) for span in box])
    if not part.any() and labels.in_memory and labels.values.any():
        raise ImageError("all that is marked lies outside the image")
    values = np.zeros(shape, part.dtype)
    values[slices_of(target)] = np.flip(part.transpose(own_axes), tuple(np.flatnonzero(steps < 0)))
    return values
