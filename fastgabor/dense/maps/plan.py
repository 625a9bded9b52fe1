"""The plan for making feature maps of any box of an image or volume."""

import math
import numbers
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from artmap_nb.runtime.threads import runs, thread_map
from fastgabor.dense.maps import smoothing
from fastgabor.dense.maps.scales import (
    Output,
    Pool,
    check_reduction,
    gain_of,
    map_names,
    require_wavelengths,
    scales_of,
)
from fastgabor.filters import checks
from fastgabor.filters.applying import PreparedBlock, offset_ratio
from fastgabor.filters.bank import GaborBank, spacing_of
from fastgabor.filters.blocks import Operation, grown, within
from fastgabor.filters.defaults import bank_for
from fastgabor.filters.fft.borders import BORDERS, MIRROR, WRAP, Border, check_border
from fastgabor.filters.reading import margin_for, read_block
from fastgabor.filters.reductions import Reduction, uses_of
from fastgabor.images.raster import Box, Raster
from fastgabor.numerics.scratch import Scratch
from fastgabor.numerics.table_cache import cached_table

Spacing = Literal["file"] | float | Sequence[float] | None
Value = TypeVar("Value")

ROUNDING = 1e-6  # Magnitudes below this share of the largest possible one are rounding error.

_TINY = 1e-30  # Keeps the logarithm of an empty image finite.
_NARROW = 32  # Kernels up to this radius may all share the same tiles.
_UNSMOOTHED_VALUES = 1 << 25  # A scale that has more is filtered a few filters at a time.
_SHARED_VALUES = 1 << 19  # Fewer logarithms than this are not worth another thread.

_unsmoothed = Scratch()


class _ScaleMaps(NamedTuple):
    """The filters of one scale, the maps that they give, and the smoothing of those in pixels."""

    bank: GaborBank
    maps: slice
    sigmas: tuple[float, ...]
    gain: float


class _Slicing(NamedTuple):
    """The filters for the slices across one axis, or for all axes at once if `axis` is None."""

    axis: int | None
    bank: GaborBank
    parts: list[_ScaleMaps]
    spacing: tuple[float, ...]  # This and the next two are for every axis of the image.
    reach: tuple[int, ...]  # Of the filters alone.
    halo: tuple[int, ...]


