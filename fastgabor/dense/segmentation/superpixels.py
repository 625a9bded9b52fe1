"""Compact groups of similar cells (SLIC superpixels), from which a segmentation starts."""

import numpy as np

from artmap_nb.runtime.compiler import kernel
from artmap_nb.runtime.vectors import LANES, fma, load, store, total
from fastgabor.numerics.lanes import constant

_COMPACTNESS = 20.0  # The squared difference in features that is worth a step's distance.
_ROUNDS = 4


@kernel
def superpixels(rows: np.ndarray, shape: tuple[int, int], step: float) -> np.ndarray:
    """int32 labels of `shape` for the samples' `rows`, about `step` apart. Some may be unused."""
    (height, width), pitch = shape, rows.shape[1]
    down, along = max(1, round(height / step)), max(1, round(width / step))
    labels = np.empty(shape, np.int32)
    for y in range(height):
        for x in range(width):
            labels[y, x] = y * down // height * along + x * along // width
    for _ in range(_ROUNDS):
        centres, places = np.zeros((down * along, pitch), np.float32), np.zeros((down * along, 3))
        least = np.empty(shape)
        for y in range(height):
            for x in range(width):
                label, least[y, x] = labels[y, x], np.inf
                places[label, 0] += 1
                places[label, 1] += y
                places[label, 2] += x
                for at in range(0, pitch, LANES):
                    sample = load(rows, (y * width + x) * pitch + at, LANES)
                    store(
                        centres,
                        label * pitch + at,
                        load(centres, label * pitch + at, LANES) + sample,
                    )
        for label in range(len(centres)):
            if not places[label, 0]:
                continue
            share = constant(1 / places[label, 0])
            middle_y, middle_x = (
                places[label, 1] / places[label, 0],
                places[label, 2] / places[label, 0],
            )
            for y in range(max(0, int(middle_y - step)), min(height, int(middle_y + step) + 2)):
                for x in range(max(0, int(middle_x - step)), min(width, int(middle_x + step) + 2)):
                    squares = constant(0)
                    for at in range(0, pitch, LANES):
                        centre = load(centres, label * pitch + at, LANES) * share
                        difference = load(rows, (y * width + x) * pitch + at, LANES) - centre
                        squares = fma(difference, difference, squares)
                    apart = ((y - middle_y) ** 2 + (x - middle_x) ** 2) * (_COMPACTNESS / step**2)
                    distance = total(squares) + apart
                    if distance < least[y, x]:
                        least[y, x], labels[y, x] = distance, label
    return labels
