"""The reducer that pools several filters' responses into one map, such as all orientations'."""

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, load, pointer_to, store
from fastgabor.filters.fft.engine import Engine
from fastgabor.filters.fft.responses import respond, row_of, steps_in
from fastgabor.numerics.lanes import constant, larger


@kernel
def pool_maps(
    engine: Engine,
    first: int,
    last: int,
    spare: np.ndarray,
    out: np.ndarray,
    starts: np.ndarray,
    window: tuple[int, int, int, int],
    targets: np.ndarray,
    weights: np.ndarray,
    maximum: bool,
) -> None:
    """Write each plane's (map, row, column) over `window` to the flat `out`, from its `starts`.

    `targets`, of shape (filter, n), name the maps into which each filter is pooled, with `weights`
    of the same shape. A map is the sum of its weighted responses or, with `maximum`, the largest of
    them and 0. Every tile must hold all the filters.
    """
    height, pitch = window[1] - window[0], window[3] - window[2]
    for index in range(first, last):
        tile = engine.tiles[index]
        width, corner = tile.right - tile.left, starts[tile.plane] + tile.left - window[2]
        whole = width - width % LANES
        for number in range(targets.max() + 1):
            for y in range(tile.top - window[0], tile.bottom - window[0]):
                target = pointer_to(out, corner + (number * height + y) * pitch)
                for x in range(width):
                    target[x] = 0
        for step in range(steps_in(tile)):
            strip = respond(engine, tile, step)
            for entry in range(strip.count * targets.shape[1]):
                slot, use = divmod(entry, targets.shape[1])
                top = targets[strip.maps[slot], use] * height + strip.top - window[0]
                weight = weights[strip.maps[slot], use]
                for y in range(strip.rows):
                    row, target = (
                        row_of(strip, slot, y),
                        pointer_to(out, corner + (top + y) * pitch),
                    )
                    for x in range(0, whole, LANES):
                        old, new = load(target, x, LANES), load(row, x, LANES) * constant(weight)
                        store(target, x, larger(old, new) if maximum else old + new)
                    for x in range(whole, width):
                        value = row[x] * weight
                        target[x] = max(target[x], value) if maximum else target[x] + value