class MapPlan(Operation):
    """`feature_maps` as a `blocks.Operation`. It checks the options.

    `reductions` replace `output` and `pool`, to make several kinds of map in one pass. The maps
    come by band, then by scale, then by reduction. `default` replaces the default bank.
    """

    def __init__(
        self,
        raster: Raster,
        bank: GaborBank | None,
        *,
        volume: bool = False,
        spacing: Spacing = None,
        slice_axis: int | Sequence[int] | None = None,
        border: Border = "mirror",
        output: Output = "magnitude",
        pool: Pool = None,
        smooth: float = 0,
        log: bool = False,
        stride: int | Sequence[int] = 1,
        reductions: Sequence[Reduction] | None = None,
        default: GaborBank | None = None,
    ) -> None:
        self.bank, rank = bank_for(default if bank is None else bank, volume), len(raster.shape)
        check_border(border)
        check_reduction(output, pool, self.bank)
        check_smooth(smooth, self.bank)
        if log and output != "magnitude":
            raise ValueError(f"log=True needs magnitudes, and output={output!r} can be negative")
        is_spaced = spacing is not None or raster.is_medical
        self.spacing = raster.spacing(spacing) if is_spaced else (1.0,) * rank
        self.stride = _strides(stride, rank)
        self.border, self.output, self.pool, self.wraps = border, output, pool, border == "wrap"
        self.reductions = tuple(reductions or [Reduction(output, pool)])
        self.is_logged = self.needs_extremes = bool(log)
        self.is_smoothed = bool(smooth)
        self.proportional = not log and all(own.output != "power" for own in self.reductions)
        self._bands = raster.band_names or raster.bands

        axes = _sliced_across(raster, self.bank, slice_axis)
        coarsest = max(max(_without(axis, self.spacing)) for axis in axes)
        self.unit = 1.0 if bank is not None else coarsest
        # Without a spacing, the bank keeps the one that it was sampled for.
        steps = tuple(step / self.unit for step in self.spacing) if is_spaced else None
        self.slicings = [
            _slicing(self.bank, axis, steps, float(smooth), self.reductions) for axis in axes
        ]
        self.halo = tuple(map(max, zip(*(own.halo for own in self.slicings), strict=True)))
        self.reach = tuple(map(max, zip(*(own.reach for own in self.slicings), strict=True)))
        self.margin = margin_for(self.reach)

        parts, bands = self.slicings[0].parts, raster.bands or 1
        self.count = bands * parts[-1].maps.stop
        is_strided = max(self.stride) > 1
        needs_room = (self.wraps or is_strided) if smooth else (is_strided and rank == 3)
        self.writes_in_place = axes == [None] and not needs_room
        held = max(part.maps.stop - part.maps.start for part in parts) * self.is_smoothed
        if self.bank.ndim == 3 and self._is_plain:
            held = min(held, 3)
        self.spare_bytes = bands * (16 + 4 * held) + 8 * (raster.mask is not None)
        self.spare_bytes += 4 * self.count * (len(axes) > 1 or axes == [2])

    @property
    def names(self) -> list[str]:
        """The maps' names, for a plan that has no `reductions` of its own."""
        return map_names(self.bank, output=self.output, pool=self.pool, bands=self._bands)

    @property
    def _is_plain(self) -> bool:
        """Whether each filter gives one map, so that any run of filters gives a run of maps."""
        return len(self.reductions) == 1 and self.reductions[0].pool is None

    def fill(self, raster: Raster, box: Box, out: np.ndarray, threads: int) -> None:
        by_band = out.reshape(raster.bands or 1, -1, *out.shape[1:])
        for number, slicing in enumerate(self.slicings):
            axis = slicing.axis
            slices = by_band[None] if axis is None else np.moveaxis(by_band, axis + 2, 0)
            # Filtering needs contiguous rows, and smoothing needs contiguous slices.
            if number == 0 and (axis in (None, 0) or (axis == 1 and not self.is_smoothed)):
                self._fill_slices(slicing, raster, box, slices, threads)
            else:
                maps = np.empty(slices.shape, np.float32)
                self._fill_slices(slicing, raster, box, maps, threads)
                slices[:] = np.add(maps, slices, out=maps) if number else maps
        if len(self.slicings) > 1:
            out /= len(self.slicings)

    def _fill_slices(
        self, slicing: _Slicing, raster: Raster, box: Box, out: np.ndarray, threads: int
    ) -> None:
        """`out` is (slice, band, map, *shape). What is not sliced counts as one slice."""
        axis, read = slicing.axis, grown(box, slicing.halo, raster.shape, self.wraps)
        ratio, stride = offset_ratio(slicing.bank, self.border), _without(axis, self.stride)
        pixels, valid, levels = read_block(
            raster, read, slicing.reach, slicing.spacing, self.wraps, ratio=ratio
        )
        box, read = _without(axis, box), _without(axis, read)
        lost = None
        if valid is not None:
            valid = np.moveaxis(self._slices(valid, axis), -1, 1)[:, :, None]
            lost = ~_cropped(valid, _strided(within(box, read), stride))
            if lost.all():
                out[:] = np.nan
                return
        is_volume = self.bank.ndim == 3
        pixels = pixels if is_volume else self._slices(pixels, axis)
        source = PreparedBlock(raster, pixels, levels, is_volume, threads)
        del pixels  # The source has its own copy.
        self._fill_scales(slicing, raster, source, valid, box, read, out)
        if lost is not None:  # A product is several times as quick as a masked assignment.
            out *= np.where(lost, np.float32(np.nan), np.float32(1))

    def _fill_scales(
        self,
        slicing: _Slicing,
        raster: Raster,
        source: PreparedBlock,
        valid: np.ndarray | None,
        box: Box,
        read: Box,
        out: np.ndarray,
    ) -> None:
        """Filter, log and smooth. `box` and `read` have only the axes that are filtered."""
        shape, stride = _without(slicing.axis, raster.shape), _without(slicing.axis, self.stride)
        kept, areas = _strided(within(box, read), stride), [box] * len(slicing.parts)
        if self.is_smoothed:
            areas = [self._area(scale, box, read, shape) for scale in slicing.parts]
        # Responses go straight to `out`, unless the smoothing needs some that have no place there.
        in_place = not self.is_smoothed or (max(stride) == 1 and set(areas) == {box})
        # Scales share the image's transforms if they are filtered at once. Pooled ones then share
        # their tiles too, which suits only narrow kernels.
        at_once = in_place and (self._is_plain or max(slicing.reach) <= _NARROW)
        if at_once:
            source.apply(slicing.bank, self.border, self.reductions, kept, out)
            if not (self.is_logged or self.is_smoothed):
                return
        for scale, area in zip(slicing.parts, areas, strict=True):
            most = _UNSMOOTHED_VALUES // math.prod([*out.shape[:2], *map(len, area)])
            for part in [scale] if in_place else self._in_pieces(scale, most):
                maps = wanted = out[:, :, part.maps]
                if not in_place:
                    maps = _unsmoothed.shaped(*wanted.shape[:3], *map(len, area))
                if not at_once:
                    where = kept if in_place else within(area, read)
                    source.apply(part.bank, self.border, self.reductions, where, maps)
                if self.is_logged:
                    floors = _TINY + ROUNDING * part.gain * raster.contrasts
                    _take_logarithms(maps, floors, source.threads)
                if self.is_smoothed:
                    axes = list(map(self._axis, part.sigmas, box, area, shape, stride))
                    own = None if valid is None else _cropped(valid, within(area, read))
                    smoothing.smooth_maps(maps, wanted, axes, source.threads, own)

    def _slices(self, values: np.ndarray, axis: int | None) -> np.ndarray:
        """The slices that the stride keeps, as the first axis."""
        return values[None] if axis is None else np.moveaxis(values, axis, 0)[:: self.stride[axis]]

    def _area(self, part: _ScaleMaps, box: Box, read: Box, shape: tuple[int, ...]) -> Box:
        """The pixels whose responses the smoothing of a box needs."""
        area = grown(box, _reach(part.sigmas), shape, self.wraps)
        # What wraps around an edge can only lie within `read` if that wraps too.
        spans = zip(area, read, strict=True)
        return tuple(a if b.start <= a.start and a.stop <= b.stop else b for a, b in spans)

    def _in_pieces(self, part: _ScaleMaps, most: int) -> list[_ScaleMaps]:
        """A scale in runs of at `most` so many filters, unless it is pooled."""
        if most >= len(part.bank) or not self._is_plain:
            return [part]
        filters, maps = range(len(part.bank)), range(part.maps.start, part.maps.stop)
        return [
            part._replace(
                bank=part.bank.subset(filters[some]), maps=slice(maps[some].start, maps[some].stop)
            )
            for some in runs(len(filters), max(1, most))
        ]

    def _axis(self, sigma: float, span: range, area: range, side: int, step: int) -> smoothing.Axis:
        border = MIRROR if self.border in ("zero", "wrap") else BORDERS.index(self.border)
        border = WRAP if self.wraps and len(area) == side else border
        wanted = range(span.start - area.start, span.stop - area.start, step)
        return smoothing.Axis(sigma, len(area), wanted, area.start, border)


