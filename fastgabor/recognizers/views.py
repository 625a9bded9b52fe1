"""Draper's two views of an image, side by side in one row."""

import dataclasses
import functools
import math

import numpy as np

from artmap_nb.validation import check_count
from fastgabor.features.base import MAX_SIDE, as_shape
from fastgabor.features.edges import Edges
from fastgabor.images.prepare import standardised
from fastgabor.images.resize import Shape


@dataclasses.dataclass(frozen=True, kw_only=True)
class TwoViews(Edges):
    """The features of `kind="edges"`, and then the pixels. Each has zero mean and unit length."""

    kind = "edges and pixels"
    pixel_size: int | Shape = 64

    def check(self) -> None:
        super().check()
        pair = isinstance(self.pixel_size, tuple | list) and len(self.pixel_size) == 2
        sides = self.pixel_size if pair else [self.pixel_size] * 2
        shape = tuple(check_count("pixel_size", side, MAX_SIDE) for side in sides)  # type: ignore[union-attr]
        object.__setattr__(self, "pixel_size", shape)

    @functools.cached_property
    def pixel_shape(self) -> tuple[int, int, int]:
        """(channels, rows, columns) of the pixel view."""
        return (len(self.channels), *as_shape(self.pixel_size))

    @functools.cached_property
    def count(self) -> int:
        edges = sum(math.prod(map(len, block.values())) for block in self.blocks())
        return len(self.channels) * edges + math.prod(self.pixel_shape)

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges and the pixels of a row or table, uncopied."""
        edges = self.count - math.prod(self.pixel_shape)
        return rows[..., :edges], rows[..., edges:]

    def fill(self, pixels: np.ndarray, row: np.ndarray) -> None:
        edges, view = self.split(row)
        super().fill(pixels, edges)
        pictures = standardised(pixels, as_shape(self.pixel_size), self.color)
        # The channels have zero mean and their variances sum to 1, so their length is known.
        gain = np.float32(max(1, len(view) // len(pictures) - 1) ** -0.5)
        for channel, picture in zip(view.reshape(self.pixel_shape), pictures, strict=True):
            np.multiply(picture.upright(), gain, out=channel)
