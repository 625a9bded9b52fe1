"""`orientation`: the direction of ridges and fibres at each pixel, and its statistics."""

from typing import Any, Literal, NamedTuple, overload

import numpy as np

from fastgabor.dense.labels import masked
from fastgabor.dense.maps.plan import Spacing
from fastgabor.dense.orientations.histograms import (
    Summary,
    angle_sums,
    check_bins,
    summarised,
    summed,
)
from fastgabor.dense.orientations.plan import FieldPlan
from fastgabor.dense.orientations.volumes import VolumeOrientation, VolumePlan
from fastgabor.filters import blocks
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.borders import Border
from fastgabor.filters.reading import open_volume
from fastgabor.images.raster import Raster, open_raster


class OrientationField(NamedTuple):
    """The dominant wave at each pixel, as float32 arrays of the image's shape.

    Every angle here is the wave's direction, as in `GaborBank`: in radians from 0 to π, clockwise
    on screen from the x axis. Ridges and fibres run across it. OrientationJ gives their direction
    anticlockwise, from −90° to 90°, which is `90 - np.degrees(angle)`.

    All four fields are NaN at masked and missing pixels.

    Attributes
    ----------
    angle : array
        The wave's direction; NaN where the image is flat.
    wavelength : array
        The distance between ridges, in pixels or the units of `spacing`. It is NaN if it lies more
        than 18 % beyond the bank's range. For lines that are far apart, it tells their width.
    strength : array
        The wave's amplitude, in the image's units.
    coherence : array
        1 where there is one direction, and near 0 where there are many or none. White noise lowers
        it only where the noise is stronger than the ridges.
    """

    angle: np.ndarray
    wavelength: np.ndarray
    strength: np.ndarray
    coherence: np.ndarray

    def histogram(self, bins: int = 180, mask: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """The share of the ridges in each of `bins` equal ranges of `angle`, and the bins' edges.

        A pixel's weight is strength², which fades as its coherence falls from 0.7 to 0.45. So
        neither empty background nor noise counts. Where fibres overlap, the commoner direction
        hides the others; the shares are corrected for that. They sum to 1, or are all 0 if there
        are no ridges. `mask` is as for `within`.
        """
        check_bins(bins)
        field = self if mask is None else self.within(mask)
        return field._summary(bins).shares[0], np.linspace(0, np.pi, bins + 1)

    @property
    def mean_angle(self) -> float:
        """The weighted mean of `angle`, so the wave's direction; NaN if there are no ridges."""
        return float(self._summary().mean_angle[0])

    @property
    def order(self) -> float:
        """The histogram's order parameter: 0 for no preferred direction, 1 for parallel ridges.

        It is the modulus of the mean of exp(2iθ), and NaN if there are no ridges.
        """
        return float(self._summary().order[0])

    def within(self, mask: Any) -> "OrientationField":
        """The fields with NaN wherever `mask`, an array or a file, is 0: a region's statistics."""
        inside = masked(Raster(self.angle, self.angle.shape), mask).mask
        kept = True if inside is None else inside.read(inside.whole).any(axis=-1)
        return OrientationField(*(np.where(kept, own, np.float32(np.nan)) for own in self))

    def _summary(self, bins: int = 1) -> Summary:
        return summarised(summed(lambda fields: angle_sums(fields, bins=bins), self), bins)


@overload
def orientation(
    image: Any, bank: GaborBank | None = None, *, volume: Literal[False] = False, **options: Any
) -> OrientationField: ...
@overload
def orientation(
    image: Any, bank: GaborBank | None = None, *, volume: Literal[True], **options: Any
) -> VolumeOrientation: ...
def orientation(  # type: ignore[misc]
    image: Any,
    bank: GaborBank | None = None,
    *,
    mask: Any = None,
    spacing: Spacing = None,
    smooth: float | None = None,
    border: Border = "mirror",
    channel_axis: int | None = None,
    slice_axis: int | None = None,
    volume: bool = False,
    n_jobs: int | None = None,
) -> OrientationField | VolumeOrientation:
    """The angle, wavelength, strength and coherence of ridges, fibres or stripes at each pixel.

    Parameters
    ----------
    image
        An array, a path or a PIL image. Colour becomes grey. A Dask array gives lazy fields.
    bank
        The wavelengths to look for, at most 1.7 times apart. The default covers 3 to 40 pixels. In
        2-D only a bank's wavelengths and sigmas count: the filters are made round, and as many as
        are needed to favour no angle. A 3-D bank implies `volume`, and is used as it is.
    smooth
        The deviation of the Gaussian over which power is averaged, in wavelengths. More is
        steadier in noise, and less follows tighter curves. In 2-D the default adapts to each pixel,
        from 1.1 in noise and on steady ridges to 0 where fibres cross. In 3-D it is 0.38.
    slice_axis
        Makes the image a volume, whose slices across this axis each get their own 2-D fields.
    volume
        Find directions in 3-D, by default at wavelengths of 4, 7 and 12 of the coarsest voxels.
    mask, spacing, border, channel_axis, n_jobs
        As for `feature_maps`.

    Returns
    -------
    `OrientationField`, or `VolumeOrientation` in 3-D

    Examples
    --------
    >>> y, x = np.mgrid[:128, :128]
    >>> field = orientation(5 * np.cos(2 * np.pi * (x * np.cos(0.5) + y * np.sin(0.5)) / 7))
    >>> [round(float(values[64, 64]), 1) for values in field]
    [0.5, 7.0, 5.0, 1.0]
    >>> round(field.mean_angle, 2), round(field.order, 2)
    (0.5, 1.0)
    """
    volume = volume or getattr(bank, "ndim", 2) == 3
    if volume:
        raster = open_volume(image, channel_axis, False)
    else:
        raster = open_raster(image, channel_axis, volume=slice_axis is not None)
    raster = masked(raster, mask)
    plan = plan_for(raster, bank, spacing, smooth, border, slice_axis, volume)
    maps = blocks.run(plan, raster, None, n_jobs)
    return VolumeOrientation(maps[:3], maps[3:6], *maps[6:]) if volume else OrientationField(*maps)


def plan_for(
    raster: Raster,
    bank: GaborBank | None,
    spacing: Spacing,
    smooth: float | None,
    border: Border,
    slice_axis: int | None,
    volume: bool,
) -> FieldPlan | VolumePlan:
    if not volume:
        return FieldPlan(raster, bank, spacing, smooth, border, slice_axis)
    if slice_axis is not None:
        raise ValueError("slice_axis finds angles within slices, and volume=True in 3-D; pass one")
    return VolumePlan(raster, bank, spacing, smooth, border)
