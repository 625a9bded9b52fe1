"""Draper's edge view: magnitudes on a pyramid, with the orientations kept apart."""

import dataclasses
import functools
import math
import numbers

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, load, pointer_to, store
from fastgabor.features.base import Axes, Features, as_shape, grid_axes
from fastgabor.features.normalising import centre_rows
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.engine import Engine, job_of, plane_of
from fastgabor.filters.fft.filtering import Filtering
from fastgabor.filters.fft.responses import respond, row_of, steps_in
from fastgabor.images.pixel_table import Pixels
from fastgabor.images.prepare import prepare
from fastgabor.images.resize import Shape
from fastgabor.io.errors import Errors


@dataclasses.dataclass(frozen=True, kw_only=True)
class Edges(Features):
    kind = "edges"
    bank: GaborBank = dataclasses.field(default_factory=functools.cache(GaborBank.petkov))
    size: int | Shape = 32
    levels: int = 1

    def check(self) -> None:
        most = min(as_shape(self.size)).bit_length()
        if not isinstance(self.levels, numbers.Integral) or not 1 <= self.levels <= most:
            raise ValueError(f"levels must be from 1 to {most} at this size, not {self.levels!r}")

    def blocks(self) -> list[Axes]:
        return [
            {"level": [level], "filter": range(len(self.bank)), **grid_axes(shape)}
            for level, shape in enumerate(self._shapes())
        ]

    def input_shape(self, shape: Shape) -> Shape:
        return as_shape(self.size)

    def fill_run(self, pixels: Pixels, rows: np.ndarray, threads: int) -> Errors:
        """Fill the start of each row, which may be longer than the edges."""
        shapes, channels = self._shapes(), 3 if self.opponent else 1
        each = len(self.bank) * sum(map(math.prod, shapes))
        values = rows.reshape(-1)
        for height, width in shapes:
            planes = prepare(pixels, (height, width), color=channels > 1, threads=threads)
            filtering = Filtering(planes, self.bank, "mirror", magnitude=True, threads=threads)
            filtering.run(_write_maps, values, channels, (rows.shape[1], each))
            values = values[len(self.bank) * height * width :]
        centre_rows(rows, channels * each)
        return planes.errors()

    def _shapes(self) -> list[Shape]:
        height, width = as_shape(self.size)
        return [(height >> level, width >> level) for level in range(self.levels)]


@kernel
def _write_maps(
    engine: Engine,
    first: int,
    last: int,
    spare: np.ndarray,
    out: np.ndarray,
    channels: int,
    steps: tuple[int, int],
) -> None:
    """The reducer that writes each plane's (map, row, column) to the flat `out`.

    `steps` lead from one image to the next, and from one of its `channels` to the next.
    """
    for index in range(first, last):
        tile = engine.tiles[index]
        plane, width = plane_of(job_of(engine), tile), tile.right - tile.left
        first_map = tile.plane // channels * steps[0] + tile.plane % channels * steps[1]
        for step in range(steps_in(tile)):
            strip = respond(engine, tile, step)
            for slot in range(strip.count):
                for y in range(strip.rows):
                    row, line = (
                        row_of(strip, slot, y),
                        strip.maps[slot] * plane.height + strip.top + y,
                    )
                    target = pointer_to(out, first_map + line * plane.width + tile.left)
                    for x in range(width if width < LANES else 0):
                        target[x] = row[x]
                    for start in range(0, width if width >= LANES else 0, LANES):
                        x = min(start, width - LANES)
                        store(target, x, load(row, x, LANES))
