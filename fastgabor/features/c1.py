"""Serre's S1 and C1: responses divided by the patch's norm, then local maxima over two sizes."""

import dataclasses
import math

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import largest, load, splat, store
from fastgabor.features.base import Axes, Features, as_shape, filters_per_scale, grid_axes
from fastgabor.features.pooling import all_responses
from fastgabor.filters.bank import GaborBank
from fastgabor.images.prepare import Picture, intensities
from fastgabor.images.resize import Shape
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.memory import scratch

# S1 fades to zero where a patch's norm is below this share of the image's root mean square. In a
# black region it would otherwise be rounding error divided by zero.
_NORM_FLOOR = 1e-2


@dataclasses.dataclass(frozen=True, kw_only=True)
class C1(Features):
    kind = "c1"
    bank: GaborBank = dataclasses.field(default_factory=GaborBank.serre)
    size: int | Shape = 150

    def blocks(self) -> list[Axes]:
        orientations = range(filters_per_scale(self.bank, "kind='c1'"))
        return [
            {"band": [band], "orientation": orientations, **grid_axes(windows)}
            for band, windows in enumerate(self._windows())
        ]

    def fill(self, pixels: np.ndarray, row: np.ndarray) -> None:
        pictures = intensities(pixels, as_shape(self.size), self.color)
        running_sums = _running_sums_of_squares(pictures)
        for picture, part in zip(pictures, row.reshape(len(pictures), -1), strict=True):
            start = 0
            for cells in self._cell_maxima(picture, running_sums):
                rows = np.maximum(cells[:, 1:], cells[:, :-1])
                out = part[start : start + rows[..., 1:].size].reshape(rows[..., 1:].shape)
                np.maximum(rows[..., 1:], rows[..., :-1], out=out)
                start += out.size

    def _windows(self) -> list[Shape]:
        """How many windows each band has. They start at the corner; the last may be cut short."""
        height, width = as_shape(self.size)
        scales = len(self.bank) // filters_per_scale(self.bank, "kind='c1'")
        steps = map(_step, range(-(-scales // 2)))
        return [(max(1, (height - 1) // step), max(1, (width - 1) // step)) for step in steps]

    def _cell_maxima(self, picture: Picture, running_sums: np.ndarray) -> list[np.ndarray]:
        """For each band, the largest S1 in cells of half a window."""
        orientations = filters_per_scale(self.bank, "kind='c1'")
        bands = [np.zeros((orientations, h + 1, w + 1), np.float32) for h, w in self._windows()]
        floor = _NORM_FLOOR**2 * running_sums[-1, -1] / math.prod(picture.shape) or 1.0
        for responses in all_responses(picture, self.bank, "zero"):
            maps, known = responses.maps(True), None
            gains, corner = scratch("patch gains", *maps.shape[1:]), responses.corner
            for index, values in zip(responses.filters.tolist(), maps, strict=True):
                if known != (known := self.bank.kernels[index].shape):
                    _inverse_norms(running_sums, known, corner, floor, gains)
                band, orientation = index // orientations // 2, index % orientations
                cells = bands[band][orientation]
                _raise_cells(values, gains, corner, responses.shape[1], _step(band), cells)
        return bands


def _step(band: int) -> int:
    return 4 + band


def _running_sums_of_squares(pictures: list[Picture]) -> np.ndarray:
    """`out[y, x]` sums all above y and left of x, over the channels."""
    height, width = pictures[0].upright().shape
    out = np.zeros((height + 1, width + 1))
    for picture in pictures:
        _add_running_sums(picture.lying(turned=False).plane, out)
    return out


@kernel
def _add_running_sums(values: np.ndarray, out: np.ndarray) -> None:
    above = np.zeros(out.shape[1] - 1)
    for y in range(out.shape[0] - 1):
        along = 0.0
        for x in range(len(above)):
            along += np.float64(values[y, x]) * values[y, x]
            above[x] += along
            out[y + 1, x + 1] += above[x]


@kernel
def _inverse_norms(
    running_sums: np.ndarray, patch: Shape, corner: Shape, floor: float, out: np.ndarray
) -> None:
    height, width = running_sums.shape[0] - 1, running_sums.shape[1] - 1
    left = corner[1] - patch[1] // 2
    strip = np.zeros(out.shape[1] + patch[1])  # Running sums along the rows that a patch covers.
    inside = strip[max(0, -left) : width + 1 - left]
    for y in range(len(out)):
        top = corner[0] + y - patch[0] // 2
        upper = running_sums[max(top, 0), max(left, 0) :]
        lower = running_sums[min(top + patch[0], height), max(left, 0) :]
        for x in range(len(inside)):
            inside[x] = lower[x] - upper[x]
        for x in range(width + 1 - left, len(strip)):
            strip[x] = inside[-1]
        ahead = strip[patch[1] :]
        for x in range(out.shape[1]):
            square = np.float32(max(ahead[x] - strip[x], 0.0))
            out[y, x] = math.sqrt(square) / max(square, np.float32(floor))


@kernel
def _raise_cells(
    values: np.ndarray, gains: np.ndarray, corner: Shape, width: int, step: int, cells: np.ndarray
) -> None:
    """Raise each cell to the largest `values * gains` in it. `step`, its side, is at least 4."""
    (height, pitch), (top, left) = values.shape, corner
    lead = left % step
    peaks = np.zeros(lead + pitch + step, np.float32)  # Of each column, from a cell's first on.
    for start in range(-(top % step), height, step):
        for x in range(0, width, WIDTH):
            peak = splat(np.float32(0), WIDTH)
            for y in range(max(start, 0), min(start + step, height)):
                at = y * pitch + x
                peak = max(load(values, at, WIDTH) * load(gains, at, WIDTH), peak)
            store(peaks, lead + x, peak)
        peaks[lead + width :] = 0
        row = ((top + start) // step) * cells.shape[1] + left // step
        for cell in range((lead + width - 1) // step + 1):
            four = load(peaks, (cell + 1) * step - 4, 4)
            for x in range(cell * step, (cell + 1) * step - 4, 4):
                four = max(load(peaks, x, 4), four)
            store(cells, row + cell, max(splat(largest(four), 1), load(cells, row + cell, 1)))
