"""An image as `Inspector` sees it: a fine grid of cells for small flaws, and a coarse one."""

from typing import NamedTuple

import numpy as np

from fastgabor.dense.cell_means import CELL, cell_means, log_planes, resized
from fastgabor.filters.bank import GaborBank
from fastgabor.images.raster import Raster
from fastgabor.io.errors import ImageError

COARSE = 4  # Fine cells along a coarse cell's side.
OCTAVES, MAPS = 4, 8  # An octave's maps are six magnitudes, and the brightest and darkest line.

_ANGLES = MAPS - 2
_BANK = GaborBank(
    3, orientations=_ANGLES, sigma=1.2, aspect_ratio=0.6, zero_mean=True, normalize="area"
)
_SMALLEST_SIDE = 8
_NO_CONTRAST = 1e-9
_DEVIATIONS = 4  # How far a new image may lie from the good ones' mean and still be adapted to.
_LEAST_LEEWAY = np.log(1.5), 0.05  # Of the contrasts' logarithms, and of the features' means.


class Responses(NamedTuple):
    """Cell means of one image. Octave k is the image at 2**-k of its size."""

    octaves: list[np.ndarray]  # (MAPS, row, column). The last has cells of half the coarse side.
    tones: np.ndarray  # (plane, row, column): the grey and the colours themselves.

    @property
    def contrasts(self) -> np.ndarray:
        """The logarithm of each octave's mean magnitude."""
        return np.log([float(maps[:_ANGLES].mean()) + _NO_CONTRAST for maps in self.octaves])


def responses_of(raster: Raster, planes: int | None, threads: int) -> Responses:
    """With so many `planes` of tones, or by default all that the image has."""
    logs = log_planes(raster, color=planes != 1)
    if min(raster.shape) < _SMALLEST_SIDE:
        raise ImageError(f"{raster.name}: is {raster.shape}, but a side needs {_SMALLEST_SIDE} pixels")
    logs[0] -= logs[0].mean()
    if any(missing := [-side % CELL for side in raster.shape]):
        logs = np.pad(logs, [(0, 0), (0, missing[0]), (0, missing[1])], "symmetric")
    rows, columns = (side // CELL for side in logs.shape[1:])
    levels = [((cell * rows, cell * columns), cell) for cell in (4, 2, 1)]
    levels.append(((2 * -(-rows // COARSE), 2 * -(-columns // COARSE)), 1))
    tones = resized(logs, (rows, columns), threads).stack().copy()
    sources = logs, logs, tones, tones
    octaves = [
        cell_means(resized(source[:1], shape, threads), _BANK, cell, True, threads)
        for source, (shape, cell) in zip(sources, levels, strict=True)
    ]
    return Responses(octaves, tones)


class Leeway(NamedTuple):
    """How far good images differ as a whole. Each field is the lowest and the highest values.

    Within these bounds, an image is judged against its own contrast and its own mean features, so
    that focus, light and batch do not count. What lies beyond them is left in, and is odd.
    """

    contrasts: np.ndarray  # (2, OCTAVES)
    means: np.ndarray  # (2, feature)

    def grids(self, responses: Responses) -> list[np.ndarray]:
        """The fine and the coarse grid, as (feature, row, column)."""
        grids = _features(responses, self.contrasts, self.means.shape[1])
        means = grids[1].mean(axis=(1, 2)).clip(*self.means)[:, None, None].astype(np.float32)
        return [np.subtract(grid, means[: len(grid)], out=grid) for grid in grids]


def fit_leeway(sample: list[Responses]) -> Leeway:
    """From the responses of some good images."""
    contrasts = _bounds([own.contrasts for own in sample], _LEAST_LEEWAY[0])
    count = OCTAVES * MAPS + max(len(own.tones) for own in sample)
    means = [_features(own, contrasts, count)[1].mean(axis=(1, 2)) for own in sample]
    return Leeway(contrasts, _bounds(means, _LEAST_LEEWAY[1]))


def _bounds(rows: list[np.ndarray], least: float) -> np.ndarray:
    reach = np.hypot(_DEVIATIONS * np.std(rows, axis=0, ddof=1, dtype=float), least)
    return np.mean(rows, axis=0, dtype=float) + np.outer([-1, 1], reach)


def _features(responses: Responses, contrasts: np.ndarray, count: int) -> list[np.ndarray]:
    """Both grids, before their means are subtracted. Only the coarse one has the last octave."""
    scaled, tones = [], responses.tones
    gains = np.exp(-responses.contrasts.clip(*contrasts)).tolist()
    for maps, gain in zip(responses.octaves, gains, strict=True):
        scaled.append(own := maps * gain)
        np.sqrt(own[:_ANGLES], out=own[:_ANGLES])
    # Tones are measured in the usual contrast. Among coloured images, a grey one has no colour.
    tones = tones * float(np.exp(-contrasts.mean()) / 10)
    colourless = np.zeros((count - OCTAVES * MAPS - len(tones), *tones.shape[1:]), np.float32)
    fine = np.concatenate([*scaled[:-1], tones, colourless])
    shape = scaled[-1].shape[1] // 2, scaled[-1].shape[2] // 2
    pooled = [resized(maps, shape).stack().copy() for maps in (fine, scaled[-1])]
    return [fine, np.concatenate(pooled)]
