"""`region_features`: a row for each labelled region, from one pass over the image."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import LANES, padded
from fastgabor.dense.labels import aligned, as_integers, masked, open_labels
from fastgabor.dense.maps.plan import MapPlan, Spacing
from fastgabor.dense.maps.scales import Output, Pool
from fastgabor.dense.regions.moments import RegionSums, Runs, checked_statistics, runs_of
from fastgabor.filters import blocks
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.defaults import bank_for
from fastgabor.filters.fft.borders import Border
from fastgabor.filters.reading import open_volume
from fastgabor.images.raster import Box, Raster, cut, open_raster
from fastgabor.io.arrays import COLOURS, is_array
from fastgabor.io.errors import ImageError
from fastgabor.numerics.scratch import Scratch

# Blocks of an image in memory stay in the cache; those of a stored one hold several chunks.
_BLOCK_BYTES, _STORED_BLOCK_BYTES = 14 << 20, 96 << 20
_SHORTEST_SIDE = 8  # In halos. A halo is filtered too, so shorter blocks would waste much work.

_maps = Scratch()


def region_features(
    image: Any,
    labels: Any,
    bank: GaborBank | None = None,
    *,
    statistics: str | Sequence[str] = ("mean", "std"),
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
    n_jobs: int | None = None,
) -> dict[str, np.ndarray]:
    """The mean, deviation or other statistics of each feature map over each labelled region.

    The filters see past a region's edge. Pixels outside all regions may be missing (NaN). Inside a
    region they are refused, unless the `mask` leaves them out.

    Parameters
    ----------
    image
        An image or volume, as for `feature_maps`. It may be larger than memory, and blocks without
        a region are not filtered.
    labels
        Any integers in the image's shape, negative ones too; 0 and masked values are no region. A
        file gives its stored values or its palette's indices. A colour is the number 0xRRGGBB, and
        black and transparent are 0.
    statistics
        "all", or some of "mean", "std", "min", "max", "skewness" and "kurtosis". Moments are
        divided by the number of pixels, and 3 is taken off the kurtosis, as in SciPy. Where a map
        is constant, its skewness and kurtosis are 0.
    mask
        As for `feature_maps`. Pixels outside it belong to no region.
    bank, volume, channel_axis, color, spacing, border, output, pool, smooth, log, n_jobs
        As for `feature_maps`.
    slice_axis
        As for `feature_maps`. Labels with three axes make the image a volume. A 2-D bank then
        slices an array across axis 0 by default.

    Returns
    -------
    dict of equally long arrays
        "label", rising; "area", in pixels or the units of `spacing`; then a column such as
        `NAME_mean` for each of `map_names` and each statistic.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((40, 60))
    >>> labels = np.repeat([[7, 0, 300]], 40, axis=0).repeat(20, axis=1)
    >>> table = region_features(image, labels, GaborBank(4), pool="mean")
    >>> list(table), table["label"].tolist()
    (['label', 'area', 'wavelength4_mean', 'wavelength4_std'], [7, 300])
    """
    threads, in_depth = thread_count(n_jobs), bank_for(bank, volume).ndim == 3
    if in_depth:
        raster = open_volume(image, channel_axis, color)
    try:
        regions = open_labels(labels, "labels", in_depth or slice_axis is not None)
    except ImageError:  # The pages of a plain TIFF are slices if the image's file is a volume.
        if in_depth or is_array(image) or len(open_raster(image, channel_axis, color).shape) == 2:
            raise
        regions = open_labels(labels, "labels", volume=True)
    if not in_depth:
        has_slices = len(regions.shape) == 3
        if has_slices and len(shape := getattr(image, "shape", "...")) == 2:
            raise ImageError(f"the image is {shape}, but the labels are {regions.shape}")
        unexplained = slice_axis is None and regions.geometry is None
        if has_slices and unexplained and regions.shape[2] in COLOURS:
            raise ImageError(
                f"the labels are {regions.shape}, as if they had channels; pass one integer for "
                "each pixel, or slice_axis if they are a volume"
            )
        raster = open_raster(image, channel_axis, color, has_slices)
    options: dict[str, Any] = {"volume": volume, "spacing": spacing, "slice_axis": slice_axis}
    options |= {"border": border, "output": output, "pool": pool, "smooth": smooth, "log": log}
    regions = aligned(regions, raster, "labels")
    return measure_regions(masked(raster, mask), regions, bank, options, threads, statistics)


def measure_regions(
    raster: Raster,
    regions: Raster,
    bank: GaborBank | None,
    options: dict[str, Any],
    threads: int,
    statistics: str | Sequence[str] = ("mean", "std"),
) -> dict[str, np.ndarray]:
    """`region_features` for an open image and its aligned labels. The `options` go to `MapPlan`."""
    plan, statistics = MapPlan(raster, bank, **options), checked_statistics(statistics)
    sums = _measure(plan, raster, regions, statistics, threads)
    columns = sums.columns()
    # Each band has missing pixels of its own, which all of its maps share.
    if (lost := np.isnan(columns[:: plan.count // (raster.bands or 1), 0]).any(axis=0)).any():
        raise raster.error(
            f"region {sums.labels[lost][0]} holds NaN, infinity or no-data pixels; fill them, set "
            "their labels to 0, or leave them out with a mask"
        )
    titles = [f"{name}_{statistic}" for name in plan.names for statistic in statistics]
    table = {"label": sums.labels, "area": sums.areas * math.prod(plan.spacing)}
    return table | dict(zip(titles, columns.reshape(len(titles), -1), strict=True))


def _block_sides(plan: MapPlan, raster: Raster) -> list[int]:
    """The blocks' sides. They do not depend on the threads, so neither do the sums."""
    if not isinstance(raster.values, np.ndarray):
        return blocks.block_sides(plan, raster.shape, _STORED_BLOCK_BYTES)
    small = blocks.block_sides(plan, raster.shape, _BLOCK_BYTES)
    large = blocks.block_sides(plan, raster.shape, blocks.BLOCK_BYTES)
    return np.maximum(small, np.minimum(np.multiply(plan.halo, _SHORTEST_SIDE), large)).tolist()


