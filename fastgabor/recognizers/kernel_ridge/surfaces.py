"""What a `Recognizer` of one class sees: the signature, and then each image's most extreme places.

The signature pools over large regions, in which a crack or a pinhole is lost. Saved models hold
these features, so a change to their values needs a new class beside this one.
"""

import dataclasses
import itertools

import numpy as np
from scipy import ndimage

from artmap_nb.runtime.threads import thread_map
from fastgabor.features.base import Axes
from fastgabor.features.pooling import pool_to_grid
from fastgabor.features.signature import Signature, signature_bank
from fastgabor.images.pixel_table import Pixels
from fastgabor.images.prepare import prepare
from fastgabor.images.resize import Shape
from fastgabor.io.errors import Errors
from fastgabor.recognizers.kernel_ridge.layout import COLUMNS

_SIZE, _CELLS, _WAVELENGTHS, _ANGLES = 256, 32, (3.5, 7, 14, 28), 6
_FILTERS, _OTHER_MAPS = len(_WAVELENGTHS) * _ANGLES, 2 * len(_WAVELENGTHS) + 8
_RIM, _SURROUND, _PATCH_BLUR = 3, 5, 1.5  # In cells.
_SPOT_BLURS = 0.8, 2  # In pixels.
_FAINT = 0.5  # Of the mean magnitude. Logarithms would magnify the noise in weaker responses.

EXTREMES = 12 * (_FILTERS + _OTHER_MAPS)  # Two ends of three views at two blurs.
CONTEXT = _FILTERS + 2 * _OTHER_MAPS


@dataclasses.dataclass(frozen=True, kw_only=True)
class SurfaceSignature(Signature):
    """A signature, the extremes of maps of local contrast, and those maps' means and deviations."""

    kind = "surface signature"

    def blocks(self) -> list[Axes]:
        parts = {"extremes": EXTREMES, "context": CONTEXT}.items()
        more = [{"block": [name], "region": [0], "entry": range(size)} for name, size in parts]
        return [*super().blocks(), *more]  # type: ignore[list-item]

    def input_shape(self, shape: Shape) -> Shape:
        return _SIZE, _SIZE

    def cost(self, shape: Shape) -> float:
        return 3 * super().cost(shape)

    def fill_run(self, pixels: Pixels, rows: np.ndarray, threads: int) -> Errors:
        signatures = np.empty((len(rows), COLUMNS), np.float32)
        errors = super().fill_run(pixels, signatures, threads)
        rows[:, :COLUMNS] = signatures

        def fill(index: int) -> None:
            maps = _maps(pixels._replace(table=pixels.table[index : index + 1]))
            spreads = maps.mean(axis=(1, 2)), maps[_FILTERS:].std(axis=(1, 2))
            np.concatenate([*_extremes(maps), *spreads], out=rows[index, COLUMNS:])

        thread_map(fill, range(len(rows)), threads)
        return errors


def _maps(image: Pixels) -> np.ndarray:
    """(map, cell, cell) contrasts, compressed and in units of the image's mean magnitude."""
    colour = prepare(image, (_CELLS, _CELLS), color=True).stack().copy()
    planes = prepare(image, (_SIZE, _SIZE))
    magnitudes = np.empty((len(_WAVELENGTHS), _ANGLES, _CELLS, _CELLS), np.float32)
    bank = signature_bank(_WAVELENGTHS, normalize="area")
    pool_to_grid(planes, bank, "mirror", True, magnitudes.reshape(1, -1, _CELLS, _CELLS), 1)
    np.maximum(magnitudes, 0, out=magnitudes)  # Bicubic pooling undershoots beside a peak.
    unit, grey = magnitudes.mean() + np.float32(1e-4), planes.stack()[0]
    # A spot stirs every orientation, where an edge or a stripe leaves the weakest at rest.
    energies = [*magnitudes, magnitudes.mean(axis=1), magnitudes.min(axis=1)]

    level = _over_cells(np.add, grey) / (_SIZE // _CELLS) ** 2
    surround = ndimage.median_filter(level, _SURROUND)
    blurred = (ndimage.gaussian_filter(grey, blur, truncate=3) for blur in _SPOT_BLURS)
    peaks = [_over_cells(end, at) for at in blurred for end in (np.minimum, np.maximum)]
    broad = np.stack([level, *colour[1:]])
    broad -= np.median(broad, axis=(1, 2), keepdims=True)
    signed = np.concatenate([np.stack([level, *peaks]) - surround, broad])
    logs = np.log(np.concatenate(energies) / unit + _FAINT)
    return np.concatenate([logs, np.arcsinh(signed / (4 * unit))])


def _over_cells(combine: np.ufunc, picture: np.ndarray) -> np.ndarray:
    for _ in range(2):
        picture = combine.reduce(picture.reshape(_CELLS, _SIZE // _CELLS, -1), axis=1).T
    return picture


def _extremes(maps: np.ndarray) -> list[np.ndarray]:
    """Each map's highest and lowest cell, as runs in which more is odder.

    A part's own edges and grinding marks are often stronger than its flaws. So the maps are also
    seen without their rim, and without whatever runs through a whole row or column.
    """
    local = maps - _medians(maps, 1)
    local -= _medians(local, 2)
    ends = []
    for view, blur in itertools.product((maps, local), (0, _PATCH_BLUR)):
        values = ndimage.gaussian_filter(view, (0, blur, blur), truncate=3)
        parts = [values] if view is local else [values, values[:, _RIM:-_RIM, _RIM:-_RIM]]
        ends += [end for part in parts for end in (part.max(axis=(1, 2)), -part.min(axis=(1, 2)))]
    return ends


def _medians(maps: np.ndarray, axis: int) -> np.ndarray:
    """Sorting so few values is several times as fast as `np.median`."""
    middle = np.sort(maps, axis).take([_CELLS // 2 - 1, _CELLS // 2], axis)
    return middle.mean(axis, keepdims=True)
