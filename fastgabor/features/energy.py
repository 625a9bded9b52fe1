"""Complex-cell energy: magnitudes, pooled to a grid and normalised for local contrast."""

import dataclasses
import functools

import numpy as np

from fastgabor.features.base import Axes, Features, as_shape, grid_axes, scales_of
from fastgabor.features.pooling import centre_to_unit_length, pool_to_grid
from fastgabor.filters.bank import GaborBank
from fastgabor.images.prepare import standardised
from fastgabor.images.resize import Shape, fitted_shape

_CONTRAST_FLOOR = 0.3  # Of a scale's mean contrast; it keeps empty regions from being amplified.


@functools.cache
def magnitude_bank() -> GaborBank:
    """The default for energy and texture: 4 scales by 8 orientations."""
    wavelengths = 3 * 1.7 ** np.arange(4)
    sizes = 2 * np.ceil(1.6 * wavelengths) + 1
    return GaborBank(
        wavelengths,
        orientations=8,
        sigma=0.45 * wavelengths,
        aspect_ratio=0.7,
        size=sizes,
        zero_mean=True,
        normalize="l2",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Energy(Features):
    kind = "energy"
    bank: GaborBank = dataclasses.field(default_factory=magnitude_bank)
    size: int | Shape = 150
    grid: int | Shape = 10

    def blocks(self) -> list[Axes]:
        return [{"filter": range(len(self.bank)), **grid_axes(self.grid)}]

    def fill(self, pixels: np.ndarray, row: np.ndarray) -> None:
        maps = row.reshape(-1, len(self.bank), *as_shape(self.grid))
        shape = fitted_shape(pixels.shape[:2], self.size)
        for index, picture in enumerate(standardised(pixels, shape, self.color)):
            pool_to_grid(picture, self.bank, "mirror", True, maps[index])
        for scale in scales_of(self.bank):
            # Over the channels too, so that faint colour stays faint.
            contrast = np.sqrt(np.square(maps[:, scale]).sum(axis=(0, 1)))
            maps[:, scale] /= contrast + (_CONTRAST_FLOOR * contrast.mean() + 1e-30)
        centre_to_unit_length(row)
