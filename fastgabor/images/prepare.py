"""From decoded pixels to planes of the working size and contrast, for a whole run at once."""

import functools
from typing import Any

import numpy as np

from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import LANES, padded
from fastgabor.images.contrast import standardise
from fastgabor.images.pixel_table import Pixels, pixels_of
from fastgabor.images.planes import BAND, PLANE, Planes
from fastgabor.images.resampling import MEASURE, MIX, RESIZE_ROWS, Contrast, resample
from fastgabor.images.resampling_plans import RunPlan, plan_run
from fastgabor.images.resize import Shape
from fastgabor.numerics.scratch import Scratch

_SHARED_PIXELS = 1 << 19  # An image needs this many for each thread that shares it.
# By item size: a value of the pixels' type, and one of the type that they are mixed in.
_SAMPLES: dict[int, tuple[Any, Any]] = {
    1: (np.uint8(0), np.float32(0)),
    2: (np.uint16(0), np.float32(0)),
    4: (np.float32(0), np.float32(0)),
    8: (np.float64(0), np.float64(0)),
}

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
    channels, forms, which = 3 if color else 1, tuple(pixels.forms), pixels.table[:, 1].tobytes()
    plan = plan_run(forms, which, channels, size, margin, tall)
    layout, inside = np.frombuffer(bytearray(plan.layout), PLANE), _NO_MASKS
    if masks is not None:
        inside = np.concatenate([*masks, np.zeros(LANES, bool)], axis=None).view(np.uint8)
        layout["mask"] = np.cumsum([0] + [mask.size for mask in masks[:-1]]).repeat(channels)
    planes = Planes(_values(plan.values), layout, inside, channels)
    parts = max(1, min(threads, plan.pixels // _SHARED_PIXELS))
    for dtype in plan.dtypes:
        _resample(pixels.table, plan, dtype, contrast, planes, parts)
    if contrast == Contrast.STANDARD:
        is_large = plan.values > len(layout) * _SHARED_PIXELS // 4
        standardise(planes, plan.widest, parts if is_large else 1)
    return planes


def prepared(image: np.ndarray, size: int | Shape | None = None, **options: Any) -> np.ndarray:
    """`prepare` for one (H, W, C) image, as a new (channel, H, W) array."""
    planes = prepare(pixels_of([image]), size, **options)
    for error in planes.errors().values():
        raise error
    return planes.stack().copy()


def _resample(
    images: np.ndarray, plan: RunPlan, dtype: np.dtype, contrast: int, planes: Planes, parts: int
) -> None:
    """Fill the planes of the images that have this dtype, sharing each among `parts` threads."""
    settings, half_done = (
        (dtype.itemsize, planes.channels, int(contrast)),
        _half_done(plan.half_done),
    )
    extremes = np.empty((parts, 4)) if dtype.kind == "f" else None
    constants = plan.forms, settings, _SAMPLES[dtype.itemsize], extremes

    def run(first: int, stop: int, steps: Shape, share: Shape) -> None:
        memory = (
            planes.layout[first * planes.channels :],
            planes.values,
            half_done,
            _work(plan.work),
        )
        resample(images[first:stop], *constants, *memory, steps, share)

    if parts == 1:
        run(0, len(images), (MEASURE, RESIZE_ROWS), (0, 1))
    for index in range(len(images) if parts > 1 else 0):
        for step in range(MIX if extremes is None else MEASURE, RESIZE_ROWS + 1):
            count = 1 if step == RESIZE_ROWS and plan.half_done < _SHARED_PIXELS else parts
            shares = [(part, count) for part in range(count)]
            thread_map(functools.partial(run, index, index + 1, (step, step)), shares, count)
    if extremes is not None:  # The engines must meet only zeros in the planes of bad images.
        for plane in planes.layout[planes.layout["fault"].nonzero()[0]]:
            planes.values[plane["start"] :][: padded(plane["height"], BAND) * plane["pitch"]] = 0
