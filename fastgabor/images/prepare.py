"""From decoded pixels to planes of the working size and contrast, for a whole run at once."""

import functools
from typing import Any

import numpy as np

from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import LANES, padded
from fastgabor.images.contrast import standardise
from fastgabor.images.pixel_table import Pixels, pixels_of
from fastgabor.images.planes import BAND, PLANE, Planes
from fastgabor.images.resampling import (
    MEASURE,
    MIX,
    PLAN,
    RESIZE_ROWS,
    Contrast,
    Resampling,
    resample,
    resampling_for,
)
from fastgabor.images.resize import Shape
from fastgabor.numerics.scratch import Scratch

_SHARED_PIXELS = 1 << 19  # An image needs this many for each thread that shares it.

_values, _half_done, _work = Scratch(), Scratch(), Scratch()
_NO_MASKS = np.empty(0, np.uint8)


def prepare(
    pixels: Pixels,
    size: int | Shape | None = None,
    *,
    color: bool = False,
    contrast: Contrast = Contrast.STANDARD,
    masks: list[np.ndarray] | None = None,
    margin: int = 0,
    tall: bool = False,
    threads: int = 1,
) -> Planes:
    """Grey, and the two opponent channels if `color`, at a longest side or exact shape `size`.

    Only pixels under `masks`, which are booleans of the new shapes, count for the contrast. Each
    edge loses one part in `margin` first. Planes are upright, or if `tall` never wider than high.
    """
    plans = [resampling_for(form, size, margin, tall) for form in pixels.forms]
    planes = _empty_planes(plans, pixels.table[:, 1], 3 if color else 1, masks)
    if not len(pixels.table):
        return planes
    parts = max(1, min(threads, max([plan.pixels for plan in plans]) // _SHARED_PIXELS))
    for dtype in {dtype for dtype, _, _ in pixels.forms}:
        _resample(pixels.table, plans, dtype, contrast, planes, parts)
    if contrast == Contrast.STANDARD:
        _, heights, widths, *_ = zip(*[plan.plane for plan in plans], strict=True)
        is_large = max(heights) * max(widths) > _SHARED_PIXELS // 4
        standardise(planes, max(widths), parts if is_large else 1)
    return planes


def prepared(image: np.ndarray, size: int | Shape | None = None, **options: Any) -> np.ndarray:
    """`prepare` for one (H, W, C) image, as a new (channel, H, W) array."""
    planes = prepare(pixels_of([image]), size, **options)
    for error in planes.errors().values():
        raise error
    return planes.stack().copy()


def _empty_planes(
    plans: list[Resampling], which: np.ndarray, channels: int, masks: list[np.ndarray] | None
) -> Planes:
    """Room for the planes of images that follow the plans `which`, one after another."""
    layout = np.array([plan.plane for plan in plans], PLANE).take(which.repeat(channels))
    ends = layout["start"].cumsum()
    layout["start"] = ends - layout["start"]
    inside = _NO_MASKS
    if masks is not None:
        inside = np.concatenate([*masks, np.zeros(LANES, bool)], axis=None).view(np.uint8)
        layout["mask"] = np.cumsum([0] + [mask.size for mask in masks[:-1]]).repeat(channels)
    return Planes(_values(ends[-1] if len(ends) else 0), layout, inside, channels)


def _resample(
    images: np.ndarray,
    plans: list[Resampling],
    dtype: np.dtype,
    contrast: Contrast,
    planes: Planes,
    parts: int,
) -> None:
    """Fill the planes of the images that have this dtype, sharing each among `parts` threads."""
    records, channels = (
        np.frombuffer(b"".join([plan.record for plan in plans]), PLAN),
        planes.channels,
    )
    samples: tuple[Any, Any] = (
        dtype.type(0),
        np.float64(0) if dtype.itemsize == 8 else np.float32(0),
    )
    extremes = np.empty((parts, 4)) if dtype.kind == "f" else None
    constants = records, (dtype.itemsize, channels, int(contrast)), samples, extremes
    half_done = _half_done(channels * max([plan.half_size for plan in plans]))
    work_size = max([plan.work_size for plan in plans])

    def run(first: int, stop: int, steps: Shape, share: Shape) -> None:
        memory = planes.layout[first * channels :], planes.values, half_done, _work(work_size)
        resample(images[first:stop], *constants, *memory, steps, share)

    if parts == 1:
        run(0, len(images), (MEASURE, RESIZE_ROWS), (0, 1))
    shares = [(part, parts) for part in range(parts)]
    for index in range(len(images) if parts > 1 else 0):
        for step in (MIX,) if extremes is None else (MEASURE, MIX):
            thread_map(functools.partial(run, index, index + 1, (step, step)), shares, parts)
        resize_rows = functools.partial(run, index, index + 1, (RESIZE_ROWS, RESIZE_ROWS))
        if plans[images[index, 1]].half_size > _SHARED_PIXELS:
            thread_map(resize_rows, shares, parts)
        else:
            resize_rows((0, 1))
    if extremes is not None:  # The engines must meet only zeros in the planes of bad images.
        for plane in planes.layout[planes.layout["fault"].nonzero()[0]]:
            planes.values[plane["start"] :][: padded(plane["height"], BAND) * plane["pitch"]] = 0
