"""What is usual at each place: a Gaussian of the cells' features, and distances from it.

If parts lie alike in every image, a place is a small block of cells. Otherwise all cells share one
place, except for bands along the edges, where filters see the border and parts have their rims.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import fma, load, padded, pointer_to, splat, store, total
from fastgabor.images.resize import Shape
from fastgabor.numerics.block import multiply_block

BANDS = 3  # Along each edge. With the middle and the corners, there are 2 * BANDS + 2 places.
VECTOR = 16  # Stored matrices are padded to a multiple of this, whatever the processor.

_BAND_ENDS = (1, 3, 6)  # In fine cells from the edge.
_MOST_BLOCKS = 4096
_NEIGHBOURS = [0.02, 0.36, 1, 0.36, 0.02]  # How much the blocks around a block teach it.
_PRIOR_CELLS = 3  # So many cells' worth of the overall Gaussian join each place's own.
_SHARED_SPREAD = 0.01  # This share of the overall covariance is added to each place's.
_INDEPENDENT_SPREAD, _LEAST_VARIANCE = 0.1, 1e-4
_OWN_SHARE = 0.6  # Of the covariance, which comes from the image that is judged.
_MOST_OWN_VARIANCE = 12  # More would let a flaw that covers much of the image hide itself.
_BLUR = [1 / 6, 2 / 3, 1 / 6]  # Of the distances.
_MOST_EDGE_EXCESS = 2  # What is odder than this along the edges is not put down to the border.


class Gaussians(NamedTuple):
    """What takes one grid's features to white residuals."""

    template: np.ndarray  # The mean grid, which is subtracted first; (feature, 1, 1) if unaligned.
    matrices: np.ndarray  # (place, feature and a last 1, padded feature)


class CellSums:
    """Sums over the cells of some images' grids, from which Gaussians are fitted."""

    def __init__(self, places: int, features: int, shape: Shape | None) -> None:
        self.products = np.zeros((places, features + 1, features + 1))
        self.grids = np.zeros((features, *shape)) if shape else None  # Only if parts are aligned.

    def add(self, grid: np.ndarray, cell: int) -> None:
        _add_products(grid, places_of(grid.shape[1:], cell, self.grids is not None), self.products)
        if self.grids is not None:
            self.grids += grid


