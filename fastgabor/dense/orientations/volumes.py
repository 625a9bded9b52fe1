"""Orientation in 3-D, from a tensor: the sum over the filters of power times direction squared.

A fibre has no power along its axis, which is the tensor's least eigenvector. A sheet has all of its
power along its normal, which is the greatest.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import kernel, routine
from fastgabor.dense.maps.plan import ROUNDING, MapPlan, Spacing
from fastgabor.dense.maps.scales import require_wavelengths, scales_of
from fastgabor.dense.orientations.harmonics import by_rows
from fastgabor.dense.orientations.histograms import summed, weights_of
from fastgabor.dense.orientations.plan import require_one_band
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.blocks import Operation
from fastgabor.filters.defaults import bank_for
from fastgabor.filters.fft.borders import Border
from fastgabor.filters.reductions import Reduction
from fastgabor.images.raster import Box, Raster
from fastgabor.numerics.table_cache import cached_table

Vector = tuple[float, float, float]
Tensor = tuple[float, float, float, float, float, float]  # zz, yy, xx, zy, zx, yx

_SMOOTH = 0.38  # In wavelengths. More mixes neighbouring fibres, and less lets noise through.
_ROWS, _COLUMNS = (0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)


class VolumeOrientation(NamedTuple):
    """Directions at each voxel, as float32 arrays. All are NaN at masked and missing voxels.

    Vectors have unit length in physical space, and their components are in the array's axis order.
    Their sign means nothing, so the largest component is made positive. Flat voxels have NaN.

    Attributes
    ----------
    axis : array of (3, D, H, W)
        The direction along fibres. Within a sheet it is arbitrary.
    normal : array of (3, D, H, W)
        The direction across sheets. Around a fibre it is any direction across the fibre.
    strength : array of (D, H, W)
        The amplitude of the oriented pattern, in the volume's units.
    coherence : array of (D, H, W)
        1 for parallel fibres or sheets, and near 0 where there are many directions or none.
    """

    axis: np.ndarray
    normal: np.ndarray
    strength: np.ndarray
    coherence: np.ndarray

    @property
    def mean_axis(self) -> np.ndarray:
        """The fibres' main direction, weighted as in `OrientationField.histogram`."""
        return self._summary()[0][0]

    @property
    def order(self) -> float:
        """The weighted mean of (3 cos² − 1) / 2 about `mean_axis`: 1 for parallel fibres."""
        return float(self._summary()[1][0])

    def _summary(self) -> tuple[np.ndarray, np.ndarray]:
        return main_axes(summed(axis_sums, [*self.axis, self.strength, self.coherence]))


def axis_sums(
    fields: Sequence[np.ndarray], regions: np.ndarray | int = 0, count: int = 1
) -> np.ndarray:
    """(count, 6): each region's weighted sum of axis². `fields` are the axis … and coherence."""
    weights = weights_of(fields[-2], fields[-1])
    counted = weights > 0
    *axis, weights, rows = (
        np.broadcast_to(values, counted.shape)[counted]
        for values in (*fields[:3], weights, regions)
    )
    products = (weights * axis[a] * axis[b] for a, b in zip(_ROWS, _COLUMNS, strict=True))
    return np.column_stack([np.bincount(rows, values, count) for values in products])


def main_axes(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each region's mean axis and order, from `axis_sums`."""
    tensors, traces = np.zeros((len(sums), 3, 3)), sums[:, :3].sum(axis=1)
    tensors[:, _COLUMNS, _ROWS] = sums
    values, vectors = np.linalg.eigh(tensors)
    axes, traces = vectors[..., 2], np.where(traces > 0, traces, np.nan)
    signs = np.sign(axes[np.arange(len(axes)), abs(axes).argmax(axis=1)] * traces)
    return axes * signs[:, None], 1.5 * values[:, 2] / traces - 0.5


class VolumePlan(Operation):
    """`orientation` of a volume as a `blocks.Operation`."""

    names = (*(f"{vector}_{axis}" for vector in ("axis", "normal") for axis in "zyx"),)
    names += ("strength", "coherence")
    count, needs_extremes = 8, True

    def __init__(
        self,
        raster: Raster,
        bank: GaborBank | None,
        spacing: Spacing,
        smooth: float | None,
        border: Border,
    ) -> None:
        require_one_band(raster)
        default = fibre_bank()
        weights = _tensor_weights(bank_for(default if bank is None else bank, True))
        self.tensors = tensors = MapPlan(
            raster,
            bank,
            default=default,
            volume=True,
            spacing=spacing,
            border=border,
            smooth=_SMOOTH if smooth is None else smooth,
            reductions=[Reduction("power", weights)],
        )
        parts = tensors.slicings[0].parts
        self.gains = np.array([(2 / part.gain) ** 2 for part in parts])
        self.preferences = np.array([part.bank.parameters.wavelength[0] ** -2 for part in parts])
        self.halo, self.margin, self.stride = tensors.halo, tensors.margin, tensors.stride
        self.wraps, self.spare_bytes = tensors.wraps, tensors.spare_bytes + 4 * tensors.count

    def fill(self, raster: Raster, box: Box, out: np.ndarray, threads: int) -> None:
        tensors = np.empty((self.tensors.count, *out.shape[1:]), np.float32)
        self.tensors.fill(raster, box, tensors, threads)
        floor = max(1e-37, float(ROUNDING * raster.contrasts[0]) ** 2)
        maps, fields = tensors.reshape(len(self.gains), 6, -1), out.reshape(self.count, -1)
        by_rows(
            _decompose, (out[0].size, 1), threads, maps, self.gains, self.preferences, floor, fields
        )


@cached_table
def fibre_bank(wavelengths: tuple[float, ...] = (4, 7, 12)) -> GaborBank:
    """Broad filters towards the corners and faces of an icosahedron.

    These 16 directions are very even, and they are mirror images of each other, which share work.
    """
    golden = (1 + 5**0.5) / 2
    flat = [(0, sign * a, b) for a, b in ((1, golden), (golden, 1 / golden)) for sign in (1, -1)]
    directions = [own[turn:] + own[:turn] for own in flat for turn in range(3)]
    directions += [(1, y, x) for y in (1, -1) for x in (1, -1)]
    return GaborBank.volume(wavelengths, directions, 0.3 * np.array(wavelengths), zero_mean=True)


@cached_table
def _tensor_weights(bank: GaborBank) -> tuple[tuple[float, ...], ...]:
    """The weights, (6, direction), that turn a scale's powers into its tensor.

    No set of directions is quite even. So the weights are fitted, to give a wave from any direction
    d a tensor as near to d dᵀ as they can.
    """
    require_wavelengths(bank, "orientation")
    scales = scales_of(bank, False)
    directions, (wavelength, _, sigma, *_) = scales[0].bank.directions, bank.parameters[0]
    alike = all(np.array_equal(scale.bank.directions, directions) for scale in scales)
    spanned = np.linalg.matrix_rank(directions[:, _ROWS] * directions[:, _COLUMNS], 0.05)
    if not (bank.is_complex and alike and spanned == 6):
        raise ValueError(
            "orientation needs complex filters in six or more well spread directions: "
            "GaborBank.volume([4, 8], directions=21, bandwidth=2, zero_mean=True)"
        )
    heights, turns = np.linspace(0, 1, 500), np.arange(500) * np.pi * (3 - 5**0.5)
    waves = np.c_[heights, np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(turns), np.sin(turns)]]
    sharpness, cosines = (2 * np.pi * sigma / wavelength) ** 2, waves @ directions.T
    powers = np.exp(2 * sharpness * (cosines - 1)) + np.exp(-2 * sharpness * (cosines + 1))
    weights = np.linalg.lstsq(powers, waves[:, _ROWS] * waves[:, _COLUMNS], rcond=1e-3)[0]
    return tuple(map(tuple, weights.T.tolist()))


