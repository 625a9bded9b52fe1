"""The filters that measure orientation, and how they answer to a pure wave.

Power as a function of the filters' angle θ is kept as a short Fourier series: its total, and its
harmonics in 2θ, 4θ and 6θ. With enough filters that series turns exactly as the image turns, so no
angle is favoured. The envelopes are round, which makes each filter a product of two 1-D ones.
"""

import math
from typing import NamedTuple

import numpy as np

from fastgabor.dense.maps import smoothing
from fastgabor.filters.bank import GaborBank
from fastgabor.numerics.table_cache import cached_table

TERMS = 7  # The total, and the cosine and sine of each harmonic.
BLUR = 0.6  # The deviation of the blur before an image is shrunk, in the new pixels.

_REACH = 3.5  # Of a filter, in deviations.
_MARGIN = 1.18  # A wavelength is still read at this factor beyond the bank's first and last.
_SAMPLES = 48  # In the table from the ratio of two scales to a wavelength.


class Filters(NamedTuple):
    """One scale as pairs of mirror images. Pair 0 has no wave, and gives the local mean."""

    down: np.ndarray  # (pair, tap, 2): the cosine and sine under the envelope.
    along: np.ndarray
    leaks: np.ndarray  # (pair,): the response to a flat image, which is subtracted.
    mixing: np.ndarray  # (pair, TERMS): each pair's weight in the series.


class RidgeScale(NamedTuple):
    filters: Filters
    step: int  # It filters every `step`-th pixel of a blurred image.
    sigmas: np.ndarray  # Of the envelope, down and along, in those pixels.
    window: np.ndarray  # The same for the Gaussian over which power is averaged.
    halo: np.ndarray  # How far the two reach together.


class Tuning(NamedTuple):
    """In these tables, a wave of amplitude 1 gives its own scale a total power of 1."""

    wavelengths: np.ndarray  # (scale,)
    preferences: np.ndarray  # (scale,): how much each counts for the detail.
    noise_gains: np.ndarray  # (scale,): the total power of white noise of variance 1.
    chance: np.ndarray  # (scale,): the harmonics' energy in such noise, if the total is 1.
    tried: np.ndarray  # (pair of scales, sample): wavelengths about two neighbouring scales.
    ratios: np.ndarray  # For each of them, the log ratio of the two scales' peaks.
    sums: np.ndarray  # The sum of those peaks.
    bluntness: float  # 4θ over 2θ at the last scale is below this for waves far beyond it.


@cached_table
def ridge_bank(wavelengths: tuple[float, ...] = (3.3, 4.9, 7.4, 11, 16.3, 24.2, 36)) -> GaborBank:
    """Round filters of the width that suits `orientation`."""
    return GaborBank(wavelengths, sigma=0.47 * np.array(wavelengths), aspect_ratio=1)


@cached_table
def design(
    bank: GaborBank, spacing: tuple[float, float], smooth: float
) -> tuple[list[RidgeScale], Tuning, int]:
    """The scales from short to long, their tuning, and the step of a grid that serves them all."""
    wavelengths, firsts = np.unique(bank.parameters.wavelength, return_index=True)
    sigmas, pixel = bank.parameters.sigma[firsts], max(spacing)
    GaborBank(wavelengths, sigma=sigmas, aspect_ratio=1).sampled(spacing)  # They must fit.
    smoothing.check_width(smooth, smooth * wavelengths[-1] / min(spacing))
    # The grid must be fine enough for the narrowest window, and `enhance` needs a node to a ridge.
    grid = _power_of_two(1.3 * np.hypot(sigmas, min(smooth, 1.5) * wavelengths).min() / pixel)
    scales = []
    for wavelength, sigma in zip(wavelengths.tolist(), sigmas.tolist(), strict=True):
        highest = 1 / wavelength + 2.5 / (2 * math.pi * sigma)  # The top of the filters' band.
        step = min(grid, _power_of_two(min(0.5 / highest, sigma / 1.5) / pixel))
        unit = step * np.array(spacing)
        filters = _filters(wavelength / unit, sigma / unit, BLUR * (step > 1))
        window = smooth * wavelength / unit
        halo = np.ceil(smoothing.REACH * window) + np.ceil(_REACH * sigma / unit)
        scales.append(RidgeScale(filters, step, sigma / unit, window, halo.astype(int)))
    return scales, _tuning(wavelengths, sigmas, math.prod(spacing), smooth), grid


