"""`segment`: an image's textures, found with no examples."""

import math
import numbers
from typing import Any, Literal

import numpy as np

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.libraries import serial_libraries
from fastgabor.dense.segmentation import textures
from fastgabor.dense.segmentation.cells import (
    Cells,
    blurred,
    cell_side,
    default_bank,
    describe,
    slow_features,
)
from fastgabor.dense.segmentation.channels import fit_mixing, read_planes
from fastgabor.dense.segmentation.merging import compacted, merged
from fastgabor.dense.segmentation.plain_shapes import plain_regions
from fastgabor.dense.segmentation.potts import interior, relabel
from fastgabor.dense.segmentation.superpixels import superpixels
from fastgabor.filters.bank import GaborBank, check_bank
from fastgabor.images.raster import Raster, open_raster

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


def segment(
    image: Any,
    n: int,
    bank: GaborBank | None = None,
    *,
    channel_axis: int | None = None,
    color: Literal[False, "bands"] = False,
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
    channel_axis, color, n_jobs
        As for `feature_maps`, except that colours are always used.

    Returns
    -------
    int32 array
        (H, W): labels from 1 to `n`, numbered as they first appear. A flat image is all 1.

    Examples
    --------
    >>> y, x = np.mgrid[:128, :192]
    >>> labels = segment(np.where(x < 100, np.sin(x), np.sin(y)), 2)
    >>> labels[64, [0, 95, 105, 191]].tolist()
    [1, 1, 2, 2]
    """
    return segment_raster(open_raster(image, channel_axis, color), n, bank, thread_count(n_jobs))


@serial_libraries()
def segment_raster(raster: Raster, n: int, bank: GaborBank | None, threads: int) -> np.ndarray:
    """`segment` for an image that is open."""
    _check_count(n, raster.shape)
    side = cell_side(raster.shape)
    bank = default_bank(side, _ORIENTATIONS) if bank is None else check_bank(bank)
    planes = read_planes(raster, raster.whole, threads)
    mixing = fit_mixing([planes], raster.bands > 0)
    if n == 1 or not mixing.matrix.any():
        return np.ones(raster.shape, np.int32)
    planes = mixing.apply(planes)
    if (labels := plain_regions(planes, int(n))) is None:
        cells = describe(planes, mixing.textured, side, bank, threads)
        labels = _label_pixels(cells, _label_cells(cells, int(n), threads), raster.shape, threads)
    order, numbering = _in_order(labels), np.zeros(n, np.int32)
    numbering[order] = np.arange(1, len(order) + 1)
    return numbering[labels]


def _check_count(n: object, shape: tuple[int, ...]) -> None:
    most = max(1, min(MOST_CLASSES, math.prod(shape) // _LEAST_PIXELS))
    if not isinstance(n, numbers.Integral) or isinstance(n, bool) or not 1 <= int(n) <= most:
        raise ValueError(
            f"n must be a whole number from 1 to {most} for an image of {shape}, not {n!r}"
        )


def _label_cells(cells: Cells, count: int, threads: int) -> np.ndarray:
    """Each cell's class. It fits too many regions at first, so that few straddle two textures."""
    smooth, shape = blurred(cells, _BLUR, threads), cells.samples.shape[1:]
    (slow,) = slow_features([smooth], _DIRECTIONS)
    step = max(1.0, min(_STEP, math.sqrt(math.prod(shape) / max(64, 6 * count))))
    step = max(step, max(shape) / _MOST_ALONG)
    labels, surplus = superpixels(slow, step), min(count + 6, 32)
    labels = merged(smooth, labels, np.ones(shape, np.float32), count + surplus, cells.nuisance)
    labels, weights = _without_seams(_refitted(cells, labels, count, threads), count)
    labels = merged(smooth, labels, weights, count, cells.nuisance)
    for _ in range(_ROUNDS):
        labels = _refitted(cells, labels, count, threads)
    return labels


def _label_pixels(
    cells: Cells, labels: np.ndarray, shape: tuple[int, ...], threads: int
) -> np.ndarray:
    found = textures.fit_textures([cells], [labels], np.arange(labels.max() + 1))
    votes = textures.votes(cells, found, threads, labels)
    pixels = textures.winners(votes, cells.side, shape)
    if len(_in_order(pixels)) > labels.max():
        return pixels
    coarse = labels.repeat(cells.side, 0).repeat(cells.side, 1)
    return _keeping_all(pixels, coarse[: shape[0], : shape[1]])


def _without_seams(labels: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """Labels with thin regions given to their neighbours, and each cell's weight for merging.

    Filters respond to a strong edge unlike to either side, so it would become a class of its own.
    """
    flat, inside = labels.ravel(), interior(labels, _RIM)
    thin = np.bincount(flat, inside.ravel()) < _THIN * np.bincount(flat)
    if not thin.any() or (~thin).sum() < least:
        return labels, inside.clip(np.float32(_RIM_WEIGHT))
    from scipy import ndimage  # Slow to import, and often not needed.

    seams = thin[labels]
    nearest = ndimage.distance_transform_cdt(seams, return_distances=False, return_indices=True)
    labels = labels[tuple(nearest)]
    return labels, interior(labels, _RIM).clip(np.float32(_RIM_WEIGHT)) * ~seams


def _refitted(cells: Cells, labels: np.ndarray, least: int, threads: int) -> np.ndarray:
    """Each cell given to the region that explains it best, with `least` regions kept."""
    gaussians = textures.fit_cells([cells], [labels])
    new = relabel(textures.cell_costs(cells, gaussians, threads), textures.STIFFNESS)
    return compacted(new if compacted(new).max() + 1 >= least else _keeping_all(new, labels))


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
