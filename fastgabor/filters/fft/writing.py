"""The reducer that puts responses in their places in an array."""

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, load, pointer_to, prefetch, store
from fastgabor.filters.fft.engine import Engine
from fastgabor.filters.fft.responses import respond, row_of, steps_in
from fastgabor.filters.fft.tiling import STRIP
from fastgabor.numerics.lanes import angle_of, interleaved

REAL, COMPLEX, PHASES = range(3)  # What is written: each map, or a value for each two.


@kernel
def write_maps(
    engine: Engine,
    first: int,
    last: int,
    spare: np.ndarray,
    out: np.ndarray,
    starts: np.ndarray,
    window: tuple[int, int, int, int],
    form: int,
) -> None:
    """Write each plane's (map, row, column) over `window` to the flat `out`, from its `starts`.

    For COMPLEX, the columns are twice as many.
    """
    wide, step = 2 if form == COMPLEX else 1, 1 if form == REAL else 2
    height, pitch = window[1] - window[0], (window[3] - window[2]) * wide
    for index in range(first, last):
        tile = engine.tiles[index]
        width, corner = tile.right - tile.left, starts[tile.plane] + (tile.left - window[2]) * wide
        for number in range(steps_in(tile)):
            strip = respond(engine, tile, number)
            for slot in range(0, strip.count, step):
                top = strip.maps[slot] // step * height + strip.top - window[0]
                for y in range(strip.rows):
                    a, b = row_of(strip, slot, y), row_of(strip, slot + step - 1, y)
                    target = pointer_to(out, corner + (top + y) * pitch)
                    for x in range(0, width if form == PHASES else 0, LANES):
                        store(a, x, angle_of(load(a, x, LANES), load(b, x, LANES)))
                    for x in range(width if width < LANES else 0):
                        target[wide * x + wide - 1] = b[x]
                        target[wide * x] = a[x]
                    for start in range(0, width if width >= LANES else 0, LANES):
                        x = min(start, width - LANES)
                        prefetch(target, wide * x + STRIP * pitch)  # Rows may lie far apart.
                        if form == COMPLEX:
                            store(target, 2 * x, interleaved(load(a, x, LANES), load(b, x, LANES)))
                        else:
                            store(target, x, load(a, x, LANES))
