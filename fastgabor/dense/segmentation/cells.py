"""An image's texture as samples: one for each cell of a few pixels, and one for each quarter."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel
from fastgabor.dense.maps.scales import gain_of, scales_of
from fastgabor.dense.maps.smoothing import smoothed
from fastgabor.dense.segmentation.gaussians import (
    Samples,
    new_samples,
    products,
    projected,
    samples_of,
)
from fastgabor.features.pooling import pool_to_grid
from fastgabor.filters.bank import GaborBank
from fastgabor.images.pixel_table import pixels_of
from fastgabor.images.prepare import Contrast, prepare

# Short kernels keep boundaries sharp.
_SHORT_KERNELS: Any = {"bandwidth": 1.5, "aspect_ratio": 1, "zero_mean": True}
_PATCH = 4
_FLOOR = 0.005  # Beside the image's deviation, magnitudes below this are all alike.
# Variances of what drifts across one material, with the lighting and the angle of view.
_NOISE, _TURNING, _CONTRAST, _BRIGHTNESS, _COLOUR = 0.0006, 0.05, 0.012, 0.3, 0.01
_LAG = 4  # In cells: far enough that smoothed features have changed, if only by chance.


class Cells(NamedTuple):
    maps: np.ndarray  # (feature, rows, columns): log magnitudes, and each channel's mean.
    samples: Samples  # The same.
    patches: Samples  # The pixels around each quarter of a cell.
    side: int  # In pixels.
    nuisance: np.ndarray  # (feature, feature): the covariance of drift within one material.


def cell_side(shape: tuple[int, ...]) -> int:
    """Cells grow with the image, since its textures tend to, and to bound the work."""
    side = math.sqrt(math.prod(shape))
    if side < 180:
        return 2 if side >= 48 else 1
    return 4 * max(1, round(math.sqrt(side / 512)), math.ceil(side / 1200))


@functools.cache
def default_bank(side: int, orientations: int) -> GaborBank:
    """For cells of this side."""
    wavelengths = np.geomspace(2.3, 3.25 * max(side, 3), 5 + (side > 4))
    return GaborBank(wavelengths, orientations=orientations, **_SHORT_KERNELS)


def describe(
    channels: np.ndarray, textured: np.ndarray, side: int, bank: GaborBank, threads: int
) -> Cells:
    """The cells of (channel, H, W). The last row and column of them may overhang."""
    margins = [(0, 0), *((0, -length % side) for length in channels.shape[1:])]
    if any(after for _, after in margins):
        channels = np.pad(channels, margins, "symmetric")
    grid = channels.shape[1] // side, channels.shape[2] // side
    minor = _minor_bank(side)
    banks = [bank] + [minor] * int(textured[1:].sum())
    features, patch_features = feature_counts(textured, side, bank)
    maps = np.empty((features, *grid), np.float32)
    start, nuisance = 0, _NOISE * np.eye(features)
    for channel, own in zip(np.flatnonzero(textured), banks, strict=True):
        planes = prepare(pixels_of([channels[channel, :, :, None]]), contrast=Contrast.UNCHANGED)
        pool_to_grid(planes, own, "mirror", True, maps[None, start : start + len(own)], threads)
        for scale in scales_of(own, False):
            some = slice(start + scale.maps.start, start + scale.maps.stop)
            maps[some] *= 1 / (_FLOOR * gain_of(scale.bank) or 1)
            nuisance[some, some] += _TURNING * (np.eye(len(scale.maps)) - 1 / len(scale.maps))
        start += len(own)
    nuisance[:start, :start] += _CONTRAST
    nuisance[start:, start:] += np.diag([_BRIGHTNESS] + [_COLOUR] * (len(channels) - 1))
    magnitudes = maps[:start]
    np.log(np.add(np.abs(magnitudes, out=magnitudes), 1, out=magnitudes), out=magnitudes)
    magnitudes -= 3  # Near 0, where sums of squares in float32 lose least.
    maps[start:] = _averaged(channels, side)
    patches = new_samples((2 * grid[0], 2 * grid[1]), patch_features)
    base = (
        _averaged(channels, side // 4)
        if side >= 4
        else channels.repeat(4 // side, 1).repeat(4 // side, 2)
    )
    _cut_patches(base, patches.rows)
    return Cells(maps, samples_of(maps), patches, side, nuisance)


def feature_counts(textured: np.ndarray, side: int, bank: GaborBank) -> tuple[int, int]:
    """Of a cell, and of a patch."""
    minor = _minor_bank(side)
    magnitudes = len(bank) + len(minor) * int(textured[1:].sum())
    return magnitudes + len(textured), _PATCH**2 + len(textured) - 1


def blurred(cells: Cells, sigma: float, threads: int) -> Samples:
    """The cells' samples, smoothed over `sigma` cells."""
    return samples_of(smoothed(cells.maps.copy(), sigma, threads))


