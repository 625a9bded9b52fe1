"""Plans for greying and resizing: how to read each form of image, and where its planes go."""

import functools
from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.vectors import LANES, padded
from fastgabor.images.grey import mixer
from fastgabor.images.pixel_table import Form
from fastgabor.images.planes import BAND, PLANE
from fastgabor.images.resize import Shape, fitted_shape, resize_matrix, resize_visits
from fastgabor.images.views import VIEW, measurer, packer
from fastgabor.numerics.banded import addresses_of
from fastgabor.numerics.pointers import integer_record
from fastgabor.numerics.table_cache import cached_table

PLAN = integer_record(
    *(VIEW.names or ()),
    "pack measure mix",  # The functions for these pixels by address, or 0 where none is needed.
    "rows columns flip",  # The new shape, which is written transposed if `flip`.
    "half_pitch half_size",  # Of a channel resized down the columns; the size is 0 if that is all.
    "along along_spans along_blocks along_depth",  # The matrix that resizes the rows, by address.
)
PART_SPACE = 32  # The values that a thread's working memory keeps for a record of PART.

# In bytes. Longer rows compete for the same places in the cache, so fewer are read at once.
_LONG_ROW = 2048

_cached_matrix, _cached_visits = cached_table(resize_matrix), cached_table(resize_visits)


class _Needs(NamedTuple):
    """Counts of float32 values."""

    packed: int  # For an image whose pixels have to be packed.
    half_done: int  # For one channel that has been resized down the columns only.
    work: int  # For each thread.
    pixels: int  # Of the image or of its plane, whichever has more.


class RunPlan(NamedTuple):
    """The plan for a run of images."""

    forms: np.ndarray  # Of PLAN.
    tables: list[object]  # The forms point to them.
    layout: bytes  # Of PLANE.
    values: int  # How many all the planes have.
    needs: _Needs  # The most that any image has.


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
        [plan.tables for plan in plans],
        layout.tobytes(),
        int(lengths.sum()),
        _Needs(*map(max, zip((0, 0, 0, 0), *[plan.needs for plan in plans], strict=True))),
    )


class _FormPlan(NamedTuple):
    """The plan for one form of image."""

    record: bytes  # Of PLAN.
    tables: object  # The record points to them.
    plane: tuple[int, ...]  # A record of PLANE, with the plane's length in place of its start.
    needs: _Needs


@cached_table
def _plan_form(form: Form, size: int | Shape | None, margin: int, tall: bool) -> _FormPlan:
    """The plan for images of this form, with the settings of `prepare`."""
    dtype, sides, steps = form
    (height, width, channels), (down, along, deep) = (*sides, 1)[:3], (*steps, 0)[:3]
    top, left = (height // margin, width // margin) if margin else (0, 0)
    whole, shape = (height, width), (height - 2 * top, width - 2 * left)
    new = upright = fitted_shape(shape, size)
    if transposed := abs(down) < abs(along):
        whole, shape, new = whole[::-1], shape[::-1], new[::-1]
        top, left, down, along = left, top, along, down
    turned = tall and upright[0] < upright[1]
    flip = transposed != turned

    blue_first, pixel_size = channels == 3 and deep < 0, channels * dtype.itemsize
    offset, deep = (2 * deep, -deep) if blue_first else (0, deep)
    has_gaps = along != pixel_size or (channels > 1 and deep != dtype.itemsize)
    is_packed = has_gaps or shape[1] < LANES
    row_step = (whole[1] + LANES) * pixel_size if is_packed else down
    at_once = 12 if shape[1] * pixel_size < _LONG_ROW else 6
    visits = _cached_visits(shape[0], new[0])
    matrix = _cached_matrix(shape[1], new[1]) if new[1] != shape[1] else None
    half_size = padded(new[0], BAND) * padded(shape[1]) if flip or matrix else 0
    fields = [
        *(dtype.itemsize, channels, *shape, row_step, blue_first),
        *(*whole, top * row_step + left * pixel_size),
        *(offset, down, along, deep),
        *(visits.ctypes.data, len(visits), at_once),
        packer(dtype, channels) if is_packed else 0,
        measurer(dtype, channels) if dtype.kind == "f" else 0,
        mixer(dtype, channels),
        *(*new, flip, padded(shape[1]), half_size),
        *(addresses_of(matrix) if matrix else (0, 0, 0, 0)),
    ]
    height, width = upright[::-1] if turned else upright
    return _FormPlan(
        np.array(fields, np.int64).tobytes(),
        (visits, matrix),
        (padded(height, BAND) * padded(width), height, width, padded(width), turned, -1, 0),
        _Needs(
            whole[0] * row_step // 4 + 1 if is_packed else 0,
            half_size,
            PART_SPACE + BAND * (padded(shape[1]) + padded(new[1])),
            max(shape[0] * shape[1], height * width),
        ),
    )