def _measure(
    plan: MapPlan, raster: Raster, regions: Raster, statistics: Sequence[str], threads: int
) -> RegionSums:
    """Threads make the maps of one box each, and then add one group of maps each, box by box."""

    def runs_in(box: Box) -> Runs:
        labels = as_integers(regions.read(box), "labels")
        if raster.mask is not None:
            labels = labels * (raster.mask.read(box) != 0)
        return runs_of(labels.ravel())

    boxes = cut(raster.whole, _block_sides(plan, raster))
    dtype = regions.values.dtype if regions.values.dtype.kind in "iu" else np.int64
    found, used = np.empty(0, np.dtype(dtype).newbyteorder("=")), []
    pending: list[np.ndarray] = []
    for box in boxes:
        labels = _distinct(runs_in(box).labels)
        if labels.any():
            used.append(box)
            pending.append(labels[labels != 0])
        if box is boxes[-1] or sum(map(len, pending)) > len(found):
            found, pending = _distinct(np.concatenate([found, *pending])), []
    sums, across = RegionSums(found, plan.count, statistics), max(1, min(threads, len(used)))
    size = padded(plan.count, LANES) * math.prod(map(len, boxes[0])) + LANES
    buffers = _maps.shaped(across, size)

    def make(task: tuple[Box, np.ndarray]) -> tuple[np.ndarray, Runs]:
        box, maps = task
        shape = plan.count, *map(len, box)
        plan.fill(raster, box, maps[: math.prod(shape)].reshape(shape), threads // across)
        return maps, sums.numbered(runs_in(box))

    def add(group: int) -> None:
        for maps, runs in made:
            sums.add(group, maps, runs)

    if plan.needs_extremes:
        raster.extremes  # noqa: B018 (found once here, or every thread would look for it)
    for first in range(0, len(used), across):
        made = thread_map(make, list(zip(used[first:], buffers, strict=False)), across)
        thread_map(add, range(sums.groups), threads)
    return sums


def _distinct(labels: np.ndarray) -> np.ndarray:
    """`np.unique`, whose hash table is several times as slow as this sort."""
    return runs_of(np.sort(labels)).labels if len(labels) else labels
