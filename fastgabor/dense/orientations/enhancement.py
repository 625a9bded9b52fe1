"""`enhance`: ridges, each filtered at its own angle and wavelength (Hong, Wan and Jain 1998).

Every few pixels, a complex Gabor filter that is tuned to the local ridges measures their amplitude
and phase. Each pixel blends the waves of the four nodes around it, so there are no seams.
"""

import math
from typing import Any

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.vectors import LANES, fma, load, padded, pointer_to, total
from fastgabor.dense.labels import masked
from fastgabor.dense.maps.plan import Spacing
from fastgabor.dense.maps.smoothing import smoothed
from fastgabor.dense.orientations import peaks
from fastgabor.dense.orientations.harmonics import by_rows
from fastgabor.dense.orientations.plan import FieldPlan
from fastgabor.filters import blocks
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.reading import read_block
from fastgabor.images.raster import Box, Raster, open_raster, slices_of
from fastgabor.io.arrays import COLOURS
from fastgabor.io.errors import ImageError
from fastgabor.numerics.lanes import constant
from fastgabor.numerics.pointers import Pointer

SMOOTH = 0.9

_SIGMA, _REACH = 0.5, 3  # A filter's deviation in wavelengths, and its radius in deviations.
_TINY = 1e-30
_FAINT = 0.2  # Ridges below this share of the image's typical amplitude are background.


def enhance(
    image: Any,
    bank: GaborBank | None = None,
    *,
    mask: Any = None,
    spacing: Spacing = None,
    smooth: float = SMOOTH,
    channel_axis: int | None = None,
    n_jobs: int | None = None,
) -> Any:
    """The ridges of a fingerprint or a like pattern, without noise, pores and shading.

    Parameters
    ----------
    image
        An array, a path or a PIL image. Colour becomes grey. A stored or Dask array is read twice
        by blocks. The first pass runs at once, and takes a few bytes of memory for each pixel.
    bank
        The wavelengths to look for, as for `orientation`. The default covers 3 to 40 pixels.
    smooth
        The width over which the ridges' direction is averaged, in wavelengths. More bridges wider
        scars, and less follows tighter curves.
    mask, spacing, channel_axis, n_jobs
        As for `feature_maps`.

    Returns
    -------
    float32 array
        (H, W), in the image's units: above 0 on bright ridges and below 0 on dark ones. It is 0
        where ridges cannot be told from noise, or have under about a fifth of the image's typical
        amplitude. Masked and missing pixels are NaN. A Dask array gives a lazy one.

    Examples
    --------
    >>> stripes = np.tile(np.cos(2 * np.pi * np.arange(120) / 9), (120, 1))
    >>> ridges = enhance(stripes + np.random.default_rng(0).normal(0, 1, stripes.shape))
    >>> bool(np.mean((ridges > 0) == (stripes > 0)) > 0.95)
    True
    """
    shape: tuple[int, ...] = getattr(image, "shape", ())
    volume = len(shape) == 3 and channel_axis is None and shape[2] not in COLOURS  # Refused below.
    raster = masked(open_raster(image, channel_axis, volume=volume), mask)
    plan = RidgePlan(raster, bank, spacing, smooth, thread_count(n_jobs))
    return blocks.run(plan, raster, None, n_jobs)[0]


class _NodePlan(FieldPlan):
    """The maps of `peaks` at the nodes of the grid, with powers in the image's units."""

    count, spare_bytes = peaks.NOISE + 1, 60

    def fill(self, raster: Raster, box: Box, out: np.ndarray, threads: int) -> None:
        waves = self.waves(raster, box, threads)
        out[:] = waves.maps[:, : out.shape[1], : out.shape[2]]
        out[[peaks.X, peaks.Y, peaks.NOISE]] *= np.float64(waves.gain**2)


