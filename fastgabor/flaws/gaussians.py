"""What is usual at each place: a Gaussian of the cells' features, and distances from it.

If parts lie alike in every image, a place is a small block of cells. Otherwise all cells share one
place, except for bands along the edges, where filters see the border and parts have their rims.
"""

import functools
import math

import numpy as np
from scipy import ndimage

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import fma, load, padded, pointer_to, splat, store
from fastgabor.dense.maps.smoothing import smoothed
from fastgabor.images.resize import Shape

BANDS = 3  # Along each edge. With the middle and the corners, there are 2 * BANDS + 2 places.
VECTOR = 16  # Stored matrices are padded to a multiple of this, whatever the processor.

_BAND_ENDS = (1, 3, 6)  # In fine cells from the edge.
_MOST_BLOCKS = 4096
_NEIGHBOURS = [0.02, 0.36, 1, 0.36, 0.02]  # How much the blocks around a block teach it.
_PRIOR_CELLS = 3  # So many cells' worth of the overall Gaussian join each place's own.
_SHARED_SPREAD, _INDEPENDENT_SPREAD, _LEAST_VARIANCE = 0.01, 0.001, 1e-4
_OWN_SHARE = 0.6
_BLUR = 0.6  # Of the distances, in cells.


@functools.lru_cache(16)
def places_of(shape: Shape, cell: int, aligned: bool) -> np.ndarray:
    """Each cell's place, (row, column). `cell` is the side of the cells, in fine ones."""
    if aligned:
        side = max(2, math.ceil(math.sqrt(math.prod(shape) / _MOST_BLOCKS)))
        rows, columns = (np.arange(length) // side for length in shape)
        return rows[:, None] * (columns[-1] + 1) + columns
    depths = (cell * np.minimum(np.arange(n), np.arange(n)[::-1]) for n in shape)
    y, x = np.ix_(*(np.searchsorted(_BAND_ENDS, depth, "right") for depth in depths))
    in_column = np.where(x < BANDS, 1 + BANDS + x, 0)
    return np.where(y < BANDS, np.where(x < BANDS, 2 * BANDS + 1, 1 + y), in_column)


def place_count(shape: Shape | None) -> int:
    """For an aligned grid of this shape, or for None if parts are not aligned."""
    return 2 * BANDS + 2 if shape is None else int(places_of(shape, 1, True)[-1, -1]) + 1


def lie_alike(grids: list[np.ndarray]) -> bool:
    """Whether something stands out at the same place in these fine grids of good images."""
    if len({grid.shape for grid in grids}) > 1:
        return False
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
    common, squares = smoothed(np.stack([common, squares + count])[:, rows, columns].copy(), 1.5)
    return bool((common > max(0.3, 2.5 / count) * squares).any())


@kernel
def add_moments(grid: np.ndarray, places: np.ndarray, moments: np.ndarray) -> None:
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


def fit_gaussians(moments: np.ndarray, shape: Shape | None) -> np.ndarray:
    """(place, feature + 1, padded feature): what takes features and a last 1 to white residuals."""
    moments = moments + np.tril(moments, -1).swapaxes(1, 2)
    overall = moments.sum(axis=0) / moments[:, -1, -1].sum()
    if shape is not None:
        blocks = moments.reshape(-1, places_of(shape, 1, True)[0, -1] + 1, overall.size)
        for axis in (0, 1):
            blocks = ndimage.correlate1d(blocks, _NEIGHBOURS, axis, mode="constant")
        moments = blocks.reshape(moments.shape)
    moments += _PRIOR_CELLS * overall
    moments /= moments[:, -1:, -1:]
    means, mean = moments[:, :-1, -1:], overall[:-1, -1:]
    spread = _regularised(_SHARED_SPREAD * (overall[:-1, :-1] - mean * mean.T))
    whitening = _inverse_root(moments[:, :-1, :-1] - means * means.swapaxes(1, 2) + spread)
    count = len(mean)
    matrices = np.zeros((len(moments), count + 1, padded(count, VECTOR)), np.float32)
    matrices[..., :count] = np.dstack([whitening, -whitening @ means]).swapaxes(1, 2)
    return matrices


def distances(grid: np.ndarray, places: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """(row, column): each cell's squared Mahalanobis distance, divided by the features' number.

    Most of the covariance comes from the image's own ordinary cells. A piece of cloth whose weave
    is a little different all over then raises no alarm, and hides no flaw.
    """
    count, white = len(grid), np.empty((places.size, matrices.shape[2]), np.float32)
    _whiten(grid, places, matrices, white)
    white = white[:, :count]
    sample = white[:: 1 + len(white) // 2048 | 1]
    sizes = np.einsum("nf,nf->n", sample, sample) + 1e-9
    weights = np.minimum(1, 2 * np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] / sizes) ** 2
    weights /= weights.sum()
    sample = (sample - weights @ sample).astype(float)
    spread = _OWN_SHARE * (sample.T * weights) @ sample + (1 - _OWN_SHARE) * np.eye(count)
    white = white @ _inverse_root(spread).T.astype(np.float32)
    squares = np.einsum("nf,nf->n", white, white) / count
    return smoothed(squares.reshape(1, *places.shape), _BLUR)[0]


def _regularised(covariance: np.ndarray) -> np.ndarray:
    """With some more variance in each feature by itself, since features are nearly dependent."""
    share = _INDEPENDENT_SPREAD / _SHARED_SPREAD
    return covariance + np.diag(share * covariance.diagonal() + _LEAST_VARIANCE)


def _inverse_root(covariances: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(covariances))


@kernel
def _whiten(grid: np.ndarray, places: np.ndarray, matrices: np.ndarray, out: np.ndarray) -> None:
    count, width, values = len(grid), matrices.shape[2], pointer_to(grid, 0)
    for cell in range(len(out)):
        matrix = pointer_to(matrices, pointer_to(places, cell)[0] * (count + 1) * width)
        for first in range(0, width, VECTOR):
            total = load(matrix, count * width + first, VECTOR)
            for feature in range(min(count, first + VECTOR)):  # The matrix is triangular.
                value = splat(values[feature * len(out) + cell], VECTOR)
                total = fma(value, load(matrix, feature * width + first, VECTOR), total)
            store(out, cell * width + first, total)
