"""Hamilton's features: each filter's response, resized to a grid."""

import dataclasses
import functools
from typing import Literal

import numpy as np

from fastgabor.features.base import Axes, Features, as_shape, grid_axes
from fastgabor.features.pooling import pool_to_grid
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fused import fused_cost, fused_maps
from fastgabor.filters.tiling import fft_cost
from fastgabor.images.prepare import standardised
from fastgabor.images.resize import Shape, fitted_shape

Engine = Literal["auto", "fused", "fft"]

# One constant for all processors, so that the engine never depends on where an image is run.
_MULTIPLY_ADDS_PER_FFT_UNIT = 40


@dataclasses.dataclass(frozen=True, kw_only=True)
class Linear(Features):
    kind = "linear"
    bank: GaborBank = dataclasses.field(default_factory=GaborBank.hamilton)
    size: int | Shape = 150
    grid: int | Shape = 30
    engine: Engine = "auto"

    def check(self) -> None:
        if self.engine not in ("auto", "fused", "fft"):
            raise ValueError(f"engine must be 'auto', 'fused' or 'fft', not {self.engine!r}")

    def blocks(self) -> list[Axes]:
        parts: Axes = {"part": ("real", "imaginary")} if self.bank.is_complex else {}
        return [{"filter": range(len(self.bank)), **parts, **grid_axes(self.grid)}]

    def fill(self, pixels: np.ndarray, row: np.ndarray) -> None:
        bank, grid = _real_parts(self.bank), as_shape(self.grid)
        shape = fitted_shape(pixels.shape[:2], self.size)
        fused = self.engine == "fused" or (self.engine == "auto" and _fuse(shape, bank, grid))
        maps = row.reshape(-1, len(bank), *grid)
        for index, picture in enumerate(standardised(pixels, shape, self.color)):
            if fused:
                fused_maps(picture, bank, maps[index])
            else:
                pool_to_grid(picture, bank, "zero", False, maps[index])


@functools.lru_cache(8)
def _real_parts(bank: GaborBank) -> GaborBank:
    if not bank.is_complex:
        return bank
    return GaborBank.from_kernels(part for k in bank.kernels for part in (k.real, k.imag))


@functools.lru_cache(1024)
def _fuse(shape: Shape, bank: GaborBank, grid: Shape) -> bool:
    """Whether the fused engine is the faster."""
    cost = fused_cost(shape, bank, grid) / _MULTIPLY_ADDS_PER_FFT_UNIT
    fft_at_best = len(bank) * shape[0] * shape[1]
    return cost < fft_at_best or cost < fft_cost(shape, bank, "zero")
