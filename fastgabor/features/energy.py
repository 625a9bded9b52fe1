"""Complex-cell energy: magnitudes, pooled to a grid and normalised for local contrast."""

import dataclasses

import numpy as np

from artmap_nb.runtime.compiler import kernel
from fastgabor.features.base import Axes, Features, as_shape, grid_axes, wavelength_runs
from fastgabor.features.normalising import centre_to_unit_length, divide_by_contrast
from fastgabor.features.pooling import pool_to_grid
from fastgabor.filters.bank import GaborBank
from fastgabor.images.pixel_table import Pixels
from fastgabor.images.prepare import prepare
from fastgabor.images.resize import Shape
from fastgabor.io.errors import Errors


@dataclasses.dataclass(frozen=True, kw_only=True)
class Energy(Features):
    kind = "energy"
    bank: GaborBank = dataclasses.field(default_factory=GaborBank.energy)
    size: int | Shape = 150
    grid: int | Shape = 10

    def blocks(self) -> list[Axes]:
        return [{"filter": range(len(self.bank)), **grid_axes(self.grid)}]

    def fill_run(self, pixels: Pixels, rows: np.ndarray, threads: int) -> Errors:
        planes = prepare(pixels, self.size, color=self.opponent, threads=threads)
        maps = rows.reshape(len(planes.layout), len(self.bank), *as_shape(self.grid))
        pool_to_grid(planes, self.bank, "mirror", True, maps, threads)
        ends = np.array([0, *(scale.stop for scale in wavelength_runs(self.bank))])
        _normalise(rows, rows.reshape(len(rows), planes.channels, len(self.bank), -1), ends)
        return planes.errors()


@kernel
def _normalise(rows: np.ndarray, maps: np.ndarray, ends: np.ndarray) -> None:
    """`maps` is `rows` as (image, channel, filter, place), and scales lie between `ends`."""
    contrast = np.empty(maps.shape[3], np.float32)
    for image in range(len(rows)):
        for scale in range(len(ends) - 1):
            # Over the channels too, so that faint colour stays faint.
            divide_by_contrast(maps[image], (ends[scale], ends[scale + 1]), 1e-30, contrast)
        centre_to_unit_length(rows[image])
