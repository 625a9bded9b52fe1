"""`orientation`: the dominant wave at each pixel, interpolated between a bank's filters.

A Gabor filter's spectrum is a Gaussian. So under one wave, the logarithms of neighbouring
filters' powers lie on a known curve, and three of them say where its top is.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.threads import thread_map
from fastgabor.dense.maps.plan import ROUNDING, MapPlan
from fastgabor.dense.maps.scales import bank_or_default, gain_of, require_wavelengths, scales_of
from fastgabor.filters import blocks
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.borders import Border
from fastgabor.images.raster import Box, Raster, open_raster
from fastgabor.io.arrays import is_dask_array

_RUN = 256  # Pixels whose powers stay in the cache.
_SHARED_PIXELS = 1 << 14
_STEPS = 64  # Of the table from three powers to an angle.
_FAINT = 1e-6  # The least that a neighbour's power counts as, beside the strongest.


class OrientationField(NamedTuple):
    """The dominant wave at each pixel, as float32 arrays of the image's shape.

    Attributes
    ----------
    angle : array
        The wave's direction in radians from 0 to π, clockwise on screen, as in `GaborBank`. Ridges
        and fibres run across it, at `angle + π/2`.
    wavelength : array
        The distance between ridges, in pixels or the units of `spacing`.
    strength : array
        The wave's amplitude, in the image's units.
    coherence : array
        1 where there is one direction, and near 0 where there are many or none.
    """

    angle: np.ndarray
    wavelength: np.ndarray
    strength: np.ndarray
    coherence: np.ndarray


class _Tuning(NamedTuple):
    """How a bank of (scale, orientation) filters answers to waves."""

    wavelengths: np.ndarray  # (scale,)
    gains: np.ndarray  # (scale,): from a power to a squared amplitude.
    sharpness: np.ndarray  # (scale,): 4π²σ²/λ².
    stretch: np.ndarray  # (scale,): 1/γ².
    offsets: np.ndarray  # (scale, _STEPS + 1): an angle for each lopsidedness from 0 to 1.
    purity: np.ndarray  # (scale,): the coherence of one wave, before it is scaled to 1.
    angles: np.ndarray  # (orientation,)
    doubled: np.ndarray  # (orientation, 2): the cosine and sine of twice the angle.


def orientation(
    image: Any,
    bank: GaborBank | None = None,
    *,
    spacing: float | Sequence[float] = 1,
    smooth: float = 1,
    border: Border = "mirror",
    channel_axis: int | None = None,
    n_jobs: int | None = None,
) -> OrientationField:
    """The angle, wavelength, strength and coherence of ridges, fibres or stripes at each pixel.

    Parameters
    ----------
    image
        An array, a path or a PIL image. Colour becomes grey. A Dask array gives lazy fields.
    bank
        Complex filters at rising or falling wavelengths, with four or more orientations spread
        evenly over half a turn. The default has 8, at 9 wavelengths from 3 to 36 pixels.
    spacing, border, channel_axis, n_jobs
        As for `feature_maps`.
    smooth
        The deviation of the Gaussian over which power is averaged, in wavelengths. More is
        steadier in noise, and less follows tighter curves.

    Returns
    -------
    `OrientationField`

    Examples
    --------
    >>> y, x = np.mgrid[:128, :128]
    >>> field = orientation(5 * np.cos(2 * np.pi * (x * np.cos(0.5) + y * np.sin(0.5)) / 7))
    >>> [round(float(values[64, 64]), 1) for values in field]
    [0.5, 7.0, 5.0, 1.0]
    """
    threads, raster = thread_count(n_jobs), open_raster(image, channel_axis)
    if raster.bands:
        raise ValueError(f"the image has {raster.bands} bands; pass the one that shows the ridges")
    plan = _FieldPlan(raster, bank, spacing, smooth, border)
    if is_dask_array(image):
        return OrientationField(*blocks.lazily(plan, raster, threads if n_jobs else 1, peaks=True))
    out = np.empty((plan.count, *raster.shape), np.float32)
    blocks.fill_by_blocks(plan, raster, out, threads)
    return OrientationField(*out)


@functools.cache
def _default_bank() -> GaborBank:
    wavelengths = np.geomspace(3, 36, 9)
    sigmas = 0.5 * wavelengths
    size = 2 * np.ceil(3.5 * sigmas) + 1
    return GaborBank(
        wavelengths, orientations=8, sigma=sigmas, aspect_ratio=1, size=size, zero_mean=True
    )


class _FieldPlan:
    """`orientation` as a `blocks.Operation`."""

    count, writes_in_place, proportional = 4, False, False
    stride: tuple[int, ...] = (1, 1)
    dtype: Any = np.float32

    def __init__(
        self, raster: Raster, bank: Any, spacing: Any, smooth: float, border: Border
    ) -> None:
        options: Any = {"spacing": spacing, "smooth": smooth, "border": border, "squared": True}
        if bank is not None:
            require_wavelengths(bank_or_default(bank), "orientation")
        self.powers = MapPlan(raster, bank, default=_default_bank(), **options)
        self.tuning = _tuning(self.powers.slicings[0].bank, self.powers.unit)
        self.halo, self.wraps = self.powers.halo, self.powers.wraps
        self.spare_bytes = self.powers.spare_bytes + 4 * self.powers.count

    def fill(self, raster: Raster, box: Box, out: np.ndarray, threads: int) -> None:
        powers: np.ndarray = np.empty((self.powers.count, *out.shape[1:]), np.float32)
        self.powers.fill(raster, box, powers, threads)
        pixels, floor = out[0].size, max(1e-37, float(ROUNDING * raster.peaks[0]) ** 2)
        powers, fields = powers.reshape(len(self.tuning.gains), -1, pixels), out.reshape(4, -1)

        def run(start: int) -> None:
            _interpolate(
                powers, self.tuning, floor, start, min(start + _SHARED_PIXELS, pixels), fields
            )

        thread_map(run, range(0, pixels, _SHARED_PIXELS), threads)


def _tuning(bank: GaborBank, unit: float) -> _Tuning:
    scales = scales_of(bank, False)
    angles = scales[0].bank.parameters.orientation.copy()
    wavelengths, _, sigmas, ratios, _ = np.transpose(
        [s.bank.parameters[0].tolist() for s in scales]
    )
    turns, steps = np.diff(angles) * len(angles) / math.pi, np.diff(wavelengths)
    even = len(angles) >= 4 and np.allclose(turns, np.sign(turns[0]), atol=1e-3)
    if not (bank.is_complex and even and ((steps > 0).all() or (steps < 0).all())):
        raise ValueError(
            "orientation needs a complex bank with its wavelengths in order, and four or more "
            "orientations spread evenly over half a turn: GaborBank([4, 6, 9], orientations=8)"
        )
    sharpness, stretch = (2 * math.pi * sigmas / wavelengths) ** 2, ratios**-2

    def falloff(offsets: np.ndarray) -> np.ndarray:
        """(scale, *offsets.shape): the log power of a wave at those angles to a filter."""
        along, across = (1 - abs(np.cos(offsets))) ** 2, np.sin(offsets) ** 2
        return -np.array(
            [s * (along + g * across) for s, g in zip(sharpness, stretch, strict=True)]
        )

    step = angles[1] - angles[0]
    tried = np.linspace(0, step / 2, _STEPS)
    before, own, after = (falloff(tried + shift) for shift in (step, 0, -step))
    lopsided = (after - before) / (2 * own - before - after)
    offsets = np.array([np.interp(np.linspace(0, 1, _STEPS + 1), row, tried) for row in lopsided])
    pure = np.exp(falloff(angles - angles[0]))
    purity = abs(pure @ np.exp(2j * angles)) / pure.sum(axis=1)
    gains = np.array([(2 / gain_of(scale.bank)) ** 2 for scale in scales])
    doubled = np.column_stack([np.cos(2 * angles), np.sin(2 * angles)])
    return _Tuning(wavelengths * unit, gains, sharpness, stretch, offsets, purity, angles, doubled)


@kernel
def _interpolate(
    powers: np.ndarray, tuning: _Tuning, floor: float, first: int, last: int, out: np.ndarray
) -> None:
    """From `powers`, (scale, orientation, pixel), the four fields `out`, (field, pixel)."""
    scales, turns = powers.shape[:2]
    noise, best = np.empty((scales, _RUN), np.float32), np.empty(_RUN, np.float32)
    winners = np.empty(_RUN, np.int32)
    for start in range(first, last, _RUN):
        count = min(_RUN, last - start)
        best[:], winners[:], noise[:] = -1, 0, np.inf
        for scale in range(scales):
            # Noise adds alike to all orientations, and a wave leaves the one across it empty.
            least, gain = noise[scale], np.float32(tuning.gains[scale])
            for turn in range(turns):
                row = powers[scale, turn, start:]
                for x in range(count):
                    least[x] = min(least[x], row[x])
            for turn in range(turns):
                row, number = powers[scale, turn, start:], np.int32(scale * turns + turn)
                for x in range(count):
                    power = (row[x] - least[x]) * gain
                    winners[x] = number if power > best[x] else winners[x]
                    best[x] = max(best[x], power)
        for x in range(count):
            scale, turn = divmod(winners[x], turns)
            fields = _fit_wave(powers[:, :, start + x], noise[:, x], scale, turn, tuning, floor)
            for field in range(4):
                out[field, start + x] = fields[field]


@routine
def _fit_wave(
    powers: np.ndarray, noise: np.ndarray, scale: int, turn: int, tuning: _Tuning, floor: float
) -> tuple[float, float, float, float]:
    """One pixel's fields, from its (scale, orientation) `powers` and their strongest."""
    scales, turns = powers.shape
    peak = (powers[scale, turn] - noise[scale]) * tuning.gains[scale]
    if peak <= floor:
        return 0.0, tuning.wavelengths[scale], 0.0, 0.0

    def level(scale: int, turn: int) -> float:
        power = (powers[scale, turn] - noise[scale]) * tuning.gains[scale]
        return math.log(max(power / peak, _FAINT))

    before, after = level(scale, (turn - 1) % turns), level(scale, (turn + 1) % turns)
    lopsided = (after - before) / max(-before - after, 1e-12)
    place = min(abs(lopsided), 0.999999) * _STEPS
    low, high = tuning.offsets[scale, int(place)], tuning.offsets[scale, int(place) + 1]
    offset = (low + (high - low) * (place % 1)) * (1 if lopsided > 0 else -1)
    cosine = math.cos(offset)
    across = (1 - cosine * cosine) * tuning.stretch[scale]

    own, spread = tuning.wavelengths[scale], cosine * cosine + across
    wavelength = own
    if 0 < scale < scales - 1:  # The levels are a parabola in the filters' wavelengths.
        shorter, longer = tuning.wavelengths[scale - 1], tuning.wavelengths[scale + 1]
        rise = level(scale - 1, turn) / (shorter - own)
        bend = (level(scale + 1, turn) / (longer - own) - rise) / (longer - shorter)
        if bend < 0:
            wavelength = (shorter + own - rise / bend) / 2 * spread / cosine
    elif scales > 1:  # With one neighbour, its bend must be that of a pure wave.
        inner = 1 if scale == 0 else scale - 1
        rise = level(inner, turn) / (tuning.wavelengths[inner] - own)
        both = (own + tuning.wavelengths[inner]) * spread
        root = math.sqrt(max(cosine * cosine - both * rise / tuning.sharpness[scale], 0.0))
        wavelength = max(both / (cosine + root), own / 2)

    ratio = own / wavelength
    loss = tuning.sharpness[scale] * ((ratio * cosine - 1) ** 2 + ratio * ratio * across)
    total = x = y = 0.0
    for other in range(turns):
        power = powers[scale, other]
        total, x, y = (
            total + power,
            x + power * tuning.doubled[other, 0],
            y + power * tuning.doubled[other, 1],
        )
    coherence = min(math.sqrt(x * x + y * y) / (total * tuning.purity[scale]), 1.0)
    angle = (tuning.angles[turn] + offset) % math.pi
    angle = angle if angle < math.pi - 1e-6 else 0.0  # float32 would round it up past π.
    return angle, wavelength, math.sqrt(peak * math.exp(min(loss, 3.0))), coherence
