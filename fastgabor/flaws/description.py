"""An image as `Inspector` sees it: a fine grid of cells for small flaws, and a coarse one."""

from typing import NamedTuple

import numpy as np

from fastgabor.dense.cell_means import CELL, cell_means, log_planes, resized
from fastgabor.filters.bank import GaborBank
from fastgabor.images.raster import Raster

COARSE = 4  # Fine cells along a coarse cell's side.
OCTAVES, MAPS = 4, 8  # An octave's maps are six magnitudes, and the brightest and darkest line.

_ANGLES = MAPS - 2
_BANK = GaborBank(
    3, orientations=_ANGLES, sigma=1.2, aspect_ratio=0.6, zero_mean=True, normalize="area"
)
_SMALLEST_SIDE = 8
_FAINT_OCTAVE = 0.02  # An octave with less of the mean contrast holds little but rounding error.
_DEVIATIONS = 4  # So far from the good images' mean, a whole image is of another kind.
_OTHER_CONTRAST, _OTHER_GRAIN, _OTHER_COLOUR = np.log(2), 0.25, 0.15  # The least that counts so.


class Description(NamedTuple):
    """Features that are relative to the image's own contrast and mean.

    Focus, light and the batch therefore do not count. What was taken out is kept in `summary`.
    """

    grids: list[np.ndarray]  # The fine and the coarse one, as (feature, row, column).
    summary: np.ndarray  # Each octave's log contrast; its sorted mean magnitudes; the mean colours.


def describe(raster: Raster, colours: int, threads: int) -> Description:
    """With so many planes of colour, or of bands beyond the first. Grey has colours of 0."""
    logs = log_planes(raster, color=colours > 0)
    if min(raster.shape) < _SMALLEST_SIDE:
        raise raster.error(f"is {raster.shape}, but a side needs {_SMALLEST_SIDE} pixels")
    logs[0] -= logs[0].mean()
    if any(missing := [colours + 1 - len(logs), *(-side % CELL for side in raster.shape)]):
        logs = np.pad(logs, [(0, 0), (0, missing[1]), (0, missing[2])], "symmetric")
        logs = np.pad(logs, [(0, missing[0]), (0, 0), (0, 0)])
    rows, columns = (side // CELL for side in logs.shape[1:])
    coarse = -(-rows // COARSE), -(-columns // COARSE)
    tones = resized(logs, (rows, columns), threads).stack().copy()
    # One bank serves all octaves, as the image shrinks. Only the coarse grid has the last.
    levels = [(logs, 4, rows, columns), (logs, 2, rows, columns), (tones, 1, rows, columns)]
    octaves = [
        cell_means(resized(own[:1], (cell * y, cell * x), threads), _BANK, cell, True, threads)
        for own, cell, y, x in [*levels, (tones, 2, *coarse)]
    ]
    contrasts = np.array([maps[:_ANGLES].mean() for maps in octaves], float)
    contrasts += _FAINT_OCTAVE * contrasts.mean() + 1e-9
    for maps, contrast in zip(octaves, contrasts.tolist(), strict=True):
        maps *= 1 / contrast
        np.sqrt(maps[:_ANGLES], out=maps[:_ANGLES])
    for grey in (tones[0], tones[0].T):  # Light that falls off to one side is no flaw.
        ramp = np.linspace(-1, 1, grey.shape[1], dtype=np.float32)
        grey -= ramp * ((grey * ramp).mean() / (ramp * ramp).mean())
    # Tones are measured against the contrast too, and brought to the size of the other features.
    unit = max(10 * float(contrasts.mean()), 1e-3)
    fine = np.concatenate([tones / unit, *octaves[:-1]])
    pooled = np.concatenate([resized(fine, coarse).stack(), octaves[-1]])
    means = pooled.mean(axis=(1, 2), keepdims=True)
    fine -= means[: len(fine)]
    grain = np.sort(means[len(tones) :].reshape(OCTAVES, MAPS)[:, :_ANGLES])
    summary = np.concatenate([np.log(contrasts), grain, unit * means[1 : len(tones)]], axis=None)
    return Description([fine, pooled - means], summary)


def sizes_for(colours: int) -> tuple[int, int, int]:
    """The number of features in the fine grid, in the coarse one, and in a summary."""
    coarse = 1 + colours + OCTAVES * MAPS
    return coarse - MAPS, coarse, OCTAVES * (1 + _ANGLES) + colours


def usual_range(summaries: list[np.ndarray], colours: int) -> np.ndarray:
    """(2, n): the good images' mean summary, and how far from it an image is of another kind."""
    least = [_OTHER_CONTRAST, _OTHER_GRAIN, _OTHER_COLOUR]
    reach = _DEVIATIONS * np.std(summaries, axis=0, ddof=1)
    reach = np.hypot(reach, np.repeat(least, [OCTAVES, OCTAVES * _ANGLES, colours]))
    return np.array([np.mean(summaries, axis=0), reach])
