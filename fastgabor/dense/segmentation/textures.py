"""Textures as Gaussians of cells and of patches, and where each of them lies in an image.

Cells see enough to tell textures apart, and settle the regions. Patches see little but blur
nothing, and settle where exactly a boundary runs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import inlined, kernel
from artmap_nb.runtime.threads import thread_map
from fastgabor.dense.maps.smoothing import smoothed
from fastgabor.dense.segmentation.cells import Cells
from fastgabor.dense.segmentation.gaussians import costs, fit_gaussians, moments_of, products
from fastgabor.dense.segmentation.potts import CLIP, interior, relabel

STIFFNESS = 4.0

_RIM, _RIM_WEIGHT = 2, 0.02  # Cells near a boundary see both sides, and teach little.
_CELL_PRIOR, _CELL_RIDGE, _CELL_TAILS = 300, 0.004, 20.0
_PATCH_PRIOR, _PATCH_RIDGE, _PATCH_TAILS = 10, 1e-3, 6.0
_LEEWAY = 2  # Cells by which patches may move a boundary.
_PATCH_CLIP, _CELL_SHARE, _DOUBT = 6.0, 0.3, 1.5
_VOTE_SIGMA = 2.25  # In quarters.
_BAND = 64  # Rows for a thread.


class Textures(NamedTuple):
    """A class may have several textures. Those of one class are adjacent."""

    cells: np.ndarray  # Each texture's Gaussian.
    patches: np.ndarray
    classes: np.ndarray  # (texture,)


def fit_cells(images: Sequence[Cells], labels: Sequence[np.ndarray], count: int) -> np.ndarray:
    """The Gaussians of `count` textures, from each image's labelled cells."""
    sums = sum(
        products(cells.samples, own, interior(own, _RIM, _RIM_WEIGHT), count)
        for cells, own in zip(images, labels, strict=True)
    )
    return fit_gaussians(moments_of(np.asarray(sums)), _CELL_PRIOR, _CELL_RIDGE)


def fit_textures(
    images: Sequence[Cells], labels: Sequence[np.ndarray], classes: np.ndarray
) -> Textures:
    """From each cell's texture; `classes` is the class of each of those."""
    sums = sum(
        products(
            cells.patches, _quarters(own), _quarters(interior(own, 1, _RIM_WEIGHT)), len(classes)
        )
        for cells, own in zip(images, labels, strict=True)
    )
    patches = fit_gaussians(moments_of(np.asarray(sums)), _PATCH_PRIOR, _PATCH_RIDGE)
    return Textures(fit_cells(images, labels, len(classes)), patches, classes)


def cell_costs(cells: Cells, gaussians: np.ndarray, threads: int) -> np.ndarray:
    """(texture, rows, columns)."""
    return costs(cells.samples, gaussians, _CELL_TAILS, threads)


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
    _vote(relabel(coarse, STIFFNESS) if labels is None else labels, coarse, fine)
    return smoothed(fine, _VOTE_SIGMA, threads)


def winners(shares: np.ndarray, side: int, shape: tuple[int, ...], threads: int) -> np.ndarray:
    """int32: the class with the most `votes` at each pixel, for cells of `side`."""
    out, best = np.empty(shape, np.int32), strongest(shares)
    bands = range(0, shape[0], _BAND if threads > 1 else 16 * _BAND)
    thread_map(
        lambda top: _choose(shares, best, side, top, out[top : top + bands.step]), bands, threads
    )
    return out


def _quarters(grid: np.ndarray) -> np.ndarray:
    return grid.repeat(2, axis=1).repeat(2, axis=0)


@kernel
def enlarged(shares: np.ndarray, side: int, shape: tuple[int, int]) -> np.ndarray:
    """(class, *shape): `votes` at each pixel."""
    out = np.empty((len(shares), shape[0], shape[1]), np.float32)
    for y in range(shape[0]):
        rows = _between(y, side, shares.shape[1])
        for x in range(shape[1]):
            columns = _between(x, side, shares.shape[2])
            for label in range(len(shares)):
                out[label, y, x] = _blend(shares, label, rows, columns)
    return out


