"""An image's texture as samples: one for each cell of a few pixels, and one for each quarter."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastgabor.dense.maps.scales import gain_of, scales_of
from fastgabor.dense.maps.smoothing import smoothed
from fastgabor.features.pooling import pool_to_grid
from fastgabor.filters.bank import GaborBank
from fastgabor.images.pixel_table import pixels_of
from fastgabor.images.prepare import Contrast, prepare

_PATCH = 4  # The side of a patch, which covers as much as a cell does.
_FLOOR = 0.005  # Magnitudes below this share of the image's deviation count as alike.
# Variances of what drifts across one material, with the lighting and the angle of view.
_NOISE, _TURNING, _CONTRAST, _BRIGHTNESS, _COLOUR = 0.0006, 0.05, 0.012, 0.3, 0.01
_LAG = 4  # Smoothed features this many cells apart no longer share their noise.


class Cells(NamedTuple):
    samples: np.ndarray  # (feature, rows, columns): log magnitudes, and each channel's mean.
    patches: np.ndarray  # (feature, 2 × rows, 2 × columns): the pixels around each quarter cell.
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
    """The filters for cells of this side."""
    wavelengths = np.geomspace(2.3, 3.25 * max(side, 3), 5 + (side > 4))
    return _short_kernels(wavelengths, orientations)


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
    features, _ = feature_counts(textured, side, bank)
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
    magnitudes -= 3  # This brings them near 0, where float32 is most precise.
    maps[start:] = _averaged(channels, side)
    return Cells(maps, _patches(channels, side), side, nuisance)


def feature_counts(textured: np.ndarray, side: int, bank: GaborBank) -> tuple[int, int]:
    """The number of features of a cell, and of a patch."""
    minor = _minor_bank(side)
    magnitudes = len(bank) + len(minor) * int(textured[1:].sum())
    return magnitudes + len(textured), _PATCH**2 + len(textured) - 1


def blurred(cells: Cells, sigma: float, threads: int) -> np.ndarray:
    """The cells' samples, smoothed over `sigma` cells."""
    return smoothed(cells.samples.copy(), sigma, threads)


def slow_features(images: Sequence[np.ndarray], count: int) -> list[np.ndarray]:
    """Each image's samples along the `count` directions that vary most slowly from place to place.

    These differ most across the images, compared with how much they differ between nearby samples
    (slow feature analysis). Samples that are a few cells apart differ by about 1 along each.
    """
    size, differences = len(images[0]), []
    for samples in images:
        lag = max(1, min(_LAG, *(length // 4 for length in samples.shape[1:])))
        differences.append(samples[:, lag::2, ::2] - samples[:, :-lag:2, ::2])
        differences.append(samples[:, ::2, lag::2] - samples[:, ::2, :-lag:2])
    values = np.hstack([samples[:, ::2, ::2].reshape(size, -1) for samples in images], dtype=float)
    steps = np.hstack([part.reshape(size, -1) for part in differences], dtype=float)
    values -= (mean := values.mean(axis=1, keepdims=True))
    noise = steps @ steps.T / (2 * max(steps.shape[1], 1)) + 5e-4 * np.eye(size)
    whitening = np.linalg.inv(np.linalg.cholesky(noise))
    spread = whitening @ (values @ values.T) @ whitening.T
    directions = (np.linalg.eigh(spread)[1][:, -count:].T @ whitening).astype(np.float32)
    centre = (directions @ mean).astype(np.float32)[..., None]
    return [np.tensordot(directions, samples, 1) - centre for samples in images]


@functools.cache
def _minor_bank(side: int) -> GaborBank:
    """The filters for channels other than the first."""
    return _short_kernels(np.geomspace(3.5, 2.25 * max(side, 3), 2), 4)


def _short_kernels(wavelengths: np.ndarray, orientations: int) -> GaborBank:
    """Short kernels keep boundaries sharp."""
    return GaborBank(
        wavelengths, orientations=orientations, bandwidth=1.5, aspect_ratio=1, zero_mean=True
    )


def _averaged(channels: np.ndarray, side: int) -> np.ndarray:
    """The mean of each square of `side` pixels in (channel, H, W)."""
    if side == 1:
        return channels
    rows = channels.reshape(len(channels), -1, side, channels.shape[2]).sum(axis=2)
    return np.mean([rows[..., offset::side] for offset in range(side)], axis=0) / side


def _patches(channels: np.ndarray, side: int) -> np.ndarray:
    """For each quarter of a cell: the first channel around it, and the others' sums within it."""
    if side >= _PATCH:
        fine = _averaged(channels, side // _PATCH)
    else:
        fine = channels.repeat(_PATCH // side, 1).repeat(_PATCH // side, 2)
    windows = sliding_window_view(np.pad(fine[0], 1, "reflect"), (_PATCH, _PATCH))[::2, ::2]
    out = np.empty((_PATCH**2 + len(fine) - 1, *windows.shape[:2]), np.float32)
    out[: _PATCH**2].reshape(_PATCH, _PATCH, *out.shape[1:])[:] = windows.transpose(2, 3, 0, 1)
    if len(fine) > 1:
        out[_PATCH**2 :] = 4 * _averaged(fine[1:], 2)
    return out
