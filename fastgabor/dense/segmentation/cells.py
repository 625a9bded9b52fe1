"""An image's texture as samples: one for each cell of a few pixels, and one for each quarter."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastgabor.dense.maps.scales import gain_of, scales_of
from fastgabor.dense.maps.smoothing import smoothed
from fastgabor.dense.segmentation.channels import FilledImage, Mixing
from fastgabor.features.pooling import pool_to_grid
from fastgabor.filters.bank import GaborBank, check_bank, require_bank
from fastgabor.images.pixel_table import pixels_of
from fastgabor.images.prepare import Contrast, prepare

HALO = 32  # A cell's label barely depends on cells further away than this.

_PATCH = 4  # The side of a patch, which covers as much as a cell does.
_FLOOR = 0.005  # Magnitudes below this share of the image's deviation count as alike.
# Variances of what drifts across one material, with the lighting and the angle of view.
_NOISE, _TURNING, _CONTRAST, _BRIGHTNESS, _COLOUR = 0.0006, 0.05, 0.012, 0.3, 0.01
_LAG = 4  # Smoothed features this many cells apart no longer share their noise.


class Cells(NamedTuple):
    samples: np.ndarray  # (feature, rows, columns): log magnitudes, and each channel's mean.
    patches: np.ndarray  # (feature, 2 × rows, 2 × columns): the pixels around each quarter cell.
    inside: np.ndarray  # (rows, columns): the cells with a pixel that is not masked or missing.
    side: int  # In pixels.
    nuisance: np.ndarray  # (feature, feature): the covariance of drift within one material.


def cell_side(shape: tuple[int, ...]) -> int:
    """Cells grow with the image, since its textures tend to, and to bound the work."""
    side = math.sqrt(math.prod(shape))
    if side < 180:
        return 2 if side >= 48 else 1
    return 4 * max(1, round(math.sqrt(side / 512)), math.ceil(side / 1200))


def bank_for_cells(
    bank: GaborBank | None, side: int, spacing: Sequence[float], orientations: int
) -> GaborBank:
    """The user's bank in pixels, or else the default, which counts the coarsest pixels."""
    if bank is None:
        return _default_bank(side, orientations).sampled(np.divide(spacing, max(spacing)).tolist())
    return check_bank(bank.sampled(spacing) if require_bank(bank).ndim == 2 else bank)


def describe(image: FilledImage, mixing: Mixing, side: int, bank: GaborBank, threads: int) -> Cells:
    """An image's cells. The last row and column of them may overhang."""
    channels, textured = mixing.apply(image.values), mixing.textured
    margins = [(0, 0), *((0, -length % side) for length in channels.shape[1:])]
    if any(after for _, after in margins):
        channels = np.pad(channels, margins, "symmetric")
    grid = channels.shape[1] // side, channels.shape[2] // side
    banks = [bank] + [_minor_bank(side)] * int(textured[1:].sum())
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
    inside = np.ones(grid, bool)
    if image.inside is not None:
        inside = _averaged(np.pad(image.inside[None], margins), side)[0] > 0
    return Cells(maps, _patches(channels, side), inside, side, nuisance)


def feature_counts(textured: np.ndarray, side: int, bank: GaborBank) -> tuple[int, int]:
    """The number of features of a cell, and of a patch."""
    magnitudes = len(bank) + len(_minor_bank(side)) * int(textured[1:].sum())
    return magnitudes + len(textured), _PATCH**2 + len(textured) - 1


def blurred(cells: Cells, sigma: float, threads: int) -> Cells:
    """The cells with their samples smoothed over `sigma` cells."""
    return cells._replace(samples=smoothed(cells.samples.copy(), sigma, threads))


def slow_features(images: Sequence[Cells], count: int) -> list[np.ndarray]:
    """Each image's samples along the `count` directions that vary most slowly from place to place.

    These differ most across the images, compared with how much they differ between nearby samples
    (slow feature analysis). Samples that are a few cells apart differ by about 1 along each.
    """
    size, chosen, differences = len(images[0].samples), [], []
    for cells in images:
        lag = max(1, min(_LAG, *(length // 4 for length in cells.inside.shape)))
        step = 2 if cells.inside[::2, ::2].any() else 1
        chosen.append(cells.samples[:, ::step, ::step][:, cells.inside[::step, ::step]])
        for samples, inside in (cells.samples, cells.inside), (cells.samples.mT, cells.inside.T):
            both = inside[lag::2, ::2] & inside[:-lag:2, ::2]
            differences.append((samples[:, lag::2, ::2] - samples[:, :-lag:2, ::2])[:, both])
    values, steps = np.hstack(chosen, dtype=float), np.hstack(differences, dtype=float)
    values -= (mean := values.mean(axis=1, keepdims=True))
    noise = steps @ steps.T / (2 * max(steps.shape[1], 1)) + 5e-4 * np.eye(size)
    whitening = np.linalg.inv(np.linalg.cholesky(noise))
    spread = whitening @ (values @ values.T) @ whitening.T
    directions = (np.linalg.eigh(spread)[1][:, -count:].T @ whitening).astype(np.float32)
    centre = (directions @ mean).astype(np.float32)[..., None]
    return [np.tensordot(directions, cells.samples, 1) - centre for cells in images]


@functools.cache
def _default_bank(side: int, orientations: int) -> GaborBank:
    wavelengths = np.geomspace(2.3, 3.25 * max(side, 3), 5 + (side > 4))
    return _short_kernels(wavelengths, orientations)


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