@kernel
def _decompose(
    first: int,
    last: int,
    _: np.ndarray,
    tensors: np.ndarray,
    gains: np.ndarray,
    preferences: np.ndarray,
    floor: float,
    out: np.ndarray,
) -> None:
    """From `tensors`, (scale, 6, voxel), to the fields `out`, (8, voxel)."""
    for at in range(first, last):
        zz = yy = xx = zy = zx = yx = mean = strongest = 0.0
        for scale in range(len(tensors)):
            gain = gains[scale]
            a, b, c = tensors[scale, 0, at], tensors[scale, 1, at], tensors[scale, 2, at]
            d, e, f = tensors[scale, 3, at], tensors[scale, 4, at], tensors[scale, 5, at]
            # Noise adds alike to all directions, so the trace is taken off.
            third = (a * gain + b * gain + c * gain) * (1 / 3)
            a, b, c = a * gain - third, b * gain - third, c * gain - third
            d, e, f = d * gain, e * gain, f * gain
            energy = a * a + b * b + c * c + 2 * (d * d + e * e + f * f)
            # The clearest scale counts most, and then the finest, which parts neighbouring fibres.
            weight = min(energy / (third * third + floor * floor), 2.0) ** 8 * preferences[scale]
            zz, yy, xx = zz + weight * a, yy + weight * b, xx + weight * c
            zy, zx, yx = zy + weight * d, zx + weight * e, yx + weight * f
            mean, strongest = mean + weight * third, max(strongest, energy)
        size = math.sqrt((zz * zz + yy * yy + xx * xx + 2 * (zy * zy + zx * zx + yx * yx)) / 6)
        if not (size > 0 and strongest > floor * floor):  # Flat or, if NaN, masked.
            for field in range(8):
                out[field, at] = 0 if field > 5 and size >= 0 else np.nan
            continue
        # The eigenvalues of a tensor with no trace, by Smith's formula, in units of `size`.
        unit = 1 / size
        zz, yy, xx, zy, zx, yx = zz * unit, yy * unit, xx * unit, zy * unit, zx * unit, yx * unit
        half = (zz * (yy * xx - yx * yx) - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)) / 2
        cosine = math.cos(math.acos(min(max(half, -1.0), 1.0)) / 3)
        greatest, least = 2 * cosine, -cosine - math.sqrt(3 * max(1 - cosine * cosine, 0.0))
        tensor = zz, yy, xx, zy, zx, yx
        for start, value in ((0, least), (3, greatest)):
            vector = _eigenvector(tensor, value)
            out[start, at], out[start + 1, at], out[start + 2, at] = vector
        out[6, at] = math.sqrt(math.sqrt(1.5 * strongest))
        out[7, at] = min((greatest - least) / abs(greatest + least + 2 * mean * unit), 1.0)


@routine
def _eigenvector(tensor: Tensor, value: float) -> Vector:
    """The unit vector across the rows of `tensor - value`, with its largest component positive."""
    zz, yy, xx, zy, zx, yx = tensor
    # A nudge parts two equal eigenvalues, for which any vector in their plane will do.
    value *= 1 + 1e-7
    zz, yy, xx = zz - value, yy - value, xx - value
    a, b, c = yy * xx - yx * yx, zz * xx - zx * zx, zz * yy - zy * zy
    d, e, f = zx * yx - zy * xx, zy * yx - zx * yy, zy * zx - zz * yx
    z, y, x = (a, d, e) if a >= max(b, c) else (d, b, f) if b >= c else (e, f, c)
    unit = 1 / math.sqrt(z * z + y * y + x * x)
    return z * unit, y * unit, x * unit
