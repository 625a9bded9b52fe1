"""`feature_maps`: a value of each feature at each pixel."""

from collections.abc import Sequence
from typing import Any, Literal

from artmap_nb.runtime.cores import thread_count
from fastgabor.dense.maps.plan import MapPlan
from fastgabor.dense.maps.scales import Pool
from fastgabor.filters import blocks
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.borders import Border
from fastgabor.images.raster import open_raster
from fastgabor.io.arrays import is_dask_array


def feature_maps(
    image: Any,
    bank: GaborBank | None = None,
    *,
    channel_axis: int | None = None,
    color: Literal[False, "bands"] = False,
    spacing: float | Sequence[float] = 1,
    slice_axis: int | Sequence[int] | None = None,
    border: Border = "mirror",
    pool: Pool = None,
    smooth: float = 0,
    log: bool = False,
    stride: int | Sequence[int] = 1,
    out: Any = None,
    n_jobs: int | None = None,
) -> Any:
    """Gabor magnitudes at each pixel of an image or volume, in the image's own units.

    They are pooled, logged, smoothed and strided, in that order. `map_names` names them.

    Parameters
    ----------
    image
        An array, a path or a PIL image. Colour becomes grey. A memmap, Zarr array or HDF5 data
        set is read by blocks, in a few hundred MB whatever its size.
    bank
        By default `GaborBank.energy()`, whose wavelengths then count the coarsest pixels.
    channel_axis
        The axis of an array's channels. They are bands unless there are 1 or 3.
    color
        "bands" filters each channel by itself, and gives the maps band after band.
    spacing
        The distance between pixels in the bank's units, or one for each spatial axis.
    slice_axis
        Makes the image a volume, which is filtered and smoothed slice by slice across this
        spatial axis. With several, the results are averaged.
    border
        As for `convolve`. Smoothing uses it too, except that it mirrors in place of "zero".
    pool
        "mean" or "max" gives one map for each wavelength, pooled over its orientations.
    smooth
        The deviation of a Gaussian, in each map's wavelengths. Any width takes the same time.
    log
        Take the natural logarithm. So that flat areas stay finite, magnitudes first rise to a
        millionth of the largest that the image's peak allows; finding it reads the image once more.
    stride
        Keep every `stride`-th pixel from the first, along each spatial axis.
    out
        A float32 array, memmap, Zarr array or HDF5 data set of the result's shape, to fill.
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
    threads = thread_count(n_jobs)
    raster = open_raster(image, channel_axis, color, volume=slice_axis is not None)
    options: Any = {"border": border, "pool": pool, "smooth": smooth, "log": log, "stride": stride}
    plan = MapPlan(raster, bank, spacing=spacing, slice_axis=slice_axis, **options)
    if is_dask_array(image) and out is None:
        return blocks.lazily(plan, raster, threads if n_jobs else 1, peaks=bool(log))
    out = blocks.checked_out(out, blocks.result_shape(plan, raster.shape), plan.dtype)
    blocks.fill_by_blocks(plan, raster, out, threads)
    return out
