"""Plans for greying and resizing: how to read each form of image, and where its planes go."""

import functools
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.vectors import padded
from fastgabor.images.grey import LINE, PANEL, VIEW
from fastgabor.images.pixel_table import Form
from fastgabor.images.planes import BAND, PLANE
from fastgabor.images.resize import Shape, fitted_shape, resize_matrix
from fastgabor.numerics.banded import Banded, addresses_of
from fastgabor.numerics.pointers import integer_record
from fastgabor.numerics.table_cache import cached_table

PLAN = integer_record(
    VIEW,
    "offset whole_offset whole_height whole_width",  # Of the view, and of it with its margin.
    "rows columns flip resizes",  # The new shape, which is written transposed if `flip`.
    "half_pitch half_size",  # Of a channel that has been resized down the columns only.
    "down down_spans down_blocks down_depth",  # The two resize matrices, by address.
    "along along_spans along_blocks along_depth",
)

_cached_matrix = cached_table(resize_matrix)


class RunPlan(NamedTuple):
    """The plan for a run of images. Its sizes are counts of float32 values."""

    forms: np.ndarray  # Of PLAN.
    matrices: list[tuple[Banded, ...]]  # The forms point to them.
    dtypes: set[np.dtype]
    layout: bytes  # Of PLANE.
    values: int  # For all the planes.
    half_done: int  # For one image that has been resized down the columns only.
    work: int  # For each thread.
    widest: int  # Of the planes.
    pixels: int  # Of the largest image or plane.


@functools.lru_cache(32)  # Calls for one image at a time, as from a camera, repeat their plans.
def plan_run(
    forms: tuple[Form, ...],
    which: bytes,
    channels: int,
    size: int | Shape | None,
    margin: int,
    tall: bool,
) -> RunPlan:
    """The plan for `prepare`. `which` holds each image's index in `forms`, as int64."""
    plans = [_plan_form(form, size, margin, tall) for form in forms]
    layout = np.array([plan.plane for plan in plans], PLANE)
    layout = layout.take(np.frombuffer(which, np.int64).repeat(channels))
    lengths = layout["start"].copy()
    layout["start"] = lengths.cumsum() - lengths
    return RunPlan(
        np.frombuffer(b"".join([plan.record for plan in plans]), PLAN),
        [plan.matrices for plan in plans],
        {dtype for dtype, _, _ in forms},
        layout.tobytes(),
        int(lengths.sum()),
        channels * max([plan.half_size for plan in plans], default=0),
        max([plan.work_size for plan in plans], default=0),
        max([plan.plane[2] for plan in plans], default=0),
        max([plan.pixels for plan in plans], default=0),
    )


class _FormPlan(NamedTuple):
    """The plan for one form of image."""

    record: bytes  # Of PLAN.
    matrices: tuple[Banded, ...]  # The record points to them.
    plane: tuple[int, ...]  # A record of PLANE, with the plane's length in place of its start.
    half_size: int
    work_size: int
    pixels: int  # Of the image or of its plane, whichever has more.


@cached_table
def _plan_form(form: Form, size: int | Shape | None, margin: int, tall: bool) -> _FormPlan:
    """The plan for images of this form, with the settings of `prepare`."""
    dtype, sides, steps = form
    (height, width, channels), (down, along, deep) = (*sides, 1)[:3], (*steps, 0)[:3]
    top, left = (height // margin, width // margin) if margin else (0, 0)
    whole, shape = (height, width), (height - 2 * top, width - 2 * left)
    new = upright = fitted_shape(shape, size)
    blue_first = channels == 3 and deep < 0
    whole_offset = 2 * deep * blue_first
    offset = whole_offset + top * down + left * along
    deep = dtype.itemsize if channels == 1 else -deep if blue_first else deep
    if transposed := abs(down) < abs(along):
        whole, shape, new, down, along = whole[::-1], shape[::-1], new[::-1], along, down
    turned, resizes = tall and upright[0] < upright[1], new != shape
    matrices = tuple(map(_cached_matrix, shape, new)) if resizes else ()
    half_size = padded(new[0], BAND) * padded(shape[1]) * resizes
    fields = [dtype.itemsize, *shape, channels, down, along, deep, blue_first]
    fields += [offset, whole_offset, *whole, *new, transposed != turned, resizes]
    fields += [padded(shape[1]), half_size]
    for matrix in matrices:
        fields += addresses_of(matrix)
    height, width = upright[::-1] if turned else upright
    return _FormPlan(
        np.array(fields, np.int64).tobytes().ljust(PLAN.itemsize, b"\0"),
        matrices,
        (padded(height, BAND) * padded(width), height, width, padded(width), turned, -1, 0),
        half_size,
        LINE + BAND * max(PANEL, (padded(shape[1]) + padded(new[1])) * resizes),
        max(shape[0] * shape[1], height * width),
    )