@kernel
def _vote(labels: np.ndarray, coarse: np.ndarray, fine: np.ndarray) -> None:
    """Turn the patches' costs, `fine`, into votes that sum to 1 for the classes of cells nearby."""
    classes, height, width = coarse.shape
    seen, nearby = np.zeros(classes, np.int64), np.empty(classes, np.int64)
    totals, alone = np.empty(classes), interior(labels, _LEEWAY, 0.0)
    votes = np.zeros((classes, 2, 2 * width), np.float32)
    for y in range(height):
        for x in range(width):
            count, nearby[0] = 1 if alone[y, x] else 0, labels[y, x]
            for row in range(max(y - _LEEWAY, 0), 0 if count else min(y + _LEEWAY + 1, height)):
                for column in range(max(x - _LEEWAY, 0), min(x + _LEEWAY + 1, width)):
                    if seen[labels[row, column]] <= y * width + x:
                        seen[labels[row, column]], nearby[count] = (
                            y * width + x + 1,
                            labels[row, column],
                        )
                        count += 1
            for quarter in range(4):
                row, column = 2 * y + quarter // 2, 2 * x + quarter % 2
                least_fine = least_coarse = least = np.inf
                for at in range(count):
                    least_fine = min(least_fine, fine[nearby[at], row, column])
                    least_coarse = min(least_coarse, coarse[nearby[at], y, x])
                for at in range(count):
                    totals[at] = min(fine[nearby[at], row, column] - least_fine, _PATCH_CLIP)
                    totals[at] += _CELL_SHARE * min(coarse[nearby[at], y, x] - least_coarse, CLIP)
                    least = min(least, totals[at])
                whole = 0.0
                for at in range(count):
                    totals[at] = max(_DOUBT + least - totals[at], 0.0)
                    whole += totals[at]
                for at in range(count):
                    votes[nearby[at], quarter // 2, column] = totals[at] / whole
        for line in range(2 * classes):
            source, target = votes[line // 2, line % 2], fine[line // 2, 2 * y + line % 2]
            for column in range(2 * width):
                target[column], source[column] = source[column], 0


@kernel
def strongest(shares: np.ndarray) -> np.ndarray:
    """`shares.argmax(axis=0)`."""
    best, most = np.zeros(shares.shape[1:], np.int32), np.zeros(shares.shape[1:], np.float32)
    for label in range(len(shares)):
        for y in range(shares.shape[1]):
            for x in range(shares.shape[2]):
                best[y, x] = label if shares[label, y, x] > most[y, x] else best[y, x]
                most[y, x] = max(most[y, x], shares[label, y, x])
    return best


@kernel
def _choose(shares: np.ndarray, best: np.ndarray, side: int, top: int, out: np.ndarray) -> None:
    """`winners` for the rows from `top` on. Only between unlike quarters is there a choice."""
    for y in range(len(out)):
        rows = _between(top + y, side, shares.shape[1])
        for x in range(out.shape[1]):
            columns = _between(x, side, shares.shape[2])
            winner = best[rows[0], columns[0]]
            alike = winner == best[rows[0], columns[1]] == best[rows[1], columns[0]]
            if not (alike and winner == best[rows[1], columns[1]]):
                most = np.float32(-1)
                for label in range(len(shares)):
                    share = _blend(shares, label, rows, columns)
                    if share > most:
                        winner, most = label, share
            out[y, x] = winner


@inlined
def _between(pixel: int, side: int, quarters: int) -> tuple[int, int, np.float32]:
    """The quarters on either side of a pixel's centre, and how far it is towards the second."""
    place = max((2 * pixel + 1) * (1 / side) - 0.5, 0.0)
    return int(place), min(int(place) + 1, quarters - 1), np.float32(place - int(place))


@inlined
def _blend(shares: np.ndarray, label: int, rows: Any, columns: Any) -> np.float32:
    (top, bottom, down), (left, right, along) = rows, columns
    upper = shares[label, top, left] + along * (
        shares[label, top, right] - shares[label, top, left]
    )
    lower = shares[label, bottom, left] + along * (
        shares[label, bottom, right] - shares[label, bottom, left]
    )
    return upper + down * (lower - upper)
