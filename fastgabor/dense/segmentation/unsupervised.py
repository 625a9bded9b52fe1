"""`segment`: an image's textures, found with no examples."""

import math
import numbers
from typing import Literal

import numpy as np

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.libraries import serial_libraries
from fastgabor.dense.labels import masked
from fastgabor.dense.maps.plan import Spacing
from fastgabor.dense.segmentation import textures
from fastgabor.dense.segmentation.cells import (
    HALO,
    Cells,
    bank_for_cells,
    blurred,
    cell_side,
    describe,
    slow_features,
)
from fastgabor.dense.segmentation.channels import FilledImage, fit_mixing, read_planes
from fastgabor.dense.segmentation.merging import compacted, merged
from fastgabor.dense.segmentation.plain_shapes import plain_regions
from fastgabor.dense.segmentation.potts import interior, relabel
from fastgabor.dense.segmentation.superpixels import superpixels
from fastgabor.filters.bank import GaborBank, check_bank, spacing_of
from fastgabor.images.raster import Raster, open_raster
from fastgabor.io.arrays import COLOURS, is_array
from fastgabor.io.errors import ImageError
from fastgabor.io.items import Item

MOST_CLASSES = 255

_LEAST_PIXELS = 16  # For each class.
_ORIENTATIONS = 8
_STEP = 7.0  # Between superpixels, in cells.
_MOST_ALONG = 1000  # The most superpixels along a long, thin image.
_BLUR = 1.5  # In cells.
_DIRECTIONS = 15
_RIM, _RIM_WEIGHT = 2, 0.1  # Cells whose filters reach over their region's edge count for less.
_THIN = 0.2  # The share of a region that must lie within its rim.
_ROUNDS = 2
_FOR_VOLUMES = (
    "segment divides one 2-D image; give it one slice, or draw strokes on a few slices and use "
    "PixelClassifier(volume=True) (--scribbles with --volume)"
)


