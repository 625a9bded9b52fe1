"""Draper's two views of an image, side by side in one row."""

import dataclasses
import functools
import math

import numpy as np

from fastgabor.features.base import as_shape, checked_size
from fastgabor.features.edges import Edges
from fastgabor.images.pixel_table import Pixels
from fastgabor.images.prepare import prepare
from fastgabor.images.resize import Shape
from fastgabor.io.errors import Errors


@dataclasses.dataclass(frozen=True, kw_only=True)
class TwoViews(Edges):
    """The features of `kind="edges"`, and then the pixels. Each has zero mean and unit length."""

    kind = "edges and pixels"
    pixel_size: int | Shape = 64

    def check(self) -> None:
        super().check()
        if self.color == "bands":
            raise ValueError("color must be True or False here, not 'bands'")
        shape = as_shape(checked_size("pixel_size", self.pixel_size))
        object.__setattr__(self, "pixel_size", shape)

    @functools.cached_property
    def pixel_shape(self) -> tuple[int, int, int]:
        """(channels, rows, columns) of the pixel view."""
        return (len(self.channels), *as_shape(self.pixel_size))

    @functools.cached_property
    def count(self) -> int:
        return super().count + math.prod(self.pixel_shape)

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges and the pixels of a row or table, uncopied."""
        edges = self.count - math.prod(self.pixel_shape)
        return rows[..., :edges], rows[..., edges:]

    def input_shape(self, shape: Shape) -> Shape:
        height, width = map(max, as_shape(self.size), as_shape(self.pixel_size))
        return height, width

    def cost(self, shape: Shape) -> float:
        return 1.5 * Edges(bank=self.bank, size=self.size, color=self.color).cost(shape)

    def fill_run(self, pixels: Pixels, rows: np.ndarray, threads: int) -> Errors:
        errors = super().fill_run(pixels, rows, threads)
        channels, height, width = self.pixel_shape
        planes = prepare(pixels, (height, width), color=self.opponent, threads=threads)
        # The channels have zero mean and their variances sum to 1, so their length is known.
        gain = np.float32(max(1, height * width - 1) ** -0.5)
        views = self.split(rows)[1].reshape(len(rows), *self.pixel_shape)
        np.multiply(planes.stack().reshape(len(rows), channels, height, width), gain, out=views)
        return errors
