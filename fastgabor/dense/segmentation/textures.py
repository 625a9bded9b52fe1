"""Textures as Gaussians of cells and of patches, and where each of them lies in an image.

Cells are wide enough to tell textures apart, so they decide the regions. Patches are raw pixels,
which no filter has blurred, so they decide exactly where a boundary runs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastgabor.dense.maps.smoothing import smoothed
from fastgabor.dense.segmentation.cells import Cells
from fastgabor.dense.segmentation.gaussians import costs, fit_gaussians, moments_of
from fastgabor.dense.segmentation.potts import CLIP, interior, relabel

STIFFNESS = 4.0

_RIM, _RIM_WEIGHT = 2, 0.02  # Cells near a boundary see both sides, and teach little.
_CELL_PRIOR, _CELL_RIDGE, _CELL_TAILS = 300, 0.004, 20.0
_PATCH_PRIOR, _PATCH_RIDGE, _PATCH_TAILS = 10, 1e-3, 6.0
_LEEWAY = 2  # Cells by which patches may move a boundary.
_PATCH_CLIP, _CELL_SHARE, _DOUBT = 6.0, 0.3, 1.5
_VOTE_SIGMA = 2.25  # In quarters.
_DOWN, _ALONG = np.indices((2, 2)).reshape(2, 4, 1)  # Where a cell's quarters lie.


class Textures(NamedTuple):
    """A class may have several textures. Those of one class are adjacent."""

    cells: np.ndarray  # Each texture's Gaussian.
    patches: np.ndarray
    classes: np.ndarray  # (texture,)
    biases: np.ndarray  # (class,): the logarithms of the classes' weights.


def fit_cells(images: Sequence[Cells], labels: Sequence[np.ndarray]) -> np.ndarray:
    """The Gaussian of each texture, from each image's labelled cells."""
    weights = _weights(images, labels, _RIM)
    moments = moments_of([cells.samples for cells in images], labels, weights)
    return fit_gaussians(moments, _CELL_PRIOR, _CELL_RIDGE)


def fit_textures(
    images: Sequence[Cells], labels: Sequence[np.ndarray], classes: np.ndarray
) -> Textures:
    """`labels` give each cell's texture, and `classes` gives each texture's class."""
    weights = list(map(_quarters, _weights(images, labels, 1)))
    moments = moments_of([cells.patches for cells in images], list(map(_quarters, labels)), weights)
    patches = fit_gaussians(moments, _PATCH_PRIOR, _PATCH_RIDGE)
    return Textures(
        fit_cells(images, labels), patches, classes, np.zeros(classes[-1] + 1, np.float32)
    )


def cell_costs(cells: Cells, gaussians: np.ndarray, threads: int) -> np.ndarray:
    """(texture, rows, columns): how badly each texture explains each cell; 0 outside."""
    return costs(cells.samples, gaussians, _CELL_TAILS, threads) * cells.inside


def by_class(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The least cost among each class's textures."""
    if len(classes) == classes[-1] + 1:
        return values
    return np.array(
        [part.min(axis=0) for part in np.split(values, np.flatnonzero(np.diff(classes)) + 1)]
    )


def votes(
    cells: Cells, textures: Textures, threads: int, labels: np.ndarray | None = None
) -> np.ndarray:
    """(class, 2 × rows, 2 × columns): each class's share of the votes around each quarter cell.

    `labels` are the cells' classes, if they are known.
    """
    coarse = by_class(cell_costs(cells, textures.cells, threads), textures.classes)
    fine = by_class(costs(cells.patches, textures.patches, _PATCH_TAILS, threads), textures.classes)
    coarse -= textures.biases[:, None, None]
    labels = relabel(coarse, STIFFNESS) if labels is None else labels
    return smoothed(_shared_votes(labels, coarse, fine), _VOTE_SIGMA, threads)


def enlarged(shares: np.ndarray, side: int, shape: tuple[int, ...]) -> np.ndarray:
    """(class, *shape): `votes` for cells of `side`, interpolated at each pixel."""
    top, bottom, down = _between(shape[0], side, shares.shape[1])
    left, right, along = _between(shape[1], side, shares.shape[2])
    rows = _blend(shares.take(left, axis=2), shares.take(right, axis=2), along)
    return _blend(rows.take(top, axis=1), rows.take(bottom, axis=1), down[:, None])


def winners(shares: np.ndarray, side: int, shape: tuple[int, ...]) -> np.ndarray:
    """`enlarged(...).argmax(axis=0)` as uint8, interpolated only between unlike quarters."""
    top, bottom, down = _between(shape[0], side, shares.shape[1])
    left, right, along = _between(shape[1], side, shares.shape[2])
    best = shares.argmax(axis=0).astype(np.uint8)
    first, second = best.take(left, axis=1), best.take(right, axis=1)
    out = first[top]
    unlike = (out != second[top]) | (out != first[bottom]) | (out != second[bottom])
    y, x = np.divmod(np.flatnonzero(unlike), shape[1])
    upper, lower = (
        _blend(shares[:, row, left[x]], shares[:, row, right[x]], along[x])
        for row in (top[y], bottom[y])
    )
    out[y, x] = _blend(upper, lower, down[y]).argmax(axis=0)
    return out


def _weights(images: Sequence[Cells], labels: Sequence[np.ndarray], rim: int) -> list[np.ndarray]:
    pairs = zip(images, labels, strict=True)
    return [interior(own, rim).clip(np.float32(_RIM_WEIGHT)) * cells.inside for cells, own in pairs]


def _quarters(grid: np.ndarray) -> np.ndarray:
    return grid.repeat(2, axis=1).repeat(2, axis=0)


def _between(pixels: int, side: int, quarters: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The quarters on either side of each pixel's centre, and how far it is towards the second."""
    place = ((2 * np.arange(pixels) + 1) / side - 0.5).clip(0)
    before = place.astype(int)
    return before, np.minimum(before + 1, quarters - 1), (place - before).astype(np.float32)


def _blend(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
    """`first + share * (second - first)`, written over `second`."""
    second -= first
    second *= share
    second += first
    return second


def _shared_votes(labels: np.ndarray, coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """(class, 2 × rows, 2 × columns): each quarter's vote, given the costs of cells and patches.

    Near a boundary it is shared among the classes of the cells nearby, by their costs.
    """
    shares = (_quarters(labels) == np.arange(len(fine))[:, None, None]).astype(np.float32)
    y, x = np.nonzero(~interior(labels, _LEEWAY))
    windows = sliding_window_view(np.pad(labels, _LEEWAY, "edge"), (2 * _LEEWAY + 1,) * 2)
    absent = np.full((len(fine), 1, len(y)), np.inf, np.float32)
    absent[windows[y, x], 0, np.arange(len(y))[:, None, None]] = 0

    def excess(values: np.ndarray, most: float) -> np.ndarray:
        return np.minimum(values - (values + absent).min(axis=0), most)

    quarters = np.ravel_multi_index((2 * y + _DOWN, 2 * x + _ALONG), fine.shape[1:])
    totals = excess(fine.reshape(len(fine), -1).take(quarters, axis=1), _PATCH_CLIP)
    totals += _CELL_SHARE * excess(coarse[:, None, y, x], CLIP) + absent
    merits = _DOUBT - excess(totals, _DOUBT)
    shares.reshape(len(fine), -1)[:, quarters] = merits / merits.sum(axis=0)
    return shares
