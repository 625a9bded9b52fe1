"""Draper's edge view: magnitudes on a pyramid, with the orientations kept apart."""

import dataclasses
import functools
import numbers

import numpy as np

from fastgabor.features.base import Axes, Features, as_shape, grid_axes
from fastgabor.features.pooling import all_responses, centre_to_unit_length
from fastgabor.filters.bank import GaborBank
from fastgabor.images.prepare import standardised
from fastgabor.images.resize import Shape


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

    def fill(self, pixels: np.ndarray, row: np.ndarray) -> None:
        channels, start = row.reshape(len(self.channels), -1), 0
        for shape in self._shapes():
            stop = start + len(self.bank) * shape[0] * shape[1]
            for index, picture in enumerate(standardised(pixels, shape, self.color)):
                maps = channels[index, start:stop].reshape(-1, *shape)
                for responses in all_responses(picture, self.bank, "mirror"):
                    responses.write(maps, magnitude=True)
            start = stop
        centre_to_unit_length(row)

    def _shapes(self) -> list[Shape]:
        height, width = as_shape(self.size)
        return [(height >> level, width >> level) for level in range(self.levels)]