def steady_directions(images: list[Samples], count: int) -> np.ndarray:
    """(count, 1 + feature): what differs most across images, for how little it does nearby.

    Samples that are a few cells apart differ by about 1 along each direction.
    """
    size = images[0].features + 1
    whole, near = np.zeros((size, size)), np.zeros((size, size))
    pairs = 0
    for samples in images:
        grid = samples.rows[: math.prod(samples.shape)].reshape(*samples.shape, -1)
        lag = max(1, min(_LAG, *(length // 4 for length in samples.shape)))
        whole += _products_of(grid[::2, ::2], size)
        for ahead, behind in (grid[lag:], grid[:-lag]), (grid[:, lag:], grid[:, :-lag]):
            near += _products_of(steps := ahead[::2, ::2] - behind[::2, ::2], size)
            pairs += math.prod(steps.shape[:2])
    mean = whole[0, 1:] / whole[0, 0]
    spread = whole[1:, 1:] / whole[0, 0] - np.outer(mean, mean)
    noise = near[1:, 1:] / (2 * max(pairs, 1)) + 5e-4 * np.eye(size - 1)
    whitening = np.linalg.inv(np.linalg.cholesky(noise))
    directions = np.linalg.eigh(whitening @ spread @ whitening.T)[1][:, -count:].T @ whitening
    return np.column_stack([-directions @ mean, directions])


def steady_features(samples: Samples, directions: np.ndarray) -> Samples:
    return samples_of(projected(samples, directions))


def _products_of(grid: np.ndarray, size: int) -> np.ndarray:
    rows = np.ascontiguousarray(grid).reshape(-1, grid.shape[-1])
    alike = np.zeros(len(rows), np.int32), np.ones(len(rows), np.float32)
    return products(Samples(rows, size - 1, grid.shape[:2]), *alike, 1)[0]


@functools.cache
def _minor_bank(side: int) -> GaborBank:
    """For channels other than the first."""
    return GaborBank(np.geomspace(3.5, 2.25 * max(side, 3), 2), **_SHORT_KERNELS)


@kernel
def _averaged(channels: np.ndarray, side: int) -> np.ndarray:
    """The means of squares of (channel, H, W)."""
    count, height, width = channels.shape
    out, share = (
        np.zeros((count, height // side, width // side), np.float32),
        np.float32(side**-2.0),
    )
    for channel in range(count):
        for y in range(height):
            row, sums = channels[channel, y], out[channel, y // side]
            for offset in range(side):
                for x in range(len(sums)):
                    sums[x] += row[x * side + offset] * share
    return out


@kernel
def _cut_patches(base: np.ndarray, rows: np.ndarray) -> None:
    """For each 2×2 of (channel, H, W): the first channel around it, and the others' sums in it."""
    count, height, width = base.shape
    for y in range(0, height, 2):
        for x in range(0, width, 2):
            row = rows[y // 2 * (width // 2) + x // 2]
            row[0] = 1
            for down in range(_PATCH):
                line = base[0, min(abs(y + down - 1), 2 * height - 1 - y - down)]
                for along in range(_PATCH):
                    row[1 + down * _PATCH + along] = line[
                        min(abs(x + along - 1), 2 * width - 1 - x - along)
                    ]
            for channel in range(1, count):
                square = base[channel, y, x] + base[channel, y, x + 1] + base[channel, y + 1, x]
                row[_PATCH**2 + channel] = square + base[channel, y + 1, x + 1]