def _power_of_two(limit: float) -> int:
    return 1 << max(0, math.floor(math.log2(limit)))


def _series(width: float, frequencies: np.ndarray | float) -> np.ndarray:
    """(..., 4): the mean power and the harmonics for unit waves, at a σ of `width` wavelengths.

    The frequencies are multiples of the filters' own.
    """
    angles, sharpness = np.linspace(0, 2 * np.pi, 256, endpoint=False), 2 * (np.pi * width) ** 2
    ratio = np.asarray(frequencies)[..., None]
    at_wave = np.exp(-sharpness * (ratio**2 + 1 - 2 * ratio * np.cos(angles)))
    power = (at_wave - np.exp(-sharpness * (ratio**2 + 1))) ** 2 / 2
    return power @ np.cos(np.outer(angles, [0, 2, 4, 6])) / len(angles)


def _gains(width: float) -> np.ndarray:
    """Factors for `_series` that bring a matching wave's total and first harmonic to 1."""
    return 1 / _series(width, 1.0)[[0, 1, 0, 0]]


def _filters(wavelengths: np.ndarray, sigmas: np.ndarray, blur: float) -> Filters:
    """Lengths are in pixels down and along. The filters make up for the image's `blur`."""
    width = float(sigmas[0] / wavelengths[0])
    pairs = math.ceil(1.5 + 9.4 * width)  # With fewer, higher harmonics would pass for these.
    angles = (np.arange(pairs) + 0.5) * np.pi / (2 * pairs)
    sides = []
    for wavelength, sigma, share in zip(wavelengths, sigmas, (np.sin, np.cos), strict=True):
        rates, variance = 2 * np.pi / wavelength * np.r_[0, share(angles)], sigma**2 - blur**2
        offsets = np.arange(-math.ceil(_REACH * sigma), math.ceil(_REACH * sigma) + 1)
        envelope, faster = np.exp(-0.5 * offsets**2 / variance), rates * sigma**2 / variance
        gains = np.exp(0.5 * (variance * faster**2 - (sigma * rates) ** 2)) / envelope.sum()
        taps = gains[:, None] * envelope * np.exp(1j * np.outer(faster, offsets))
        sides.append(np.stack([taps.real, taps.imag], axis=-1).astype(np.float32))
    leaks = np.prod([side[..., 0].sum(axis=1, dtype=float) for side in sides], axis=0)
    waves = np.exp(1j * np.outer(np.r_[0, angles], [0, 2, 4, 6])) * _gains(width) / (2 * pairs)
    mixing = np.delete(waves.view(float), 1, axis=1).astype(np.float32, order="C")
    return Filters(sides[0], sides[1], (leaks / leaks[0]).astype(np.float32), mixing)


def _tuning(wavelengths: np.ndarray, sigmas: np.ndarray, area: float, smooth: float) -> Tuning:
    widths = sigmas / wavelengths
    noise_gains = area / (4 * np.pi * sigmas**2) * [_gains(width)[0] for width in widths]
    chance = 0.35 * widths**2 / (widths**2 + 2 * smooth**2)
    firsts = np.arange(max(len(widths) - 1, 1))
    neighbours = firsts, np.minimum(firsts + 1, len(widths) - 1)
    shorter, longer = (wavelengths[scales] for scales in neighbours)
    tried = np.geomspace(shorter / _MARGIN, longer * _MARGIN, _SAMPLES).T.copy()

    def peaks(scale: int, waves: np.ndarray) -> np.ndarray:
        series = _series(widths[scale], wavelengths[scale] / waves) * _gains(widths[scale])
        return np.maximum(series[:, 1:].sum(axis=1), 1e-30)

    first, second = (np.array(list(map(peaks, scales.tolist(), tried))) for scales in neighbours)
    _, broad, sharp, _ = _series(widths[-1], 0.65) * _gains(widths[-1])
    ratios = np.log(second / first)
    # Fine scales tell neighbouring fibres apart, but the finest also sees their jagged edges.
    preferences = np.r_[0.5, wavelengths[0] / wavelengths[1:]]
    return Tuning(
        wavelengths, preferences, noise_gains, chance, tried, ratios, first + second, sharp / broad
    )
