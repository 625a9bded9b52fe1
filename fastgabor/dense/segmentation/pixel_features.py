"""What a single pixel or voxel looks like: its blurs, and the ridges and edges through it.

No feature depends on the angle, so a few strokes teach all angles.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.threads import thread_map
from fastgabor.dense.maps.plan import MapPlan
from fastgabor.dense.maps.scales import scales_of
from fastgabor.dense.maps.smoothing import REACH, smoothed
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.blocks import grown, within
from fastgabor.filters.reductions import Reduction
from fastgabor.images.raster import Box, Raster, cut, slices_of

Favoured = Literal["levels", "shapes"] | None  # Levels are brightness and colour.

FEW_CLASSES = 3  # So many may be told apart by their shapes. More need their colours.
SIGMAS = (0, 1, 2, 4, 8, 16)
# Over each wavelength's angles: the brightest and the darkest ridge, blobs, edges, and any of them.
REDUCTIONS = (
    Reduction("real", "max"),
    Reduction("real", "min"),
    Reduction("real", "mean"),
    Reduction("abs_imag", "max"),
    Reduction("magnitude", "max"),
)

# Each scale's wavelength, σ, aspect ratio and number of angles. A filter spans one ridge and its
# two flanks. The finest are long, so that a crack or a capillary stands out from rough ground.
_SCALES = ((4, 1.4, 0.25, 12), (8, 2.7, 0.5, 6), (18, 6, 0.9, 4))
_RICH_SCALES = (
    *((4, 1.4, 0.25, 12), (7, 2.4, 0.25, 12), (12, 4.1, 0.5, 12), (20, 7, 0.5, 12)),
    *((3.5, 1, 0.5, 8), (5.4, 1.2, 0.12, 24), (11, 2.4, 0.5, 8)),
)
_ANGLES = 24  # Each scale takes its angles from among these.

# A wide blur barely changes along a stroke, so a few strokes easily mislead about it.
_DOUBTS = (1, 1, 1, 1.5, 2, 2)
_MINOR_DOUBT = 2.5  # For texture, and for the details of channels other than the first.
_TEXTURE_SIGMA, _TEXTURE_SCALES = 4, 2
_COLOUR_CHANNELS = 4  # The filtered mixture, and three planes.
_BLOCK_VALUES = 1 << 26


@dataclass(frozen=True)
class PixelFeatures:
    """The features come in this order:

    1. Each channel's blurs.
    2. The differences of each channel's successive blurs.
    3. The first channel's REDUCTIONS for each wavelength.
    4. Texture: the blurred bright and dark ridges of the first two wavelengths, and each channel's
       blurred roughness.
    """

    bank: GaborBank
    unit: float  # The length, in the units of `spacing`, in which blurs are measured.
    rooted: bool = True  # All but the blurs are under a signed square root.

    def count(self, channels: int) -> int:
        return 2 * len(SIGMAS) * channels + self._pooled_count + len(self._ridges)

    def doubts(self, channels: int, favoured: Favoured) -> np.ndarray:
        """For each feature, how much evidence it needs before it counts.

        With "levels" favoured, strokes on a large thing also find a small one of its colour. With
        "shapes", strokes on a thin thing also find it where the lighting differs.
        """
        details = np.repeat([1] + [_MINOR_DOUBT] * (channels - 1), len(SIGMAS) - 1)
        texture = np.full(len(self._ridges) + channels, _MINOR_DOUBT)
        has_bands = channels > _COLOUR_CHANNELS  # Bands mostly say more than any shape does.
        levels = np.tile(_DOUBTS, channels) * (2 if favoured == "shapes" and not has_bands else 1)
        doubts = np.r_[levels, details, np.full(self._pooled_count, 2 if has_bands else 1), texture]
        if favoured == "levels":
            doubts *= 4
            doubts[: len(levels)][levels == 1] = 1
        return doubts

    def for_trees(self, channels: int, classes: int, favoured: Favoured) -> np.ndarray:
        """The features that trees should see: the narrower blurs, the first ridges, and texture.

        There are none unless colour tells the classes apart, as with bands or many classes. Trees
        make one thin thing on its ground worse, and in a volume they undo `scarcity.tightened`.
        """
        is_colourful = channels > _COLOUR_CHANNELS or (channels > 1 and classes > FEW_CLASSES)
        if not is_colourful or (classes == 2 and favoured == "shapes") or self.bank.ndim == 3:
            return np.arange(0)
        narrow, count = np.flatnonzero(np.tile(SIGMAS, channels) <= 4), self.count(channels)
        texture = count - len(self._ridges) - channels
        ridges = np.arange(texture - self._pooled_count, texture)[: 2 * len(REDUCTIONS)]
        return np.r_[narrow, ridges, texture:count]

    def steps(self, spacing: Sequence[float]) -> np.ndarray:
        """The pixels in one unit along each axis."""
        return self.unit / np.array(spacing)

    def reach(self, spacing: Sequence[float]) -> list[int]:
        """How far from a pixel its features look, along each axis."""
        radii = self.bank.sampled(spacing).shapes.max(axis=0) // 2
        steps = REACH * self.steps(spacing)
        reach = np.maximum(max(SIGMAS) * steps, radii + np.ceil(_TEXTURE_SIGMA * steps))
        return list(map(math.ceil, reach))

    def blocks(self, shape: Sequence[int], channels: int) -> list[Box]:
        """Boxes of about equal size whose features fit in a few hundred MB."""
        parts, most = np.ones(len(shape), int), _BLOCK_VALUES / self.count(channels)
        while np.prod(sides := -(-np.array(shape) // parts)) > most:
            parts[sides.argmax()] += 1
        return cut(tuple(map(range, shape)), sides.tolist())

    def describe(
        self, channels: np.ndarray, spacing: Sequence[float], box: Box, threads: int
    ) -> tuple[np.ndarray, Box]:
        """The features of a `box` of the finite (channel, *shape), and the box's place in them.

        They come with a margin of meaningless values, since a copy without it would be slow.
        """
        steps, shape, blurs = self.steps(spacing), channels.shape[1:], len(SIGMAS)
        wide = grown(box, np.ceil(REACH * _TEXTURE_SIGMA * steps).astype(int).tolist(), shape)
        out = np.empty((self.count(len(channels)), *map(len, wide)), np.float32)
        ends = np.cumsum([len(channels) * blurs, len(channels) * (blurs - 1), self._pooled_count])
        levels, details, pooled, texture = np.split(out, ends)

        def blur(number: int) -> None:
            channel, sigma = channels[None, number // blurs], SIGMAS[number % blurs]
            if levels.shape[1:] == shape:  # It can be blurred in its place, which saves a copy.
                levels[number] = channel
                smoothed(levels[None, number], [sigma * steps])
            else:
                levels[number] = smoothed(channel.copy(), [sigma * steps])[0][slices_of(wide)]

        thread_map(blur, range(len(levels)), threads)
        each = levels.reshape(len(channels), blurs, -1)
        np.subtract(each[:, :-1], each[:, 1:], out=details.reshape(len(channels), blurs - 1, -1))
        raster = Raster(channels[0], shape)
        MapPlan(raster, self.bank, spacing=spacing, reductions=REDUCTIONS).fill(
            raster, wide, pooled, threads
        )
        for number, ridges in enumerate(self._ridges):
            (np.minimum if number % 2 else np.maximum)(pooled[ridges], 0, out=texture[number])
        texture[-len(channels) :] = abs(levels[::blurs] - levels[2::blurs])
        smoothed(texture, [_TEXTURE_SIGMA * steps], threads)
        if self.rooted:
            thread_map(_take_signed_root, [own.ravel() for own in out[len(levels) :]], threads)
        return out, within(box, wide)

    @functools.cached_property
    def _pooled_count(self) -> int:
        return len(REDUCTIONS) * scales_of(self.bank, True)[-1].maps.stop

    @functools.cached_property
    def _ridges(self) -> list[int]:
        """Among the pooled maps, the bright and the dark ridges of the first wavelengths."""
        scales = [scale.maps for scale in scales_of(self.bank, True)[:_TEXTURE_SCALES]]
        return [len(REDUCTIONS) * own.start + at for own in scales for at in (0, len(own))]


def features_for(
    bank: GaborBank | None, spacings: Sequence[Sequence[float]], rich: bool = False
) -> PixelFeatures:
    """The features for images of these spacings, with the user's bank or a default one.

    A `rich` default has more filters, which pay only if there are many labels.
    """
    unit = float(np.min(spacings))
    if bank is None:  # Its shortest wave must span more than two of the coarsest voxels.
        bank = _default_bank(max(unit, 0.6 * float(np.max(spacings))), len(spacings[0]), rich)
    return PixelFeatures(bank, unit)


@functools.lru_cache(8)
def _default_bank(unit: float, rank: int, rich: bool) -> GaborBank:
    if rank == 3:
        sigmas = unit * np.array([1.4, 2.4, 4.1])
        return GaborBank.volume(2.9 * sigmas, sigma=sigmas, zero_mean=True, normalize="area")
    wavelengths, sigmas, ratios, counts = np.transpose(_RICH_SCALES if rich else _SCALES)
    bank = GaborBank(
        unit * wavelengths,
        sigma=unit * sigmas,
        aspect_ratio=ratios,
        orientations=_ANGLES,
        zero_mean=True,
        normalize="area",
    )
    return bank.subset(np.flatnonzero(np.arange(_ANGLES) * counts[:, None] % _ANGLES == 0).tolist())


@kernel
def _take_signed_root(values: np.ndarray) -> None:
    for at in range(len(values)):
        values[at] = math.copysign(math.sqrt(abs(values[at])), values[at])