def segment(
    image: Item,
    n: int,
    bank: GaborBank | None = None,
    *,
    mask: Item | None = None,
    channel_axis: int | None = None,
    color: Literal[False, "bands"] = False,
    spacing: Spacing = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Divide an image into `n` classes by texture, and by colour where it has some.

    A class may lie in several places. Nothing is random, so an image always gives the same labels.

    Parameters
    ----------
    image
        An array, a path or a PIL image. Regions should be 70 pixels across or more in an image of
        512×512; for thin or small things, use `PixelClassifier`.
    n
        The number of classes, from 1 to 255.
    bank
        By default 8 orientations at 5 or 6 wavelengths, which grow with the image.
    mask
        An array or a file that is non-zero where the image counts. Nothing outside it, and no
        missing pixel, has any effect on the labels.
    channel_axis, color, spacing, n_jobs
        As for `feature_maps`, except that colours are always used.

    Returns
    -------
    int32 array
        (H, W): labels from 1 to `n`, numbered as they first appear. Masked and missing pixels
        are 0. A flat image is all 1.

    Examples
    --------
    >>> y, x = np.mgrid[:128, :192]
    >>> labels = segment(np.where(x < 100, np.sin(x), np.sin(y)), 2)
    >>> labels[64, [0, 95, 105, 191]].tolist()
    [1, 1, 2, 2]
    """
    shape = tuple(image.shape) if is_array(image) else ()
    if len(shape) == 3 and shape[2] not in COLOURS and channel_axis is None and not color:
        raise ImageError(
            f"the image has shape {shape}; pass channel_axis if it has bands. If it is a volume: "
            f"{_FOR_VOLUMES}"
        )
    raster = masked(open_raster(image, channel_axis, color), mask)
    return segment_raster(raster, n, bank, thread_count(n_jobs), spacing)


@serial_libraries()
def segment_raster(
    raster: Raster, n: int, bank: GaborBank | None, threads: int, spacing: Spacing = None
) -> np.ndarray:
    """`segment` for an image that is open."""
    if len(raster.shape) == 3:
        raise raster.error(f"is a volume, but {_FOR_VOLUMES}")
    _check_count(n, math.prod(raster.shape), f"an image of {raster.shape}")
    if spacing is None and bank is not None and not raster.is_medical:
        spacing = spacing_of(check_bank(bank))
    steps, reach = raster.spacing(spacing), HALO * cell_side(raster.shape)
    image = read_planes(raster, raster.whole, (reach, reach), None, threads)
    if image.inside is None:
        return _segment(image, int(n), bank, steps, raster.bands > 0, threads)
    labels = np.zeros(raster.shape, np.int32)
    if valid := int(image.inside.sum()):
        _check_count(n, valid, f"the {valid:,} pixels that are neither masked nor missing")
        rows, columns = (np.flatnonzero(image.inside.any(axis=axis)) for axis in (1, 0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        image = image._replace(values=image.values[:, *box], inside=image.inside[box])
        labels[box] = _segment(image, int(n), bank, steps, raster.bands > 0, threads)
    return labels


def _check_count(n: object, pixels: int, where: str) -> None:
    most = max(1, min(MOST_CLASSES, pixels // _LEAST_PIXELS))
    if not isinstance(n, numbers.Integral) or isinstance(n, bool) or not 1 <= int(n) <= most:
        raise ValueError(f"n must be a whole number from 1 to {most} for {where}, not {n!r}")


def _segment(
    image: FilledImage,
    count: int,
    bank: GaborBank | None,
    spacing: tuple[float, ...],
    bands: bool,
    threads: int,
) -> np.ndarray:
    shape, mixing = image.values.shape[1:], fit_mixing([image], bands)
    inside, side = np.ones(shape, bool) if image.inside is None else image.inside, cell_side(shape)
    bank = bank_for_cells(bank, side, spacing, _ORIENTATIONS)
    if count == 1 or not mixing.matrix.any():
        return inside.astype(np.int32)
    if (labels := plain_regions(mixing.apply(image.values), image.inside, count)) is None:
        cells = describe(image, mixing, side, bank, threads)
        labels = _label_pixels(cells, _label_cells(cells, count, threads), inside, threads)
    order, numbering = _in_order(labels[inside]), np.zeros(count, np.int32)
    numbering[order] = np.arange(1, len(order) + 1)
    return numbering[labels] * inside


def _label_cells(cells: Cells, count: int, threads: int) -> np.ndarray:
    """Each cell's class. It fits too many regions at first, so that few straddle two textures."""
    smooth, inside = blurred(cells, _BLUR, threads), cells.inside
    (slow,) = slow_features([smooth], _DIRECTIONS)
    step = max(1.0, min(_STEP, math.sqrt(inside.sum() / max(64, 6 * count))))
    step = max(step, max(inside.shape) / _MOST_ALONG)
    labels, surplus = _spread(superpixels(slow, step), inside), min(count + 6, 32)
    labels = merged(smooth.samples, labels, inside.astype("f4"), count + surplus, cells.nuisance)
    labels, weights = _without_seams(_refitted(cells, labels, count, threads), count)
    labels = merged(smooth.samples, labels, weights * inside, count, cells.nuisance)
    for _ in range(_ROUNDS):
        labels = _refitted(cells, labels, count, threads)
    return labels


def _label_pixels(cells: Cells, labels: np.ndarray, inside: np.ndarray, threads: int) -> np.ndarray:
    found = textures.fit_textures([cells], [labels], np.arange(labels.max() + 1))
    votes = textures.votes(cells, found, threads, labels)
    pixels = textures.winners(votes, cells.side, inside.shape)
    if len(_in_order(pixels[inside])) <= labels.max():
        coarse = labels.repeat(cells.side, 0).repeat(cells.side, 1)
        coarse = coarse[: inside.shape[0], : inside.shape[1]]
        pixels[inside] = _keeping_all(pixels[inside], coarse[inside])
    return pixels


def _spread(labels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Each cell's label if it is `kept`, and otherwise that of the nearest cell that is."""
    if kept.all():
        return labels
    from scipy import ndimage  # Slow to import, and often not needed.

    nearest = ndimage.distance_transform_cdt(~kept, return_distances=False, return_indices=True)
    return labels[tuple(nearest)]


def _without_seams(labels: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """Labels with thin regions given to their neighbours, and each cell's weight for merging.

    Filters respond to a strong edge unlike to either side, so it would become a class of its own.
    """
    flat, inside = labels.ravel(), interior(labels, _RIM)
    thin = np.bincount(flat, inside.ravel()) < _THIN * np.bincount(flat)
    if not thin.any() or (~thin).sum() < least:
        return labels, inside.clip(np.float32(_RIM_WEIGHT))
    seams = thin[labels]
    labels = _spread(labels, ~seams)
    return labels, interior(labels, _RIM).clip(np.float32(_RIM_WEIGHT)) * ~seams


def _refitted(cells: Cells, labels: np.ndarray, least: int, threads: int) -> np.ndarray:
    """Each cell given to the region that explains it best, with `least` regions kept."""
    gaussians = textures.fit_cells([cells], [labels])
    new = relabel(textures.cell_costs(cells, gaussians, threads), textures.STIFFNESS)
    if len(_in_order(new[cells.inside])) < least:
        new[cells.inside] = _keeping_all(new[cells.inside], labels[cells.inside])
    return compacted(_spread(new, cells.inside))


def _keeping_all(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """`new`, with each class that it has lost back in its `old` place."""
    while not (kept := np.bincount(new.ravel(), minlength=old.max() + 1)[old] > 0).all():
        new = np.where(kept, new, old)
    return new


def _in_order(labels: np.ndarray) -> np.ndarray:
    """The labels in the order in which they appear."""
    flat = labels.ravel()
    starts = flat[np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]]
    return starts[np.sort(np.unique(starts, return_index=True)[1])]
