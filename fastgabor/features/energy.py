"""Complex-cell energy: magnitudes, pooled to a grid and normalised for local contrast."""

import dataclasses

import numpy as np

from fastgabor.features.base import Axes, Features, as_shape, grid_axes, wavelength_runs
from fastgabor.features.normalising import centre_rows, divide_by_contrast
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
        by_image = rows.reshape(len(rows), planes.channels, len(self.bank), -1)
        divide_by_contrast(by_image, wavelength_runs(self.bank), 1e-30)
        centre_rows(rows, rows.shape[1])
        return planes.errors()