class RidgePlan(blocks.Operation):
    """`enhance` as a `blocks.Operation`. It reads the whole image, to find its ridges."""

    count, spare_bytes, stride, margin = 1, 24, (1, 1), (0, 0)

    def __init__(
        self, raster: Raster, bank: GaborBank | None, spacing: Spacing, smooth: float, threads: int
    ) -> None:
        if len(raster.shape) != 2:
            raise ImageError("the image is a volume; give enhance one slice of it at a time")
        plan = _NodePlan(raster, bank, spacing, smooth)
        plan.adapts, plan.stride, self.grid = False, (plan.grid, plan.grid), plan.grid
        waves = np.empty(blocks.result_shape(plan, raster.shape), np.float32)
        blocks.fill_by_blocks(plan, raster, waves, threads)
        self.nodes, self.faintest = _filters_for(waves, plan)
        self.radius = max(math.ceil(_REACH * float(self.nodes[2:4].max())), self.grid)
        self.halo = (self.radius + 2 * self.grid,) * 2

    def fill(self, raster: Raster, box: Box, out: np.ndarray, threads: int) -> None:
        read = blocks.grown(box, self.halo, raster.shape)
        block = read_block(raster, read, (0, 0))
        around = blocks.widened(box, self.halo)
        planes = np.zeros((2, len(around[0]), len(around[1]) + LANES), np.float32)
        pixels, valid = planes[:, *slices_of(blocks.within(read, around))]
        pixels[:] = raster.planes(block.pixels[None], threads).stack()[0]
        valid[:] = True if block.valid is None else block.inside
        corner, spare = (box[0].start, box[1].start), 6 * padded(2 * self.radius + 1)
        options = planes, self.halo[0], corner, self.nodes, self.grid, self.radius, self.faintest
        out[:] = 0
        by_rows(_blend_waves, out.shape, threads, *options, out[0], spare=spare)
        if block.valid is not None:
            out[0][valid[slices_of(blocks.within(box, read))] == 0] = np.nan


def _filters_for(waves: np.ndarray, plan: FieldPlan) -> tuple[np.ndarray, float]:
    """Each node's wave numbers and sigmas down and along, and its weight; the least amplitude."""
    from scipy import ndimage

    peak = float(np.hypot(waves[peaks.X], waves[peaks.Y]).max()) or 1.0
    x, y, noise = waves[[peaks.X, peaks.Y, peaks.NOISE]] / peak
    power, known = np.hypot(x, y), np.isfinite(waves[peaks.WAVELENGTH])
    clear = power * waves[peaks.COHERENCE] ** 2 * known
    logs = clear * np.log(np.where(known, waves[peaks.WAVELENGTH], 1))
    # A quantile by amplitude, so that neither a ruler nor a wide, faint background sets the level.
    weights = (clear / np.sqrt(power + _TINY)).astype(float) + _TINY
    typical = float(np.quantile(power, 0.7, method="inverted_cdf", weights=weights))
    width = 2.2 * math.exp(logs.sum(dtype=float) / (clear.sum(dtype=float) + _TINY)) / plan.grid
    # Cores and scars are judged by the ridges around them.
    maps = np.stack([logs, clear, power, noise, x, y])
    wide_logs, wide_clear, around, noise, wide_x, wide_y = smoothed(maps, width)
    around = np.maximum(around, _TINY)

    shown = np.clip((power + 2 * noise) / max(_FAINT**2 * typical, _TINY) - 1, 0, 1)
    shown *= np.clip(around / np.maximum(0.23 * noise, _TINY) - 1, 0, 1)
    shown *= np.clip(wide_clear / (0.1 * around) - 1, 0, 1)
    # Noise passes those tests here and there, so a patch must be beyond doubt somewhere.
    patches = ndimage.label(shown)[0]
    shown *= np.isin(patches, patches[(around > 0.6 * noise) & (wide_clear > 0.2 * around)])

    steadying = 5 * noise / around  # The more noise, the more the surroundings decide.
    borrowed = 0.1 + 4 * steadying
    wavelength = np.exp((logs + borrowed * wide_logs) / (clear + borrowed * wide_clear + _TINY))
    angle = np.arctan2(y + steadying * wide_y, x + steadying * wide_x) / 2
    down, along = plan.spacing
    rates = 2 * np.pi / wavelength * np.array([down * np.sin(angle), along * np.cos(angle)])
    # In a tight core no one angle fits. A smaller filter passes more of them, if the noise allows.
    shrinking = np.clip(1.6 - 2 * waves[peaks.COHERENCE], 0, 0.6) / (1 + 4 * steadying)
    sigma = _SIGMA * wavelength * (1 - shrinking)
    sigmas = [np.maximum(sigma / side, plan.grid / 2) for side in plan.spacing]
    nodes = np.array([*rates, *sigmas, shown], np.float32) * (shown > 0)
    # The last pixels lie beyond the last node, so one more is added.
    return np.pad(nodes, ((0, 0), (0, 1), (0, 1)), "edge"), _FAINT * math.sqrt(typical * peak)


