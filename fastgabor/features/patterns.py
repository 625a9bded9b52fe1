"""The second layer: which local patterns of a stack of maps occur together, region by region."""

import dataclasses
import functools
import math

import numpy as np
from scipy.linalg import block_diag

from fastgabor.features import moments
from fastgabor.numerics.block import padded

REGIONS = 3  # Along each side.

_PLACES = 20  # Along each side; a pattern is measured at each.
_REGION_BLUR = 0.5  # In regions.
_CONTRAST_FLOOR = 0.3  # Of the mean contrast; it keeps empty places from being amplified.


@dataclasses.dataclass(frozen=True)
class Patterns:
    """A pattern is each map's smoothed value and its two slopes at one place, of unit length.

    Their second moments are pooled over each of the "regions", over the "whole" image, and over
    the whole image "turned" by every multiple of the step between orientations.
    """

    blur: float  # The deviation of the smoothing, as a share of the image's side.
    mirror: tuple[int, ...]  # Where each map goes when the image is mirrored.
    turn: tuple[int, ...]  # Where it goes when the image turns clockwise by one step.
    steps: int  # In a full turn.
    gains: tuple[float, ...] = (1.7, 1.9, 2.9)  # With these, each pooling just spans −1 to 1.

    @property
    def side(self) -> int:
        """The length of a pattern."""
        return 3 * len(self.mirror)

    @property
    def entries(self) -> int:
        """The features of one region."""
        return self.side * (self.side + 1) // 2

    def fill(self, maps: np.ndarray, out: np.ndarray) -> None:
        """Describe square maps in the rows of `out`: the regions, the whole, and turned."""
        side, width = self.side, padded(self.side, moments.COLUMNS)
        vectors = np.zeros((_PLACES**2, width), np.float32)
        vectors[:, :side] = self._patterns(maps).T
        pooled = np.zeros((len(out), padded(side, moments.ROWS), width), np.float32)
        moments.second_moments(vectors, _region_weights(), pooled)
        turned = self._turns @ pooled[-2, :side, :side] @ self._turns.transpose(0, 2, 1)
        pooled[-1, :side, :side] = turned.mean(axis=0)
        parts = slice(-2), slice(-2, -1), slice(-1, None)
        for part, gain in zip(parts, self.gains, strict=True):
            moments.balanced_roots(pooled[part], side, gain, out[part])

    def mirrored(self) -> tuple[np.ndarray, np.ndarray]:
        """A region's features in the mirror are `features[order] * signs`."""
        count, (rows, columns) = len(self.mirror), np.triu_indices(self.side)
        source = np.add.outer(count * np.arange(3), self.mirror).ravel()
        signs = np.repeat([1, -1, 1], count)
        places = np.empty((self.side, self.side), int)
        places[rows, columns] = places[columns, rows] = range(self.entries)
        return places[source[rows], source[columns]], signs[rows] * signs[columns]

    def _patterns(self, maps: np.ndarray) -> np.ndarray:
        smooth, slope = _smooth_and_slope(maps.shape[1], self.blur)
        level, rising = smooth @ maps, slope @ maps
        patterns = np.concatenate([level @ smooth.T, level @ slope.T, rising @ smooth.T])
        return normalise_contrast(patterns.reshape(self.side, -1))

    @functools.cached_property
    def _turns(self) -> np.ndarray:
        """The matrices that turn a pattern."""
        cosine, sine = math.cos(math.tau / self.steps), math.sin(math.tau / self.steps)
        slopes = block_diag(1, [[cosine, -sine], [sine, cosine]])
        step = np.kron(slopes, np.eye(len(self.turn))[:, self.turn])
        return np.array([np.linalg.matrix_power(step, k) for k in range(self.steps)], np.float32)


def normalise_contrast(vectors: np.ndarray) -> np.ndarray:
    """Bring each column to nearly unit length, unless it is much fainter than the others."""
    contrast = np.sqrt(np.square(vectors).sum(axis=0))
    return vectors / (contrast + (_CONTRAST_FLOOR * contrast.mean() + 1e-6))


@functools.cache
def gaussian_pooling(length: int, cells: int, blur: float) -> np.ndarray:
    """The (cells, length) matrix of weighted means, with a deviation of `blur` cells."""
    offsets = (np.arange(length) + 0.5) * cells / length - (np.arange(cells)[:, None] + 0.5)
    weights = np.exp(-0.5 * (offsets / blur) ** 2) * (abs(offsets) < 6 * blur)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@functools.cache
def _region_weights() -> np.ndarray:
    axis = gaussian_pooling(_PLACES, REGIONS, _REGION_BLUR)
    return np.vstack([np.kron(axis, axis), np.full(_PLACES**2, _PLACES**-2, np.float32)])


@functools.cache
def _smooth_and_slope(length: int, blur: float) -> np.ndarray:
    """A Gaussian and its derivative at each place, of unit norm and with mirrored borders."""
    places = (np.arange(_PLACES)[:, None] + 0.5) / _PLACES
    offsets = ((np.arange(-length, 2 * length) + 0.5) / length - places) / blur
    taps = np.exp(-0.5 * offsets**2) * np.stack([np.ones_like(offsets), offsets])
    taps /= np.linalg.norm(taps, axis=2, keepdims=True)
    taps[abs(taps) < 1e-9] = 0  # Or products would be denormal, and slow.
    before, inside, after = np.split(taps, 3, axis=2)
    return (inside + (before + after)[..., ::-1]).astype(np.float32)
