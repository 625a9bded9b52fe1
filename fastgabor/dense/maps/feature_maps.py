"""`feature_maps`: a value of each feature at each pixel."""

from collections.abc import Sequence
from typing import Any, Literal

from fastgabor.dense.labels import masked
from fastgabor.dense.maps.plan import MapPlan, Spacing
from fastgabor.dense.maps.scales import Output, Pool
from fastgabor.filters import blocks
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.defaults import bank_for
from fastgabor.filters.fft.borders import Border
from fastgabor.filters.reading import open_volume
from fastgabor.images.raster import open_raster
from fastgabor.io.arrays import COLOURS
from fastgabor.io.errors import ImageError


def feature_maps(
    image: Any,
    bank: GaborBank | None = None,
    *,
    volume: bool = False,
    mask: Any = None,
    channel_axis: int | None = None,
    color: Literal[False, "bands"] = False,
    spacing: Spacing = None,
    slice_axis: int | Sequence[int] | None = None,
    border: Border = "mirror",
    output: Output = "magnitude",
    pool: Pool = None,
    smooth: float = 0,
    log: bool = False,
    stride: int | Sequence[int] = 1,
    out: Any = None,
    n_jobs: int | None = None,
) -> Any:
    """Gabor magnitudes or responses at each pixel of an image or volume, in the image's own units.

    They are pooled, logged, smoothed and strided, in that order. `map_names` names them.

    Parameters
    ----------
    image
        An array, a path or a PIL image. Colour becomes grey. A memmap, Zarr array or HDF5 data
        set is read by blocks, in a few hundred MB whatever its size. Blocks grow only if the
        filters and the smoothing reach some 500 pixels, or 60 voxels.
    bank
        By default `GaborBank.energy()`, whose wavelengths then count the coarsest pixels. A bank
        from `GaborBank.volume` makes the image a volume, and filters and smooths it in 3-D.
    volume
        Filter in 3-D. The default bank then has 13 directions at wavelengths of 3, 5.1 and 8.67 of
        the coarsest voxels.
    mask
        An array or file in the image's shape. Where it is 0, and where a band is missing (NaN,
        infinite or no data), the maps are NaN. Filters see a mirror image of the valid pixels
        there, and smoothing averages valid pixels alone.
    channel_axis
        The axis of an array's channels. They are bands unless there are 1 or 3.
    color
        "bands" filters each channel by itself, and gives the maps band after band.
    spacing
        The distance between pixels in the bank's units, or one for each spatial axis. "file"
        takes it from the file. That is the default for medical images, and 1 is for others.
    slice_axis
        Makes the image a volume, which is filtered and smoothed slice by slice across this
        spatial axis. With several, the results are averaged. A file that is a volume is sliced
        across its coarsest axis by default.
    border
        As for `convolve`. Smoothing uses it too, except that it mirrors in place of "zero".
    output
        The "magnitude", or the signed "real" or "imag" part of each response.
    pool
        "mean", "max" or "min" gives one map for each wavelength and phase, pooled over its
        orientations or directions.
    smooth
        The deviation of a Gaussian, in each map's wavelengths. Any width takes the same time,
        and differs from an exact Gaussian by under 1e-4 of a map's range.
    log
        Take the natural logarithm of magnitudes. So that flat areas stay finite, they first rise to
        a millionth of the largest that the image's values allow. Finding that reads a stored image
        once more, and Dask holds the image's chunks until it is known.
    stride
        Keep every `stride`-th pixel from the first, along each spatial axis.
    out
        A float32 array, memmap, Zarr array or HDF5 data set of the result's shape, to fill. Keep
        its chunks at a few MB, so that blocks can cover whole ones.
    n_jobs
        Threads; by default, this process's share of the cores, or one for each task of Dask's.

    Returns
    -------
    float32 array
        (maps, H, W), or (maps, D, H, W) for a volume. A Dask array gives a lazy one, unless there
        is an `out`.

    Examples
    --------
    >>> import numpy as np
    >>> stripes = np.tile(np.cos(2 * np.pi * np.arange(64) / 8), (48, 1))
    >>> bank = GaborBank([4, 8, 16], normalize="area")
    >>> maps = feature_maps(stripes, bank, pool="max", smooth=0.5, stride=4)
    >>> maps.shape, int(maps[:, 6, 8].argmax())
    ((3, 12, 16), 1)
    """
    if bank_for(bank, volume).ndim == 3:
        raster = open_volume(image, channel_axis, color)
    else:
        shape, unexplained = tuple(getattr(image, "shape", ())), channel_axis is slice_axis is None
        if len(shape) == 3 and shape[2] not in COLOURS and unexplained and not color:
            raise ImageError(
                f"the image has shape {shape}, whose last axis is not 1, 3 or 4 channels; "
                "pass channel_axis if it has bands; if it is a volume, pass slice_axis to filter "
                "its slices, or 3-D filters: a bank from GaborBank.volume, or none and volume=True"
            )
        raster = open_raster(image, channel_axis, color, volume=slice_axis is not None)
    raster = masked(raster, mask)
    plan = MapPlan(
        raster,
        bank,
        volume=volume,
        spacing=spacing,
        slice_axis=slice_axis,
        border=border,
        output=output,
        pool=pool,
        smooth=smooth,
        log=log,
        stride=stride,
    )
    return blocks.run(plan, raster, out, n_jobs)
