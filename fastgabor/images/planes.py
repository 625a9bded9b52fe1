"""The prepared channels of a run of images, which both engines read."""

import math
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.vectors import padded
from fastgabor.images.views import FAULTS
from fastgabor.io.errors import Errors, ImageError
from fastgabor.numerics.pointers import integer_record

# A plane lies transposed if `turned`. `start` is its place in the values, and `mask` its mask's.
PLANE = integer_record("start height width pitch turned mask fault")

BAND = 32  # Rows that are worked on at once. A plane has room for a multiple of them.


class Planes(NamedTuple):
    """Each image's channels, one after another. Valid until this thread prepares more."""

    values: np.ndarray
    layout: np.ndarray  # Of PLANE.
    masks: np.ndarray  # uint8: each image's, without padding, and WIDTH spare values.
    channels: int

    def stack(self) -> np.ndarray:
        """Upright planes of one shape, as a (plane, H, W) view."""
        _, height, width, pitch, _, _, _ = self.layout[0].item()
        shape = len(self.layout), padded(height, BAND), pitch
        return self.values[: math.prod(shape)].reshape(shape)[:, :height, :width]

    def errors(self) -> Errors:
        """Why images are unusable, by their places. Their planes are zeros."""
        faults = self.layout["fault"][:: self.channels]
        return {int(at): ImageError(FAULTS[faults[at]]) for at in faults.nonzero()[0]}


def distinct_shapes(layout: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(shape, 3): the heights, widths and `turned` in a layout; and which each plane has."""
    places: dict[tuple[int, ...], int] = {}
    columns = layout["height"].tolist(), layout["width"].tolist(), layout["turned"].tolist()
    which = [places.setdefault(shape, len(places)) for shape in zip(*columns, strict=True)]
    return np.array(list(places), np.int64), np.array(which, np.int64)
