"""The engine's pass over a tile, one strip of responses at a time. A reducer is a kernel with:

    for step in range(steps_in(tile)):
        strip = respond(engine, tile, step)

Steps go through the tile's groups of filters, and for each group from the top down.
"""

from typing import NamedTuple

import numpy as np

from artmap_nb.runtime.compiler import inlined, routine
from artmap_nb.runtime.vectors import padded, pointer_to
from fastgabor.filters.fft.engine import Engine, group_of, job_of, work_of
from fastgabor.filters.fft.strips import place_of, strips_in
from fastgabor.filters.fft.tiling import STRIP
from fastgabor.numerics.pointers import Pointer, address_of, call_at


class Strip(NamedTuple):
    """A few maps over a few rows of a tile. Valid until the next step, and free to be changed."""

    values: Pointer  # (count, STRIP, pitch). Columns are finite up to a multiple of LANES.
    pitch: int
    maps: Pointer  # (count,): each one's filter or, for complex responses, 2 × filter + part.
    count: int  # type: ignore[assignment]
    top: int  # In the image. The rows are the tile's `row_step` apart there.
    rows: int


@inlined
def steps_in(tile: np.record) -> int:
    """How often to call `respond` for a record of TILE."""
    return tile.groups * strips_in(tile)


@inlined
def row_of(strip: Strip, slot: int, y: int) -> Pointer:
    """Row `y` of the strip's map number `slot`."""
    return pointer_to(strip.values, (slot * STRIP + y) * strip.pitch)


@routine
def respond(engine: Engine, tile: np.record, step: int) -> Strip:
    """The next strip of a record of `engine.tiles`. `step` must count up from 0."""
    job, (number, top, rows) = job_of(engine), place_of(tile, step)
    call_at(tile.fill_strip, address_of(job), address_of(tile), step)
    group, values = group_of(job, tile, number), work_of(job).strip
    pitch, maps = padded(tile.right - tile.left), pointer_to(group.maps, 0)
    return Strip(values, pitch, maps, group.count, tile.top + top, rows)
