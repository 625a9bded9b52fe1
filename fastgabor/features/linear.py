"""Hamilton's features: each filter's response, resized to a grid."""

import dataclasses
from typing import Literal

import numpy as np

from fastgabor.features.base import Axes, Features, as_shape, grid_axes
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.borders import ZERO
from fastgabor.filters.fused.engine import FusedPlan, fused_maps
from fastgabor.filters.fused.operators import fused_cost
from fastgabor.filters.parts import parts_of
from fastgabor.images.pixel_table import Pixels
from fastgabor.images.planes import distinct_shapes
from fastgabor.images.prepare import prepare
from fastgabor.images.resize import Shape
from fastgabor.io.errors import Errors
from fastgabor.numerics.table_cache import cached_table

Engine = Literal["auto", "fused", "fft"]

# One constant for all processors, so that the engine never depends on where an image is run.
_MULTIPLY_ADDS_A_NANOSECOND = 60
_WIDEST_FUSED = 257  # Finding the terms of wider kernels takes seconds.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Linear(Features):
    kind = "linear"
    nanoseconds = 0.3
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

    def fill_run(self, pixels: Pixels, rows: np.ndarray, threads: int) -> Errors:
        grid = as_shape(self.grid)
        planes = prepare(pixels, self.size, color=self.opponent, tall=True, threads=threads)
        maps = rows.reshape(len(planes.layout), -1, *grid)
        shapes, which = distinct_shapes(planes.layout)
        plans = [_plan(self.engine, self.bank, grid, *shape) for shape in shapes.tolist()]
        fused = [plan for plan in plans if isinstance(plan, FusedPlan)]
        if len(fused) < len(plans):
            chosen = np.array([isinstance(plan, FusedPlan) for plan in plans])
            which = np.where(chosen, chosen.cumsum() - 1, -1)[which]
        if fused:
            fused_maps(planes, fused, which, maps, threads)
        if len(fused) < len(plans):
            from fastgabor.features.pooling import pool_to_grid  # The default starts without it.

            planes = prepare(pixels, self.size, color=self.opponent, threads=threads)
            rest = maps[which < 0] if fused else maps
            some = planes._replace(layout=planes.layout[which < 0])
            pool_to_grid(some, self.bank, "zero", False, rest, threads)
            if fused:
                maps[which < 0] = rest
        return planes.errors()


@cached_table
def _plan(
    engine: Engine, bank: GaborBank, grid: Shape, height: int, width: int, turned: int
) -> FusedPlan | None:
    """The fused engine's plan for a tall plane; None if the FFT engine is chosen or is faster."""
    if not parts_of(bank)[0]:  # All the kernels are zero, and the fused engine needs a term.
        return None
    shape = (width, height) if turned else (height, width)
    if engine == "fused" or (engine == "auto" and _fused_is_faster(bank, shape, grid)):
        return FusedPlan(bank, height, width, bool(turned), grid)
    return None


def _fused_is_faster(bank: GaborBank, shape: Shape, grid: Shape) -> bool:
    if bank.shapes.max() > _WIDEST_FUSED:
        return False
    cost = fused_cost(shape, bank, grid) / _MULTIPLY_ADDS_A_NANOSECOND
    if cost < 0.8 * len(bank) * shape[0] * shape[1]:  # The FFT engine at its best.
        return True
    from fastgabor.filters.fft.plans import fft_cost

    return cost < fft_cost(bank, shape, ZERO)