@cached_table
def _slicing(
    bank: GaborBank,
    axis: int | None,
    spacing: tuple[float, ...] | None,
    smooth: float,
    reductions: tuple[Reduction, ...],
) -> _Slicing:
    if spacing and bank.recipes and axis is not None:  # The bank would name a slice's axes.
        along = {number: step for number, step in enumerate(spacing) if number != axis}
        checks.fit_wave(bank.parameters.wavelength.min(), along)
    steps = list(_without(axis, spacing) if spacing else spacing_of(bank))
    bank, parts, start = bank.sampled(steps), [], 0
    for scale in scales_of(bank, False):
        sigmas = tuple(smooth and smooth * scale.wavelength / step for step in steps)
        smoothing.check_width(smooth, max(sigmas))
        maps = slice(start, start := start + len(uses_of(scale.bank, reductions).blanks))
        parts.append(_ScaleMaps(scale.bank, maps, sigmas, gain_of(scale.bank)))
    reach = (bank.shapes.max(axis=0) // 2).tolist()
    halo = np.add(reach, np.max([_reach(part.sigmas) for part in parts], axis=0)).tolist()
    if axis is not None:
        steps[axis:axis], reach[axis:axis], halo[axis:axis] = [1.0], [0], [0]
    return _Slicing(axis, bank, parts, tuple(steps), tuple(reach), tuple(halo))


def _take_logarithms(maps: np.ndarray, floors: np.ndarray, threads: int) -> None:
    """In place, for (slice, band, map, ...). Each band's values first rise to its floor."""

    def take(place: tuple[int, ...]) -> None:
        own = maps[:, place[0], place[1]]
        np.log(np.maximum(own, np.float32(floors[place[0]]), out=own), out=own)

    threads = min(threads, 1 + maps.size // _SHARED_VALUES)
    thread_map(take, list(np.ndindex(maps.shape[1:3])), threads)


def check_smooth(smooth: float, bank: GaborBank) -> None:
    if not isinstance(smooth, numbers.Real) or not 0 <= float(smooth) < math.inf:
        raise ValueError(f"smooth must be a number of wavelengths, 0 or more, not {smooth!r}")
    if smooth:
        require_wavelengths(bank, "smooth")


def _without(axis: int | None, values: tuple[Value, ...]) -> tuple[Value, ...]:
    return values if axis is None else values[:axis] + values[axis + 1 :]


def _strided(box: Box, stride: Sequence[int]) -> Box:
    return tuple(span[::step] for span, step in zip(box, stride, strict=True))


def _cropped(maps: np.ndarray, box: Box) -> np.ndarray:
    """A box of (slice, band, map, ...)."""
    return maps[(slice(None),) * 3 + tuple(slice(at.start, at.stop, at.step) for at in box)]


def _reach(sigmas: Sequence[float]) -> list[int]:
    return [math.ceil(smoothing.REACH * sigma) for sigma in sigmas]


def _strides(stride: int | Sequence[int], rank: int) -> tuple[int, ...]:
    steps = checks.for_each_axis("stride", stride, rank)
    if any(step % 1 for step in steps):
        raise ValueError(f"stride must be a whole number of pixels, not {stride!r}")
    return tuple(map(int, steps))


def _sliced_across(
    raster: Raster, bank: GaborBank, given: int | Sequence[int] | None
) -> list[int | None]:
    """The axes across which the image is sliced; only None if the bank has all its axes."""
    if bank.ndim > len(raster.shape):
        raise raster.error(f"is 2-D, {raster.shape}, but 3-D filters need a volume; use a 2-D bank")
    if bank.ndim == 3 and given is not None:
        raise ValueError("slice_axis is for 2-D filters; leave it out, or leave out the 3-D ones")
    if bank.ndim == len(raster.shape):
        return [None]
    return list(slice_axes(raster.coarsest_axis if given is None else given))


def slice_axes(given: int | Sequence[int]) -> list[int]:
    """The user's `slice_axis`, as rising axes from 0 to 2."""
    axes = np.atleast_1d(given)
    usable = axes.ndim == 1 and axes.dtype.kind in "iu" and ((axes >= -3) & (axes < 3)).all()
    if not usable or len(set(axes % 3)) < len(axes):
        raise ValueError(f"slice_axis must be one or more of the axes 0, 1 and 2, not {given!r}")
    return sorted((axes % 3).tolist())
