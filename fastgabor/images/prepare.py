"""From decoded pixels to planes of the working size and contrast, for a whole run at once."""

import functools
from typing import Any

import numpy as np

from artmap_nb.runtime.threads import thread_map
from artmap_nb.runtime.vectors import padded
from fastgabor.images.pixel_table import Pixels, pixels_of
from fastgabor.images.planes import BAND, PLANE, Planes
from fastgabor.images.resampling import (
    MEASURE,
    MIX,
    PACK,
    RESIZE_ROWS,
    STANDARDISE,
    Contrast,
    resample,
)
from fastgabor.images.resampling_plans import plan_run
from fastgabor.images.resize import Shape
from fastgabor.numerics.block import WIDTH
from fastgabor.numerics.scratch import Scratch

_SHARED_PIXELS = 1 << 19  # An image needs this many for each thread that shares it.

_values, _packed, _half_done, _work = Scratch(), Scratch(), Scratch(), Scratch()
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
        inside = np.concatenate([*masks, np.zeros(WIDTH, bool)], axis=None).view(np.uint8)
        np.minimum(inside, 1, out=inside)  # Pillow's booleans are stored as 255.
        layout["mask"] = np.cumsum([0] + [mask.size for mask in masks[:-1]]).repeat(channels)
    values = _values(plan.values)
    parts = max(1, min(threads, plan.needs.pixels // _SHARED_PIXELS))
    packed, half_done = _packed(plan.needs.packed), _half_done(channels * plan.needs.half_done)
    extremes = np.empty((parts, 4))

    def run(first: int, stop: int, steps: Shape, share: Shape) -> None:
        planes = values, layout[first * channels :], inside, channels
        memory = packed, half_done, _work(plan.needs.work), extremes
        resample(pixels.table[first:stop], plan.forms, int(contrast), planes, memory, steps, share)

    if parts == 1:
        run(0, len(pixels.table), (PACK, STANDARDISE), (0, 1))
    for index, form in enumerate(plan.forms[pixels.table[:, 1]] if parts > 1 else ()):
        counts = {
            PACK: parts if form["pack"] else 0,
            MEASURE: parts if form["measure"] else 0,
            MIX: parts,
            RESIZE_ROWS: parts if form["half_size"] >= _SHARED_PIXELS else 1,
            STANDARDISE: 1,
        }
        for step, count in counts.items():
            shares = [(part, count) for part in range(count)]
            thread_map(functools.partial(run, index, index + 1, (step, step)), shares, parts)
    for bad in layout["fault"].nonzero()[0]:  # The engines must meet only zeros in such planes.
        plane = layout[bad]
        values[plane["start"] :][: padded(plane["height"], BAND) * plane["pitch"]] = 0
    return Planes(values, layout, inside, channels)


def prepared(image: np.ndarray, size: int | Shape | None = None, **options: Any) -> np.ndarray:
    """`prepare` for one (H, W, C) image, as a new (channel, H, W) array."""
    planes = prepare(pixels_of([image]), size, **options)
    for error in planes.errors().values():
        raise error
    return planes.stack().copy()
