"""Texture: the mean and deviation of each filter's magnitude."""

import dataclasses

import numpy as np

from artmap_nb.runtime.compiler import kernel
from fastgabor.features.base import Axes, Features, filters_per_scale
from fastgabor.features.energy import magnitude_bank
from fastgabor.features.pooling import all_responses
from fastgabor.filters.bank import GaborBank
from fastgabor.images.errors import ImageError
from fastgabor.images.prepare import Picture, standardised
from fastgabor.images.resize import Shape, fitted_shape

_STATISTICS = ("mean", "deviation")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Texture(Features):
    kind = "texture"
    takes_mask = True
    bank: GaborBank = dataclasses.field(default_factory=magnitude_bank)
    size: int | Shape | None = None
    rotation_invariant: bool = False

    def check(self) -> None:
        if self.rotation_invariant:
            count = filters_per_scale(self.bank, "rotation_invariant")
            steps = np.diff(self.bank.parameters.orientation.reshape(-1, count))
            if (abs(abs(steps) - np.pi / count) > 1e-6).any():
                raise ValueError(
                    "rotation_invariant needs a bank with one phase, and orientations spread "
                    "evenly over half a turn"
                )

    def blocks(self) -> list[Axes]:
        if not self.rotation_invariant:
            return [{"filter": range(len(self.bank)), "statistic": _STATISTICS}]
        count = filters_per_scale(self.bank, "rotation_invariant")
        scales, harmonics = range(len(self.bank) // count), range(count // 2 + 1)
        return [{"scale": scales, "harmonic": harmonics, "statistic": _STATISTICS}]

    def fill(self, pixels: np.ndarray, row: np.ndarray, mask: np.ndarray | None = None) -> None:
        """`mask` is an image of the same height and width; its non-zero pixels count."""
        shape = fitted_shape(pixels.shape[:2], self.size)
        inside = None if mask is None else _inside(mask, pixels.shape[:2], shape)
        pictures = standardised(pixels, shape, self.color, inside)
        for picture, part in zip(pictures, row.reshape(len(pictures), -1), strict=True):
            statistics = self._statistics(picture, inside)
            if self.rotation_invariant:
                # Turning the image shifts the orientations round, which changes only the phases.
                count = filters_per_scale(self.bank, "rotation_invariant")
                statistics = abs(np.fft.rfft(statistics.reshape(-1, count, 2), axis=1)) / count
            part[:] = statistics.ravel()

    def _statistics(self, picture: Picture, inside: np.ndarray | None) -> np.ndarray:
        sums = np.zeros((len(self.bank), 3))
        for responses in all_responses(picture, self.bank, "mirror"):
            (top, left), (height, width) = responses.corner, responses.shape
            region = (
                None
                if inside is None
                else inside[top : top + height, left : left + width].astype("f4")
            )
            _add_moments(responses.maps(True), width, region, responses.filters, sums)
        mean = sums[:, 1] / sums[:, 0]
        return np.stack([mean, np.sqrt((sums[:, 2] / sums[:, 0] - mean**2).clip(0))], axis=1)


def _inside(mask: np.ndarray, image_shape: Shape, shape: Shape) -> np.ndarray:
    if mask.shape[:2] != image_shape:
        raise ImageError(f"is {image_shape}, but its mask is {mask.shape[:2]}")
    if mask.shape[2] == 4 and mask[..., 3].min() < mask[..., 3].max():
        raise ImageError("its mask is partly transparent; pass the channel that marks the region")
    if mask.dtype.kind == "f" and np.isnan(mask).any():
        raise ImageError("its mask holds NaN; pass the booleans that mark the region")
    inside = np.asarray(mask[..., :3].any(axis=2))
    if shape != image_shape:
        rows, columns = (
            (2 * np.arange(n) + 1) * m // (2 * n) for m, n in zip(image_shape, shape, strict=True)
        )
        inside = inside[rows[:, None], columns]
    if not inside.any():
        raise ImageError("its mask is empty")
    return inside


@kernel
def _add_moments(
    maps: np.ndarray, width: int, inside: np.ndarray | None, filters: np.ndarray, sums: np.ndarray
) -> None:
    """Add the count, the sum and the sum of squares of what is inside to each filter's `sums`."""
    height = maps.shape[1]
    count = float(height * width) if inside is None else np.count_nonzero(inside)
    firsts, seconds = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for index in range(len(maps)):
        # Measured from a typical value, so that float32 keeps a small deviation.
        origin = maps[index, height // 2, width // 2]
        if inside is not None:
            origin *= inside[height // 2, width // 2]
        for y in range(height):
            for x in range(width):
                value = maps[index, y, x] - origin
                if inside is not None:
                    value *= inside[y, x]
                firsts[x] += value
                seconds[x] += value * value
        first = second = 0.0
        for x in range(width):
            first += firsts[x]
            second += seconds[x]
            firsts[x] = seconds[x] = 0
        sums[filters[index], 0] += count
        sums[filters[index], 1] += first + count * origin
        sums[filters[index], 2] += second + (2 * first + count * origin) * origin
