"""The plan for making feature maps of any box of an image or volume."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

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
_WIDEST = 100_000  # A smoothing's deviation, in pixels.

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

    dtype: Any = np.float32

    def __init__(
        self,
        raster: Raster,
        bank: GaborBank | None,
        *,
        spacing: Any = 1,
        slice_axis: Any = None,
        border: Border = "mirror",
        pool: Pool = None,
        smooth: float = 0,
        log: bool = False,
        stride: Any = 1,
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
        self.is_logged, otherwise = bool(log), smoothing.SQUARE if squared else smoothing.UNCHANGED
        self.first = smoothing.LOGARITHM if log else otherwise
        self.proportional = self.first == smoothing.UNCHANGED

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
        results, size = out.reshape(-1), out[0, 0].size
        number, band = np.divmod(np.arange(len(planes.layout)), raster.bands or 1)
        targets = band * (out.size // (raster.bands or 1)) + number * size
        border = MIRROR if self.border in ("zero", "wrap") else BORDERS.index(self.border)

        def batch(scale: Scale, sigmas: Any, area: Box, sources: Any) -> smoothing.Batch:
            axes = zip(sigmas, area, within(box, area), stride, strict=True)
            down, along = (
                smoothing.Axis(sigma, len(span), wanted[::step], span.start, border)
                for sigma, span, wanted, step in axes
            )
            places = (targets[:, None] + np.array(scale.maps) * out[0].size).ravel()
            floors = np.full(len(places), _TINY)
            if self.is_logged:
                floors += (ROUNDING * gain_of(scale.bank) * raster.peaks[band]).repeat(
                    len(scale.maps)
                )
            sources = places if sources is None else sources
            return smoothing.Batch(down, along, sources, places, floors)

        areas = [grown(box, _reach(sigmas), shape, wraps) for sigmas in slicing.sigmas]
        parts = list(zip(slicing.scales, slicing.sigmas, areas, strict=True))
        if len(slices) == max(stride) == 1 and set(areas) == {box}:  # No room is needed but `out`.
            window = window_of(box, read)
            if not self.pool:
                self._filter(planes, slicing.bank, None, window, results, targets, threads)
            for scale in slicing.scales if self.pool else ():
                starts = targets + scale.maps.start * size
                self._filter(planes, scale.bank, scale.targets, window, results, starts, threads)
            if self.first != smoothing.UNCHANGED or any(slicing.sigmas[0]):
                batches = [batch(*part, None) for part in parts]
                smoothing.smooth_maps(results, results, batches, self.first, threads)
            return
        for scale, sigmas, area in parts:
            count, area_size = len(targets) * len(scale.maps), math.prod(map(len, area))
            maps, sources = _unsmoothed(count * area_size), np.arange(count) * area_size
            window, starts = window_of(area, read), sources[:: len(scale.maps)].copy()
            self._filter(planes, scale.bank, scale.targets, window, maps, starts, threads)
            batches = [batch(scale, sigmas, area, sources)]
            smoothing.smooth_maps(maps, results, batches, self.first, threads)

    def _filter(
        self,
        planes: Planes,
        bank: GaborBank,
        targets: Any,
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


def _check_smooth(smooth: Any, bank: GaborBank) -> None:
    if not isinstance(smooth, numbers.Real) or not 0 <= float(smooth) < math.inf:
        raise ValueError(f"smooth must be a number of wavelengths, 0 or more, not {smooth!r}")
    if smooth:
        require_wavelengths(bank, "smooth")


def _without(axis: int | None, values: tuple[Any, ...]) -> tuple[Any, ...]:
    return values if axis is None else values[:axis] + values[axis + 1 :]


def _reach(sigmas: Any) -> list[int]:
    return [math.ceil(smoothing.REACH * sigma) for sigma in sigmas]


def _for_each_axis(name: str, value: Any, rank: int) -> list[float]:
    if type(value) is int and value > 0:
        return [float(value)] * rank
    values = checks.numbers(name, value).tolist()
    if len(values) not in (1, rank):
        raise ValueError(f"{name} must be one number, or one for each of the {rank} spatial axes")
    return values * (rank // len(values))


def _slice_axes(given: Any) -> list[Any]:
    axes = np.atleast_1d(given)
    usable = axes.ndim == 1 and axes.dtype.kind in "iu" and ((axes >= -3) & (axes < 3)).all()
    if not usable or len(set(axes % 3)) < len(axes):
        raise ValueError(f"slice_axis must be one or more of the axes 0, 1 and 2, not {given!r}")
    return sorted((axes % 3).tolist())
