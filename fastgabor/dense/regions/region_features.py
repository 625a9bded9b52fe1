"""`region_features`: a row for each labelled region, from one pass over the image."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from artmap_nb.runtime.cores import thread_count
from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import LANES, padded
from fastgabor.dense.labels import as_integers, open_labels
from fastgabor.dense.maps.plan import MapPlan
from fastgabor.dense.maps.scales import Pool, map_names
from fastgabor.dense.regions.moments import RegionSums, Runs, runs_of
from fastgabor.filters import blocks
from fastgabor.filters.bank import GaborBank
from fastgabor.filters.fft.borders import Border
from fastgabor.images.grey import is_missing
from fastgabor.images.raster import Box, Raster, cut, open_raster
from fastgabor.io.arrays import COLOURS
from fastgabor.io.errors import ImageError
from fastgabor.numerics.scratch import Scratch

# Blocks of an image in memory stay in the cache; those of a stored one hold several chunks.
_BLOCK_BYTES, _STORED_BLOCK_BYTES = 14 << 20, 96 << 20
# A block's halo is filtered too. Where it is smoothed, or longer than _SHORT_HALO pixels, blocks
# are _SHORTEST_SIDE halos long at least, so that little is filtered twice.
_SHORT_HALO, _SHORTEST_SIDE = 32, 8

_maps = Scratch()


def region_features(
    image: Any,
    labels: Any,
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
    n_jobs: int | None = None,
) -> dict[str, np.ndarray]:
    """The mean and deviation of each feature map over each region of a label image.

    The filters see past a region's edge. Pixels outside all regions may be missing (NaN), and
    then count as the mean of the labelled ones.

    Parameters
    ----------
    image
        An image or volume, as for `feature_maps`. It may be larger than memory.
    labels
        Any integers, in the image's shape, or a file of them. 0 belongs to no region.
    bank, channel_axis, color, spacing, border, pool, smooth, log, n_jobs
        As for `feature_maps`.
    slice_axis
        As for `feature_maps`; 0 by default if the labels have three axes.

    Returns
    -------
    dict of equally long arrays
        "label", rising; "area", in pixels or the units of `spacing`; then `NAME_mean` and
        `NAME_std` for each of `map_names`. The deviation's divisor is the number of pixels.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((40, 60))
    >>> labels = np.repeat([[7, 0, 300]], 40, axis=0).repeat(20, axis=1)
    >>> table = region_features(image, labels, GaborBank(4), pool="mean")
    >>> list(table), table["label"].tolist()
    (['label', 'area', 'wavelength4_mean', 'wavelength4_std'], [7, 300])
    """
    threads, regions = thread_count(n_jobs), open_labels(labels, "labels", slice_axis is not None)
    volume = len(regions.shape) == 3
    if volume and len(shape := getattr(image, "shape", "...")) == 2:
        raise ImageError(f"the image is {shape}, but the labels are {regions.shape}")
    if volume and slice_axis is None and regions.shape[2] in COLOURS:
        raise ImageError(
            f"the labels are {regions.shape}, as if they had channels; pass one integer for each "
            "pixel, or slice_axis if they are a volume"
        )
    raster = open_raster(image, channel_axis, color, volume)
    axes = 0 if slice_axis is None else slice_axis
    options = {"spacing": spacing, "border": border, "pool": pool, "smooth": smooth, "log": log}
    return measure_regions(raster, regions, bank, options | {"slice_axis": axes}, threads)


def measure_regions(
    raster: Raster, regions: Raster, bank: GaborBank | None, options: dict[str, Any], threads: int
) -> dict[str, np.ndarray]:
    """`region_features` for an open image and its labels. The `options` go to `MapPlan`."""
    if raster.shape != regions.shape:
        raise ImageError(f"the image is {raster.shape}, but the labels are {regions.shape}")
    plan = MapPlan(raster, bank, **options)
    boxes = cut(raster.whole, _block_sides(plan, raster, options["smooth"]))
    try:
        sums = _measure(plan, raster, regions, boxes, threads)
    except ImageError:  # If missing pixels were not the cause, the same error comes again.
        raster = dataclasses.replace(raster, filling=_mean_inside(raster, regions, boxes))
        sums = _measure(plan, raster, regions, boxes, threads)

    names = map_names(plan.bank, pool=plan.pool, bands=raster.bands)
    titles = [f"{name}_{statistic}" for name in names for statistic in ("mean", "std")]
    table = {"label": sums.labels, "area": sums.areas * math.prod(plan.spacing)}
    return table | dict(zip(titles, sums.columns(), strict=True))


def _block_sides(plan: MapPlan, raster: Raster, smooth: float) -> list[int]:
    """The blocks' sides. They do not depend on the threads, so neither do the sums."""
    if not isinstance(raster.values, np.ndarray):
        return blocks.block_sides(plan, raster.shape, _STORED_BLOCK_BYTES)
    small, large = (
        blocks.block_sides(plan, raster.shape, n) for n in (_BLOCK_BYTES, blocks.BLOCK_BYTES)
    )
    if smooth or max(plan.halo) > _SHORT_HALO:
        return np.maximum(small, np.minimum(np.multiply(plan.halo, _SHORTEST_SIDE), large)).tolist()
    width = raster.shape[-1]  # The engine wastes least on long rows.
    width = max(small[-1], -(-width // -(-width // (4 * small[-1]))))
    return [*small[:-2], -(-small[-2] * small[-1] // width), width]


def _measure(
    plan: MapPlan, raster: Raster, regions: Raster, boxes: list[Box], threads: int
) -> RegionSums:
    """Threads make the maps of one box each, and then add one group of maps each, box by box."""

    def runs_in(box: Box) -> Runs:
        return runs_of(as_integers(regions.read(box), "labels").ravel())

    dtype = regions.values.dtype if regions.values.dtype.kind in "iu" else np.int64
    found, used = np.empty(0, np.dtype(dtype).newbyteorder("=")), []
    pending: list[np.ndarray] = []
    for box in boxes:
        labels = np.unique(runs_in(box).labels)
        if labels.any():
            used.append(box)
            pending.append(labels[labels != 0])
        if box is boxes[-1] or sum(map(len, pending)) > len(found):
            found, pending = np.unique(np.concatenate([found, *pending])), []
    sums, across = RegionSums(found, plan.count), max(1, min(threads, len(used)))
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

    if plan.is_logged:
        raster.peaks  # noqa: B018 (found once here, or every thread would look for it)
    for first in range(0, len(used), across):
        made = thread_map(make, list(zip(used[first:], buffers, strict=False)), across)
        thread_map(add, range(sums.groups), threads)
    return sums


def _mean_inside(raster: Raster, regions: Raster, boxes: list[Box]) -> np.ndarray:
    """Each channel's mean over the labelled pixels, none of which may be missing."""
    total, count = 0.0, 0
    for box in boxes:
        labels = regions.read(box)[..., 0]
        values = raster.read(box)[labels != 0]
        if (lost := is_missing(values).any(axis=1)).any():
            raise ImageError(
                f"region {labels[labels != 0][lost][0]} holds NaN, infinity or no-data pixels; "
                "fill them, or set their labels to 0"
            ) from None
        total, count = total + values.sum(axis=0, dtype=float), count + len(values)
    return np.asarray(total / max(count, 1), np.result_type(raster.values.dtype, np.float32))
