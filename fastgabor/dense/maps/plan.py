"""The plan for making feature maps of any box of an image or volume."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from artmap_nb.runtime.threads import thread_map
from fastgabor.dense.maps import smoothing
from fastgabor.dense.maps.pooling import pool_maps
from fastgabor.dense.maps.scales import (
    Pool,
    Scale,
    bank_or_default,
    check_pool,
    gain_of,
    require_wavelengths,
    scales_of,
)
from fastgabor.filters import checks
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.blocks import grown, within
from fastgabor.filters.convolution import window_of
from fastgabor.filters.fft.borders import BORDERS, MIRROR, Border, check_border
from fastgabor.filters.fft.filtering import Filtering
from fastgabor.filters.fft.tiling import Window
from fastgabor.filters.fft.writing import REAL, write_maps
from fastgabor.images.prepare import Planes
from fastgabor.images.raster import Box, Raster
from fastgabor.numerics.scratch import Scratch
from fastgabor.numerics.table_cache import cached_table

ROUNDING = 1e-6  # Magnitudes below this share of the largest possible one are rounding error.

_TINY = 1e-30  # Keeps the logarithm of an empty image finite.
_WIDEST = 100_000  # The largest deviation of a smoothing, in pixels.

_unsmoothed = Scratch()


class _Slicing(NamedTuple):
    """The filters for slices across one axis."""

    axis: int | None
    bank: GaborBank
    scales: list[Scale]
    sigmas: list[tuple[float, float]]  # Of each scale's smoothing, in pixels down and along.
    halo: tuple[int, ...]


class MapPlan:
    """`feature_maps` as a `blocks.Operation`. It checks the options."""

    dtype: type[np.generic] = np.float32

    def __init__(
        self,
        raster: Raster,
        bank: GaborBank | None,
        *,
        spacing: float | Sequence[float] = 1,
        slice_axis: int | Sequence[int] | None = None,
        border: Border = "mirror",
        pool: Pool = None,
        smooth: float = 0,
        log: bool = False,
        stride: int | Sequence[int] = 1,
        squared: bool = False,
        default: GaborBank | None = None,
    ) -> None:
        self.bank, rank = bank_or_default(default if bank is None else bank), len(raster.shape)
        check_border(border)
        check_pool(pool, self.bank)
        _check_smooth(smooth, self.bank)
        self.spacing = _for_each_axis("spacing", spacing, rank)
        steps = _for_each_axis("stride", stride, rank)
        if any(step % 1 for step in steps):
            raise ValueError(f"stride must be a whole number of pixels, not {stride!r}")
        self.stride = tuple(map(int, steps))
        self.border, self.pool, self.wraps = border, pool, border == "wrap"
        self.is_logged, self.is_squared = bool(log), squared
        self.proportional = not (log or squared)

        axes = _slice_axes(slice_axis) if rank == 3 else [None]
        in_planes = [[self.spacing[a] for a in range(rank) if a != axis] for axis in axes]
        self.unit = 1.0 if bank is not None else max(map(max, in_planes))
        self.slicings = [
            _slicing(
                self.bank, axis, (down / self.unit, along / self.unit), float(smooth), bool(pool)
            )
            for axis, (down, along) in zip(axes, in_planes, strict=True)
        ]
        self.halo = tuple(map(max, zip(*(slicing.halo for slicing in self.slicings), strict=True)))
        scales, bands = self.slicings[0].scales, raster.bands or 1
        self.count = bands * scales[-1].maps.stop
        self.writes_in_place = rank == 2 and max(self.stride) == 1 and not (self.wraps and smooth)
        self.spare_bytes = bands * (16 + 4 * max(len(scale.maps) for scale in scales))
        self.spare_bytes += 4 * self.count * (axes not in ([None], [0]))

    def fill(self, raster: Raster, box: Box, out: np.ndarray, threads: int) -> None:
        for number, slicing in enumerate(self.slicings):
            if slicing.axis is None:
                self._fill_slices(slicing, raster, box, out[:, None], threads)
            elif number == slicing.axis == 0:
                self._fill_slices(slicing, raster, box, out, threads)
            else:
                turned = np.moveaxis(out, slicing.axis + 1, 1)
                maps = np.empty(turned.shape, np.float32)
                self._fill_slices(slicing, raster, box, maps, threads)
                turned[:] = turned + maps if number else maps
        if len(self.slicings) > 1:
            out /= len(self.slicings)

    def _fill_slices(
        self, slicing: _Slicing, raster: Raster, box: Box, out: np.ndarray, threads: int
    ) -> None:
        """`out` is (band × map, slice, row, column)."""
        wraps = self.wraps and (box != raster.whole or any(slicing.sigmas[0]))
        read = grown(box, slicing.halo, raster.shape, wraps)
        pixels, axis = raster.read(read), slicing.axis
        slices = (
            pixels[None] if axis is None else np.moveaxis(pixels, axis, 0)[:: self.stride[axis]]
        )
        planes = raster.planes(slices, threads)
        box, read = _without(axis, box), _without(axis, read)
        shape, stride = _without(axis, raster.shape), _without(axis, self.stride)
        bands, results = raster.bands or 1, out.reshape(-1)
        by_plane = out.reshape(bands, -1, *out.shape[1:]).transpose(2, 0, 1, 3, 4)
        border = MIRROR if self.border in ("zero", "wrap") else BORDERS.index(self.border)
        areas = [grown(box, _reach(sigmas), shape, wraps) for sigmas in slicing.sigmas]
        in_place = max(stride) == 1 and set(areas) == {box}
        if in_place and not self.pool:  # All scales then share the image's transforms.
            starts = _starts(by_plane[:, :, 0])
            self._filter(
                planes, slicing.bank, starts, window_of(box, read), results, starts, threads
            )
        for scale, sigmas, area in zip(slicing.scales, slicing.sigmas, areas, strict=True):
            wanted = by_plane[:, :, scale.maps.start : scale.maps.stop]
            maps = wanted if in_place else _unsmoothed.shaped(*wanted.shape[:3], *map(len, area))
            first = scale.maps.start * out[0].size
            flat = results[first:] if in_place else maps.reshape(-1)
            if self.pool or not in_place:
                starts, window = _starts(maps[:, :, 0]), window_of(area, read)
                self._filter(planes, scale.bank, scale.targets, window, flat, starts, threads)
            if not sigmas[0] and not in_place:
                wanted[:] = maps[..., :: stride[0], :: stride[1]]
            self._convert(maps if sigmas[0] else wanted, raster, scale, threads)
            if sigmas[0]:
                axes = zip(sigmas, area, within(box, area), stride, strict=True)
                down, along = (
                    smoothing.Axis(sigma, len(span), kept[::step], span.start, border)
                    for sigma, span, kept, step in axes
                )
                batch = smoothing.Batch(down, along, _starts(maps), _starts(wanted))
                smoothing.smooth_maps(flat, results[first:], [batch], threads)

    def _convert(self, maps: np.ndarray, raster: Raster, scale: Scale, threads: int) -> None:
        """Take the logarithm or the square of (slice, band, map, row, column), if asked to."""

        def convert(place: tuple[int, ...]) -> None:
            own = maps[:, *place]
            if self.is_logged:
                floor = _TINY + ROUNDING * gain_of(scale.bank) * raster.peaks[place[0]]
                np.log(np.maximum(own, np.float32(floor), out=own), out=own)
            elif self.is_squared:
                np.square(own, out=own)

        if not self.proportional:
            thread_map(convert, list(np.ndindex(maps.shape[1:3])), threads)

    def _filter(
        self,
        planes: Planes,
        bank: GaborBank,
        targets: np.ndarray,
        window: Window,
        out: np.ndarray,
        starts: np.ndarray,
        threads: int,
    ) -> None:
        """Write magnitudes, pooled into `targets` if that is asked for."""
        options: Any = {"window": window, "together": bool(self.pool), "threads": threads}
        filtering = Filtering(planes, bank, self.border, magnitude=True, **options)
        if not self.pool:
            filtering.run(write_maps, out, starts, tuple(window), REAL)
            return
        maximum = self.pool == "max"
        shares = np.ones(targets.shape) if maximum else 1 / np.bincount(targets[:, 0])[targets]
        filtering.run(pool_maps, out, starts, tuple(window), targets, shares.astype("f4"), maximum)


@cached_table
def _slicing(
    bank: GaborBank, axis: int | None, spacing: tuple[float, float], smooth: float, pooled: bool
) -> _Slicing:
    scales = scales_of(bank := bank.sampled(spacing), pooled)
    widths = [smooth and smooth * scale.wavelength for scale in scales]
    sigmas = [(width / spacing[0], width / spacing[1]) for width in widths]
    if max(map(max, sigmas)) > _WIDEST:
        raise ValueError(f"smooth={smooth:g} wavelengths is more than {_WIDEST:,} pixels")
    halo = (bank.shapes.max(axis=0) // 2 + _reach(np.max(sigmas, axis=0))).tolist()
    if axis is not None:
        halo.insert(axis, 0)
    return _Slicing(axis, bank, scales, sigmas, tuple(halo))


def _starts(maps: np.ndarray) -> np.ndarray:
    """Where each (row, column) plane of a float32 view starts, counted from the first."""
    return np.array(maps.strides[:-2]) // 4 @ np.indices(maps.shape[:-2]).reshape(maps.ndim - 2, -1)


def _check_smooth(smooth: float, bank: GaborBank) -> None:
    if not isinstance(smooth, numbers.Real) or not 0 <= float(smooth) < math.inf:
        raise ValueError(f"smooth must be a number of wavelengths, 0 or more, not {smooth!r}")
    if smooth:
        require_wavelengths(bank, "smooth")


def _without(axis: int | None, values: tuple[Any, ...]) -> tuple[Any, ...]:
    return values if axis is None else values[:axis] + values[axis + 1 :]


def _reach(sigmas: Sequence[float]) -> list[int]:
    return [math.ceil(smoothing.REACH * sigma) for sigma in sigmas]


def _for_each_axis(name: str, value: float | Sequence[float], rank: int) -> list[float]:
    if type(value) is int and value > 0:
        return [float(value)] * rank
    values = checks.numbers(name, value).tolist()
    if len(values) not in (1, rank):
        raise ValueError(f"{name} must be one number, or one for each of the {rank} spatial axes")
    return values * (rank // len(values))


def _slice_axes(given: int | Sequence[int] | None) -> list[Any]:
    axes = np.atleast_1d(given)
    usable = axes.ndim == 1 and axes.dtype.kind in "iu" and ((axes >= -3) & (axes < 3)).all()
    if not usable or len(set(axes % 3)) < len(axes):
        raise ValueError(f"slice_axis must be one or more of the axes 0, 1 and 2, not {given!r}")
    return sorted((axes % 3).tolist())