@kernel
def _blend_waves(
    first: int,
    last: int,
    memory: np.ndarray,
    planes: np.ndarray,
    halo: int,
    corner: tuple[int, int],
    nodes: np.ndarray,
    grid: int,
    radius: int,
    faintest: float,
    out: np.ndarray,
) -> None:
    """Add to rows of `out`, a box at `corner`. `planes` hold it and a halo: values and validity."""
    room, width = padded(2 * radius + 1), out.shape[1]
    down, along = pointer_to(memory, 0), pointer_to(memory, 3 * room)
    for row in range((corner[0] + first) // grid, (corner[0] + last - 1) // grid + 2):
        for column in range(corner[1] // grid, (corner[1] + width - 1) // grid + 2):
            node, y, x = nodes[:, row, column], row * grid - corner[0], column * grid - corner[1]
            if node[4] == 0:
                continue
            high = _sample_filter(node[0], node[2], grid, down, room)
            wide = _sample_filter(node[1], node[3], grid, along, room)
            start = (halo + y - high) * planes.shape[2] + halo + x - wide
            wave, deviation = _measure(planes, start, high, wide, down, along, room)
            # Beside a print the wide window still sees ridges, but this narrow one does not.
            wave *= node[4] * min(max(deviation / faintest - 0.8, 0.0), 1.0)
            for dy in range(max(1 - grid, first - y), min(grid, last - y)):
                at = high + dy
                own = wave * complex(down[room + at], down[2 * room + at])
                own *= (1 - abs(dy) / grid) / down[at]
                for dx in range(max(1 - grid, -x), min(grid, width - x)):
                    at = wide + dx
                    value = own.real * along[room + at] - own.imag * along[2 * room + at]
                    out[y + dy, x + dx] += value * (1 - abs(dx) / grid) / along[at]


@routine
def _sample_filter(rate: float, sigma: float, least: int, out: Pointer, room: int) -> int:
    """Write a 1-D envelope and the cosine and sine under it, `room` apart. Returns the radius."""
    radius, turn = max(math.ceil(_REACH * sigma), least), complex(math.cos(rate), math.sin(rate))
    wave, envelope, fall = 1 + 0j, 1.0, math.exp(-0.5 / (sigma * sigma))
    factor = fall
    for at in range(radius + 1):
        out[radius - at] = out[radius + at] = envelope
        out[room + radius - at] = out[room + radius + at] = envelope * wave.real
        out[2 * room + radius - at] = -envelope * wave.imag
        out[2 * room + radius + at] = envelope * wave.imag
        wave, envelope, factor = wave * turn, envelope * factor, factor * fall * fall
    for at in range(2 * radius + 1, padded(2 * radius + 1, LANES)):
        out[at] = out[room + at] = out[2 * room + at] = 0
    return radius


@routine
def _measure(
    planes: np.ndarray, start: int, high: int, wide: int, down: Pointer, along: Pointer, room: int
) -> tuple[complex, float]:
    """The wave's complex amplitude and the values' deviation, over a filter's valid pixels."""
    pitch, size = planes.shape[2], planes.shape[1] * planes.shape[2]
    # Sums of squares keep their digits if they are taken about a value nearby.
    middle = constant(pointer_to(planes, start + high * pitch + wide)[0])
    wave = flat = 0j
    weights = sums = squares = 0.0
    for x in range(0, 2 * wide + 1, LANES):
        # Down the columns: the values (a, b, c) and the validity (d, e, f) under the cosine, the
        # sine and the envelope, and the squares (g) under the envelope.
        a = b = c = d = e = f = g = constant(0)
        for y in range(2 * high + 1):
            valid = load(planes, size + start + y * pitch + x, LANES)
            values = (load(planes, start + y * pitch + x, LANES) - middle) * valid
            own = constant(down[y])
            cos, sin = constant(down[room + y]), constant(down[2 * room + y])
            a, b, c = fma(cos, values, a), fma(sin, values, b), fma(own, values, c)
            d, e, f = fma(cos, valid, d), fma(sin, valid, e), fma(own, valid, f)
            g = fma(own * values, values, g)
        own = load(along, x, LANES)
        cos, sin = load(along, room + x, LANES), load(along, 2 * room + x, LANES)
        wave += complex(total(a * cos - b * sin), -total(a * sin + b * cos))
        flat += complex(total(d * cos - e * sin), -total(d * sin + e * cos))
        weights, sums = weights + total(f * own), sums + total(c * own)
        squares += total(g * own)
    if weights < 1e-3:
        return 0j, 0.0
    mean = sums / weights
    return (wave - mean * flat) * (2 / weights), math.sqrt(max(squares / weights - mean**2, 0.0))