@functools.lru_cache(16)
def places_of(shape: Shape, cell: int, aligned: bool) -> np.ndarray:
    """Each cell's place, (row, column). `cell` is the side of the cells, in fine ones."""
    if aligned:
        rows, columns = (np.arange(length) // _block_side(shape) for length in shape)
        return rows[:, None] * (columns[-1] + 1) + columns
    depths = (cell * np.minimum(np.arange(n), np.arange(n)[::-1]) for n in shape)
    y, x = np.ix_(*(np.searchsorted(_BAND_ENDS, depth, "right") for depth in depths))
    in_column = np.where(x < BANDS, 1 + BANDS + x, 0)
    return np.where(y < BANDS, np.where(x < BANDS, 2 * BANDS + 1, 1 + y), in_column)


def place_count(shape: Shape | None) -> int:
    """For an aligned grid of this shape, or for None if parts are not aligned."""
    return 2 * BANDS + 2 if shape is None else math.prod(-(-n // _block_side(shape)) for n in shape)


def _block_side(shape: Shape) -> int:
    return max(2, math.ceil(math.sqrt(math.prod(shape) / _MOST_BLOCKS)))


def lie_alike(grids: list[np.ndarray]) -> bool:
    """Whether something stands out at the same place in these fine grids of one shape."""
    count, step = len(grids), 1 + grids[0][0].size // 4096 | 1
    sample = np.hstack([grid.reshape(len(grid), -1)[:, ::step] for grid in grids])
    whitening = _inverse_root(_regularised(np.cov(sample))).astype(np.float32)
    sums, squares = np.zeros_like(grids[0]), np.zeros(grids[0].shape[1:], np.float32)
    for grid in grids:
        sums += (white := np.tensordot(whitening, grid, 1))
        squares += (white * white).sum(axis=0)
    # The share of each cell's variation that any two images have in common, as in an ANOVA.
    common = ((sums * sums).sum(axis=0) - squares) / (count - 1)
    # Filters see the border alike in every image, so the cells there do not count.
    rows, columns = (slice(rim := min(4, side // 4), side - rim) for side in common.shape)
    common, squares = (
        ndimage.gaussian_filter(own[rows, columns], 1.5) for own in (common, squares + count)
    )
    return bool((common > max(0.3, 2.5 / count) * squares).any())


@kernel
def _add_products(grid: np.ndarray, places: np.ndarray, moments: np.ndarray) -> None:
    """Add each cell's features and a last 1, times each other, to its place's lower triangle."""
    count = len(grid)
    for y in range(grid.shape[1]):
        for x in range(grid.shape[2]):
            own = moments[places[y, x]]
            own[count, count] += 1
            for a in range(count):
                value = np.float64(grid[a, y, x])
                own[count, a] += value
                for b in range(a + 1):
                    own[a, b] += value * grid[b, y, x]


def fit_gaussians(parts: Sequence[CellSums]) -> Gaussians:
    """Of all the images in these parts."""
    moments = np.sum([part.products for part in parts], axis=0)
    overall, count = moments.sum(axis=0), moments.shape[1] - 1
    template = np.zeros((count, 1, 1), np.float32)
    if grids := [part.grids for part in parts if part.grids is not None]:
        # Each cell has a mean of its own, or a missing detail would pass for the ground around it.
        sums = functools.reduce(np.add, grids)
        images, places = overall[-1, -1] / sums[0].size, places_of(sums.shape[1:], 1, True)
        template = (sums / images).astype(np.float32)
        _add_products(template, places, between := np.zeros_like(moments))
        within = moments - images * between
        within[:, -1, -1] = (images - 1) * between[:, -1, -1]
        blocks = within.reshape(-1, places[0, -1] + 1, overall.size)
        moments = _blurred(blocks, _NEIGHBOURS, "constant").reshape(moments.shape)
    overall /= overall[-1, -1]
    moments = moments + _PRIOR_CELLS * overall  # Cholesky's method reads only the lower triangles.
    moments /= moments[:, -1:, -1:]
    means, mean = moments[:, -1, :-1, None], overall[-1, :-1, None]
    spread = _regularised(_SHARED_SPREAD * (overall[:-1, :-1] - mean * mean.T))
    whitening = _inverse_root(moments[:, :-1, :-1] - means * means.swapaxes(1, 2) + spread)
    matrices = np.zeros((len(moments), count + 1, padded(count, VECTOR)), np.float32)
    matrices[..., :count] = np.dstack([whitening, -whitening @ means]).swapaxes(1, 2)
    return Gaussians(template, matrices)


def distances(grid: np.ndarray, places: np.ndarray, gaussians: Gaussians) -> np.ndarray:
    """(row, column): each cell's squared Mahalanobis distance, divided by the features' number.

    Most of the covariance comes from the image's own ordinary cells. A piece of cloth whose weave
    is a little different all over then raises no alarm, and hides no flaw.
    """
    # The products are kernels, since holding BLAS to one thread would take longer than they do.
    count, width = len(grid), gaussians.matrices.shape[2]
    white, own = np.empty((places.size, width), np.float32), np.empty((width, width), np.float32)
    _whiten(grid - gaussians.template, places, gaussians.matrices, white)
    sample = white[:: 1 + len(white) // 2048 | 1]
    sizes = np.einsum("nf,nf->n", sample, sample) + 1e-9
    weights = np.minimum(1, 2 * _median(sizes) / sizes) ** 2
    weights /= weights.sum()
    _gram((sample - np.einsum("n,nf->f", weights, sample)) * np.sqrt(weights)[:, None], own)
    # Each principal variance v becomes v / (1 + v / limit). `eigh` would wake BLAS's threads.
    identity, knee = np.eye(count), _MOST_OWN_VARIANCE + 1e-4 * float(own.trace())
    limited = identity - np.linalg.inv(identity + own[:count, :count] / knee)
    spread = _OWN_SHARE * _MOST_OWN_VARIANCE * limited + (1 - _OWN_SHARE) * identity
    own[:count, :count] = _inverse_root(count * spread).T
    _squared_lengths(white, own[:count], squares := np.empty(places.size, np.float32))
    return _blurred(squares.reshape(places.shape), _BLUR, "reflect")


def calm_edges(squares: np.ndarray, depth: int) -> None:
    """Lower the `distances` within `depth` cells of the edges, by opposite edges' mean excess.

    Filters see the image mirrored at its border, where a twill turns into a herringbone. That
    differs from weave to weave, but shows all along both edges, which a flaw seldom does.
    """
    usual = _median(squares.ravel()) + 1e-9
    for lines in (squares, squares.T):
        count = min(depth, len(lines) // 4)
        first, last = lines[:count], lines[::-1][:count]
        excess = (np.sqrt(_median(first) * _median(last)) / usual).clip(1, _MOST_EDGE_EXCESS)
        first /= excess[:, None]
        last /= excess[:, None]


def _median(values: np.ndarray) -> np.ndarray:
    """Along the last axis, and quicker than `np.median`. Of two middle values, the higher."""
    middle = values.shape[-1] // 2
    return np.partition(values, middle)[..., middle]


def _blurred(values: np.ndarray, weights: list[float], mode: str) -> np.ndarray:
    down = ndimage.correlate1d(values, weights, 0, mode=mode)
    return ndimage.correlate1d(down, weights, 1, mode=mode)


def _regularised(covariance: np.ndarray) -> np.ndarray:
    """With some more variance in each feature by itself, since features are nearly dependent."""
    return covariance + np.diag(_INDEPENDENT_SPREAD * covariance.diagonal() + _LEAST_VARIANCE)


def _inverse_root(covariances: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(covariances))


@kernel
def _whiten(grid: np.ndarray, places: np.ndarray, matrices: np.ndarray, out: np.ndarray) -> None:
    count, width, values = len(grid), matrices.shape[2], pointer_to(grid, 0)
    for cell in range(len(out)):
        matrix = pointer_to(matrices, pointer_to(places, cell)[0] * (count + 1) * width)
        for first in range(0, width, VECTOR):
            sums = load(matrix, count * width + first, VECTOR)
            for feature in range(min(count, first + VECTOR)):  # The matrix is triangular.
                value = splat(values[feature * len(out) + cell], VECTOR)
                sums = fma(value, load(matrix, feature * width + first, VECTOR), sums)
            store(out, cell * width + first, sums)


@kernel
def _gram(rows: np.ndarray, out: np.ndarray) -> None:
    """`out = rows.T @ rows`."""
    width = len(out)
    for top in range(0, width, 4):
        for first in range(0, width, VECTOR):
            left, right = (rows, top, width), (rows, first, width)
            multiply_block(
                4, VECTOR, len(rows), left, right, (out, top * width + first, width), False
            )


@kernel
def _squared_lengths(rows: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Of each row of `rows[:, : len(matrix)] @ matrix`."""
    count, width = matrix.shape
    for cell in range(len(rows)):
        row, out[cell] = pointer_to(rows, cell * width), 0
        for first in range(0, width, VECTOR):
            sums = splat(np.float32(0), VECTOR)
            for feature in range(count):
                sums = fma(
                    splat(row[feature], VECTOR), load(matrix, feature * width + first, VECTOR), sums
                )
            out[cell] += total(sums * sums)
